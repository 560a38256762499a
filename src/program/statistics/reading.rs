//! Reads aggregates out of finished planes. kernels/finish/bands.cuh does the same on a GPU, to the bit.

use std::ops::Range;

use super::moments;
use crate::program::expr::Leaves;
use crate::program::kernel::{Merge, Op, UserPlane, unkey32, unkey64};
use crate::source::points::Dtype;
use crate::util::exact::quotient;
use crate::util::host::{HostBuffer, vectorised};

/// A number that each cell has. Every `usize` here is a plane.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reading {
    Count(Counter),
    /// The cell's area.
    Measure,
    Extreme {
        plane: usize,
        least: bool,
        denominator: f64,
    },
    Sum(Sums),
    Mean(Counter, Sums),
    Variance(Moments),
    /// The value of a pick, or its index if it has no value.
    Picked(usize),
    /// A user's integer plane, with these bits flipped back.
    Integer {
        plane: usize,
        signed: bool,
        flipped: u64,
    },
    /// A user's sum of `f32`.
    SingleSum(usize),
}

impl Reading {
    /// The content of a plane that a user's kernel declared.
    pub(super) fn of_user(plane: usize, declared: &UserPlane) -> Self {
        let UserPlane { dtype, merge, .. } = *declared;
        let signed = matches!(dtype, Dtype::I32 | Dtype::I64);
        let least = merge == Merge::Min;
        match merge {
            Merge::Pick => Self::Picked(plane),
            Merge::Add if dtype == Dtype::F32 => Self::SingleSum(plane),
            Merge::Add if dtype == Dtype::F64 => Self::Sum(Sums::Float(plane)),
            Merge::Add | Merge::Or => Self::Integer { plane, signed, flipped: 0 },
            Merge::Min | Merge::Max if dtype.is_float() => Self::Extreme { plane, least, denominator: 1.0 },
            // This undoes `gf::whole_key` in kernels/common/words.cuh.
            Merge::Min | Merge::Max => {
                let sign = u64::from(signed) << (8 * dtype.size() - 1);
                Self::Integer { plane, signed, flipped: if least { !sign } else { sign } }
            }
        }
    }
}

/// The number of values is `all` less `missing`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Counter {
    pub all: usize,
    pub missing: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sums {
    /// An exact sum of numerators that are no further from zero than `largest`.
    Whole {
        plane: usize,
        denominator: i128,
        largest: u64,
    },
    Float(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Moments {
    pub counter: Counter,
    pub sums: Sums,
    /// The plane of the sum of squares, which is exact if `sums` is.
    pub squares: usize,
    /// The sum of the squares' high words, if they can have any.
    pub high_squares: Option<usize>,
}

/// A run of consecutive cells.
pub(crate) struct Cells<'a> {
    pub planes: &'a [(Op, HostBuffer)],
    pub range: Range<usize>,
    pub measure: f64,
}

impl Cells<'_> {
    /// The total of an integer sum, as two's complement.
    #[inline]
    pub(crate) fn whole(&self, plane: usize, cell: usize) -> i128 {
        match &self.planes[plane] {
            (Op::Add32, states) => states.cast::<u32>()[cell].into(),
            (Op::Add64, states) => states.cast::<i64>()[cell].into(),
            (_, states) => states.cast::<i128>()[cell],
        }
    }

    #[inline]
    pub(crate) fn float(&self, plane: usize, cell: usize) -> [f64; 2] {
        self.planes[plane].1.cast()[cell]
    }

    #[inline]
    pub(crate) fn count(&self, counter: Counter, cell: usize) -> i128 {
        self.whole(counter.all, cell) - counter.missing.map_or(0, |plane| self.whole(plane, cell))
    }

    /// The sum divided by `count`, which is not zero.
    fn share(&self, sums: Sums, count: i128, cell: usize) -> f64 {
        match sums {
            Sums::Whole { plane, denominator, .. } => quotient(self.whole(plane, cell), count * denominator),
            Sums::Float(plane) => moments::total(self.float(plane, cell)) / count as i64 as f64,
        }
    }

    /// The states of a float sum, in all of the cells.
    fn floats(&self, plane: usize) -> &[[f64; 2]] {
        &self.planes[plane].1.cast()[self.range.clone()]
    }

    fn counts(&self, counter: Counter, out: &mut [f64]) {
        let narrow = |plane: usize| match &self.planes[plane] {
            (Op::Add32, states) => Some(&states.cast::<u32>()[self.range.clone()]),
            _ => None,
        };
        match (narrow(counter.all), counter.missing.map(narrow)) {
            (Some(all), None) => out.iter_mut().zip(all).for_each(|(out, &all)| *out = all.into()),
            (Some(all), Some(Some(missing))) => {
                for (out, (&all, &missing)) in out.iter_mut().zip(all.iter().zip(missing)) {
                    *out = f64::from(all) - f64::from(missing);
                }
            }
            _ => self.each(out, |cell| self.count(counter, cell) as i64 as f64),
        }
    }

    fn each(&self, out: &mut [f64], value: impl Fn(usize) -> f64) {
        out.iter_mut().zip(self.range.clone()).for_each(|(out, cell)| *out = value(cell));
    }

    fn each_counted(&self, counter: Counter, out: &mut [f64], value: impl Fn(i128, usize) -> f64) {
        self.each(out, |cell| match self.count(counter, cell) {
            0 => f64::NAN,
            count => value(count, cell),
        });
    }
}

