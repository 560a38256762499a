//! Folds points into cells of a user's own Rust type, on the CPU.

use ndarray::ArrayD;

use super::{Job, Session};
use crate::engine::Scan;
use crate::engine::reduce::{Cell, reduce};
use crate::geometry::Geometry;
use crate::grid::Counts;
use crate::source::points::{Dtype, Element, Points};
use crate::util::error::Result;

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
        self.devices.remote_needs(&job.spec).meet(points, |points| {
            job.spec.expect_only_cells("a reducer")?;
            self.reporting(|devices| {
                let (cells, geometry, report) = reduce::<R>(devices, &job.spec, Scan::new(points, &job.spec.monitor))?;
                let shape: Vec<_> = geometry.shape().into_iter().rev().collect();
                let cells = ArrayD::from_shape_vec(shape, cells).expect("there is a state for each cell");
                let reduced = Reduced { cells, geometry, points: report.points };
                Ok((report, reduced))
            })
        })
    }
}

impl<R: Reducer> Cell for R {
    const COLUMNS: &[&str] = <R as Reducer>::COLUMNS;
    const DTYPES: &[Dtype] = <R::Point as sealed::Fields>::DTYPES;

    #[inline(always)]
    fn fold(&mut self, columns: &[&[u8]], row: usize, index: u64) {
        Reducer::fold(self, sealed::Fields::at(columns, row), index);
    }

    fn merge(&mut self, other: Self) {
        Reducer::merge(self, other);
    }
}
