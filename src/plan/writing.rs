//! The plan of the host's side of a pass that writes points.

use super::{Allocation, DOWNLOADS, DeviceBudget, PassPlan, Place, cost, first_fitting};
use crate::program::kernel::Program;
use crate::source::points::{SourceStats, text};
use crate::util::human;

/// The most points that go to a writer in one batch, from the quickest to the smallest.
const BATCH_POINTS: [usize; 3] = [1 << 16, 1 << 14, 1 << 11];

/// What the writers of a job hold. The default is for a pass that only counts.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct WriterNeeds {
    /// The bytes of a point as it is picked, and once it is encoded.
    pub picked_bytes: usize,
    pub encoded_bytes: usize,
    /// What compressing takes for each thread.
    pub thread_bytes: usize,
}

impl WriterNeeds {
    /// The same, for points that also have text. A row group then holds as much text as numbers.
    pub(crate) fn with_text(self) -> Self {
        Self {
            picked_bytes: self.picked_bytes + WritingPlan::TEXT_A_POINT,
            encoded_bytes: self.encoded_bytes + WritingPlan::TEXT_A_POINT,
            thread_bytes: 2 * self.thread_bytes + 2 * text::SEGMENT_BYTES,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct WritingPlan {
    /// How many threads read. As many compress, and as many files can be open.
    pub threads: usize,
    pub batch_points: usize,
}

impl WritingPlan {
    /// How many parts each thread may read ahead of the writer.
    pub(crate) const PARTS_A_THREAD: usize = 2;
    /// For each thread, how many batches may wait for the threads that write files.
    pub(crate) const WAITING_A_THREAD: usize = 2;
    /// A batch ends early if its text has more bytes than this for each point that it has room for.
    pub(crate) const TEXT_A_POINT: usize = 32;

    pub(crate) fn new(threads: usize) -> Self {
        Self { threads, batch_points: BATCH_POINTS[0] }
    }

    /// For thinned points that have text: smaller batches, and fewer threads if the host's memory is limited.
    pub(crate) fn with_text_within(self, limit: Option<u64>) -> Self {
        const BYTES_A_THREAD: u64 = 64 << 20;
        let affordable = limit.map_or(self.threads, |limit| (limit / BYTES_A_THREAD).max(1) as usize);
        Self { threads: self.threads.min(affordable), batch_points: BATCH_POINTS[1] }
    }

    /// The most points that a thread reads at once.
    pub(crate) fn segment_points(&self) -> usize {
        self.batch_points.min(1 << 12)
    }

    /// The fastest plan that fits, or else the smallest, with a note. A format's chunks cannot be made smaller.
    pub(crate) fn fit(
        program: &Program,
        stats: &SourceStats,
        needs: WriterNeeds,
        budget: &DeviceBudget,
    ) -> (Self, PassPlan) {
        // Even points that are quick to read take this long to compress.
        let slowed = SourceStats { nanoseconds: stats.nanoseconds.max(100.0), ..stats.clone() };
        let most_threads = slowed.useful_threads(budget.tuning.threads, cost::FOLDING_THREAD);
        let smallest = Self { threads: 1, batch_points: BATCH_POINTS[2] };
        let quick = (1..=most_threads).rev().map(Self::new);
        let plans = quick.chain(BATCH_POINTS.map(|batch_points| Self { batch_points, ..smallest }));
        let mut notes = Vec::new();
        let plan = match first_fitting(plans, |plan| budget.host.left_by(&plan.table(program, stats, needs))) {
            Ok((plan, _)) => plan,
            Err(short) => {
                let needed = human::bytes(short.needed);
                notes.push(format!(
                    "reading and writing these formats takes {needed}, though {}",
                    short.budget.describe()
                ));
                smallest
            }
        };
        let buffers = plan.table(program, stats, needs);
        let segment_points = plan.segment_points();
        (plan, PassPlan { segment_points, threads: plan.threads, buffers, notes, ..PassPlan::default() })
    }

    fn table(&self, program: &Program, stats: &SourceStats, needs: WriterNeeds) -> Vec<Allocation> {
        let batch_points = self.batch_points.min(stats.size.exactly().map_or(usize::MAX, |points| points as usize));
        let program_bytes: usize = program.stored_dtypes().iter().map(|dtype| dtype.size()).sum();
        // A picked point also has its index and its new values.
        let picked_bytes = needs.picked_bytes + size_of::<f64>() * program.outputs.len();
        // Each thread that writes a file has one more in hand.
        let encoded_batches = self.threads * (Self::PARTS_A_THREAD + Self::WAITING_A_THREAD + 1);
        let rows = [
            ("segments", self.threads, self.segment_points() * (needs.picked_bytes + program_bytes)),
            ("readers (an estimate)", self.threads, stats.scratch as usize),
            (DOWNLOADS, 1, stats.download_bytes as usize),
            ("points being picked", self.threads, batch_points * picked_bytes),
            ("points on their way to a file, at most", encoded_batches, batch_points * needs.encoded_bytes),
            ("compressors (an estimate)", self.threads, needs.thread_bytes),
            ("the polygons' index", 1, program.polygon_bytes()),
        ];
        let rasters = program.rasters.iter().map(|raster| (raster.role, 1, raster.values.counted_bytes()));
        let rows = rows.into_iter().chain(rasters);
        rows.map(|(name, count, each)| Allocation::new(name, Place::Host, count, each))
            .filter(|row| row.bytes > 0)
            .collect()
    }
}
