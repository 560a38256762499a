//! What a back end is asked to do with each point of one pass.

use std::ops::Range;
use std::sync::Arc;

use crate::geometry::{AxisBinner, AxisRange, Geometry, Window, padded};
use crate::grid::WindowPlanes;
use crate::plan::{Extent, Workload};
use crate::program::kernel::{Interpolation, Op, Program};
use crate::source::points::SourceStats;
use crate::util::error::Result;
use crate::util::host::HostBuffer;

/// A program's planes on the host, each with its operation.
pub(crate) type Planes = Vec<(Op, HostBuffer)>;

#[derive(Clone)]
pub(crate) struct PassSpec {
    pub program: Program,
    pub extent: Extent,
    /// One for each axis, or none if the pass has no cells.
    pub binners: Vec<AxisBinner>,
    /// Whether the counters must hold the points' range.
    pub track_range: bool,
}

impl PassSpec {
    /// A pass over some of a grid's cells.
    pub(crate) fn new(program: &Program, geometry: &Geometry, extent: Extent, track_range: bool) -> Result<Arc<Self>> {
        let axes = geometry.axes().iter().zip(program.axis_columns()).zip(&extent.axes);
        let binners =
            axes.map(|((axis, column), range)| AxisBinner::new(axis, column, range)).collect::<Result<_>>()?;
        Ok(Arc::new(Self { program: program.clone(), extent, binners, track_range }))
    }

    /// A pass that has no cells. If the program has axes, it finds the points' range along them.
    pub(crate) fn without_cells(program: Program) -> Arc<Self> {
        Arc::new(Self { program, extent: Extent::default(), binners: Vec::new(), track_range: true })
    }

    pub(crate) fn workload<'a>(&'a self, stats: &'a SourceStats) -> Workload<'a> {
        Workload { program: &self.program, extent: &self.extent, stats }
    }

    /// Whether only the occupied cells are stored.
    pub(crate) fn is_sparse(&self) -> bool {
        self.extent.slots.is_some()
    }

    /// Whether each point is first given its index along each axis of the whole grid.
    pub(crate) fn bins_on_whole_axes(&self) -> bool {
        !self.binners.is_empty() && self.program.bins_on_whole_axes()
    }

    /// Whether each point goes into its own cell only, with no range to find and no other window to count it.
    ///
    /// kernels/fold/plain.cu holds several points at once, so they must also be small.
    pub(crate) fn is_plain_fold(&self) -> bool {
        const MOST_INPUTS: usize = 8;
        const MOST_CELL_BYTES: usize = 64;
        let program = &self.program;
        let is_small = program.inputs.len() <= MOST_INPUTS && program.cell_bytes() <= MOST_CELL_BYTES;
        let has_plain_points =
            program.has_only_scalar_planes() && program.radius.is_none() && program.rasters.is_empty();
        let has_plain_cells =
            !self.is_sparse() && !self.bins_on_whole_axes() && !self.track_range && program.further_zones.is_none();
        let is_whole = |binner: &AxisBinner| binner.margin == 0 && binner.is_cut == [false; 2];
        is_small && has_plain_points && has_plain_cells && !self.binners.is_empty() && self.binners.iter().all(is_whole)
    }

    /// The pass's own cells.
    pub(crate) fn window(&self) -> Window {
        Window(std::array::from_fn(|axis| self.extent.axes.get(axis).map_or(0..1, |range| range.cells.clone())))
    }

    pub(crate) fn margins(&self) -> [usize; 3] {
        padded(&Vec::from_iter(self.extent.axes.iter().map(|range| range.margin)), 0)
    }

    /// The size of a cell along the first two axes.
    pub(crate) fn cell(&self) -> [f64; 2] {
        [0, 1].map(|axis| self.binners[axis].whole.width)
    }

    /// Along each axis, the stored cells that have all the samples within their reach.
    pub(crate) fn interpolated_cells(&self, interpolation: &Interpolation) -> [Range<usize>; 2] {
        [0, 1].map(|axis| {
            let reach = interpolation.reach(self.cell()[axis]);
            reach..self.stored_shape()[axis] - reach
        })
    }

    /// The shape of the window with its margins.
    pub(crate) fn stored_shape(&self) -> [usize; 3] {
        padded(&Vec::from_iter(self.extent.axes.iter().map(AxisRange::len)), 1)
    }

    /// Planes of this pass. If they hold only some cells, `keys` says which, and they may be longer than that needs.
    pub(crate) fn window_planes(&self, mut planes: Planes, keys: Option<HostBuffer>) -> WindowPlanes {
        if let Some(keys) = &keys {
            for (op, plane) in &mut planes {
                plane.truncate(keys.cast::<u64>().len() * op.size());
            }
        }
        WindowPlanes { window: self.window(), margins: self.margins(), planes, keys }
    }
}
