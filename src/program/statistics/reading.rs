//! Reads aggregates out of finished planes. kernels/finish/bands.cuh does the same on a GPU, to the bit.

use std::ops::Range;

use bytemuck::Pod;

use super::moments;
use crate::program::expr::Leaves;
use crate::program::kernel::{Merge, Op, unkey32, unkey64};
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
    /// From a plane of sums of powers: the skewness for the `power` 3, and the excess kurtosis for 4.
    Shape {
        plane: usize,
        power: u8,
    },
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
    /// One element of a user's vector plane. It reads as [`of_user`](Self::of_user) reads a plane of its own.
    Element {
        plane: usize,
        element: usize,
        dtype: Dtype,
        merge: Merge,
    },
}

impl Reading {
    /// The content of a plane that a user's kernel declared.
    pub(crate) fn of_user(plane: usize, dtype: Dtype, merge: Merge) -> Self {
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
            (Some(all), None) => narrow_counts(all, None, out),
            (Some(all), Some(missing @ Some(_))) => narrow_counts(all, missing, out),
            _ => self.each(out, |cell| self.count(counter, cell) as i64 as f64),
        }
    }

    /// Reads the states at some places in one plane. The reading is one that a user's plane can have.
    fn states(&self, reading: Reading, places: impl Iterator<Item = usize>, out: &mut [f64]) {
        fn each<T: Pod>(
            states: &HostBuffer,
            places: impl Iterator<Item = usize>,
            out: &mut [f64],
            read: impl Fn(T) -> f64,
        ) {
            let states = states.cast::<T>();
            out.iter_mut().zip(places).for_each(|(out, place)| *out = read(states[place]));
        }
        let of = |plane: usize| (self.planes[plane].0.element(), &self.planes[plane].1);
        match reading {
            Reading::Picked(plane) => match of(plane) {
                (Op::PickIndex, states) => {
                    each(
                        states,
                        places,
                        out,
                        |[key, earliness]: [u64; 2]| if key == 0 { f64::NAN } else { !earliness as f64 },
                    );
                }
                (_, states) => {
                    each(
                        states,
                        places,
                        out,
                        |[key, _, bits]: [u64; 3]| if key == 0 { f64::NAN } else { f64::from_bits(bits) },
                    );
                }
            },
            Reading::Integer { plane, signed, flipped } => match (of(plane).0.size(), signed, of(plane).1) {
                (4, false, states) => each(states, places, out, |state: u32| (state ^ flipped as u32).into()),
                (4, true, states) => each(states, places, out, |state: i32| (state ^ flipped as i32).into()),
                (_, false, states) => each(states, places, out, |state: u64| (state ^ flipped) as f64),
                (_, true, states) => each(states, places, out, |state: i64| (state ^ flipped as i64) as f64),
            },
            Reading::SingleSum(plane) => each(of(plane).1, places, out, |sum| (moments::total(sum) as f32).into()),
            Reading::Sum(Sums::Float(plane)) => each(of(plane).1, places, out, moments::total),
            Reading::Extreme { plane, least, .. } => match of(plane) {
                (Op::Max32, keys) => each(keys, places, out, |key| unkey32(key, least).into()),
                (_, keys) => each(keys, places, out, |key| unkey64(key, least)),
            },
            _ => unreachable!("no plane of a user's has this reading"),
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
            Reading::Picked(_) | Reading::Integer { .. } | Reading::SingleSum(_) => {
                self.states(*reading, self.range.clone(), out);
            }
            Reading::Element { plane, element, dtype, merge } => {
                let length = self.planes[plane].0.length();
                let places = self.range.clone().map(|cell| cell * length + element);
                self.states(Reading::of_user(plane, dtype, merge), places, out);
            }
            Reading::Measure => out.fill(self.measure),
            Reading::Extreme { plane, least, denominator } => {
                let (op, states) = &self.planes[plane];
                extremes(*op, &states[self.range.start * op.size()..], least, denominator, out);
            }
            Reading::Shape { plane, power } => {
                let states = self.planes[plane].1.cast();
                self.each(out, |cell| moments::shape(&states[cell], power));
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
    fn narrow_counts(all: &[u32], missing: Option<&[u32]>, out: &mut [f64]) {
        match missing {
            None => out.iter_mut().zip(all).for_each(|(out, &all)| *out = all.into()),
            Some(missing) => {
                for (out, (&all, &missing)) in out.iter_mut().zip(all.iter().zip(missing)) {
                    *out = f64::from(all) - f64::from(missing);
                }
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
