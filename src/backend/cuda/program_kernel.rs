//! A program's compiled kernel on the GPU, with the rasters that it looks up, and its launches on segments.

use std::sync::Arc;

use super::{Context, Gpu, Memory, Module, Shape};
use crate::backend::PassSpec;
use crate::pipeline::{Device, Segment};
use crate::plan::UploadPlan;
use crate::program::kernel::{
    Addresses, Binning, CellRun, CompileTarget, ENTRY, InputAddress, Launch, PassCounters, Stage,
};
use crate::source::points::GpuAddress;
use crate::util::error::Result;

pub(super) struct ProgramKernel {
    module: Arc<Module>,
    launch: Launch,
    binning: Binning,
    addresses: Addresses,
    has_cells: bool,
    phases: usize,
    /// The stages whose entry points follow the first.
    cell_stages: Vec<Stage>,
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
            true if plan.transfer.ring.is_empty() && spec.is_plain_fold() => {
                ("for the statistics", program.plain_fold_code())
            }
            true => ("for the statistics", program.fold_code(CompileTarget::Cuda, plan.binning, spec.is_sparse())),
            false => ("for the map", program.map_code(CompileTarget::Cuda, plan.binning)),
        };
        let name = program.user.as_ref().map_or(usual_name, |user| &user.kernel.name);
        let cell_stages = program.user.as_ref().map_or(Vec::new(), |user| user.kernel.declared.cell_stages());
        let entries = Vec::from_iter([ENTRY].into_iter().chain(cell_stages.iter().map(|stage| stage.entry())));
        let (module, ((mut addresses, made), rasters)) = gpu.compile_during(name, &code, &entries, || {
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
            binning: plan.binning,
            addresses,
            has_cells: program.sends_cells(plan.binning),
            phases: program.phases(),
            cell_stages,
            _rasters: rasters,
        };
        Ok((kernel, made))
    }

    /// Takes the parameters of a pass that is otherwise its own.
    pub(super) fn rebind(&mut self, spec: &PassSpec) {
        self.launch = Launch::new(&spec.program, self.binning, &spec.binners, spec.track_range, &self.addresses);
    }

    /// Queues the kernel on a segment. `outputs` has an address for each of the program's outputs.
    ///
    /// # Safety
    /// Each output must have room for the segment's points, and any sort buffer room for their records.
    pub(super) unsafe fn launch(&mut self, segment: &Segment<'_, Context>, outputs: &[u64]) -> Result<()> {
        let staged = |column: usize| {
            segment.memory.address(segment.offsets[column], segment.points * segment.dtypes[column].size())
        };
        let inputs = segment.dtypes.len() - usize::from(self.has_cells);
        let cells = if self.has_cells { staged(inputs) } else { 0 };
        let inputs = segment.decodes.iter().take(inputs).enumerate().map(|(column, &decode)| {
            match segment.in_place.get(column) {
                Some(&Some(GpuAddress { first, stride, .. })) => InputAddress { first, stride, decode },
                _ => InputAddress::contiguous(staged(column), segment.dtypes[column], decode),
            }
        });
        self.launch.aim(segment.points, segment.first_index, cells, inputs)?;
        self.launch.set_outputs(outputs);
        let shape = Shape::balanced(segment.points, self.module.context());
        for phase in 0..self.phases {
            // SAFETY: the words are a `gf::Launch` for this program, over memory that the plan has sized.
            unsafe { self.module.launch_with(0, shape, self.launch.in_phase(phase))? };
        }
        Ok(())
    }

    /// Queues the user's `gather` or `finish` on some cells, if the kernel has that function.
    ///
    /// # Safety
    /// The cells must be slots of the planes, and any records must be sorted and on the device.
    pub(super) unsafe fn launch_on_cells(&mut self, stage: Stage, mut cells: CellRun) -> Result<()> {
        let Some(at) = self.cell_stages.iter().position(|&own| own == stage) else { return Ok(()) };
        let shape = Shape::striding((cells.end - cells.first) as usize, self.module.context());
        let mut arguments = [self.launch.in_phase(0).as_ptr().cast_mut().cast(), (&raw mut cells).cast()];
        // SAFETY: these are the entry's parameters, which the driver only reads.
        unsafe { self.module.launch(1 + at, shape, &mut arguments) }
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
    let table_bytes: usize = spec.program.tables().iter().map(|values| size_of_val(&values[..])).sum();
    let memory = context.allocate("tables and counters", size_of::<PassCounters>() + table_bytes)?;
    memory.clear(0..size_of::<PassCounters>())?;
    let tables = write_tables(&memory, spec)?;
    Ok((Addresses { counters: memory.address(0, 0), tables, ..Addresses::default() }, memory))
}

/// Writes the tables to memory from [`allocate_tables`], and returns their addresses.
pub(super) fn write_tables(memory: &Memory, spec: &PassSpec) -> Result<Vec<u64>> {
    let mut at = size_of::<PassCounters>();
    let mut addresses = Vec::new();
    for values in spec.program.tables() {
        memory.write(at, bytemuck::cast_slice(values))?;
        addresses.push(memory.address(at, 0));
        at += size_of_val(&values[..]);
    }
    Ok(addresses)
}
