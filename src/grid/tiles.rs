//! A grid as the square tiles of a raster, which is how bands get from wherever the planes are to a writer.
//!
//! Tiles are numbered from the north-west, a row at a time. Those of one place come together: each band, and within a
//! band each layer. So a strip of the grid gives consecutive tiles, and a file can be written strip by strip.

use std::ops::Range;

use super::State;
use super::state::Block;
use crate::geometry::{Geometry, Window, padded, place_of};
use crate::program::expr::Evaluator;
use crate::program::statistics::Band;
use crate::source::crs::Crs;
use crate::source::points::Dtype;
use crate::source::polygons::Coverage;
use crate::util::cancel::Cancel;
use crate::util::error::Result;

/// The cells along a side of a tile.
pub(crate) const TILE: usize = 256;
pub(crate) const TILE_CELLS: usize = TILE * TILE;

/// All that a raster is, but for its values.
#[derive(Clone)]
pub(crate) struct RasterOutline {
    pub geometry: Geometry,
    pub bands: Vec<Band>,
    /// Each band's value in a tile that no source lists.
    pub empty: Vec<f64>,
    /// The same, for a cell that no mask hides.
    pub without_points: Vec<f64>,
    pub crs: Option<Crs>,
    /// Where the grid begins among the cells that the windows cover.
    pub start: [usize; 3],
    /// How many cells past each end of an axis holes may be filled from.
    pub halo: [usize; 3],
    /// How many threads may read tiles at once.
    pub threads: usize,
}

impl RasterOutline {
    /// The rows of the grid that are in a window.
    pub(crate) fn rows_of(&self, window: &Window) -> Range<usize> {
        let row = |along: usize| along.saturating_sub(self.start[1]).min(self.geometry.shape()[1]);
        row(window.0[1].start)..row(window.0[1].end)
    }
}

impl State {
    pub(crate) fn raster_outline(&self, crs: Option<Crs>, threads: usize) -> RasterOutline {
        RasterOutline {
            geometry: self.geometry().clone(),
            bands: self.bands().to_vec(),
            empty: if self.mask.is_some() { vec![f64::NAN; self.empty.len()] } else { self.empty.clone() },
            without_points: self.empty.clone(),
            crs: crs.filter(|_| self.geometry().is_map()),
            start: self.start,
            halo: self.placement.fill_halo(),
            threads,
        }
    }
}

/// How a raster is cut into tiles.
#[derive(Clone, Copy)]
pub(crate) struct Tiling {
    pub shape: [usize; 3],
    pub across: usize,
    pub down: usize,
    /// The bands times the layers.
    pub samples: usize,
}

/// One tile. `left` and `top` are counted in cells from the north-west corner.
#[derive(Clone, Copy)]
pub(crate) struct Tile {
    pub band: usize,
    pub layer: usize,
    pub left: usize,
    pub top: usize,
    /// How much of the tile is within the grid.
    pub width: usize,
    pub height: usize,
}

impl Tiling {
    pub(crate) fn new(geometry: &Geometry, bands: usize) -> Self {
        let shape = padded(&geometry.shape(), 1);
        Self { shape, across: shape[0].div_ceil(TILE), down: shape[1].div_ceil(TILE), samples: bands * shape[2] }
    }

    pub(crate) fn tiles(self) -> usize {
        self.across * self.down * self.samples
    }

    /// `tile_at` in kernels/finish/tiles.cu has the same numbering.
    pub(crate) fn tile(self, number: usize) -> Tile {
        let [width, height, layers] = self.shape;
        let [sample, column, row] = place_of(number as u64, [self.samples, self.across, self.down]);
        let left = column * TILE;
        let top = row * TILE;
        let width = TILE.min(width - left);
        Tile { band: sample / layers, layer: sample % layers, left, top, width, height: TILE.min(height - top) }
    }

    /// The tiles of some rows of the grid, which are counted from the south and end where tiles do.
    pub(crate) fn of_rows(self, rows: Range<usize>) -> Range<usize> {
        let first_of = |row_from_north: usize| row_from_north.div_ceil(TILE) * self.across * self.samples;
        first_of(self.shape[1] - rows.end)..first_of(self.shape[1] - rows.start)
    }
}

/// What a writer asks of the values' type.
#[derive(Clone, Copy)]
pub(crate) struct Encoding {
    pub dtype: Dtype,
    /// Whether the type is `f32` on trial, which must keep every stored digit of each value.
    pub is_on_trial: bool,
}

/// Some consecutive tiles of a raster. A tile has its north row first, and NaN beyond the grid.
pub(crate) trait TileSource: Sync {
    /// The numbers of the tiles that may have any but empty cells, ascending.
    fn tiles(&self) -> Vec<usize>;

    /// Writes one tile's values.
    fn read(&self, tile: usize, out: &mut [f64], evaluator: &mut Evaluator, cancel: &Cancel) -> Result<()>;

    /// How many consecutive tiles [`read_encoded`](Self::read_encoded) takes at once.
    fn at_once(&self, _dtype: Dtype) -> usize {
        1
    }

    /// Calls `take` with the bytes of some tiles, if it is sure that the type holds all their values.
    fn read_encoded(&self, _tiles: Range<usize>, _encoding: Encoding, _take: &mut dyn FnMut(&[u8])) -> Result<bool> {
        Ok(false)
    }

