//! The state behind `skew` and `kurtosis`. kernels/common/powers.cuh does the same arithmetic in the same order.
//!
//! Sums of the values' own cubes and fourth powers cancel badly: near 1e9 they would need over 150 bits. So a state
//! keeps the first value that it met as a *pivot*, and sums the powers of each value's distance from that. Two states
//! merge by restating one's sums about the other's pivot. Every sum carries its rounding error.

use bytemuck::{Pod, Zeroable};

use super::op::add_carrying as add;
use super::{Fold, unkey64};
use crate::util::exact::{two_product, two_sum};

/// A float, and what its roundings lost.
type FloatSum = [f64; 2];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Powers {
    /// The key of one of the values.
    pub pivot: u64,
    pub count: u64,
    /// The sums of the first to fourth powers of each value less the pivot.
    pub sums: [FloatSum; 4],
}

impl Powers {
    /// The sums as they would be if every value were greater by `distance`.
    #[inline(always)]
    pub(crate) fn shifted(&self, distance: FloatSum) -> [FloatSum; 4] {
        if self.count == 1 {
            let square = multiply(distance, distance);
            return [distance, square, multiply(square, distance), multiply(square, square)];
        }
        // Each round adds one row of Pascal's triangle to the binomial expansions.
        let mut sums = self.sums;
        let of_count = multiply([self.count as f64, 0.0], distance);
        for round in 0..4 {
            for at in (round..4).rev() {
                sums[at] = add(sums[at], if at == 0 { of_count } else { multiply(sums[at - 1], distance) });
            }
        }
        sums
    }
}

pub(crate) struct AddPowers;

impl Fold for AddPowers {
    type State = Powers;
    type Word = u64;

    /// The word is the value's key, which is 1 for NaN.
    #[inline(always)]
    fn lift(key: u64) -> Powers {
        if key > 1 { Powers { pivot: key, count: 1, ..Powers::zeroed() } } else { Powers::zeroed() }
    }

    #[inline(always)]
    fn merge(a: Powers, b: Powers) -> Powers {
        if a.count == 0 || b.count == 0 {
            return if b.count == 0 { a } else { b };
        }
        let more = b.shifted(two_sum(unkey64(b.pivot, false), -unkey64(a.pivot, false)).into());
        let mut sums = a.sums;
        for (sum, more) in sums.iter_mut().zip(more) {
            *sum = add(*sum, more);
        }
        Powers { pivot: a.pivot, count: a.count.wrapping_add(b.count), sums }
    }
}

#[inline(always)]
fn multiply(a: FloatSum, b: FloatSum) -> FloatSum {
    let (product, lost) = two_product(a[0], b[0]);
    [product, lost + (a[0] * b[1] + a[1] * (b[0] + b[1]))]
}
