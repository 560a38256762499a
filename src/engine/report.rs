//! The account of a job, which every kind of job gives in the same form.

use std::time::Instant;

use super::polygons::note_on_missing_polygons;
use crate::backend::Backend;
use crate::grid::{GridReport, Report};
use crate::plan::PassPlan;
use crate::program::kernel::{PassCounters, Program};
use crate::source::points::Skipped;

/// A report with no cells, in which nothing was skipped. The caller adds those where its job has them.
pub(super) fn report(
    program: &Program,
    counters: PassCounters,
    backend: &dyn Backend,
    plan: &PassPlan,
    passes: u32,
    started: Instant,
) -> Report {
    Report {
        points: counters.into(),
        decoded: counters.into(),
        encoded: None,
        kept: None,
        off_ground: None,
        skipped: Skipped::default(),
        grid: GridReport { axes: Vec::new(), corner: Vec::new(), cell: Vec::new(), shape: Vec::new() },
        device: backend.name(),
        passes,
        read_in_passes: counters.read,
        segment_points: plan.segment_points,
        threads: plan.threads,
        memory: plan.memory(),
        seconds: started.elapsed().as_secs_f64(),
        notes: plan
            .notes
            .iter()
            .cloned()
            .chain(note_on_far_points(program, &counters))
            .chain(note_on_missing_polygons(program, &counters))
            .collect(),
    }
}

/// On a periodic axis even a finite coordinate can be invalid, as a fill value or a time in nanoseconds may be.
fn note_on_far_points(program: &Program, counters: &PassCounters) -> Option<String> {
    let note = "a point is invalid if a coordinate is not finite, or if along a periodic axis it is too many cells away \
        for a 64-bit float to tell which; subtract an epoch from times before they are read";
    (counters.invalid > 0 && program.periodic.contains(&true)).then(|| note.into())
}
