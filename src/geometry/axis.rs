//! One axis: a run of equal cells with exact edges.

use num_bigint::BigInt;
use num_integer::Integer;
use num_rational::BigRational;
use num_traits::ToPrimitive;

use crate::util::exact::{big_quotient, nearest, quotient};

/// A run of equal cells along one column. A cell holds its low edge and not its high one.
#[derive(Clone, Debug, PartialEq)]
pub struct Axis {
    name: String,
    low: BigRational,
    step: BigRational,
    cells: usize,
    /// Whether the last cell holds its high edge too.
    closed: bool,
    part_of: PartOf,
}

/// The axis of the whole grid, for an axis of a tile.
#[derive(Clone, Debug)]
struct PartOf(Option<Box<Axis>>);

/// Axes are equal if they have the same cells, whatever they were cut from.
impl PartialEq for PartOf {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Axis {
    pub(crate) fn new(name: &str, low: BigRational, step: BigRational, cells: usize, closed: bool) -> Self {
        Self { name: name.to_owned(), low, step, cells, closed, part_of: PartOf(None) }
    }

    /// The column that is binned.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The number of cells.
    pub fn cells(&self) -> usize {
        self.cells
    }

    /// The size of a cell.
    pub fn cell(&self) -> f64 {
        nearest(&self.step)
    }

    /// The low edge of cell `index`. `edge(cells())` is the axis's high end.
    pub fn edge(&self, index: usize) -> f64 {
        nearest(&(&self.low + &self.step * BigInt::from(index)))
    }

    /// The centre of each cell, ascending.
    pub fn centres(&self) -> Vec<f64> {
        Progression::new(&(&self.low + &self.step / BigInt::from(2)), &self.step).nearest(self.cells)
    }

    /// An axis on the same lattice, over other cells, which may lie beyond this axis's ends. The result is not closed.
    pub(super) fn over(&self, first: i64, cells: usize) -> Self {
        Self { low: &self.low + &self.step * BigInt::from(first), cells, closed: false, ..self.clone() }
    }

    /// The cells as text, exactly. Saved states are compared by it, so it must not change.
    pub(crate) fn spell(&self) -> String {
        let end = if self.closed { ", closed" } else { "" };
        format!("{} cells of {} along {} from {}{end}", self.cells, self.step, self.name, self.low)
    }

    pub(crate) fn low(&self) -> &BigRational {
        &self.low
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed
    }

    /// An axis of only the given cells, each holding the same points as before.
    pub(super) fn part(&self, cells: std::ops::Range<usize>) -> Self {
        let closed = self.closed && cells.end == self.cells;
        Self { closed, part_of: PartOf(Some(self.clone().into())), ..self.over(cells.start as i64, cells.len()) }
    }

    /// The axis that this one is a [`part`](Self::part) of, or else itself.
    pub(crate) fn whole(&self) -> &Self {
        self.part_of.0.as_deref().unwrap_or(self)
    }

    pub(crate) fn step(&self) -> &BigRational {
        &self.step
    }

    /// The cell of `outer` at which this axis begins, if all its cells are cells of `outer`.
    pub(super) fn place_in(&self, outer: &Self) -> Option<usize> {
        if self.closed || self.step != outer.step {
            return (self == outer).then_some(0);
        }
        let shift = (&self.low - &outer.low) / &self.step;
        if !shift.is_integer() {
            return None;
        }
        let start = shift.to_integer().to_usize()?;
        (start.checked_add(self.cells)? <= outer.cells).then_some(start)
    }

    /// The first edge and the step, roughly, in the domain of a column with this denominator.
    pub(super) fn spacing(&self, denominator: Option<f64>) -> (f64, f64) {
        (self.edge(0) * denominator.unwrap_or(1.0), self.cell() * denominator.unwrap_or(1.0))
    }

    /// For each cell, the least number of the domain that is in the cell or beyond it. A last threshold ends the axis.
    pub(super) fn thresholds(&self, denominator: Option<f64>) -> Vec<f64> {
        match denominator.map(|denominator| BigInt::from(denominator as u64)) {
            Some(denominator) => {
                Progression::new(&(&self.low * &denominator), &(&self.step * &denominator)).ceilings(self.cells + 1)
            }
            None => Progression::new(&self.low, &self.step).nearest(self.cells + 1),
        }
    }

    /// The least number of the domain beyond the last cell, if that cell holds its high edge.
    pub(super) fn closing_threshold(&self, denominator: Option<f64>) -> Option<f64> {
        let end = &self.low + &self.step * BigInt::from(self.cells);
        self.closed.then(|| match denominator {
            Some(denominator) => {
                let last = nearest(&(end * BigInt::from(denominator as u64)).floor());
                (last + 1.0).max(last.next_up())
            }
            None => nearest(&end).next_up(),
        })
    }
}

/// The fractions `(first + i * step) / denominator`.
pub(super) struct Progression {
    first: BigInt,
    step: BigInt,
    denominator: BigInt,
}

impl Progression {
    pub(super) fn new(first: &BigRational, step: &BigRational) -> Self {
        let denominator = first.denom().lcm(step.denom());
        Self { first: (first * &denominator).to_integer(), step: (step * &denominator).to_integer(), denominator }
    }

    /// The first numerator, the step and the denominator. If floats cannot hold them, they are divided through.
    pub(super) fn in_floats(&self) -> [f64; 3] {
        let numbers = [&self.first, &self.step, &self.denominator];
        let are_exact = numbers.iter().all(|number| number.bits() <= f64::MANTISSA_DIGITS.into());
        let divisor = if are_exact { BigInt::from(1) } else { self.denominator.clone() };
        numbers.map(|number| big_quotient(number.clone(), divisor.clone()))
    }

    fn nearest(&self, count: usize) -> Vec<f64> {
        self.map(count, quotient, |numerator, denominator| big_quotient(numerator, denominator.clone()))
    }

    fn ceilings(&self, count: usize) -> Vec<f64> {
        self.map(
            count,
            |numerator, denominator| Integer::div_ceil(&numerator, &denominator) as f64,
            |numerator, denominator| nearest(&numerator.div_ceil(denominator).into()),
        )
    }

    /// Uses `small` where the numbers fit in a machine word, as they do unless someone typed 17 digits.
    fn map(&self, count: usize, small: fn(i128, i128) -> f64, big: fn(BigInt, &BigInt) -> f64) -> Vec<f64> {
        match [&self.first, &self.step, &self.denominator].map(|number| number.to_i64().map(i128::from)) {
            [Some(first), Some(step), Some(denominator)] => {
                (0..count).map(|at| small(first + at as i128 * step, denominator)).collect()
            }
            _ => (0..count).map(|at| big(&self.first + &self.step * at, &self.denominator)).collect(),
        }
    }
}
