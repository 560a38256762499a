//! GeoTIFF: north up, in compressed tiles, each band apart. A grid of voxels has a band for each layer of each statistic.

use std::io;

use rayon::prelude::*;
use tiff::encoder::{DirectoryEncoder, TiffEncoder, TiffKind, TiffKindBig, TiffKindStandard};
use tiff::tags::{Tag, Type};
use tiff::{TiffError, TiffResult};

use super::compression::{Predictor, compress};
use super::values::{encode, nodata};
use super::{OutputFile, in_order};
use crate::geometry::Geometry;
use crate::grid::Grid;
use crate::program::expr::Evaluator;
use crate::source::crs::{Crs, GeoKeys};
use crate::source::points::Dtype;
use crate::util::cancel::Cancel;
use crate::util::error::{Error, ErrorKind, Result};
use crate::util::human;
use crate::util::text::escape_xml;

const TILE: usize = 256;
/// The largest raster, in uncompressed bytes. That is four million tiles, beyond which readers struggle with the tile
/// table.
const LARGEST: u64 = 1 << 40;
const MOST_STORED_BLANKS: usize = 1 << 16;
const GDAL_METADATA: u16 = 42112;

enum Tile {
    Compressed(Vec<u8>),
    Blank { band: usize },
}

struct Raster<'a> {
    grid: &'a Grid,
    width: usize,
    height: usize,
    layers: usize,
    dtype: Dtype,
    cancel: Cancel,
}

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
    let shape = grid.geometry().shape();
    let cancel = sink.get_ref().cancel.clone();
    let dtype = dtype.unwrap_or_else(|| if fits_single(grid, &cancel) { Dtype::F32 } else { Dtype::F64 });
    let layers = shape.get(2).copied().unwrap_or(1);
    let raster = Raster { grid, width: shape[0], height: shape[1], layers, dtype, cancel };
    // The choice comes before the tiles are compressed, so it allows for their not shrinking.
    let big = raster.tiles() as f64 * (TILE * TILE * dtype.size()) as f64 > 0.9 * f64::from(u32::MAX);
    let written = if big { raster.write::<TiffKindBig>(sink) } else { raster.write::<TiffKindStandard>(sink) };
    written.map_err(io_error)
}

fn io_error(error: TiffError) -> io::Error {
    if let TiffError::IoError(cause) = error { cause } else { io::Error::other(error) }
}

/// Whether `f32` can hold every value of every band. Once `cancel` is raised, the answer means nothing.
fn fits_single(grid: &Grid, cancel: &Cancel) -> bool {
    let state = &grid.state;
    let bands = grid.state.bands();
    if state.is_sparse() {
        let fits = |evaluator: &mut _, page| {
            let values = state.page(page, bands.len(), evaluator, cancel).values;
            bands.iter().zip(values).all(|(band, values)| band.fits_single(&values))
        };
        return (0..state.pages()).into_par_iter().map_init(Evaluator::default, fits).all(|fits| fits);
    }
    const RUN: usize = 1 << 12;
    bands.iter().enumerate().all(|(number, band)| {
        let fits = |(evaluator, values): &mut (Evaluator, Vec<f64>), run: usize| {
            values.resize(RUN.min(state.cells() - run * RUN), 0.0);
            state.read(number, run * RUN, values, evaluator, cancel);
            band.fits_single(values) && cancel.check().is_ok()
        };
        (0..state.cells().div_ceil(RUN)).into_par_iter().map_init(Default::default, fits).all(|fits| fits)
    })
}

