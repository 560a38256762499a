//! A grid that takes its points batch by batch.

use std::time::Instant;

use super::backend::Planned;
use super::folding::Folding;
use super::merging::placement;
use super::{Job, Session};
use crate::crs::CommonCrs;
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Window;
use crate::grid::{Grid, Piece, Report, State};
use crate::plan::{Feeding, Folded, Task};
use crate::points::{Cloud, Column, Facts, Points, Size, Skipped, admit_crs, expect_alike};
use crate::stats::Statistics;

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
    task: Task,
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
        expect_alike(&open.schema, &schema_of(points), &open.task.program.request(0).columns)
            .and_then(|()| admit_crs(&mut open.crs, open.batches, points.facts().crs.as_ref()))
            .map_err(|error| error.under("cannot use this batch"))?;
        open.batches += 1;
        let (watch, read) = (self.job.watcher(1, points.facts().size.about()), std::sync::atomic::AtomicU64::new(0));
        let advance = |count| watch(count).map(|()| _ = read.fetch_add(count, std::sync::atomic::Ordering::Relaxed));
        let feeding = Feeding {
            cloud: points,
            first_index: self.job.first_index + open.points,
            advance: &advance,
            timeline: self.job.timeline.as_ref(),
        };
        self.spoilt = true;
        open.folding.feed(&mut self.session, &open.task, &feeding)?;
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
        let Folded { planes, tally } = open.folding.snapshot(&mut self.session, &open.task)?;
        let (plan, geometry) = (&open.planned.plan, &open.planned.plan.geometry);
        let piece = Piece { window: Window::whole(&geometry.shape()), planes, cells: open.task.dense() };
        let mut state = State::new(vec![piece], open.statistics.clone(), geometry.clone(), &[], self.job.fill)?;
        state.placement = placement(&open.task.program, geometry, &tally, self.job.first_index);
        let mut report = Report::new(tally, geometry, plan, 1, self.started, open.statistics.notes.clone());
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
        let (schema, facts) = (schema_of(first), Facts { size: Size::Unknown, once: true, ..first.facts() });
        let (program, statistics) = job.compile(schema.clone(), &facts, &|_| None)?;
        let geometry = job.spec.bounded(&program.axis_columns()).expect("`Accumulator::new` asked for bounds");
        let planned = session.plan_grid(&program, &geometry, &facts)?;
        let extent = planned.storage.extent(&Window::whole(&geometry.shape()));
        let fitted = planned.site.fit(&program, &extent, &facts).map_err(Error::from).and_then(|fitted| match planned
            .storage
            .passes()
        {
            1 => Ok(fitted),
            _ => Err(Error::new(ErrorKind::Memory, "it has too many cells")),
        });
        let fitted = fitted.map_err(|error| error.under("an accumulator's grid must fit in memory at once"))?;
        let task = Task::new(&program, &geometry, &extent, job.tracks_range(&program, &geometry))?;
        Ok(Self {
            folding: Folding::new(session, &task, &fitted)?,
            schema,
            crs: CommonCrs::default(),
            batches: 0,
            task,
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
