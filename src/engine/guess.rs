//! Guesses where the points are, so that a job with no bounds seldom needs a bounds pass. Its passes check the guess.

use super::{JobSpec, Scan};
use crate::backend::PassSpec;
use crate::backend::binning::{Binner, Deriver, HostSegment, ReadBuffer};
use crate::geometry::{Division, Geometry};
use crate::program::kernel::Program;
use crate::source::points::{Layout, Scaling};
use crate::util::error::Result;

/// A header that puts more cells than this along an axis is checked before it is believed.
const LONGEST_GUESS: usize = 1 << 22;

/// Fewer points than this take no longer to read than to sample.
const WORTH_SAMPLING: u64 = 1 << 22;
/// A source that takes longer than this for a point, in nanoseconds, may not be able to start in the middle cheaply.
const SLOWEST_SAMPLED: f64 = 5.0;
/// A sample is this many runs of points, spread evenly over the input.
const RUNS: usize = 1024;
const RUN: usize = 64;
/// The tail at each end of a sample is as long as this many runs' extremes are apart.
const TAIL_RUNS: usize = 16;
/// A sampled range is widened by this many tails at each end, and by this share of itself at least.
const TAILS: f64 = 4.0;
const LEAST_WIDENING: f64 = 1.0 / 64.0;
/// Widening may multiply the cells by this much, or by any amount while they are no more than [`FEW_CELLS`].
const MOST_GROWTH: f64 = 1.3;
const FEW_CELLS: f64 = (1 << 22) as f64;

/// The grid that holds the ranges in the headers. They say nothing of a scan that has a limit.
///
/// A guess may be too large and then be cropped, so a job that reads `cell_index` has none.
pub(super) fn from_headers(job: &JobSpec, scan: &Scan<'_>, program: &Program) -> Option<Geometry> {
    let ranges = (0..program.axes.len()).map(|axis| stated_range(scan, program, axis)).collect::<Option<Vec<_>>>()?;
    if scan.limit.is_some() || program.reads_cell_index() {
        return None;
    }
    let guess = job.cells.holding(&program.axis_columns(), &ranges);
    guess.shape().iter().all(|&cells| cells <= LONGEST_GUESS).then_some(guess)
}

/// The range that the headers give to one axis, in its column's domain. `None` unless they give a finite one.
pub(super) fn stated_range(scan: &Scan<'_>, program: &Program, axis: usize) -> Option<[f64; 2]> {
    let input = program.axes[axis];
    let column = program.column(input);
    let [low, high] = scan.source.stated_range(program.stored_place(input)?)?;
    let range = match (column.exact(), column.scaling) {
        (Some((denominator, _)), _) => [low, high].map(|end| (end * denominator).round()),
        (None, Scaling::Inexact { step }) => [low - step, high + step],
        (None, _) => [low, high],
    };
    range.iter().all(|end| end.is_finite()).then_some(range)
}

/// A grid somewhat larger than a sample of the points needs. It is cropped afterwards, so the cells must have a size.
pub(super) fn from_a_sample(job: &JobSpec, scan: &Scan<'_>, program: &Program) -> Option<Geometry> {
    let stats = scan.stats();
    let points = stats.size.exactly().filter(|&points| points >= WORTH_SAMPLING)?;
    let can_be_sampled = stats.nanoseconds <= SLOWEST_SAMPLED && scan.limit.is_none() && !scan.source.skips_bad_files();
    // A GPU finds the bounds of its own arrays sooner than the host could fetch a sample.
    let is_on_gpu = stats.first_gpu_column(&program.stored_places()).is_some();
    if !can_be_sampled || program.reads_cell_index() || is_on_gpu || !matches!(job.cells.division, Division::Cell(_)) {
        return None;
    }
    // A source that cannot be sampled is read, which reports its fault.
    let runs = sampled_ranges(scan, program, points).ok().filter(|runs| runs.len() > 4 * TAIL_RUNS)?;
    let mut found = Vec::new();
    let mut widened = Vec::new();
    for (axis, column) in program.axis_columns().into_iter().enumerate() {
        let [lows, highs] = [0, 1].map(|end| {
            let mut ends = Vec::from_iter(runs.iter().map(|ranges| ranges[axis][end]));
            ends.sort_unstable_by(|a, b| if end == 0 { a.total_cmp(b) } else { b.total_cmp(a) });
            ends
        });
        let least = LEAST_WIDENING * (highs[0] - lows[0]);
        let beyond = |ends: &[f64]| least.max(TAILS * (ends[TAIL_RUNS] - ends[0]).abs());
        let range = [lows[0] - beyond(&lows), highs[0] + beyond(&highs)];
        found.push([lows[0], highs[0]]);
        widened.push(if column.exact().is_some() { range.map(f64::round) } else { range });
    }
    if !widened.as_flattened().iter().all(|end| end.is_finite()) {
        return None;
    }
    let [found, widened] = [found, widened].map(|ranges| job.cells.holding(&program.axis_columns(), &ranges));
    (widened.cells() <= FEW_CELLS.max(MOST_GROWTH * found.cells())).then_some(widened)
}

/// The range along each axis of each run that has a valid point, in the columns' domains.
fn sampled_ranges(scan: &Scan<'_>, program: &Program, points: u64) -> Result<Vec<Vec<[f64; 2]>>> {
    let spec = PassSpec::without_cells(program.axes_only()?);
    let program = &spec.program;
    // A run is read without knowing where in the cloud it lies.
    if program.reads_index() {
        return Ok(Vec::new());
    }
    let mut buffer = ReadBuffer::new(&Layout::new(&program.stored_dtypes(), RUN))?;
    let mut deriver = Deriver::new(program);
    let mut binner = Binner::new(&spec);
    let mut runs = Vec::new();
    // The last part is one run, since sorted points have an extreme there.
    for part in scan.parts(&program.request((points as usize - RUN / 2) / RUNS))? {
        let mut measure = |segment: &HostSegment<'_>| {
            deriver.for_each_block(&spec, segment, |rows| {
                binner.bin(&spec, rows);
                Ok(())
            })
        };
        buffer.read(&mut *part?, 0, false, &mut measure)?;
        runs.extend(binner.take_counters(&mut deriver).ranges(program.axes.len()));
    }
    Ok(runs)
}
