//! The tags that say what a GeoTIFF's values are, and where they lie.

use tiff::tags::Tag;

use super::layout::{COLOURS, Pixels};
use crate::grid::{RasterOutline, TILE, Tiling};
use crate::output::compression::{Compression, Predictor};
use crate::source::crs::{Crs, GeoKeys};
use crate::util::text::escape_xml;

const GDAL_METADATA: u16 = 42112;

/// The values of the tag `PhotometricInterpretation`.
const BLACK_IS_ZERO: u16 = 1;
const RGB: u16 = 2;
const TRANSPARENCY_MASK: u16 = 4;

pub(super) enum Value {
    Shorts(Vec<u16>),
    Longs(Vec<u32>),
    /// Places in the file. They have 64 bits in a BigTIFF, and else 32.
    Offsets(Vec<u64>),
    Doubles(Vec<f64>),
    /// It may be UTF-8, and does not yet end in a zero.
    Text(Vec<u8>),
}

pub(super) type Tags = Vec<(Tag, Value)>;

fn short(value: u16) -> Value {
    Value::Shorts(vec![value])
}

/// The size of an image and of its tiles. No axis has more cells than 32 bits can count.
fn of_tiles(tiling: Tiling, compression: Compression) -> Tags {
    vec![
        (Tag::ImageWidth, Value::Longs(vec![tiling.shape[0] as u32])),
        (Tag::ImageLength, Value::Longs(vec![tiling.shape[1] as u32])),
        (Tag::TileWidth, short(TILE as u16)),
        (Tag::TileLength, short(TILE as u16)),
        (Tag::Compression, short(compression.tag())),
    ]
}

/// How the values are stored, in the raster itself or in an overview.
pub(super) fn of_pixels(tiling: Tiling, pixels: &Pixels, predictor: Predictor) -> Tags {
    const BANDS_APART: u16 = 2;
    let samples = tiling.samples;
    let dtype = pixels.dtype();
    let type_name = dtype.to_string();
    let kind = ["u", "i", "f"].iter().position(|kind| type_name.starts_with(kind));
    let format = kind.map_or(0, |at| at as u16 + 1);
    let (photometric, shown) = if pixels.colours == Some([0, 1, 2]) { (RGB, 3) } else { (BLACK_IS_ZERO, 1) };
    let mut tags = of_tiles(tiling, pixels.compression);
    if pixels.compression != Compression::None {
        tags.push((Tag::Predictor, short(predictor.tag())));
    }
    tags.extend([
        (Tag::PhotometricInterpretation, short(photometric)),
        (Tag::PlanarConfiguration, short(BANDS_APART)),
        (Tag::SamplesPerPixel, short(samples as u16)),
        (Tag::BitsPerSample, Value::Shorts(vec![8 * dtype.size() as u16; samples])),
        (Tag::SampleFormat, Value::Shorts(vec![format; samples])),
    ]);
    if samples > shown {
        tags.push((Tag::ExtraSamples, Value::Shorts(vec![0; samples - shown])));
    }
    tags.extend(pixels.empty_cells.nodata(dtype).map(|nodata| (Tag::GdalNodata, Value::Text(nodata.into()))));
    tags
}

/// How a mask is stored, which has a bit for each cell.
pub(super) fn of_mask(tiling: Tiling, compression: Compression) -> Tags {
    let mut tags = of_tiles(tiling, compression);
    tags.extend([
        (Tag::PhotometricInterpretation, short(TRANSPARENCY_MASK)),
        (Tag::SamplesPerPixel, short(1)),
        (Tag::BitsPerSample, short(1)),
    ]);
    tags
}

/// The bands' names, and where the raster lies.
pub(super) fn of_raster(raster: &RasterOutline, pixels: &Pixels) -> Tags {
    let [x, y, ..] = raster.geometry.axes() else { unreachable!("this writer is listed as needing two axes") };
    let mut tags = vec![
        (Tag::Unknown(GDAL_METADATA), Value::Text(band_metadata(raster, pixels).into())),
        (Tag::ModelPixelScaleTag, Value::Doubles(vec![x.cell(), y.cell(), 0.0])),
        (Tag::ModelTiepointTag, Value::Doubles(vec![0.0, 0.0, 0.0, x.edge(0), y.edge(y.cells()), 0.0])),
    ];
    // With any key at all, GDAL would make up a nameless system for a grid that has none.
    let Some(keys) = raster.crs.as_ref().map(Crs::to_raster_keys) else { return tags };
    // Under revision 1.0, GDAL ignores the vertical system.
    tags.push((Tag::Unknown(GeoKeys::DIRECTORY_TAG), Value::Shorts(keys.directory(1))));
    if !keys.doubles.is_empty() {
        tags.push((Tag::Unknown(GeoKeys::DOUBLES_TAG), Value::Doubles(keys.doubles.clone())));
    }
    if !keys.text.is_empty() {
        tags.push((Tag::Unknown(GeoKeys::TEXT_TAG), Value::Text(keys.text.clone())));
    }
    tags
}

/// The name of each band of the file. Voxels have one for each layer of each statistic.
pub(in crate::output) fn sample_names(raster: &RasterOutline) -> Vec<String> {
    let layers = match raster.geometry.axes().get(2) {
        Some(axis) => axis.centres().into_iter().map(|centre| format!(" {}={centre}", axis.name())).collect(),
        None => vec![String::new()],
    };
    raster.bands.iter().flat_map(|band| layers.iter().map(move |layer| format!("{}{layer}", band.name))).collect()
}

fn band_metadata(raster: &RasterOutline, pixels: &Pixels) -> String {
    let item = |name: &str, sample: usize, value: &str| {
        format!(r#"<Item name="{}" sample="{sample}" role="{name}">{value}</Item>"#, name.to_uppercase())
    };
    let mut items = String::new();
    for (sample, name) in sample_names(raster).iter().enumerate() {
        // GDAL unescapes twice: once as XML, and once more as a value.
        items += &item("description", sample, &escape_xml(&escape_xml(name)));
    }
    // TIFF itself can only say that the first three bands are the colours.
    if let Some(bands) = pixels.colours.filter(|&bands| bands != [0, 1, 2]) {
        items.extend(bands.into_iter().zip(COLOURS).map(|(sample, colour)| item("colorinterp", sample, colour)));
    }
    format!("<GDALMetadata>{items}</GDALMetadata>")
}
