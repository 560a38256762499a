//! A rectangle of cells that one thread works on.

use std::ops::Range;

/// Some cells, which are counted east and north from the origin.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Rectangle {
    pub columns: Range<i64>,
    pub rows: Range<i64>,
}

impl Rectangle {
    pub(super) fn width(&self) -> usize {
        (self.columns.end - self.columns.start) as usize
    }

    pub(super) fn height(&self) -> usize {
        (self.rows.end - self.rows.start) as usize
    }

    pub(super) fn is_empty(&self) -> bool {
        self.columns.is_empty() || self.rows.is_empty()
    }

    /// With this many more cells on every side.
    pub(super) fn grown(&self, cells: usize) -> Self {
        self.map(|range| range.start - cells as i64..range.end + cells as i64)
    }

    /// The squares of `side` cells that it touches, as cells that are that much larger.
    pub(super) fn coarser(&self, side: usize) -> Self {
        self.map(|range| range.start.div_euclid(side as i64)..(range.end - 1).div_euclid(side as i64) + 1)
    }

    /// The same area, in cells that are `side` times smaller.
    pub(super) fn finer(&self, side: usize) -> Self {
        self.map(|range| range.start * side as i64..range.end * side as i64)
    }

    pub(super) fn overlap(&self, other: &Self) -> Self {
        let common = |a: &Range<i64>, b: &Range<i64>| a.start.max(b.start)..a.end.min(b.end);
        Self { columns: common(&self.columns, &other.columns), rows: common(&self.rows, &other.rows) }
    }

    /// The least rectangle that holds both.
    pub(super) fn joined(&self, other: &Self) -> Self {
        let both = |a: &Range<i64>, b: &Range<i64>| a.start.min(b.start)..a.end.max(b.end);
        Self { columns: both(&self.columns, &other.columns), rows: both(&self.rows, &other.rows) }
    }

    pub(super) fn of_cell([column, row]: [i64; 2]) -> Self {
        Self { columns: column..column + 1, rows: row..row + 1 }
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = [i64; 2]> + use<> {
        let columns = self.columns.clone();
        self.rows.clone().flat_map(move |row| columns.clone().map(move |column| [column, row]))
    }

    fn map(&self, change: impl Fn(&Range<i64>) -> Range<i64>) -> Self {
        Self { columns: change(&self.columns), rows: change(&self.rows) }
    }
}

/// Heights, the south row first, with NaN for none. A patch keeps its memory from one tile to the next.
#[derive(Default)]
pub(super) struct Patch {
    pub area: Rectangle,
    pub values: Vec<f32>,
}

impl Patch {
    /// Moves it to another area, where its values may be anything.
    pub(super) fn move_to(&mut self, area: Rectangle) {
        let cells = area.width() * area.height();
        self.values.reserve_exact(cells.saturating_sub(self.values.len()));
        self.values.resize(cells, f32::NAN);
        self.area = area;
    }

    /// Where a cell is among the values.
    #[inline(always)]
    pub(super) fn place_of(&self, column: i64, row: i64) -> usize {
        (row - self.area.rows.start) as usize * self.area.width() + (column - self.area.columns.start) as usize
    }

    /// The cells of one row that are in the columns of `part`.
    #[inline(always)]
    pub(super) fn row(&self, part: &Rectangle, row: i64) -> &[f32] {
        &self.values[self.place_of(part.columns.start, row)..][..part.width()]
    }

    #[inline(always)]
    pub(super) fn row_mut(&mut self, part: &Rectangle, row: i64) -> &mut [f32] {
        let first = self.place_of(part.columns.start, row);
        &mut self.values[first..][..part.width()]
    }

    /// Becomes a part of another patch, with each value changed.
    #[inline(always)]
    pub(super) fn copy_from(&mut self, other: &Self, part: &Rectangle, change: impl Fn(f32) -> f32) {
        self.move_to(part.clone());
        for row in part.rows.clone() {
            for (out, &value) in self.row_mut(part, row).iter_mut().zip(other.row(part, row)) {
                *out = change(value);
            }
        }
    }
}
