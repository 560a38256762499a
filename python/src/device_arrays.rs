//! Arrays on a GPU: other libraries' as columns, and ours as results.

use gridfold::{DeviceColumn, Dtype};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::dlpack;
use crate::error::{Outcome, usage};
use crate::strides::Runs;

/// The fields of `gridfold._gpu_arrays.GpuArray`, in order.
#[derive(FromPyObject)]
pub struct Foreign(u64, Vec<usize>, Vec<isize>, String, Option<usize>, usize, Py<PyAny>);

impl Foreign {
    pub fn dtype(&self) -> &str {
        &self.3
    }

    /// `guard` is dropped when nothing can read the array any more.
    pub fn column(self, name: &str, guard: impl Send + Sync + 'static) -> gridfold::Result<DeviceColumn<'static>> {
        let Self(address, shape, strides, dtype, ordinal, stream, owner) = self;
        let dtype = dtype.parse::<Dtype>()?;
        let Runs { run, outer } = Runs::new(&shape, &strides, dtype.size());
        if !outer.is_empty() {
            return Err(usage(format!("the column `{name}` is on a GPU, and no one stride steps through its values"))
                .because(format!("it has the shape {shape:?}, and strides of {strides:?} bytes"))
                .help("make it contiguous"));
        }
        // SAFETY: the array's own library has described it so, and `owner` keeps it allocated.
        let column =
            unsafe { DeviceColumn::new(address, dtype, run.len, run.stride, ordinal, Some(stream), (owner, guard)) };
        column.map_err(|error| error.because(format!("it is the column `{name}`")))
    }
}

#[pyclass(frozen, module = "gridfold._native")]
pub struct DeviceResult(pub gridfold::DeviceArray);

#[pymethods]
impl DeviceResult {
    /// Its address, type and shape.
    fn layout(&self) -> (u64, String, &[usize]) {
        (self.0.address(), self.0.dtype().to_string(), self.0.shape())
    }

    #[getter]
    fn ordinal(&self) -> usize {
        self.0.ordinal()
    }

    #[getter]
    fn stream(&self) -> usize {
        self.0.stream()
    }

    fn hand_to(&self, stream: usize) -> Outcome<()> {
        // SAFETY: the package passes a default stream, or one that its owner has just named as about to be used.
        Ok(unsafe { self.0.hand_to(stream) }?)
    }

    fn dlpack<'py>(&self, py: Python<'py>, view: dlpack::View, versioned: bool) -> PyResult<Bound<'py, PyCapsule>> {
        dlpack::capsule(py, Box::new(self.0.clone()), self.0.ordinal(), view, versioned)
    }
}
