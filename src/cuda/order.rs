//! Bags on the GPU. They are sorted there, and go to the host as runs only when they are full or must.

use std::sync::Arc;

use super::{Context, Gpu, Memory, Module, Shape};
use crate::error::Result;
use crate::host::Pages;
use crate::kernel::{ORDER_CODE, Program, Rank};
use crate::order::Runs;
use crate::pipeline::{self, Device, Ring};
use crate::plan::{GpuPlan, SORT_WARPS};

/// In kernels/order.cu.
const ENTRIES: [&str; 4] = ["gf_count_digits", "gf_sum_digits", "gf_move_records", "gf_quantile"];
const WARPS_A_BLOCK: usize = 8;
/// A sorted bag goes to the host in runs of this many bytes, which bounds what is in passage.
const RUN_BYTES: usize = 64 << 20;

pub(super) struct Bags {
    module: Arc<Module>,
    program: Program,
    plan: GpuPlan,
    pub runs: Runs,
    /// No bag holds more records than this.
    at_most: usize,
}

impl Bags {
    pub(super) fn new(gpu: &mut Gpu, program: &Program, plan: &GpuPlan) -> Result<Self> {
        let (module, ()) = gpu.compile_during("for sorting", ORDER_CODE, &ENTRIES, |_| Ok(()))?;
        Ok(Self {
            module,
            program: program.clone(),
            plan: plan.clone(),
            runs: Runs::new(program, plan.allowance),
            at_most: 0,
        })
    }

    /// Sees that every bag can take this many more records.
    pub(super) fn make_room(&mut self, workspace: &Memory, more: usize) -> Result<()> {
        if self.at_most + more > self.plan.records {
            self.at_most = 0;
            for (bag, count) in self.counts(workspace)?.into_iter().enumerate() {
                // Emptying one that is half full keeps these waits rare.
                if count + more > self.plan.records || count > self.plan.records / 2 {
                    self.sort(workspace, bag, count)?;
                    self.hand_over(workspace, bag, count, &mut |at, run| workspace.read(at, run))?;
                } else {
                    self.at_most = self.at_most.max(count);
                }
            }
        }
        self.at_most += more;
        Ok(())
    }

    /// Puts the quantiles of each bag that is whole into their planes. The others go to the host's runs.
    pub(super) fn settle(&mut self, workspace: &Memory, ring: &mut Ring<Context>) -> Result<()> {
        let context = workspace.context();
        for (bag, count) in self.counts(workspace)?.into_iter().enumerate() {
            self.sort(workspace, bag, count)?;
            let quantile =
                |(plane, rank)| if let Rank::Quantile(fraction) = rank { Some((plane, fraction)) } else { None };
            let quantiles: Option<Vec<_>> = self.program.ranks(bag).into_iter().map(quantile).collect();
            let Some(quantiles) = quantiles.filter(|_| !self.runs.holds_any(bag)) else {
                context.finish()?;
                self.hand_over(workspace, bag, count, &mut |at, run| {
                    pipeline::download(context, ring, workspace, vec![(at, run)])
                })?;
                continue;
            };
            let (at, words) = (&self.plan.workspace, self.program.bags[bag].words());
            let run = [workspace.address(at.bags[bag], 8 * words * count), count as u64, words as u64];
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
        let mut counts = vec![0u64; self.program.bags.len()];
        workspace.read(self.plan.workspace.bag_counts, bytemuck::cast_slice_mut(&mut counts))?;
        Ok(counts.into_iter().map(|count| count as usize).collect())
    }

    fn sort(&self, workspace: &Memory, bag: usize, count: usize) -> Result<()> {
        let (at, words) = (&self.plan.workspace, self.program.bags[bag].words());
        let (bytes, blocks) =
            (8 * words * count, count.div_ceil(8192 * WARPS_A_BLOCK).clamp(1, SORT_WARPS / WARPS_A_BLOCK));
        let cell_bytes = (usize::BITS - (self.plan.cells - 1).leading_zeros()).div_ceil(8) as usize;
        let (mut from, mut to) = (at.bags[bag], at.sort_spare);
        for byte in 0..if count > 1 { 4 * words + cell_bytes } else { 0 } {
            let (counts, warps) =
                (workspace.address(at.sort_counts, 4 * 256 * (SORT_WARPS + 1)), (blocks * WARPS_A_BLOCK) as u64);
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
        if from == at.bags[bag] { Ok(()) } else { workspace.copy_within(from, to, bytes) }
    }

    /// Moves a sorted bag to the host, with `fetch`, and leaves it empty.
    fn hand_over(
        &self,
        workspace: &Memory,
        bag: usize,
        count: usize,
        fetch: &mut dyn FnMut(usize, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let (at, bytes) = (&self.plan.workspace, 8 * self.program.bags[bag].words() * count);
        for start in (0..bytes).step_by(RUN_BYTES) {
            let mut run = Pages::zeroed(RUN_BYTES.min(bytes - start))?;
            fetch(at.bags[bag] + start, &mut run)?;
            self.runs.adopt(bag, run)?;
        }
        workspace.write(at.bag_counts + 8 * bag, &[0; 8])
    }
}
