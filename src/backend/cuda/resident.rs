//! A grid's planes that stay on the GPU. Bands are computed from them there, and they come back only if the host asks.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use super::finish::{BandKernels, Folded, TileLaunch};
use super::page_locks::PageLocks;
use super::result::{DeviceSpares, ResultKind, ResultMemory};
use super::{Gpu, Memory};
use crate::backend::PassSpec;
use crate::grid::{DevicePlanes, FillWeights, State, WindowPlanes};
use crate::pipeline::{self, Device};
use crate::plan::FoldBuffers;
use crate::program::kernel::{Op, Program};
use crate::source::points::Dtype;
use crate::util::error::Result;
use crate::util::host::{HostBuffer, HostSpares};
use crate::util::kernel_files::kernel_file;
use crate::util::shared_struct::shared_struct;

/// In kernels/finish/array.cu.
const ENTRIES: [&str; 2] = ["gf_merge_copies", "gf_make_array"];
const MERGE_COPIES: usize = 0;
const MAKE_ARRAY: usize = 1;

shared_struct! {
    struct MergeLaunch as "gf::MergeLaunch" {
        cells: u64,
        copies: u64,
    }
}

/// The source of the kernels, which follows that of the job's bands.
pub(super) fn code(program: &Program) -> String {
    let planes = program.planes.iter().enumerate();
    let operations =
        planes.map(|(at, plane)| format!(" GF_EACH({at}, {:?}, {})", plane.op.element(), plane.op.length()));
    [
        &format!("#define GF_OPERATIONS(GF_EACH){}\n", operations.collect::<String>()),
        kernel_file!("fold/planes.cuh"),
        kernel_file!("finish/array.cu"),
        &MergeLaunch::layout_checks(),
    ]
    .concat()
}

pub(super) fn compile_during<T>(
    gpu: &Gpu,
    spec: &PassSpec,
    meanwhile: impl FnOnce() -> Result<T>,
) -> Result<(BandKernels, T)> {
    BandKernels::new(gpu, spec, &code(&spec.program), &ENTRIES, meanwhile)
}

pub(crate) struct ResidentPlanes {
    /// It is laid out as the planes are at the start of the fold's memory.
    memory: ResultMemory,
    plan: FoldBuffers,
    spec: Arc<PassSpec>,
    kernels: BandKernels,
    kept: KeptMemory,
}

/// What the job reuses from result to result, for as long as its sink lives.
pub(super) struct KeptMemory {
    pub device_spares: Weak<DeviceSpares>,
    pub host_spares: Weak<HostSpares>,
    pub page_locks: Weak<Mutex<PageLocks>>,
}

impl ResidentPlanes {
    /// Queues a copy of a fold's complete planes, so that the fold can go on or start again.
    pub(super) fn copy_of(
        from: &Memory,
        plan: &FoldBuffers,
        spec: &Arc<PassSpec>,
        kernels: &BandKernels,
        kept: KeptMemory,
    ) -> Result<Self> {
        let memory = from.context().allocate_result(ResultKind::Planes, plan.plane_bytes(), &kept.device_spares)?;
        memory.copy_from(from, plan.plane_bytes())?;
        let kernels = kernels.clone();
        let planes = Self { memory, plan: plan.clone(), spec: spec.clone(), kernels, kept };
        if plan.copies > 1 {
            let launch = MergeLaunch { cells: plan.cells as u64, copies: plan.copies as u64 };
            // SAFETY: this is a `gf::MergeLaunch`, with the plan's own counts.
            unsafe { planes.kernels.launch(MERGE_COPIES, launch, plan.cells, planes.folded(), 0.0)? };
        }
        Ok(planes)
    }

