//! What jobs and sessions do for states that are to be merged.

use std::path::Path;

use super::{Job, Session};
use crate::geometry::Geometry;
use crate::grid::saved::{self, Merger, Part};
use crate::grid::{Grid, Placement};
use crate::program::kernel::{PassCounters, Program};
use crate::program::statistics;
use crate::source::crs::Crs;
use crate::util::cancel::Cancel;
use crate::util::error::Result;
use crate::util::naming;

impl Session {
    /// Merges `.gridfold` files as [`Grid::merge`] does, holding only the result and one block of one file. What does
    /// not fit in the session's memory waits in temporary files.
    pub fn merge_files(&self, paths: impl IntoIterator<Item = impl AsRef<Path>>, cancel: &Cancel) -> Result<Grid> {
        merge_files(&self.merger(cancel), paths)
    }

    /// Like [`merge_files`](Self::merge_files), but takes every state to be in this system, whatever it states.
    pub fn merge_files_in(
        &self,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
        crs: &Crs,
        cancel: &Cancel,
    ) -> Result<Grid> {
        merge_files(&Merger { crs: Some(crs.clone()), ..self.merger(cancel) }, paths)
    }

    pub(super) fn merger(&self, cancel: &Cancel) -> Merger {
        Merger {
            memory: self.cpu_budget().host.limit,
            threads: Some(self.settings.threads()),
            cancel: cancel.clone(),
            crs: None,
        }
    }
}

fn merge_files(merger: &Merger, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Grid> {
    const HELD_OPEN: usize = 16;
    let paths = Vec::from_iter(paths);
    let parts = paths.iter().enumerate().map(|(number, path)| {
        let part = merger.cancel.check().and_then(|()| Part::open(path.as_ref()))?;
        Ok(if number < HELD_OPEN { part } else { part.closed() })
    });
    let mut grid = merger.merge(parts.collect::<Result<_>>()?)?;
    grid.report.notes.extend(naming::repeated(paths.iter().map(AsRef::as_ref)));
    Ok(grid)
}

impl Job {
    /// Fails if the job's grid could not be saved as a state or merged: it has a quantile, `mode` or `distinct`.
    pub(crate) fn expect_mergeable(&self) -> Result<()> {
        let declared = self.kernel.as_ref().map(|kernel| &kernel.declared);
        let mut statistics = self.statistics.iter().chain(declared.iter().flat_map(|declared| &declared.bands));
        match statistics.find(|statistic| statistics::is_unbounded(&statistic.syntax, declared)) {
            Some(statistic) => Err(saved::unbounded(&statistic.name)),
            None => Ok(()),
        }
    }

    /// Whether a pass must find the points' range: for the grid itself, or for its [`placement`].
    pub(super) fn tracks_range(&self, program: &Program, geometry: &Geometry) -> bool {
        self.spec.bounds.is_none() || halo(program, geometry) != [0; 3]
    }
}

/// Of the points of some counters, which begin at the index `first`.
pub(super) fn placement(program: &Program, geometry: &Geometry, counters: &PassCounters, first: u64) -> Placement {
    let halo = halo(program, geometry);
    let mut points_beyond = [[false; 2]; 3];
    let ranges =
        counters.ranges(program.axes.len()).filter(|_| halo != [0; 3] && counters.outside > 0).unwrap_or_default();
    for (at, (axis, range)) in geometry.axes().iter().zip(ranges).enumerate() {
        let [low, high] = range.map(|end| end / program.axis_columns()[at].exact().map_or(1.0, |exact| exact.0));
        points_beyond[at] = [low < axis.edge(0), high >= axis.edge(axis.cells())];
    }
    Placement {
        indexes: vec![[first, first.saturating_add(counters.read)]],
        halo,
        points_beyond,
        fills_from_halo: true,
    }
}

fn halo(program: &Program, geometry: &Geometry) -> [usize; 3] {
    std::array::from_fn(|at| geometry.axes().get(at).map_or(0, |axis| program.margin(at, axis)))
}
