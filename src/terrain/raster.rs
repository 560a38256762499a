//! One band of a raster in memory, and interpolation in it.

use crate::source::crs::Crs;
use crate::util::host::HostBuffer;

pub(super) struct Raster {
    pub crs: Option<Crs>,
    /// Which band was read, if there was a choice.
    pub chosen: Option<String>,
    pub width: usize,
    pub height: usize,
    /// The west and north edges, and a cell's size along each.
    pub corner: [f64; 2],
    pub cell: [f64; 2],
    /// `f64`, the north row first, with NaN for no value.
    pub values: HostBuffer,
}

impl Raster {
    /// NaN beyond its edges, and where no cell nearby has a value.
    pub(super) fn at(&self, x: f64, y: f64) -> f64 {
        let across = (x - self.corner[0]) / self.cell[0];
        let down = (self.corner[1] - y) / self.cell[1];
        if !((0.0..=self.width as f64).contains(&across) && (0.0..=self.height as f64).contains(&down)) {
            return f64::NAN;
        }
        let neighbours = |place: f64, cells: usize| {
            let below = (place - 0.5).floor();
            let share = (place - 0.5) - (place - 0.5).floor();
            [(below, 1.0 - share), (below + 1.0, share)].map(|(cell, weight)| ((cell as usize).min(cells - 1), weight))
        };
        let values = self.values.cast::<f64>();
        let mut sum = 0.0;
        let mut total = 0.0;
        for (row, down) in neighbours(down, self.height) {
            for (column, across) in neighbours(across, self.width) {
                let value = values[row * self.width + column];
                if !value.is_nan() {
                    sum += value * across * down;
                    total += across * down;
                }
            }
        }
        sum / total
    }
}
