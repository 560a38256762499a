//! A LAS file as it is stored, for a writer that keeps its records and its header.

use std::ops::Range;
use std::path::Path;

pub(crate) use super::header::Record;
use super::header::{LasHeader, text};
use super::{PointFormat, fields};
use crate::source::crs::Crs;
use crate::source::formats::records::{Kind, Slice};
use crate::source::formats::{Input, InputFile, number};
use crate::source::points::{Dtype, Scale};
use crate::util::error::Result;

pub(crate) struct StoredLas<'a> {
    pub file: InputFile<'a>,
    pub path: &'a Path,
    /// The header's bytes.
    pub head: Vec<u8>,
    pub format: PointFormat,
    pub stride: usize,
    pub scales: [Scale; 3],
    /// As the header states them.
    pub ranges: [[f64; 2]; 3],
    pub records: Vec<Record>,
    /// The users and ids of the records that were too large to keep.
    pub passed_over: Vec<(String, u16)>,
    pub crs: Option<Crs>,
    /// What was taken from standard GPS time, in millions of seconds. `None` for seconds of the week.
    pub time_offset: Option<u16>,
    pub extra_bytes: Vec<ExtraBytes>,
    pub points: u64,
}

/// One field of extra bytes, or all those at the end of a record that nothing describes.
#[derive(Clone)]
pub(crate) struct ExtraBytes {
    /// No two of a file have the same.
    pub name: String,
    pub description: Option<[u8; 192]>,
    /// Where it is in a record.
    pub bytes: Range<usize>,
}

/// Where one standard column is in a record.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct RecordField {
    pub name: &'static str,
    pub dtype: Dtype,
    pub at: usize,
    /// How many of the value's low bytes are stored, and how far to the left they are shifted.
    pub bytes: usize,
    pub shift: u8,
}

impl<'a> StoredLas<'a> {
    /// The columns that a record can be put together from. `None` if it has extra bytes or a waveform packet.
    pub(crate) fn fields(&self) -> Option<Vec<RecordField>> {
        let stored = |(name, dtype, Slice { at, kind }): (_, Dtype, _)| {
            let (bytes, shift) = match kind {
                Kind::Whole => (dtype.size(), 0),
                Kind::SignedByte => (1, 0),
                Kind::Bits { shift, mask: 1.. } => (1, shift),
                // The old formats have no bits of their own for the overlap and the channel.
                _ => return None,
            };
            Some(RecordField { name, dtype, at, bytes, shift })
        };
        let is_plain = self.extra_bytes.is_empty() && self.format.waveform().is_none();
        is_plain.then(|| fields::standard(self.format.number()).into_iter().filter_map(stored).collect())
    }

    pub(in crate::source::formats) fn new(of: InputFile<'a>, input: &Input, points: u64) -> Result<Self> {
        let path = of.path();
        let read = || {
            let file = input.open()?;
            let las = LasHeader::read(&file)?;
            let head = file.load(0, number::<u16>(&file.load(94, 2)?, 0).into())?;
            Ok(Self {
                file: of,
                path,
                head,
                format: PointFormat::new(las.format),
                stride: las.stride,
                scales: las.scales,
                ranges: las.ranges,
                crs: las.crs(),
                time_offset: las.time_offset,
                extra_bytes: extra_bytes(&las),
                records: las.records,
                passed_over: las.passed_over,
                points,
            })
        };
        read().map_err(|error: crate::util::error::Error| error.reading(path))
    }
}

fn extra_bytes(las: &LasHeader) -> Vec<ExtraBytes> {
    let mut all: Vec<ExtraBytes> = Vec::new();
    for described in fields::described(las) {
        let mut name = text(&described.entry[4..36]);
        if all.iter().any(|earlier| earlier.name == name) {
            name += &format!(" ({})", all.len() + 1);
        }
        let bytes = described.at..described.at + described.count * described.dtype.size();
        all.push(ExtraBytes { name, description: Some(*described.entry), bytes });
    }
    let end = all.last().map_or(PointFormat::new(las.format).size(), |last| last.bytes.end);
    if end < las.stride {
        all.push(ExtraBytes { name: "undescribed extra bytes".into(), description: None, bytes: end..las.stride });
    }
    all
}

impl ExtraBytes {
    /// Whether the same bytes stand for the same value in both.
    pub(crate) fn means_the_same_as(&self, other: &Self) -> bool {
        let meaning = |field: &Self| {
            let entry = field.description.as_ref()?;
            let stated = |bit: u8, bytes: Range<usize>| (entry[3] >> bit & 1 == 1).then(|| entry[bytes].to_vec());
            Some((entry[2], stated(0, 40..64), stated(3, 112..136), stated(4, 136..160)))
        };
        self.bytes.len() == other.bytes.len() && meaning(self) == meaning(other)
    }

    /// The bytes of its nodata, or else zeros.
    pub(crate) fn nodata(&self) -> Vec<u8> {
        let Some(entry) = self.description.filter(|entry| entry[2] != 0 && entry[3] & 1 == 1) else {
            return vec![0; self.bytes.len()];
        };
        let dtype: Dtype = Record::EXTRA_TYPES[usize::from(entry[2] - 1) % 10];
        let elements = (0..self.bytes.len() / dtype.size()).map(|element| number(&entry, 40 + 8 * element));
        elements.flat_map(|stated| fields::narrowed(stated, dtype).into_iter().take(dtype.size())).collect()
    }
}
