//! What a saved state must know of where its points were, so that it can be merged with others.

use super::JobSpec;
use crate::geometry::Geometry;
use crate::grid::Placement;
use crate::program::kernel::{PassCounters, Program};

/// Whether a pass must find the points' range: for the grid itself, or for its [`placement`].
pub(super) fn tracks_range(job: &JobSpec, program: &Program, geometry: &Geometry) -> bool {
    job.cells.bounds.is_none() || halo(program, geometry) != [0; 3]
}

/// `indexes` are the first index of the points that were counted, and the one after their last.
pub(super) fn placement(
    program: &Program,
    geometry: &Geometry,
    counters: &PassCounters,
    indexes: [u64; 2],
) -> Placement {
    let halo = halo(program, geometry);
    let mut points_beyond = [[false; 2]; 3];
    if halo != [0; 3] && counters.outside > 0 {
        let ranges = counters.ranges(program.axes.len()).unwrap_or_default();
        for (at, (axis, range)) in geometry.axes().iter().zip(ranges).enumerate() {
            let denominator = program.axis_columns()[at].exact().map_or(1.0, |(denominator, _)| denominator);
            let [low, high] = range.map(|end| end / denominator);
            points_beyond[at] = [low < axis.edge(0), high >= axis.edge(axis.cells())];
            // The images of any point lie beyond both ends of a periodic axis.
            if program.periodic[at] {
                points_beyond[at] = [true; 2];
            }
        }
    }
    Placement { indexes: vec![indexes], halo, points_beyond, fills_from_halo: true }
}

fn halo(program: &Program, geometry: &Geometry) -> [usize; 3] {
    std::array::from_fn(|at| geometry.axes().get(at).map_or(0, |axis| program.margin(at, axis)))
}
