//! The CPU back end. Each thread takes parts as they come, and works on them a column at a time in small blocks.

mod cells;
mod compile;
mod fold;
mod folder;
mod map;
mod reader;
mod store;
mod user;
mod vectors;
mod words;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use compile::Compiled;
pub(crate) use compile::has_compiler;
pub(crate) use reader::{HostReader, HostSink, Worker};

use super::{Backend, FoldSink, MapSink, PassSpec};
use crate::plan::{Allocation, CpuPlan, DeviceBudget, PassPlan, Shortfall, Workload};
use crate::program::kernel::{Binning, CompileTarget, Program};
use crate::source::points::SourceStats;
use crate::util::cache::LoadedKernels;
use crate::util::error::Result;

pub(crate) struct Cpu {
    pub budget: DeviceBudget,
    pub kernels: HostKernels,
}

impl Backend for Cpu {
    fn name(&self) -> String {
        "cpu".into()
    }

    fn model(&self) -> &str {
        "cpu"
    }

    fn context_bytes(&self) -> Option<u64> {
        None
    }

    fn budget(&self) -> &DeviceBudget {
        &self.budget
    }

    fn plan(&self, workload: Workload<'_>) -> std::result::Result<PassPlan, Shortfall> {
        Ok(CpuPlan::fit(workload, &self.budget)?.describe(workload))
    }

    fn fold_sink(&self, spec: Arc<PassSpec>, stats: &SourceStats) -> Result<Box<dyn FoldSink>> {
        let plan = CpuPlan::fit(spec.workload(stats), &self.budget)?;
        let target = CompileTarget::Host { shares_planes: plan.shared };
        let code = || spec.program.fold_code(target, Binning::Host, spec.is_sparse());
        let kernel = self.kernels.build(&spec.program, code)?;
        Ok(Box::new(fold::Fold::new(spec, plan, kernel)?))
    }

    fn map_sink(&self, spec: Arc<PassSpec>, stats: &SourceStats) -> Result<Box<dyn MapSink>> {
        let plan = CpuPlan::fit(spec.workload(stats), &self.budget)?;
        let code = || spec.program.map_code(CompileTarget::Host { shares_planes: false }, Binning::Host);
        let kernel = self.kernels.build(&spec.program, code)?;
        Ok(Box::new(map::Map::new(spec, plan, kernel)?))
    }
}

/// Users' kernels that have been built for the CPU, kept from job to job. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct HostKernels(Arc<Mutex<LoadedKernels<Compiled>>>);

impl HostKernels {
    pub(crate) fn held(&self) -> Vec<Allocation> {
        self.lock().iter().map(|kernel| kernel.held.clone()).collect()
    }

    /// The program's user's kernel, if it has one, built from the source that `code` makes.
    fn build(&self, program: &Program, code: impl FnOnce() -> String) -> Result<Option<Arc<Compiled>>> {
        let Some(user) = &program.user else { return Ok(None) };
        let code = code();
        let mut loaded = self.lock();
        Ok(Some(match loaded.get(&code) {
            Some(kernel) => kernel,
            None => loaded.keep(&code, Compiled::new(&user.kernel, &code)?),
        }))
    }

    fn lock(&self) -> MutexGuard<'_, LoadedKernels<Compiled>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
