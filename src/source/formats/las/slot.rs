//! Stores values in one field of a record. It is the reverse of reading that field as a column.

use super::{PointFormat, fields};
use crate::source::formats::number;
use crate::source::formats::records::{Kind, Slice};
use crate::source::points::{Column, Decode, Dtype, Scale, with_type};

/// A field of a record. It holds `(value - offset) / scale`, which an integer field rounds, halves away from zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct FieldSlot {
    /// Its first byte.
    pub at: usize,
    pub dtype: Dtype,
    /// If it is only some bits of a byte, how far to the left they are shifted, and their mask before that.
    pub bits: Option<(u8, u8)>,
    pub scale: Scale,
    /// The stored bytes that mean NaN, if any do.
    pub nodata: Option<[u8; 8]>,
}

impl FieldSlot {
    /// A number of this type, with no scale.
    pub(crate) fn plain(at: usize, dtype: Dtype) -> Self {
        Self { at, dtype, bits: None, scale: Scale::ONE, nodata: None }
    }

    /// The field that a column is read from. `None` if the column has no bits of its own.
    pub(in crate::source::formats) fn new(slice: Slice, dtype: Dtype, scale: Option<Scale>) -> Option<Self> {
        let plain = Self { scale: scale.unwrap_or(Scale::ONE), ..Self::plain(slice.at, dtype) };
        match slice.kind {
            Kind::Whole => Some(plain),
            Kind::SignedByte => Some(Self { dtype: Dtype::I8, ..plain }),
            Kind::Bits { shift, mask: mask @ 1.. } => Some(Self { bits: Some((shift, mask)), ..plain }),
            Kind::Optional { dtype, decode, missing } => {
                let scale = Scale { scale: decode.multiply / decode.divide, offset: decode.add / decode.divide };
                Some(Self { dtype, scale, nodata: Some(missing), ..plain })
            }
            _ => None,
        }
    }

    /// The columns that every file of a point format has, in their order.
    pub(crate) fn standard_names(format: PointFormat) -> Vec<&'static str> {
        fields::standard(format.number()).into_iter().map(|(name, ..)| name).collect()
    }

    /// One of the standard fields, in a file with these scales of x, y and z. `None` if the format has no room for it.
    pub(crate) fn standard(name: &str, format: PointFormat, scales: [Scale; 3]) -> Option<Self> {
        let (_, dtype, slice) = fields::standard(format.number()).into_iter().find(|(own, ..)| *own == name)?;
        let scale = match name {
            "x" | "y" | "z" => Some(scales[slice.at / 4]),
            "scan_angle" if format.is_modern() => Some(fields::SCAN_ANGLE_SCALE),
            _ => None,
        };
        Self::new(slice, dtype, scale)
    }

    /// The least number that an integer field stores, and the one after its greatest.
    pub(crate) fn stored_range(&self) -> [f64; 2] {
        let [least, end, _] = self.dtype.integer_range();
        self.bits.map_or([least, end], |(_, mask)| [0.0, f64::from(mask) + 1.0])
    }

    /// What it can hold, in words.
    pub(crate) fn describe(&self) -> String {
        if self.dtype.is_float() {
            return format!("an {}", self.dtype);
        }
        let decode = Decode::new(&Column::new("", self.dtype), self.dtype, self.scale);
        let [least, end] = self.stored_range();
        let [a, b] = [least, end - 1.0].map(|stored| decode.value(stored));
        let nodata = self.nodata.map(|bytes| with_type!(self.dtype, T => decode.value(number::<T>(&bytes, 0))));
        let exception = nodata.map(|nodata| format!(", but for its nodata, {nodata}")).unwrap_or_default();
        format!("{} to {}{exception}", a.min(b), a.max(b))
    }

    /// Stores a value in each record. The error is the place of the first value that the field cannot hold.
    pub(crate) fn fill(&self, records: &mut [u8], stride: usize, values: &[f64]) -> Result<(), usize> {
        let [least, end] = self.stored_range();
        let is_scaled = self.scale != Scale::ONE;
        with_type!(self.dtype, T => {
            let nodata = self.nodata.map(|bytes| number::<T>(&bytes, 0));
            for (row, (record, &value)) in records.chunks_exact_mut(stride).zip(values).enumerate() {
                let steps = if is_scaled { (value - self.scale.offset) / self.scale.scale } else { value };
                let (stored, fits) = if self.dtype.is_float() {
                    // Devices differ in the sign of the NaN that their arithmetic gives.
                    let stored = if steps.is_nan() { f64::NAN } else { steps } as T;
                    (stored, Decode::PLAIN.value(stored).is_finite() == value.is_finite())
                } else {
                    let whole = steps.round();
                    (whole as T, whole >= least && whole < end)
                };
                let bytes = match nodata {
                    Some(nodata) if value.is_nan() => nodata.to_le_bytes(),
                    _ if fits && nodata != Some(stored) => stored.to_le_bytes(),
                    _ => return Err(row),
                };
                match self.bits {
                    Some((shift, mask)) => record[self.at] = record[self.at] & !(mask << shift) | bytes[0] << shift,
                    None => record[self.at..][..bytes.len()].copy_from_slice(&bytes),
                }
            }
        });
        Ok(())
    }
}
