//! The jobs that a session keeps, so that one which is repeated on other arrays plans, compiles and allocates nothing.
//!
//! A job is recognised by its options and by its columns' names, types and places. Its kernel's parameters, its tables
//! and the number of its points may change. Only jobs on arrays are kept: beside reading files, a plan costs nothing.

use std::sync::Arc;

use super::map::KeptMap;
use super::reuse::KeptGrid;
use super::settings::Settings;
use super::{Devices, JobSpec, Scan};
use crate::plan::{Allocation, DeviceBudget, MemoryBudget, Place};
use crate::program::kernel::{Derivations, Kernel};
use crate::source::crs::Crs;
use crate::source::points::{Column, GpuColumn};
use crate::source::polygons::Polygons;

/// A loop may run a few jobs in turn on each of its frames.
const MOST_JOBS: usize = 4;
/// Together they may hold one part in this many of the memory that is free.
const SHARE_OF_FREE: u64 = 8;

/// What a job's plan depends on, besides its options.
pub(super) struct Inputs {
    settings: Settings,
    schema: Vec<Column>,
    crs: Option<Crs>,
    on_gpu: Arc<[GpuColumn]>,
    pub points: u64,
    /// The most points that a plan for these inputs is right for.
    most_points: u64,
}

impl Inputs {
    /// `None` unless the scan is of whole arrays.
    pub(super) fn of(devices: &Devices, scan: &Scan<'_>) -> Option<Self> {
        let stats = scan.stats();
        let points = stats.size.exactly().filter(|_| stats.is_arrays)?;
        let settings = devices.settings.clone();
        Some(Self {
            settings,
            schema: scan.source.schema(),
            crs: stats.crs,
            on_gpu: stats.on_gpu,
            points,
            most_points: points,
        })
    }

    /// The same, for a plan that is right for this many points too.
    pub(super) fn up_to(most_points: u64, inputs: Self) -> Self {
        Self { most_points, ..inputs }
    }

    fn are_like(&self, other: &Self) -> bool {
        let Self { settings, schema, crs, on_gpu, points: _, most_points: _ } = self;
        (settings, schema, crs, on_gpu) == (&other.settings, &other.schema, &other.crs, &other.on_gpu)
    }

    /// Whether a plan for these inputs suits this many points.
    fn serve(&self, points: u64) -> bool {
        /// A plan for this many points is small enough to serve any fewer.
        const FEW: u64 = 1 << 20;
        points <= self.most_points && (self.points <= FEW || points >= self.points / 4)
    }
}

pub(super) enum KeptWork {
    Grid(Box<KeptGrid>),
    Map(Box<KeptMap>),
}

pub(super) struct KeptJob {
    /// Those that its plan was made for.
    pub inputs: Inputs,
    pub share: Share,
    pub work: KeptWork,
}

/// How much of the memory that kept jobs may hold one of them takes, from 0 to 1.
#[derive(Clone, Copy)]
pub(super) struct Share(f64);

impl Share {
    /// For a plan's buffers with these many spare bytes. `None` if that is too much to keep.
    pub(super) fn of(budget: &DeviceBudget, buffers: &[Allocation], on_host: usize, on_device: usize) -> Option<Self> {
        let spares = [Allocation::new("", Place::Host, 1, on_host), Allocation::new("", Place::Device, 1, on_device)];
        let rows = [buffers, &spares].concat();
        let share_of = |budget: MemoryBudget| {
            let allowed = MemoryBudget { free: budget.free / SHARE_OF_FREE, ..budget };
            allowed.left_by(&rows).ok().map(|left| 1.0 - left as f64 / allowed.bytes().max(1) as f64)
        };
        Some(Self(share_of(budget.host)?.max(budget.gpu.map_or(Some(0.0), share_of)?)))
    }
}

/// The latest is last.
#[derive(Default)]
pub(super) struct KeptJobs(Vec<KeptJob>);

