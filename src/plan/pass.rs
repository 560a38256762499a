//! What a back end is given for one read of the input, and what it gives back.

use super::Extent;
use crate::error::Result;
use crate::expr::Term;
use crate::geometry::{Directory, Geometry, Ruler, Window, padded};
use crate::grid::{Piece, Stored};
use crate::host::Pages;
use crate::kernel::{Field, Op, Placing, Program, Tally};
use crate::points::{Cloud, Results};
use crate::timeline::Timeline;

/// What is done to each point.
pub(crate) struct Task {
    pub program: Program,
    /// One for each axis, or none in a survey.
    pub rulers: Vec<Ruler>,
    /// Whether the tally must hold the points' range.
    pub track_range: bool,
    /// Where only occupied cells are stored.
    pub directory: Option<Directory>,
}

impl Task {
    pub(crate) fn new(program: &Program, geometry: &Geometry, extent: &Extent, track_range: bool) -> Result<Self> {
        let axes = geometry.axes().iter().zip(program.axis_columns()).zip(&extent.stretches);
        let rulers = axes.map(|((axis, column), stretch)| Ruler::new(axis, column, stretch)).collect::<Result<_>>()?;
        Ok(Self {
            program: program.clone(),
            rulers,
            track_range,
            directory: extent.slots.map(Directory::new).transpose()?,
        })
    }

    /// Only finds the points' range.
    pub(crate) fn survey(program: &Program) -> Self {
        Self { program: program.axes_only(), rulers: Vec::new(), track_range: true, directory: None }
    }

    /// Whether more cells were occupied than there were slots.
    pub(crate) fn overflowed(&self) -> bool {
        self.directory.as_ref().is_some_and(Directory::overflowed)
    }

    /// How the planes hold the cells, if there is no directory.
    pub(crate) fn dense(&self) -> Stored {
        Stored::Dense { margins: padded(&self.rulers.iter().map(|ruler| ruler.margin as usize).collect::<Vec<_>>(), 0) }
    }

    pub(crate) fn into_piece(self, window: Window, mut planes: Vec<(Op, Pages)>) -> Piece {
        let dense = self.dense();
        let Some(directory) = self.directory else { return Piece { window, planes, cells: dense } };
        planes.iter_mut().for_each(|(op, plane)| plane.truncate(directory.len() * op.size()));
        Piece { window, planes, cells: Stored::Sparse { keys: directory.into_keys() } }
    }

    /// The same for a snapshot, after which the task goes on.
    pub(crate) fn piece_so_far(&self, window: Window, mut planes: Vec<(Op, Pages)>) -> Result<Piece> {
        let Some(directory) = &self.directory else { return Ok(Piece { window, planes, cells: self.dense() }) };
        planes.iter_mut().for_each(|(op, plane)| plane.truncate(directory.len() * op.size()));
        Ok(Piece { window, planes, cells: Stored::Sparse { keys: directory.keys_so_far()? } })
    }

    /// How the cells are numbered, when the host finds them.
    pub(crate) fn host_placing(&self) -> Placing {
        if self.directory.is_some() { Placing::Sparse } else { Placing::Host }
    }

    /// How many cells a radius makes each point visit.
    pub(crate) fn turns(&self) -> usize {
        self.rulers.iter().map(|ruler| 2 * ruler.spread as usize + 1).product()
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
pub(crate) struct Feeding<'a> {
    pub cloud: &'a dyn Cloud,
    /// The index of the cloud's first point.
    pub first_index: u64,
    /// Is told, from any thread, of each run of points that was read. An error from it stops the pass.
    pub advance: &'a (dyn Fn(u64) -> Result<()> + Sync),
    pub timeline: Option<&'a Timeline>,
}

pub(crate) struct Folded {
    pub planes: Vec<(Op, Pages)>,
    pub tally: Tally,
}
