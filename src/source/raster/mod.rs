//! One band of a raster, in which a derived column looks up a value for each point.

pub(crate) mod patches;
pub(crate) mod remote;
pub(crate) mod tiled;

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;

use patches::Cells;
use remote::RemoteBand;
use tiled::TiledValues;

use super::crs::{CommonCrs, Crs};
use crate::util::error::Result;
use crate::util::host::{CachedFile, HostBuffer};
use crate::util::text;

/// A point looks up cells that are less than this many from its own place, with room to spare for rounding.
const NEAR_CELLS: f64 = 0.75;

#[derive(Clone)]
pub(crate) struct Raster {
    /// What messages call it.
    pub name: String,
    /// `None` unless it is from a local file.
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
    /// They are behind a URL. Only the patches that a job has fetched are here, in a layout of their own.
    Remote(RemoteBand),
}

impl Values {
    pub(crate) fn remote(&self) -> Option<&RemoteBand> {
        if let Self::Remote(band) = self { Some(band) } else { None }
    }

    /// The value at this place among those that are stored.
    #[inline]
    pub(crate) fn at(&self, cell: usize) -> f64 {
        match self {
            Self::InMemory { buffer, .. } => buffer.cast()[cell],
            Self::InFile(file) => file.pair([cell; 2])[0],
            Self::Tiled(tiled) => tiled.stored.at(cell),
            Self::Remote(band) => band.patches().stored.at(cell),
        }
    }

    /// Their SHA-256.
    pub(crate) fn digest(&self) -> Result<String> {
        match self {
            Self::InMemory { buffer, .. } => Ok(text::digest(buffer)),
            Self::InFile(file) => Ok(text::digest_of_runs(file.runs())),
            Self::Remote(band) => band.raster.digest(band.number),
            Self::Tiled(tiled) => tiled.stored.digest(),
        }
    }

    /// What a plan on the CPU must allow for them.
    pub(crate) fn counted_bytes(&self) -> usize {
        match self {
            Self::InMemory { is_counted: true, .. } => self.len(),
            Self::Tiled(tiled) => tiled.stored.counted_bytes(),
            Self::Remote(band) => band.patches().stored.counted_bytes(),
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
            Self::Remote(band) => &band.patches().stored,
        }
    }
}

impl Raster {
    /// What a checkpoint knows the raster by, if it has no file.
    pub(crate) fn digest(&self) -> Result<String> {
        let whole = format!("{:?} {:?} {} {}", self.corner, self.cell, self.width, self.values.digest()?);
        Ok(text::digest(whole.as_bytes()))
    }

    /// The cells that points can look up, if they are in these closed ranges of `x` and `y`.
    #[inline]
    pub(crate) fn cells_near(&self, bounds: [[f64; 2]; 2]) -> Cells {
        [0, 1].map(|axis| {
            let [low, high] = bounds[axis];
            if low > high {
                return 0..0;
            }
            let [a, b] = [low, high].map(|end| (end - self.corner[axis]) / self.step(axis));
            let cells = [self.width, self.height][axis];
            // A cast cuts off the fraction, and makes any negative number zero.
            ((a.min(b) - NEAR_CELLS) as usize).min(cells)..((a.max(b) + NEAR_CELLS + 1.0) as usize).min(cells)
        })
    }

    /// The closed ranges of `x` and `y` outside which no point looks up any of these cells.
    pub(crate) fn bounds_near(&self, cells: &Cells) -> [[f64; 2]; 2] {
        [0, 1].map(|axis| {
            let places = [cells[axis].start as f64 - NEAR_CELLS, cells[axis].end as f64 + NEAR_CELLS];
            let [a, b] = places.map(|place| self.corner[axis] + place * self.step(axis));
            [a.min(b), a.max(b)]
        })
    }

    /// How much `x` grows from one column to the next, or `y` from one row to the next.
    fn step(&self, axis: usize) -> f64 {
        [self.cell[0], -self.cell[1]][axis]
    }

    /// The value of the cell with this number. `None` if it is in a patch where no point was expected.
    #[inline]
    pub(crate) fn at(&self, cell: usize) -> Option<f64> {
        match &*self.values {
            Values::Remote(band) => band.patches().at(cell % self.width, cell / self.width),
            values => Some(values.at(cell)),
        }
    }

    /// Bilinear interpolation between the four nearest centres, from those of them that have a value.
    ///
    /// It is NaN beyond the edges, and where none has a value. `gf::interpolate` in kernels/common/raster.cuh does the
    /// same operations in the same order, so both devices give the same bits. It is `None` as for [`at`](Self::at).
    pub(crate) fn interpolate(&self, x: f64, y: f64) -> Option<f64> {
        let numbers = |row: usize, columns: [usize; 2]| columns.map(|column| row * self.width + column);
        match &*self.values {
            Values::InMemory { buffer, .. } => {
                let values = buffer.cast::<f64>();
                self.interpolate_from(x, y, |row, columns| Some(numbers(row, columns).map(|cell| values[cell])))
            }
            Values::InFile(file) => self.interpolate_from(x, y, |row, columns| Some(file.pair(numbers(row, columns)))),
            Values::Tiled(tiled) => Some(tiled.interpolate(self.cell, x, y)),
            Values::Remote(band) => {
                let patches = band.patches();
                self.interpolate_from(x, y, |row, [west, east]| Some([patches.at(west, row)?, patches.at(east, row)?]))
            }
        }
    }

    /// `pair` gives the values in a row of two columns that are side by side.
    fn interpolate_from(&self, x: f64, y: f64, pair: impl Fn(usize, [usize; 2]) -> Option<[f64; 2]>) -> Option<f64> {
        let across = (x - self.corner[0]) / self.cell[0];
        let down = (self.corner[1] - y) / self.cell[1];
        if !((0.0..=self.width as f64).contains(&across) && (0.0..=self.height as f64).contains(&down)) {
            return Some(f64::NAN);
        }
        let columns = neighbours(across, self.width);
        let mut sum = 0.0;
        let mut total = 0.0;
        for (row, row_weight) in neighbours(down, self.height) {
            let values = pair(row, columns.map(|(column, _)| column))?;
            for (value, (_, column_weight)) in values.into_iter().zip(columns) {
                if !value.is_nan() {
                    sum += value * column_weight * row_weight;
                    total += column_weight * row_weight;
                }
            }
        }
        Some(sum / total)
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
