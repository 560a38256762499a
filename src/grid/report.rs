//! The account of a run. Its fields are the keys of the JSON that `--report` writes.

use serde::Serialize;

use crate::geometry::Geometry;
use crate::program::kernel::PassCounters;
use crate::source::points::Skipped;

/// The account of a run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// What became of the points.
    pub points: Counts,
    /// For a job that thins or writes points, how many it kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept: Option<u64>,
    /// With a ground model, how many of the points that were read had no `height`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub off_ground: Option<u64>,
    /// Where the points that were read were decoded.
    pub decoded: Decoded,
    /// Where the points that were written as LAZ were encoded, if any output is LAZ.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoded: Option<Encoded>,
    /// What was not read.
    pub skipped: Skipped,
    /// Where the cells are.
    pub grid: GridReport,
    /// `cpu`, or `cuda:N`.
    pub device: String,
    /// How many passes there were over the input, one that finds its bounds included.
    pub passes: u32,
    /// How many points all those passes read together. A pass over a window reads only the files that reach it.
    pub read_in_passes: u64,
    /// The most points that were folded at once.
    pub segment_points: usize,
    /// The host threads that read and folded.
    pub threads: usize,
    /// What the plan allocated.
    pub memory: MemoryUse,
    /// From the start of the job until its planes were on the host, or a raster that is written meanwhile had its tiles.
    pub seconds: f64,
    /// Anything else worth knowing, in sentences.
    pub notes: Vec<String>,
}

impl Report {
    pub(crate) fn add_skipped(&mut self, skipped: Skipped) {
        self.points.read += skipped.outside_points;
        self.points.outside += skipped.outside_points;
        self.notes.extend(skipped.notes());
        self.skipped = skipped;
    }

    /// The kept points were written to so many outputs of LAZ, and a GPU encoded this many of all those.
    pub(crate) fn add_encoded(&mut self, outputs: u64, gpu: u64) {
        let all = outputs * self.kept.unwrap_or(0);
        self.encoded = (outputs > 0).then(|| Encoded { cpu: all.saturating_sub(gpu), gpu });
    }

    pub(crate) fn add_off_ground(&mut self, points: Option<u64>) {
        self.off_ground = points;
        let note = |points| {
            format!(
                "{} of the points that were read are off the ground model, and have no height",
                crate::util::human::count(points)
            )
        };
        self.notes.extend(points.filter(|&points| points > 0).map(note));
    }
}

/// Each point is counted once, under the first of `invalid`, `filtered`, `outside` and `used` that holds for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Counts {
    /// The sum of the other four.
    pub read: u64,
    /// Folded into a cell.
    pub used: u64,
    /// Beyond the grid.
    pub outside: u64,
    /// Dropped by the job's filter.
    pub filtered: u64,
    /// Not finite in a column that is binned on.
    pub invalid: u64,
}

impl From<PassCounters> for Counts {
    fn from(counters: PassCounters) -> Self {
        let PassCounters { read, invalid, filtered, outside, .. } = counters;
        Self { read, used: counters.used(), outside, filtered, invalid }
    }
}

/// How many points were decoded on each side. Only LAZ is ever decoded on a GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Decoded {
    /// By the host's threads.
    pub cpu: u64,
    /// By the GPU.
    pub gpu: u64,
}

impl From<PassCounters> for Decoded {
    fn from(counters: PassCounters) -> Self {
        Self { cpu: counters.read - counters.decoded_on_device, gpu: counters.decoded_on_device }
    }
}

/// How many points were encoded as LAZ on each side. A point counts once for each output that is LAZ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Encoded {
    /// By the host's threads.
    pub cpu: u64,
    /// By the GPU.
    pub gpu: u64,
}

/// A [`Geometry`] in plain numbers, each list in axis order, `x` first.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct GridReport {
    /// The columns that were binned on.
    pub axes: Vec<String>,
    /// The low corner.
    pub corner: Vec<f64>,
    /// The size of a cell.
    pub cell: Vec<f64>,
    /// The number of cells.
    pub shape: Vec<usize>,
}

impl From<&Geometry> for GridReport {
    fn from(geometry: &Geometry) -> Self {
        let axes = geometry.axes().iter().map(|axis| axis.name().to_owned()).collect();
        Self { axes, corner: geometry.corner(), cell: geometry.cell(), shape: geometry.shape() }
    }
}

/// Bytes, by where they are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct MemoryUse {
    /// On the GPU, without the CUDA context's own.
    pub device_bytes: u64,
    /// In page-locked host memory.
    pub pinned_bytes: u64,
    /// In ordinary host memory.
    pub host_bytes: u64,
}
