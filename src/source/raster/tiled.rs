//! A raster that has no edges, and stores only the tiles that have values.
//!
//! Its cells are counted east and north from the origin. So a value that is interpolated at a place has the same bits
//! whichever other tiles there are. kernels/common/raster.cuh reads the same layout.

use std::sync::Arc;

use super::Values;

/// The cells along a side of a tile.
pub(crate) const TILE_SIDE: usize = 256;
pub(crate) const TILE_BYTES: usize = TILE_SIDE * TILE_SIDE * size_of::<f32>();
/// Beyond this many cells from the origin, there are no tiles.
pub(crate) const FURTHEST_CELL: f64 = (1u64 << 52) as f64;

/// A tile's column and row.
pub(crate) type TileKey = [i64; 2];

/// A hash table from a tile's key to its number, which is at most half full.
pub(crate) struct TileDirectory {
    /// The first has the number of the others, a power of two. Each of those has a key and a number, or -1 for none.
    entries: Vec<[i64; 3]>,
}

impl TileDirectory {
    /// Numbers the tiles in this order.
    pub(crate) fn new(keys: impl ExactSizeIterator<Item = TileKey>) -> Self {
        let slots = (2 * keys.len()).next_power_of_two();
        let mut directory = Self { entries: vec![[0, 0, -1]; 1 + slots] };
        directory.entries[0][0] = slots as i64;
        for (number, key) in keys.enumerate() {
            let slot = directory.slot_of(key);
            directory.entries[slot] = [key[0], key[1], number as i64];
        }
        directory
    }

    #[inline]
    pub(crate) fn find(&self, key: TileKey) -> Option<usize> {
        usize::try_from(self.entries[self.slot_of(key)][2]).ok()
    }

    /// The entry that has this key, or else the empty one where it would go.
    #[inline]
    fn slot_of(&self, [column, row]: TileKey) -> usize {
        let mask = self.entries.len() - 2;
        let hash = (column.wrapping_add(row << 20) as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let mut slot = (hash >> 32) as usize;
        loop {
            let entry = self.entries[1 + (slot & mask)];
            if entry[2] < 0 || entry[..2] == [column, row] {
                return 1 + (slot & mask);
            }
            slot += 1;
        }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.entries)
    }
}

pub(crate) struct TiledValues {
    pub directory: Arc<TileDirectory>,
    /// The directory's bytes, and then each tile's `f32` values, the south row first, with NaN for no value.
    pub stored: Values,
}

impl TiledValues {
    /// Bilinear interpolation between the four nearest centres, from those of them that have a value.
    ///
    /// `gf::interpolate_tiles` does the same operations in the same order, so both devices give the same bits.
    pub(super) fn interpolate(&self, cell: [f64; 2], x: f64, y: f64) -> f64 {
        let across = x / cell[0] - 0.5;
        let up = y / cell[1] - 0.5;
        if !(across.abs() < FURTHEST_CELL && up.abs() < FURTHEST_CELL) {
            return f64::NAN;
        }
        let [west, south] = [across, up].map(floor);
        let east_share = across - west as f64;
        let north_share = up - south as f64;
        let mut sum = 0.0;
        let mut total = 0.0;
        for (pair, row_weight) in self.square(west, south).into_iter().zip([1.0 - north_share, north_share]) {
            for (value, column_weight) in pair.into_iter().zip([1.0 - east_share, east_share]) {
                if !value.is_nan() {
                    sum += f64::from(value) * column_weight * row_weight;
                    total += column_weight * row_weight;
                }
            }
        }
        sum / total
    }

    /// The values of two rows of two cells, from this one on.
    #[inline]
    fn square(&self, west: i64, south: i64) -> [[f32; 2]; 2] {
        let is_in_one_tile = [west, south].iter().all(|along| (along + 1) % TILE_SIDE as i64 != 0);
        match self.place_of(west, south) {
            Some(first) if is_in_one_tile => {
                [self.pair([first, first + 1]), self.pair([0, 1].map(|east| first + TILE_SIDE + east))]
            }
            _ => [south, south + 1].map(|row| {
                [west, west + 1].map(|column| self.place_of(column, row).map_or(f32::NAN, |at| self.pair([at; 2])[0]))
            }),
        }
    }

    /// Where a cell is in what is stored, counted in values.
    #[inline]
    fn place_of(&self, column: i64, row: i64) -> Option<usize> {
        let tile = self.directory.find([column, row].map(|along| along.div_euclid(TILE_SIDE as i64)))?;
        let [column, row] = [column, row].map(|along| along.rem_euclid(TILE_SIDE as i64) as usize);
        Some(self.directory.bytes().len() / size_of::<f32>() + (tile * TILE_SIDE + row) * TILE_SIDE + column)
    }

    /// The values at two places, of which the second is the first or the one after it.
    #[inline]
    fn pair(&self, places: [usize; 2]) -> [f32; 2] {
        let Values::InFile(file) = &self.stored else {
            let values: &[f32] = bytemuck::cast_slice(&self.stored);
            return places.map(|place| values[place]);
        };
        // The file's cache has words of two values.
        let words: [[f32; 2]; 2] = bytemuck::cast(file.pair(places.map(|place| place / 2)));
        [words[0][places[0] % 2], words[1][places[1] % 2]]
    }

    /// Consecutive values of one tile from this cell on, as many as `buffer` holds. It is used if they are not in memory.
    pub(crate) fn read<'a>(&'a self, column: i64, row: i64, buffer: &'a mut [f32]) -> &'a [f32] {
        match (self.place_of(column, row), &self.stored) {
            (None, _) => buffer.fill(f32::NAN),
            (Some(first), Values::InFile(file)) => {
                file.copy((first * size_of::<f32>()) as u64, bytemuck::cast_slice_mut(buffer));
            }
            (Some(first), stored) => return &bytemuck::cast_slice(stored)[first..][..buffer.len()],
        }
        buffer
    }
}

/// `f64::floor` is a call on processors that may lack an instruction for it.
#[inline]
fn floor(number: f64) -> i64 {
    let whole = number as i64;
    whole - i64::from(whole as f64 > number)
}
