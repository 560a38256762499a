//! Reads the bands of a GeoTIFF. A cell is empty if nodata, an alpha band or a mask says so.

use std::path::{Path, PathBuf};

use num_rational::BigRational;
use tiff_reader::{Ifd, OpenOptions, TiffError, TiffFile};

use super::blocks::Area;
use super::load::{Limit, Pieces};
use super::metadata::{BandMetadata, Metadata};
use super::samples::{Band, not_understood};
use crate::geometry::{Axis, Geometry};
use crate::source::crs::{Crs, GeoKeys};
use crate::source::raster::Values;
use crate::util::error::{Error, Result};
use crate::util::exact::decimal;
use crate::util::host;

const SUBFILE_TYPE: u16 = 254;
const PIXEL_SCALE: u16 = 33550;
const TIE_POINT: u16 = 33922;
const TRANSFORMATION: u16 = 34264;

pub(super) struct GeoTiff {
    path: PathBuf,
    tiff: TiffFile,
    metadata: Metadata,
    placement: Placement,
    /// The width and the height.
    pub shape: [usize; 2],
}

impl GeoTiff {
    /// Reads all but the values.
    pub(super) fn open(path: &Path) -> Result<Self> {
        let tiff = open(path)?;
        let image = tiff.ifd(0).map_err(not_understood)?;
        let shape = [image.width() as usize, image.height() as usize];
        let metadata = Metadata::read(path, image)?;
        if shape.contains(&0) || metadata.bands.is_empty() {
            return Err(Error::input("it has no cells").help("the file is damaged; get it again"));
        }
        let placement = Placement::of(image, &metadata.transform)?;
        Ok(Self { path: path.into(), tiff, metadata, placement, shape })
    }

    /// A band that has no name has an empty one.
    pub(super) fn band_names(&self) -> Vec<&str> {
        self.metadata.bands.iter().map(|band| band.name.as_deref().unwrap_or_default()).collect()
    }

    /// How many bands are not an alpha band.
    pub(super) fn bands_of_values(&self) -> usize {
        self.metadata.bands.iter().filter(|band| !band.is_alpha).count()
    }

    pub(super) fn crs(&self) -> Option<Crs> {
        self.metadata.crs.clone().or_else(|| crs(self.tiff.ifd(0).ok()?))
    }

    /// The north-west corner, and the cell size.
    pub(super) fn corner_and_cell(&self) -> ([f64; 2], [f64; 2]) {
        let Placement { tie: [x, y], column_and_row: [column, row], shift, cell: [dx, dy] } = self.placement;
        ([x - column * dx - shift * dx, y + row * dy + shift * dy], [dx, dy])
    }

    /// The cells with exact edges, and for each axis whether the values run from its high end.
    pub(super) fn geometry(&self) -> Result<(Geometry, [bool; 3])> {
        let Placement { tie, column_and_row, shift, cell } = self.placement;
        if ![tie, column_and_row, cell].as_flattened().iter().all(|number| number.is_finite()) || cell.contains(&0.0) {
            return Err(Error::input(format!("its corner is {tie:?}, and its cell is {cell:?}"))
                .help("the file is damaged; get it again"));
        }
        let steps = [cell[0], -cell[1]];
        let axis = |at: usize| {
            let step = decimal(steps[at]);
            let first = decimal(tie[at]) - (decimal(column_and_row[at]) + decimal(shift)) * &step;
            let last = &first + &step * BigRational::from_integer(self.shape[at].into());
            Axis::new(["x", "y"][at], first.min(last), decimal(steps[at].abs()), self.shape[at], false)
        };
        Ok((Geometry::new(vec![axis(0), axis(1)]), [steps[0] < 0.0, steps[1] < 0.0, false]))
    }

    /// The values of one band. `is_empty` says which numbers mean no value, besides nodata.
    pub(super) fn values(&self, number: usize, limit: Option<Limit>, is_empty: fn(f64) -> bool) -> Result<Values> {
        let Self { path, tiff, metadata, .. } = self;
        let image = tiff.ifd(0).map_err(not_understood)?;
        let band = Band::new(tiff, image, number)?;
        let BandMetadata { nodata, scale, offset, .. } = metadata.bands[number];
        let has_heights = metadata.bands.len() == 1 && crs(image).as_ref().is_some_and(Crs::has_vertical_datum);
        let [scale, offset] = match scale_of_heights(image).filter(|_| has_heights) {
            Some(of_heights) if scale.is_none() && offset.is_none() => of_heights,
            _ => [scale.unwrap_or(1.0), offset.unwrap_or(0.0)],
        };
        let mask_file = sidecar(path, "msk").map(MaskFile::open).transpose()?;
        let mut masks = Vec::new();
        for alpha in (0..metadata.bands.len()).filter(|&other| other != number && metadata.bands[other].is_alpha) {
            masks.push(Mask { band: Band::new(tiff, image, alpha)?, path: None });
        }
        if let Some(mask) = tiff.ifds().iter().find(|other| is_mask_of(other, image)) {
            masks.push(Mask { band: Band::new(tiff, mask, 0)?, path: None });
        }
        if let Some(file) = &mask_file {
            let band = file.band(image, number).map_err(|error| error.reading(&file.path))?;
            masks.push(Mask { band, path: Some(&file.path) });
        }
        Pieces::new(self.shape, &band, masks.iter().map(|mask| &mask.band)).load(limit, |area| {
            let mut values = band.read(area)?;
            for value in &mut values {
                let is_empty = is_empty(*value) || nodata.is_some_and(|nodata| band.is_nodata(*value, nodata));
                *value = if is_empty { f64::NAN } else { *value * scale + offset };
            }
            for mask in &masks {
                mask.apply(area, &mut values)?;
            }
            Ok(values)
        })
    }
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

/// Where a raster lies, in the numbers that its file states.
#[derive(Clone, Copy)]
struct Placement {
    /// The coordinates of one place in the raster, and that place's column and row.
    tie: [f64; 2],
    column_and_row: [f64; 2],
    /// Half a cell if whole columns and rows are the centres of cells, and else none.
    shift: f64,
    /// A cell's size eastwards and southwards.
    cell: [f64; 2],
}

impl Placement {
    /// `stated` is the transform in the `.aux.xml` file, if there is one.
    fn of(image: &Ifd, stated: &[f64]) -> Result<Self> {
        const PIXEL_IS_POINT: [u16; 4] = [1025, 0, 1, 2];
        let shift = if key_directory(image).as_chunks().0.contains(&PIXEL_IS_POINT) { 0.5 } else { 0.0 };
        let [scale, tie, matrix] = [PIXEL_SCALE, TIE_POINT, TRANSFORMATION].map(|tag| numbers_tag(image, tag));
        match (stated, &scale[..], &tie[..], &matrix[..]) {
            (&[x, dx, 0.0, y, 0.0, dy], ..) => {
                Ok(Self { tie: [x, y], column_and_row: [0.0; 2], shift: 0.0, cell: [dx, -dy] })
            }
            ([], &[dx, dy, ..], &[column, row, _, x, y, _], _) => {
                Ok(Self { tie: [x, y], column_and_row: [column, row], shift, cell: [dx, dy] })
            }
            ([], _, _, &[dx, 0.0, _, x, 0.0, dy, _, y, ..]) => {
                Ok(Self { tie: [x, y], column_and_row: [0.0; 2], shift, cell: [dx, -dy] })
            }
            _ => Err(Error::input("it does not say where it is, or is rotated")
                .help("use a north-up GeoTIFF, such as gridfold or gdalwarp writes")),
        }
    }
}