impl Raster<'_> {
    fn samples(&self) -> usize {
        self.grid.names().len() * self.layers
    }

    fn tiles(&self) -> usize {
        self.samples() * self.width.div_ceil(TILE) * self.height.div_ceil(TILE)
    }

    /// GDAL reads a missing tile as nodata. Some other readers refuse such a file, so only a vast raster leaves tiles
    /// out.
    fn leaves_out_blanks(&self, band: usize) -> bool {
        self.tiles() > MOST_STORED_BLANKS && self.grid.state.empty[band].is_nan()
    }

    fn write<K: TiffKind + Send>(&self, sink: &mut OutputFile) -> TiffResult<()> {
        let mut encoder = TiffEncoder::<_, K>::new_generic(sink)?;
        let mut directory = encoder.image_directory()?;
        let mut offsets = Vec::new();
        let mut lengths = Vec::new();
        // Blank tiles of one band are all the same, so one is compressed and reused. But each has bytes of its own in
        // the file, since editors overwrite a tile where it lies.
        let mut blanks: Vec<Option<Vec<u8>>> = vec![None; self.grid.names().len()];
        let mut end = 0;
        let store = |tile: Tile| {
            let bytes: &[u8] = match &tile {
                Tile::Compressed(bytes) => bytes,
                &Tile::Blank { band } if self.leaves_out_blanks(band) => &[],
                &Tile::Blank { band } => match &mut blanks[band] {
                    Some(bytes) => bytes,
                    none => none.insert(self.compress(band, &vec![self.grid.state.empty[band]; TILE * TILE])?),
                },
            };
            let offset = if bytes.is_empty() { 0 } else { directory.write_data(bytes).map_err(io_error)? };
            end = end.max(offset + bytes.len() as u64);
            offsets.push(offset);
            lengths.push(bytes.len() as u32);
            Ok(())
        };
        in_order(self.tiles(), &self.cancel, |tile, evaluator, values| self.tile(tile, evaluator, values), store)?;
        // The standard wants what follows on an even offset.
        if end % 2 == 1 {
            directory.write_data(0u8)?;
        }
        let offsets = offsets.into_iter().map(K::convert_offset).collect::<TiffResult<Vec<_>>>()?;
        directory.write_tag(Tag::TileOffsets, K::convert_slice(&offsets))?;
        directory.write_tag(Tag::TileByteCounts, lengths.as_slice())?;
        self.describe_pixels(&mut directory)?;
        self.describe_place(&mut directory)?;
        directory.finish()
    }

    fn tile(&self, tile: usize, evaluator: &mut Evaluator, values: &mut Vec<f64>) -> io::Result<Tile> {
        let across = self.width.div_ceil(TILE);
        let down = self.height.div_ceil(TILE);
        let left = tile % across * TILE;
        let top = tile / across % down * TILE;
        let sample = tile / across / down;
        let band = sample / self.layers;
        let layer = sample % self.layers;
        let width = TILE.min(self.width - left);
        let first_of = |row: usize| ((layer + 1) * self.height - 1 - row) * self.width + left;
        if (top..self.height.min(top + TILE)).all(|row| self.grid.state.is_blank(first_of(row), width)) {
            return Ok(Tile::Blank { band });
        }
        values.resize(TILE * TILE, 0.0);
        for (row, out) in (top..).zip(values.chunks_mut(TILE)) {
            let (inside, padding) = out.split_at_mut(if row < self.height { width } else { 0 });
            padding.fill(f64::NAN);
            if !inside.is_empty() {
                self.grid.state.read(band, first_of(row), inside, evaluator, &self.cancel);
            }
        }
        self.compress(band, values).map(Tile::Compressed)
    }

    fn compress(&self, band: usize, values: &[f64]) -> io::Result<Vec<u8>> {
        Ok(compress(&encode(values, self.dtype, self.grid.names()[band])?, self.dtype, Predictor::None))
    }

    fn describe_pixels<K: TiffKind>(&self, directory: &mut DirectoryEncoder<'_, &mut OutputFile, K>) -> TiffResult<()> {
        const DEFLATE: u16 = 8;
        const BLACK_IS_ZERO: u16 = 1;
        const BANDS_APART: u16 = 2;
        let samples = self.samples();
        let type_name = self.dtype.to_string();
        let kind = ["u", "i", "f"].iter().position(|kind| type_name.starts_with(kind));
        let format = kind.map_or(0, |at| at as u16 + 1);
        directory.write_tag(Tag::ImageWidth, u32::try_from(self.width)?)?;
        directory.write_tag(Tag::ImageLength, u32::try_from(self.height)?)?;
        directory.write_tag(Tag::TileWidth, TILE as u16)?;
        directory.write_tag(Tag::TileLength, TILE as u16)?;
        directory.write_tag(Tag::Compression, DEFLATE)?;
        directory.write_tag(Tag::PhotometricInterpretation, BLACK_IS_ZERO)?;
        directory.write_tag(Tag::PlanarConfiguration, BANDS_APART)?;
        directory.write_tag(Tag::SamplesPerPixel, samples as u16)?;
        directory.write_tag(Tag::BitsPerSample, &vec![8 * self.dtype.size() as u16; samples][..])?;
        directory.write_tag(Tag::SampleFormat, &vec![format; samples][..])?;
        if samples > 1 {
            directory.write_tag(Tag::ExtraSamples, &vec![0u16; samples - 1][..])?;
        }
        write_text(directory, Tag::GdalNodata, nodata(self.dtype).as_bytes())?;
        write_text(directory, Tag::Unknown(GDAL_METADATA), self.band_names().as_bytes())
    }

    fn describe_place<K: TiffKind>(&self, directory: &mut DirectoryEncoder<'_, &mut OutputFile, K>) -> TiffResult<()> {
        let [x, y, ..] = self.grid.geometry().axes() else { unreachable!("this writer is listed as needing two axes") };
        directory.write_tag(Tag::ModelPixelScaleTag, &[x.cell(), y.cell(), 0.0][..])?;
        directory.write_tag(Tag::ModelTiepointTag, &[0.0, 0.0, 0.0, x.edge(0), y.edge(y.cells()), 0.0][..])?;
        // With any key at all, GDAL would make up a nameless system for a grid that has none.
        let Some(keys) = self.grid.crs().map(Crs::to_raster_keys) else { return Ok(()) };
        // Under revision 1.0, GDAL ignores the vertical system.
        directory.write_tag(Tag::Unknown(GeoKeys::DIRECTORY_TAG), keys.directory(1).as_slice())?;
        if !keys.doubles.is_empty() {
            directory.write_tag(Tag::Unknown(GeoKeys::DOUBLES_TAG), keys.doubles.as_slice())?;
        }
        if keys.text.is_empty() { Ok(()) } else { write_text(directory, Tag::Unknown(GeoKeys::TEXT_TAG), &keys.text) }
    }

    fn band_names(&self) -> String {
        let layers = match self.grid.geometry().axes().get(2) {
            Some(axis) => axis.centres().into_iter().map(|centre| format!(" {}={centre}", axis.name())).collect(),
            None => vec![String::new()],
        };
        let names =
            self.grid.names().into_iter().flat_map(|name| layers.iter().map(move |layer| format!("{name}{layer}")));
        // GDAL unescapes twice: once as XML, and once more as a value.
        let item = |(sample, name): (usize, String)| {
            format!(
                r#"<Item name="DESCRIPTION" sample="{sample}" role="description">{}</Item>"#,
                escape_xml(&escape_xml(&name))
            )
        };
        format!("<GDALMetadata>{}</GDALMetadata>", names.enumerate().map(item).collect::<String>())
    }
}

/// Writes a text tag, padded to an even length. Unlike the `tiff` crate's own strings, the text may be UTF-8.
fn write_text<K: TiffKind>(
    directory: &mut DirectoryEncoder<'_, &mut OutputFile, K>,
    tag: Tag,
    text: &[u8],
) -> TiffResult<()> {
    let entry = directory.write_entry_bytes(Type::ASCII, &[text, b"\0"].concat())?;
    directory.extend_from(&[(tag, entry)].into_iter().collect());
    if text.len().is_multiple_of(2) && text.len() >= size_of::<K::OffsetType>() {
        directory.write_data(0u8).map(drop)
    } else {
        Ok(())
    }
}
