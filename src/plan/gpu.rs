//! The plan of a pass on a GPU.

use std::sync::Arc;

use super::{Allocation, Decoder, Needs, Place, Room, Shortfall, Transfer, Tuning, Unpacking, first_fitting};
use crate::kernel::{Placing, Tally};
use crate::points::{Layout, Unpacker};

/// A small grid is copied until it has about this many cells, which keeps atomics from queueing on a few.
const SPREAD_CELLS: usize = 1 << 14;
const MOST_COPIES: usize = 64;
/// What a filler reads at a time to find its cells, where it cannot borrow the points.
const NARROWED_AT_ONCE: usize = 1 << 12;
/// Points that are already on the device need no small segments to keep copies flowing.
const UNPACKED_SEGMENT: usize = 1 << 22;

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
    /// If the device decodes the points.
    pub unpacking: Option<(Arc<Unpacker>, Unpacking)>,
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
        let Tuning { decoder, threads, processors, .. } = needs.tuning;
        // Only the host can number the occupied cells of a sparse grid, and for that it needs the points.
        let unpacker =
            needs.facts.unpacker.as_ref().filter(|_| decoder != Decoder::Cpu && needs.extent.slots.is_none());
        let pays = |plan: &Self| {
            plan.unpacking.as_ref().is_some_and(|(unpacker, unpacking)| {
                unpacker.cargo.device_time(unpacking.load.packets, processors) < unpacker.cargo.host_time(threads)
            })
        };
        let small = match unpacker.map(|unpacker| Self::with_unpacking(needs, unpacker, device, host)) {
            Some(plan) if decoder == Decoder::Gpu || plan.as_ref().is_ok_and(pays) => plan?,
            _ => {
                let placing = placing(needs);
                let transfers = Transfer::choices(&needs.program.sent_dtypes(placing), needs.facts, needs.tuning);
                Self::first_of(needs, placing, &transfers, None, device, host)?.0
            }
        };
        small.with_more_records(needs, device, host)
    }

    /// With the least room for records, and with what it leaves of the device.
    fn first_of(
        needs: &Needs<'_>,
        placing: Placing,
        transfers: &[Transfer],
        unpacker: Option<&Arc<Unpacker>>,
        device: Room,
        host: Room,
    ) -> Result<(Self, u64), Shortfall> {
        let cells = needs.extent.cells();
        let plan = |transfer: &Transfer, copies| {
            // A bag must take whatever one segment can give it.
            let records = transfer.segment.capacity.saturating_mul(needs.extent.turns());
            Self {
                cells,
                copies,
                placing,
                transfer: transfer.clone(),
                unplaced: Layout::new(&needs.program.dtypes(), NARROWED_AT_ONCE.min(transfer.slot.capacity)),
                records,
                allowance: 0,
                workspace: Workspace::carve(needs, cells.saturating_mul(copies), records),
                unpacking: unpacker.map(|unpacker| (unpacker.clone(), Unpacking::new(unpacker, transfer, 1))),
            }
        };
        let copies = [(SPREAD_CELLS / cells).clamp(1, MOST_COPIES), 1];
        let plans = transfers.iter().flat_map(|transfer| copies.map(|copies| plan(transfer, copies)));
        first_fitting(plans, |plan| host.left_by(&plan.table(needs)).and(device.left_by(&plan.table(needs))))
    }

    /// The unpacker takes what the planes leave, or half of that if there are values to sort.
    fn with_unpacking(
        needs: &Needs<'_>,
        unpacker: &Arc<Unpacker>,
        device: Room,
        host: Room,
    ) -> Result<Self, Shortfall> {
        let sorts = !needs.program.bags.is_empty();
        let segment = needs.tuning.segment.unwrap_or(if sorts { UNPACKED_SEGMENT / 16 } else { UNPACKED_SEGMENT });
        let segment = segment.min(needs.facts.size.exactly().map_or(usize::MAX, |points| points.max(1) as usize));
        let transfer = [Transfer::into_bays(&needs.program.dtypes(), needs.facts, needs.tuning, segment)];
        let (plan, left) = Self::first_of(needs, Placing::Device, &transfer, Some(unpacker), device, host)?;
        let room = Unpacking::new(unpacker, &plan.transfer, 1).bytes as u64 + if sorts { left / 2 } else { left };
        let unpacking = Unpacking::largest(needs, unpacker, &plan.transfer, room);
        Ok(Self { unpacking: Some((unpacker.clone(), unpacking)), ..plan })
    }

    /// Gives what is left to the values that are sorted, if there are any.
    fn with_more_records(self, needs: &Needs<'_>, device: Room, host: Room) -> Result<Self, Shortfall> {
        let bags = &needs.program.bags;
        let Some(widest) = bags.iter().map(|bag| 8 * bag.words()).max() else { return Ok(self) };
        let left = device.left_by(&self.table(needs))? as usize;
        let affordable = left.saturating_sub(256 * (bags.len() + 1)) / (needs.record_bytes() + widest);
        let more =
            needs.records().unwrap_or(1 << 26).min(affordable).min((u32::MAX as usize).saturating_sub(self.records));
        let (states, records) = (self.cells.saturating_mul(self.copies), self.records + more);
        let plan = Self { records, workspace: Workspace::carve(needs, states, records), ..self };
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
        let unpacking = self.unpacking.iter().flat_map(|(_, unpacking)| unpacking.table());
        ring.table()
            .into_iter()
            .chain(unpacking)
            .chain(rows)
            .chain(needs.host_rows())
            .filter(|row| row.bytes > 0)
            .collect()
    }
}

/// The host finds the cells where that saves two fifths of the bytes or more. A third, as for `f32` heights, repays the
/// fillers' extra work only if they are many and have nothing else to do.
fn placing(needs: &Needs<'_>) -> Placing {
    const MANY_THREADS: usize = 12;
    const IN_MEMORY: f64 = 2.0;
    let bytes = |placing| needs.program.sent_dtypes(placing).iter().map(|dtype| dtype.size()).sum::<usize>();
    let (narrow, plain) = (bytes(Placing::Host), bytes(Placing::Device));
    let idle =
        needs.tuning.threads >= MANY_THREADS && needs.facts.nanoseconds <= IN_MEMORY && needs.program.filter.is_none();
    match needs.tuning.narrow.unwrap_or(narrow * 5 <= plain * 3 || idle && narrow * 3 <= plain * 2) {
        _ if needs.extent.slots.is_some() => Placing::Sparse,
        true => Placing::Host,
        false => Placing::Device,
    }
}
