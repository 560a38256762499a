//! Parquet: a streaming writer of tables, and a grid as a row for each cell that holds a used point.

use std::io::{self, Write};
use std::sync::Arc;

use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::data_type::{DataType, DoubleType, FloatType, Int32Type, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::Type;

use super::{OutputFile, in_order};
use crate::grid::Grid;
use crate::source::crs::Crs;
use crate::source::points::{Dtype, with_type};

/// A row group is held in memory until it has this many bytes, and is what a reader gives to one thread.
const GROUP_BYTES: usize = 8 << 20;

pub(super) fn write(grid: &Grid, _: Option<Dtype>, sink: &mut OutputFile) -> io::Result<()> {
    let state = &grid.state;
    let axes = grid.geometry().axes();
    let columns: Vec<_> =
        axes.iter().map(|axis| axis.name()).chain(grid.names()).map(|name| (name, Dtype::F64)).collect();
    let cancel = sink.get_ref().cancel.clone();
    let crs = if grid.is_map() { grid.crs() } else { None };
    let mut table = Table::new(sink, &columns, crs)?;

    let centres: Vec<_> = axes.iter().map(|axis| axis.centres()).collect();
    let rows = |number: usize, evaluator: &mut _, _: &mut _| {
        let page = state.page(number, state.bands().len(), evaluator, &cancel);
        let mut columns = Vec::<Vec<f64>>::new();
        let mut stride = 1;
        for centres in &centres {
            columns.push(page.cells.iter().map(|cell| centres[cell / stride % centres.len()]).collect());
            stride *= centres.len();
        }
        Ok([columns, page.values].concat())
    };
    in_order(state.pages(), &cancel, rows, |columns| {
        table.push(&columns.iter().map(|column| bytemuck::cast_slice(column)).collect::<Vec<_>>())
    })?;
    table.finish()
}

/// Named, typed columns, written a batch of rows at a time. NaN is written as a null.
pub(super) struct Table<W: Write + Send> {
    file: SerializedFileWriter<W>,
    /// Each column's type, and its rows that are not yet written.
    waiting: Vec<(Dtype, Vec<u8>)>,
}

impl<W: Write + Send> Table<W> {
    /// The columns' names must differ. The CRS goes under the file's `crs` key, as WKT or an EPSG code.
    pub(super) fn new(sink: W, columns: &[(&str, Dtype)], crs: Option<&Crs>) -> io::Result<Self> {
        let crs = crs.map(Crs::to_text);
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_dictionary_page_size_limit(1 << 17)
            .set_key_value_metadata(crs.map(|crs| vec![KeyValue::new("crs".into(), crs)]));
        let fields = columns.iter().map(|&(name, dtype)| field(name, dtype).map(Arc::new));
        let fields = fields.collect::<Result<_>>().map_err(as_io)?;
        let schema = Type::group_type_builder("schema").with_fields(fields).build().map_err(as_io)?;
        let file = SerializedFileWriter::new(sink, schema.into(), properties.build().into()).map_err(as_io)?;
        Ok(Self { file, waiting: columns.iter().map(|&(_, dtype)| (dtype, Vec::new())).collect() })
    }

    /// Adds rows: for each column, the bytes of the same number of values. They need not be aligned.
    pub(super) fn push(&mut self, columns: &[&[u8]]) -> io::Result<()> {
        assert_eq!(columns.len(), self.waiting.len());
        for ((_, waiting), bytes) in self.waiting.iter_mut().zip(columns) {
            waiting.extend_from_slice(bytes);
        }
        if self.waiting_bytes() >= GROUP_BYTES { self.write_group().map_err(as_io) } else { Ok(()) }
    }

    /// Writes the last rows and the footer, without which the file cannot be read.
    pub(super) fn finish(mut self) -> io::Result<()> {
        if self.waiting_bytes() > 0 {
            self.write_group().map_err(as_io)?;
        }
        self.file.close().map(drop).map_err(as_io)
    }

    fn waiting_bytes(&self) -> usize {
        self.waiting.iter().map(|(_, bytes)| bytes.len()).sum()
    }

    fn write_group(&mut self) -> Result<()> {
        let mut group = self.file.next_row_group()?;
        for (dtype, bytes) in &mut self.waiting {
            let mut column = group.next_column()?.expect("the schema has a field for each column");
            write_column(&mut column, *dtype, bytes)?;
            column.close()?;
            bytes.clear();
        }
        group.close().map(drop)
    }
}

fn field(name: &str, dtype: Dtype) -> Result<Type> {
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

/// An unsigned integer is stored as the signed one with the same bits.
#[expect(clippy::unnecessary_cast, reason = "the same lines serve every type")]
fn write_column(column: &mut SerializedColumnWriter<'_>, dtype: Dtype, bytes: &[u8]) -> Result<()> {
    fn put<D: DataType>(
        column: &mut SerializedColumnWriter<'_>,
        values: impl Iterator<Item = D::T>,
        levels: Option<&[i16]>,
    ) -> Result<()> {
        column.typed::<D>().write_batch(&values.collect::<Vec<_>>(), levels, None).map(drop)
    }
    with_type!(dtype, T => {
        let all = || bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned::<T>);
        let is_present = |value: T| !(value as f64).is_nan();
        let levels = dtype.is_float().then(|| all().map(|value| i16::from(is_present(value))).collect::<Vec<_>>());
        let levels = levels.as_deref();
        let values = all().filter(|&value| is_present(value));
        match physical(dtype) {
            Physical::FLOAT => put::<FloatType>(column, values.map(|value| value as f32), levels),
            Physical::DOUBLE => put::<DoubleType>(column, values.map(|value| value as f64), levels),
            Physical::INT64 => put::<Int64Type>(column, values.map(|value| value as i64), levels),
            _ => put::<Int32Type>(column, values.map(|value| value as i32), levels),
        }
    })
}

/// Converts to an I/O error, keeping the kind of a failure of the sink, such as a full disk.
fn as_io(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |cause| *cause),
        other => io::Error::other(other),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::points::Decode;
    use crate::{Files, Job, Session};

    #[test]
    fn every_type_reads_back_with_its_extremes() {
        use Dtype::*;
        for dtype in [U8, I8, U16, I16, U32, I32, U64, I64, F32, F64] {
            let file = tempfile::NamedTempFile::new().unwrap();
            let mut table = Table::new(file.as_file(), &[("x", U8), ("v", dtype)], None).unwrap();
            let ends = with_type!(dtype, T => [T::MIN, T::MAX].map(|end| {
                table.push(&[&[0], &end.to_le_bytes()]).unwrap();
                Decode::PLAIN.value(end)
            }));
            table.finish().unwrap();
            let files = Files::open([file.path()]).unwrap();
            let job = Job::cell(1.0).axes(["x"]).stat("low=min(v), high=max(v)").unwrap();
            let grid = Session::cpu().run(&job, &files).unwrap();
            let found = ["low", "high"].map(|band| grid.array(band).unwrap()[0]);
            assert_eq!((files.columns()[1].dtype(), found), (dtype, ends));
        }
    }
}
