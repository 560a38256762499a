//! The CUDA back end. The driver and the compiler are found at run time, so it builds with no toolkit.

mod collect;
mod column;
mod context;
mod decode;
mod devices;
mod driver;
mod encode;
mod finish;
mod fold;
mod foreign;
mod gpu;
mod in_place;
mod interpolate;
mod lend;
mod link;
mod locate;
mod map;
mod marks;
mod memory;
mod module;
mod nvrtc;
mod page_locks;
mod pick;
mod probe;
mod program_kernel;
mod radix;
mod reader;
mod records;
mod resident;
mod result;
mod sort;
mod sys;
#[cfg(test)]
pub(crate) mod tests;
mod trace;
mod write;

use std::any::Any;
use std::sync::Arc;

pub(crate) use column::{GpuValues, gpu_holding};
pub(crate) use context::{Context, WeakContext};
pub use devices::{DeviceInfo, devices};
pub(crate) use driver::{capacity, expect_gpu, is_absent};
pub(crate) use encode::{ChunkFetcher, DeviceChunk};
pub(crate) use gpu::Gpu;
pub(crate) use lend::{Lend, LentSegment};
pub use locate::search_for_nvrtc_in;
pub(crate) use marks::Marks;
pub(crate) use memory::Memory;
pub(crate) use module::{Module, Shape};
pub(crate) use pick::{Pick, PickedRun};
pub(crate) use reader::Fillers;
pub(crate) use records::{FATES, Misfit, RecordChanges};
pub(crate) use resident::ResidentPlanes;
pub(crate) use result::{DeviceSpares, ResultKind, ResultMemory};
pub(crate) use write::{Keeps, RecordRoute, RecordSink, RecordSpec};

use super::{Backend, FoldSink, MapSink, PassSpec};
use crate::plan::{DeviceBudget, GpuPlan, PassPlan, Shortfall, Workload};
use crate::source::points::SourceStats;
use crate::util::error::Result;

#[derive(Clone)]
pub(crate) struct Cuda {
    pub gpu: Arc<Gpu>,
    pub budget: DeviceBudget,
    /// The session's whole limit. The budget has what was left of it.
    pub limit: Option<u64>,
}

impl Cuda {
    /// The back end itself, if it is a GPU.
    pub(crate) fn of(backend: &dyn Backend) -> Option<&Self> {
        (backend as &dyn Any).downcast_ref()
    }
}

impl Backend for Cuda {
    fn name(&self) -> String {
        format!("cuda:{}", self.gpu.context.card().ordinal)
    }

    fn model(&self) -> &str {
        self.gpu.model()
    }

    fn context_bytes(&self) -> Option<u64> {
        Some(self.gpu.taken_at_start)
    }

    fn budget(&self) -> &DeviceBudget {
        &self.budget
    }

    fn plan(&self, workload: Workload<'_>) -> std::result::Result<PassPlan, Shortfall> {
        Ok(match workload.program.outputs.is_empty() {
            true => GpuPlan::for_fold(workload, &self.budget)?.describe(workload),
            false => GpuPlan::for_map(workload, &self.budget)?.describe(workload),
        })
    }

    fn fold_sink(&self, spec: Arc<PassSpec>, stats: &SourceStats) -> Result<Box<dyn FoldSink>> {
        Ok(Box::new(fold::Fold::new(self, spec, stats)?))
    }

    fn map_sink(&self, spec: Arc<PassSpec>, stats: &SourceStats) -> Result<Box<dyn MapSink>> {
        Ok(Box::new(map::Map::new(self, spec, stats)?))
    }
}
