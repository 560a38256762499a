//! Lists the occupied cells of a grid in order. The list is cut into pages, which threads can make independently.

use super::State;
use super::window_planes::Stored;
use crate::program::expr::Evaluator;
use crate::util::cancel::Cancel;

/// The most cells on a page.
const PAGE: usize = 1 << 13;

/// Cells that hold a used point, were written to, or were filled.
#[derive(Default)]
pub(crate) struct Page {
    /// The cells' numbers in the grid.
    pub cells: Vec<usize>,
    /// For each band, a value for each cell.
    pub values: Vec<Vec<f64>>,
}

impl State {
    pub(crate) fn pages(&self) -> usize {
        match self.keys() {
            Some(keys) => keys.iter().map(|keys| keys.len().div_ceil(PAGE)).sum(),
            None => self.cells().div_ceil(PAGE),
        }
    }

    /// Whether listing the occupied cells is quicker than reading every cell.
    pub(crate) fn is_sparse(&self) -> bool {
        self.keys().is_some()
    }

    /// One page, with values for the first `bands` bands. Once `cancel` is raised, the values may be unfinished.
    pub(crate) fn page(&self, mut number: usize, bands: usize, evaluator: &mut Evaluator, cancel: &Cancel) -> Page {
        let Some(keys) = self.keys() else { return self.dense_page(number * PAGE, bands, evaluator, cancel) };
        for (window_planes, keys) in self.windows.iter().zip(keys) {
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
            for (band, out) in values.iter_mut().enumerate() {
                self.evaluate(band, &window_planes.planes, number * PAGE, out, evaluator);
            }
            let cells = || keys.iter().map(|&key| cell(window_planes.place_of(key)));
            // The cells of a halo are not the grid's.
            if self.placement.halo != [0; 3] {
                for values in &mut values {
                    *values = cells().zip(&*values).filter_map(|(cell, &value)| cell.and(Some(value))).collect();
                }
            }
            return Page { cells: cells().flatten().collect(), values };
        }
        Page::default()
    }

    /// Each window's keys, if they name all the cells that there are to list.
    fn keys(&self) -> Option<Vec<&[u64]>> {
        if self.fill > 0 {
            return None;
        }
        let keys = self.windows.iter().map(|window_planes| match &window_planes.cells {
            Stored::Sparse { keys } => Some(keys.cast()),
            Stored::Dense { .. } => None,
        });
        keys.collect()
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
