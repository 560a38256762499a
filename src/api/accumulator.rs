//! A grid that takes its points batch by batch.

use std::time::Instant;

use super::{Job, Session};
use crate::engine::accumulate::Accumulation;
use crate::engine::{Goal, GridRun, JobSpec, Scan};
use crate::grid::Grid;
use crate::source::formats::Files;
use crate::source::points::Points;
use crate::util::error::{Error, Result};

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
    /// `None` until the first batch gives the columns.
    planes: Option<Accumulation>,
    session: Session,
    job: JobSpec,
    started: Instant,
}

impl Accumulator {
    /// The job must have bounds, and its grid must fit in the session's memory at once.
    pub fn new(session: Session, job: &Job) -> Result<Self> {
        job.axis_names()?;
        job.spec.expect_no_checkpoint("an accumulator")?;
        if job.spec.cells.bounds.is_none() {
            return Err(Error::usage("an accumulator needs bounds")
                .because("it cannot see the points to come")
                .help("give the job bounds"));
        }
        Ok(Self { planes: None, session, job: job.spec.clone(), started: Instant::now() })
    }

    /// Folds more points. They must have the columns of the first batch, and their indexes follow on from the last.
    ///
    /// Files that may be [skipped](crate::ReadOptions::skip_bad) are read twice, since no point can be taken back.
    pub fn push(&mut self, points: &dyn Points) -> Result<()> {
        self.push_with(points, &[])
    }

    /// Like [`push`](Self::push), with other values of some of the kernel's parameters, such as a sensor's pose.
    ///
    /// They hold for these points alone, and need no recompile. Bands are computed with the job's own values.
    pub fn push_with(&mut self, points: &dyn Points, params: &[(&str, f64)]) -> Result<()> {
        let devices = &mut self.session.devices;
        devices.remote_needs(&self.job).meet(points, |points| {
            // A push cannot be begun again, so a plan first finds which of a list's tiles it reaches.
            if let Some(files) = Files::of(points).filter(|files| files.has_unopened_tiles()) {
                GridRun::plan(devices, &self.job, Scan::new(points, &self.job.monitor), Goal::Grid)?;
                files.expect_reached_tiles_open()?;
            }
            let planes = match &mut self.planes {
                Some(planes) => planes,
                none => none.insert(Accumulation::new(devices, &self.job, points)?),
            };
            planes.push(devices, &self.job, points, params)
        })
    }

    /// Empties the grid, and counts indexes from the start again. It frees nothing, and the columns stay as they were.
    pub fn clear(&mut self) -> Result<()> {
        self.started = Instant::now();
        self.planes.as_mut().map_or(Ok(()), |planes| planes.clear(&self.job))
    }

    /// The grid of all the points so far. There must have been a batch, even an empty one, to give the columns.
    pub fn snapshot(&mut self) -> Result<Grid> {
        let Some(planes) = &mut self.planes else {
            return Err(Error::usage("the accumulator has had no batch").help("push one first"));
        };
        planes.snapshot(&self.job, self.started, self.session.devices.settings.threads())
    }

    /// The session, as it is now.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Frees the planes, and gives the session back.
    pub fn into_session(self) -> Session {
        self.session
    }
}
