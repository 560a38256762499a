//! Waits for a server in a way that Ctrl-C can end.
//!
//! A socket cannot be interrupted. So a request runs on a thread of its own, and the thread that wants it can walk away.

use std::cell::RefCell;
use std::time::Duration;

use crossbeam_channel::{RecvTimeoutError, bounded};

use crate::util::cancel::Cancel;
use crate::util::error::{Error, ErrorKind, Result};

/// How often a waiting thread looks at its flag.
pub(super) const TICK: Duration = Duration::from_millis(50);

thread_local! {
    /// Reads by position pass through other crates' decoders, so they cannot be given a flag as an argument.
    static HEEDED: RefCell<Option<Cancel>> = const { RefCell::new(None) };
}

/// Runs `work`, in which this thread stops waiting for a server when `cancel` is raised.
pub fn heeding<T>(cancel: &Cancel, work: impl FnOnce() -> T) -> T {
    let outer = HEEDED.replace(Some(cancel.clone()));
    let made = work();
    HEEDED.set(outer);
    made
}

/// The flag that this thread is [`heeding`].
pub(crate) fn heeded() -> Option<Cancel> {
    HEEDED.with_borrow(Clone::clone)
}

/// Runs a request, unless the flag that this thread is [`heeding`] is raised first. The request is given that flag too.
pub(super) fn interruptibly<T: Send + 'static>(
    request: impl FnOnce(&Cancel) -> Result<T> + Send + 'static,
) -> Result<T> {
    let Some(cancel) = heeded() else { return request(&Cancel::new()) };
    cancel.check()?;
    let (send, outcome) = bounded(1);
    let stop = cancel.clone();
    spawn(move || drop(send.send(request(&stop))))?;
    loop {
        match outcome.recv_timeout(TICK) {
            Ok(made) => return made,
            Err(RecvTimeoutError::Timeout) => cancel.check()?,
            Err(RecvTimeoutError::Disconnected) => return Err(panicked()),
        }
    }
}

/// Starts a thread that nobody joins.
pub(super) fn spawn(work: impl FnOnce() + Send + 'static) -> Result<()> {
    std::thread::Builder::new().name("gridfold request".into()).spawn(work).map(drop).map_err(no_thread)
}

pub(super) fn no_thread(cause: std::io::Error) -> Error {
    Error::new(ErrorKind::Memory, "cannot start a thread for a request").because(cause)
}

pub(super) fn panicked() -> Error {
    Error::input("the thread of a request panicked").of_machine()
}
