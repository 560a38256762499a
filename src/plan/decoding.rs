//! How many chunks a GPU decodes at once, and the memory that takes.

use std::str::FromStr;

use super::{Allocation, Place, Transfer, Workload};
use crate::source::points::{DeviceDecoder, Layout};
use crate::util::error::{Error, Result};

/// Each parcel begins on this boundary in its bay.
pub(crate) const CHUNK_ALIGN: usize = 256;
/// Of `gf::StagedChunk` in kernels/laz/launch.cuh.
pub(crate) const CHUNK_ENTRY_BYTES: usize = 24;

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

/// The most that one load holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct DecodeBatchShape {
    pub chunks: usize,
    /// In those chunks.
    pub points: usize,
    /// The size of a bay.
    pub bytes: usize,
}

/// One allocation: the bays, then the rest, with where each begins.
#[derive(Clone, Debug)]
pub(crate) struct DecodePlan {
    pub load: DecodeBatchShape,
    bays: usize,
    pub scratch: usize,
    pub columns: usize,
    pub chunk_table: usize,
    pub bytes: usize,
    pub decoded: Layout,
}

impl DecodePlan {
    /// For this many chunks of the usual size. Where they are larger, a load just holds fewer.
    pub(super) fn new(device_decoder: &DeviceDecoder, transfer: &Transfer, chunks: usize) -> Self {
        let estimate = &device_decoder.estimate;
        let share = |total: u64| (total as f64 * (1.05 * chunks as f64 / estimate.chunks as f64).min(1.0)) as usize;
        let longest = estimate.longest as usize;
        let points = (share(estimate.points) + longest).min(chunks * longest);
        let bytes = share(estimate.bytes + estimate.bytes / 10) + chunks * CHUNK_ALIGN + transfer.ring.slot_bytes;
        let load = DecodeBatchShape { chunks, points, bytes: bytes.next_multiple_of(CHUNK_ALIGN) };
        let bays = transfer.ring.stages;
        let decoded = Layout::new(&transfer.slot.dtypes, points);
        let scratch = bays * load.bytes;
        let columns = scratch + (chunks * device_decoder.scratch).next_multiple_of(CHUNK_ALIGN);
        let chunk_table = columns + decoded.bytes;
        Self { load, bays, scratch, columns, chunk_table, bytes: chunk_table + chunks * CHUNK_ENTRY_BYTES, decoded }
    }

    /// The largest that the GPU can keep busy within `budget` bytes, with loads of even size. One packed chunk must fit.
    pub(super) fn largest(
        workload: &Workload<'_>,
        device_decoder: &DeviceDecoder,
        transfer: &Transfer,
        budget: u64,
    ) -> Self {
        let all = device_decoder.estimate.chunks as usize;
        let counts: Vec<_> = (1..=all.min(workload.tuning.processors * device_decoder.warps)).collect();
        let most = counts.partition_point(|&chunks| Self::new(device_decoder, transfer, chunks).bytes as u64 <= budget);
        Self::new(device_decoder, transfer, all.div_ceil(all.div_ceil(most.max(1))))
    }

    pub(super) fn table(&self) -> [Allocation; 3] {
        let models =
            format!("decoders' models, for {} chunks at once", crate::util::human::count(self.load.chunks as u64));
        [
            Allocation::new("compressed points", Place::Device, self.bays, self.load.bytes),
            Allocation::new(&models, Place::Device, 1, self.columns - self.scratch + self.bytes - self.chunk_table),
            Allocation::new("decoded points", Place::Device, 1, self.decoded.bytes),
        ]
    }
}
