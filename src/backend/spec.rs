//! What a back end is asked to do with each point of one pass.

use std::sync::Arc;

use crate::geometry::{AxisBinner, Geometry, SparseCellIndex, Window, padded};
use crate::grid::{Stored, WindowPlanes};
use crate::plan::{Extent, Workload};
use crate::program::kernel::{Binning, Op, Program};
use crate::source::points::SourceStats;
use crate::util::error::Result;
use crate::util::host::HostBuffer;

/// A program's planes on the host, each with its operation.
pub(crate) type Planes = Vec<(Op, HostBuffer)>;

pub(crate) struct PassSpec {
    pub program: Program,
    pub extent: Extent,
    /// One for each axis, or none if the pass has no cells.
    pub binners: Vec<AxisBinner>,
    /// Whether the counters must hold the points' range.
    pub track_range: bool,
    /// `None` unless only the occupied cells are stored.
    pub sparse_index: Option<SparseCellIndex>,
}

impl PassSpec {
    /// A pass over some of a grid's cells.
    pub(crate) fn new(program: &Program, geometry: &Geometry, extent: Extent, track_range: bool) -> Result<Arc<Self>> {
        let axes = geometry.axes().iter().zip(program.axis_columns()).zip(&extent.axes);
        let binners =
            axes.map(|((axis, column), range)| AxisBinner::new(axis, column, range)).collect::<Result<_>>()?;
        let sparse_index = extent.slots.map(SparseCellIndex::new).transpose()?;
        Ok(Arc::new(Self { program: program.clone(), extent, binners, track_range, sparse_index }))
    }

    /// A pass that has no cells. If the program has axes, it finds the points' range along them.
    pub(crate) fn without_cells(program: Program) -> Arc<Self> {
        Arc::new(Self {
            program,
            extent: Extent::default(),
            binners: Vec::new(),
            track_range: true,
            sparse_index: None,
        })
    }

    pub(crate) fn workload<'a>(&'a self, stats: &'a SourceStats) -> Workload<'a> {
        Workload { program: &self.program, extent: &self.extent, stats }
    }

    /// How the cells are numbered, when the host finds them.
    pub(crate) fn host_binning(&self) -> Binning {
        if self.sparse_index.is_some() { Binning::Sparse } else { Binning::Host }
    }

    /// Whether more cells were occupied than the planes had room for.
    pub(crate) fn overflowed(&self) -> bool {
        self.sparse_index.as_ref().is_some_and(SparseCellIndex::overflowed)
    }

    /// Planes of this pass, with what says which cells they hold. The pass can go on afterwards.
    pub(crate) fn window_so_far(&self, window: Window, planes: Planes) -> Result<WindowPlanes> {
        let keys = self.sparse_index.as_ref().map(SparseCellIndex::keys_so_far).transpose()?;
        Ok(self.window_planes(window, planes, keys))
    }

    /// Like [`window_so_far`](Self::window_so_far), with no copy of a sparse grid's keys.
    pub(crate) fn into_window(mut self, window: Window, planes: Planes) -> WindowPlanes {
        let keys = self.sparse_index.take().map(SparseCellIndex::into_keys);
        self.window_planes(window, planes, keys)
    }

    fn window_planes(&self, window: Window, mut planes: Planes, keys: Option<HostBuffer>) -> WindowPlanes {
        let Some(keys) = keys else {
            let margins = Vec::from_iter(self.extent.axes.iter().map(|range| range.margin));
            return WindowPlanes { window, planes, cells: Stored::Dense { margins: padded(&margins, 0) } };
        };
        for (op, plane) in &mut planes {
            plane.truncate(keys.cast::<u64>().len() * op.size());
        }
        WindowPlanes { window, planes, cells: Stored::Sparse { keys } }
    }
}
