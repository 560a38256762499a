//! The external sort that order statistics, interpolation and a user's `gather` share.
//!
//! A back end gathers `(cell, value)` records and sorts them in runs. Runs stay
//! in memory while they fit and go to temporary files after that, so the input is read once however little fits.

mod batches;
mod points;
mod record;
mod samples;
mod select;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use batches::{Batch, Batches, too_many_points};
pub(crate) use record::{Record, with_record};

use crate::program::kernel::{Op, Program, RecordShape};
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

    /// Keeps a sorted copy of some records. Those that have an index are sorted only by cell.
    pub(crate) fn sort_and_add(&self, sort_buffer: usize, shape: RecordShape, records: &[u64]) -> Result<()> {
        let mut run = HostBuffer::zeroed(size_of_val(records))?;
        points::sort_by_cell(shape, records, run.cast_mut());
        if records.is_empty() { Ok(()) } else { self.adopt(sort_buffer, run) }
    }

    /// Keeps a run that is sorted already.
    pub(crate) fn adopt(&self, sort_buffer: usize, records: HostBuffer) -> Result<()> {
        let run = if self.fits(&records) { records } else { HostBuffer::spooled(&records)? };
        self.of(sort_buffer).push(run);
        Ok(())
    }

    fn fits(&self, records: &[u8]) -> bool {
        self.allowance
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(records.len()))
            .is_ok()
    }

    fn has_room_for(&self, bytes: usize) -> bool {
        bytes <= self.allowance.load(Ordering::Relaxed)
    }

    /// The runs of one sort buffer.
    pub(crate) fn of(&self, sort_buffer: usize) -> MutexGuard<'_, Vec<HostBuffer>> {
        self.sort_buffers[sort_buffer].lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Moves runs to temporary files, until those in memory take no more than `bytes`.
    pub(crate) fn keep_within(&self, mut bytes: usize) -> Result<()> {
        for sort_buffer in 0..self.sort_buffers.len() {
            for run in self.of(sort_buffer).iter_mut().filter(|run| !run.is_spooled()) {
                match bytes.checked_sub(run.len()) {
                    Some(left) => bytes = left,
                    None => *run = HostBuffer::spooled(run)?,
                }
            }
        }
        Ok(())
    }

    pub(crate) fn holds_any(&self, sort_buffer: usize) -> bool {
        !self.of(sort_buffer).is_empty()
    }

    /// Writes each sort buffer's statistics into their planes, on rayon's threads.
    pub(crate) fn select(&self, program: &Program, planes: &mut [(Op, HostBuffer)]) {
        for (number, sort_buffer) in program.sort_buffers.iter().enumerate() {
            let Some(values) = sort_buffer.values() else { continue };
            let runs = self.of(number);
            let ranks = program.ranks(number);
            let mut outputs = Vec::new();
            for (at, (_, plane)) in planes.iter_mut().enumerate() {
                if let Some(&(_, rank)) = ranks.iter().find(|(other, _)| *other == at) {
                    outputs.push((rank, plane.atomics()));
                }
            }
            with_record!(values, R => select::select::<R>(&runs, &outputs));
        }
    }
}
