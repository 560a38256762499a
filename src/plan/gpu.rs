//! The plan of a pass on a GPU.

use super::{Allocation, Needs, Place, Room, Shortfall, Transfer, first_fitting};
use crate::kernel::{Placing, Tally};
use crate::points::Layout;

/// A small grid is copied until it has about this many cells, which keeps atomics from queueing on a few.
const SPREAD_CELLS: usize = 1 << 14;
const MOST_COPIES: usize = 64;
/// What a filler reads at a time to find its cells, where it cannot borrow the points.
const NARROWED_AT_ONCE: usize = 1 << 12;

/// The most warps that sort. Each writes to 256 places at once, and all those must stay in the GPU's cache.
pub(crate) const SORT_WARPS: usize = 2048;

#[derive(Clone, Debug)]
pub(crate) struct GpuPlan {
    pub cells: usize,
    /// How many copies of each plane the device has.
    pub copies: usize,
    pub placing: Placing,
    pub transfer: Transfer,
    /// Of what a filler reads, if the host finds the cells.
    pub unplaced: Layout,
    /// The records that each bag holds on the device, and how many bytes of sorted runs stay in host memory.
    pub records: usize,
    pub allowance: usize,
    pub workspace: Workspace,
}

/// The one allocation that holds all but the staging buffers, and where each thing begins in it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Workspace {
    pub planes: Vec<usize>,
    pub tally: usize,
    /// One word for each bag.
    pub bag_counts: usize,
    /// The thresholds and the centres of each axis.
    pub rulers: Vec<[usize; 2]>,
    pub tables: Vec<usize>,
    /// Nothing from here on needs clearing.
    pub sort_counts: usize,
    pub sort_spare: usize,
    pub bags: Vec<usize>,
    pub bytes: usize,
}

impl Workspace {
    fn carve(needs: &Needs<'_>, states: usize, records: usize) -> Self {
        let (program, mut bytes) = (needs.program, 0usize);
        let mut take = |count: usize, size: usize| {
            let start = bytes;
            bytes = bytes.saturating_add(count.saturating_mul(size).div_ceil(256).saturating_mul(256));
            start
        };
        let widest = program.bags.iter().map(|bag| 8 * bag.words()).max().unwrap_or(0);
        Self {
            planes: program.planes.iter().map(|plane| take(states, plane.op.size())).collect(),
            tally: take(1, size_of::<Tally>()),
            bag_counts: take(program.bags.len(), 8),
            rulers: needs.ruler_lengths().into_iter().map(|lengths| lengths.map(|length| take(length, 8))).collect(),
            tables: program.user.iter().flat_map(|user| &user.tables).map(|values| take(values.len(), 8)).collect(),
            sort_counts: take(if widest > 0 { 256 * (SORT_WARPS + 1) } else { 0 }, 4),
            sort_spare: take(records, widest),
            bags: program.bags.iter().map(|bag| take(records, 8 * bag.words())).collect(),
            bytes: take(0, 0),
        }
    }
}

impl GpuPlan {
    /// The fastest plan that fits both the device and the host.
    pub(crate) fn fit(needs: &Needs<'_>, device: Room, host: Room) -> Result<Self, Shortfall> {
        let (program, cells, placing) = (needs.program, needs.extent.cells(), placing(needs));
        let plan = |transfer: &Transfer, copies, records| Self {
            cells,
            copies,
            placing,
            transfer: transfer.clone(),
            unplaced: Layout::new(&program.dtypes(), NARROWED_AT_ONCE.min(transfer.slot.capacity)),
            records,
            allowance: 0,
            workspace: Workspace::carve(needs, cells.saturating_mul(copies), records),
        };
        // A bag must take whatever one segment can give it.
        let least = |transfer: &Transfer| transfer.segment.capacity.saturating_mul(needs.extent.turns());
        let transfers = Transfer::choices(&program.sent_dtypes(placing), needs.facts, needs.tuning);
        let copies = [(SPREAD_CELLS / cells).clamp(1, MOST_COPIES), 1];
        let plans = transfers.iter().flat_map(|transfer| copies.map(|copies| plan(transfer, copies, least(transfer))));
        let (small, left) =
            first_fitting(plans, |plan| host.left_by(&plan.table(needs)).and(device.left_by(&plan.table(needs))))?;
        if program.bags.is_empty() {
            return Ok(small);
        }
        let widest = program.bags.iter().map(|bag| 8 * bag.words()).max().unwrap_or(0);
        let affordable =
            (left as usize).saturating_sub(256 * (program.bags.len() + 1)) / (needs.record_bytes() + widest);
        let more =
            needs.records().unwrap_or(1 << 26).min(affordable).min((u32::MAX as usize).saturating_sub(small.records));
        let plan = plan(&small.transfer, small.copies, small.records + more);
        Ok(Self { allowance: needs.allowance(host, host.left_by(&plan.table(needs))?), ..plan })
    }

    pub(crate) fn table(&self, needs: &Needs<'_>) -> Vec<Allocation> {
        let Workspace { tally, sort_counts, bytes, .. } = self.workspace;
        let ring = &self.transfer.ring;
        let reader =
            needs.facts.scratch as usize + if self.placing == Placing::Device { 0 } else { self.unplaced.bytes };
        let rows = [
            Allocation::new("planes", Place::Device, 1, tally),
            Allocation::new("cell edges, tables and counters", Place::Device, 1, sort_counts - tally),
            Allocation::new("values being sorted", Place::Device, 1, bytes - sort_counts),
            Allocation::new("planes", Place::Host, self.copies, self.cells.saturating_mul(needs.program.cell_bytes())),
            Allocation::new("sorted values, at most; any more go to temporary files", Place::Host, 1, self.allowance),
            Allocation::new("readers (an estimate)", Place::Host, ring.fillers, reader),
        ];
        ring.table().into_iter().chain(rows).chain(needs.host_rows()).filter(|row| row.bytes > 0).collect()
    }
}

/// The host finds the cells where that saves two fifths of the bytes or more. A smaller saving, such as the third for
/// `f32` heights, does not repay the fillers' extra work.
fn placing(needs: &Needs<'_>) -> Placing {
    let bytes = |placing| needs.program.sent_dtypes(placing).iter().map(|dtype| dtype.size()).sum::<usize>();
    match needs.tuning.narrow.unwrap_or_else(|| bytes(Placing::Host) * 5 <= bytes(Placing::Device) * 3) {
        _ if needs.extent.slots.is_some() => Placing::Sparse,
        true => Placing::Host,
        false => Placing::Device,
    }
}
