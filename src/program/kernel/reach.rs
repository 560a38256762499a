//! How far a point's effect travels from its cell, and so which cells a pass must store.

use super::{Program, Reach, Stage};
use crate::geometry::{Axis, AxisRange, WholeRange};

impl Program {
    /// How many cells a kernel's offsets can go along an axis, from the cell that they begin at.
    pub(crate) fn reach(&self, axis: usize) -> usize {
        match self.user.as_ref().map(|user| user.kernel.declared.reach) {
            Some(Reach::Cells(cells)) if axis < self.axes.len() => cells[axis],
            _ => 0,
        }
    }

    /// Whether a kernel can write to any cell, wherever the point is.
    pub(crate) fn reaches_all(&self) -> bool {
        self.user.as_ref().is_some_and(|user| user.kernel.declared.reach == Reach::All)
    }

    /// Whether the user's kernel has the function of this stage.
    pub(crate) fn has_stage(&self, stage: Stage) -> bool {
        self.user.as_ref().is_some_and(|user| user.kernel.declared.has(stage))
    }

    /// Whether each point is first given its index along each axis of the whole grid, wherever it lies.
    pub(crate) fn bins_on_whole_axes(&self) -> bool {
        self.periodic.contains(&true) || self.reaches_all()
    }

    /// How many axes of the whole grid compiled code must be told of: all of them, or none.
    pub(super) fn whole_axes(&self) -> usize {
        if self.bins_on_whole_axes() || self.user.is_some() || self.reads_cell_index() { self.axes.len() } else { 0 }
    }

    /// Whether points that are far from the grid along an axis have no effect on it.
    pub(crate) fn limits_points(&self, axis: usize) -> bool {
        !self.periodic[axis] && !self.reaches_all()
    }

    /// The place in the source of the column along each axis, if points that are far along it can be left unread.
    pub(crate) fn prunable_axes(&self) -> Vec<Option<usize>> {
        let places = self.axes.iter().enumerate();
        places.map(|(axis, &input)| self.stored_place(input).filter(|_| self.limits_points(axis))).collect()
    }

    /// Whether cells that no point is folded into can have values, so that every cell must be stored.
    pub(crate) fn needs_every_cell(&self) -> bool {
        let gathers_neighbours = self.has_stage(Stage::Gather) && (0..3).any(|axis| self.reach(axis) > 0);
        self.reaches_all()
            || self.has_stage(Stage::Finish)
            || gathers_neighbours
            || self.interpolates()
            || self.zones().is_some()
    }

    /// How many cells away the radius can take a point along an axis.
    pub(crate) fn spread(&self, axis: &Axis) -> usize {
        // The slack covers rounding. A cell too many only costs time.
        self.radius.map_or(0.0, |radius| (radius / axis.cell() + 0.5 + 1e-6).floor()).min(1e9) as usize
    }

    /// How many cells a kernel carries a point's effect along an axis. `finish` reads cells that offsets wrote to.
    pub(crate) fn travel(&self, axis: usize) -> usize {
        self.reach(axis) * if self.has_stage(Stage::Finish) { 2 } else { 1 }
    }

    /// How many cells past each end of the grid's axis `at` a pass folds points into.
    pub(crate) fn margin(&self, at: usize, axis: &Axis) -> usize {
        // Holes are filled within a layer.
        self.spread(axis) + self.travel(at).max(self.sample_reach(axis)) + if at < 2 { self.fill_margin } else { 0 }
    }

    /// What a pass over all of the grid's axis `at` needs.
    pub(crate) fn axis_range(&self, at: usize, axis: &Axis) -> AxisRange {
        let whole = WholeRange { cells: axis.whole().cells(), is_periodic: self.periodic[at] };
        AxisRange {
            cells: 0..axis.cells(),
            margin: self.margin(at, axis),
            spread: self.spread(axis),
            // Along a whole axis they are computed.
            centres: self.uses_centres() && !self.bins_on_whole_axes(),
            whole: self.bins_on_whole_axes().then_some(whole),
        }
    }
}