impl Leaves<Reading> for Cells<'_> {
    fn write(&self, reading: &Reading, out: &mut [f64]) {
        match *reading {
            Reading::Count(counter) => self.counts(counter, out),
            Reading::Picked(plane) => {
                let (op, states) = &self.planes[plane];
                self.each(out, |cell| match states.cast::<u64>()[cell * op.words()..][..op.words()] {
                    [0, ..] => f64::NAN,
                    [_, earliness] => !earliness as f64,
                    [.., bits] => f64::from_bits(bits),
                    [] => unreachable!("a pick has words"),
                });
            }
            Reading::Integer { plane, signed, flipped } => {
                let (op, states) = &self.planes[plane];
                self.each(out, |cell| match (op.size(), signed) {
                    (4, false) => (states.cast::<u32>()[cell] ^ flipped as u32).into(),
                    (4, true) => (states.cast::<i32>()[cell] ^ flipped as i32).into(),
                    (_, false) => (states.cast::<u64>()[cell] ^ flipped) as f64,
                    (_, true) => (states.cast::<i64>()[cell] ^ flipped as i64) as f64,
                });
            }
            Reading::SingleSum(plane) => self.each(out, |cell| (moments::total(self.float(plane, cell)) as f32).into()),
            Reading::Measure => out.fill(self.measure),
            Reading::Extreme { plane, least, denominator } => {
                let (op, states) = &self.planes[plane];
                extremes(*op, &states[self.range.start * op.size()..], least, denominator, out);
            }
            Reading::Sum(sums) => self.each(out, |cell| self.share(sums, 1, cell)),
            Reading::Mean(counter, Sums::Float(plane)) => {
                self.counts(counter, out);
                float_means(self.floats(plane), out);
            }
            Reading::Mean(counter, sums) => {
                self.each_counted(counter, out, |count, cell| self.share(sums, count, cell))
            }
            Reading::Variance(Moments { counter, sums: Sums::Float(plane), squares, .. }) => {
                self.counts(counter, out);
                float_variances(self.floats(plane), self.floats(squares), out);
            }
            Reading::Variance(Moments {
                counter,
                sums: Sums::Whole { plane, denominator, .. },
                squares,
                high_squares,
            }) => {
                self.each_counted(counter, out, |count, cell| {
                    let squares = [self.whole(squares, cell), high_squares.map_or(0, |high| self.whole(high, cell))];
                    moments::whole_variance(
                        count,
                        self.whole(plane, cell),
                        squares.map(|half| half as u128),
                        denominator,
                    )
                });
            }
        }
    }
}

vectorised! {
    fn extremes(op: Op, keys: &[u8], least: bool, denominator: f64, out: &mut [f64]) {
        if op == Op::Max32 {
            for (out, &key) in out.iter_mut().zip(bytemuck::cast_slice::<u8, u32>(keys)) {
                *out = unkey32(key, least).into();
            }
        } else {
            for (out, &key) in out.iter_mut().zip(bytemuck::cast_slice::<u8, u64>(keys)) {
                *out = unkey64(key, least);
            }
        }
        if denominator != 1.0 {
            for value in out {
                *value /= denominator;
            }
        }
    }
}

vectorised! {
    /// Replaces each count with its cell's mean.
    fn float_means(sums: &[[f64; 2]], counts: &mut [f64]) {
        for (count, &sum) in counts.iter_mut().zip(sums) {
            let mean = moments::total(sum) / *count;
            *count = if *count == 0.0 { f64::NAN } else { mean };
        }
    }
}

vectorised! {
    /// Replaces each count with its cell's variance.
    fn float_variances(sums: &[[f64; 2]], squares: &[[f64; 2]], counts: &mut [f64]) {
        for (count, (&sum, &squares)) in counts.iter_mut().zip(sums.iter().zip(squares)) {
            let variance = moments::float_variance(*count, sum, squares);
            *count = if *count == 0.0 { f64::NAN } else { variance };
        }
    }
}
