//! Samples: values at scattered places, from which a value is interpolated at each cell's centre.
//!
//! A pass keeps the samples in a sort buffer. Afterwards they are put in the order of their cells, and an [`Interpolator`]
//! is called for each cell, as a user's `gather` would be. The engine knows nothing of how it interpolates.

use std::fmt;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::{Feed, Field, Op, Plane, Program, SortBuffer};
use crate::geometry::{Axis, Geometry};
use crate::program::expr::Term;
use crate::util::error::{Error, Result};
use crate::util::human;

/// A sample's coordinate that is nearer to zero than this counts as zero. That bounds the digits of exact arithmetic.
pub(crate) const LEAST_COORDINATE: f64 = 1e-30;
/// The distances over which that arithmetic neither overflows nor underflows.
const DISTANCES: Range<f64> = 1e-15..1e10;
/// A pass stores a margin of this many cells at most for an interpolator.
const MOST_CELLS: usize = 2048;

/// Is given the distance, and the column and row of a tile's first cell. It writes a value for each cell, row by row.
type InterpolateTile = fn(&BinnedSamples<'_>, f64, [usize; 2], &mut [&mut [f64]]);

/// A way to interpolate, with the same bits on both devices.
pub(crate) struct Interpolator {
    /// Its name in statistics.
    pub name: &'static str,
    /// What its second argument is called in messages. No sample that is further than that from a centre has any effect.
    pub distance_name: &'static str,
    /// The default for that distance, in cells.
    pub usual_cells: usize,
    pub on_host: InterpolateTile,
    /// CUDA C++ that defines `gf::interpolate_patch`, as kernels/sort/interpolate.cu calls it.
    pub code: &'static [&'static str],
}

impl PartialEq for Interpolator {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl fmt::Debug for Interpolator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// What each point gives to a sort buffer of samples. A point whose value is NaN gives nothing.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SampledValues {
    pub place: [Term<Field>; 2],
    pub value: Term<Field>,
    pub when: Option<Term<Field>>,
}

/// How a plane gets its values after the pass.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Interpolation {
    pub sort_buffer: usize,
    pub method: &'static Interpolator,
    /// `None` stands for the method's default.
    pub distance: Option<f64>,
}

impl Interpolation {
    /// The distance, for cells of this size. The default counts a cell's shorter side.
    pub(crate) fn distance_for(&self, cell: [f64; 2]) -> f64 {
        self.distance.unwrap_or(self.method.usual_cells as f64 * cell[0].min(cell[1]))
    }

    /// How many cells away along an axis a sample can have an effect. One more covers any rounding.
    pub(crate) fn reach(&self, cell: f64) -> usize {
        self.distance.map_or(self.method.usual_cells, |distance| (distance / cell + 0.5).min(1e9) as usize) + 1
    }
}

/// A record of a sort buffer begins with this, and ends with a word that has its cell.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Sample {
    pub place: [f64; 2],
    pub value: f64,
    pub index: u64,
}

/// The samples of a pass, in the order of their cells. kernels/sort/samples.cuh has the same for a GPU.
pub(crate) struct BinnedSamples<'a> {
    pub samples: &'a [Sample],
    pub counts: SampleCounts<'a>,
    /// The size of a cell.
    pub cell: [f64; 2],
    /// The centres of the stored cells along each axis.
    pub centres: [&'a [f64]; 2],
}

/// A summed-area table, which counts the samples of any rectangle of cells in four reads.
#[derive(Clone, Copy)]
pub(crate) struct SampleCounts<'a> {
    /// For each corner of a cell, how many samples are below it and to its left, modulo 2³².
    pub below_left: &'a [u32],
    /// How many corners a row has.
    pub stride: usize,
    /// For each row and for the end, how many samples are in the rows before.
    pub row_starts: &'a [u64],
}

impl SampleCounts<'_> {
    /// How many samples come before those of this cell. The column may be the one after the last.
    #[inline(always)]
    pub(crate) fn start(&self, row: usize, column: usize) -> usize {
        self.row_starts[row] as usize + self.left_of(&(row..row + 1), column) as usize
    }

    /// How many samples a rectangle of cells has. If its rows have too many for the table to tell, that is their number.
    #[inline(always)]
    pub(crate) fn at_most(&self, rows: &Range<usize>, columns: &Range<usize>) -> usize {
        let in_rows = self.row_starts[rows.end] - self.row_starts[rows.start];
        let inside = self.left_of(rows, columns.end).wrapping_sub(self.left_of(rows, columns.start));
        if in_rows > u32::MAX.into() { in_rows as usize } else { inside as usize }
    }

    #[inline(always)]
    fn left_of(&self, rows: &Range<usize>, column: usize) -> u32 {
        let at = |row: usize| self.below_left[row * self.stride + column];
        at(rows.end).wrapping_sub(at(rows.start))
    }
}

