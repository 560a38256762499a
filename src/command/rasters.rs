//! The options about rasters, which every command that writes one shares.

use clap::Args;

use crate::{Compression, Dtype, Error, ErrorKind, Outputs, Result};

/// A type of its own, since clap gives `Option` a meaning.
#[derive(Clone, Copy)]
struct Nodata(Option<f64>);

fn nodata(text: &str) -> Result<Nodata> {
    match text.trim().parse() {
        Ok(value) => Ok(Nodata(Some(value))),
        Err(_) if text.trim().eq_ignore_ascii_case("none") => Ok(Nodata(None)),
        Err(_) => Err(Error::new(ErrorKind::Usage, "it must be a number, such as -9999, or `none`")),
    }
}

#[derive(Args)]
#[command(next_help_heading = "Rasters")]
pub struct Rasters {
    /// The type of the values in .tif, .npy and .npz: f32, f64, u8 to u64, or i8 to i64. With an integer type, bands named red, green and blue make a colour image
    #[arg(long, value_name = "TYPE")]
    dtype: Option<Dtype>,
    /// Write GeoTIFFs cloud-optimised, with overviews
    #[arg(long)]
    cog: bool,
    /// The value of empty cells in a GeoTIFF. With none they are NaN, or 0 in an integer type [default: NaN, or an end of the type]
    #[arg(long, value_name = "V|none", value_parser = nodata, allow_hyphen_values = true)]
    nodata: Option<Nodata>,
    /// How a GeoTIFF is compressed
    #[arg(long, value_name = "deflate|zstd|none", default_value = "deflate")]
    compress: Compression,
    /// Write a GeoTIFF for each square of this size that has a value: -o 'out/{x}_{y}.tif'. Add -o all.vrt for their mosaic
    #[arg(long, value_name = "SIZE", allow_hyphen_values = true)]
    split: Option<f64>,
}

impl Rasters {
    pub fn apply(&self, outputs: Outputs) -> Outputs {
        let mut outputs = outputs.cog(self.cog).compress(self.compress);
        if let Some(dtype) = self.dtype {
            outputs = outputs.dtype(dtype);
        }
        if let Some(Nodata(value)) = self.nodata {
            outputs = outputs.nodata(value);
        }
        if let Some(size) = self.split {
            outputs = outputs.split(size);
        }
        outputs
    }
}
