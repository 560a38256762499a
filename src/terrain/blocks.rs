//! The tiles or strips in which a TIFF image stores one band.

use std::ops::Range;

use tiff_reader::{Ifd, RasterLayout};

pub(super) struct Blocks {
    pub width: usize,
    pub height: usize,
    /// How many samples a pixel of a block has, and which of them is the band's.
    pub samples: usize,
    pub sample: usize,
    image_width: usize,
    /// How many blocks the file has before the band's first.
    first: usize,
    offsets: Vec<u64>,
    lengths: Vec<u64>,
}

/// One block, and the cells of the image that it holds.
pub(super) struct Block {
    pub number: usize,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    pub offset: u64,
    /// Zero if a sparse file leaves the block out.
    pub length: u64,
}

impl Blocks {
    pub(super) fn new(image: &Ifd, layout: &RasterLayout, band: usize) -> Self {
        const BANDS_APART: u16 = 2;
        let width = image.tile_width().map_or(layout.width, |width| width as usize).max(1);
        let height = (image.tile_height().unwrap_or(image.rows_per_strip()) as usize).min(layout.height).max(1);
        let in_a_band = layout.width.div_ceil(width) * layout.height.div_ceil(height);
        let (samples, sample, first) = match layout.planar_configuration {
            BANDS_APART => (1, 0, band * in_a_band),
            _ => (layout.samples_per_pixel, band, 0),
        };
        let offsets = image.tile_offsets().or_else(|| image.strip_offsets()).unwrap_or_default();
        let lengths = image.tile_byte_counts().or_else(|| image.strip_byte_counts()).unwrap_or_default();
        Self { width, height, samples, sample, image_width: layout.width, first, offsets, lengths }
    }

    /// The blocks of some rows, which begin where a block does. `None` if the file does not list them all.
    pub(super) fn of_rows(&self, rows: Range<usize>) -> Option<Vec<Block>> {
        let across = self.image_width.div_ceil(self.width);
        let mut blocks = Vec::new();
        for top in rows.clone().step_by(self.height) {
            for column in 0..across {
                let number = self.first + top / self.height * across + column;
                let left = column * self.width;
                blocks.push(Block {
                    number,
                    rows: top..rows.end.min(top + self.height),
                    columns: left..self.image_width.min(left + self.width),
                    offset: *self.offsets.get(number)?,
                    length: *self.lengths.get(number)?,
                });
            }
        }
        Some(blocks)
    }
}