impl<'a> BinnedSamples<'a> {
    /// The samples of some cells of one row.
    #[inline(always)]
    pub(crate) fn in_row(&self, row: usize, columns: Range<usize>) -> &'a [Sample] {
        &self.samples[self.counts.start(row, columns.start)..self.counts.start(row, columns.end)]
    }
}

impl Program {
    /// Adds a plane whose values are interpolated, and returns its place.
    pub(crate) fn interpolated_plane(
        &mut self,
        method: &'static Interpolator,
        (value, when): (Term<Field>, Option<Term<Field>>),
        distance: Option<f64>,
    ) -> Result<usize> {
        let name = method.name;
        let &[x, y] = &self.axes[..] else {
            return Err(Error::usage(format!("`{name}` needs a grid of two axes"))
                .because(format!("this one has {}", self.axes.len())));
        };
        if self.radius.is_some() {
            return Err(Error::usage(format!("a job with `{name}` cannot have a radius"))
                .help(format!("make it a job of its own; {name}(z, L) sets {}", method.distance_name)));
        }
        if self.bins_on_whole_axes() {
            return Err(Error::usage(format!("a job with `{name}` cannot have a periodic axis or `reach(all)`"))
                .help("make it a job of its own"));
        }
        // Interpolation marks the cells that it gives a number.
        self.presence = Some(self.plane(Plane { op: Op::Max32, feed: Feed::One, when: None })?);
        let place = [x, y].map(|input| {
            let coordinate = Term::Leaf(Field::Value(input));
            let is_tiny = Term::apply("<", [Term::apply("abs", [coordinate.clone()]), Term::Number(LEAST_COORDINATE)]);
            Term::apply("if", [is_tiny, Term::Number(0.0), coordinate])
        });
        let sort_buffer = self.sort_buffer(SortBuffer::Samples(SampledValues { place, value, when }))?;
        let feed = Feed::Interpolated(Interpolation { sort_buffer, method, distance });
        self.plane(Plane { op: Op::Max64, feed, when: None })
    }

    /// The planes that are interpolated.
    pub(crate) fn interpolations(&self) -> impl Iterator<Item = (usize, Interpolation)> {
        self.planes.iter().enumerate().filter_map(|(at, plane)| match plane.feed {
            Feed::Interpolated(interpolation) => Some((at, interpolation)),
            _ => None,
        })
    }

    /// The sort buffers that have samples.
    pub(crate) fn sample_buffers(&self) -> impl Iterator<Item = usize> {
        (0..self.sort_buffers.len()).filter(|&buffer| self.sort_buffers[buffer].samples().is_some())
    }

    pub(crate) fn interpolates(&self) -> bool {
        self.interpolations().next().is_some()
    }

    /// How many cells away along an axis a sample can have an effect.
    pub(crate) fn sample_reach(&self, axis: &Axis) -> usize {
        self.interpolations().map(|(_, interpolation)| interpolation.reach(axis.cell())).max().unwrap_or(0)
    }

    /// Fails if a distance does not suit the cells.
    pub(crate) fn expect_sound_distances(&self, geometry: &Geometry) -> Result<()> {
        for (_, interpolation) in self.interpolations() {
            let Interpolator { name, distance_name, .. } = interpolation.method;
            let cell = [0, 1].map(|axis| geometry.axes()[axis].cell());
            let distance = interpolation.distance_for(cell);
            let most = MOST_CELLS as f64 * cell[0].min(cell[1]);
            if distance > most {
                let cells = human::count(MOST_CELLS as u64);
                return Err(Error::usage(format!("{distance_name} of `{name}` can be {cells} cells at most"))
                    .help(format!("use {most} or less in place of {distance}, or a larger cell")));
            }
            if !DISTANCES.contains(&distance) {
                let Range { start, end } = DISTANCES;
                return Err(Error::usage(format!("{distance_name} of `{name}` must be from {start:e} up to {end:e}"))
                    .help("scale the coordinates with --derive"));
            }
        }
        Ok(())
    }
}
