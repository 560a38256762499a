//! The loop over passes. Without bounds, it guesses the grid, verifies the guess as it folds, and redoes if it was wrong.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use super::choose::Fitted;
use super::{Job, Progress, Session};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::{Geometry, Ruler};
use crate::grid::{Grid, Report, State};
use crate::host;
use crate::kernel::{Program, Tally};
use crate::plan::{Folded, Needs, Pass, Plan};
use crate::points::{Cloud, Facts, Scaling, Spool};
use crate::stats::Statistics;

/// One job on one cloud.
pub(super) struct Run<'a> {
    session: &'a mut Session,
    job: &'a Job,
    cloud: &'a dyn Cloud,
    facts: Facts,
    program: Program,
    statistics: Statistics,
    passes: u32,
    notes: Vec<String>,
    started: Instant,
}

impl Run<'_> {
    /// Compiles the job, spools the cloud if it must be read twice and cannot be, and hands over to `then`.
    pub(super) fn start<T>(
        session: &mut Session,
        job: &Job,
        cloud: &dyn Cloud,
        then: fn(Run<'_>) -> Result<T>,
    ) -> Result<T> {
        let (started, facts, notes) = (Instant::now(), cloud.facts(), cloud.notes());
        let (program, statistics) = job.compile(cloud, &facts, true)?;
        let spool = match facts.once && job.spec.bounds.is_none() {
            true => Some(Spool::fill(cloud, &program.request(0).columns, &watcher(job, 1, None))?),
            false => None,
        };
        let (passes, cloud) = spool.as_ref().map_or((0, cloud), |spool| (1, spool));
        let near = Self::narrowed(job, &program, cloud);
        let cloud = near.as_deref().unwrap_or(cloud);
        then(Run { session, job, cloud, facts: cloud.facts(), program, statistics, passes, notes, started })
    }

    /// The cloud less what lies outside the job's bounds. That would change indexes, so a job that uses them reads all.
    fn narrowed<'c>(job: &Job, program: &Program, cloud: &'c dyn Cloud) -> Option<Box<dyn Cloud + 'c>> {
        let geometry = job.spec.bounded(&program.axis_columns()).filter(|_| !program.uses_index())?;
        let ranges = geometry.axes().iter().map(|axis| [axis.edge(0), axis.edge(axis.cells())]);
        cloud.within(&program.request(0).columns.into_iter().zip(ranges).collect::<Vec<_>>())
    }

    pub(super) fn plan(mut run: Run<'_>) -> Result<Plan> {
        let (_, mut plan) = run.first_plan()?;
        run.rulers(&plan.geometry)?;
        plan.passes += run.passes;
        plan.notes.extend(run.notes);
        Ok(plan)
    }

    pub(super) fn fold(mut run: Run<'_>) -> Result<Grid> {
        let (mut fitted, mut plan) = run.first_plan()?;
        for redone in [false, true] {
            let rulers = run.rulers(&plan.geometry)?;
            let Folded { planes, tally } = run.pass(&run.program.clone(), &rulers, &fitted)?;
            let geometry = if run.job.spec.bounds.is_some() { plan.geometry.clone() } else { run.holding(&tally)? };
            let program = &run.program;
            let exact = host::with_threads(run.session.settings.threads, || program.kept_every_digit(&planes));
            match State::new(planes, run.statistics.clone(), &plan.geometry, geometry.clone()).filter(|_| exact) {
                Some(state) => return Ok(run.finish(state, tally, plan)),
                None if redone => break,
                None => {
                    run.notes.push("the bounds in the headers were not exact, so the points were read twice".into())
                }
            }
            (run.program, run.statistics) = run.job.compile(run.cloud, &run.facts, false)?;
            (fitted, plan) = run.fit(&geometry)?;
        }
        Err(Error::input("the points changed between two reads of them").help("wait until the inputs are written"))
    }

    /// From the bounds, else the headers if they can be believed, else a survey.
    fn first_plan(&mut self) -> Result<(Fitted, Plan)> {
        if let Some(geometry) = self.job.spec.bounded(&self.program.axis_columns()) {
            return self.fit(&geometry);
        }
        if let Some(guess) = self.guess() {
            match self.fit(&guess).and_then(|planned| self.rulers(&guess).map(|_| planned)) {
                Err(error) if matches!(error.kind(), ErrorKind::Memory | ErrorKind::Usage) => {}
                planned => return planned,
            }
        }
        let program = self.program.axes_only();
        let plan = self.session.fit_cpu(&Needs { program: &program, segment: None, ..self.needs(None) })?;
        let tally = self.pass(&program, &[], &Fitted::Cpu(plan))?.tally;
        self.fit(&self.holding(&tally)?)
    }

    fn guess(&self) -> Option<Geometry> {
        let (columns, places) = (self.program.axis_columns(), self.program.request(0).columns);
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
        // With so few points to a cell, a survey costs less than planes that may not be needed.
        (guess.cells() <= 1e6 + 64.0 * self.facts.size.about()? as f64).then_some(guess)
    }

    fn holding(&self, tally: &Tally) -> Result<Geometry> {
        let ranges = tally.ranges(self.program.axes.len()).ok_or_else(|| {
            let cause = if tally.read == 0 { "the input has no points" } else { "no point has finite coordinates" };
            Error::input("cannot tell where the grid is").because(cause).help("give bounds to get an empty grid")
        })?;
        Ok(self.job.spec.holding(&self.program.axis_columns(), &ranges))
    }

    fn needs<'a>(&'a self, geometry: Option<&'a Geometry>) -> Needs<'a> {
        let settings = self.session.settings;
        Needs {
            program: &self.program,
            geometry,
            facts: &self.facts,
            threads: settings.threads,
            segment: settings.segment,
        }
    }

    fn fit(&mut self, geometry: &Geometry) -> Result<(Fitted, Plan)> {
        let Needs { threads, segment, .. } = self.needs(None);
        self.session.fit(
            &Needs { program: &self.program, geometry: Some(geometry), facts: &self.facts, threads, segment },
            geometry,
        )
    }

    fn rulers(&self, geometry: &Geometry) -> Result<Vec<Ruler>> {
        let axes = geometry.axes().iter().zip(self.program.axis_columns());
        axes.map(|(axis, column)| Ruler::new(axis, column)).collect()
    }

    fn pass(&mut self, program: &Program, rulers: &[Ruler], fitted: &Fitted) -> Result<Folded> {
        self.passes += 1;
        let advance = watcher(self.job, self.passes, self.facts.size.about());
        advance(0)?;
        let track_range = self.job.spec.bounds.is_none();
        match self.session.fold(Pass { program, cloud: self.cloud, rulers, track_range, advance: &advance }, fitted) {
            Err(_) if self.cloud.set_aside_failures() => self.pass(program, rulers, fitted),
            folded => folded,
        }
    }

    fn finish(self, state: State, mut tally: Tally, plan: Plan) -> Grid {
        let skipped = self.cloud.skipped();
        tally.read += skipped.outside_points;
        tally.outside += skipped.outside_points;
        let report = Report {
            points: tally.into(),
            grid: state.geometry().into(),
            passes: self.passes,
            segment_points: plan.segment_points,
            threads: plan.threads,
            memory: plan.memory(),
            seconds: self.started.elapsed().as_secs_f64(),
            device: plan.device,
            notes: [self.notes, plan.notes, self.statistics.notes, skipped.notes()].concat(),
            skipped,
        };
        Grid::new(state, self.facts.crs, report, self.session.settings.threads)
    }
}

/// What a pass tells of each run of points.
fn watcher(job: &Job, pass: u32, total: Option<u64>) -> impl Fn(u64) -> Result<()> + Sync {
    let read = AtomicU64::new(0);
    move |points| {
        if let Some(watch) = &job.progress {
            watch(Progress { pass, points: read.fetch_add(points, Ordering::Relaxed) + points, total });
        }
        job.cancel.check()
    }
}
