//! The part of a grid that one pass folds.

use std::ops::Range;

/// A box of cells. Axes that the grid lacks have one cell.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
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

    pub(crate) fn holds(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(own, other)| own.start <= other.start && other.end <= own.end)
    }

    /// Two halves whose cells are consecutive if the window's are, in order. `None` if it is a single cell.
    pub(crate) fn halves(&self) -> Option<[Self; 2]> {
        self.halves_along(self.0.iter().rposition(|range| range.len() > 1)?)
    }

    /// `None` if the window has a single cell along that axis.
    pub(crate) fn halves_along(&self, axis: usize) -> Option<[Self; 2]> {
        let mut halves = [self.clone(), self.clone()];
        let middle = self.0[axis].start.midpoint(self.0[axis].end);
        halves[0].0[axis].end = middle;
        halves[1].0[axis].start = middle;
        (self.0[axis].len() > 1).then_some(halves)
    }

    /// The windows between some cuts, along `x` first. Each axis's cuts ascend, and include both of its ends.
    pub(crate) fn between(cuts: &[Vec<usize>; 3]) -> Vec<Self> {
        let along = |axis: usize| cuts[axis].windows(2).map(|pair| pair[0]..pair[1]);
        let rows = along(2).flat_map(|z| along(1).map(move |y| (y, z.clone())));
        rows.flat_map(|(y, z)| along(0).map(move |x| Self([x, y.clone(), z.clone()]))).collect()
    }
}

/// The number of the cell at a place in a box of this shape, counted along `x` first.
#[inline]
pub(crate) fn number_of([x, y, z]: [usize; 3], [width, height, _]: [usize; 3]) -> u64 {
    ((z * height + y) * width + x) as u64
}

/// The place of the cell with this number in a box of this shape.
#[inline]
pub(crate) fn place_of(number: u64, [width, height, _]: [usize; 3]) -> [usize; 3] {
    let row = number as usize / width;
    [number as usize % width, row % height, row / height]
}
