//! How rasters are written, from the dictionary that `gridfold._layout` makes.

use gridfold::Outputs;
use pyo3::prelude::*;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct RasterOptions {
    dtype: Option<String>,
    cog: bool,
    /// Whether `nodata` was chosen, even as none.
    sets_nodata: bool,
    nodata: Option<f64>,
    compress: String,
    split: Option<f64>,
}

impl RasterOptions {
    pub fn apply(&self, outputs: Outputs) -> gridfold::Result<Outputs> {
        let mut outputs = outputs.cog(self.cog).compress(self.compress.parse()?);
        if let Some(dtype) = &self.dtype {
            outputs = outputs.dtype(dtype.parse()?);
        }
        if self.sets_nodata {
            outputs = outputs.nodata(self.nodata);
        }
        Ok(self.split.into_iter().fold(outputs, Outputs::split))
    }
}
