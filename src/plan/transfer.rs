//! The pinned slots and the staging buffers through which points travel to a GPU.

use std::iter::successors;

use super::{Allocation, Place, Tuning, Workload, cost};
use crate::source::points::{Dtype, Layout};

const SLOTS_PER_FILLER: usize = 2;
/// A slot is never cut below this many points for the sake of a tiny segment. It then feeds several.
const SMALLEST_SLOT: usize = 1 << 12;
/// Points with long vectors are too large for that.
const SMALLEST_SLOT_OF_VECTORS: usize = 1 << 8;
const SMALLEST_SEGMENT: usize = 1 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RingShape {
    /// The threads that fill the slots.
    pub fillers: usize,
    /// A whole number for each filler.
    pub slots: usize,
    pub slot_bytes: usize,
    /// The staging buffers.
    pub stages: usize,
    pub stage_bytes: usize,
}

impl RingShape {
    /// For a pass whose points are all on the GPU already, or whose results stay there.
    pub(super) const EMPTY: Self = Self { fillers: 1, slots: 0, slot_bytes: 0, stages: 0, stage_bytes: 0 };

    pub(crate) fn is_empty(&self) -> bool {
        self.slots == 0
    }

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
    pub(super) fn choices(dtypes: &[Dtype], workload: Workload<'_>, tuning: Tuning) -> Vec<Self> {
        let full_slot = full_slot(dtypes);
        // A quick source keeps the thread that drives the device busy too.
        let drivers = usize::from(workload.stats.nanoseconds <= cost::SLOW_SOURCE);
        let fillers =
            workload.stats.useful_threads(tuning.threads.saturating_sub(drivers).max(1), cost::FILLING_THREAD);
        let transfer = |stages, points: usize| {
            let slot = Layout::new(dtypes, points.max(SMALLEST_SLOT).min(full_slot));
            let segment = Layout::new(dtypes, points);
            // Full slots are rounded up, so that jobs with other columns can use the same ring.
            let bytes =
                |layout: &Layout| layout.bytes.max(if layout.capacity == full_slot { cost::SLOT_BYTES } else { 0 });
            let slots = fillers * SLOTS_PER_FILLER;
            let ring = RingShape { fillers, slots, slot_bytes: bytes(&slot), stages, stage_bytes: bytes(&segment) };
            Self { ring, slot, segment }
        };
        let sizes = segment_sizes(full_slot * cost::slots_in_a_segment(workload), workload, tuning);
        let mut choices = Vec::new();
        if tuning.buffers.is_none() && sizes[0] <= 4 * full_slot {
            choices.push(transfer(4, sizes[0]));
        }
        choices.extend(sizes.into_iter().map(|points| transfer(tuning.buffers.unwrap_or(2), points)));
        choices
    }

    /// Transfers of nothing, which only say how many points a launch reads where they lie.
    pub(super) fn in_place(workload: Workload<'_>, tuning: Tuning) -> Vec<Self> {
        let program = workload.program;
        // Sort buffers, and the staging buffers of outputs, need room for a whole segment.
        let usual = match (program.outputs.is_empty(), program.sort_buffers.is_empty()) {
            (true, true) => cost::IN_PLACE_SEGMENT,
            (true, false) => cost::DECODED_SEGMENT,
            (false, _) if workload.extent.finish.stays() => cost::IN_PLACE_SEGMENT,
            (false, _) => cost::LENT_SEGMENT,
        };
        let transfer = |points| {
            let segment = Layout::new(&[], points);
            Self { ring: RingShape::EMPTY, slot: segment.clone(), segment }
        };
        segment_sizes(usual, workload, tuning).into_iter().map(transfer).collect()
    }

    /// Transfers of compressed chunks. Their staging buffers are a part of the decoder's memory, and not of the ring's.
    pub(super) fn for_decoding(workload: Workload<'_>, tuning: Tuning) -> Vec<Self> {
        let dtypes = workload.program.stored_dtypes();
        let fillers = workload.stats.useful_threads(tuning.threads, cost::PACKING_THREAD);
        let ring = RingShape {
            fillers,
            slots: fillers * SLOTS_PER_FILLER,
            slot_bytes: cost::SLOT_BYTES,
            stages: tuning.buffers.unwrap_or(2),
            stage_bytes: 0,
        };
        let slot = Layout::new(&dtypes, full_slot(&dtypes));
        // Each sort buffer needs room for a whole segment.
        let usual = cost::DECODED_SEGMENT / if workload.program.sort_buffers.is_empty() { 1 } else { 16 };
        let transfer = |points| Self { ring, slot: slot.clone(), segment: Layout::new(&dtypes, points) };
        segment_sizes(usual, workload, tuning).into_iter().map(transfer).collect()
    }
}

/// The size of segment that was chosen, or else the usual size and its halves.
fn segment_sizes(usual: usize, workload: Workload<'_>, tuning: Tuning) -> Vec<usize> {
    let largest = tuning.segment.unwrap_or(usual).min(workload.most_points());
    let halved = |&points: &usize| (tuning.segment.is_none() && points / 2 >= SMALLEST_SEGMENT).then_some(points / 2);
    successors(Some(largest), halved).collect()
}

/// The points in a slot. A round number leaves no gaps between columns, and suits the pieces that sources read in.
fn full_slot(dtypes: &[Dtype]) -> usize {
    let point_bytes: usize = dtypes.iter().map(|dtype| dtype.size()).sum();
    let most = cost::SLOT_BYTES / point_bytes;
    let unit = if most >= SMALLEST_SLOT { SMALLEST_SLOT } else { SMALLEST_SLOT_OF_VECTORS };
    (most / unit * unit).max(unit)
}
