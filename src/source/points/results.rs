//! The caller's array for a map's results, which threads write apart, and which may be the map's input too.

use std::marker::PhantomData;
use std::ops::Range;

use super::{Batch, Cloud, Column, Dtype, Element, Filled, Part, Parts, Request, Size, SourceStats, spans};
use crate::util::error::{Error, Result};
use crate::util::human;

/// A row of `width` numbers for each point.
pub(crate) struct Results<'a> {
    start: Start,
    pub points: usize,
    pub width: usize,
    pub dtype: Dtype,
    borrow: PhantomData<&'a mut [u8]>,
}

#[derive(Clone, Copy)]
enum Start {
    Host(*mut u8),
    Gpu(u64),
}

// SAFETY: it is a borrowed slice of numbers, and `claim` has threads keep to ranges of their own.
unsafe impl Sync for Results<'_> {}

impl<'a> Results<'a> {
    pub(crate) fn new<T: Element>(values: &'a mut [T], width: usize) -> Result<Self> {
        if !values.len().is_multiple_of(width) {
            let room = human::count(values.len() as u64);
            return Err(Error::usage(format!("the output has room for {room} results, but each point has {width}")));
        }
        let start = Start::Host(values.as_mut_ptr().cast());
        Ok(Self { start, points: values.len() / width, width, dtype: T::DTYPE, borrow: PhantomData })
    }

    /// # Safety
    /// There must be room for the rows at `address`, on the GPU that runs the map, for as long as this is used.
    pub(crate) unsafe fn on_gpu(address: u64, points: usize, width: usize, dtype: Dtype) -> Self {
        Self { start: Start::Gpu(address), points, width, dtype, borrow: PhantomData }
    }

    pub(crate) fn row_bytes(&self) -> usize {
        self.width * self.dtype.size()
    }

    /// Where the rows of `count` points from `first` on begin, among the bytes.
    fn offset(&self, first: u64, count: usize) -> Result<usize> {
        match first + count as u64 <= self.points as u64 {
            true => Ok(first as usize * self.row_bytes()),
            false => Err(self.misfit("more")),
        }
    }

    /// The bytes of the rows of `count` points from `first` on. They must be on the host.
    ///
    /// # Safety
    /// Nothing else may touch those rows while the slice is in use.
    pub(crate) unsafe fn claim(&self, first: u64, count: usize) -> Result<&'a mut [u8]> {
        let Start::Host(start) = self.start else { unreachable!("only a GPU writes results that stay there") };
        // SAFETY: the range is within the borrowed slice, and the caller has it to itself.
        Ok(unsafe { std::slice::from_raw_parts_mut(start.add(self.offset(first, count)?), count * self.row_bytes()) })
    }

    /// The address of the same rows. They must be on a GPU.
    pub(crate) fn gpu_address(&self, first: u64, count: usize) -> Result<u64> {
        let Start::Gpu(start) = self.start else { unreachable!("results for the host come back through a ring") };
        Ok(start + self.offset(first, count)? as u64)
    }

    pub(crate) fn misfit(&self, points: impl std::fmt::Display) -> Error {
        Error::usage(format!(
            "the output has room for {} {}, but there are {points} points",
            human::count(self.points as u64),
            if self.width == 1 { "results" } else { "rows of results" }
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
