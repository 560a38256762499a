//! Fills holes from neighbouring cells as a band is read.
//!
//! Filling sees the whole grid and its halo, so there is no seam between passes or tiles. Each hole adds up its
//! neighbours row by row from the low corner, as kernels/finish/tiles.cu does, so both devices give the same bits.
//!
//! Each row of neighbours is read once for a whole block, and only its cells that have a value cost anything.

use super::State;
use super::state::Block;
use super::stencils::Stage;
use crate::geometry::Geometry;
use crate::program::expr::Evaluator;
use crate::util::cancel::Cancel;
use crate::util::host::vectorised;

/// This many neighbouring cells are filled side by side.
const LANES: usize = 16;

/// The weight of a neighbour: 1 / its distance, in cells along `x`.
pub(crate) struct FillWeights {
    reach: usize,
    /// How far apart two rows are, in cells along `x`.
    pub aspect: f64,
    /// For each number of rows away, the weights from left to right, with zeros for [`LANES`] more at each end.
    rows: Vec<Vec<f64>>,
}

impl FillWeights {
    pub(crate) fn new(geometry: &Geometry, reach: usize) -> Self {
        let cell = geometry.cell();
        let aspect = cell.get(1).map_or(1.0, |along_y| along_y / cell[0]);
        let row = |rows_away: usize| {
            let rise = rows_away as f64 * aspect;
            let weight = |across: usize| if across > reach { 0.0 } else { 1.0 / (across as f64).hypot(rise) };
            Vec::from_iter((0..=2 * (reach + LANES)).map(|at| weight(at.abs_diff(reach + LANES))))
        };
        Self { reach, aspect, rows: (0..=reach).map(row).collect() }
    }

    /// For each number of rows away, the weight for each number of columns away.
    pub(crate) fn quadrant(&self) -> Vec<f64> {
        self.rows.iter().flat_map(|row| &row[self.reach + LANES..][..=self.reach]).copied().collect()
    }
}

/// What has holes, and how they are filled.
pub(super) struct Holes<'a> {
    pub of: &'a Stage,
    pub weights: &'a FillWeights,
    pub is_class: bool,
}

/// [`LANES`] cells of one row, of which some are holes, and what their neighbours have given them so far.
struct Group {
    /// The first cell's row and column in the block.
    row: usize,
    column: usize,
    /// For a mean, the weighted values. For a class, the nearest class.
    values: [f64; LANES],
    /// For a mean, the weights. For a class, the squared distance to the nearest cell that has a class.
    weights: [f64; LANES],
}

/// A cell that has a value: its column, counted from the block's first, and that value.
type Known = (isize, f64);

impl State {
    /// Gives each NaN the mean of the values in the square around it, each weighted by 1 / its distance. In a band of
    /// classes a NaN takes the nearest value instead, and the smallest of several that are equally near.
    pub(super) fn close_holes(
        &self,
        band: usize,
        block: Block,
        values: &mut [f64],
        evaluator: &mut Evaluator,
        cancel: &Cancel,
    ) {
        if self.fill == 0 {
            return;
        }
        let weights = self.fill_weights.get_or_init(|| FillWeights::new(self.geometry(), self.fill));
        let holes = Holes { of: &self.stages[band], weights, is_class: self.bands()[band].is_class };
        self.fill_holes(holes, block, values, evaluator, cancel);
    }

