//! `tin`: the value at each cell's centre, linear in the Delaunay triangle that holds it.
//!
//! A cell can find its own triangle, among the samples that are within the longest edge of its centre. It starts from an edge
//! that it knows to be Delaunay's, and crosses edges towards the centre. The triangle beyond an edge is found by growing a
//! circle through the edge's ends until it touches a sample. kernels/terrain does just that on a GPU. The CPU does it only
//! for the cells that a mesh of their tile does not settle.
//!
//! The predicates are exact and break every tie, so only one triangle can be found, however it is looked for.

mod apex;
mod mesh;
mod nearest;
mod predicates;
mod row;
mod search;
mod tile;
mod triangle;
mod walk;

use crate::program::kernel::Interpolator;
use crate::util::kernel_files::kernel_file;

pub(super) static TIN: Interpolator = Interpolator {
    name: "tin",
    distance_name: "the longest edge",
    usual_cells: 200,
    on_host: tile::interpolate_tile,
    code: &[
        kernel_file!("terrain/predicates.cuh"),
        kernel_file!("terrain/search.cuh"),
        kernel_file!("terrain/seekers.cuh"),
        kernel_file!("terrain/triangle.cuh"),
        kernel_file!("terrain/walk.cuh"),
        kernel_file!("terrain/tin.cuh"),
    ],
};
