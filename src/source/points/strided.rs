//! Numbers that lie in the host's memory at a constant distance from each other, as one column of a matrix does.

use std::marker::PhantomData;
use std::ops::Range;

use super::{Dtype, Element, with_type};

/// Borrowed numbers of one type. See [`Values::strided`](super::Values::strided).
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct Strided<'a> {
    pub(crate) first: usize,
    /// The bytes from each number to the next.
    pub(crate) stride: isize,
    pub(crate) dtype: Dtype,
    pub(crate) len: usize,
    borrow: PhantomData<&'a [u8]>,
}

impl Strided<'_> {
    /// `None` unless every number is aligned for its type.
    ///
    /// # Safety
    /// There must be `len` numbers of this type, `stride` bytes apart from `first` on, for as long as the result lives.
    pub unsafe fn new(first: *const u8, stride: isize, dtype: Dtype, len: usize) -> Option<Self> {
        let is_aligned = (first.addr() | stride.unsigned_abs()).is_multiple_of(dtype.size());
        is_aligned.then(|| Self { first: first.expose_provenance(), stride, dtype, len, borrow: PhantomData })
    }

    pub(crate) fn rows(self, rows: Range<usize>) -> Self {
        assert!(rows.start <= rows.end && rows.end <= self.len);
        Self { first: self.first.wrapping_add_signed(rows.start as isize * self.stride), len: rows.len(), ..self }
    }

    /// Whether each of these columns has its numbers straight after those of the column before, as in a row-major matrix.
    pub(crate) fn are_side_by_side(columns: &[Self]) -> bool {
        let follows =
            |[a, b]: [Self; 2]| (a.stride, a.dtype) == (b.stride, b.dtype) && a.first + a.dtype.size() == b.first;
        columns.windows(2).all(|pair| follows([pair[0], pair[1]]))
    }

    /// `out` must be aligned for the type, and have just the room.
    pub(crate) fn copy_to(self, out: &mut [u8]) {
        fn copy<T: Element>(from: Strided<'_>, out: &mut [T]) {
            for (row, out) in out.iter_mut().enumerate().take(from.len) {
                let address = from.first.wrapping_add_signed(row as isize * from.stride);
                // SAFETY: whoever made it vouched for this many numbers, and they were checked to be aligned.
                *out = unsafe { *std::ptr::with_exposed_provenance::<T>(address) };
            }
        }
        with_type!(self.dtype, T => copy::<T>(self, bytemuck::cast_slice_mut(out)));
    }
}
