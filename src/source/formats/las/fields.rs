//! The columns of each point format, and of a file's extra bytes.

use std::collections::HashSet;

use super::PointFormat;
use super::header::{LasHeader, RECORD_SIZES, Record, text};
use crate::source::formats::Field;
use crate::source::formats::input::{damaged, number};
use crate::source::formats::records::{Kind, Slice};
use crate::source::points::Dtype::{self, F32, F64, I16, I32, U8, U16};
use crate::source::points::{Column, Decode, Scale};
use crate::util::error::Result;

type Place = (usize, Kind);

const fn bits(shift: u8, width: u8) -> Kind {
    Kind::Bits { shift, mask: (1 << width) - 1 }
}

/// A column's name and type, and its place in formats 0 to 5 and in formats 6 to 10.
#[rustfmt::skip]
const COMMON: [(&str, Dtype, [Place; 2]); 17] = [
    ("x",                   I32, [(0, Kind::Whole),       (0, Kind::Whole)]),
    ("y",                   I32, [(4, Kind::Whole),       (4, Kind::Whole)]),
    ("z",                   I32, [(8, Kind::Whole),       (8, Kind::Whole)]),
    ("intensity",           U16, [(12, Kind::Whole),      (12, Kind::Whole)]),
    ("return_number",       U8,  [(14, bits(0, 3)),       (14, bits(0, 4))]),
    ("number_of_returns",   U8,  [(14, bits(3, 3)),       (14, bits(4, 4))]),
    ("classification",      U8,  [(15, bits(0, 5)),       (16, Kind::Whole)]),
    ("scan_angle",          I16, [(16, Kind::SignedByte), (18, Kind::Whole)]),
    ("user_data",           U8,  [(17, Kind::Whole),      (17, Kind::Whole)]),
    ("point_source_id",     U16, [(18, Kind::Whole),      (20, Kind::Whole)]),
    ("synthetic",           U8,  [(15, bits(5, 1)),       (15, bits(0, 1))]),
    ("key_point",           U8,  [(15, bits(6, 1)),       (15, bits(1, 1))]),
    ("withheld",            U8,  [(15, bits(7, 1)),       (15, bits(2, 1))]),
    // The old formats mark overlap with class 12, and have one channel.
    ("overlap",             U8,  [(15, Kind::Equals { mask: 31, value: 12 }), (15, bits(3, 1))]),
    ("scanner_channel",     U8,  [(15, bits(0, 0)),       (15, bits(4, 2))]),
    ("scan_direction_flag", U8,  [(14, bits(6, 1)),       (15, bits(6, 1))]),
    ("edge_of_flight_line", U8,  [(14, bits(7, 1)),       (15, bits(7, 1))]),
];

const SCAN_ANGLE: usize = 7;
/// In formats 6 to 10.
pub(super) const SCAN_ANGLE_SCALE: Scale = Scale { scale: 0.006, offset: 0.0 };
/// The most undeclared extra bytes that become columns. Padding can be long, and nobody wants it as columns.
const MOST_UNDECLARED: usize = 64;

pub(super) fn of(header: &LasHeader) -> Result<Vec<(Field, Slice)>> {
    let standard = standard(header.format).into_iter().map(|(name, dtype, slice)| (Field::new(name, dtype), slice));
    let mut fields: Vec<_> = standard.collect();
    for (axis, (field, _)) in fields[..3].iter_mut().enumerate() {
        let [low, high] = header.ranges[axis].map(|end| as_decimal(end, header.scales[axis]));
        field.scale = Some(header.scales[axis]);
        field.range = (low <= high && (high - low).is_finite()).then_some([low, high]);
    }
    fields[SCAN_ANGLE].0.scale = (header.format >= 6).then_some(SCAN_ANGLE_SCALE);
    fields.extend(extra_bytes(header)?);
    Ok(fields)
}

/// Snaps a header's bound to the file's scale. Writers work out bounds in floats, and get 43.300000000000004 for a
/// point that is at 43.3.
fn as_decimal(stated: f64, scale: Scale) -> f64 {
    let steps = ((stated - scale.offset) / scale.scale).round();
    let value = Decode::new(&Column::new("", I32), I32, scale).value(steps as i32);
    if (value - stated).abs() <= 1e-4 * scale.scale.abs() { value } else { stated }
}

/// The fields that every file of this point format has. They come before any extra ones.
pub(super) fn standard(format: u8) -> Vec<(&'static str, Dtype, Slice)> {
    let common = COMMON.iter().map(|&(name, dtype, places)| {
        let (at, kind) = places[usize::from(format >= 6)];
        (name, dtype, Slice { at, kind })
    });
    let point_format = PointFormat::new(format);
    let optional = [
        ("gps_time", F64, point_format.time(), 0),
        ("red", U16, point_format.colour(), 0),
        ("green", U16, point_format.colour(), 2),
        ("blue", U16, point_format.colour(), 4),
        ("nir", U16, point_format.infrared(), 0),
    ];
    let present = optional.into_iter().filter_map(|(name, dtype, bytes, within)| {
        Some((name, dtype, Slice { at: bytes?.start + within, kind: Kind::Whole }))
    });
    common.chain(present).collect()
}

