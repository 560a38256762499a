//! Finds the sample that is nearest to a place.

use super::predicates::{Place, ROUNDING, compare_lengths, squared_distance};
use super::search::{Region, Search, Seeker};
use crate::program::kernel::Sample;

struct Nearest<'s, 'a> {
    search: &'s Search<'a>,
    target: Place,
    /// Samples whose squared distance is no more than this are passed over.
    too_near: f64,
    best: Option<&'a Sample>,
    /// The squared distance of the best so far, or of the circle that is being tried.
    squared: f64,
}

impl<'a> Search<'a> {
    /// The sample that is nearest to the centre. `None` if the centre is deep in a void.
    pub(super) fn nearest(&self) -> Option<&'a Sample> {
        self.nearest_to(self.centre, -1.0, self.depth.sqrt())
    }

    /// The nearest sample at another place. The two are the ends of a Delaunay edge.
    pub(super) fn neighbour_of(&self, sample: &Sample) -> Option<&'a Sample> {
        self.nearest_to(sample.place, 0.0, 2.01 * self.radius)
    }

    fn nearest_to(&self, target: Place, too_near: f64, furthest: f64) -> Option<&'a Sample> {
        let mut radius = 0.97 * self.step;
        loop {
            radius = radius.min(furthest);
            let mut seeker = Nearest { search: self, target, too_near, best: None, squared: radius * radius };
            self.show(&mut seeker);
            if seeker.best.is_some() || radius == furthest {
                return seeker.best;
            }
            radius *= 3.0;
        }
    }
}

impl<'a> Seeker<'a> for Nearest<'_, 'a> {
    #[inline(always)]
    fn region(&self) -> Region {
        Region { centre: self.search.relative(self.target), radius: self.squared.sqrt(), line: [[0.0; 2]; 2] }
    }

    #[inline(always)]
    fn look_at(&mut self, samples: &'a [Sample]) {
        for sample in samples {
            let squared = squared_distance(sample.place, self.target);
            let may_win = (squared <= self.squared * (1.0 + ROUNDING)) & (squared > self.too_near);
            if may_win && self.search.counts(sample) && self.wins(sample, squared) {
                self.best = Some(sample);
                self.squared = squared;
            }
        }
    }
}

impl Nearest<'_, '_> {
    #[inline(always)]
    fn wins(&self, sample: &Sample, squared: f64) -> bool {
        match self.best {
            _ if squared < self.squared * (1.0 - ROUNDING) => true,
            // On the rim of the circle, rounding may have hidden a nearer one. A larger circle will tell.
            None => false,
            Some(best) if best.place == sample.place => sample.index < best.index,
            Some(best) => compare_lengths([self.target, sample.place], [self.target, best.place]).is_lt(),
        }
    }
}
