//! GeoTIFF: north up, in compressed tiles, each band apart. A grid of voxels has a band for each layer of each statistic.

mod directories;
mod layout;
mod mask;
mod overviews;
mod plain;
mod pyramid;
mod spool;
mod tags;
mod tiles;

use std::io;

pub(super) use layout::{COLOURS, Layout, Nodata, Pixels};
pub(super) use tags::sample_names;
use tiles::NeedsDoubles;

use super::OutputFile;
use crate::geometry::Geometry;
use crate::grid::{Grid, HostTiles, RasterOutline, TileWriter};
use crate::source::points::Dtype;
use crate::util::atomic_file::start_again;
use crate::util::error::{Error, ErrorKind, Result};
use crate::util::human;

pub(super) const EXTENSIONS: &[&str] = &["tif", "tiff"];

/// The largest raster, in uncompressed bytes. That is four million tiles, beyond which readers struggle with the tile
/// table.
const LARGEST: u64 = 1 << 40;

pub(super) fn check_size(geometry: &Geometry, bands: usize, _: Option<Dtype>) -> Result<()> {
    geometry.expect_dense(LARGEST, 4 * bands, "a GeoTIFF")?;
    let samples = bands * geometry.shape().get(2).unwrap_or(&1);
    if samples > u16::MAX.into() {
        let cause = format!("it would have {} bands, and a TIFF holds 65,535", human::count(samples as u64));
        return Err(Error::new(ErrorKind::Output, cause).help("write .npy or .csv"));
    }
    Ok(())
}

pub(super) fn write(grid: &Grid, layout: Layout, sink: &mut OutputFile) -> io::Result<()> {
    let source = HostTiles::new(&grid.state, 0..grid.geometry().shape()[1]);
    let written = write_tiles(&grid.raster_outline(), layout, sink, &mut |tiles| tiles.add(&source))?;
    written.map(drop).map_err(io::Error::other)
}

/// Gives a writer every tile of a raster.
pub(super) type Fill<'a> = dyn FnMut(&mut dyn TileWriter) -> Result<()> + 'a;

/// For each band, whether any cell has a value; or else the error of the job that gave the tiles.
pub(super) type Filled = Result<Vec<bool>>;

/// Writes the tiles that `fill` gives. The outer error is the file's.
///
/// With no `dtype` the values are `f32`, unless one of them would lose a stored digit. Then the file is begun again with
/// `f64`, and `fill` is called a second time.
pub(super) fn write_tiles(
    raster: &RasterOutline,
    layout: Layout,
    sink: &mut OutputFile,
    fill: &mut Fill<'_>,
) -> io::Result<Filled> {
    match write_once(raster, layout, sink, fill) {
        Err(cause) if needs_doubles(&cause) => {
            start_again(sink)?;
            write_once(raster, layout.in_doubles(), sink, fill)
        }
        written => written,
    }
}

/// As [`write_tiles`], but fails where that would begin again.
pub(super) fn write_once(
    raster: &RasterOutline,
    layout: Layout,
    sink: &mut OutputFile,
    fill: &mut Fill<'_>,
) -> io::Result<Filled> {
    let pixels = Pixels::new(raster, layout);
    if !layout.is_cog && pixels.masked_bands().is_none() {
        return plain::write(raster, pixels, sink, fill);
    }
    let folder = sink.get_ref().folder.clone();
    pyramid::write(raster, pixels, layout.is_cog, folder.as_deref(), sink, fill)
}

/// Whether a raster could not be written because a value would lose a stored digit as `f32`.
pub(super) fn needs_doubles(cause: &io::Error) -> bool {
    cause.get_ref().is_some_and(|cause| cause.is::<NeedsDoubles>())
}
