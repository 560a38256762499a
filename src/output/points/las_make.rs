//! LAS 1.4 from another format. The kept points are read twice: first to see which fields and offsets suit them.

use std::io;

use super::kept::{Picker, Table, value};
use super::las::{Outline, Writer, put, put_text, record, round_offset, stored};
use super::las_fields::{Fields, Placed, Slot, Values};
use crate::engine::emit::Picked;
use crate::output::OutputFile;
use crate::source::crs::Crs;
use crate::source::formats::Record;
use crate::source::points::{Dtype, Scale};
use crate::util::error::Result;
use crate::util::naming;

/// A millimetre, and about a centimetre on the ground.
const STEP: f64 = 0.001;
const STEP_IN_DEGREES: f64 = 1e-7;

/// `steps` are those that the user chose for x, y and z. Returns notes that a user should see.
pub(super) fn write(
    table: &Table<'_>,
    picker: Picker<'_>,
    steps: Option<[f64; 3]>,
    compressed: bool,
    sink: &mut OutputFile,
) -> io::Result<Vec<String>> {
    let values = Values::of(table, picker)?;
    let fields = Fields::new(table, &values, picker).map_err(io::Error::other)?;
    let column_of = |axis| fields.columns.iter().position(|placed| placed.slot == Slot::Coordinate(axis));
    let x_and_y = column_of(0).zip(column_of(1)).map(|(x, y)| [values[x], values[y]]);
    let steps = steps.unwrap_or(if may_be_degrees(table, x_and_y) {
        [STEP_IN_DEGREES, STEP_IN_DEGREES, STEP]
    } else {
        [STEP; 3]
    });
    let scales = std::array::from_fn(|axis| Scale {
        scale: steps[axis],
        offset: column_of(axis).map_or(0.0, |column| round_offset(values[column].range, steps[axis])),
    });
    let mut outline = outline(table, &fields, scales);
    let mut notes = fields.notes.clone();
    notes.extend(table.crs.as_ref().and_then(|crs| outline.state_system(crs)));
    notes.extend(note_on_coarse_steps(picker, steps));

    // Returns are numbered from 1, so a cloud that says nothing of them has only single ones.
    let mut blank = vec![0; fields.stride];
    if !fields.columns.iter().any(|placed| matches!(placed.slot, Slot::Bits(112..120, _))) {
        blank[14] = 0x11;
    }
    let dtypes = table.dtypes();
    let records = |rows: Picked| {
        let mut records = blank.repeat(rows.numbers.len());
        for ((column, placed), &dtype) in rows.columns.iter().zip(&fields.columns).zip(&dtypes) {
            for (record, bytes) in records.chunks_exact_mut(fields.stride).zip(column.chunks_exact(dtype.size())) {
                fill(record, placed, bytes, dtype, scales)?;
            }
        }
        Ok(records)
    };
    let mut writer = Writer::new(outline, compressed, sink)?;
    table.each(picker, records, |records| writer.push(&records))?;
    writer.finish().map(|()| notes)
}

/// With no CRS, the name that the input gave to x must tell, or else the values of x and y.
///
/// A small scan in metres may be mistaken, and is then only stored more finely.
fn may_be_degrees(table: &Table<'_>, x_and_y: Option<[Values; 2]>) -> bool {
    let is_within = |values: Values, low: f64, high: f64| values.range[0] >= low && values.range[1] <= high;
    let looks_so = x_and_y.is_some_and(|[x, y]| {
        let is_on_earth = (is_within(x, -180.0, 180.0) || is_within(x, 0.0, 360.0)) && is_within(y, -90.0, 90.0);
        is_on_earth && !(x.have_three_places && y.have_three_places)
    });
    let x = table.columns.iter().filter(|column| column.name() == "x");
    let mut own_names = x.flat_map(|column| &column.aliases).map(|alias| naming::plain(alias));
    let is_named_so = own_names.any(|name| ["longitude", "lon", "long", "lng"].contains(&name.as_str()));
    table.crs.as_ref().map_or(is_named_so || looks_so, Crs::is_geographic)
}

fn note_on_coarse_steps(picker: Picker<'_>, steps: [f64; 3]) -> Option<String> {
    let grid = &picker.thinned.report().grid;
    let step_along = |name: &String| Some(steps[["x", "y", "z"].iter().position(|axis| axis == name)?]);
    let step = grid
        .axes
        .iter()
        .zip(&grid.cell)
        .find_map(|(name, &cell)| step_along(name).filter(|step| cell < 10.0 * step))?;
    Some(format!(
        "coordinates were rounded to steps of {step}, which is coarse beside the cells; --scale makes them finer"
    ))
}

fn outline(table: &Table<'_>, fields: &Fields, scales: [Scale; 3]) -> Outline {
    let mut descriptions = Vec::new();
    for (column, placed) in table.columns.iter().zip(&fields.columns) {
        let Some(name) = &placed.extra_name else { continue };
        let mut entry = [0; 192];
        entry[2] = Record::EXTRA_TYPES.iter().position(|dtype| *dtype == column.dtype()).map_or(0, |at| at as u8 + 1);
        put_text(&mut entry[4..36], name);
        descriptions.extend(entry);
    }
    let mut head = vec![0; 375];
    put(&mut head, 0, *b"LASF");
    put(&mut head, 6, 16u16);
    put(&mut head, 24, [1u8, 4]);
    put_text(&mut head[26..58], "EXTRACTION");
    put(&mut head, 94, 375u16);
    let records = (!descriptions.is_empty()).then(|| record("LASF_Spec", 4, descriptions)).into_iter().collect();
    Outline { head, format: fields.format, stride: fields.stride, scales, records, infers_time: true }
}

/// Puts one value in a record. `bytes` are the value as its column stores it.
fn fill(record: &mut [u8], placed: &Placed, bytes: &[u8], dtype: Dtype, scales: [Scale; 3]) -> Result<()> {
    let value = placed.factor * value(bytes, dtype, 0);
    match placed.slot {
        Slot::Coordinate(axis) => put(record, 4 * axis, stored(value, scales[axis], axis)?),
        Slot::Bits(at, _) => {
            let bits = ((value as u16) << (at % 8)).to_le_bytes();
            record[at / 8..].iter_mut().zip(bits).for_each(|(byte, bits)| *byte |= bits);
        }
        Slot::ScanAngle => put(record, 18, (value / 0.006).round() as i16),
        Slot::Time => put(record, 22, value),
        Slot::Extra(at) => record[at..at + bytes.len()].copy_from_slice(bytes),
    }
    Ok(())
}
