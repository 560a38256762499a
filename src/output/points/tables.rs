//! Kept points as CSV, PLY, NPY and Parquet.

use std::io::{self, Write};

use super::kept::{Picker, Table, value};
use crate::engine::emit::Picked;
use crate::output::csv::{end_row, push_number, text_field};
use crate::output::{OutputFile, npy};
use crate::source::formats::number;
use crate::source::points::Dtype;

pub(super) fn write_csv(table: &Table<'_>, picker: Picker<'_>, sink: &mut OutputFile) -> io::Result<()> {
    writeln!(sink, "{}", table.columns.iter().map(|column| text_field(column.name())).collect::<Vec<_>>().join(","))?;
    let dtypes = table.dtypes();
    let lines = |rows: Picked| {
        let mut text = Vec::new();
        for row in 0..rows.numbers.len() {
            for (column, &dtype) in rows.columns.iter().zip(&dtypes) {
                match dtype {
                    // These have more digits than an `f64`.
                    Dtype::U64 => text.extend(format!("{},", number::<u64>(column, 8 * row)).bytes()),
                    Dtype::I64 => text.extend(format!("{},", number::<i64>(column, 8 * row)).bytes()),
                    _ => push_number(&mut text, value(column, dtype, row)),
                }
            }
            end_row(&mut text);
        }
        Ok(text)
    };
    table.each(picker, lines, |text| sink.write_all(&text))
}

/// Binary and little-endian. PLY has no 64-bit integers, so those become doubles.
pub(super) fn write_ply(table: &Table<'_>, picker: Picker<'_>, sink: &mut OutputFile) -> io::Result<()> {
    use Dtype::*;
    writeln!(sink, "ply\nformat binary_little_endian 1.0")?;
    table.crs.iter().try_for_each(|crs| {
        writeln!(sink, "comment crs {}", crs.to_string().replace(|c: char| !c.is_ascii_graphic(), " "))
    })?;
    writeln!(sink, "element vertex {}", picker.thinned.indexes().len())?;
    for column in &table.columns {
        let names =
            [(U8, "uchar"), (I8, "char"), (U16, "ushort"), (I16, "short"), (U32, "uint"), (I32, "int"), (F32, "float")];
        let kind = names.into_iter().find(|(dtype, _)| *dtype == column.dtype()).map_or("double", |(_, name)| name);
        writeln!(sink, "property {kind} {}", column.name().replace(|c: char| !c.is_ascii_graphic(), "_"))?;
    }
    writeln!(sink, "end_header")?;
    let dtypes = table.dtypes();
    let records = |mut rows: Picked| {
        for (column, &dtype) in rows.columns.iter_mut().zip(&dtypes).filter(|(_, dtype)| matches!(dtype, U64 | I64)) {
            *column = (0..rows.numbers.len()).flat_map(|row| value(column, dtype, row).to_le_bytes()).collect();
        }
        Ok(interleaved(&rows, &dtypes))
    };
    table.each(picker, records, |bytes| sink.write_all(&bytes))
}

/// A structured array, with a field for each column.
pub(super) fn write_npy(table: &Table<'_>, picker: Picker<'_>, sink: &mut OutputFile) -> io::Result<()> {
    let escaped = |c: char| {
        if c.is_ascii_alphanumeric() || " _-".contains(c) { c.to_string() } else { format!("\\U{:08x}", u32::from(c)) }
    };
    let fields = table.columns.iter().map(|column| {
        format!("('{}', {}), ", column.name().chars().map(escaped).collect::<String>(), npy::descriptor(column.dtype()))
    });
    npy::write_header(sink, &format!("[{}]", fields.collect::<String>()), &[picker.thinned.indexes().len()])?;
    let dtypes = table.dtypes();
    table.each(picker, |rows| Ok(interleaved(&rows, &dtypes)), |bytes| sink.write_all(&bytes))
}

#[cfg(feature = "parquet")]
pub(super) fn write_parquet(table: &Table<'_>, picker: Picker<'_>, sink: &mut OutputFile) -> io::Result<()> {
    let columns: Vec<_> = table.columns.iter().map(|column| (column.name(), column.dtype())).collect();
    let mut file = crate::output::parquet::Table::new(sink, &columns, table.crs.as_ref())?;
    table.each(picker, Ok, |rows| file.push(rows))?;
    file.finish()
}

#[cfg(feature = "parquet")]
impl crate::output::parquet::Rows for Picked {
    fn count(&self) -> usize {
        self.numbers.len()
    }

    fn copy(&self, column: usize, rows: std::ops::Range<usize>, out: &mut [u8]) {
        let bytes = &self.columns[column];
        let size = bytes.len() / self.numbers.len();
        out.copy_from_slice(&bytes[rows.start * size..rows.end * size]);
    }
}

fn interleaved(rows: &Picked, dtypes: &[Dtype]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(rows.columns.iter().map(Vec::len).sum());
    for row in 0..rows.numbers.len() {
        rows.columns
            .iter()
            .zip(dtypes)
            .for_each(|(column, dtype)| bytes.extend_from_slice(&column[row * dtype.size()..][..dtype.size()]));
    }
    bytes
}
