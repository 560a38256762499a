//! Sort buffers on the GPU. They are sorted there, and go to the host as runs only when they are full, or when a
//! statistic needs the host.

use std::sync::Arc;

use super::{Context, Gpu, Memory, Module, Shape};
use crate::backend::sort::Runs;
use crate::pipeline::{self, Device, Ring};
use crate::plan::{FoldBuffers, SORT_WARPS};
use crate::program::kernel::{Program, Rank};
use crate::util::error::Result;
use crate::util::host::HostBuffer;
use crate::util::kernel_files::kernel_file;
use crate::util::shared_struct::shared_struct;

/// In kernels/sort/radix.cu.
const ENTRIES: [&str; 4] = ["gf_count_digits", "gf_sum_digits", "gf_move_records", "gf_quantile"];
const WARPS_A_BLOCK: usize = 8;
/// A sorted buffer goes to the host in runs of this many bytes, which bounds what is in passage.
const RUN_BYTES: usize = 64 << 20;

shared_struct! {
    /// The argument of one pass of the radix sort.
    struct Sorting as "gf::Sorting" {
        from: u64,
        to: u64,
        records: u64,
        words: u64,
        byte: u64,
        counts: u64,
        warps: u64,
    }
}

shared_struct! {
    /// A sorted run on the device.
    struct Run as "gf::Run" {
        records: u64,
        length: u64,
        words: u64,
    }
}

pub(super) fn code() -> String {
    let kernels = [kernel_file!("common/prelude.cuh"), kernel_file!("common/words.cuh"), kernel_file!("sort/radix.cu")];
    kernels.concat() + &Sorting::layout_checks() + &Run::layout_checks()
}

pub(super) struct SortBuffers {
    module: Arc<Module>,
    program: Program,
    plan: FoldBuffers,
    pub runs: Runs,
    /// No sort buffer holds more records than this.
    at_most: usize,
}

impl SortBuffers {
    pub(super) fn new(gpu: &Gpu, program: &Program, plan: &FoldBuffers) -> Result<Self> {
        let module = gpu.compile("for sorting", &code(), &ENTRIES)?;
        Ok(Self {
            module,
            program: program.clone(),
            plan: plan.clone(),
            runs: Runs::new(program, plan.allowance),
            at_most: 0,
        })
    }

    /// Sees that every sort buffer can take this many more records.
    pub(super) fn make_room(&mut self, memory: &Memory, more: usize) -> Result<()> {
        if self.at_most + more > self.plan.records {
            self.at_most = 0;
            for (buffer, count) in self.counts(memory)?.into_iter().enumerate() {
                // Emptying one that is half full keeps these waits rare.
                if count + more > self.plan.records || count > self.plan.records / 2 {
                    self.sort(memory, buffer, count)?;
                    self.hand_over(memory, buffer, count, &mut |at, run| memory.read(at, run))?;
                } else {
                    self.at_most = self.at_most.max(count);
                }
            }
        }
        self.at_most += more;
        Ok(())
    }

    /// Puts the quantiles of each sort buffer that is whole into their planes. The others go to the host's runs.
    pub(super) fn select_or_download(&mut self, memory: &Memory, ring: &mut Ring<Context>) -> Result<()> {
        let context = memory.context();
        for (buffer, count) in self.counts(memory)?.into_iter().enumerate() {
            self.sort(memory, buffer, count)?;
            let quantile =
                |(plane, rank)| if let Rank::Quantile(fraction) = rank { Some((plane, fraction)) } else { None };
            let quantiles: Option<Vec<_>> = self.program.ranks(buffer).into_iter().map(quantile).collect();
            let Some(quantiles) = quantiles.filter(|_| !self.runs.holds_any(buffer)) else {
                context.finish()?;
                self.hand_over(memory, buffer, count, &mut |at, run| {
                    pipeline::download(context, ring, memory, vec![(at, run)])
                })?;
                continue;
            };
            let at = &self.plan;
            let words = self.program.sort_buffers[buffer].words();
            let records = memory.address(at.sort_buffers[buffer], 8 * words * count);
            let mut run = Run { records, length: count as u64, words: words as u64 };
            let mut cells = self.plan.cells as u64;
            for (plane, mut fraction) in quantiles {
                let mut plane = memory.address(at.planes[plane], 8 * self.plan.cells);
                let mut arguments = [
                    (&raw mut run).cast(),
                    (&raw mut fraction).cast(),
                    (&raw mut plane).cast(),
                    (&raw mut cells).cast(),
                ];
                // SAFETY: these are the parameters of `gf_quantile`, over ranges that were just checked.
                unsafe { self.module.launch(3, Shape::striding(self.plan.cells, context), &mut arguments)? };
            }
        }
        Ok(())
    }

    /// Waits for the kernels so far.
    fn counts(&self, memory: &Memory) -> Result<Vec<usize>> {
        let mut counts = vec![0u64; self.program.sort_buffers.len()];
        memory.read(self.plan.record_counts, bytemuck::cast_slice_mut(&mut counts))?;
        Ok(counts.into_iter().map(|count| count as usize).collect())
    }

    fn sort(&self, memory: &Memory, buffer: usize, count: usize) -> Result<()> {
        let at = &self.plan;
        let words = self.program.sort_buffers[buffer].words();
        let bytes = 8 * words * count;
        let blocks = count.div_ceil(8192 * WARPS_A_BLOCK).clamp(1, SORT_WARPS / WARPS_A_BLOCK);
        let cell_bytes = (usize::BITS - (self.plan.cells - 1).leading_zeros()).div_ceil(8) as usize;
        let mut from = at.sort_buffers[buffer];
        let mut to = at.sort_spare;
        for byte in 0..if count > 1 { 4 * words + cell_bytes } else { 0 } {
            let sorting = [Sorting {
                from: memory.address(from, bytes),
                to: memory.address(to, bytes),
                records: count as u64,
                words: words as u64,
                byte: byte as u64,
                counts: memory.address(at.sort_counts, 4 * 256 * (SORT_WARPS + 1)),
                warps: (blocks * WARPS_A_BLOCK) as u64,
            }];
            for (entry, blocks) in [blocks, 256 / WARPS_A_BLOCK, blocks].into_iter().enumerate() {
                // SAFETY: the words are a `gf::Sorting`, over ranges that were just checked.
                unsafe { self.module.launch_with(entry, Shape::of_blocks(blocks), bytemuck::cast_slice(&sorting))? };
            }
            (from, to) = (to, from);
        }
        if from == at.sort_buffers[buffer] { Ok(()) } else { memory.copy_within(from, to, bytes) }
    }

    /// Moves a sorted buffer to the host, with `fetch`, and leaves it empty.
    fn hand_over(
        &self,
        memory: &Memory,
        buffer: usize,
        count: usize,
        fetch: &mut dyn FnMut(usize, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let at = &self.plan;
        let bytes = 8 * self.program.sort_buffers[buffer].words() * count;
        for start in (0..bytes).step_by(RUN_BYTES) {
            let mut run = HostBuffer::zeroed(RUN_BYTES.min(bytes - start))?;
            fetch(at.sort_buffers[buffer] + start, &mut run)?;
            self.runs.adopt(buffer, run)?;
        }
        memory.write(at.record_counts + 8 * buffer, &[0; 8])
    }
}
