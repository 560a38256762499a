//! Fixed-size records: where a column lies in a record, and how a run of records in a file becomes columns.

mod flat;
mod held;
mod planes;
mod triple;

use std::ops::Range;
use std::sync::Arc;

pub(super) use flat::{Flat, Record};
pub(super) use held::Held;
pub(super) use planes::Planes;

use super::input::{Span, number};
use crate::source::points::{Batch, Decode, Dtype, Element, Filled, Part, Parts, spans, with_type};
use crate::storage::Download;
use crate::util::error::Result;
use crate::util::host::vectorised;

/// Records are read this many bytes at a time, so that they are still in cache when their columns are picked out.
pub(super) const READ_BYTES: usize = 1 << 17;
const CACHE_LINE: usize = 64;

/// Where a column is in a record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Slice {
    pub at: usize,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// A little-endian number of the column's own type.
    Whole,
    /// A big-endian number of the column's own type.
    Swapped,
    /// A 16-bit float, in an `f32` column.
    Half { big_endian: bool },
    /// NumPy's 64-bit time, in an `f64` column. Its least value is NaT, "not a time", and becomes NaN.
    Time { big_endian: bool },
    /// Some bits of a byte.
    Bits { shift: u8, mask: u8 },
    /// 1 where the masked byte has this value, else 0.
    Equals { mask: u8, value: u8 },
    /// A signed byte, in an `i16` column.
    SignedByte,
    /// A number of another type, decoded into an `f64` column. These stored bits mean NaN.
    Optional { dtype: Dtype, decode: Decode, missing: [u8; 8] },
}

impl Slice {
    /// Writes this column of each record to `out`, which has room for exactly those values.
    pub(super) fn extract(self, records: &[u8], stride: usize, dtype: Dtype, out: &mut [u8]) {
        fn each<S: Element, T: Element>(
            records: &[u8],
            stride: usize,
            at: usize,
            out: &mut [u8],
            convert: impl Fn(S) -> T,
        ) {
            assert!(at + size_of::<S>() <= stride);
            for (out, record) in bytemuck::cast_slice_mut(out).iter_mut().zip(records.chunks_exact(stride)) {
                *out = convert(number(record, at));
            }
        }
        let at = self.at;
        match self.kind {
            Kind::Whole if dtype.size() == 4 && stride == 12 => packed::<u32, 12>(records, at, out),
            Kind::Whole if dtype.size() == 4 && stride == 16 => packed::<u32, 16>(records, at, out),
            Kind::Whole if dtype.size() == 8 && stride == 24 => packed::<u64, 24>(records, at, out),
            Kind::Whole => with_type!(dtype, T => each(records, stride, at, out, |stored: T| stored)),
            Kind::Swapped => {
                with_type!(dtype, T => each(records, stride, at, out, |stored: T| T::from_be_bytes(stored.to_le_bytes())))
            }
            Kind::Half { big_endian } => each(records, stride, at, out, |bits: u16| {
                half::f16::from_bits(if big_endian { bits.swap_bytes() } else { bits }).to_f32()
            }),
            Kind::Time { big_endian } => each(records, stride, at, out, |stored: i64| {
                let ticks = if big_endian { stored.swap_bytes() } else { stored };
                if ticks == i64::MIN { f64::NAN } else { ticks as f64 }
            }),
            Kind::Bits { shift, mask } => each(records, stride, at, out, |byte: u8| byte >> shift & mask),
            Kind::Equals { mask, value } => each(records, stride, at, out, |byte: u8| u8::from(byte & mask == value)),
            Kind::SignedByte => each(records, stride, at, out, |byte: i8| i16::from(byte)),
            Kind::Optional { dtype, decode, missing } => {
                with_type!(dtype, T => each(records, stride, at, out, |stored: T| {
                    if stored == number::<T>(&missing, 0) { f64::NAN } else { decode.value(stored) }
                }))
            }
        }
    }
}

vectorised! {
    /// Extracts a column from the shortest usual records. With their size known, the compiler uses shuffles.
    fn packed<T: Element, const STRIDE: usize>(records: &[u8], at: usize, out: &mut [u8]) {
        let Some((last, out)) = bytemuck::cast_slice_mut::<u8, T>(out).split_last_mut() else { return };
        for (out, shifted) in out.iter_mut().zip(records[at..].as_chunks::<STRIDE>().0) {
            *out = number(shifted, 0);
        }
        *last = number(records, records.len() - STRIDE + at);
    }
}

