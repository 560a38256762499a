//! CSV: a row for each cell that holds a used point.

use std::io::{self, Write};

use super::{OutputFile, in_order};
use crate::grid::Grid;
use crate::source::points::Dtype;

pub(super) fn write(grid: &Grid, _: Option<Dtype>, sink: &mut OutputFile) -> io::Result<()> {
    let state = &grid.state;
    let axes = grid.geometry().axes();
    let names: Vec<_> = axes.iter().map(|axis| axis.name()).chain(grid.names()).map(text_field).collect();
    writeln!(sink, "{}", names.join(","))?;

    let cancel = sink.get_ref().cancel.clone();
    let centres: Vec<_> = axes.iter().map(|axis| axis.centres()).collect();
    let rows = |number: usize, evaluator: &mut _, _: &mut _| {
        let page = state.page(number, state.bands().len(), evaluator, &cancel);
        let mut text = Vec::new();
        for (at, mut cell) in page.cells.into_iter().enumerate() {
            for centres in &centres {
                push_number(&mut text, centres[cell % centres.len()]);
                cell /= centres.len();
            }
            for band in &page.values {
                push_number(&mut text, band[at]);
            }
            end_row(&mut text);
        }
        Ok(text)
    };
    in_order(state.pages(&cancel).map_err(io::Error::other)?, &cancel, rows, |text| sink.write_all(&text))
}

/// Replaces the last comma with a newline.
pub(super) fn end_row(text: &mut Vec<u8>) {
    text.pop();
    text.push(b'\n');
}

/// Appends the shortest digits that give the same `f64`, and a comma. NaN is an empty field.
pub(super) fn push_number(text: &mut Vec<u8>, number: f64) {
    if !number.is_nan() {
        let mut buffer = ryu::Buffer::new();
        let digits = buffer.format(number);
        text.extend(digits.strip_suffix(".0").unwrap_or(digits).as_bytes());
    }
    text.push(b',');
}

/// Appends a value of text, and a comma. A null is an empty field, so text of no length has quotes.
pub(super) fn push_text(text: &mut Vec<u8>, value: Option<&[u8]>) {
    if let Some(value) = value {
        let field = text_field(&String::from_utf8_lossy(value));
        // Readers drop the spaces around a field that has no quotes.
        let is_fragile = field.is_empty() || field.trim_ascii() != field;
        let quote = if is_fragile { "\"" } else { "" };
        for piece in [quote, &field, quote] {
            text.extend_from_slice(piece.as_bytes());
        }
    }
    text.push(b',');
}

/// A name as a field, quoted if it must be. A name that a spreadsheet would run as a formula gets an apostrophe.
pub(super) fn text_field(name: &str) -> String {
    let name = if name.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{name}") } else { name.into() };
    if name.contains([',', '"', '\n', '\r']) { format!("\"{}\"", name.replace('"', "\"\"")) } else { name }
}
