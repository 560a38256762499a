//! Copies a band of a grid, or an array, into the form of a raster: each layer has its north row first.

use ndarray::{ArrayViewD, Axis, s};

use super::load::{Limit, Pieces};
use crate::geometry::{Geometry, padded};
use crate::grid::Grid;
use crate::program::expr::Evaluator;
use crate::source::raster::Values;
use crate::util::cancel::Cancel;
use crate::util::error::{Error, ErrorKind, Result};

/// Which axes of a copy run from their high end.
pub(super) const NORTH_FIRST: [bool; 3] = [false, true, false];
/// A grid that stores only its occupied cells can have far more than any disk could hold.
const MOST_CELLS: f64 = (1u64 << 34) as f64;

pub(super) fn band_of_grid(grid: &Grid, band: usize, limit: Option<Limit>) -> Result<Values> {
    grid.state.fetch()?;
    let [width, height, _] = padded(&grid.geometry().shape(), 1);
    by_rows(grid.geometry(), limit, |[x, y, z], out| {
        grid.state.read(band, (z * height + y) * width + x, out, &mut Evaluator::default(), &Cancel::new());
    })
}

/// `values` is indexed by the last axis first.
pub(super) fn array(geometry: &Geometry, mut values: ArrayViewD<'_, f64>) -> Result<Values> {
    while values.ndim() < 3 {
        values = values.insert_axis(Axis(0));
    }
    by_rows(geometry, None, |[x, y, z], out| {
        let row = values.slice(s![z, y, x..x + out.len()]);
        out.iter_mut().zip(row).for_each(|(out, &value)| *out = value);
    })
}

/// `read` writes the values of a run of cells along `x`, from the given cell on.
fn by_rows(geometry: &Geometry, limit: Option<Limit>, read: impl Fn([usize; 3], &mut [f64]) + Sync) -> Result<Values> {
    if geometry.cells() > MOST_CELLS {
        let shape = geometry.describe_shape();
        return Err(Error::new(ErrorKind::Memory, format!("its {shape} cells are too many to look points up in"))
            .because("every cell takes 8 bytes, even an empty one")
            .help("make it with larger cells, or smaller bounds"));
    }
    let [width, height, layers] = padded(&geometry.shape(), 1);
    Pieces::of_rows([width, height * layers]).load(limit, |area| {
        let mut values = vec![0.0; area.cells()];
        for (row, out) in area.rows.clone().zip(values.chunks_mut(area.columns.len())) {
            read([area.columns.start, height - 1 - row % height, row / height], out);
        }
        // Every NaN gets the same bits, since states compare lookups by a digest.
        for value in values.iter_mut().filter(|value| value.is_nan()) {
            *value = f64::NAN;
        }
        Ok(values)
    })
}
