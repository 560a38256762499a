//! Turns parts of coordinates into parts of cells, as they are read.

use std::sync::{Mutex, PoisonError};

use super::{Binner, Reader};
use crate::plan::PassSpec;
use crate::program::kernel::{Binning, PassCounters};
use crate::source::points::{Batch, Decode, Filled, Layout, Part, Parts};
use crate::util::error::Result;
use crate::util::host;

/// Gives the columns of [`Program::sent_dtypes`](crate::program::kernel::Program::sent_dtypes), and keeps the counters.
pub(crate) struct HostBinner<'a> {
    spec: &'a PassSpec,
    sent: Vec<usize>,
    layout: &'a Layout,
    /// Working state that no thread is using now.
    idle: Mutex<Vec<(Reader, Binner)>>,
}

impl<'a> HostBinner<'a> {
    /// Parts that cannot be borrowed are read a `layout` at a time, which must be no longer than a slot.
    pub(crate) fn new(spec: &'a PassSpec, binning: Binning, layout: &'a Layout) -> Self {
        Self { spec, sent: spec.program.sent(binning), layout, idle: Mutex::default() }
    }

    /// `parts` are of the program's own request.
    pub(crate) fn narrow<'p>(&'p self, parts: Parts<'p>, mut next_index: u64) -> Parts<'p> {
        let numbered = self.spec.program.filter_reads_index();
        Box::new(parts.map(move |part| {
            let mut part = part?;
            let first = next_index;
            next_index += if numbered { part.count()? } else { 0 };
            Ok(Box::new(Narrowed { host_binner: self, part, first }) as Box<dyn Part>)
        }))
    }

    pub(crate) fn counters(self) -> PassCounters {
        let mut total = PassCounters::default();
        self.idle
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner)
            .iter()
            .for_each(|(_, binner)| total.merge(&binner.counters));
        total
    }
}

struct Narrowed<'a> {
    host_binner: &'a HostBinner<'a>,
    part: Box<dyn Part + 'a>,
    first: u64,
}

impl Part for Narrowed<'_> {
    fn count(&mut self) -> Result<u64> {
        self.part.count()
    }

    fn read(&mut self, out: &mut Batch<'_>) -> Result<Filled> {
        let HostBinner { spec, sent, layout, idle } = self.host_binner;
        let state = idle.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let (mut reader, mut binner) =
            state.map_or_else(|| Reader::new(layout).map(|reader| (reader, Binner::new(spec))), Ok)?;
        let mut filled = Filled { points: 0, more: true };
        let mut written = 0;
        let uncached = host::Uncached;
        // A part that lends itself is no longer than the request asked, which is one slot.
        while filled.more && filled.points + reader.capacity() <= out.capacity() {
            let (points, more) = reader.visit(self.part.as_mut(), self.first, filled.points == 0, &mut |rows| {
                binner.place(spec, &rows)?;
                let span = written..written + rows.len();
                let columns = sent.iter().map(|&input| rows.stored(input));
                let cells = bytemuck::cast_slice(&binner.home.cells.0[..rows.len()]);
                for (column, bytes) in columns.chain([cells]).enumerate() {
                    // SAFETY: each span is written once, and `out` is ours until this returns.
                    unsafe { uncached.copy(bytes, out.raw(column, span.clone())) };
                }
                written += rows.len();
                Ok(())
            })?;
            self.first += points as u64;
            filled = Filled { points: filled.points + points, more };
        }
        idle.lock().unwrap_or_else(PoisonError::into_inner).push((reader, binner));
        Ok(filled)
    }

    fn decode(&self, column: usize) -> Decode {
        self.host_binner.sent.get(column).map_or(Decode::PLAIN, |&input| self.part.decode(input))
    }
}
