//! The ground filter's job, from the dictionary that `gridfold._ground` makes.

use std::path::PathBuf;

use gridfold::{Files, GroundFilter, Job, Points, Session};
use pyo3::prelude::*;

use crate::background::Control;
use crate::rasters::RasterOptions;
use crate::reports;
use crate::timeline::{TimelineFile, report_of};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct GroundSpec {
    ground_cell: Option<f64>,
    window: Option<f64>,
    slope: Option<f64>,
    threshold: Option<f64>,
    outputs: Vec<PathBuf>,
    scales: Option<[f64; 3]>,
    rasters: RasterOptions,
    timeline: Option<PathBuf>,
    dry_run: bool,
}

pub struct Classified {
    /// Empty unless the job has no outputs.
    pub classes: Vec<u8>,
    /// The report as JSON, or for a dry run the plan.
    pub account: String,
    pub notes: Vec<String>,
}

impl GroundSpec {
    pub fn run(
        self,
        session: &mut Session,
        job: Job,
        points: &dyn Points,
        inputs: Option<&Files>,
        control: &Control,
    ) -> gridfold::Result<Classified> {
        let filter = self.ground_cell.into_iter().fold(GroundFilter::new(), GroundFilter::cell);
        let filter = self.window.into_iter().fold(filter, GroundFilter::window);
        let filter = self.slope.into_iter().fold(filter, GroundFilter::slope);
        let filter = self.threshold.into_iter().fold(filter, GroundFilter::threshold);
        let timeline = TimelineFile::new(self.timeline);
        let job = timeline.attach(control.apply(job), Job::timeline);
        let outputs = self.rasters.apply(control.outputs(&self.outputs, self.scales)?)?;
        let outputs = timeline.add_to(outputs, inputs)?;

        if self.dry_run {
            let plan = session.plan_ground(&job, &filter, points, outputs)?;
            return Ok(Classified { classes: Vec::new(), account: reports::plan(&plan), notes: Vec::new() });
        }
        if self.outputs.is_empty() {
            let classes = session.ground_classes(&job, &filter, points)?;
            outputs.write_report(report_of(session))?;
            return Ok(Classified { classes, account: reports::json(report_of(session)), notes: Vec::new() });
        }
        let written = session.write_ground(&job, &filter, points, outputs)?;
        Ok(Classified { classes: Vec::new(), account: reports::json(&written.report), notes: written.notes })
    }
}
