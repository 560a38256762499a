//! Folds points into a grid, in one pass for each window of it.
//!
//! A job with no bounds takes its grid from the inputs' headers. Headers can be wrong, so each pass checks that guess
//! as it folds, and the job starts again with the true grid if it was.

use std::collections::VecDeque;
use std::sync::Arc;

use super::bounds::find_bounds;
use super::checkpoint::Checkpoint;
use super::placement::{placement, tracks_range};
use super::resumable::run_resumable_pass;
use super::{Devices, JobSpec, Planned, Scan, run_pass};
use crate::backend::{FoldSink, PassSpec, Planes};
use crate::geometry::{Geometry, Window};
use crate::grid::{Grid, State, WindowPlanes};
use crate::plan::{Extent, Plan};
use crate::program::kernel::{Kernel, PassCounters, Program};
use crate::program::statistics::Statistics;
use crate::source::points::{Scaling, SourceStats};
use crate::util::error::{Error, ErrorKind, Result};
use crate::util::host;

/// A header that puts more cells than this along an axis is checked before it is believed.
const LONGEST_GUESS: usize = 1 << 22;

/// One job on one scan.
pub(crate) struct GridRun<'a> {
    devices: &'a mut Devices,
    job: &'a JobSpec,
    scan: &'a Scan<'a>,
    stats: SourceStats,
    program: Program,
    statistics: Statistics,
    checkpoint: Option<Checkpoint<'a>>,
    notes: Vec<String>,
}

/// How folding all of a plan's windows ended.
enum Outcome {
    Done(Box<Grid>, PassCounters),
    /// The headers were wrong, and this is the true grid.
    Misled(Geometry),
}

