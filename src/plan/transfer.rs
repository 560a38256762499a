//! How points travel to a GPU.

use super::{Allocation, MemoryBudget, Place, Shortfall, Tuning, Workload, first_fitting};
use crate::source::points::{Dtype, Layout, SourceStats};

/// Copies of this size come near the link's rate, and pinning a few dozen of them is quick.
const SLOT_BYTES: usize = 2 << 20;
const SLOTS_PER_FILLER: usize = 2;
/// A slot is never cut below this for the sake of a tiny segment. It then feeds several.
const SMALLEST_SLOT: usize = 1 << 12;
const SMALLEST_SEGMENT: usize = 1 << 10;
/// Nanoseconds a point, beyond which the device mostly waits.
const SLOW_SOURCE: f64 = 20.0;

/// The pinned slots and the staging buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RingShape {
    pub fillers: usize,
    /// A whole number for each filler.
    pub slots: usize,
    pub slot_bytes: usize,
    pub stages: usize,
    pub stage_bytes: usize,
}

impl RingShape {
    pub(crate) fn table(&self) -> [Allocation; 2] {
        [
            Allocation::new("staging buffers", Place::Device, self.stages, self.stage_bytes),
            Allocation::new("slots", Place::Pinned, self.slots, self.slot_bytes),
        ]
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Transfer {
    pub ring: RingShape,
    pub slot: Layout,
    pub segment: Layout,
}

impl Transfer {
    /// Transfers of these columns, from the fastest to the smallest.
    pub(crate) fn choices(dtypes: &[Dtype], stats: &SourceStats, tuning: Tuning) -> Vec<Self> {
        let Tuning { threads, segment, buffers, .. } = tuning;
        let full_slot = full_slot(dtypes);
        let whole_cloud = stats.size.exactly().map_or(usize::MAX, |points| points.max(1) as usize);
        // A quick source keeps the thread that drives the device busy too.
        let drivers = usize::from(stats.nanoseconds <= SLOW_SOURCE);
        let fillers = stats.useful_threads(threads.saturating_sub(drivers).max(1), 1e6);
        let transfer = |stages, points: usize| {
            let slot = Layout::new(dtypes, points.max(SMALLEST_SLOT).min(full_slot));
            let segment = Layout::new(dtypes, points);
            // Full slots are rounded up, so that jobs with other columns can use the same ring.
            let room = |layout: &Layout| if layout.capacity == full_slot { SLOT_BYTES } else { layout.bytes };
            let slot_bytes = room(&slot);
            let stage_bytes = room(&segment);
            Self {
                ring: RingShape { fillers, slots: fillers * SLOTS_PER_FILLER, slot_bytes, stages, stage_bytes },
                slot,
                segment,
            }
        };
        let largest = segment.unwrap_or(full_slot).min(whole_cloud);
        let halved = |&points: &usize| (segment.is_none() && points / 2 >= SMALLEST_SEGMENT).then_some(points / 2);
        let four = (buffers.is_none() && largest <= 4 * full_slot).then(|| transfer(4, largest));
        four.into_iter()
            .chain(std::iter::successors(Some(largest), halved).map(|points| transfer(buffers.unwrap_or(2), points)))
            .collect()
    }

    /// For slots that are gathered into a device decoder's bays, so the ring has no staging buffers of its own.
    pub(super) fn into_bays(dtypes: &[Dtype], stats: &SourceStats, tuning: Tuning, segment: usize) -> Self {
        let fillers = stats.useful_threads(tuning.threads, 1e8);
        let stages = tuning.buffers.unwrap_or(2);
        Self {
            ring: RingShape {
                fillers,
                slots: fillers * SLOTS_PER_FILLER,
                slot_bytes: SLOT_BYTES,
                stages,
                stage_bytes: 0,
            },
            slot: Layout::new(dtypes, full_slot(dtypes)),
            segment: Layout::new(dtypes, segment),
        }
    }
}

/// A round number of points leaves no gaps between columns, and is a whole number of the pieces that sources read in.
fn full_slot(dtypes: &[Dtype]) -> usize {
    SLOT_BYTES / dtypes.iter().map(|dtype| dtype.size()).sum::<usize>() / SMALLEST_SLOT * SMALLEST_SLOT
}

/// How points travel to a GPU and their results come back.
pub(crate) struct MapPlan {
    pub transfer: Transfer,
    pub returning: RingShape,
    table_bytes: usize,
}

impl MapPlan {
    /// The fastest plan that fits both the device and the host.
    pub(crate) fn fit(
        workload: &Workload<'_>,
        output: Dtype,
        device: MemoryBudget,
        host: MemoryBudget,
    ) -> Result<Self, Shortfall> {
        // Half the threads fill, and half empty.
        let tuning = Tuning { threads: workload.tuning.threads / 2 + 1, ..workload.tuning };
        let table_bytes =
            workload.program.user.iter().flat_map(|user| &user.tables).map(|values| 8 * values.len()).sum();
        let plans = Transfer::choices(&workload.program.dtypes(), workload.stats, tuning).into_iter().map(|transfer| {
            let stage_bytes = (transfer.segment.capacity * output.size()).next_multiple_of(256);
            Self {
                returning: RingShape { stage_bytes, slot_bytes: stage_bytes.min(SLOT_BYTES), ..transfer.ring },
                transfer,
                table_bytes,
            }
        });
        Ok(first_fitting(plans, |plan| host.left_by(&plan.table()).and(device.left_by(&plan.table())))?.0)
    }

    fn table(&self) -> Vec<Allocation> {
        let tables = Allocation::new("tables", Place::Device, 1, self.table_bytes);
        self.transfer.ring.table().into_iter().chain(self.returning.table()).chain([tables]).collect()
    }
}
