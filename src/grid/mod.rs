//! The result of a job.

mod fill;
mod join;
mod kept;
mod listing;
mod nearby;
mod owned;
mod report;
pub(crate) mod saved;
mod state;
mod thinned;
mod tiles;
mod window_planes;

use std::sync::OnceLock;

pub(crate) use fill::FillWeights;
pub(crate) use join::join_sparse;
pub(crate) use kept::Placement;
pub(crate) use listing::Page;
use ndarray::{ArrayView2, ArrayViewD};
use rayon::prelude::*;
pub use report::{Counts, Decoded, GridReport, MemoryUse, Report};
pub(crate) use state::State;
pub use thinned::Thinned;
pub(crate) use tiles::{
    Encoding, HostTiles, RasterOutline, RasterOutput, TILE, TILE_CELLS, Tile, TileSource, TileWriter, Tiling,
};
pub(crate) use window_planes::WindowPlanes;

use crate::geometry::Geometry;
use crate::program::expr::Evaluator;
use crate::source::crs::Crs;
use crate::util::cancel::Cancel;
use crate::util::error::{Error, Result};
use crate::util::host::{self, HostBuffer};
use crate::util::naming;

/// Named bands over one geometry, with the account of the run that made them.
///
/// A grid holds the folded state. A band becomes an array, of 8 bytes a cell, when it is first asked for; saving to a
/// file makes no such array.
pub struct Grid {
    pub(crate) state: State,
    crs: Option<Crs>,
    pub(crate) report: Report,
    arrays: Vec<OnceLock<HostBuffer>>,
    pub(crate) threads: usize,
}

impl Grid {
    pub(crate) fn new(state: State, crs: Option<Crs>, report: Report, threads: usize) -> Self {
        let grid =
            Self { arrays: state.bands().iter().map(|_| OnceLock::new()).collect(), state, crs: None, report, threads };
        Self { crs: crs.filter(|_| grid.is_map()), ..grid }
    }

    /// The same statistics over other planes of the whole grid.
    pub(crate) fn with_planes(&self, planes: WindowPlanes, points: Counts) -> Result<Self> {
        let State { statistics, fill, .. } = &self.state;
        let mut state = State::new(vec![planes], statistics.clone(), self.geometry().clone(), &[], *fill)?;
        state.placement = self.state.placement.clone();
        Ok(Self::new(state, self.crs.clone(), Report { points, ..self.report.clone() }, self.threads))
    }

    /// Whether the first two axes are `x` and `y`.
    pub(crate) fn is_map(&self) -> bool {
        self.geometry().is_map()
    }

    pub(crate) fn raster_outline(&self) -> RasterOutline {
        self.state.raster_outline(self.crs.clone(), self.threads)
    }

    /// The bands that are NaN in every cell, though some cells have points.
    pub(crate) fn empty_bands(&self, cancel: &Cancel) -> Vec<&str> {
        use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
        let names = self.names();
        let has_value = Vec::from_iter(names.iter().map(|_| AtomicBool::new(self.report.points.used == 0)));
        let all_have_one = |evaluator: &mut Evaluator, page| {
            for (values, found) in self.state.page(page, names.len(), evaluator, cancel).values.iter().zip(&has_value) {
                found.fetch_or(values.iter().any(|value| !value.is_nan()), Relaxed);
            }
            has_value.iter().all(|found| found.load(Relaxed)) || cancel.check().is_err()
        };
        let pages = (0..self.state.pages(cancel).unwrap_or(0)).into_par_iter();
        host::with_threads(self.threads, || pages.map_init(Evaluator::default, all_have_one).any(|all| all));
        if cancel.check().is_err() {
            return Vec::new();
        }
        names.into_iter().zip(has_value).filter_map(|(name, found)| (!found.into_inner()).then_some(name)).collect()
    }

    /// Where the cells are.
    pub fn geometry(&self) -> &Geometry {
        self.state.geometry()
    }

    /// The coordinate reference system of `x` and `y`, if the input had one and those are the axes.
    pub fn crs(&self) -> Option<&Crs> {
        self.crs.as_ref()
    }

    /// What became of the points, and what the run took.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// The bands' names, in the order of their statistics.
    pub fn names(&self) -> Vec<&str> {
        self.state.bands().iter().map(|band| band.name.as_str()).collect()
    }

    /// A band of a grid with two axes, indexed `[y, x]`, both ascending.
    pub fn band(&self, name: &str) -> Result<ArrayView2<'_, f64>> {
        let array = self.array(name)?;
        let axes = array.ndim();
        array.into_dimensionality().map_err(|_| {
            Error::usage(format!("`band` is for two axes, and this grid has {axes}")).help("use `Grid::array`")
        })
    }

    /// A band of a grid with any number of axes, indexed last axis first: `[z, y, x]`.
    pub fn array(&self, name: &str) -> Result<ArrayViewD<'_, f64>> {
        let band = self.band_number(name)?;
        let values = match self.arrays[band].get() {
            Some(values) => values,
            None => {
                let values = self.finish(band, &Cancel::new())?;
                self.arrays[band].get_or_init(|| values)
            }
        };
        let shape: Vec<_> = self.geometry().shape().into_iter().rev().collect();
        Ok(ArrayViewD::from_shape(shape, values.cast()).expect("a band has a value for each cell"))
    }

    fn band_number(&self, name: &str) -> Result<usize> {
        let band = self.names().iter().position(|other| *other == name);
        band.ok_or_else(|| naming::unknown("band", name, self.names()))
    }

    fn finish(&self, band: usize, cancel: &Cancel) -> Result<HostBuffer> {
        /// One huge page, so that no two threads fault on the same one.
        const RUN: usize = 1 << 18;
        let bytes = self.geometry().expect_dense(host::available_memory(), size_of::<f64>(), "an array")?;
        let mut values = HostBuffer::zeroed(bytes)?;
        let runs = values.cast_mut().par_chunks_mut(RUN).enumerate();
        host::with_threads(self.threads, || {
            runs.try_for_each_init(Evaluator::default, |evaluator, (run, out)| {
                self.state.read(band, run * RUN, out, evaluator, cancel);
                cancel.check()
            })
        })?;
        Ok(values)
    }
}

impl std::fmt::Debug for Grid {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Grid").field("bands", &self.names()).field("report", &self.report).finish_non_exhaustive()
    }
}
