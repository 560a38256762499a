//! Which of a file's columns are numbers, of what type and in what range.

use parquet::basic::{ConvertedType, LogicalType, Type};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescriptor;

use crate::source::formats::{Field, check_columns, names};
use crate::source::points::Dtype;
use crate::util::error::Result;

/// A column as Parquet stores it.
#[derive(Clone)]
pub(super) struct Leaf {
    pub index: usize,
    pub name: String,
    /// How many numbers are in a row: one, or three for a list.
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
}

/// Each field, with its leaf and its place in that leaf's rows. Text, and lists other than `xyz`, are passed over.
pub(super) fn of(metadata: &ParquetMetaData) -> Result<Vec<(Field, (Leaf, usize))>> {
    let leaves = metadata.file_metadata().schema_descr().columns();
    let mut fields = Vec::new();
    for (index, column) in leaves.iter().enumerate() {
        let path = column.path().parts();
        let (name, width) = match column.max_rep_level() {
            0 if path.len() == 2 && (names::is_position(&path[0]) || path[0] == "geometry") => (path[1].clone(), 1),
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
        let range = if width == 1 && meaning == Meaning::Plain {
            let ranges = statistics().map(|stated| range(stated?));
            ranges.reduce(|a, b| a.zip(b).map(|(a, b)| [a[0].min(b[0]), a[1].max(b[1])])).flatten()
        } else {
            None
        };
        let leaf = Leaf { index, name, width, dtype, meaning };
        let field = |at| Field { range, ..Field::new(names::element(&leaf.name, at, width), dtype) };
        fields.extend((0..width).map(|at| (field(at), (leaf.clone(), at))));
        check_columns(fields.len())?;
    }
    Ok(fields)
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

fn range(statistics: &Statistics) -> Option<[f64; 2]> {
    let [low, high] = match statistics {
        Statistics::Int32(stated) => [stated.min_opt()?, stated.max_opt()?].map(|&end| end.into()),
        Statistics::Int64(stated) => [stated.min_opt()?, stated.max_opt()?].map(|&end| end as f64),
        Statistics::Float(stated) => [stated.min_opt()?, stated.max_opt()?].map(|&end| end.into()),
        Statistics::Double(stated) => [*stated.min_opt()?, *stated.max_opt()?],
        _ => return None,
    };
    // Writers state a least value of zero as -0.
    (low <= high && (high - low).is_finite()).then_some([low + 0.0, high])
}
