//! Searches for the triangles of some cells in a row, on the CPU. Each cell uses what was found for those near it.

use super::predicates::{Place, are_within};
use super::search::Search;
use super::walk::{Edge, Found};
use crate::program::kernel::BinnedSamples;

/// A wide search looks this many longest edges from its centre. What it finds also holds for the cells that are up to
/// [`SHARED`] longest edges from there, since it has seen all their samples.
const WIDE: f64 = 1.125;
const SHARED: f64 = 0.1;
/// It looks for a void that is this many times as deep as its own cell needs, so that the void serves those cells too.
const DEEPER: f64 = 1.3;

/// The void or the large triangle that last settled a cell of a column, and the centre from which it was found.
#[derive(Clone, Copy, Default)]
pub(super) struct Earlier<'a>(Option<(Found<'a>, Place)>);

impl Earlier<'_> {
    fn value_at(&self, centre: Place, longest: f64) -> Option<f64> {
        let (found, from) = self.0.as_ref()?;
        if are_within(*from, centre, SHARED * longest) { found.value_at(centre, longest) } else { None }
    }
}

/// `earlier` has an entry for each cell of `out`, and is kept from one row to the next.
pub(super) fn interpolate_row<'a>(
    samples: &'a BinnedSamples<'a>,
    longest: f64,
    [first, row]: [usize; 2],
    earlier: &mut [Earlier<'a>],
    out: &mut [f64],
) {
    let shared_cells = (SHARED * longest / samples.cell[0]) as usize;
    let mut search = Search::new(samples, [first, row], longest);
    // What the latest wide search found, the edges that it crossed, and the first column that it may not hold for.
    let mut found = Found::NoTriangles;
    let mut path: Vec<Edge<'_>> = Vec::new();
    let mut end = first;
    let mut found_from = search.centre;
    // Whether it settled its own cell. If it did not, another one nearby would do no better.
    let mut was_of_use = true;
    for (column, out) in (first..).zip(out) {
        search.move_to(column);
        let mut value = if column < end { found.value_at(search.centre, longest) } else { None };
        let at = column - first;
        if value.is_none() {
            let mut nearby = at.saturating_sub(1)..earlier.len().min(at + 3);
            let settled = nearby.find_map(|near| Some((earlier[near].value_at(search.centre, longest)?, near)));
            if let Some((value, near)) = settled {
                earlier[at] = earlier[near];
                *out = value;
                continue;
            }
        }
        if value.is_none() && (was_of_use || column >= end) {
            let start = found.small_triangle().filter(|_| !search.is_crowded());
            path.clear();
            found = search.widened(WIDE, DEEPER).walk(start, &mut path);
            found_from = search.centre;
            // A small triangle's circle was searched whole, so the triangle holds for any cell.
            end = if found.small_triangle().is_some() { usize::MAX } else { column + shared_cells + 1 };
            value = found.value_at(search.centre, longest);
            was_of_use = value.is_some();
        }
        if value.is_some() && found.small_triangle().is_none() {
            earlier[at] = Earlier(Some((found, found_from)));
        }
        // An edge is still Delaunay's once other samples are left out.
        let counts = |edge: &&Edge<'_>| edge.iter().all(|end| search.counts(end));
        *out = value.unwrap_or_else(|| search.value(path.iter().rev().find(counts).copied()));
    }
}
