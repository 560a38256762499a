//! Interpolates a tile of cells on the CPU.
//!
//! Where there are few samples to a cell, a mesh of the tile and a narrow apron gives most cells their triangles in a third
//! of the time that a search takes. A triangle of the mesh is trusted only if its circle is within the apron. The other cells
//! are searched for.

use std::ops::Range;

use super::mesh::Mesh;
use super::predicates::{Place, cross, dot, minus};
use super::row::{Earlier, interpolate_row};
use super::search::flushed;
use super::triangle::Triangle;
use crate::program::kernel::{BinnedSamples, Sample};

/// With more samples to a cell than this, most triangles hold no centre, and are not worth making.
const MOST_DENSITY: f64 = 3.0;
/// A mesh is never larger than this, whatever lies in the apron.
const MOST_SAMPLES: usize = 1 << 16;
/// The apron's width, in the mean spacing of the samples.
const APRON: f64 = 6.0;
/// A short triangle has a corner within this many longest edges of any place that it holds.
const NEAREST_CORNER: f64 = 0.58;

/// Some cells along each axis.
type Cells = [Range<usize>; 2];

pub(super) fn interpolate_tile(samples: &BinnedSamples<'_>, longest: f64, first: [usize; 2], rows: &mut [&mut [f64]]) {
    let own = [first[0]..first[0] + rows[0].len(), first[1]..first[1] + rows.len()];
    let widened = |distance: f64| -> Cells {
        [0, 1].map(|axis| {
            let by = (distance / samples.cell[axis]) as usize + 1;
            own[axis].start.saturating_sub(by)..samples.centres[axis].len().min(own[axis].end + by)
        })
    };
    let count = |[columns, rows]: &Cells| samples.counts.at_most(rows, columns);
    if count(&widened(NEAREST_CORNER * longest)) == 0 {
        return rows.iter_mut().for_each(|row| row.fill(f64::NAN));
    }

    let density = count(&own) as f64 / (own[0].len() * own[1].len()) as f64;
    let spacing = (samples.cell[0] * samples.cell[1] / density).sqrt();
    let with_apron = widened((APRON * spacing).min(longest));
    let suits_a_mesh = density > 0.0 && density <= MOST_DENSITY && count(&with_apron) <= MOST_SAMPLES;
    let mut earlier = vec![Earlier::default(); own[0].len()];
    if !suits_a_mesh {
        for (row, out) in own[1].clone().zip(rows) {
            interpolate_row(samples, longest, [first[0], row], &mut earlier, out);
        }
        return;
    }

    let [low, high] = inner_corners(samples, &with_apron);
    let mut mesh = mesh_of(samples, &with_apron);
    let is_sound = |corners| has_circle_between(corners, low, high) && Triangle(corners).is_short(longest);
    let is_trusted = Vec::from_iter((0..mesh.faces()).map(|face| mesh.corners(face).is_some_and(is_sound)));
    let mut is_done = vec![false; own[0].len()];
    for (row, out) in own[1].clone().zip(rows) {
        // Each row begins where the last one ended.
        for step in 0..out.len() {
            let at = if row % 2 == 0 { step } else { out.len() - 1 - step };
            let centre = [samples.centres[0][first[0] + at], samples.centres[1][row]].map(flushed);
            let face = mesh.locate(centre);
            is_done[at] = is_trusted[face];
            if let Some(triangle) = mesh.corners(face).filter(|_| is_done[at]).map(Triangle::new) {
                out[at] = triangle.value_at(centre, triangle.sides(centre));
            }
        }
        let mut at = 0;
        for run in is_done.chunk_by(|a, b| a == b) {
            if !run[0] {
                let cells = at..at + run.len();
                interpolate_row(samples, longest, [first[0] + at, row], &mut earlier[cells.clone()], &mut out[cells]);
            }
            at += run.len();
        }
    }
}

/// The centres of the first cell and of the last. Every sample between those is in the cells.
fn inner_corners(samples: &BinnedSamples<'_>, cells: &Cells) -> [Place; 2] {
    let centre = |axis: usize, along: usize| samples.centres[axis][along];
    [[0, 1].map(|axis| centre(axis, cells[axis].start)), [0, 1].map(|axis| centre(axis, cells[axis].end - 1))]
}

fn mesh_of<'a>(samples: &BinnedSamples<'a>, cells @ [columns, rows]: &Cells) -> Mesh<'a> {
    let mut in_order: Vec<&Sample> = Vec::new();
    for row in rows.clone() {
        let start = in_order.len();
        in_order.extend(samples.in_row(row, columns.clone()));
        if row % 2 == 1 {
            in_order[start..].reverse();
        }
    }
    let [low, high] = inner_corners(samples, cells);
    let mut mesh =
        Mesh::new(minus(low, samples.cell), [0, 1].map(|axis| high[axis] + samples.cell[axis]), in_order.len());
    // A few scattered samples go first, and then more. A sweep alone would make long triangles, only to remove them.
    let luck = |at: usize| (at as u32).wrapping_mul(0x9E37_79B9) >> 24;
    for round in [0..4, 4..40, 40..256] {
        for (_, &sample) in in_order.iter().enumerate().filter(|&(at, _)| round.contains(&luck(at))) {
            mesh.insert(sample);
        }
    }
    mesh
}

/// Whether a triangle's circle is surely within a box.
#[inline(always)]
fn has_circle_between([a, b, c]: [&Sample; 3], low: Place, high: Place) -> bool {
    let [to_b, to_c] = [b, c].map(|corner| minus(corner.place, a.place));
    let [of_b, of_c] = [to_b, to_c].map(|to| dot(to, to));
    let area = cross(to_b, to_c);
    let middle = [to_c[1] * of_b - to_b[1] * of_c, to_b[0] * of_c - to_c[0] * of_b].map(|part| part * (0.5 / area));
    let radius = 1.001 * dot(middle, middle).sqrt();
    let fits = |axis: usize| {
        (middle[axis] - radius > low[axis] - a.place[axis]) & (middle[axis] + radius < high[axis] - a.place[axis])
    };
    // A sliver's circle cannot be told from floats.
    (area > 1e-9 * (of_b + of_c)) & fits(0) & fits(1)
}
