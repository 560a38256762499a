//! Tells the ground from what stands on it.

use std::sync::Arc;

use super::writing::NO_VALUE;
use super::{Job, Session, Written};
use crate::engine::map::{MapSpec, Rule};
use crate::engine::{JobSpec, Scan};
use crate::grid::Report;
use crate::output::Outputs;
use crate::plan::Plan;
use crate::program::expr::parse_expression;
use crate::source::points::{Points, Results};
use crate::terrain::GroundFilter;
use crate::terrain::classify::{CLASS, Classifier, Products, has_cells, points_job, terrain_job};
use crate::util::atomic_file::Draft;
use crate::util::error::{Error, Result};
use crate::util::monitor::Progress;

const EMPTY_MODEL: &str = "the terrain model has no value in any cell; it needs ground points that are within 200 cells of each \
    other, so try a larger --cell";

/// A job of the ground filter whose outputs have been checked.
struct Checked<'a> {
    classifier: Classifier<'a>,
    products: Products,
    /// These have the report and the timeline too.
    of_points: &'a Outputs,
    of_terrain_model: &'a Outputs,
    /// How many passes the points take to write.
    writing_passes: u32,
    note: Option<String>,
}

struct SplitOutputs {
    of_points: Outputs,
    of_terrain_model: Outputs,
}

impl SplitOutputs {
    fn new(mut outputs: Outputs) -> Result<Self> {
        Ok(Self { of_points: outputs.split_off_points()?, of_terrain_model: outputs })
    }
}

impl Session {
    /// Finds the ground, and writes the points with their new classes, a terrain model, or both.
    ///
    /// Outputs in a format of points get every point, with the class that [`ground_classes`](Self::ground_classes) gives
    /// it. The others get the band `dtm`, which is the TIN of the ground on the job's cells. A job with no terrain model
    /// begins with [`Job::points`]. Bounds and a clip limit what is written, and change no class. A clipped terrain
    /// model is of the points inside.
    ///
    /// ```
    /// # use gridfold::{GroundFilter, Job, Outputs, Session, Synthetic};
    /// # let folder = tempfile::tempdir().unwrap();
    /// let outputs = Outputs::new(["classified.las", "dtm.tif"].map(|name| folder.path().join(name)))?;
    /// let filter = GroundFilter::new().cell(8.0);
    /// let written = Session::auto().write_ground(&Job::cell(20.0), &filter, &Synthetic::new(20_000), outputs)?;
    /// assert_eq!(written.bands, ["dtm"]);
    /// # Ok::<(), gridfold::Error>(())
    /// ```
    pub fn write_ground(
        &mut self,
        job: &Job,
        filter: &GroundFilter,
        points: &dyn Points,
        outputs: Outputs,
    ) -> Result<Written> {
        let needs = outputs.add_remote_needs(self.devices.remote_needs(&job.spec));
        let written = SplitOutputs::new(outputs).and_then(|outputs| {
            needs.meet(points, |points| {
                let checked = self.check_ground(job, filter, points, &outputs)?;
                self.write_checked(&checked, points)
            })
        });
        // The session's last report is of the whole job, and not of a step.
        self.reporting(|_| written.map(|written| (written.report.clone(), written)))
    }

    /// What [`write_ground`](Self::write_ground) would take to find the lowest points, and its passes in all.
    pub fn plan_ground(
        &mut self,
        job: &Job,
        filter: &GroundFilter,
        points: &dyn Points,
        outputs: Outputs,
    ) -> Result<Plan> {
        let needs = outputs.add_remote_needs(self.devices.remote_needs(&job.spec));
        let outputs = SplitOutputs::new(outputs)?;
        needs.meet(points, |points| {
            let checked = self.check_ground(job, filter, points, &outputs)?;
            let mut plan = checked.classifier.plan(&mut self.devices)?;
            plan.passes += checked.writing_passes + u32::from(checked.products.terrain_model);
            plan.notes.extend(checked.note);
            Ok(plan)
        })
    }

