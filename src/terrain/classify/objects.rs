//! Finds the cells whose lowest point is on an object, by opening the surface with ever larger octagons.
//!
//! An opening shaves off whatever the octagon does not fit under. One cell more of radius takes a thin slice from a hill,
//! but a roof or a crown falls all at once. So a cell is an object's if any one step lowers it by more than the slope
//! allows over that radius.
//!
//! Each octagon holds the one before, so each opening can be made from the first surface. The reach is then twice the
//! largest radius, and not the sum of them all.

use super::morphology::{higher, lower, over_octagon, widen_to_octagon};
use super::patch::Patch;
use crate::util::host::vectorised;

/// Bare ground is rough, so each step may lower a cell by this many cells' widths besides.
const ROUGHNESS: f32 = 0.1;

pub(super) struct Openings {
    /// The largest radius, in cells.
    pub window: usize,
    pub slope: f32,
    /// A cell's width in the unit of heights.
    pub cell: f32,
}

/// One thread's buffers.
#[derive(Default)]
pub(super) struct Buffers {
    eroded: Patch,
    opened: Patch,
    before: Patch,
}

impl Openings {
    pub(super) fn reach(&self) -> usize {
        2 * self.window
    }
}

vectorised! {
    /// Gives NaN to the cells of `heights` that are objects'. `surface` is those heights with their small holes filled.
    pub(super) fn remove(openings: &Openings, surface: &Patch, buffers: &mut Buffers, heights: &mut Patch) {
        let Buffers { eroded, opened, before } = buffers;
        let area = heights.area.clone();
        before.copy_from(surface, &area, |height| height);
        let all = area.grown(openings.reach());
        eroded.copy_from(surface, &all, |height| if height.is_nan() { f32::INFINITY } else { height });

        for radius in 1..=openings.window {
            widen_to_octagon(eroded, radius, lower);

            // An octagon whose centre is off the surface would hold up any roof at the edge of the survey or of a lake.
            let centres = area.grown(radius);
            opened.move_to(centres.clone());
            for row in centres.rows.clone() {
                let both = eroded.row(&centres, row).iter().zip(surface.row(&centres, row));
                for (out, (&eroded, height)) in opened.row_mut(&centres, row).iter_mut().zip(both) {
                    *out = if height.is_nan() { f32::NEG_INFINITY } else { eroded };
                }
            }
            over_octagon(opened, radius, higher);

            let most_fall = openings.cell * (ROUGHNESS + openings.slope * radius as f32);
            for row in area.rows.clone() {
                let both = before.row_mut(&area, row).iter_mut().zip(opened.row(&area, row));
                for (height, (before, &now)) in heights.row_mut(&area, row).iter_mut().zip(both) {
                    *height = if *before - now > most_fall { f32::NAN } else { *height };
                    *before = now;
                }
            }
        }
    }
}
