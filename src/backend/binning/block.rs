//! A block of points, small enough that all that is made from them stays in the first-level cache.

use std::ops::Range;

use super::CellIndexes;
use crate::backend::PassSpec;
use crate::program::expr::{BLOCK, Evaluator, Leaves, Term};
use crate::program::kernel::{Field, InputAddress};
use crate::source::points::{Decode, Dtype, Strided};
use crate::util::host::vectorised;

/// A block's worth of something, on a cache line's boundary so that no vector straddles two.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(crate) struct BlockArray<T>(pub [T; BLOCK]);

// SAFETY: an array of words whose size is a multiple of the alignment has no padding, and any bits are valid.
unsafe impl bytemuck::Zeroable for BlockArray<u64> {}
// SAFETY: as above.
unsafe impl bytemuck::Pod for BlockArray<u64> {}

impl<T: Copy> BlockArray<T> {
    pub(crate) fn boxed(value: T) -> Box<Self> {
        Box::new(Self([value; BLOCK]))
    }
}

/// One of a program's inputs, in a segment.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub dtype: Dtype,
    pub decode: Decode,
    pub values: Values<'a>,
    /// Where the source has the whole segment's column, if the elements of each packed vector are side by side there.
    pub in_place: Option<Strided<'a>>,
}

#[derive(Clone, Copy)]
pub(super) enum Values<'a> {
    /// The bytes of the whole segment's column.
    Stored(&'a [u8]),
    /// The place of the block's values among the derived ones.
    Derived(usize),
}

/// One block of a segment.
#[derive(Clone)]
pub(crate) struct Rows<'a> {
    pub(super) views: &'a [View<'a>],
    pub(super) derived: &'a [BlockArray<f64>],
    /// The index of the segment's first point.
    pub(super) first: u64,
    pub(super) rows: Range<usize>,
    /// The cells that the points are being folded into, once that is known.
    pub(super) indexes: Option<(&'a CellIndexes, &'a PassSpec)>,
}

impl<'a> Rows<'a> {
    /// The same points, being folded into these cells.
    pub(crate) fn in_cells(&self, indexes: &'a CellIndexes, spec: &'a PassSpec) -> Self {
        Self { indexes: Some((indexes, spec)), ..self.clone() }
    }

    pub(crate) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(crate) fn first_index(&self) -> u64 {
        self.first + self.rows.start as u64
    }

    pub(crate) fn dtype(&self, input: usize) -> Dtype {
        self.views[input].dtype
    }

    pub(crate) fn decode(&self, input: usize) -> Decode {
        self.views[input].decode
    }

    /// Where the block's numbers of an input lie, for a compiled kernel.
    pub(crate) fn input_address(&self, input: usize) -> InputAddress {
        let first = self.stored(input).as_ptr().expose_provenance() as u64;
        InputAddress::contiguous(first, self.dtype(input), self.decode(input))
    }

    /// The block's numbers of an input, before any scale is applied.
    pub(crate) fn stored(&self, input: usize) -> &[u8] {
        let View { dtype, values, .. } = &self.views[input];
        match *values {
            Values::Stored(bytes) => &bytes[self.rows.start * dtype.size()..self.rows.end * dtype.size()],
            Values::Derived(number) => bytemuck::cast_slice(&self.derived[number].0[..self.len()]),
        }
    }
}

impl Leaves<Field> for Rows<'_> {
    fn write(&self, field: &Field, out: &mut [f64]) {
        let input = match *field {
            Field::Value(input) | Field::Numerator(input) => input,
            Field::Index => {
                return out
                    .iter_mut()
                    .zip(self.rows.clone())
                    .for_each(|(out, row)| *out = (self.first + row as u64) as f64);
            }
            Field::CellIndex => {
                let (indexes, spec) = self.indexes.expect("only what is folded speaks of its cell");
                out.fill(0.0);
                for (axis, binner) in spec.binners.iter().enumerate().rev() {
                    for (at, out) in out.iter_mut().enumerate() {
                        let index = match spec.bins_on_whole_axes() {
                            true => indexes.indexes[axis].0[at],
                            false => binner.whole.first + i64::from(indexes.places[axis].0[at]),
                        };
                        *out = binner.whole.descend(*out, index);
                    }
                }
                return;
            }
            Field::Centre(axis) => {
                let (indexes, spec) = self.indexes.expect("only what is folded speaks of centres");
                let binner = &spec.binners[axis];
                if spec.bins_on_whole_axes() {
                    let points = out.iter_mut().zip(&indexes.indexes[axis].0);
                    return points.for_each(|(out, &index)| *out = binner.whole.centre(index));
                }
                let centre = |&place: &u32| binner.centres.get(place as usize).copied().unwrap_or(f64::NAN);
                return out.iter_mut().zip(&indexes.places[axis].0).for_each(|(out, place)| *out = centre(place));
            }
        };
        let decode = self.decode(input);
        decode.numerators(self.dtype(input), self.stored(input), out);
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
pub(crate) struct BlockEvaluator {
    evaluator: Evaluator,
    out: Box<BlockArray<f64>>,
}

impl BlockEvaluator {
    pub(crate) fn new() -> Self {
        Self { evaluator: Default::default(), out: BlockArray::boxed(0.0) }
    }

    pub(crate) fn run(&mut self, term: &Term<Field>, rows: &Rows<'_>) -> &[f64] {
        let out = &mut self.out.0[..rows.len()];
        self.evaluator.run(term, rows, out);
        out
    }
}
