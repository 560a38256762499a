//! What a user can choose about a GeoTIFF, and how each value is then stored.

use std::io;

use crate::grid::{Encoding, RasterOutline};
use crate::output::compression::Compression;
use crate::output::values::{EmptyCells, encode_with};
use crate::program::statistics::Band;
use crate::source::points::Dtype;
use crate::util::error::{Error, ErrorKind, Result};
use crate::util::naming;

pub(in crate::output) const COLOURS: [&str; 3] = ["red", "green", "blue"];

/// The options, as given.
#[derive(Clone, Copy, Default)]
pub(in crate::output) struct Layout {
    pub dtype: Option<Dtype>,
    pub is_cog: bool,
    pub nodata: Nodata,
    pub compression: Compression,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(in crate::output) enum Nodata {
    /// NaN, or an end of an integer type. A colour image has none.
    #[default]
    Usual,
    Value(f64),
    None,
}

impl Layout {
    /// Fails if the type cannot hold the nodata.
    pub(in crate::output) fn check(&self) -> Result<()> {
        match (self.nodata, self.dtype) {
            (Nodata::Value(value), Some(dtype)) if !holds(dtype, value) => {
                Err(Error::usage(format!("{dtype} cannot hold the nodata {value}"))
                    .help("choose another --nodata, or another --dtype"))
            }
            _ => Ok(()),
        }
    }

    /// The same, for a raster that has a value which `f32` cannot keep.
    pub(in crate::output) fn in_doubles(self) -> Self {
        Self { dtype: Some(Dtype::F64), ..self }
    }
}

/// An `f32` holds any number in its range, to rounding.
fn holds(dtype: Dtype, value: f64) -> bool {
    if dtype.is_float() {
        return dtype == Dtype::F64 || !value.is_finite() || (value as f32).is_finite();
    }
    let [low, high, _] = dtype.integer_range();
    value.fract() == 0.0 && (low..high).contains(&value)
}

/// How one raster's values are stored.
#[derive(Clone, Copy)]
pub(in crate::output) struct Pixels {
    pub encoding: Encoding,
    pub empty_cells: EmptyCells,
    pub compression: Compression,
    /// The numbers of the red, green and blue bands, if the raster is a colour image.
    pub colours: Option<[usize; 3]>,
}

impl Pixels {
    pub(in crate::output) fn new(raster: &RasterOutline, layout: Layout) -> Self {
        let dtype = match (layout.dtype, layout.nodata) {
            (Some(dtype), _) => dtype,
            (None, Nodata::Value(value)) if !holds(Dtype::F32, value) => Dtype::F64,
            (None, _) => Dtype::F32,
        };
        let can_be_colour = !dtype.is_float() && raster.geometry.axes().len() == 2;
        let colours = colour_bands(&raster.bands).filter(|_| can_be_colour);
        let empty_cells = match layout.nodata {
            Nodata::Usual if colours.is_some() => EmptyCells::Unmarked,
            Nodata::Usual => EmptyCells::Usual,
            Nodata::None => EmptyCells::Unmarked,
            Nodata::Value(value) if value.is_nan() => EmptyCells::Usual,
            Nodata::Value(value) => EmptyCells::Marked(stored(value, dtype)),
        };
        let encoding = Encoding { dtype, is_on_trial: layout.dtype.is_none() && dtype == Dtype::F32 };
        Self { encoding, empty_cells, compression: layout.compression, colours }
    }

    pub(in crate::output) fn dtype(&self) -> Dtype {
        self.encoding.dtype
    }

    /// The colour bands, if a mask shows their empty cells. Every value of the type is then free to be a colour.
    pub(in crate::output) fn masked_bands(&self) -> Option<[usize; 3]> {
        self.colours.filter(|_| self.empty_cells == EmptyCells::Unmarked)
    }

    /// Whether a value would be read back as the nodata that the user chose.
    pub(in crate::output) fn is_taken_for_nodata(&self, value: f64) -> bool {
        matches!(self.empty_cells, EmptyCells::Marked(nodata) if stored(value, self.dtype()) == nodata)
    }

    /// Whether a reader gives an empty cell's value for a tile that the file leaves out: the nodata, or else zero.
    pub(super) fn can_leave_out_tiles(&self) -> bool {
        self.empty_cells != EmptyCells::Unmarked || self.writes_empty_as_zero()
    }

    /// If so, a blank tile cannot be told from one whose values are all zero.
    pub(super) fn writes_empty_as_zero(&self) -> bool {
        self.empty_cells == EmptyCells::Unmarked && !self.dtype().is_float()
    }

    /// Encodes values of a band whose cells with no points have the value `empty`. Only that value may be the nodata, so
    /// `--nodata 0` suits a count.
    pub(super) fn encode(&self, values: &[f64], name: &str, empty: f64) -> io::Result<Vec<u8>> {
        if let EmptyCells::Marked(nodata) = self.empty_cells
            && let Some(value) = values.iter().find(|&&value| self.is_taken_for_nodata(value) && value != empty)
        {
            let headline = format!("`{name}` has the value {value}, which would be read as the nodata, {nodata}");
            return Err(io::Error::other(Error::new(ErrorKind::Output, headline).help("choose another --nodata")));
        }
        encode_with(values, self.dtype(), self.empty_cells, name).map_err(io::Error::other)
    }
}

/// A value as it is after it has been stored in a type.
#[inline]
fn stored(value: f64, dtype: Dtype) -> f64 {
    match dtype {
        Dtype::F64 => value,
        Dtype::F32 => (value as f32).into(),
        _ => value.round_ties_even(),
    }
}

fn colour_bands(bands: &[Band]) -> Option<[usize; 3]> {
    let [red, green, blue] = COLOURS.map(|colour| bands.iter().position(|band| naming::plain(&band.name) == colour));
    Some([red?, green?, blue?])
}
