//! Merges saved states within a session's memory.

use std::path::Path;

use super::Session;
use crate::grid::Grid;
use crate::grid::saved::{Merger, Part};
use crate::source::crs::Crs;
use crate::storage;
use crate::util::cancel::Cancel;
use crate::util::error::Result;
use crate::util::naming;

impl Session {
    /// Merges `.gridfold` files as [`Grid::merge`] does, holding only the result and one block of one file. What does
    /// not fit in the session's memory waits in temporary files.
    pub fn merge_files(&self, paths: impl IntoIterator<Item = impl AsRef<Path>>, cancel: &Cancel) -> Result<Grid> {
        merge_files(&self.devices.merger(cancel), paths)
    }

    /// Like [`merge_files`](Self::merge_files), but takes every state to be in this system, whatever it states.
    pub fn merge_files_in(
        &self,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
        crs: &Crs,
        cancel: &Cancel,
    ) -> Result<Grid> {
        merge_files(&Merger { crs: Some(crs.clone()), ..self.devices.merger(cancel) }, paths)
    }
}

fn merge_files(merger: &Merger, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Grid> {
    const HELD_OPEN: usize = 16;
    let paths = Vec::from_iter(paths);
    let parts = paths.iter().enumerate().map(|(number, path)| {
        let part =
            merger.cancel.check().and_then(|()| storage::heeding(&merger.cancel, || Part::open(path.as_ref())))?;
        Ok(if number < HELD_OPEN { part } else { part.closed() })
    });
    let mut grid = merger.merge(parts.collect::<Result<_>>()?)?;
    grid.report.notes.extend(naming::repeated(paths.iter().map(AsRef::as_ref)));
    Ok(grid)
}
