//! Lists the occupied cells of a grid in order. The list is cut into pages, which threads can make independently.

use std::ops::Range;

use super::State;
use super::state::Block;
use super::stencils::Stage;
use crate::geometry::{number_of, place_of};
use crate::program::expr::Evaluator;
use crate::util::cancel::Cancel;
use crate::util::error::Result;

/// The most cells on a page.
pub(super) const PAGE: usize = 1 << 13;

/// Cells that hold a used point, were written to, or were filled.
#[derive(Default)]
pub(crate) struct Page {
    /// The cells' numbers in the grid.
    pub cells: Vec<usize>,
    /// For each band, a value for each cell.
    pub values: Vec<Vec<f64>>,
}

impl State {
    /// How many pages there are. It fails only if it is cancelled.
    pub(crate) fn pages(&self, cancel: &Cancel) -> Result<usize> {
        Ok(match (self.is_sparse(), self.reach) {
            (false, _) => self.cells().div_ceil(PAGE),
            (true, 0) => self.windows.iter().map(|planes| planes.slots().div_ceil(PAGE)).sum(),
            (true, _) => self.page_starts(cancel)?.len(),
        })
    }

    /// One page, with values for the first `bands` bands. Once `cancel` is raised, the values may be unfinished.
    pub(crate) fn page(&self, number: usize, bands: usize, evaluator: &mut Evaluator, cancel: &Cancel) -> Page {
        self.mask_page(self.unmasked_page(number, bands, evaluator, cancel))
    }

    fn unmasked_page(&self, number: usize, bands: usize, evaluator: &mut Evaluator, cancel: &Cancel) -> Page {
        let runs = match (self.is_sparse(), self.reach) {
            (false, _) => self.rows_of(number * PAGE..self.cells().min((number + 1) * PAGE)),
            (true, 0) => return self.page_of_keys(number, bands, evaluator),
            (true, _) => self.runs_on_page(number, cancel),
        };
        let mut page = Page { cells: Vec::new(), values: vec![Vec::new(); bands] };
        for run in runs {
            self.list_run(run, &mut page, evaluator, cancel);
        }
        page
    }

    /// Some consecutive cells, cut at the end of each row.
    fn rows_of(&self, cells: Range<usize>) -> Vec<Range<usize>> {
        let width = self.shape[0];
        let rows = cells.start / width..cells.end.div_ceil(width);
        rows.map(|row| cells.start.max(row * width)..cells.end.min((row + 1) * width)).collect()
    }

    /// Adds those cells of a run within one row that belong in the list.
    fn list_run(&self, run: Range<usize>, page: &mut Page, evaluator: &mut Evaluator, cancel: &Cancel) {
        let corner = place_of(run.start as u64, self.shape).map(|along| along as isize);
        let mut listed = self.occupied(corner, run.len());
        let width = if self.reach > 0 { run.len() } else { listed.last().map_or(0, |last| last + 1) };
        if width == 0 {
            return;
        }
        let block = Block { corner, width };
        let mut values = vec![vec![0.0; width]; page.values.len()];
        for (band, values) in values.iter_mut().enumerate() {
            self.read_block(band, block, values, evaluator, cancel);
            // A number where an empty cell has none was put there by a `fill`.
            if self.empty[band].is_nan() && !matches!(self.stages[band], Stage::Plain(_)) {
                listed.extend((0..width).filter(|&at| !values[at].is_nan()));
            }
            if self.fill > 0 {
                let holes = Vec::from_iter((0..width).filter(|&at| values[at].is_nan()));
                self.close_holes(band, block, values, evaluator, cancel);
                listed.extend(holes.into_iter().filter(|&at| !values[at].is_nan()));
            }
        }
        listed.sort();
        listed.dedup();
        for (out, values) in page.values.iter_mut().zip(values) {
            out.extend(listed.iter().map(|&at| values[at]));
        }
        page.cells.extend(listed.into_iter().map(|at| run.start + at));
    }

    /// A page of sparse planes, just as they are stored.
    fn page_of_keys(&self, mut number: usize, bands: usize, evaluator: &mut Evaluator) -> Page {
        for planes in self.windows.iter() {
            let all = planes.keys().unwrap_or_default();
            let Some(keys) = all.chunks(PAGE).nth(number) else {
                number -= all.len().div_ceil(PAGE);
                continue;
            };
            let mut values = vec![vec![0.0; keys.len()]; bands];
            for (band, out) in values.iter_mut().enumerate() {
                self.evaluate(&self.bands()[band].term, &planes.planes, number * PAGE, out, evaluator);
            }
            let offset = number_of(planes.window.start(), self.frame());
            let cells = self.numbers_in_grid(keys.iter().map(|key| offset + key));
            // The cells of a halo are not the grid's.
            if cells.contains(&None) {
                for values in &mut values {
                    *values = cells.iter().zip(&*values).filter_map(|(cell, &value)| cell.and(Some(value))).collect();
                }
            }
            return Page { cells: cells.into_iter().flatten().collect(), values };
        }
        Page::default()
    }

    /// Takes cells from their numbers in the frame to those in the grid, if they are in it.
    fn numbers_in_grid(&self, in_frame: impl Iterator<Item = u64>) -> Vec<Option<usize>> {
        let frame = self.frame();
        let corner = self.corner_in_frame();
        let inside = |axis: usize, along: usize| along.checked_sub(corner[axis]).filter(|&at| at < self.shape[axis]);
        // Finding a row takes divisions, so it is kept from cell to cell.
        let mut row = 0..0;
        let mut row_in_grid = None;
        let number = |cell: u64| {
            if !row.contains(&cell) {
                let [x, y, z] = place_of(cell, frame);
                row = cell - x as u64..cell + (frame[0] - x) as u64;
                row_in_grid = inside(1, y).zip(inside(2, z)).map(|(y, z)| number_of([0, y, z], self.shape) as usize);
            }
            Some(row_in_grid? + inside(0, (cell - row.start) as usize)?)
        };
        in_frame.map(number).collect()
    }
}
