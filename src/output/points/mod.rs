//! Writes points: those that thinning kept, or those that a job's filter passes.
//!
//! Each output becomes one or two [groups](group) of files, and each group is written by one pass.

mod files;
mod group;
mod kept_text;
mod las;
mod las_copy;
mod las_fields;
mod las_make;
mod las_on_gpu;
mod las_records;
mod las_scales;
mod las_sets;
#[cfg(feature = "laz")]
mod laz;
mod names;
mod reader;
mod selected;
mod set;
mod table;
mod tables;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub(super) use group::EXTENSIONS;
use group::Groups;
use kept_text::KeptText;
pub(super) use names::is_pattern;
use reader::{Kept, PointReader};

use super::{Content, Outputs};
use crate::engine::points::SetColumn;
use crate::engine::{GpuPicker, Scan};
use crate::grid::{Report, Thinned};
use crate::plan::WritingPlan;
use crate::source::formats::{Files, RemoteNeeds, WithGaps};
use crate::source::points::{Cloud, Points, find_column};
use crate::util::atomic_file::Draft;
use crate::util::error::{Error, Result};
use crate::util::monitor::Monitor;

impl Outputs {
    /// The size of a step of `x`, `y` and `z` in LAS, to which coordinates are rounded.
    ///
    /// The default is the finest of LAS inputs'. For other inputs it is 0.001, or 10⁻⁷ for degrees.
    #[must_use]
    pub fn scale(self, scale: f64) -> Self {
        self.scales([scale; 3])
    }

    /// Like [`scale`](Self::scale), with a step for each of `x`, `y` and `z`.
    #[must_use]
    pub fn scales(self, scales: [f64; 3]) -> Self {
        Self { scales: Some(scales), ..self }
    }

    /// Whether points keep their columns of text, from delimited files and Parquet. Every output must then be CSV or
    /// Parquet.
    #[must_use]
    pub fn keep_text(self, keep: bool) -> Self {
        Self { keeps_text: keep, ..self }
    }

    /// Fails unless each output is in a format of points, and these points can be written in it with nothing lost.
    /// It is for failing before the work; [`write_points`](Self::write_points) checks the same.
    pub fn accept_points(&self, points: &dyn Points) -> Result<()> {
        expect_second_read(points)?;
        // The job will say which of a list's tiles to open, and their columns are not known until then.
        if Files::of(points).is_some_and(Files::has_unopened_tiles) {
            return self.accept(EXTENSIONS).and_then(|()| group::expect_to_hold_text(self));
        }
        Groups::new(self, &Padded::new(self, points, &[]), &[]).map(drop)
    }

    /// Writes the kept points, in their order and with every attribute, as `.las`, `.laz`, `.ply`, `.csv`, `.parquet`
    /// or `.npy`. `points` must be those that were thinned. Returns notes that a user should see.
    ///
    /// The points are read again on the CPU, even if a GPU thinned them.
    pub fn write_points(&self, thinned: &Thinned, points: &dyn Points) -> Result<Vec<String>> {
        let needs = RemoteNeeds { cancel: self.cancel.clone(), ..self.add_remote_needs(thinned.needs.clone()) };
        needs.meet(points, |points| self.write_points_with(None, thinned, points)).map(|(_, notes)| notes)
    }

