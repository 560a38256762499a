//! A LAS file as it is stored, for a writer that keeps its records and its header.

use std::path::Path;

use super::header::LasHeader;
pub(crate) use super::header::Record;
use super::{WAVEFORM_FORMATS, fields};
use crate::crs::Crs;
use crate::error::Result;
use crate::format::records::Slice;
use crate::format::{Field, Input, Reader, number};
use crate::points::{Dtype, Parts, Scale};

pub(crate) struct StoredLas<'a> {
    pub path: &'a Path,
    /// The header's bytes.
    pub head: Vec<u8>,
    pub format: u8,
    pub stride: usize,
    pub scales: [Scale; 3],
    pub records: Vec<Record>,
    /// The users and ids of the records that were too large to keep.
    pub passed_over: Vec<(String, u16)>,
    pub crs: Option<Crs>,
    time_offset: Option<u16>,
    extra_bytes: Vec<(String, Dtype, Option<Scale>, Slice)>,
    reader: &'a dyn Reader,
}

impl<'a> StoredLas<'a> {
    pub(in crate::format) fn new(path: &'a Path, input: &Input, reader: &'a dyn Reader) -> Result<Self> {
        let read = || {
            let file = input.open()?;
            let las = LasHeader::read(&file)?;
            let head = file.load(0, number::<u16>(&file.load(94, 2)?, 0).into())?;
            let meaning = |(field, slice): (Field, _)| (field.name.into(), field.dtype, field.scale, slice);
            Ok(Self {
                path,
                head,
                format: las.format,
                stride: las.stride,
                scales: las.scales,
                crs: las.crs(),
                time_offset: las.time_offset,
                extra_bytes: fields::extra_bytes(&las)?.into_iter().map(meaning).collect(),
                records: las.records,
                passed_over: las.passed_over,
                reader,
            })
        };
        read().map_err(|error: crate::error::Error| error.reading(path))
    }

    /// Whether a record means the same in both, but for its coordinates and its time.
    pub(crate) fn has_records_like(&self, other: &Self) -> bool {
        (self.format, self.stride, &self.extra_bytes) == (other.format, other.stride, &other.extra_bytes)
    }

    /// Whether both count GPS time from one start, or have none.
    pub(crate) fn has_times_like(&self, other: &Self) -> bool {
        self.time_offset == other.time_offset || [0, 2].contains(&self.format)
    }

    pub(crate) fn has_waveforms(&self) -> bool {
        WAVEFORM_FORMATS.contains(&self.format)
    }

    /// Parts whose reads fill the start of a batch with whole records.
    pub(crate) fn parts(&self, part_points: usize) -> Result<Parts<'a>> {
        self.reader.parts(Vec::new(), part_points)
    }
}
