//! The plan of a pass on the CPU.

use super::{Allocation, DOWNLOADS, DeviceBudget, PassPlan, Place, Shortfall, Workload, cost, first_fitting};
use crate::program::expr::BLOCK;
use crate::program::kernel::RecordShape;
use crate::source::points::Layout;

const SMALLEST_SEGMENT: usize = 1 << 9;
/// The records that a thread sorts at once, from the quickest to the smallest.
const RUNS: [usize; 3] = [1 << 20, 1 << 17, 1 << 13];

/// Long records are sorted fewer at once.
const MOST_RUN_BYTES: usize = 64 << 20;

/// What a thread takes to interpolate a tile, at most.
const TILE_BYTES: usize = 6 << 20;
/// The plan has room for this many tiles at once. Any more take the room that sorting has given back.
const PLANNED_TILES: usize = 2;

/// With shared planes, each thread sorts each plane's words into this many queues of this length.
pub(crate) const QUEUES: usize = 64;
pub(crate) const QUEUE_LENGTH: usize = 256;

#[derive(Clone, Debug)]
pub(crate) struct CpuPlan {
    pub cells: usize,
    pub threads: usize,
    /// Whether the threads share one set of planes.
    pub shared: bool,
    /// Whether each thread reads every point, and folds it into only some of the one set of planes.
    pub deals_planes: bool,
    /// The layout of each thread's segment.
    pub layout: Layout,
    pub part_points: usize,
    /// The records in a sorted run.
    pub run: usize,
    /// How many bytes of sorted runs stay in memory.
    pub allowance: usize,
    /// How many bytes there are for sorted runs and for sorting, once the points have been read.
    pub sorting_room: usize,
}

impl CpuPlan {
    /// The fastest plan that fits.
    pub(crate) fn fit(workload: Workload<'_>, budget: &DeviceBudget) -> Result<Self, Shortfall> {
        let cells = workload.extent.cells();
        let dtypes = workload.program.stored_dtypes();
        let gathered = workload.program.gathered();
        let longest_run = gathered.map_or(usize::MAX, |(_, shape)| MOST_RUN_BYTES / shape.bytes());
        // A kernel that gathers appends a whole block at once.
        let shortest_run = if gathered.is_some() { BLOCK } else { 1 };
        let plan = |threads, shared, segment, run: usize| Self {
            cells,
            threads,
            shared,
            deals_planes: false,
            layout: Layout::new(&dtypes, segment),
            part_points: cost::CPU_PART.max(segment),
            run: run.min(workload.records().unwrap_or(run)).min(longest_run).max(shortest_run),
            allowance: 0,
            sorting_room: 0,
        };
        let chosen = budget.tuning.segment;
        let segment = chosen.unwrap_or(cost::CPU_SEGMENT).min(workload.most_points());
        let plane_bytes = cells.saturating_mul(workload.program.cell_bytes());
        let most_threads = workload.stats.useful_threads(budget.tuning.threads, cost::FOLDING_THREAD);
        // A user's kernel takes locks to share planes. With more points than cells, larger copies cost less than those.
        let has_many_points = workload.stats.size.about().is_none_or(|points| points as usize > cells);
        let avoids_locks = workload.program.user.is_some() && has_many_points;
        let plans = (1..=most_threads).rev().flat_map(|threads| {
            let is_each_small = plane_bytes <= cost::PRIVATE_PLANES_EACH || avoids_locks;
            let are_small = is_each_small && plane_bytes.saturating_mul(threads) <= cost::PRIVATE_PLANES_IN_ALL;
            let sharing: &[bool] = match threads {
                1 => &[false],
                _ if are_small => &[false, true],
                _ => &[true],
            };
            sharing.iter().flat_map(move |&shared| RUNS.map(|run| plan(threads, shared, segment, run)))
        });
        let smallest = plan(1, false, chosen.unwrap_or(SMALLEST_SEGMENT).min(segment), RUNS[2]);
        let dealers = Self::dealers(workload, budget.tuning.threads);
        let dealt = dealers.map(|threads| Self { deals_planes: true, ..plan(threads, false, segment, 1) });
        let (plan, left) = first_fitting(dealt.into_iter().chain(plans).chain([smallest]), |plan| {
            budget.left_by(&plan.table(workload))
        })?;
        let sorting_room = (left as usize).saturating_add(plan.threads * plan.bytes_for_sorting(workload));
        Ok(Self { allowance: workload.allowance(budget.host, left), sorting_room, ..plan })
    }

