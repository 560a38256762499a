//! A GeoTIFF: where it lies, what its bands are, and how their values are read.

use std::path::Path;
use std::sync::Arc;

use num_rational::BigRational;
use tiff_reader::Ifd;

use super::load::Limit;
use super::masked::{IsEmpty, MaskedBand};
use super::metadata::{BandMetadata, Metadata};
use super::remote::RemoteGeoTiff;
use super::samples::not_understood;
use super::tiff_file::Tiff;
use crate::geometry::{Axis, Geometry};
use crate::program::kernel::BandReader;
use crate::source::crs::{Crs, GeoKeys};
use crate::source::raster::Values;
use crate::util::error::{Error, Result};
use crate::util::exact::decimal;

const PIXEL_SCALE: u16 = 33550;
const TIE_POINT: u16 = 33922;
const TRANSFORMATION: u16 = 34264;

pub(super) struct GeoTiff {
    pub tiff: Tiff,
    pub metadata: Metadata,
    placement: Placement,
    /// The width and the height.
    pub shape: [usize; 2],
}

impl GeoTiff {
    /// Reads all but the values.
    pub(super) fn new(tiff: Tiff) -> Result<Self> {
        let image = tiff.decoder.ifd(0).map_err(not_understood)?;
        let shape = [image.width() as usize, image.height() as usize];
        let metadata = Metadata::read(&tiff.path, image)?;
        if shape.contains(&0) || metadata.bands.is_empty() {
            return Err(Error::input("it has no cells").help("the file is damaged; get it again"));
        }
        let placement = Placement::of(image, &metadata.transform)?;
        Ok(Self { tiff, metadata, placement, shape })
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
        self.metadata.crs.clone().or_else(|| crs(self.tiff.decoder.ifd(0).ok()?))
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

    /// What a band's numbers are multiplied by, and what is then added.
    pub(super) fn scale_and_offset(&self, image: &Ifd, number: usize) -> [f64; 2] {
        let BandMetadata { scale, offset, .. } = self.metadata.bands[number];
        let has_heights = self.metadata.bands.len() == 1 && crs(image).as_ref().is_some_and(Crs::has_vertical_datum);
        match scale_of_heights(image).filter(|_| has_heights) {
            Some(of_heights) if scale.is_none() && offset.is_none() => of_heights,
            _ => [scale.unwrap_or(1.0), offset.unwrap_or(0.0)],
        }
    }

    /// Its name, if it is a local file.
    pub(super) fn local_path(&self) -> Option<&Path> {
        self.tiff.remote.is_none().then_some(&self.tiff.path)
    }

    /// What gives the values of a band by its number. Those of a local file are all read, and those of a remote one are
    /// left for each job to fetch.
    pub(super) fn into_reader(self, limit: Option<Limit>, is_empty: IsEmpty) -> Box<BandReader> {
        if let Some(source) = self.tiff.remote.clone() {
            let remote = Arc::new(RemoteGeoTiff::new(self, source, limit, is_empty));
            return Box::new(move |number| Ok(remote.band(number).into()));
        }
        Box::new(move |number| {
            self.values(number, limit, is_empty).map(Arc::new).map_err(|error| error.reading(&self.tiff.path))
        })
    }

    fn values(&self, number: usize, limit: Option<Limit>, is_empty: IsEmpty) -> Result<Values> {
        let mask_file = self.tiff.mask_file()?;
        let band = MaskedBand::new(self, mask_file.as_ref(), number, is_empty)?;
        band.pieces().load(limit, |area| band.read(area))
    }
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
