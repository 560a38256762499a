//! Jobs, from the plain dictionaries that the package makes of a user's options.

use std::path::PathBuf;

use gridfold::{Ground, Kernel};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::error::Outcome;
use crate::geometry::Geometry;
use crate::input::Input;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct KernelSpec {
    /// With no source, it is a path.
    name: String,
    source: Option<String>,
    params: Vec<(String, f64)>,
    tables: Vec<(String, Table)>,
}

#[derive(FromPyObject)]
enum Table {
    File(PathBuf),
    Values(Vec<f64>),
}

impl KernelSpec {
    pub fn kernel(self) -> gridfold::Result<Kernel> {
        let kernel = self.source.map_or_else(|| Kernel::open(&self.name), |source| Kernel::new(&self.name, &source))?;
        let kernel = self.params.iter().try_fold(kernel, |kernel, (name, value)| kernel.param(name, *value))?;
        self.tables.into_iter().try_fold(kernel, |kernel, (name, table)| match table {
            Table::File(path) => kernel.table_file(&name, path),
            Table::Values(values) => kernel.table(&name, values),
        })
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct JobSpec {
    cell: Vec<f64>,
    shape: Option<Vec<usize>>,
    bounds: Option<Vec<f64>>,
    origin: Option<Vec<f64>>,
    axes: Option<Vec<String>>,
    stats: Vec<String>,
    filters: Vec<String>,
    radius: Option<f64>,
    fill: usize,
    ground: Option<PathBuf>,
    kernel: Option<KernelSpec>,
    first_index: u64,
    tile: Option<Vec<(usize, usize)>>,
}

impl JobSpec {
    fn job(self) -> gridfold::Result<gridfold::Job> {
        use gridfold::Job;
        let job = self.shape.map_or_else(|| Job::cells(self.cell), Job::shape);
        let job = self.bounds.into_iter().fold(job.fill(self.fill).first_index(self.first_index), Job::bounds);
        let job = self.axes.into_iter().fold(self.origin.into_iter().fold(job, Job::origin), Job::axes);
        let job = self.stats.iter().try_fold(self.radius.into_iter().fold(job, Job::radius), |job, s| job.stat(s))?;
        let job = self.filters.iter().try_fold(job, |job, condition| job.filter(condition))?;
        let job = self.kernel.map(KernelSpec::kernel).transpose()?.into_iter().fold(job, Job::kernel);
        let job = self.ground.map(Ground::open).transpose()?.iter().fold(job, Job::ground);
        job.axis_names()?;
        let ranges = |tile: Vec<(usize, usize)>| Vec::from_iter(tile.into_iter().map(|(start, end)| start..end));
        self.tile.map(ranges).into_iter().try_fold(job, Job::tile)
    }
}

#[pyclass(frozen, module = "gridfold._native")]
pub struct Job(pub gridfold::Job);

#[pymethods]
impl Job {
    #[new]
    fn new(py: Python<'_>, spec: JobSpec) -> Outcome<Self> {
        Ok(Self(py.detach(|| spec.job())?))
    }

    fn axes(&self) -> Outcome<Vec<&str>> {
        Ok(self.0.axis_names()?)
    }

    fn geometry(&self, ranges: Vec<[f64; 2]>) -> Outcome<Geometry> {
        Ok(Geometry(self.0.geometry(&ranges)?))
    }

    fn outline<'py>(&self, py: Python<'py>, input: Input) -> Outcome<Bound<'py, PyDict>> {
        let job = self.0.clone();
        let outline = crate::background::fold(py, input, None, move |points, _| job.outline(points))?;
        let fields = PyDict::new(py);
        fields.set_item("columns", outline.columns)?;
        fields.set_item("bands", outline.bands)?;
        fields.set_item("cell_bytes", outline.cell_bytes)?;
        fields.set_item("merges", outline.merges)?;
        fields.set_item("reads_index", outline.reads_index)?;
        fields.set_item("reach", outline.reach)?;
        Ok(fields)
    }
}
