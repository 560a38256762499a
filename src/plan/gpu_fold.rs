//! The memory of a fold on a GPU: its planes, its tables and the values that it sorts.

use super::gpu::SinkBuffers;
use super::{
    Allocation, DeviceBudget, FLAG_BYTES, Finish, Finishing, GpuPlan, Place, Shortfall, TILE_RUN_BYTES, Tuning,
    UploadPlan, Workload, cost,
};
use crate::program::kernel::{PassCounters, Stage};

const MOST_COPIES: usize = 64;
/// The most warps that sort. Each writes to 256 places at once, and all those must stay in the GPU's cache.
pub(crate) const SORT_WARPS: usize = 2048;

/// One allocation on the device. Each `usize` after `allowance` is where something begins in it.
#[derive(Clone, Debug)]
pub(crate) struct FoldBuffers {
    /// The states in each plane. For a sparse grid that is the length of its hash table.
    pub cells: usize,
    pub finishing: Finishing,
    /// How many copies of each plane the device has.
    pub copies: usize,
    /// How many records each sort buffer holds.
    pub records: usize,
    /// How many bytes of sorted runs stay in host memory.
    pub allowance: usize,
    pub planes: Vec<usize>,
    /// A sparse grid's hash table.
    pub keys: usize,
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
    /// The table that counts the samples of any rectangle of cells.
    pub sample_counts: usize,
    /// The parts of [`Finishing::space`].
    pub finishing_space: [usize; 3],
    pub bytes: usize,
}

impl FoldBuffers {
    fn new(workload: Workload<'_>, copies: usize, records: usize, finishing: Finishing) -> Self {
        let program = workload.program;
        let slots = workload.extent.slots.map(|slots| slots + slots / 2);
        let cells = slots.unwrap_or(workload.extent.cells());
        let mut bytes = 0usize;
        let mut take = |count: usize, size: usize| {
            let start = bytes;
            bytes = bytes.saturating_add(count.saturating_mul(size).div_ceil(256).saturating_mul(256));
            start
        };
        let widest_record = widest_record(workload);
        let sorts = widest_record > 0 || matches!(finishing, Finishing::Collect { .. });
        Self {
            cells,
            finishing,
            copies,
            records,
            allowance: 0,
            planes: program.planes.iter().map(|plane| take(cells.saturating_mul(copies), plane.op.size())).collect(),
            keys: take(slots.unwrap_or(0), 8),
            counters: take(1, size_of::<PassCounters>()),
            record_counts: take(program.sort_buffers.len(), 8),
            binners: workload.binner_lengths().iter().map(|lengths| lengths.map(|length| take(length, 8))).collect(),
            tables: program.tables().iter().map(|values| take(values.len(), 8)).collect(),
            sort_counts: take(if sorts { 256 * (SORT_WARPS + 1) } else { 0 }, 4),
            sort_spare: take(records, widest_record),
            sort_buffers: program.sort_buffers.iter().map(|buffer| take(records, 8 * buffer.words())).collect(),
            sample_counts: take(workload.sample_count_bytes(), 1),
            finishing_space: finishing.space(workload.widest_plane()).map(|bytes| take(bytes, 1)),
            bytes: take(0, 0),
        }
    }

    /// How many copies of planes with this many cells keep atomics from queueing.
    pub(crate) fn uncontended_copies(cells: usize) -> usize {
        (cost::UNCONTENDED_CELLS / cells.max(1)).clamp(1, MOST_COPIES)
    }

    /// The planes come first, and take this many bytes.
    pub(crate) fn plane_bytes(&self) -> usize {
        self.keys
    }
}

fn widest_record(workload: Workload<'_>) -> usize {
    workload.program.sort_buffers.iter().map(|buffer| 8 * buffer.words()).max().unwrap_or(0)
}

impl SinkBuffers for FoldBuffers {
    fn table(&self, workload: Workload<'_>) -> Vec<Allocation> {
        let on_device = [
            ("planes", self.keys),
            ("the table of occupied cells", self.counters - self.keys),
            ("cell edges, tables and counters", self.sort_counts - self.counters),
            ("values being sorted", self.finishing_space[0] - self.sort_counts),
            ("room to finish the cells", self.bytes - self.finishing_space[0]),
        ];
        let mut rows = Vec::from(on_device.map(|(name, bytes)| Allocation::new(name, Place::Device, 1, bytes)));
        if self.finishing == Finishing::Resident {
            rows.push(Allocation::new("the result's planes", Place::Device, 1, self.plane_bytes()));
        }
        let has_bands = matches!(workload.extent.finish, Finish::WithBands { .. });
        if let (Finish::WithBands { code }, Finishing::Resident) = (&workload.extent.finish, self.finishing) {
            let bytes = self.cells * size_of::<f64>();
            rows.extend([Place::Device, Place::Host].map(|place| Allocation::new("bands", place, code.bands, bytes)));
        }
        if let Finishing::Tiles { buffers, .. } = self.finishing {
            rows.push(Allocation::new("tiles", Place::Pinned, buffers, FLAG_BYTES + TILE_RUN_BYTES));
        }
        // Sorted values that did not fit on the device are read on the host, so the planes may have to follow them.
        let may_download =
            self.finishing == Finishing::Download || has_bands || !workload.program.sort_buffers.is_empty();
        let cell_bytes = workload.program.cell_bytes();
        match (workload.extent.slots, self.finishing) {
            (Some(slots), Finishing::Collect { .. }) if !may_download => {
                rows.push(Allocation::new("occupied cells, at most", Place::Host, 1, slots * (8 + cell_bytes)));
            }
            (_, Finishing::Tiles { .. } | Finishing::Marks { .. } | Finishing::Resident) if !may_download => {}
            (slots, _) => {
                rows.push(Allocation::new("planes", Place::Host, self.copies, self.cells.saturating_mul(cell_bytes)));
                rows.push(workload.directory_row(slots.unwrap_or(0)));
            }
        }
        let sorted = "sorted values, at most; any more go to temporary files";
        rows.extend([
            Allocation::new(sorted, Place::Host, 1, self.allowance),
            workload.edges_row(),
            workload.sample_counts_row(),
        ]);
        rows
    }
}

