//! What every source does for the back ends: it knows its columns, and splits its points into parts, in order.

use std::ops::Range;
use std::sync::Arc;

use super::{Batch, Column, Decode, DeviceDecoder, GpuColumn, GpuPart, PackedChunk, Skipped};
use crate::source::crs::Crs;
use crate::source::polygons::{Coverage, Shapes};
use crate::storage::Download;
use crate::util::error::{Error, Result};

/// Anything that a job can read: [`Columns`](crate::Columns), [`Batches`](crate::Batches),
/// [`Synthetic`](crate::Synthetic), [`Files`](crate::Files), or your own [`Source`](crate::Source).
///
/// It has no public methods. Those of its hidden supertrait may change in any release.
pub trait Points: Cloud {}

impl<T: Cloud> Points for T {}

/// The private side of [`Points`].
pub trait Cloud: Sync {
    fn schema(&self) -> Vec<Column>;

    fn stats(&self) -> SourceStats;

    /// The least and greatest value that `column` is said to hold. It may be wrong.
    fn stated_range(&self, _column: usize) -> Option<[f64; 2]> {
        None
    }

    /// What a user should know of the inputs, in sentences.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }

    /// Starts a read from the first point. Parts are made one at a time, so making one must be quick.
    fn parts(&self, request: &Request) -> Result<Parts<'_>>;

    /// A kernel that makes these columns from some or all of the parts, as they are stored.
    fn device_decoder(&self, _columns: &[usize]) -> Option<DeviceDecoder> {
        None
    }

    /// The same cloud, less some points that are surely outside the area. `None` if none can be left out.
    fn prune(&self, _area: &Area) -> Option<Box<dyn Cloud + '_>> {
        None
    }

    /// Where the points of each input lie along these columns. It is empty if pruning can leave out nothing.
    fn footprints(&self, _columns: &[Option<usize>]) -> Vec<Footprint> {
        Vec::new()
    }

    /// Whether an input that fails may be left out.
    fn skips_bad_files(&self) -> bool {
        false
    }

    /// After a failed read, leaves out the inputs that failed, if that is allowed. True if a new read may succeed.
    fn set_aside_failures(&self) -> bool {
        false
    }

    /// What the latest read left out.
    fn skipped(&self) -> Skipped {
        Skipped::default()
    }

    /// For a writer that can copy a kind of input as it is stored.
    fn as_any(&self) -> Option<&dyn std::any::Any> {
        None
    }
}

/// The points that a job can use.
#[derive(Clone, Default)]
pub struct Area {
    /// Closed ranges, each with the place of its column in the schema.
    pub(crate) ranges: Vec<(usize, [f64; 2])>,
    /// Shapes that a point must be inside, each with the places of `x` and `y`.
    pub(crate) shapes: Vec<(Shapes, [usize; 2])>,
    /// Whether the points keep their indexes, by a [`Gap`] for each run that is left out. Else they keep only their order.
    pub(crate) keeps_indexes: bool,
    /// Whether the caller would notice a lost point. Headers are then believed without a look at any points.
    pub(crate) is_checked: bool,
    /// Whether to leave out only what release 0.1.0 did, whose checkpoints count the parts that are left.
    pub(crate) is_as_first_release: bool,
}

impl std::fmt::Debug for Area {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Area").field("ranges", &self.ranges).finish_non_exhaustive()
    }
}

impl Area {
    /// Whether no point of a box is in the area. `side` gives the box's range along a column, if that is known.
    pub(crate) fn misses(&self, side: impl Fn(usize) -> Option<[f64; 2]>) -> bool {
        let misses_range =
            |&(place, [low, high]): &(usize, [f64; 2])| side(place).is_some_and(|side| side[1] < low || side[0] > high);
        let misses_shapes = |(shapes, [x, y]): &(Shapes, [usize; 2])| {
            side(*x).zip(side(*y)).is_some_and(|sides| shapes.index().coverage(sides.into()) == Coverage::Nothing)
        };
        self.ranges.iter().any(misses_range) || self.shapes.iter().any(misses_shapes)
    }
}

/// Where one input's points are said to lie.
#[derive(Clone, Debug)]
pub struct Footprint {
    pub(crate) points: u64,
    /// For each column that was asked about. It is infinite if nothing is said.
    pub(crate) ranges: Vec<[f64; 2]>,
    /// For each of those columns, the share of its range that a row group covers on average. It is 1 if there are none.
    pub(crate) node_shares: Vec<f64>,
    /// Whether a part of the area can be read without the rest.
    pub(crate) is_indexed: bool,
}

/// What is known of a cloud before it is read.
#[derive(Clone, Debug)]
pub struct SourceStats {
    pub(crate) size: Size,
    pub(crate) crs: Option<Crs>,
    /// Whether it can be read only once.
    pub(crate) once: bool,
    /// Whether it is whole arrays, of which nothing is known but their names, types, places and length.
    pub(crate) is_arrays: bool,
    /// Roughly how long one core takes to produce a point.
    pub(crate) nanoseconds: f64,
    /// About how much working space each reading thread takes.
    pub(crate) scratch: u64,
    /// The memory for parts that are downloaded ahead of their readers. It is 0 if no input is remote.
    pub(crate) download_bytes: u64,
    /// The decoder for one job's columns. A cloud leaves this out, and the job's scan adds it.
    pub(crate) device_decoder: Option<Arc<DeviceDecoder>>,
    /// The footprints along one job's axes. The job's scan adds these too.
    pub(crate) footprints: Arc<[Footprint]>,
    /// The columns that are on a GPU already. They are all on the same one.
    pub(crate) on_gpu: Arc<[GpuColumn]>,
}

