//! A raster that is cut into square patches, of which only those that a job needs are held.
//!
//! Cells keep the columns and rows that they have in the whole raster, so an interpolated value has the same bits
//! whichever patches are held. kernels/common/raster.cuh reads the same layout.

use std::ops::Range;
use std::sync::Arc;

use super::Values;

/// The cells along a side of a patch.
pub(crate) const PATCH_SIDE: usize = 128;
pub(crate) const PATCH_CELLS: usize = PATCH_SIDE * PATCH_SIDE;

/// A directory's entry for a patch in which the job uses no point, as outside its bounds. Its cells read as zero, since
/// NaN would count those points as off the ground.
const UNUSED: u32 = u32::MAX;
/// The entry for a patch in which no point is expected. A pass fails if one is there.
const UNFETCHED: u32 = u32::MAX - 1;

/// Some columns, and some rows.
pub(crate) type Cells = [Range<usize>; 2];

/// Says which of a raster's patches are held, and where.
pub(crate) struct PatchDirectory {
    /// How many patches a row of them has.
    across: usize,
    /// No point that the job uses looks beyond these cells. Those beyond read as zero, even in a patch that is held.
    within: Cells,
    /// For each patch, row by row: its place among those that are held, [`UNUSED`] or [`UNFETCHED`].
    entries: Vec<u32>,
    held: usize,
}

impl PatchDirectory {
    /// For a raster of this width and height. It holds the patches `within` some cells whose own cells are `is_used`.
    pub(crate) fn new(shape: [usize; 2], within: Cells, is_used: impl Fn(&Cells) -> bool) -> Self {
        let [across, down] = shape.map(|cells| cells.div_ceil(PATCH_SIDE));
        // The entries fill whole words of 8 bytes, so that the values after them are aligned.
        let entries = vec![UNUSED; (across * down).next_multiple_of(2)];
        let mut directory = Self { across, within, entries, held: 0 };
        for patch in directory.patches_of(&directory.within) {
            if is_used(&directory.cells_of(patch)) {
                directory.entries[patch] = directory.held as u32;
                directory.held += 1;
            }
        }
        directory
    }

    /// The same, less the patches in which no point is expected.
    pub(crate) fn narrowed(&self, is_expected: impl Fn(usize) -> bool) -> Self {
        let mut entries = self.entries.clone();
        let mut held = 0;
        for (patch, entry) in entries.iter_mut().enumerate().filter(|(_, entry)| **entry < UNFETCHED) {
            *entry = if is_expected(patch) { held as u32 } else { UNFETCHED };
            held += usize::from(*entry != UNFETCHED);
        }
        Self { across: self.across, within: self.within.clone(), entries, held }
    }

    /// Whether its patches give every point the value that those of `other` would.
    pub(crate) fn serves(&self, other: &Self) -> bool {
        let serves = |(&own, &other): (&u32, &u32)| own == other || own < UNFETCHED && other != UNUSED;
        self.within == other.within && self.entries.iter().zip(&other.entries).all(serves)
    }

    /// Every patch's number is below this.
    pub(crate) fn patches(&self) -> usize {
        self.entries.len()
    }

    /// The numbers of the patches that have any of these cells.
    pub(crate) fn patches_of(&self, cells: &Cells) -> impl Iterator<Item = usize> + use<> {
        let is_empty = cells.iter().any(Range::is_empty);
        let span = |cells: &Range<usize>| cells.start / PATCH_SIDE..cells.end.div_ceil(PATCH_SIDE);
        let columns = span(&cells[0]);
        let rows = if is_empty { 0..0 } else { span(&cells[1]) };
        let across = self.across;
        rows.flat_map(move |row| columns.clone().map(move |column| row * across + column))
    }

    /// The cells of a patch that the job can use.
    fn cells_of(&self, patch: usize) -> Cells {
        let first = [patch % self.across, patch / self.across].map(|along| along * PATCH_SIDE);
        [0, 1]
            .map(|axis| first[axis].max(self.within[axis].start)..(first[axis] + PATCH_SIDE).min(self.within[axis].end))
    }

    /// The cells that must be given values, a patch at a time.
    pub(crate) fn held_cells(&self) -> impl Iterator<Item = Cells> {
        (0..self.patches()).filter(|&patch| self.entries[patch] < UNFETCHED).map(|patch| self.cells_of(patch))
    }

    /// The entries, as the words that the stored values begin with.
    pub(crate) fn words(&self) -> Vec<f64> {
        self.entries.as_chunks::<2>().0.iter().map(|&pair| bytemuck::cast(pair)).collect()
    }

    /// How many words are stored: the entries, and then the cells of each patch that is held, row by row.
    pub(crate) fn stored_words(&self) -> usize {
        self.entries.len() / 2 + self.held * PATCH_CELLS
    }

    /// The word that has a cell's value, or else its patch's entry.
    #[inline]
    fn word_of(&self, column: usize, row: usize) -> Result<usize, u32> {
        let entry = self.entries[row / PATCH_SIDE * self.across + column / PATCH_SIDE];
        if entry >= UNFETCHED {
            return Err(entry);
        }
        Ok(self.entries.len() / 2 + entry as usize * PATCH_CELLS + row % PATCH_SIDE * PATCH_SIDE + column % PATCH_SIDE)
    }

    /// The runs of these cells of a row that are held. Each has its first word, and its columns.
    pub(crate) fn runs(&self, row: usize, columns: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
        (columns.start / PATCH_SIDE..columns.end.div_ceil(PATCH_SIDE)).filter_map(move |patch| {
            let run = columns.start.max(patch * PATCH_SIDE)..columns.end.min((patch + 1) * PATCH_SIDE);
            Some((self.word_of(run.start, row).ok()?, run))
        })
    }
}

/// The patches of one band.
pub(crate) struct Patches {
    pub directory: Arc<PatchDirectory>,
    /// As [`PatchDirectory::stored_words`] says.
    pub stored: Values,
}

impl Patches {
    /// A cell's value. `None` if no point was expected there.
    #[inline]
    pub(super) fn at(&self, column: usize, row: usize) -> Option<f64> {
        match self.directory.word_of(column, row) {
            Ok(word) => Some(self.stored.at(word)),
            Err(entry) => (entry == UNUSED).then_some(0.0),
        }
    }
}
