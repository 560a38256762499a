//! Reads the ground from a GeoTIFF. A cell is empty if nodata, an alpha band or a mask says so.

use std::path::{Path, PathBuf};

use tiff_reader::{Ifd, OpenOptions, TiffError, TiffFile};

use super::blocks::Area;
use super::load::Pieces;
use super::metadata::{BandMetadata, Metadata};
use super::samples::{Band, not_understood};
use crate::source::crs::{Crs, GeoKeys};
use crate::source::raster::Raster;
use crate::util::error::{Error, Result};
use crate::util::host;
use crate::util::naming;

const SUBFILE_TYPE: u16 = 254;
const PIXEL_SCALE: u16 = 33550;
const TIE_POINT: u16 = 33922;
const TRANSFORMATION: u16 = 34264;

/// The names by which a band is known to be the ground, in a file that has several.
const GROUND_NAMES: [&str; 4] = ["dtm", "ground", "terrain", "dem"];

/// `limit` is the job's limit on the host's memory.
pub(super) fn read(path: &Path, limit: Option<u64>) -> Result<Raster> {
    let tiff = open(path)?;
    let image = tiff.ifd(0).map_err(not_understood)?;
    let width = image.width() as usize;
    let height = image.height() as usize;
    let metadata = Metadata::read(path, image)?;
    if width == 0 || height == 0 || metadata.bands.is_empty() {
        return Err(Error::input("it has no cells").help("the file is damaged; get it again"));
    }
    let (corner, cell) = place(image, &metadata.transform)?;
    let (number, chosen) = choose_band(&metadata.bands);

    let band = Band::new(&tiff, image, number)?;
    let BandMetadata { nodata, scale, offset, .. } = metadata.bands[number];
    let own_crs = crs(image);
    let has_heights = metadata.bands.len() == 1 && own_crs.as_ref().is_some_and(Crs::has_vertical_datum);
    let [scale, offset] = match scale_of_heights(image).filter(|_| has_heights) {
        Some(of_heights) if scale.is_none() && offset.is_none() => of_heights,
        _ => [scale.unwrap_or(1.0), offset.unwrap_or(0.0)],
    };
    let mask_file = sidecar(path, "msk").map(MaskFile::open).transpose()?;
    let mut masks = Vec::new();
    for alpha in (0..metadata.bands.len()).filter(|&other| other != number && metadata.bands[other].is_alpha) {
        masks.push(Mask { band: Band::new(&tiff, image, alpha)?, path: None });
    }
    if let Some(mask) = tiff.ifds().iter().find(|other| is_mask_of(other, image)) {
        masks.push(Mask { band: Band::new(&tiff, mask, 0)?, path: None });
    }
    if let Some(file) = &mask_file {
        let band = file.band(image, number).map_err(|error| error.reading(&file.path))?;
        masks.push(Mask { band, path: Some(&file.path) });
    }
    let pieces = Pieces::new([width, height], &band, masks.iter().map(|mask| &mask.band));
    let values = pieces.load(limit, |area| {
        let mut heights = band.read(area)?;
        for value in &mut heights {
            let is_empty = !value.is_finite() || nodata.is_some_and(|nodata| band.is_nodata(*value, nodata));
            *value = if is_empty { f64::NAN } else { *value * scale + offset };
        }
        for mask in &masks {
            mask.apply(area, &mut heights)?;
        }
        Ok(heights)
    })?;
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

/// A band that is zero where the raster is empty.
struct Mask<'a> {
    band: Band<'a>,
    /// Its file, if that is not the raster's.
    path: Option<&'a Path>,
}

impl Mask<'_> {
    fn apply(&self, area: &Area, heights: &mut [f64]) -> Result<()> {
        let opacities = self.band.read(area).map_err(|error| match self.path {
            Some(path) => error.reading(path),
            None => error,
        })?;
        for (height, opacity) in heights.iter_mut().zip(opacities) {
            if opacity == 0.0 || opacity.is_nan() {
                *height = f64::NAN;
            }
        }
        Ok(())
    }
}

/// The `.msk` file beside a raster.
struct MaskFile {
    path: PathBuf,
    tiff: TiffFile,
}

impl MaskFile {
    fn open(path: PathBuf) -> Result<Self> {
        let tiff = open(&path).map_err(|error| error.reading(&path))?;
        Ok(Self { path, tiff })
    }

    /// The mask of one band of a raster. The file has one band for all of the raster's, or one for each.
    fn band(&self, image: &Ifd, number: usize) -> Result<Band<'_>> {
        let mask = self.tiff.ifd(0).map_err(not_understood)?;
        if !has_shape_of(mask, image) {
            return Err(
                Error::input("it is not of the raster's size").help("if it is left from an older raster, delete it")
            );
        }
        Band::new(&self.tiff, mask, if mask.samples_per_pixel() > 1 { number } else { 0 })
    }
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
