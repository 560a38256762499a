//! Memory that a result has finished with, kept for the next result of the same job.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use super::error::Result;

/// An allocation that can be used again.
pub(crate) trait Spare {
    fn bytes(&self) -> usize;

    /// Is called when it becomes spare.
    fn set_aside(&mut self) {}
}

/// The spare allocations of one job. They are freed with it, and then those that are in use are freed as usual.
#[derive(Debug)]
pub(crate) struct Spares<T> {
    /// The oldest first.
    idle: Mutex<Vec<T>>,
    most_bytes: usize,
}

impl<T: Spare> Spares<T> {
    pub(crate) fn new(most_bytes: usize) -> Arc<Self> {
        Arc::new(Self { idle: Mutex::default(), most_bytes })
    }

    pub(crate) fn bytes(&self) -> usize {
        self.lock().iter().map(Spare::bytes).sum()
    }

    pub(crate) fn most_bytes(&self) -> usize {
        self.most_bytes
    }

    pub(crate) fn has(&self, bytes: usize) -> bool {
        self.lock().iter().any(|spare| spare.bytes() == bytes)
    }

    pub(crate) fn clear(&self) {
        self.lock().clear();
    }

    /// A spare allocation of exactly this size, with whatever it held.
    pub(crate) fn take(self: &Arc<Self>, bytes: usize) -> Option<Reusable<T>> {
        let mut idle = self.lock();
        let at = idle.iter().rposition(|spare| spare.bytes() == bytes)?;
        Some(Reusable::new(idle.remove(at), Arc::downgrade(self)))
    }

    /// Like [`take`](Self::take), and allocates if there is none. The job may have gone.
    pub(crate) fn take_or(
        home: &Weak<Self>,
        bytes: usize,
        allocate: impl FnOnce() -> Result<T>,
    ) -> Result<Reusable<T>> {
        match home.upgrade().and_then(|spares| spares.take(bytes)) {
            Some(spare) => Ok(spare),
            None => Ok(Reusable::new(allocate()?, home.clone())),
        }
    }

    fn put(&self, mut spare: T) {
        if spare.bytes() > self.most_bytes {
            return;
        }
        spare.set_aside();
        let mut idle = self.lock();
        idle.push(spare);
        while idle.iter().map(Spare::bytes).sum::<usize>() > self.most_bytes {
            idle.remove(0);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Vec<T>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// An allocation that becomes a spare of its job when it is dropped, if the job is still kept.
#[derive(Debug)]
pub(crate) struct Reusable<T: Spare> {
    allocation: ManuallyDrop<T>,
    home: Weak<Spares<T>>,
}

impl<T: Spare> Reusable<T> {
    pub(crate) fn new(allocation: T, home: Weak<Spares<T>>) -> Self {
        Self { allocation: ManuallyDrop::new(allocation), home }
    }

    pub(crate) fn set_home(&mut self, home: Weak<Spares<T>>) {
        self.home = home;
    }
}

impl<T: Spare> Deref for Reusable<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.allocation
    }
}

impl<T: Spare> DerefMut for Reusable<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.allocation
    }
}

impl<T: Spare> Drop for Reusable<T> {
    fn drop(&mut self) {
        // SAFETY: this is the only place that takes it, and it is not used again.
        let allocation = unsafe { ManuallyDrop::take(&mut self.allocation) };
        if let Some(spares) = self.home.upgrade() {
            spares.put(allocation);
        }
    }
}
