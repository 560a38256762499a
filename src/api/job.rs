//! What to compute.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::engine::JobSpec;
use crate::geometry::Division;
use crate::program::expr::{parse_expression, parse_statistics};
use crate::program::kernel::{Kernel, Table};
use crate::source::polygons::Polygons;
use crate::terrain::{BAND_FUNCTIONS, Ground, Lookup};
use crate::util::cancel::Cancel;
use crate::util::error::Result;
use crate::util::monitor::Progress;
use crate::util::timeline::Timeline;

/// What to compute: the cells, which points count, and the statistics. It can be run on any points, many times.
///
/// ```
/// # use gridfold::Job;
/// let job = Job::cell(0.5)
///     .bounds([0.0, 0.0, 1000.0, 1000.0])
///     .filter("not withheld")?
///     .stat("dsm=max(z), dtm=min(z where classification == 2)")?;
/// # Ok::<(), gridfold::Error>(())
/// ```
#[derive(Clone)]
pub struct Job {
    pub(crate) spec: JobSpec,
}

impl Job {
    /// Cells of one size along every axis.
    pub fn cell(size: f64) -> Self {
        Self::cells([size])
    }

    /// Cells with a size for each axis. Three sizes make voxels.
    pub fn cells(sizes: impl Into<Vec<f64>>) -> Self {
        Self::new(Division::Cell(sizes.into()))
    }

    /// The bounds, or else the points' range, divided evenly into this many cells along each axis. The last cell holds
    /// its high edge too, as in NumPy's histograms.
    pub fn shape(counts: impl Into<Vec<usize>>) -> Self {
        Self::new(Division::Shape(counts.into()))
    }

    /// Polygons in place of cells. The grid has one axis, with a value for each polygon in their order, and is saved as a
    /// row for each, with its attributes. A point counts in every polygon that holds it.
    ///
    /// The job can have no bounds, radius or fill, and no statistic that needs a cell's centre or its neighbours.
    pub fn zones(polygons: &Polygons) -> Self {
        Self { spec: JobSpec::of_zones(polygons) }
    }

    fn new(division: Division) -> Self {
        Self { spec: JobSpec::new(division, BAND_FUNCTIONS) }
    }

    /// The area to cover: the low end of each axis, then the high end of each. Without it, the grid holds every point.
    #[must_use]
    pub fn bounds(mut self, bounds: impl Into<Vec<f64>>) -> Self {
        self.spec.cells.bounds = Some(bounds.into());
        self.spec.cells.tile = None;
        self
    }

    /// A point where cell edges cross. The default is zero, or the low corner of the bounds.
    #[must_use]
    pub fn origin(mut self, origin: impl Into<Vec<f64>>) -> Self {
        self.spec.cells.origin = Some(origin.into());
        self
    }

    /// One to three columns to bin on, in place of `x`, `y` and `z`.
    #[must_use]
    pub fn axes(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.spec.cells.axes = Some(columns.into_iter().map(Into::into).collect());
        self
    }

    /// Makes these axes periodic over the bounds, which must be whole cells.
    ///
    /// Columns keep their values. A radius, a fill and a kernel's offsets go on from one end to the other.
    #[must_use]
    pub fn wrap(mut self, axes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.spec.cells.wrap = axes.into_iter().map(Into::into).collect();
        self
    }

    /// Adds bands, written as `[NAME=]STATISTIC` with commas between. A job with none, and no kernel, computes `max(z)`.
    pub fn stat(mut self, statistics: &str) -> Result<Self> {
        self.spec.statistics.extend(parse_statistics(statistics)?);
        Ok(self)
    }

    /// Uses only the points for which this holds, as well as any earlier condition.
    pub fn filter(mut self, condition: &str) -> Result<Self> {
        self.spec.filters.push(parse_expression(condition)?);
        Ok(self)
    }

    /// Uses only the points inside these polygons. On a map, only the cells whose centres are inside have values.
    ///
    /// With no bounds, the grid goes no further than the polygons do. It replaces any earlier clip.
    #[must_use]
    pub fn clip(mut self, polygons: &Polygons) -> Self {
        self.spec.cells.within = Some(polygons.shapes.bounds());
        self.spec.derived.clip = Some(polygons.clone());
        self
    }

    /// Runs a user's fold kernel in the same pass. Its bands follow the statistics, which may name its planes.
    #[must_use]
    pub fn kernel(mut self, kernel: Kernel) -> Self {
        self.spec.kernel = Some(kernel);
        self
    }

