//! The one function that runs a pass. Progress, cancellation and the timeline belong to it, so every job has them.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Scan;
use crate::backend::{ScanContext, Sink};
use crate::program::kernel::PassCounters;
use crate::source::points::{Parts, SourceStats};
use crate::source::raster::remote::unfetched;
use crate::util::error::Result;
use crate::util::monitor::Progress;

/// Reads all the points of a scan into a sink, and accounts for them.
pub(crate) fn run_pass(scan: &Scan<'_>, sink: &mut dyn Sink) -> Result<PassCounters> {
    let pass = Pass::begin(scan);
    scan.monitor.cancel.check()?;
    let parts = scan.read_ahead(scan.parts(&sink.request())?);
    pass.feed(sink, parts, scan.first_index)
}

/// A pass that is under way. One with a checkpoint is fed its parts in several goes.
pub(super) struct Pass<'a> {
    scan: &'a Scan<'a>,
    stats: SourceStats,
    number: u32,
    read: AtomicU64,
    /// Whether a cancellation stops it within a part.
    pub stops_at_once: bool,
}

impl<'a> Pass<'a> {
    pub(super) fn begin(scan: &'a Scan<'a>) -> Self {
        let pass = Self { scan, stats: scan.stats(), number: scan.count_pass(), read: 0.into(), stops_at_once: true };
        pass.show_progress(0);
        pass
    }

    pub(super) fn feed(&self, sink: &mut dyn Sink, parts: Parts<'_>, first_index: u64) -> Result<PassCounters> {
        let monitor = self.scan.monitor;
        let advance = |points| {
            self.show_progress(points);
            if self.stops_at_once { monitor.cancel.check() } else { Ok(()) }
        };
        let context = ScanContext {
            stats: &self.stats,
            arrays: self.stats.is_arrays.then(|| self.scan.cloud()),
            first_index,
            has_gaps: self.scan.has_gaps(),
            advance: &advance,
            cancel: Some(&monitor.cancel),
            timeline: monitor.timeline.as_ref(),
        };
        let counters = sink.consume(parts, &context)?;
        self.scan.count_points(counters.read);
        if counters.unfetched != 0 {
            return Err(unfetched());
        }
        self.scan.add_note(sink.note());
        Ok(counters)
    }

    /// Tells the caller that this many more points have been read.
    pub(super) fn show_progress(&self, points: u64) {
        if let Some(watch) = &self.scan.monitor.progress {
            let points = self.read.fetch_add(points, Relaxed) + points;
            watch(Progress { pass: self.number, points, total: self.stats.size.about() });
        }
    }
}
