//! What a job with cells keeps from one run to the next: its program, its plan, its sink and its results' memory.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::placement::tracks_range;
use super::repeat::{Inputs, KeptJob, KeptWork, Share, may_differ};
use super::{Devices, Goal, GridRun, JobSpec, Planned, Scan};
use crate::backend::{FoldSink, PassSpec, SpareMemory};
use crate::geometry::Window;
use crate::plan::{Allocation, Extent, FoldBuffers, Place};
use crate::program::kernel::{Kernel, Program};
use crate::program::statistics::Statistics;
use crate::source::points::{Size, SourceStats};
use crate::util::error::Result;
use crate::util::monitor::Monitor;

/// The pass of a plan that is worth keeping. It is over the whole grid.
pub(super) struct KeptPass {
    pub spec: Arc<PassSpec>,
    pub spares: SpareMemory,
    share: Share,
    /// `None` before the first run, and during each.
    idle: Mutex<Option<Box<dyn FoldSink>>>,
}

impl KeptPass {
    /// `None` if the plan takes several passes, or too much memory to keep.
    pub(super) fn of(run: &GridRun<'_>, planned: &Planned) -> Result<Option<Self>> {
        let extent = planned.storage.extent(&Window::whole(&planned.geometry.shape()));
        let result_bytes = match run.goal {
            // The marks and the indexes.
            Goal::Kept => 9 * run.stats.size.about().unwrap_or(0) as usize,
            _ => result_bytes(planned, &run.program, &run.statistics),
        };
        let Some((spares, share)) = spares_for(planned, result_bytes).filter(|_| planned.storage.is_one_pass()) else {
            return Ok(None);
        };
        let track_range = tracks_range(run.job, &run.program, &planned.geometry);
        let spec = PassSpec::new(&run.program, &planned.geometry, extent, track_range)?;
        Ok(Some(Self { spec, spares, share, idle: Mutex::default() }))
    }

    /// A sink with empty planes: that of the last run, or else a new one.
    pub(super) fn sink(&self, planned: &Planned, stats: &SourceStats) -> Result<Box<dyn FoldSink>> {
        if let Some(mut sink) = self.lock().take() {
            return sink.clear().map(|()| sink);
        }
        let mut sink = planned.backend.fold_sink(self.spec.clone(), stats).map_err(Kernel::advise)?;
        sink.use_spares(self.spares.clone());
        Ok(sink)
    }

    pub(super) fn put_back(&self, sink: Box<dyn FoldSink>) {
        *self.lock() = Some(sink);
    }

    fn lock(&self) -> MutexGuard<'_, Option<Box<dyn FoldSink>>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What one result takes: its planes, and an array for each band.
pub(super) fn result_bytes(planned: &Planned, program: &Program, statistics: &Statistics) -> usize {
    let cells = planned.storage.largest().cells();
    let copies = if planned.backend.budget().gpu.is_some() { FoldBuffers::uncontended_copies(cells) } else { 1 };
    cells.saturating_mul(copies * program.cell_bytes() + size_of::<f64>() * statistics.bands.len())
}

/// Room for a result of this size to be used again, if a session can hold that beside the plan's buffers.
pub(super) fn spares_for(planned: &Planned, result_bytes: usize) -> Option<(SpareMemory, Share)> {
    /// For padding, and for the weights that fill holes.
    const SLACK: usize = 1 << 16;
    let bytes = result_bytes.saturating_add(result_bytes / 16 + SLACK);
    let on_device = if planned.storage.makes_result_on_gpu() { bytes } else { 0 };
    let share = Share::of(planned.backend.budget(), &planned.pass.buffers, bytes, on_device)?;
    Some((SpareMemory::new(bytes, on_device), share))
}

/// The lines of `Session::held` for a sink that waits, and its spares on the host.
pub(super) fn held_on_host(sink_bytes: usize, spare_bytes: usize) -> Vec<Allocation> {
    let rows = [("a repeated job's buffers", sink_bytes), ("room for a repeated job's next result", spare_bytes)];
    let rows = rows.into_iter().filter(|&(_, bytes)| bytes > 0);
    rows.map(|(name, bytes)| Allocation::new(name, Place::Host, 1, bytes)).collect()
}

pub(super) struct KeptGrid {
    job: JobSpec,
    goal: Goal,
    pub program: Program,
    pub statistics: Statistics,
    pub planned: Planned,
}

impl KeptGrid {
    /// The session's earlier run of this job, made ready for the job's own numbers.
    pub(super) fn take(
        devices: &mut Devices,
        (job, goal): (&JobSpec, Goal),
        scan: &Scan<'_>,
        inputs: &Inputs,
    ) -> Result<Option<(Self, Inputs)>> {
        let is_wanted =
            |work: &KeptWork| matches!(work, KeptWork::Grid(own) if own.goal == goal && own.job.is_like(job));
        let Some(KeptJob { work: KeptWork::Grid(mut own), inputs: planned_for, .. }) =
            devices.kept.take(inputs, is_wanted)
        else {
            return Ok(None);
        };
        let [old, new] = [&own.job, job].map(|job| (job.kernel.as_ref(), &job.derived));
        let has_changed = may_differ(old, new) || own.job.first_index != job.first_index;
        if has_changed && !own.rebind(job, scan, planned_for.points)? {
            return Ok(None);
        }
        Ok(Some((*own, planned_for)))
    }

