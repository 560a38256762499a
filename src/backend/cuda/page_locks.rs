//! Pins the host's copy of a repeated job's result, so that the GPU writes it directly and no thread copies it.
//!
//! The memory stays the result's own. It is unpinned before it is freed, or when the job is no longer kept, whichever
//! comes first. So a grid on the host never keeps the CUDA context alive.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use super::{Context, sys};
use crate::util::host::HostBuffer;

/// The buffers that one sink has pinned, the oldest first.
#[derive(Default)]
pub(super) struct PageLocks {
    locks: VecDeque<Weak<PageLock>>,
    most_bytes: usize,
}

struct PageLock {
    /// `None` once it is unpinned.
    context: Mutex<Option<Context>>,
    start: usize,
    bytes: usize,
    process: u32,
}

impl PageLocks {
    /// Pins up to this many bytes at a time.
    pub(super) fn new(most_bytes: usize) -> Self {
        Self { locks: VecDeque::new(), most_bytes }
    }

    /// Pins buffers, and returns whether all are pinned. Some systems refuse, which costs only time.
    pub(super) fn pin_all<'a>(
        &mut self,
        context: &Context,
        buffers: impl IntoIterator<Item = &'a mut HostBuffer>,
    ) -> bool {
        buffers.into_iter().all(|buffer| self.pin(context, buffer))
    }

    fn pin(&mut self, context: &Context, buffer: &mut HostBuffer) -> bool {
        let own = buffer.attachment().and_then(|attached| attached.downcast_ref::<Attached>());
        if own.is_some_and(|Attached(lock)| lock.context().is_some()) {
            return true;
        }
        let (start, bytes) = (buffer.as_mut_ptr(), buffer.len());
        if bytes > self.most_bytes {
            return false;
        }
        self.locks.retain(|lock| lock.strong_count() > 0);
        while self.pinned_bytes() + bytes > self.most_bytes {
            self.unpin_oldest();
        }
        // SAFETY: the range is the buffer's, which drops its attachment before it is unmapped.
        if context.call("pin a result", || unsafe { sys::cuMemHostRegister_v2(start.cast(), bytes, 0) }).is_err() {
            return false;
        }
        let context = Mutex::new(Some(context.clone()));
        let lock = Arc::new(PageLock { context, start: start.expose_provenance(), bytes, process: std::process::id() });
        self.locks.push_back(Arc::downgrade(&lock));
        buffer.attach(Box::new(Attached(lock)));
        true
    }

    fn pinned_bytes(&self) -> usize {
        self.locks.iter().filter_map(Weak::upgrade).map(|lock| lock.bytes).sum()
    }

    fn unpin_oldest(&mut self) {
        if let Some(lock) = self.locks.pop_front().and_then(|lock| lock.upgrade()) {
            lock.unpin();
        }
    }
}

impl Drop for PageLocks {
    fn drop(&mut self) {
        while !self.locks.is_empty() {
            self.unpin_oldest();
        }
    }
}

/// The buffer's share of a lock. The sink may have a share for a moment too, so this does not wait to be the last.
struct Attached(Arc<PageLock>);

impl Drop for Attached {
    fn drop(&mut self) {
        self.0.unpin();
    }
}

impl PageLock {
    fn context(&self) -> MutexGuard<'_, Option<Context>> {
        self.context.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn unpin(&self) {
        let mut pinned_in = self.context();
        let Some(context) = pinned_in.take() else { return };
        if self.process != std::process::id() {
            // After a fork the driver cannot be called, and nothing is pinned.
            return std::mem::forget(context);
        }
        // SAFETY: the range was pinned, and a sink waits for its copies before it lets go of a buffer.
        let unpin = || unsafe { sys::cuMemHostUnregister(std::ptr::with_exposed_provenance_mut(self.start)) };
        let _ = context.call("unpin a result", unpin);
    }
}
