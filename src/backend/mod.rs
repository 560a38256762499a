//! The devices that run a pass, behind one trait.
//!
//! A back end plans a pass and makes its *sink*, which is what becomes of the points. Every sink on the CPU gets them
//! from `cpu::HostReader`, and every sink on a GPU from `cuda::DeviceReader`. So each sink has all that those can do.

pub(crate) mod binning;
pub(crate) mod cpu;
pub(crate) mod cuda;
pub(crate) mod sort;
mod spares;
mod spec;

use std::any::Any;
use std::sync::Arc;

pub(crate) use spares::SpareMemory;
pub(crate) use spec::{PassSpec, Planes};

use crate::grid::{DevicePlanes, RasterOutline, TileSource, WindowPlanes};
use crate::plan::{DeviceBudget, PassPlan, Shortfall, Workload};
use crate::program::kernel::PassCounters;
use crate::source::points::{Cloud, Parts, Request, Results, SourceStats};
use crate::util::cancel::Cancel;
use crate::util::error::Result;
use crate::util::host::HostBuffer;
use crate::util::timeline::Timeline;

/// A device, with the memory that it had when the job began.
pub(crate) trait Backend: Any + Send {
    /// `cpu`, or `cuda:N`.
    fn name(&self) -> String;

    /// The kind of device, under which settings are saved: `cpu`, or a GPU's model.
    fn model(&self) -> &str;

    /// On a GPU, how much of the card was in use once its context was open.
    fn context_bytes(&self) -> Option<u64>;

    fn budget(&self) -> &DeviceBudget;

    /// What the sink for this workload would do and take.
    fn plan(&self, workload: Workload<'_>) -> std::result::Result<PassPlan, Shortfall>;

    /// A sink that folds points into empty planes.
    fn fold_sink(&self, spec: Arc<PassSpec>, stats: &SourceStats) -> Result<Box<dyn FoldSink>>;

    /// What writes a row of the program's outputs for each point.
    fn map_sink(&self, spec: Arc<PassSpec>, stats: &SourceStats) -> Result<Box<dyn MapSink>>;
}

/// A map's code and buffers. They serve any number of passes.
pub(crate) trait MapSink: Send {
    /// The sink of one pass. The results must be on the GPU if the plan says that they stay there, and only then.
    fn writing<'a>(&'a mut self, results: &'a Results<'a>) -> Box<dyn Sink + 'a>;

    /// As [`FoldSink::rebind`].
    fn rebind(&mut self, spec: Arc<PassSpec>) -> Result<()>;

    /// As [`FoldSink::host_bytes`].
    fn host_bytes(&self) -> usize {
        0
    }
}

/// What becomes of the points of a pass.
pub(crate) trait Sink {
    /// The columns that it needs, and the size of part that suits it.
    fn request(&self) -> Request;

    /// Takes in all the points of some parts, and accounts for them. The device is idle afterwards.
    fn consume(&mut self, parts: Parts<'_>, scan: &ScanContext<'_>) -> Result<PassCounters>;

    /// What a user should know of how the points so far were taken in.
    fn note(&self) -> Option<String> {
        None
    }
}

/// A sink that keeps planes. It can consume any number of times.
pub(crate) trait FoldSink: Sink + Any + Send {
    /// Makes ready for points from another source. Returns the plan for them, if it is a new one.
    fn prepare_for(&mut self, stats: &SourceStats) -> Result<Option<PassPlan>>;

    /// Whether it failed because more cells were occupied than the planes had room for.
    fn overflowed(&self) -> bool;

    /// A copy of the planes as they are now. The keys of sparse planes may be in any order.
    fn snapshot(&mut self) -> Result<WindowPlanes>;

    /// The planes themselves. The sink then needs a [`clear`](Self::clear) before it is used again.
    fn finish(&mut self) -> Result<WindowPlanes>;

    /// Empties the planes, and forgets any failure.
    fn clear(&mut self) -> Result<()>;

    /// Takes the parameters and tables of a pass that is otherwise its own.
    fn rebind(&mut self, spec: Arc<PassSpec>) -> Result<()>;

    /// Makes its results take their memory from these spares, and give it back to them.
    fn use_spares(&mut self, spares: SpareMemory);

    /// What it holds of the host's ordinary memory between passes.
    fn host_bytes(&self) -> usize {
        0
    }

    /// Like [`snapshot`](Self::snapshot), with a copy that stays on the GPU. `None` if it cannot stay.
    fn snapshot_on_gpu(&mut self) -> Result<Option<Box<dyn DevicePlanes>>> {
        Ok(None)
    }

    /// Computes the bands where the planes are, a few tiles at a time. `None` leaves that to the host.
    fn tiles<'a>(&'a mut self, _raster: &'a RasterOutline) -> Result<Option<Box<dyn TileSource + 'a>>> {
        Ok(None)
    }

    /// The values of the first band, ascending, found where the planes are. `None` leaves that to the host.
    ///
    /// The values must be distinct indexes below `end`.
    fn kept_indexes(&mut self, _end: u64) -> Result<Option<HostBuffer>> {
        Ok(None)
    }
}

/// What a sink is told of the scan that its parts are from.
#[derive(Clone, Copy)]
pub(crate) struct ScanContext<'a> {
    pub stats: &'a SourceStats,
    /// The cloud, if the parts are all of some arrays. A sink may then read those again for itself.
    pub arrays: Option<&'a dyn Cloud>,
    /// The index of the first point of the parts.
    pub first_index: u64,
    /// Whether some parts are gaps, which stand for points that were pruned.
    pub has_gaps: bool,
    /// Is told, from any thread, of each run of points that was read. An error from it stops the pass.
    pub advance: &'a (dyn Fn(u64) -> Result<()> + Sync),
    /// For any long work that a sink does once it has the points.
    pub cancel: Option<&'a Cancel>,
    pub timeline: Option<&'a Timeline>,
}
