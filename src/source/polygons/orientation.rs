//! Which side of an edge a point is on, exactly. kernels/common/polygons.cuh does the same operations.
//!
//! The determinant is first computed in floats. Only if that is too near zero to trust is it summed with no rounding, as
//! in Shewchuk, "Adaptive precision floating-point arithmetic and fast robust geometric predicates" (1997).

use crate::util::exact::{two_product, two_sum};

/// The rounded determinant errs by less than this share of its two products.
const ERROR_BOUND: f64 = 2.0 * f64::EPSILON;

/// Whether `point` is left of the line from `a` to `b`, and not on it.
#[inline]
pub(super) fn is_left_of(a: [f64; 2], b: [f64; 2], point: [f64; 2]) -> bool {
    let first = (b[0] - a[0]) * (point[1] - a[1]);
    let second = (b[1] - a[1]) * (point[0] - a[0]);
    if (first - second).abs() > ERROR_BOUND * (first.abs() + second.abs()) {
        return first > second;
    }
    is_exactly_left_of(a, b, point)
}

#[cold]
fn is_exactly_left_of([ax, ay]: [f64; 2], [bx, by]: [f64; 2], [x, y]: [f64; 2]) -> bool {
    // The terms add up to the determinant. They ascend in size and share no bits, so the last that is not zero has its sign.
    let mut terms = [0.0; 12];
    let mut count = 0;
    for (left, right) in [(ax, by), (-ax, y), (-ay, bx), (ay, x), (bx, y), (-by, x)] {
        for mut carry in <[f64; 2]>::from(two_product(left, right)) {
            for term in &mut terms[..count] {
                (carry, *term) = two_sum(carry, *term);
            }
            terms[count] = carry;
            count += 1;
        }
    }
    terms.into_iter().rfind(|&term| term != 0.0).is_some_and(|term| term > 0.0)
}

#[cfg(test)]
mod tests {
    use num_rational::BigRational;

    use super::*;

    #[test]
    fn points_within_a_few_bits_of_a_line_are_on_the_side_that_fractions_give() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let offset = [0.0, 0.5, 6e6][random.usize(..3)];
            let [a, b] = [(); 2].map(|()| [(); 2].map(|()| offset + f64::from(random.i32(-50..50)) / 10.0));
            let share = f64::from(random.i32(0..=8)) / 8.0;
            let point = [0, 1].map(|axis| {
                (a[axis] + share * (b[axis] - a[axis])) * (1.0 + f64::from(random.i32(-1..=1)) * f64::EPSILON)
            });
            let [[ax, ay], [bx, by], [x, y]] =
                [a, b, point].map(|each| each.map(|along| BigRational::from_float(along).unwrap()));
            assert_eq!(
                is_left_of(a, b, point),
                (bx - &ax) * (y - &ay) > (by - &ay) * (x - &ax),
                "{a:?} {b:?} {point:?}"
            );
        }
    }
}