/// The wanted columns of records of one size. With no slices, a read gives the records themselves.
#[derive(Clone)]
pub(super) struct Picker {
    pub stride: usize,
    pub slices: Arc<[Slice]>,
}

impl Picker {
    pub(super) fn points_per_read(&self) -> usize {
        // Whole cache lines of each column, where records are short enough.
        let fit = READ_BYTES / self.stride;
        if fit >= 64 { fit / 64 * 64 } else { fit.max(1) }
    }

    /// Takes as many records as fit in `out` off the front of `left`. `get` fills a buffer with the records from a
    /// given number on, and is called for a cache-sized run at a time.
    pub(super) fn read(
        &self,
        left: &mut Range<u64>,
        out: &mut Batch<'_>,
        get: impl FnMut(u64, &mut [u8]) -> Result<()>,
    ) -> Result<Filled> {
        self.read_stored_at(0, left, out, get)
    }

    /// The same, for records that begin at this byte of a file.
    ///
    /// Each run is read to the offset within a cache line that it has in the file. Otherwise the buffer may happen to
    /// lie a few bytes past the file's data, modulo the page size, and AMD's processors copy much more slowly then.
    fn read_stored_at(
        &self,
        start_in_file: u64,
        left: &mut Range<u64>,
        out: &mut Batch<'_>,
        mut get: impl FnMut(u64, &mut [u8]) -> Result<()>,
    ) -> Result<Filled> {
        let (first, filled) = Filled::take(left, out);
        if self.slices.is_empty() {
            return get(first, &mut out.bytes[..filled.points * self.stride]).map(|()| filled);
        }
        let each = self.points_per_read();
        if out.scratch.len() < each * self.stride + CACHE_LINE {
            out.scratch.resize(each * self.stride + CACHE_LINE, 0);
        }
        for start in (0..filled.points).step_by(each) {
            let points = start..filled.points.min(start + each);
            let in_file = start_in_file + (first + start as u64) * self.stride as u64;
            let shift = (in_file as usize).wrapping_sub(out.scratch.as_ptr().addr()) % CACHE_LINE;
            let records = &mut out.scratch[shift..][..points.len() * self.stride];
            get(first + start as u64, records)?;
            let together = triple::extract(&self.slices, records, self.stride, (out.bytes, out.layout), start);
            for (column, slice) in self.slices.iter().enumerate() {
                let done = if column < 3 { together } else { 0 };
                let values = &mut out.bytes[out.layout.span(column, points.start + done..points.end)];
                if !values.is_empty() {
                    slice.extract(&records[done * self.stride..], self.stride, out.layout.dtypes[column], values);
                }
            }
        }
        Ok(filled)
    }

    /// Splits into parts the `points` records that lie one after another from `file`'s position.
    pub(super) fn split_into_parts<'a>(self, file: Span, points: u64, part_points: usize) -> Parts<'a> {
        let stride = self.stride as u64;
        let each = if file.remote().is_some() { Download::USUAL_BYTES.div_ceil(stride) as usize } else { part_points };
        let part = move |left: Range<u64>| {
            let bytes = file.at + left.start * stride..file.at + left.end * stride;
            let download = file.remote().map(|remote| Download::of(remote, vec![bytes]));
            Ok(Box::new(Stored { file: file.clone().through(download), picker: self.clone(), left }) as Box<dyn Part>)
        };
        Box::new(spans(points, each).map(part))
    }
}

struct Stored {
    file: Span,
    picker: Picker,
    left: Range<u64>,
}

impl Part for Stored {
    fn count(&mut self) -> Result<u64> {
        Ok(self.left.end - self.left.start)
    }

    fn read(&mut self, out: &mut Batch<'_>) -> Result<Filled> {
        let Self { file, picker, left } = self;
        picker.read_stored_at(file.at, left, out, |first, records| {
            file.fill(file.at + first * picker.stride as u64, records)
        })
    }

    fn download(&self) -> Option<Download> {
        self.file.download.clone()
    }
}