    /// Gives each point a `height` column: its `z` less the ground's there.
    #[must_use]
    pub fn ground(mut self, ground: &Ground) -> Self {
        self.spec.derived.ground = Some(ground.raster.clone());
        self
    }

    /// Gives each point a column that is computed from others. It can be used wherever a stored column can, and by later
    /// derivations. It replaces any column of its name, and a stored one is then called `stored_NAME`.
    ///
    /// ```
    /// # use gridfold::Job;
    /// let job = Job::cell(1.0)
    ///     .table("edges", [1.0, 10.0, 100.0])
    ///     .derive("range", "hypot(x, y)")?
    ///     .derive("ring", "bin(range, edges)")?
    ///     .axes(["ring"]);
    /// # Ok::<(), gridfold::Error>(())
    /// ```
    pub fn derive(mut self, name: &str, expression: &str) -> Result<Self> {
        self.spec.derived.derive(name, expression)?;
        Ok(self)
    }

    /// Gives each point a column for each band of a grid, with the value of the cell that holds the point.
    #[must_use]
    pub fn lookup(mut self, lookup: &Lookup) -> Self {
        self.spec.derived.lookups.push(lookup.grid.clone());
        self
    }

    /// Names a table, for `bin(v, NAME)` in expressions and for the kernel's `table(NAME)`. New values need no recompile.
    #[must_use]
    pub fn table(mut self, name: &str, table: impl Into<Table>) -> Self {
        self.spec.derived.set_table(name, table.into());
        self
    }

    /// Counts each point in every cell whose centre is within this distance of it, in place of its own cell.
    #[must_use]
    pub fn radius(mut self, radius: f64) -> Self {
        self.spec.radius = Some(radius);
        self
    }

    /// Closes holes: each NaN becomes the mean of the values up to this many cells away, weighted by 1 / distance.
    /// A `mode` takes the nearest value instead. Points past the bounds count too, so tiles have no seams.
    #[must_use]
    pub fn fill(mut self, cells: usize) -> Self {
        self.spec.fill = cells;
        self
    }

    /// The index of the first point, for points that are a part of a larger cloud.
    #[must_use]
    pub fn first_index(mut self, index: u64) -> Self {
        self.spec.first_index = index;
        self
    }

    /// Whether the grid stays on the GPU, for [`Grid::to_device`](crate::Grid::to_device). By default it does if the job
    /// reads a [`DeviceColumn`](crate::DeviceColumn). Its planes then come to the host only when they are read there.
    ///
    /// With `true`, an `auto` session takes a GPU if there is one. If the grid cannot stay, its report says why.
    #[must_use]
    pub fn resident(mut self, resident: bool) -> Self {
        self.spec.resident = Some(resident);
        self
    }

    /// Makes [`Session::run`](crate::Session::run) save its work in this file, at intervals and when it is cancelled,
    /// and resume from the file if it is there. It refuses one that is of other inputs or options.
    ///
    /// The points must be [`Files`](crate::Files). A job that takes several passes saves only between them. The file
    /// stays after the run: delete it when the result is safe.
    #[must_use]
    pub fn checkpoint(mut self, path: impl Into<PathBuf>) -> Self {
        self.spec.checkpoint = Some(path.into());
        self
    }

    /// How long the job works between two saves of its [`checkpoint`](Self::checkpoint). The default is five minutes.
    #[must_use]
    pub fn checkpoint_every(mut self, interval: Duration) -> Self {
        self.spec.checkpoint_every = interval;
        self
    }

    /// Records when each stage is busy.
    #[must_use]
    pub fn timeline(mut self, timeline: &Timeline) -> Self {
        self.spec.monitor.timeline = Some(timeline.clone());
        self
    }

    /// Calls `watch` as points are read. It is called often and from any thread, so it must be quick.
    ///
    /// After thinning it is also called as [`Outputs::write_points`](crate::Outputs::write_points) reads the points.
    #[must_use]
    pub fn progress(mut self, watch: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.spec.monitor.progress = Some(Arc::new(watch));
        self
    }

    /// Lets another thread stop the job.
    #[must_use]
    pub fn cancel(mut self, cancel: &Cancel) -> Self {
        self.spec.monitor.cancel = cancel.clone();
        self
    }

    /// The columns that are binned on. It fails if the options about cells contradict each other.
    #[doc(hidden)]
    pub fn axis_names(&self) -> Result<Vec<&str>> {
        self.spec.cells.axis_names()
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bands: Vec<_> = self.spec.statistics.iter().map(|named| &named.name).collect();
        f.debug_struct("Job").field("cells", &self.spec.cells).field("bands", &bands).finish_non_exhaustive()
    }
}