    /// Does that for any stage, whose `values` in a block have been read.
    pub(super) fn fill_holes(
        &self,
        Holes { of, weights, is_class }: Holes<'_>,
        block: Block,
        values: &mut [f64],
        evaluator: &mut Evaluator,
        cancel: &Cancel,
    ) {
        let reach = weights.reach as isize;
        let within_reach = |axis, first: isize, last: isize| self.within_halo(axis, first - reach..last + reach + 1);
        let mut groups = groups_with_holes(values, block.width, is_class);
        let (Some(first), Some(last)) = (groups.first(), groups.last()) else { return };
        let [x, y, z] = block.corner;
        let rows = within_reach(1, y + first.row as isize, y + last.row as isize);
        let leftmost = groups.iter().map(|group| group.column).min().unwrap_or(0);
        let rightmost = groups.iter().map(|group| group.column + LANES).max().unwrap_or(0).min(block.width) - 1;
        let columns = within_reach(0, x + leftmost as isize, x + rightmost as isize);

        let mut row_values = vec![0.0; columns.len()];
        let mut known: Vec<Known> = Vec::new();
        for row in rows.take_while(|_| !columns.is_empty() && cancel.check().is_ok()) {
            let whole_row = Block { corner: [columns.start, row, z], width: columns.len() };
            self.read_stage(of, whole_row, &mut row_values, evaluator, cancel);
            known.clear();
            known.extend((columns.start - x..).zip(row_values.iter().copied()).filter(|(_, value)| !value.is_nan()));
            if known.is_empty() {
                continue;
            }
            let below = |limit: isize| groups.partition_point(|group| y + (group.row as isize) < limit);
            let near = below(row - reach)..below(row + reach + 1);
            for groups in groups[near].chunk_by_mut(|a, b| a.row == b.row) {
                let rows_away = row.abs_diff(y + groups[0].row as isize);
                match is_class {
                    true => take_nearest(groups, &known, reach, rows_away as f64 * weights.aspect),
                    false => add_weighted(groups, &known, reach, &weights.rows[rows_away]),
                }
            }
        }
        for group in groups {
            let cells = values[group.row * block.width..][group.column..block.width].iter_mut();
            for (cell, (value, weight)) in cells.zip(group.values.into_iter().zip(group.weights)) {
                if cell.is_nan() && weight > 0.0 {
                    *cell = if is_class { value } else { value / weight };
                }
            }
        }
    }
}

/// In the order of their cells.
fn groups_with_holes(values: &[f64], width: usize, is_class: bool) -> Vec<Group> {
    let [value, weight] = if is_class { [f64::NAN, f64::INFINITY] } else { [0.0; 2] };
    let mut groups = Vec::new();
    for (row, values) in values.chunks(width).enumerate() {
        for (column, values) in (0..).step_by(LANES).zip(values.chunks(LANES)) {
            if values.iter().any(|value| value.is_nan()) {
                groups.push(Group { row, column, values: [value; LANES], weights: [weight; LANES] });
            }
        }
    }
    groups
}

/// The known cells that are within reach of a group. `known` loses those that no later group can reach.
#[inline(always)]
fn near<'a>(group: &Group, known: &mut &'a [Known], reach: isize) -> impl Iterator<Item = Known> + use<'a> {
    let left = group.column as isize;
    *known = &known[known.partition_point(|&(column, _)| column < left - reach)..];
    known.iter().copied().take_while(move |&(column, _)| column < left + LANES as isize + reach)
}

vectorised! {
    /// Adds one row of known cells to the groups of one row. `weights` is the row of [`FillWeights`] between them.
    fn add_weighted(groups: &mut [Group], known: &[Known], reach: isize, weights: &[f64]) {
        let mut known = known;
        for group in groups {
            let mut sums = group.values;
            let mut totals = group.weights;
            for (column, value) in near(group, &mut known, reach) {
                let start = ((group.column + LANES) as isize - column + reach) as usize;
                let weights = &weights[start..start + LANES];
                for lane in 0..LANES {
                    // An infinite value that is out of reach must not make a NaN.
                    sums[lane] += if weights[lane] > 0.0 { weights[lane] * value } else { 0.0 };
                    totals[lane] += weights[lane];
                }
            }
            group.values = sums;
            group.weights = totals;
        }
    }
}

/// Like [`add_weighted`], for classes. The known cells' row is `rise` cells away.
fn take_nearest(groups: &mut [Group], mut known: &[Known], reach: isize, rise: f64) {
    for group in groups {
        for (column, class) in near(group, &mut known, reach) {
            for lane in 0..LANES {
                let across = column - (group.column + lane) as isize;
                let distance = (across as f64).powi(2) + rise * rise;
                if across.abs() <= reach && (distance, class) < (group.weights[lane], group.values[lane]) {
                    group.weights[lane] = distance;
                    group.values[lane] = class;
                }
            }
        }
    }
}
