//! Shows a seeker the samples in a region around one cell's centre, and perhaps a few more.
//!
//! A large region is taken in bands of rows, and a band that has no samples is passed in one step. So an empty region costs
//! far less than its area.

use std::ops::Range;

use super::predicates::{Place, are_within, minus};
use crate::program::kernel::{BinnedSamples, LEAST_COORDINATE, Sample};

/// A region whose box has no more cells than this is read whole.
const FEW_CELLS: usize = 64;
/// So is a band whose rows and samples are no more than this together.
const FEW_STEPS: usize = 48;
/// Circles are taken to be this many times as wide, which covers the rounding of their centres and chords.
const INFLATION: f64 = 1.0 + 1e-12;

/// The part of a circle that is left of a line. Its places are relative to the cell's centre.
pub(super) struct Region {
    pub centre: Place,
    pub radius: f64,
    /// A place on the line, and the line's direction. With no direction, the region is the whole circle.
    pub line: [Place; 2],
}

/// Looks for the best of the samples in a region, which shrinks as it finds better ones.
pub(super) trait Seeker<'a> {
    fn region(&self) -> Region;

    fn look_at(&mut self, samples: &'a [Sample]);
}

#[derive(Clone, Copy)]
pub(super) struct Search<'a> {
    samples: &'a BinnedSamples<'a>,
    /// The cell, and its centre.
    own: [usize; 2],
    pub centre: Place,
    pub longest: f64,
    /// Only samples that are this near to the centre count.
    pub radius: f64,
    /// The search may end at an empty circle that holds the centre this deeply. See `Void` in walk.rs.
    pub depth: f64,
    /// The radius of the first circle that is tried.
    pub step: f64,
    cells_a_unit: [f64; 2],
    /// The share of a cell by which rounding may have moved a place.
    slack: [f64; 2],
}

impl<'a> Search<'a> {
    pub(super) fn new(samples: &'a BinnedSamples<'a>, own: [usize; 2], longest: f64) -> Self {
        let slack = |axis: usize| {
            let centres = samples.centres[axis];
            let furthest = centres[0].abs().max(centres[centres.len() - 1].abs());
            1e-6 + 4.0 * f64::EPSILON * furthest / samples.cell[axis]
        };
        Self {
            samples,
            own,
            centre: [0, 1].map(|axis| flushed(samples.centres[axis][own[axis]])),
            longest,
            radius: longest,
            depth: Self::least_depth(longest),
            step: samples.cell[0].min(samples.cell[1]),
            cells_a_unit: samples.cell.map(f64::recip),
            slack: [0, 1].map(slack),
        }
    }

    /// No triangle with short edges holds a place that is deeper than this in an empty circle.
    pub(super) fn least_depth(longest: f64) -> f64 {
        1.001 * longest * longest / 3.0
    }

    #[inline(always)]
    pub(super) fn move_to(&mut self, column: usize) {
        self.own[0] = column;
        self.centre[0] = flushed(self.samples.centres[0][column]);
        let own_samples = self.samples.in_row(self.own[1], column..column + 1).len();
        self.step = self.samples.cell[0].min(self.samples.cell[1]) / (own_samples.max(1) as f64).sqrt();
    }

    /// Whether many edges lie between this cell's centre and the next, so that a walk is quicker from a new start.
    pub(super) fn is_crowded(&self) -> bool {
        self.samples.in_row(self.own[1], self.own[0]..self.own[0] + 1).len() > 3
    }

    /// The same search, with its radius and its depth multiplied.
    pub(super) fn widened(self, wider: f64, deeper: f64) -> Self {
        Self { radius: wider * self.radius, depth: deeper * self.depth, ..self }
    }

    /// The distance from one centre to the next in a row.
    pub(super) fn cell_width(&self) -> f64 {
        self.samples.cell[0]
    }

    #[inline(always)]
    pub(super) fn counts(&self, sample: &Sample) -> bool {
        are_within(sample.place, self.centre, self.radius)
    }

    #[inline(always)]
    pub(super) fn relative(&self, place: Place) -> Place {
        minus(place, self.centre)
    }

