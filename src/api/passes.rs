//! The loop over passes. Without bounds, it guesses the grid, verifies the guess as it folds, and redoes if it was wrong.

use std::collections::VecDeque;
use std::time::Instant;

use super::backend::Planned;
use super::checkpoint::Checkpoint;
use super::folding::Folding;
use super::merging::placement;
use super::{Job, Session};
use crate::geometry::{Geometry, Window};
use crate::grid::{Grid, Report, State, WindowPlanes};
use crate::plan::{Extent, Folded, PassSpec, Plan, ScanContext};
use crate::program::kernel::{Op, PassCounters, Program};
use crate::program::statistics::Statistics;
use crate::source::points::{Cloud, Scaling, SourceStats, Spool};
use crate::terrain::Heights;
use crate::util::error::{Error, ErrorKind, Result};
use crate::util::host::{self, HostBuffer};

/// A header that puts more cells than this along an axis is checked before it is believed.
const LONGEST_GUESS: usize = 1 << 22;

/// One job on one cloud.
pub(super) struct Run<'a> {
    pub session: &'a mut Session,
    pub job: &'a Job,
    /// The user's points, and the same as they are read: with heights, or from a spool.
    source: &'a dyn Cloud,
    pub heights: Option<&'a Heights<'a>>,
    cloud: &'a dyn Cloud,
    pub stats: SourceStats,
    pub program: Program,
    pub checkpoint: Option<Checkpoint<'a>>,
    statistics: Statistics,
    passes: u32,
    notes: Vec<String>,
    started: Instant,
}

/// How folding all of a plan's windows ended.
enum Outcome {
    Done(Box<State>, PassCounters),
    /// The headers were wrong, and this is the grid.
    Misled(Geometry),
}

