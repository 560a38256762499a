//! Walks through the Delaunay triangles to the one that holds a cell's centre.

use super::apex::{Angle, WHOLE_SIDE};
use super::predicates::{Place, are_within, side, squared_distance};
use super::search::Search;
use super::triangle::Triangle;
use crate::program::kernel::Sample;

pub(super) type Edge<'a> = [&'a Sample; 2];

/// Where a walk ends.
#[derive(Clone, Copy)]
pub(super) enum Found<'a> {
    Triangle {
        triangle: Triangle<'a>,
        /// Whether its circle is narrower than the longest edge, by more than a cell.
        is_small: bool,
    },
    Void(Void),
    /// There are fewer than three samples, or they are all on one line.
    NoTriangles,
}

/// A circle that has no samples in it.
///
/// A place's *depth* in a circle is the square of the radius less the square of its distance from the middle. If a triangle
/// holds the place and has no corner in the circle, the square of its longest edge is at least three times that depth. So a
/// cell in a lake is known to be empty long before all the samples within reach of it have been seen.
#[derive(Clone, Copy)]
pub(super) enum Void {
    Around {
        middle: Place,
        squared_radius: f64,
    },
    /// The circle through the ends of a Delaunay edge. It serves only places on the left of that edge.
    LeftOf {
        edge: [Place; 2],
        cotangent: f64,
    },
}

impl Void {
    /// A depth that the place surely has.
    fn depth_of(self, place: Place) -> f64 {
        match self {
            Self::Around { middle, squared_radius } => squared_radius - squared_distance(place, middle),
            Self::LeftOf { edge, cotangent } => {
                let angle = Angle::of(edge, place);
                let depth = cotangent * angle.sine - angle.cosine - angle.error() * (1.0 + cotangent.abs());
                if angle.sine > angle.error() { depth } else { 0.0 }
            }
        }
    }
}

impl<'a> Found<'a> {
    /// The value at a centre, if this settles it. The walk must have seen all the samples within `longest` of that centre.
    #[inline(always)]
    pub(super) fn value_at(&self, centre: Place, longest: f64) -> Option<f64> {
        match *self {
            Self::NoTriangles => Some(f64::NAN),
            Self::Void(void) => (void.depth_of(centre) > Search::least_depth(longest)).then_some(f64::NAN),
            Self::Triangle { triangle, is_small } => {
                let sides @ [a, b, c] = triangle.sides(centre);
                if (a < 0.0) | (b < 0.0) | (c < 0.0) {
                    return None;
                }
                if is_small || triangle.is_short(longest) {
                    return Some(triangle.value_at(centre, sides));
                }
                // Without a corner that is too far away to count, the centre might be in a short triangle.
                let corners_count = triangle.0.iter().all(|corner| are_within(corner.place, centre, longest));
                (corners_count && !sides.contains(&0.0)).then_some(f64::NAN)
            }
        }
    }

    pub(super) fn small_triangle(&self) -> Option<Triangle<'a>> {
        match *self {
            Self::Triangle { triangle, is_small: true } => Some(triangle),
            _ => None,
        }
    }
}

impl<'a> Search<'a> {
    /// The value at the centre, from the samples that count for this search. `start` is a Delaunay edge of those.
    #[cold]
    pub(super) fn value(&self, start: Option<Edge<'a>>) -> f64 {
        let Ok(first) = start.map_or_else(|| self.first_edge(), Ok).and_then(|edge| self.beside(edge)) else {
            return f64::NAN;
        };
        let Found::Triangle { triangle, .. } = self.walk(Some(first), &mut Vec::new()) else { return f64::NAN };
        let sides = triangle.sides(self.centre);
        let has_value = triangle.is_short(self.longest) || self.touches_short_triangle(triangle, sides);
        if has_value { triangle.value_at(self.centre, sides) } else { f64::NAN }
    }

