//! Empties the cells of a clipped map whose centres are outside the polygons. It is the last step of reading a band.

use std::ops::Range;

use super::state::Block;
use super::{Encoding, Page, State, TILE, Tile, TileSource, Tiling};
use crate::geometry::{Geometry, place_of};
use crate::program::expr::Evaluator;
use crate::program::statistics::Statistics;
use crate::source::points::Dtype;
use crate::source::polygons::{Coverage, Shapes};
use crate::util::cancel::Cancel;
use crate::util::error::Result;

pub(crate) struct Mask {
    shapes: Shapes,
    /// Along `x` and `y`.
    centres: [Vec<f64>; 2],
}

impl Mask {
    /// `None` unless the grid is a clipped map.
    pub(crate) fn new(statistics: &Statistics, geometry: &Geometry) -> Option<Self> {
        let shapes = statistics.recipe.mask.clone().filter(|_| geometry.is_map())?;
        Some(Self { shapes, centres: [0, 1].map(|axis| geometry.axes()[axis].centres()) })
    }

    /// How many of the centres of a rectangle of cells are inside.
    fn coverage(&self, columns: &Range<usize>, rows: &Range<usize>) -> Coverage {
        let [xs, ys] = &self.centres;
        self.shapes.index().coverage([[xs[columns.start], xs[columns.end - 1]], [ys[rows.start], ys[rows.end - 1]]])
    }

    pub(super) fn coverage_of_tile(&self, tile: Tile) -> Coverage {
        let north = self.centres[1].len() - tile.top;
        self.coverage(&(tile.left..tile.left + tile.width), &(north - tile.height..north))
    }

    /// Masks the values of the cells of one row from `column` on.
    fn apply(&self, column: usize, row: usize, values: &mut [f64]) {
        let index = self.shapes.index();
        let [xs, ys] = &self.centres;
        for (value, &x) in values.iter_mut().zip(&xs[column..]) {
            if !value.is_nan() && !index.holds(x, ys[row]) {
                *value = f64::NAN;
            }
        }
    }
}

impl State {
    /// Masks a band's values for some rows of a block, the lowest first.
    pub(super) fn mask_block(&self, block: Block, values: &mut [f64]) {
        let Some(mask) = &self.mask else { return };
        let [x, y, _] = block.corner.map(|along| along as usize);
        match mask.coverage(&(x..x + block.width), &(y..y + values.len() / block.width)) {
            Coverage::Nothing => values.fill(f64::NAN),
            Coverage::Some => (y..).zip(values.chunks_mut(block.width)).for_each(|(y, row)| mask.apply(x, y, row)),
            Coverage::Whole => {}
        }
    }

    /// A page less its masked cells.
    pub(super) fn mask_page(&self, mut page: Page) -> Page {
        fn retain<T>(items: &mut Vec<T>, is_kept: &[bool]) {
            let mut is_kept = is_kept.iter();
            items.retain(|_| is_kept.next() == Some(&true));
        }
        let Some(Mask { shapes, centres: [xs, ys] }) = &self.mask else { return page };
        let index = shapes.index();
        let places = page.cells.iter().map(|&cell| place_of(cell as u64, self.shape));
        let is_inside = Vec::from_iter(places.map(|[x, y, _]| index.holds(xs[x], ys[y])));
        retain(&mut page.cells, &is_inside);
        page.values.iter_mut().for_each(|values| retain(values, &is_inside));
        page
    }
}

/// The tiles that a GPU finishes, masked. Those that are all inside come in the file's type, as they do with no mask. The
/// host masks those on the outline, and makes those outside.
pub(crate) struct MaskedTiles<'a> {
    pub source: &'a dyn TileSource,
    pub mask: &'a Mask,
    pub tiling: Tiling,
}

impl TileSource for MaskedTiles<'_> {
    fn tiles(&self) -> Vec<usize> {
        self.source.tiles()
    }

    fn read(&self, number: usize, out: &mut [f64], evaluator: &mut Evaluator, cancel: &Cancel) -> Result<()> {
        let tile = self.tiling.tile(number);
        let coverage = self.mask.coverage_of_tile(tile);
        if coverage == Coverage::Nothing {
            out.fill(f64::NAN);
            return Ok(());
        }
        self.source.read(number, out, evaluator, cancel)?;
        if coverage == Coverage::Some {
            for (from_north, row) in (tile.top..tile.top + tile.height).zip(out.chunks_mut(TILE)) {
                self.mask.apply(tile.left, self.tiling.shape[1] - 1 - from_north, &mut row[..tile.width]);
            }
        }
        Ok(())
    }

    fn at_once(&self, dtype: Dtype) -> usize {
        self.source.at_once(dtype)
    }

    fn read_encoded(&self, tiles: Range<usize>, encoding: Encoding, take: &mut dyn FnMut(&[u8])) -> Result<bool> {
        let is_inside = |number| self.mask.coverage_of_tile(self.tiling.tile(number)) == Coverage::Whole;
        if tiles.clone().all(is_inside) { self.source.read_encoded(tiles, encoding, take) } else { Ok(false) }
    }

    fn extremes_were_exact(&self) -> bool {
        self.source.extremes_were_exact()
    }
}
