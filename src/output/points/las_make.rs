//! LAS 1.4 from another format. Columns fill the fields of the same name, and the rest become extra bytes.

use std::io;
use std::sync::OnceLock;

use super::kept::{Picker, Rows, Table, value};
use super::las::{Outline, Writer, put, put_text, record, stored};
use crate::error::{Error, ErrorKind, Result};
use crate::format::Record;
use crate::naming;
use crate::output::Sink;
use crate::points::{Dtype, Scale};

const USUAL_SCALE: f64 = 0.001;

/// Where a column goes in a record.
#[derive(Clone, Copy)]
enum Slot {
    Coordinate(usize),
    /// A whole number of this many bits, from this bit of the record on.
    Bits(usize, u32),
    ScanAngle,
    Time,
    /// As it is, at this byte.
    Extra(usize),
}

/// Point formats 6 to 8.
#[rustfmt::skip]
const FIELDS: [(&str, Slot); 22] = [
    ("x", Slot::Coordinate(0)), ("y", Slot::Coordinate(1)), ("z", Slot::Coordinate(2)), ("intensity", Slot::Bits(96, 16)),
    ("return_number", Slot::Bits(112, 4)), ("number_of_returns", Slot::Bits(116, 4)), ("synthetic", Slot::Bits(120, 1)),
    ("key_point", Slot::Bits(121, 1)), ("withheld", Slot::Bits(122, 1)), ("overlap", Slot::Bits(123, 1)),
    ("scanner_channel", Slot::Bits(124, 2)), ("scan_direction_flag", Slot::Bits(126, 1)), ("edge_of_flight_line", Slot::Bits(127, 1)),
    ("classification", Slot::Bits(128, 8)), ("user_data", Slot::Bits(136, 8)), ("scan_angle", Slot::ScanAngle),
    ("point_source_id", Slot::Bits(160, 16)), ("gps_time", Slot::Time), ("red", Slot::Bits(240, 16)),
    ("green", Slot::Bits(256, 16)), ("blue", Slot::Bits(272, 16)), ("nir", Slot::Bits(288, 16)),
];

pub(super) fn write(
    table: &Table<'_>,
    picker: Picker<'_>,
    scale: Option<f64>,
    compressed: bool,
    sink: &mut Sink,
) -> io::Result<Vec<String>> {
    let (mut outline, slots) = outline(table);
    let (dtypes, stride, scale) = (table.dtypes(), outline.stride, scale.unwrap_or(USUAL_SCALE));
    let mut notes = Vec::from_iter(table.crs.as_ref().and_then(|crs| outline.state_system(crs)));
    if picker.thinned.report().grid.cell.iter().any(|&cell| cell < 10.0 * scale) {
        notes.push(format!(
            "coordinates were rounded to steps of {scale}, which is coarse beside the cells; --scale makes them finer"
        ));
    }
    // Returns are numbered from 1, so a cloud that says nothing of them has only single ones.
    let (mut blank, returns) = (vec![0; stride], 112..120);
    if !slots.iter().any(|slot| matches!(slot, Slot::Bits(at, _) if returns.contains(at))) {
        blank[returns.start / 8] = 0x11;
    }
    // The offsets are round numbers near the first point, so nothing can be written until that has been read.
    let (scales, mut sink, mut writer) = (OnceLock::new(), Some(sink), None);
    let mut open = |scales: [Scale; 3]| {
        outline.scales = scales;
        let outline = Outline {
            head: std::mem::take(&mut outline.head),
            records: std::mem::take(&mut outline.records),
            ..outline
        };
        Writer::new(outline, compressed, sink.take().expect("it is opened once"))
    };
    table.each(picker, Ok, |rows: Rows| {
        let near = |axis: usize| {
            let column = slots.iter().position(|slot| matches!(slot, Slot::Coordinate(other) if *other == axis));
            let unit = 10f64.powf((scale * 1e8).log10().floor().max(0.0));
            let offset =
                column.map_or(0.0, |column| (value(&rows.columns[column], dtypes[column], 0) / unit).round() * unit);
            Scale { scale, offset: if offset.is_finite() { offset + 0.0 } else { 0.0 } }
        };
        let scales = *scales.get_or_init(|| std::array::from_fn(near));
        let mut records = blank.repeat(rows.numbers.len());
        for (((column, bytes), &slot), &dtype) in table.columns.iter().zip(&rows.columns).zip(&slots).zip(&dtypes) {
            let each = |(row, record)| fill(record, slot, (column.name(), bytes, dtype), row, scales);
            records.chunks_exact_mut(stride).enumerate().try_for_each(each).map_err(io::Error::other)?;
        }
        match &mut writer {
            Some(writer) => writer,
            none => none.insert(open(scales)?),
        }
        .push(&records)
    })?;
    writer.map_or_else(|| open([Scale { scale, offset: 0.0 }; 3]), Ok)?.finish().map(|()| notes)
}

