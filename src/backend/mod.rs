//! The devices that run a pass, behind one trait.
//!
//! A back end plans a pass and makes its *sink*, which is what becomes of the points. Every sink on the CPU gets them
//! from `cpu::HostReader`, and every sink on a GPU from `cuda::DeviceReader`. So each sink has all that those can do.

pub(crate) mod binning;
pub(crate) mod cpu;
pub(crate) mod cuda;
pub(crate) mod sort;
mod spec;

use std::sync::Arc;

pub(crate) use spec::{PassSpec, Planes};

use crate::grid::{RasterOutline, TileSource, WindowPlanes};
use crate::plan::{DeviceBudget, PassPlan, Shortfall, Workload};
use crate::program::kernel::PassCounters;
use crate::source::points::{Parts, Request, Results, SourceStats};
use crate::util::error::Result;
use crate::util::host::HostBuffer;
use crate::util::timeline::Timeline;

/// A device, with the memory that it had when the job began.
pub(crate) trait Backend: Send {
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

    /// A sink that writes the program's one output for each point.
    fn map_sink<'a>(
        &self,
        spec: Arc<PassSpec>,
        stats: &SourceStats,
        results: &'a Results<'a>,
    ) -> Result<Box<dyn Sink + 'a>>;
}

/// What becomes of the points of a pass.
pub(crate) trait Sink {
    /// The columns that it needs, and the size of part that suits it.
    fn request(&self) -> Request;

    /// Takes in all the points of some parts, and accounts for them. The device is idle afterwards.
    fn consume(&mut self, parts: Parts<'_>, scan: &ScanContext<'_>) -> Result<PassCounters>;
}

/// A sink that keeps planes. It can consume any number of times.
pub(crate) trait FoldSink: Sink + Send {
    /// Makes ready for points from another source. Returns the plan for them, if it is a new one.
    fn prepare_for(&mut self, stats: &SourceStats) -> Result<Option<PassPlan>>;

    /// Whether it failed because more cells were occupied than the planes had room for.
    fn overflowed(&self) -> bool;

    /// A copy of the planes as they are now. The keys of sparse planes may be in any order.
    fn snapshot(&mut self) -> Result<WindowPlanes>;

    fn finish(self: Box<Self>) -> Result<WindowPlanes>;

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
    /// The index of the first point of the parts.
    pub first_index: u64,
    /// Whether some parts are gaps, which stand for points that were pruned.
    pub has_gaps: bool,
    /// Is told, from any thread, of each run of points that was read. An error from it stops the pass.
    pub advance: &'a (dyn Fn(u64) -> Result<()> + Sync),
    pub timeline: Option<&'a Timeline>,
}
