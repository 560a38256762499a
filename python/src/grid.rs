//! The result of a job.

use std::hash::Hash;
use std::path::PathBuf;
use std::sync::Arc;

use gridfold::{Cancel, Crs, Dtype, Outputs, Session, human};
use numpy::PyArray1;
use numpy::ndarray::ArrayViewMut1;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::background;
use crate::device_arrays::DeviceResult;
use crate::error::Outcome;
use crate::geometry::Geometry;
use crate::pace::{Pace, Workload};
use crate::rasters::RasterOptions;

#[pyclass(frozen, module = "gridfold._native")]
pub struct Grid {
    pub grid: Arc<gridfold::Grid>,
    /// What it was made from, which an output must not replace.
    inputs: Option<Arc<gridfold::Files>>,
    /// The grids of a repeated job share these, so each knows how long its bands will take.
    pace: Arc<Pace>,
    job: u64,
}

/// The memory behind a band's array.
#[pyclass(module = "gridfold._native")]
struct Band(Box<dyn AsMut<[f64]> + Send + Sync>);

impl Grid {
    /// The result of the job with this identity.
    pub fn of_job(grid: gridfold::Grid, inputs: Option<Arc<gridfold::Files>>, pace: Arc<Pace>, job: u64) -> Self {
        Self { grid: grid.into(), inputs, pace, job }
    }

    fn new(grid: gridfold::Grid) -> Self {
        Self::of_job(grid, None, Arc::default(), 0)
    }

    /// Does work whose time grows with the number of cells.
    fn read<T: Send + 'static>(
        &self,
        py: Python<'_>,
        kind: impl Hash,
        work: impl FnOnce(&gridfold::Grid, &Cancel) -> gridfold::Result<T> + Send + 'static,
    ) -> Outcome<T> {
        let grid = self.grid.clone();
        let cells = grid.geometry().axes().iter().map(|axis| axis.cells()).fold(1, usize::saturating_mul);
        let workload = Workload::new((self.job, kind), cells);
        self.pace.timed(Some(workload), |thread| thread.run(py, move |control| work(&grid, &control.cancel)))
    }
}

#[pymethods]
impl Grid {
    #[staticmethod]
    fn merge(py: Python<'_>, grids: Vec<PyRef<'_, Self>>, crs: Option<&str>) -> Outcome<Self> {
        let grids: Vec<_> = grids.iter().map(|each| each.grid.clone()).collect();
        let crs: Option<Crs> = crs.map(str::parse).transpose()?;
        background::run(py, move |_| {
            let merged = match &crs {
                Some(crs) => gridfold::Grid::merge_in(grids, crs),
                None => gridfold::Grid::merge(grids),
            };
            Ok(Self::new(merged?))
        })
    }

    #[staticmethod]
    fn merge_files(py: Python<'_>, paths: Vec<PathBuf>, memory: Option<&str>, crs: Option<&str>) -> Outcome<Self> {
        let session = memory.map(human::parse_bytes).transpose()?.into_iter().fold(Session::cpu(), Session::memory);
        let crs: Option<Crs> = crs.map(str::parse).transpose()?;
        background::run(py, move |control| {
            let merged = match &crs {
                Some(crs) => session.merge_files_in(paths, crs, &control.cancel),
                None => session.merge_files(paths, &control.cancel),
            };
            Ok(Self::new(merged?))
        })
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, bytes: PyBackedBytes) -> Outcome<Self> {
        background::run(py, move |_| Ok(Self::new(gridfold::Grid::from_bytes(&bytes)?)))
    }

    fn to_bytes(&self, py: Python<'_>) -> Outcome<Vec<u8>> {
        let grid = self.grid.clone();
        background::run(py, move |_| grid.to_bytes())
    }

    fn names(&self) -> Vec<&str> {
        self.grid.names()
    }

    fn vectors(&self) -> Vec<(&str, usize)> {
        self.grid.vectors()
    }

    fn geometry(&self) -> Geometry {
        Geometry(self.grid.geometry().clone())
    }

    fn crs(&self) -> Option<String> {
        self.grid.crs().map(Crs::to_text)
    }

    fn attributes(&self) -> Option<String> {
        self.grid.attributes_as_json()
    }

    fn report(&self) -> String {
        crate::reports::json(self.grid.report())
    }

    /// A new array, with the cells in one line.
    fn values<'py>(&self, py: Python<'py>, name: String) -> Outcome<Bound<'py, PyArray1<f64>>> {
        let values = self.read(py, name.clone(), move |grid, cancel| grid.to_values(&name, cancel))?;
        let owner = Bound::new(py, Band(values))?;
        let mut band = owner.borrow_mut();
        let values = ArrayViewMut1::from((*band.0).as_mut());
        // SAFETY: the array keeps `owner` alive, and a `Band` has no method that could touch or move its values.
        Ok(unsafe { PyArray1::borrow_from_array(&values, owner.clone().into_any()) })
    }

    fn to_device(&self, py: Python<'_>, dtype: &str) -> Outcome<DeviceResult> {
        let parsed = dtype.parse::<Dtype>()?;
        self.read(py, (self.grid.is_resident(), dtype), move |grid, _| grid.to_device(parsed).map(DeviceResult))
    }

    fn save(&self, py: Python<'_>, paths: Vec<PathBuf>, options: RasterOptions) -> Outcome<Vec<String>> {
        let grid = self.grid.clone();
        let inputs = self.inputs.clone();
        background::run(py, move |control| {
            let outputs = Outputs::new(paths)?.cancel(&control.cancel);
            inputs.iter().try_for_each(|inputs| outputs.spare(inputs))?;
            options.apply(outputs)?.write(&grid)
        })
    }
}
