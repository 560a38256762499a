//! Every measured constant that a plan depends on, and the estimates of time that are made from them.
//!
//! They were measured on an H100 beside 16 cores. They choose between ways that give the same answer, so an estimate
//! that is wrong costs only time. Times are in nanoseconds. Each reader states its own cost, in its `SourceStats`.
//! A GPU's processors and link are not assumed: they are asked of it, as a [`GpuCapacity`].

use super::{Decoder, Tuning, Workload};
use crate::program::kernel::{Binning, Program};
use crate::source::points::{DecodeEstimate, SourceStats};

/// Opening a GPU and closing it again.
const COLD_START: f64 = 3e8;
/// Starting a job on a GPU that is open.
const WARM_START: f64 = 3e6;
/// The share of a PCIe link's stated rate that copies reach.
const LINK_EFFICIENCY: f64 = 0.8;
/// A link that cannot be asked is taken to be 16 lanes of PCIe 4, which is between the oldest links and the newest.
const USUAL_LINK: f64 = 32.0;

/// What one core takes for each point: to bin it, to look it up in a raster, and to sort one of its values.
const BIN: f64 = 1.0;
const INTERPOLATE: f64 = 15.0;
const SORT: f64 = 40.0;
/// What one core takes for each point that is interpolated between, if there are a few of those to a cell.
const SAMPLE: f64 = 150.0;
/// What one core takes to fold a point into a plane, while all planes fit in its caches and once they do not.
const FOLD_IN_CACHE: f64 = 1.5;
const FOLD_IN_MEMORY: f64 = 5.0;
const CACHE_BYTES: f64 = 8e6;
/// A usual radius takes a point to this many cells.
const CELLS_IN_RADIUS: f64 = 9.0;

/// What one core takes to decode a symbol of LAZ, and each byte besides: dense data is full of unpredictable branches.
const HOST_SYMBOL: f64 = 38.0;
const HOST_BYTE: f64 = 45.0;
/// What one core takes to encode a point of LAZ.
const HOST_ENCODING: f64 = 500.0;
/// What a warp takes to decode a symbol, when it has a processor to itself.
const WARP_SYMBOL: f64 = 220.0;
/// A full processor does the work of this many lone warps.
const WARPS_OVERLAPPED: f64 = 21.0;

/// The least work that repays a thread: one that folds, one that fills pinned slots, and one that only packs chunks.
pub(crate) const FOLDING_THREAD: f64 = 1e5;
pub(super) const FILLING_THREAD: f64 = 1e6;
pub(super) const PACKING_THREAD: f64 = 1e8;
/// A source that takes longer than this for each point leaves the thread that drives the GPU mostly idle.
pub(super) const SLOW_SOURCE: f64 = 20.0;
/// A source that takes no longer than this for each point is in memory.
const SOURCE_IN_MEMORY: f64 = 2.0;
/// With this many threads the host bins points faster than the link can carry them.
const MANY_THREADS: usize = 12;

/// Copies of this size come near the link's rate, and pinning a few dozen of them is quick.
pub(super) const SLOT_BYTES: usize = 2 << 20;
/// A job on arrays gets planes and bands of these sizes from a GPU in pinned memory, which its next run reuses. Pinning
/// larger ones would slow a job that runs once.
pub(crate) const PINNED_RESULT: std::ops::Range<usize> = 256 << 10..32 << 20;
/// Beside uploading more points than this, computing such bands on the host takes no time.
pub(crate) const FRAME_POINTS: u64 = 1 << 24;
/// A segment of this many points stays in a core's second-level cache.
pub(super) const CPU_SEGMENT: usize = 1 << 13;
/// Claiming a part of this many points costs nothing beside folding it, and threads still finish together.
pub(super) const CPU_PART: usize = 1 << 17;
/// Points that were decoded on the device need no small segments to keep copies flowing.
pub(super) const DECODED_SEGMENT: usize = 1 << 22;
/// Points that are on the GPU already are folded this many at a time, so that a job can be stopped between launches.
pub(crate) const IN_PLACE_SEGMENT: usize = 1 << 27;
/// What a GPU takes to fold a point that is there already.
pub(super) const FOLD_IN_PLACE: f64 = 0.03;
/// A user's launch on this many points costs little beside their copy.
pub(super) const LENT_SEGMENT: usize = 1 << 20;
/// A thread has planes of its own only while they take no more than this, alone and in all.
pub(super) const PRIVATE_PLANES_EACH: usize = 32 << 20;
pub(super) const PRIVATE_PLANES_IN_ALL: usize = 256 << 20;
/// Up to this many points, each thread can bin them all in less time than sharing planes would take.
pub(super) const DEALT_POINTS: usize = 1 << 19;
/// On a GPU a small grid is copied until it has about this many cells, which keeps atomics from queueing on a few.
pub(super) const UNCONTENDED_CELLS: usize = 1 << 14;

/// How long the host's threads take to decode. Each works on one chunk at a time.
pub(super) fn decoding_on_host(estimate: &DecodeEstimate, threads: usize) -> f64 {
    let work = estimate.symbols * HOST_SYMBOL + estimate.bytes as f64 * HOST_BYTE;
    work / estimate.chunks.min(threads as u64) as f64
}

/// How long a GPU takes to decode. Each batch lasts as long as its longest chunk, and longer as the processors fill up.
pub(super) fn decoding_on_gpu(estimate: &DecodeEstimate, chunks_at_once: usize, processors: usize) -> f64 {
    let work = estimate.symbols * WARP_SYMBOL;
    let longest_chunk = work * estimate.longest as f64 / estimate.points as f64;
    let batches = estimate.chunks.div_ceil(chunks_at_once as u64);
    batches as f64 * longest_chunk + work / WARPS_OVERLAPPED / processors as f64
}

