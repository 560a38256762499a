//! Saved states, and merging. docs/state.md defines the format, which every later release must read.
//!
//! A state is a *header* and its occupied cells, in order, in *blocks*. Both have one form whatever device, plan or
//! column types made them, so the planes of a job can change with no change here. Opening a file is merging it alone.

mod agree;
mod block;
mod export;
mod formula;
mod frames;
mod header;
mod import;
mod keys;
mod merge;
mod part;
mod plane;
mod resume;
mod windows;

use std::borrow::Borrow;
use std::io::{self, Write};
use std::path::Path;

pub(crate) use export::{of_zones, unbounded};
pub(crate) use frames::is_state;
pub(crate) use merge::Merger;
pub(crate) use part::Part;
pub(crate) use resume::{FoldedWindows, Resume, Stamp, Trust};

use crate::grid::Grid;
use crate::source::crs::Crs;
use crate::util::error::{Error, ErrorKind, Result};

pub(crate) const EXTENSION: &str = "gridfold";

impl Grid {
    /// Reads a `.gridfold` file, as [`save`](Self::save) writes it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Merger::default().merge(vec![Part::open(path.as_ref())?])
    }

    /// The content of a `.gridfold` file. A grid with a quantile, `mode`, `distinct` or `entropy` has none.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        write(self, None, &mut bytes).map_err(|cause| {
            cause.downcast().unwrap_or_else(|cause| Error::new(ErrorKind::Output, cause.to_string()))
        })?;
        Ok(bytes)
    }

    /// The grid that [`to_bytes`](Self::to_bytes) was called on.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Merger::default().merge(vec![Part::of_bytes("the state".into(), bytes.into())?])
    }

    /// The grid that one job would give over the points of all `grids`, taken in order as consecutive parts of a cloud.
    ///
    /// They must have the same cell size, edges, axes, statistics and filter. The result is the smallest grid that
    /// holds them all, and can be merged again. All of them are in memory at once;
    /// [`Session::merge_files`](crate::Session::merge_files) holds only the result.
    ///
    /// ```
    /// # use gridfold::{Columns, Grid, Job, Session};
    /// let (job, mut session) = (Job::cell(1.0).stat("mean=mean(z)")?, Session::cpu());
    /// let west = session.run(&job, &Columns::xyz(&[0.5], &[0.5], &[1.0])?)?;
    /// let east = session.run(&job, &Columns::xyz(&[0.5, 1.5], &[0.5, 0.5], &[2.0, 7.0])?)?;
    /// let all = Grid::merge([west, Grid::from_bytes(&east.to_bytes()?)?])?;
    /// assert_eq!(all.band("mean")?, ndarray::array![[1.5, 7.0]]);
    /// # Ok::<(), gridfold::Error>(())
    /// ```
    pub fn merge<G: Borrow<Self>>(grids: impl IntoIterator<Item = G>) -> Result<Self> {
        Merger::default().merge(parts_of(grids)?)
    }

    /// Like [`merge`](Self::merge), but takes every grid to be in this system, whatever it states.
    pub fn merge_in<G: Borrow<Self>>(grids: impl IntoIterator<Item = G>, crs: &Crs) -> Result<Self> {
        Merger { crs: Some(crs.clone()), ..Merger::default() }.merge(parts_of(grids)?)
    }
}

fn parts_of<'a, G: Borrow<Grid> + 'a>(grids: impl IntoIterator<Item = G>) -> Result<Vec<Part<'a>>> {
    grids.into_iter().zip(1u64..).map(|(grid, number)| Part::of_grid(format!("grid {number}"), grid)).collect()
}

/// Writes a state file, holding one block of it at a time.
pub(crate) fn write(grid: &Grid, checkpoint: Option<Resume>, out: impl Write) -> io::Result<()> {
    let (header, export) = export::describe(grid).map_err(io::Error::other)?;
    let header = header::Header { checkpoint, ..header };
    let mut file = frames::Writer::new(out, header.version())?;
    let mut position = 0;
    file.frame(&serde_json::to_vec(&header)?)?;
    while let Some(block) = export.block(&grid.state, &mut position) {
        file.frame(&block.encode())?;
    }
    file.frame(&[])
}
