//! Planes that take their points batch by batch. Each batch is a scan of its own, and all go into one sink.

use std::sync::Arc;
use std::time::Instant;

use super::devices::note_on_copies;
use super::placement::{placement, tracks_range};
use super::report::report;
use super::reuse::{result_bytes, spares_for};
use super::{Attempts, Devices, Fetch, JobSpec, Planned, Scan, find_bad_files, run_pass};
use crate::backend::{FoldSink, PassSpec, SpareMemory};
use crate::geometry::Window;
use crate::grid::{Folded, Grid, State};
use crate::plan::{Finish, PassPlan, Workload};
use crate::program::kernel::{Kernel, PassCounters};
use crate::program::statistics::Statistics;
use crate::source::crs::CommonCrs;
use crate::source::points::{Cloud, Column, Size, Skipped, SourceStats, admit_crs, expect_alike};
use crate::util::error::{Error, ErrorKind, Result};

pub(crate) struct Accumulation {
    sink: Box<dyn FoldSink>,
    spec: Arc<PassSpec>,
    /// Whether the sink has the parameters of one batch, and not those of `spec`.
    has_other_params: bool,
    spares: SpareMemory,
    /// Whether snapshots are wanted on the GPU.
    stays_on_gpu: bool,
    statistics: Statistics,
    planned: Planned,
    /// The plan of the batch that took the most device memory.
    largest_plan: PassPlan,
    /// The first batch's columns.
    schema: Vec<Column>,
    crs: CommonCrs,
    batches: u64,
    counters: PassCounters,
    skipped: Skipped,
    next_index: u64,
    /// The most times that a batch was read.
    passes: u32,
    read_in_passes: u64,
    notes: Vec<String>,
    /// Whether a batch was left half folded.
    is_spoilt: bool,
}

impl Accumulation {
    /// Makes empty planes for points like the first batch's. The job must have bounds.
    pub(crate) fn new(devices: &mut Devices, job: &JobSpec, first: &dyn Cloud) -> Result<Self> {
        let schema = schema_of(first);
        let all = SourceStats { size: Size::Unknown, once: true, ..first.stats() };
        let (mut program, statistics) = job.compile(schema.clone(), &all, &|_| None)?;
        let geometry = job.cells.bounded(&program.axis_columns()).expect("an accumulator's job has bounds");
        let scan = Scan::new(first, &job.monitor);
        Fetch::new(&scan, Attempts::OfAnyPoints).for_grid(&program, Some(&geometry)).run(devices, &mut program)?;
        let device_decoder = scan.stats_for(&program).device_decoder;
        let first = SourceStats { device_decoder, ..all.clone() };
        let stays_on_gpu = job.stays_on_gpu(&program, &all);
        let finish =
            if stays_on_gpu { Finish::Resident { code: statistics.array_code(&program) } } else { Finish::Planes };
        devices.kept.clear();
        let planned = Planned::for_points_to_come(devices, &program, &geometry, [&first, &all], &finish)?;

        let extent = planned.storage.extent(&Window::whole(&geometry.shape()));
        if planned.storage.passes() > 1 {
            let whole = Workload { program: &program, extent: &extent, stats: &all };
            let too_many = Error::new(ErrorKind::Memory, "it has too many cells");
            let cause = planned.backend.plan(whole).map_or_else(Error::from, |_| too_many);
            return Err(cause.under("an accumulator's grid must fit in memory at once"));
        }
        let spec = PassSpec::new(&program, &geometry, extent, tracks_range(job, &program, &geometry))?;
        let mut sink = planned.backend.fold_sink(spec.clone(), &all).map_err(Kernel::advise)?;
        let spares = spares_for(&planned, result_bytes(&planned, &program, &statistics));
        let spares = spares.map(|(spares, _)| spares).unwrap_or_default();
        sink.use_spares(spares.clone());
        Ok(Self {
            sink,
            has_other_params: false,
            spares,
            stays_on_gpu,
            notes: [program.notes(), statistics.notes.clone()].concat(),
            spec,
            statistics,
            largest_plan: planned.pass.clone(),
            planned,
            schema,
            crs: CommonCrs::default(),
            batches: 0,
            counters: PassCounters::default(),
            skipped: Skipped::default(),
            next_index: job.first_index,
            passes: 1,
            read_in_passes: 0,
            is_spoilt: false,
        })
    }