impl SourceStats {
    pub(crate) fn in_memory(size: Size) -> Self {
        Self {
            size,
            crs: None,
            once: false,
            is_arrays: false,
            nanoseconds: 1.5,
            scratch: 0,
            download_bytes: 0,
            device_decoder: None,
            footprints: [].into(),
            on_gpu: [].into(),
        }
    }

    /// The column at this place in the schema, if it is on a GPU.
    pub(crate) fn gpu_column(&self, place: usize) -> Option<&GpuColumn> {
        self.on_gpu.iter().find(|column| column.place == place)
    }

    /// The first of these columns that is on a GPU.
    pub(crate) fn first_gpu_column(&self, places: &[usize]) -> Option<&GpuColumn> {
        self.on_gpu.iter().find(|column| places.contains(&column.place))
    }

    /// As many of `threads` as the cloud can keep busy for this many nanoseconds each.
    pub(crate) fn useful_threads(&self, threads: usize, each: f64) -> usize {
        let work = self.size.about().map_or(f64::INFINITY, |points| points as f64 * self.nanoseconds);
        ((work / each).ceil() as usize).clamp(1, threads)
    }
}

/// How many points there are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Size {
    Exactly(u64),
    About(u64),
    Unknown,
}

impl Size {
    pub(crate) fn exactly(self) -> Option<u64> {
        if let Self::Exactly(points) = self { Some(points) } else { None }
    }

    pub(crate) fn about(self) -> Option<u64> {
        if let Self::Exactly(points) | Self::About(points) = self { Some(points) } else { None }
    }
}

/// What a read wants.
#[derive(Clone, Debug)]
pub struct Request {
    /// Places in the schema, each at most once.
    pub(crate) columns: Vec<usize>,
    /// The size of part to make, where the source has a choice.
    pub(crate) part_points: usize,
}

pub(crate) type Parts<'a> = Box<dyn Iterator<Item = Result<Box<dyn Part + 'a>>> + Send + 'a>;

/// A run of consecutive points with one scale, which any thread can decode.
pub trait Part: Send {
    /// How many points it holds. This is asked only before the first read, and only when indexes matter.
    fn count(&mut self) -> Result<u64>;

    /// Fills `out` from its start with the next points.
    fn read(&mut self, out: &mut Batch<'_>) -> Result<Filled>;

    /// For a part of a file, the place of that file among those that the read covers.
    fn input(&self) -> usize {
        0
    }

    /// The arithmetic of the request's `column`.
    fn decode(&self, _column: usize) -> Decode {
        Decode::PLAIN
    }

    /// In place of any read, writes the part as the decoder takes it. `None` if it must be read after all, which
    /// also reports any fault.
    fn pack(&mut self, _decoder: &DeviceDecoder, _out: &mut [u8]) -> Option<PackedChunk> {
        None
    }

    /// What a read of it will wait for. `None` for a part that is local, and so is not made before it is wanted.
    fn download(&self) -> Option<Download> {
        None
    }

    /// Reports a fault that a device decoder found in this part, as a failed read would.
    fn report_fault(&self, fault: u32) -> Result<()> {
        Err(Error::input(format!("a part cannot be decoded (fault {fault})")))
    }

    /// Calls `take` with the whole of each column, if they already lie in memory as a read would write them.
    fn lend(&self, _take: &mut Borrower<'_>) -> Option<Result<()>> {
        None
    }

    /// Like [`lend`](Self::lend), if the columns lie in memory at any constant strides. `take` may decline them.
    fn lend_strided(&self, _take: &mut StridedBorrower<'_>) -> Option<Result<Filled>> {
        None
    }

    /// In place of any read, says where the columns are on a GPU. The other columns come in parts of `part_points`.
    ///
    /// A part of a cloud that has such columns must give this. They stay valid until the part is dropped.
    fn on_gpu(&self, _part_points: usize) -> Option<GpuPart<'_>> {
        None
    }
}

pub(crate) type Borrower<'a> = dyn FnMut(&[&[u8]]) -> Result<()> + 'a;
pub(crate) type StridedBorrower<'a> = dyn FnMut(&[super::Strided<'_>]) -> Option<Result<Filled>> + 'a;

/// What a read did.
#[derive(Clone, Copy, Debug)]
pub struct Filled {
    pub(crate) points: usize,
    /// Whether the part may hold more.
    pub(crate) more: bool,
}

impl Filled {
    /// Takes what fits in `out` off the front of `left`.
    pub(crate) fn take(left: &mut Range<u64>, out: &Batch<'_>) -> (u64, Self) {
        let start = left.start;
        let points = (left.end - start).min(out.capacity() as u64);
        left.start += points;
        (start, Self { points: points as usize, more: !left.is_empty() })
    }
}

/// Cuts `0..points` into runs of `each`.
pub(crate) fn spans(points: u64, each: usize) -> impl Iterator<Item = Range<u64>> + Send {
    (0..points).step_by(each).map(move |start| start..points.min(start.saturating_add(each as u64)))
}

/// A part that stands for points which pruning left out. It gives none, but later points keep their indexes.
pub(crate) struct Gap(pub u64);

impl Part for Gap {
    fn count(&mut self) -> Result<u64> {
        Ok(self.0)
    }

    fn read(&mut self, _: &mut Batch<'_>) -> Result<Filled> {
        Ok(Filled { points: 0, more: false })
    }

    /// An empty one, so that the parts after a gap are still downloaded ahead.
    fn download(&self) -> Option<Download> {
        Some(Download::default())
    }
}
