//! Makes the words that a block's points give to a plane.

use super::block::{Calculator, Lane, Rows};
use crate::expr::{BLOCK, Term, is_true};
use crate::geometry::NO_CELL;
use crate::host::vectorised;
use crate::kernel::{Feed, Field, Op, Plane, key32, key64};
use crate::points::Dtype;

static ONES: Lane<u64> = Lane([1; BLOCK]);

pub(super) struct Feeder {
    calculator: Calculator,
    cells: Box<Lane<u32>>,
    words: Box<Lane<u64>>,
}

impl Feeder {
    pub(super) fn new() -> Self {
        Self { calculator: Calculator::new(), cells: Lane::boxed(0), words: Lane::boxed(0) }
    }

    /// The cells and words of the points that count for `plane`. `all_placed` says that none is [`NO_CELL`].
    pub(super) fn feed<'a>(
        &'a mut self,
        plane: &Plane,
        rows: &Rows<'_>,
        cells: &'a [u32],
        all_placed: bool,
    ) -> (&'a [u32], &'a [u64]) {
        let (kept, words) = (&mut self.cells.0[..cells.len()], &mut self.words.0[..cells.len()]);
        let whole_block = all_placed && plane.when.is_none();
        match &plane.when {
            Some(when) if !keep_where(self.calculator.run(when, rows), cells, kept) => return (&[], &[]),
            None if !all_placed => kept.copy_from_slice(cells),
            _ => {}
        }
        match &plane.feed {
            Feed::One if whole_block => return (cells, &ONES.0[..cells.len()]),
            Feed::One => words.fill(1),
            &Feed::Key { term: Term::Leaf(Field::Value(input)), least }
                if plane.op == Op::Max32 && rows.dtypes[input] == Dtype::F32 =>
            {
                single_keys(bytemuck::cast_slice(rows.stored(input)), least, words);
            }
            Feed::Key { term, least } => keys(self.calculator.run(term, rows), *least, plane.op == Op::Max32, words),
            Feed::Whole(input) => {
                wholes(&mut self.calculator, rows, *input, words);
            }
            Feed::Square { input, high } => {
                let signed = wholes(&mut self.calculator, rows, *input, words);
                squares(words, signed, *high);
            }
            Feed::Float(term) => addends(self.calculator.run(term, rows), words),
        }
        if whole_block {
            return (cells, words);
        }
        // With no branch, since the points that a condition keeps are seldom predictable.
        let mut count = 0;
        for at in 0..kept.len() {
            let cell = kept[at];
            (kept[count], words[count]) = (cell, words[at]);
            count += usize::from(cell != NO_CELL);
        }
        (&kept[..count], &words[..count])
    }
}

/// Writes an exact input's numerators, and says whether they are signed.
fn wholes(calculator: &mut Calculator, rows: &Rows<'_>, input: usize, words: &mut [u64]) -> bool {
    match rows.dtypes[input] {
        // Widening would round these.
        Dtype::U64 | Dtype::I64 => words.copy_from_slice(bytemuck::cast_slice(rows.stored(input))),
        _ => truncate(calculator.run(&Term::Leaf(Field::Numerator(input)), rows), words),
    }
    rows.dtypes[input] != Dtype::U64
}

vectorised! {
    fn single_keys(values: &[f32], least: bool, words: &mut [u64]) {
        for (word, &value) in words.iter_mut().zip(values) {
            *word = key32(value, least).into();
        }
    }
}

vectorised! {
    /// Returns whether any point is kept.
    fn keep_where(keep: &[f64], cells: &[u32], kept: &mut [u32]) -> bool {
        let mut all = NO_CELL;
        for ((kept, &cell), &keep) in kept.iter_mut().zip(cells).zip(keep) {
            *kept = if is_true(keep) { cell } else { NO_CELL };
            all &= *kept;
        }
        all != NO_CELL
    }
}

vectorised! {
    fn keys(values: &[f64], least: bool, single: bool, words: &mut [u64]) {
        for (word, &value) in words.iter_mut().zip(values) {
            *word = if single { key32(value as f32, least).into() } else { key64(value, least) };
        }
    }
}

vectorised! {
    fn truncate(numerators: &[f64], words: &mut [u64]) {
        for (word, &numerator) in words.iter_mut().zip(numerators) {
            // SAFETY: the numerators of an exact column are integers below 2^53. A checked cast does not vectorise.
            *word = unsafe { numerator.to_int_unchecked::<i64>() } as u64;
        }
    }
}

vectorised! {
    fn squares(words: &mut [u64], signed: bool, high: bool) {
        for word in words {
            let size = if signed { (*word as i64).unsigned_abs() } else { *word };
            *word = if high { (u128::from(size).pow(2) >> 64) as u64 } else { size.wrapping_mul(size) };
        }
    }
}

vectorised! {
    fn addends(values: &[f64], words: &mut [u64]) {
        for (word, value) in words.iter_mut().zip(values) {
            *word = if value.is_nan() { 0 } else { value.to_bits() };
        }
    }
}
