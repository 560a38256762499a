//! Planes on the GPU: cleared once, folded into segment by segment, and brought back when they are asked for.

use std::sync::Arc;

use super::order::Bags;
use super::unpack::Unpack;
use super::{Context, Gpu, Memory, Module, Shape};
use crate::error::Result;
use crate::host::{self, Pages};
use crate::kernel::{Addresses, ENTRY, Launch, Placing, Tally, Target};
use crate::pipeline::{self, Device, Order, Segment};
use crate::place::Narrower;
use crate::plan::{Feeding, Folded, GpuPlan, Task};

/// It can be fed any number of clouds, always with the same task and on the same GPU.
pub(crate) struct Folding {
    plan: GpuPlan,
    module: Arc<Module>,
    workspace: Memory,
    launch: Launch,
    bags: Option<Bags>,
    unpack: Option<Arc<Unpack>>,
    /// What the host has counted. The device has the rest.
    pub(super) tally: Tally,
}

impl Folding {
    pub(crate) fn new(gpu: &mut Gpu, task: &Task, plan: &GpuPlan) -> Result<Self> {
        let Some(unpacking) = &plan.unpacking else { return Self::of_columns(gpu, task, plan) };
        let (unpack, folding) = Unpack::new(gpu, unpacking, |gpu| Self::of_columns(gpu, task, plan))?;
        Ok(Self { unpack: Some(unpack.into()), ..folding })
    }

    fn of_columns(gpu: &mut Gpu, task: &Task, plan: &GpuPlan) -> Result<Self> {
        let (program, at) = (&task.program, &plan.workspace);
        let name = program.user.as_ref().map_or("for the statistics", |user| &user.kernel.name);
        let (module, workspace) =
            gpu.compile_during(name, &program.fold_code(Target::Cuda, plan.placing), &[ENTRY], |gpu| {
                gpu.ring(plan.transfer.ring)?;
                let workspace = gpu.context.allocate("planes and working space", at.bytes)?;
                workspace.clear(at.sort_counts)?;
                let rulers = task
                    .rulers
                    .iter()
                    .flat_map(|ruler| [&ruler.marks.thresholds[..], &ruler.centres])
                    .zip(at.rulers.as_flattened());
                let tables =
                    program.user.iter().flat_map(|user| &user.tables).map(|values| &values[..]).zip(&at.tables);
                rulers
                    .chain(tables)
                    .try_for_each(|(numbers, &at)| workspace.write(at, bytemuck::cast_slice(numbers)))?;
                Ok(workspace)
            })?;
        let address = |at: &usize| workspace.address(*at, 0);
        let addresses = Addresses {
            rulers: at.rulers.iter().map(|pair| pair.each_ref().map(address)).collect(),
            tally: address(&at.tally),
            planes: at.planes.iter().map(address).collect(),
            bags: at
                .bags
                .iter()
                .zip((at.bag_counts..).step_by(8))
                .map(|(records, count)| [address(records), address(&count)])
                .collect(),
            tables: at.tables.iter().map(address).collect(),
            cells: plan.cells,
            copies: plan.copies,
        };
        let launch = Launch::new(program, plan.placing, &task.rulers, task.track_range, &addresses);
        let bags = (!program.bags.is_empty()).then(|| Bags::new(gpu, program, plan)).transpose()?;
        Ok(Self { plan: plan.clone(), module, workspace, launch, bags, unpack: None, tally: Tally::default() })
    }

    pub(crate) fn feed(&mut self, gpu: &mut Gpu, task: &Task, feeding: &Feeding<'_>) -> Result<()> {
        let (context, plan) = (gpu.context.clone(), self.plan.clone());
        let (ring, narrower) = (gpu.ring(plan.transfer.ring)?, Narrower::new(task, plan.placing, &plan.unplaced));
        let mut parts = feeding.cloud.parts(&task.program.request(plan.transfer.slot.capacity))?;
        if plan.placing != Placing::Device {
            parts = narrower.narrow(parts, feeding.first_index);
        }
        let order = if task.program.uses_index() { Order::Input } else { Order::Any };
        let (read, unpacked) = context.tracing(feeding.timeline, || match self.unpack.clone() {
            Some(unpack) => unpack.stream(ring, &plan.transfer, (parts, order), feeding, |segment| {
                self.fold(task, segment, feeding.first_index)
            }),
            None => {
                let fold = |segment: &Segment<'_, Context>| {
                    self.fold(task, segment, feeding.first_index)?;
                    (feeding.advance)(segment.points as u64)
                };
                Ok((pipeline::stream(&context, ring, &plan.transfer, parts, order, feeding.timeline, fold)?, 0))
            }
        })?;
        self.tally.merge(&Tally { read, unpacked, ..narrower.tally() });
        Ok(())
    }

    /// Queues the kernels for one segment.
    pub(super) fn fold(&mut self, task: &Task, segment: &Segment<'_, Context>, first_index: u64) -> Result<()> {
        if let Some(bags) = &mut self.bags {
            bags.make_room(&self.workspace, segment.points * task.turns())?;
        }
        let mut columns = segment.columns(&self.plan.transfer.segment);
        let placed = if self.plan.placing == Placing::Device { None } else { columns.next_back() };
        self.launch.aim(
            segment.points,
            first_index + segment.first_index,
            placed.map_or(0, |(cells, _)| cells),
            columns,
        );
        let shape = Shape::striding(segment.points, self.workspace.context());
        // SAFETY: the words are a `gf::Launch` for this program, over memory that the plan has sized.
        (0..task.program.phases())
            .try_for_each(|phase| unsafe { self.module.launch_with(0, shape, self.launch.in_phase(phase)) })
    }

    /// All that has been folded so far. More can follow.
    pub(crate) fn snapshot(&mut self, gpu: &mut Gpu, task: &Task, threads: usize) -> Result<Folded> {
        let (plan, context, mut tally) = (&self.plan, gpu.context.clone(), Tally::default());
        let (ring, cells) =
            (gpu.ring(plan.transfer.ring)?, task.directory.as_ref().map_or(plan.cells, |directory| directory.len()));
        if let Some(bags) = &mut self.bags {
            bags.settle(&self.workspace, ring)?;
        }
        context.finish()?;
        let states = (plan.copies - 1) * plan.cells + cells;
        let planes = task.program.planes.iter().map(|plane| Ok((plane.op, Pages::zeroed(states * plane.op.size())?)));
        let mut planes = planes.collect::<Result<Vec<_>>>()?;
        let targets = plan.workspace.planes.iter().copied().zip(planes.iter_mut().map(|(_, plane)| &mut plane[..]));
        let targets = targets.chain([(plan.workspace.tally, bytemuck::bytes_of_mut(&mut tally))]).collect();
        pipeline::download(&context, ring, &self.workspace, targets)?;
        for (op, plane) in planes.iter_mut().filter(|_| plan.copies > 1) {
            let (first, copies) = plane.split_at_mut(plan.cells * op.size());
            copies.chunks(first.len()).for_each(|copy| op.merge(first, copy));
            plane.truncate(cells * op.size());
        }
        if let Some(Bags { runs, .. }) = &self.bags {
            host::with_threads(threads, || runs.select(&task.program, &mut planes));
        }
        tally.merge(&self.tally);
        Ok(Folded { planes, tally })
    }
}
