//! A block of points, small enough that all that is made from them stays in the first-level cache.

use std::ops::Range;

use crate::expr::{BLOCK, Evaluator, Leaves, Term};
use crate::host::vectorised;
use crate::kernel::Field;
use crate::points::{Decode, Dtype};

/// A block's worth of something, on a cache line's boundary so that no vector straddles two.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Lane<T>(pub [T; BLOCK]);

impl<T: Copy> Lane<T> {
    pub(super) fn boxed(value: T) -> Box<Self> {
        Box::new(Self([value; BLOCK]))
    }
}

/// Some consecutive points of a segment.
pub(super) struct Rows<'a> {
    pub dtypes: &'a [Dtype],
    pub columns: &'a [&'a [u8]],
    pub decodes: &'a [Decode],
    /// The index of the segment's first point.
    pub first: u64,
    pub rows: Range<usize>,
}

impl Rows<'_> {
    pub(super) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(super) fn stored(&self, input: usize) -> &[u8] {
        let size = self.dtypes[input].size();
        &self.columns[input][self.rows.start * size..self.rows.end * size]
    }

    /// Starts the next block on its way into the cache.
    pub(super) fn prefetch_next(&self) {
        #[cfg(target_arch = "x86_64")]
        for (column, dtype) in self.columns.iter().zip(self.dtypes) {
            use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
            for line in column[self.rows.end * dtype.size()..].chunks(64).take(BLOCK * dtype.size() / 64) {
                // SAFETY: a prefetch changes nothing, and every x86-64 has it.
                unsafe { _mm_prefetch::<_MM_HINT_T1>(line.as_ptr().cast()) };
            }
        }
    }
}

impl Leaves<Field> for Rows<'_> {
    fn write(&self, field: &Field, out: &mut [f64]) {
        let (Field::Value(input) | Field::Numerator(input)) = *field else {
            return out
                .iter_mut()
                .zip(self.rows.clone())
                .for_each(|(out, row)| *out = (self.first + row as u64) as f64);
        };
        let decode = self.decodes[input];
        decode.numerators(self.dtypes[input], self.stored(input), out);
        if *field == Field::Value(input) && decode.divide != 1.0 {
            divide(out, decode.divide);
        }
    }
}

vectorised! {
    fn divide(numerators: &mut [f64], denominator: f64) {
        for numerator in numerators {
            *numerator /= denominator;
        }
    }
}

/// Evaluates terms over a block, into room of its own.
pub(super) struct Calculator {
    evaluator: Evaluator,
    out: Box<Lane<f64>>,
}

impl Calculator {
    pub(super) fn new() -> Self {
        Self { evaluator: Default::default(), out: Lane::boxed(0.0) }
    }

    pub(super) fn run(&mut self, term: &Term<Field>, rows: &Rows<'_>) -> &[f64] {
        let out = &mut self.out.0[..rows.len()];
        self.evaluator.run(term, rows, out);
        out
    }
}
