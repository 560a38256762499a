//! The plan of a pass on a GPU.

use super::{Allocation, Needs, Place, Room};
use crate::error::Result;
use crate::kernel::Tally;
use crate::points::{Dtype, Facts, Layout};

/// Copies of this size come near the link's rate, and pinning a few dozen of them is quick.
const SLOT_BYTES: usize = 2 << 20;
const SLOTS_PER_FILLER: usize = 2;
/// A slot is never cut below this for the sake of a tiny segment. It then feeds several.
const SMALLEST_SLOT: usize = 1 << 12;
const SMALLEST_SEGMENT: usize = 1 << 10;
/// Nanoseconds a point, beyond which the device mostly waits.
const SLOW_SOURCE: f64 = 20.0;

/// A small grid is copied until it has about this many cells, which keeps atomics from queueing on a few.
const SPREAD_CELLS: usize = 1 << 14;
const MOST_COPIES: usize = 64;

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

/// How points travel to the device.
#[derive(Clone, Debug)]
pub(crate) struct Transfer {
    pub ring: RingShape,
    pub slot: Layout,
    pub segment: Layout,
}

impl Transfer {
    /// Transfers of these columns, from the fastest to the smallest.
    pub(crate) fn choices(dtypes: &[Dtype], facts: &Facts, threads: usize, segment: Option<usize>) -> Vec<Self> {
        // A multiple of 256 points leaves no gaps between columns.
        let full_slot = SLOT_BYTES / dtypes.iter().map(|dtype| dtype.size()).sum::<usize>() / 256 * 256;
        let whole_cloud = facts.size.exactly().map_or(usize::MAX, |points| points.max(1) as usize);
        // A quick source keeps the thread that drives the device busy too, and the driver's own.
        let drivers = if facts.nanoseconds > SLOW_SOURCE { 0 } else { 1 + usize::from(threads >= 8) };
        let fillers = facts.useful_threads(threads.saturating_sub(drivers).max(1), 1e6);
        let transfer = |stages, points: usize| {
            let slot = Layout::new(dtypes, points.max(SMALLEST_SLOT).min(full_slot));
            let segment = Layout::new(dtypes, points);
            // Full slots are rounded up, so that jobs with other columns can use the same ring.
            let room = |layout: &Layout| if layout.capacity == full_slot { SLOT_BYTES } else { layout.bytes };
            let (slot_bytes, stage_bytes) = (room(&slot), room(&segment));
            Self {
                ring: RingShape { fillers, slots: fillers * SLOTS_PER_FILLER, slot_bytes, stages, stage_bytes },
                slot,
                segment,
            }
        };
        let largest = segment.unwrap_or(full_slot).min(whole_cloud);
        let halved = |&points: &usize| (segment.is_none() && points / 2 >= SMALLEST_SEGMENT).then_some(points / 2);
        let four = (largest <= 4 * full_slot).then(|| transfer(4, largest));
        four.into_iter().chain(std::iter::successors(Some(largest), halved).map(|points| transfer(2, points))).collect()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct GpuPlan {
    pub cells: usize,
    /// How many copies of each plane the device has.
    pub copies: usize,
    pub transfer: Transfer,
    pub workspace: Workspace,
}

/// The one allocation that holds the planes, the tally and the thresholds, and where each begins in it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Workspace {
    pub planes: Vec<usize>,
    pub tally: usize,
    pub thresholds: Vec<usize>,
    pub bytes: usize,
}

impl Workspace {
    fn carve(needs: &Needs<'_>, states: usize) -> Self {
        let mut bytes = 0;
        let mut take = |size: usize| {
            let start = bytes;
            bytes += size.next_multiple_of(256);
            start
        };
        let planes = needs.program.planes.iter().map(|plane| take(states * plane.op.size())).collect();
        let tally = take(size_of::<Tally>());
        let thresholds = needs.thresholds().into_iter().map(|count| take(count * size_of::<f64>())).collect();
        Self { planes, tally, thresholds, bytes }
    }
}

impl GpuPlan {
    /// The fastest plan that fits both the device and the host.
    pub(crate) fn fit(needs: &Needs<'_>, device: Room, host: Room) -> Result<Self> {
        let cells = needs.cells(device)?;
        let transfers = Transfer::choices(&needs.program.dtypes(), needs.facts, needs.threads, needs.segment);
        let plans: Vec<_> = (transfers.iter())
            .flat_map(|transfer| {
                [(SPREAD_CELLS / cells).clamp(1, MOST_COPIES), 1].map(|copies| (transfer.clone(), copies))
            })
            .map(|(transfer, copies)| Self {
                cells,
                copies,
                transfer,
                workspace: Workspace::carve(needs, cells * copies),
            })
            .collect();
        if let Some(plan) = plans.iter().find(|plan| [device, host].iter().all(|room| room.holds(&plan.table(needs)))) {
            return Ok(plan.clone());
        }
        let smallest = plans.last().expect("there is always a choice").table(needs);
        let short = if device.holds(&smallest) { host } else { device };
        Err(needs.too_large(short, short.taken_by(&smallest)))
    }

    pub(crate) fn table(&self, needs: &Needs<'_>) -> Vec<Allocation> {
        let Workspace { tally, bytes, .. } = self.workspace;
        let ring = &self.transfer.ring;
        let rows = [
            Allocation::new("planes", Place::Device, 1, tally),
            Allocation::new("cell edges and counters", Place::Device, 1, bytes - tally),
            Allocation::new("planes", Place::Host, self.copies, self.cells * needs.program.cell_bytes()),
            Allocation::new("cell edges", Place::Host, 1, needs.threshold_bytes()),
            Allocation::new("readers (an estimate)", Place::Host, ring.fillers, needs.facts.scratch as usize),
        ];
        ring.table().into_iter().chain(rows).filter(|row| row.bytes > 0).collect()
    }
}
