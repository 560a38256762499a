//! Cuts a grid into squares, each of which is a raster of its own.
//!
//! Squares begin at multiples of their size. Where cell edges miss those, the squares begin at the next cell edges. A
//! square is always whole, and has nodata where it passes the end of the grid.

use std::collections::BTreeSet;
use std::ops::Range;

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::ToPrimitive;

use crate::geometry::{Axis, Geometry};
use crate::grid::{Grid, HostTiles, RasterOutline, TILE, TILE_CELLS, Tile, TileSource, Tiling};
use crate::program::expr::Evaluator;
use crate::util::cancel::Cancel;
use crate::util::error::{Error, Result};
use crate::util::exact::decimal;
use crate::util::human;

/// More files than this are a mistake in the size.
const MOST_SQUARES: usize = 1_000_000;
const LONGEST_SIDE: usize = 1 << 28;

/// How squares lie over a grid. Lists are of `x` and then `y`.
#[derive(Clone, Copy)]
pub(super) struct Lattice {
    /// The cells along each side.
    pub side: [usize; 2],
    /// How many cells of the first square are west of the grid, and north of it.
    before: [usize; 2],
}

impl Lattice {
    pub(super) fn new(geometry: &Geometry, size: f64) -> Result<Self> {
        let axes = geometry.axes();
        let side = [cells_in(size, &axes[0])?, cells_in(size, &axes[1])?];
        let first_cell = |axis: &Axis| (axis.low() / axis.step()).floor().to_integer();
        let wrapped = |cells: BigInt, side: usize| cells.mod_floor(&side.into()).to_usize().unwrap_or(0);
        let west = wrapped(first_cell(&axes[0]), side[0]);
        let north = wrapped(-(first_cell(&axes[1]) + axes[1].cells()), side[1]);
        Ok(Self { side, before: [west, north] })
    }

    /// The column and the row of a square's north-west cell, counted from the grid's.
    pub(super) fn start(&self, square: Square) -> [isize; 2] {
        let start = |axis: usize, number: usize| (number * self.side[axis]) as isize - self.before[axis] as isize;
        [start(0, square.column), start(1, square.row)]
    }

    /// The cells of one square of this grid.
    pub(super) fn geometry(&self, grid: &Geometry, square: Square) -> Geometry {
        let [left, top] = self.start(square);
        let bottom = grid.axes()[1].cells() as isize - top - self.side[1] as isize;
        let mut axes = grid.axes().to_vec();
        for ((axis, first), cells) in axes.iter_mut().zip([left, bottom]).zip(self.side) {
            let low = axis.low() + axis.step() * BigInt::from(first);
            *axis = Axis::new(axis.name(), low, axis.step().clone(), cells, false);
        }
        Geometry::new(axes)
    }

    /// The numbers of the squares that have some of these columns, or rows.
    fn reaching(&self, axis: usize, first: usize, cells: usize) -> Range<usize> {
        let first = first + self.before[axis];
        first / self.side[axis]..(first + cells).div_ceil(self.side[axis])
    }
}

fn cells_in(size: f64, axis: &Axis) -> Result<usize> {
    let cells = decimal(size) / axis.step();
    let refusal = Error::usage(format!("cannot split the grid into squares of {size}"));
    if !cells.is_integer() {
        return Err(refusal
            .because(format!("that is not a whole number of cells of {}", axis.cell()))
            .help("make --split a multiple of the cell size; both are in the unit of the coordinates"));
    }
    let cells = cells.to_integer().to_usize().filter(|&cells| cells <= LONGEST_SIDE);
    cells.ok_or_else(|| refusal.because("no raster can be that large").help("use a smaller --split"))
}

/// Squares are counted from the north-west.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Square {
    pub row: usize,
    pub column: usize,
}

/// A grid that is being cut.
pub(super) struct Squares<'a> {
    pub whole: RasterOutline,
    pub lattice: Lattice,
    tiling: Tiling,
    source: HostTiles<'a>,
    /// The numbers of the grid's tiles that may have any but empty cells, ascending.
    occupied: Vec<usize>,
}

impl<'a> Squares<'a> {
    pub(super) fn new(grid: &'a Grid, size: f64) -> Result<Self> {
        let whole = grid.raster_outline();
        let tiling = Tiling::new(&whole.geometry, whole.bands.len());
        let source = HostTiles::new(&grid.state, 0..tiling.shape[1]);
        Ok(Self { lattice: Lattice::new(&whole.geometry, size)?, occupied: source.tiles(), whole, tiling, source })
    }

