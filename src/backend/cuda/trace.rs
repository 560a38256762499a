//! Times copies and kernels with events, for a timeline.

use std::ptr::null_mut;

use super::Context;
use super::sys::{self, CUevent, CUresult};
use crate::pipeline::{Device, Stream};
use crate::util::error::Result;
use crate::util::timeline::{MOST_SPANS, Timeline, Track};

/// Events in order: one at a known moment, then the start and the end of each span.
pub(super) struct Trace {
    events: Vec<CUevent>,
    spans: Vec<&'static str>,
}

impl Context {
    /// Runs `work`, and adds whatever it queues to the timeline, if there is one.
    pub(super) fn tracing<T>(&self, timeline: Option<&Timeline>, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let Some(timeline) = timeline else { return work() };
        *self.trace() = Some(Trace { events: Vec::new(), spans: Vec::new() });
        let _ends = Ends(self);
        self.mark(Stream::Compute)?;
        self.finish()?;
        let origin = timeline.now();
        let made = work()?;
        self.finish()?;
        let trace = self.trace();
        let Trace { events, spans } = trace.as_ref().expect("only `Ends` takes it");
        let since = |&event: &CUevent| {
            // SAFETY: both events are live, and have been reached.
            self.fetch(0.0, "time its work", |out| unsafe { sys::cuEventElapsedTime(out, events[0], event) })
        };
        for (name, [start, end]) in spans.iter().zip(events[1..].as_chunks().0) {
            timeline.add(
                name,
                Track::Device(name),
                origin + 1e3 * f64::from(since(start)?),
                origin + 1e3 * f64::from(since(end)?),
            );
        }
        Ok(made)
    }

    /// Like [`call`](Self::call), for a call that queues work on `stream`. `span` is its name on a timeline.
    pub(super) fn queue(
        &self,
        stream: Stream,
        span: &'static str,
        doing: &str,
        call: impl FnOnce() -> CUresult,
    ) -> Result<()> {
        let traced =
            self.trace().as_mut().filter(|trace| trace.spans.len() < MOST_SPANS).map(|trace| trace.spans.push(span));
        if traced.is_none() {
            return self.call(doing, call);
        }
        self.mark(stream)?;
        self.call(doing, call)?;
        self.mark(stream)
    }

    fn mark(&self, stream: Stream) -> Result<()> {
        // SAFETY: the pointer is to a live local. `Ends` destroys the event.
        let event = self.fetch(null_mut(), "create an event", |out| unsafe { sys::cuEventCreate(out, 0) })?;
        self.trace().iter_mut().for_each(|trace| trace.events.push(event));
        // SAFETY: both handles are live.
        self.call("run its queue", || unsafe { sys::cuEventRecord(event, self.stream(stream)) })
    }
}

struct Ends<'a>(&'a Context);

impl Drop for Ends<'_> {
    fn drop(&mut self) {
        let trace = self.0.trace().take();
        for event in trace.into_iter().flat_map(|trace| trace.events) {
            // SAFETY: this is the only owner.
            let _ = self.0.call("destroy an event", || unsafe { sys::cuEventDestroy_v2(event) });
        }
    }
}
