//! Gives back the ground that only the large openings took.
//!
//! A large octagon does not fit into the corners of a terrace or of a cliff's top, so they fall as a roof does. But they
//! are joined smoothly to ground that stays, and a roof is not. So the ground grows back into them, a cell at a time.

use super::patch::Patch;
use crate::util::host::vectorised;

/// Grows `ground` by up to `steps` cells, into the cells of `doubtful` that are within `most_rise` of a neighbour in it.
///
/// Both have one area, and the cells within `steps` of its edge mean nothing afterwards. `spare` is a buffer.
pub(super) fn grow(ground: &mut Patch, doubtful: &Patch, most_rise: f32, steps: usize, spare: &mut Patch) {
    spare.copy_from(ground, &ground.area, |height| height);
    for _ in 0..steps {
        if !grow_once(&ground.values, &doubtful.values, ground.area.width(), most_rise, &mut spare.values) {
            return;
        }
        std::mem::swap(ground, spare);
    }
}

vectorised! {
    /// Returns whether any cell was added.
    fn grow_once(ground: &[f32], doubtful: &[f32], width: usize, most_rise: f32, out: &mut [f32]) -> bool {
        let count = ground.len() - 2 * width;
        let from = |first: usize| &ground[first..][..count];
        let (south, west, own, east, north) = (from(0), from(width - 1), from(width), from(width + 1), from(2 * width));
        let doubtful = &doubtful[width..][..count];
        let out = &mut out[width..][..count];
        let mut has_grown = false;
        for at in 0..count {
            let joins = |neighbour: f32| (neighbour - doubtful[at]).abs() <= most_rise;
            let is_added = own[at].is_nan() & (joins(south[at]) | joins(west[at]) | joins(east[at]) | joins(north[at]));
            out[at] = if is_added { doubtful[at] } else { own[at] };
            has_grown |= is_added;
        }
        has_grown
    }
}