    #[inline(always)]
    pub(super) fn show(&self, seeker: &mut impl Seeker<'a>) {
        let region = seeker.region();
        let columns = self.cells_across(0, &region);
        let rows = self.cells_across(1, &region);
        if rows.len() * columns.len() > FEW_CELLS {
            return self.show_in_bands(seeker, region, rows);
        }
        for row in rows {
            seeker.look_at(self.samples.in_row(row, columns.clone()));
        }
    }

    #[inline(never)]
    fn show_in_bands(&self, seeker: &mut impl Seeker<'a>, mut region: Region, mut rows: Range<usize>) {
        let mut height = rows.len();
        while !rows.is_empty() {
            let band = rows.start..rows.end.min(rows.start + height);
            let columns = self.columns_in(&band, &region);
            let count = self.samples.counts.at_most(&band, &columns);
            if count == 0 {
                rows.start = band.end;
                height = 2 * band.len();
            } else if band.len() > 1 && band.len() + count > FEW_STEPS {
                height = band.len() / 2;
            } else {
                band.clone().for_each(|row| seeker.look_at(self.samples.in_row(row, columns.clone())));
                height = if 2 * (band.len() + count) <= FEW_STEPS { 2 * band.len() } else { band.len() };
                region = seeker.region();
                let left = self.cells_across(1, &region);
                rows = band.end.max(left.start)..rows.end.min(left.end);
            }
        }
    }

    /// The cells along an axis that the region's box touches.
    #[inline(always)]
    fn cells_across(&self, axis: usize, region: &Region) -> Range<usize> {
        let half = INFLATION * region.radius;
        self.cells_between(axis, region.centre[axis] - half, region.centre[axis] + half)
    }

    /// The stored cells along an axis that may have samples which count, from `low` to `high`.
    #[inline(always)]
    fn cells_between(&self, axis: usize, low: f64, high: f64) -> Range<usize> {
        let middle = self.own[axis] as i64 as f64 + 0.5;
        let first = middle - self.slack[axis] + greater(low, -self.radius) * self.cells_a_unit[axis];
        let end = middle + 1.0 + self.slack[axis] + lesser(high, self.radius) * self.cells_a_unit[axis];
        let end = (end as i64).clamp(0, self.samples.centres[axis].len() as i64);
        (first as i64).clamp(0, end) as usize..end as usize
    }

    /// The columns that the region touches in some rows.
    fn columns_in(&self, rows: &Range<usize>, region: &Region) -> Range<usize> {
        let from_centre =
            |row: usize, slack: f64| ((row as i64 - self.own[1] as i64) as f64 - 0.5 + slack) * self.samples.cell[1];
        let bottom = from_centre(rows.start, -self.slack[1]);
        let top = from_centre(rows.end, self.slack[1]);
        let squared_half_chord = |middle: f64, radius: f64| {
            let nearest = greater(greater(bottom - middle, middle - top), 0.0);
            (INFLATION * radius - nearest) * (INFLATION * radius + nearest)
        };
        let of_region = squared_half_chord(region.centre[1], region.radius);
        let of_search = squared_half_chord(0.0, self.radius);
        if of_region < 0.0 || of_search < 0.0 {
            return 0..0;
        }
        let mut low = greater(region.centre[0] - of_region.sqrt(), -of_search.sqrt());
        let mut high = lesser(region.centre[0] + of_region.sqrt(), of_search.sqrt());

        let [[x, y], [run, rise]] = region.line;
        let furthest_left = greater(run * (bottom - y), run * (top - y));
        if rise > 0.0 {
            high = lesser(high, x + furthest_left / rise);
        } else if rise < 0.0 {
            low = greater(low, x + furthest_left / rise);
        } else if furthest_left < 0.0 {
            return 0..0;
        }
        self.cells_between(0, low, high)
    }
}

#[inline(always)]
pub(super) fn flushed(coordinate: f64) -> f64 {
    if coordinate.abs() < LEAST_COORDINATE { 0.0 } else { coordinate }
}

/// These two are one instruction each, which `f64::min` and `f64::max` are not.
#[inline(always)]
fn lesser(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

#[inline(always)]
fn greater(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}
