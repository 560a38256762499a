//! Runs a job and writes its outputs, with no grid in between where none is needed.

use super::{Job, Session};
use crate::engine::raster::{Rastered, fold_into_raster};
use crate::engine::{Goal, GridRun, Scan};
use crate::grid::{Grid, Report};
use crate::output::Outputs;
use crate::plan::Plan;
use crate::source::crs::Crs;
use crate::source::points::Points;
use crate::util::atomic_file::Draft;
use crate::util::error::Result;

/// The account of a job whose outputs are written.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Written {
    /// What became of the points, and what the run took.
    pub report: Report,
    /// The bands' names, in the order of their statistics.
    pub bands: Vec<String>,
    /// The coordinate reference system of `x` and `y`, if the input had one and those are the axes.
    pub crs: Option<Crs>,
    /// What a user should know of the outputs, in sentences.
    pub notes: Vec<String>,
}

impl Session {
    /// Folds the points and writes the outputs. The files are those that [`run`](Self::run) and [`Outputs::write`] give.
    ///
    /// A GeoTIFF that is the only result is finished on the job's device, and written as each window is folded. So the
    /// host holds only a few tiles of it.
    ///
    /// ```
    /// # use gridfold::{Job, Outputs, Session, Synthetic};
    /// # let folder = tempfile::tempdir().unwrap();
    /// let outputs = Outputs::new([folder.path().join("surface.tif")])?;
    /// let written = Session::auto().run_and_write(&Job::cell(10.0), &Synthetic::new(100_000), &outputs)?;
    /// assert_eq!(written.report.points.used, 100_000);
    /// # Ok::<(), gridfold::Error>(())
    /// ```
    pub fn run_and_write(&mut self, job: &Job, points: &dyn Points, outputs: &Outputs) -> Result<Written> {
        self.write_job(job, points, outputs, false)
    }

    /// What [`run_and_write`](Self::run_and_write) would do and take.
    pub fn plan_writing(&mut self, job: &Job, points: &dyn Points, outputs: &Outputs) -> Result<Plan> {
        self.devices.remote_needs(&job.spec).meet(points, |points| {
            let job = outputs.checking(&job.spec)?;
            let goal = if outputs.streamed().is_some() { Goal::Raster } else { Goal::Grid };
            GridRun::plan(&mut self.devices, &job, Scan::new(points, &job.monitor), goal)
        })
    }

    /// With `releases`, the session gives its memory back as soon as it can.
    pub(crate) fn write_job(
        &mut self,
        job: &Job,
        points: &dyn Points,
        outputs: &Outputs,
        releases: bool,
    ) -> Result<Written> {
        self.devices.remote_needs(&job.spec).meet(points, |points| {
            self.write_job_then(job, points, outputs, releases, |drafts, _| Draft::publish_together(drafts))
        })
    }

    /// `publish` is given the whole files and the job's report, and puts the files in place.
    pub(super) fn write_job_then(
        &mut self,
        job: &Job,
        points: &dyn Points,
        outputs: &Outputs,
        releases: bool,
        publish: impl FnOnce(Vec<Draft<'_>>, &Report) -> Result<()>,
    ) -> Result<Written> {
        let job = outputs.checking(&job.spec)?;
        let mut streamed = outputs.streamed();
        let folded = self.reporting(|devices| {
            let scan = Scan::new(points, &job.monitor);
            let folded = match &mut streamed {
                Some(streamed) => fold_into_raster(devices, &job, scan, streamed)?,
                None => Rastered::Grid(GridRun::fold(devices, &job, scan)?.into()),
            };
            let report = match &folded {
                Rastered::Written { report, .. } => report,
                Rastered::Grid(grid) => grid.report(),
            };
            Ok((report.clone(), folded))
        })?;
        let write = || match folded {
            Rastered::Written { report, crs, bands } => {
                let empty_bands =
                    streamed.expect("it has the tiles").finish(&report, |drafts| publish(drafts, &report))?;
                let notes = notes(outputs.notes(), empty_bands.iter().filter(|_| report.points.used > 0));
                Ok(Written { report: *report, bands, crs, notes })
            }
            Rastered::Grid(grid) => {
                // It may hold the draft of an attempt that was given up.
                drop(streamed);
                let of_outputs = outputs.write_then(&grid, |drafts| publish(drafts, grid.report()))?;
                Ok(account_of(&grid, outputs, of_outputs))
            }
        };
        self.releasing_during(releases, write)?
    }
}

fn account_of(grid: &Grid, outputs: &Outputs, of_outputs: Vec<String>) -> Written {
    Written {
        report: grid.report().clone(),
        bands: grid.names().into_iter().map(String::from).collect(),
        crs: grid.crs().cloned(),
        notes: notes(of_outputs, grid.empty_bands(outputs.cancel_flag()).into_iter()),
    }
}

/// What a note says of a band that is all NaN.
pub(super) const NO_VALUE: &str = "has no value in any cell";

fn notes(mut notes: Vec<String>, empty_bands: impl Iterator<Item = impl std::fmt::Display>) -> Vec<String> {
    let note = |name| format!("`{name}` {NO_VALUE}; `--axes COLUMN --stat count` shows a column's values");
    notes.extend(empty_bands.map(note));
    notes
}
