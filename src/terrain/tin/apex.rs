//! Finds the third corner of the Delaunay triangle that is left of an edge.
//!
//! It is the sample there from which the edge looks widest, since the circle through that one holds none of the others.
//! A circle through the edge's ends is named by the cotangent of that angle, which grows as the circle swells to the left.

use super::predicates::{Place, ROUNDING, cross, dot, is_in_circle, minus, side, squared_distance};
use super::search::{Region, Search, Seeker};
use crate::program::kernel::Sample;

/// The cotangent that stands for the whole side of the edge.
pub(super) const WHOLE_SIDE: f64 = 1e100;

/// The angle that an edge subtends at a place: its cosine and sine, each times the distances to the two ends.
#[derive(Clone, Copy)]
pub(super) struct Angle {
    pub cosine: f64,
    pub sine: f64,
}

impl Angle {
    #[inline(always)]
    pub(super) fn of([a, b]: [Place; 2], place: Place) -> Self {
        let [to_a, to_b] = [a, b].map(|end| minus(end, place));
        Self { cosine: dot(to_a, to_b), sine: cross(to_a, to_b) }
    }

    /// Neither the cosine nor the sine errs by as much as this.
    #[inline(always)]
    pub(super) fn error(self) -> f64 {
        ROUNDING * (self.cosine.abs() + self.sine.abs())
    }

    /// A number that is positive if this angle is wider than the other, and a bound on its error.
    #[inline(always)]
    fn beside(self, other: Self) -> (f64, f64) {
        (other.cosine * self.sine - self.cosine * other.sine, self.error() * (other.cosine.abs() + other.sine.abs()))
    }

    /// A cotangent that is surely no less than the true one.
    #[inline(always)]
    fn greatest_cotangent(self) -> f64 {
        let cosine = self.cosine + self.error();
        let sine = if cosine < 0.0 { self.sine + self.error() } else { self.sine - self.error() };
        if sine > 0.0 { cosine / sine } else { WHOLE_SIDE }
    }
}

struct Apex<'s, 'a> {
    search: &'s Search<'a>,
    edge: [Place; 2],
    length: f64,
    /// The circle that is being tried.
    cotangent: f64,
    best: Option<&'a Sample>,
    /// The angle at the best so far, or on that circle.
    angle: Angle,
}

impl<'a> Search<'a> {
    /// The apex of a Delaunay edge. `None` says that the circle of the cotangent `limit` has no sample on the left.
    pub(super) fn apex(&self, edge: [Place; 2], limit: f64) -> Option<&'a Sample> {
        let length = squared_distance(edge[0], edge[1]).sqrt();
        let best_in = |cotangent: f64| {
            let angle = Angle { cosine: cotangent, sine: 1.0 };
            let mut seeker = Apex { search: self, edge, length, cotangent, best: None, angle };
            self.show(&mut seeker);
            seeker.best.map(|best| (best, seeker.angle))
        };
        // How far the circle rises above the middle of the edge.
        let mut height = length + self.step;
        loop {
            let cotangent = if height > 4.0 * self.radius { limit } else { height / length - 0.25 * length / height };
            let cotangent = cotangent.min(limit);
            match best_in(cotangent) {
                Some((best, angle)) => {
                    let (wider, error) = angle.beside(Angle { cosine: cotangent, sine: 1.0 });
                    // On the rim of the circle, rounding may have hidden a better one.
                    let is_sure = wider > error || cotangent == WHOLE_SIDE;
                    return if is_sure { Some(best) } else { best_in(angle.greatest_cotangent()).map(|found| found.0) };
                }
                None if cotangent == limit => return None,
                None => height *= 3.0,
            }
        }
    }
}

impl<'a> Seeker<'a> for Apex<'_, 'a> {
    #[inline(always)]
    fn region(&self) -> Region {
        let cotangent = if self.best.is_some() { self.angle.greatest_cotangent() } else { self.cotangent };
        let start = self.search.relative(self.edge[0]);
        let along @ [run, rise] = minus(self.edge[1], self.edge[0]);
        Region {
            centre: [start[0] + 0.5 * (run - cotangent * rise), start[1] + 0.5 * (rise + cotangent * run)],
            radius: 0.5 * self.length * (1.0 + cotangent * cotangent).sqrt(),
            line: [start, along],
        }
    }

    #[inline(always)]
    fn look_at(&mut self, samples: &'a [Sample]) {
        for sample in samples {
            let angle = Angle::of(self.edge, sample.place);
            let (wider, error) = angle.beside(self.angle);
            // A sample at an end of the edge has no error, and fails both.
            let may_win = (angle.sine > -angle.error()) & (wider > -error);
            if may_win && self.wins(sample, angle, wider > error) {
                self.best = Some(sample);
                self.angle = angle;
            }
        }
    }
}

impl Apex<'_, '_> {
    #[inline(always)]
    fn wins(&self, sample: &Sample, angle: Angle, is_surely_wider: bool) -> bool {
        let [a, b] = self.edge;
        let is_left = angle.sine > angle.error() || side(a, b, sample.place) > 0.0;
        if !is_left || !self.search.counts(sample) {
            return false;
        }
        match self.best {
            _ if is_surely_wider => true,
            None => true,
            Some(best) if best.place == sample.place => sample.index < best.index,
            Some(best) => is_in_circle([a, b, best.place], sample.place),
        }
    }
}
