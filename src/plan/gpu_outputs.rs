//! The memory of the GPU's sinks that give numbers for each point: a map, a loop that lends segments to a user, and the
//! picking of the points that thinning kept.

use super::gpu::SinkBuffers;
use super::{Allocation, DeviceBudget, GpuPlan, Place, RingShape, Shortfall, Tuning, UploadPlan, Workload, cost};
use crate::program::kernel::{OutputValue, PassCounters, Program};
use crate::source::points::Layout;

const SMALLEST_LENT_SEGMENT: usize = 1 << 10;

/// What a kernel that computes outputs needs besides its columns.
pub(super) fn kernel_row(program: &Program) -> Allocation {
    let tables: usize = program.tables().iter().map(|values| size_of_val(&values[..])).sum();
    Allocation::new("tables and counters", Place::Device, 1, size_of::<PassCounters>() + tables)
}

#[derive(Clone, Debug)]
pub(crate) struct MapBuffers {
    /// The staging buffers and pinned slots through which results come back.
    pub returning: RingShape,
}

impl SinkBuffers for MapBuffers {
    fn table(&self, workload: Workload<'_>) -> Vec<Allocation> {
        self.returning.table().into_iter().chain([kernel_row(workload.program)]).collect()
    }
}

impl GpuPlan<MapBuffers> {
    pub(crate) fn for_map(workload: Workload<'_>, budget: &DeviceBudget) -> Result<Self, Shortfall> {
        let candidates = |upload: &UploadPlan| {
            if workload.extent.finish.stays() {
                return vec![MapBuffers { returning: RingShape::EMPTY }];
            }
            let result_bytes: usize = workload.program.outputs.iter().map(|output| output.dtype.size()).sum();
            let stage_bytes = (upload.transfer.segment.capacity * result_bytes).next_multiple_of(256);
            let slot_bytes = stage_bytes.min(cost::SLOT_BYTES);
            let mut ring = upload.transfer.ring;
            if ring.is_empty() {
                let fillers = workload.stats.useful_threads(budget.tuning.threads, cost::FILLING_THREAD);
                ring = RingShape { fillers, slots: 2 * fillers, stages: 2, ..ring };
            }
            vec![MapBuffers { returning: RingShape { stage_bytes, slot_bytes, ..ring } }]
        };
        // Half of the threads fill slots, and half empty them.
        let tuning = Tuning { threads: budget.tuning.threads / 2 + 1, ..budget.tuning };
        Self::fastest(workload, &DeviceBudget { tuning, ..*budget }, false, &candidates)
    }
}

/// What a user asked of the length of the segments that are lent.
#[derive(Clone, Copy, Debug)]
pub(crate) enum SegmentSize {
    Points(usize),
    /// The greatest power of two of points that fits in this many bytes, or fewer if memory is short.
    Bytes(usize),
    Any,
}

#[derive(Clone, Debug)]
pub(crate) struct LendBuffers {
    /// The segment that a kernel fills with values, if columns are decoded, scaled or derived on the device, or were there
    /// already. Without it the staging buffers themselves are lent.
    pub converted: Option<Layout>,
    pub scratch: usize,
}

impl SinkBuffers for LendBuffers {
    fn table(&self, workload: Workload<'_>) -> Vec<Allocation> {
        let mut rows = vec![Allocation::new("scratch", Place::Device, 1, self.scratch)];
        if let Some(converted) = &self.converted {
            rows.push(Allocation::new("a segment of values", Place::Device, 1, converted.bytes));
            rows.push(kernel_row(workload.program));
        }
        rows
    }
}

impl GpuPlan<LendBuffers> {
    pub(crate) fn for_lending(
        workload: Workload<'_>,
        budget: &DeviceBudget,
        size: SegmentSize,
        scratch: usize,
    ) -> Result<Self, Shortfall> {
        let outputs = &workload.program.outputs;
        let dtypes = Vec::from_iter(outputs.iter().map(|output| output.dtype));
        let computes = outputs.iter().any(|output| !matches!(output.value, OutputValue::Stored(_)));
        let fit = |lent: usize, uploaded: Option<usize>| {
            let candidates = |upload: &UploadPlan| {
                let converts = computes || upload.decoding.is_some() || !upload.in_place.is_empty();
                let converted = converts.then(|| Layout::new(&dtypes, lent.min(workload.most_points())));
                vec![LendBuffers { converted, scratch }]
            };
            let tuning = Tuning { segment: uploaded, ..budget.tuning };
            Self::fastest(workload, &DeviceBudget { tuning, ..*budget }, false, &candidates)
        };
        let point_bytes: usize = dtypes.iter().map(|dtype| dtype.size()).sum();
        let mut points = match size {
            SegmentSize::Points(points) => points,
            SegmentSize::Bytes(bytes) => 1 << (bytes / point_bytes).clamp(1, 1 << 31).ilog2(),
            SegmentSize::Any => budget.tuning.segment.unwrap_or(cost::LENT_SEGMENT),
        };
        loop {
            // Uploads overlap a user's kernels best if they are as long as the segments. Converted ones need not be.
            let plan = fit(points, Some(points)).or_else(|short| if computes { fit(points, None) } else { Err(short) });
            if plan.is_ok() || matches!(size, SegmentSize::Points(_)) || points <= SMALLEST_LENT_SEGMENT {
                return plan;
            }
            points /= 2;
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct PickBuffers {
    /// How many points are picked at once.
    pub points: usize,
    /// The bytes of one picked point.
    pub point_bytes: usize,
}

impl PickBuffers {
    /// The indexes of the points, and then the points themselves.
    pub(crate) fn bytes(&self) -> usize {
        self.points * (size_of::<u64>() + self.point_bytes)
    }
}

impl SinkBuffers for PickBuffers {
    fn table(&self, _: Workload<'_>) -> Vec<Allocation> {
        vec![Allocation::new("picked points", Place::Device, 1, self.bytes())]
    }
}

impl GpuPlan<PickBuffers> {
    pub(crate) fn for_picking(
        workload: Workload<'_>,
        budget: &DeviceBudget,
        point_bytes: usize,
    ) -> Result<Self, Shortfall> {
        let sizes = [1 << 16, 1 << 10].map(|points| PickBuffers { points, point_bytes });
        Self::fastest(workload, budget, false, &|_| sizes.to_vec())
    }
}
