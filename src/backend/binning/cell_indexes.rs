//! The cells that the points of a block are folded into.

use super::BlockArray;
use crate::geometry::{AxisBinner, NO_CELL, SparseCellIndex};
use crate::program::expr::BLOCK;
use crate::util::error::Result;
use crate::util::host::vectorised;

/// A user's kernel on the CPU reads this as `gf::CellIndexes`, in kernels/host/fold.h.
#[repr(C)]
pub(crate) struct CellIndexes {
    /// Each point's place in the planes, or [`NO_CELL`].
    pub cells: BlockArray<u32>,
    /// Each point's place along each axis. These are kept only where the pass needs them.
    pub places: [BlockArray<u32>; 3],
    /// Only in a pass that bins on whole axes: each point's index along each of them.
    pub indexes: [BlockArray<i64>; 3],
    /// Only in such a pass: whether each point is finite and passes the filter, wherever it lies.
    pub is_kept: BlockArray<bool>,
}

impl CellIndexes {
    pub(crate) fn boxed() -> Box<Self> {
        Box::new(Self {
            cells: BlockArray([0; BLOCK]),
            places: [BlockArray([0; BLOCK]); 3],
            indexes: [BlockArray([0; BLOCK]); 3],
            is_kept: BlockArray([false; BLOCK]),
        })
    }

    /// Sets the cells from the places. In a sparse grid they then only tell which points have one.
    pub(super) fn number(&mut self, binners: &[AxisBinner], sparse: bool) {
        self.cells.0.fill(0);
        for (binner, places) in binners.iter().zip(&self.places).rev() {
            descend(&mut self.cells.0, &places.0, binner.cells, sparse);
        }
    }

    /// How many of the first `points` have a cell.
    pub(super) fn count(&self, points: usize) -> usize {
        count_binned(&self.cells.0[..points])
    }

    /// In a sparse grid, gives each of the first `points` that has a cell that cell's slot.
    pub(crate) fn assign_slots(&mut self, index: &SparseCellIndex, points: usize) -> Result<()> {
        let Self { cells, places, .. } = self;
        index.assign(&mut cells.0[..points], |at| [0, 1, 2].map(|axis| places[axis].0[at]))
    }
}

vectorised! {
    /// Takes `cells` one axis further in.
    fn descend(cells: &mut [u32], places: &[u32], count: u32, sparse: bool) {
        for (cell, &place) in cells.iter_mut().zip(places) {
            let numbered = if sparse { 0 } else { cell.wrapping_mul(count).wrapping_add(place) };
            *cell = if (place < count) & (*cell != NO_CELL) { numbered } else { NO_CELL };
        }
    }
}

vectorised! {
    fn count_binned(cells: &[u32]) -> usize {
        cells.iter().map(|&cell| u32::from(cell != NO_CELL)).sum::<u32>() as usize
    }
}
