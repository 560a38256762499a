//! The buffer into which one host thread reads a part, a segment at a time.

use std::ops::Range;

use crate::program::kernel::{Binning, Program};
use crate::source::points::{Batch, Decode, Filled, Layout, Part, Strided};
use crate::util::error::Result;
use crate::util::host::HostBuffer;

/// Consecutive points in host memory, as the source stores them.
pub(crate) struct HostSegment<'a> {
    /// The bytes of each column that was asked for. A read of no columns gives one run of whole records.
    pub columns: &'a [&'a [u8]],
    /// Empty unless the rows of each packed vector were left where the source has them. It then has every column, and
    /// those of `columns` that are only elements of such a vector are empty.
    pub in_place: &'a [Strided<'a>],
    pub decodes: &'a [Decode],
    /// The values of any columns of [text](crate::source::points::text).
    pub text: &'a [u8],
    pub points: usize,
    pub first_index: u64,
}

pub(crate) struct ReadBuffer {
    layout: Layout,
    bytes: HostBuffer,
    /// The source's working space.
    scratch: Vec<u8>,
    /// The columns of each packed vector that need not be copied.
    vectors: Vec<Range<usize>>,
    /// Whether each column is also needed by itself.
    is_named: Vec<bool>,
}

impl ReadBuffer {
    pub(crate) fn new(layout: &Layout) -> Result<Self> {
        let bytes = HostBuffer::zeroed(layout.bytes)?;
        Ok(Self { layout: layout.clone(), bytes, scratch: Vec::new(), vectors: Vec::new(), is_named: Vec::new() })
    }

    /// From now on the program's packed vectors are left where they are, if the source has their elements side by side.
    pub(crate) fn leave_vectors_of(&mut self, program: &Program) {
        for group in program.sent_groups(Binning::Device) {
            if group.len() > 1 {
                self.vectors.push(self.is_named.len()..self.is_named.len() + group.len());
            }
            self.is_named.extend(group.iter().map(|&input| program.inputs[input].is_named));
        }
    }

    pub(crate) fn capacity(&self) -> usize {
        self.layout.capacity
    }

    /// Reads the next points of a part, and calls `visit` with them if there are any.
    ///
    /// A part that is already in memory is visited whole and with no copy, if `may_borrow` allows that.
    pub(crate) fn read(
        &mut self,
        part: &mut dyn Part,
        first_index: u64,
        may_borrow: bool,
        visit: &mut dyn FnMut(&HostSegment<'_>) -> Result<()>,
    ) -> Result<Filled> {
        let decodes = Vec::from_iter((0..self.layout.dtypes.len()).map(|column| part.decode(column)));
        if !self.vectors.is_empty()
            && let Some(read) = part.lend_strided(&mut |columns| {
                let has_rows = self.vectors.iter().all(|vector| Strided::are_side_by_side(&columns[vector.clone()]));
                has_rows.then(|| self.read_in_place(columns, &decodes, first_index, visit))
            })
        {
            return read;
        }
        let Self { layout, bytes, scratch, .. } = self;
        let mut visit = |columns: &[&[u8]], text: &[u8], points| match points {
            0 => Ok(()),
            _ => visit(&HostSegment { columns, in_place: &[], decodes: &decodes, text, points, first_index }),
        };
        let mut points = 0;
        let mut borrow = |columns: &[&[u8]]| {
            points = columns[0].len() / layout.dtypes[0].size();
            visit(columns, &[], points)
        };
        if may_borrow && let Some(visited) = part.lend(&mut borrow) {
            return visited.map(|()| Filled { points, more: false });
        }
        let filled = part.read(&mut Batch { bytes, layout, scratch })?;
        let columns = match layout.dtypes.len() {
            0 => vec![&bytes[..]],
            count => (0..count).map(|column| &bytes[layout.span(column, 0..filled.points)]).collect(),
        };
        visit(&columns, scratch, filled.points).map(|()| filled)
    }

    /// Visits all the points of some columns, and copies only the columns that are needed by themselves.
    fn read_in_place(
        &mut self,
        whole: &[Strided<'_>],
        decodes: &[Decode],
        first_index: u64,
        visit: &mut dyn FnMut(&HostSegment<'_>) -> Result<()>,
    ) -> Result<Filled> {
        let Self { layout, bytes, is_named, .. } = self;
        let all = whole[0].len;
        for start in (0..all).step_by(layout.capacity) {
            let points = layout.capacity.min(all - start);
            let in_place = Vec::from_iter(whole.iter().map(|column| column.rows(start..start + points)));
            let span = |column: usize| layout.span(column, 0..if is_named[column] { points } else { 0 });
            for (column, numbers) in in_place.iter().enumerate() {
                numbers.copy_to(&mut bytes[span(column)]);
            }
            let columns = &Vec::from_iter((0..whole.len()).map(|column| &bytes[span(column)]));
            visit(&HostSegment {
                columns,
                in_place: &in_place,
                decodes,
                text: &[],
                points,
                first_index: first_index + start as u64,
            })?;
        }
        Ok(Filled { points: all, more: false })
    }
}
