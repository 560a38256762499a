//! Streams points through an expression or a kernel, and the results back into host memory.

use std::sync::Arc;

use super::{DeviceArray, Session};
use crate::engine::Scan;
use crate::engine::map::{MapSpec, Rule};
use crate::program::expr::parse_expression;
use crate::program::kernel::{Derivations, Kernel, Table};
use crate::source::points::{Dtype, Element, InPlace, Points, Results};
use crate::terrain::{Ground, Lookup};
use crate::util::cancel::Cancel;
use crate::util::error::{Error, Result};
use crate::util::monitor::{Monitor, Progress};
use crate::util::timeline::Timeline;

/// One number for each point, or a row of them.
///
/// ```
/// # use gridfold::{Columns, Map, Session};
/// let mut heights = [0.0f32; 2];
/// let points = Columns::new().with("z", &[12.0, 15.5])?.with("ground", &[10.0, 11.0])?;
/// Session::cpu().map(&Map::expression("z - ground")?, &points, &mut heights)?;
/// assert_eq!(heights, [2.0, 4.5]);
/// # Ok::<(), gridfold::Error>(())
/// ```
#[derive(Clone)]
pub struct Map {
    spec: MapSpec,
    /// Whether each point's result is a row, even of one number.
    gives_rows: bool,
    monitor: Monitor,
}

impl Map {
    /// An expression over columns, worked in `f64`.
    pub fn expression(expression: &str) -> Result<Self> {
        Ok(Self::new(Rule::Expressions(vec![parse_expression(expression)?])))
    }

    /// Several expressions, which give each point a row of that many numbers in one pass.
    pub fn expressions(expressions: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let parsed = expressions.into_iter().map(|expression| parse_expression(expression.as_ref()));
        let parsed = parsed.collect::<Result<Vec<_>>>()?;
        if parsed.is_empty() {
            return Err(Error::usage("a map needs at least one expression"));
        }
        Ok(Self { gives_rows: true, ..Self::new(Rule::Expressions(parsed)) })
    }

    /// A kernel with the function `__device__ T map(const Point& p, const Params& params)`.
    pub fn kernel(kernel: Kernel) -> Result<Self> {
        kernel.expect_function("map", "__device__ double map(const Point& p, const Params& params)")?;
        match kernel.declared.planes.is_empty() {
            true => Ok(Self::new(Rule::Kernel(Box::new(kernel)))),
            false => Err(Error::usage(format!("{} declares planes, which a map does not have", kernel.name))),
        }
    }

    fn new(rule: Rule) -> Self {
        Self { spec: MapSpec { rule, derived: Derivations::default() }, gives_rows: false, monitor: Monitor::default() }
    }

    /// As [`Job::ground`](crate::Job::ground).
    #[must_use]
    pub fn ground(mut self, ground: &Ground) -> Self {
        self.spec.derived.ground = Some(ground.raster.clone());
        self
    }

    /// As [`Job::derive`](crate::Job::derive).
    pub fn derive(mut self, name: &str, expression: &str) -> Result<Self> {
        self.spec.derived.derive(name, expression)?;
        Ok(self)
    }

    /// As [`Job::lookup`](crate::Job::lookup).
    #[must_use]
    pub fn lookup(mut self, lookup: &Lookup) -> Self {
        self.spec.derived.lookups.push(lookup.grid.clone());
        self
    }

    /// As [`Job::table`](crate::Job::table).
    #[must_use]
    pub fn table(mut self, name: &str, table: impl Into<Table>) -> Self {
        self.spec.derived.set_table(name, table.into());
        self
    }

    /// As [`Job::progress`](crate::Job::progress).
    #[must_use]
    pub fn progress(mut self, watch: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.monitor.progress = Some(Arc::new(watch));
        self
    }

    /// Lets another thread stop it.
    #[must_use]
    pub fn cancel(mut self, cancel: &Cancel) -> Self {
        self.monitor.cancel = cancel.clone();
        self
    }

    /// Records when each stage is busy.
    #[must_use]
    pub fn timeline(mut self, timeline: &Timeline) -> Self {
        self.monitor.timeline = Some(timeline.clone());
        self
    }
}

impl std::fmt::Debug for Map {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Map").field("rule", &self.spec.rule).finish_non_exhaustive()
    }
}

impl Session {
    /// Writes each point's number or row to `out`, which may be a mapped file. Numbers are converted as Rust's `as` does.
    ///
    /// `out` must have room for exactly the points. A bad file that is [skipped](crate::ReadOptions::skip_bad) has no
    /// results, so the end of `out` may then be left over; [`last_report`](Self::last_report) says how many there are.
    ///
    /// After an error, `out` holds some results and some of what it held before.
    pub fn map<T: Element>(&mut self, map: &Map, points: &dyn Points, out: &mut [T]) -> Result<()> {
        self.map_into(map, points, &Results::new(out, map.spec.width())?)
    }

    /// Like [`map`](Self::map), into a new array on a GPU: N long, or N×k for [`Map::expressions`].
    ///
    /// The number of points must be known beforehand, as it is not for text or for [`Batches`](crate::Batches).
    pub fn map_to_device(&mut self, map: &Map, points: &dyn Points, dtype: Dtype) -> Result<DeviceArray> {
        self.devices.remote_needs_everywhere(&map.monitor.cancel).meet(points, |points| {
            let scan = Scan::new(points, &map.monitor);
            self.reporting(|devices| {
                let (report, memory) = map.spec.run_on_gpu(devices, &scan, dtype)?;
                let shape = [report.points.read as usize].into_iter().chain(map.gives_rows.then(|| map.spec.width()));
                Ok((report, DeviceArray::new(memory, shape.collect(), dtype)))
            })
        })
    }

    /// Replaces each of `values` with its number. The map knows them as the column `name`.
    pub fn map_in_place<T: Element>(&mut self, map: &Map, name: &str, values: &mut [T]) -> Result<()> {
        if map.spec.width() > 1 {
            return Err(
                Error::usage("a map in place must give one number for each point").help("give it one expression")
            );
        }
        let results = Results::new(values, 1)?;
        self.map_into(map, &InPlace { name, results: &results }, &results)
    }

    fn map_into(&mut self, how: &Map, cloud: &dyn Points, results: &Results<'_>) -> Result<()> {
        self.devices.remote_needs_everywhere(&how.monitor.cancel).meet(cloud, |cloud| {
            let scan = Scan::new(cloud, &how.monitor);
            self.reporting(|devices| Ok((how.spec.run(devices, &scan, results)?, ())))
        })
    }
}
