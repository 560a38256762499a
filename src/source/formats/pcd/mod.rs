//! PCL's point cloud data: text, binary records, or columns in one compressed block. The viewpoint is not applied.

mod lzf;

use std::sync::Arc;

use super::input::{cut_off, damaged, number};
use super::preamble::Preamble;
use super::records::{Flat, Kind, Planes, Record, Slice};
use super::text::{Declared, Token};
use super::{Field, Header, Input, Opened, ReadOptions, Reader, check_columns};
use crate::source::points::{Dtype, Parts, Size};
use crate::util::error::Result;
use crate::util::human;

/// The name of a field that is only padding.
const PADDING: &str = "_";

struct PcdField {
    name: String,
    dtype: Dtype,
    count: usize,
}

pub(super) fn begins(head: &[u8]) -> bool {
    let has = |start: &[u8]| {
        let mut lines = head.split(|byte| matches!(byte, b'\n' | b'\r')).map(<[u8]>::trim_ascii_start);
        lines.any(|line| line.get(..start.len()).is_some_and(|line| line.eq_ignore_ascii_case(start)))
    };
    head.starts_with(b"# .PCD") || (has(b"FIELDS") || has(b"COLUMNS")) && (has(b"DATA ascii") || has(b"DATA binary"))
}

pub(super) fn open(input: Input, options: &ReadOptions) -> Result<Opened> {
    let mut preamble = Preamble::new(&input.open()?);
    let (mut fields, points, encoding) = read_header(&mut preamble)?;
    match encoding.as_str() {
        "ascii" => {
            // Most writers leave padding out of the rows, and the rest write it as numbers.
            let padding =
                |field: &PcdField| if field.name == PADDING { Token::Padding } else { Token::Number(field.dtype) };
            let tokens = fields.iter().flat_map(|field| vec![padding(field); field.count]).collect();
            fields.retain(|field| field.name != PADDING);
            let declared = Declared { tokens, rows_before: 0, points, is_last: true };
            declared.open("PCD, ASCII", input, &preamble, record(&fields)?.0, options)
        }
        // PCL pads the file to a whole page, so bytes after the points mean nothing.
        "binary" => Flat::open("PCD, binary".into(), input, preamble.end, points, record(&fields)?.0, false),
        "binary_compressed" => Compressed::open(input, preamble.end, points, fields),
        other => Err(preamble.fault(format!("has the encoding `{other:.40}`, which PCD lacks"))),
    }
}

/// Headers from before version 0.7 may lack any line but `FIELDS`, a count and `DATA`.
fn read_header(preamble: &mut Preamble) -> Result<(Vec<PcdField>, u64, String)> {
    let mut names = Vec::new();
    let mut types = Vec::new();
    let mut sizes = Vec::<u8>::new();
    let mut counts = Vec::<u16>::new();
    let mut width = None::<u64>;
    let mut height = 1u64;
    let mut points = None::<u64>;
    let encoding = loop {
        let line = preamble.line("DATA")?;
        let mut words = line.split_whitespace();
        match words.next().unwrap_or_default().to_ascii_uppercase().as_str() {
            "FIELDS" | "COLUMNS" => names = words.map(String::from).collect(),
            "TYPE" => types = words.map(str::to_ascii_lowercase).collect(),
            "SIZE" => sizes = words.map(|word| preamble.count::<u8>(word)).collect::<Result<_>>()?,
            "COUNT" => counts = words.map(|word| preamble.count::<u16>(word)).collect::<Result<_>>()?,
            "WIDTH" => width = Some(preamble.count(words.next().unwrap_or_default())?),
            "HEIGHT" => height = preamble.count(words.next().unwrap_or_default())?,
            "POINTS" => points = Some(preamble.count(words.next().unwrap_or_default())?),
            "DATA" => break words.next().unwrap_or_default().to_ascii_lowercase(),
            word if ["", "VERSION", "VIEWPOINT"].contains(&word) || word.starts_with('#') => {}
            _ => return Err(preamble.fault(format!("is `{:.60}`, which is not PCD", line.escape_debug().to_string()))),
        }
    };
    for (line, given) in [("TYPE", types.len()), ("SIZE", sizes.len()), ("COUNT", counts.len())] {
        if given != 0 && given != names.len() {
            return Err(damaged(format!("its header has {} FIELDS, but {given} of {line}", names.len())));
        }
    }
    let field = |(at, name): (usize, String)| {
        let kind = types.get(at).map_or("f", String::as_str);
        let size = sizes.get(at).copied().unwrap_or(4);
        let dtype = format!("{kind}{}", 8 * u32::from(size)).parse();
        let dtype = dtype.map_err(|_| damaged(format!("its field `{name}` has TYPE {kind} and SIZE {size}")))?;
        Ok(PcdField { name, dtype, count: counts.get(at).map_or(1, |&count| count.into()) })
    };
    let fields = names.into_iter().enumerate().map(field).collect::<Result<Vec<_>>>()?;
    check_columns(fields.iter().map(|field| field.count).sum())?;
    if fields.iter().all(|field| field.name == PADDING || field.count == 0) {
        return Err(damaged("its header names no FIELDS"));
    }
    match (points, width.map(|width| width.saturating_mul(height))) {
        (Some(points), Some(area)) if area != points && area != 0 => {
            Err(damaged(format!("its header has {points} POINTS, but its WIDTH and HEIGHT make {area}")))
        }
        (Some(points), _) | (None, Some(points)) => Ok((fields, points, encoding)),
        (None, None) => Err(damaged("its header has neither POINTS nor WIDTH")),
    }
}

