//! Chooses the device for a job, and fits plans to it.

use std::sync::Arc;

use super::session::{Choice, Session};
use super::settings::Settings;
use crate::backend::cpu::{self, Compiled};
use crate::backend::cuda::{self, Gpu};
use crate::geometry::Geometry;
use crate::plan::{CpuPlan, Decoder, Extent, GpuPlan, MemoryBudget, Place, Plan, Shortfall, Storage, Tuning, Workload};
use crate::program::kernel::Program;
use crate::source::points::SourceStats;
use crate::util::error::{Error, Result};
use crate::util::host;

/// What opening a GPU and closing it again takes, and what a job takes on one that is open.
const COLD_START_SECONDS: f64 = 0.5;
const WARM_START_SECONDS: f64 = 0.003;
/// PCIe 4, which is between the oldest links and the newest.
const LINK_BYTES_A_NANOSECOND: f64 = 22.0;
/// Those of a middling card, for the race is run before one is opened.
const PROCESSORS: usize = 80;

/// A device, with the memory that it had when the job began.
#[derive(Clone, Copy)]
pub(super) struct DeviceBudget {
    /// `None` on the CPU.
    pub gpu: Option<MemoryBudget>,
    pub host: MemoryBudget,
    pub tuning: Tuning,
}

/// A plan that fits its site.
pub(crate) enum PassPlan {
    Cpu(CpuPlan),
    Gpu(Box<GpuPlan>),
}

impl DeviceBudget {
    /// A segment that was chosen for the GPU is no size for the CPU.
    pub(super) fn with_any_segment(self) -> Self {
        Self { tuning: Tuning { segment: None, ..self.tuning }, ..self }
    }

    pub(super) fn fit(
        &self,
        program: &Program,
        extent: &Extent,
        stats: &SourceStats,
    ) -> std::result::Result<PassPlan, Shortfall> {
        let workload = Workload { program, extent, stats, tuning: self.tuning };
        match self.gpu {
            Some(device) => GpuPlan::fit(&workload, device, self.host).map(|plan| PassPlan::Gpu(plan.into())),
            None => CpuPlan::fit(&workload, self.host).map(PassPlan::Cpu),
        }
    }
}

/// Where a grid is folded, and how it is stored there.
pub(super) struct Planned {
    pub budget: DeviceBudget,
    pub storage: Storage,
    pub plan: Plan,
}

impl Session {
    /// Tries `plan` on the device that should finish first. For `auto`, the CPU takes what a GPU cannot, with a note.
    pub(super) fn on_best_device<T>(
        &mut self,
        program: &Program,
        cells: f64,
        stats: &SourceStats,
        plan: impl Fn(DeviceBudget) -> Result<T>,
    ) -> Result<(T, Option<String>)> {
        let needs_compiler = || program.user.is_some() && !cpu::has_compiler();
        match self.device {
            Choice::Cuda(_) => Ok((plan(self.gpu_budget()?)?, None)),
            _ if self.settings.decoder == Decoder::Gpu && stats.device_decoder.is_some() => Ok((
                plan(self.gpu_budget().map_err(|error| error.under("cannot decode on a GPU, as was asked"))?)?,
                None,
            )),
            Choice::Auto
                if needs_compiler() || gpu_is_quicker(program, cells, stats, &self.settings, self.gpu.is_some()) =>
            {
                match self.gpu_budget().and_then(&plan) {
                    Ok(planned) => Ok((planned, None)),
                    Err(error) => Ok((plan(self.cpu_budget())?, (!cuda::is_absent()).then(|| passed_over(&error)))),
                }
            }
            _ => Ok((plan(self.cpu_budget())?, None)),
        }
    }

    /// A limit that is meant for a GPU does not bind the host.
    pub(super) fn cpu_budget(&self) -> DeviceBudget {
        let limit = self.settings.memory.filter(|_| !matches!(self.device, Choice::Cuda(_)));
        DeviceBudget {
            gpu: None,
            host: MemoryBudget { place: Place::Host, free: host::available_memory(), limit },
            tuning: self.settings.tuning("cpu").0,
        }
    }

