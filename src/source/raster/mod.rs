//! One band of a raster, in which a derived column looks up a value for each point.

pub(crate) mod tiled;

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;

use tiled::TiledValues;

use super::crs::{CommonCrs, Crs};
use crate::util::error::Result;
use crate::util::host::{CachedFile, HostBuffer};
use crate::util::text;

pub(crate) struct Raster {
    /// What messages call it.
    pub name: String,
    /// `None` if it was made in memory.
    pub path: Option<PathBuf>,
    /// What the raster is to the job, as messages call it: "the ground".
    pub role: &'static str,
    pub crs: Option<Crs>,
    /// Which band was read, if there was a choice.
    pub chosen: Option<String>,
    pub width: usize,
    pub height: usize,
    /// The west and north edges.
    pub corner: [f64; 2],
    /// A cell's size along `x` and `y`.
    pub cell: [f64; 2],
    pub values: Arc<Values>,
}

/// `f64` values, the north row first, with NaN for no value. It dereferences to their bytes, for a copy to a GPU.
pub(crate) enum Values {
    /// `is_counted` says whether plans on the CPU count the buffer against the memory limit.
    InMemory {
        buffer: HostBuffer,
        is_counted: bool,
    },
    InFile(CachedFile),
    /// They have a layout of their own, and are only ever interpolated. Of the raster's shape, only `cell` counts.
    Tiled(Box<TiledValues>),
}

impl Values {
    #[inline]
    pub(crate) fn at(&self, cell: usize) -> f64 {
        match self {
            Self::InMemory { buffer, .. } => buffer.cast()[cell],
            Self::InFile(file) => file.pair([cell; 2])[0],
            Self::Tiled(tiled) => tiled.stored.at(cell),
        }
    }

    /// Their SHA-256.
    pub(crate) fn digest(&self) -> String {
        match self {
            Self::InMemory { buffer, .. } => text::digest(buffer),
            Self::InFile(file) => text::digest_of_runs(file.runs()),
            Self::Tiled(tiled) => tiled.stored.digest(),
        }
    }

    /// What a plan on the CPU must allow for them.
    pub(crate) fn counted_bytes(&self) -> usize {
        match self {
            Self::InMemory { is_counted: true, .. } => self.len(),
            Self::Tiled(tiled) => tiled.stored.counted_bytes(),
            _ => 0,
        }
    }
}

impl From<HostBuffer> for Values {
    fn from(buffer: HostBuffer) -> Self {
        Self::InMemory { buffer, is_counted: false }
    }
}

impl Deref for Values {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::InMemory { buffer, .. } => buffer,
            Self::InFile(file) => file.bytes(),
            Self::Tiled(tiled) => &tiled.stored,
        }
    }
}

impl Raster {
    /// What a checkpoint knows the raster by, if it has no file.
    pub(crate) fn digest(&self) -> String {
        let whole = format!("{:?} {:?} {} {}", self.corner, self.cell, self.width, self.values.digest());
        text::digest(whole.as_bytes())
    }

    /// Bilinear interpolation between the four nearest centres, from those of them that have a value.
    ///
    /// It is NaN beyond the edges, and where none has a value. `gf::interpolate` in kernels/common/raster.cuh does the
    /// same operations in the same order, so both devices give the same bits.
    pub(crate) fn interpolate(&self, x: f64, y: f64) -> f64 {
        match &*self.values {
            Values::InMemory { buffer, .. } => {
                let values = buffer.cast::<f64>();
                self.interpolate_from(x, y, |[west, east]| [values[west], values[east]])
            }
            Values::InFile(file) => self.interpolate_from(x, y, |cells| file.pair(cells)),
            Values::Tiled(tiled) => tiled.interpolate(self.cell, x, y),
        }
    }

    /// `pair` gives the values of two cells that are side by side.
    fn interpolate_from(&self, x: f64, y: f64, pair: impl Fn([usize; 2]) -> [f64; 2]) -> f64 {
        let across = (x - self.corner[0]) / self.cell[0];
        let down = (self.corner[1] - y) / self.cell[1];
        if !((0.0..=self.width as f64).contains(&across) && (0.0..=self.height as f64).contains(&down)) {
            return f64::NAN;
        }
        let columns = neighbours(across, self.width);
        let mut sum = 0.0;
        let mut total = 0.0;
        for (row, row_weight) in neighbours(down, self.height) {
            let values = pair(columns.map(|(column, _)| row * self.width + column));
            for (value, (_, column_weight)) in values.into_iter().zip(columns) {
                if !value.is_nan() {
                    sum += value * column_weight * row_weight;
                    total += column_weight * row_weight;
                }
            }
        }
        sum / total
    }
}

/// Fails if the points are in another coordinate reference system than a raster, whose name and role are as in [`Raster`].
pub(crate) fn expect_crs(name: &str, role: &str, of_raster: Option<&Crs>, of_points: Option<&Crs>) -> Result<()> {
    let mut common = CommonCrs::default();
    common.admit(name, of_raster)?;
    common.admit("the cloud", of_points).map_err(|error| {
        error
            .under(format!("cannot use {name} as {role}"))
            .help("reproject the raster; or, if they really are in one system, give the raster's with --crs")
    })
}

/// Along one axis, the two cells whose centres are nearest to a place, with their weights. At an edge both are one cell.
fn neighbours(place: f64, cells: usize) -> [(usize, f64); 2] {
    let below = (place - 0.5).floor();
    let share = (place - 0.5) - below;
    [(below, 1.0 - share), (below + 1.0, share)].map(|(cell, weight)| ((cell as usize).min(cells - 1), weight))
}

impl std::fmt::Debug for Raster {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.name.fmt(f)
    }
}
