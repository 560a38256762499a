//! A band's values in the type that a file stores.

use std::io;

use crate::source::points::{Dtype, with_type};
use crate::util::error::{Error, ErrorKind, Result};

/// What a file has in its empty cells.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum EmptyCells {
    /// NaN, or the end of an integer type that is least likely to be a value. No value may then be that.
    Usual,
    /// This number, which the type holds.
    Marked(f64),
    /// NaN or else zero, and the file states no nodata.
    Unmarked,
}

impl EmptyCells {
    /// The nodata that a file of this type states.
    pub(super) fn nodata(self, dtype: Dtype) -> Option<String> {
        let value = match self {
            Self::Unmarked => return None,
            Self::Usual if dtype.is_float() => return Some("nan".into()),
            Self::Marked(value) if dtype.is_float() => return Some(ryu::Buffer::new().format(value).into()),
            Self::Usual => dtype.integer_range()[2],
            Self::Marked(value) => value,
        };
        Some(with_type!(dtype, T => (value as T).to_string()))
    }
}

/// As [`encode_band`], for a writer.
pub(super) fn encode(values: &[f64], dtype: Dtype, name: &str) -> io::Result<Vec<u8>> {
    encode_band(values, dtype, name).map_err(io::Error::other)
}

/// Encodes `values` of the band `name` as little-endian `dtype`. A value that the type cannot hold is an error.
pub(crate) fn encode_band(values: &[f64], dtype: Dtype, name: &str) -> Result<Vec<u8>> {
    encode_with(values, dtype, EmptyCells::Usual, name)
}

/// As [`encode_band`], with a choice of what NaN becomes.
pub(super) fn encode_with(values: &[f64], dtype: Dtype, empty_cells: EmptyCells, name: &str) -> Result<Vec<u8>> {
    let mut bytes = vec![0; values.len() * dtype.size()];
    let misfit = with_type!(dtype, T => {
        let outs = bytes.as_chunks_mut::<{ size_of::<T>() }>().0.iter_mut().zip(values);
        if dtype.is_float() {
            // Even NaN is replaced, since devices differ in the sign of the NaN that their arithmetic gives.
            let empty = if let EmptyCells::Marked(nodata) = empty_cells { nodata } else { f64::NAN };
            outs.for_each(|(out, &value)| *out = (if value.is_nan() { empty } else { value } as T).to_le_bytes());
            None
        } else {
            let [low, high, usual] = dtype.integer_range();
            let (empty, reserved) = match empty_cells {
                EmptyCells::Usual => (usual as T, usual),
                EmptyCells::Marked(nodata) => (nodata as T, f64::NAN),
                EmptyCells::Unmarked => (0 as T, f64::NAN),
            };
            outs.for_each(|(out, &value)| *out = if value.is_nan() { empty } else { value.round_ties_even() as T }.to_le_bytes());
            let fits = |whole: f64| whole >= low && whole < high && whole != reserved;
            values.iter().find(|value| !value.is_nan() && !fits(value.round_ties_even()))
        }
    });
    let Some(value) = misfit else { return Ok(bytes) };
    let mut headline = format!("`{name}` has the value {value}, which {dtype} cannot hold");
    if let Some(nodata) = empty_cells.nodata(dtype).filter(|_| empty_cells == EmptyCells::Usual) {
        headline += &format!(" beside its nodata, {nodata}");
    }
    Err(Error::new(ErrorKind::Output, headline).help("choose a wider --dtype"))
}
