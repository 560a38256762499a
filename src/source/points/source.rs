//! A user's own source of points.

use std::ops::Range;

use super::{Batch, Cloud, Column, Element, Filled, Part, Parts, Request, Size, SourceStats, find_column, spans};
use crate::util::error::{Error, Result};

/// Points that can be made or fetched a range at a time. Whatever implements this can be given to any job.
///
/// Many threads ask for ranges at once, and write straight into the buffers that the device copies from. A job with no
/// bounds may ask for a range more than once. For points that come only once, or only in order, use
/// [`Batches`](crate::Batches).
pub trait Source: Sync {
    /// The names and types of the columns.
    fn columns(&self) -> Vec<Column>;

    /// How many points there are.
    fn points(&self) -> u64;

    /// Writes each column that `out` wants, for the points of [`Fill::range`].
    fn fill(&self, out: &mut Fill<'_, '_>) -> Result<()>;
}

/// The buffers that a [`Source`] is to fill.
pub struct Fill<'a, 'b> {
    batch: &'a mut Batch<'b>,
    schema: &'a [Column],
    wanted: &'a [usize],
    range: Range<u64>,
    written: Vec<bool>,
}

impl Fill<'_, '_> {
    /// The indexes of the points.
    pub fn range(&self) -> Range<u64> {
        self.range.clone()
    }

    /// Room for one value for each point, or `None` if the job does not read this column.
    pub fn column<T: Element>(&mut self, name: &str) -> Result<Option<&mut [T]>> {
        let column = find_column(self.schema, name)?;
        self.schema[column].expect::<T>()?;
        let Some(at) = self.wanted.iter().position(|&wanted| wanted == column) else { return Ok(None) };
        self.written[at] = true;
        Ok(Some(bytemuck::cast_slice_mut(self.batch.raw(at, 0..(self.range.end - self.range.start) as usize))))
    }
}

impl<S: Source> Cloud for S {
    fn schema(&self) -> Vec<Column> {
        self.columns()
    }

    fn stats(&self) -> SourceStats {
        SourceStats { nanoseconds: 10.0, ..SourceStats::in_memory(Size::Exactly(self.points())) }
    }

    fn parts(&self, request: &Request) -> Result<Parts<'_>> {
        let schema = self.columns();
        let wanted = request.columns.clone();
        let part = move |left| {
            Ok(Box::new(Asked { source: self, schema: schema.clone(), wanted: wanted.clone(), left }) as Box<dyn Part>)
        };
        Ok(Box::new(spans(self.points(), request.part_points).map(part)))
    }
}

struct Asked<'a> {
    source: &'a dyn Source,
    schema: Vec<Column>,
    wanted: Vec<usize>,
    left: Range<u64>,
}

impl Part for Asked<'_> {
    fn count(&mut self) -> Result<u64> {
        Ok(self.left.end - self.left.start)
    }

    fn read(&mut self, batch: &mut Batch<'_>) -> Result<Filled> {
        let (first, filled) = Filled::take(&mut self.left, batch);
        let range = first..first + filled.points as u64;
        let written = vec![false; self.wanted.len()];
        let mut fill = Fill { batch, schema: &self.schema, wanted: &self.wanted, range, written };
        self.source.fill(&mut fill)?;
        match fill.written.iter().position(|written| !written) {
            Some(at) => Err(Error::usage(format!(
                "the source did not fill its column `{}`",
                self.schema[self.wanted[at]].name()
            ))),
            None => Ok(filled),
        }
    }
}
