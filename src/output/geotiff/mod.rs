//! GeoTIFF: north up, in compressed tiles, each band apart. A grid of voxels has a band for each layer of each statistic.

mod tags;
mod tiles;

use std::io;

use tiff::encoder::{TiffEncoder, TiffKind, TiffKindBig, TiffKindStandard};
use tiff::tags::Tag;
use tiff::{TiffError, TiffResult};
use tiles::{NeedsDoubles, TileStore};

use super::OutputFile;
use crate::geometry::Geometry;
use crate::grid::{Encoding, Grid, HostTiles, RasterOutline, TILE_CELLS, TileWriter, Tiling};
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

pub(super) fn write(grid: &Grid, dtype: Option<Dtype>, sink: &mut OutputFile) -> io::Result<()> {
    let source = HostTiles::new(&grid.state, 0..grid.geometry().shape()[1]);
    let written = write_tiles(&grid.raster_outline(), dtype, sink, &mut |tiles| tiles.add(&source))?;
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
    dtype: Option<Dtype>,
    sink: &mut OutputFile,
    fill: &mut Fill<'_>,
) -> io::Result<Filled> {
    let encoding = Encoding { dtype: dtype.unwrap_or(Dtype::F32), is_on_trial: dtype.is_none() };
    let tiles = Tiling::new(&raster.geometry, raster.bands.len()).tiles();
    // The choice comes before the tiles are compressed, so it allows for their not shrinking.
    let is_big = tiles as f64 * (TILE_CELLS * encoding.dtype.size()) as f64 > 0.9 * f64::from(u32::MAX);
    let written = match is_big {
        true => write_as::<TiffKindBig>(raster, encoding, sink, fill),
        false => write_as::<TiffKindStandard>(raster, encoding, sink, fill),
    };
    match written.map_err(io_error) {
        Err(cause) if cause.get_ref().is_some_and(|cause| cause.is::<NeedsDoubles>()) => {
            start_again(sink)?;
            write_tiles(raster, Some(Dtype::F64), sink, fill)
        }
        written => written,
    }
}

fn write_as<K: TiffKind>(
    raster: &RasterOutline,
    encoding: Encoding,
    sink: &mut OutputFile,
    fill: &mut Fill<'_>,
) -> TiffResult<Filled> {
    let cancel = sink.get_ref().cancel.clone();
    let mut encoder = TiffEncoder::<_, K>::new_generic(sink)?;
    let mut directory = encoder.image_directory()?;
    let mut append = |bytes: &[u8]| directory.write_data(bytes).map_err(io_error);
    let mut store = TileStore::new(raster, encoding, &cancel, &mut append);
    if let Err(error) = fill(&mut store) {
        return store.failure.map_or(Ok(Err(error)), |cause| Err(cause.into()));
    }
    let table = store.finish()?;
    // The standard wants what follows on an even offset.
    if table.end % 2 == 1 {
        directory.write_data(0u8)?;
    }
    let offsets = table.offsets.into_iter().map(K::convert_offset).collect::<TiffResult<Vec<_>>>()?;
    directory.write_tag(Tag::TileOffsets, K::convert_slice(&offsets))?;
    directory.write_tag(Tag::TileByteCounts, table.lengths.as_slice())?;
    tags::describe_pixels(raster, encoding.dtype, table.predictor, &mut directory)?;
    tags::describe_place(raster, &mut directory)?;
    directory.finish().map(|()| Ok(table.has_value))
}

fn io_error(error: TiffError) -> io::Error {
    if let TiffError::IoError(cause) = error { cause } else { io::Error::other(error) }
}
