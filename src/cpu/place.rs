//! Finds the cell of each point in a block, and accounts for the points that have none.

use super::block::{Calculator, Lane, Rows};
use crate::expr::{Term, is_true};
use crate::geometry::NO_CELL;
use crate::host::vectorised;
use crate::kernel::{Tally, key64};
use crate::plan::Pass;
use crate::points::{Element, with_type};

pub(super) struct Placer {
    calculator: Calculator,
    cells: Box<Lane<u32>>,
    valid: Box<Lane<bool>>,
    pub tally: Tally,
}

impl Placer {
    pub(super) fn new() -> Self {
        Self { calculator: Calculator::new(), cells: Lane::boxed(0), valid: Lane::boxed(true), tally: Tally::default() }
    }

    /// Each point's cell or [`NO_CELL`], and how many have a cell.
    pub(super) fn place(&mut self, pass: &Pass<'_>, rows: &Rows<'_>) -> (&[u32], usize) {
        let (program, points) = (pass.program, rows.len());
        let (cells, valid) = (&mut self.cells.0[..points], &mut self.valid.0[..points]);
        let axis = |at: usize| Term::Leaf(program.domain(program.axes[at]));

        cells.fill(if pass.rulers.is_empty() { NO_CELL } else { 0 });
        for (at, ruler) in pass.rulers.iter().enumerate().rev() {
            ruler.locate(rows.stored(program.axes[at]), rows.decodes[program.axes[at]], cells);
        }
        let mut used = count_placed(cells);

        // A point with a cell is finite, so most blocks need no check.
        valid.fill(true);
        let mut finite = points;
        if used < points {
            for at in (0..program.axes.len()).filter(|&at| program.column(program.axes[at]).exact().is_none()) {
                finite = keep_finite(self.calculator.run(&axis(at), rows), valid);
            }
        }
        for (at, &input) in program.axes.iter().enumerate().filter(|_| pass.track_range) {
            let extremes = &mut self.tally.extremes[at];
            if finite < points {
                widen_range(self.calculator.run(&axis(at), rows), valid, extremes);
                continue;
            }
            // Decoding keeps the order or reverses it, so only the ends need it.
            let (decode, exact) = (rows.decodes[input], program.column(input).exact().is_some());
            let ends = with_type!(rows.dtypes[input], T => ends::<T>(bytemuck::cast_slice(rows.stored(input))).map(|end| decode.numerator(end)));
            widen_range(&ends.map(|end| if exact { end } else { end / decode.divide }), &[true; 2], extremes);
        }
        let mut filtered = 0;
        if let Some(filter) = &program.filter {
            filtered = apply_filter(self.calculator.run(filter, rows), valid, cells);
            used = count_placed(cells);
        }
        self.tally.read += points as u64;
        self.tally.invalid += (points - finite) as u64;
        self.tally.filtered += filtered as u64;
        self.tally.outside += (finite - filtered - used) as u64;
        (cells, used)
    }
}

vectorised! {
    fn count_placed(cells: &[u32]) -> usize {
        cells.iter().map(|&cell| u32::from(cell != NO_CELL)).sum::<u32>() as usize
    }
}

vectorised! {
    /// Returns how many points are still valid.
    fn keep_finite(numbers: &[f64], valid: &mut [bool]) -> usize {
        let mut count = 0u32;
        for (valid, number) in valid.iter_mut().zip(numbers) {
            *valid &= number.is_finite();
            count += u32::from(*valid);
        }
        count as usize
    }
}

vectorised! {
    /// The least and the greatest of some numbers, none of them NaN.
    fn ends<T: Element>(numbers: &[T]) -> [T; 2] {
        // Side by side, since the compiler may not reorder comparisons of floats by itself.
        const LANES: usize = 16;
        let (lesser, greater) = (|a: T, b: T| if b < a { b } else { a }, |a: T, b: T| if b > a { b } else { a });
        let ((runs, rest), mut least, mut greatest) = (numbers.as_chunks::<LANES>(), [numbers[0]; LANES], [numbers[0]; LANES]);
        for run in runs {
            for lane in 0..LANES {
                (least[lane], greatest[lane]) = (lesser(least[lane], run[lane]), greater(greatest[lane], run[lane]));
            }
        }
        [least.iter().chain(rest).copied().fold(numbers[0], lesser), greatest.iter().chain(rest).copied().fold(numbers[0], greater)]
    }
}

vectorised! {
    fn widen_range(numbers: &[f64], valid: &[bool], extremes: &mut [u64; 2]) {
        let [mut least, mut greatest] = *extremes;
        for (&number, &valid) in numbers.iter().zip(valid) {
            let (key, mask) = (key64(number, false), u64::from(valid).wrapping_neg());
            least = least.max(!key & mask);
            greatest = greatest.max(key & mask);
        }
        *extremes = [least, greatest];
    }
}

vectorised! {
    /// Returns how many valid points were dropped.
    fn apply_filter(keep: &[f64], valid: &[bool], cells: &mut [u32]) -> usize {
        let mut count = 0u32;
        for ((cell, &keep), &valid) in cells.iter_mut().zip(keep).zip(valid) {
            *cell = if is_true(keep) { *cell } else { NO_CELL };
            count += u32::from(valid & !is_true(keep));
        }
        count as usize
    }
}
