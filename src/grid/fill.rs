//! Fills holes from neighbouring cells as a band is read.
//!
//! Filling sees the whole grid and its halo, so there is no seam between passes or tiles.

use std::ops::Range;

use super::State;
use crate::program::expr::Evaluator;
use crate::util::cancel::Cancel;

/// A cell with no value, and what its neighbours have given it so far.
struct Hole<'a> {
    x: isize,
    value: &'a mut f64,
    /// For a mean, the weighted values and the weights.
    sum: f64,
    weights: f64,
    /// For a class, the squared distance to the nearest cell that has a class.
    nearest: f64,
}

impl State {
    /// Gives each NaN the mean of the values in the square around it, each weighted by 1 / its distance. In a band of
    /// classes a NaN takes the nearest value instead, and the smallest of several that are equally near.
    pub(super) fn close_holes(
        &self,
        band: usize,
        mut first: usize,
        mut out: &mut [f64],
        evaluator: &mut Evaluator,
        cancel: &Cancel,
    ) {
        let [width, height, _] = self.shape;
        while !out.is_empty() {
            let place = [first % width, first / width % height, first / width / height];
            let (run, rest) = out.split_at_mut(out.len().min(width - place[0]));
            first += run.len();
            out = rest;
            self.close_holes_in_row(band, place.map(|along| along as isize), run, evaluator, cancel);
        }
    }

    fn close_holes_in_row(
        &self,
        band: usize,
        [x, y, z]: [isize; 3],
        run: &mut [f64],
        evaluator: &mut Evaluator,
        cancel: &Cancel,
    ) {
        let empty = (x..).zip(run).filter(|(_, value)| value.is_nan());
        let mut holes: Vec<_> =
            empty.map(|(x, value)| Hole { x, value, sum: 0.0, weights: 0.0, nearest: f64::INFINITY }).collect();
        let (Some(first), Some(last)) = (holes.first(), holes.last()) else { return };
        let columns = self.within_reach(0, first.x, last.x);
        let mut row_values = vec![0.0; columns.len()];
        let cell = self.geometry().cell();
        let aspect = cell.get(1).map_or(1.0, |along_y| along_y / cell[0]);
        for row in self.within_reach(1, y, y).take_while(|_| cancel.check().is_ok()) {
            self.read_row(band, [columns.start, row, z], &mut row_values, evaluator);
            let known = columns.clone().zip(row_values.iter().copied()).filter(|(_, value)| !value.is_nan());
            let known: Vec<(isize, f64)> = known.collect();
            let rise = row.abs_diff(y) as f64 * aspect;
            match known.as_slice() {
                [] => {}
                known if self.bands()[band].is_class => self.take_nearest(&mut holes, known, rise),
                known => self.add_weighted(&mut holes, known, rise),
            }
        }
        for hole in holes.into_iter().filter(|hole| hole.weights > 0.0) {
            *hole.value = hole.sum / hole.weights;
        }
    }

    /// `known` has the column and the value of each cell of one row that has a value. That row is `rise` cells away.
    fn add_weighted(&self, holes: &mut [Hole<'_>], known: &[(isize, f64)], rise: f64) {
        let weights: Vec<f64> = (0..=self.fill).map(|across| 1.0 / (across as f64).hypot(rise)).collect();
        for hole in holes {
            for &(column, value) in self.near(hole.x, known) {
                let weight = weights[column.abs_diff(hole.x)];
                hole.sum += weight * value;
                hole.weights += weight;
            }
        }
    }

    fn take_nearest(&self, holes: &mut [Hole<'_>], known: &[(isize, f64)], rise: f64) {
        for hole in holes {
            for &(column, value) in self.near(hole.x, known) {
                let distance = ((column - hole.x) as f64).powi(2) + rise * rise;
                if (distance, value) < (hole.nearest, *hole.value) {
                    hole.nearest = distance;
                    *hole.value = value;
                }
            }
        }
    }

    /// The known cells of a row that are within reach of column `x`.
    fn near<'a>(&self, x: isize, known: &'a [(isize, f64)]) -> &'a [(isize, f64)] {
        let reach = self.fill as isize;
        let rest = &known[known.partition_point(|&(column, _)| column < x - reach)..];
        &rest[..rest.partition_point(|&(column, _)| column <= x + reach)]
    }

    /// The cells along an axis that are within reach of the cells `first..=last`. They may be in the halo.
    fn within_reach(&self, axis: usize, first: isize, last: isize) -> Range<isize> {
        let reach = self.fill as isize;
        let halo = if self.placement.fills_from_halo { self.placement.halo[axis] as isize } else { 0 };
        (first - reach).max(-halo)..(last + reach + 1).min(self.shape[axis] as isize + halo)
    }
}
