//! How many compressed chunks a GPU decodes at once, and the memory that takes.

use std::str::FromStr;

use super::{Allocation, Place, Transfer};
use crate::source::points::{ChunkEntry, DeviceDecoder, Layout};
use crate::util::error::{Error, Result};
use crate::util::human;

/// Each chunk, and each column that travels with chunks, begins on this boundary in its staging buffer.
pub(crate) const CHUNK_ALIGN: usize = 256;

/// Where LAZ is decompressed, in a job that runs on a GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decoder {
    /// Wherever should finish first.
    #[default]
    Auto,
    /// On the host's threads.
    Cpu,
    /// On the GPU, for every chunk that it can decode.
    Gpu,
}

/// Reads `auto`, `cpu` or `gpu`.
impl FromStr for Decoder {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.trim().to_ascii_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "gpu" | "cuda" => Ok(Self::Gpu),
            _ => Err(Error::usage(format!("there is no decoder named `{name}`")).help("use auto, cpu or gpu")),
        }
    }
}

/// The most that is decoded in one launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct DecodeBatchShape {
    pub chunks: usize,
    /// The points in those chunks.
    pub points: usize,
    /// The size of a staging buffer.
    pub bytes: usize,
}

/// One allocation, which begins with the staging buffers. `scratch`, `columns` and `chunk_table` are offsets in it.
#[derive(Clone, Debug)]
pub(crate) struct DecodePlan {
    pub batch: DecodeBatchShape,
    stages: usize,
    pub scratch: usize,
    columns: usize,
    pub chunk_table: usize,
    pub bytes: usize,
    decoded: Layout,
}

impl DecodePlan {
    /// The plan for this many chunks of the usual size. Where chunks are larger, a batch just holds fewer.
    pub(crate) fn new(decoder: &DeviceDecoder, transfer: &Transfer, chunks: usize) -> Self {
        let estimate = &decoder.estimate;
        let share = |total: u64| (total as f64 * (1.05 * chunks as f64 / estimate.chunks as f64).min(1.0)) as usize;
        let longest = estimate.longest as usize;
        let points = (share(estimate.points) + longest).min(chunks * longest);
        let bytes = share(estimate.bytes + estimate.bytes / 10) + chunks * CHUNK_ALIGN + transfer.ring.slot_bytes;
        let batch = DecodeBatchShape { chunks, points, bytes: bytes.next_multiple_of(CHUNK_ALIGN) };
        let stages = transfer.ring.stages;
        let decoded = Layout::new(&transfer.slot.dtypes, points);
        let scratch = stages * batch.bytes;
        let columns = scratch + (chunks * decoder.scratch).next_multiple_of(CHUNK_ALIGN);
        let chunk_table = columns + decoded.bytes;
        let bytes = chunk_table + chunks * size_of::<ChunkEntry>();
        Self { batch, stages, scratch, columns, chunk_table, bytes, decoded }
    }

    /// The largest plan within `bytes` that the GPU can keep busy, with batches of even size. One chunk must fit.
    pub(super) fn largest(decoder: &DeviceDecoder, transfer: &Transfer, processors: usize, bytes: u64) -> Self {
        let all = decoder.estimate.chunks as usize;
        let counts: Vec<_> = (1..=all.min(processors * decoder.warps)).collect();
        let most = counts.partition_point(|&chunks| Self::new(decoder, transfer, chunks).bytes as u64 <= bytes);
        let batches = all.div_ceil(most.max(1));
        Self::new(decoder, transfer, all.div_ceil(batches))
    }

    /// Where this row is in each decoded column.
    pub(crate) fn decoded_offsets(&self, row: usize) -> Vec<usize> {
        (0..self.decoded.dtypes.len()).map(|column| self.columns + self.decoded.span(column, row..row).start).collect()
    }

    pub(super) fn table(&self) -> [Allocation; 3] {
        let models = format!("decoders' models, for {} chunks at once", human::count(self.batch.chunks as u64));
        [
            Allocation::new("compressed points", Place::Device, self.stages, self.batch.bytes),
            Allocation::new(&models, Place::Device, 1, self.columns - self.scratch + self.bytes - self.chunk_table),
            Allocation::new("decoded points", Place::Device, 1, self.decoded.bytes),
        ]
    }
}
