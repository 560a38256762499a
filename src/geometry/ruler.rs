//! The cell rule. `gf::locate` in kernels/points.cuh is the same rule for the GPU.
//!
//! A multiplication finds the edge nearest to a point, which it cannot miss by enough to matter. One comparison with
//! that edge's exact threshold then says which side the point is on.

use super::Axis;
use crate::error::{Error, Result};
use crate::host::vectorised;

/// Stands for the cell of a point that is in none.
pub(crate) const NO_CELL: u32 = u32::MAX;

/// Adding this to a number from 0 to 2^32 rounds it, and leaves the integer in the low bits.
const ROUNDER: f64 = (1u64 << 52) as f64;

/// Places numbers of one column's domain along one axis.
#[derive(Clone, Debug)]
pub(crate) struct Ruler {
    /// One for each cell, and one for the high end.
    pub thresholds: Vec<f64>,
    pub low: f64,
    pub per_step: f64,
    /// The thresholds' spacing, if `first + i * spacing` gives every one exactly, which spares looking them up.
    even: Option<f64>,
}

impl Ruler {
    /// The axis must have fewer than [`NO_CELL`] cells.
    pub(crate) fn new(axis: &Axis, denominator: Option<f64>) -> Result<Self> {
        let (low, step) = axis.spacing(denominator);
        let furthest = low.abs().max((low + step * axis.cells() as f64).abs());
        if !(step > furthest * 16.0 * f64::EPSILON && (1.0 / step).is_normal() && (2.0 * furthest).is_finite()) {
            let (name, cell, near) = (axis.name(), axis.cell(), axis.edge(0));
            return Err(Error::usage(format!("the cells along `{name}` cannot be told apart"))
                .because(format!("a 64-bit float cannot resolve {cell:e} near {near:e}"))
                .help("use a larger cell, or fewer cells"));
        }
        let thresholds = axis.thresholds(denominator);
        let (first, spacing) = (thresholds[0], thresholds[1] - thresholds[0]);
        let even = thresholds.iter().enumerate().all(|(at, &threshold)| threshold == first + at as f64 * spacing);
        Ok(Self { low, per_step: 1.0 / step, even: even.then_some(spacing), thresholds })
    }

    pub(crate) fn cells(&self) -> u32 {
        (self.thresholds.len() - 1) as u32
    }

    /// Takes `cells` one axis further in: each becomes `cell * self.cells() + place`, or [`NO_CELL`].
    pub(crate) fn locate(&self, numbers: &[f64], cells: &mut [u32]) {
        locate(self, numbers, cells);
    }

    #[inline(always)]
    fn locate_by(&self, numbers: &[f64], cells: &mut [u32], threshold: impl Fn(f64, u32) -> f64) {
        let (low, per_step, count) = (self.low, self.per_step, self.cells());
        let last = f64::from(count);
        for (cell, &number) in cells.iter_mut().zip(numbers) {
            let rough = (number - low) * per_step;
            // Written as comparisons so that NaN becomes 0, and each is one instruction.
            let rough = if rough > 0.0 { rough } else { 0.0 };
            let rounded = if rough < last { rough } else { last } + ROUNDER;
            let edge = rounded.to_bits() as u32;
            let place = if number >= threshold(rounded - ROUNDER, edge) { edge } else { edge.wrapping_sub(1) };
            let inside = (place < count) & (*cell != NO_CELL);
            *cell = if inside { cell.wrapping_mul(count).wrapping_add(place) } else { NO_CELL };
        }
    }
}

vectorised! {
    fn locate(ruler: &Ruler, numbers: &[f64], cells: &mut [u32]) {
        let thresholds = ruler.thresholds.as_slice();
        let first = thresholds[0];
        match ruler.even {
            Some(spacing) => ruler.locate_by(numbers, cells, |edge, _| first + edge * spacing),
            // SAFETY: `locate_by` clamps the edge to 0..=cells, and there are cells + 1 thresholds.
            None => ruler.locate_by(numbers, cells, |_, edge| unsafe { *thresholds.get_unchecked(edge as usize) }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::exact::decimal;

    fn places(low: f64, step: f64, cells: usize, closed: bool, denominator: Option<f64>, numbers: &[f64]) -> Vec<i32> {
        let ruler = Ruler::new(&Axis::new("x", decimal(low), decimal(step), cells, closed), denominator).unwrap();
        let mut found = vec![0; numbers.len()];
        ruler.locate(numbers, &mut found);
        found.into_iter().map(|cell| cell as i32).collect()
    }

    #[test]
    fn edges_are_the_decimals_that_were_typed() {
        assert_eq!(places(0.0, 0.1, 10, false, None, &[0.3, 0.3f64.next_down(), 0.6, 0.7, 1.0]), [3, 2, 6, 7, -1]);
        assert_eq!(
            places(-0.3, 0.1, 10, false, Some(100.0), &[-31.0, -30.0, -1.0, 0.0, 69.0, 70.0]),
            [-1, 0, 2, 3, 9, -1]
        );
    }

    #[test]
    fn cells_can_be_finer_than_the_scale() {
        assert_eq!(places(0.0, 0.004, 10, false, Some(100.0), &[0.0, 1.0, 2.0, 3.0, 4.0]), [0, 2, 5, 7, -1]);
    }

    #[test]
    fn a_closed_axis_holds_its_high_edge_and_no_more() {
        assert_eq!(places(0.0, 0.5, 2, true, None, &[1.0, 1f64.next_up()]), [1, -1]);
        assert_eq!(places(0.0, 0.5, 2, true, Some(10.0), &[10.0, 11.0]), [1, -1]);
    }

    #[test]
    fn what_is_not_finite_is_in_no_cell() {
        for step in [1.0, 0.1] {
            assert_eq!(
                places(0.0, step, 9, false, None, &[f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1e300]),
                [-1; 4]
            );
        }
    }
}
