//! The buffer that a source fills: columns one after another, each with room for the same number of points.

use std::ops::Range;

use super::Dtype;

/// Columns start on this boundary, which suits both vector loads and the GPU's copy engine.
const ALIGN: usize = 256;

/// Where each column lies in a buffer.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    pub(crate) capacity: usize,
    pub(crate) dtypes: Vec<Dtype>,
    pub(crate) offsets: Vec<usize>,
    pub(crate) bytes: usize,
}

impl Layout {
    pub(crate) fn new(dtypes: &[Dtype], capacity: usize) -> Self {
        let mut bytes = 0;
        let mut place = |dtype: &Dtype| {
            let start = bytes;
            bytes += (capacity * dtype.size()).next_multiple_of(ALIGN);
            start
        };
        let offsets = dtypes.iter().map(&mut place).collect();
        Self { capacity, dtypes: dtypes.to_vec(), offsets, bytes }
    }

    /// The bytes that hold `points` of one column.
    pub(crate) fn span(&self, column: usize, points: Range<usize>) -> Range<usize> {
        let start = self.offsets[column];
        let size = self.dtypes[column].size();
        start + points.start * size..start + points.end * size
    }
}

/// A buffer to fill with the next points. It has the request's columns, in order.
pub struct Batch<'a> {
    /// Aligned to 8 bytes at least.
    pub(crate) bytes: &'a mut [u8],
    pub(crate) layout: &'a Layout,
    /// The thread's own working space, kept from part to part. A read of [text](super::text) leaves the values in it.
    pub(crate) scratch: &'a mut Vec<u8>,
}

impl Batch<'_> {
    pub(crate) fn capacity(&self) -> usize {
        self.layout.capacity
    }

    pub(crate) fn raw(&mut self, column: usize, points: Range<usize>) -> &mut [u8] {
        &mut self.bytes[self.layout.span(column, points)]
    }
}
