//! Tells the ground from what stands on it.

use std::sync::Arc;

use super::{Job, Session};
use crate::engine::map::{MapSpec, Rule};
use crate::engine::{JobSpec, Scan};
use crate::grid::Report;
use crate::program::expr::parse_expression;
use crate::source::points::{Points, Results};
use crate::terrain::GroundFilter;
use crate::terrain::classify::{CLASS, Classifier};
use crate::util::error::{Error, Result};
use crate::util::monitor::Progress;

impl Session {
    /// Each point's new class, in input order: 2 for ground, 1 for a former 2 that is not, and else the class that it
    /// had, or 1 if it had none.
    ///
    /// The job gives any derived columns, and its filters say which points may be ground.
    ///
    /// ```
    /// # use gridfold::{Columns, GroundFilter, Job, Session};
    /// let (x, y): (Vec<_>, Vec<_>) = (0..400).map(|at| (f64::from(at % 20), f64::from(at / 20))).unzip();
    /// let mut z = vec![50.0; 400];
    /// z[210] = 58.0;
    /// let points = Columns::xyz(&x, &y, &z)?;
    /// let classes = Session::auto().ground_classes(&Job::cell(1.0), &GroundFilter::new(), &points)?;
    /// assert_eq!(classes[209..212], [2, 1, 2]);
    /// # Ok::<(), gridfold::Error>(())
    /// ```
    pub fn ground_classes(&mut self, job: &Job, filter: &GroundFilter, points: &dyn Points) -> Result<Vec<u8>> {
        self.reporting(|devices| {
            expect_to_be_read_again(points)?;
            let (mut job, first) = Classifier::new(filter, &job.spec, None, points)?.run(devices)?;
            count_passes_after(&mut job, &first);
            let map = MapSpec { rule: Rule::Expressions(vec![parse_expression(CLASS)?]), derived: job.derived };
            let mut scan = Scan::new(points, &job.monitor);
            scan.first_index = job.first_index;
            let mut classes = vec![0; first.points.read as usize];
            let mut report = map.run(devices, &scan, &Results::new(&mut classes, 1)?)?;
            classes.truncate(report.points.read as usize);
            add_earlier(&mut report, &first);
            Ok((report, classes))
        })
    }
}

fn expect_to_be_read_again(points: &dyn Points) -> Result<()> {
    match points.stats().once {
        false => Ok(()),
        true => Err(Error::usage("these points can be read only once, and the ground filter reads them twice")
            .help("give it arrays or files")),
    }
}

/// Makes a job's progress number its passes on from those of an earlier job.
fn count_passes_after(job: &mut JobSpec, earlier: &Report) {
    let passes = earlier.passes;
    if let Some(watch) = job.monitor.progress.take() {
        job.monitor.progress = Some(Arc::new(move |now| watch(Progress { pass: passes + now.pass, ..now })));
    }
}

/// Adds what an earlier job took to the account of a later one.
fn add_earlier(report: &mut Report, earlier: &Report) {
    report.passes += earlier.passes;
    report.read_in_passes += earlier.read_in_passes;
    report.seconds += earlier.seconds;
    let memory = &mut report.memory;
    memory.device_bytes = memory.device_bytes.max(earlier.memory.device_bytes);
    memory.pinned_bytes = memory.pinned_bytes.max(earlier.memory.pinned_bytes);
    memory.host_bytes = memory.host_bytes.max(earlier.memory.host_bytes);
    report.notes.retain(|note| !earlier.notes.contains(note));
    report.notes.splice(..0, earlier.notes.iter().cloned());
}
