//! Turns parts of coordinates into parts of cells, as they are read.

use std::sync::{Mutex, PoisonError};

use super::{Placer, Reader};
use crate::error::Result;
use crate::host;
use crate::kernel::{Placing, Tally};
use crate::plan::Task;
use crate::points::{Batch, Decode, Filled, Layout, Part, Parts};

/// Gives the columns of [`Program::sent_dtypes`](crate::kernel::Program::sent_dtypes), and keeps the tally.
pub(crate) struct Narrower<'a> {
    task: &'a Task,
    sent: Vec<usize>,
    layout: &'a Layout,
    /// Working state that no thread is using now.
    idle: Mutex<Vec<(Reader, Placer)>>,
}

impl<'a> Narrower<'a> {
    /// Parts that cannot be borrowed are read a `layout` at a time, which must be no longer than a slot.
    pub(crate) fn new(task: &'a Task, placing: Placing, layout: &'a Layout) -> Self {
        Self { task, sent: task.program.sent(placing), layout, idle: Mutex::default() }
    }

    /// `parts` are of the program's own request.
    pub(crate) fn narrow<'p>(&'p self, parts: Parts<'p>, mut next_index: u64) -> Parts<'p> {
        let numbered = self.task.program.filter_reads_index();
        Box::new(parts.map(move |part| {
            let (mut part, first) = (part?, next_index);
            next_index += if numbered { part.count()? } else { 0 };
            Ok(Box::new(Narrowed { narrower: self, part, first }) as Box<dyn Part>)
        }))
    }

    pub(crate) fn tally(self) -> Tally {
        let mut total = Tally::default();
        self.idle
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner)
            .iter()
            .for_each(|(_, placer)| total.merge(&placer.tally));
        total
    }
}

struct Narrowed<'a> {
    narrower: &'a Narrower<'a>,
    part: Box<dyn Part + 'a>,
    first: u64,
}

impl Part for Narrowed<'_> {
    fn count(&mut self) -> Result<u64> {
        self.part.count()
    }

    fn read(&mut self, out: &mut Batch<'_>) -> Result<Filled> {
        let Narrower { task, sent, layout, idle } = self.narrower;
        let state = idle.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let (mut reader, mut placer) =
            state.map_or_else(|| Reader::new(layout).map(|reader| (reader, Placer::new(task))), Ok)?;
        let (mut filled, mut written, uncached) = (Filled { points: 0, more: true }, 0, host::Uncached);
        // A part that lends itself is no longer than the request asked, which is one slot.
        while filled.more && filled.points + reader.capacity() <= out.capacity() {
            let (points, more) = reader.visit(self.part.as_mut(), self.first, filled.points == 0, &mut |rows| {
                placer.place(task, &rows)?;
                let span = written..written + rows.len();
                let columns = sent.iter().map(|&input| rows.stored(input));
                let cells = bytemuck::cast_slice(&placer.home.cells.0[..rows.len()]);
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
        idle.lock().unwrap_or_else(PoisonError::into_inner).push((reader, placer));
        Ok(filled)
    }

    fn decode(&self, column: usize) -> Decode {
        self.narrower.sent.get(column).map_or(Decode::PLAIN, |&input| self.part.decode(input))
    }
}
