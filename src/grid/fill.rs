//! Closes holes as a band is read. It sees the whole grid, so there is no seam between passes.

use super::State;
use crate::expr::Evaluator;

impl State {
    /// Gives each NaN the mean of the values in the square around it, each weighted by 1 / its distance.
    pub(super) fn close_holes(&self, band: usize, mut first: usize, mut out: &mut [f64], evaluator: &mut Evaluator) {
        let ([width, height, _], reach, cell) = (self.shape, self.fill, self.geometry().cell());
        let aspect = cell.get(1).map_or(1.0, |along_y| along_y / cell[0]);
        while let Some(run) = out.split_off_mut(..out.len().min(width - first % width)).filter(|run| !run.is_empty()) {
            let (x, y, row_start) = (first % width, first / width % height, first - first % width);
            first += run.len();
            let mut holes: Vec<_> = (x..)
                .zip(run.iter_mut())
                .filter(|(_, value)| value.is_nan())
                .map(|(x, value)| (x, value, 0.0, 0.0))
                .collect();
            let Some((first_hole, last_hole)) = holes.first().map(|hole| hole.0).zip(holes.last().map(|hole| hole.0))
            else {
                continue;
            };
            let (left, right) = (first_hole.saturating_sub(reach), width.min(last_hole + reach + 1));
            let mut values = vec![0.0; right - left];
            for row in y.saturating_sub(reach)..height.min(y + reach + 1) {
                self.read_unfilled(band, row_start + row * width - y * width + left, &mut values, evaluator);
                if values.iter().all(|value| value.is_nan()) {
                    continue;
                }
                let weights: Vec<f64> =
                    (0..=reach).map(|across| 1.0 / (across as f64).hypot(row.abs_diff(y) as f64 * aspect)).collect();
                for (x, _, sum, total) in &mut holes {
                    for column in (x.saturating_sub(reach)..right.min(*x + reach + 1))
                        .filter(|column| !values[column - left].is_nan())
                    {
                        *sum += weights[column.abs_diff(*x)] * values[column - left];
                        *total += weights[column.abs_diff(*x)];
                    }
                }
            }
            holes.into_iter().filter(|hole| hole.3 > 0.0).for_each(|(_, value, sum, total)| *value = sum / total);
        }
    }
}
