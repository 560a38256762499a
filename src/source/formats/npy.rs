//! NumPy's array files: a row for each point, in either memory order, or a structured array.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{ArrayViewD, IxDyn, ShapeBuilder};
use serde::Deserialize;
use serde_json::Value;

use super::input::{Span, cut_off, damaged, number};
use super::records::{Flat, Kind, Planes, READ_BYTES, Record, Slice};
use super::{Header, Input, Opened, ReadOptions, Reader, check_columns, names};
use crate::source::points::{Decode, Dtype, Parts, Size};
use crate::util::error::{Error, Result};
use crate::util::text;

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
const LONGEST_HEADER: usize = 1 << 20;
/// An array with at most `FEW_ROWS` rows and more than `MANY_COLUMNS` columns is taken to have a row for each column.
const FEW_ROWS: u64 = 16;
const MANY_COLUMNS: u64 = 64;

#[derive(Deserialize)]
struct Description {
    descr: Value,
    fortran_order: bool,
    shape: Vec<u64>,
}

impl Description {
    /// Where the header lies, from the first 12 bytes of a file.
    fn place(head: &[u8]) -> Result<Range<usize>> {
        let (at, length) = match head[6] {
            1 => (10, number::<u16>(head, 8).into()),
            2 | 3 => (12, number::<u32>(head, 8) as usize),
            version => return Err(Error::input(format!("it is NPY {version}")).help("gridfold reads NPY 1 to 3")),
        };
        if length > LONGEST_HEADER {
            return Err(damaged(format!("its header claims to be {length} bytes long")));
        }
        Ok(at..at + length)
    }

    fn parse(header: &[u8]) -> Result<Self> {
        let json = as_json(&text::decode(header));
        serde_json::from_str(&json).map_err(|cause| damaged(format!("its header is not understood: {cause}")))
    }
}

