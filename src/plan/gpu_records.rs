//! The memory of the GPU's sink that makes LAS records, and compresses them if it can.

use super::gpu::SinkBuffers;
use super::gpu_outputs::kernel_row;
use super::{Allocation, DeviceBudget, GpuPlan, Place, Shortfall, UploadPlan, Workload};
use crate::source::points::{DeviceEncoder, Dtype, EncodedChunk, Layout};
use crate::util::human;

/// The most of the GPU's memory that chunks take. The decoder needs the rest to work on as many.
const CHUNKS_SHARE: f64 = 0.6;
/// The most rows that records are made from at once, with plenty of memory and with little.
const ROWS: [usize; 2] = [1 << 20, 1 << 16];
/// With fewer chunks than this in a batch, memory is short or the job is small.
const MANY_CHUNKS: usize = 64;
/// This many threads bring chunks back faster than a GPU makes them.
const MOST_FETCHERS: usize = 4;
/// As in `host::in_order`.
const CHUNKS_A_FETCHER: usize = 3;

/// What a pass writes, as far as its plan depends on it.
#[derive(Clone, Copy)]
pub(crate) struct RecordWorkload<'a> {
    pub record_bytes: usize,
    /// The points in each chunk of a file but the last.
    pub chunk_points: usize,
    /// At most how many chunks there are in all files.
    pub chunks: u64,
    /// `None` if the records come back as they are.
    pub encoder: Option<&'a DeviceEncoder>,
}

#[derive(Clone, Debug)]
pub(crate) struct RecordBuffers {
    /// The program's outputs for the rows that records are made from at once.
    pub outputs: Layout,
    /// The chunks in a batch. Each has a slot for its records.
    pub chunks: usize,
    pub slot_bytes: usize,
    /// How many batches there are. With two, one is filled while the other is written.
    pub batches: usize,
    /// The encoder's working space for one chunk, if there is an encoder.
    pub scratch: Option<usize>,
    /// The threads that bring chunks back. Each has a pinned slot.
    pub fetchers: usize,
}

impl RecordBuffers {
    /// Room for the rows that are kept, a count for every few hundred of them, and the kernels' tally.
    pub(crate) fn list_bytes(&self) -> usize {
        self.outputs.capacity * size_of::<u32>() + self.outputs.capacity / 64 + 256
    }

    pub(crate) fn batch_bytes(&self) -> usize {
        self.chunks * self.slot_bytes
    }

    /// The encoder's working space, and then its table of chunks.
    pub(crate) fn encoder_bytes(&self) -> usize {
        self.scratch.map_or(0, |scratch| self.chunks * (scratch + size_of::<EncodedChunk>()))
    }
}

impl SinkBuffers for RecordBuffers {
    fn table(&self, workload: Workload<'_>) -> Vec<Allocation> {
        let models = format!("encoders' models and layers, for {} chunks at once", human::count(self.chunks as u64));
        vec![
            kernel_row(workload.program),
            Allocation::new("kept rows and their new values", Place::Device, 1, self.outputs.bytes + self.list_bytes()),
            Allocation::new("chunks of records", Place::Device, self.batches, self.batch_bytes()),
            Allocation::new(&models, Place::Device, 1, self.encoder_bytes()),
            Allocation::new("slots for chunks", Place::Pinned, self.fetchers, self.slot_bytes),
            Allocation::new(
                "chunks that have come back",
                Place::Host,
                CHUNKS_A_FETCHER * self.fetchers,
                self.slot_bytes,
            ),
        ]
    }
}

impl GpuPlan<RecordBuffers> {
    pub(crate) fn for_records(
        workload: Workload<'_>,
        budget: &DeviceBudget,
        written: RecordWorkload<'_>,
    ) -> Result<Self, Shortfall> {
        let slot_bytes = written.chunk_points * written.record_bytes;
        let scratch = written.encoder.map(|encoder| encoder.scratch);
        let rasters: usize = workload.program.rasters.iter().map(|raster| raster.values.len()).sum();
        let free = budget.gpu.map_or(0, |gpu| gpu.bytes()).saturating_sub(rasters as u64);
        let affordable = (free as f64 * CHUNKS_SHARE) as usize / (2 * slot_bytes + scratch.unwrap_or(0));
        let all = usize::try_from(written.chunks).unwrap_or(usize::MAX);
        // A batch of records then holds all that the decoder makes at once, and is written while that makes more.
        let most = all.min(budget.tuning.processors * DeviceEncoder::WARPS).min(affordable).max(1);
        let dtypes: Vec<Dtype> = workload.program.outputs.iter().map(|output| output.dtype).collect();
        let candidates = |upload: &UploadPlan| {
            let buffers = |chunks: usize, batches| {
                let rows = ROWS[usize::from(chunks < MANY_CHUNKS)].min(upload.transfer.segment.capacity);
                let fetchers = MOST_FETCHERS.min(budget.tuning.threads).min(chunks);
                RecordBuffers { outputs: Layout::new(&dtypes, rows), chunks, slot_bytes, batches, scratch, fetchers }
            };
            vec![buffers(most, if most < all { 2 } else { 1 }), buffers(1, 1)]
        };
        Self::fastest(workload, budget, false, &candidates)
    }
}
