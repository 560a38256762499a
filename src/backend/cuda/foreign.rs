//! Orders our work with that of other libraries in the same context.

use super::Context;
use super::sys::{self, CUstream};
use crate::util::error::Result;

const DOING: &str = "wait for another library's work";

impl Context {
    pub(crate) fn ordinal(&self) -> usize {
        self.card().ordinal
    }

    /// Makes work queued on `later` from now on wait for all the work queued on `earlier` so far.
    ///
    /// # Safety
    /// Each stream must be a live stream of this context, or a default stream.
    pub(crate) unsafe fn order(&self, earlier: CUstream, later: CUstream) -> Result<()> {
        // A stream waits for the record that is the latest when it is told to, so one event serves every time.
        let mut kept = self.ordering_event();
        let event = match *kept {
            Some(event) => event,
            None => *kept.insert(self.raw_event()?),
        };
        // SAFETY: the event is live, and the caller vouches for the stream.
        self.call(DOING, || unsafe { sys::cuEventRecord(event, earlier) })?;
        // SAFETY: as above.
        self.call(DOING, || unsafe { sys::cuStreamWaitEvent(later, event, 0) })
    }

    /// Blocks until every stream of the context is idle.
    pub(crate) fn synchronize(&self) -> Result<()> {
        // SAFETY: it takes no argument, and `call` makes the context current.
        self.call(DOING, || unsafe { sys::cuCtxSynchronize() })
    }
}
