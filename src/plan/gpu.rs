//! The plan of a pass on a GPU.

use std::sync::Arc;

use super::{
    Allocation, DecodePlan, Decoder, MemoryBudget, Place, Shortfall, Transfer, Tuning, Workload, first_fitting,
};
use crate::program::kernel::{Binning, PassCounters};
use crate::source::points::{DeviceDecoder, Layout};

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
    pub binning: Binning,
    pub transfer: Transfer,
    /// Of what a filler reads, if the host finds the cells.
    pub unplaced: Layout,
    /// The records that each sort buffer holds on the device, and how many bytes of sorted runs stay in host memory.
    pub records: usize,
    pub allowance: usize,
    pub workspace: Workspace,
    /// If the device decodes the points.
    pub decoding: Option<(Arc<DeviceDecoder>, DecodePlan)>,
}

/// The one allocation that holds all but the staging buffers, and where each thing begins in it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Workspace {
    pub planes: Vec<usize>,
    pub counters: usize,
    /// One word for each sort buffer.
    pub record_counts: usize,
    /// The thresholds and the centres of each axis.
    pub binners: Vec<[usize; 2]>,
    pub tables: Vec<usize>,
    /// Nothing from here on needs clearing.
    pub sort_counts: usize,
    pub sort_spare: usize,
    pub sort_buffers: Vec<usize>,
    pub bytes: usize,
}

impl Workspace {
    fn carve(workload: &Workload<'_>, states: usize, records: usize) -> Self {
        let program = workload.program;
        let mut bytes = 0usize;
        let mut take = |count: usize, size: usize| {
            let start = bytes;
            bytes = bytes.saturating_add(count.saturating_mul(size).div_ceil(256).saturating_mul(256));
            start
        };
        let widest = program.sort_buffers.iter().map(|sort_buffer| 8 * sort_buffer.words()).max().unwrap_or(0);
        Self {
            planes: program.planes.iter().map(|plane| take(states, plane.op.size())).collect(),
            counters: take(1, size_of::<PassCounters>()),
            record_counts: take(program.sort_buffers.len(), 8),
            binners: workload
                .binner_lengths()
                .into_iter()
                .map(|lengths| lengths.map(|length| take(length, 8)))
                .collect(),
            tables: program.user.iter().flat_map(|user| &user.tables).map(|values| take(values.len(), 8)).collect(),
            sort_counts: take(if widest > 0 { 256 * (SORT_WARPS + 1) } else { 0 }, 4),
            sort_spare: take(records, widest),
            sort_buffers: program
                .sort_buffers
                .iter()
                .map(|sort_buffer| take(records, 8 * sort_buffer.words()))
                .collect(),
            bytes: take(0, 0),
        }
    }
}

impl GpuPlan {
    /// The fastest plan that fits both the device and the host.
    pub(crate) fn fit(workload: &Workload<'_>, device: MemoryBudget, host: MemoryBudget) -> Result<Self, Shortfall> {
        let Tuning { decoder, threads, processors, .. } = workload.tuning;
        // Only the host can number the occupied cells of a sparse grid, and for that it needs the points.
        let device_decoder = workload
            .stats
            .device_decoder
            .as_ref()
            .filter(|_| decoder != Decoder::Cpu && workload.extent.slots.is_none());
        let pays = |plan: &Self| {
            plan.decoding.as_ref().is_some_and(|(device_decoder, decoding)| {
                device_decoder.estimate.device_time(decoding.load.chunks, processors)
                    < device_decoder.estimate.host_time(threads)
            })
        };
        let small =
            match device_decoder.map(|device_decoder| Self::with_unpacking(workload, device_decoder, device, host)) {
                Some(plan) if decoder == Decoder::Gpu || plan.as_ref().is_ok_and(pays) => plan?,
                _ => {
                    let binning = binning(workload);
                    let transfers =
                        Transfer::choices(&workload.program.sent_dtypes(binning), workload.stats, workload.tuning);
                    Self::first_of(workload, binning, &transfers, None, device, host)?.0
                }
            };
        small.with_more_records(workload, device, host)
    }

    /// With the least room for records, and with what it leaves of the device.
    fn first_of(
        workload: &Workload<'_>,
        binning: Binning,
        transfers: &[Transfer],
        device_decoder: Option<&Arc<DeviceDecoder>>,
        device: MemoryBudget,
        host: MemoryBudget,
    ) -> Result<(Self, u64), Shortfall> {
        let cells = workload.extent.cells();
        let plan = |transfer: &Transfer, copies| {
            // A sort buffer must take whatever one segment can give it.
            let records = transfer.segment.capacity.saturating_mul(workload.extent.turns());
            Self {
                cells,
                copies,
                binning,
                transfer: transfer.clone(),
                unplaced: Layout::new(&workload.program.dtypes(), NARROWED_AT_ONCE.min(transfer.slot.capacity)),
                records,
                allowance: 0,
                workspace: Workspace::carve(workload, cells.saturating_mul(copies), records),
                decoding: device_decoder
                    .map(|device_decoder| (device_decoder.clone(), DecodePlan::new(device_decoder, transfer, 1))),
            }
        };
        let copies = [(SPREAD_CELLS / cells).clamp(1, MOST_COPIES), 1];
        let plans = transfers.iter().flat_map(|transfer| copies.map(|copies| plan(transfer, copies)));
        first_fitting(plans, |plan| host.left_by(&plan.table(workload)).and(device.left_by(&plan.table(workload))))
    }

