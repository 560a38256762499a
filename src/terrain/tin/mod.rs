//! `tin`: the value at each cell's centre, linear in the Delaunay triangle that holds it.
//!
//! No mesh is built. Each cell finds its own triangle among the samples that are within the longest edge of its centre. It
//! starts from one that it knows to be Delaunay, and crosses edges towards the centre. The triangle beyond an edge is found
//! by growing a circle through the edge's ends until it touches a sample.
//!
//! The predicates are exact and break every tie, so only one triangle can be found, however it is looked for.
//! kernels/terrain does the same on a GPU, where cells do not learn from their neighbours as they do here.

mod apex;
mod nearest;
mod predicates;
mod search;
mod triangle;
mod walk;

use search::Search;
use walk::Found;

use crate::program::kernel::{BinnedSamples, Interpolator};
use crate::util::kernel_files::kernel_file;

pub(super) static TIN: Interpolator = Interpolator {
    name: "tin",
    distance_name: "the longest edge",
    usual_cells: 200,
    on_host: interpolate_row,
    code: &[
        kernel_file!("terrain/predicates.cuh"),
        kernel_file!("terrain/search.cuh"),
        kernel_file!("terrain/seekers.cuh"),
        kernel_file!("terrain/triangle.cuh"),
        kernel_file!("terrain/walk.cuh"),
    ],
};

/// A wide search looks this many longest edges from its centre. What it finds also holds for the cells that are up to
/// [`SHARED`] longest edges from there, since it has seen all their samples.
const WIDE: f64 = 1.125;
const SHARED: f64 = 0.1;
/// It looks for a void that is this many times as deep as its own cell needs, so that the void serves those cells too.
const DEEPER: f64 = 1.3;

/// What a wide search found, and the last column that it holds for.
struct Known<'a> {
    found: Found<'a>,
    last_column: usize,
}

fn interpolate_row(samples: &BinnedSamples<'_>, longest: f64, [first, row]: [usize; 2], out: &mut [f64]) {
    let shared_cells = (SHARED * longest / samples.cell[0]) as usize;
    let mut search = Search::new(samples, [first, row], longest);
    let mut known: Option<Known<'_>> = None;
    for (column, out) in (first..).zip(out) {
        search.move_to(column);
        let earlier = known.as_ref().filter(|known| column <= known.last_column);
        if let Some(value) = earlier.and_then(|known| known.found.value_at(search.centre, longest)) {
            *out = value;
            continue;
        }
        let start = earlier.and_then(|known| known.found.small_triangle());
        let found = search.widened(WIDE, DEEPER).walk(start);
        *out = found.value_at(search.centre, longest).unwrap_or_else(|| search.value());
        // A small triangle's circle was searched whole, so the triangle holds for any cell.
        let last_column = if found.small_triangle().is_some() { usize::MAX } else { column + shared_cells };
        known = Some(Known { found, last_column });
    }
}
