//! Erosion and dilation by octagons, in place.
//!
//! A patch is treated as one long row, in which a neighbour in any direction is a fixed number of places on. Each pass
//! replaces every value with the extreme of a few that follow it, which vectorises and needs no second buffer. So the
//! result drifts towards the south-west, and each function moves the patch's area to match. What wraps round from one row
//! to the next lands only within the radius of the edge, and the values there mean nothing afterwards.

use super::patch::Patch;

/// The values that a pass keeps in registers.
const LANES: usize = 32;

/// Neither may be NaN, so that it is one instruction.
#[inline(always)]
pub(super) fn lower(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
}

#[inline(always)]
pub(super) fn higher(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

/// An octagon of radius r is the sum of r shapes of 3 × 3 cells, each a square or a cross. This many are squares, which
/// makes it nearly regular. One radius more adds one shape, so each octagon holds the one before.
#[inline(always)]
fn squares_in(radius: usize) -> usize {
    (radius as f64 * (std::f64::consts::SQRT_2 - 1.0)).round() as usize
}

/// Takes extremes over the octagon of one less than `radius` to extremes over that of `radius`.
#[inline(always)]
pub(super) fn widen_to_octagon(patch: &mut Patch, radius: usize, pick: impl Fn(f32, f32) -> f32 + Copy) {
    if squares_in(radius) > squares_in(radius - 1) {
        return over_square(patch, 1, pick);
    }
    let width = patch.area.width();
    combine(&mut patch.values, [1, width, width + 1, width + 2, 2 * width + 1], pick);
    drift(patch, 1, 1);
}

/// Gives each cell the extreme of the octagon around it.
#[inline(always)]
pub(super) fn over_octagon(patch: &mut Patch, radius: usize, pick: impl Fn(f32, f32) -> f32 + Copy) {
    let squares = squares_in(radius);
    if squares == 0 {
        return widen_to_octagon(patch, radius, pick);
    }
    // Two diagonal lines make every other cell of a diamond, and the square closes the gaps.
    let crosses = radius - squares;
    let width = patch.area.width();
    over_line(&mut patch.values, width + 1, crosses + 1, pick);
    over_line(&mut patch.values, width - 1, crosses + 1, pick);
    drift(patch, 0, crosses);
    over_square(patch, squares, pick);
}

#[inline(always)]
pub(super) fn over_square(patch: &mut Patch, radius: usize, pick: impl Fn(f32, f32) -> f32 + Copy) {
    over_line(&mut patch.values, 1, 2 * radius + 1, pick);
    over_line(&mut patch.values, patch.area.width(), 2 * radius + 1, pick);
    drift(patch, radius, radius);
}

/// Notes that each value is now that of the cell this far to the east and north.
#[inline(always)]
fn drift(patch: &mut Patch, east: usize, north: usize) {
    for (range, by) in [(&mut patch.area.columns, east), (&mut patch.area.rows, north)] {
        *range = range.start + by as i64..range.end + by as i64;
    }
}

/// The extreme of `length` values that are `step` apart. Each pass triples the length that is covered.
#[inline(always)]
fn over_line(values: &mut [f32], step: usize, length: usize, pick: impl Fn(f32, f32) -> f32 + Copy) {
    let mut covered = 1;
    while covered < length {
        let more = (length - covered).min(2 * covered);
        if more <= covered {
            combine(values, [0, more * step], pick);
        } else {
            combine(values, [0, covered * step, more * step], pick);
        }
        covered += more;
    }
}

/// Replaces each value with the extreme of those at these ascending offsets from it, as far as there are any.
#[inline(always)]
fn combine<const N: usize>(values: &mut [f32], offsets: [usize; N], pick: impl Fn(f32, f32) -> f32 + Copy) {
    let count = values.len().saturating_sub(offsets[N - 1]);
    let in_lanes = count - count % LANES;
    for first in (0..in_lanes).step_by(LANES) {
        let mut best = [0.0; LANES];
        best.copy_from_slice(&values[first + offsets[0]..][..LANES]);
        for offset in &offsets[1..] {
            let others = &values[first + offset..][..LANES];
            for lane in 0..LANES {
                best[lane] = pick(best[lane], others[lane]);
            }
        }
        values[first..][..LANES].copy_from_slice(&best);
    }
    for at in in_lanes..count {
        values[at] = offsets[1..].iter().fold(values[at + offsets[0]], |best, offset| pick(best, values[at + offset]));
    }
}

#[cfg(test)]
mod tests {
    use super::super::patch::Rectangle;
    use super::*;

    #[test]
    fn both_ways_to_an_octagon_give_the_extreme_of_its_cells() {
        let height_at = |[x, y]: [i64; 2]| ((x * 7919 + y * y * 104_729 + x * x * y * 31).rem_euclid(9973)) as f32;
        let core = Rectangle { columns: -3..6, rows: 2..7 };
        for radius in 1..=20 {
            let area = core.grown(radius);
            let [mut at_once, mut by_steps] =
                [(); 2].map(|()| Patch { area: area.clone(), values: area.cells().map(height_at).collect() });
            over_octagon(&mut at_once, radius, lower);
            (1..=radius).for_each(|radius| widen_to_octagon(&mut by_steps, radius, lower));
            for [x, y] in core.cells() {
                let is_inside =
                    |[i, j]: &[i64; 2]| (i - x).abs() + (j - y).abs() <= (radius + squares_in(radius)) as i64;
                let octagon = Rectangle::of_cell([x, y]).grown(radius).cells().filter(is_inside);
                let expected = octagon.map(height_at).fold(f32::INFINITY, lower);
                assert_eq!(at_once.values[at_once.place_of(x, y)], expected, "radius {radius}");
                assert_eq!(by_steps.values[by_steps.place_of(x, y)], expected, "radius {radius}");
            }
        }
    }
}
