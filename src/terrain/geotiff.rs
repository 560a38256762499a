//! Reads the ground from a GeoTIFF. A cell is empty if nodata, an alpha band or a mask says so.

use std::path::{Path, PathBuf};

use tiff_reader::{Ifd, OpenOptions, TiffError, TiffFile};

use super::metadata::{BandMetadata, Metadata};
use super::samples::{Band, not_understood};
use crate::source::crs::{Crs, GeoKeys};
use crate::source::raster::Raster;
use crate::util::error::{Error, ErrorKind, Result};
use crate::util::host::{self, HostBuffer};
use crate::util::human;
use crate::util::naming;

const SUBFILE_TYPE: u16 = 254;
const PIXEL_SCALE: u16 = 33550;
const TIE_POINT: u16 = 33922;
const TRANSFORMATION: u16 = 34264;

/// The names by which a band is known to be the ground, in a file that has several.
const GROUND_NAMES: [&str; 4] = ["dtm", "ground", "terrain", "dem"];

pub(super) fn read(path: &Path) -> Result<Raster> {
    let tiff = open(path)?;
    let image = tiff.ifd(0).map_err(not_understood)?;
    let width = image.width() as usize;
    let height = image.height() as usize;
    let bytes = width.saturating_mul(height).saturating_mul(size_of::<f64>());
    if bytes as u64 > host::available_memory() {
        return Err(Error::new(ErrorKind::Memory, format!("it takes {} in memory", human::bytes(bytes as u64)))
            .help("use a ground with larger cells"));
    }
    let metadata = Metadata::read(path, image)?;
    if bytes == 0 || metadata.bands.is_empty() {
        return Err(Error::input("it has no cells").help("the file is damaged; get it again"));
    }
    let (corner, cell) = place(image, &metadata.transform)?;
    let (number, chosen) = choose_band(&metadata.bands);

    let mut values = HostBuffer::zeroed(bytes)?;
    let band = Band::new(&tiff, image, number)?;
    let BandMetadata { nodata, scale, offset, .. } = metadata.bands[number];
    let own_crs = crs(image);
    let has_heights = metadata.bands.len() == 1 && own_crs.as_ref().is_some_and(Crs::has_vertical_datum);
    let [scale, offset] = match scale_of_heights(image).filter(|_| has_heights) {
        Some(of_heights) if scale.is_none() && offset.is_none() => of_heights,
        _ => [scale.unwrap_or(1.0), offset.unwrap_or(0.0)],
    };
    band.read_into(values.cast_mut(), |out, stored| {
        let is_empty = !stored.is_finite() || nodata.is_some_and(|nodata| band.is_nodata(stored, nodata));
        *out = if is_empty { f64::NAN } else { stored * scale + offset };
    })?;
    for alpha in (0..metadata.bands.len()).filter(|&other| other != number && metadata.bands[other].is_alpha) {
        apply_mask(&Band::new(&tiff, image, alpha)?, &mut values)?;
    }
    if let Some(mask) = tiff.ifds().iter().find(|other| is_mask_of(other, image)) {
        apply_mask(&Band::new(&tiff, mask, 0)?, &mut values)?;
    }
    if let Some(path) = sidecar(path, "msk") {
        apply_mask_file(&path, image, number, &mut values).map_err(|error| error.reading(&path))?;
    }
    let crs = metadata.crs.or(own_crs);
    Ok(Raster { path: path.into(), role: "the ground", crs, chosen, width, height, corner, cell, values })
}

fn open(path: &Path) -> Result<TiffFile> {
    // Each block is read once, and a file can be one strip.
    let decode_output_bytes = (host::available_memory() / 4) as usize;
    let options = OpenOptions { block_cache_bytes: 0, decode_output_bytes, ..OpenOptions::default() };
    TiffFile::open_with_options(path, options).map_err(|cause| match cause {
        TiffError::Io(cause, _) if !path.is_file() => Error::input(cause).help("check the name"),
        cause => not_understood(cause),
    })
}

/// The file that GDAL keeps beside a raster, under its whole name and this extension.
pub(super) fn sidecar(path: &Path, extension: &str) -> Option<PathBuf> {
    let mut name = path.as_os_str().to_owned();
    name.push(format!(".{extension}"));
    Some(PathBuf::from(name)).filter(|path| path.is_file())
}

pub(super) fn text_tag(image: &Ifd, tag: u16) -> Option<&str> {
    image.tag(tag)?.value.as_str()
}

fn numbers_tag(image: &Ifd, tag: u16) -> Vec<f64> {
    image.tag(tag).and_then(|tag| tag.value.as_f64_vec()).unwrap_or_default()
}

