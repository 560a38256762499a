//! What every source does for the back ends: it knows its columns, and deals out parts in order.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::{Batch, Column, Decode, DeviceDecoder, PackedChunk, Skipped};
use crate::source::crs::Crs;
use crate::util::error::{Error, Result};

/// Anything that a job can read: [`Columns`](crate::Columns), [`Batches`](crate::Batches),
/// [`Synthetic`](crate::Synthetic), [`Files`](crate::Files), or your own [`Source`](crate::Source).
///
/// It has no public methods. Those of its hidden supertrait may change in any release.
pub trait Points: Cloud {}

impl<T: Cloud> Points for T {}

/// The private side of [`Points`].
pub trait Cloud: Sync {
    fn schema(&self) -> Vec<Column>;

    fn stats(&self) -> SourceStats;

    /// The least and greatest value that `column` is said to hold. It may be wrong.
    fn stated_range(&self, _column: usize) -> Option<[f64; 2]> {
        None
    }

    /// What a user should know of the inputs, in sentences.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }

    /// Starts a read from the first point. Dealing a part is serial, so it must be quick.
    fn parts(&self, request: &Request) -> Result<Parts<'_>>;

    /// A kernel that makes these columns from some or all of the parts, as they are stored.
    fn device_decoder(&self, _columns: &[usize]) -> Option<DeviceDecoder> {
        None
    }

    /// The same cloud, less some points that are surely outside one of these closed ranges, each of a place in the
    /// schema. `None` if none can be left out. Points keep their order, but not their indexes.
    fn prune(&self, _ranges: &[(usize, [f64; 2])]) -> Option<Box<dyn Cloud + '_>> {
        None
    }

    /// After a failed read, leaves out the inputs that failed, if that is allowed. True if a new read may succeed.
    fn set_aside_failures(&self) -> bool {
        false
    }

    /// What the latest read left out.
    fn skipped(&self) -> Skipped {
        Skipped::default()
    }

    /// For a writer that can copy a kind of input as it is stored.
    fn as_any(&self) -> Option<&dyn std::any::Any> {
        None
    }
}

/// What is known of a cloud before it is read.
#[derive(Clone, Debug)]
pub struct SourceStats {
    pub(crate) size: Size,
    pub(crate) crs: Option<Crs>,
    /// Whether it can be read only once.
    pub(crate) once: bool,
    /// Roughly how long one core takes to produce a point.
    pub(crate) nanoseconds: f64,
    /// About how much working space each reading thread takes.
    pub(crate) scratch: u64,
    /// For the columns of one job. A cloud leaves it out, and the job adds it.
    pub(crate) device_decoder: Option<Arc<DeviceDecoder>>,
}

impl SourceStats {
    pub(crate) fn in_memory(size: Size) -> Self {
        Self { size, crs: None, once: false, nanoseconds: 1.5, scratch: 0, device_decoder: None }
    }

    /// As many of `threads` as the cloud can keep busy for this many nanoseconds each.
    pub(crate) fn useful_threads(&self, threads: usize, each: f64) -> usize {
        let work = self.size.about().map_or(f64::INFINITY, |points| points as f64 * self.nanoseconds);
        ((work / each).ceil() as usize).clamp(1, threads)
    }
}

/// How many points there are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Size {
    Exactly(u64),
    About(u64),
    Unknown,
}

impl Size {
    pub(crate) fn exactly(self) -> Option<u64> {
        if let Self::Exactly(points) = self { Some(points) } else { None }
    }

    pub(crate) fn about(self) -> Option<u64> {
        if let Self::Exactly(points) | Self::About(points) = self { Some(points) } else { None }
    }
}

/// What a read wants.
#[derive(Clone, Debug)]
pub struct Request {
    /// Places in the schema, each at most once.
    pub(crate) columns: Vec<usize>,
    /// The size of part to deal, where the source has a choice.
    pub(crate) part_points: usize,
}

pub(crate) type Parts<'a> = Box<dyn Iterator<Item = Result<Box<dyn Part + 'a>>> + Send + 'a>;

/// A run of consecutive points with one scale, which any thread can decode.
pub trait Part: Send {
    /// How many points it holds. This is asked only before the first read, and only when indexes matter.
    fn count(&mut self) -> Result<u64>;

