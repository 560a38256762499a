//! Folds points into cells of a user's own Rust type, on the CPU.

use ndarray::ArrayD;

use super::backend::DeviceBudget;
use super::folding::Folding;
use super::{Job, Session};
use crate::backend::binning::{Binner, BlockEvaluator, Reader, Rows, read_in_threads};
use crate::geometry::{AxisRange, Geometry, NO_CELL};
use crate::grid::Counts;
use crate::plan::{CpuPlan, Extent, PassSpec, ScanContext, Workload};
use crate::program::expr::Term;
use crate::program::kernel::{Field, PassCounters, Program};
use crate::source::points::{Cloud, Dtype, Element, Points, Spool};
use crate::util::error::{Error, ErrorKind, Result};
use crate::util::human;

/// A user's own state for one cell. The default is an empty cell.
pub trait Reducer: Default + Send {
    /// A tuple of one to six numbers. Each is its column's stored type, or `f64`, which any column can be read as.
    type Point: Fields;

    /// The columns that make a point, in order.
    const COLUMNS: &[&str];

    /// Takes in one point. Points come in no fixed order, so `index` is there to break ties.
    fn fold(&mut self, point: Self::Point, index: u64);

    /// Takes in what another thread folded into the same cell.
    fn merge(&mut self, other: Self);
}

/// A tuple of numbers.
pub trait Fields: sealed::Fields {}

impl<T: sealed::Fields> Fields for T {}

mod sealed {
    pub trait Fields {
        const DTYPES: &[crate::source::points::Dtype];

        fn at(columns: &[&[u8]], row: usize) -> Self;
    }
}

macro_rules! fields {
    ($(($($T:ident $at:tt),*))*) => {$(
        impl<$($T: Element),*> sealed::Fields for ($($T,)*) {
            const DTYPES: &[Dtype] = &[$($T::DTYPE),*];

            #[inline(always)]
            fn at(columns: &[&[u8]], row: usize) -> Self {
                ($(bytemuck::pod_read_unaligned(&columns[$at][row * size_of::<$T>()..][..size_of::<$T>()]),)*)
            }
        }
    )*};
}
fields!((A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5));

/// What [`Session::reduce`] made.
#[derive(Debug)]
#[non_exhaustive]
pub struct Reduced<R> {
    /// Indexed last axis first: `[y, x]`.
    pub cells: ArrayD<R>,
    /// Where the cells are.
    pub geometry: Geometry,
    /// What became of the points.
    pub points: Counts,
}

impl Session {
    /// Folds the points into cells of type `R`, on the CPU whatever the session's device. The job gives the cells and the
    /// filter. Each thread has a grid of its own, and there are as many as the memory allows.
    pub fn reduce<R: Reducer>(&mut self, job: &Job, points: &dyn Points) -> Result<Reduced<R>> {
        job.expect_only_cells("a reducer").and(job.expect_no_ground("a reducer"))?;
        loop {
            match self.reduce_once(job, points) {
                Err(_) if points.set_aside_failures() => {}
                done => return done,
            }
        }
    }

