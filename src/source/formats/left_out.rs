//! Counts the lines of text that are not points: lines that cannot be read, and rows of totals.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::source::points::{BadLine, BadLines};
use crate::util::error::{Error, Result};

/// The lines that the latest read left out.
pub(super) struct LeftOut {
    skip_bad: bool,
    bad_lines: Account,
    total_rows: Account,
}

/// A count of lines, and the earliest of them.
#[derive(Default)]
struct Account(Mutex<(u64, Vec<BadLine>)>);

impl LeftOut {
    pub(super) fn new(skip_bad: bool) -> Self {
        Self { skip_bad, bad_lines: Account::default(), total_rows: Account::default() }
    }

    /// Which lines are bad depends on the columns that are read, so each read begins with none.
    pub(super) fn forget(&self) {
        *self.bad_lines.lock() = Default::default();
        *self.total_rows.lock() = Default::default();
    }

    /// Notes a bad row that begins at `line` and spans `lines` lines. Unless bad rows are skipped, it returns `error`.
    pub(super) fn meet(&self, line: u64, lines: u64, error: Error) -> Result<()> {
        if !self.skip_bad {
            return Err(error);
        }
        self.bad_lines.add(line, lines, || reason(&error));
        Ok(())
    }

    pub(super) fn meet_total(&self, line: u64, label: &str) {
        self.total_rows.add(line, 1, || format!("line {line} is labelled `{label:.40}`"));
    }

    pub(super) fn bad_lines(&self) -> (u64, Vec<BadLine>) {
        self.bad_lines.lock().clone()
    }

    pub(super) fn total_rows(&self) -> (u64, Vec<BadLine>) {
        self.total_rows.lock().clone()
    }
}

impl Account {
    fn add(&self, line: u64, lines: u64, reason: impl FnOnce() -> String) {
        let (count, named) = &mut *self.lock();
        *count += lines;
        // The earliest are kept, so that the account does not depend on the threads' timing.
        let place = named.partition_point(|earlier| earlier.line < line);
        if place < BadLines::NAMED {
            named.insert(place, BadLine { line, reason: reason() });
            named.truncate(BadLines::NAMED);
        }
    }

    fn lock(&self) -> MutexGuard<'_, (u64, Vec<BadLine>)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// An error on one line, less the file's name and the remedy.
pub(super) fn reason(error: &Error) -> String {
    let text = error.to_string();
    let lines =
        text.lines().map(str::trim).filter(|line| !line.starts_with("help: ") && !line.starts_with("cannot read "));
    lines.collect::<Vec<_>>().join("; ")
}
