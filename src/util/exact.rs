//! Exact arithmetic, for the places where rounding would move a point or change a result.

use num_bigint::BigInt;
use num_rational::BigRational;
use num_traits::ToPrimitive;

/// Every integer below this is an `f64`.
pub(crate) const WHOLE_LIMIT: f64 = (1u64 << 53) as f64;

/// Every integer below this is an `f32`.
pub(crate) const SINGLE_WHOLE_LIMIT: f64 = (1 << 24) as f64;

/// The decimal that a person typed to get `value`: the shortest one that gives the same `f64`.
///
/// `value` must be finite.
pub(crate) fn decimal(value: f64) -> BigRational {
    let text = format!("{value:e}");
    let (mantissa, exponent) = text.split_once('e').expect("a finite number has an exponent");
    let places = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i32);
    let digits: BigInt = mantissa.replace('.', "").parse().expect("a mantissa is digits");
    let exponent: i32 = exponent.parse().expect("an exponent is digits");
    BigRational::from(digits) * BigRational::from(BigInt::from(10)).pow(exponent - places)
}

/// The `f64` nearest to `value`.
pub(crate) fn nearest(value: &BigRational) -> f64 {
    value.to_f64().unwrap_or(f64::NAN)
}

/// The `f64` nearest to `numerator / denominator`.
pub(crate) fn big_quotient(numerator: BigInt, denominator: BigInt) -> f64 {
    nearest(&BigRational::new_raw(numerator, denominator))
}

/// The `f64` nearest to `numerator / denominator`, where the denominator is positive.
#[inline]
pub(crate) fn quotient(numerator: i128, denominator: i128) -> f64 {
    // One division of two exact operands is rounded once, and so correctly.
    if (numerator.unsigned_abs() | denominator.unsigned_abs()) >> 53 == 0 {
        numerator as i64 as f64 / denominator as i64 as f64
    } else {
        big_quotient(numerator.into(), denominator.into())
    }
}

/// The `f64` nearest to `digits / 10^places`.
#[cfg(feature = "parquet")]
#[inline]
pub(crate) fn nearest_decimal(digits: i128, places: i32) -> f64 {
    use std::io::Write;
    if digits.unsigned_abs() >> 53 == 0 && (0..=15).contains(&places) {
        return digits as i64 as f64 / 10i64.pow(places as u32) as f64;
    }
    // A parser rounds once, and is far quicker than a division of big numbers.
    let mut text = std::io::Cursor::new([0; 64]);
    write!(text, "{digits}e{}", -i64::from(places)).expect("the numbers fit");
    fast_float2::parse(&text.get_ref()[..text.position() as usize]).unwrap_or(f64::NAN)
}

/// Like [`nearest_decimal`], for more digits than an `i128` holds.
#[cfg(feature = "parquet")]
pub(crate) fn nearest_wide_decimal(digits: &BigInt, places: i32) -> f64 {
    fast_float2::parse(format!("{digits}e{}", -i64::from(places))).unwrap_or(f64::NAN)
}

/// A rounded sum, and what the rounding lost.
#[inline(always)]
pub(crate) fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let b_part = sum - a;
    (sum, (a - (sum - b_part)) + (b - b_part))
}

/// A rounded product, and what the rounding lost.
#[inline(always)]
pub(crate) fn two_product(a: f64, b: f64) -> (f64, f64) {
    let product = a * b;
    (product, a.mul_add(b, -product))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_are_what_was_typed() {
        assert_eq!(decimal(0.1), BigRational::new(1.into(), 10.into()));
        assert_eq!(decimal(-1250.0), BigRational::from(BigInt::from(-1250)));
        for value in [0.0, 0.1 + 0.2, 1.16451354e-6, f64::MAX, f64::MIN_POSITIVE] {
            assert_eq!(nearest(&decimal(value)), value);
        }
    }

    #[test]
    fn large_quotients_round_once() {
        // Rounding the numerator first would give 3002399751580330.5.
        assert_eq!(quotient((1 << 53) + 1, 3), 3002399751580331.0);
    }
}
