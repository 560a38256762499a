//! All that the pipeline asks of a device.

use std::ops::DerefMut;

use crate::util::error::Result;

/// A queue of work. Each runs in order, and apart from the others unless it waits on an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stream {
    Copy,
    Compute,
    Return,
}

/// Memory and events are given back when they are dropped.
pub(crate) trait Device {
    type Memory;
    /// Aligned to 8 bytes at least.
    type Pinned: DerefMut<Target = [u8]>;
    type Event;

    fn allocate(&self, purpose: &str, bytes: usize) -> Result<Self::Memory>;

    fn pin(&self, purpose: &str, bytes: usize) -> Result<Self::Pinned>;

    /// An event that counts as reached until it is first recorded.
    fn event(&self) -> Result<Self::Event>;

    /// Queues a copy on [`Stream::Copy`].
    ///
    /// # Safety
    /// `from` must stay as it is until the copy is done.
    unsafe fn upload(&self, from: &[u8], to: &Self::Memory, at: usize) -> Result<()>;

    /// Queues a copy on [`Stream::Return`].
    ///
    /// # Safety
    /// `to` must stay allocated and untouched until the copy is done.
    unsafe fn download(&self, from: &Self::Memory, at: usize, to: &mut [u8]) -> Result<()>;

    /// Makes `event` stand for all that `stream` has been given so far.
    fn record(&self, event: &Self::Event, stream: Stream) -> Result<()>;

    /// Holds back what `stream` is given from now on, until the event's latest record is reached.
    fn wait(&self, stream: Stream, event: &Self::Event) -> Result<()>;

    fn reached(&self, event: &Self::Event) -> Result<bool>;

    /// Blocks until every stream is idle, even if it then fails.
    fn finish(&self) -> Result<()>;
}

/// Waits for the device when dropped, so that no way out of a loop leaves a copy running on borrowed memory.
pub(crate) struct FinishOnDrop<'a, D: Device>(pub &'a D);

impl<D: Device> FinishOnDrop<'_, D> {
    /// Waits now, and says whether the device's work went well.
    pub(crate) fn now(self) -> Result<()> {
        std::mem::ManuallyDrop::new(self).0.finish()
    }
}

impl<D: Device> Drop for FinishOnDrop<'_, D> {
    fn drop(&mut self) {
        // On success the loop has already finished the device and reported on it.
        let _ = self.0.finish();
    }
}
