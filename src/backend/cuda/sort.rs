//! Bags on the GPU. They are sorted there, and go to the host as runs only when they are full or must.

use std::sync::Arc;

use super::{Context, Gpu, Memory, Module, Shape};
use crate::backend::sort::Runs;
use crate::pipeline::{self, Device, Ring};
use crate::plan::{GpuPlan, SORT_WARPS};
use crate::program::kernel::{Program, Rank, SORT_CODE};
use crate::util::error::Result;
use crate::util::host::HostBuffer;

/// In kernels/sort/radix.cu.
const ENTRIES: [&str; 4] = ["gf_count_digits", "gf_sum_digits", "gf_move_records", "gf_quantile"];
const WARPS_A_BLOCK: usize = 8;
/// A sorted sort buffer goes to the host in runs of this many bytes, which bounds what is in passage.
const RUN_BYTES: usize = 64 << 20;

pub(super) struct SortBuffers {
    module: Arc<Module>,
    program: Program,
    plan: GpuPlan,
    pub runs: Runs,
    /// No sort buffer holds more records than this.
    at_most: usize,
}

impl SortBuffers {
    pub(super) fn new(gpu: &mut Gpu, program: &Program, plan: &GpuPlan) -> Result<Self> {
        let (module, ()) = gpu.compile_during("for sorting", SORT_CODE, &ENTRIES, |_| Ok(()))?;
        Ok(Self {
            module,
            program: program.clone(),
            plan: plan.clone(),
            runs: Runs::new(program, plan.allowance),
            at_most: 0,
        })
    }

    /// Sees that every sort buffer can take this many more records.
    pub(super) fn make_room(&mut self, workspace: &Memory, more: usize) -> Result<()> {
        if self.at_most + more > self.plan.records {
            self.at_most = 0;
            for (sort_buffer, count) in self.counts(workspace)?.into_iter().enumerate() {
                // Emptying one that is half full keeps these waits rare.
                if count + more > self.plan.records || count > self.plan.records / 2 {
                    self.sort(workspace, sort_buffer, count)?;
                    self.hand_over(workspace, sort_buffer, count, &mut |at, run| workspace.read(at, run))?;
                } else {
                    self.at_most = self.at_most.max(count);
                }
            }
        }
        self.at_most += more;
        Ok(())
    }

    /// Puts the quantiles of each sort buffer that is whole into their planes. The others go to the host's runs.
    pub(super) fn settle(&mut self, workspace: &Memory, ring: &mut Ring<Context>) -> Result<()> {
        let context = workspace.context();
        for (sort_buffer, count) in self.counts(workspace)?.into_iter().enumerate() {
            self.sort(workspace, sort_buffer, count)?;
            let quantile =
                |(plane, rank)| if let Rank::Quantile(fraction) = rank { Some((plane, fraction)) } else { None };
            let quantiles: Option<Vec<_>> = self.program.ranks(sort_buffer).into_iter().map(quantile).collect();
            let Some(quantiles) = quantiles.filter(|_| !self.runs.holds_any(sort_buffer)) else {
                context.finish()?;
                self.hand_over(workspace, sort_buffer, count, &mut |at, run| {
                    pipeline::download(context, ring, workspace, vec![(at, run)])
                })?;
                continue;
            };
            let at = &self.plan.workspace;
            let words = self.program.sort_buffers[sort_buffer].words();
            let run = [workspace.address(at.sort_buffers[sort_buffer], 8 * words * count), count as u64, words as u64];
            for (plane, fraction) in quantiles {
                let rest = [
                    fraction.to_bits(),
                    workspace.address(at.planes[plane], 8 * self.plan.cells),
                    self.plan.cells as u64,
                ];
                let mut arguments =
                    [&run[..], &rest[..1], &rest[1..2], &rest[2..]].map(|words| words.as_ptr().cast_mut().cast());
                // SAFETY: these are the parameters of `gf_quantile`, over ranges that were just checked.
                unsafe { self.module.launch(3, Shape::striding(self.plan.cells, context), &mut arguments)? };
            }
        }
        Ok(())
    }

    /// Waits for the kernels so far.
    fn counts(&self, workspace: &Memory) -> Result<Vec<usize>> {
        let mut counts = vec![0u64; self.program.sort_buffers.len()];
        workspace.read(self.plan.workspace.record_counts, bytemuck::cast_slice_mut(&mut counts))?;
        Ok(counts.into_iter().map(|count| count as usize).collect())
    }

    fn sort(&self, workspace: &Memory, sort_buffer: usize, count: usize) -> Result<()> {
        let at = &self.plan.workspace;
        let words = self.program.sort_buffers[sort_buffer].words();
        let bytes = 8 * words * count;
        let blocks = count.div_ceil(8192 * WARPS_A_BLOCK).clamp(1, SORT_WARPS / WARPS_A_BLOCK);
        let cell_bytes = (usize::BITS - (self.plan.cells - 1).leading_zeros()).div_ceil(8) as usize;
        let mut from = at.sort_buffers[sort_buffer];
        let mut to = at.sort_spare;
        for byte in 0..if count > 1 { 4 * words + cell_bytes } else { 0 } {
            let counts = workspace.address(at.sort_counts, 4 * 256 * (SORT_WARPS + 1));
            let warps = (blocks * WARPS_A_BLOCK) as u64;
            let sorting = [
                workspace.address(from, bytes),
                workspace.address(to, bytes),
                count as u64,
                words as u64,
                byte as u64,
                counts,
                warps,
            ];
            for (entry, blocks) in [blocks, 256 / WARPS_A_BLOCK, blocks].into_iter().enumerate() {
                // SAFETY: the words are a `gf::Sorting`, over ranges that were just checked.
                unsafe { self.module.launch_with(entry, Shape::of_blocks(blocks), &sorting)? };
            }
            (from, to) = (to, from);
        }
        if from == at.sort_buffers[sort_buffer] { Ok(()) } else { workspace.copy_within(from, to, bytes) }
    }

    /// Moves a sorted sort buffer to the host, with `fetch`, and leaves it empty.
    fn hand_over(
        &self,
        workspace: &Memory,
        sort_buffer: usize,
        count: usize,
        fetch: &mut dyn FnMut(usize, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let at = &self.plan.workspace;
        let bytes = 8 * self.program.sort_buffers[sort_buffer].words() * count;
        for start in (0..bytes).step_by(RUN_BYTES) {
            let mut run = HostBuffer::zeroed(RUN_BYTES.min(bytes - start))?;
            fetch(at.sort_buffers[sort_buffer] + start, &mut run)?;
            self.runs.adopt(sort_buffer, run)?;
        }
        workspace.write(at.record_counts + 8 * sort_buffer, &[0; 8])
    }
}
