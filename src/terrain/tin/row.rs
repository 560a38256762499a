//! Searches for the triangles of some cells in a row, on the CPU. Each cell uses what was found for those before it.

use super::search::Search;
use super::walk::{Edge, Found};
use crate::program::kernel::BinnedSamples;

/// A wide search looks this many longest edges from its centre. What it finds also holds for the cells that are up to
/// [`SHARED`] longest edges from there, since it has seen all their samples.
const WIDE: f64 = 1.125;
const SHARED: f64 = 0.1;
/// It looks for a void that is this many times as deep as its own cell needs, so that the void serves those cells too.
const DEEPER: f64 = 1.3;

pub(super) fn interpolate_row(samples: &BinnedSamples<'_>, longest: f64, [first, row]: [usize; 2], out: &mut [f64]) {
    let shared_cells = (SHARED * longest / samples.cell[0]) as usize;
    let mut search = Search::new(samples, [first, row], longest);
    // What the latest wide search found, the edges that it crossed, and the first column that it may not hold for.
    let mut found = Found::NoTriangles;
    let mut path: Vec<Edge<'_>> = Vec::new();
    let mut end = first;
    // Whether it settled its own cell. If it did not, another one nearby would do no better.
    let mut was_of_use = true;
    for (column, out) in (first..).zip(out) {
        search.move_to(column);
        let mut value = if column < end { found.value_at(search.centre, longest) } else { None };
        if value.is_none() && (was_of_use || column >= end) {
            let start = found.small_triangle().filter(|_| !search.is_crowded());
            path.clear();
            found = search.widened(WIDE, DEEPER).walk(start, &mut path);
            // A small triangle's circle was searched whole, so the triangle holds for any cell.
            end = if found.small_triangle().is_some() { usize::MAX } else { column + shared_cells + 1 };
            value = found.value_at(search.centre, longest);
            was_of_use = value.is_some();
        }
        // An edge is still Delaunay's once other samples are left out.
        let counts = |edge: &&Edge<'_>| edge.iter().all(|end| search.counts(end));
        *out = value.unwrap_or_else(|| search.value(path.iter().rev().find(counts).copied()));
    }
}
