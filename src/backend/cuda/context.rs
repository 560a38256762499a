//! A share in a GPU's primary context, with our streams and a ledger of what we hold there.
//!
//! The primary context is the one that CuPy and torch use. It lasts while anyone retains it, so releasing our share
//! leaves theirs working, and gives everything back if there is none.

use std::collections::{BTreeMap, BTreeSet};
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use super::driver::{Card, Driver, check, fetch};
use super::sys::{self, CUcontext, CUevent, CUresult, CUstream};
use super::trace::Trace;
use crate::pipeline::Stream;
use crate::plan::{Allocation, Place};
use crate::util::error::{Error, ErrorKind, Result};

#[derive(Clone)]
pub(crate) struct Context(Arc<Shared>);

/// A context that is not kept alive, but can be had again while a user's buffers keep it so.
#[derive(Default)]
pub(crate) struct WeakContext(Weak<Shared>);

impl WeakContext {
    pub(crate) fn get(&self) -> Option<Context> {
        self.0.upgrade().map(Context)
    }
}

struct Shared {
    card: Card,
    raw: CUcontext,
    streams: [CUstream; 3],
    ledger: Mutex<BTreeMap<u64, Allocation>>,
    /// The kernels that were launched since the device was last seen to be idle.
    suspects: Mutex<BTreeSet<Arc<str>>>,
    trace: Mutex<Option<Trace>>,
    /// The event with which one stream is made to wait for another. It is made when it is first needed.
    ordering: Mutex<Option<CUevent>>,
}

// SAFETY: the driver's handles can be used from any thread.
unsafe impl Send for Shared {}
// SAFETY: as above, and the driver does its own locking.
unsafe impl Sync for Shared {}

impl Context {
    pub(super) fn open(card: Card) -> Result<Self> {
        const NON_BLOCKING: u32 = 1;
        // SAFETY: the card's handle came from the driver. `Shared` releases the context.
        let raw =
            fetch(null_mut(), "open a context", |out| unsafe { sys::cuDevicePrimaryCtxRetain(out, card.handle) })?;
        let mut shared = Shared {
            card,
            raw,
            streams: [null_mut(); 3],
            ledger: Mutex::default(),
            suspects: Mutex::default(),
            trace: Mutex::default(),
            ordering: Mutex::default(),
        };
        for at in 0..3 {
            // SAFETY: the context is current. `Shared` destroys the stream.
            let create = |out: &mut _| shared.within(|| unsafe { sys::cuStreamCreate(out, NON_BLOCKING) });
            shared.streams[at] = fetch(null_mut(), "create a stream", create)?;
        }
        Ok(Self(Arc::new(shared)))
    }

    /// A context for copies alone, which needs no compiler.
    pub(crate) fn of_gpu(ordinal: usize) -> Result<Self> {
        Self::open(Driver::start()?.card(ordinal)?)
    }

    pub(super) fn card(&self) -> &Card {
        &self.0.card
    }

    pub(crate) fn stream(&self, stream: Stream) -> CUstream {
        self.0.streams[stream as usize]
    }

    /// Makes a driver call with the context current, and leaves the thread's own context as it was.
    pub(super) fn call(&self, doing: &str, call: impl FnOnce() -> CUresult) -> Result<()> {
        check(self.0.within(call), doing).map_err(|error| self.blame(error))
    }

    /// Like [`call`](Self::call), for a call with an output argument.
    pub(super) fn fetch<T>(&self, value: T, doing: &str, call: impl FnOnce(&mut T) -> CUresult) -> Result<T> {
        fetch(value, doing, |out| self.0.within(|| call(out))).map_err(|error| self.blame(error))
    }

    pub(super) fn suspects(&self) -> MutexGuard<'_, BTreeSet<Arc<str>>> {
        self.0.suspects.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A fault is reported by whichever call comes next, so its kernel is named here.
    fn blame(&self, error: Error) -> Error {
        let suspects: Vec<_> = self.suspects().iter().map(|name| name.to_string()).collect();
        match error.kind() == ErrorKind::Kernel && !suspects.is_empty() {
            true => error.under(format!("the kernel {} faulted", suspects.join(" or "))),
            false => error,
        }
    }

    pub(super) fn trace(&self) -> MutexGuard<'_, Option<Trace>> {
        self.0.trace.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn ordering_event(&self) -> MutexGuard<'_, Option<CUevent>> {
        self.0.ordering.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn remember(&self) -> WeakContext {
        WeakContext(Arc::downgrade(&self.0))
    }

    /// The bytes that nobody holds now, and the card's total.
    pub(super) fn memory(&self) -> Result<(u64, u64)> {
        // SAFETY: both pointers are to live locals.
        let ask = |(free, total): &mut (usize, usize)| unsafe { sys::cuMemGetInfo_v2(free, total) };
        self.fetch((0, 0), "state its free memory", ask).map(|(free, total)| (free as u64, total as u64))
    }

    /// Lists something as held until the entry is dropped.
    pub(super) fn enter(&self, purpose: &str, place: Place, bytes: usize) -> Entry {
        let mut ledger = self.0.ledger.lock().unwrap_or_else(PoisonError::into_inner);
        let number = ledger.last_key_value().map_or(0, |(last, _)| last + 1);
        ledger.insert(number, Allocation::new(purpose, place, 1, bytes));
        Entry { context: self.clone(), number }
    }

    pub(crate) fn held(&self) -> Vec<Allocation> {
        let ledger = self.0.ledger.lock().unwrap_or_else(PoisonError::into_inner);
        ledger.values().filter(|row| row.bytes > 0).cloned().collect()
    }

    /// The total of some lines of the ledger.
    pub(super) fn held_bytes(&self, counts: impl Fn(&Allocation) -> bool) -> u64 {
        let ledger = self.0.ledger.lock().unwrap_or_else(PoisonError::into_inner);
        ledger.values().filter(|row| counts(row)).map(|row| row.bytes).sum()
    }
}

/// A line of the ledger. It keeps the context alive.
pub(super) struct Entry {
    pub context: Context,
    number: u64,
}

impl Entry {
    pub(super) fn rename(&self, purpose: &str) {
        let mut ledger = self.context.0.ledger.lock().unwrap_or_else(PoisonError::into_inner);
        ledger.entry(self.number).and_modify(|row| purpose.clone_into(&mut row.name));
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.context.0.ledger.lock().unwrap_or_else(PoisonError::into_inner).remove(&self.number);
    }
}

impl Shared {
    fn within(&self, call: impl FnOnce() -> CUresult) -> CUresult {
        // SAFETY: the context is retained.
        let pushed = unsafe { sys::cuCtxPushCurrent_v2(self.raw) };
        if pushed != sys::SUCCESS {
            return pushed;
        }
        let result = call();
        // SAFETY: this pops what was pushed above.
        unsafe { sys::cuCtxPopCurrent_v2(&mut null_mut()) };
        result
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if let Some(event) = *self.ordering.get_mut().unwrap_or_else(PoisonError::into_inner) {
            // SAFETY: nothing else holds the event.
            self.within(|| unsafe { sys::cuEventDestroy_v2(event) });
        }
        for stream in self.streams.into_iter().filter(|stream| !stream.is_null()) {
            // SAFETY: nothing else holds the stream.
            self.within(|| unsafe { sys::cuStreamDestroy_v2(stream) });
        }
        // SAFETY: this undoes the retain in `open`.
        unsafe { sys::cuDevicePrimaryCtxRelease_v2(self.card.handle) };
    }
}
