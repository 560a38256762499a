//! CSV: a row for each cell that holds a used point.

use std::io::{self, Write};

use super::{Sink, in_order};
use crate::grid::Grid;
use crate::points::Dtype;

/// The cells that one thread formats at a time.
const PIECE: usize = 1 << 13;

pub(super) fn write(grid: &Grid, _: Option<Dtype>, sink: &mut Sink) -> io::Result<()> {
    let (state, axes) = (&grid.state, grid.geometry().axes());
    let names: Vec<_> = axes.iter().map(|axis| axis.name()).chain(grid.names()).map(text_field).collect();
    writeln!(sink, "{}", names.join(","))?;

    let centres: Vec<_> = axes.iter().map(|axis| axis.centres()).collect();
    let rows = |piece: usize, evaluator: &mut _, values: &mut Vec<f64>| {
        let (first, mut text) = (piece * PIECE, Vec::new());
        let occupied = state.occupied(first, PIECE.min(state.cells() - first));
        let Some(count) = occupied.last().map(|last| last + 1) else { return Ok(text) };
        values.resize(count * state.bands().len(), 0.0);
        values.chunks_mut(count).enumerate().for_each(|(band, out)| state.read(band, first, out, evaluator));
        for at in occupied {
            let mut cell = first + at;
            for centres in &centres {
                push_number(&mut text, centres[cell % centres.len()]);
                cell /= centres.len();
            }
            values.chunks(count).for_each(|band| push_number(&mut text, band[at]));
            text.pop();
            text.push(b'\n');
        }
        Ok(text)
    };
    in_order(state.cells().div_ceil(PIECE), rows, |text| sink.write_all(&text))
}

/// The shortest digits that give the same `f64`, and a comma.
fn push_number(text: &mut Vec<u8>, number: f64) {
    if !number.is_nan() {
        let mut buffer = ryu::Buffer::new();
        let digits = buffer.format(number);
        text.extend(digits.strip_suffix(".0").unwrap_or(digits).as_bytes());
    }
    text.push(b',');
}

/// A name, quoted if it must be. One that a spreadsheet would run as a formula gets an apostrophe.
fn text_field(name: &str) -> String {
    let name = if name.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{name}") } else { name.into() };
    if name.contains([',', '"', '\n', '\r']) { format!("\"{}\"", name.replace('"', "\"\"")) } else { name }
}
