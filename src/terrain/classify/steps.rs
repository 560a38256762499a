//! The steps from each cell's lowest point to the ground's surface, for one tile at a time.
//!
//! Each step reads the last one's raster around the tile, as far as its own reach. It then does the same operations in the
//! same order for a cell as it would in any other tile, so there are no seams.

use super::fill::{Fill, Pyramid};
use super::objects::{self, Openings};
use super::patch::{Patch, Rectangle};
use super::{outliers, tolerance};

/// Before the openings, it closes the gaps between sparse points. Wider gaps stay, and count as edges of the survey.
const GAPS: Fill = Fill { levels: 2 };
/// Afterwards, it carries the ground in under the objects. Where it does not reach, no point is ground.
const HOLES: Fill = Fill { levels: 4 };

/// Writes the last step's heights to a patch, over the patch's area.
pub(super) type Read<'a> = &'a dyn Fn(&mut Patch);

pub(super) struct Steps {
    pub openings: Openings,
    pub threshold: f32,
}

/// One thread's buffers.
#[derive(Default)]
pub(super) struct Workspace {
    input: Patch,
    rim: Patch,
    pyramid: Pyramid,
    openings: objects::Buffers,
}

impl Steps {
    /// How many cells away a point can bear on another's class. The last one is for interpolating the surface.
    pub(super) fn reach(&self) -> usize {
        outliers::REACH + GAPS.reach() + self.openings.reach() + HOLES.reach() + tolerance::REACH + 1
    }

    /// The most that a thread holds for a tile of this many cells a side.
    pub(super) fn workspace_bytes(&self, side: usize) -> usize {
        /// The input, two guesses that may each have grown to twice their need, the pyramid, and the openings' five,
        /// most of which are smaller.
        const LARGE_PATCHES: usize = 9;
        /// The results, and a whole tile to store.
        const SMALL_PATCHES: usize = 3;
        let tile = Rectangle::of_cell([0, 0]).finer(side);
        let widest = GAPS.area_for(&tile.grown(self.openings.reach())).width().max(HOLES.area_for(&tile).width());
        (LARGE_PATCHES * widest * widest + SMALL_PATCHES * side * side) * size_of::<f32>()
    }

    pub(super) fn remove_outliers(&self, read: Read<'_>, work: &mut Workspace, [out]: &mut [Patch; 1]) {
        work.input.move_to(outliers::area_for(&out.area));
        read(&mut work.input);
        outliers::remove(&work.input, self.openings.cell, &mut work.rim, out);
    }

    pub(super) fn remove_objects(&self, read: Read<'_>, work: &mut Workspace, [out]: &mut [Patch; 1]) {
        let area = out.area.clone();
        work.input.move_to(GAPS.area_for(&area.grown(self.openings.reach())));
        read(&mut work.input);
        out.copy_from(&work.input, &area, |height| height);
        GAPS.apply(&mut work.input, &mut work.pyramid);
        self.openings.remove_objects(&work.input, &mut work.openings, out);
    }

    pub(super) fn make_surface(&self, read: Read<'_>, work: &mut Workspace, [surface, tolerance]: &mut [Patch; 2]) {
        let area = surface.area.clone();
        work.input.move_to(HOLES.area_for(&area.grown(tolerance::REACH)));
        read(&mut work.input);
        HOLES.apply(&mut work.input, &mut work.pyramid);
        surface.copy_from(&work.input, &area, |height| height);
        tolerance::write(&work.input, self.threshold, tolerance);
    }
}
