//! Planes on the GPU: cleared once, folded into segment by segment, and brought back when they are asked for.

use std::sync::Arc;

use super::decode::Unpack;
use super::sort::SortBuffers;
use super::{Context, Gpu, Memory, Module, Shape};
use crate::backend::binning::HostBinner;
use crate::pipeline::{self, Device, Order, Segment};
use crate::plan::{Folded, GpuPlan, PassSpec, ScanContext};
use crate::program::kernel::{Addresses, Binning, CompileTarget, ENTRY, Launch, PassCounters};
use crate::util::error::Result;
use crate::util::host::{self, HostBuffer};

/// It can be fed any number of clouds, always with the same task and on the same GPU.
pub(crate) struct Folding {
    plan: GpuPlan,
    module: Arc<Module>,
    workspace: Memory,
    launch: Launch,
    sort_buffers: Option<SortBuffers>,
    unpack: Option<Arc<Unpack>>,
    /// What the host has counted. The device has the rest.
    pub(super) counters: PassCounters,
}

impl Folding {
    pub(crate) fn new(gpu: &mut Gpu, spec: &PassSpec, plan: &GpuPlan) -> Result<Self> {
        let Some(decoding) = &plan.decoding else { return Self::of_columns(gpu, spec, plan) };
        let (unpack, folding) = Unpack::new(gpu, decoding, |gpu| Self::of_columns(gpu, spec, plan))?;
        Ok(Self { unpack: Some(unpack.into()), ..folding })
    }

    fn of_columns(gpu: &mut Gpu, spec: &PassSpec, plan: &GpuPlan) -> Result<Self> {
        let program = &spec.program;
        let at = &plan.workspace;
        let name = program.user.as_ref().map_or("for the statistics", |user| &user.kernel.name);
        let (module, workspace) =
            gpu.compile_during(name, &program.fold_code(CompileTarget::Cuda, plan.binning), &[ENTRY], |gpu| {
                gpu.ring(plan.transfer.ring)?;
                let workspace = gpu.context.allocate("planes and working space", at.bytes)?;
                workspace.clear(at.sort_counts)?;
                let binners = spec
                    .binners
                    .iter()
                    .flat_map(|binner| [&binner.edges.thresholds[..], &binner.centres])
                    .zip(at.binners.as_flattened());
                let tables =
                    program.user.iter().flat_map(|user| &user.tables).map(|values| &values[..]).zip(&at.tables);
                binners
                    .chain(tables)
                    .try_for_each(|(numbers, &at)| workspace.write(at, bytemuck::cast_slice(numbers)))?;
                Ok(workspace)
            })?;
        let address = |at: &usize| workspace.address(*at, 0);
        let addresses = Addresses {
            binners: at.binners.iter().map(|pair| pair.each_ref().map(address)).collect(),
            counters: address(&at.counters),
            planes: at.planes.iter().map(address).collect(),
            sort_buffers: at
                .sort_buffers
                .iter()
                .zip((at.record_counts..).step_by(8))
                .map(|(records, count)| [address(records), address(&count)])
                .collect(),
            tables: at.tables.iter().map(address).collect(),
            cells: plan.cells,
            copies: plan.copies,
        };
        let launch = Launch::new(program, plan.binning, &spec.binners, spec.track_range, &addresses);
        let sort_buffers =
            (!program.sort_buffers.is_empty()).then(|| SortBuffers::new(gpu, program, plan)).transpose()?;
        Ok(Self {
            plan: plan.clone(),
            module,
            workspace,
            launch,
            sort_buffers,
            unpack: None,
            counters: PassCounters::default(),
        })
    }

    pub(crate) fn feed(&mut self, gpu: &mut Gpu, spec: &PassSpec, scan: &ScanContext<'_>) -> Result<()> {
        let context = gpu.context.clone();
        let plan = self.plan.clone();
        let ring = gpu.ring(plan.transfer.ring)?;
        let host_binner = HostBinner::new(spec, plan.binning, &plan.unplaced);
        let mut parts = scan.cloud.parts(&spec.program.request(plan.transfer.slot.capacity))?;
        if plan.binning != Binning::Device {
            parts = host_binner.narrow(parts, scan.first_index);
        }
        let order = if spec.program.uses_index() { Order::Input } else { Order::Any };
        let (read, decoded_on_device) = context.tracing(scan.timeline, || match self.unpack.clone() {
            Some(unpack) => unpack.stream(ring, &plan.transfer, (parts, order), scan, |segment| {
                self.fold(spec, segment, scan.first_index)
            }),
            None => {
                let fold = |segment: &Segment<'_, Context>| {
                    self.fold(spec, segment, scan.first_index)?;
                    (scan.advance)(segment.points as u64)
                };
                Ok((pipeline::stream(&context, ring, &plan.transfer, parts, order, scan.timeline, fold)?, 0))
            }
        })?;
        self.counters.merge(&PassCounters { read, decoded_on_device, ..host_binner.counters() });
        Ok(())
    }

    /// Queues the kernels for one segment.
    pub(super) fn fold(&mut self, spec: &PassSpec, segment: &Segment<'_, Context>, first_index: u64) -> Result<()> {
        if let Some(sort_buffers) = &mut self.sort_buffers {
            sort_buffers.make_room(&self.workspace, segment.points * spec.turns())?;
        }
        let mut columns = segment.columns(&self.plan.transfer.segment);
        let placed = if self.plan.binning == Binning::Device { None } else { columns.next_back() };
        self.launch.aim(
            segment.points,
            first_index + segment.first_index,
            placed.map_or(0, |(cells, _)| cells),
            columns,
        );
        let shape = Shape::striding(segment.points, self.workspace.context());
        // SAFETY: the words are a `gf::Launch` for this program, over memory that the plan has sized.
        (0..spec.program.phases())
            .try_for_each(|phase| unsafe { self.module.launch_with(0, shape, self.launch.in_phase(phase)) })
    }

    /// All that has been folded so far. More can follow.
    pub(crate) fn snapshot(&mut self, gpu: &mut Gpu, spec: &PassSpec, threads: usize) -> Result<Folded> {
        let plan = &self.plan;
        let context = gpu.context.clone();
        let mut counters = PassCounters::default();
        let ring = gpu.ring(plan.transfer.ring)?;
        let cells = spec.sparse_index.as_ref().map_or(plan.cells, |sparse_index| sparse_index.len());
        if let Some(sort_buffers) = &mut self.sort_buffers {
            sort_buffers.settle(&self.workspace, ring)?;
        }
        context.finish()?;
        let states = (plan.copies - 1) * plan.cells + cells;
        let planes =
            spec.program.planes.iter().map(|plane| Ok((plane.op, HostBuffer::zeroed(states * plane.op.size())?)));
        let mut planes = planes.collect::<Result<Vec<_>>>()?;
        let targets = plan.workspace.planes.iter().copied().zip(planes.iter_mut().map(|(_, plane)| &mut plane[..]));
        let targets = targets.chain([(plan.workspace.counters, bytemuck::bytes_of_mut(&mut counters))]).collect();
        pipeline::download(&context, ring, &self.workspace, targets)?;
        for (op, plane) in planes.iter_mut().filter(|_| plan.copies > 1) {
            let (first, copies) = plane.split_at_mut(plan.cells * op.size());
            copies.chunks(first.len()).for_each(|copy| op.merge(first, copy));
            plane.truncate(cells * op.size());
        }
        if let Some(SortBuffers { runs, .. }) = &self.sort_buffers {
            host::with_threads(threads, || runs.select(&spec.program, &mut planes));
        }
        counters.merge(&self.counters);
        Ok(Folded { planes, counters })
    }
}
