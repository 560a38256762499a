//! Zones as Parquet. An attribute is a column of booleans, integers or doubles if all its values are, and else of text.

use std::io;
use std::sync::Arc;

use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::Type;
use serde_json::Value;

use super::{ZoneTable, text_of};
use crate::output::OutputFile;

/// A column's values. `None` is a null.
enum Column {
    Booleans(Vec<Option<bool>>),
    Integers(Vec<Option<i64>>),
    Doubles(Vec<Option<f64>>),
    Text(Vec<Option<ByteArray>>),
}

impl Column {
    fn of_attribute(values: &[Value]) -> Self {
        fn each<T>(values: &[Value], convert: impl Fn(&Value) -> Option<T>) -> Vec<Option<T>> {
            values.iter().map(|value| if value.is_null() { None } else { convert(value) }).collect()
        }
        let has_any = !values.iter().all(Value::is_null);
        let all = |is_of_type: fn(&Value) -> bool| has_any && values.iter().all(|own| own.is_null() || is_of_type(own));
        if all(Value::is_boolean) {
            Self::Booleans(each(values, Value::as_bool))
        } else if all(Value::is_i64) {
            Self::Integers(each(values, Value::as_i64))
        } else if all(|value| value.is_i64() || value.is_f64()) {
            Self::Doubles(each(values, Value::as_f64))
        } else {
            Self::Text(each(values, |value| Some(text_of(value).as_ref().into())))
        }
    }

    fn of_band(values: &[f64]) -> Self {
        Self::Doubles(values.iter().map(|&value| (!value.is_nan()).then_some(value)).collect())
    }

    fn field(&self, name: &str) -> Result<Arc<Type>> {
        let (physical, logical) = match self {
            Self::Booleans(_) => (Physical::BOOLEAN, None),
            Self::Integers(_) => (Physical::INT64, None),
            Self::Doubles(_) => (Physical::DOUBLE, None),
            Self::Text(_) => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        };
        let field = Type::primitive_type_builder(name, physical).with_logical_type(logical);
        field.with_repetition(Repetition::OPTIONAL).build().map(Arc::new)
    }

    fn write(self, writer: SerializedColumnWriter<'_>) -> Result<()> {
        match self {
            Self::Booleans(values) => write_values::<BoolType>(values, writer),
            Self::Integers(values) => write_values::<Int64Type>(values, writer),
            Self::Doubles(values) => write_values::<DoubleType>(values, writer),
            Self::Text(values) => write_values::<ByteArrayType>(values, writer),
        }
    }
}

fn write_values<D: DataType>(values: Vec<Option<D::T>>, mut writer: SerializedColumnWriter<'_>) -> Result<()> {
    let levels = Vec::from_iter(values.iter().map(|value| i16::from(value.is_some())));
    writer.typed::<D>().write_batch(&Vec::from_iter(values.into_iter().flatten()), Some(&levels), None)?;
    writer.close()
}

pub(super) fn write(table: &ZoneTable<'_>, sink: &mut OutputFile) -> io::Result<()> {
    write_group(table, sink).map_err(|error| match error {
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |cause| *cause),
        other => io::Error::other(other),
    })
}

/// The polygons are in memory, so their rows are few enough for one row group.
fn write_group(table: &ZoneTable<'_>, sink: &mut OutputFile) -> Result<()> {
    let columns =
        Vec::from_iter(table.attributes().map(Column::of_attribute).chain(table.bands().map(Column::of_band)));
    let fields = columns.iter().zip(&table.names).map(|(column, name)| column.field(name)).collect::<Result<_>>()?;
    let schema = Type::group_type_builder("schema").with_fields(fields).build()?;
    let crs = table.crs.map(|crs| vec![KeyValue::new("crs".into(), crs.to_text())]);
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).set_key_value_metadata(crs);
    let mut file = SerializedFileWriter::new(sink, schema.into(), properties.build().into())?;
    let mut group = file.next_row_group()?;
    for column in columns {
        column.write(group.next_column()?.expect("the schema has a field for each column"))?;
    }
    group.close()?;
    file.close().map(drop)
}
