//! How one field of a scan is packed: as floats, or as integers in the fewest bits that hold their range.

use std::ops::Range;

use e57::RecordDataType;

use crate::source::formats::input::number;
use crate::source::points::{Column, Decode, Dtype, Scale, with_type};

/// A stream's bytes are followed by this many more, so that any value can be loaded at once.
pub(super) const SLACK: usize = size_of::<u128>();

pub(super) struct Stream {
    pub bits: usize,
    /// A type that holds every value.
    pub dtype: Dtype,
    /// For an integer field, the least stored integer, and how stored integers become values.
    integers: Option<(i64, Decode)>,
}

impl Stream {
    /// `None` if the range or the scale makes no sense.
    pub(super) fn new(stored: &RecordDataType) -> Option<Self> {
        let (min, max, scale) = match *stored {
            RecordDataType::Single { .. } => return Some(Self { bits: 32, dtype: Dtype::F32, integers: None }),
            RecordDataType::Double { .. } => return Some(Self { bits: 64, dtype: Dtype::F64, integers: None }),
            RecordDataType::Integer { min, max } => (min, max, Scale::ONE),
            RecordDataType::ScaledInteger { min, max, scale, offset } => (min, max, Scale { scale, offset }),
        };
        if min > max || !scale.scale.is_finite() || !scale.offset.is_finite() {
            return None;
        }
        let holds =
            |dtype: &Dtype| with_type!(*dtype, T => T::MIN as i128 <= min.into() && T::MAX as i128 >= max.into());
        let narrow = [Dtype::U8, Dtype::I8, Dtype::U16, Dtype::I16, Dtype::U32, Dtype::I32].into_iter().find(holds);
        let decode = Decode::new(&Column::new("", Dtype::F64), narrow.unwrap_or(Dtype::I32), scale);
        Some(Self {
            bits: (u64::BITS - max.abs_diff(min).leading_zeros()) as usize,
            dtype: if scale == Scale::ONE { narrow.unwrap_or(Dtype::F64) } else { Dtype::F64 },
            integers: Some((min, decode)),
        })
    }

    pub(super) fn values(&self, bytes: &[u8], points: Range<usize>) -> Vec<f64> {
        let Some((least, decode)) = self.integers else {
            return match self.dtype {
                Dtype::F32 => points.map(|at| number::<f32>(bytes, 4 * at).into()).collect(),
                _ => points.map(|at| number(bytes, 8 * at)).collect(),
            };
        };
        let mask = ((1u128 << self.bits) - 1) as u64;
        let stored = |bit: usize| (number::<u128>(bytes, bit / 8) >> (bit % 8)) as u64 & mask;
        points.map(|at| decode.value(least.wrapping_add_unsigned(stored(at * self.bits)))).collect()
    }
}