    /// Whether every extreme so far was small enough for its plane. A source whose planes were checked before says yes.
    fn extremes_were_exact(&self) -> bool {
        true
    }
}

/// Takes all the tiles of a raster, in order, from one source after another.
pub(crate) trait TileWriter {
    fn add(&mut self, source: &dyn TileSource) -> Result<()>;
}

/// A file that is written while its job runs.
pub(crate) trait RasterOutput {
    /// Writes the raster that `fill` gives. If `fill` must be called again, or this function is, the file starts anew.
    fn write(&mut self, raster: &RasterOutline, fill: &mut dyn FnMut(&mut dyn TileWriter) -> Result<()>) -> Result<()>;
}

/// The tiles of some rows of a grid whose planes are on the host.
pub(crate) struct HostTiles<'a> {
    state: &'a State,
    tiling: Tiling,
    tiles: Range<usize>,
}

impl<'a> HostTiles<'a> {
    pub(crate) fn new(state: &'a State, rows: Range<usize>) -> Self {
        let tiling = Tiling::new(state.geometry(), state.bands().len());
        Self { state, tiling, tiles: tiling.of_rows(rows) }
    }

    /// For each place of a tile in each layer, whether an occupied cell is in it or within the fill's reach.
    fn occupied_places(&self) -> Vec<bool> {
        let Tiling { shape: [width, height, layers], across, down, .. } = self.tiling;
        let state = self.state;
        let frame = state.frame();
        let [left, bottom, lowest] = state.corner_in_frame().map(|along| along as isize);
        let reach = state.reach as isize;
        let tiles_near = |along: isize, cells: usize| {
            let near = (along - reach).max(0)..(along + reach + 1).min(cells as isize);
            if near.is_empty() { 0..0 } else { near.start as usize / TILE..(near.end as usize).div_ceil(TILE) }
        };
        let mut occupied = vec![false; across * down * layers];
        let mut row_in_frame = 0..0;
        let mut rows = 0..0;
        let mut layer = 0;
        for (seen, cell) in state.occupied_from(0).enumerate() {
            if !row_in_frame.contains(&cell) {
                let [x, y, z] = place_of(cell, frame);
                row_in_frame = cell - x as u64..cell + (frame[0] - x) as u64;
                layer = (z as isize - lowest) as usize;
                rows =
                    if layer < layers { tiles_near(height as isize - 1 - (y as isize - bottom), height) } else { 0..0 };
            }
            for row in rows.clone() {
                for column in tiles_near((cell - row_in_frame.start) as isize - left, width) {
                    occupied[(row * across + column) * layers + layer] = true;
                }
            }
            if seen.is_multiple_of(TILE_CELLS) {
                state.have_read(TILE_CELLS);
            }
        }
        occupied
    }
}

impl TileSource for HostTiles<'_> {
    fn tiles(&self) -> Vec<usize> {
        // Within a mask, even an empty cell of a count has a value.
        if let Some(mask) = &self.state.mask
            && (!self.state.is_sparse() || self.state.empty.iter().any(|empty| !empty.is_nan()))
        {
            let is_reached = |&number: &usize| mask.coverage_of_tile(self.tiling.tile(number)) != Coverage::Nothing;
            return self.tiles.clone().filter(is_reached).collect();
        }
        if !self.state.is_sparse() {
            return self.tiles.clone().collect();
        }
        let Tiling { shape: [_, _, layers], samples, .. } = self.tiling;
        let places = self.occupied_places().into_iter().enumerate().filter(|&(_, is_occupied)| is_occupied);
        let of_each_band =
            |(at, _)| (at % layers..samples).step_by(layers).map(move |sample| at / layers * samples + sample);
        let mut tiles = Vec::from_iter(places.flat_map(of_each_band).filter(|tile| self.tiles.contains(tile)));
        tiles.sort_unstable();
        tiles
    }

    fn read(&self, tile: usize, out: &mut [f64], evaluator: &mut Evaluator, cancel: &Cancel) -> Result<()> {
        self.read_part(self.tiling.tile(tile), out, evaluator, cancel)
    }
}

impl HostTiles<'_> {
    /// As [`read`](TileSource::read), for any part of the grid that is no larger than a tile.
    pub(crate) fn read_part(
        &self,
        part: Tile,
        out: &mut [f64],
        evaluator: &mut Evaluator,
        cancel: &Cancel,
    ) -> Result<()> {
        let Tile { band, layer, left, top, width, height } = part;
        let block =
            Block { corner: [left, self.tiling.shape[1] - top - height, layer].map(|along| along as isize), width };
        let values = &mut out[..width * height];
        self.state.read_block(band, block, values, evaluator, cancel);
        self.state.close_holes(band, block, values, evaluator, cancel);
        self.state.mask_block(block, values);

        // A block's rows lie end to end, the south one first.
        for row in (0..height).rev().filter(|_| width < TILE) {
            out.copy_within(row * width..(row + 1) * width, row * TILE);
            out[row * TILE..][width..TILE].fill(f64::NAN);
        }
        let (rows, beyond) = out.as_chunks_mut::<TILE>().0.split_at_mut(height);
        rows.reverse();
        beyond.as_flattened_mut().fill(f64::NAN);
        cancel.check()
    }
}
