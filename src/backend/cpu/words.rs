//! Turns a block of points into the 64-bit words that a plane's operation folds, on the CPU.

use crate::backend::binning::{BlockArray, BlockEvaluator, Rows};
use crate::geometry::NO_CELL;
use crate::program::expr::{BLOCK, Term, is_true};
use crate::program::kernel::{Feed, Field, Op, Plane, SampledValues, SortedValues, key32, key64};
use crate::source::points::Dtype;
use crate::util::host::vectorised;

static ONES: BlockArray<u64> = BlockArray([1; BLOCK]);

pub(super) struct WordMaker {
    evaluator: BlockEvaluator,
    cells: Box<BlockArray<u32>>,
    words: Vec<BlockArray<u64>>,
}

impl WordMaker {
    pub(super) fn new() -> Self {
        Self { evaluator: BlockEvaluator::new(), cells: BlockArray::boxed(0), words: vec![BlockArray([0; BLOCK]); 3] }
    }

    /// The cells and words of the points that count for a plane that takes words. `all_placed` says that no cell is [`NO_CELL`].
    pub(super) fn feed<'a>(
        &'a mut self,
        plane: &Plane,
        rows: &Rows<'_>,
        cells: &'a [u32],
        all_placed: bool,
    ) -> (&'a [u32], &'a [u64]) {
        let whole_block = all_placed && plane.when.is_none();
        let each = plane.op.words();
        if !whole_block && !self.keep(plane.when.as_ref(), rows, cells) {
            return (&[], &[]);
        }
        let words = &mut bytemuck::cast_slice_mut(&mut self.words)[..cells.len() * each];
        match &plane.feed {
            Feed::One if whole_block => return (cells, &ONES.0[..cells.len()]),
            Feed::One => words.fill(1),
            Feed::User(_) | Feed::Ranked { .. } | Feed::Interpolated(_) | Feed::Elements { .. } => {
                unreachable!("these planes take no words")
            }
            &Feed::Key { term: Term::Leaf(Field::Value(input)), least }
                if plane.op == Op::Max32 && rows.dtype(input) == Dtype::F32 =>
            {
                single_keys(bytemuck::cast_slice(rows.stored(input)), least, words);
            }
            Feed::Key { term, least } => keys(self.evaluator.run(term, rows), *least, plane.op == Op::Max32, words),
            Feed::Whole(input) => {
                wholes(&mut self.evaluator, rows, *input, words);
            }
            Feed::Square { input, high } => {
                let signed = wholes(&mut self.evaluator, rows, *input, words);
                squares(words, signed, *high);
            }
            Feed::Float(term) => addends(self.evaluator.run(term, rows), words),
            Feed::Pick { key, value } => {
                // This matches `gf::pick_key` in kernels/common/words.cuh.
                for ((words, &key), index) in
                    words.chunks_exact_mut(each).zip(self.evaluator.run(key, rows)).zip(rows.first_index()..)
                {
                    words[0] = if key.is_nan() { 0 } else { key64(key + 0.0, false) };
                    words[1] = !index;
                }
                if let Some(value) = value {
                    for (words, value) in words.chunks_exact_mut(each).zip(self.evaluator.run(value, rows)) {
                        words[2] = value.to_bits();
                    }
                }
            }
        }
        let kept = &mut self.cells.0[..cells.len()];
        let count = match each {
            _ if whole_block => return (cells, words),
            1 => compact::<1>(kept, words),
            2 => compact::<2>(kept, words),
            _ => compact::<3>(kept, words),
        };
        (&kept[..count], &words[..count * each])
    }

    /// The cell and value of each point that counts for a sort buffer.
    pub(super) fn values(
        &mut self,
        sort_buffer: &SortedValues,
        rows: &Rows<'_>,
        cells: &[u32],
    ) -> impl Iterator<Item = (u32, f64)> {
        let values = if self.keep(sort_buffer.when.as_ref(), rows, cells) {
            self.evaluator.run(&sort_buffer.term, rows)
        } else {
            &[]
        };
        let points = self.cells.0.iter().copied().zip(values.iter().copied());
        points.filter(|(cell, value)| *cell != NO_CELL && !value.is_nan())
    }

    /// The record of each point that counts for a sort buffer of samples.
    pub(super) fn samples(
        &mut self,
        SampledValues { place: [x, y], value, when }: &SampledValues,
        rows: &Rows<'_>,
        cells: &[u32],
    ) -> impl Iterator<Item = [u64; 5]> {
        let points = if self.keep(when.as_ref(), rows, cells) { cells.len() } else { 0 };
        for (term, words) in [x, y, value].into_iter().zip(&mut self.words).filter(|_| points > 0) {
            words.0[..points].copy_from_slice(bytemuck::cast_slice(self.evaluator.run(term, rows)));
        }
        let [x, y, values] = [0, 1, 2].map(|at| &self.words[at].0);
        let cells = &self.cells.0;
        let first_index = rows.first_index();
        let kept = (0..points).filter(|&at| cells[at] != NO_CELL && !f64::from_bits(values[at]).is_nan());
        kept.map(move |at| [x[at], y[at], values[at], first_index + at as u64, u64::from(cells[at]) << 32])
    }

    /// Copies the cells, with [`NO_CELL`] for each point that fails `when`. Returns false if `when` leaves no point.
    fn keep(&mut self, when: Option<&Term<Field>>, rows: &Rows<'_>, cells: &[u32]) -> bool {
        let kept = &mut self.cells.0[..cells.len()];
        match when {
            Some(when) => keep_where(self.evaluator.run(when, rows), cells, kept),
            None => {
                kept.copy_from_slice(cells);
                true
            }
        }
    }
}

/// Moves the points that have a cell to the front, with no branch, since which they are is seldom predictable.
fn compact<const WORDS: usize>(cells: &mut [u32], words: &mut [u64]) -> usize {
    let words = words.as_chunks_mut::<WORDS>().0;
    let mut count = 0;
    for at in 0..cells.len() {
        let cell = cells[at];
        cells[count] = cell;
        words[count] = words[at];
        count += usize::from(cell != NO_CELL);
    }
    count
}

/// Writes an exact input's numerators, and says whether they are signed.
fn wholes(evaluator: &mut BlockEvaluator, rows: &Rows<'_>, input: usize, words: &mut [u64]) -> bool {
    match rows.dtype(input) {
        // Going through `f64` would round 64-bit integers.
        Dtype::U64 | Dtype::I64 => words.copy_from_slice(bytemuck::cast_slice(rows.stored(input))),
        _ => truncate(evaluator.run(&Term::Leaf(Field::Numerator(input)), rows), words),
    }
    rows.dtype(input) != Dtype::U64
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