/// The descriptions of the extra fields. Some writers add a record for each field, and others add a whole new list
/// without removing the old one. So the records are joined, back from the last, until a name comes round again.
fn descriptions(header: &LasHeader) -> Vec<&[u8; 192]> {
    let mut entries = Vec::new();
    let mut names = HashSet::new();
    for record in header.records_of("LASF_Spec", 4).map(|record| record.as_chunks::<192>().0) {
        if record.iter().any(|entry| names.contains(&text(&entry[4..36]))) {
            break;
        }
        names.extend(record.iter().map(|entry| text(&entry[4..36])));
        entries.extend(record.iter().rev());
    }
    entries.reverse();
    entries
}

/// A field of extra bytes that the header describes.
pub(super) struct Described<'a> {
    pub entry: &'a [u8; 192],
    /// Where the field begins in a record.
    pub at: usize,
    pub dtype: Dtype,
    pub count: usize,
}

pub(super) fn described(header: &LasHeader) -> Vec<Described<'_>> {
    let mut at = RECORD_SIZES[usize::from(header.format)];
    let mut all = Vec::new();
    for entry in descriptions(header) {
        let (dtype, count) = match usize::from(entry[2]) {
            // With type 0, the options are a count of bytes.
            0 => (U8, usize::from(entry[3])),
            code @ 1..=30 => (Record::EXTRA_TYPES[(code - 1) % 10], code.div_ceil(10)),
            _ => break,
        };
        // Tools that drop the extra bytes often leave their description behind.
        if at + count * dtype.size() > header.stride {
            break;
        }
        all.push(Described { entry, at, dtype, count });
        at += count * dtype.size();
    }
    all
}

/// The extra columns. An array gives `name_0`, `name_1` and so on. Bytes that nothing declares are `extra_0`, `extra_1`
/// and so on.
fn extra_bytes(header: &LasHeader) -> Result<Vec<(Field, Slice)>> {
    let first = RECORD_SIZES[usize::from(header.format)];
    let mut fields = Vec::new();
    let mut at = first;
    for Described { entry, dtype, count, .. } in described(header) {
        let name = text(&entry[4..36]);
        let options = if entry[2] == 0 { 0 } else { entry[3] };
        for element in 0..count {
            let name = match (name.is_empty(), count) {
                (true, _) => format!("extra_{}", at - first),
                (false, 1) => name.clone(),
                (false, _) => format!("{name}_{element}"),
            };
            let stated = |bit: u8, place: usize| {
                (options >> bit & 1 == 1).then(|| number::<[u8; 8]>(entry, place + 8 * element))
            };
            let scale = stated(3, 112).map(f64::from_le_bytes);
            let offset = stated(4, 136).map(f64::from_le_bytes);
            let scale =
                Scale { scale: scale.filter(|&scale| scale != 0.0).unwrap_or(1.0), offset: offset.unwrap_or(0.0) };
            if !(scale.scale.is_finite() && scale.offset.is_finite()) {
                return Err(damaged(format!(
                    "the extra bytes `{name}` have a scale or an offset that is not a number"
                )));
            }
            let scale = (scale != Scale::ONE).then_some(scale);
            fields.push(extra(name, dtype, at, scale, stated(0, 40)));
            at += dtype.size();
        }
    }
    let undeclared = (at..header.stride).take(MOST_UNDECLARED);
    fields.extend(undeclared.map(|at| extra(format!("extra_{}", at - first), U8, at, None, None)));
    Ok(fields)
}

/// Narrows a nodata value. A description holds it as a 64-bit integer or float; the result's first bytes hold it as a
/// record does.
pub(super) fn narrowed(mut nodata: [u8; 8], dtype: Dtype) -> [u8; 8] {
    if dtype == F32 {
        let single = f64::from_le_bytes(nodata) as f32;
        nodata[..4].copy_from_slice(&single.to_le_bytes());
    }
    nodata
}

fn extra(name: String, dtype: Dtype, at: usize, scale: Option<Scale>, nodata: Option<[u8; 8]>) -> (Field, Slice) {
    let Some(missing) = nodata.map(|nodata| narrowed(nodata, dtype)) else {
        return (Field { scale, ..Field::new(name, dtype) }, Slice { at, kind: Kind::Whole });
    };
    let decode = scale.map_or(Decode::PLAIN, |scale| Decode::new(&Column::new("", dtype), dtype, scale));
    (Field::new(name, F64), Slice { at, kind: Kind::Optional { dtype, decode, missing } })
}
