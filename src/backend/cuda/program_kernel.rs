//! A program's compiled kernel on the GPU, with the rasters that it looks up, and its launches on segments.

use std::sync::Arc;

use super::{Context, Gpu, Memory, Module, Shape};
use crate::backend::PassSpec;
use crate::pipeline::{Device, Segment};
use crate::plan::UploadPlan;
use crate::program::kernel::{Addresses, Binning, CompileTarget, ENTRY, InputAddress, Launch, PassCounters};
use crate::util::error::Result;

pub(super) struct ProgramKernel {
    module: Arc<Module>,
    launch: Launch,
    has_cells: bool,
    phases: usize,
    _rasters: Vec<Memory>,
}

impl ProgramKernel {
    /// `allocate` runs while the kernel compiles. It makes the sink's memory, and says where things are in that.
    pub(super) fn new<T>(
        gpu: &Gpu,
        spec: &PassSpec,
        plan: &UploadPlan,
        allocate: impl FnOnce() -> Result<(Addresses, T)>,
    ) -> Result<(Self, T)> {
        let program = &spec.program;
        Launch::expect_to_fit_a_gpu(program, plan.binning)?;
        let (usual_name, code) = match program.outputs.is_empty() {
            true => ("for the statistics", program.fold_code(CompileTarget::Cuda, plan.binning, spec.is_sparse())),
            false => ("for the map", program.map_code(CompileTarget::Cuda, plan.binning)),
        };
        let name = program.user.as_ref().map_or(usual_name, |user| &user.kernel.name);
        let (module, ((mut addresses, made), rasters)) = gpu.compile_during(name, &code, &[ENTRY], || {
            let allocated = allocate()?;
            let mut rasters = Vec::new();
            for raster in program.rasters.iter().filter(|_| plan.binning == Binning::Device) {
                let memory = gpu.context.allocate(raster.role, raster.values.len())?;
                memory.write(0, &raster.values)?;
                rasters.push(memory);
            }
            Ok((allocated, rasters))
        })?;
        addresses.rasters = rasters.iter().map(|raster| raster.address(0, 0)).collect();
        let kernel = Self {
            module,
            launch: Launch::new(program, plan.binning, &spec.binners, spec.track_range, &addresses),
            has_cells: program.sends_cells(plan.binning),
            phases: program.phases(),
            _rasters: rasters,
        };
        Ok((kernel, made))
    }

    /// Queues the kernel on a segment. `outputs` has an address for each of the program's outputs.
    ///
    /// # Safety
    /// Each output must have room for the segment's points, and any sort buffer room for their records.
    pub(super) unsafe fn launch(&mut self, segment: &Segment<'_, Context>, outputs: &[u64]) -> Result<()> {
        let columns = segment.dtypes.iter().zip(&segment.offsets);
        let mut addresses = columns.map(|(dtype, &at)| segment.memory.address(at, segment.points * dtype.size()));
        let cells = if self.has_cells { addresses.next_back().unwrap_or(0) } else { 0 };
        let inputs = addresses.zip(segment.dtypes).zip(&segment.decodes);
        let inputs = inputs.map(|((first, &dtype), &decode)| InputAddress::contiguous(first, dtype, decode));
        self.launch.aim(segment.points, segment.first_index, cells, inputs);
        self.launch.set_outputs(outputs);
        let shape = Shape::striding(segment.points, self.module.context());
        for phase in 0..self.phases {
            // SAFETY: the words are a `gf::Launch` for this program, over memory that the plan has sized.
            unsafe { self.module.launch_with(0, shape, self.launch.in_phase(phase))? };
        }
        Ok(())
    }
}

/// Waits for the kernels so far, and returns the counters that they keep at `at` in `memory`, leaving those at zero.
pub(super) fn take_counters(memory: &Memory, at: usize) -> Result<PassCounters> {
    let mut counters = PassCounters::default();
    memory.read(at, bytemuck::bytes_of_mut(&mut counters))?;
    memory.clear(at..at + size_of::<PassCounters>())?;
    Ok(counters)
}

/// The memory that a kernel with outputs needs: its counters, and then the user's tables.
pub(super) fn allocate_tables(context: &Context, spec: &PassSpec) -> Result<(Addresses, Memory)> {
    let mut bytes = bytemuck::bytes_of(&PassCounters::default()).to_vec();
    let mut starts = Vec::new();
    for values in spec.program.tables() {
        starts.push(bytes.len());
        bytes.extend_from_slice(bytemuck::cast_slice(values));
    }
    let memory = context.allocate("tables and counters", bytes.len())?;
    memory.write(0, &bytes)?;
    let tables = starts.into_iter().map(|at| memory.address(at, 0)).collect();
    Ok((Addresses { counters: memory.address(0, 0), tables, ..Addresses::default() }, memory))
}
