//! A grid that takes its points batch by batch.

use std::time::Instant;

use super::backend::Planned;
use super::folding::Folding;
use super::merging::placement;
use super::{Job, Session};
use crate::geometry::Window;
use crate::grid::{Grid, Report, State, WindowPlanes};
use crate::plan::{Folded, PassSpec, ScanContext};
use crate::program::statistics::Statistics;
use crate::source::crs::CommonCrs;
use crate::source::points::{Cloud, Column, Points, Size, Skipped, SourceStats, admit_crs, expect_alike};
use crate::util::error::{Error, ErrorKind, Result};

/// Folds points as they arrive, and gives the grid so far whenever it is asked. The planes stay on the device.
///
/// ```
/// # use gridfold::{Accumulator, Columns, Job, Session};
/// let job = Job::cell(1.0).bounds([0.0, 0.0, 2.0, 1.0]).stat("count")?;
/// let mut counts = Accumulator::new(Session::cpu(), &job)?;
/// counts.push(&Columns::xyz(&[0.5], &[0.5], &[7.0])?)?;
/// counts.push(&Columns::xyz(&[0.5, 1.5], &[0.5, 0.5], &[8.0, 9.0])?)?;
/// assert_eq!(counts.snapshot()?.band("count")?, ndarray::array![[2.0, 1.0]]);
/// # Ok::<(), gridfold::Error>(())
/// ```
pub struct Accumulator {
    /// From the first batch on.
    open: Option<Open>,
    session: Session,
    job: Job,
    /// Whether a batch was left half folded.
    spoilt: bool,
    started: Instant,
}

struct Open {
    schema: Vec<Column>,
    crs: CommonCrs,
    batches: u64,
    spec: PassSpec,
    statistics: Statistics,
    planned: Planned,
    folding: Folding,
    points: u64,
    skipped: Skipped,
}

impl Accumulator {
    /// The job must have bounds, and its grid must fit in the session's memory at once.
    pub fn new(session: Session, job: &Job) -> Result<Self> {
        job.axis_names().and(job.expect_no_ground("an accumulator"))?;
        if job.spec.bounds.is_none() {
            return Err(Error::usage("an accumulator needs bounds")
                .because("it cannot see the points to come")
                .help("give the job bounds"));
        }
        Ok(Self { open: None, session, job: job.clone(), spoilt: false, started: Instant::now() })
    }

    /// Folds more points. They must have the columns of the first batch, and their indexes follow on from the last.
    pub fn push(&mut self, points: &dyn Points) -> Result<()> {
        self.expect_sound()?;
        let open = match &mut self.open {
            Some(open) => open,
            none => none.insert(Open::new(&mut self.session, &self.job, points)?),
        };
        expect_alike(&open.schema, &schema_of(points), &open.spec.program.request(0).columns)
            .and_then(|()| admit_crs(&mut open.crs, open.batches, points.stats().crs.as_ref()))
            .map_err(|error| error.under("cannot use this batch"))?;
        open.batches += 1;
        let watch = self.job.watcher(1, points.stats().size.about());
        let read = std::sync::atomic::AtomicU64::new(0);
        let advance = |count| watch(count).map(|()| _ = read.fetch_add(count, std::sync::atomic::Ordering::Relaxed));
        let scan = ScanContext {
            cloud: points,
            first_index: self.job.first_index + open.points,
            advance: &advance,
            timeline: self.job.timeline.as_ref(),
        };
        self.spoilt = true;
        open.folding.feed(&mut self.session, &open.spec, &scan)?;
        self.spoilt = false;
        open.points += read.into_inner();
        open.skipped.add_from_inputs(&points.skipped());
        Ok(())
    }

    /// The grid of all the points so far. There must have been a batch, even an empty one, to give the columns.
    pub fn snapshot(&mut self) -> Result<Grid> {
        self.expect_sound()?;
        let open = self
            .open
            .as_mut()
            .ok_or_else(|| Error::usage("the accumulator has had no batch").help("push one first"))?;
        let Folded { planes, counters } = open.folding.snapshot(&mut self.session, &open.spec)?;
        let plan = &open.planned.plan;
        let geometry = &open.planned.plan.geometry;
        let piece = WindowPlanes { window: Window::whole(&geometry.shape()), planes, cells: open.spec.dense() };
        let mut state = State::new(vec![piece], open.statistics.clone(), geometry.clone(), &[], self.job.fill)?;
        state.placement = placement(&open.spec.program, geometry, &counters, self.job.first_index);
        let mut report = Report::new(counters, geometry, plan, 1, self.started, open.statistics.notes.clone());
        report.add_skipped(open.skipped.clone());
        Ok(Grid::new(state, open.crs.crs().cloned(), report, self.session.settings.threads()))
    }

    /// The session, as it is now.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Frees the planes, and gives the session back.
    pub fn into_session(self) -> Session {
        self.session
    }

    fn expect_sound(&self) -> Result<()> {
        match self.spoilt {
            true => Err(Error::usage("an earlier batch failed midway, so the grid holds an unknown part of it")
                .help("start a new accumulator")),
            false => Ok(()),
        }
    }
}

impl Open {
    fn new(session: &mut Session, job: &Job, first: &dyn Cloud) -> Result<Self> {
        let schema = schema_of(first);
        let stats = SourceStats { size: Size::Unknown, once: true, ..first.stats() };
        let (program, statistics) = job.compile(schema.clone(), &stats, &|_| None)?;
        let geometry = job.spec.bounded(&program.axis_columns()).expect("`Accumulator::new` asked for bounds");
        let planned = session.plan_grid(&program, &geometry, &stats)?;
        let extent = planned.storage.extent(&Window::whole(&geometry.shape()));
        let fitted =
            planned.budget.fit(&program, &extent, &stats).map_err(Error::from).and_then(|fitted| {
                match planned.storage.passes() {
                    1 => Ok(fitted),
                    _ => Err(Error::new(ErrorKind::Memory, "it has too many cells")),
                }
            });
        let fitted = fitted.map_err(|error| error.under("an accumulator's grid must fit in memory at once"))?;
        let spec = PassSpec::new(&program, &geometry, &extent, job.tracks_range(&program, &geometry))?;
        Ok(Self {
            folding: Folding::new(session, &spec, &fitted)?,
            schema,
            crs: CommonCrs::default(),
            batches: 0,
            spec,
            statistics,
            planned,
            points: 0,
            skipped: Skipped::default(),
        })
    }
}

fn schema_of(batch: &dyn Cloud) -> Vec<Column> {
    batch.schema().into_iter().map(Column::with_any_offset).collect()
}
