//! Plans: pure arithmetic from a program, a geometry and the memory at hand to a table of buffers.
//!
//! A back end allocates from the same numbers that the table is made of, so what is printed is what is taken.

mod budget;
mod cpu;
mod decoding;
mod gpu;
mod pass;
mod storage;
mod table;
mod transfer;

pub(crate) use budget::{MemoryBudget, Shortfall, first_fitting};
pub(crate) use cpu::{CpuPlan, QUEUE_LENGTH, QUEUES};
pub use decoding::Decoder;
pub(crate) use decoding::{CHUNK_ALIGN, CHUNK_ENTRY_BYTES, DecodeBatchShape, DecodePlan};
pub(crate) use gpu::{GpuPlan, SORT_WARPS};
pub(crate) use pass::{Folded, Mapping, PassSpec, ScanContext};
pub(crate) use storage::{Extent, Storage};
pub use table::{Allocation, Place, Plan};
pub(crate) use transfer::{MapPlan, RingShape, Transfer};

use crate::geometry::SparseCellIndex;
use crate::program::kernel::Program;
use crate::source::points::SourceStats;

/// Settings that change a job's speed and never its answer. A plan does not override what is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tuning {
    pub threads: usize,
    pub segment: Option<usize>,
    /// Staging buffers.
    pub buffers: Option<usize>,
    /// Whether the GPU is sent cells in place of coordinates.
    pub narrow: Option<bool>,
    pub decoder: Decoder,
    /// The GPU's.
    pub processors: usize,
}

/// What the plan of one pass is made from.
#[derive(Clone, Copy)]
pub(crate) struct Workload<'a> {
    pub program: &'a Program,
    pub extent: &'a Extent,
    pub stats: &'a SourceStats,
    pub tuning: Tuning,
}

impl Workload<'_> {
    /// The numbers in each axis's tables of thresholds and of centres.
    fn binner_lengths(&self) -> Vec<[usize; 2]> {
        self.extent.axes.iter().map(|range| [range.len() + 1, if range.centres { range.len() } else { 0 }]).collect()
    }

    /// What the host holds whichever device folds.
    fn host_rows(&self) -> [Allocation; 2] {
        // Thresholds are kept as `f32` too. Sorting the occupied cells copies one plane at a time.
        let edges = self.binner_lengths().iter().map(|[thresholds, centres]| 12 * thresholds + 8 * centres).sum();
        let slot =
            SparseCellIndex::BYTES_A_SLOT + self.program.planes.iter().map(|plane| plane.op.size()).max().unwrap_or(0);
        [
            Allocation::new("cell edges", Place::Host, 1, edges),
            Allocation::new(
                "the directory of occupied cells, at most",
                Place::Host,
                1,
                self.extent.slots.unwrap_or(0) * slot,
            ),
        ]
    }

    /// The most records that one sort buffer can get, if that is known.
    fn records(&self) -> Option<usize> {
        let points = self.stats.size.about()?.saturating_mul(if self.stats.size.exactly().is_some() { 1 } else { 2 });
        Some((points as usize).saturating_mul(self.extent.turns()))
    }

    /// The bytes of one record of each sort buffer.
    fn record_bytes(&self) -> usize {
        self.program.sort_buffers.iter().map(|sort_buffer| 8 * sort_buffer.words()).sum()
    }

    /// How many bytes of sorted runs may stay in memory, given what the rest of a plan leaves.
    fn allowance(&self, budget: MemoryBudget, left: u64) -> usize {
        let share = if budget.limit.is_some() { left } else { left / 2 };
        self.records().unwrap_or(1 << 26).saturating_mul(self.record_bytes()).min(share as usize)
    }
}
