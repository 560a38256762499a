//! Device memory, pinned memory, events and copies: CUDA as the pipeline's [`Device`].
//!
//! Memory comes straight from the driver and goes straight back. The stream-ordered pool would keep it.

use std::ffi::c_void;
use std::ops::{Deref, DerefMut, Range};
use std::ptr::null_mut;

use super::context::{Context, Entry};
use super::sys::{self, CUevent};
use crate::pipeline::{Device, Stream};
use crate::plan::Place;
use crate::util::error::Result;
use crate::util::human;

pub(crate) struct Memory {
    address: u64,
    bytes: usize,
    entry: Entry,
}

impl Memory {
    /// The address of `length` bytes from `at` on, which must lie within it.
    pub(crate) fn address(&self, at: usize, length: usize) -> u64 {
        assert!(at + length <= self.bytes, "a range of device memory is out of bounds");
        self.address + at as u64
    }

    pub(crate) fn context(&self) -> &Context {
        &self.entry.context
    }

    pub(super) fn len(&self) -> usize {
        self.bytes
    }

    /// Changes its line in the ledger.
    pub(super) fn rename(&self, purpose: &str) {
        self.entry.rename(purpose);
    }

    /// Queues the zeroing of some of its bytes on [`Stream::Compute`].
    pub(crate) fn clear(&self, bytes: Range<usize>) -> Result<()> {
        let start = self.address(bytes.start, bytes.len());
        let stream = self.context().stream(Stream::Compute);
        // SAFETY: the range was checked.
        self.context().call("clear memory", || unsafe { sys::cuMemsetD8Async(start, 0, bytes.len(), stream) })
    }

    /// Writes from ordinary memory, after what is queued on [`Stream::Compute`].
    pub(crate) fn write(&self, at: usize, bytes: &[u8]) -> Result<()> {
        let to = self.address(at, bytes.len());
        let stream = self.context().stream(Stream::Compute);
        // SAFETY: the range was checked, and `bytes` is borrowed until the copy is done.
        let copy = || unsafe { sys::cuMemcpyHtoDAsync_v2(to, bytes.as_ptr().cast(), bytes.len(), stream) };
        if bytes.is_empty() { Ok(()) } else { self.context().call("receive data", copy).and(self.context().finish()) }
    }

    /// Reads into ordinary memory, after what is queued on [`Stream::Compute`].
    pub(crate) fn read(&self, at: usize, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: `address` checks the range.
        unsafe { self.context().read(self.address(at, bytes.len()), bytes) }
    }

    /// Reads on [`Stream::Return`], from any thread, without waiting for kernels. None may be writing these bytes.
    pub(super) fn read_beside(&self, at: usize, bytes: &mut [u8]) -> Result<()> {
        let context = self.context();
        let from = self.address(at, bytes.len());
        let stream = context.stream(Stream::Return);
        // SAFETY: the range was checked, and `bytes` is borrowed until the copy is done.
        let copy = || unsafe { sys::cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr().cast(), from, bytes.len(), stream) };
        // SAFETY: the handle is live.
        let wait = || unsafe { sys::cuStreamSynchronize(stream) };
        context.call("send results", copy).and(context.call("run its queue", wait))
    }

    /// Queues a copy between two ranges of it that do not overlap, on [`Stream::Compute`].
    pub(crate) fn copy_within(&self, from: usize, to: usize, bytes: usize) -> Result<()> {
        self.copy_between(self.address(from, bytes), self.address(to, bytes), bytes)
    }

    /// Queues a copy of the first bytes of other memory to its own start, on [`Stream::Compute`].
    pub(super) fn copy_from(&self, other: &Self, bytes: usize) -> Result<()> {
        self.copy_between(other.address(0, bytes), self.address(0, bytes), bytes)
    }

    fn copy_between(&self, from: u64, to: u64, bytes: usize) -> Result<()> {
        let stream = self.context().stream(Stream::Compute);
        // SAFETY: both callers have checked both ranges.
        self.context().call("copy memory", || unsafe { sys::cuMemcpyDtoDAsync_v2(to, from, bytes, stream) })
    }
}

impl Context {
    /// An event that the caller must destroy.
    pub(super) fn raw_event(&self) -> Result<CUevent> {
        const DISABLE_TIMING: u32 = 2;
        // SAFETY: the pointer is to a live local.
        self.fetch(null_mut(), "create an event", |out| unsafe { sys::cuEventCreate(out, DISABLE_TIMING) })
    }

