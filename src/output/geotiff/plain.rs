//! Writes a GeoTIFF that is one image. Tiles go to the file as they come, and the directory follows them.

use std::io;

use tiff::encoder::{DirectoryEncoder, TiffEncoder, TiffKind, TiffKindBig, TiffKindStandard};
use tiff::tags::{Tag, Type};
use tiff::{TiffError, TiffResult};

use super::layout::Pixels;
use super::tags::{self, Value};
use super::tiles::TileStore;
use super::{Fill, Filled};
use crate::grid::{RasterOutline, TILE_CELLS, Tiling};
use crate::output::OutputFile;

pub(super) fn write(
    raster: &RasterOutline,
    pixels: Pixels,
    sink: &mut OutputFile,
    fill: &mut Fill<'_>,
) -> io::Result<Filled> {
    let tiling = Tiling::new(&raster.geometry, raster.bands.len());
    // The choice comes before the tiles are compressed, so it allows for their not shrinking.
    let is_big = tiling.tiles() as f64 * (TILE_CELLS * pixels.dtype().size()) as f64 > 0.9 * f64::from(u32::MAX);
    let written = match is_big {
        true => write_as::<TiffKindBig>(raster, tiling, pixels, sink, fill),
        false => write_as::<TiffKindStandard>(raster, tiling, pixels, sink, fill),
    };
    written.map_err(io_error)
}

fn write_as<K: TiffKind>(
    raster: &RasterOutline,
    tiling: Tiling,
    pixels: Pixels,
    sink: &mut OutputFile,
    fill: &mut Fill<'_>,
) -> TiffResult<Filled> {
    let cancel = sink.get_ref().cancel.clone();
    let mut encoder = TiffEncoder::<_, K>::new_generic(sink)?;
    let mut directory = encoder.image_directory()?;
    let mut append = |bytes: &[u8]| directory.write_data(bytes).map_err(io_error);
    let mut store = TileStore::new(raster, tiling, pixels, &cancel, &mut append);
    if let Err(error) = fill(&mut store) {
        return store.failure.map_or(Ok(Err(error)), |cause| Err(cause.into()));
    }
    let table = store.finish()?;
    // The standard wants what follows on an even offset.
    if table.end % 2 == 1 {
        directory.write_data(0u8)?;
    }
    let places =
        [(Tag::TileOffsets, Value::Offsets(table.offsets)), (Tag::TileByteCounts, Value::Longs(table.lengths))];
    let described = [tags::of_pixels(tiling, &pixels, table.predictor), tags::of_raster(raster, &pixels)];
    for (tag, value) in places.into_iter().chain(described.into_iter().flatten()) {
        write_tag(&mut directory, tag, value)?;
    }
    directory.finish().map(|()| Ok(table.has_value))
}

fn write_tag<K: TiffKind>(
    directory: &mut DirectoryEncoder<'_, &mut OutputFile, K>,
    tag: Tag,
    value: Value,
) -> TiffResult<()> {
    match value {
        Value::Shorts(numbers) => directory.write_tag(tag, numbers.as_slice()),
        Value::Longs(numbers) => directory.write_tag(tag, numbers.as_slice()),
        Value::Doubles(numbers) => directory.write_tag(tag, numbers.as_slice()),
        Value::Offsets(offsets) => {
            let offsets = offsets.into_iter().map(K::convert_offset).collect::<TiffResult<Vec<_>>>()?;
            directory.write_tag(tag, K::convert_slice(&offsets))
        }
        // The `tiff` crate's own strings cannot be UTF-8, and are not padded to an even length.
        Value::Text(text) => {
            let entry = directory.write_entry_bytes(Type::ASCII, &[&text[..], b"\0"].concat())?;
            directory.extend_from(&[(tag, entry)].into_iter().collect());
            if text.len().is_multiple_of(2) && text.len() >= size_of::<K::OffsetType>() {
                directory.write_data(0u8)?;
            }
            Ok(())
        }
    }
}

fn io_error(error: TiffError) -> io::Error {
    if let TiffError::IoError(cause) = error { cause } else { io::Error::other(error) }
}
