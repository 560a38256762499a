//! Limits the requests in flight. The limit falls when a server says that it is busy, and grows again with each reply.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use crate::storage::waiting::TICK;
use crate::util::cancel::Cancel;
use crate::util::error::Result;

const FEWEST: usize = 2;

pub(super) struct Throttle {
    most: usize,
    counts: Mutex<Counts>,
    freed: Condvar,
}

struct Counts {
    in_flight: usize,
    limit: usize,
}

/// One request's place among those in flight.
pub(super) struct Turn<'a>(&'a Throttle);

impl Throttle {
    pub(super) fn new(most: usize) -> Self {
        Self { most, counts: Mutex::new(Counts { in_flight: 0, limit: most }), freed: Condvar::new() }
    }

    pub(super) fn wait_for_turn(&self, stop: &Cancel) -> Result<Turn<'_>> {
        let mut counts = self.counts();
        loop {
            stop.check()?;
            if counts.in_flight < counts.limit {
                counts.in_flight += 1;
                return Ok(Turn(self));
            }
            counts = self.freed.wait_timeout(counts, TICK).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    pub(super) fn speed_up(&self) {
        let mut counts = self.counts();
        counts.limit = self.most.min(counts.limit + 1);
    }

    pub(super) fn slow_down(&self) {
        let mut counts = self.counts();
        counts.limit = FEWEST.max(counts.limit * 3 / 4).min(self.most);
    }

    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.counts().in_flight -= 1;
        self.0.freed.notify_one();
    }
}