    pub(super) fn gpu_budget(&mut self) -> Result<DeviceBudget> {
        let settings = self.settings.clone();
        let host = MemoryBudget { limit: None, ..self.cpu_budget().host };
        let gpu = self.gpu()?;
        let tuning = Tuning { processors: gpu.processors(), ..settings.tuning(gpu.describe()).0 };
        let device = gpu.room(settings.memory)?;
        let (device, host) = if gpu.is_integrated() { device.sharing_with(host) } else { (device, host) };
        Ok(DeviceBudget { gpu: Some(device), host, tuning })
    }

    pub(super) fn plan_grid(&mut self, program: &Program, geometry: &Geometry, stats: &SourceStats) -> Result<Planned> {
        let choose = |budget: DeviceBudget| {
            Ok((
                budget,
                Storage::choose(geometry, program, stats, &|extent| budget.fit(program, extent, stats).map(drop))?,
            ))
        };
        let ((budget, storage), why) = self.on_best_device(program, geometry.cells(), stats, choose)?;
        let extent = storage.largest();
        let workload = Workload { program, extent: &extent, stats, tuning: budget.tuning };
        let gpu = self.gpu.as_ref().filter(|_| budget.gpu.is_some());
        let (segment_points, threads, buffers) = match budget.fit(program, &extent, stats)? {
            PassPlan::Gpu(plan) => (plan.transfer.segment.capacity, plan.transfer.ring.fillers, plan.table(&workload)),
            PassPlan::Cpu(plan) => (plan.layout.capacity, plan.threads, plan.table(&workload)),
        };
        let asked = self.settings.decoder == Decoder::Gpu && stats.device_decoder.is_some() && extent.slots.is_some();
        let decoded_on_device =
            asked.then(|| "LAZ is decoded on the CPU, which alone can number the occupied cells".into());
        let plan = Plan {
            device: gpu.map_or("cpu".into(), Gpu::name),
            geometry: geometry.clone(),
            passes: storage.passes() as u32,
            storage: storage.to_string(),
            segment_points,
            threads,
            buffers,
            context_bytes: gpu.map(|gpu| gpu.taken_at_start),
            notes: why
                .into_iter()
                .chain(decoded_on_device)
                .chain(self.settings.tuning(gpu.map_or("cpu", Gpu::describe)).1)
                .collect(),
        };
        Ok(Planned { budget, storage, plan })
    }

    /// A user's kernel, built for the CPU from the source that `code` makes.
    pub(super) fn host_kernel(
        &mut self,
        program: &Program,
        code: impl FnOnce() -> String,
    ) -> Result<Option<Arc<Compiled>>> {
        let Some(user) = &program.user else { return Ok(None) };
        let code = code();
        Ok(Some(match self.host_kernels.get(&code) {
            Some(kernel) => kernel,
            None => self.host_kernels.keep(&code, Compiled::new(&user.kernel, &code)?),
        }))
    }
}

fn passed_over(error: &Error) -> String {
    format!(
        "the GPU would have been quicker, but {}",
        error.to_string().replace("\n  help: ", "; ").replace("\n  ", ": ")
    )
}

/// A rough race. The GPU saves the folding, and any decoding that it does sooner, and costs its start.
fn gpu_is_quicker(program: &Program, cells: f64, stats: &SourceStats, settings: &Settings, open: bool) -> bool {
    let threads = settings.threads();
    let Some(points) = stats.size.about() else { return open };
    let each_plane = if cells * program.cell_bytes() as f64 <= 8e6 { 1.5 } else { 5.0 };
    let once = 1.0 + program.planes.len() as f64 * each_plane + 40.0 * program.sort_buffers.len() as f64;
    let folding = once * if program.radius.is_some() { 9.0 } else { 1.0 };
    let bytes = program.dtypes().iter().map(|dtype| dtype.size()).sum::<usize>() as f64;
    let on_cpu = (stats.nanoseconds + folding) / threads as f64;
    let on_gpu = (stats.nanoseconds / threads as f64).max(bytes / LINK_BYTES_A_NANOSECOND);
    let device_decoder = stats.device_decoder.as_ref().filter(|_| settings.decoder != Decoder::Cpu);
    let decoding = device_decoder.map_or(0.0, |device_decoder| {
        device_decoder.estimate.host_time(threads)
            - device_decoder.estimate.device_time(PROCESSORS * device_decoder.warps, PROCESSORS)
    });
    (points as f64 * (on_cpu - on_gpu) + decoding.max(0.0)) * 1e-9
        > if open { WARM_START_SECONDS } else { COLD_START_SECONDS }
}
