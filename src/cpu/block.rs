//! A block of points, widened to `f64` once for all that is done with them.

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

/// Room for the numerators of each input.
pub(super) struct Block {
    dtypes: Vec<Dtype>,
    numerators: Vec<Lane<f64>>,
}

impl Block {
    pub(super) fn new(dtypes: Vec<Dtype>) -> Self {
        Self { numerators: vec![Lane([0.0; BLOCK]); dtypes.len()], dtypes }
    }

    /// Loads some `rows` of a segment whose first point has the index `first`.
    pub(super) fn load<'a>(
        &'a mut self,
        columns: &'a [&[u8]],
        decodes: &'a [Decode],
        first: u64,
        rows: Range<usize>,
    ) -> Rows<'a> {
        for (input, (&dtype, out)) in self.dtypes.iter().zip(&mut self.numerators).enumerate() {
            decodes[input].numerators(
                dtype,
                &columns[input][rows.start * dtype.size()..rows.end * dtype.size()],
                &mut out.0,
            );
        }
        Rows { block: self, columns, decodes, first, rows }
    }
}

/// The points of a loaded block.
pub(super) struct Rows<'a> {
    block: &'a Block,
    columns: &'a [&'a [u8]],
    decodes: &'a [Decode],
    first: u64,
    rows: Range<usize>,
}

impl Rows<'_> {
    pub(super) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(super) fn numerators(&self, input: usize) -> &[f64] {
        &self.block.numerators[input].0[..self.len()]
    }

    /// The field, if it is at hand with no arithmetic.
    pub(super) fn ready(&self, field: Field) -> Option<&[f64]> {
        match field {
            Field::Numerator(input) => Some(self.numerators(input)),
            Field::Value(input) if self.decodes[input].divide == 1.0 => Some(self.numerators(input)),
            _ => None,
        }
    }

    /// An input's own bits and whether they are signed, if it is a 64-bit integer that widening may have rounded.
    pub(super) fn long(&self, input: usize) -> Option<(&[u64], bool)> {
        let dtype = self.block.dtypes[input];
        matches!(dtype, Dtype::U64 | Dtype::I64)
            .then(|| (&bytemuck::cast_slice(self.columns[input])[self.rows.clone()], dtype == Dtype::I64))
    }
}

impl Leaves<Field> for Rows<'_> {
    fn write(&self, field: &Field, out: &mut [f64]) {
        match (self.ready(*field), *field) {
            (Some(numbers), _) => out.copy_from_slice(numbers),
            (None, Field::Value(input)) => divide(self.numerators(input), self.decodes[input].divide, out),
            (None, _) => {
                out.iter_mut().zip(self.rows.clone()).for_each(|(out, row)| *out = (self.first + row as u64) as f64)
            }
        }
    }
}

vectorised! {
    fn divide(numerators: &[f64], denominator: f64, out: &mut [f64]) {
        for (out, numerator) in out.iter_mut().zip(numerators) {
            *out = numerator / denominator;
        }
    }
}

/// Evaluates terms over a block, into room of its own unless the term is a column that is at hand.
pub(super) struct Calculator {
    evaluator: Evaluator,
    out: Box<Lane<f64>>,
}

impl Calculator {
    pub(super) fn new() -> Self {
        Self { evaluator: Default::default(), out: Lane::boxed(0.0) }
    }

    pub(super) fn run<'a>(&'a mut self, term: &Term<Field>, rows: &'a Rows<'_>) -> &'a [f64] {
        if let Term::Leaf(field) = term
            && let Some(numbers) = rows.ready(*field)
        {
            return numbers;
        }
        let out = &mut self.out.0[..rows.len()];
        self.evaluator.run(term, rows, out);
        out
    }
}
