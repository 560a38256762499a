//! A band's values in the type that a file stores.

use std::io;

use crate::source::points::{Dtype, with_type};
use crate::util::error::{Error, ErrorKind, Result};

/// What stands for an empty cell: NaN, or the end of an integer type that is least likely to be a value.
pub(super) fn nodata(dtype: Dtype) -> String {
    if dtype.is_float() {
        return "nan".into();
    }
    let [_, _, nodata] = dtype.integer_range();
    with_type!(dtype, T => (nodata as T).to_string())
}

/// As [`encode_band`], for a writer.
pub(super) fn encode(values: &[f64], dtype: Dtype, name: &str) -> io::Result<Vec<u8>> {
    encode_band(values, dtype, name).map_err(io::Error::other)
}

/// Encodes `values` of the band `name` as little-endian `dtype`. A value that the type cannot hold is an error.
pub(crate) fn encode_band(values: &[f64], dtype: Dtype, name: &str) -> Result<Vec<u8>> {
    let mut bytes = vec![0; values.len() * dtype.size()];
    let misfit = with_type!(dtype, T => {
        let outs = bytes.as_chunks_mut::<{ size_of::<T>() }>().0.iter_mut().zip(values);
        if dtype.is_float() {
            // Devices differ in the sign of the NaN that their arithmetic gives.
            let one_nan = |value: f64| if value.is_nan() { f64::NAN } else { value };
            outs.for_each(|(out, &value)| *out = (one_nan(value) as T).to_le_bytes());
            None
        } else {
            let [low, high, nodata] = dtype.integer_range();
            let empty = nodata as T;
            outs.for_each(|(out, &value)| *out = if value.is_nan() { empty } else { value.round_ties_even() as T }.to_le_bytes());
            let fits = |whole: f64| whole >= low && whole < high && whole != nodata;
            values.iter().find(|value| !value.is_nan() && !fits(value.round_ties_even()))
        }
    });
    let Some(value) = misfit else { return Ok(bytes) };
    let nodata = nodata(dtype);
    let headline = format!("`{name}` has the value {value}, which {dtype} cannot hold beside its nodata, {nodata}");
    Err(Error::new(ErrorKind::Output, headline).help("choose a wider --dtype"))
}
