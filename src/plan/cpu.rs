//! The plan of a pass on the CPU.

use super::{Allocation, MemoryBudget, Place, Shortfall, Workload, first_fitting};
use crate::source::points::Layout;

/// A segment of this many points stays in a core's second-level cache.
const SEGMENT: usize = 1 << 13;
const SMALLEST_SEGMENT: usize = 1 << 9;
/// Large enough that dealing a part costs nothing, and small enough that threads finish together.
const PART: usize = 1 << 17;
/// The records that a thread sorts at once, from the quickest to the smallest.
const RUNS: [usize; 3] = [1 << 20, 1 << 17, 1 << 13];

/// A thread has planes of its own only while they are this small, alone and in all.
const PRIVATE_EACH: usize = 32 << 20;
const PRIVATE_ALL: usize = 256 << 20;

/// With shared planes, each thread sorts each plane's words into this many queues of this length.
pub(crate) const QUEUES: usize = 64;
pub(crate) const QUEUE_LENGTH: usize = 256;

#[derive(Clone, Debug)]
pub(crate) struct CpuPlan {
    pub cells: usize,
    pub threads: usize,
    /// Whether the threads share one set of planes.
    pub shared: bool,
    /// Of each thread's segment.
    pub layout: Layout,
    pub part_points: usize,
    /// The records in a sorted run, and how many bytes of runs stay in memory.
    pub run: usize,
    pub allowance: usize,
}

impl CpuPlan {
    /// The fastest plan that fits.
    pub(crate) fn fit(workload: &Workload<'_>, budget: MemoryBudget) -> Result<Self, Shortfall> {
        let cells = workload.extent.cells();
        let dtypes = workload.program.dtypes();
        let chosen = workload.tuning.segment;
        let planes = cells.saturating_mul(workload.program.cell_bytes());
        let plan = |threads, shared, segment, run: usize| {
            let layout = Layout::new(&dtypes, segment);
            let run = run.min(workload.records().unwrap_or(run)).max(1);
            Self { cells, threads, shared, layout, part_points: PART.max(segment), run, allowance: 0 }
        };
        let whole_cloud = workload.stats.size.exactly().map_or(usize::MAX, |points| points.max(1) as usize);
        let segment = chosen.unwrap_or(SEGMENT).min(whole_cloud);
        let plans = (1..=workload.stats.useful_threads(workload.tuning.threads, 1e5)).rev().flat_map(|threads| {
            let private = threads == 1 || planes <= PRIVATE_EACH && planes * threads <= PRIVATE_ALL;
            let sharing = private.then_some(false).into_iter().chain((threads > 1).then_some(true));
            sharing.flat_map(move |shared| RUNS.map(|run| plan(threads, shared, segment, run)))
        });
        let smallest = plan(1, false, chosen.unwrap_or(SMALLEST_SEGMENT).min(segment), RUNS[2]);
        let (plan, left) = first_fitting(plans.chain([smallest]), |plan| budget.left_by(&plan.table(workload)))?;
        Ok(Self { allowance: workload.allowance(budget, left), ..plan })
    }

    pub(crate) fn table(&self, workload: &Workload<'_>) -> Vec<Allocation> {
        let queued: usize = workload.program.planes.iter().map(|plane| 4 + 8 * plane.op.words()).sum();
        let rows = [
            (
                "planes",
                if self.shared { 1 } else { self.threads },
                self.cells.saturating_mul(workload.program.cell_bytes()),
            ),
            ("segments", self.threads, self.layout.bytes),
            ("queues", if self.shared { self.threads } else { 0 }, QUEUES * QUEUE_LENGTH * queued),
            ("values being sorted", self.threads, 2 * self.run * workload.record_bytes()),
            ("sorted values, at most; any more go to temporary files", 1, self.allowance),
            ("readers (an estimate)", self.threads, workload.stats.scratch as usize),
        ];
        let rows = rows.into_iter().map(|(name, count, each)| Allocation::new(name, Place::Host, count, each));
        rows.chain(workload.host_rows()).filter(|row| row.bytes > 0).collect()
    }
}
