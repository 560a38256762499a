//! Planes that take their points batch by batch. Each batch is a scan of its own, and all go into one sink.

use std::sync::Arc;
use std::time::Instant;

use super::placement::{placement, tracks_range};
use super::report::report;
use super::{Devices, JobSpec, Planned, Scan, find_bad_files, run_pass};
use crate::backend::{FoldSink, PassSpec};
use crate::geometry::Window;
use crate::grid::{Grid, State};
use crate::plan::{Finish, PassPlan, Workload};
use crate::program::kernel::{Kernel, PassCounters};
use crate::program::statistics::Statistics;
use crate::source::crs::CommonCrs;
use crate::source::points::{Cloud, Column, Size, Skipped, SourceStats, admit_crs, expect_alike};
use crate::util::error::{Error, ErrorKind, Result};

pub(crate) struct Accumulation {
    sink: Box<dyn FoldSink>,
    spec: Arc<PassSpec>,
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
        let (program, statistics) = job.compile(schema.clone(), &all, &|_| None)?;
        let geometry = job.cells.bounded(&program.axis_columns()).expect("an accumulator's job has bounds");
        let device_decoder = Scan::new(first, &job.monitor).stats_for(&program).device_decoder;
        let first = SourceStats { device_decoder, ..all.clone() };
        let planned = Planned::for_points_to_come(devices, &program, &geometry, [&first, &all], &Finish::Planes)?;

        let extent = planned.storage.extent(&Window::whole(&geometry.shape()));
        if planned.storage.passes() > 1 {
            let whole = Workload { program: &program, extent: &extent, stats: &all };
            let too_many = Error::new(ErrorKind::Memory, "it has too many cells");
            let cause = planned.backend.plan(whole).map_or_else(Error::from, |_| too_many);
            return Err(cause.under("an accumulator's grid must fit in memory at once"));
        }
        let spec = PassSpec::new(&program, &geometry, extent, tracks_range(job, &program, &geometry))?;
        Ok(Self {
            sink: planned.backend.fold_sink(spec.clone(), &all).map_err(Kernel::advise)?,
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

    pub(crate) fn push(&mut self, devices: &mut Devices, job: &JobSpec, batch: &dyn Cloud) -> Result<()> {
        self.expect_sound()?;
        self.admit(batch).map_err(|error| error.under("cannot use this batch"))?;
        let program = &self.spec.program;
        let mut scan = Scan::new(batch, &job.monitor);
        scan.first_index = self.next_index;
        scan.prune(program, &self.planned.geometry, program.reads_index());
        find_bad_files(devices, &scan, program)?;
        if let Some(plan) = self.sink.prepare_for(&scan.stats_for(program))? {
            self.note_plan(plan);
        }

        self.is_spoilt = true;
        let counters = run_pass(&scan, &mut *self.sink)?;
        self.is_spoilt = false;
        let skipped = scan.skipped();
        self.counters.merge(&counters);
        self.next_index += counters.read + skipped.outside_points;
        self.skipped.add(&skipped);
        self.passes = self.passes.max(scan.passes());
        self.read_in_passes += scan.points_read();
        Ok(())
    }

    /// The grid of all the points so far.
    pub(crate) fn snapshot(&mut self, job: &JobSpec, started: Instant, threads: usize) -> Result<Grid> {
        self.expect_sound()?;
        let program = &self.spec.program;
        let geometry = &self.planned.geometry;
        program.expect_no_misuse(&self.counters)?;
        let window = self.sink.snapshot()?;
        let mut state = State::new(vec![window], self.statistics.clone(), geometry.clone(), &[], job.fill)?;
        state.placement = placement(program, geometry, &self.counters, [job.first_index, self.next_index]);

        let mut report = report(self.counters, &*self.planned.backend, &self.largest_plan, self.passes, started);
        report.grid = geometry.into();
        report.read_in_passes = self.read_in_passes;
        report.notes = [&self.planned.pass.notes[..], &self.notes].concat();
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

    fn note_plan(&mut self, plan: PassPlan) {
        for note in &plan.notes {
            if !self.notes.contains(note) && !self.planned.pass.notes.contains(note) {
                self.notes.push(note.clone());
            }
        }
        if plan.memory().device_bytes > self.largest_plan.memory().device_bytes {
            self.largest_plan = plan;
        }
    }

    fn expect_sound(&self) -> Result<()> {
        match self.is_spoilt {
            true => Err(Error::usage("an earlier batch failed midway, so the grid holds an unknown part of it")
                .help("start a new accumulator")),
            false => Ok(()),
        }
    }
}

/// Later batches may be files with other offsets.
fn schema_of(batch: &dyn Cloud) -> Vec<Column> {
    batch.schema().into_iter().map(Column::with_any_offset).collect()
}
