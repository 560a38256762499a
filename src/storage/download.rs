//! Some ranges of a remote file, which are fetched on another thread before they are read.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, Once, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use super::ranges::{Fetched, bytes_of, merged};
use super::read_ahead::Place;
use super::waiting::{self, TICK};
use super::{ReadAt, Spools, unreadable};
use crate::util::cancel::Cancel;
use crate::util::error::Result;
use crate::util::host::HostBuffer;

/// A long range is cut into requests of this many bytes.
const LONGEST_REQUEST: u64 = 4 << 20;
/// The most requests that one download has in flight.
const REQUESTS_AT_ONCE: usize = 8;
/// A cancelled job waits this long for a download, since with a checkpoint it would rather finish the parts in hand.
const PATIENCE: Duration = Duration::from_secs(1);

/// It reads as the whole file does, and a read first waits for the ranges. Dropping its last clone abandons it.
///
/// The default is a download of nothing.
#[derive(Clone, Default)]
pub struct Download(Option<Arc<Handle>>);

/// Says which ranges are wanted, given a view of those that have come. It is asked again until they all have.
type Wanted = dyn Fn(&dyn ReadAt) -> Vec<Range<u64>> + Send + Sync;

/// The readers' share in a download. The thread that fetches has none.
struct Handle(Arc<State>);

struct State {
    file: Arc<dyn ReadAt>,
    wanted: Box<Wanted>,
    most_bytes: u64,
    /// Its place in a read-ahead. With none, it is fetched when it is first read.
    place: OnceLock<Place>,
    started: Once,
    abandoned: Cancel,
    outcome: OnceLock<Result<Fetched>>,
    ended: (Mutex<()>, Condvar),
}

impl Download {
    /// About the most bytes that are worth having in one download. Requests of this size keep a connection busy.
    pub(crate) const USUAL_BYTES: u64 = 1 << 20;

    pub(crate) fn of(file: &Arc<dyn ReadAt>, mut ranges: Vec<Range<u64>>) -> Self {
        ranges.iter_mut().for_each(|range| range.end = range.end.min(file.length()));
        let requests = merged(ranges);
        Self::in_steps(file, bytes_of(&requests), move |_| requests.clone())
    }

    /// A download whose first bytes say which others are wanted. A read of what has not come gives `wanted` no bytes.
    pub(crate) fn in_steps(
        file: &Arc<dyn ReadAt>,
        most_bytes: u64,
        wanted: impl Fn(&dyn ReadAt) -> Vec<Range<u64>> + Send + Sync + 'static,
    ) -> Self {
        let state = State {
            file: file.clone(),
            wanted: Box::new(wanted),
            most_bytes,
            place: OnceLock::new(),
            started: Once::new(),
            abandoned: Cancel::new(),
            outcome: OnceLock::new(),
            ended: Default::default(),
        };
        Self(Some(Arc::new(Handle(Arc::new(state)))))
    }

    /// A download for each list of ranges. Short lists that follow each other share one, and so can share requests.
    pub(crate) fn for_each(file: &Arc<dyn ReadAt>, lists: Vec<Vec<Range<u64>>>) -> Vec<Self> {
        let mut downloads = Vec::with_capacity(lists.len());
        let mut lists = lists.into_iter().peekable();
        while let Some(mut ranges) = lists.next() {
            let mut sharers = 1;
            let mut bytes = bytes_of(&ranges);
            while let Some(next) = lists.next_if(|next| bytes.saturating_add(bytes_of(next)) <= Self::USUAL_BYTES) {
                sharers += 1;
                bytes += bytes_of(&next);
                ranges.extend(next);
            }
            downloads.extend(std::iter::repeat_n(Self::of(file, ranges), sharers));
        }
        downloads
    }

    /// Waits for it, and returns whether it came. A read says why not.
    pub(crate) fn arrives(&self) -> bool {
        self.0.as_deref().is_none_or(|Handle(state)| state.wait().is_ok())
    }

    /// Starts it in the place that `place_for` gives to so many bytes, unless it has one already.
    pub(super) fn start_in(&self, place_for: impl FnOnce(u64) -> Place) {
        if let Some(Handle(state)) = self.0.as_deref() {
            state.place.get_or_init(|| place_for(state.most_bytes));
            state.start();
        }
    }
}

impl ReadAt for Download {
    fn length(&self) -> u64 {
        self.0.as_ref().map_or(0, |handle| handle.0.file.length())
    }

