//! Streams points through an expression or a kernel, and the results back into host memory.

use std::sync::Arc;

use super::Session;
use crate::engine::Scan;
use crate::engine::map::{Rule, map};
use crate::program::expr::parse_expression;
use crate::program::kernel::{Derivations, Kernel, Table};
use crate::source::points::{Cloud, Element, InPlace, Points, Results};
use crate::terrain::{Ground, Lookup};
use crate::util::cancel::Cancel;
use crate::util::error::{Error, Result};
use crate::util::monitor::{Monitor, Progress};
use crate::util::timeline::Timeline;

/// One number for each point.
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
    rule: Rule,
    derived: Derivations,
    monitor: Monitor,
}

impl Map {
    /// An expression over columns, worked in `f64`.
    pub fn expression(expression: &str) -> Result<Self> {
        Ok(Self::new(Rule::Expression(parse_expression(expression)?)))
    }

    /// A kernel with the function `__device__ T map(const Point& p, const Params& params)`.
    pub fn kernel(kernel: Kernel) -> Result<Self> {
        kernel.expect_function("map", "__device__ double map(const Point& p, const Params& params)")?;
        match kernel.declared.planes.is_empty() {
            true => Ok(Self::new(Rule::Kernel(kernel))),
            false => Err(Error::usage(format!("{} declares planes, which a map does not have", kernel.name))),
        }
    }

    fn new(rule: Rule) -> Self {
        Self { rule, derived: Derivations::default(), monitor: Monitor::default() }
    }

    /// As [`Job::ground`](crate::Job::ground).
    #[must_use]
    pub fn ground(mut self, ground: &Ground) -> Self {
        self.derived.ground = Some(ground.raster.clone());
        self
    }

    /// As [`Job::derive`](crate::Job::derive).
    pub fn derive(mut self, name: &str, expression: &str) -> Result<Self> {
        self.derived.derive(name, expression)?;
        Ok(self)
    }

    /// As [`Job::lookup`](crate::Job::lookup).
    #[must_use]
    pub fn lookup(mut self, lookup: &Lookup) -> Self {
        self.derived.lookups.push(lookup.grid.clone());
        self
    }

    /// As [`Job::table`](crate::Job::table).
    #[must_use]
    pub fn table(mut self, name: &str, table: impl Into<Table>) -> Self {
        self.derived.set_table(name, table.into());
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
        f.debug_struct("Map").field("rule", &self.rule).finish_non_exhaustive()
    }
}

impl Session {
    /// Writes each point's number to `out`, which may be a mapped file. Numbers are converted as Rust's `as` does.
    ///
    /// `out` must have room for exactly the points. A bad file that is [skipped](crate::ReadOptions::skip_bad) has no
    /// results, so the end of `out` may then be left over; [`last_report`](Self::last_report) says how many there are.
    ///
    /// After an error, `out` holds some results and some of what it held before.
    pub fn map<T: Element>(&mut self, map: &Map, points: &dyn Points, out: &mut [T]) -> Result<()> {
        self.map_into(map, points, &Results::new(out))
    }

    /// Replaces each of `values` with its number. The map knows them as the column `name`.
    pub fn map_in_place<T: Element>(&mut self, map: &Map, name: &str, values: &mut [T]) -> Result<()> {
        let results = Results::new(values);
        self.map_into(map, &InPlace { name, results: &results }, &results)
    }

    fn map_into(&mut self, how: &Map, cloud: &dyn Cloud, results: &Results<'_>) -> Result<()> {
        let scan = Scan::new(cloud, &how.monitor);
        self.reporting(|devices| Ok((map(devices, &how.rule, &how.derived, &scan, results)?, ())))
    }
}
