//! The devices of a session, and the choice among them for each job.

use std::sync::{Arc, Weak};

use super::repeat::KeptJobs;
use super::settings::Settings;
use crate::backend::cpu::{self, Cpu, HostKernels};
use crate::backend::cuda::{self, Context, Cuda, Gpu, ResultKind, ResultMemory, WeakContext};
use crate::backend::{Backend, PassSpec};
use crate::grid::saved::Merger;
use crate::plan::{Allocation, Decoder, DeviceBudget, MemoryBudget, PassPlan, Place, Tuning, cost};
use crate::program::kernel::Program;
use crate::source::points::SourceStats;
use crate::util::cancel::Cancel;
use crate::util::error::{Error, Result};
use crate::util::host::{self, IdleThreads};

/// Where the user asked jobs to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Choice {
    Auto,
    Cpu,
    Cuda(usize),
}

pub(crate) struct Devices {
    pub choice: Choice,
    pub settings: Settings,
    /// `None` until a job needs it, and again after a release.
    gpu: Option<Arc<Gpu>>,
    context: WeakContext,
    /// The GPU that `auto` takes: the first, or that of the latest device arrays.
    auto_ordinal: usize,
    host_kernels: HostKernels,
    pub(super) kept: KeptJobs,
    threads: IdleThreads,
}

/// A back end, the plan that was made for it, and what a user should know of the choice.
pub(crate) struct Chosen<T> {
    pub backend: Box<dyn Backend>,
    pub plan: T,
    pub notes: Vec<String>,
}

impl Devices {
    pub(crate) fn new(choice: Choice) -> Self {
        let host_kernels = HostKernels::default();
        Self {
            choice,
            settings: Settings::new(),
            gpu: None,
            context: WeakContext::default(),
            auto_ordinal: 0,
            host_kernels,
            kept: KeptJobs::default(),
            threads: IdleThreads,
        }
    }

    /// The same settings, on a GPU if there can be one. A GPU that is open is handed over.
    pub(crate) fn on_gpu_if_any(&mut self) -> Self {
        let mut other = Self { settings: self.settings.clone(), ..Self::new(Choice::Cpu) };
        self.kept.clear();
        if self.gpu().is_ok() {
            other.choice = if self.choice == Choice::Auto { Choice::Cuda(self.auto_ordinal) } else { self.choice };
            other.gpu = self.gpu.take();
        }
        other
    }

    /// Plans a job on the device that should finish first. With `auto`, the CPU takes what a GPU cannot.
    ///
    /// With `stays`, the result is wanted on a GPU, so `auto` takes one if it can.
    pub(super) fn choose<T>(
        &mut self,
        program: &Program,
        cells: f64,
        stats: &SourceStats,
        stays: bool,
        plan: impl Fn(&dyn Backend) -> Result<T>,
    ) -> Result<Chosen<T>> {
        let plan_on = |backend: Box<dyn Backend>, settings: &Settings| {
            let notes = Vec::from_iter(settings.tuning(backend.model()).1);
            Ok(Chosen { plan: plan(&*backend)?, backend, notes })
        };
        self.make_way();
        let reads_device_arrays = self.follow_device_arrays(program, stats)?;
        if let Choice::Cuda(_) = self.choice {
            return plan_on(Box::new(self.cuda()?), &self.settings);
        }
        if self.settings.decoder == Decoder::Gpu && stats.device_decoder.is_some() {
            let cuda = self.cuda().map_err(|error| error.under("cannot decode on a GPU, as was asked"))?;
            return plan_on(Box::new(cuda), &self.settings);
        }
        let mut passed_over = None;
        if self.choice == Choice::Auto && (stays || reads_device_arrays || self.favours_gpu(program, cells, stats)) {
            match self.cuda().and_then(|cuda| plan_on(Box::new(cuda), &self.settings)) {
                Ok(chosen) => return Ok(chosen),
                Err(_) if cuda::is_absent() => {}
                Err(error) => passed_over = Some(note_on_gpu(&error)),
            }
        }
        let mut chosen = plan_on(Box::new(self.cpu()), &self.settings)?;
        chosen.notes.splice(..0, passed_over.into_iter().chain(note_on_copies(program, stats)));
        Ok(chosen)
    }

    /// Under a memory limit, frees the jobs that were kept. It comes before anything new is planned or allocated.
    pub(crate) fn make_way(&mut self) {
        if self.settings.memory.is_some() {
            self.kept.clear();
        }
    }

    /// Whether the program reads columns that are on a GPU. `auto` then takes that GPU, and any other is an error.
    pub(super) fn follow_device_arrays(&mut self, program: &Program, stats: &SourceStats) -> Result<bool> {
        let Some(column) = stats.first_gpu_column(&program.stored_places()) else { return Ok(false) };
        match self.choice {
            Choice::Cuda(ordinal) => column.expect_on(ordinal)?,
            Choice::Auto if column.ordinal != self.auto_ordinal => {
                cuda::expect_gpu(column.ordinal).map_err(|error| {
                    error.under(format!("the column `{}` is on cuda:{}", column.name, column.ordinal))
                })?;
                self.release();
                self.context = WeakContext::default();
                self.auto_ordinal = column.ordinal;
            }
            Choice::Auto | Choice::Cpu => {}
        }
        Ok(true)
    }

