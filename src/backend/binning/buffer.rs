//! The buffer into which one host thread reads a part, a segment at a time.

use crate::source::points::{Batch, Decode, Filled, Layout, Part};
use crate::util::error::Result;
use crate::util::host::HostBuffer;

/// Consecutive points in host memory, as the source stores them.
pub(crate) struct HostSegment<'a> {
    /// The bytes of each column that was asked for. A read of no columns gives one run of whole records.
    pub columns: &'a [&'a [u8]],
    pub decodes: &'a [Decode],
    pub points: usize,
    pub first_index: u64,
}

pub(crate) struct ReadBuffer {
    layout: Layout,
    bytes: HostBuffer,
    /// The source's working space.
    scratch: Vec<u8>,
}

impl ReadBuffer {
    pub(crate) fn new(layout: &Layout) -> Result<Self> {
        Ok(Self { layout: layout.clone(), bytes: HostBuffer::zeroed(layout.bytes)?, scratch: Vec::new() })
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
        let Self { layout, bytes, scratch } = self;
        let decodes = Vec::from_iter((0..layout.dtypes.len()).map(|column| part.decode(column)));
        let mut visit = |columns: &[&[u8]], points| match points {
            0 => Ok(()),
            _ => visit(&HostSegment { columns, decodes: &decodes, points, first_index }),
        };
        let mut points = 0;
        let mut borrow = |columns: &[&[u8]]| {
            points = columns[0].len() / layout.dtypes[0].size();
            visit(columns, points)
        };
        if may_borrow && let Some(visited) = part.lend(&mut borrow) {
            return visited.map(|()| Filled { points, more: false });
        }
        let filled = part.read(&mut Batch { bytes, layout, scratch })?;
        let columns = match layout.dtypes.len() {
            0 => vec![&bytes[..]],
            count => (0..count).map(|column| &bytes[layout.span(column, 0..filled.points)]).collect(),
        };
        visit(&columns, filled.points).map(|()| filled)
    }
}
