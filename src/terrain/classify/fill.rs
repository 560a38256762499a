//! Fills holes smoothly, in a time that does not depend on their size.
//!
//! The heights are averaged into a pyramid of ever larger cells. On the way back down, a hole takes its height from the
//! level above, and is then relaxed towards its four neighbours. That is a few steps of multigrid on Laplace's equation.
//! The pyramid's cells are aligned to the origin, so a filled height does not depend on where a patch begins.

use super::patch::{Patch, Rectangle};
use crate::util::host::vectorised;

/// How often the holes are relaxed at each level.
const RELAXATIONS: usize = 2;

/// A fill with this many levels above the cells. It closes every hole within 2^levels - 1 cells of a height.
#[derive(Clone, Copy)]
pub(super) struct Fill {
    pub levels: usize,
}

/// One thread's buffers.
#[derive(Default)]
pub(super) struct Pyramid {
    levels: Vec<Patch>,
    guesses: [Vec<f32>; 2],
    row: Vec<f32>,
}

impl Fill {
    /// How far away a height can have a bearing. At each level, two cells are interpolated and each relaxation adds one.
    pub(super) const fn reach(self) -> usize {
        (2 + RELAXATIONS) * ((1 << self.levels) - 1)
    }

    /// The area that a patch must have for the cells of `wanted` to be right.
    pub(super) fn area_for(self, wanted: &Rectangle) -> Rectangle {
        wanted.grown(self.reach()).coarser(1 << self.levels).finer(1 << self.levels)
    }

    pub(super) fn apply(self, patch: &mut Patch, pyramid: &mut Pyramid) {
        pyramid.levels.resize_with(pyramid.levels.len().max(self.levels), Patch::default);
        fill_from(patch, &mut pyramid.levels[..self.levels], &mut pyramid.guesses, &mut pyramid.row);
    }
}

fn fill_from(patch: &mut Patch, above: &mut [Patch], guesses: &mut [Vec<f32>; 2], row: &mut Vec<f32>) {
    let Some((coarse, above)) = above.split_first_mut() else { return };
    average(patch, coarse);
    fill_from(coarse, above, guesses, row);

    let [guess, next] = guesses;
    guess.resize(patch.values.len(), f32::NAN);
    next.resize(patch.values.len(), f32::NAN);
    interpolate(coarse, &patch.values, guess, row);
    for _ in 0..RELAXATIONS {
        relax(&patch.values, patch.area.width(), guess, next);
        std::mem::swap(guess, next);
    }
    patch.values.copy_from_slice(guess);
}

vectorised! {
    /// The mean of the heights in each square of four cells.
    fn average(fine: &Patch, coarse: &mut Patch) {
        coarse.move_to(fine.area.coarser(2));
        let width = coarse.area.width();
        for (out, rows) in coarse.values.chunks_exact_mut(width).zip(fine.values.chunks_exact(4 * width)) {
            let (south, north) = rows.as_chunks::<2>().0.split_at(width);
            for ((out, south), north) in out.iter_mut().zip(south).zip(north) {
                let mut sum = 0.0;
                let mut count = 0.0;
                for height in [south[0], south[1], north[0], north[1]] {
                    sum += if height.is_nan() { 0.0 } else { height };
                    count += if height.is_nan() { 0.0 } else { 1.0 };
                }
                *out = sum / count;
            }
        }
    }
}

vectorised! {
    /// The `known` heights, and in their holes the level above, interpolated. `row` is a buffer.
    fn interpolate(coarse: &Patch, known: &[f32], out: &mut [f32], row: &mut Vec<f32>) {
        let width = coarse.area.width();
        let last_row = coarse.area.height() - 1;
        row.clear();
        row.resize(width + 2, f32::NAN);
        for (number, (out, known)) in out.chunks_exact_mut(2 * width).zip(known.chunks_exact(2 * width)).enumerate() {
            let near = number / 2;
            let far = if number % 2 == 0 { near.saturating_sub(1) } else { last_row.min(near + 1) };
            let [near, far] = [near, far].map(|number| &coarse.values[number * width..][..width]);
            for ((out, &near), &far) in row[1..].iter_mut().zip(near).zip(far) {
                *out = blend(near, far);
            }
            let neighbours = row.iter().zip(&row[1..]).zip(&row[2..]);
            for (pair, ((&west, &own), &east)) in out.as_chunks_mut::<2>().0.iter_mut().zip(neighbours) {
                *pair = [blend(own, west), blend(own, east)];
            }
            for (out, &known) in out.iter_mut().zip(known) {
                *out = if known.is_nan() { *out } else { known };
            }
        }
    }
}

/// The height a quarter of the way from one cell's centre to the next's. If either has none, it is the other's.
#[inline(always)]
fn blend(near: f32, far: f32) -> f32 {
    let near = if near.is_nan() { far } else { near };
    near + 0.25 * rise(near, far)
}

/// It is 0 if either has no height.
#[inline(always)]
fn rise(from: f32, to: f32) -> f32 {
    let rise = to - from;
    if rise.is_nan() { 0.0 } else { rise }
}

vectorised! {
    /// Moves each guess to the mean of its neighbours. The `known` heights stay.
    fn relax(known: &[f32], width: usize, guess: &[f32], out: &mut [f32]) {
        let count = guess.len() - 2 * width;
        out[..width].copy_from_slice(&guess[..width]);
        out[width + count..].copy_from_slice(&guess[width + count..]);
        let from = |first: usize| &guess[first..][..count];
        let (south, west, own, east, north) = (from(0), from(width - 1), from(width), from(width + 1), from(2 * width));
        let known = &known[width..][..count];
        let out = &mut out[width..][..count];
        for at in 0..count {
            let own = own[at];
            let pull = (rise(own, west[at]) + rise(own, east[at])) + (rise(own, south[at]) + rise(own, north[at]));
            out[at] = if known[at].is_nan() { own + 0.25 * pull } else { own };
        }
    }
}
