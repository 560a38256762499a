//! The result of a job.

mod fill;
mod join;
mod kept;
mod listing;
mod mask;
mod nearby;
mod owned;
mod report;
pub(crate) mod saved;
mod state;
mod stencils;
mod stored;
mod thinned;
mod tiles;
mod window_planes;
mod zones;

use std::ops::Range;
use std::sync::{Mutex, OnceLock, PoisonError};

pub(crate) use fill::FillWeights;
pub(crate) use join::join_sparse;
pub(crate) use kept::Placement;
pub(crate) use listing::Page;
pub(crate) use mask::{Mask, MaskedTiles};
use ndarray::{ArrayView2, ArrayViewD};
use rayon::prelude::*;
pub use report::{Counts, Decoded, Encoded, GridReport, MemoryUse, Report};
pub(crate) use state::{Folded, State};
pub(crate) use stored::DevicePlanes;
pub use thinned::Thinned;
pub(crate) use tiles::{
    Encoding, HostTiles, RasterOutline, RasterOutput, TILE, TILE_CELLS, Tile, TileSource, TileWriter, Tiling,
};
pub(crate) use window_planes::WindowPlanes;

use crate::geometry::Geometry;
use crate::program::expr::Evaluator;
use crate::program::statistics::Band;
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
    /// For each band, its own array, and that of the vector that begins with it.
    arrays: Vec<[OnceLock<HostBuffer>; 2]>,
    /// The arrays of runs of bands that a GPU has computed, each until it is first asked for.
    from_gpu: Mutex<Vec<(Range<usize>, HostBuffer)>>,
    pub(crate) threads: usize,
}

/// What a name means: one band, or the elements of a vector.
struct NamedBands {
    bands: Range<usize>,
    is_vector: bool,
}

impl Grid {
    pub(crate) fn new(state: State, crs: Option<Crs>, report: Report, threads: usize) -> Self {
        let grid = Self {
            arrays: state.bands().iter().map(|_| Default::default()).collect(),
            from_gpu: Mutex::default(),
            state,
            crs: None,
            report,
            threads,
        };
        Self { crs: crs.filter(|_| grid.is_map() || grid.state.zones().is_some()), ..grid }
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
        if self.state.fetch().is_err() {
            return Vec::new();
        }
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

    /// The name and the length of each vector. Its elements are among the [bands](Self::names), as `NAME_0` onwards.
    pub fn vectors(&self) -> Vec<(&str, usize)> {
        let runs = self.state.bands().chunk_by(|a, b| a.vector == b.vector);
        runs.filter_map(|run| Some((run[0].vector.as_deref()?, run.len()))).collect()
    }

    /// A band of a grid with two axes, indexed `[y, x]`, both ascending.
    pub fn band(&self, name: &str) -> Result<ArrayView2<'_, f64>> {
        if self.bands_named(name)?.is_vector {
            return Err(Error::usage(format!("`{name}` is a vector of bands"))
                .help(format!("use `Grid::array`, or name one element, such as {name}_0")));
        }
        let array = self.array(name)?;
        let axes = array.ndim();
        array.into_dimensionality().map_err(|_| {
            Error::usage(format!("`band` is for two axes, and this grid has {axes}")).help("use `Grid::array`")
        })
    }

