//! Reads the kinds of block that `tiff-reader` refuses, or would hold too much of.
//!
//! - Published LZW rasters often have a wrong end code or none. Like GDAL, this stops at a block's last sample.
//! - The crate's Float16 feature would hold every program that uses gridfold to an old release of `half`.
//! - An uncompressed strip may be the whole image, so it is read a row at a time.

use tiff_reader::filters;
use tiff_reader::{Ifd, RasterLayout, TiffError, TiffFile};
use weezl::decode::Configuration;
use weezl::{BitOrder, LzwStatus};

use super::blocks::{Block, Blocks};

const UNCOMPRESSED: u16 = 1;
const LZW: u16 = 5;
const FLOAT: u16 = 3;

pub(super) fn layout(image: &Ifd) -> Result<RasterLayout, TiffError> {
    match image.raster_layout() {
        Err(TiffError::UnsupportedBitsPerSample(16)) => Ok(RasterLayout {
            width: image.width() as usize,
            height: image.height() as usize,
            samples_per_pixel: image.samples_per_pixel().into(),
            bits_per_sample: 16,
            bytes_per_sample: 2,
            sample_format: FLOAT,
            planar_configuration: image.planar_configuration(),
            predictor: image.predictor(),
        }),
        other => other,
    }
}

/// Whether the image's blocks must be read by this module, and not by `tiff-reader`.
pub(super) fn is_needed(image: &Ifd, layout: &RasterLayout) -> bool {
    let is_plain_lzw = image.compression() == LZW && has_plain_bytes(image, layout);
    let is_half = (layout.sample_format, layout.bits_per_sample) == (FLOAT, 16);
    is_plain_lzw || is_half || has_plain_strips(image, layout)
}

/// Whether any row of the image can be read without the rest of its strip.
pub(super) fn has_plain_strips(image: &Ifd, layout: &RasterLayout) -> bool {
    image.compression() == UNCOMPRESSED && image.tile_width().is_none() && has_plain_bytes(image, layout)
}

/// Whether each sample is some whole bytes, with their bits in the usual order.
fn has_plain_bytes(image: &Ifd, layout: &RasterLayout) -> bool {
    image.fill_order() == 1 && !layout.is_bit_packed()
}

/// The band's samples for the block's cells, row by row, in this machine's byte order.
pub(super) fn read(tiff: &TiffFile, image: &Ifd, blocks: &Blocks, block: &Block) -> Result<Vec<u8>, TiffError> {
    let RasterLayout { bytes_per_sample: size, bits_per_sample: bits, predictor, .. } = layout(image)?;
    let pixel_bytes = blocks.samples * size;
    let row_bytes = blocks.width * pixel_bytes;
    let needed = row_bytes.saturating_mul(block.area.rows.len());
    let damaged = |reason| TiffError::DecompressionFailed { index: block.number, reason };

    let stored = tiff.source().read_exact_at(block.offset, block.length.unwrap_or(0) as usize)?;
    let mut bytes = match image.compression() {
        LZW => decompress_lzw(&stored, needed).map_err(damaged)?,
        // A tile is stored whole, even where it overhangs the image.
        other => {
            let stored_rows = image.tile_height().map_or(blocks.height, |height| height as usize);
            filters::decompress(other, &stored, block.number, None, row_bytes.saturating_mul(stored_rows))?
        }
    };
    let rows = bytes.get_mut(..needed).ok_or_else(|| damaged("it ends before its last cell".into()))?;

    let mut samples = Vec::with_capacity(block.area.cells() * size);
    for row in rows.chunks_exact_mut(row_bytes) {
        filters::fix_endianness_and_predict(row, bits, blocks.samples as u16, tiff.byte_order(), predictor)?;
        let pixels = &row[..block.area.columns.len() * pixel_bytes];
        if blocks.samples == 1 {
            samples.extend_from_slice(pixels);
            continue;
        }
        for pixel in pixels.chunks_exact(pixel_bytes) {
            samples.extend_from_slice(&pixel[blocks.sample * size..][..size]);
        }
    }
    Ok(samples)
}

/// Decompresses the first `length` bytes, or as many as there are.
fn decompress_lzw(mut stored: &[u8], length: usize) -> Result<Vec<u8>, String> {
    // No code stands for more bytes than this, so a damaged size takes little memory.
    const LONGEST_WORD: usize = 4096;
    let mut bytes = vec![0; length.min(stored.len() * LONGEST_WORD)];
    let mut decoder = Configuration::with_tiff_size_switch(BitOrder::Msb, 8).with_yield_on_full_buffer(true).build();
    let mut filled = 0;
    loop {
        let step = decoder.decode_bytes(stored, &mut bytes[filled..]);
        stored = &stored[step.consumed_in..];
        filled += step.consumed_out;
        if filled == bytes.len() {
            return Ok(bytes);
        }
        let status = step.status.map_err(|cause| cause.to_string())?;
        if !matches!(status, LzwStatus::Ok) || step.consumed_in + step.consumed_out == 0 {
            bytes.truncate(filled);
            return Ok(bytes);
        }
    }
}