/// Whether encoding so many points on the host's threads would take longer than starting a GPU, which takes little more.
pub(crate) fn encoding_on_gpu_pays(points: u64, threads: usize) -> bool {
    points as f64 * HOST_ENCODING / threads as f64 > 2.0 * COLD_START
}

/// What the choice of a device needs to know of a GPU.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GpuCapacity {
    pub processors: usize,
    pub link: Link,
}

impl GpuCapacity {
    /// Better than any card. A job that this would not win stays on the CPU, and the driver is not even started.
    pub(crate) const BEST: Self = Self { processors: 256, link: Link::Direct };
}

/// What connects a GPU to the host's memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Link {
    /// PCIe, whose lanes carry this many bytes a nanosecond.
    Pcie(f64),
    /// The GPU is integrated, or is joined to the host's memory by NVLink. Reading the points is then the limit.
    Direct,
    Unknown,
}

impl Link {
    /// How long it takes to carry some bytes.
    fn carrying(self, bytes: usize) -> f64 {
        let stated_rate = match self {
            Self::Pcie(rate) => rate,
            Self::Direct => return 0.0,
            Self::Unknown => USUAL_LINK,
        };
        bytes as f64 / (stated_rate * LINK_EFFICIENCY)
    }
}

/// Whether a GPU should finish first. It saves the folding and some decoding, and costs its start.
pub(crate) fn gpu_is_quicker(
    program: &Program,
    cells: f64,
    stats: &SourceStats,
    tuning: Tuning,
    gpu: GpuCapacity,
    is_open: bool,
) -> bool {
    let mut saved = 0.0;
    if let Some(decoder) = stats.device_decoder.as_ref().filter(|_| tuning.decoder != Decoder::Cpu) {
        let on_gpu = decoding_on_gpu(&decoder.estimate, gpu.processors * decoder.warps, gpu.processors);
        saved += (decoding_on_host(&decoder.estimate, tuning.threads) - on_gpu).max(0.0);
    }
    let Some(points) = stats.size.about() else { return is_open || saved > COLD_START };

    let threads = tuning.threads as f64;
    let bytes: usize = program.stored_dtypes().iter().map(|dtype| dtype.size()).sum();
    let on_cpu = (stats.nanoseconds + folding_on_cpu(program, cells)) / threads;
    let on_gpu = (stats.nanoseconds / threads).max(gpu.link.carrying(bytes));
    saved += points as f64 * (on_cpu - on_gpu);
    saved > if is_open { WARM_START } else { COLD_START }
}

/// What one core takes for a point that it has read.
fn folding_on_cpu(program: &Program, cells: f64) -> f64 {
    let each_plane = if cells * program.cell_bytes() as f64 <= CACHE_BYTES { FOLD_IN_CACHE } else { FOLD_IN_MEMORY };
    let each_cell = BIN + program.planes.len() as f64 * each_plane + program.sort_buffers.len() as f64 * SORT;
    let cells_reached = if program.radius.is_some() { CELLS_IN_RADIUS } else { 1.0 };
    let samples = program.interpolations().count() as f64 * SAMPLE;
    (program.rasters.len() + program.searched_polygons().count()) as f64 * INTERPOLATE
        + samples
        + each_cell * cells_reached
}

/// Whether a GPU should be sent cells in place of coordinates.
///
/// That pays where it saves two fifths of the bytes. A third, as for `f32` heights, repays the host's extra work only
/// if its threads are many and have nothing else to do. Deriving columns on the host costs more than any saving.
pub(super) fn host_binning_pays(program: &Program, stats: &SourceStats, threads: usize) -> bool {
    let bytes = |binning| program.sent_dtypes(binning).iter().map(|dtype| dtype.size()).sum::<usize>();
    let binned = bytes(Binning::Host);
    let plain = bytes(Binning::Device);
    let host_is_idle = threads >= MANY_THREADS && stats.nanoseconds <= SOURCE_IN_MEMORY && program.filter.is_none();
    !program.derives_columns() && (binned * 5 <= plain * 3 || host_is_idle && binned * 3 <= plain * 2)
}

/// How many slots make a segment, by default.
///
/// A kernel that writes to neighbours all over a large grid spends its time waiting for memory. It needs launches that
/// fill the GPU several times over, and is a third quicker with them.
pub(super) fn slots_in_a_segment(Workload { program, extent, .. }: Workload<'_>) -> usize {
    const LARGE_PLANES: usize = 256 << 20;
    let writes_to_neighbours = program.reaches_all() || (0..3).any(|axis| program.reach(axis) > 0);
    if writes_to_neighbours && extent.cells().saturating_mul(program.cell_bytes()) > LARGE_PLANES { 16 } else { 1 }
}

/// Keeping a byte of a finished window's planes on the host or in a temporary file, and reading it again.
pub(super) const PUTTING_AWAY_A_BYTE: f64 = 0.5;

/// What each point costs, roughly, if a GPU's planes must be finished on the host for want of memory.
pub(super) const FINISHING_ON_HOST: f64 = 2.0;

/// What each point costs if a GPU must hand its samples to the host. Moving them is taken to double the time.
pub(super) fn interpolating_on_host(threads: usize) -> f64 {
    2.0 * SAMPLE / threads as f64
}

/// What a pass costs before it is under way. A GPU's decoder waits for its whole first batch to arrive.
pub(super) fn starting_a_pass(plan: &super::PassPlan) -> f64 {
    if plan.decode_batch_points.is_some() { 1e8 } else { 1e6 }
}

/// What one core takes for a point that it reads and folds.
pub(super) fn reading_and_folding(program: &Program, cells: f64, stats: &SourceStats) -> f64 {
    stats.nanoseconds + folding_on_cpu(program, cells)
}
