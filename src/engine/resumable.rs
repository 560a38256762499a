//! A pass with a checkpoint.
//!
//! The parts are fed to the sink one checkpoint interval at a time. Between two intervals the planes hold exactly the
//! parts so far, so they can be saved with the number of those parts.

use std::time::Instant;

use super::Scan;
use super::checkpoint::{Checkpoint, ScanPosition};
use super::pass::Pass;
use crate::backend::FoldSink;
use crate::grid::Grid;
use crate::program::kernel::PassCounters;
use crate::source::points::{Part, Parts, Request};
use crate::util::error::{Error, Result};
use crate::util::human;

/// Makes a grid of the sink's planes, unless they are no grid of the points so far.
type GridSoFar<'a> = dyn Fn(&mut dyn FoldSink, &PassCounters) -> Result<Option<Grid>> + 'a;

/// Folds what earlier runs did not, and saves at intervals, when the job is cancelled, and before a part that
/// the network has failed to bring.
pub(super) fn run_resumable_pass(
    scan: &Scan<'_>,
    sink: &mut dyn FoldSink,
    checkpoint: &Checkpoint<'_>,
    grid_so_far: &GridSoFar<'_>,
) -> Result<PassCounters> {
    let cancel = &scan.monitor.cancel;
    let mut pass = Pass::begin(scan);
    // A cancelled job must finish the parts that it has begun.
    pass.stops_at_once = false;
    pass.show_progress(checkpoint.points());
    checkpoint.files.forget_bad_lines();

    let request = sink.request();
    let start = ScanPosition { part_points: request.part_points, parts: 0 };
    let mut position = checkpoint.earlier.as_ref().map_or(start, |earlier| earlier.position);
    let mut parts = scan.parts(&Request { part_points: position.part_points, ..request })?;
    pass_over_earlier_parts(&mut parts, scan, checkpoint)?;
    let mut parts = scan.read_ahead(parts).peekable();

    let mut counters = PassCounters::default();
    let mut saved_points = Some(checkpoint.points()).filter(|&points| points > 0);
    let mut has_ended = false;
    loop {
        let began = Instant::now();
        let interval = (0..).map_while(|taken| {
            if cancel.check().is_err() || taken > 0 && began.elapsed() >= checkpoint.every {
                return None;
            }
            if taken > 0 && parts.peek().is_some_and(is_lost) {
                return None;
            }
            let part = parts.next();
            has_ended = part.is_none();
            position.parts += u64::from(part.is_some());
            Some(part?.map(|part| part as Box<dyn Part>))
        });
        let first_index = scan.first_index + checkpoint.points() + counters.read;
        let fed = pass.feed(sink, Box::new(interval.fuse()), first_index);
        counters.merge(&fed.map_err(|error| mention_saved_points(error, checkpoint, saved_points))?);
        let cancelled = cancel.check();
        if has_ended && cancelled.is_ok() {
            return Ok(counters);
        }
        // A file that failed has left some of its points in the planes, and the pass will be done again.
        if !checkpoint.files.has_failed()
            && let Some(grid) = grid_so_far(sink, &counters)?
        {
            checkpoint.save(grid, position)?;
            saved_points = Some(checkpoint.points() + counters.read);
        }
        cancelled.map_err(|error| mention_saved_points(error, checkpoint, saved_points))?;
    }
}

/// Whether reading a part would fail through no fault of its file. A remote part is waited for.
fn is_lost(part: &Result<Box<dyn Part + '_>>) -> bool {
    match part {
        Ok(part) => part.download().is_some_and(|download| !download.arrives()),
        Err(error) => error.may_pass(),
    }
}

fn mention_saved_points(error: Error, checkpoint: &Checkpoint<'_>, saved_points: Option<u64>) -> Error {
    match saved_points.filter(|_| error.may_pass()) {
        Some(points) => checkpoint.mention_in(error, &format!("its first {} points", human::count(points))),
        None => error,
    }
}

/// Another release may have cut the inputs into other parts, so the points in its parts are counted.
fn pass_over_earlier_parts(parts: &mut Parts<'_>, scan: &Scan<'_>, checkpoint: &Checkpoint<'_>) -> Result<()> {
    let Some(earlier) = &checkpoint.earlier else { return Ok(()) };
    let mut points = 0;
    for part in parts.take(earlier.position.parts as usize) {
        let mut part = part?;
        scan.monitor.cancel.check()?;
        if !earlier.same_release {
            points += part.count()?;
        }
    }
    if earlier.same_release || points == checkpoint.points() {
        return Ok(());
    }
    Err(Error::input(format!("cannot resume from {}", checkpoint.path().display()))
        .because("it is from another release of gridfold, which cut the inputs into other parts")
        .help("finish the job with that release; or, to start again, delete the checkpoint"))
}