impl KeptJobs {
    /// Takes out the job that is `wanted`, if its plan serves these inputs. If it does not, the job is freed.
    pub(super) fn take(&mut self, inputs: &Inputs, wanted: impl Fn(&KeptWork) -> bool) -> Option<KeptJob> {
        let at = self.0.iter().rposition(|kept| wanted(&kept.work) && kept.inputs.are_like(inputs))?;
        Some(self.0.remove(at)).filter(|kept| kept.inputs.serve(inputs.points))
    }

    /// Keeps a job, and frees the oldest ones if they are then too many or too large.
    pub(super) fn keep(&mut self, job: KeptJob) {
        self.0.push(job);
        while self.0.len() > MOST_JOBS || self.0.iter().map(|kept| kept.share.0).sum::<f64>() > 1.0 {
            self.0.remove(0);
        }
    }

    pub(super) fn clear(&mut self) {
        self.0.clear();
    }

    /// What they hold on the host. A GPU's context lists the rest.
    pub(super) fn held(&self) -> impl Iterator<Item = Allocation> {
        self.0.iter().flat_map(|kept| match &kept.work {
            KeptWork::Grid(grid) => grid.held(),
            KeptWork::Map(map) => map.held(),
        })
    }
}

impl JobSpec {
    /// Whether it asks the same as another, but perhaps with other numbers.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let Self {
            cells,
            statistics,
            filters,
            sets,
            kernel,
            derived,
            radius,
            fill,
            resident,
            // Every job has the same.
            functions: _,
            // These are read anew for each run.
            first_index: _,
            monitor: _,
            // A job that has any of these is not kept.
            checkpoint: _,
            checkpoint_every: _,
            grid_checks: _,
        } = self;
        (cells, statistics, filters, sets) == (&other.cells, &other.statistics, &other.filters, &other.sets)
            && (radius, fill, resident) == (&other.radius, &other.fill, &other.resident)
            && are_alike((kernel.as_ref(), derived), (other.kernel.as_ref(), &other.derived))
    }

    pub(super) fn can_be_kept(&self) -> bool {
        self.checkpoint.is_none() && self.grid_checks.is_empty()
    }
}

/// A job's kernel and its derived columns, which hold all the numbers that may change between runs.
pub(super) type Numbers<'a> = (Option<&'a Kernel>, &'a Derivations);

/// Whether they are the same but for the values of parameters and tables.
pub(super) fn are_alike((kernel, derived): Numbers<'_>, (other_kernel, other): Numbers<'_>) -> bool {
    let Derivations { ground, lookups, expressions, tables, cells_from, clip, zones } = derived;
    let are_one = |own: &Option<Polygons>, other: &Option<Polygons>| match (own, other) {
        (Some(own), Some(other)) => own.is(other),
        (own, other) => own.is_none() && other.is_none(),
    };
    let kernels_are_alike = match (kernel, other_kernel) {
        (Some(kernel), Some(other)) => kernel.has_source_of(other),
        (kernel, other) => kernel.is_none() && other.is_none(),
    };
    kernels_are_alike
        && *cells_from == other.cells_from
        && *expressions == other.expressions
        && are_one(clip, &other.clip)
        && are_one(zones, &other.zones)
        && ground.as_ref().map(Arc::as_ptr) == other.ground.as_ref().map(Arc::as_ptr)
        && lookups.iter().map(Arc::as_ptr).eq(other.lookups.iter().map(Arc::as_ptr))
        && tables.iter().map(|(name, _)| name).eq(other.tables.iter().map(|(name, _)| name))
}

/// Whether the second of two that are alike may have other values. A table's owner may have changed it where it lies.
pub(super) fn may_differ((kernel, derived): Numbers<'_>, (other_kernel, _): Numbers<'_>) -> bool {
    let params = |kernel: &Kernel| Vec::from_iter(kernel.declared.params.iter().map(|(_, value)| value.to_bits()));
    let has_tables = !derived.tables.is_empty() || kernel.is_some_and(|kernel| !kernel.tables.is_empty());
    has_tables || kernel.map(params) != other_kernel.map(params)
}