    /// The squares that have a value, from the north-west.
    pub(super) fn with_values(&self, cancel: &Cancel) -> Result<Vec<Square>> {
        let mut found = BTreeSet::new();
        let mut values = vec![0.0; TILE_CELLS];
        let mut evaluator = Evaluator::default();
        for &number in &self.occupied {
            let tile = self.tiling.tile(number);
            let empty = self.whole.empty[tile.band];
            let mut is_read = false;
            for row in self.lattice.reaching(1, tile.top, tile.height) {
                for column in self.lattice.reaching(0, tile.left, tile.width) {
                    let square = Square { row, column };
                    // So a large square is read only as far as its first value.
                    if found.contains(&square) {
                        continue;
                    }
                    if !std::mem::replace(&mut is_read, true) {
                        self.source.read(number, &mut values, &mut evaluator, cancel)?;
                    }
                    let [left, top] = self.lattice.start(square);
                    let columns = overlap(left - tile.left as isize, self.lattice.side[0], tile.width);
                    let rows = overlap(top - tile.top as isize, self.lattice.side[1], tile.height);
                    let mut cells = rows.flat_map(|row| &values[row * TILE..][columns.clone()]);
                    if cells.any(|&value| value != empty && !(value.is_nan() && empty.is_nan())) {
                        found.insert(square);
                    }
                }
            }
            if found.len() > MOST_SQUARES {
                return Err(Error::usage(format!(
                    "--split would make over {} files",
                    human::count(MOST_SQUARES as u64)
                ))
                .help("use larger squares; their size is in the unit of the coordinates"));
            }
        }
        Ok(found.into_iter().collect())
    }

    pub(super) fn outline(&self, square: Square, threads: usize) -> RasterOutline {
        RasterOutline { geometry: self.lattice.geometry(&self.whole.geometry, square), threads, ..self.whole.clone() }
    }

    pub(super) fn tiles_of(&self, square: Square, outline: &RasterOutline) -> SquareTiles<'_> {
        let tiling = Tiling::new(&outline.geometry, outline.bands.len());
        SquareTiles { squares: self, tiling, start: self.lattice.start(square) }
    }
}

/// The part of a run of `length` cells from `start` on that lies between 0 and `end`.
pub(super) fn overlap(start: isize, length: usize, end: usize) -> Range<usize> {
    let clamped = |place: isize| place.clamp(0, end as isize) as usize;
    clamped(start)..clamped(start + length as isize)
}

/// The tiles of one square.
pub(super) struct SquareTiles<'a> {
    squares: &'a Squares<'a>,
    tiling: Tiling,
    /// As [`Lattice::start`].
    start: [isize; 2],
}

impl SquareTiles<'_> {
    /// The part of the grid that is in one of the square's tiles. It may have no cells.
    fn part(&self, tile: Tile) -> Tile {
        let [width, height, _] = self.squares.tiling.shape;
        let columns = overlap(self.start[0] + tile.left as isize, tile.width, width);
        let rows = overlap(self.start[1] + tile.top as isize, tile.height, height);
        Tile { left: columns.start, top: rows.start, width: columns.len(), height: rows.len(), ..tile }
    }

    /// Whether a tile may have any but empty cells.
    fn may_have_values(&self, number: usize) -> bool {
        let tile = self.tiling.tile(number);
        let part = self.part(tile);
        // Past the grid even a count is nodata, and so is not the band's empty value.
        let is_cut = (part.width, part.height) != (tile.width, tile.height);
        if is_cut && !self.squares.whole.empty[tile.band].is_nan() {
            return true;
        }
        let Tiling { across, samples, .. } = self.squares.tiling;
        let tiles = |first: usize, cells: usize| first / TILE..(first + cells).div_ceil(TILE);
        let is_occupied = |row, column| {
            self.squares.occupied.binary_search(&((row * across + column) * samples + number % samples)).is_ok()
        };
        part.width * part.height > 0
            && tiles(part.top, part.height)
                .any(|row| tiles(part.left, part.width).any(|column| is_occupied(row, column)))
    }
}

impl TileSource for SquareTiles<'_> {
    fn tiles(&self) -> Vec<usize> {
        (0..self.tiling.tiles()).filter(|&number| self.may_have_values(number)).collect()
    }

    fn read(&self, number: usize, out: &mut [f64], evaluator: &mut Evaluator, cancel: &Cancel) -> Result<()> {
        let tile = self.tiling.tile(number);
        let part = self.part(tile);
        if part.width * part.height == 0 {
            out.fill(f64::NAN);
            return Ok(());
        }
        self.squares.source.read_part(part, out, evaluator, cancel)?;
        // The part is now in the tile's north-west corner, with NaN after it.
        let east = part.left as isize - (self.start[0] + tile.left as isize);
        let south = part.top as isize - (self.start[1] + tile.top as isize);
        out.rotate_right(south as usize * TILE + east as usize);
        Ok(())
    }
}
