//! A leaf of the index: a list of words that says which polygons hold each point of one box.
//!
//! A point is in a part if a ray from it towards +x crosses an odd number of the part's edges. An edge has its low end and
//! not its high one, and a point on an edge does not cross it. So a polygon holds its west and south sides, as a cell
//! does, and a point on an edge that two polygons share is in one of them.
//!
//! Only the edges that touch the box are listed. The crossings of those further right depend on `y` alone. Along a chain
//! of such edges they cancel, which leaves a parity for the foot of the box and a few steps where that parity flips.

use super::Bounds;
use super::orientation::is_left_of;

/// The top two bits of a word are its kind, and the rest is a number.
const KIND: u32 = 3 << 30;
/// The edge from the vertex of this number to the next.
pub(super) const EDGE: u32 = 0;
/// The parity flips at the `y` of the vertex of this number, and above it.
pub(super) const STEP: u32 = 1 << 30;
/// Ends a part of the shape of this number. A point is inside if the part's words gave an odd count.
pub(super) const INSIDE_IF_ODD: u32 = 2 << 30;
/// The same, but for an even count.
pub(super) const INSIDE_IF_EVEN: u32 = 3 << 30;
/// Ends a leaf.
pub(super) const END: u32 = !0;

/// A word's kind and its number.
#[inline]
pub(super) fn split(word: u32) -> (u32, usize) {
    (word & KIND, (word & !KIND) as usize)
}

/// Whether the word is an edge or a step, which takes a test for each point.
pub(super) fn is_test(word: u32) -> bool {
    word < INSIDE_IF_ODD
}

/// Whether a ray from the point towards +x crosses the edge between two vertices.
#[inline]
pub(super) fn crosses(a: [f64; 2], b: [f64; 2], point: [f64; 2]) -> bool {
    let [x, y] = point;
    if (a[1] <= y) == (b[1] <= y) {
        return false;
    }
    if (x < a[0]) == (x < b[0]) {
        return x < a[0];
    }
    if a[1] < b[1] { is_left_of(a, b, point) } else { is_left_of(b, a, point) }
}

/// Where an edge is, as seen by the rays from the points of a box.
enum Side {
    Missed,
    Right,
    Touching,
}

fn side_of(a: [f64; 2], b: [f64; 2], [[west, east], [south, north]]: Bounds) -> Side {
    let [low, high] = if a[1] < b[1] { [a, b] } else { [b, a] };
    if high[1] <= south || low[1] > north || a[0].max(b[0]) <= west {
        return Side::Missed;
    }
    if a[0].min(b[0]) > east {
        return Side::Right;
    }
    let is_within = |[x, y]: [f64; 2]| west <= x && x <= east && south <= y && y <= north;
    let [leftmost, rightmost] =
        if high[0] > low[0] { [[west, north], [east, south]] } else { [[west, south], [east, north]] };
    if is_within(a) || a[0] == b[0] {
        Side::Touching
    } else if !is_left_of(low, high, leftmost) {
        Side::Missed
    } else if is_left_of(low, high, rightmost) {
        Side::Right
    } else {
        Side::Touching
    }
}

/// The list for a box that is within the box of `words`. Neither list has the word [`END`].
pub(super) fn narrowed(words: &[u32], vertices: &[[f64; 2]], bounds: Bounds) -> Vec<u32> {
    let [south, north] = bounds[1];
    let mut kept = Vec::new();
    let mut part_start = 0;
    let mut steps = Vec::new();
    for &word in words {
        match split(word) {
            (EDGE, vertex) => match side_of(vertices[vertex], vertices[vertex + 1], bounds) {
                Side::Missed => {}
                Side::Right => {
                    toggle(&mut steps, vertex);
                    steps.push(vertex + 1);
                }
                Side::Touching => kept.push(word),
            },
            (STEP, vertex) => steps.push(vertex),
            (kind, shape) => {
                let y = |vertex: &usize| vertices[*vertex][1];
                let flips = steps.iter().filter(|vertex| y(vertex) <= south).count() % 2 == 1;
                steps.retain(|vertex| south < y(vertex) && y(vertex) <= north);
                steps.sort_unstable_by(|a, b| y(a).total_cmp(&y(b)));
                let uncancelled = steps.chunk_by(|a, b| y(a) == y(b)).filter(|equal| equal.len() % 2 == 1);
                kept.extend(uncancelled.map(|equal| STEP | equal[0] as u32));
                steps.clear();
                if flips != (kind == INSIDE_IF_EVEN) {
                    kept.push(INSIDE_IF_EVEN | shape as u32);
                } else if kept.len() > part_start {
                    kept.push(INSIDE_IF_ODD | shape as u32);
                }
                part_start = kept.len();
            }
        }
    }
    kept
}

/// Adds a step, or cancels it with the last one. Most cancel like this, which keeps the list short.
fn toggle(steps: &mut Vec<usize>, vertex: usize) {
    if steps.pop_if(|last| *last == vertex).is_none() {
        steps.push(vertex);
    }
}