pub(crate) fn is_npy(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

/// The numbers of a whole file, with the last axis fastest, and their shape.
pub(crate) fn read_npy_array(bytes: &[u8]) -> Result<(Vec<f64>, Vec<usize>)> {
    let too_short = || damaged("it ends too soon");
    let header = Description::place(bytes.get(..12).ok_or_else(too_short)?)?;
    let Description { descr, fortran_order, shape } =
        Description::parse(bytes.get(header.clone()).ok_or_else(too_short)?)?;
    let code = descr.as_str().ok_or_else(|| not_numbers("its values are records, which"))?;
    let (size, how) = scalar(code)?;
    let (dtype, kind) = how.ok_or_else(|| not_numbers(&format!("its values, of type `{code:.20}`,")))?;
    let count = product(&shape) as usize;
    let stored = bytes[header.end..].get(..count.saturating_mul(size)).ok_or_else(too_short)?;

    let mut values = vec![0.0; count];
    let out = bytemuck::cast_slice_mut(&mut values);
    Slice { at: 0, kind }.extract(stored, size, dtype, &mut out[..count * dtype.size()]);
    Decode::PLAIN.widen_in_place(dtype, out);
    let shape = Vec::from_iter(shape.into_iter().map(|length| length as usize));
    if fortran_order {
        let array =
            ArrayViewD::from_shape(IxDyn(&shape).f(), &values).map_err(|_| damaged("its shape makes no sense"))?;
        values = array.iter().copied().collect();
    }
    Ok((values, shape))
}

pub(super) fn open(input: Input, _: &ReadOptions) -> Result<Opened> {
    let file = input.open()?;
    let header = Description::place(&file.load(0, 12)?)?;
    let Description { descr, fortran_order, shape } =
        Description::parse(&file.load(header.start as u64, header.len())?)?;
    let start = header.end as u64;
    let mut record = Record::default();

    let Value::String(code) = &descr else {
        add_fields(&mut record, "", &descr)?;
        if record.fields.is_empty() {
            return Err(not_numbers("its fields"));
        }
        let stride = record.stride;
        for (field, slice) in record.fields.iter_mut().zip(&mut record.slices) {
            (field.dtype, slice.kind) = whole_unless_nat(&file.part(start, file.end), stride, (field.dtype, *slice))?;
        }
        return Flat::open("NPY, structured".into(), input, start, product(&shape), record, true);
    };
    let (dtype, kind) = scalar(code)?.1.ok_or_else(|| not_numbers(&format!("its values, of type `{code:.20}`,")))?;
    let (dtype, kind) = whole_unless_nat(&file.part(start, file.end), dtype.size(), (dtype, Slice { at: 0, kind }))?;
    let (points, columns, by_column, note) = match *shape.as_slice() {
        [] => return Err(Error::input("it holds a single number").help("save an array with a row for each point")),
        [points] => (points, 1, false, None),
        [rows @ 1..=FEW_ROWS, columns] if columns > MANY_COLUMNS => {
            (columns, rows, !fortran_order, Some(format!("has {rows} long rows, which were taken as its columns")))
        }
        [ref rest @ .., columns] => {
            let odd = product(rest) > 1 && product(rest) < columns || columns > MANY_COLUMNS;
            let note = odd.then(|| format!("was read as points of {columns} columns each"));
            (product(rest), columns, fortran_order, note)
        }
    };
    check_columns(columns as usize)?;
    if columns == 0 {
        return Err(Error::input("its rows are empty").help("save an array with a row for each point"));
    }
    for at in 0..columns as usize {
        record.push(names::unnamed(at), dtype, kind)?;
    }
    let (mut header, reader) = match by_column {
        true => ByColumn::open(input, start, points, record)?,
        false => Flat::open("NPY".into(), input, start, points, record, true)?,
    };
    header.notes.extend(note);
    Ok((header, reader))
}

/// The type to read a field as. Times stay integers, with all their digits, unless one is NaT. Only a read can tell.
fn whole_unless_nat(records: &Span, stride: usize, (dtype, slice): (Dtype, Slice)) -> Result<(Dtype, Kind)> {
    let Kind::Time { big_endian } = slice.kind else { return Ok((dtype, slice.kind)) };
    let nat = if big_endian { i64::MIN.to_be_bytes() } else { i64::MIN.to_le_bytes() };
    let step = READ_BYTES.next_multiple_of(stride);
    for at in (records.at..records.end).step_by(step) {
        let bytes = records.load(at, step.min((records.end - at) as usize))?;
        if bytes.chunks_exact(stride).any(|record| record[slice.at..].starts_with(&nat)) {
            return Ok((dtype, slice.kind));
        }
    }
    Ok((Dtype::I64, if big_endian { Kind::Swapped } else { Kind::Whole }))
}

fn product(shape: &[u64]) -> u64 {
    shape.iter().copied().fold(1, u64::saturating_mul)
}

fn not_numbers(what: &str) -> Error {
    Error::input(format!("{what} are not real numbers")).help("convert the array with `astype(float)` before saving it")
}

/// Reads the rest of an escape sequence, after its backslash, and returns the character that it stands for.
fn unescaped(letters: &mut std::str::Chars<'_>) -> Option<char> {
    let digits = match letters.next()? {
        'x' => 2,
        'u' => 4,
        'U' => 8,
        'n' => return Some('\n'),
        'r' => return Some('\r'),
        't' => return Some('\t'),
        other => return Some(other),
    };
    char::from_u32(u32::from_str_radix(&letters.take(digits).collect::<String>(), 16).ok()?)
}

/// Rewrites the header as JSON. It is a Python literal, which differs from JSON only in spelling.
fn as_json(python: &str) -> String {
    let mut json = String::new();
    let mut letters = python.chars();
    while let Some(letter) = letters.next() {
        match letter {
            '\'' | '"' => {
                let mut text = String::new();
                while let Some(next) = letters.next().filter(|&next| next != letter) {
                    text.extend(if next == '\\' { unescaped(&mut letters) } else { Some(next) });
                }
                json += &Value::String(text).to_string();
            }
            ')' | ']' | '}' => {
                json.truncate(json.trim_end_matches([' ', ',']).len());
                json.push(if letter == '}' { '}' } else { ']' });
            }
            '(' => json.push('['),
            // Python 2 marks long integers.
            'L' => {}
            _ => json.push(letter.to_ascii_lowercase()),
        }
    }
    json
}

/// The bytes that a type such as `<f4` takes, and how to read it if it is a number.
fn scalar(code: &str) -> Result<(usize, Option<(Dtype, Kind)>)> {
    let big_endian = code.starts_with('>');
    let bare = code.trim_start_matches(['<', '>', '|', '=']);
    if bare.starts_with('O') {
        return Err(not_numbers("its values are Python objects, which"));
    }
    let parsed = bare
        .split_at_checked(1)
        .and_then(|(letter, size)| Some((letter, size.split('[').next()?.parse::<u32>().ok()?)));
    let (letter, size) = parsed.ok_or_else(|| damaged(format!("its header has the type `{code:.20}`")))?;
    let size = size as usize;
    let kind = if big_endian { Kind::Swapped } else { Kind::Whole };
    Ok(match (letter, size) {
        ("f", 2) => (size, Some((Dtype::F32, Kind::Half { big_endian }))),
        ("b", 1) => (size, Some((Dtype::U8, kind))),
        ("M" | "m", 8) => (size, Some((Dtype::F64, Kind::Time { big_endian }))),
        ("f" | "i" | "u", _) => (size, format!("{letter}{}", 8 * size).parse().ok().map(|dtype| (dtype, kind))),
        ("U", _) => (4 * size, None),
        _ => (size, None),
    })
}

/// Each field is `[name, type]` or `[name, type, shape]`, and a type may itself be a list of fields.
fn add_fields(record: &mut Record, prefix: &str, fields: &Value) -> Result<()> {
    let unclear = || damaged("its header's list of fields is not understood");
    for field in fields.as_array().ok_or_else(unclear)? {
        // A field with a title is named by both.
        let name = format!("{prefix}{}", field[0].as_str().or(field[0][1].as_str()).ok_or_else(unclear)?);
        let shape = Option::<Vec<u64>>::deserialize(&field[2]).map_err(|_| unclear())?;
        let count = product(&shape.unwrap_or_default()) as usize;
        match field[1].as_str().map(scalar).transpose()? {
            Some((_, Some((dtype, kind)))) => record.push_array(&name, count, dtype, kind)?,
            Some((size, None)) => record.pad(size.saturating_mul(count))?,
            None if count == 1 => add_fields(record, &format!("{name}_"), &field[1])?,
            None => {
                let mut inner = Record::default();
                add_fields(&mut inner, "", &field[1])?;
                record.pad(inner.stride.saturating_mul(count))?;
            }
        }
    }
    Ok(())
}

/// An array whose columns lie one after another.
struct ByColumn {
    input: Input,
    start: u64,
    points: u64,
    /// The bytes of one value.
    size: usize,
    /// Where each column would be in a row.
    slices: Vec<Slice>,
}

impl ByColumn {
    fn open(input: Input, start: u64, points: u64, record: Record) -> Result<Opened> {
        let Record { fields, slices, stride } = record;
        let size = stride / fields.len();
        let in_last_column = (input.length - start).saturating_sub(points.saturating_mul((stride - size) as u64));
        if in_last_column / (size as u64) < points {
            return Err(cut_off(points, in_last_column / size as u64));
        }
        let header = Header::new("NPY, by column", fields, Size::Exactly(points));
        Ok((header, Box::new(Self { input, start, points, size, slices })))
    }
}

impl Reader for ByColumn {
    fn parts(&self, fields: Vec<usize>, part_points: usize) -> Result<Parts<'_>> {
        let plane = |&field: &usize| {
            let slice = self.slices[field];
            (self.start + slice.at as u64 * self.points, self.size, Slice { at: 0, ..slice })
        };
        let planes: Arc<[_]> = fields.iter().map(plane).collect();
        let file = self.input.open()?;
        Ok(Planes::split_into_parts(planes, move |at, out: &mut [u8]| file.fill(at, out), self.points, part_points))
    }
}
