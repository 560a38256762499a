//! Which points a job's passes read.
//!
//! A scan is data and not a stack of wrappers, so nothing that a source can do is lost on the way to a back end.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use super::report::report;
use super::run_pass;
use crate::backend::Backend;
use crate::backend::binning::HostSegment;
use crate::backend::cpu::{HostReader, HostSink, Worker};
use crate::geometry::{Axis, Geometry};
use crate::grid::Report;
use crate::plan::{Extent, PassPlan};
use crate::program::kernel::{PassCounters, Program};
use crate::source::points::{
    Area, Cloud, DeviceDecoder, Layout, Part, Parts, Request, Size, Skipped, SourceStats, Spool, SpoolWriter,
    first_points,
};
use crate::storage;
use crate::util::error::{Error, Result};
use crate::util::monitor::Monitor;

const SPOOLED_AT_ONCE: usize = 1 << 16;

pub(crate) struct Scan<'a> {
    /// The points as the user gave them.
    pub source: &'a dyn Cloud,
    pub monitor: &'a Monitor,
    /// The index of the first point.
    pub first_index: u64,
    /// If there is a limit, only this many of the first points are read. The source must have as many.
    pub limit: Option<u64>,
    /// The source, less the files and nodes that cannot reach the grid.
    pruned: Option<Box<dyn Cloud + 'a>>,
    /// As [`Area::is_as_first_release`].
    pub prunes_as_first_release: bool,
    /// The area that it was pruned to.
    pub area: Option<Area>,
    keeps_indexes: bool,
    /// A copy of a source that can be read only once.
    spool: Option<Spool>,
    reads: Arc<Reads>,
    started: Instant,
}

/// What all the passes of a job have read so far.
#[derive(Default)]
struct Reads {
    passes: AtomicU32,
    points: AtomicU64,
    /// The first note that a sink had.
    note: OnceLock<String>,
    /// Why a remote raster has cost the job more passes.
    note_on_rasters: OnceLock<String>,
    /// Whether a point has looked up a remote raster beyond the boxes in the headers.
    has_stray_points: AtomicBool,
}

impl<'a> Scan<'a> {
    pub(crate) fn new(source: &'a dyn Cloud, monitor: &'a Monitor) -> Self {
        Self {
            source,
            monitor,
            first_index: 0,
            limit: None,
            pruned: None,
            prunes_as_first_release: false,
            area: None,
            keeps_indexes: false,
            spool: None,
            reads: Arc::default(),
            started: Instant::now(),
        }
    }

    /// Counts its passes on from those of an earlier scan of the same job.
    pub(crate) fn after_passes(self, passes: u32) -> Self {
        self.reads.passes.store(passes, Relaxed);
        self
    }

    /// Leaves out what cannot reach the grid. With `keeps_indexes`, the other points keep their indexes.
    pub(crate) fn prune(&mut self, program: &Program, geometry: &Geometry, keeps_indexes: bool) {
        let mut ranges = Vec::new();
        for (at, (axis, place)) in geometry.axes().iter().zip(program.prunable_axes()).enumerate() {
            ranges.extend(place.map(|place| (place, reach(program, at, axis))));
        }
        let is_as_first_release = self.prunes_as_first_release;
        self.prune_to(&Area {
            ranges,
            shapes: program.prunable_shapes(),
            keeps_indexes,
            is_checked: false,
            is_as_first_release,
        });
    }

    /// Leaves out what is surely outside an area.
    pub(crate) fn prune_to(&mut self, area: &Area) {
        // The first points of a pruned source would be other points.
        if self.limit.is_none() {
            self.pruned = self.source.prune(area);
            self.area = Some(area.clone());
            self.keeps_indexes = area.keeps_indexes;
        }
    }

    /// For a job with no bounds: leaves out what the program's polygons cannot reach.
    pub(crate) fn prune_by_polygons(&mut self, program: &Program, keeps_indexes: bool) {
        if !program.prunable_shapes().is_empty() {
            self.prune(program, &Geometry::new(Vec::new()), keeps_indexes);
        }
    }

    pub(super) fn is_pruned(&self) -> bool {
        self.pruned.is_some()
    }

