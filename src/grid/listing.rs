//! The occupied cells of a grid, in order, in pages that threads can make apart.

use super::State;
use super::window_planes::Stored;
use crate::program::expr::Evaluator;
use crate::util::cancel::Cancel;

/// The most cells on a page.
const PAGE: usize = 1 << 13;

/// Cells that hold a used point, were written to, or were filled.
#[derive(Default)]
pub(crate) struct Page {
    /// Their numbers in the grid.
    pub cells: Vec<usize>,
    /// For each band, a value for each of them.
    pub values: Vec<Vec<f64>>,
}

impl State {
    pub(crate) fn pages(&self) -> usize {
        self.keys().map_or(self.cells().div_ceil(PAGE), |keys| keys.iter().map(|keys| keys.len().div_ceil(PAGE)).sum())
    }

    /// Whether listing the occupied cells is quicker than reading all.
    pub(crate) fn is_sparse(&self) -> bool {
        self.keys().is_some()
    }

    /// With the values of the first `bands`. Once `cancel` is raised, they may be unfinished.
    pub(crate) fn page(&self, mut number: usize, bands: usize, evaluator: &mut Evaluator, cancel: &Cancel) -> Page {
        let Some(keys) = self.keys() else { return self.dense_page(number * PAGE, bands, evaluator, cancel) };
        for (piece, keys) in self.pieces.iter().zip(keys) {
            let Some(keys) = keys.chunks(PAGE).nth(number) else {
                number -= keys.len().div_ceil(PAGE);
                continue;
            };
            let cell = |place: [usize; 3]| {
                (0..3).rev().try_fold(0, |cell, axis| {
                    let along = place[axis].checked_sub(self.start[axis]).filter(|&along| along < self.shape[axis])?;
                    Some(cell * self.shape[axis] + along)
                })
            };
            let mut values = vec![vec![0.0; keys.len()]; bands];
            values
                .iter_mut()
                .enumerate()
                .for_each(|(band, out)| self.evaluate(band, &piece.planes, number * PAGE, out, evaluator));
            let cells = || keys.iter().map(|&key| cell(piece.place_of(key)));
            // The cells of a halo are not the grid's.
            for values in values.iter_mut().filter(|_| self.placement.halo != [0; 3]) {
                *values = cells().zip(&*values).filter_map(|(cell, &value)| cell.and(Some(value))).collect();
            }
            return Page { cells: cells().flatten().collect(), values };
        }
        Page::default()
    }

    /// Each piece's keys, if they are all the cells that there are to list.
    fn keys(&self) -> Option<Vec<&[u64]>> {
        let keys = self
            .pieces
            .iter()
            .map(|piece| if let Stored::Sparse { keys } = &piece.cells { Some(keys.cast()) } else { None });
        if self.fill == 0 { keys.collect() } else { None }
    }

    fn dense_page(&self, first: usize, bands: usize, evaluator: &mut Evaluator, cancel: &Cancel) -> Page {
        let count = PAGE.min(self.cells() - first);
        let mut listed = self.occupied(first, count);
        let needed = if self.fill > 0 { count } else { listed.last().map_or(0, |last| last + 1) };
        let mut values = vec![vec![0.0; needed]; bands];
        for (band, values) in values.iter_mut().enumerate() {
            self.read_unfilled(band, first, values, evaluator);
            if self.fill > 0 {
                let holes: Vec<_> = (0..count).filter(|&at| values[at].is_nan()).collect();
                self.close_holes(band, first, values, evaluator, cancel);
                listed.extend(holes.into_iter().filter(|&at| !values[at].is_nan()));
            }
        }
        listed.sort();
        listed.dedup();
        let values = values.iter().map(|values| listed.iter().map(|&at| values[at]).collect()).collect();
        Page { cells: listed.into_iter().map(|at| first + at).collect(), values }
    }
}