    /// The device decoder takes what the planes leave, or half of that if there are values to sort.
    fn with_unpacking(
        workload: &Workload<'_>,
        device_decoder: &Arc<DeviceDecoder>,
        device: MemoryBudget,
        host: MemoryBudget,
    ) -> Result<Self, Shortfall> {
        let sorts = !workload.program.sort_buffers.is_empty();
        let segment = workload.tuning.segment.unwrap_or(if sorts { UNPACKED_SEGMENT / 16 } else { UNPACKED_SEGMENT });
        let segment = segment.min(workload.stats.size.exactly().map_or(usize::MAX, |points| points.max(1) as usize));
        let transfer = [Transfer::into_bays(&workload.program.dtypes(), workload.stats, workload.tuning, segment)];
        let (plan, left) = Self::first_of(workload, Binning::Device, &transfer, Some(device_decoder), device, host)?;
        let budget =
            DecodePlan::new(device_decoder, &plan.transfer, 1).bytes as u64 + if sorts { left / 2 } else { left };
        let decoding = DecodePlan::largest(workload, device_decoder, &plan.transfer, budget);
        Ok(Self { decoding: Some((device_decoder.clone(), decoding)), ..plan })
    }

    /// Gives what is left to the values that are sorted, if there are any.
    fn with_more_records(
        self,
        workload: &Workload<'_>,
        device: MemoryBudget,
        host: MemoryBudget,
    ) -> Result<Self, Shortfall> {
        let sort_buffers = &workload.program.sort_buffers;
        let Some(widest) = sort_buffers.iter().map(|sort_buffer| 8 * sort_buffer.words()).max() else {
            return Ok(self);
        };
        let left = device.left_by(&self.table(workload))? as usize;
        let affordable = left.saturating_sub(256 * (sort_buffers.len() + 1)) / (workload.record_bytes() + widest);
        let more =
            workload.records().unwrap_or(1 << 26).min(affordable).min((u32::MAX as usize).saturating_sub(self.records));
        let states = self.cells.saturating_mul(self.copies);
        let records = self.records + more;
        let plan = Self { records, workspace: Workspace::carve(workload, states, records), ..self };
        Ok(Self { allowance: workload.allowance(host, host.left_by(&plan.table(workload))?), ..plan })
    }

    pub(crate) fn table(&self, workload: &Workload<'_>) -> Vec<Allocation> {
        let Workspace { counters, sort_counts, bytes, .. } = self.workspace;
        let ring = &self.transfer.ring;
        let reader =
            workload.stats.scratch as usize + if self.binning == Binning::Device { 0 } else { self.unplaced.bytes };
        let rows = [
            Allocation::new("planes", Place::Device, 1, counters),
            Allocation::new("cell edges, tables and counters", Place::Device, 1, sort_counts - counters),
            Allocation::new("values being sorted", Place::Device, 1, bytes - sort_counts),
            Allocation::new(
                "planes",
                Place::Host,
                self.copies,
                self.cells.saturating_mul(workload.program.cell_bytes()),
            ),
            Allocation::new("sorted values, at most; any more go to temporary files", Place::Host, 1, self.allowance),
            Allocation::new("readers (an estimate)", Place::Host, ring.fillers, reader),
        ];
        let decoding = self.decoding.iter().flat_map(|(_, decoding)| decoding.table());
        ring.table()
            .into_iter()
            .chain(decoding)
            .chain(rows)
            .chain(workload.host_rows())
            .filter(|row| row.bytes > 0)
            .collect()
    }
}

/// The host finds the cells where that saves two fifths of the bytes or more. A third, as for `f32` heights, repays the
/// fillers' extra work only if they are many and have nothing else to do.
fn binning(workload: &Workload<'_>) -> Binning {
    const MANY_THREADS: usize = 12;
    const IN_MEMORY: f64 = 2.0;
    let bytes = |binning| workload.program.sent_dtypes(binning).iter().map(|dtype| dtype.size()).sum::<usize>();
    let narrow = bytes(Binning::Host);
    let plain = bytes(Binning::Device);
    let idle = workload.tuning.threads >= MANY_THREADS
        && workload.stats.nanoseconds <= IN_MEMORY
        && workload.program.filter.is_none();
    match workload.tuning.narrow.unwrap_or(narrow * 5 <= plain * 3 || idle && narrow * 3 <= plain * 2) {
        _ if workload.extent.slots.is_some() => Binning::Sparse,
        true => Binning::Host,
        false => Binning::Device,
    }
}