impl Run<'_> {
    /// Compiles the job, spools the cloud if it must be read twice and cannot be, and hands over to `then`.
    pub(super) fn start<T>(
        session: &mut Session,
        job: &Job,
        cloud: &dyn Cloud,
        then: fn(Run<'_>) -> Result<T>,
    ) -> Result<T> {
        let started = Instant::now();
        let stats = cloud.stats();
        let mut notes = cloud.notes();
        let own_columns = cloud.schema().len();
        let schema = job.schema_over(cloud)?;
        let (mut program, statistics) =
            job.compile(schema, &stats, &|column| (column < own_columns).then(|| cloud.stated_range(column))?)?;
        let reads_height = program.request(0).columns.contains(&own_columns);
        notes.extend(job.ground.as_ref().and_then(|ground| ground.note(reads_height)));
        let checkpoint = Checkpoint::open(session, job, cloud, (&program, &statistics))?;
        notes.extend(checkpoint.as_ref().and_then(|checkpoint| checkpoint.adapt(&mut program)));
        let bounded = job.spec.bounded(&program.axis_columns());
        let near = bounded.as_ref().and_then(|geometry| near(cloud, &program, geometry));
        let source = near.as_deref().unwrap_or(cloud);
        let heights = job.ground.as_ref().map(|ground| ground.over(source)).transpose()?;
        let cloud = heights.as_ref().map_or(source, |heights| heights);

        let mut in_one_pass = |geometry| {
            session.plan_grid(&program, &geometry, &stats).is_ok_and(|planned| planned.storage.passes() == 1)
        };
        let spool = match stats.once && !bounded.is_some_and(&mut in_one_pass) {
            true => Some(Spool::fill(cloud, &program.request(0).columns, &job.watcher(1, None))?),
            false => None,
        };
        let (passes, cloud) = spool.as_ref().map_or((0, cloud), |spool| (1, spool));
        then(Run {
            session,
            job,
            source,
            heights: heights.as_ref(),
            cloud,
            stats: stats_for(cloud, &program),
            program,
            checkpoint,
            statistics,
            passes,
            notes,
            started,
        })
    }

    pub(super) fn plan(mut run: Run<'_>) -> Result<Plan> {
        let Planned { mut plan, .. } = run.without_bad_files(Run::first_plan)?;
        plan.passes += run.passes;
        plan.notes.extend(run.notes);
        Ok(plan)
    }

    pub(super) fn fold(mut run: Run<'_>) -> Result<Grid> {
        let (state, counters, plan) = run.without_bad_files(Run::fold_verified)?;
        let mut skipped = run.source.skipped();
        let mut off_ground = run.heights.and_then(Heights::off_ground);
        let mut grid = run.grid(*state, counters, &plan);
        if let Some(checkpoint) = &run.checkpoint {
            grid = checkpoint.join(grid, &mut skipped, &mut off_ground)?;
        }
        grid.report.add_skipped(skipped);
        grid.report.add_off_ground(off_ground);
        Ok(grid)
    }

    /// Does `step` again each time that files fail, if those may be left out.
    fn without_bad_files<T>(&mut self, step: fn(&mut Self) -> Result<T>) -> Result<T> {
        loop {
            match step(self) {
                Err(_) if self.source.set_aside_failures() => self.stats = stats_for(self.cloud, &self.program),
                done => return done,
            }
            // The earlier points may be of a file that has now been left out.
            self.checkpoint.iter_mut().for_each(|checkpoint| checkpoint.earlier = None);
        }
    }

    pub(super) fn grid(&self, state: State, counters: PassCounters, plan: &Plan) -> Grid {
        let mut notes = [&self.notes[..], &self.statistics.notes].concat();
        notes.extend(self.job.note_on_whole_numbers(&self.program, state.geometry(), &counters));
        let report = Report::new(counters, state.geometry(), plan, self.passes, self.started, notes);
        // A source that streams may have stated more of its CRS since the job began.
        Grid::new(state, self.source.stats().crs, report, self.session.settings.threads())
    }

    fn fold_verified(&mut self) -> Result<(Box<State>, PassCounters, Plan)> {
        let mut planned = self.first_plan()?;
        for _ in 0..2 {
            let geometry = match self.fold_windows(&planned)? {
                Outcome::Done(state, counters) => return Ok((state, counters, planned.plan)),
                Outcome::Misled(geometry) => geometry,
            };
            self.notes.push("the bounds in the headers were not exact, so the points were read again".into());
            (self.program, self.statistics) = self.job.compile(self.cloud.schema(), &self.stats, &|_| None)?;
            self.stats = stats_for(self.cloud, &self.program);
            planned = self.plan_for(&geometry)?;
        }
        Err(Error::input("the points changed between two reads of them").help("wait until the inputs are written"))
    }

    fn fold_windows(&mut self, planned: &Planned) -> Result<Outcome> {
        let stored = &planned.plan.geometry;
        let mut windows = VecDeque::from(planned.storage.windows());
        let mut pieces = Vec::new();
        let mut total = None::<PassCounters>;
        let mut found = None;
        while let Some(window) = windows.pop_front() {
            let extent = planned.storage.extent(&window);
            let spec = PassSpec::new(&self.program, stored, &extent, self.job.tracks_range(&self.program, stored))?;
            let Folded { planes, counters } = match (
                self.pass(&spec, &extent, Some(planned)),
                spec.overflowed().then(|| window.halves()).flatten(),
            ) {
                (Err(error), Some([first, second])) if error.kind() == ErrorKind::Memory => {
                    [second, first].into_iter().for_each(|half| windows.push_front(half));
                    continue;
                }
                (folded, _) => folded?,
            };
            let geometry = self.geometry_of(planned, &counters)?;
            let Some(start) = self.verify(&spec, planned, &geometry, &planes) else {
                return Ok(Outcome::Misled(geometry));
            };
            // A point that is outside one window may be in another.
            total = Some(total.map_or(counters, |total| PassCounters {
                outside: total.outside.saturating_sub(counters.used()),
                ..total
            }));
            found = Some((geometry, start));
            let alone = pieces.is_empty() && windows.is_empty();
            pieces.push(self.keep(spec.into_piece(window, planes), alone, planned)?);
        }
        let ((geometry, start), counters) = found.zip(total).expect("a plan has a window");
        Ok(Outcome::Done(self.state(pieces, geometry, &start, &counters)?.into(), counters))
    }

    /// The grid of the points in some counters. If a resumed job met none, that of the earlier ones serves.
    pub(super) fn geometry_of(&self, planned: &Planned, counters: &PassCounters) -> Result<Geometry> {
        if self.job.spec.bounds.is_some() {
            return Ok(planned.plan.geometry.clone());
        }
        let earlier = self.checkpoint.as_ref().and_then(|checkpoint| checkpoint.earlier.as_ref());
        self.job.holding(&self.program, counters).or_else(|error| Ok(earlier.ok_or(error)?.grid.geometry().clone()))
    }

    /// Where a grid begins among the planned cells, unless the headers misled the plan.
    pub(super) fn verify(
        &self,
        spec: &PassSpec,
        planned: &Planned,
        geometry: &Geometry,
        planes: &[(Op, HostBuffer)],
    ) -> Option<Vec<usize>> {
        let stored = &planned.plan.geometry;
        let threads = self.session.settings.threads();
        // A grid that was guessed too large is cropped, unless that would waste whole passes.
        let start = geometry.place_in(stored).filter(|_| planned.storage.passes() == 1 || geometry == stored);
        start.filter(|_| host::with_threads(threads, || spec.program.extremes_are_exact(planes)))
    }

    pub(super) fn state(
        &self,
        pieces: Vec<WindowPlanes>,
        geometry: Geometry,
        start: &[usize],
        counters: &PassCounters,
    ) -> Result<State> {
        let mut state = State::new(pieces, self.statistics.clone(), geometry, start, self.job.fill)?;
        state.placement = placement(&self.program, state.geometry(), counters, self.first_index());
        Ok(state)
    }

    /// Of the first point that this run folds.
    fn first_index(&self) -> u64 {
        self.job.first_index + self.checkpoint.as_ref().map_or(0, Checkpoint::points)
    }

    /// Makes a piece ready to be read, and gets it out of the next one's way.
    pub(super) fn keep(&self, mut piece: WindowPlanes, alone: bool, planned: &Planned) -> Result<WindowPlanes> {
        if !self.job.only_listed {
            host::with_threads(self.session.settings.threads(), || piece.sort())?;
        }
        let all_bytes = planned.plan.geometry.cells() * self.program.cell_bytes() as f64;
        if !alone && (planned.budget.gpu.is_none() || 2.0 * all_bytes > planned.budget.host.free as f64) {
            piece.spool()?;
        }
        Ok(piece)
    }

    /// From the bounds, else the headers if they can be believed, else a survey.
    fn first_plan(&mut self) -> Result<Planned> {
        let mut planned = match self.job.spec.bounded(&self.program.axis_columns()) {
            Some(geometry) => Some(self.plan_for(&geometry)?),
            None => match self.guess().map(|guess| self.plan_for(&guess)) {
                Some(Err(error)) if matches!(error.kind(), ErrorKind::Memory | ErrorKind::Usage) => None,
                planned => planned.transpose()?,
            },
        };
        self.expect_one_pass(planned.as_mut())?;
        if let Some(planned) = planned {
            return Ok(planned);
        }
        let counters = self.pass(&PassSpec::survey(&self.program), &Extent::default(), None)?.counters;
        self.plan_for(&self.job.holding(&self.program, &counters)?)
    }

    fn plan_for(&mut self, geometry: &Geometry) -> Result<Planned> {
        self.job.grid_checks.iter().try_for_each(|check| check(geometry, self.statistics.bands.len()))?;
        let planned = self.session.plan_grid(&self.program, geometry, &self.stats)?;
        // The last cell along each axis shows whether its edges can be told apart.
        let last = Window(Window::whole(&geometry.shape()).0.map(|cells| cells.end - 1..cells.end));
        PassSpec::new(&self.program, geometry, &Extent { slots: None, ..planned.storage.extent(&last) }, false)?;
        Ok(planned)
    }

    fn guess(&self) -> Option<Geometry> {
        let columns = self.program.axis_columns();
        let places = self.program.request(0).columns;
        let ranges = columns.iter().zip(places).map(|(column, place)| {
            let [low, high] = self.cloud.stated_range(place)?;
            let range = match (column.exact(), column.scaling) {
                (Some((denominator, _)), _) => [low, high].map(|end| (end * denominator).round()),
                (None, Scaling::Inexact { step }) => [low - step, high + step],
                (None, _) => [low, high],
            };
            range.iter().all(|end| end.is_finite()).then_some(range)
        });
        let guess = self.job.spec.holding(&columns, &ranges.collect::<Option<Vec<_>>>()?);
        guess.shape().iter().all(|&cells| cells <= LONGEST_GUESS).then_some(guess)
    }

    /// With no plan it is a survey, which the CPU does as quickly as the points can be read.
    fn pass(&mut self, spec: &PassSpec, extent: &Extent, planned: Option<&Planned>) -> Result<Folded> {
        self.passes += 1;
        let budget = planned.map_or_else(|| self.session.cpu_budget().with_any_segment(), |planned| planned.budget);
        let mut folding = Folding::new(self.session, spec, &budget.fit(&spec.program, extent, &self.stats)?)?;
        let advance = self.job.watcher(self.passes, self.stats.size.about());
        let scan = ScanContext {
            cloud: self.cloud,
            first_index: self.first_index(),
            advance: &advance,
            timeline: self.job.timeline.as_ref(),
        };
        match planned {
            Some(planned) => self.feed_in_legs(&mut folding, (spec, extent, planned), &scan)?,
            None => folding.feed(self.session, spec, &scan)?,
        }
        folding.finish(self.session, spec)
    }
}

fn stats_for(cloud: &dyn Cloud, program: &Program) -> SourceStats {
    SourceStats { device_decoder: cloud.device_decoder(&program.request(0).columns).map(Into::into), ..cloud.stats() }
}

/// The cloud less what cannot reach the grid. That would change indexes, so a job that reads them reads all.
fn near<'c>(cloud: &'c dyn Cloud, program: &Program, geometry: &Geometry) -> Option<Box<dyn Cloud + 'c>> {
    let ranges = geometry.axes().iter().enumerate().map(|(at, axis)| {
        let margin = program.margin(at, axis);
        // One cell more than the margin covers its rounding.
        let beyond = if margin > 0 { (margin + 1) as f64 * axis.cell() } else { 0.0 };
        [axis.edge(0) - beyond, axis.edge(axis.cells()) + beyond]
    });
    let own_columns = cloud.schema().len();
    let columns = program.request(0).columns;
    let ranges: Vec<_> = columns.into_iter().zip(ranges).filter(|(column, _)| *column < own_columns).collect();
    if program.reads_index() { None } else { cloud.prune(&ranges) }
}
