//! Exact answers to questions about places. Each tries floats first, and is sure of their sign nearly always.

use std::cmp::Ordering;

use robust::Coord;

use crate::util::exact::{two_product, two_sum};

pub(super) type Place = [f64; 2];

/// A few products and sums of differences err by less than this share of their terms' sizes.
pub(super) const ROUNDING: f64 = 16.0 * f64::EPSILON;

#[inline(always)]
pub(super) fn minus(a: Place, b: Place) -> Place {
    [a[0] - b[0], a[1] - b[1]]
}

#[inline(always)]
pub(super) fn dot(a: Place, b: Place) -> f64 {
    a[0] * b[0] + a[1] * b[1]
}

#[inline(always)]
pub(super) fn cross(a: Place, b: Place) -> f64 {
    a[0] * b[1] - a[1] * b[0]
}

#[inline(always)]
pub(super) fn squared_distance(a: Place, b: Place) -> f64 {
    dot(minus(a, b), minus(a, b))
}

#[inline(always)]
fn coord([x, y]: Place) -> Coord<f64> {
    Coord { x, y }
}

/// A number that is positive if `place` is left of the line from `a` to `b`, negative if it is right, and zero if it is on it.
#[inline(always)]
pub(super) fn side(a: Place, b: Place, place: Place) -> f64 {
    let [a_away, b_away] = [a, b].map(|end| minus(end, place));
    let terms = [a_away[0] * b_away[1], a_away[1] * b_away[0]];
    let rough = terms[0] - terms[1];
    if rough.abs() > ROUNDING * terms[0].abs() { rough } else { exact_side(a, b, place) }
}

#[cold]
fn exact_side(a: Place, b: Place, place: Place) -> f64 {
    robust::orient2d(coord(a), coord(b), coord(place))
}

/// Whether a fourth place is in the circle through three that go anticlockwise.
///
/// If it is on the circle, the last of the four in (x, y) order counts as just outside the circle through the others.
#[inline(always)]
pub(super) fn is_in_circle(corners: [Place; 3], place: Place) -> bool {
    let [a, b, c] = corners.map(|corner| minus(corner, place));
    let lifts = [a, b, c].map(|away| dot(away, away));
    let rough = lifts[0] * cross(b, c) + lifts[1] * cross(c, a) + lifts[2] * cross(a, b);
    let size = lifts[0] + lifts[1] + lifts[2];
    if rough.abs() > ROUNDING * size * size { rough > 0.0 } else { is_exactly_in_circle(corners, place) }
}

#[cold]
fn is_exactly_in_circle([a, b, c]: [Place; 3], place: Place) -> bool {
    let inside = robust::incircle(coord(a), coord(b), coord(c), coord(place));
    if inside != 0.0 {
        return inside > 0.0;
    }
    let last = [a, b, c].into_iter().fold(place, |last, other| if other > last { other } else { last });
    let facing_last = [(a, b, c), (b, c, a), (c, a, b)].into_iter().find(|(corner, ..)| *corner == last);
    facing_last.is_some_and(|(_, from, to)| side(from, to, place) > 0.0)
}

/// Whether two places are no further apart than `distance`.
#[inline(always)]
pub(super) fn are_within(a: Place, b: Place, distance: f64) -> bool {
    let rough = squared_distance(a, b);
    let limit = distance * distance;
    if (rough - limit).abs() > ROUNDING * limit {
        return rough < limit;
    }
    compare_lengths([a, b], [[distance, 0.0], [0.0, 0.0]]).is_le()
}

/// Compares the lengths of two segments.
#[cold]
pub(super) fn compare_lengths(first: [Place; 2], second: [Place; 2]) -> Ordering {
    let mut difference = Expansion::default();
    for ([from, to], sign) in [(first, 1.0), (second, -1.0)] {
        for axis in 0..2 {
            let (high, low) = two_sum(to[axis], -from[axis]);
            for (a, b) in [(high, high), (2.0 * high, low), (low, low)] {
                let (product, lost) = two_product(sign * a, b);
                difference.add(product);
                difference.add(lost);
            }
        }
    }
    difference.sign()
}

/// An exact sum of up to 24 floats. Its parts ascend in size, are not zero, and share no bits.
#[derive(Default)]
struct Expansion {
    parts: [f64; 24],
    len: usize,
}

impl Expansion {
    fn add(&mut self, mut carried: f64) {
        if carried == 0.0 {
            return;
        }
        for at in 0..std::mem::take(&mut self.len) {
            let (sum, lost) = two_sum(carried, self.parts[at]);
            self.push(lost);
            carried = sum;
        }
        self.push(carried);
    }

    fn push(&mut self, part: f64) {
        if part != 0.0 {
            self.parts[self.len] = part;
            self.len += 1;
        }
    }

    fn sign(&self) -> Ordering {
        self.parts[..self.len].last().map_or(Ordering::Equal, |largest| largest.total_cmp(&0.0))
    }
}
