//! Jobs and maps, from the plain dictionaries that the package makes of a user's options.

use std::sync::atomic::{AtomicU64, Ordering};

use gridfold::{Kernel, Polygons};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::additions::{AddedColumns, Arguments, Raster};
use crate::error::Outcome;
use crate::geometry::Geometry;
use crate::input::Input;
use crate::polygons;

/// A number that no other job or map has. Those that differ only in their [`Arguments`] share it.
fn new_identity() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct KernelSpec {
    /// With no source, it is a path.
    name: String,
    source: Option<String>,
}

impl KernelSpec {
    fn kernel(self, py: Python<'_>) -> Outcome<Kernel> {
        match self.source {
            Some(source) => Ok(Kernel::new(&gridfold::url::shown(self.name.as_ref()).to_string_lossy(), &source)?),
            None => crate::background::open(py, self.name.as_ref(), Kernel::open),
        }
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
    wrap: Option<Vec<String>>,
    stats: Vec<String>,
    filters: Vec<String>,
    /// Only a job that writes points has a list of them, and it has no cells.
    sets: Option<Vec<(String, String)>>,
    radius: Option<f64>,
    fill: usize,
    first_index: u64,
    resident: Option<bool>,
    tile: Option<Vec<(usize, usize)>>,
}

impl JobSpec {
    /// `like` has the cells, if they are those of a raster, or are zones.
    fn job(self, like: Option<gridfold::Job>) -> gridfold::Result<gridfold::Job> {
        use gridfold::Job;
        let like = if self.sets.is_some() { Some(Job::points()) } else { like };
        let job = like.unwrap_or_else(|| self.shape.map_or_else(|| Job::cells(self.cell), Job::shape));
        let job = self.bounds.into_iter().fold(job.fill(self.fill).first_index(self.first_index), Job::bounds);
        let job = self.axes.into_iter().fold(self.origin.into_iter().fold(job, Job::origin), Job::axes);
        let job = self.wrap.into_iter().fold(job, Job::wrap);
        let job = self.resident.into_iter().fold(job, Job::resident);
        let job = self.stats.iter().try_fold(self.radius.into_iter().fold(job, Job::radius), |job, s| job.stat(s))?;
        let job = self.filters.iter().try_fold(job, |job, condition| job.filter(condition))?;
        if let Some(sets) = self.sets {
            return sets.iter().try_fold(job, |job, (name, expression)| job.set(name, expression));
        }
        job.axis_names()?;
        let ranges = |tile: Vec<(usize, usize)>| Vec::from_iter(tile.into_iter().map(|(start, end)| start..end));
        self.tile.map(ranges).into_iter().try_fold(job, Job::tile)
    }
}

#[pyclass(frozen, module = "gridfold._native")]
pub struct Job {
    pub job: gridfold::Job,
    pub identity: u64,
    kernel: Option<Kernel>,
    clip: Option<Polygons>,
}

#[pymethods]
impl Job {
    #[new]
    fn new(spec: &Bound<'_, PyAny>) -> Outcome<Self> {
        let like = spec.get_item("like")?.extract::<Option<Raster>>()?;
        let like = like.map(|raster| raster.job(spec.py())).transpose()?;
        let zones = polygons::read(spec, "zones")?.map(|zones| gridfold::Job::zones(&zones));
        let clip = polygons::read(spec, "clip")?;
        let job = clip.iter().fold(spec.extract::<JobSpec>()?.job(like.or(zones))?, gridfold::Job::clip);
        let kernel = spec.get_item("kernel")?.extract::<Option<KernelSpec>>()?;
        let kernel = kernel.map(|kernel| kernel.kernel(spec.py())).transpose()?;
        let job = AddedColumns::read(spec)?.add_to(job)?;
        Self { job, identity: new_identity(), kernel, clip }.with_arguments(spec.extract()?)
    }

    fn with_arguments(&self, arguments: Arguments) -> Outcome<Self> {
        let kernel = self.kernel.clone().map(|kernel| arguments.set_params(kernel)).transpose()?;
        let job = kernel.iter().cloned().fold(self.job.clone(), gridfold::Job::kernel);
        Ok(Self { job: arguments.add_tables(job)?, identity: self.identity, kernel, clip: self.clip.clone() })
    }

    fn axes(&self) -> Outcome<Vec<&str>> {
        Ok(self.job.axis_names()?)
    }

    fn kernel_columns(&self) -> Vec<String> {
        self.kernel.iter().flat_map(Kernel::column_names).collect()
    }

    /// The check that jobs on the parts of a cloud leave out, for the ranges of `x` and `y` in the whole cloud.
    fn expect_overlap(&self, ranges: [[f64; 2]; 2], has_crs: bool) -> Outcome<()> {
        Ok(self.clip.iter().try_for_each(|clip| clip.expect_to_overlap(ranges, has_crs))?)
    }

    fn geometry(&self, ranges: Vec<[f64; 2]>) -> Outcome<Geometry> {
        Ok(Geometry(self.job.geometry(&ranges)?))
    }

    fn outline<'py>(&self, py: Python<'py>, input: Input) -> Outcome<Bound<'py, PyDict>> {
        let job = self.job.clone();
        let outline = crate::background::fold(py, input, None, move |points, _| job.outline(points))?;
        let fields = PyDict::new(py);
        fields.set_item("columns", outline.columns)?;
        fields.set_item("bands", outline.bands)?;
        fields.set_item("vectors", outline.vectors)?;
        fields.set_item("sees_every_point", outline.sees_every_point)?;
        fields.set_item("cell_bytes", outline.cell_bytes)?;
        fields.set_item("merges", outline.merges)?;
        fields.set_item("reads_index", outline.reads_index)?;
        fields.set_item("reach", outline.reach)?;
        fields.set_item("distance", outline.distance)?;
        Ok(fields)
    }
}

#[derive(FromPyObject)]
enum Rule {
    Expression(String),
    Expressions(Vec<String>),
    Kernel(KernelSpec),
}

#[pyclass(frozen, module = "gridfold._native")]
pub struct Map {
    pub map: gridfold::Map,
    pub identity: u64,
    /// A map is made from its kernel, so other parameters need the added columns again.
    kernel: Option<(Kernel, AddedColumns)>,
}

#[pymethods]
impl Map {
    #[new]
    fn new(spec: &Bound<'_, PyAny>) -> Outcome<Self> {
        let (map, kernel) = match spec.get_item("rule")?.extract()? {
            Rule::Expression(expression) => (gridfold::Map::expression(&expression)?, None),
            Rule::Expressions(expressions) => (gridfold::Map::expressions(expressions)?, None),
            Rule::Kernel(kernel) => {
                let kernel = kernel.kernel(spec.py())?;
                (gridfold::Map::kernel(kernel.clone())?, Some(kernel))
            }
        };
        let added = AddedColumns::read(spec)?;
        let map = added.add_to(map)?;
        let kernel = kernel.map(|kernel| (kernel, added));
        Self { map, identity: new_identity(), kernel }.with_arguments(spec.extract()?)
    }

    fn with_arguments(&self, arguments: Arguments) -> Outcome<Self> {
        let map = match &self.kernel {
            Some((kernel, added)) => added.add_to(gridfold::Map::kernel(arguments.set_params(kernel.clone())?)?)?,
            None => self.map.clone(),
        };
        Ok(Self { map: arguments.add_tables(map)?, identity: self.identity, kernel: self.kernel.clone() })
    }

    fn kernel_columns(&self) -> Vec<String> {
        self.kernel.iter().flat_map(|(kernel, _)| kernel.column_names()).collect()
    }
}