impl GridRun<'_> {
    pub(crate) fn fold(devices: &mut Devices, job: &JobSpec, scan: Scan<'_>) -> Result<Grid> {
        Self::start(devices, job, scan, |run| {
            let (mut grid, counters) = run.skipping_bad_files(GridRun::fold_verified)?;
            let mut skipped = run.scan.skipped();
            let mut off_ground = run.program.off_raster(&counters);
            if let Some(checkpoint) = &run.checkpoint {
                grid = checkpoint.join(grid, &mut skipped, &mut off_ground)?;
            }
            grid.report.add_skipped(skipped);
            grid.report.add_off_ground(off_ground);
            Ok(grid)
        })
    }

    pub(crate) fn plan(devices: &mut Devices, job: &JobSpec, scan: Scan<'_>) -> Result<Plan> {
        Self::start(devices, job, scan, |run| {
            let mut plan = run.skipping_bad_files(GridRun::first_plan)?.describe();
            plan.passes += run.scan.passes();
            plan.notes.append(&mut run.notes);
            Ok(plan)
        })
    }

    /// Compiles the job, narrows the scan to what can reach the grid, and hands over to `then`.
    fn start<T>(
        devices: &mut Devices,
        job: &JobSpec,
        mut scan: Scan<'_>,
        then: impl FnOnce(&mut GridRun<'_>) -> Result<T>,
    ) -> Result<T> {
        let source = scan.source;
        let stats = scan.stats();
        let (mut program, statistics) = job.compile(source.schema(), &stats, &|column| source.stated_range(column))?;
        let mut notes = scan.notes(&program);
        let checkpoint = Checkpoint::open(devices, job, source, (&program, &statistics))?;
        notes.extend(checkpoint.as_ref().and_then(|checkpoint| checkpoint.adapt(&mut program)));

        let bounded = job.cells.bounded(&program.axis_columns());
        // A checkpoint's place among the parts does not count gaps.
        let may_prune = checkpoint.is_none() || !program.reads_index();
        if let Some(geometry) = bounded.as_ref().filter(|_| may_prune) {
            scan.prune(&program, geometry, program.reads_index());
        }
        let mut takes_one_pass = |geometry| {
            Planned::new(devices, &program, &geometry, &stats).is_ok_and(|planned| planned.storage.passes() == 1)
        };
        if stats.once && !bounded.is_some_and(&mut takes_one_pass) {
            scan.spool(&program)?;
        }
        scan.first_index = job.first_index;
        then(&mut GridRun { devices, job, scan: &scan, stats, program, statistics, checkpoint, notes })
    }

    fn skipping_bad_files<T>(&mut self, step: fn(&mut Self) -> Result<T>) -> Result<T> {
        let mut is_a_retry = false;
        self.scan.skipping_bad_files(|| {
            // The checkpoint's points may be of a file that has now been left out.
            if let Some(checkpoint) = self.checkpoint.as_mut().filter(|_| is_a_retry) {
                checkpoint.earlier = None;
            }
            is_a_retry = true;
            self.stats = self.scan.stats_for(&self.program);
            step(self)
        })
    }

    fn fold_verified(&mut self) -> Result<(Grid, PassCounters)> {
        let mut planned = self.first_plan()?;
        for _ in 0..2 {
            let geometry = match self.fold_windows(&planned)? {
                Outcome::Done(grid, counters) => return Ok((*grid, counters)),
                Outcome::Misled(geometry) => geometry,
            };
            self.notes.push("the bounds in the headers were not exact, so the points were read again".into());
            (self.program, self.statistics) = self.job.compile(self.scan.source.schema(), &self.stats, &|_| None)?;
            planned = self.plan_for(&geometry)?;
        }
        Err(Error::input("the points changed between two reads of them").help("wait until the inputs are written"))
    }

    /// Plans for the job's bounds; else for the headers', if they can be believed; else for those of a bounds pass.
    fn first_plan(&mut self) -> Result<Planned> {
        let mut planned = match self.job.cells.bounded(&self.program.axis_columns()) {
            Some(geometry) => Some(self.plan_for(&geometry)?),
            None => match self.guess().map(|guess| self.plan_for(&guess)) {
                Some(Err(error)) if matches!(error.kind(), ErrorKind::Memory | ErrorKind::Usage) => None,
                planned => planned.transpose()?,
            },
        };
        if self.checkpoint.is_some() {
            Checkpoint::expect_one_pass(self.job, &self.program, &self.stats, planned.as_mut())?;
        }
        if let Some(planned) = planned {
            return Ok(planned);
        }
        let geometry = find_bounds(self.devices, self.job, self.scan, &self.program, true)?;
        self.plan_for(&geometry)
    }

    fn plan_for(&mut self, geometry: &Geometry) -> Result<Planned> {
        self.job.grid_checks.iter().try_for_each(|check| check(geometry, self.statistics.bands.len()))?;
        let planned = Planned::new(self.devices, &self.program, geometry, &self.stats)?;
        // The last cell along each axis shows whether its edges can be told apart.
        let last = Window(Window::whole(&geometry.shape()).0.map(|cells| cells.end - 1..cells.end));
        PassSpec::new(&self.program, geometry, Extent { slots: None, ..planned.storage.extent(&last) }, false)?;
        Ok(planned)
    }

    /// The grid that holds the ranges in the headers. They say nothing of a scan that has a limit.
    fn guess(&self) -> Option<Geometry> {
        let mut ranges = Vec::new();
        for &input in &self.program.axes {
            let column = self.program.column(input);
            let [low, high] = self.scan.source.stated_range(self.program.stored_place(input)?)?;
            ranges.push(match (column.exact(), column.scaling) {
                (Some((denominator, _)), _) => [low, high].map(|end| (end * denominator).round()),
                (None, Scaling::Inexact { step }) => [low - step, high + step],
                (None, _) => [low, high],
            });
        }
        if self.scan.limit.is_some() || !ranges.as_flattened().iter().all(|end| end.is_finite()) {
            return None;
        }
        let guess = self.job.cells.holding(&self.program.axis_columns(), &ranges);
        guess.shape().iter().all(|&cells| cells <= LONGEST_GUESS).then_some(guess)
    }

    fn fold_windows(&self, planned: &Planned) -> Result<Outcome> {
        let track_range = tracks_range(self.job, &self.program, &planned.geometry);
        let mut windows = VecDeque::from(planned.storage.windows());
        let mut folded = Vec::new();
        let mut total: Option<PassCounters> = None;
        loop {
            let window = windows.pop_front().expect("the loop ends with the last window");
            let spec = PassSpec::new(&self.program, &planned.geometry, planned.storage.extent(&window), track_range)?;
            let (planes, counters) = match (self.fold_window(&spec, planned), window.halves()) {
                // A sparse window that has too many occupied cells is folded in halves.
                (Err(error), Some([first, second])) if error.kind() == ErrorKind::Memory && spec.overflowed() => {
                    windows.push_front(second);
                    windows.push_front(first);
                    continue;
                }
                (result, _) => result?,
            };
            let geometry = self.geometry_of(planned, &counters)?;
            let Some(start) = self.verify(planned, &geometry, &planes) else { return Ok(Outcome::Misled(geometry)) };

            // A point that is outside one window may be in another.
            let total = match &mut total {
                Some(total) => {
                    total.outside = total.outside.saturating_sub(counters.used());
                    total
                }
                None => total.insert(counters),
            };
            let is_alone = folded.is_empty() && windows.is_empty();
            let spec = Arc::into_inner(spec).expect("the pass's sink has gone");
            folded.push(self.put_away(spec.into_window(window, planes), is_alone, planned)?);
            if windows.is_empty() {
                return Ok(Outcome::Done(self.grid(folded, geometry, &start, total, planned)?.into(), *total));
            }
        }
    }

    fn fold_window(&self, spec: &Arc<PassSpec>, planned: &Planned) -> Result<(Planes, PassCounters)> {
        let mut sink = planned.backend.fold_sink(spec.clone(), &self.stats).map_err(Kernel::advise)?;
        let counters = match &self.checkpoint {
            Some(checkpoint) => run_resumable_pass(self.scan, &mut *sink, checkpoint, &|sink, counters| {
                self.grid_so_far(sink, spec, counters, planned)
            })?,
            None => run_pass(self.scan, &mut *sink)?,
        };
        self.program.expect_within_reach(&counters)?;
        Ok((sink.finish()?, counters))
    }

    /// For a checkpoint. `None` if the planes are no grid of the points so far.
    fn grid_so_far(
        &self,
        sink: &mut dyn FoldSink,
        spec: &PassSpec,
        counters: &PassCounters,
        planned: &Planned,
    ) -> Result<Option<Grid>> {
        // A plan that the inputs have proved wrong may have given way to one of several windows.
        let shape = planned.geometry.shape();
        if !spec.extent.axes.iter().map(|range| range.cells.len()).eq(shape.iter().copied()) {
            return Ok(None);
        }
        self.program.expect_within_reach(counters)?;
        let planes = sink.snapshot()?;
        let Ok(geometry) = self.geometry_of(planned, counters) else { return Ok(None) };
        let Some(start) = self.verify(planned, &geometry, &planes) else { return Ok(None) };
        let window = self.put_away(spec.window_so_far(Window::whole(&shape), planes)?, true, planned)?;
        let mut grid = self.grid(vec![window], geometry, &start, counters, planned)?;
        grid.report.off_ground = self.program.off_raster(counters);
        Ok(Some(grid))
    }

    /// The grid of the points that were counted. If a resumed job met none, the grid of the earlier ones serves.
    fn geometry_of(&self, planned: &Planned, counters: &PassCounters) -> Result<Geometry> {
        if self.job.cells.bounds.is_some() {
            return Ok(planned.geometry.clone());
        }
        let earlier = self.checkpoint.as_ref().and_then(|checkpoint| checkpoint.earlier.as_ref());
        self.job.holding(&self.program, counters).or_else(|error| Ok(earlier.ok_or(error)?.grid.geometry().clone()))
    }

    /// Where the true grid begins among the planned cells. `None` if the headers misled the plan.
    fn verify(&self, planned: &Planned, geometry: &Geometry, planes: &Planes) -> Option<Vec<usize>> {
        let start = geometry.place_in(&planned.geometry)?;
        // A grid that was guessed too large is cropped, unless that would waste whole passes.
        let is_worth_keeping = planned.storage.passes() == 1 || *geometry == planned.geometry;
        let program = &self.program;
        let is_exact = || host::with_threads(self.devices.settings.threads(), || program.extremes_are_exact(planes));
        (is_worth_keeping && is_exact()).then_some(start)
    }

    /// Makes a window's planes ready to be read, and gets them out of the next window's way.
    fn put_away(&self, mut window: WindowPlanes, is_alone: bool, planned: &Planned) -> Result<WindowPlanes> {
        if !self.job.only_listed {
            host::with_threads(self.devices.settings.threads(), || window.sort())?;
        }
        let budget = planned.backend.budget();
        let all_bytes = planned.geometry.cells() * self.program.cell_bytes() as f64;
        if !is_alone && (budget.gpu.is_none() || 2.0 * all_bytes > budget.host.free as f64) {
            window.spool()?;
        }
        Ok(window)
    }

    fn grid(
        &self,
        windows: Vec<WindowPlanes>,
        geometry: Geometry,
        start: &[usize],
        counters: &PassCounters,
        planned: &Planned,
    ) -> Result<Grid> {
        let first_index = self.job.first_index + self.checkpoint.as_ref().map_or(0, Checkpoint::points);
        let in_gaps = if self.scan.has_gaps() { self.scan.skipped().outside_points } else { 0 };
        let indexes = [first_index, first_index.saturating_add(counters.read + in_gaps)];
        let mut state = State::new(windows, self.statistics.clone(), geometry, start, self.job.fill)?;
        state.placement = placement(&self.program, state.geometry(), counters, indexes);

        let mut report = self.scan.report(*counters, &*planned.backend, &planned.pass);
        report.grid = state.geometry().into();
        report.notes.extend([&self.notes[..], &self.statistics.notes].concat());
        report.notes.extend(self.job.note_on_whole_numbers(&self.program, state.geometry(), counters));
        // A source that streams may have stated more of its CRS since the job began.
        Ok(Grid::new(state, self.scan.source.stats().crs, report, self.devices.settings.threads()))
    }
}