impl GpuPlan<FoldBuffers> {
    pub(crate) fn for_fold(workload: Workload<'_>, budget: &DeviceBudget) -> Result<Self, Shortfall> {
        let extent = workload.extent;
        // A user's `finish` reads the planes where they are.
        let needs_one_copy = extent.slots.is_some() || workload.program.has_stage(Stage::Finish);
        let most_copies = if needs_one_copy { 1 } else { FoldBuffers::uncontended_copies(extent.cells()) };
        let on_device = Finishing::on_device(workload, budget.tuning.threads);
        // Marks are made from one copy.
        let copies = if matches!(on_device, Some(Finishing::Marks { .. })) { 1 } else { most_copies };
        let ways = [(copies, on_device.unwrap_or(Finishing::Download)), (1, Finishing::Download)];
        let candidates = |upload: &UploadPlan| {
            // A sort buffer must take whatever one segment can give it.
            let records = upload.transfer.segment.capacity.saturating_mul(extent.most_visits(workload.program));
            Vec::from(ways.map(|(copies, finishing)| FoldBuffers::new(workload, copies, records, finishing)))
        };
        let mut plan = Self::fastest(workload, budget, !extent.axes.is_empty(), &candidates)?;
        let on_host = |why| format!("the cells are finished on the CPU, since {why}");
        let has_inexact_band = matches!(extent.finish, Finish::Tiles { code: None, .. });
        if on_device.is_some_and(|finishing| finishing != plan.buffers.finishing) {
            plan.upload.nanoseconds += cost::FINISHING_ON_HOST;
            plan.upload.notes.push(on_host("the GPU has too little memory left"));
        } else if has_inexact_band && extent.cells() >= Finishing::WORTH_A_KERNEL {
            plan.upload.notes.push(on_host(match workload.program.stencil_reach {
                0 => "a GPU would round a band's function in another way",
                _ => "a band reads the cells around",
            }));
        }
        plan.with_more_records(workload, budget)
    }

    /// The plan for folding other points into the same buffers.
    ///
    /// It is this one, unless the GPU should decode them, or other columns of them are on the GPU already.
    pub(crate) fn for_other_points(&self, workload: Workload<'_>, budget: &DeviceBudget) -> Result<Self, Shortfall> {
        let mut same = self.clone();
        let lie_elsewhere = workload.columns_on_gpu() != self.upload.in_place;
        if workload.stats.device_decoder.is_none() && !lie_elsewhere {
            return Ok(same);
        }
        let fit = |segment| {
            let budget = DeviceBudget { tuning: Tuning { segment, ..budget.tuning }, ..*budget };
            Self::fastest(workload, &budget, false, &|_| vec![self.buffers.clone()])
        };
        // The sort buffers have room for a segment of the first plan's size, and no longer one.
        let longest = (!workload.program.sort_buffers.is_empty()).then_some(self.upload.transfer.segment.capacity);
        let mut segment = longest.or(budget.tuning.segment);
        let mut plan = fit(segment);
        while lie_elsewhere && plan.is_err() && segment.is_some_and(|points| points > 1) {
            segment = segment.map(|points| points / 2);
            plan = fit(segment);
        }
        match plan {
            plan if lie_elsewhere => return plan,
            Ok(plan) if plan.upload.decoding.is_some() => return Ok(plan),
            Ok(plan) => same.upload.notes = plan.upload.notes,
            Err(_) => {}
        }
        Ok(same)
    }

    /// Gives the memory that is left to the values that are sorted, if there are any.
    fn with_more_records(mut self, workload: Workload<'_>, budget: &DeviceBudget) -> Result<Self, Shortfall> {
        let sort_buffers = workload.program.sort_buffers.len();
        if sort_buffers == 0 {
            return Ok(self);
        }
        let FoldBuffers { copies, records, finishing, .. } = self.buffers;
        let padding = 256 * (sort_buffers + 1);
        let left = (budget.left_by(&self.table(workload))? as usize).saturating_sub(padding);
        // Points that come later may be on the host, and then need staging buffers.
        let may_upload_later = workload.stats.once && !self.upload.in_place.is_empty();
        let left = if may_upload_later { left - (left / 8).min(4 * cost::SLOT_BYTES) } else { left };
        let affordable = left / (workload.record_bytes() + widest_record(workload));
        let countable = (u32::MAX as usize).saturating_sub(records);
        let more = workload.records().unwrap_or(1 << 26).min(affordable).min(countable);
        self.buffers = FoldBuffers::new(workload, copies, records + more, finishing);
        let expected = workload.records().unwrap_or(0) as f64 * workload.extent.share;
        if workload.program.interpolates() && expected > more as f64 {
            self.upload.nanoseconds += cost::interpolating_on_host(budget.tuning.threads);
        }
        self.buffers.allowance = workload.allowance(budget.host, budget.host.left_by(&self.table(workload))?);
        Ok(self)
    }
}
