//! The result of a job.

use std::path::PathBuf;
use std::sync::Arc;

use gridfold::{Crs, Outputs, Session, human};
use numpy::PyArray1;
use numpy::ndarray::ArrayViewMut1;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::background;
use crate::error::Outcome;
use crate::geometry::Geometry;

#[pyclass(frozen, module = "gridfold._native")]
pub struct Grid {
    grid: Arc<gridfold::Grid>,
    /// What it was made from, which an output must not replace.
    inputs: Option<Arc<gridfold::Files>>,
}

/// The memory behind a band's array.
#[pyclass(module = "gridfold._native")]
struct Band(Box<dyn AsMut<[f64]> + Send + Sync>);

impl Grid {
    pub fn new(grid: gridfold::Grid, inputs: Option<Arc<gridfold::Files>>) -> Self {
        Self { grid: grid.into(), inputs }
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
            Ok(Self::new(merged?, None))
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
            Ok(Self::new(merged?, None))
        })
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, bytes: PyBackedBytes) -> Outcome<Self> {
        background::run(py, move |_| Ok(Self::new(gridfold::Grid::from_bytes(&bytes)?, None)))
    }

    fn to_bytes(&self, py: Python<'_>) -> Outcome<Vec<u8>> {
        let grid = self.grid.clone();
        background::run(py, move |_| grid.to_bytes())
    }

    fn names(&self) -> Vec<&str> {
        self.grid.names()
    }

    fn geometry(&self) -> Geometry {
        Geometry(self.grid.geometry().clone())
    }

    fn crs(&self) -> Option<String> {
        self.grid.crs().map(Crs::to_text)
    }

    fn report(&self) -> String {
        crate::reports::json(self.grid.report())
    }

    /// A new array, with the cells in one line.
    fn values<'py>(&self, py: Python<'py>, name: String) -> Outcome<Bound<'py, PyArray1<f64>>> {
        let grid = self.grid.clone();
        let owner = Bound::new(py, Band(background::run(py, move |control| grid.to_values(&name, &control.cancel))?))?;
        let mut band = owner.borrow_mut();
        let values = ArrayViewMut1::from((*band.0).as_mut());
        // SAFETY: the array keeps `owner` alive, and a `Band` has no method that could touch or move its values.
        Ok(unsafe { PyArray1::borrow_from_array(&values, owner.clone().into_any()) })
    }

    fn save(&self, py: Python<'_>, paths: Vec<PathBuf>, dtype: Option<String>) -> Outcome<Vec<String>> {
        let grid = self.grid.clone();
        let inputs = self.inputs.clone();
        background::run(py, move |control| {
            let outputs = Outputs::new(paths)?.cancel(&control.cancel);
            inputs.iter().try_for_each(|inputs| outputs.spare(inputs))?;
            dtype.map(|dtype| dtype.parse()).transpose()?.into_iter().fold(outputs, Outputs::dtype).write(&grid)
        })
    }
}
