//! One column of a row group, encoded into memory so that any thread can do it.

use std::borrow::Cow;
use std::io::Write;

use parquet::basic::{LogicalType, Repetition, Type as Physical};
use parquet::column::writer::{ColumnCloseResult, ColumnWriter, get_column_writer};
use parquet::data_type::ByteArray;
use parquet::errors::Result;
use parquet::file::properties::WriterPropertiesPtr;
use parquet::file::writer::{SerializedPageWriter, SerializedRowGroupWriter, TrackedWrite};
use parquet::schema::types::{ColumnDescPtr, Type};

use crate::source::points::{Column, Dtype};

/// The column's entry in the schema. Only floats and text can be null.
pub(super) fn field(column: &Column) -> Result<Type> {
    let name = column.name();
    let dtype = column.dtype();
    if column.is_text {
        let text =
            Type::primitive_type_builder(name, Physical::BYTE_ARRAY).with_logical_type(Some(LogicalType::String));
        return text.with_repetition(Repetition::OPTIONAL).build();
    }
    let signed = matches!(dtype, Dtype::I8 | Dtype::I16 | Dtype::I32 | Dtype::I64);
    let integer = (!dtype.is_float()).then(|| LogicalType::integer(8 * dtype.size() as i8, signed));
    let repetition = if dtype.is_float() { Repetition::OPTIONAL } else { Repetition::REQUIRED };
    Type::primitive_type_builder(name, physical(dtype)).with_logical_type(integer).with_repetition(repetition).build()
}

fn physical(dtype: Dtype) -> Physical {
    match dtype {
        Dtype::F32 => Physical::FLOAT,
        Dtype::F64 => Physical::DOUBLE,
        Dtype::I64 | Dtype::U64 => Physical::INT64,
        _ => Physical::INT32,
    }
}

/// The pages of one column of one row group, and what the footer says of them.
pub(super) struct EncodedColumn {
    pages: bytes::Bytes,
    summary: ColumnCloseResult,
}

impl EncodedColumn {
    /// `values` are the bytes of values of `dtype`, aligned for that type.
    pub(super) fn new(
        values: &[u8],
        dtype: Dtype,
        column: ColumnDescPtr,
        properties: WriterPropertiesPtr,
    ) -> Result<Self> {
        Self::written_by(column, properties, |writer| match writer {
            ColumnWriter::FloatColumnWriter(writer) => {
                let (present, levels) = split_nulls(bytemuck::cast_slice(values), f32::is_nan);
                writer.write_batch(&present, Some(&levels), None)
            }
            ColumnWriter::DoubleColumnWriter(writer) => {
                let (present, levels) = split_nulls(bytemuck::cast_slice(values), f64::is_nan);
                writer.write_batch(&present, Some(&levels), None)
            }
            // An unsigned integer is stored as the signed one with the same bits.
            ColumnWriter::Int64ColumnWriter(writer) => writer.write_batch(bytemuck::cast_slice(values), None, None),
            ColumnWriter::Int32ColumnWriter(writer) => writer.write_batch(&widen(values, dtype), None, None),
            _ => unreachable!("`field` gives no other type"),
        })
    }

    /// `None` is a null.
    pub(super) fn of_text(
        values: &[Option<&[u8]>],
        column: ColumnDescPtr,
        properties: WriterPropertiesPtr,
    ) -> Result<Self> {
        let levels = Vec::from_iter(values.iter().map(|value| i16::from(value.is_some())));
        let mut joined = bytes::Bytes::from(Vec::from_iter(values.iter().flatten().copied()).concat());
        let present =
            Vec::from_iter(values.iter().flatten().map(|value| ByteArray::from(joined.split_to(value.len()))));
        Self::written_by(column, properties, |writer| match writer {
            ColumnWriter::ByteArrayColumnWriter(writer) => writer.write_batch(&present, Some(&levels), None),
            _ => unreachable!("`field` gives text no other type"),
        })
    }

    fn written_by(
        column: ColumnDescPtr,
        properties: WriterPropertiesPtr,
        write: impl FnOnce(&mut ColumnWriter<'_>) -> Result<usize>,
    ) -> Result<Self> {
        let mut pages = TrackedWrite::new(Vec::new());
        let mut writer = get_column_writer(column, properties, Box::new(SerializedPageWriter::new(&mut pages)));
        write(&mut writer)?;
        let summary = writer.close()?;
        Ok(Self { pages: pages.into_inner()?.into(), summary })
    }

    pub(super) fn append_to<W: Write + Send>(self, group: &mut SerializedRowGroupWriter<'_, W>) -> Result<()> {
        group.append_column(&self.pages, self.summary)
    }
}

/// The values that are not NaN, and each row's definition level, which is 0 for a null.
fn split_nulls<T: Copy>(values: &[T], is_nan: impl Fn(T) -> bool) -> (Cow<'_, [T]>, Vec<i16>) {
    let levels: Vec<_> = values.iter().map(|&value| i16::from(!is_nan(value))).collect();
    let present = match levels.contains(&0) {
        true => values.iter().copied().filter(|&value| !is_nan(value)).collect(),
        false => values.into(),
    };
    (present, levels)
}

/// Parquet stores nothing narrower than 32 bits.
fn widen(values: &[u8], dtype: Dtype) -> Cow<'_, [i32]> {
    fn each<T: bytemuck::Pod + Into<i32>>(values: &[u8]) -> Cow<'_, [i32]> {
        bytemuck::cast_slice::<u8, T>(values).iter().map(|&value| value.into()).collect()
    }
    match dtype {
        Dtype::U8 => each::<u8>(values),
        Dtype::I8 => each::<i8>(values),
        Dtype::U16 => each::<u16>(values),
        Dtype::I16 => each::<i16>(values),
        _ => bytemuck::cast_slice(values).into(),
    }
}
