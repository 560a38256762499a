//! Which of a file's columns are numbers, of what type and in what range.

use parquet::basic::{ConvertedType, LogicalType, Type};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescriptor;

use super::ranges::Limits;
use crate::source::formats::text_columns::TextField;
use crate::source::formats::{Field, check_columns, names};
use crate::source::points::Dtype;
use crate::util::error::Result;

/// A column as Parquet stores it.
#[derive(Clone)]
pub(super) struct Leaf {
    pub index: usize,
    pub name: String,
    /// How many numbers are in a row: one, three for a list, or four for a WKB point.
    pub width: usize,
    /// The type that the column is read as.
    pub dtype: Dtype,
    pub meaning: Meaning,
}

/// What the stored bits stand for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Meaning {
    Plain,
    Unsigned,
    Half,
    /// An integer, of which this many digits are after the point.
    Decimal(i32),
    /// A point in well-known binary.
    Wkb,
    Text,
}

/// Where one of a file's fields is.
pub(super) struct Stored {
    pub leaf: Leaf,
    /// Its place in the leaf's rows.
    pub element: usize,
    pub limits: Limits,
}

/// The fields of numbers. Lists other than `xyz` are passed over. `primary` names the file's geometry, if it has one.
pub(super) fn of(metadata: &ParquetMetaData, primary: Option<&str>) -> Result<Vec<(Field, Stored)>> {
    let leaves = metadata.file_metadata().schema_descr().columns();
    let has_other_primary =
        leaves.iter().any(|leaf| primary == Some(&leaf.path().parts()[0]) && primary != Some("geometry"));
    let is_position = |name: &str| names::is_position(name) || name == "geometry" && !has_other_primary;
    let mut fields = Vec::new();
    for (index, column) in leaves.iter().enumerate() {
        let path = column.path().parts();
        let (name, width) = match column.max_rep_level() {
            0 if path.len() == 2 && is_position(&path[0]) => (path[1].clone(), 1),
            0 => (path.join("_"), 1),
            1 if names::is_position(&path[0]) => (path[0].clone(), 3),
            _ => continue,
        };
        let Some((stored, meaning)) = stored_as(column) else { continue };
        let statistics = || {
            let groups = metadata.row_groups().iter().filter(|group| group.num_rows() > 0);
            groups.map(|group| group.columns().get(index)?.statistics())
        };
        // Most writers call every column optional, so an integer stays one if its statistics count no nulls.
        let whole = column.max_def_level() == 0
            || width == 1 && statistics().all(|stated| stated.and_then(Statistics::null_count_opt) == Some(0));
        let dtype = if whole || stored.is_float() { stored } else { Dtype::F64 };
        let limits = if width == 1 { Limits::Own { leaf: index, meaning } } else { Limits::Unstated };
        let range = limits.of_file(metadata, None);
        let leaf = Leaf { index, name, width, dtype, meaning };
        let field = |at| Field { range, ..Field::new(names::element(&leaf.name, at, width), dtype) };
        fields.extend((0..width).map(|element| (field(element), Stored { leaf: leaf.clone(), element, limits })));
        check_columns(fields.len())?;
    }
    Ok(fields)
}

/// The columns of strings, among these fields of numbers.
pub(super) fn texts(metadata: &ParquetMetaData, numbers: &[Stored]) -> Vec<(TextField, Stored)> {
    use ConvertedType::{ENUM, JSON, UTF8};
    let mut texts = Vec::new();
    for (index, column) in metadata.file_metadata().schema_descr().columns().iter().enumerate() {
        let is_string =
            column.physical_type() == Type::BYTE_ARRAY && matches!(column.converted_type(), UTF8 | ENUM | JSON);
        if is_string && column.max_rep_level() == 0 {
            let name = column.path().parts().join("_");
            let position = numbers.iter().rposition(|stored| stored.leaf.index < index).map_or(0, |last| last + 1);
            let leaf = Leaf { index, name: name.clone(), width: 1, dtype: Dtype::F64, meaning: Meaning::Text };
            let stored = Stored { leaf, element: 0, limits: Limits::Unstated };
            texts.push((TextField { own_name: Some(name), position }, stored));
        }
    }
    texts
}

fn stored_as(column: &ColumnDescriptor) -> Option<(Dtype, Meaning)> {
    use ConvertedType as Converted;
    Some(match (column.physical_type(), column.converted_type()) {
        (Type::INT32 | Type::INT64 | Type::FIXED_LEN_BYTE_ARRAY, Converted::DECIMAL) => {
            (Dtype::F64, Meaning::Decimal(column.type_scale()))
        }
        (Type::FIXED_LEN_BYTE_ARRAY, _) if column.logical_type_ref() == Some(&LogicalType::Float16) => {
            (Dtype::F32, Meaning::Half)
        }
        (Type::BOOLEAN, _) | (Type::INT32, Converted::UINT_8) => (Dtype::U8, Meaning::Plain),
        (Type::INT32, Converted::INT_8) => (Dtype::I8, Meaning::Plain),
        (Type::INT32, Converted::UINT_16) => (Dtype::U16, Meaning::Plain),
        (Type::INT32, Converted::INT_16) => (Dtype::I16, Meaning::Plain),
        (Type::INT32, Converted::UINT_32) => (Dtype::U32, Meaning::Unsigned),
        (Type::INT32, _) => (Dtype::I32, Meaning::Plain),
        (Type::INT64, Converted::UINT_64) => (Dtype::U64, Meaning::Unsigned),
        (Type::INT64, _) => (Dtype::I64, Meaning::Plain),
        (Type::FLOAT, _) => (Dtype::F32, Meaning::Plain),
        (Type::DOUBLE, _) => (Dtype::F64, Meaning::Plain),
        _ => return None,
    })
}