    /// Chooses the device for a pass that has no cells. Its plan has the notes on that choice.
    pub(crate) fn plan_pass(&mut self, spec: &PassSpec, stats: &SourceStats) -> Result<Chosen<PassPlan>> {
        let mut chosen = self.choose(&spec.program, 0.0, stats, spec.extent.finish.stays(), |backend| {
            Ok(backend.plan(spec.workload(stats))?)
        })?;
        chosen.plan.notes.splice(..0, chosen.notes.drain(..));
        Ok(chosen)
    }

    fn favours_gpu(&self, program: &Program, cells: f64, stats: &SourceStats) -> bool {
        let tuning = Tuning { threads: self.settings.threads(), ..self.settings.tuning("cpu").0 };
        if program.user.is_some() && !cpu::has_compiler() {
            return true;
        }
        let wins = |gpu| cost::gpu_is_quicker(program, cells, stats, tuning, gpu, self.gpu.is_some());
        match &self.gpu {
            Some(gpu) => wins(gpu.capacity()),
            // Asking starts the driver, which takes time. A GPU that cannot be asked is tried, so that the user hears why.
            None => wins(cost::GpuCapacity::BEST) && cuda::capacity(0).is_none_or(wins),
        }
    }

    /// A session's limit is the host's, unless it is known to be a GPU's.
    pub(crate) fn host_limit(&self) -> Option<u64> {
        self.settings.memory.filter(|_| !matches!(self.choice, Choice::Cuda(_)))
    }

    /// The CPU, with the memory that is free now. A limit that is meant for a GPU does not bind the host.
    pub(crate) fn cpu(&self) -> Cpu {
        let limit = self.host_limit();
        let host = MemoryBudget { place: Place::Host, free: host::available_memory(), limit };
        let budget = DeviceBudget { gpu: None, host, tuning: self.settings.tuning("cpu").0 };
        Cpu { budget, kernels: self.host_kernels.clone() }
    }

    /// The GPU, with the memory that is free now.
    pub(crate) fn cuda(&mut self) -> Result<Cuda> {
        self.make_way();
        let host = MemoryBudget { limit: None, ..self.cpu().budget.host };
        let gpu = self.gpu()?;
        let tuning = Tuning { processors: gpu.processors(), ..self.settings.tuning(gpu.model()).0 };
        let device = gpu.budget(self.settings.memory)?;
        let (device, host) = if gpu.is_integrated() { device.sharing_with(host) } else { (device, host) };
        Ok(Cuda { gpu, budget: DeviceBudget { gpu: Some(device), host, tuning }, limit: self.settings.memory })
    }

    /// The session's GPU, which is opened if it is not open.
    pub(crate) fn gpu(&mut self) -> Result<Arc<Gpu>> {
        let ordinal = match self.choice {
            Choice::Cpu => {
                return Err(
                    Error::usage("this needs a GPU, and the session is on the CPU").help("open the session on `cuda`")
                );
            }
            Choice::Auto => self.auto_ordinal,
            Choice::Cuda(ordinal) => ordinal,
        };
        let gpu = self.gpu.take().map_or_else(|| Gpu::open(ordinal, self.context.get()), Ok)?;
        self.context = gpu.context.remember();
        Ok(self.gpu.insert(gpu).clone())
    }

    /// Puts a result that was made on the host on a GPU: the session's, or else that of the points, or else the first.
    pub(super) fn upload(&mut self, bytes: &[u8], stats: &SourceStats) -> Result<ResultMemory> {
        let context = match self.choice {
            Choice::Cpu => Context::of_gpu(stats.on_gpu.first().map_or(0, |column| column.ordinal))?,
            _ => self.gpu()?.context.clone(),
        };
        let memory = context.allocate_result(ResultKind::List, bytes.len(), &Weak::new())?;
        memory.write(0, bytes).map(|()| memory)
    }

    /// Merges saved states within the session's memory and threads.
    pub(crate) fn merger(&self, cancel: &Cancel) -> Merger {
        let threads = Some(self.settings.threads());
        Merger { memory: self.cpu().budget.host.limit, threads, cancel: cancel.clone(), crs: None }
    }

    pub(crate) fn held(&self) -> Vec<Allocation> {
        let on_gpu = self.context.get().into_iter().flat_map(|context| context.held());
        on_gpu.chain(self.host_kernels.held()).chain(self.kept.held()).collect()
    }

    pub(crate) fn release(&mut self) {
        self.kept.clear();
        self.threads = IdleThreads;
        self.gpu = None;
        self.host_kernels = HostKernels::default();
    }
}

/// What a job on the CPU says if it reads columns that are on a GPU.
pub(super) fn note_on_copies(program: &Program, stats: &SourceStats) -> Option<String> {
    let ordinal = stats.first_gpu_column(&program.stored_places())?.ordinal;
    Some(format!("the arrays on cuda:{ordinal} were copied to the host, since the job ran on the CPU"))
}

fn note_on_gpu(error: &Error) -> String {
    let in_one_line = error.to_string().replace("\n  help: ", "; ").replace("\n  ", ": ");
    format!("the GPU would have been quicker, but {in_one_line}")
}