    fn reduce_once<R: Reducer>(&mut self, job: &Job, points: &dyn Points) -> Result<Reduced<R>> {
        let mut program = job.filtering_program(points.schema())?;
        let dtypes = <R::Point as sealed::Fields>::DTYPES;
        if dtypes.len() != R::COLUMNS.len() {
            return Err(Error::usage(format!(
                "the reducer names {} columns, but its point has {}",
                R::COLUMNS.len(),
                dtypes.len()
            )));
        }
        let inputs = R::COLUMNS.iter().map(|name| program.input(name)).collect::<Result<Vec<_>>>()?;
        for (column, &dtype) in inputs.iter().map(|&input| program.column(input)).zip(dtypes) {
            if dtype != Dtype::F64 && (column.is_scaled() || column.dtype() != dtype) {
                return Err(Error::usage(format!("the reducer takes {dtype}, but the column is {column}"))
                    .help("take it as f64"));
            }
        }
        let spool = (points.stats().once && job.spec.bounds.is_none())
            .then(|| Spool::fill(points, &program.request(0).columns, &job.watcher(1, None)));
        let spool = spool.transpose()?;
        let (cloud, budget): (&dyn Cloud, _) = (spool.as_ref().map_or(points, |spool| spool), self.cpu_budget());
        let geometry =
            job.spec.bounded(&program.axis_columns()).map_or_else(|| self.survey(job, &program, cloud, budget), Ok)?;

        let stats = cloud.stats();
        let grid_bytes = geometry.cells() * size_of::<R>().max(1) as f64;
        let threads = budget.tuning.threads.min((budget.host.bytes() as f64 * 0.9 / grid_bytes) as usize);
        if threads == 0 || geometry.cells() >= NO_CELL.into() {
            return Err(Error::new(
                ErrorKind::Memory,
                format!("a grid of {} is too large for memory", human::bytes(grid_bytes as u128)),
            )
            .help("use a larger cell or smaller bounds"));
        }
        let axes = geometry.shape().into_iter().map(|cells| AxisRange {
            cells: 0..cells,
            margin: 0,
            spread: 0,
            centres: false,
        });
        let extent = Extent { axes: axes.collect(), slots: None };
        let mut tuning = budget.tuning;
        tuning.threads = threads;
        let spec = PassSpec::new(&program, &geometry, &extent, false)?;
        let plan = CpuPlan::fit(&Workload { program: &program, extent: &extent, stats: &stats, tuning }, budget.host)?;
        let mut readers = (0..plan.threads).map(|_| Reader::new(&plan.layout)).collect::<Result<Vec<_>>>()?;
        let workers =
            readers.iter_mut().map(|reader| (reader, Worker::<R>::new(&spec, plan.cells, inputs.len()))).collect();
        let advance = job.watcher(1 + u32::from(job.spec.bounds.is_none()), stats.size.about());
        let scan =
            ScanContext { cloud, first_index: job.first_index, advance: &advance, timeline: job.timeline.as_ref() };
        let parts = cloud.parts(&program.request(plan.part_points))?;
        let workers = read_in_threads(parts, &scan, true, workers, |worker, rows| worker.fold(&spec, &inputs, &rows))?;

        let mut counters = PassCounters::default();
        let grids =
            workers.into_iter().inspect(|worker| counters.merge(&worker.binner.counters)).map(|worker| worker.cells);
        let cells = grids.reduce(|mut all, other| {
            all.iter_mut().zip(other).for_each(|(cell, other)| cell.merge(other));
            all
        });
        let shape: Vec<_> = geometry.shape().into_iter().rev().collect();
        let cells = ArrayD::from_shape_vec(shape, cells.unwrap_or_default()).expect("there is a state for each cell");
        Ok(Reduced { cells, geometry, points: counters.into() })
    }

    fn survey(&mut self, job: &Job, program: &Program, cloud: &dyn Cloud, budget: DeviceBudget) -> Result<Geometry> {
        let spec = PassSpec::survey(program);
        let stats = cloud.stats();
        let mut folding = Folding::new(self, &spec, &budget.fit(&spec.program, &Extent::default(), &stats)?)?;
        folding.feed(
            self,
            &spec,
            &ScanContext { cloud, first_index: 0, advance: &job.watcher(1, stats.size.about()), timeline: None },
        )?;
        job.holding(program, &folding.finish(self, &spec)?.counters)
    }
}

struct Worker<R> {
    binner: Binner,
    evaluators: Vec<BlockEvaluator>,
    cells: Vec<R>,
}

impl<R: Reducer> Worker<R> {
    fn new(spec: &PassSpec, cells: usize, columns: usize) -> Self {
        Self {
            binner: Binner::new(spec),
            evaluators: (0..columns).map(|_| BlockEvaluator::new()).collect(),
            cells: (0..cells).map(|_| R::default()).collect(),
        }
    }

    fn fold(&mut self, spec: &PassSpec, inputs: &[usize], rows: &Rows<'_>) -> Result<()> {
        self.binner.place(spec, rows)?;
        let mut columns: [&[u8]; 6] = Default::default();
        for (at, (&input, evaluator)) in inputs.iter().zip(&mut self.evaluators).enumerate() {
            let widened = <R::Point as sealed::Fields>::DTYPES[at] == Dtype::F64;
            columns[at] = if widened {
                bytemuck::cast_slice(evaluator.run(&Term::Leaf(Field::Value(input)), rows))
            } else {
                rows.stored(input)
            };
        }
        for (row, &cell) in
            self.binner.home.cells.0[..rows.len()].iter().enumerate().filter(|(_, cell)| **cell != NO_CELL)
        {
            self.cells[cell as usize].fold(sealed::Fields::at(&columns, row), rows.first_index() + row as u64);
        }
        Ok(())
    }
}
