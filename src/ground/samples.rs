//! The numbers in one band of a TIFF image, whatever their type and compression.

use std::ops::Range;

use tiff_reader::{Ifd, RasterLayout, TiffError, TiffFile};

use crate::error::{Error, Result};
use crate::format::number;
use crate::points::{Dtype, with_type};

/// About this many rows are decoded at a time.
const ROWS: usize = 256;

pub(super) fn not_understood(cause: TiffError) -> Error {
    Error::input(cause)
        .help("the ground must be a GeoTIFF; `gdal_translate -co COMPRESS=DEFLATE` makes one of any raster")
}

#[derive(Clone, Copy)]
enum Sample {
    Plain(Dtype),
    Half,
}

pub(super) struct Band<'a> {
    tiff: &'a TiffFile,
    image: &'a Ifd,
    layout: RasterLayout,
    number: usize,
    sample: Sample,
}

impl<'a> Band<'a> {
    pub(super) fn new(tiff: &'a TiffFile, image: &'a Ifd, number: usize) -> Result<Self> {
        const UNSIGNED: u16 = 1;
        const SIGNED: u16 = 2;
        const FLOAT: u16 = 3;
        let layout = image.raster_layout().map_err(not_understood)?;
        let sample = match (layout.sample_format, layout.bits_per_sample) {
            (FLOAT, 16) => Some(Sample::Half),
            (FLOAT, bits) => format!("f{bits}").parse().ok().map(Sample::Plain),
            (SIGNED, bits) => format!("i{bits}").parse().ok().map(Sample::Plain),
            // The decoder widens narrow samples, such as a mask's single bits.
            (UNSIGNED, _) => format!("u{}", 8 * layout.bytes_per_sample).parse().ok().map(Sample::Plain),
            _ => None,
        };
        let sample = sample.ok_or_else(|| {
            Error::input(format!("its values are of an unusual type, {} bits wide", layout.bits_per_sample))
                .help("`gdal_translate -ot Float32` makes plain numbers of it")
        })?;
        Ok(Self { tiff, image, layout, number, sample })
    }

    /// Gives `take` each cell of `out` with the band's number for it, which is NaN where the file stores none.
    pub(super) fn read_into(&self, out: &mut [f64], take: impl Fn(&mut f64, f64)) -> Result<()> {
        let RasterLayout { width, height, .. } = self.layout;
        let rows_at_once = ROWS.next_multiple_of(self.block_shape()[1]);
        let lengths = self.image.tile_byte_counts().or_else(|| self.image.strip_byte_counts()).unwrap_or_default();
        for (top, out) in (0..height).step_by(rows_at_once).zip(out.chunks_mut(rows_at_once * width)) {
            let rows = top..height.min(top + rows_at_once);
            let bytes = self.tiff.read_band_window_bytes_from_ifd(self.image, self.number, top, 0, rows.len(), width);
            let mut values = self.widened(&bytes.map_err(not_understood)?);
            self.blank_missing_blocks(&lengths, rows, &mut values);
            out.iter_mut().zip(values).for_each(|(out, value)| take(out, value));
        }
        Ok(())
    }

    /// Whether a number of this band is the stated nodata, which the band's type may not hold exactly.
    pub(super) fn is_nodata(&self, value: f64, nodata: f64) -> bool {
        // Writers round the ends of `f32`'s range when they state one as nodata.
        let is_extreme = |number: f64| number.abs() > 3.4e38;
        match self.sample {
            _ if is_extreme(value) && is_extreme(nodata) => true,
            Sample::Plain(Dtype::F32) => value == f64::from(nodata as f32),
            Sample::Plain(_) => value == nodata,
            // Some writers round to 16 bits, and others cut off.
            Sample::Half => {
                let rounded = half::f16::from_f64(nodata);
                let is_rounded_away = rounded.to_f64().abs() > nodata.abs();
                let cut_off = half::f16::from_bits(rounded.to_bits() - u16::from(is_rounded_away));
                value == rounded.to_f64() || value == cut_off.to_f64()
            }
        }
    }

    fn widened(&self, bytes: &[u8]) -> Vec<f64> {
        match self.sample {
            Sample::Half => bytes.as_chunks().0.iter().map(|&bits| half::f16::from_ne_bytes(bits).to_f64()).collect(),
            Sample::Plain(dtype) => with_type!(dtype, T => {
                let values = bytes.chunks_exact(size_of::<T>()).map(|sample| number::<T>(sample, 0));
                values.map(|value| crate::points::Decode::PLAIN.value(value)).collect()
            }),
        }
    }

    /// The width and the height of a tile or a strip.
    fn block_shape(&self) -> [usize; 2] {
        let width = self.image.tile_width().map_or(self.layout.width, |width| width as usize);
        let height = self.image.tile_height().unwrap_or(self.image.rows_per_strip()) as usize;
        [width.max(1), height.min(self.layout.height).max(1)]
    }

    /// A sparse file leaves out the blocks that have no values, and the decoder gives zeros for them.
    fn blank_missing_blocks(&self, lengths: &[u64], rows: Range<usize>, values: &mut [f64]) {
        const BANDS_APART: u16 = 2;
        let RasterLayout { width, height, planar_configuration, .. } = self.layout;
        let [block_width, block_height] = self.block_shape();
        let across = width.div_ceil(block_width);
        let bands_before = if planar_configuration == BANDS_APART { self.number } else { 0 };
        for (row, values) in rows.zip(values.chunks_mut(width)) {
            let first = (bands_before * height.div_ceil(block_height) + row / block_height) * across;
            for (block, values) in (first..).zip(values.chunks_mut(block_width)) {
                if lengths.get(block) == Some(&0) {
                    values.fill(f64::NAN);
                }
            }
        }
    }
}
