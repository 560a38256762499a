//! Writes the points that pass a filter, with some of their columns set.

use super::{Job, Session, Written};
use crate::engine::JobSpec;
use crate::output::Outputs;
use crate::plan::Plan;
use crate::program::expr::{Named, parse_expression};
use crate::source::points::Points;
use crate::util::error::{Error, Result};

impl Job {
    /// A job with no cells, for [`Session::write_points`]. Its [`bounds`](Self::bounds) are of `x` and `y`, or of `z`
    /// too, and are exact: the low ends are in, and the high ends are out.
    pub fn points() -> Self {
        Self { spec: JobSpec::for_points() }
    }

    /// Replaces a column of the points that are written, or adds one. Every expression reads the old values.
    ///
    /// The value is rounded to its field's step, and one that the field cannot hold is an error. A point whose new
    /// `x`, `y` or `z` is NaN is left out, and counted as invalid.
    pub fn set(mut self, name: &str, expression: &str) -> Result<Self> {
        if name.trim().is_empty() || name.contains(char::is_control) {
            return Err(Error::usage("a column that is set needs a name").help("write --set NAME=EXPR"));
        }
        let syntax = parse_expression(expression).map_err(|error| error.under(format!("cannot set `{name}`")))?;
        self.spec.sets.push(Named { name: name.trim().into(), syntax });
        Ok(self)
    }
}

impl Session {
    /// Writes the points that pass the job's filter and bounds, in their order, as `.las`, `.laz`, `.ply`, `.csv`,
    /// `.parquet` or `.npy`. They stream through, so memory does not grow with their number.
    ///
    /// ```
    /// # use gridfold::{Job, Outputs, Session, Synthetic};
    /// # let folder = tempfile::tempdir().unwrap();
    /// let job = Job::points().filter("index < 100")?.set("z", "z * 0.3048")?;
    /// let outputs = Outputs::new([folder.path().join("metres.las")])?;
    /// let written = Session::auto().write_points(&job, &Synthetic::new(1000), &outputs)?;
    /// assert_eq!(written.report.kept, Some(100));
    /// # Ok::<(), gridfold::Error>(())
    /// ```
    pub fn write_points(&mut self, job: &Job, points: &dyn Points, outputs: &Outputs) -> Result<Written> {
        outputs.add_remote_needs(self.devices.remote_needs(&job.spec)).meet(points, |points| {
            self.reporting(|devices| {
                job.spec.expect_no_cells()?;
                let (report, notes) = outputs.draft_points(devices, &job.spec, points)?.publish()?;
                Ok((report.clone(), Written { report, bands: Vec::new(), crs: points.stats().crs, notes }))
            })
        })
    }

    /// What [`write_points`](Self::write_points) would do and take. It reads only headers.
    pub fn plan_points(&mut self, job: &Job, points: &dyn Points, outputs: &Outputs) -> Result<Plan> {
        outputs.add_remote_needs(self.devices.remote_needs(&job.spec)).meet(points, |points| {
            job.spec.expect_no_cells()?;
            outputs.plan_points(&mut self.devices, &job.spec, points)
        })
    }
}