    /// How many threads should have the planes dealt among them, if that is the quickest way.
    ///
    /// It is for arrays with fewer points than cells, such as a sensor's frame. Copies of the planes would then take longer
    /// to clear and merge than the points take to fold.
    fn dealers(Workload { program, extent, stats }: Workload<'_>, threads: usize) -> Option<usize> {
        let points = stats.size.exactly()? as usize;
        let has_few_points =
            stats.is_arrays && stats.on_gpu.is_empty() && points <= extent.cells().min(cost::DEALT_POINTS);
        let has_plain_planes = extent.slots.is_none() && program.has_only_scalar_planes();
        let threads = stats.useful_threads(threads, cost::FOLDING_THREAD / 2.0).min(program.planes.len());
        (has_few_points && has_plain_planes && threads > 0).then_some(threads)
    }

    /// How many sets of planes there are.
    pub(crate) fn sets(&self) -> usize {
        if self.shared || self.deals_planes { 1 } else { self.threads }
    }

    /// What each record takes while it is sorted: two copies, and two words for its place if it is a long one.
    pub(crate) fn sorting_bytes(shape: RecordShape) -> usize {
        2 * shape.bytes() + if shape.has_index() { 16 } else { 0 }
    }

    /// As many threads as can interpolate in the memory that is free once the points have been read.
    pub(crate) fn interpolating_threads(&self) -> usize {
        self.threads.min(PLANNED_TILES + self.sorting_room.saturating_sub(self.allowance) / TILE_BYTES)
    }

    /// What each thread takes to sort its runs.
    fn bytes_for_sorting(&self, workload: Workload<'_>) -> usize {
        workload.program.sort_buffers.iter().map(|buffer| self.run * Self::sorting_bytes(buffer.shape())).sum()
    }

    pub(crate) fn describe(&self, workload: Workload<'_>) -> PassPlan {
        PassPlan {
            segment_points: self.layout.capacity,
            threads: self.threads,
            buffers: self.table(workload),
            // Planes that do not fit whole are taken not to fit in the caches either.
            nanoseconds: cost::reading_and_folding(workload.program, f64::INFINITY, workload.stats)
                / self.threads as f64,
            ..PassPlan::default()
        }
    }

    fn table(&self, workload: Workload<'_>) -> Vec<Allocation> {
        let program = workload.program;
        let built_in = program.planes.iter().enumerate().filter(|&(number, _)| program.takes_words(number));
        let queued: usize = built_in.map(|(_, plane)| 4 + 8 * plane.op.words()).sum();
        let plane_bytes = self.cells.saturating_mul(workload.program.cell_bytes());
        // A small window has small tiles.
        let tile_bytes = if program.interpolates() { (PLANNED_TILES * TILE_BYTES).min(plane_bytes / 4) } else { 0 };
        let rows = [
            ("planes", self.sets(), plane_bytes),
            ("segments", self.threads, self.layout.bytes),
            ("queues", if self.shared { self.threads } else { 0 }, QUEUES * QUEUE_LENGTH * queued),
            ("values being sorted", self.threads, self.bytes_for_sorting(workload)),
            ("sorted values, at most; any more go to temporary files", 1, self.allowance),
            ("tiles being interpolated (an estimate)", 1, tile_bytes),
            ("readers (an estimate)", self.threads, workload.stats.scratch as usize),
            (DOWNLOADS, 1, workload.stats.download_bytes as usize),
            ("the polygons' index", 1, program.polygon_bytes()),
        ];
        let rasters = workload.program.rasters.iter().map(|raster| (raster.role, 1, raster.values.counted_bytes()));
        let rows =
            rows.into_iter().chain(rasters).map(|(name, count, each)| Allocation::new(name, Place::Host, count, each));
        let for_cells = [
            workload.edges_row(),
            workload.sample_counts_row(),
            workload.directory_row(workload.extent.slots.unwrap_or(0)),
        ];
        rows.chain(for_cells).filter(|row| row.bytes > 0).collect()
    }
}
