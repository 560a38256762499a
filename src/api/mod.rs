//! Jobs, and the sessions that run them.

mod accumulator;
mod backend;
mod checkpoint;
mod folding;
mod intervals;
mod map;
mod measuring;
mod merging;
mod outline;
mod passes;
pub(crate) mod raw;
mod reduce;
mod segments;
mod session;
mod settings;
mod thin;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

pub use accumulator::Accumulator;
pub(crate) use backend::PassPlan;
pub use map::Map;
pub use outline::Outline;
pub use reduce::{Fields, Reduced, Reducer};
pub use session::Session;
pub(crate) use settings::{Choices, save as save_settings};
pub use thin::Keep;

use crate::geometry::{Division, Geometry, GridSpec};
use crate::program::expr::{Named, Syntax, parse_expression, parse_statistics};
use crate::program::kernel::{Kernel, PassCounters, Program};
use crate::program::statistics::Statistics;
use crate::source::points::{Cloud, Column, SourceStats};
use crate::terrain::Ground;
use crate::util::cancel::Cancel;
use crate::util::error::{Error, Result};
use crate::util::exact::{SINGLE_WHOLE_LIMIT, WHOLE_LIMIT};
use crate::util::timeline::Timeline;

/// Filling costs the square of this for each hole.
const MOST_FILL: usize = 256;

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
    spec: GridSpec,
    statistics: Vec<Named>,
    filters: Vec<Syntax>,
    kernel: Option<Kernel>,
    ground: Option<Ground>,
    radius: Option<f64>,
    fill: usize,
    first_index: u64,
    checkpoint: Option<PathBuf>,
    checkpoint_every: Duration,
    /// Whether the cells will only be listed, and never looked up, so that their order does not matter.
    only_listed: bool,
    timeline: Option<Timeline>,
    progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
    cancel: Cancel,
    /// Each is given the cells and the number of bands as soon as they are known, and can refuse them.
    grid_checks: Vec<Arc<GridCheck>>,
}

type GridCheck = dyn Fn(&Geometry, usize) -> Result<()> + Send + Sync;