    fn folded(&self) -> Folded<'_> {
        Folded { memory: &self.memory, plan: &self.plan, spec: &self.spec }
    }

    /// Copies some ranges of device memory to a buffer each. While the job is kept, those are its own pinned ones.
    fn fetch(&self, memory: &Memory, ranges: &[Range<usize>]) -> Result<Vec<HostBuffer>> {
        let context = memory.context();
        let buffers = ranges.iter().map(|bytes| HostBuffer::to_overwrite(bytes.len(), &self.kept.host_spares));
        let mut buffers = buffers.collect::<Result<Vec<_>>>()?;
        let page_locks = self.kept.page_locks.upgrade();
        // The lock is held during the copies, so that no other thread unpins their targets.
        let mut page_locks = page_locks.as_ref().map(|locks| locks.lock().unwrap_or_else(PoisonError::into_inner));
        if let Some(page_locks) = &mut page_locks {
            page_locks.pin_all(context, &mut buffers);
        }
        context.finish()?;
        let targets = ranges.iter().zip(&mut buffers).map(|(bytes, buffer)| (bytes.start, &mut buffer[..])).collect();
        pipeline::download_directly(context, memory, targets).map(|()| buffers)
    }

    /// Queues the computing of every band, as one array. `None` if an integer type may not hold some value.
    ///
    /// `state` is the one that has these planes.
    pub(crate) fn bands(&self, state: &State, dtype: Dtype) -> Result<Option<ResultMemory>> {
        let weights = (state.fill > 0).then(|| FillWeights::new(state.geometry(), state.fill));
        let quadrant = weights.as_ref().map_or(Vec::new(), FillWeights::quadrant);
        let has_flag = !dtype.is_float();
        // The weights of holes' neighbours and the flag follow the values.
        let value_bytes = state.bands().len() * state.cells() * dtype.size();
        let weights_at = value_bytes.next_multiple_of(8);
        let flag_at = weights_at + size_of_val(&quadrant[..]);
        let bytes = flag_at + usize::from(has_flag) * size_of::<u32>();
        let out = self.memory.context().allocate_result(ResultKind::Bands, bytes, &self.kept.device_spares)?;
        out.write(weights_at, bytemuck::cast_slice(&quadrant))?;
        if has_flag {
            out.clear(flag_at..bytes)?;
        }

        let launch = TileLaunch {
            count: state.cells() as u64,
            samples: state.bands().len() as u64,
            fill: state.fill as i64,
            aspect: weights.map_or(1.0, |weights| weights.aspect),
            weights: out.address(weights_at, 0),
            out: out.address(0, value_bytes),
            has_doubt: out.address(flag_at, 0),
            ..TileLaunch::of_cells(&self.spec, state.shape(), state.start(), state.fill_halo()).in_type(dtype)
        };
        // SAFETY: this is a `gf::TileLaunch` for cells of these planes, and the array has room. Floats raise no flag.
        unsafe { self.kernels.launch(MAKE_ARRAY, launch, state.cells(), self.folded(), state.measure())? };
        let mut flag = [0; size_of::<u32>()];
        if has_flag {
            out.read(flag_at, &mut flag)?;
        }
        Ok((u32::from_ne_bytes(flag) == 0).then_some(out))
    }
}

impl DevicePlanes for ResidentPlanes {
    fn ops(&self) -> Vec<Op> {
        self.spec.program.ops()
    }

    fn download(&self) -> Result<WindowPlanes> {
        let ops = self.ops();
        let ranges =
            Vec::from_iter(ops.iter().zip(&self.plan.planes).map(|(op, &at)| at..at + self.plan.cells * op.size()));
        let planes = ops.into_iter().zip(self.fetch(&self.memory, &ranges)?).collect();
        Ok(self.spec.window_planes(planes, None))
    }

    fn download_bands(&self, state: &State, runs: &[Range<usize>]) -> Result<Vec<HostBuffer>> {
        let bands = self.bands(state, Dtype::F64)?.expect("an `f64` holds every value");
        let band_bytes = state.cells() * size_of::<f64>();
        self.fetch(&bands, &Vec::from_iter(runs.iter().map(|run| run.start * band_bytes..run.end * band_bytes)))
    }
}
