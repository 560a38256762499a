//! Cuts the grid of each cell's lowest point into tiles.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::patch::{Patch, Rectangle};
use crate::grid::Grid;
use crate::program::expr::Evaluator;
use crate::source::raster::tiled::{FURTHEST_CELL, TILE_SIDE, TileKey};
use crate::util::cancel::Cancel;
use crate::util::error::{Error, Result};
use crate::util::host;

/// A grid whose only band is the lowest height, and whose cells are aligned to the origin.
pub(super) struct Lowest<'a> {
    grid: &'a Grid,
    area: Rectangle,
    cancel: &'a Cancel,
}

type Areas = BTreeMap<TileKey, Rectangle>;

/// One thread's buffers.
#[derive(Default)]
pub(super) struct Reader {
    evaluator: Evaluator,
    row: Vec<f64>,
}

impl<'a> Lowest<'a> {
    pub(super) fn new(grid: &'a Grid, cancel: &'a Cancel) -> Result<Self> {
        grid.state.fetch()?;
        let [columns, rows] = [0, 1].map(|at| {
            let axis = &grid.geometry().axes()[at];
            let first = (axis.edge(0) / axis.cell()).round();
            // Well within that distance, the quotient's rounding cannot reach the next whole number.
            (first.abs() < FURTHEST_CELL / 16.0).then(|| first as i64..first as i64 + axis.cells() as i64)
        });
        let (columns, rows) = columns.zip(rows).ok_or_else(|| {
            Error::input("the points are too many of the ground filter's cells from the origin")
                .help("use a larger --ground-cell")
        })?;
        Ok(Self { grid, area: Rectangle { columns, rows }, cancel })
    }

    /// For each tile, a rectangle that holds every cell of it which a point may be interpolated from.
    pub(super) fn areas(&self) -> Result<Areas> {
        let state = &self.grid.state;
        let add_page = |(mut areas, mut evaluator): (Areas, Evaluator), page| {
            self.cancel.check()?;
            self.add_cells(&state.page(page, 0, &mut evaluator, self.cancel).cells, &mut areas);
            Ok::<_, Error>((areas, evaluator))
        };
        let merge = |mut areas: Areas, others: Areas| {
            others.into_values().for_each(|other| add_to_tiles(&other, &mut areas));
            Ok(areas)
        };
        let pages = (0..state.pages(self.cancel)?).into_par_iter();
        let found = pages.try_fold(Default::default, add_page).map(|found| found.map(|(areas, _)| areas));
        host::with_threads(self.grid.threads, || found.try_reduce(Areas::new, merge))
    }

    /// `cells` are ascending numbers in the grid. Those in one row of one tile are added together.
    fn add_cells(&self, mut cells: &[usize], areas: &mut Areas) {
        let width = self.area.width();
        while let Some(&first) = cells.first() {
            let column = self.area.columns.start + (first % width) as i64;
            let row = self.area.rows.start + (first / width) as i64;
            let to_the_end = (TILE_SIDE - column.rem_euclid(TILE_SIDE as i64) as usize).min(width - first % width);
            let (run, rest) = cells.split_at(cells.partition_point(|&cell| cell < first + to_the_end));
            let columns = column..column + (run[run.len() - 1] - first) as i64 + 1;
            add_to_tiles(&Rectangle { columns, rows: row..row + 1 }.grown(1), areas);
            cells = rest;
        }
    }

    pub(super) fn read(&self, reader: &mut Reader, patch: &mut Patch) {
        patch.values.fill(f32::NAN);
        let part = patch.area.overlap(&self.area);
        if part.is_empty() {
            return;
        }
        reader.row.resize(part.width(), 0.0);
        for row in part.rows.clone() {
            let first = (row - self.area.rows.start) as usize * self.area.width()
                + (part.columns.start - self.area.columns.start) as usize;
            self.grid.state.read(0, first, &mut reader.row, &mut reader.evaluator, self.cancel);
            for (out, &height) in patch.row_mut(&part, row).iter_mut().zip(&reader.row) {
                *out = height as f32;
            }
        }
    }
}

fn add_to_tiles(cells: &Rectangle, areas: &mut Areas) {
    for key in cells.coarser(TILE_SIDE).cells() {
        let part = Rectangle::of_cell(key).finer(TILE_SIDE).overlap(cells);
        areas.entry(key).and_modify(|area| *area = area.joined(&part)).or_insert(part);
    }
}
