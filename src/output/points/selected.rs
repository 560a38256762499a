//! Runs a job that filters points and sets their columns, and writes its outputs.

use std::cell::Cell;

use super::Padded;
use super::group::Groups;
use super::reader::{Kept, PointReader};
use crate::engine::points::{PointsPlan, Selection};
use crate::engine::{Attempts, Devices, JobSpec, expect_polygons_to_overlap};
use crate::grid::Report;
use crate::output::Outputs;
use crate::plan::Plan;
use crate::source::points::Points;
use crate::util::atomic_file::Draft;
use crate::util::error::Result;
use crate::util::file_sets::MadeFolders;

/// Files of points that are whole, and not yet in place. Dropping this deletes them.
pub(crate) struct PointDrafts<'a> {
    /// The account of the job, which is also what `--report` will hold.
    pub report: Report,
    /// What a user should know of the files.
    pub notes: Vec<String>,
    outputs: &'a Outputs,
    drafts: Vec<Draft<'static>>,
    /// It comes after the drafts, so that the folders are empty by the time it is dropped.
    _folders: MadeFolders,
}

impl PointDrafts<'_> {
    /// Puts the files in place, together with the job's report and timeline. Returns the report and the notes.
    pub(crate) fn publish(self) -> Result<(Report, Vec<String>)> {
        self.outputs.publish_points(self.drafts, &self.report)?;
        Ok((self.report, self.notes))
    }

    /// The same, together with other files, and with a report that is of those too.
    pub(crate) fn publish_with(self, others: Vec<Draft<'_>>, report: &Report) -> Result<()> {
        self.outputs.publish_points(self.drafts.into_iter().chain(others).collect(), report)
    }
}

impl Outputs {
    /// Writes the points that the job keeps. Only its filters, bounds, derivations and sets are used.
    pub(crate) fn draft_points(
        &self,
        devices: &mut Devices,
        job: &JobSpec,
        points: &dyn Points,
    ) -> Result<PointDrafts<'_>> {
        let mut selection = Selection::new(job, points)?;
        let padded = Padded::new(self, points, &selection.program().stored_places());
        let mut groups = Groups::new(self, &padded, &selection.sets)?;
        let mut scan = selection.scan(job, padded.cloud());
        if scan.stats().once && groups.passes(&selection, &scan) > 1 {
            scan.spool_columns((0..points.schema().len()).collect())?;
        }
        let attempts = if groups.has_stream() { Attempts::One } else { Attempts::Several };
        loop {
            let bad_files = scan.skipped().bad_files.len();
            scan.skipping_bad_files(|| selection.fetch_rasters(devices, &scan, attempts))?;
            if scan.skipped().bad_files.len() > bad_files {
                groups.replace(Groups::new(self, &padded, &selection.sets)?);
            }
            let mut plan = PointsPlan::new(devices, &selection, &scan, groups.needs(), groups.records_for_gpu(&scan))?;
            if padded.settle_text(&scan, plan.host)? {
                groups.replace(Groups::new(self, &padded, &selection.sets)?);
                plan = PointsPlan::new(devices, &selection, &scan, groups.needs(), groups.records_for_gpu(&scan))?;
            }
            let kept = Kept::Selected(&selection);
            let gpu = plan.gpu.as_ref();
            let reader = PointReader { scan: &scan, kept, sets: &selection.sets, plan: plan.host, gpu };
            // What has gone to a stream cannot be taken back, so bad files must be found first.
            if groups.has_stream() && points.skips_bad_files() {
                scan.skipping_bad_files(|| groups.read_without_writing(reader))?;
                groups.replace(Groups::new(self, &padded, &selection.sets)?);
            }
            let counters = Cell::new(None);
            selection.take_counters();
            reader.take_encoded_on_gpu();
            // Every output counts the same points.
            let written =
                groups.write(reader, &self.cancel, |of_output| counters.set(counters.get().or(Some(of_output))));
            match written {
                Ok((drafts, notes)) => {
                    let mut report = plan.report(&selection, &scan, counters.get().unwrap_or_default());
                    expect_polygons_to_overlap(devices, &scan, selection.program(), report.points.used)?;
                    report.add_encoded(groups.laz_outputs(), reader.take_encoded_on_gpu());
                    return Ok(PointDrafts { report, notes, outputs: self, drafts, _folders: groups.folders });
                }
                Err(error)
                    if !groups.has_stream() && (points.set_aside_failures() || scan.stops_believing_boxes(&error)) =>
                {
                    groups.replace(Groups::new(self, &padded, &selection.sets)?);
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// What [`draft_points`](Self::draft_points) would do and take.
    pub(crate) fn plan_points(&self, devices: &mut Devices, job: &JobSpec, points: &dyn Points) -> Result<Plan> {
        let mut selection = Selection::new(job, points)?;
        let padded = Padded::new(self, points, &selection.program().stored_places());
        let groups = Groups::new(self, &padded, &selection.sets)?;
        let scan = selection.scan(job, padded.cloud());
        scan.skipping_bad_files(|| selection.fetch_rasters(devices, &scan, Attempts::None))?;
        let plan = PointsPlan::new(devices, &selection, &scan, groups.needs(), groups.records_for_gpu(&scan))?;
        let to_find_text = u32::from(padded.text().is_some_and(|text| text.needs_a_pass()));
        Ok(plan.describe(&selection, &scan, to_find_text + groups.passes(&selection, &scan)))
    }
}
