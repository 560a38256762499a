//! Folded planes, and the window onto them that is the grid.

use crate::expr::{BLOCK, Evaluator};
use crate::geometry::Geometry;
use crate::host::Pages;
use crate::kernel::Op;
use crate::stats::{Band, Cells, Statistics};

/// Cells are numbered within the window, along `x` first. Cropping to the window copies nothing.
pub(crate) struct State {
    planes: Vec<(Op, Pages)>,
    statistics: Statistics,
    geometry: Geometry,
    measure: f64,
    /// Each padded to three axes: the window's shape, its place in the planes, and the planes' shape.
    shape: [usize; 3],
    start: [usize; 3],
    stored: [usize; 3],
}

impl State {
    /// `None` unless every cell of `geometry` is among the `stored` ones.
    pub(crate) fn new(
        planes: Vec<(Op, Pages)>,
        statistics: Statistics,
        stored: &Geometry,
        geometry: Geometry,
    ) -> Option<Self> {
        let pad = |values: Vec<usize>, with| std::array::from_fn(|axis| values.get(axis).copied().unwrap_or(with));
        Some(Self {
            start: pad(geometry.place_in(stored)?, 0),
            shape: pad(geometry.shape(), 1),
            stored: pad(stored.shape(), 1),
            measure: geometry.measure(),
            planes,
            statistics,
            geometry,
        })
    }

    pub(crate) fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    pub(crate) fn bands(&self) -> &[Band] {
        &self.statistics.bands
    }

    pub(crate) fn cells(&self) -> usize {
        self.shape.iter().product()
    }

    /// Writes a band's values for the cells from `first` on.
    pub(crate) fn read(&self, band: usize, mut first: usize, mut out: &mut [f64], evaluator: &mut Evaluator) {
        while !out.is_empty() {
            let cells = self.run(first, out.len().min(BLOCK));
            let block = out.split_off_mut(..cells.range.len()).expect("a run is no longer than was asked");
            evaluator.run(&self.bands()[band].term, &cells, block);
            first += block.len();
        }
    }

    /// Which of the `count` cells from `first` on hold a used point, counted from `first`.
    pub(crate) fn occupied(&self, first: usize, count: usize) -> Vec<usize> {
        let (mut found, mut done) = (Vec::new(), 0);
        while done < count {
            let cells = self.run(first + done, count - done);
            let marked = |&cell: &usize| self.statistics.presence.iter().any(|&plane| cells.is_marked(plane, cell));
            found.extend(cells.range.clone().filter(marked).map(|cell| done + cell - cells.range.start));
            done += cells.range.len();
        }
        found
    }

    /// Up to `most` cells from `first` on, as far as the end of its row.
    fn run(&self, first: usize, most: usize) -> Cells<'_> {
        let ([width, height, _], [left, bottom, floor]) = (self.shape, self.start);
        let (x, y, z) = (first % width, first / width % height, first / width / height);
        let start = ((floor + z) * self.stored[1] + bottom + y) * self.stored[0] + left + x;
        Cells { planes: &self.planes, range: start..start + most.min(width - x), measure: self.measure }
    }
}