    /// Like [`write_points`](Self::write_points), with a GPU to decode the points, pick them out and encode them.
    ///
    /// Also returns the report of the thinning, with where the points were encoded.
    pub(crate) fn write_points_with(
        &self,
        gpu: Option<&GpuPicker>,
        thinned: &Thinned,
        points: &dyn Points,
    ) -> Result<(Report, Vec<String>)> {
        expect_second_read(points)?;
        let padded = Padded::new(self, points, &thinned.read_places);
        let sets = centroid_columns(thinned, points);
        let mut groups = Groups::new(self, &padded, &sets)?;
        let monitor = Monitor { cancel: self.cancel.clone(), ..thinned.monitor.clone() };
        let mut scan = Scan::new(padded.cloud(), &monitor).after_passes(thinned.report().passes);
        // A local part with no kept point is passed over when its turn comes, but a remote one is downloaded before that.
        if let Some(area) = thinned.area.as_ref().filter(|_| scan.stats().download_bytes > 0) {
            scan.prune_to(area);
        }
        let has_used_cpu = AtomicBool::new(false);
        let kept = Kept::Thinned { thinned, gpu, has_used_cpu: &has_used_cpu };
        // Centroids are on the host, so their records are finished there.
        let writer = gpu
            .filter(|_| sets.is_empty())
            .and_then(|gpu| gpu.writer(&scan, &groups.records_for_gpu(&scan).ok()?, thinned.indexes().len() as u64));
        let mut plan = WritingPlan::new(thinned.threads);
        if padded.settle_text(&scan, plan)? {
            groups.replace(Groups::new(self, &padded, &sets)?);
        }
        if padded.text().is_some_and(|text| text.may_have_any()) {
            plan = plan.with_text_within(thinned.memory_limit);
        }
        let reader = PointReader { scan: &scan, kept, sets: &sets, plan, gpu: writer.as_ref() };
        let (drafts, mut notes) = groups.write(reader, &self.cancel, |_| ())?;
        let mut report = thinned.report().clone();
        report.add_encoded(groups.laz_outputs(), reader.take_encoded_on_gpu());
        self.publish_points(drafts, &report)?;
        if gpu.is_some() && has_used_cpu.load(Relaxed) {
            notes.push(
                "the points were decoded on the CPU for writing; a GPU does that only where the inputs have one point \
                 format and no extra bytes, and it has the memory to be quicker"
                    .into(),
            );
        }
        Ok((report, notes))
    }

    /// Puts files of points in place, together with the job's report and timeline.
    pub(crate) fn publish_points(&self, drafts: Vec<Draft<'_>>, report: &Report) -> Result<()> {
        let accounts = self.drafts(report, |content| !matches!(content, Content::Result), |_, _| Ok(()))?;
        Draft::publish_together(drafts.into_iter().chain(accounts).collect())
    }
}

fn expect_second_read(points: &dyn Points) -> Result<()> {
    match points.stats().once {
        true => Err(Error::usage("these points can be read only once, and thinning has read them")
            .help("use the indexes to pick out your own")),
        false => Ok(()),
    }
}

/// The columns that thinning has replaced with their cells' means.
fn centroid_columns(thinned: &Thinned, points: &dyn Points) -> Vec<SetColumn> {
    let schema = points.schema();
    let column = |name: &str| SetColumn { name: name.into(), place: find_column(&schema, name).ok(), is_height: false };
    ["x", "y", "z"].into_iter().filter(|axis| thinned.centroids(axis).is_some()).map(column).collect()
}

/// Points as writers read them. If they are files, a column that some of the files lack is padded with NaN.
struct Padded<'a> {
    points: &'a dyn Points,
    files: Option<(&'a Files, WithGaps<'a>)>,
    /// `None` unless the points are files, and their text is kept.
    text: Option<Mutex<KeptText>>,
}

impl<'a> Padded<'a> {
    /// `job_places` are the columns that the job reads to choose its points.
    fn new(outputs: &Outputs, points: &'a dyn Points, job_places: &[usize]) -> Self {
        let Some(files) = Files::of(points) else {
            return Self { points, files: None, text: None };
        };
        let mut padded = WithGaps::new(files);
        let mut text = None;
        if outputs.keeps_text {
            padded = padded.with_text();
            text = Some(KeptText::new(&padded.schema(), files.columns(), &files.input_files(), job_places).into());
        }
        Self { points, files: Some((files, padded)), text }
    }

    fn text(&self) -> Option<MutexGuard<'_, KeptText>> {
        self.text.as_ref().map(|text| text.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Finds which columns are text, if that takes a pass. Returns whether it did.
    fn settle_text(&self, scan: &Scan<'_>, plan: WritingPlan) -> Result<bool> {
        match self.text().filter(|text| text.needs_a_pass()) {
            Some(mut text) => text.settle(scan, plan).map(|()| true),
            None => Ok(false),
        }
    }

    fn cloud(&self) -> &dyn Cloud {
        self.files.as_ref().map_or(self.points as &dyn Cloud, |(_, padded)| padded)
    }

    fn files(&self) -> Option<&'a Files> {
        self.files.as_ref().map(|&(files, _)| files)
    }
}
