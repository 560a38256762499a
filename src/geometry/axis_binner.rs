//! Finds the cell of each point along one axis, straight from a column's stored numbers.
//!
//! The work is done in the narrowest arithmetic that is exact for those numbers, since a vector holds twice as many
//! `f32` as `f64`.

use std::ops::Range;

use super::bin_edges::BinEdges;
use super::{Axis, NO_CELL, WholeAxis};
use crate::source::points::{Column, Decode, Dtype, Element, with_type};
use crate::util::error::{Error, Result};
use crate::util::exact::SINGLE_WHOLE_LIMIT;
use crate::util::host::vectorised;

#[derive(Clone, Debug)]
pub(crate) struct AxisBinner {
    /// The bin edges in the column's domain: of the stored cells, or of the whole axis if the range asked for that.
    pub edges: BinEdges<f64>,
    /// How many cells the pass stores, its margins included.
    pub cells: u32,
    pub whole: WholeAxis,
    /// The edges in `f32`, where that is exact. For an exact `i32` column they are relative to the first threshold.
    single: Option<BinEdges<f32>>,
    dtype: Dtype,
    exact: bool,
    /// How many cells at each end are not the pass's own. Points there can reach the pass's own cells.
    pub margin: u32,
    /// How many cells away a radius can take a point.
    pub spread: u32,
    /// Whether another window has the cells below the pass's own, and whether one has those above.
    pub is_cut: [bool; 2],
    /// The centres of the cells. Empty unless the axis range asked for them.
    pub centres: Vec<f64>,
}

/// The cells of one axis that a pass needs.
#[derive(Clone, Debug)]
pub(crate) struct AxisRange {
    pub cells: Range<usize>,
    pub margin: usize,
    pub spread: usize,
    pub centres: bool,
    /// `Some` if each point is first given its index along the whole axis, wherever it lies.
    pub whole: Option<WholeRange>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct WholeRange {
    pub cells: usize,
    pub is_periodic: bool,
}

impl AxisRange {
    /// The number of cells, margins included.
    pub(crate) fn len(&self) -> usize {
        self.cells.len().saturating_add(2 * self.margin)
    }

    /// How many cells have their edges in the table.
    pub(crate) fn tabled_cells(&self) -> usize {
        self.whole.map_or(self.len(), |whole| whole.cells)
    }

    /// How many periods long the stored cells are, which is how many images a point has there on average. It is at
    /// least one.
    pub(crate) fn periods(&self) -> f64 {
        let periodic = self.whole.filter(|whole| whole.is_periodic);
        periodic.map_or(1.0, |whole| (self.len() as f64 / whole.cells as f64).max(1.0))
    }
}

impl AxisBinner {
    /// The axis range must have fewer than [`NO_CELL`] cells.
    pub(crate) fn new(of_grid: &Axis, column: &Column, range: &AxisRange) -> Result<Self> {
        let first_stored = range.cells.start as i64 - range.margin as i64;
        let whole = if range.whole.is_some() { of_grid.whole() } else { of_grid };
        let first = if range.whole.is_some() { 0 } else { first_stored };
        let axis = whole.over(first, range.tabled_cells());
        let denominator = column.exact().map(|(denominator, _)| denominator);
        let (low, step) = axis.spacing(denominator);
        let length = step * axis.cells() as f64;
        let furthest = low.abs().max((low + length).abs());
        if !(step > furthest * 16.0 * f64::EPSILON && (1.0 / step).is_normal() && (2.0 * furthest).is_finite()) {
            let name = axis.name();
            let cell = axis.cell();
            let near = axis.edge(0);
            return Err(Error::usage(format!("the cells along `{name}` cannot be told apart"))
                .because(format!("a 64-bit float cannot resolve {cell:e} near {near:e}"))
                .help("use a larger cell, or fewer cells"));
        }
        let mut thresholds = axis.thresholds(denominator);
        let end_of_whole = (whole.cells() as i64 - first) as usize;
        if let Some(closing) = whole.closing_threshold(denominator)
            && let Some(end) = thresholds.get_mut(end_of_whole)
        {
            *end = closing;
        }
        let resolves =
            |furthest: f64| step > furthest * 16.0 * f64::from(f32::EPSILON) && step > 1e-30 && furthest < 1e30;
        let origin = match column.dtype() {
            Dtype::F32 if !column.is_scaled() && resolves(furthest) => Some(0.0),
            Dtype::I32 if denominator.is_some() && resolves(length) && length + 2.0 < SINGLE_WHOLE_LIMIT => {
                Some(thresholds[0])
            }
            _ => None,
        };
        let single = origin.map(|origin| {
            BinEdges::new(thresholds.iter().map(|at| round_up(at - origin)).collect(), low - origin, step)
        });
        let is_periodic = range.whole.is_some_and(|whole| whole.is_periodic);
        Ok(Self {
            edges: BinEdges::new(thresholds, low, step),
            cells: range.len() as u32,
            whole: WholeAxis::new(of_grid, denominator, first_stored, range.len(), is_periodic),
            single,
            dtype: column.dtype(),
            exact: denominator.is_some(),
            margin: range.margin as u32,
            spread: range.spread as u32,
            is_cut: [range.cells.start > 0, range.cells.end < of_grid.cells()],
            centres: if range.centres { axis.centres() } else { Vec::new() },
        })
    }

