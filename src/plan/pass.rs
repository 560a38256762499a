//! What a back end is given for one read of the input, and what it gives back.

use super::Extent;
use crate::geometry::{AxisBinner, Geometry, SparseCellIndex, Window, padded};
use crate::grid::{Stored, WindowPlanes};
use crate::program::expr::Term;
use crate::program::kernel::{Binning, Field, Op, PassCounters, Program};
use crate::source::points::{Cloud, Results};
use crate::util::error::Result;
use crate::util::host::HostBuffer;
use crate::util::timeline::Timeline;

/// What is done to each point.
pub(crate) struct PassSpec {
    pub program: Program,
    /// One for each axis, or none in a survey.
    pub binners: Vec<AxisBinner>,
    /// Whether the counters must hold the points' range.
    pub track_range: bool,
    /// Where only occupied cells are stored.
    pub sparse_index: Option<SparseCellIndex>,
}

impl PassSpec {
    pub(crate) fn new(program: &Program, geometry: &Geometry, extent: &Extent, track_range: bool) -> Result<Self> {
        let axes = geometry.axes().iter().zip(program.axis_columns()).zip(&extent.axes);
        let binners =
            axes.map(|((axis, column), range)| AxisBinner::new(axis, column, range)).collect::<Result<_>>()?;
        Ok(Self {
            program: program.clone(),
            binners,
            track_range,
            sparse_index: extent.slots.map(SparseCellIndex::new).transpose()?,
        })
    }

    /// Only finds the points' range.
    pub(crate) fn survey(program: &Program) -> Self {
        Self { program: program.axes_only(), binners: Vec::new(), track_range: true, sparse_index: None }
    }

    /// Whether more cells were occupied than there were slots.
    pub(crate) fn overflowed(&self) -> bool {
        self.sparse_index.as_ref().is_some_and(SparseCellIndex::overflowed)
    }

    /// How the planes hold the cells, if there is no directory.
    pub(crate) fn dense(&self) -> Stored {
        Stored::Dense {
            margins: padded(&self.binners.iter().map(|binner| binner.margin as usize).collect::<Vec<_>>(), 0),
        }
    }

    pub(crate) fn into_piece(self, window: Window, mut planes: Vec<(Op, HostBuffer)>) -> WindowPlanes {
        let dense = self.dense();
        let Some(sparse_index) = self.sparse_index else { return WindowPlanes { window, planes, cells: dense } };
        planes.iter_mut().for_each(|(op, plane)| plane.truncate(sparse_index.len() * op.size()));
        WindowPlanes { window, planes, cells: Stored::Sparse { keys: sparse_index.into_keys() } }
    }

    /// The same for a snapshot, after which the task goes on.
    pub(crate) fn piece_so_far(&self, window: Window, mut planes: Vec<(Op, HostBuffer)>) -> Result<WindowPlanes> {
        let Some(sparse_index) = &self.sparse_index else {
            return Ok(WindowPlanes { window, planes, cells: self.dense() });
        };
        planes.iter_mut().for_each(|(op, plane)| plane.truncate(sparse_index.len() * op.size()));
        Ok(WindowPlanes { window, planes, cells: Stored::Sparse { keys: sparse_index.keys_so_far()? } })
    }

    /// How the cells are numbered, when the host finds them.
    pub(crate) fn host_binning(&self) -> Binning {
        if self.sparse_index.is_some() { Binning::Sparse } else { Binning::Host }
    }

    /// How many cells a radius makes each point visit.
    pub(crate) fn turns(&self) -> usize {
        self.binners.iter().map(|binner| 2 * binner.spread as usize + 1).product()
    }
}

/// A number for each point: that of the program's kernel if it has one, or else the term.
pub(crate) struct Mapping<'a> {
    pub program: &'a Program,
    pub term: &'a Term<Field>,
    pub results: &'a Results<'a>,
}

/// Points for a task or a mapping.
#[derive(Clone, Copy)]
pub(crate) struct ScanContext<'a> {
    pub cloud: &'a dyn Cloud,
    /// The index of the cloud's first point.
    pub first_index: u64,
    /// Is told, from any thread, of each run of points that was read. An error from it stops the pass.
    pub advance: &'a (dyn Fn(u64) -> Result<()> + Sync),
    pub timeline: Option<&'a Timeline>,
}

pub(crate) struct Folded {
    pub planes: Vec<(Op, HostBuffer)>,
    pub counters: PassCounters,
}
