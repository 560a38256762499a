//! A file's part as a part of the whole cloud: with its scale, in the cloud's types, and named in its errors.

use std::sync::Arc;

use super::Field;
use super::source::{Failures, Source};
use crate::source::points::{Batch, Column, Decode, DeviceDecoder, Dtype, Filled, Layout, PackedChunk, Part, Scale};
use crate::storage::Download;
use crate::util::error::Result;

/// How one field of one file becomes a column of the cloud.
pub(super) struct Conversion {
    pub stored: Dtype,
    pub decode: Decode,
    /// Whether other files store it in another type, so that all must give `f64` values.
    pub widened: bool,
}

impl Conversion {
    pub(super) const OF_TEXT: Self = Self { stored: Dtype::F64, decode: Decode::PLAIN, widened: false };

    pub(super) fn new(field: &Field, column: &Column) -> Self {
        let scale = field.scale.or(column.is_scaled().then_some(Scale::ONE));
        let decode = scale.map_or(Decode::PLAIN, |scale| Decode::new(column, field.dtype, scale));
        Self {
            stored: field.dtype,
            decode,
            widened: field.dtype != column.dtype() || field.scale.is_some() && !column.is_scaled(),
        }
    }

    /// The arithmetic that is still to do once a part has been read.
    pub(super) fn decode_left(&self) -> Decode {
        if self.widened { Decode::PLAIN } else { self.decode }
    }
}

pub(super) struct FilePart<'a> {
    pub part: Box<dyn Part + 'a>,
    pub source: &'a Source,
    /// As [`Part::input`].
    pub input: usize,
    pub failures: Arc<Failures>,
    pub conversions: Arc<[Conversion]>,
}

impl Part for FilePart<'_> {
    fn count(&mut self) -> Result<u64> {
        self.part.count().or_else(|error| self.failures.meet(self.source, error).map(|()| 0))
    }

    fn read(&mut self, out: &mut Batch<'_>) -> Result<Filled> {
        let layout = Layout {
            dtypes: self.conversions.iter().map(|conversion| conversion.stored).collect(),
            ..out.layout.clone()
        };
        let filled = self.part.read(&mut Batch { bytes: out.bytes, layout: &layout, scratch: out.scratch });
        let filled = filled
            .or_else(|error| self.failures.meet(self.source, error).map(|()| Filled { points: 0, more: false }))?;
        for (column, conversion) in self.conversions.iter().enumerate().filter(|(_, conversion)| conversion.widened) {
            conversion.decode.widen_in_place(conversion.stored, out.raw(column, 0..filled.points));
        }
        Ok(filled)
    }

    fn pack(&mut self, device_decoder: &DeviceDecoder, out: &mut [u8]) -> Option<PackedChunk> {
        if self.conversions.iter().any(|conversion| conversion.widened) {
            None
        } else {
            self.part.pack(device_decoder, out)
        }
    }

    fn download(&self) -> Option<Download> {
        self.part.download()
    }

    fn report_fault(&self, fault: u32) -> Result<()> {
        self.part.report_fault(fault).or_else(|error| self.failures.meet(self.source, error))
    }

    fn input(&self) -> usize {
        self.input
    }

    fn decode(&self, column: usize) -> Decode {
        self.conversions[column].decode_left()
    }
}
