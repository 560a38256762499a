//! Where the cells are.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

#[pyclass(frozen, module = "gridfold._native")]
pub struct Geometry(pub gridfold::Geometry);

#[pymethods]
impl Geometry {
    /// Each axis's name, cells and cell size.
    fn axes(&self) -> Vec<(&str, usize, f64)> {
        self.0.axes().iter().map(|axis| (axis.name(), axis.cells(), axis.cell())).collect()
    }

    fn edge(&self, axis: usize, index: usize) -> f64 {
        self.0.axes()[axis].edge(index)
    }

    fn centres<'py>(&self, py: Python<'py>, axis: usize) -> Bound<'py, PyArray1<f64>> {
        self.0.axes()[axis].centres().into_pyarray(py)
    }
}
