//! The tiles or strips in which a TIFF image stores one band.

use std::ops::Range;

use tiff_reader::{Ifd, RasterLayout};

use super::unpack;

/// A rectangle of an image's cells.
pub(super) struct Area {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

impl Area {
    pub(super) fn cells(&self) -> usize {
        self.rows.len() * self.columns.len()
    }

    /// The cells that are also in `other`, which must overlap this area.
    pub(super) fn overlap(&self, other: &Self) -> Self {
        let common = |a: &Range<usize>, b: &Range<usize>| a.start.max(b.start)..a.end.min(b.end);
        Self { rows: common(&self.rows, &other.rows), columns: common(&self.columns, &other.columns) }
    }

    /// The smallest area that holds this one and another.
    pub(super) fn union(&self, other: &Self) -> Self {
        let both = |a: &Range<usize>, b: &Range<usize>| a.start.min(b.start)..a.end.max(b.end);
        Self { rows: both(&self.rows, &other.rows), columns: both(&self.columns, &other.columns) }
    }

    /// Where each row of this area lies among the cells of a `larger` one that holds it.
    pub(super) fn runs_in(&self, larger: &Self) -> impl Iterator<Item = Range<usize>> {
        self.rows.clone().map(|row| {
            let start = (row - larger.rows.start) * larger.columns.len() + self.columns.start - larger.columns.start;
            start..start + self.columns.len()
        })
    }
}

pub(super) struct Blocks {
    pub width: usize,
    pub height: usize,
    /// How many samples a pixel of a block has, and which of them is the band's.
    pub samples: usize,
    pub sample: usize,
    image: Area,
    /// The rows of each tile or strip that the file lists. Each row of an uncompressed strip is a block of its own.
    listed_height: usize,
    row_bytes: u64,
    /// How many tiles or strips the file lists before the band's first.
    first: usize,
    offsets: Vec<u64>,
    lengths: Vec<u64>,
}

/// One block, and the cells of the image that it holds.
pub(super) struct Block {
    pub number: usize,
    pub area: Area,
    pub offset: u64,
    /// `None` if a sparse file leaves the block out.
    pub length: Option<u64>,
}

impl Blocks {
    pub(super) fn new(image: &Ifd, layout: &RasterLayout, band: usize) -> Self {
        const BANDS_APART: u16 = 2;
        let width = image.tile_width().map_or(layout.width, |width| width as usize).max(1);
        let listed_height = (image.tile_height().unwrap_or(image.rows_per_strip()) as usize).min(layout.height).max(1);
        let in_a_band = layout.width.div_ceil(width) * layout.height.div_ceil(listed_height);
        let (samples, sample, first) = match layout.planar_configuration {
            BANDS_APART => (1, 0, band * in_a_band),
            _ => (layout.samples_per_pixel, band, 0),
        };
        Self {
            width,
            height: if unpack::has_plain_strips(image, layout) { 1 } else { listed_height },
            samples,
            sample,
            image: Area { rows: 0..layout.height, columns: 0..layout.width },
            listed_height,
            row_bytes: (width * samples * layout.bytes_per_sample) as u64,
            first,
            offsets: image.tile_offsets().or_else(|| image.strip_offsets()).unwrap_or_default(),
            lengths: image.tile_byte_counts().or_else(|| image.strip_byte_counts()).unwrap_or_default(),
        }
    }

    /// The blocks that overlap an area. `None` if the file does not list them all.
    pub(super) fn of_area(&self, area: &Area) -> Option<Vec<Block>> {
        let mut blocks = Vec::new();
        for row in area.rows.start / self.height..area.rows.end.div_ceil(self.height) {
            for column in area.columns.start / self.width..area.columns.end.div_ceil(self.width) {
                blocks.push(self.block(row * self.height, column * self.width)?);
            }
        }
        Some(blocks)
    }

    /// The block that begins at this row and column of the image.
    fn block(&self, top: usize, left: usize) -> Option<Block> {
        let across = self.image.columns.len().div_ceil(self.width);
        let number = self.first + top / self.listed_height * across + left / self.width;
        let mut offset = *self.offsets.get(number)?;
        let mut length = Some(*self.lengths.get(number)?).filter(|&length| length > 0);
        if self.height < self.listed_height {
            let before = self.row_bytes.saturating_mul((top % self.listed_height) as u64);
            offset = offset.saturating_add(before);
            length = length.map(|length| length.saturating_sub(before).min(self.row_bytes));
        }
        let whole = Area { rows: top..top + self.height, columns: left..left + self.width };
        Some(Block { number, area: whole.overlap(&self.image), offset, length })
    }
}
