//! Plans: pure arithmetic from a program, a geometry and the memory at hand to a table of buffers.
//!
//! A back end allocates from the same numbers that the table is made of, so what is printed is what is taken.

mod budget;
mod choice;
pub(crate) mod cost;
mod cpu;
mod decoding;
mod gpu;
mod gpu_finish;
mod gpu_fold;
mod gpu_outputs;
mod gpu_records;
mod storage;
mod table;
mod transfer;
mod windows;
mod writing;

pub(crate) use budget::{DeviceBudget, MemoryBudget, Shortfall, Tuning, first_fitting};
pub(crate) use cpu::{CpuPlan, QUEUE_LENGTH, QUEUES};
pub use decoding::Decoder;
pub(crate) use decoding::{CHUNK_ALIGN, DecodeBatchShape, DecodePlan};
pub(crate) use gpu::{GpuPlan, UploadPlan};
pub(crate) use gpu_finish::{FLAG_BYTES, Finishing, TILE_RUN_BYTES};
pub(crate) use gpu_fold::{FoldBuffers, SORT_WARPS};
pub(crate) use gpu_outputs::{LendBuffers, PickBuffers, SegmentSize};
pub(crate) use gpu_records::{RecordBuffers, RecordWorkload};
pub(crate) use storage::{Extent, Finish, Storage};
pub(crate) use table::PassPlan;
pub use table::{Allocation, Place, Plan};
pub(crate) use transfer::{RingShape, Transfer};
pub(crate) use writing::{WriterNeeds, WritingPlan};

use crate::geometry::{AxisRange, SparseCellIndex};
use crate::program::kernel::{Program, Sample};
use crate::source::points::SourceStats;

/// The row of a plan that reads remote inputs.
const DOWNLOADS: &str = "downloads ahead of the readers, at most";

/// What the plan of one pass is made from.
#[derive(Clone, Copy)]
pub(crate) struct Workload<'a> {
    pub program: &'a Program,
    pub extent: &'a Extent,
    pub stats: &'a SourceStats,
}

impl Workload<'_> {
    /// For each stored column of the program, whether it is on a GPU already. It is empty if none is.
    fn columns_on_gpu(&self) -> Vec<bool> {
        let places = self.program.stored_places().into_iter();
        let on_gpu = Vec::from_iter(places.map(|place| self.stats.gpu_column(place).is_some()));
        if on_gpu.contains(&true) { on_gpu } else { Vec::new() }
    }

    /// For each axis, how many numbers are in its table of thresholds and in its table of centres.
    fn binner_lengths(&self) -> Vec<[usize; 2]> {
        self.extent
            .axes
            .iter()
            .map(|range| [range.tabled_cells() + 1, if range.centres { range.len() } else { 0 }])
            .collect()
    }

    /// What the host holds whichever device folds.
    fn edges_row(&self) -> Allocation {
        // Thresholds are kept as `f32` too.
        let edges = self.binner_lengths().iter().map(|[thresholds, centres]| 12 * thresholds + 8 * centres).sum();
        Allocation::new("cell edges", Place::Host, 1, edges)
    }

    /// What the host needs to find and sort this many occupied cells. Sorting them copies one plane at a time.
    fn directory_row(&self, slots: usize) -> Allocation {
        let bytes = slots * (SparseCellIndex::BYTES_A_SLOT + self.widest_plane());
        Allocation::new("the directory of occupied cells, at most", Place::Host, 1, bytes)
    }

    fn widest_plane(&self) -> usize {
        self.program.planes.iter().map(|plane| plane.op.size()).max().unwrap_or(0)
    }

    /// The most records that one sort buffer can get, if that is known. An estimate of the points is doubled.
    fn records(&self) -> Option<usize> {
        let points = self.stats.size.about()?.saturating_mul(if self.stats.size.exactly().is_some() { 1 } else { 2 });
        let images: f64 = self.extent.axes.iter().map(AxisRange::periods).product();
        Some(
            ((points as f64 * images) as usize)
                .saturating_mul(self.extent.neighbours())
                .saturating_mul(self.program.most_zones()),
        )
    }

    /// The bytes of one record of each sort buffer.
    fn record_bytes(&self) -> usize {
        self.program.sort_buffers.iter().map(|buffer| 8 * buffer.words()).sum()
    }

    /// How many bytes of sorted runs may stay in memory, given what the rest of a plan leaves.
    fn allowance(&self, budget: MemoryBudget, left: u64) -> usize {
        let share = if budget.limit.is_some() { left } else { left / 2 };
        // Samples are copied from their runs into one list.
        let merged = if self.program.interpolates() { size_of::<Sample>() } else { 0 };
        self.records().unwrap_or(1 << 26).saturating_mul(self.record_bytes() + merged).min(share as usize)
    }

    /// The bytes of the table that counts the samples of any rectangle of cells.
    fn sample_count_bytes(&self) -> usize {
        let corners = self.extent.axes.iter().map(|range| range.len() + 1).fold(1, usize::saturating_mul);
        if self.program.interpolates() { corners.saturating_mul(size_of::<u32>()) } else { 0 }
    }

    /// The host's copy of that table.
    fn sample_counts_row(&self) -> Allocation {
        Allocation::new("counts of points to interpolate between", Place::Host, 1, self.sample_count_bytes())
    }

    /// No segment need be longer than this.
    fn most_points(&self) -> usize {
        self.stats.size.exactly().map_or(usize::MAX, |points| points.max(1) as usize)
    }
}
