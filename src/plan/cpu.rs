//! The plan of a pass on the CPU.

use super::{Allocation, Needs, Place, Room};
use crate::error::Result;
use crate::points::Layout;

/// A segment of this many points stays in a core's second-level cache.
const SEGMENT: usize = 1 << 13;
const SMALLEST_SEGMENT: usize = 1 << 9;
/// Large enough that dealing a part costs nothing, and small enough that threads finish together.
const PART: usize = 1 << 17;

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
}

impl CpuPlan {
    /// The fastest plan that fits.
    pub(crate) fn fit(needs: &Needs<'_>, room: Room) -> Result<Self> {
        let cells = needs.cells(room)?;
        let (planes, dtypes) = (cells * needs.program.cell_bytes(), needs.program.dtypes());
        let plan = |threads, shared, segment| Self {
            cells,
            threads,
            shared,
            layout: Layout::new(&dtypes, segment),
            part_points: PART.max(segment),
        };
        let whole_cloud = needs.facts.size.exactly().map_or(usize::MAX, |points| points.max(1) as usize);
        let segment = needs.segment.unwrap_or(SEGMENT).min(whole_cloud);
        let smallest = plan(1, false, needs.segment.unwrap_or(SMALLEST_SEGMENT).min(segment));

        let many = (2..=needs.facts.useful_threads(needs.threads, 1e5)).rev().flat_map(|threads| {
            let private = planes <= PRIVATE_EACH && planes * threads <= PRIVATE_ALL;
            private.then(|| plan(threads, false, segment)).into_iter().chain([plan(threads, true, segment)])
        });
        let mut plans = many.chain([plan(1, false, segment), smallest.clone()]);
        plans
            .find(|plan| room.holds(&plan.table(needs)))
            .ok_or_else(|| needs.too_large(room, room.taken_by(&smallest.table(needs))))
    }

    pub(crate) fn table(&self, needs: &Needs<'_>) -> Vec<Allocation> {
        let queues = needs.program.planes.len() * QUEUES * QUEUE_LENGTH * (size_of::<u32>() + size_of::<u64>());
        let rows = [
            ("planes", if self.shared { 1 } else { self.threads }, self.cells * needs.program.cell_bytes()),
            ("cell edges", 1, needs.threshold_bytes()),
            ("segments", self.threads, self.layout.bytes),
            ("queues", if self.shared { self.threads } else { 0 }, queues),
            ("readers (an estimate)", self.threads, needs.facts.scratch as usize),
        ];
        let rows = rows.into_iter().map(|(name, count, each)| Allocation::new(name, Place::Host, count, each));
        rows.filter(|row| row.bytes > 0).collect()
    }
}
