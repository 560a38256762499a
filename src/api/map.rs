//! Streams arrays through an expression or a kernel, and back into host memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Progress, Session};
use crate::backend::cpu;
use crate::plan::{CpuPlan, Extent, MapPlan, Mapping, ScanContext, Workload};
use crate::program::expr::{Syntax, Term, parse_expression};
use crate::program::kernel::{CompileTarget, Kernel, Program};
use crate::source::points::{Cloud, Element, InPlace, Points, Results};
use crate::util::cancel::Cancel;
use crate::util::error::{Error, Result};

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
    progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
    cancel: Cancel,
}

#[derive(Clone, Debug)]
enum Rule {
    Expression(Syntax),
    Kernel(Kernel),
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
        Self { rule, progress: None, cancel: Cancel::new() }
    }

    /// As [`Job::progress`](crate::Job::progress).
    #[must_use]
    pub fn progress(self, watch: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(watch)), ..self }
    }

    /// Lets another thread stop it.
    #[must_use]
    pub fn cancel(self, cancel: &Cancel) -> Self {
        Self { cancel: cancel.clone(), ..self }
    }
}

impl std::fmt::Debug for Map {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Map").field("rule", &self.rule).finish_non_exhaustive()
    }
}

/// A plan for either device.
enum PassPlan {
    Cpu(CpuPlan),
    Gpu(MapPlan),
}

impl Session {
    /// Writes each point's number to `out`, which may be a mapped file. Numbers are converted as Rust's `as` does.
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

    fn map_into(&mut self, map: &Map, cloud: &dyn Cloud, results: &Results<'_>) -> Result<()> {
        let mut program = Program::new(cloud.schema(), &[])?;
        let stats = cloud.stats();
        let term = match &map.rule {
            Rule::Expression(syntax) => program.bind(syntax)?,
            Rule::Kernel(kernel) => program.attach(kernel).map(|()| Term::Number(0.0))?,
        };
        // Points are counted by their columns, so one is read even for a map of the index alone.
        if program.dtypes().is_empty() {
            program.input(cloud.schema().first().ok_or_else(|| Error::usage("the points have no columns"))?.name())?;
        }
        let expect_all = |points: u64| {
            if points == results.points as u64 {
                Ok(())
            } else {
                Err(results.misfit(crate::util::human::count(points)))
            }
        };
        stats.size.exactly().map_or(Ok(()), expect_all)?;

        let (fitted, _) = self.on_best_device(&program, 0.0, &stats, |budget| {
            let workload =
                Workload { program: &program, extent: &Extent::default(), stats: &stats, tuning: budget.tuning };
            Ok(match budget.gpu {
                Some(device) => PassPlan::Gpu(MapPlan::fit(&workload, results.dtype, device, budget.host)?),
                None => PassPlan::Cpu(CpuPlan::fit(&workload, budget.host)?),
            })
        })?;
        let mapping = Mapping { program: &program, term: &term, results };
        let read = AtomicU64::new(0);
        let advance = |points| {
            let points = read.fetch_add(points, Ordering::Relaxed) + points;
            map.progress
                .iter()
                .for_each(|watch| watch(Progress { pass: 1, points, total: Some(results.points as u64) }));
            map.cancel.check()
        };
        let scan = ScanContext { cloud, first_index: 0, advance: &advance, timeline: None };
        match fitted {
            PassPlan::Gpu(plan) => self.gpu()?.map(&mapping, &plan, &scan)?,
            PassPlan::Cpu(plan) => {
                let kernel =
                    self.host_kernel(&program, || program.map_code(CompileTarget::Host, &term, results.dtype))?;
                cpu::map(&mapping, &plan, kernel.as_deref(), &scan)?;
            }
        }
        expect_all(read.into_inner())
    }
}