    /// Fills `out` from its start with the next points.
    fn read(&mut self, out: &mut Batch<'_>) -> Result<Filled>;

    /// The arithmetic of the request's `column`.
    fn decode(&self, _column: usize) -> Decode {
        Decode::PLAIN
    }

    /// In place of any read, writes the part as `device_decoder` takes it. `None` if it must be read after all, which
    /// also reports any fault.
    fn pack(&mut self, _unpacker: &DeviceDecoder, _out: &mut [u8]) -> Option<PackedChunk> {
        None
    }

    /// Answers a fault that the device decoder found in this part's packed chunk, as a failed read would.
    fn blame(&self, fault: u32) -> Result<()> {
        Err(Error::input(format!("a part cannot be decoded (fault {fault})")))
    }

    /// Calls `take` with the whole of each column, if they already lie in memory as a read would write them.
    fn lend(&self, _take: &mut Borrower<'_>) -> Option<Result<()>> {
        None
    }
}

pub(crate) type Borrower<'a> = dyn FnMut(&[&[u8]]) -> Result<()> + 'a;

/// What a read did.
#[derive(Clone, Copy, Debug)]
pub struct Filled {
    pub(crate) points: usize,
    /// Whether the part may hold more.
    pub(crate) more: bool,
}

impl Filled {
    /// Takes what fits in `out` off the front of `left`.
    pub(crate) fn take(left: &mut Range<u64>, out: &Batch<'_>) -> (u64, Self) {
        let start = left.start;
        let points = (left.end - start).min(out.capacity() as u64);
        left.start += points;
        (start, Self { points: points as usize, more: !left.is_empty() })
    }
}

/// Cuts `0..points` into runs of `each`.
pub(crate) fn spans(points: u64, each: usize) -> impl Iterator<Item = Range<u64>> + Send {
    (0..points).step_by(each).map(move |start| start..points.min(start.saturating_add(each as u64)))
}

/// Hands a cloud's parts to competing threads, and stops at the first failure.
pub(crate) struct PartQueue<'a>(Mutex<QueueState<'a>>);

struct QueueState<'a> {
    parts: Option<Parts<'a>>,
    dealt: u64,
    failure: Option<(u64, Error)>,
}

impl<'a> PartQueue<'a> {
    pub(crate) fn new(parts: Parts<'a>) -> Self {
        Self(Mutex::new(QueueState { parts: Some(parts), dealt: 0, failure: None }))
    }

    /// The next part and its number, with what `in_turn` made of it. Calls of `in_turn` are in input order.
    pub(crate) fn claim<T>(
        &self,
        in_turn: impl FnOnce(&mut dyn Part) -> Result<T>,
    ) -> Option<(u64, Box<dyn Part + 'a>, T)> {
        // A poisoned lock means that a source panicked, which its own thread reports.
        let mut state = self.0.lock().ok()?;
        let number = state.dealt;
        state.dealt += 1;
        let next = state.parts.as_mut()?.next();
        match next.map(|part| part.and_then(|mut part| Ok((in_turn(part.as_mut())?, part)))) {
            Some(Ok((made, part))) => return Some((number, part, made)),
            Some(Err(error)) => state.fail(number, error),
            None => state.parts = None,
        }
        None
    }

    /// Records that part `number` failed, and deals no more.
    pub(crate) fn fail(&self, number: u64, error: Error) {
        if let Ok(mut state) = self.0.lock() {
            state.fail(number, error);
        }
    }

    /// Deals no more if this thread panics while it holds the result.
    pub(crate) fn stop_on_panic(&self) -> impl Drop + '_ {
        struct Guard<'d, 'a>(&'d PartQueue<'a>);
        impl Drop for Guard<'_, '_> {
            fn drop(&mut self) {
                if std::thread::panicking() {
                    self.0.fail(u64::MAX, Error::input("a thread panicked"));
                }
            }
        }
        Guard(self)
    }

    /// The failure of the earliest part that failed, so that it does not depend on the threads' timing.
    pub(crate) fn outcome(&self) -> Result<()> {
        let state = self.0.lock().map_err(|_| Error::input("the source of points panicked"))?;
        state.failure.as_ref().map_or(Ok(()), |(_, error)| Err(error.clone()))
    }
}

impl QueueState<'_> {
    fn fail(&mut self, number: u64, error: Error) {
        self.parts = None;
        if self.failure.as_ref().is_none_or(|(earlier, _)| number < *earlier) {
            self.failure = Some((number, error));
        }
    }
}
