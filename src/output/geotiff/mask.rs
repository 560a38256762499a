//! The mask of a colour image: a bit for each cell, which is set if the cell has any colour.

use std::io;
use std::path::Path;

use super::spool::TileSpool;
use crate::grid::{RasterOutline, TILE, TILE_CELLS, Tiling};
use crate::output::compression::{Compression, Predictor};
use crate::source::points::Dtype;
use crate::util::cancel::Cancel;

const TILE_BYTES: usize = TILE_CELLS / 8;

pub(super) struct Mask {
    tiling: Tiling,
    /// The colour bands, each with whether a cell with no points has a value in it.
    bands: [(usize, bool); 3],
    /// For the tiles of those bands, which cells have values.
    bits: TileSpool,
}

impl Mask {
    pub(super) fn new(
        tiling: Tiling,
        raster: &RasterOutline,
        bands: [usize; 3],
        folder: Option<&Path>,
    ) -> io::Result<Self> {
        let bands = bands.map(|band| (band, !raster.empty[band].is_nan()));
        Ok(Self { tiling, bands, bits: TileSpool::new(folder)? })
    }

    /// Takes a tile of any band.
    pub(super) fn note(&self, number: usize, values: &[f64]) -> io::Result<()> {
        if !self.bands.iter().any(|&(band, _)| band == self.tiling.tile(number).band) {
            return Ok(());
        }
        self.bits.put(number, &packed(values.iter().map(|value| !value.is_nan())))
    }

    /// Gives `store` each compressed tile of the mask, in order.
    pub(super) fn for_each_tile(
        &self,
        compression: Compression,
        cancel: &Cancel,
        mut store: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut of_band = vec![0; TILE_BYTES];
        let mut last = (Vec::new(), Vec::new());
        for first in (0..self.tiling.tiles()).step_by(self.tiling.samples) {
            cancel.check().map_err(io::Error::other)?;
            let mut bits = vec![0; TILE_BYTES];
            for (band, has_value_when_empty) in self.bands {
                if self.bits.get(first + band, &mut of_band)? {
                    bits.iter_mut().zip(&of_band).for_each(|(bits, more)| *bits |= more);
                } else if has_value_when_empty {
                    let tile = self.tiling.tile(first);
                    bits = packed((0..TILE_CELLS).map(|cell| cell % TILE < tile.width && cell / TILE < tile.height));
                }
            }
            // Most tiles are all set or all clear, as the one before was.
            if bits != last.0 {
                last.1 = compression.compress(&bits, Dtype::U8, Predictor::None)?;
                last.0 = bits;
            }
            store(&last.1)?;
        }
        Ok(())
    }
}

/// A tile's bits, the first cell's in the highest bit of the first byte.
fn packed(cells: impl Iterator<Item = bool>) -> Vec<u8> {
    let mut bytes = vec![0; TILE_BYTES];
    for (cell, is_set) in cells.enumerate() {
        bytes[cell / 8] |= u8::from(is_set) << (7 - cell % 8);
    }
    bytes
}