    /// Whether it is this window that counts a point with this number, in the column's domain.
    ///
    /// Windows at the ends of the axis count all that lies beyond, and the first counts NaN. So of all windows exactly
    /// one counts each point. `gf::counts` in kernels/common/points.cuh is the same rule.
    #[inline(always)]
    pub(crate) fn counts(&self, number: f64) -> bool {
        let thresholds = &self.edges.thresholds;
        let has_begun = number >= thresholds[self.margin as usize];
        let has_ended = number >= thresholds[(self.cells - self.margin) as usize];
        (has_begun | !self.is_cut[0]) & !(has_ended & self.is_cut[1])
    }

    /// The same rule, for a point whose place is from [`WholeAxis::place`].
    #[inline(always)]
    pub(crate) fn counts_place(&self, place: u32) -> bool {
        let has_begun = place as i32 >= self.margin as i32;
        let has_ended = place as i32 >= (self.cells - self.margin) as i32;
        (has_begun | !self.is_cut[0]) & !(has_ended & self.is_cut[1])
    }

    /// The index along the whole axis of a number that [`locate`](Self::locate) gave the place `found`.
    ///
    /// The edges must be those of the whole axis.
    #[inline(always)]
    pub(crate) fn index(&self, number: f64, found: u32) -> i64 {
        match found {
            NO_CELL => self.whole.index_outside(number, (number - self.edges.low) * self.edges.per_step),
            found => found.into(),
        }
    }

