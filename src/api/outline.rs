//! What a scheduler must know of a job to spread it over machines.

use std::ops::Range;

use super::Job;
use crate::geometry::Geometry;
use crate::program::kernel::Stage;
use crate::source::points::{Column, Dtype, Points};
use crate::util::error::{Error, Result};

/// What a job needs of its points, and what it keeps of them. It is worked out without reading any.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outline {
    /// The stored columns that it needs, beginning with those that its axes are made from.
    pub columns: Vec<String>,
    /// The names of its bands.
    pub bands: Vec<String>,
    /// The name and the length of each vector among them.
    pub vectors: Vec<(String, usize)>,
    /// The bytes of state for each cell.
    pub cell_bytes: usize,
    /// Whether the grids of parts can be merged. Those with order statistics, `tin`, `gather` or `finish` cannot, and must be
    /// made in tiles.
    pub merges: bool,
    /// Whether a part must be given its [`Job::first_index`].
    pub reads_index: bool,
    /// How many cells away from its own a kernel or a statistic lets a point have an effect.
    pub reach: usize,
    /// How much further a statistic lets it have one, in the axes' units.
    pub distance: f64,
    /// Whether any point can have an effect on any cell, as with a periodic axis or `reach(all)`.
    pub sees_every_point: bool,
}

impl Job {
    /// What the job needs of points with these columns.
    pub fn outline(&self, points: &dyn Points) -> Result<Outline> {
        let (program, statistics) = self.spec.compile(points.schema(), &points.stats(), &|_| None)?;
        let columns = points.schema();
        let vectors = statistics.bands.chunk_by(|a, b| a.vector == b.vector);
        let interpolations = || program.interpolations().map(|(_, own)| own);
        let usual_cells = interpolations().filter(|own| own.distance.is_none()).map(|own| own.method.usual_cells);
        Ok(Outline {
            columns: program.required_places()?.into_iter().map(|place| columns[place].name().into()).collect(),
            bands: statistics.bands.iter().map(|band| band.name.clone()).collect(),
            vectors: vectors.filter_map(|run| Some((run[0].vector.clone()?, run.len()))).collect(),
            cell_bytes: program.cell_bytes(),
            merges: program.sort_buffers.is_empty() && !program.has_stage(Stage::Finish) && program.zones().is_none(),
            reads_index: program.reads_index(),
            reach: (0..3).map(|axis| program.travel(axis)).chain(usual_cells).max().unwrap_or(0)
                + program.stencil_reach,
            distance: interpolations().filter_map(|own| own.distance).fold(0.0, f64::max),
            sees_every_point: program.bins_on_whole_axes(),
        })
    }

    /// The cells that the job has for points with these ranges, one for each axis. With bounds, the ranges are not used.
    pub fn geometry(&self, ranges: &[[f64; 2]]) -> Result<Geometry> {
        let columns: Vec<_> = self.axis_names()?.into_iter().map(|name| Column::new(name, Dtype::F64)).collect();
        let columns: Vec<_> = columns.iter().collect();
        let sound = |[low, high]: &[f64; 2]| low.is_finite() && high.is_finite() && low <= high;
        match self.spec.cells.bounded(&columns) {
            Some(geometry) => Ok(geometry),
            None if ranges.len() == columns.len() && ranges.iter().all(sound) => {
                Ok(self.spec.cells.holding(&columns, ranges))
            }
            None => Err(Error::usage("a job with no bounds needs a finite range for each axis")),
        }
    }

    /// Computes only these cells along each axis, of the grid that the bounds give. Tiles fit together with no seam,
    /// even those of a [`shape`](Self::shape).
    pub fn tile(mut self, cells: impl Into<Vec<Range<usize>>>) -> Result<Self> {
        self.spec.cells.tile = None;
        if self.spec.cells.bounds.is_none() {
            return Err(Error::usage("a tile is a part of the bounds, and the job has none").help("give it bounds"));
        }
        let cells = cells.into();
        let shape = self.geometry(&[])?.shape();
        if cells.len() != shape.len() || cells.iter().zip(&shape).any(|(some, &all)| some.is_empty() || some.end > all)
        {
            return Err(Error::usage(format!("the cells {cells:?} are no tile of a grid of {shape:?}")));
        }
        self.spec.cells.tile = Some(cells);
        Ok(self)
    }
}
