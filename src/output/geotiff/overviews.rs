//! Overviews: each has half the cells of the image before it along both sides.
//!
//! As an image's tiles pass, each is reduced to a *quarter*, which waits in a temporary file. Four quarters are a tile of
//! the next overview. So no row of tiles is ever in memory, however wide the raster is.

use std::io;
use std::path::Path;

use super::layout::Pixels;
use super::spool::TileSpool;
use crate::grid::{RasterOutline, TILE, Tile, TileSource, Tiling};
use crate::program::expr::{Evaluator, Term};
use crate::program::statistics::Band;
use crate::util::cancel::Cancel;
use crate::util::error::{Error, ErrorKind, Result};

const HALF: usize = TILE / 2;

/// The quarters of one image, which are the tiles of its overview.
pub(super) struct Overview<'a> {
    raster: &'a RasterOutline,
    pixels: Pixels,
    /// That of the image that is reduced.
    finer: Tiling,
    pub tiling: Tiling,
    /// A tile that has only empty cells has no quarter here.
    quarters: TileSpool,
}

impl<'a> Overview<'a> {
    /// `None` if the image is one tile, and so needs no overview.
    pub(super) fn of(
        finer: Tiling,
        raster: &'a RasterOutline,
        pixels: Pixels,
        folder: Option<&Path>,
    ) -> io::Result<Option<Self>> {
        if finer.across * finer.down == 1 {
            return Ok(None);
        }
        let [width, height, layers] = finer.shape;
        let tiling = Tiling {
            shape: [width.div_ceil(2), height.div_ceil(2), layers],
            across: finer.across.div_ceil(2),
            down: finer.down.div_ceil(2),
            ..finer
        };
        Ok(Some(Self { raster, pixels, finer, tiling, quarters: TileSpool::new(folder)? }))
    }

    /// Takes a tile of the finer image.
    pub(super) fn reduce(&self, number: usize, values: &[f64]) -> io::Result<()> {
        let tile = self.finer.tile(number);
        let empty = self.raster.empty[tile.band];
        let is_colour = self.pixels.colours.is_some_and(|bands| bands.contains(&tile.band));
        let is_averaged = is_colour || can_be_averaged(&self.raster.bands[tile.band]);
        // With `--nodata 0`, a count of zero is an empty cell.
        let without_points = self.raster.without_points[tile.band];
        let nodata = if self.pixels.is_taken_for_nodata(without_points) { without_points } else { f64::NAN };
        let mut quarter = vec![f64::NAN; HALF * HALF];
        let mut is_blank = true;
        for (rows, out) in values.chunks(2 * TILE).zip(quarter.chunks_mut(HALF)).take(tile.height.div_ceil(2)) {
            let (north, south) = rows.as_chunks::<2>().0.split_at(HALF);
            for ((&[a, b], &[c, d]), out) in north.iter().zip(south).zip(out).take(tile.width.div_ceil(2)) {
                let four = [a, b, c, d].map(|value| if value == nodata { f64::NAN } else { value });
                let mean = mean(four);
                let is_usable = is_averaged && !self.pixels.is_taken_for_nodata(mean);
                *out = if is_usable { mean } else { commonest(four) };
                is_blank &= *out == empty || out.is_nan() && empty.is_nan();
            }
        }
        if is_blank { Ok(()) } else { self.quarters.put(number, bytemuck::cast_slice(&quarter)) }
    }
}

impl TileSource for Overview<'_> {
    fn tiles(&self) -> Vec<usize> {
        let Tiling { samples, across, .. } = self.tiling;
        let holding = |number: usize| {
            let Tile { left, top, .. } = self.finer.tile(number);
            (top / TILE / 2 * across + left / TILE / 2) * samples + number % samples
        };
        let mut tiles = Vec::from_iter(self.quarters.tiles().into_iter().map(holding));
        tiles.sort_unstable();
        tiles.dedup();
        tiles
    }

    fn read(&self, number: usize, out: &mut [f64], _: &mut Evaluator, _: &Cancel) -> Result<()> {
        let tile = self.tiling.tile(number);
        out.fill(f64::NAN);
        for row in out.chunks_mut(TILE).take(tile.height) {
            row[..tile.width].fill(self.raster.empty[tile.band]);
        }
        let Tiling { samples, across, down, .. } = self.finer;
        let mut quarter = vec![0.0; HALF * HALF];
        for (east, south) in [(0, 0), (1, 0), (0, 1), (1, 1)] {
            let column = 2 * tile.left / TILE + east;
            let row = 2 * tile.top / TILE + south;
            let finer = (row * across + column) * samples + number % samples;
            let mut read = || self.quarters.get(finer, bytemuck::cast_slice_mut(&mut quarter)).map_err(spool_failed);
            if column < across && row < down && read()? {
                for (out, values) in out.chunks_mut(TILE).skip(south * HALF).zip(quarter.chunks(HALF)) {
                    out[east * HALF..][..HALF].copy_from_slice(values);
                }
            }
        }
        Ok(())
    }
}

pub(super) fn spool_failed(cause: io::Error) -> Error {
    Error::new(ErrorKind::Output, format!("a temporary file beside it failed: {cause}"))
        .help("make room on the disk; any older file is untouched")
}

/// Whether a value between two of the band's means anything. It does not for classes, numbers of things, or truths.
fn can_be_averaged(band: &Band) -> bool {
    const STEPWISE: [&str; 14] =
        ["if", "floor", "ceil", "trunc", "round", "<", "<=", ">", ">=", "==", "!=", "&&", "||", "!"];
    let is_stored_integer = band.verbatim && band.step == 1.0 && !band.is_height;
    let outermost = if let Term::Apply(operator, _) = &band.term { operator.name } else { "" };
    // A hillshade is rounded only to fit a byte. An aspect is made by `if`, so 359 and 1 degrees never give south.
    let is_shade = outermost == "round" && band.term.applies("gradient_x");
    let is_stepwise = STEPWISE.contains(&outermost) && !is_shade;
    !(band.is_class || is_stored_integer || is_stepwise)
}

/// The mean of the values that are not NaN.
#[inline]
fn mean(four: [f64; 4]) -> f64 {
    let count = four.iter().filter(|value| !value.is_nan()).count();
    four.iter().map(|&value| if value.is_nan() { 0.0 } else { value }).sum::<f64>() / count as f64
}

/// The commonest value that is not NaN. The first wins a tie, so no class is favoured.
fn commonest(four: [f64; 4]) -> f64 {
    let times = |value: &f64| four.iter().filter(|other| *other == value).count();
    four.into_iter().rev().max_by_key(times).unwrap_or(f64::NAN)
}