    /// The same scan, less what cannot reach one window. `None` if nothing can be left out.
    ///
    /// A window at an end of the grid gets all that lies beyond, so every point is in some window's scan. That holds
    /// only if the headers are true, which the caller must check by counting.
    pub(super) fn narrowed(&self, program: &Program, geometry: &Geometry, extent: &Extent) -> Option<Scan<'_>> {
        let mut ranges = Vec::new();
        for ((axis, range), place) in geometry.axes().iter().zip(&extent.axes).zip(program.prunable_axes()) {
            let beyond = beyond(range.margin, axis.cell());
            let low = if range.cells.start > 0 { axis.edge(range.cells.start) - beyond } else { f64::NEG_INFINITY };
            let high = if range.cells.end < axis.cells() { axis.edge(range.cells.end) + beyond } else { f64::INFINITY };
            ranges.extend(place.map(|place| (place, [low, high])));
        }
        if self.limit.is_some() {
            return None;
        }
        let keeps_indexes = program.uses_index() || self.has_gaps();
        let pruned = Some(self.cloud().prune(&Area { ranges, keeps_indexes, is_checked: true, ..Area::default() })?);
        Some(Scan { pruned, area: None, keeps_indexes, spool: None, reads: self.reads.clone(), ..*self })
    }

    /// Copies the program's columns to a temporary file, so that they can be read again. That takes a pass.
    pub(super) fn spool(&mut self, program: &Program) -> Result<()> {
        self.spool_columns(program.stored_places())
    }

    /// Like [`spool`](Self::spool), for the columns at these places in the schema.
    pub(crate) fn spool_columns(&mut self, places: Vec<usize>) -> Result<()> {
        let schema = self.source.schema();
        let layout = Layout::new(&Vec::from_iter(places.iter().map(|&place| schema[place].dtype())), SPOOLED_AT_ONCE);
        let request = Request { columns: places.clone(), part_points: SPOOLED_AT_ONCE };
        let reader = HostReader::new(request, &layout, 1, false)?;
        let mut sink = HostSink { reader, workers: vec![SpoolWriter::new()?] };
        run_pass(self, &mut sink)?;
        self.spool = Some(sink.workers.remove(0).finish(self.cloud(), places)?);
        Ok(())
    }

    /// Makes an attempt again each time that files fail, if those may be left out. It also does so once if a point
    /// was not where its header said, so an attempt must begin with its [`Fetch`](super::Fetch).
    pub(crate) fn skipping_bad_files<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        loop {
            match attempt() {
                Err(_) if self.source.set_aside_failures() => {}
                Err(error) if self.stops_believing_boxes(&error) => {}
                done => return done,
            }
        }
    }

    /// Whether the headers may still say which patches of a remote raster are needed.
    pub(super) fn believes_boxes(&self) -> bool {
        !self.reads.has_stray_points.load(Relaxed)
    }

    /// Whether this is the first error to show the headers' boxes wrong, so that a new attempt may succeed.
    pub(crate) fn stops_believing_boxes(&self, error: &Error) -> bool {
        let is_first = error.is_of_stray_point() && !self.reads.has_stray_points.swap(true, Relaxed);
        if is_first {
            let note = "some points lie outside the bounds in their file's header, so the job began again with more of \
                the remote raster";
            self.add_note_on_rasters(note.into());
        }
        is_first
    }

    pub(super) fn add_note_on_rasters(&self, note: String) {
        self.reads.note_on_rasters.get_or_init(|| note);
    }

    /// The points that passes read, before any limit.
    pub(crate) fn cloud(&self) -> &dyn Cloud {
        match (&self.spool, &self.pruned) {
            (Some(spool), _) => spool,
            (None, Some(pruned)) => &**pruned,
            (None, None) => self.source,
        }
    }

    pub(crate) fn parts(&self, request: &Request) -> Result<Parts<'_>> {
        let parts = self.cloud().parts(request)?;
        Ok(match self.limit {
            Some(points) => first_points(parts, points),
            None => parts,
        })
    }

    /// The same parts, with those of remote inputs downloaded ahead of their readers.
    pub(super) fn read_ahead<'p>(&self, parts: Parts<'p>) -> Parts<'p> {
        let download_of = |part: &Result<Box<dyn Part + 'p>>| part.as_ref().ok()?.download();
        match self.cloud().stats().download_bytes {
            0 => parts,
            room => Box::new(storage::read_ahead(parts, download_of, room, &self.monitor.cancel)),
        }
    }

    pub(crate) fn stats(&self) -> SourceStats {
        let stats = self.cloud().stats();
        let is_arrays = stats.is_arrays && self.limit.is_none();
        SourceStats { size: self.limit.map_or(stats.size, Size::Exactly), is_arrays, ..stats }
    }

    /// The stats, with the footprints along the program's axes, and any kernel that decodes its columns on a GPU.
    pub(crate) fn stats_for(&self, program: &Program) -> SourceStats {
        let mut decoder: Option<DeviceDecoder> = self.cloud().device_decoder(&program.stored_places());
        if let (Some(decoder), Some(limit)) = (&mut decoder, self.limit) {
            decoder.estimate = decoder.estimate.share((limit as f64 / decoder.estimate.points as f64).min(1.0));
        }
        let axes = program.prunable_axes();
        let footprints = if self.limit.is_none() { self.cloud().footprints(&axes) } else { Vec::new() };
        SourceStats { device_decoder: decoder.map(Arc::new), footprints: footprints.into(), ..self.stats() }
    }

    pub(super) fn has_gaps(&self) -> bool {
        self.keeps_indexes && self.pruned.is_some()
    }

    /// What the latest pass left out.
    pub(crate) fn skipped(&self) -> Skipped {
        match (&self.pruned, self.limit) {
            (Some(pruned), _) => pruned.skipped(),
            (None, Some(_)) => Skipped::default(),
            (None, None) => self.source.skipped(),
        }
    }

    /// Counts one more pass, and returns its number, from 1.
    pub(super) fn count_pass(&self) -> u32 {
        self.reads.passes.fetch_add(1, Relaxed) + 1
    }

    pub(super) fn count_points(&self, points: u64) {
        self.reads.points.fetch_add(points, Relaxed);
    }

    pub(super) fn add_note(&self, note: Option<String>) {
        if let Some(note) = note {
            self.reads.note.get_or_init(|| note);
        }
    }

    /// How many points all passes have read together.
    pub(super) fn points_read(&self) -> u64 {
        self.reads.points.load(Relaxed)
    }

    pub(super) fn passes(&self) -> u32 {
        self.reads.passes.load(Relaxed)
    }

    /// The account of a job that has read this scan, but for its grid and what it skipped.
    pub(super) fn report(
        &self,
        program: &Program,
        counters: PassCounters,
        backend: &dyn Backend,
        plan: &PassPlan,
    ) -> Report {
        let mut report = report(program, counters, backend, plan, self.passes(), self.started);
        report.notes.extend(self.reads.note.get().cloned());
        report.notes.extend(self.reads.note_on_rasters.get().cloned());
        Report { read_in_passes: self.points_read(), ..report }
    }

    /// The whole account of a job that makes no grid.
    pub(super) fn full_report(
        &self,
        program: &Program,
        counters: PassCounters,
        backend: &dyn Backend,
        plan: &PassPlan,
    ) -> Report {
        let mut report = self.report(program, counters, backend, plan);
        report.notes.extend(self.notes(program));
        report.add_skipped(self.skipped());
        report.add_off_ground(program.off_raster(&counters));
        report
    }

    /// What a user should know of the source and of the program's derived columns.
    pub(super) fn notes(&self, program: &Program) -> Vec<String> {
        [self.source.notes(), program.notes()].concat()
    }
}

/// The closed range of the points that can reach the grid's axis `at`.
pub(super) fn reach(program: &Program, at: usize, axis: &Axis) -> [f64; 2] {
    let beyond = beyond(program.margin(at, axis), axis.cell());
    [axis.edge(0) - beyond, axis.edge(axis.cells()) + beyond]
}

/// How far past its cells a margin reaches. One cell more than the margin covers its rounding.
fn beyond(margin: usize, cell: f64) -> f64 {
    if margin > 0 { (margin + 1) as f64 * cell } else { 0.0 }
}

impl Worker for SpoolWriter {
    const SPAN: &'static str = "read and spool";

    fn visit(&mut self, segment: &HostSegment<'_>) -> Result<()> {
        self.push(segment.columns, segment.decodes, segment.points)
    }
}
