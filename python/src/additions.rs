//! What jobs, maps and loops over segments all take: columns that are computed or looked up, and tables.

use std::path::PathBuf;

use gridfold::{Crs, Ground, Kernel, Lookup, Table};
use numpy::PyReadonlyArrayDyn;
use pyo3::prelude::*;

use crate::arrays::Lent;
use crate::background::{self, here};
use crate::error::Outcome;
use crate::grid::Grid;

/// A `Job`, a `Map` or a `Segmentation`, which have these methods alike.
pub trait Extend: Sized {
    fn derive(self, name: &str, expression: &str) -> gridfold::Result<Self>;
    fn lookup(self, lookup: &Lookup) -> Self;
    fn ground(self, ground: &Ground) -> Self;
    fn table(self, name: &str, table: Table) -> Self;
}

macro_rules! extend {
    ($($kind:ty),*) => {$(
        impl Extend for $kind {
            fn derive(self, name: &str, expression: &str) -> gridfold::Result<Self> {
                self.derive(name, expression)
            }

            fn lookup(self, lookup: &Lookup) -> Self {
                self.lookup(lookup)
            }

            fn ground(self, ground: &Ground) -> Self {
                self.ground(ground)
            }

            fn table(self, name: &str, table: Table) -> Self {
                self.table(name, table)
            }
        }
    )*};
}
extend!(gridfold::Job, gridfold::Map, gridfold::Segmentation);

#[derive(FromPyObject)]
pub enum Raster<'py> {
    Path(PathBuf),
    Grid {
        #[pyo3(attribute("_native"))]
        native: Bound<'py, Grid>,
    },
    /// `gridfold._rasters.Raster`.
    Array {
        bands: Vec<String>,
        values: PyReadonlyArrayDyn<'py, f64>,
        axes: Vec<String>,
        corner: Vec<f64>,
        cell: Vec<f64>,
        crs: Option<String>,
    },
}

impl Raster<'_> {
    fn lookup(&self, py: Python<'_>) -> Outcome<Lookup> {
        match self {
            Self::Path(path) => background::open(py, path, Lookup::open),
            Self::Grid { native } => {
                let grid = &native.get().grid;
                here(py, || Lookup::from_grid(grid))
            }
            Self::Array { bands, values, axes, corner, cell, crs } => {
                let bands = Vec::from_iter(bands.iter().map(String::as_str));
                let axes = Vec::from_iter(axes.iter().map(String::as_str));
                let crs: Option<Crs> = crs.as_deref().map(str::parse).transpose()?;
                let values = values.as_array();
                here(py, || Lookup::from_array(&bands, values, &axes, corner, cell, crs.as_ref()))
            }
        }
    }

    /// A job with the raster's cells.
    pub fn job(&self, py: Python<'_>) -> Outcome<gridfold::Job> {
        match self {
            Self::Grid { native } => Ok(gridfold::Job::like_grid(&native.get().grid)),
            _ => Ok(gridfold::Job::like(&self.lookup(py)?)),
        }
    }

    fn ground(&self, py: Python<'_>) -> Outcome<Ground> {
        match self {
            Self::Path(path) => background::open(py, path, Ground::open),
            Self::Grid { native } => {
                let grid = &native.get().grid;
                here(py, || Ground::from_grid(grid))
            }
            Self::Array { .. } => Ok(Ground::from_lookup(&self.lookup(py)?)?),
        }
    }
}

/// The columns that are added to the points.
#[derive(Clone)]
pub struct AddedColumns {
    ground: Option<Ground>,
    lookups: Vec<Lookup>,
    derived: Vec<(String, String)>,
}

impl AddedColumns {
    /// Opens the rasters that a spec names.
    pub fn read(spec: &Bound<'_, PyAny>) -> Outcome<Self> {
        let py = spec.py();
        let ground: Option<Raster> = spec.get_item("ground")?.extract()?;
        let lookups: Vec<Raster> = spec.get_item("lookup")?.extract()?;
        Ok(Self {
            ground: ground.map(|raster| raster.ground(py)).transpose()?,
            lookups: lookups.iter().map(|raster| raster.lookup(py)).collect::<Outcome<_>>()?,
            derived: spec.get_item("derive")?.extract()?,
        })
    }

    pub fn add_to<J: Extend>(&self, job: J) -> gridfold::Result<J> {
        let job = self.ground.iter().fold(job, J::ground);
        let job = self.lookups.iter().fold(job, J::lookup);
        self.derived.iter().try_fold(job, |job, (name, expression)| job.derive(name, expression))
    }
}

#[derive(FromPyObject)]
enum TableSpec {
    Array(Lent<f64>),
    File(PathBuf),
}

/// The numbers that may change from one run of a job to the next.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Arguments {
    params: Vec<(String, f64)>,
    tables: Vec<(String, TableSpec)>,
}

impl Arguments {
    pub fn set_params(&self, kernel: Kernel) -> gridfold::Result<Kernel> {
        self.params.iter().try_fold(kernel, |kernel, (name, value)| kernel.param(name, *value))
    }

    pub fn add_tables<J: Extend>(self, job: J) -> Outcome<J> {
        self.tables.into_iter().try_fold(job, |job, (name, table)| {
            let table = match table {
                TableSpec::File(path) => {
                    Python::attach(|py| background::open(py, &path, |path| Ok(Table::open(path))))?
                }
                TableSpec::Array(array) => {
                    let shape = array.shape.clone();
                    Table::new(array).with_shape(shape)
                }
            };
            Ok(job.table(&name, table.map_err(|error| error.because(format!("it is the table `{name}`")))?))
        })
    }
}
