//! Plans: pure arithmetic from a program, a geometry and the memory at hand to a table of buffers.
//!
//! A back end allocates from the same numbers that the table is made of, so what is printed is what is taken.

mod cpu;
mod gpu;
mod pass;
mod room;
mod storage;
mod table;
mod transfer;
mod unpacking;

pub(crate) use cpu::{CpuPlan, QUEUE_LENGTH, QUEUES};
pub(crate) use gpu::{GpuPlan, SORT_WARPS};
pub(crate) use pass::{Feeding, Folded, Mapping, Task};
pub(crate) use room::{Room, Shortfall, first_fitting};
pub(crate) use storage::{Extent, Storage};
pub use table::{Allocation, Place, Plan};
pub(crate) use transfer::{MapPlan, RingShape, Transfer};
pub use unpacking::Decoder;
pub(crate) use unpacking::{LoadShape, PARCEL_ALIGN, PARCEL_BYTES, Unpacking};

use crate::geometry::Directory;
use crate::kernel::Program;
use crate::points::Facts;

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
pub(crate) struct Needs<'a> {
    pub program: &'a Program,
    pub extent: &'a Extent,
    pub facts: &'a Facts,
    pub tuning: Tuning,
}

impl Needs<'_> {
    /// The numbers in each axis's tables of thresholds and of centres.
    fn ruler_lengths(&self) -> Vec<[usize; 2]> {
        self.extent
            .stretches
            .iter()
            .map(|stretch| [stretch.len() + 1, if stretch.centres { stretch.len() } else { 0 }])
            .collect()
    }

    /// What the host holds whichever device folds.
    fn host_rows(&self) -> [Allocation; 2] {
        // Thresholds are kept as `f32` too. Sorting the occupied cells copies one plane at a time.
        let edges = self.ruler_lengths().iter().map(|[thresholds, centres]| 12 * thresholds + 8 * centres).sum();
        let slot = Directory::BYTES_A_SLOT + self.program.planes.iter().map(|plane| plane.op.size()).max().unwrap_or(0);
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

    /// The most records that one bag can get, if that is known.
    fn records(&self) -> Option<usize> {
        let points = self.facts.size.about()?.saturating_mul(if self.facts.size.exactly().is_some() { 1 } else { 2 });
        Some((points as usize).saturating_mul(self.extent.turns()))
    }

    /// The bytes of one record of each bag.
    fn record_bytes(&self) -> usize {
        self.program.bags.iter().map(|bag| 8 * bag.words()).sum()
    }

    /// How many bytes of sorted runs may stay in memory, given what the rest of a plan leaves.
    fn allowance(&self, room: Room, left: u64) -> usize {
        let share = if room.limit.is_some() { left } else { left / 2 };
        self.records().unwrap_or(1 << 26).saturating_mul(self.record_bytes()).min(share as usize)
    }
}