    /// Adds this axis to each cell number, which becomes `cell * cells along this axis + place`, or `NO_CELL`.
    pub(crate) fn locate(&self, stored: &[u8], decode: Decode, cells: &mut [u32]) {
        // The stored integer that is at the first threshold.
        let start = self.edges.thresholds[0] - decode.add;
        match (&self.single, self.dtype) {
            (Some(edges), Dtype::F32) => locate_singles(edges, bytemuck::cast_slice(stored), cells),
            (Some(edges), _)
                if decode.multiply == 1.0 && start.abs() < f64::from(i32::MAX) - 2.0 * SINGLE_WHOLE_LIMIT =>
            {
                locate_integers(edges, bytemuck::cast_slice(stored), start as i32, cells);
            }
            (_, dtype) => {
                let decode = if self.exact { Decode { divide: 1.0, ..decode } } else { decode };
                with_type!(dtype, T => locate_any::<T>(&self.edges, bytemuck::cast_slice(stored), decode, cells));
            }
        }
    }
}

/// The least `f32` that is not below `threshold`, which therefore divides `f32` as the threshold does.
fn round_up(threshold: f64) -> f32 {
    let nearest = threshold as f32;
    if f64::from(nearest) < threshold { nearest.next_up() } else { nearest }
}

vectorised! {
    fn locate_singles(edges: &BinEdges<f32>, stored: &[f32], cells: &mut [u32]) {
        edges.locate(stored, |number| number, cells);
    }
}

vectorised! {
    /// A difference that wraps or is rounded is far outside the axis, and stays far outside it.
    fn locate_integers(edges: &BinEdges<f32>, stored: &[i32], start: i32, cells: &mut [u32]) {
        edges.locate(stored, |number| number.wrapping_sub(start) as f32, cells);
    }
}

vectorised! {
    fn locate_any<T: Element>(edges: &BinEdges<f64>, stored: &[T], decode: Decode, cells: &mut [u32]) {
        if decode.divide == 1.0 {
            edges.locate(stored, |number| decode.numerator(number), cells);
        } else {
            edges.locate(stored, |number| decode.numerator(number) / decode.divide, cells);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::points::Scale;
    use crate::util::exact::decimal;

    /// With a denominator, the numbers are stored as `i32`.
    fn places(low: f64, step: f64, cells: usize, closed: bool, denominator: Option<f64>, numbers: &[f64]) -> Vec<i32> {
        let axis = Axis::new("x", decimal(low), decimal(step), cells, closed);
        let Some(denominator) = denominator else {
            return locate(&axis, &Column::new("x", Dtype::F64), Decode::PLAIN, numbers);
        };
        let scale = Scale { scale: 1.0 / denominator, offset: 0.0 };
        let column = Column::scaled("x", Dtype::I32, &[scale]);
        let stored = numbers.iter().map(|&number| number as i32);
        locate(&axis, &column, Decode::new(&column, Dtype::I32, scale), &Vec::from_iter(stored))
    }

    /// Also checks that `f32` arithmetic, where it applies, agrees with `f64`.
    fn locate<T: Element>(axis: &Axis, column: &Column, decode: Decode, stored: &[T]) -> Vec<i32> {
        let range = AxisRange { cells: 0..axis.cells(), margin: 0, spread: 0, centres: false, whole: None };
        let binner = AxisBinner::new(axis, column, &range).unwrap();
        let [wide, found] = [AxisBinner { single: None, ..binner.clone() }, binner].map(|binner| {
            let mut found = vec![0; stored.len()];
            binner.locate(bytemuck::cast_slice(stored), decode, &mut found);
            found
        });
        assert!(found == wide, "{axis:?}");
        found.into_iter().map(|cell| cell as i32).collect()
    }

    #[test]
    fn narrow_arithmetic_is_exact_on_both_sides_of_every_edge() {
        let axes = [
            (0.0, 0.1, 50_000),
            (-777.7, 0.003, 400_000),
            (637_000.0, 1.5, 9000),
            (-2e7, 0.33, 500_000),
            (0.004, 0.007, 999),
        ];
        for (low, step, cells) in axes {
            let axis = Axis::new("x", decimal(low), decimal(step), cells, false);
            let edges = || (0..=cells).map(|at| low + at as f64 * step);
            let singles = edges().map(|edge| edge as f32).flat_map(|edge| [edge.next_down(), edge, edge.next_up()]);
            let singles: Vec<_> = singles.chain([f32::NAN, f32::MAX, f32::NEG_INFINITY]).collect();
            assert!(
                locate(&axis, &Column::new("x", Dtype::F32), Decode::PLAIN, &singles).iter().any(|&cell| cell > 900)
            );
            let integers = edges().flat_map(|edge| [-1.0, 0.0, 1.0].map(|by| (edge * 100.0).round() + by));
            let integers: Vec<_> = integers.chain([i32::MIN.into(), i32::MAX.into()]).collect();
            assert!(places(low, step, cells, false, Some(100.0), &integers).ends_with(&[-1, -1]));
        }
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
