//! Finds the cells whose lowest point is below the ground, as those of multipath and of a sensor's faults are.
//!
//! The paper takes every narrow pit for an outlier. But under a dense canopy each ground return is such a pit. So here a
//! low cell is judged by its neighbours: ground has others near its height, and an outlier lies alone, or under a
//! smooth surface. Heights are compared in cells' widths, so the rules hold at any scale.

use super::morphology::{higher, lower, over_octagon};
use super::patch::{Patch, Rectangle};
use crate::util::host::vectorised;

/// The neighbours of a cell are those in the square that reaches this far.
pub(super) const REACH: usize = 4;
/// Two heights that differ by no more than this are level.
const LEVEL: f32 = 1.0;

/// A neighbour supports a cell unless it is higher than level and this slope allow.
const SUPPORTING_SLOPE: f32 = 0.5;
/// A cell is alone if it has fewer supporters than this, though it has enough neighbours to tell.
const LEAST_SUPPORTERS: u32 = 2;
const ENOUGH_NEIGHBOURS: u32 = 8;

/// A pit is this far below the closing by an octagon of this radius.
const PIT_DEPTH: f32 = 2.0;
const PIT_RADIUS: usize = REACH / 2;
/// A pit with this many neighbours at its own level is a part of something, such as an alley.
const PIT_COMPANIONS: u32 = 3;
/// The surface over a pit is smooth if half the neighbours are level with it, and at least this many.
const LEAST_AT_RIM: u32 = 4;

/// The cells that are judged at once.
const LANES: usize = 8;

/// The area that `lowest` must have for the cells of `wanted` to be judged.
pub(super) fn area_for(wanted: &Rectangle) -> Rectangle {
    let mut area = wanted.grown(REACH);
    area.columns.end += LANES as i64;
    area
}

vectorised! {
    /// Writes the heights of `out`'s cells, less the outliers. `cell` is a cell's width in the unit of heights, and
    /// `rim` is a buffer.
    pub(super) fn remove(lowest: &Patch, cell: f32, rim: &mut Patch, out: &mut Patch) {
        rim.copy_from(lowest, &lowest.area, |height| if height.is_nan() { f32::NEG_INFINITY } else { height });
        over_octagon(rim, PIT_RADIUS, higher);
        over_octagon(rim, PIT_RADIUS, lower);

        let neighbours = neighbours(lowest.area.width(), cell);
        let area = out.area.clone();
        for row in area.rows.clone() {
            for (column, out) in area.columns.clone().step_by(LANES).zip(out.row_mut(&area, row).chunks_mut(LANES)) {
                let own = lanes(&lowest.values, lowest.place_of(column, row));
                let rim = lanes(&rim.values, rim.place_of(column, row));
                let around = &lowest.values[lowest.place_of(column - REACH as i64, row - REACH as i64)..];
                out.copy_from_slice(&judge(own, rim, around, &neighbours, cell)[..out.len()]);
            }
        }
    }
}

struct Neighbour {
    /// From the south-west corner of the square.
    offset: usize,
    /// How much higher it can be, and still support the cell.
    most_rise: f32,
}

fn neighbours(width: usize, cell: f32) -> Vec<Neighbour> {
    let square = Rectangle::of_cell([0, 0]).grown(REACH);
    let neighbour = |[east, north]: [i64; 2]| Neighbour {
        offset: (north + REACH as i64) as usize * width + (east + REACH as i64) as usize,
        most_rise: cell * (LEVEL + SUPPORTING_SLOPE * ((east * east + north * north) as f32).sqrt()),
    };
    square.cells().filter(|&cell| cell != [0, 0]).map(neighbour).collect()
}

#[inline(always)]
fn lanes(values: &[f32], first: usize) -> [f32; LANES] {
    *values[first..].first_chunk().expect("the patch has spare columns")
}

/// The heights of some cells, with NaN for the outliers.
#[inline(always)]
fn judge(
    mut own: [f32; LANES],
    rim: [f32; LANES],
    around: &[f32],
    neighbours: &[Neighbour],
    cell: f32,
) -> [f32; LANES] {
    let level = LEVEL * cell;
    let [mut present, mut supporters, mut companions, mut at_rim] = [[0; LANES]; 4];
    for neighbour in neighbours {
        let heights = lanes(around, neighbour.offset);
        for lane in 0..LANES {
            let rise = heights[lane] - own[lane];
            present[lane] += u32::from(!heights[lane].is_nan());
            supporters[lane] += u32::from(rise <= neighbour.most_rise);
            companions[lane] += u32::from(rise.abs() <= level);
            at_rim[lane] += u32::from((heights[lane] - rim[lane]).abs() <= level);
        }
    }
    for lane in 0..LANES {
        let is_alone = (supporters[lane] < LEAST_SUPPORTERS) & (present[lane] >= ENOUGH_NEIGHBOURS);
        let is_pit = (rim[lane] - own[lane] > PIT_DEPTH * cell) & (companions[lane] < PIT_COMPANIONS);
        let is_smooth_above = (2 * at_rim[lane] >= present[lane]) & (at_rim[lane] >= LEAST_AT_RIM);
        own[lane] = if is_alone | is_pit & is_smooth_above { f32::NAN } else { own[lane] };
    }
    own
}
