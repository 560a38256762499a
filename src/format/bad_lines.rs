//! What becomes of a line of text that cannot be read.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::error::{Error, Result};
use crate::points::BadLine;

const NAMED: usize = crate::points::BadLines::NAMED;

/// Either fails the read, or keeps the account of the latest one.
pub(super) struct BadLines {
    skip: bool,
    found: Mutex<(u64, Vec<BadLine>)>,
}

impl BadLines {
    pub(super) fn new(skip: bool) -> Self {
        Self { skip, found: Mutex::default() }
    }

    /// Which lines are bad depends on the columns that are read, so each read begins with none.
    pub(super) fn forget(&self) {
        *self.lock() = Default::default();
    }

    /// Takes note of a row that begins at `line` and takes up `lines` of them, or else returns `error`.
    pub(super) fn meet(&self, line: u64, lines: u64, error: Error) -> Result<()> {
        if !self.skip {
            return Err(error);
        }
        let (count, named) = &mut *self.lock();
        *count += lines;
        // The earliest are kept, so that the account does not depend on the threads' timing.
        let place = named.partition_point(|earlier| earlier.line < line);
        if place < NAMED {
            named.insert(place, BadLine { line, reason: reason(&error) });
            named.truncate(NAMED);
        }
        Ok(())
    }

    pub(super) fn found(&self) -> (u64, Vec<BadLine>) {
        self.lock().clone()
    }

    fn lock(&self) -> MutexGuard<'_, (u64, Vec<BadLine>)> {
        self.found.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// An error on one line, less the file's name and the remedy.
pub(super) fn reason(error: &Error) -> String {
    let text = error.to_string();
    let lines =
        text.lines().map(str::trim).filter(|line| !line.starts_with("help: ") && !line.starts_with("cannot read "));
    lines.collect::<Vec<_>>().join("; ")
}
