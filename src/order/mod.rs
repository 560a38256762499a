//! Order statistics, by an external sort. A back end gathers `(cell, value)` records and sorts them in runs. Runs stay
//! in memory while they fit and go to temporary files after that, so the input is read once however little fits.

mod record;
mod select;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

pub(crate) use record::{Record, with_record};

use crate::error::Result;
use crate::host::Pages;
use crate::kernel::{Op, Program};

/// The sorted runs of each of a program's bags.
pub(crate) struct Runs {
    bags: Vec<Mutex<Vec<Pages>>>,
    /// How many more bytes may stay in memory.
    allowance: AtomicUsize,
}

impl Runs {
    pub(crate) fn new(program: &Program, allowance: usize) -> Self {
        Self { bags: program.bags.iter().map(|_| Mutex::default()).collect(), allowance: allowance.into() }
    }

    /// Keeps a sorted copy of some records.
    pub(crate) fn sort_and_add<R: Record>(&self, bag: usize, records: &[R]) -> Result<()> {
        let mut run = Pages::zeroed(size_of_val(records))?;
        record::sort_into(records, run.cast_mut());
        if records.is_empty() { Ok(()) } else { self.adopt(bag, run) }
    }

    /// Keeps a run that is sorted already.
    pub(crate) fn adopt(&self, bag: usize, records: Pages) -> Result<()> {
        self.keep(bag, if self.fits(&records) { records } else { Pages::spooled(&records)? });
        Ok(())
    }

    fn fits(&self, records: &[u8]) -> bool {
        self.allowance
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(records.len()))
            .is_ok()
    }

    fn keep(&self, bag: usize, run: Pages) {
        self.bags[bag].lock().unwrap_or_else(PoisonError::into_inner).push(run);
    }

    pub(crate) fn holds_any(&self, bag: usize) -> bool {
        !self.bags[bag].lock().unwrap_or_else(PoisonError::into_inner).is_empty()
    }

    /// Writes each bag's statistics into their planes. It uses rayon's threads.
    pub(crate) fn select(&self, program: &Program, planes: &mut [(Op, Pages)]) {
        for (number, (bag, runs)) in program.bags.iter().zip(&self.bags).enumerate() {
            let (runs, ranks) = (runs.lock().unwrap_or_else(PoisonError::into_inner), program.ranks(number));
            let outputs: Vec<_> = (planes.iter_mut().enumerate())
                .filter_map(|(at, (_, plane))| {
                    ranks.iter().find(|(other, _)| *other == at).map(|&(_, rank)| (rank, plane.atomics()))
                })
                .collect();
            with_record!(bag, R => select::select::<R>(&runs, &outputs));
        }
    }
}