    /// Gives the program and the sink a job's parameters and tables. Returns false if those need other code or memory.
    fn rebind(&mut self, job: &JobSpec, scan: &Scan<'_>, points: u64) -> Result<bool> {
        let (program, statistics) = compile_for(job, scan, points)?;
        let pass = self.planned.kept.as_mut().expect("only a plan that has one is kept");
        let Some(finish) = pass.spec.extent.finish.with_numbers_of(&program, &statistics) else { return Ok(false) };
        if !program.has_code_of(&self.program) {
            return Ok(false);
        }
        let extent = Extent { finish, ..pass.spec.extent.clone() };
        pass.spec = Arc::new(PassSpec { program: program.clone(), extent, ..PassSpec::clone(&pass.spec) });
        if let Some(sink) = &mut *pass.lock() {
            sink.rebind(pass.spec.clone())?;
        }
        self.job = without_monitor(job);
        (self.program, self.statistics) = (program, statistics);
        Ok(true)
    }

    /// Keeps a run that has ended well, if its plan was worth keeping.
    ///
    /// `inputs` are those that the plan was made for.
    pub(super) fn keep(run: GridRun<'_>, planned: Planned, inputs: Inputs) {
        let Some(pass) = planned.kept.as_ref().filter(|pass| pass.lock().is_some()) else { return };
        let GridRun { devices, job, goal, program, statistics, .. } = run;
        let share = pass.share;
        let own = Self { job: without_monitor(job), goal, program, statistics, planned };
        devices.kept.keep(KeptJob { inputs, share, work: KeptWork::Grid(own.into()) });
    }

    pub(super) fn held(&self) -> Vec<Allocation> {
        let Some(pass) = &self.planned.kept else { return Vec::new() };
        held_on_host(pass.lock().as_ref().map_or(0, |sink| sink.host_bytes()), pass.spares.host.bytes())
    }
}

/// The most points that a plan for this many serves. Dense planes take more, if their sums need no wider words.
pub(super) fn most_points(run: &GridRun<'_>, planned: &Planned, points: u64) -> u64 {
    let has_room = planned.storage.slots.is_none() && run.program.sort_buffers.is_empty();
    let is_wide_enough =
        || compile_for(run.job, run.scan, 2 * points).is_ok_and(|(more, _)| more.planes == run.program.planes);
    if has_room && is_wide_enough() { 2 * points } else { points }
}

/// The program for a scan's columns, as if it had this many points.
fn compile_for(job: &JobSpec, scan: &Scan<'_>, points: u64) -> Result<(Program, Statistics)> {
    job.compile(scan.source.schema(), &SourceStats { size: Size::Exactly(points), ..scan.stats() }, &|_| None)
}

/// A monitor may hold on to things of the caller's.
fn without_monitor(job: &JobSpec) -> JobSpec {
    JobSpec { monitor: Monitor::default(), ..job.clone() }
}
