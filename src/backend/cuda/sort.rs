//! Sort buffers on the GPU. They are sorted there, and go to the host as runs only when they are full, or when a
//! statistic needs the host.

use std::ops::Range;

use super::interpolate::Interpolators;
use super::radix::{Entry, RadixSort, Run, bytes_below};
use super::{Context, Gpu, Memory, Shape};
use crate::backend::PassSpec;
use crate::backend::sort::{Batches, Runs, too_many_points};
use crate::pipeline::{self, Device, Ring};
use crate::plan::FoldBuffers;
use crate::program::kernel::{CellRun, Program, Rank, SortBuffer};
use crate::util::error::Result;
use crate::util::host::HostBuffer;

/// A sorted buffer goes to the host in runs of this many bytes, which bounds what is in passage.
const RUN_BYTES: usize = 64 << 20;

pub(super) struct SortBuffers {
    radix: RadixSort,
    interpolators: Interpolators,
    program: Program,
    plan: FoldBuffers,
    pub runs: Runs,
    /// No sort buffer holds more records than this.
    at_most: usize,
    /// Every record's index is below this.
    end_index: u64,
}

impl SortBuffers {
    pub(super) fn new(gpu: &Gpu, program: &Program, plan: &FoldBuffers) -> Result<Self> {
        let (radix, interpolators) = RadixSort::new(gpu, plan, || Interpolators::new(gpu, program))?;
        Ok(Self {
            radix,
            interpolators,
            program: program.clone(),
            plan: plan.clone(),
            runs: Runs::new(program, plan.allowance),
            at_most: 0,
            end_index: 1,
        })
    }

    /// Forgets every record. The caller clears the counts on the device.
    pub(super) fn clear(&mut self) {
        self.runs = Runs::new(&self.program, self.plan.allowance);
        self.at_most = 0;
        self.end_index = 1;
    }

    /// Sees that every sort buffer can take this many more records, whose indexes are below `end_index`.
    pub(super) fn make_room(&mut self, memory: &Memory, more: usize, end_index: u64) -> Result<()> {
        self.end_index = self.end_index.max(end_index);
        if self.at_most + more > self.plan.records {
            self.at_most = 0;
            for (buffer, count) in self.counts(memory)?.into_iter().enumerate() {
                // Emptying one that is half full keeps these waits rare. But samples that leave must be finished on the host.
                let may_go_early = self.program.sort_buffers[buffer].samples().is_none();
                if count + more > self.plan.records || may_go_early && count > self.plan.records / 2 {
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
            if self.program.sort_buffers[buffer].values().is_none() {
                continue;
            }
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
                unsafe {
                    self.radix.module.launch(
                        Entry::Quantile as usize,
                        Shape::striding(self.plan.cells, context),
                        &mut arguments,
                    )?
                };
            }
        }
        Ok(())
    }

    /// Interpolates from each sort buffer of samples that is whole. The others go to the host's runs.
    pub(super) fn interpolate_or_download(
        &self,
        memory: &Memory,
        spec: &PassSpec,
        ring: &mut Ring<Context>,
    ) -> Result<()> {
        let context = memory.context();
        for buffer in self.program.sample_buffers() {
            let count = self.counts(memory)?[buffer];
            self.sort(memory, buffer, count)?;
            if self.runs.holds_any(buffer) {
                context.finish()?;
                self.hand_over(memory, buffer, count, &mut |at, run| {
                    pipeline::download(context, ring, memory, vec![(at, run)])
                })?;
            } else if count > 0 {
                self.interpolators.run(memory, (spec, &self.plan), buffer, count)?;
            }
        }
        Ok(())
    }

    /// Calls `queue` with sorted records on the device, and the cells that a user's `gather` can work on with them.
    ///
    /// If all the points fitted there, that is once. If not, they come back from the host's runs a batch at a time.
    pub(super) fn gather(
        &self,
        memory: &Memory,
        spec: &PassSpec,
        ring: &mut Ring<Context>,
        queue: &mut dyn FnMut(CellRun) -> Result<()>,
    ) -> Result<()> {
        let Some((buffer, shape)) = self.program.gathered() else { return Ok(()) };
        let start = self.plan.sort_buffers[buffer];
        let run_of = |cells: Range<u64>, count: usize| CellRun {
            first: cells.start,
            end: cells.end,
            records: memory.address(start, count * shape.bytes()),
            count: count as u64,
        };
        // A cell's number of points is an `int`.
        let capacity = self.plan.records.min(i32::MAX as usize);
        let count = self.counts(memory)?[buffer];
        self.sort(memory, buffer, count)?;
        if !self.runs.holds_any(buffer) && count <= capacity {
            return queue(run_of(0..self.plan.cells as u64, count));
        }

        let context = memory.context();
        context.finish()?;
        self.hand_over(memory, buffer, count, &mut |at, run| {
            pipeline::download(context, ring, memory, vec![(at, run)])
        })?;
        let runs = self.runs.of(buffer);
        for batch in Batches::new(spec, self.plan.cells, &runs, RUN_BYTES / shape.bytes(), capacity) {
            if batch.records > capacity {
                let [needed, room] = [batch.records, capacity].map(|records| 2 * records * shape.bytes());
                return Err(too_many_points(batch.records, needed, room));
            }
            let mut at = start;
            for piece in batch.pieces {
                memory.write(at, bytemuck::cast_slice(piece))?;
                at += size_of_val(piece);
            }
            self.sort(memory, buffer, batch.records)?;
            queue(run_of(batch.cells, batch.records))?;
        }
        Ok(())
    }

    /// Whether some statistic must still be read from runs on the host.
    pub(super) fn needs_host(&self) -> bool {
        let mut buffers = self.program.sort_buffers.iter().enumerate();
        buffers.any(|(number, buffer)| !matches!(buffer, SortBuffer::Points(_)) && self.runs.holds_any(number))
    }

    /// Waits for the kernels so far.
    fn counts(&self, memory: &Memory) -> Result<Vec<usize>> {
        let mut counts = vec![0u64; self.program.sort_buffers.len()];
        memory.read(self.plan.record_counts, bytemuck::cast_slice_mut(&mut counts))?;
        Ok(counts.into_iter().map(|count| count as usize).collect())
    }

    fn sort(&self, memory: &Memory, buffer: usize, count: usize) -> Result<()> {
        let at = &self.plan;
        let sort_buffer = &self.program.sort_buffers[buffer];
        let key_bytes = sort_buffer.sorted_bytes(bytes_below(at.cells as u64), bytes_below(self.end_index));
        self.radix.sort(memory, [at.sort_buffers[buffer], at.sort_spare], count, sort_buffer.words(), key_bytes)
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
        let record_bytes = self.program.sort_buffers[buffer].shape().bytes();
        let bytes = record_bytes * count;
        let run_bytes = RUN_BYTES / record_bytes * record_bytes;
        for start in (0..bytes).step_by(run_bytes) {
            let mut run = HostBuffer::zeroed(run_bytes.min(bytes - start))?;
            fetch(at.sort_buffers[buffer] + start, &mut run)?;
            self.runs.adopt(buffer, run)?;
        }
        memory.write(at.record_counts + 8 * buffer, &[0; 8])
    }
}