    /// Reads into ordinary memory, after what is queued on [`Stream::Compute`].
    ///
    /// # Safety
    /// There must be as many bytes of this GPU's memory at `from`.
    pub(super) unsafe fn read(&self, from: u64, bytes: &mut [u8]) -> Result<()> {
        let stream = self.stream(Stream::Compute);
        let length = bytes.len();
        // SAFETY: the caller vouches for the range, and `bytes` is borrowed until the copy is done.
        let copy = || unsafe { sys::cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr().cast(), from, length, stream) };
        if length == 0 { Ok(()) } else { self.call("send data", copy).and(self.finish()) }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // Queued work may still use it. After a fault both calls fail, and the context's end frees it.
        let _ = self.entry.context.finish();
        // SAFETY: this is the only owner, and our streams are idle.
        let _ = self.entry.context.call("free memory", || unsafe { sys::cuMemFree_v2(self.address) });
    }
}

pub(crate) struct Pinned {
    start: *mut c_void,
    bytes: usize,
    entry: Entry,
}

// SAFETY: it is plain memory with one owner.
unsafe impl Send for Pinned {}

impl Deref for Pinned {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the driver allocated this many bytes, in fresh pages from the system.
        unsafe { std::slice::from_raw_parts(self.start.cast(), self.bytes) }
    }
}

impl DerefMut for Pinned {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and this borrow is the only one.
        unsafe { std::slice::from_raw_parts_mut(self.start.cast(), self.bytes) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: this is the only owner, and the pipeline leaves no copy in flight.
        let _ = self.entry.context.call("free pinned memory", || unsafe { sys::cuMemFreeHost(self.start) });
    }
}

pub(crate) struct Event {
    pub(super) raw: CUevent,
    context: Context,
}

// SAFETY: the driver's handles can be used from any thread.
unsafe impl Send for Event {}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: this is the only owner.
        let _ = self.context.call("destroy an event", || unsafe { sys::cuEventDestroy_v2(self.raw) });
    }
}

impl Device for Context {
    type Memory = Memory;
    type Pinned = Pinned;
    type Event = Event;

    fn allocate(&self, purpose: &str, bytes: usize) -> Result<Memory> {
        let doing = format!("allocate {} for {purpose}", human::bytes(bytes as u64));
        // SAFETY: the pointer is to a live local.
        let address = self.fetch(0, &doing, |out| unsafe { sys::cuMemAlloc_v2(out, bytes.max(1)) })?;
        Ok(Memory { address, bytes, entry: self.enter(purpose, Place::Device, bytes) })
    }

    fn pin(&self, purpose: &str, bytes: usize) -> Result<Pinned> {
        let doing = format!("pin {} of host memory for {purpose}", human::bytes(bytes as u64));
        // SAFETY: the pointer is to a live local. With no flags the memory is cached, so it is quick to read too.
        let start = self.fetch(null_mut(), &doing, |out| unsafe { sys::cuMemHostAlloc(out, bytes.max(1), 0) })?;
        Ok(Pinned { start, bytes, entry: self.enter(purpose, Place::Pinned, bytes) })
    }

    fn event(&self) -> Result<Event> {
        Ok(Event { raw: self.raw_event()?, context: self.clone() })
    }

    unsafe fn upload(&self, from: &[u8], to: &Memory, at: usize) -> Result<()> {
        let to = to.address(at, from.len());
        let stream = self.stream(Stream::Copy);
        // SAFETY: the range was checked, and the caller keeps `from`.
        self.queue(Stream::Copy, "copy", "receive points", || unsafe {
            sys::cuMemcpyHtoDAsync_v2(to, from.as_ptr().cast(), from.len(), stream)
        })
    }

    unsafe fn download(&self, from: &Memory, at: usize, to: &mut [u8]) -> Result<()> {
        let from = from.address(at, to.len());
        let stream = self.stream(Stream::Return);
        // SAFETY: the range was checked, and the caller keeps `to`.
        self.queue(Stream::Return, "copy back", "send results", || unsafe {
            sys::cuMemcpyDtoHAsync_v2(to.as_mut_ptr().cast(), from, to.len(), stream)
        })
    }

    fn record(&self, event: &Event, stream: Stream) -> Result<()> {
        // SAFETY: both handles are live.
        self.call("run its queue", || unsafe { sys::cuEventRecord(event.raw, self.stream(stream)) })
    }

    fn wait(&self, stream: Stream, event: &Event) -> Result<()> {
        // SAFETY: both handles are live.
        self.call("run its queue", || unsafe { sys::cuStreamWaitEvent(self.stream(stream), event.raw, 0) })
    }

    fn reached(&self, event: &Event) -> Result<bool> {
        self.fetch(true, "run its queue", |reached| {
            // SAFETY: the handle is live.
            let result = unsafe { sys::cuEventQuery(event.raw) };
            *reached = result != sys::NOT_READY;
            if *reached { result } else { sys::SUCCESS }
        })
    }

    fn finish(&self) -> Result<()> {
        // SAFETY: the handle is live.
        let drain = |stream| self.call("run its queue", || unsafe { sys::cuStreamSynchronize(self.stream(stream)) });
        drain(Stream::Copy).and(drain(Stream::Compute)).and(drain(Stream::Return)).map(|()| self.suspects().clear())
    }
}