    /// A band of a grid with any number of axes, indexed last axis first: `[z, y, x]`.
    ///
    /// A [vector](Self::vectors) has its elements before those axes: `[element, y, x]`.
    pub fn array(&self, name: &str) -> Result<ArrayViewD<'_, f64>> {
        let NamedBands { bands, is_vector } = self.bands_named(name)?;
        let kept = &self.arrays[bands.start][usize::from(is_vector)];
        let values = match kept.get() {
            Some(values) => values,
            None => {
                let values = self.finish(bands.clone(), &Cancel::new())?;
                kept.get_or_init(|| values)
            }
        };
        let elements = is_vector.then_some(bands.len());
        let shape: Vec<_> = elements.into_iter().chain(self.geometry().shape().into_iter().rev()).collect();
        Ok(ArrayViewD::from_shape(shape, values.cast()).expect("a band has a value for each cell"))
    }

    fn bands_named(&self, name: &str) -> Result<NamedBands> {
        let bands = self.state.bands();
        if let Some(band) = bands.iter().position(|band| band.name == name) {
            return Ok(NamedBands { bands: band..band + 1, is_vector: false });
        }
        let is_element = |band: &Band| band.vector.as_deref() == Some(name);
        let first = bands.iter().position(is_element).ok_or_else(|| naming::unknown("band", name, self.names()))?;
        let length = bands[first..].iter().take_while(|band| is_element(band)).count();
        Ok(NamedBands { bands: first..first + length, is_vector: true })
    }

    /// If the planes are on a GPU, has that compute the bands, and brings both to the host for good.
    pub(crate) fn move_to_host(&mut self) -> Result<()> {
        let Some(planes) = &self.state.windows.on_device else { return Ok(()) };
        let mut runs: Vec<Range<usize>> = Vec::new();
        for bands in self.state.bands().chunk_by(|a, b| a.vector.is_some() && a.vector == b.vector) {
            let start = runs.last().map_or(0, |run| run.end);
            runs.push(start..start + bands.len());
        }
        let arrays = planes.download_bands(&self.state, &runs)?;
        self.from_gpu = Mutex::new(runs.into_iter().zip(arrays).collect());
        self.state.fetch()?;
        self.state.windows.on_device = None;
        Ok(())
    }

    fn take_from_gpu(&self, bands: &Range<usize>) -> Option<HostBuffer> {
        let mut arrays = self.from_gpu.lock().unwrap_or_else(PoisonError::into_inner);
        let at = arrays.iter().position(|(run, _)| run == bands)?;
        Some(arrays.swap_remove(at).1)
    }

    /// The values of some bands, one band after another.
    pub(crate) fn finish(&self, bands: Range<usize>, cancel: &Cancel) -> Result<HostBuffer> {
        /// One huge page, so that no two threads fault on the same one.
        const LONGEST_RUN: usize = 1 << 18;
        /// Shorter runs spread a small grid over so many cores' caches that its job's next run is slowed by more than they save.
        const SHORTEST_RUN: usize = 1 << 16;
        /// An array of this many bytes takes less time to make than to ask how much memory is free.
        const SMALL: u64 = 64 << 20;
        if let Some(values) = self.take_from_gpu(&bands) {
            return Ok(values);
        }
        let cell_bytes = bands.len() * size_of::<f64>();
        let expect_room = |room| self.geometry().expect_dense(room, cell_bytes, "an array");
        let is_small = self.geometry().cells() * cell_bytes as f64 <= SMALL as f64;
        let bytes = expect_room(if is_small { SMALL } else { host::available_memory() })?;
        self.state.fetch()?;

        let mut values = HostBuffer::to_overwrite(bytes, &self.state.spares)?;
        let count = bands.len() * self.state.cells();
        let run = count.div_ceil(self.threads).clamp(SHORTEST_RUN, LONGEST_RUN);
        let of_bands = values.cast_mut().chunks_mut(self.state.cells()).zip(bands);
        let runs =
            Mutex::new(of_bands.flat_map(|(out, band)| out.chunks_mut(run).enumerate().map(move |run| (band, run))));
        let next_run = || runs.lock().unwrap_or_else(PoisonError::into_inner).next();
        host::in_threads(vec![(); self.threads.min(count.div_ceil(run))], |()| {
            let mut evaluator = Evaluator::default();
            while let Some((band, (number, out))) = next_run().filter(|_| cancel.check().is_ok()) {
                self.state.read(band, number * run, out, &mut evaluator, cancel);
            }
        })?;
        cancel.check().map(|()| values)
    }
}

impl std::fmt::Debug for Grid {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Grid").field("bands", &self.names()).field("report", &self.report).finish_non_exhaustive()
    }
}
