//! The memory of a fold on a GPU: its planes, its tables and the values that it sorts.

use super::gpu::SinkBuffers;
use super::{Allocation, DeviceBudget, GpuPlan, Place, Shortfall, Tuning, UploadPlan, Workload, cost};
use crate::program::kernel::PassCounters;

const MOST_COPIES: usize = 64;
/// The most warps that sort. Each writes to 256 places at once, and all those must stay in the GPU's cache.
pub(crate) const SORT_WARPS: usize = 2048;

/// One allocation on the device. Each `usize` after `allowance` is where something begins in it.
#[derive(Clone, Debug)]
pub(crate) struct FoldBuffers {
    pub cells: usize,
    /// How many copies of each plane the device has.
    pub copies: usize,
    /// How many records each sort buffer holds.
    pub records: usize,
    /// How many bytes of sorted runs stay in host memory.
    pub allowance: usize,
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

impl FoldBuffers {
    fn new(workload: Workload<'_>, copies: usize, records: usize) -> Self {
        let program = workload.program;
        let cells = workload.extent.cells();
        let mut bytes = 0usize;
        let mut take = |count: usize, size: usize| {
            let start = bytes;
            bytes = bytes.saturating_add(count.saturating_mul(size).div_ceil(256).saturating_mul(256));
            start
        };
        let widest_record = widest_record(workload);
        Self {
            cells,
            copies,
            records,
            allowance: 0,
            planes: program.planes.iter().map(|plane| take(cells.saturating_mul(copies), plane.op.size())).collect(),
            counters: take(1, size_of::<PassCounters>()),
            record_counts: take(program.sort_buffers.len(), 8),
            binners: workload.binner_lengths().iter().map(|lengths| lengths.map(|length| take(length, 8))).collect(),
            tables: program.tables().iter().map(|values| take(values.len(), 8)).collect(),
            sort_counts: take(if widest_record > 0 { 256 * (SORT_WARPS + 1) } else { 0 }, 4),
            sort_spare: take(records, widest_record),
            sort_buffers: program.sort_buffers.iter().map(|buffer| take(records, 8 * buffer.words())).collect(),
            bytes: take(0, 0),
        }
    }
}

fn widest_record(workload: Workload<'_>) -> usize {
    workload.program.sort_buffers.iter().map(|buffer| 8 * buffer.words()).max().unwrap_or(0)
}

impl SinkBuffers for FoldBuffers {
    fn table(&self, workload: Workload<'_>) -> Vec<Allocation> {
        let plane_bytes = self.cells.saturating_mul(workload.program.cell_bytes());
        let mut rows = vec![
            Allocation::new("planes", Place::Device, 1, self.counters),
            Allocation::new("cell edges, tables and counters", Place::Device, 1, self.sort_counts - self.counters),
            Allocation::new("values being sorted", Place::Device, 1, self.bytes - self.sort_counts),
            Allocation::new("planes", Place::Host, self.copies, plane_bytes),
            Allocation::new("sorted values, at most; any more go to temporary files", Place::Host, 1, self.allowance),
        ];
        rows.extend(workload.host_rows());
        rows
    }
}

impl GpuPlan<FoldBuffers> {
    pub(crate) fn for_fold(workload: Workload<'_>, budget: &DeviceBudget) -> Result<Self, Shortfall> {
        let most_copies = (cost::UNCONTENDED_CELLS / workload.extent.cells().max(1)).clamp(1, MOST_COPIES);
        let candidates = |upload: &UploadPlan| {
            // A sort buffer must take whatever one segment can give it.
            let records = upload.transfer.segment.capacity.saturating_mul(workload.extent.neighbours());
            Vec::from([most_copies, 1].map(|copies| FoldBuffers::new(workload, copies, records)))
        };
        let has_cells = !workload.extent.axes.is_empty();
        Self::fastest(workload, budget, has_cells, &candidates)?.with_more_records(workload, budget)
    }

    /// The plan for folding other points into the same buffers. It is this one, unless the GPU should decode them.
    pub(crate) fn for_other_points(&self, workload: Workload<'_>, budget: &DeviceBudget) -> Self {
        let mut same = self.clone();
        if workload.stats.device_decoder.is_none() {
            return same;
        }
        let mut tuning: Tuning = budget.tuning;
        if !workload.program.sort_buffers.is_empty() {
            tuning.segment = Some(self.upload.transfer.segment.capacity);
        }
        match Self::fastest(workload, &DeviceBudget { tuning, ..*budget }, false, &|_| vec![self.buffers.clone()]) {
            Ok(plan) if plan.upload.decoding.is_some() => return plan,
            Ok(plan) => same.upload.notes = plan.upload.notes,
            Err(_) => {}
        }
        same
    }

    /// Gives the memory that is left to the values that are sorted, if there are any.
    fn with_more_records(mut self, workload: Workload<'_>, budget: &DeviceBudget) -> Result<Self, Shortfall> {
        let sort_buffers = workload.program.sort_buffers.len();
        if sort_buffers == 0 {
            return Ok(self);
        }
        let FoldBuffers { copies, records, .. } = self.buffers;
        let padding = 256 * (sort_buffers + 1);
        let left = (budget.left_by(&self.table(workload))? as usize).saturating_sub(padding);
        let affordable = left / (workload.record_bytes() + widest_record(workload));
        let countable = (u32::MAX as usize).saturating_sub(records);
        let more = workload.records().unwrap_or(1 << 26).min(affordable).min(countable);
        self.buffers = FoldBuffers::new(workload, copies, records + more);
        self.buffers.allowance = workload.allowance(budget.host, budget.host.left_by(&self.table(workload))?);
        Ok(self)
    }
}
