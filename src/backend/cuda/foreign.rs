//! Orders our work with that of other libraries in the same context.

use super::Context;
use super::memory::Event;
use super::sys::{self, CUstream};
use crate::pipeline::Device;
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
        // The driver keeps an event that is destroyed while it is waited for.
        let event = self.event()?;
        // SAFETY: the caller vouches for the streams.
        unsafe { self.order_with(&event, earlier, later) }
    }

    /// Like [`order`](Self::order), with an event that is at hand.
    ///
    /// # Safety
    /// As for [`order`](Self::order).
    pub(super) unsafe fn order_with(&self, event: &Event, earlier: CUstream, later: CUstream) -> Result<()> {
        // SAFETY: the event is live, and the caller vouches for the stream.
        self.call(DOING, || unsafe { sys::cuEventRecord(event.raw, earlier) })?;
        // SAFETY: as above.
        self.call(DOING, || unsafe { sys::cuStreamWaitEvent(later, event.raw, 0) })
    }

    /// Blocks until every stream of the context is idle.
    pub(crate) fn synchronize(&self) -> Result<()> {
        // SAFETY: it takes no argument, and `call` makes the context current.
        self.call(DOING, || unsafe { sys::cuCtxSynchronize() })
    }
}
