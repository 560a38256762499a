//! Jobs that take their cells from another raster.

use super::Job;
use crate::geometry::{Axis, Geometry};
use crate::grid::Grid;
use crate::source::crs::Crs;
use crate::terrain::Lookup;
use crate::util::exact::decimal;

impl Job {
    /// The cells and the extent of a raster. The job fails on points that are in another CRS.
    ///
    /// ```no_run
    /// # use gridfold::{Job, Lookup};
    /// let job = Job::like(&Lookup::open("dtm.tif")?).stat("top=max(z)")?;
    /// # Ok::<(), gridfold::Error>(())
    /// ```
    pub fn like(raster: &Lookup) -> Self {
        Self::with_cells_of(&raster.grid.name, &raster.grid.geometry, raster.grid.crs.as_ref())
    }

    /// As [`like`](Self::like), for the cells of an earlier job's grid.
    pub fn like_grid(grid: &Grid) -> Self {
        Self::with_cells_of("the grid", grid.geometry(), grid.crs())
    }

    fn with_cells_of(name: &str, geometry: &Geometry, crs: Option<&Crs>) -> Self {
        let axes = geometry.axes();
        // Only a shape gives cells that hold their high edges.
        let job = match axes.iter().any(Axis::is_closed) {
            true => Self::shape(geometry.shape()),
            false => Self::cells(geometry.cell()).origin(Vec::from_iter(axes.iter().map(stated_edge))),
        };
        let highs = axes.iter().map(|axis| axis.edge(axis.cells()));
        let bounds = Vec::from_iter(geometry.corner().into_iter().chain(highs));
        let mut job = job.bounds(bounds).axes(axes.iter().map(Axis::name));
        job.spec.derived.cells_from = Some((name.into(), crs.cloned()));
        job
    }
}

/// The end of an axis that a float states exactly. A GeoTIFF states its west and north edges, and the other two can
/// have more digits than a float holds.
fn stated_edge(axis: &Axis) -> f64 {
    let low = axis.edge(0);
    if !low.is_finite() || decimal(low) == *axis.low() { low } else { axis.edge(axis.cells()) }
}
