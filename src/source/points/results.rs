//! The caller's array for a map's results, which threads write apart, and which may be the map's input too.

use std::marker::PhantomData;
use std::ops::Range;

use super::{Batch, Cloud, Column, Dtype, Element, Filled, Part, Parts, Request, Size, SourceStats, spans};
use crate::util::error::{Error, Result};
use crate::util::human;

pub(crate) struct Results<'a> {
    start: *mut u8,
    pub points: usize,
    pub dtype: Dtype,
    borrow: PhantomData<&'a mut [u8]>,
}

// SAFETY: it is a borrowed slice of numbers, and `claim` has threads keep to ranges of their own.
unsafe impl Sync for Results<'_> {}

impl<'a> Results<'a> {
    pub(crate) fn new<T: Element>(values: &'a mut [T]) -> Self {
        Self { start: values.as_mut_ptr().cast(), points: values.len(), dtype: T::DTYPE, borrow: PhantomData }
    }

    /// The bytes of `count` results from `first` on.
    ///
    /// # Safety
    /// Nothing else may touch those results while the slice is in use.
    pub(crate) unsafe fn claim(&self, first: u64, count: usize) -> Result<&'a mut [u8]> {
        if first + count as u64 > self.points as u64 {
            return Err(self.misfit("more"));
        }
        // SAFETY: the range is within the borrowed slice, and the caller has it to itself.
        Ok(unsafe {
            std::slice::from_raw_parts_mut(
                self.start.add(first as usize * self.dtype.size()),
                count * self.dtype.size(),
            )
        })
    }

    pub(crate) fn misfit(&self, points: impl std::fmt::Display) -> Error {
        Error::usage(format!(
            "the output has room for {} results, but there are {points} points",
            human::count(self.points as u64)
        ))
    }
}

/// Results as a cloud of one column. Its parts are copied and never lent, so each can be overwritten once it is read.
pub(crate) struct InPlace<'a> {
    pub name: &'a str,
    pub results: &'a Results<'a>,
}

impl Cloud for InPlace<'_> {
    fn schema(&self) -> Vec<Column> {
        vec![Column::new(self.name, self.results.dtype)]
    }

    fn stats(&self) -> SourceStats {
        SourceStats::in_memory(Size::Exactly(self.results.points as u64))
    }

    fn parts(&self, request: &Request) -> Result<Parts<'_>> {
        let part = |left| Ok(Box::new(Unread { results: self.results, left }) as Box<dyn Part>);
        Ok(Box::new(spans(self.results.points as u64, request.part_points).map(part)))
    }
}

struct Unread<'a> {
    results: &'a Results<'a>,
    left: Range<u64>,
}

impl Part for Unread<'_> {
    fn count(&mut self) -> Result<u64> {
        Ok(self.left.end - self.left.start)
    }

    fn read(&mut self, out: &mut Batch<'_>) -> Result<Filled> {
        let (first, filled) = Filled::take(&mut self.left, out);
        // SAFETY: these points are in no other part, and have no results to write until this read returns.
        out.raw(0, 0..filled.points).copy_from_slice(unsafe { self.results.claim(first, filled.points)? });
        Ok(filled)
    }
}
