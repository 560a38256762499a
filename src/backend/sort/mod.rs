//! Order statistics, by an external sort. A back end gathers `(cell, value)` records and sorts them in runs. Runs stay
//! in memory while they fit and go to temporary files after that, so the input is read once however little fits.

mod record;
mod select;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

pub(crate) use record::{Record, with_record};

use crate::program::kernel::{Op, Program};
use crate::util::error::Result;
use crate::util::host::HostBuffer;

/// The sorted runs of each of a program's sort buffers.
pub(crate) struct Runs {
    sort_buffers: Vec<Mutex<Vec<HostBuffer>>>,
    /// How many more bytes may stay in memory.
    allowance: AtomicUsize,
}

impl Runs {
    pub(crate) fn new(program: &Program, allowance: usize) -> Self {
        Self {
            sort_buffers: program.sort_buffers.iter().map(|_| Mutex::default()).collect(),
            allowance: allowance.into(),
        }
    }

    /// Keeps a sorted copy of some records.
    pub(crate) fn sort_and_add<R: Record>(&self, sort_buffer: usize, records: &[R]) -> Result<()> {
        let mut run = HostBuffer::zeroed(size_of_val(records))?;
        record::sort_into(records, run.cast_mut());
        if records.is_empty() { Ok(()) } else { self.adopt(sort_buffer, run) }
    }

    /// Keeps a run that is sorted already.
    pub(crate) fn adopt(&self, sort_buffer: usize, records: HostBuffer) -> Result<()> {
        self.keep(sort_buffer, if self.fits(&records) { records } else { HostBuffer::spooled(&records)? });
        Ok(())
    }

    fn fits(&self, records: &[u8]) -> bool {
        self.allowance
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(records.len()))
            .is_ok()
    }

    fn keep(&self, sort_buffer: usize, run: HostBuffer) {
        self.sort_buffers[sort_buffer].lock().unwrap_or_else(PoisonError::into_inner).push(run);
    }

    pub(crate) fn holds_any(&self, sort_buffer: usize) -> bool {
        !self.sort_buffers[sort_buffer].lock().unwrap_or_else(PoisonError::into_inner).is_empty()
    }

    /// Writes each sort buffer's statistics into their planes, on rayon's threads.
    pub(crate) fn select(&self, program: &Program, planes: &mut [(Op, HostBuffer)]) {
        for (number, (sort_buffer, runs)) in program.sort_buffers.iter().zip(&self.sort_buffers).enumerate() {
            let runs = runs.lock().unwrap_or_else(PoisonError::into_inner);
            let ranks = program.ranks(number);
            let mut outputs = Vec::new();
            for (at, (_, plane)) in planes.iter_mut().enumerate() {
                if let Some(&(_, rank)) = ranks.iter().find(|(other, _)| *other == at) {
                    outputs.push((rank, plane.atomics()));
                }
            }
            with_record!(sort_buffer, R => select::select::<R>(&runs, &outputs));
        }
    }
}
