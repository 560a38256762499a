//! Merges the planes of a saved state into a grid's planes, with the same operations that fold points.

use super::formula::{How, Leaf};
use super::header::Header;
use super::plane::{Operation, Plane};
use crate::program::kernel::folds::{Add, AddFloat, AddPowers, AddWide, Max, Or, Pick, Powers};
use crate::program::kernel::{Fold, Op, key64};
use crate::program::statistics::{Band, Counter, Moments, Reading, Statistics, Sums};
use crate::util::exact::{two_product, two_sum};
use crate::util::host::HostBuffer;

/// How a grid holds the planes of a header.
pub(super) struct Import {
    /// Each plane of the state, and the first of the grid's planes that hold it.
    planes: Vec<(Plane, usize)>,
    /// The operation of each of the grid's planes. The first plane marks the occupied cells.
    pub ops: Vec<Op>,
}

impl Import {
    pub(super) fn new(header: &Header) -> Self {
        let mut import = Self { planes: Vec::new(), ops: vec![Op::Max32] };
        for &plane in &header.planes {
            import.planes.push((plane, import.ops.len()));
            import.ops.extend(ops(plane));
        }
        import
    }

    pub(super) fn statistics(&self, header: &Header) -> Statistics {
        let bands = header.bands.iter().map(|band| Band {
            name: band.name.clone(),
            vector: band.vector.clone(),
            statistic: band.statistic.clone(),
            term: band.formula.0.map(&mut |leaf| self.reading(leaf)),
            step: band.step.0,
            verbatim: band.verbatim,
            is_height: band.height,
            is_class: false,
        });
        Statistics {
            bands: bands.collect(),
            presence: 0,
            notes: header.notes.clone(),
            recipe: header.job.clone(),
            keyed_by_index: self.planes.iter().filter(|(plane, _)| *plane == Plane::Last).map(|&(_, at)| at).collect(),
            unbounded: None,
        }
    }

    fn reading(&self, leaf: &Leaf) -> Reading {
        let plane = |nth: usize| self.planes[leaf.planes[nth]];
        let counter = || Counter { all: plane(0).1, missing: None };
        let sums = |(kind, plane): (Plane, usize)| {
            kind.unit().map_or(Sums::Float(plane), |unit| Sums::Whole {
                plane,
                denominator: unit.denominator.into(),
                largest: unit.largest,
            })
        };
        match leaf.how {
            How::Measure => Reading::Measure,
            How::Single => Reading::SingleSum(plane(0).1),
            How::Mean => Reading::Mean(counter(), sums(plane(1))),
            How::Variance => {
                let (kind, squares) = plane(2);
                let high_squares = kind.unit().map(|_| squares + 1);
                Reading::Variance(Moments { counter: counter(), sums: sums(plane(1)), squares, high_squares })
            }
            How::Skew => Reading::Shape { plane: plane(0).1, power: 3 },
            How::Kurtosis => Reading::Shape { plane: plane(0).1, power: 4 },
            How::Value => match plane(0) {
                (Plane::Count, _) => Reading::Count(counter()),
                (kind @ (Plane::Min | Plane::Max), plane) => {
                    Reading::Extreme { plane, least: kind == Plane::Min, denominator: 1.0 }
                }
                (Plane::Sum { .. }, _) => Reading::Sum(sums(plane(0))),
                (Plane::Squares { .. } | Plane::Powers, _) => unreachable!("a header that asks for this is refused"),
                (Plane::Pick | Plane::Last, plane) => Reading::Picked(plane),
                (Plane::Integer { bits, signed, merge }, plane) => {
                    Reading::Integer { plane, signed, flipped: flipped(bits, signed, merge) }
                }
            },
        }
    }

