//! One pass on the GPU: clear the planes, fold each segment into them, and bring them back.

use super::Gpu;
use super::memory::Memory;
use super::module::Shape;
use crate::error::Result;
use crate::host::Pages;
use crate::kernel::Tally;
use crate::pipeline::{self, Device, Order, Segment};
use crate::plan::{Folded, GpuPlan, Pass};

/// As in `__launch_bounds__` in kernels/fold.cu.
const THREADS: usize = 256;
/// Enough blocks to fill each processor. Beyond that, threads take several points each.
const BLOCKS_PER_PROCESSOR: usize = 8;

impl Gpu {
    pub(crate) fn fold(&mut self, pass: Pass<'_>, plan: &GpuPlan) -> Result<Folded> {
        let (context, transfer) = (self.context.clone(), &plan.transfer);
        let (module, workspace) = self.compile_during("fold kernel", &pass.program.code(), &["gf_fold"], |gpu| {
            gpu.ring(transfer.ring)?;
            let workspace = context.allocate("planes", plan.workspace.bytes)?;
            workspace.clear()?;
            for (ruler, &at) in pass.rulers.iter().zip(&plan.workspace.thresholds) {
                workspace.write(at, bytemuck::cast_slice(&ruler.marks.thresholds))?;
            }
            Ok(workspace)
        })?;

        let ring = self.ring(transfer.ring)?;
        let parts = pass.cloud.parts(&pass.program.request(transfer.slot.capacity))?;
        let order = if pass.program.uses_index() { Order::Input } else { Order::Any };
        let most_blocks = context.card().processors * BLOCKS_PER_PROCESSOR;
        let read = pipeline::stream(&context, ring, transfer, parts, order, |stager| {
            let (mut words, mut read) = (Vec::new(), 0);
            while let Some(segment) = stager.next()? {
                launch_words(&pass, plan, &workspace, &segment, &mut words);
                let blocks = segment.points.div_ceil(THREADS).min(most_blocks) as u32;
                let shape = Shape { blocks: [blocks, 1, 1], threads: [THREADS as u32, 1, 1], shared_bytes: 0 };
                // SAFETY: the words are a `gf::Launch` for this program, over memory that the plan has sized.
                unsafe { module.launch(0, shape, &mut [words.as_mut_ptr().cast()])? };
                read += segment.points as u64;
                (pass.advance)(segment.points as u64)?;
                stager.release(segment)?;
            }
            Ok(read)
        })?;

        let ops = || pass.program.planes.iter().map(|plane| plane.op);
        let mut planes =
            ops().map(|op| Pages::zeroed(plan.copies * plan.cells * op.size())).collect::<Result<Vec<_>>>()?;
        let mut tally = Tally::default();
        let mut targets: Vec<_> =
            plan.workspace.planes.iter().copied().zip(planes.iter_mut().map(|plane| &mut plane[..])).collect();
        targets.push((plan.workspace.tally, bytemuck::bytes_of_mut(&mut tally)));
        pipeline::download(&context, ring, &workspace, targets)?;
        for (op, plane) in ops().zip(&mut planes) {
            let (first, copies) = plane.split_at_mut(plan.cells * op.size());
            copies.chunks(first.len()).for_each(|copy| op.merge(first, copy));
            plane.truncate(plan.cells * op.size());
        }
        Ok(Folded { planes: ops().zip(planes).collect(), tally: Tally { read, ..tally } })
    }
}

/// Writes the fields of `gf::Launch` in kernels/points.cuh.
fn launch_words(
    pass: &Pass<'_>,
    plan: &GpuPlan,
    workspace: &Memory,
    segment: &Segment<'_, super::Context>,
    words: &mut Vec<u64>,
) {
    words.clear();
    words.extend([segment.points as u64, segment.first_index]);
    for ((&at, decode), dtype) in segment.offsets.iter().zip(&segment.decodes).zip(&plan.transfer.segment.dtypes) {
        words.push(segment.memory.address(at, segment.points * dtype.size()));
        words.extend([decode.multiply, decode.add, decode.divide].map(f64::to_bits));
    }
    for (ruler, &at) in pass.rulers.iter().zip(&plan.workspace.thresholds) {
        let thresholds = workspace.address(at, size_of_val(ruler.marks.thresholds.as_slice()));
        words.extend([
            thresholds,
            ruler.marks.low.to_bits(),
            ruler.marks.per_step.to_bits(),
            ruler.marks.cells().into(),
        ]);
    }
    words.extend([plan.cells as u64, plan.copies as u64, pass.track_range.into()]);
    words.push(workspace.address(plan.workspace.tally, size_of::<Tally>()));
    let planes = pass.program.planes.iter().zip(&plan.workspace.planes);
    words.extend(planes.map(|(plane, &at)| workspace.address(at, plan.copies * plan.cells * plane.op.size())));
}
