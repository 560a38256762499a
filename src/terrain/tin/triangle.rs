//! The value at a place in a triangle. kernels/terrain/triangle.cuh has the same arithmetic, in the same order.

use super::predicates::{Place, are_within, minus, side};
use crate::program::kernel::Sample;
use crate::util::exact::{two_product, two_sum};

/// A triangle is a sliver if its area is less than this share of the products that the area is made of.
const SLIVER: f64 = 1e-6;

/// The corners go anticlockwise from the first in (x, y) order, so a value does not depend on how they were found.
#[derive(Clone, Copy)]
pub(super) struct Triangle<'a>(pub [&'a Sample; 3]);

impl<'a> Triangle<'a> {
    /// The corners must go anticlockwise.
    #[inline(always)]
    pub(super) fn new([a, b, c]: [&'a Sample; 3]) -> Self {
        let precedes = |one: &Sample, other: &Sample| {
            let ([x, y], [other_x, other_y]) = (one.place, other.place);
            (x < other_x) | (x == other_x) & (y < other_y)
        };
        let first = usize::from(precedes(b, a) & precedes(b, c)) + 2 * usize::from(precedes(c, a) & precedes(c, b));
        let twice = [a, b, c, a, b];
        Self([twice[first], twice[first + 1], twice[first + 2]])
    }

    /// The ends of the edge that faces a corner, with the triangle on its left.
    #[inline(always)]
    pub(super) fn edge_facing(&self, corner: usize) -> [&'a Sample; 2] {
        let [a, b, c] = self.0;
        [[b, c], [c, a], [a, b]][corner]
    }

    /// For each corner, the side that a place is on of the edge that faces it. None is negative if the triangle holds it.
    #[inline(always)]
    pub(super) fn sides(&self, place: Place) -> [f64; 3] {
        let [a, b, c] = self.0.map(|corner| corner.place);
        [side(b, c, place), side(c, a, place), side(a, b, place)]
    }

    pub(super) fn is_short(&self, longest: f64) -> bool {
        (0..3).map(|corner| self.edge_facing(corner)).all(|[from, to]| are_within(from.place, to.place, longest))
    }

    /// The value at a place that the triangle holds. On an edge it depends on that edge alone.
    #[inline(always)]
    pub(super) fn value_at(&self, place: Place, sides: [f64; 3]) -> f64 {
        let [a, b, c] = self.0;
        match sides.map(|side| side == 0.0) {
            [false, false, false] => self.value_inside(place),
            [true, false, false] => value_between(b, c, place),
            [false, true, false] => value_between(a, c, place),
            [false, false, true] => value_between(a, b, place),
            [false, true, true] => a.value,
            [true, false, true] => b.value,
            [true, true, _] => c.value,
        }
    }

    #[inline(always)]
    fn value_inside(&self, place: Place) -> f64 {
        let [a, b, c] = self.0;
        let [to_a, to_b, to_c] = self.0.map(|corner| minus(corner.place, place));
        let products = [[to_b, to_c], [to_c, to_a], [to_a, to_b]].map(|[from, to]| [from[0] * to[1], from[1] * to[0]]);
        let mut weights = products.map(|[left, right]| left - right);
        let sizes = products.map(|[left, _]| left.abs());
        if weights[0] + weights[1] + weights[2] < SLIVER * (sizes[0] + sizes[1] + sizes[2]) {
            weights = [[b, c], [c, a], [a, b]].map(|[from, to]| accurate_weight(from.place, to.place, place));
        }
        let area = weights[0] + weights[1] + weights[2];
        let rise = weights[1] * (b.value - a.value) + weights[2] * (c.value - a.value);
        if area > 0.0 { a.value + rise / area } else { a.value }
    }
}

/// Twice the area between an edge and a place on its left, with twice the usual digits.
#[cold]
fn accurate_weight(from: Place, to: Place, place: Place) -> f64 {
    let product = |one: usize, other: usize| {
        let (a, a_lost) = two_sum(from[one], -place[one]);
        let (b, b_lost) = two_sum(to[other], -place[other]);
        let (product, lost) = two_product(a, b);
        (product, lost + (a * b_lost + a_lost * b))
    };
    let (left, left_lost) = product(0, 1);
    let (right, right_lost) = product(1, 0);
    let weight = (left - right) + (left_lost - right_lost);
    if weight > 0.0 { weight } else { 0.0 }
}

fn value_between(one: &Sample, other: &Sample, place: Place) -> f64 {
    let (from, to) = if one.place < other.place { (one, other) } else { (other, one) };
    let along = minus(to.place, from.place);
    let axis = usize::from(along[1].abs() > along[0].abs());
    from.value + (to.value - from.value) * ((place[axis] - from.place[axis]) / along[axis])
}