    /// Each point's new class, in input order: 2 for ground, 1 for a former 2 that is not, and else the class that it
    /// had, or 1 if it had none.
    ///
    /// The job begins with [`Job::points`]. Its filters say which points may be ground, and leave none out.
    ///
    /// ```
    /// # use gridfold::{Columns, GroundFilter, Job, Session};
    /// let (x, y): (Vec<_>, Vec<_>) = (0..400).map(|at| (f64::from(at % 20), f64::from(at / 20))).unzip();
    /// let mut z = vec![50.0; 400];
    /// z[210] = 58.0;
    /// let points = Columns::xyz(&x, &y, &z)?;
    /// let classes = Session::auto().ground_classes(&Job::points(), &GroundFilter::new(), &points)?;
    /// assert_eq!(classes[209..212], [2, 1, 2]);
    /// # Ok::<(), gridfold::Error>(())
    /// ```
    pub fn ground_classes(&mut self, job: &Job, filter: &GroundFilter, points: &dyn Points) -> Result<Vec<u8>> {
        self.devices.remote_needs(&job.spec).meet(points, |points| {
            self.reporting(|devices| {
                let job = &job.spec;
                job.expect_only_cells("the ground filter")?;
                if has_cells(job) || job.cells.bounds.is_some() || job.derived.clip.is_some() || !job.sets.is_empty() {
                    return Err(Error::usage(
                        "cells, bounds and a clip are for the ground filter's outputs, and it has none",
                    )
                    .help("name an output, or leave them out; the filter's own cells are --ground-cell"));
                }
                let (job, first) = Classifier::new(filter, job, None, points)?.run(devices)?;
                let job = after(job, first.passes);
                let map = MapSpec { rule: Rule::Expressions(vec![parse_expression(CLASS)?]), derived: job.derived };
                let mut scan = Scan::new(points, &job.monitor);
                scan.first_index = job.first_index;
                let mut classes = vec![0; first.points.read as usize];
                let mut report = map.run(devices, &scan, &Results::new(&mut classes, 1)?)?;
                classes.truncate(report.points.read as usize);
                add_costs(&mut report, &first);
                Ok((report, classes))
            })
        })
    }

    fn check_ground<'a>(
        &mut self,
        job: &Job,
        filter: &GroundFilter,
        points: &'a dyn Points,
        SplitOutputs { of_points, of_terrain_model: outputs }: &'a SplitOutputs,
    ) -> Result<Checked<'a>> {
        let job = &job.spec;
        let products = Products { points: of_points.has_results(), terrain_model: outputs.has_results() };
        products.expect_to_suit(job)?;
        let classifier = Classifier::new(filter, job, products.bounds(job), points)?;
        let unclassified = classifier.job_with_no_ground()?;
        let writing = of_points.plan_points(&mut self.devices, &points_job(&unclassified)?, points)?;
        if products.terrain_model {
            outputs.checking(&terrain_job(&unclassified)?)?;
        }
        let writing_passes = if products.points { writing.passes } else { 0 };
        Ok(Checked {
            classifier,
            products,
            of_points,
            of_terrain_model: outputs,
            writing_passes,
            note: products.note(job),
        })
    }

    /// All the files wait beside their places until the last is written.
    fn write_checked(&mut self, checked: &Checked<'_>, points: &dyn Points) -> Result<Written> {
        let mut bad_files = 0;
        let (classified, report, drafts) = loop {
            let (classified, first) = checked.classifier.run(&mut self.devices)?;
            if !checked.products.points {
                break (classified, first, None);
            }
            let job = after(points_job(&classified)?, first.passes);
            let mut drafts = checked.of_points.draft_points(&mut self.devices, &job, points)?;
            // Writing reads every column, so it can find a bad file whose points have already shaped the surface.
            let known = bad_files.max(first.skipped.bad_files.len());
            bad_files = drafts.report.skipped.bad_files.len();
            if bad_files <= known || checked.of_points.has_stream() {
                add_costs(&mut drafts.report, &first);
                break (classified, drafts.report.clone(), Some(drafts));
            }
        };
        let mut written = Written { report, bands: Vec::new(), crs: points.stats().crs, notes: Vec::new() };
        written.notes.extend(drafts.iter().flat_map(|drafts| drafts.notes.clone()));
        written.report.notes.extend(checked.note.clone());
        let publish = |rasters: Vec<Draft<'_>>, report: &Report| match drafts {
            Some(drafts) => drafts.publish_with(rasters, report),
            None => checked.of_points.publish_points(rasters, report),
        };
        if !checked.products.terrain_model {
            return publish(Vec::new(), &written.report).map(|()| written);
        }

        let job = Job { spec: after(terrain_job(&classified)?, written.report.passes) };
        let in_all = |last: &Report| {
            let mut report = Report { kept: written.report.kept, encoded: written.report.encoded, ..last.clone() };
            add_costs(&mut report, &written.report);
            report
        };
        let publish = |rasters: Vec<Draft<'_>>, last: &Report| publish(rasters, &in_all(last));
        let last = self.write_job_then(&job, points, checked.of_terrain_model, false, publish)?;
        let notes =
            last.notes.iter().map(|note| if note.contains(NO_VALUE) { EMPTY_MODEL.into() } else { note.clone() });
        Ok(Written { report: in_all(&last.report), notes: notes.chain(written.notes.clone()).collect(), ..last })
    }
}

/// The same job, whose progress numbers its passes on from these.
fn after(mut job: JobSpec, passes: u32) -> JobSpec {
    if let Some(watch) = job.monitor.progress.take() {
        job.monitor.progress = Some(Arc::new(move |now| watch(Progress { pass: passes + now.pass, ..now })));
    }
    job
}

/// Adds what an earlier job took to the account of a later one.
fn add_costs(report: &mut Report, earlier: &Report) {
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
