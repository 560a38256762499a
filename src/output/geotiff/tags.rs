//! The tags that say what a GeoTIFF's values are, and where they lie.

use tiff::TiffResult;
use tiff::encoder::{DirectoryEncoder, TiffKind};
use tiff::tags::{Tag, Type};

use crate::grid::{RasterOutline, TILE, Tiling};
use crate::output::OutputFile;
use crate::output::compression::Predictor;
use crate::output::values::nodata;
use crate::source::crs::{Crs, GeoKeys};
use crate::source::points::Dtype;
use crate::util::text::escape_xml;

const GDAL_METADATA: u16 = 42112;

type Directory<'a, 'f, K> = DirectoryEncoder<'a, &'f mut OutputFile, K>;

pub(super) fn describe_pixels<K: TiffKind>(
    raster: &RasterOutline,
    dtype: Dtype,
    predictor: Predictor,
    directory: &mut Directory<'_, '_, K>,
) -> TiffResult<()> {
    const DEFLATE: u16 = 8;
    const BLACK_IS_ZERO: u16 = 1;
    const BANDS_APART: u16 = 2;
    let Tiling { shape: [width, height, _], samples, .. } = Tiling::new(&raster.geometry, raster.bands.len());
    let type_name = dtype.to_string();
    let kind = ["u", "i", "f"].iter().position(|kind| type_name.starts_with(kind));
    let format = kind.map_or(0, |at| at as u16 + 1);
    directory.write_tag(Tag::ImageWidth, u32::try_from(width)?)?;
    directory.write_tag(Tag::ImageLength, u32::try_from(height)?)?;
    directory.write_tag(Tag::TileWidth, TILE as u16)?;
    directory.write_tag(Tag::TileLength, TILE as u16)?;
    directory.write_tag(Tag::Compression, DEFLATE)?;
    directory.write_tag(Tag::Predictor, predictor.tag())?;
    directory.write_tag(Tag::PhotometricInterpretation, BLACK_IS_ZERO)?;
    directory.write_tag(Tag::PlanarConfiguration, BANDS_APART)?;
    directory.write_tag(Tag::SamplesPerPixel, samples as u16)?;
    directory.write_tag(Tag::BitsPerSample, &vec![8 * dtype.size() as u16; samples][..])?;
    directory.write_tag(Tag::SampleFormat, &vec![format; samples][..])?;
    if samples > 1 {
        directory.write_tag(Tag::ExtraSamples, &vec![0u16; samples - 1][..])?;
    }
    write_text(directory, Tag::GdalNodata, nodata(dtype).as_bytes())?;
    write_text(directory, Tag::Unknown(GDAL_METADATA), band_names(raster).as_bytes())
}

pub(super) fn describe_place<K: TiffKind>(
    raster: &RasterOutline,
    directory: &mut Directory<'_, '_, K>,
) -> TiffResult<()> {
    let [x, y, ..] = raster.geometry.axes() else { unreachable!("this writer is listed as needing two axes") };
    directory.write_tag(Tag::ModelPixelScaleTag, &[x.cell(), y.cell(), 0.0][..])?;
    directory.write_tag(Tag::ModelTiepointTag, &[0.0, 0.0, 0.0, x.edge(0), y.edge(y.cells()), 0.0][..])?;
    // With any key at all, GDAL would make up a nameless system for a grid that has none.
    let Some(keys) = raster.crs.as_ref().map(Crs::to_raster_keys) else { return Ok(()) };
    // Under revision 1.0, GDAL ignores the vertical system.
    directory.write_tag(Tag::Unknown(GeoKeys::DIRECTORY_TAG), keys.directory(1).as_slice())?;
    if !keys.doubles.is_empty() {
        directory.write_tag(Tag::Unknown(GeoKeys::DOUBLES_TAG), keys.doubles.as_slice())?;
    }
    if keys.text.is_empty() { Ok(()) } else { write_text(directory, Tag::Unknown(GeoKeys::TEXT_TAG), &keys.text) }
}

fn band_names(raster: &RasterOutline) -> String {
    let layers = match raster.geometry.axes().get(2) {
        Some(axis) => axis.centres().into_iter().map(|centre| format!(" {}={centre}", axis.name())).collect(),
        None => vec![String::new()],
    };
    let names = raster.bands.iter().flat_map(|band| layers.iter().map(move |layer| format!("{}{layer}", band.name)));
    // GDAL unescapes twice: once as XML, and once more as a value.
    let item = |(sample, name): (usize, String)| {
        format!(
            r#"<Item name="DESCRIPTION" sample="{sample}" role="description">{}</Item>"#,
            escape_xml(&escape_xml(&name))
        )
    };
    format!("<GDALMetadata>{}</GDALMetadata>", names.enumerate().map(item).collect::<String>())
}

/// Writes a text tag, padded to an even length. Unlike the `tiff` crate's own strings, the text may be UTF-8.
fn write_text<K: TiffKind>(directory: &mut Directory<'_, '_, K>, tag: Tag, text: &[u8]) -> TiffResult<()> {
    let entry = directory.write_entry_bytes(Type::ASCII, &[text, b"\0"].concat())?;
    directory.extend_from(&[(tag, entry)].into_iter().collect());
    if text.len().is_multiple_of(2) && text.len() >= size_of::<K::OffsetType>() {
        directory.write_data(0u8).map(drop)
    } else {
        Ok(())
    }
}
