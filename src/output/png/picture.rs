//! The value of each pixel, which is the mean of the cells under it. Voxels are seen from above.
//!
//! A grid lists its cells from the south, one layer after another, and a PNG file begins in the north.
//! So each value goes to the bucket of its strip of rows, and a strip is put together when it is asked for.

use std::io;

use super::buckets::{Buckets, Entry};
use crate::grid::{Grid, Page};
use crate::output::in_order;
use crate::util::cancel::Cancel;

/// A larger grid is averaged down to this many pixels a side, which any viewer opens.
const LARGEST: usize = 8192;
/// A strip has as many whole rows as make this many pixels.
const STRIP_PIXELS: usize = 1 << 17;

pub(super) struct Picture {
    pub width: usize,
    pub height: usize,
    /// The ground size of a pixel, across and up.
    pub pixel: [f32; 2],
    strip_rows: usize,
    buckets: Buckets,
}

impl Picture {
    pub(super) fn of(grid: &Grid, cancel: &Cancel) -> io::Result<Self> {
        let shape = grid.geometry().shape();
        let cell = grid.geometry().cell();
        let step = shape[0].max(shape[1]).div_ceil(LARGEST);
        let width = shape[0].div_ceil(step);
        let height = shape[1].div_ceil(step);
        // Heights are not in degrees, so a pixel's size in degrees is turned into metres, roughly.
        let unit = if grid.crs().and_then(|crs| crs.unit()) == Some("deg") { 1e5 } else { 1.0 };
        let pixel = [0, 1].map(|axis| (cell[axis] * step as f64 * unit) as f32);
        let strip_rows = STRIP_PIXELS / width;
        let mut picture = Self { width, height, pixel, strip_rows, buckets: Buckets::new(height.div_ceil(strip_rows)) };
        let has_layers = shape.get(2).is_some_and(|&layers| layers > 1);
        if step == 1 || has_layers {
            for_each_value(grid, step, cancel, |row, column, value| picture.add(row, column, value))?;
        } else {
            picture.add_averaged(grid, step, cancel)?;
        }
        Ok(picture)
    }

    pub(super) fn strips(&self) -> usize {
        self.height.div_ceil(self.strip_rows)
    }

    pub(super) fn is_blank(&self, strip: usize) -> bool {
        self.buckets.is_empty(strip)
    }

    /// The values of a strip's rows, the top row first, with NaN for an empty pixel.
    pub(super) fn strip(&mut self, strip: usize) -> io::Result<Vec<f32>> {
        let pixels = self.width * self.strip_rows.min(self.height - strip * self.strip_rows);
        if self.is_blank(strip) {
            return Ok(vec![f32::NAN; pixels]);
        }
        let mut means = vec![Mean::default(); pixels];
        self.buckets.read(strip, |entry| means[entry.pixel as usize].add(entry.value))?;
        Ok(means.iter().map(|mean| mean.value().unwrap_or(f32::NAN)).collect())
    }

    fn add(&mut self, row: usize, column: usize, value: f32) -> io::Result<()> {
        let pixel = (row % self.strip_rows * self.width + column) as u32;
        self.buckets.add(row / self.strip_rows, Entry { pixel, value })
    }

    /// In a grid of one layer, the cells of a row of pixels come together. So only each pixel's mean need be stored.
    fn add_averaged(&mut self, grid: &Grid, step: usize, cancel: &Cancel) -> io::Result<()> {
        let mut means = vec![Mean::default(); self.width];
        let mut open_row = 0;
        for_each_value(grid, step, cancel, |row, column, value| {
            if row != open_row {
                self.add_row(open_row, &mut means)?;
                open_row = row;
            }
            means[column].add(value);
            Ok(())
        })?;
        self.add_row(open_row, &mut means)
    }

    /// Adds the means of a row, and leaves them empty.
    fn add_row(&mut self, row: usize, means: &mut [Mean]) -> io::Result<()> {
        for (column, mean) in means.iter_mut().enumerate() {
            if let Some(value) = std::mem::take(mean).value() {
                self.add(row, column, value)?;
            }
        }
        Ok(())
    }
}

/// Gives `take` the pixel's row, the pixel's column and the value of each cell that has a value, in the cells' order.
///
/// A pixel is `step` cells wide and high.
fn for_each_value(
    grid: &Grid,
    step: usize,
    cancel: &Cancel,
    mut take: impl FnMut(usize, usize, f32) -> io::Result<()> + Send,
) -> io::Result<()> {
    let shape = grid.geometry().shape();
    let columns = shape[0];
    let rows = shape[1];
    let take_page = |page: Page| {
        for (cell, &value) in page.cells.iter().zip(&page.values[0]).filter(|(_, value)| !value.is_nan()) {
            let row_from_top = rows - 1 - cell / columns % rows;
            take(row_from_top / step, cell % columns / step, value as f32)?;
        }
        Ok(())
    };
    let state = &grid.state;
    let pages = state.pages(cancel).map_err(io::Error::other)?;
    in_order(pages, cancel, |number, evaluator, _| Ok(state.page(number, 1, evaluator, cancel)), take_page)
}

/// A running mean.
#[derive(Clone, Copy, Default)]
struct Mean {
    mean: f32,
    count: f32,
}

impl Mean {
    fn add(&mut self, value: f32) {
        self.count += 1.0;
        // Two equal infinities have no difference.
        if value != self.mean {
            self.mean += (value - self.mean) / self.count;
        }
    }

    fn value(self) -> Option<f32> {
        (self.count > 0.0).then_some(self.mean)
    }
}
