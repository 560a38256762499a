//! A block of a packed vector, with each point's elements side by side.

use super::Rows;
use crate::program::expr::BLOCK;
use crate::program::kernel::InputAddress;
use crate::source::points::{Decode, Dtype, Element, Strided, with_type};
use crate::util::host;

/// A cache line of each element is copied at a time, so that the rows being written stay in the first-level cache.
const POINTS_AT_ONCE: usize = 16;

#[derive(Clone, Copy)]
pub(crate) struct VectorRows<'a> {
    /// Each point's first element.
    firsts: Strided<'a>,
    length: usize,
}

impl<'a> VectorRows<'a> {
    /// The rows where the source has them, or else a copy of the elements' columns in `room`.
    pub(crate) fn new(rows: &Rows<'a>, elements: &[usize], room: &'a mut Vec<u64>) -> Self {
        let length = elements.len();
        if let Some(firsts) = rows.views[elements[0]].in_place {
            return Self { firsts: firsts.rows(rows.rows.clone()), length };
        }
        let dtype = rows.dtype(elements[0]);
        let stride = length * dtype.size();
        room.resize(BLOCK * stride / size_of::<u64>(), 0);
        with_type!(dtype, T => interleave::<T>(rows, elements, bytemuck::cast_slice_mut(room)));
        // SAFETY: the room has a row for each point of a block, and stays borrowed.
        let firsts = unsafe { Strided::new(room.as_ptr().cast(), stride as isize, dtype, rows.len()) };
        Self { firsts: firsts.expect("words are aligned for any number"), length }
    }

    pub(crate) fn dtype(&self) -> Dtype {
        self.firsts.dtype
    }

    pub(crate) fn length(&self) -> usize {
        self.length
    }

    pub(crate) fn address(&self) -> InputAddress {
        InputAddress { first: self.firsts.first as u64, stride: self.firsts.stride as i64, decode: Decode::PLAIN }
    }

    /// The elements of one point. `T` must be their type.
    #[inline(always)]
    pub(crate) fn row<T: Element>(&self, point: usize) -> &'a [T] {
        assert!(T::DTYPE == self.firsts.dtype && point < self.firsts.len);
        let address = self.firsts.first.wrapping_add_signed(point as isize * self.firsts.stride);
        // SAFETY: the point's first element is there, and the others were checked or copied to follow it.
        unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(address), self.length) }
    }

    #[inline(always)]
    pub(crate) fn prefetch(&self, point: usize) {
        let address = self.firsts.first.wrapping_add_signed(point as isize * self.firsts.stride);
        host::prefetch(address, self.length * self.firsts.dtype.size());
    }
}

fn interleave<T: Element>(rows: &Rows<'_>, elements: &[usize], out: &mut [T]) {
    let columns = Vec::from_iter(elements.iter().map(|&input| bytemuck::cast_slice::<u8, T>(rows.stored(input))));
    for (first, out) in (0..rows.len()).step_by(POINTS_AT_ONCE).zip(out.chunks_mut(POINTS_AT_ONCE * columns.len())) {
        for (element, column) in columns.iter().enumerate() {
            for (row, &value) in out.chunks_exact_mut(columns.len()).zip(&column[first..]) {
                row[element] = value;
            }
        }
    }
}
