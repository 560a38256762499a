//! The library's errors as the exceptions of `gridfold.errors`.

use gridfold::ErrorKind;
use pyo3::prelude::*;

pyo3::import_exception!(gridfold.errors, Error);
pyo3::import_exception!(gridfold.errors, UsageError);
pyo3::import_exception!(gridfold.errors, InputError);
pyo3::import_exception!(gridfold.errors, OutputError);
pyo3::import_exception!(gridfold.errors, OutOfMemoryError);
pyo3::import_exception!(gridfold.errors, DeviceError);
pyo3::import_exception!(gridfold.errors, KernelError);

/// Lets `?` take both the library's errors and Python's.
pub struct Raised(PyErr);

pub type Outcome<T> = Result<T, Raised>;

pub fn usage(headline: impl Into<String>) -> gridfold::Error {
    gridfold::Error::new(ErrorKind::Usage, headline)
}

/// The library's text, which may name the command's options. Python's exception names its own in their place.
struct Message(String);

impl pyo3::PyErrArguments for Message {
    fn arguments(self, py: Python<'_>) -> Py<PyAny> {
        let reworded = py.import("gridfold._wording").and_then(|module| module.call_method1("for_python", (&self.0,)));
        reworded.map_or_else(|_| self.0.arguments(py), Bound::unbind)
    }
}

impl From<gridfold::Error> for Raised {
    fn from(error: gridfold::Error) -> Self {
        let text = Message(error.to_string());
        Self(match error.kind() {
            ErrorKind::Usage => UsageError::new_err(text),
            ErrorKind::Input => InputError::new_err(text),
            ErrorKind::Output => OutputError::new_err(text),
            ErrorKind::Memory => OutOfMemoryError::new_err(text),
            ErrorKind::Device => DeviceError::new_err(text),
            ErrorKind::Kernel => KernelError::new_err(text),
            _ => Error::new_err(text),
        })
    }
}

impl From<PyErr> for Raised {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<Raised> for PyErr {
    fn from(Raised(error): Raised) -> Self {
        error
    }
}