/// How far a job has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Which read of the input this is, from 1.
    pub pass: u32,
    /// The points that this pass has read.
    pub points: u64,
    /// How many there are, if that is known. For text it is an estimate.
    pub total: Option<u64>,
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

    fn new(division: Division) -> Self {
        let spec = GridSpec { division, bounds: None, origin: None, axes: None, tile: None };
        Self {
            spec,
            statistics: Vec::new(),
            filters: Vec::new(),
            kernel: None,
            ground: None,
            radius: None,
            fill: 0,
            first_index: 0,
            checkpoint: None,
            checkpoint_every: Duration::from_secs(300),
            only_listed: false,
            timeline: None,
            progress: None,
            cancel: Cancel::new(),
            grid_checks: Vec::new(),
        }
    }

    /// The area to cover: the low end of each axis, then the high end of each. Without it, the grid holds every point.
    #[must_use]
    pub fn bounds(mut self, bounds: impl Into<Vec<f64>>) -> Self {
        self.spec.bounds = Some(bounds.into());
        self.spec.tile = None;
        self
    }

    /// A point where cell edges cross. The default is zero, or the low corner of the bounds.
    #[must_use]
    pub fn origin(mut self, origin: impl Into<Vec<f64>>) -> Self {
        self.spec.origin = Some(origin.into());
        self
    }

    /// One to three columns to bin on, in place of `x`, `y` and `z`.
    #[must_use]
    pub fn axes(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.spec.axes = Some(columns.into_iter().map(Into::into).collect());
        self
    }

    /// Adds bands, written as `[NAME=]STATISTIC` with commas between. A job with none, and no kernel, computes `max(z)`.
    pub fn stat(mut self, statistics: &str) -> Result<Self> {
        self.statistics.extend(parse_statistics(statistics)?);
        Ok(self)
    }

    /// Uses only the points for which this holds, as well as any earlier condition.
    pub fn filter(mut self, condition: &str) -> Result<Self> {
        self.filters.push(parse_expression(condition)?);
        Ok(self)
    }

    /// Runs a user's fold kernel in the same pass. Its bands follow the statistics, which may name its planes.
    #[must_use]
    pub fn kernel(mut self, kernel: Kernel) -> Self {
        self.kernel = Some(kernel);
        self
    }

    /// Gives each point a `height` column: its `z` less the ground's there.
    #[must_use]
    pub fn ground(mut self, ground: &Ground) -> Self {
        self.ground = Some(ground.clone());
        self
    }

    /// Counts each point in every cell whose centre is within this distance of it, in place of its own cell.
    #[must_use]
    pub fn radius(mut self, radius: f64) -> Self {
        self.radius = Some(radius);
        self
    }

    /// Closes holes: each NaN becomes the mean of the values up to this many cells away, weighted by 1 / distance.
    /// A `mode` takes the nearest value instead. Points past the bounds count too, so tiles have no seams.
    #[must_use]
    pub fn fill(mut self, cells: usize) -> Self {
        self.fill = cells;
        self
    }

    /// The index of the first point, for points that are a part of a larger cloud.
    #[must_use]
    pub fn first_index(mut self, index: u64) -> Self {
        self.first_index = index;
        self
    }

    /// Makes [`Session::run`] save its work in this file, at intervals and when it is cancelled, and resume from the
    /// file if it is there. It refuses one that is of other inputs or options.
    ///
    /// The points must be [`Files`](crate::Files), and the job must read them once. The file stays after the run:
    /// delete it when the result is safe.
    #[must_use]
    pub fn checkpoint(mut self, path: impl Into<PathBuf>) -> Self {
        self.checkpoint = Some(path.into());
        self
    }

    /// How long the job works between two saves of its [`checkpoint`](Self::checkpoint). The default is five minutes.
    #[must_use]
    pub fn checkpoint_every(mut self, interval: Duration) -> Self {
        self.checkpoint_every = interval;
        self
    }

    /// Records when each stage is busy.
    #[must_use]
    pub fn timeline(mut self, timeline: &Timeline) -> Self {
        self.timeline = Some(timeline.clone());
        self
    }

    /// Calls `watch` as points are read. It is called often and from any thread, so it must be quick.
    #[must_use]
    pub fn progress(mut self, watch: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.progress = Some(Arc::new(watch));
        self
    }

    /// Lets another thread stop the job.
    #[must_use]
    pub fn cancel(mut self, cancel: &Cancel) -> Self {
        self.cancel = cancel.clone();
        self
    }

    /// Makes the job fail before it folds, if `check` refuses its cells and its number of bands.
    #[cfg(feature = "cli")]
    pub(crate) fn check_grid(mut self, check: impl Fn(&Geometry, usize) -> Result<()> + Send + Sync + 'static) -> Self {
        self.grid_checks.push(Arc::new(check));
        self
    }

    /// The columns that are binned on. It fails if the options about cells contradict each other.
    #[doc(hidden)]
    pub fn axis_names(&self) -> Result<Vec<&str>> {
        self.spec.axis_names()
    }

    /// `stated` gives the range that headers claim for a column, which may make planes narrower.
    pub(crate) fn compile(
        &self,
        schema: Vec<Column>,
        stats: &SourceStats,
        stated: &dyn Fn(usize) -> Option<[f64; 2]>,
    ) -> Result<(Program, Statistics)> {
        if self.radius.is_some_and(|radius| !(radius > 0.0 && radius.is_finite())) {
            return Err(Error::usage("the radius must be a positive number"));
        }
        if self.fill > MOST_FILL {
            return Err(Error::usage(format!("holes can be filled from up to {MOST_FILL} cells away"))
                .help("use a larger cell"));
        }
        let small = |&place: &usize| {
            let claim = schema[place]
                .exact()
                .and_then(|(denominator, _)| Some(stated(place)?.map(|end| end.abs() * denominator)));
            claim.is_some_and(|ends| ends.iter().all(|&end| end < SINGLE_WHOLE_LIMIT - 1.0))
        };
        let stated_small = (0..schema.len()).filter(small).collect();
        let mut program = self.filtering_program(schema)?;
        program.stated_small = stated_small;
        program.radius = self.radius;
        program.fill_margin = if self.spec.bounds.is_some() { self.fill } else { 0 };
        let mut statistics = self.statistics.clone();
        if let Some(kernel) = &self.kernel {
            kernel.expect_function("fold", "__device__ void fold(const Point& p, Cell cell, const Params& params)")?;
            program.attach(kernel)?;
            statistics.extend(kernel.bands()?);
        }
        if statistics.is_empty() {
            statistics = parse_statistics("max(z)")?;
        }
        let statistics = Statistics::compile(&statistics, &self.filters, &mut program, stats.size.exactly())?;
        Ok((program, statistics))
    }

    /// The cloud's columns, and then any that the job adds.
    fn schema_over(&self, cloud: &dyn Cloud) -> Result<Vec<Column>> {
        self.ground.as_ref().map_or(Ok(cloud.schema()), |ground| ground.over(cloud).map(|heights| heights.schema()))
    }

    fn filtering_program(&self, schema: Vec<Column>) -> Result<Program> {
        if self.first_index as f64 >= WHOLE_LIMIT {
            return Err(Error::usage("the first index must be below 2^53").because("larger indexes are not exact"));
        }
        let mut program = Program::new(schema, &self.axis_names()?)?;
        program.filter = Syntax::all_of(&self.filters).map(|filter| program.bind(&filter)).transpose()?;
        Ok(program)
    }

    /// For a `user` of the job that takes only its cells and its filter.
    fn expect_only_cells(&self, user: &str) -> Result<()> {
        self.expect_no_checkpoint(user)?;
        match self.statistics.is_empty() && self.kernel.is_none() && self.radius.is_none() && self.fill == 0 {
            true => Ok(()),
            false => Err(Error::usage(format!("{user} takes no statistics, kernel, radius or fill"))
                .help("give it a job with only cells and a filter")),
        }
    }

    /// A ground model and a checkpoint belong to the loop over passes, which this `user` of the job does not go through.
    fn expect_no_ground(&self, user: &str) -> Result<()> {
        self.expect_no_checkpoint(user)?;
        if self.ground.is_none() { Ok(()) } else { Err(Error::usage(format!("{user} takes no ground model"))) }
    }

    fn expect_no_checkpoint(&self, user: &str) -> Result<()> {
        match self.checkpoint {
            None => Ok(()),
            Some(_) => Err(Error::usage(format!("{user} cannot have a checkpoint"))
                .because("checkpoints are for jobs that make a grid of statistics in one read of their files")
                .help("split the area with bounds, so that each job is short")),
        }
    }

    /// The grid for the range that a pass found.
    fn holding(&self, program: &Program, counters: &PassCounters) -> Result<Geometry> {
        let ranges = counters.ranges(program.axes.len()).ok_or_else(|| {
            let cause = if counters.read == 0 { "the input has no points" } else { "no point has finite coordinates" };
            Error::input("cannot tell where the grid is").because(cause).help("give bounds to get an empty grid")
        })?;
        Ok(self.spec.holding(&program.axis_columns(), &ranges))
    }

    /// A cell is labelled with its centre, which surprises those who bin on a class or a return number.
    fn note_on_whole_numbers(&self, program: &Program, geometry: &Geometry, counters: &PassCounters) -> Option<String> {
        if self.only_listed || self.spec.origin.is_some() {
            return None;
        }
        let axes = geometry.axes();
        let columns = program.axis_columns();
        let ranges = counters.ranges(axes.len()).unwrap_or_default();
        let is_surprising = |at: usize| {
            // Text has no types, so there the ends of the range must tell.
            let seems_whole = !["x", "y", "z"].contains(&columns[at].name())
                && ranges.get(at).is_some_and(|range| range.iter().all(|end| end.fract() == 0.0));
            let is_whole = !columns[at].is_scaled() && (!columns[at].dtype().is_float() || seems_whole);
            is_whole && axes[at].cell() == 1.0 && axes[at].edge(0).fract() == 0.0 && !axes[at].is_closed()
        };
        let axis = &axes[(0..axes.len()).find(|&at| is_surprising(at))?];
        let origin = (0..axes.len()).map(|at| match is_surprising(at) {
            true => -0.5,
            false if self.spec.bounds.is_some() => axes[at].edge(0),
            false => 0.0,
        });
        let name = axis.name();
        let first = axis.edge(0);
        Some(format!(
            "`{name}` has whole numbers, and the cell of {first} is labelled {}; --origin {} labels it {first}",
            first + 0.5,
            Vec::from_iter(origin.map(|along| along.to_string())).join(","),
        ))
    }

    /// What a pass tells of each run of points.
    fn watcher(&self, pass: u32, total: Option<u64>) -> impl Fn(u64) -> Result<()> + Sync {
        let read = AtomicU64::new(0);
        move |points| {
            if let Some(watch) = &self.progress {
                watch(Progress { pass, points: read.fetch_add(points, Ordering::Relaxed) + points, total });
            }
            self.cancel.check()
        }
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bands: Vec<_> = self.statistics.iter().map(|named| &named.name).collect();
        f.debug_struct("Job").field("cells", &self.spec).field("bands", &bands).finish_non_exhaustive()
    }
}
