//! Jobs, and the sessions that run them.

mod choose;
mod passes;
mod session;

use std::fmt;
use std::sync::Arc;

pub use session::Session;

use crate::cancel::Cancel;
use crate::error::Result;
use crate::exact::SINGLE_WHOLE_LIMIT;
use crate::expr::{Named, Syntax, Term, parse_expression, parse_statistics};
use crate::geometry::{Division, Spec};
use crate::kernel::Program;
use crate::points::{Cloud, Facts};
use crate::stats::Statistics;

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
    spec: Spec,
    statistics: Vec<Named>,
    filters: Vec<Syntax>,
    progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
    cancel: Cancel,
}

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
        let spec = Spec { division, bounds: None, origin: None, axes: None };
        Self { spec, statistics: Vec::new(), filters: Vec::new(), progress: None, cancel: Cancel::new() }
    }

    /// The area to cover: the low end of each axis, then the high end of each. Without it, the grid holds every point.
    #[must_use]
    pub fn bounds(mut self, bounds: impl Into<Vec<f64>>) -> Self {
        self.spec.bounds = Some(bounds.into());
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

    /// Adds bands, written as `[NAME=]STATISTIC` with commas between. A job with none computes `max(z)`.
    pub fn stat(mut self, statistics: &str) -> Result<Self> {
        self.statistics.extend(parse_statistics(statistics)?);
        Ok(self)
    }

    /// Uses only the points for which this holds, as well as any earlier condition.
    pub fn filter(mut self, condition: &str) -> Result<Self> {
        self.filters.push(parse_expression(condition)?);
        Ok(self)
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

    /// The columns that are binned on. It fails if the options about cells contradict each other.
    pub fn axis_names(&self) -> Result<Vec<&str>> {
        self.spec.axis_names()
    }

    /// `trusting` lets the ranges that headers state make planes narrower.
    fn compile(&self, cloud: &dyn Cloud, facts: &Facts, trusting: bool) -> Result<(Program, Statistics)> {
        let schema = cloud.schema();
        let small = |&place: &usize| {
            let stated =
                schema[place].exact().filter(|_| trusting).and_then(|exact| cloud.stated_range(place).zip(Some(exact)));
            stated.is_some_and(|(range, (denominator, _))| {
                range.iter().all(|end| end.abs() * denominator < SINGLE_WHOLE_LIMIT - 1.0)
            })
        };
        let said_small = (0..schema.len()).filter(small).collect();
        let mut program = Program::new(schema, &self.axis_names()?)?;
        program.said_small = said_small;
        let filters = self.filters.iter().map(|filter| program.bind(filter)).collect::<Result<Vec<_>>>()?;
        program.filter = filters.into_iter().reduce(|a, b| Term::apply("&&", [a, b]));
        let default = parse_statistics("max(z)")?;
        let statistics = if self.statistics.is_empty() { &default } else { &self.statistics };
        let statistics = Statistics::compile(statistics, &mut program, facts.size.exactly())?;
        Ok((program, statistics))
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bands: Vec<_> = self.statistics.iter().map(|named| &named.name).collect();
        f.debug_struct("Job").field("cells", &self.spec).field("bands", &bands).finish_non_exhaustive()
    }
}