    fn read_at(&self, out: &mut [u8], at: u64) -> io::Result<usize> {
        let Some(Handle(state)) = self.0.as_deref() else { return Ok(0) };
        let fetched = state.wait().map_err(io::Error::other)?;
        fetched.read_at(out, at).unwrap_or_else(|| state.file.read_at(out, at))
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.0.abandoned.cancel();
    }
}

impl State {
    fn start(self: &Arc<Self>) {
        self.started.call_once(|| {
            let state = self.clone();
            let spawned = waiting::spawn(move || {
                let fetched = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| state.fetch()));
                state.end(fetched.unwrap_or_else(|_| Err(waiting::panicked())));
            });
            if let Err(error) = spawned {
                self.end(Err(error));
            }
        });
    }

    fn end(&self, outcome: Result<Fetched>) {
        let _held = self.ended.0.lock().unwrap_or_else(PoisonError::into_inner);
        self.outcome.get_or_init(|| outcome);
        self.ended.1.notify_all();
    }

    fn wait(self: &Arc<Self>) -> Result<&Fetched> {
        if self.outcome.get().is_none() {
            self.start();
            let cancel =
                self.place.get().map(|place| place.cancel.clone()).or_else(waiting::heeded).unwrap_or_default();
            let began = Instant::now();
            let mut held = self.ended.0.lock().unwrap_or_else(PoisonError::into_inner);
            while self.outcome.get().is_none() {
                if began.elapsed() > PATIENCE {
                    cancel.check()?;
                }
                held = self.ended.1.wait_timeout(held, TICK).unwrap_or_else(PoisonError::into_inner).0;
            }
        }
        self.outcome.wait().as_ref().map_err(Clone::clone)
    }

    fn fetch(&self) -> Result<Fetched> {
        let spools = self.place.get().filter(|place| !place.is_in_memory).map(|_| Spools::default());
        let mut fetched = Fetched::default();
        loop {
            let wanted = (self.wanted)(&SoFar { fetched: &fetched, length: self.file.length() });
            let missing = wanted.into_iter().flat_map(|range| fetched.missing(range));
            let requests: Vec<_> = missing.flat_map(cut_into_requests).collect();
            if requests.is_empty() {
                return Ok(fetched);
            }
            for wave in requests.chunks(REQUESTS_AT_ONCE) {
                for (range, bytes) in wave.iter().zip(self.fetch_together(wave, spools.as_ref())?) {
                    fetched.add(range.start, bytes);
                }
            }
        }
    }

    fn fetch_together(&self, ranges: &[Range<u64>], spools: Option<&Spools>) -> Result<Vec<Arc<dyn ReadAt>>> {
        std::thread::scope(|scope| {
            let start = |range| std::thread::Builder::new().spawn_scoped(scope, move || self.fetch_one(range, spools));
            let others: Vec<_> =
                ranges[1..].iter().map(start).collect::<io::Result<_>>().map_err(waiting::no_thread)?;
            let first = self.fetch_one(&ranges[0], spools);
            let others = others.into_iter().map(|thread| thread.join().unwrap_or_else(|_| Err(waiting::panicked())));
            std::iter::once(first).chain(others).collect()
        })
    }

    fn fetch_one(&self, range: &Range<u64>, spools: Option<&Spools>) -> Result<Arc<dyn ReadAt>> {
        let mut content = self.file.stream(range.clone(), &self.abandoned);
        if let Some(spools) = spools {
            return Ok(Arc::new(spools.add(content).map_err(unreadable)?));
        }
        let mut buffer = HostBuffer::zeroed((range.end - range.start) as usize)?;
        content.read_exact(&mut buffer).map_err(unreadable)?;
        Ok(Arc::new(buffer))
    }
}

fn cut_into_requests(range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    range.clone().step_by(LONGEST_REQUEST as usize).map(move |start| start..range.end.min(start + LONGEST_REQUEST))
}

/// A file of which only what has been fetched can be read.
struct SoFar<'a> {
    fetched: &'a Fetched,
    length: u64,
}

impl ReadAt for SoFar<'_> {
    fn length(&self) -> u64 {
        self.length
    }

    fn read_at(&self, out: &mut [u8], at: u64) -> io::Result<usize> {
        self.fetched.read_at(out, at).unwrap_or(Ok(0))
    }
}
