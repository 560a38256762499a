//! Parquet: a grid as a row for each cell that holds a used point, and the writer of tables beneath that.

mod column;
mod table;

use std::io;
use std::ops::Range;

pub(super) use table::{Rows, Table};

use super::{OutputFile, in_order};
use crate::grid::Grid;
use crate::source::points::{Column, Dtype};

pub(super) fn write(grid: &Grid, _: Option<Dtype>, sink: &mut OutputFile) -> io::Result<()> {
    let state = &grid.state;
    let axes = grid.geometry().axes();
    let columns: Vec<_> =
        axes.iter().map(|axis| axis.name()).chain(grid.names()).map(|name| Column::new(name, Dtype::F64)).collect();
    let cancel = sink.get_ref().cancel.clone();
    let crs = if grid.is_map() { grid.crs() } else { None };
    let centres: Vec<_> = axes.iter().map(|axis| axis.centres()).collect();
    let mut table = Table::new(sink, &columns, crs)?;
    let rows = |number: usize, evaluator: &mut _, _: &mut _| {
        let page = state.page(number, state.bands().len(), evaluator, &cancel);
        Ok(CellRows { centres: &centres, cells: page.cells, bands: page.values })
    };
    in_order(state.pages(&cancel).map_err(io::Error::other)?, &cancel, rows, |rows| table.push(rows))?;
    table.finish()
}

/// A page of cells. Their centres are looked up only when they are encoded, so that waiting rows take less memory.
struct CellRows<'a> {
    /// For each axis, the centres of its cells.
    centres: &'a [Vec<f64>],
    cells: Vec<usize>,
    bands: Vec<Vec<f64>>,
}

impl Rows for CellRows<'_> {
    fn count(&self) -> usize {
        self.cells.len()
    }

    fn copy(&self, column: usize, rows: Range<usize>, out: &mut [u8]) {
        match self.centres.get(column) {
            Some(centres) => {
                let stride = self.centres[..column].iter().map(Vec::len).product();
                look_up_centres(&self.cells[rows], centres, stride, bytemuck::cast_slice_mut(out));
            }
            None => out.copy_from_slice(bytemuck::cast_slice(&self.bands[column - self.centres.len()][rows])),
        }
    }
}

/// Gives each cell its centre on an axis whose neighbouring cells are `stride` apart.
///
/// Cells come in order, so this divides only when it leaves a row or a layer.
fn look_up_centres(cells: &[usize], centres: &[f64], stride: usize, out: &mut [f64]) {
    // The cells of the current row, or those that share the current centre.
    let mut span = 0..0;
    let mut centre = f64::NAN;
    let span_around = |cell: usize, length: usize| {
        let first = cell - cell % length;
        first..first + length
    };
    for (&cell, out) in cells.iter().zip(out) {
        if stride == 1 {
            if !span.contains(&cell) {
                span = span_around(cell, centres.len());
            }
            centre = centres[cell - span.start];
        } else if !span.contains(&cell) {
            span = span_around(cell, stride);
            centre = centres[cell / stride % centres.len()];
        }
        *out = centre;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn centres_are_right_for_cells_in_any_order() {
        let mut random = fastrand::Rng::with_seed(1);
        let centres = [0.5, 1.5, 2.5, 3.5, 4.5];
        let cells: Vec<usize> = (0..200).chain((0..200).map(|_| random.usize(..200))).collect();
        for stride in [1, 2, 7, 40] {
            let mut found = vec![0.0; cells.len()];
            look_up_centres(&cells, &centres, stride, &mut found);
            assert_eq!(found, Vec::from_iter(cells.iter().map(|cell| centres[cell / stride % 5])));
        }
    }
}
