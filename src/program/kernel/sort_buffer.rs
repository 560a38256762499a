//! Sort buffers, which keep a record of every point for what has no bounded state.
//!
//! A record is one large little-endian integer, and records are sorted by its top bytes. From the top it has the cell, then
//! a key, then the point's index, and then any columns that a user's `gather` reads. The last two may be absent.

use super::{Field, SampledValues};
use crate::program::expr::Term;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum SortBuffer {
    /// For order statistics.
    Values(SortedValues),
    /// For a user's `gather`. Its compiled code writes and reads them.
    Points(RecordShape),
    /// For interpolation.
    Samples(SampledValues),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SortedValues {
    pub term: Term<Field>,
    pub when: Option<Term<Field>>,
    /// Whether an `f32` holds every value.
    pub single: bool,
}

impl SortBuffer {
    pub(crate) fn shape(&self) -> RecordShape {
        match *self {
            Self::Values(SortedValues { single, .. }) => RecordShape::new(single, true, None),
            Self::Points(shape) => shape,
            Self::Samples(_) => RecordShape::new(true, false, Some(3 * size_of::<f64>())),
        }
    }

    /// The 64-bit words of one record.
    pub(crate) fn words(&self) -> usize {
        self.shape().words
    }

    pub(crate) fn values(&self) -> Option<&SortedValues> {
        if let Self::Values(values) = self { Some(values) } else { None }
    }

    pub(crate) fn samples(&self) -> Option<&SampledValues> {
        if let Self::Samples(samples) = self { Some(samples) } else { None }
    }

    /// The bytes that a radix sort must go through, from the lowest, if cells and indexes take this many.
    pub(crate) fn sorted_bytes(&self, cell_bytes: usize, index_bytes: usize) -> Vec<usize> {
        // The order of a cell's samples makes no difference.
        self.shape().sorted_bytes(cell_bytes, if self.samples().is_some() { 0 } else { index_bytes })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RecordShape {
    /// The 64-bit words of one record.
    pub words: usize,
    /// Whether the key has 32 bits, and shares the last word with the cell. If not, each has a word.
    pub is_narrow: bool,
    /// If it has none, the key is zero.
    has_key: bool,
}

impl RecordShape {
    /// `column_bytes` is `None` if the records have neither columns nor the index.
    pub(super) fn new(is_narrow: bool, has_key: bool, column_bytes: Option<usize>) -> Self {
        let below_key = column_bytes.map_or(0, |bytes| bytes.div_ceil(8) + 1);
        Self { words: below_key + if is_narrow { 1 } else { 2 }, is_narrow, has_key }
    }

    pub(crate) fn bytes(self) -> usize {
        8 * self.words
    }

    fn key_word(self) -> usize {
        self.words - if self.is_narrow { 1 } else { 2 }
    }

    /// Whether there is more to a record than its cell and key.
    pub(crate) fn has_index(self) -> bool {
        self.key_word() > 0
    }

    #[inline]
    pub(crate) fn cell(self, record: &[u64]) -> u32 {
        (record[self.words - 1] >> if self.is_narrow { 32 } else { 0 }) as u32
    }

    /// What orders the records of one cell. They must have an index.
    #[inline]
    pub(crate) fn key_and_index(self, record: &[u64]) -> (u64, u64) {
        (record[self.key_word()], record[self.key_word() - 1])
    }

    fn sorted_bytes(self, cell_bytes: usize, index_bytes: usize) -> Vec<usize> {
        let key = 8 * self.key_word();
        let cell = key + if self.is_narrow { 4 } else { 8 };
        let of_index = if self.has_index() { key - 8..key - 8 + index_bytes } else { 0..0 };
        let of_key = if self.has_key { key..cell } else { 0..0 };
        of_index.chain(of_key).chain(cell..cell + cell_bytes).collect()
    }
}
