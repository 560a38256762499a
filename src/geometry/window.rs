//! The part of a grid that one pass folds.

use std::ops::Range;

/// A box of cells that are consecutive when numbered along `x` first: whole layers, whole rows of one layer, or a part
/// of one row. Axes that the grid lacks have one cell.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Window(pub [Range<usize>; 3]);

/// Extends `values` to three axes, using `with` for the axes that are missing.
pub(crate) fn padded(values: &[usize], with: usize) -> [usize; 3] {
    std::array::from_fn(|axis| values.get(axis).copied().unwrap_or(with))
}

impl Window {
    pub(crate) fn whole(shape: &[usize]) -> Self {
        Self(padded(shape, 1).map(|cells| 0..cells))
    }

    pub(crate) fn shape(&self) -> [usize; 3] {
        self.0.clone().map(|range| range.len())
    }

    pub(crate) fn start(&self) -> [usize; 3] {
        self.0.clone().map(|range| range.start)
    }

    /// The window's two halves in order, or `None` if it is a single cell.
    pub(crate) fn halves(&self) -> Option<[Self; 2]> {
        let axis = self.0.iter().rposition(|range| range.len() > 1)?;
        let mut halves = [self.clone(), self.clone()];
        let middle = self.0[axis].start.midpoint(self.0[axis].end);
        halves[0].0[axis].end = middle;
        halves[1].0[axis].start = middle;
        Some(halves)
    }

    /// The windows of this size that cover `shape`, in order.
    pub(crate) fn tiling(shape: [usize; 3], size: [usize; 3]) -> Vec<Self> {
        let along = |axis: usize| {
            (0..shape[axis]).step_by(size[axis]).map(move |start| start..shape[axis].min(start + size[axis]))
        };
        let rows = along(2).flat_map(|z| along(1).map(move |y| (y, z.clone())));
        rows.flat_map(|(y, z)| along(0).map(move |x| Self([x, y.clone(), z.clone()]))).collect()
    }
}
