//! An axis of the whole grid, continued past its bounds. kernels/common/whole_axis.cuh has the same arithmetic.
//!
//! A cell's *index* counts from the whole grid's low end, whatever the window or tile, and is negative below that end.
//! On a periodic axis each cell has an *image* in every period, and the images' indexes differ by the number of cells.

use num_bigint::BigInt;
use num_rational::BigRational;
use num_traits::ToPrimitive;

use super::Axis;
use super::axis::Progression;
use crate::util::shared_struct::shared_struct;

/// Points that are further away than this many cells share the index of the cell there.
const FURTHEST_INDEX: f64 = (1u64 << 52) as f64;
/// On a periodic axis, a point that is this many cells away has no index, since a float cannot tell its cell.
const FURTHEST_IMAGE: f64 = (1u64 << 48) as f64;
/// A place is kept within this many cells of a pass's first, so that it fits in 32 bits.
const FURTHEST_PLACE: i64 = 1 << 30;

shared_struct! {
    #[derive(Debug)]
    pub(crate) struct WholeAxis as "gf::WholeAxis" {
        cells: i64,
        is_periodic: u64,
        /// The index of the first cell that the pass stores.
        first: i64,
        /// The pass stores cells of this many periods. The lowest of those begins at the index `lowest_period`.
        periods: u64,
        lowest_period: i64,
        /// Edge `i` is `(edges[0] + i * edges[1]) / edges[2]`, in the column's domain.
        edges: [f64; 3],
        /// The centres in the same form, as values.
        centres: [f64; 3],
        low: f64,
        width: f64,
    }
}

impl WholeAxis {
    /// Stands for the index of a number that is not finite, or is too far along a periodic axis. It is below every other.
    pub(crate) const NO_INDEX: i64 = i64::MIN / 2;

    /// A pass stores `stored` cells from the cell `start` of `axis`, which may be a tile of the whole grid's axis.
    pub(super) fn new(axis: &Axis, denominator: Option<f64>, start: i64, stored: usize, is_periodic: bool) -> Self {
        let whole = axis.whole();
        let cells = whole.cells() as i64;
        let tile_start = ((axis.low() - whole.low()) / whole.step()).to_integer().to_i64().unwrap_or(0);
        let first = tile_start + start;
        let [lowest, highest] = match is_periodic {
            true => [first, first + stored as i64 - 1].map(|index| index.div_euclid(cells)),
            false => [0; 2],
        };
        let scale = BigRational::from(BigInt::from(denominator.unwrap_or(1.0) as u64));
        let first_centre = whole.low() + whole.step() / BigInt::from(2);
        Self {
            cells,
            is_periodic: is_periodic.into(),
            first,
            periods: (highest - lowest + 1) as u64,
            lowest_period: lowest * cells,
            edges: Progression::new(&(whole.low() * &scale), &(whole.step() * &scale)).in_floats(),
            centres: Progression::new(&first_centre, whole.step()).in_floats(),
            low: whole.edge(0),
            width: whole.cell(),
        }
    }

    /// The index of a number that is outside the bounds. `steps` is roughly how many cells it is from the low end.
    pub(super) fn index_outside(&self, number: f64, steps: f64) -> i64 {
        if !number.is_finite() || self.is_periodic != 0 && steps.abs() >= FURTHEST_IMAGE {
            return Self::NO_INDEX;
        }
        let edge = steps.clamp(-FURTHEST_INDEX, FURTHEST_INDEX).round_ties_even();
        let index = edge as i64 - i64::from(number < fraction(self.edges, edge));
        // The table of edges has the last word on what is inside.
        if 2 * index < self.cells { index.min(-1) } else { index.max(self.cells) }
    }

    /// Where the cell with this index is among those that the pass stores. It wraps to a large number if it is below.
    ///
    /// On a periodic axis, that is the place of the cell's image within the bounds.
    #[inline]
    pub(crate) fn place(&self, index: i64) -> u32 {
        (self.wrapped(index) - self.first).clamp(-FURTHEST_PLACE, FURTHEST_PLACE) as u32
    }

    /// Takes a cell's number in the whole grid one axis further in. It becomes NaN if the grid has no such index.
    #[inline]
    pub(crate) fn descend(&self, number: f64, index: i64) -> f64 {
        let index = self.wrapped(index);
        if (0..self.cells).contains(&index) { number * self.cells as f64 + index as f64 } else { f64::NAN }
    }

    /// On a periodic axis, the index of a cell's image within the bounds. On any other, the index itself.
    #[inline]
    fn wrapped(&self, index: i64) -> i64 {
        let wraps = self.is_periodic != 0 && !(0..self.cells).contains(&index) && index != Self::NO_INDEX;
        if wraps { index.rem_euclid(self.cells) } else { index }
    }

    #[inline]
    pub(crate) fn centre(&self, index: i64) -> f64 {
        fraction(self.centres, index as f64)
    }
}

/// While the three are integers and the numerator is below 2⁵³, this is the float nearest to the exact fraction.
#[inline]
fn fraction([first, step, denominator]: [f64; 3], steps: f64) -> f64 {
    (first + steps * step) / denominator
}
