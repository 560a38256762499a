//! The read loop. Every thread that reads points, for the CPU or for a GPU, runs [`PartQueue::serve`].

use std::ops::Range;
use std::sync::Mutex;

use super::{Part, Parts};
use crate::util::error::{Error, Result};

/// Hands a cloud's parts to competing threads, and stops at the first failure.
pub(crate) struct PartQueue<'a>(Mutex<QueueState<'a>>);

struct QueueState<'a> {
    /// `None` once the parts have run out, or one has failed.
    parts: Option<Parts<'a>>,
    claimed: u64,
    next_index: Option<u64>,
    /// The earliest part that failed, and its error.
    failure: Option<(u64, Error)>,
}

/// A part that one thread has taken to read.
pub(crate) struct ClaimedPart<'a> {
    /// Its place among the parts, from 0.
    pub number: u64,
    /// The indexes of its points, if the queue counts them.
    pub indexes: Option<Range<u64>>,
    pub part: Box<dyn Part + 'a>,
}

impl<'a> PartQueue<'a> {
    /// With a `first_index`, each part's points are counted as it is claimed. For text that takes time.
    pub(crate) fn new(parts: Parts<'a>, first_index: Option<u64>) -> Self {
        Self(Mutex::new(QueueState { parts: Some(parts), claimed: 0, next_index: first_index, failure: None }))
    }

    /// Claims and reads parts until they run out. Returns false if one of this thread's reads failed.
    ///
    /// `prepare` comes before each claim, and may wait or end the loop. A thread that waited for a buffer with a part in
    /// hand would hold up all the parts that follow it.
    pub(crate) fn serve<T, B>(
        &self,
        reader: &mut T,
        prepare: impl Fn(&mut T) -> Option<B>,
        read: impl Fn(&mut T, B, ClaimedPart<'a>) -> Result<()>,
    ) -> bool {
        let _guard = StopOnPanic(self);
        while let Some(prepared) = prepare(reader)
            && let Some(claimed) = self.claim()
        {
            let number = claimed.number;
            // The part is dropped before the queue is locked. A source may be waiting for that, under the lock.
            if let Err(error) = read(reader, prepared, claimed) {
                self.fail(number, error);
                return false;
            }
        }
        true
    }

    /// The failure of the earliest part that failed, so that it does not depend on the threads' timing.
    pub(crate) fn outcome(&self) -> Result<()> {
        let state = self.0.lock().map_err(|_| Error::input("the source of points panicked"))?;
        state.failure.as_ref().map_or(Ok(()), |(_, error)| Err(error.clone()))
    }

    fn claim(&self) -> Option<ClaimedPart<'a>> {
        // A poisoned lock means that a source panicked, which its own thread reports.
        let mut state = self.0.lock().ok()?;
        state.next_part().unwrap_or_else(|error| {
            let number = state.claimed;
            state.fail(number, error);
            None
        })
    }

    fn fail(&self, number: u64, error: Error) {
        if let Ok(mut state) = self.0.lock() {
            state.fail(number, error);
        }
    }
}

impl<'a> QueueState<'a> {
    fn next_part(&mut self) -> Result<Option<ClaimedPart<'a>>> {
        let Some(mut part) = self.parts.as_mut().and_then(Iterator::next).transpose()? else {
            self.parts = None;
            return Ok(None);
        };
        let mut indexes = None;
        if let Some(next_index) = &mut self.next_index {
            let first = *next_index;
            *next_index += part.count()?;
            indexes = Some(first..*next_index);
        }
        self.claimed += 1;
        Ok(Some(ClaimedPart { number: self.claimed - 1, indexes, part }))
    }

    fn fail(&mut self, number: u64, error: Error) {
        self.parts = None;
        if self.failure.as_ref().is_none_or(|(earlier, _)| number < *earlier) {
            self.failure = Some((number, error));
        }
    }
}

struct StopOnPanic<'q, 'a>(&'q PartQueue<'a>);

impl Drop for StopOnPanic<'_, '_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.fail(u64::MAX, Error::input("a thread panicked"));
        }
    }
}