fn key_directory(image: &Ifd) -> &[u16] {
    image.tag(GeoKeys::DIRECTORY_TAG).and_then(|tag| tag.value.as_u16_slice()).unwrap_or_default()
}

fn crs(image: &Ifd) -> Option<Crs> {
    let doubles = numbers_tag(image, GeoKeys::DOUBLES_TAG);
    let text = text_tag(image, GeoKeys::TEXT_TAG).unwrap_or_default();
    // Some writers count the zero that ends the text as a part of its last string.
    let text = [text.as_bytes(), b"\0"].concat();
    GeoKeys::parse(bytemuck::cast_slice(key_directory(image)), bytemuck::cast_slice(&doubles), &text)
        .map(Crs::from_keys)
}

/// A raster with a vertical system may keep its band's scale and offset with those of x and y, and GDAL then does.
fn scale_of_heights(image: &Ifd) -> Option<[f64; 2]> {
    let scale = numbers_tag(image, PIXEL_SCALE).get(2).copied().filter(|scale| scale.is_normal())?;
    let [_, _, stored, _, _, height] = *numbers_tag(image, TIE_POINT).first_chunk()?;
    Some([scale, height - stored * scale])
}

/// The band's number, and its description if there was a choice.
fn choose_band(bands: &[BandMetadata]) -> (usize, Option<String>) {
    let is_ground =
        |band: &BandMetadata| band.name.as_ref().is_some_and(|name| GROUND_NAMES.contains(&&*naming::plain(name)));
    let number = bands.iter().position(is_ground).unwrap_or(0);
    let name = bands[number].name.as_ref().map(|name| format!(" (`{name}`)")).unwrap_or_default();
    let had_choice = bands.iter().filter(|band| !band.is_alpha).count() > 1;
    (number, had_choice.then(|| format!("band {} of {}{name}", number + 1, bands.len())))
}

fn is_mask_of(other: &Ifd, image: &Ifd) -> bool {
    const MASK: u32 = 4;
    let kind = other.tag(SUBFILE_TYPE).and_then(|tag| tag.value.as_u32());
    kind.is_some_and(|kind| kind & MASK != 0) && has_shape_of(other, image)
}

fn has_shape_of(other: &Ifd, image: &Ifd) -> bool {
    (other.width(), other.height()) == (image.width(), image.height())
}

/// A mask's file has one band for all of the raster's, or one for each.
fn apply_mask_file(path: &Path, image: &Ifd, band: usize, values: &mut HostBuffer) -> Result<()> {
    let tiff = open(path)?;
    let mask = tiff.ifd(0).map_err(not_understood)?;
    if !has_shape_of(mask, image) {
        return Err(
            Error::input("it is not of the raster's size").help("if it is left from an older raster, delete it")
        );
    }
    apply_mask(&Band::new(&tiff, mask, if mask.samples_per_pixel() > 1 { band } else { 0 })?, values)
}

fn apply_mask(mask: &Band<'_>, values: &mut HostBuffer) -> Result<()> {
    mask.read_into(values.cast_mut(), |out, opacity| {
        if opacity == 0.0 || opacity.is_nan() {
            *out = f64::NAN;
        }
    })
}

/// The north-west corner and the cell size. `stated` is the transform in the `.aux.xml` file, if there is one.
fn place(image: &Ifd, stated: &[f64]) -> Result<([f64; 2], [f64; 2])> {
    const PIXEL_IS_POINT: [u16; 4] = [1025, 0, 1, 2];
    let [scale, tie, matrix] = [PIXEL_SCALE, TIE_POINT, TRANSFORMATION].map(|tag| numbers_tag(image, tag));
    let (corner, cell) = match (stated, &scale[..], &tie[..], &matrix[..]) {
        (&[x, dx, 0.0, y, 0.0, dy], ..) => return Ok(([x, y], [dx, -dy])),
        ([], &[dx, dy, ..], &[column, row, _, x, y, _], _) => ([x - column * dx, y + row * dy], [dx, dy]),
        ([], _, _, &[dx, 0.0, _, x, 0.0, dy, _, y, ..]) => ([x, y], [dx, -dy]),
        _ => {
            return Err(Error::input("it does not say where it is, or is rotated")
                .help("use a north-up GeoTIFF, such as gridfold or gdalwarp writes"));
        }
    };
    let shift = if key_directory(image).as_chunks().0.contains(&PIXEL_IS_POINT) { 0.5 } else { 0.0 };
    Ok(([corner[0] - shift * cell[0], corner[1] + shift * cell[1]], cell))
}
