//! A source's decoding kernel on the GPU, with its memory.

use std::sync::Arc;

use super::{Context, Memory, Module, Shape};
use crate::pipeline::{ChunkDecoder, StagedChunk};
use crate::plan::DecodePlan;
use crate::source::points::{ChunkEntry, DeviceDecoder};
use crate::util::error::Result;

/// As in kernels/laz/launch.cuh.
const WARPS_A_BLOCK: u32 = 4;

pub(super) struct Decoder {
    pub source: Arc<DeviceDecoder>,
    pub plan: DecodePlan,
    pub module: Arc<Module>,
    pub memory: Memory,
}

impl ChunkDecoder<Context> for Decoder {
    fn memory(&self) -> (&Memory, &DecodePlan) {
        (&self.memory, &self.plan)
    }

    fn start(&self, chunks: &[&StagedChunk<'_>]) -> Result<()> {
        let Self { memory, plan, .. } = self;
        memory.write(plan.chunk_table, bytemuck::cast_slice(&entries_of(chunks)))?;
        let offsets = [plan.chunk_table, 0, plan.scratch].into_iter().chain(plan.decoded_offsets(0));
        let mut words = vec![chunks.len() as u64];
        words.extend(offsets.map(|at| memory.address(at, 0)));
        let blocks = [(chunks.len() as u32).div_ceil(WARPS_A_BLOCK), 1, 1];
        let shape = Shape { blocks, threads: [32 * WARPS_A_BLOCK, 1, 1], shared_bytes: 0 };
        // SAFETY: the words are a `gf::DecodeLaunch`, and a batch has no more chunks or points than the plan has room for.
        unsafe { self.module.launch_with(0, shape, &words) }
    }

    fn check(&self, chunks: &[&StagedChunk<'_>]) -> Result<()> {
        let mut entries = entries_of(chunks);
        self.memory.read(self.plan.chunk_table, bytemuck::cast_slice_mut(&mut entries))?;
        let mut faulty = chunks.iter().zip(entries).filter(|(_, entry)| entry.fault != 0);
        faulty.try_for_each(|(chunk, entry)| chunk.part.report_fault(entry.fault))
    }
}

fn entries_of(chunks: &[&StagedChunk<'_>]) -> Vec<ChunkEntry> {
    let entry = |chunk: &&StagedChunk<'_>| ChunkEntry {
        start: chunk.start as u64,
        first_row: chunk.first_row as u64,
        points: chunk.points as u32,
        fault: 0,
    };
    chunks.iter().map(entry).collect()
}
