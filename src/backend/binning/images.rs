//! Takes the points of a block to their periodic images. `gf::Images` in kernels/fold/images.cuh does the same.
//!
//! A margin past one end of a periodic axis holds images of the cells at the other end. Each point is folded into every
//! image of its cell that the pass stores. So a radius, a kernel's offsets and a fill all wrap, with no code of their own.

use super::CellIndexes;
use crate::backend::PassSpec;
use crate::geometry::{AxisBinner, NO_CELL};
use crate::util::host::vectorised;

/// The most images of a point that a pass must fold.
pub(crate) fn image_count(spec: &PassSpec) -> usize {
    spec.binners.iter().map(|binner| images_along(spec, binner)).product()
}

/// A kernel that can write to any cell must be called for each stored period, wherever the point is.
fn images_along(spec: &PassSpec, binner: &AxisBinner) -> usize {
    match binner.whole.is_periodic != 0 && !spec.program.reaches_all() {
        true => (binner.cells as usize).div_ceil(binner.whole.cells as usize),
        false => binner.whole.periods as usize,
    }
}

/// Sets `image` to the points' images with this number. Returns how many of the first `points` have a cell there.
pub(crate) fn take_to_image(
    spec: &PassSpec,
    own: &CellIndexes,
    mut number: usize,
    image: &mut CellIndexes,
    points: usize,
) -> usize {
    for ((binner, from), to) in spec.binners.iter().zip(&own.places).zip(&mut image.places) {
        let along = images_along(spec, binner);
        let period = binner.whole.cells as u32;
        let skips_unstored = binner.whole.is_periodic != 0 && !spec.program.reaches_all();
        let lowest = binner.whole.lowest_period as u32;
        shift(&from.0, lowest, if skips_unstored { period } else { 0 }, (number % along) as u32 * period, &mut to.0);
        number /= along;
    }
    image.number(&spec.binners, spec.is_sparse());
    for (cell, &is_kept) in image.cells.0.iter_mut().zip(&own.is_kept.0) {
        *cell = if is_kept { *cell } else { NO_CELL };
    }
    let binned = image.count(points);
    if binned > 0 || spec.program.reaches_all() {
        image.indexes = own.indexes;
        image.is_kept = own.is_kept;
    }
    binned
}

vectorised! {
    /// Moves each place to the `lowest` period, then by `skip` if that is below the stored cells, and then by `further`.
    fn shift(from: &[u32], lowest: u32, skip: u32, further: u32, to: &mut [u32]) {
        for (to, &from) in to.iter_mut().zip(from) {
            let place = from.wrapping_add(lowest);
            *to = place.wrapping_add(if (place as i32) < 0 { skip } else { 0 }).wrapping_add(further);
        }
    }
}
