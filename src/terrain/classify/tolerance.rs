//! How far from the surface a point can be, and still be ground.
//!
//! A cell's lowest point may be anywhere in it, so the surface is less certain where it is steep.

use super::patch::Patch;
use crate::util::host::vectorised;

/// The slope is found from the cells on either side.
pub(super) const REACH: usize = 1;
/// The tolerance grows by what the surface rises over this many cells. It is the paper's "elevation scalar".
const CELLS_OF_RISE: f32 = 1.25;

vectorised! {
    /// Writes the tolerance in each of `out`'s cells. It is NaN where the surface is.
    pub(super) fn write(surface: &Patch, threshold: f32, out: &mut Patch) {
        let area = out.area.clone();
        let width = area.width();
        for row in area.rows.clone() {
            let from = |east: i64, north: i64| {
                &surface.values[surface.place_of(area.columns.start + east, row + north)..][..width]
            };
            let (south, west, own, east, north) = (from(0, -1), from(-1, 0), from(0, 0), from(1, 0), from(0, 1));
            let out = &mut out.row_mut(&area, row)[..width];
            for at in 0..width {
                let across = rise(west[at], own[at], east[at]);
                let up = rise(south[at], own[at], north[at]);
                let tolerance = threshold + CELLS_OF_RISE * (across * across + up * up).sqrt();
                out[at] = if own[at].is_nan() { f32::NAN } else { tolerance };
            }
        }
    }
}

/// The rise over one cell, from whichever neighbours have heights.
#[inline(always)]
fn rise(before: f32, own: f32, after: f32) -> f32 {
    let cells = if before.is_nan() | after.is_nan() { 1.0 } else { 2.0 };
    let before = if before.is_nan() { own } else { before };
    let after = if after.is_nan() { own } else { after };
    (after - before) / cells
}