    /// `start` is a Delaunay triangle of the samples that count, if one is known. Each edge that is crossed is added to `path`.
    pub(super) fn walk(&self, start: Option<Triangle<'a>>, path: &mut Vec<Edge<'a>>) -> Found<'a> {
        let mut next = start.map_or_else(|| self.beside(self.first_edge()?), Ok);
        loop {
            let triangle = match next {
                Ok(triangle) => triangle,
                Err(found) => return found,
            };
            let sides = triangle.sides(self.centre);
            let furthest = usize::from(sides[1] < sides[0]);
            let furthest = if sides[2] < sides[furthest] { 2 } else { furthest };
            if sides[furthest] >= 0.0 {
                return Found::Triangle { triangle, is_small: self.is_small(triangle) };
            }
            let [from, to] = triangle.edge_facing(furthest);
            path.push([to, from]);
            next = self.towards_centre([to, from]);
        }
    }

    fn first_edge(&self) -> Result<Edge<'a>, Found<'a>> {
        let void = Void::Around { middle: self.centre, squared_radius: 0.9999 * self.depth };
        let nearest = self.nearest().ok_or(Found::Void(void))?;
        Ok([nearest, self.neighbour_of(nearest).ok_or(Found::NoTriangles)?])
    }

    /// The triangle on the centre's side of an edge.
    fn beside(&self, [one, other]: Edge<'a>) -> Result<Triangle<'a>, Found<'a>> {
        match side(one.place, other.place, self.centre) {
            0.0 => self.left_of([one, other]).or_else(|| self.left_of([other, one])).ok_or(Found::NoTriangles),
            0.0.. => self.towards_centre([one, other]),
            _ => self.towards_centre([other, one]),
        }
    }

    /// The triangle on the left of an edge, where the centre is too. If it would be large, the void there is found instead.
    #[inline(always)]
    fn towards_centre(&self, [from, to]: Edge<'a>) -> Result<Triangle<'a>, Found<'a>> {
        let edge = [from.place, to.place];
        let angle = Angle::of(edge, self.centre);
        let is_well_off_the_line = angle.sine > 1e-6 * angle.cosine.abs();
        let cotangent = if is_well_off_the_line { (self.depth + angle.cosine) / angle.sine } else { WHOLE_SIDE };
        let apex = self.apex(edge, cotangent).ok_or(Found::Void(Void::LeftOf { edge, cotangent }))?;
        Ok(Triangle::new([from, to, apex]))
    }

    fn left_of(&self, [from, to]: Edge<'a>) -> Option<Triangle<'a>> {
        self.apex([from.place, to.place], WHOLE_SIDE).map(|apex| Triangle::new([from, to, apex]))
    }

    #[inline(always)]
    fn is_small(&self, Triangle([a, b, c]): Triangle<'_>) -> bool {
        let Angle { cosine, sine } = Angle::of([a.place, b.place], c.place);
        let widest = 0.99 * self.longest - 2.0 * self.cell_width();
        // A circle's diameter is an edge's length over the sine of the angle that faces it.
        let is_narrow = squared_distance(a.place, b.place) * (cosine * cosine + sine * sine) < (widest * sine).powi(2);
        is_narrow & (widest > 0.0) & (sine > 1e-9 * cosine.abs())
    }

    /// Whether the centre is on an edge or a corner that a long triangle shares with a short one.
    fn touches_short_triangle(&self, triangle: Triangle<'a>, sides: [f64; 3]) -> bool {
        let is_short = |triangle: Triangle<'_>| triangle.is_short(self.longest);
        let Some(at) = triangle.0.iter().position(|corner| corner.place == self.centre) else {
            let edge = sides.iter().position(|&side| side == 0.0).map(|corner| triangle.edge_facing(corner));
            return edge.and_then(|[from, to]| self.left_of([to, from])).is_some_and(is_short);
        };
        // Go round the corner anticlockwise, and then clockwise if the hull was in the way.
        let corner = triangle.0[at];
        let [right, left] = triangle.edge_facing(at);
        for (mut spoke, last, is_anticlockwise) in [(left, right, true), (right, left, false)] {
            let edge_to = |spoke| if is_anticlockwise { [corner, spoke] } else { [spoke, corner] };
            while let Some(apex) = self.apex(edge_to(spoke).map(|end| end.place), WHOLE_SIDE) {
                if is_short(Triangle([corner, spoke, apex])) {
                    return true;
                }
                if apex.place == last.place {
                    return false;
                }
                spoke = apex;
            }
        }
        false
    }
}
