//! The values of one band of a GeoTIFF. A cell is empty if nodata, an alpha band or a mask says so.

use std::ops::Range;
use std::path::Path;

use tiff_reader::Ifd;

use super::blocks::Area;
use super::geotiff::GeoTiff;
use super::load::Pieces;
use super::samples::{Band, not_understood};
use super::tiff_file::Tiff;
use crate::util::error::{Error, Result};

const SUBFILE_TYPE: u16 = 254;

/// Says which numbers mean no value, besides nodata.
pub(super) type IsEmpty = fn(f64) -> bool;

pub(super) struct MaskedBand<'a> {
    shape: [usize; 2],
    band: Band<'a>,
    nodata: Option<f64>,
    is_empty: IsEmpty,
    scale_and_offset: [f64; 2],
    /// The bands of the same file that are zero where this one is empty.
    masks: Vec<Band<'a>>,
    /// Such a band of the `.msk` file, with the file's name.
    mask_beside: Option<(Band<'a>, &'a Path)>,
}

impl<'a> MaskedBand<'a> {
    pub(super) fn new(
        file: &'a GeoTiff,
        mask_file: Option<&'a Tiff>,
        number: usize,
        is_empty: IsEmpty,
    ) -> Result<Self> {
        let tiff = &file.tiff.decoder;
        let image = tiff.ifd(0).map_err(not_understood)?;
        let band = Band::new(tiff, image, number)?;
        let bands = &file.metadata.bands;
        let mut masks = Vec::new();
        for alpha in (0..bands.len()).filter(|&other| other != number && bands[other].is_alpha) {
            masks.push(Band::new(tiff, image, alpha)?);
        }
        if let Some(mask) = tiff.ifds().iter().find(|other| is_mask_of(other, image)) {
            masks.push(Band::new(tiff, mask, 0)?);
        }
        let beside = |file: &'a Tiff| match mask_in(file, image, number) {
            Ok(mask) => Ok((mask, file.path.as_path())),
            Err(error) => Err(error.reading(&file.path)),
        };
        Ok(Self {
            shape: file.shape,
            band,
            nodata: bands[number].nodata,
            is_empty,
            scale_and_offset: file.scale_and_offset(image, number),
            masks,
            mask_beside: mask_file.map(beside).transpose()?,
        })
    }

    pub(super) fn pieces(&self) -> Pieces {
        Pieces::new(self.shape, &self.band, self.masks.iter().chain(self.mask_beside.iter().map(|(mask, _)| mask)))
    }

    /// The value of each cell of an area, row by row.
    pub(super) fn read(&self, area: &Area) -> Result<Vec<f64>> {
        let [scale, offset] = self.scale_and_offset;
        let mut values = self.band.read(area)?;
        for value in &mut values {
            let is_nodata = self.nodata.is_some_and(|nodata| self.band.is_nodata(*value, nodata));
            *value = if is_nodata || (self.is_empty)(*value) { f64::NAN } else { *value * scale + offset };
        }
        for mask in &self.masks {
            apply(mask, area, &mut values)?;
        }
        if let Some((mask, path)) = &self.mask_beside {
            apply(mask, area, &mut values).map_err(|error| error.reading(path))?;
        }
        Ok(values)
    }

    /// The bytes of the raster's own file that a read of an area takes.
    pub(super) fn ranges(&self, area: &Area) -> Vec<Range<u64>> {
        std::iter::once(&self.band).chain(&self.masks).flat_map(|band| band.ranges(area)).collect()
    }

    /// The same, of the `.msk` file.
    pub(super) fn ranges_beside(&self, area: &Area) -> Vec<Range<u64>> {
        self.mask_beside.iter().flat_map(|(mask, _)| mask.ranges(area)).collect()
    }
}

fn apply(mask: &Band<'_>, area: &Area, values: &mut [f64]) -> Result<()> {
    for (value, opacity) in values.iter_mut().zip(mask.read(area)?) {
        if opacity == 0.0 || opacity.is_nan() {
            *value = f64::NAN;
        }
    }
    Ok(())
}

/// The mask of one band of a raster, in a `.msk` file. That has one band for all of the raster's, or one for each.
fn mask_in<'a>(file: &'a Tiff, image: &Ifd, number: usize) -> Result<Band<'a>> {
    let mask = file.decoder.ifd(0).map_err(not_understood)?;
    if !has_shape_of(mask, image) {
        return Err(
            Error::input("it is not of the raster's size").help("if it is left from an older raster, delete it")
        );
    }
    Band::new(&file.decoder, mask, if mask.samples_per_pixel() > 1 { number } else { 0 })
}

fn is_mask_of(other: &Ifd, image: &Ifd) -> bool {
    const MASK: u32 = 4;
    let kind = other.tag(SUBFILE_TYPE).and_then(|tag| tag.value.as_u32());
    kind.is_some_and(|kind| kind & MASK != 0) && has_shape_of(other, image)
}

fn has_shape_of(other: &Ifd, image: &Ifd) -> bool {
    (other.width(), other.height()) == (image.width(), image.height())
}
