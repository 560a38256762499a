//! Finds the cells whose lowest point is on an object, by opening the surface with ever larger octagons.
//!
//! An opening shaves off whatever the octagon does not fit under. One cell more of radius takes a thin slice from a hill,
//! but a roof or a crown falls all at once. So a cell is an object's if any one step lowers it by more than the slope
//! allows over that radius.
//!
//! Each octagon holds the one before, so each opening can be made from the first surface. Their reach is then twice the
//! largest radius, and not the sum of them all.

use super::morphology::{higher, lower, over_octagon, widen_to_octagon};
use super::patch::{Patch, Rectangle};
use super::terraces;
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
    /// The heights that every opening so far has left, and those that the small ones left.
    ground: Patch,
    doubtful: Patch,
}

impl Openings {
    pub(super) fn reach(&self) -> usize {
        2 * self.window + self.regrowth()
    }

    /// What an opening up to this radius removes is never given back, since a bridge is joined to the ground too.
    fn small_radius(&self) -> usize {
        self.window.div_ceil(3)
    }

    /// How many cells the ground can grow back by. The largest octagon cuts about this much from a square corner.
    fn regrowth(&self) -> usize {
        self.window / 2
    }

    /// Gives NaN to the cells of `heights` that are objects'. `surface` is those heights with their small holes filled.
    pub(super) fn remove_objects(&self, surface: &Patch, buffers: &mut Buffers, heights: &mut Patch) {
        let area = heights.area.clone();
        open(self, surface, &area.grown(self.regrowth()), buffers);
        let Buffers { ground, doubtful, before, .. } = buffers;
        terraces::grow(ground, doubtful, self.cell * (ROUGHNESS + self.slope), self.regrowth(), before);
        for row in area.rows.clone() {
            for (height, ground) in heights.row_mut(&area, row).iter_mut().zip(ground.row(&area, row)) {
                *height = if ground.is_nan() { f32::NAN } else { *height };
            }
        }
    }
}

vectorised! {
    /// Makes the buffers' `ground` and `doubtful`, over this area.
    fn open(openings: &Openings, surface: &Patch, area: &Rectangle, buffers: &mut Buffers) {
        let Buffers { eroded, opened, before, ground, doubtful } = buffers;
        before.copy_from(surface, area, |height| height);
        ground.copy_from(surface, area, |height| height);
        let all = area.grown(2 * openings.window);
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
                let both = before.row_mut(area, row).iter_mut().zip(opened.row(area, row));
                for (height, (before, &now)) in ground.row_mut(area, row).iter_mut().zip(both) {
                    *height = if *before - now > most_fall { f32::NAN } else { *height };
                    *before = now;
                }
            }
            if radius == openings.small_radius() {
                doubtful.copy_from(ground, area, |height| height);
            }
        }
    }
}
