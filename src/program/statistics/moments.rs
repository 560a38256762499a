//! Variance, skewness and kurtosis from sums of powers.
//!
//! Their formulas cancel badly in plain floats. Here the sums are exact integers, or have twice the usual digits.

use num_bigint::BigInt;

use crate::program::kernel::folds::{AddFloat, Powers};
use crate::program::kernel::{Fold, unkey64};
use crate::util::exact::{big_quotient, quotient, two_product, two_sum};

/// Adds a float sum and its accumulated rounding error.
#[inline(always)]
pub(super) fn total([sum, lost]: [f64; 2]) -> f64 {
    if lost.is_finite() { sum + lost } else { sum }
}

/// The `f64` nearest to the true variance. The sum of squares is `low + high * 2^64`.
pub(super) fn whole_variance(count: i128, sum: i128, [low, high]: [u128; 2], denominator: i128) -> f64 {
    let scale = count * denominator;
    let small = || {
        if high != 0 {
            return None;
        }
        let squares = i128::try_from(low).ok()?;
        Some(quotient(count.checked_mul(squares)? - sum.checked_mul(sum)?, scale.checked_mul(scale)?))
    };
    small().unwrap_or_else(|| {
        let squares = BigInt::from(low) + (BigInt::from(high) << 64u8);
        big_quotient(squares * count - BigInt::from(sum).pow(2), BigInt::from(scale).pow(2))
    })
}

#[inline(always)]
pub(super) fn float_variance(count: f64, sum: [f64; 2], squares: [f64; 2]) -> f64 {
    /// Relative to the squares, the sums are not known any better than this.
    const NOISE: f64 = 8.0 * f64::EPSILON * f64::EPSILON;

    let sum = two_sum(sum[0], sum[1]);
    let squares = two_sum(squares[0], squares[1]);
    let (left, left_lost) = two_product(count, squares.0);
    let (right, right_lost) = two_product(sum.0, sum.0);
    let spread = (left - right) + ((left_lost - right_lost) + (count * squares.1 - 2.0 * sum.0 * sum.1));
    // Equal values have no variance, and a variance is never negative. NaN passes through.
    if spread <= left * NOISE { 0.0 } else { spread / (count * count) }
}

/// The skewness for the `power` 3, and the excess kurtosis for 4. Both are NaN if the values are all equal.
pub(super) fn shape(of: &Powers, power: u8) -> f64 {
    /// The order of the points leaves noise of about 1e-30. Rounding to one part in this many hides it, so that a
    /// symmetric cell has a skewness of exactly 0.
    const STEPS: f64 = (1u64 << 50) as f64;

    if of.count < 2 {
        return f64::NAN;
    }
    let count = of.count as f64;
    // The mean is measured from the pivot.
    let mean = total(of.sums[0]) / count;
    let mean_lost = total(AddFloat::merge(of.sums[0], two_product(-mean, count).into())) / count;
    let [_, variance, third, fourth] = of.shifted([-mean, -mean_lost]).map(|sum| total(sum) / count);
    // As in SciPy, values that differ only by rounding count as equal.
    let resolution = f64::EPSILON * (unkey64(of.pivot, false) + mean);
    if variance <= resolution * resolution {
        return f64::NAN;
    }
    let value = if power == 3 { third / (variance * variance.sqrt()) } else { fourth / (variance * variance) - 3.0 };
    (value * STEPS).round_ties_even() / STEPS + 0.0
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program::kernel::folds::AddSquares;

    fn of_floats(values: impl Iterator<Item = f64> + Clone) -> f64 {
        let sum = values.clone().map(|value| AddFloat::lift(value.to_bits())).reduce(AddFloat::merge);
        let squares = values.clone().map(|value| AddSquares::lift(value.to_bits())).reduce(AddSquares::merge);
        float_variance(values.count() as f64, sum.unwrap(), squares.unwrap())
    }

    #[test]
    fn large_floats_keep_their_spread() {
        let variance = of_floats((0..30_000).map(|at| 1e9 + f64::from(at % 3) / 4.0));
        assert!((variance * 24.0 - 1.0).abs() < 1e-9, "{variance}");
        assert_eq!(of_floats([1e9 + 0.1; 3].into_iter()), 0.0);
        assert!(of_floats([1.0, f64::INFINITY].into_iter()).is_nan());
    }

    #[test]
    fn integers_past_128_bits_stay_exact() {
        let values = [u64::MAX, u64::MAX - 2].map(u128::from);
        let halves =
            [0, 64].map(|shift| values.iter().map(|value| u128::from(((value * value) >> shift) as u64)).sum());
        assert_eq!(whole_variance(2, values.iter().sum::<u128>() as i128, halves, 1), 1.0);
    }
}