    /// Merges `words`, from a part's plane of kind `from`, into merged plane `number`, whose kind can hold that part's
    /// values. Point indexes move by `shift`.
    pub(super) fn absorb(
        &self,
        number: usize,
        (from, words): (Plane, &[u64]),
        shift: u64,
        slots: &[usize],
        planes: &mut [(Op, HostBuffer)],
    ) {
        let (to, at) = self.planes[number];
        let op = planes[at].0;
        let plane = &mut planes[at].1;
        let factor = from.unit().zip(to.unit()).map(|(from, to)| to.denominator / from.denominator);
        let denominator = from.unit().map_or(1.0, |unit| unit.denominator as f64);
        let wide = |low: u64, high: u64| u128::from(high) << 64 | u128::from(low);
        match (from, factor) {
            (Plane::Count, _) => fold::<Add<u64>, 1>(plane, slots, words, |[count]| count),
            (Plane::Min | Plane::Max, _) => {
                fold::<Max<u64>, 1>(plane, slots, words, |[bits]| key64(f64::from_bits(bits), from == Plane::Min));
            }
            (Plane::Sum { unit: None } | Plane::Squares { unit: None }, _) => {
                fold::<AddFloat, 2>(plane, slots, words, |bits| bits.map(f64::from_bits));
            }
            (Plane::Sum { .. }, Some(factor)) => {
                fold::<AddWide, 2>(plane, slots, words, |[low, high]| wide(low, high).wrapping_mul(factor.into()));
            }
            (Plane::Sum { .. }, None) => fold::<AddFloat, 2>(plane, slots, words, |[low, high]| {
                let sum = wide(low, high) as i128;
                let size = [sum.unsigned_abs() as u64, (sum.unsigned_abs() >> 64) as u64];
                divided(as_floats(&size), denominator).map(|half| if sum < 0 { -half } else { half })
            }),
            // The low plane takes 96 bits, so that most sums need no other, and many can be added with no carry.
            (Plane::Squares { .. }, Some(factor)) => {
                let scaled = |sum| times(times(sum, factor), factor);
                fold::<AddWide, 3>(plane, slots, words, |sum| wide(scaled(sum)[0], scaled(sum)[1] & 0xffff_ffff));
                fold::<AddWide, 3>(&mut planes[at + 1].1, slots, words, |sum| {
                    wide(scaled(sum)[1] & !0xffff_ffff, scaled(sum)[2])
                });
            }
            (Plane::Squares { .. }, None) => fold::<AddFloat, 3>(plane, slots, words, |sum| {
                divided(divided(as_floats(&sum), denominator), denominator)
            }),
            (Plane::Powers, _) => fold::<AddPowers, 10>(plane, slots, words, |[pivot, count, sums @ ..]| match count {
                0 => AddPowers::lift(0),
                _ => Powers { pivot: key64(f64::from_bits(pivot), false), count, sums: bytemuck::cast(sums) },
            }),
            (Plane::Pick | Plane::Last, _) => fold::<Pick<[u64; 3]>, 3>(plane, slots, words, |[key, index, value]| {
                let key = f64::from_bits(key);
                let index = index.wrapping_add(shift);
                let moved = if from == Plane::Last { index as f64 } else { key + 0.0 };
                if key.is_nan() { [0; 3] } else { [key64(moved, false), !index, value] }
            }),
            (Plane::Integer { bits, signed, merge }, _) => {
                let flipped = flipped(bits, signed, merge);
                let word = |[word]: [u64; 1]| word ^ flipped;
                let half = |[word]: [u64; 1]| (word ^ flipped) as u32;
                match op {
                    Op::Add32 => fold::<Add<u32>, 1>(plane, slots, words, half),
                    Op::Max32 => fold::<Max<u32>, 1>(plane, slots, words, half),
                    Op::Or32 => fold::<Or<u32>, 1>(plane, slots, words, half),
                    Op::Add64 => fold::<Add<u64>, 1>(plane, slots, words, word),
                    Op::Max64 => fold::<Max<u64>, 1>(plane, slots, words, word),
                    _ => fold::<Or<u64>, 1>(plane, slots, words, word),
                }
            }
        }
    }
}

fn ops(plane: Plane) -> Vec<Op> {
    match plane {
        Plane::Count => vec![Op::Add64],
        Plane::Min | Plane::Max => vec![Op::Max64],
        Plane::Sum { unit: None } | Plane::Squares { unit: None } => vec![Op::AddFloat],
        Plane::Sum { .. } => vec![Op::AddSignedWide],
        Plane::Squares { .. } => vec![Op::AddWide; 2],
        Plane::Powers => vec![Op::AddPowers],
        Plane::Pick | Plane::Last => vec![Op::Pick],
        Plane::Integer { bits, merge, .. } => {
            let widths = match merge {
                Operation::Add => [Op::Add32, Op::Add64],
                Operation::Min | Operation::Max => [Op::Max32, Op::Max64],
                Operation::Or => [Op::Or32, Op::Or64],
            };
            vec![widths[usize::from(bits == 64)]]
        }
    }
}

/// The bits that a plane holds inverted, as in [`Reading::Integer`].
fn flipped(bits: u8, signed: bool, merge: Operation) -> u64 {
    let sign = u64::from(signed) << (bits - 1);
    match merge {
        Operation::Add | Operation::Or => 0,
        Operation::Min => !sign,
        Operation::Max => sign,
    }
}

fn fold<F: Fold, const N: usize>(
    plane: &mut HostBuffer,
    slots: &[usize],
    words: &[u64],
    lift: impl Fn([u64; N]) -> F::State,
) {
    let states = plane.cast_mut::<F::State>();
    for (&slot, &words) in slots.iter().zip(words.as_chunks().0) {
        states[slot] = F::merge(states[slot], lift(words));
    }
}

/// Multiplies an integer of three words, lowest word first.
fn times(words: [u64; 3], factor: u64) -> [u64; 3] {
    let mut carry = 0;
    words.map(|word| {
        let product = u128::from(word) * u128::from(factor) + carry;
        carry = product >> 64;
        product as u64
    })
}

/// Converts an unsigned integer, lowest word first, to a float and its rounding error.
fn as_floats(words: &[u64]) -> [f64; 2] {
    let halves = words.iter().flat_map(|&word| [word as u32, (word >> 32) as u32]);
    halves.rfold([0.0; 2], |[sum, lost], half| {
        let (sum, more) = two_sum(sum * 2f64.powi(32), half.into());
        [sum, lost * 2f64.powi(32) + more]
    })
}

fn divided([sum, lost]: [f64; 2], divisor: f64) -> [f64; 2] {
    let quotient = sum / divisor;
    let (back, back_lost) = two_product(quotient, divisor);
    [quotient, (sum - back - back_lost + lost) / divisor]
}
