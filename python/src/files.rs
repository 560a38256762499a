//! Files of points.

use std::collections::BTreeMap;
use std::sync::Arc;

use gridfold::{Crs, ReadOptions, Session};
use pyo3::prelude::*;

use crate::background;
use crate::error::Outcome;

#[pyclass(frozen, module = "gridfold._native")]
pub struct Files(pub Arc<gridfold::Files>);

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Reading {
    crs: Option<String>,
    columns: Vec<String>,
    decimal_comma: Option<bool>,
    raw: Option<String>,
    skip_bad: bool,
    read_all: bool,
}

impl Reading {
    pub fn options(self) -> gridfold::Result<ReadOptions> {
        let options = ReadOptions::new().columns(self.columns).skip_bad(self.skip_bad).read_all(self.read_all);
        let options = self.decimal_comma.into_iter().fold(options, ReadOptions::decimal_comma);
        let options = self.raw.map(|raw| raw.parse()).transpose()?.into_iter().fold(options, ReadOptions::raw);
        Ok(self.crs.map(|crs| crs.parse()).transpose()?.into_iter().fold(options, ReadOptions::crs))
    }
}

impl Files {
    /// Asks on a thread of its own, since a list of remote tiles may have to fetch a header to answer.
    fn ask<T: Send + 'static>(
        &self,
        py: Python<'_>,
        ask: impl FnOnce(&gridfold::Files) -> T + Send + 'static,
    ) -> Outcome<T> {
        let files = self.0.clone();
        background::run(py, move |_| Ok(ask(&files)))
    }
}

#[pymethods]
impl Files {
    fn columns(&self, py: Python<'_>) -> Outcome<Vec<(String, String)>> {
        let value_type =
            |column: &gridfold::Column| if column.is_scaled() { gridfold::Dtype::F64 } else { column.dtype() };
        let describe = move |column: &gridfold::Column| (column.name().to_owned(), value_type(column).to_string());
        self.ask(py, move |files| files.columns().iter().map(describe).collect())
    }

    fn crs(&self, py: Python<'_>) -> Outcome<Option<String>> {
        self.ask(py, |files| files.crs().map(Crs::to_text))
    }

    fn range(&self, column: &str) -> Option<(f64, f64)> {
        self.0.range(column).map(Into::into)
    }

    /// The counts by class, and by return number.
    fn count_classes(&self, py: Python<'_>) -> Outcome<[BTreeMap<Option<u8>, u64>; 2]> {
        let files = self.0.clone();
        let counts = background::run(py, move |control| Session::auto().count_classes(&*files, &control.cancel))?;
        Ok([counts.classes, counts.returns])
    }

    fn inputs(&self) -> Vec<(std::ffi::OsString, Option<u64>)> {
        self.0.inputs().into_iter().map(|input| (input.path.into(), input.points)).collect()
    }

    /// The names by which another process can open the inputs. Those of URLs may hold secrets.
    fn addresses(&self) -> Vec<std::ffi::OsString> {
        self.0.addresses().into_iter().map(Into::into).collect()
    }
}
