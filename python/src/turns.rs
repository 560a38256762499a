//! Lets threads take turns at a session.
//!
//! This is not in Python, where Ctrl-C could come between taking a lock and entering the block that gives it back.

use std::sync::{Condvar, Mutex};
use std::thread::{self, ThreadId};

use pyo3::prelude::*;

use crate::background::{TICK, lock};
use crate::error::{Outcome, usage};

#[derive(Default)]
pub struct Turns {
    user: Mutex<Option<ThreadId>>,
    freed: Condvar,
}

impl Turns {
    /// Waits for this thread's turn. Ctrl-C ends the wait.
    pub fn begin(&self, py: Python<'_>) -> Outcome<()> {
        let me = thread::current().id();
        if *lock(&self.user) == Some(me) {
            return Err(usage("the session is in the middle of a job, or of a loop over segments")
                .help("finish or close that first, or use a second session")
                .into());
        }
        while *lock(&self.user).get_or_insert(me) != me {
            py.detach(|| drop(self.freed.wait_timeout_while(lock(&self.user), TICK, |user| user.is_some())));
            py.check_signals()?;
        }
        Ok(())
    }

    /// Any thread may end a turn, as when it closes a loop that another began.
    pub fn end(&self) {
        *lock(&self.user) = None;
        self.freed.notify_one();
    }
}
