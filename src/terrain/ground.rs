//! A ground model, above which points have heights.

use std::path::Path;
use std::sync::Arc;

use super::Lookup;
use super::geotiff::GeoTiff;
use super::load::Limit;
use super::raster_file::open_geotiff;
use crate::grid::Grid;
use crate::source::raster::Raster;
use crate::storage;
use crate::util::error::{Error, Result};
use crate::util::naming;

const ROLE: &str = "the ground";
/// The names by which a band is known to be the ground, where there are several.
const GROUND_NAMES: [&str; 4] = ["dtm", "ground", "terrain", "dem"];

/// A raster as the ground under points. See [`Job::ground`](crate::Job::ground).
///
/// Of several bands it is the one named `dtm`, `ground`, `terrain` or `dem`, or else the first.
/// It is interpolated between the four nearest cells' centres, from those of them that have a value.
#[derive(Clone)]
pub struct Ground {
    pub(crate) raster: Arc<Raster>,
}

impl Ground {
    /// Reads a `.gridfold` file, or a north-up GeoTIFF that is uncompressed, or compressed with Deflate, LZW, PackBits,
    /// ZSTD or LERC.
    ///
    /// Cells are empty where nodata, an alpha band or a mask says so. The `.aux.xml` and `.msk` files beside it count too.
    ///
    /// The path may be a URL. Of a GeoTIFF there, each job fetches only the part that its points look up.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(path.as_ref(), None)
    }

    /// Like [`open`](Self::open), for jobs on the CPU whose [limit](crate::Session::memory) is `memory` bytes.
    ///
    /// A raster takes 8 bytes a cell. Up to a quarter of the limit it is held in memory, and plans count it.
    /// A larger raster waits in a temporary file, which is slower for points in no order.
    pub fn open_within(path: impl AsRef<Path>, memory: u64) -> Result<Self> {
        Self::read(path.as_ref(), Some(memory))
    }

    /// Copies a band of a grid whose axes are `x` and `y`.
    pub fn from_grid(grid: &Grid) -> Result<Self> {
        Self::from_lookup(&Lookup::from_grid(grid)?)
    }

    /// Shares a band of a lookup whose axes are `x` and `y`. [`Lookup::from_array`] makes one of any array.
    pub fn from_lookup(lookup: &Lookup) -> Result<Self> {
        let grid = &lookup.grid;
        let axes = Vec::from_iter(grid.geometry.axes().iter().map(|axis| axis.name()));
        if axes.len() != 2 || !grid.geometry.is_map() {
            return Err(Error::usage(format!("cannot use {} as {ROLE}", grid.name))
                .because(format!("its axes are {}", axes.join(", ")))
                .help("use a grid whose axes are x and y"));
        }
        let names = lookup.names();
        let (band, chosen) = choose_band(&names, names.len());
        Ok(Self { raster: Raster { role: ROLE, chosen, ..grid.raster(band)? }.into() })
    }

    /// `limit` is the job's limit on the host's memory.
    pub(crate) fn read(path: &Path, limit: Option<u64>) -> Result<Self> {
        match open_geotiff(path)? {
            Some(file) => Ok(Self { raster: of_geotiff(file, limit)?.into() }),
            None => Self::from_lookup(&Lookup::read_state(path, limit)?),
        }
    }
}

fn of_geotiff(file: GeoTiff, limit: Option<u64>) -> Result<Raster> {
    let (band, chosen) = choose_band(&file.band_names(), file.bands_of_values());
    let (corner, cell) = file.corner_and_cell();
    Ok(Raster {
        name: storage::shown(&file.tiff.path).display().to_string(),
        path: file.local_path().map(Path::to_owned),
        role: ROLE,
        crs: file.crs(),
        chosen,
        width: file.shape[0],
        height: file.shape[1],
        corner,
        cell,
        values: file.into_reader(limit.map(|bytes| Limit { bytes, bands: 1 }), |height| !height.is_finite())(band)?,
    })
}

/// The band's number, and its description if more than one of the bands was a candidate.
fn choose_band(names: &[&str], candidates: usize) -> (usize, Option<String>) {
    let number = names.iter().position(|name| GROUND_NAMES.contains(&&*naming::plain(name))).unwrap_or(0);
    let name = if names[number].is_empty() { String::new() } else { format!(" (`{}`)", names[number]) };
    (number, (candidates > 1).then(|| format!("band {} of {}{name}", number + 1, names.len())))
}

impl std::fmt::Debug for Ground {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Ground").field(&self.raster).finish()
    }
}
