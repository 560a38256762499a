//! Chooses the device for a job, and fits plans to it.

use std::sync::Arc;

use super::session::{Choice, Session};
use super::settings::Settings;
use crate::cpu::{self, Compiled};
use crate::cuda::{self, Gpu};
use crate::error::{Error, Result};
use crate::geometry::Geometry;
use crate::host;
use crate::kernel::Program;
use crate::plan::{CpuPlan, Decoder, Extent, GpuPlan, Needs, Place, Plan, Room, Shortfall, Storage, Tuning};
use crate::points::Facts;

/// What opening a GPU and closing it again takes, and what a job takes on one that is open.
const COLD_START_SECONDS: f64 = 0.5;
const WARM_START_SECONDS: f64 = 0.003;
/// PCIe 4, which is between the oldest links and the newest.
const LINK_BYTES_A_NANOSECOND: f64 = 22.0;
/// Those of a middling card, for the race is run before one is opened.
const PROCESSORS: usize = 80;

/// A device, with the memory that it had when the job began.
#[derive(Clone, Copy)]
pub(super) struct Site {
    /// `None` on the CPU.
    pub gpu: Option<Room>,
    pub host: Room,
    pub tuning: Tuning,
}

/// A plan that fits its site.
pub(crate) enum Fitted {
    Cpu(CpuPlan),
    Gpu(Box<GpuPlan>),
}

impl Site {
    /// A segment that was chosen for the GPU is no size for the CPU.
    pub(super) fn with_any_segment(self) -> Self {
        Self { tuning: Tuning { segment: None, ..self.tuning }, ..self }
    }

    pub(super) fn fit(
        &self,
        program: &Program,
        extent: &Extent,
        facts: &Facts,
    ) -> std::result::Result<Fitted, Shortfall> {
        let needs = Needs { program, extent, facts, tuning: self.tuning };
        match self.gpu {
            Some(device) => GpuPlan::fit(&needs, device, self.host).map(|plan| Fitted::Gpu(plan.into())),
            None => CpuPlan::fit(&needs, self.host).map(Fitted::Cpu),
        }
    }
}

/// Where a grid is folded, and how it is stored there.
pub(super) struct Planned {
    pub site: Site,
    pub storage: Storage,
    pub plan: Plan,
}

impl Session {
    /// Tries `plan` on the device that should finish first. For `auto`, the CPU takes what a GPU cannot, with a note.
    pub(super) fn on_best_site<T>(
        &mut self,
        program: &Program,
        cells: f64,
        facts: &Facts,
        plan: impl Fn(Site) -> Result<T>,
    ) -> Result<(T, Option<String>)> {
        let needs_compiler = || program.user.is_some() && !cpu::has_compiler();
        match self.device {
            Choice::Cuda(_) => Ok((plan(self.gpu_site()?)?, None)),
            _ if self.settings.decoder == Decoder::Gpu && facts.unpacker.is_some() => {
                Ok((plan(self.gpu_site().map_err(|error| error.under("cannot decode on a GPU, as was asked"))?)?, None))
            }
            Choice::Auto
                if needs_compiler() || gpu_is_quicker(program, cells, facts, &self.settings, self.gpu.is_some()) =>
            {
                match self.gpu_site().and_then(&plan) {
                    Ok(planned) => Ok((planned, None)),
                    Err(error) => Ok((plan(self.cpu_site())?, (!cuda::is_absent()).then(|| passed_over(&error)))),
                }
            }
            _ => Ok((plan(self.cpu_site())?, None)),
        }
    }

    /// A limit that is meant for a GPU does not bind the host.
    pub(super) fn cpu_site(&self) -> Site {
        let limit = self.settings.memory.filter(|_| !matches!(self.device, Choice::Cuda(_)));
        Site {
            gpu: None,
            host: Room { place: Place::Host, free: host::available_memory(), limit },
            tuning: self.settings.tuning("cpu").0,
        }
    }

    pub(super) fn gpu_site(&mut self) -> Result<Site> {
        let (settings, host) = (self.settings.clone(), Room { limit: None, ..self.cpu_site().host });
        let gpu = self.gpu()?;
        let tuning = Tuning { processors: gpu.processors(), ..settings.tuning(gpu.describe()).0 };
        let device = gpu.room(settings.memory)?;
        let (device, host) = if gpu.is_integrated() { device.sharing_with(host) } else { (device, host) };
        Ok(Site { gpu: Some(device), host, tuning })
    }

    pub(super) fn plan_grid(&mut self, program: &Program, geometry: &Geometry, facts: &Facts) -> Result<Planned> {
        let choose = |site: Site| {
            Ok((site, Storage::choose(geometry, program, facts, &|extent| site.fit(program, extent, facts).map(drop))?))
        };
        let ((site, storage), why) = self.on_best_site(program, geometry.cells(), facts, choose)?;
        let extent = storage.largest();
        let needs = Needs { program, extent: &extent, facts, tuning: site.tuning };
        let gpu = self.gpu.as_ref().filter(|_| site.gpu.is_some());
        let (segment_points, threads, buffers) = match site.fit(program, &extent, facts)? {
            Fitted::Gpu(plan) => (plan.transfer.segment.capacity, plan.transfer.ring.fillers, plan.table(&needs)),
            Fitted::Cpu(plan) => (plan.layout.capacity, plan.threads, plan.table(&needs)),
        };
        let asked = self.settings.decoder == Decoder::Gpu && facts.unpacker.is_some() && extent.slots.is_some();
        let unpacked = asked.then(|| "LAZ is decoded on the CPU, which alone can number the occupied cells".into());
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
                .chain(unpacked)
                .chain(self.settings.tuning(gpu.map_or("cpu", Gpu::describe)).1)
                .collect(),
        };
        Ok(Planned { site, storage, plan })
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
fn gpu_is_quicker(program: &Program, cells: f64, facts: &Facts, settings: &Settings, open: bool) -> bool {
    let threads = settings.threads();
    let Some(points) = facts.size.about() else { return open };
    let each_plane = if cells * program.cell_bytes() as f64 <= 8e6 { 1.5 } else { 5.0 };
    let once = 1.0 + program.planes.len() as f64 * each_plane + 40.0 * program.bags.len() as f64;
    let folding = once * if program.radius.is_some() { 9.0 } else { 1.0 };
    let bytes = program.dtypes().iter().map(|dtype| dtype.size()).sum::<usize>() as f64;
    let on_cpu = (facts.nanoseconds + folding) / threads as f64;
    let on_gpu = (facts.nanoseconds / threads as f64).max(bytes / LINK_BYTES_A_NANOSECOND);
    let unpacker = facts.unpacker.as_ref().filter(|_| settings.decoder != Decoder::Cpu);
    let decoding = unpacker.map_or(0.0, |unpacker| {
        unpacker.cargo.host_time(threads) - unpacker.cargo.device_time(PROCESSORS * unpacker.warps, PROCESSORS)
    });
    (points as f64 * (on_cpu - on_gpu) + decoding.max(0.0)) * 1e-9
        > if open { WARM_START_SECONDS } else { COLD_START_SECONDS }
}