    /// `params` replace some of the kernel's, for this batch.
    pub(crate) fn push(
        &mut self,
        devices: &mut Devices,
        job: &JobSpec,
        batch: &dyn Cloud,
        params: &[(&str, f64)],
    ) -> Result<()> {
        self.expect_sound()?;
        self.use_params(params)?;
        self.admit(batch).map_err(|error| error.under("cannot use this batch"))?;
        let program = &self.spec.program;
        let mut scan = Scan::new(batch, &job.monitor);
        scan.first_index = self.next_index;
        scan.prune(program, &self.planned.geometry, program.reads_index());
        find_bad_files(devices, &scan, program)?;
        let stats = scan.stats_for(program);
        let copies = note_on_copies(program, &stats).filter(|_| self.planned.backend.budget().gpu.is_none());
        self.add_notes(copies.into_iter().chain(batch.notes().into_iter().filter(|_| stats.is_arrays)));
        if let Some(plan) = self.sink.prepare_for(&stats)? {
            self.note_plan(plan);
        }

        self.is_spoilt = true;
        let counters = run_pass(&scan, &mut *self.sink)?;
        self.is_spoilt = false;
        self.add_notes(self.sink.note());
        let skipped = scan.skipped();
        self.counters.merge(&counters);
        self.next_index += counters.read + skipped.outside_points;
        self.skipped.add(&skipped);
        self.passes = self.passes.max(scan.passes());
        self.read_in_passes += scan.points_read();
        Ok(())
    }

    /// Forgets every point, and any batch that failed.
    pub(crate) fn clear(&mut self, job: &JobSpec) -> Result<()> {
        self.is_spoilt = true;
        self.sink.clear()?;
        self.is_spoilt = false;
        self.counters = PassCounters::default();
        self.skipped = Skipped::default();
        self.next_index = job.first_index;
        self.passes = 1;
        self.read_in_passes = 0;
        Ok(())
    }

    /// Gives the sink the job's own parameters, but for these.
    fn use_params(&mut self, params: &[(&str, f64)]) -> Result<()> {
        if params.is_empty() && !self.has_other_params {
            return Ok(());
        }
        let mut spec = PassSpec::clone(&self.spec);
        for &(name, value) in params {
            let Some(user) = &mut spec.program.user else {
                return Err(Error::usage(format!("the job has no kernel, so it has no parameter `{name}`")));
            };
            user.kernel = user.kernel.clone().param(name, value)?;
        }
        self.has_other_params = true;
        self.sink.rebind(spec.into())?;
        self.has_other_params = !params.is_empty();
        Ok(())
    }

    /// The grid of all the points so far.
    pub(crate) fn snapshot(&mut self, job: &JobSpec, started: Instant, threads: usize) -> Result<Grid> {
        self.expect_sound()?;
        self.use_params(&[])?;
        let program = &self.spec.program;
        let geometry = &self.planned.geometry;
        program.expect_no_misuse(&self.counters)?;
        let folded = match self.sink.snapshot_on_gpu()? {
            Some(planes) => Folded::OnDevice(planes),
            None => Folded::OnHost(vec![self.sink.snapshot()?]),
        };
        let has_left_gpu = self.stays_on_gpu && matches!(folded, Folded::OnHost(_));
        let spares = self.spares.weak_host();
        let mut state = State::with_spares(folded, self.statistics.clone(), geometry.clone(), &[], job.fill, spares)?;
        state.placement = placement(program, geometry, &self.counters, [job.first_index, self.next_index]);

        let notes = [&self.planned.pass.notes[..], &self.notes].concat();
        let plan = PassPlan { notes, ..self.largest_plan.clone() };
        let mut report = report(program, self.counters, &*self.planned.backend, &plan, self.passes, started);
        report.grid = geometry.into();
        report.read_in_passes = self.read_in_passes;
        report.notes.extend(has_left_gpu.then(|| self.planned.note_on_leaving_gpu(program)));
        report.add_skipped(self.skipped.clone());
        report.add_off_ground(program.off_raster(&self.counters));
        Ok(Grid::new(state, self.crs.crs().cloned(), report, threads))
    }

    /// Fails unless a batch has the columns and the coordinate reference system of those before it.
    fn admit(&mut self, batch: &dyn Cloud) -> Result<()> {
        let crs = batch.stats().crs;
        expect_alike(&self.schema, &schema_of(batch), &self.spec.program.stored_places())?;
        self.spec.program.expect_crs(crs.as_ref())?;
        admit_crs(&mut self.crs, self.batches, crs.as_ref())?;
        self.batches += 1;
        Ok(())
    }

    fn add_notes(&mut self, notes: impl IntoIterator<Item = String>) {
        for note in notes {
            if !self.notes.contains(&note) && !self.planned.pass.notes.contains(&note) {
                self.notes.push(note);
            }
        }
    }

    fn note_plan(&mut self, plan: PassPlan) {
        self.add_notes(plan.notes.clone());
        if plan.memory().device_bytes > self.largest_plan.memory().device_bytes {
            self.largest_plan = plan;
        }
    }

    fn expect_sound(&self) -> Result<()> {
        match self.is_spoilt {
            true => Err(Error::usage("an earlier batch failed midway, so the grid holds an unknown part of it")
                .help("clear the accumulator, or start a new one")),
            false => Ok(()),
        }
    }
}

/// Later batches may be files with other offsets.
fn schema_of(batch: &dyn Cloud) -> Vec<Column> {
    batch.schema().into_iter().map(Column::with_any_offset).collect()
}