fn outline(table: &Table<'_>) -> (Outline, Vec<Slot>) {
    let mut unused = FIELDS.to_vec();
    let mut claim = |name: &str| {
        unused.iter().position(|(field, _)| naming::plain(field) == naming::plain(name)).map(|at| unused.remove(at).1)
    };
    let fields: Vec<_> = table.columns.iter().map(|column| claim(column.name())).collect();
    let furthest =
        fields.iter().map(|slot| if let Some(Slot::Bits(at, _)) = slot { *at } else { 0 }).max().unwrap_or(0);
    let (format, mut stride) = [(288, 8, 38), (240, 7, 36)]
        .into_iter()
        .find(|&(at, ..)| furthest >= at)
        .map_or((6, 30), |(_, format, size)| (format, size));
    let (mut described, mut slots) = (Vec::new(), Vec::new());
    for (column, field) in table.columns.iter().zip(fields) {
        slots.push(field.unwrap_or(Slot::Extra(stride)));
        if field.is_none() {
            let mut entry = [0; 192];
            entry[2] =
                Record::EXTRA_TYPES.iter().position(|dtype| *dtype == column.dtype()).map_or(0, |at| at as u8 + 1);
            put_text(&mut entry[4..36], column.name());
            described.extend(entry);
            stride += column.dtype().size();
        }
    }
    let mut head = vec![0; 375];
    put(&mut head, 0, *b"LASF");
    put(&mut head, 6, 16u16);
    put(&mut head, 24, [1u8, 4]);
    put_text(&mut head[26..58], "EXTRACTION");
    put(&mut head, 94, 375u16);
    let records = (!described.is_empty()).then(|| record("LASF_Spec", 4, described)).into_iter().collect();
    let outline = Outline { head, format, stride, scales: [Scale::ONE; 3], records, infers_time: true };
    (outline, slots)
}

fn fill(
    record: &mut [u8],
    slot: Slot,
    (name, column, dtype): (&str, &[u8], Dtype),
    row: usize,
    scales: [Scale; 3],
) -> Result<()> {
    let value = value(column, dtype, row);
    let misfit = || {
        Error::new(ErrorKind::Output, format!("a point has {name} = {value}, which that field of LAS cannot hold"))
            .help(format!("--columns 'my_{name}={name}' keeps it as extra bytes"))
    };
    match slot {
        Slot::Coordinate(axis) => put(record, 4 * axis, stored(value, scales[axis], axis)?),
        Slot::Bits(at, bits) if value.fract() == 0.0 && (0.0..f64::from(1 << bits)).contains(&value) => {
            let bytes = ((value as u16) << (at % 8)).to_le_bytes();
            record[at / 8..].iter_mut().zip(bytes).for_each(|(byte, bits)| *byte |= bits);
        }
        Slot::ScanAngle if value.abs() <= 180.0 => put(record, 18, (value / 0.006).round() as i16),
        Slot::Time => put(record, 22, value),
        Slot::Extra(at) => record[at..at + dtype.size()].copy_from_slice(&column[row * dtype.size()..][..dtype.size()]),
        Slot::Bits(..) | Slot::ScanAngle => return Err(misfit()),
    }
    Ok(())
}