/// The record of these fields. With it comes, for each column, the offset and size of the field that holds the column.
fn record(fields: &[PcdField]) -> Result<(Record, Vec<(usize, usize)>)> {
    let mut record = Record::default();
    let mut homes = Vec::new();
    for PcdField { name, dtype, count } in fields {
        let start = record.stride;
        let size = dtype.size() * count;
        match name.as_str() {
            PADDING => record.stride += size,
            // A colour is four bytes, whatever type they are declared as.
            "rgb" | "rgba" if size == 4 && *count == 1 => {
                record.push(name.clone(), *dtype, Kind::Whole)?;
                for (channel, at) in [("red", 2), ("green", 1), ("blue", 0), ("alpha", 3)].into_iter().take(name.len())
                {
                    record.fields.push(Field::new(channel, Dtype::U8));
                    record.slices.push(Slice { at: start + at, kind: Kind::Whole });
                }
            }
            _ => record.push_array(name, *count, *dtype, Kind::Whole)?,
        }
        homes.resize(record.fields.len(), (start, size));
    }
    Ok((record, homes))
}

/// Each field's values for all the points, one field after another, in one LZF block.
struct Compressed {
    input: Input,
    start: u64,
    packed_bytes: u64,
    points: u64,
    record: Record,
    homes: Vec<(usize, usize)>,
}

impl Compressed {
    fn open(input: Input, start: u64, points: u64, mut fields: Vec<PcdField>) -> Result<Opened> {
        let sizes = if points == 0 { vec![0; 8] } else { input.open()?.load(start, 8)? };
        let [packed_bytes, bytes] = [0, 4].map(|at| u64::from(number::<u32>(&sizes, at)));
        let needed = |fields: &[PcdField]| Ok(points.saturating_mul(record(fields)?.0.stride as u64));
        // PCL leaves padding out of the block, but not always out of the header.
        if needed(&fields)? != bytes {
            fields.retain(|field| field.name != PADDING);
        }
        let needed: Result<u64> = needed(&fields);
        if needed? != bytes || bytes > packed_bytes * lzf::BEST_RATIO {
            let [points, packed, bytes] = [points, packed_bytes, bytes].map(human::count);
            return Err(damaged(format!("its block of {packed} bytes, {bytes} unpacked, is not {points} points")));
        }
        if points > 0 && packed_bytes > input.length - start - 8 {
            return Err(cut_off(points, 0));
        }
        let (record, homes) = record(&fields)?;
        let header = Header::new("PCD, compressed", record.fields.clone(), Size::Exactly(points));
        let notes = (bytes > 1 << 30).then(|| format!("is one block, which takes {} to unpack", human::bytes(bytes)));
        let reader = Self { input, start: start + 8, packed_bytes, points, record, homes };
        Ok((Header { nanoseconds: 30.0, notes: notes.into_iter().collect(), ..header }, Box::new(reader)))
    }
}

impl Reader for Compressed {
    fn parts(&self, fields: Vec<usize>, part_points: usize) -> Result<Parts<'_>> {
        let plane = |&field: &usize| {
            let (start, size) = self.homes[field];
            let slice = self.record.slices[field];
            (start as u64 * self.points, size, Slice { at: slice.at - start, ..slice })
        };
        let planes: Arc<[_]> = fields.iter().map(plane).collect();
        // Fields after the last that is wanted need not be unpacked.
        let needed = planes.iter().map(|&(start, size, _)| start + size as u64 * self.points).max().unwrap_or(0);
        let packed = self.input.open()?.part(self.start, self.start + self.packed_bytes);
        let block = Arc::new(lzf::unpack(packed, needed as usize)?);
        let get = move |at: u64, out: &mut [u8]| {
            out.copy_from_slice(&block[at as usize..][..out.len()]);
            Ok(())
        };
        Ok(Planes::split_into_parts(planes, get, self.points, part_points))
    }
}
