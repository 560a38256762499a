//! The closed set of operations that a plane can have. kernels/fold/planes.cuh has the same set, under the same names.

use std::marker::PhantomData;

use bytemuck::Pod;
use rayon::prelude::*;

use crate::util::exact::{two_product, two_sum};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Op {
    /// A wrapping sum.
    Add32,
    /// A wrapping sum, which suits signed words too.
    Add64,
    /// A 128-bit sum of unsigned words.
    AddWide,
    /// A 128-bit sum of signed words.
    AddSignedWide,
    /// A sum of `f64`, and the sum of what its roundings lost.
    AddFloat,
    /// Like `AddFloat`, for the squares of `f64`.
    AddSquares,
    /// A count, and sums of the first four powers about one of the values. It is given keys.
    AddPowers,
    Max32,
    Max64,
    Or32,
    Or64,
    /// The greatest key, and the complement of the earliest index that has it.
    PickIndex,
    /// Like `PickIndex`, with the bits of that point's value too.
    Pick,
    /// This many states of another operation in each cell, side by side.
    Vector(&'static Op, u32),
}

/// An operation's arithmetic.
pub(crate) trait Fold {
    type State: Pod + Send + Sync;
    type Word: Pod;

    /// The state of a cell that has been given only `word`.
    fn lift(word: Self::Word) -> Self::State;

    fn merge(a: Self::State, b: Self::State) -> Self::State;
}

/// Evaluates `$body` with `$F` standing for the [`Fold`] of `$op`, or of its elements.
macro_rules! with_fold {
    ($op:expr, $F:ident => $body:expr) => {
        $crate::program::kernel::with_fold!(@each $op, $F, $body,
            Add32 Add<u32>, Add64 Add<u64>, AddWide AddWide, AddSignedWide AddSignedWide,
            AddFloat AddFloat, AddSquares AddSquares, AddPowers AddPowers, Max32 Max<u32>, Max64 Max<u64>,
            Or32 Or<u32>, Or64 Or<u64>, PickIndex Pick<[u64; 2]>, Pick Pick<[u64; 3]>)
    };
    (@each $op:expr, $F:ident, $body:expr, $($name:ident $fold:ident $(<$word:ty>)?),*) => {
        match $op.element() {
            $($crate::program::kernel::Op::$name => {
                type $F = $crate::program::kernel::folds::$fold $(<$word>)?;
                $body
            })*
            $crate::program::kernel::Op::Vector(..) => unreachable!("a vector's elements are no vectors"),
        }
    };
}
pub(crate) use with_fold;

impl Op {
    /// A vector's operation on each of its elements. Any other operation is its own.
    pub(crate) fn element(self) -> Self {
        if let Self::Vector(element, _) = self { *element } else { self }
    }

    /// How many states each cell has.
    pub(crate) fn length(self) -> usize {
        if let Self::Vector(_, length) = self { length as usize } else { 1 }
    }

    /// The bytes of one cell's states.
    pub(crate) fn size(self) -> usize {
        self.length() * with_fold!(self, F => size_of::<<F as Fold>::State>())
    }

    /// How many words a point gives, which is also how many times the GPU folds each segment.
    pub(crate) fn words(self) -> usize {
        with_fold!(self, F => size_of::<<F as Fold>::Word>() / size_of::<u64>())
    }

    /// Merges one plane into another of the same length.
    pub(crate) fn merge(self, into: &mut [u8], from: &[u8]) {
        fn merge<F: Fold>(into: &mut [F::State], from: &[F::State]) {
            let pairs = into.par_iter_mut().zip(from).with_min_len(1 << 15);
            pairs.for_each(|(state, &other)| *state = F::merge(*state, other));
        }
        with_fold!(self, F => merge::<F>(bytemuck::cast_slice_mut(into), bytemuck::cast_slice(from)));
    }
}

pub(crate) struct Add<T>(PhantomData<T>);
pub(crate) struct Max<T>(PhantomData<T>);
pub(crate) struct Or<T>(PhantomData<T>);
pub(crate) struct Pick<T>(PhantomData<T>);
pub(crate) struct AddWide;
pub(crate) struct AddSignedWide;
pub(crate) struct AddFloat;
pub(crate) struct AddSquares;

macro_rules! fold {
    ($fold:ty, $state:ty, |$word:ident| $lift:expr, $merge:expr) => {
        impl Fold for $fold {
            type State = $state;
            type Word = u64;

            #[inline(always)]
            fn lift($word: u64) -> $state {
                $lift
            }

            #[inline(always)]
            fn merge(a: $state, b: $state) -> $state {
                $merge(a, b)
            }
        }
    };
}
fold!(Add<u32>, u32, |word| word as u32, u32::wrapping_add);
fold!(Add<u64>, u64, |word| word, u64::wrapping_add);
fold!(Max<u32>, u32, |word| word as u32, u32::max);
fold!(Max<u64>, u64, |word| word, u64::max);
fold!(Or<u32>, u32, |word| word as u32, std::ops::BitOr::bitor);
fold!(Or<u64>, u64, |word| word, std::ops::BitOr::bitor);
fold!(AddWide, u128, |word| word.into(), u128::wrapping_add);
fold!(AddSignedWide, u128, |word| word as i64 as u128, u128::wrapping_add);
fold!(AddFloat, [f64; 2], |word| [f64::from_bits(word), 0.0], add_carrying);
fold!(AddSquares, [f64; 2], |word| two_product(f64::from_bits(word), f64::from_bits(word)).into(), add_carrying);

impl<const N: usize> Fold for Pick<[u64; N]> {
    type State = [u64; N];
    type Word = [u64; N];

    #[inline(always)]
    fn lift(word: [u64; N]) -> [u64; N] {
        if word[0] == 0 { [0; N] } else { word }
    }

    #[inline(always)]
    fn merge(a: [u64; N], b: [u64; N]) -> [u64; N] {
        if (b[0], b[1]) > (a[0], a[1]) { b } else { a }
    }
}

/// Adds two compensated sums. Once the sum is infinite its rounding error is NaN, and readers then ignore the error.
#[inline(always)]
pub(super) fn add_carrying(a: [f64; 2], b: [f64; 2]) -> [f64; 2] {
    let (sum, lost) = two_sum(a[0], b[0]);
    [sum, a[1] + (b[1] + lost)]
}
