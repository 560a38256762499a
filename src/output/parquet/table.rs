//! Writes a table as Parquet, a batch of rows at a time.
//!
//! Batches wait until they fill a row group for each of rayon's threads. The threads then encode those groups, while
//! one of them writes the groups before. Groups are cut by their count of rows and their bytes of text, so the
//! file's bytes depend neither on the batches nor on the threads.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use parquet::basic::Compression;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;
use rayon::prelude::*;

use super::column::{EncodedColumn, field};
use crate::source::crs::Crs;
use crate::source::points::Column;

/// The bytes of a row group's values before they are encoded. A group is also what a reader gives to one thread.
const GROUP_BYTES: usize = 4 << 20;

/// A batch of a table's rows.
pub(in crate::output) trait Rows: Send + Sync {
    fn count(&self) -> usize;

    /// Fills `out` with one column's values in some of the rows. It is aligned for the column's type.
    fn copy(&self, column: usize, rows: Range<usize>, out: &mut [u8]);

    /// One value of a column of text, in UTF-8. `None` is a null.
    fn text(&self, _column: usize, _row: usize) -> Option<&[u8]> {
        None
    }
}

/// Named, typed columns. NaN is written as a null.
pub(in crate::output) struct Table<W: Write + Send, R> {
    file: SerializedFileWriter<W>,
    columns: Vec<Column>,
    group_rows: usize,
    /// The rows of each whole group that is waiting.
    groups: VecDeque<Range<usize>>,
    /// The first row of the group after those, and its bytes of text so far.
    open_start: usize,
    open_text: usize,
    waiting: Waiting<R>,
    /// The columns of the groups that are encoded and not yet written, one group after another.
    encoded: Vec<EncodedColumn>,
}

impl<W: Write + Send, R: Rows> Table<W, R> {
    /// The columns' names must differ. The CRS goes under the file's `crs` key, as WKT or an EPSG code.
    pub(in crate::output) fn new(sink: W, columns: &[Column], crs: Option<&Crs>) -> io::Result<Self> {
        let crs = crs.map(Crs::to_text);
        // Centres and counts repeat, so a dictionary is both smaller and quicker than compressing the values.
        // An index of pages would stay in memory until the footer, and groups this small gain little from one.
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_dictionary_page_size_limit(1 << 17)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .set_key_value_metadata(crs.map(|crs| vec![KeyValue::new("crs".into(), crs)]));
        // The least and greatest strings would stay in memory until the footer, with all that they were cut from.
        let properties = columns.iter().filter(|column| column.is_text).fold(properties, |properties, column| {
            properties.set_column_statistics_enabled(column.name().into(), EnabledStatistics::None)
        });
        let fields = columns.iter().map(|column| field(column).map(Arc::new));
        let fields = fields.collect::<Result<_>>().map_err(as_io)?;
        let schema = Type::group_type_builder("schema").with_fields(fields).build().map_err(as_io)?;
        let file = SerializedFileWriter::new(sink, schema.into(), properties.build().into()).map_err(as_io)?;
        let row_bytes: usize = columns.iter().map(|column| column.dtype().size()).sum();
        Ok(Self {
            file,
            columns: columns.into(),
            group_rows: GROUP_BYTES.div_ceil(row_bytes),
            groups: VecDeque::new(),
            open_start: 0,
            open_text: 0,
            waiting: Waiting { batches: VecDeque::new(), rows: 0..0 },
            encoded: Vec::new(),
        })
    }

    pub(in crate::output) fn push(&mut self, batch: R) -> io::Result<()> {
        self.cut_groups(&batch);
        self.waiting.push(batch);
        let round = rayon::current_num_threads();
        while self.groups.len() >= round {
            self.encode(round).map_err(as_io)?;
        }
        Ok(())
    }

    /// Ends each group that the next batch fills.
    fn cut_groups(&mut self, batch: &R) {
        let first = self.waiting.rows.end;
        let texts = Vec::from_iter((0..self.columns.len()).filter(|&column| self.columns[column].is_text));
        if texts.is_empty() {
            while self.open_start + self.group_rows <= first + batch.count() {
                self.end_group(self.open_start + self.group_rows);
            }
            return;
        }
        for row in 0..batch.count() {
            self.open_text +=
                texts.iter().filter_map(|&column| batch.text(column, row)).map(<[u8]>::len).sum::<usize>();
            let end = first + row + 1;
            if end - self.open_start == self.group_rows || self.open_text >= GROUP_BYTES {
                self.end_group(end);
            }
        }
    }

    fn end_group(&mut self, end: usize) {
        self.groups.push_back(self.open_start..end);
        self.open_start = end;
        self.open_text = 0;
    }

    /// Writes the last rows and the footer, without which the file cannot be read.
    pub(in crate::output) fn finish(mut self) -> io::Result<()> {
        if self.open_start < self.waiting.rows.end {
            self.end_group(self.waiting.rows.end);
        }
        self.encode(self.groups.len()).map_err(as_io)?;
        write_groups(&mut self.file, self.encoded).map_err(as_io)?;
        self.file.close().map(drop).map_err(as_io)
    }

    /// Encodes the first `count` waiting groups, and meanwhile writes the groups that were encoded before.
    fn encode(&mut self, count: usize) -> Result<()> {
        let Self { file, columns, groups, waiting, encoded, .. } = self;
        let descriptors = file.schema_descr().columns().to_vec();
        let properties = file.properties().clone();
        let groups = Vec::from_iter(groups.drain(..count));
        let end = groups.last().map_or(waiting.rows.start, |rows| rows.end);
        let encode_column = |task: usize| {
            let column = task % columns.len();
            let rows = groups[task / columns.len()].clone();
            let descriptor = descriptors[column].clone();
            if columns[column].is_text {
                return EncodedColumn::of_text(&waiting.text(column, rows), descriptor, properties.clone());
            }
            let dtype = columns[column].dtype();
            let size = dtype.size();
            let mut words = vec![0u64; (rows.len() * size).div_ceil(8)];
            let values = &mut bytemuck::cast_slice_mut(&mut words)[..rows.len() * size];
            waiting.copy(column, size, rows, values);
            EncodedColumn::new(values, dtype, descriptor, properties.clone())
        };
        // Columns differ in cost, so each is a task of its own.
        let tasks = (0..count * columns.len()).into_par_iter().with_max_len(1);
        let earlier = std::mem::take(encoded);
        let (written, next) =
            rayon::join(|| write_groups(file, earlier), || tasks.map(encode_column).collect::<Result<_>>());
        *encoded = written.and(next)?;
        waiting.drop_before(end);
        Ok(())
    }
}

fn write_groups<W: Write + Send>(file: &mut SerializedFileWriter<W>, columns: Vec<EncodedColumn>) -> Result<()> {
    let width = file.schema_descr().num_columns();
    let mut columns = columns.into_iter();
    while columns.len() > 0 {
        let mut group = file.next_row_group()?;
        columns.by_ref().take(width).try_for_each(|column| column.append_to(&mut group))?;
        group.close()?;
    }
    Ok(())
}

/// The rows that are not yet encoded. Rows are numbered from the start of the table.
struct Waiting<R> {
    /// Each batch, after the numbers of its rows.
    batches: VecDeque<(Range<usize>, R)>,
    rows: Range<usize>,
}

impl<R: Rows> Waiting<R> {
    fn push(&mut self, batch: R) {
        let rows = self.rows.end..self.rows.end + batch.count();
        self.rows.end = rows.end;
        if !rows.is_empty() {
            self.batches.push_back((rows, batch));
        }
    }

    /// Each batch that has some of these rows, with those rows as it numbers them.
    fn holding(&self, wanted: Range<usize>) -> impl Iterator<Item = (&R, Range<usize>)> {
        let first = self.batches.partition_point(|(rows, _)| rows.end <= wanted.start);
        let batches = self.batches.range(first..).take_while(move |(rows, _)| rows.start < wanted.end);
        batches.map(move |(rows, batch)| {
            (batch, rows.start.max(wanted.start) - rows.start..rows.end.min(wanted.end) - rows.start)
        })
    }

    /// Fills `out` with one column's values in these rows. Each value has `size` bytes.
    fn copy(&self, column: usize, size: usize, wanted: Range<usize>, mut out: &mut [u8]) {
        for (batch, rows) in self.holding(wanted) {
            let (own, rest) = out.split_at_mut(rows.len() * size);
            batch.copy(column, rows, own);
            out = rest;
        }
    }

    fn text(&self, column: usize, wanted: Range<usize>) -> Vec<Option<&[u8]>> {
        self.holding(wanted).flat_map(|(batch, rows)| rows.map(move |row| batch.text(column, row))).collect()
    }

    fn drop_before(&mut self, row: usize) {
        self.rows.start = row;
        let done = self.batches.partition_point(|(rows, _)| rows.end <= row);
        self.batches.drain(..done);
    }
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
    use parquet::file::reader::{FileReader, SerializedFileReader};

    use super::*;
    use crate::source::points::{Decode, Dtype, with_type};
    use crate::util::host::with_threads;
    use crate::{Files, Job, Session};

    /// So many rows, and a function from a column and a row to the bytes of that value.
    struct Made<F>(usize, F);

    impl<F: Fn(usize, usize) -> Vec<u8> + Send + Sync> Rows for Made<F> {
        fn count(&self) -> usize {
            self.0
        }

        fn copy(&self, column: usize, rows: Range<usize>, out: &mut [u8]) {
            out.copy_from_slice(&rows.flat_map(|row| self.1(column, row)).collect::<Vec<_>>());
        }
    }

    #[test]
    fn every_type_reads_back_with_its_extremes() {
        use Dtype::*;
        for dtype in [U8, I8, U16, I16, U32, I32, U64, I64, F32, F64] {
            let file = tempfile::NamedTempFile::new().unwrap();
            let mut table = Table::new(file.as_file(), &[Column::new("x", U8), Column::new("v", dtype)], None).unwrap();
            let ends = with_type!(dtype, T => [T::MIN, T::MAX].map(|end| (end.to_le_bytes().to_vec(), Decode::PLAIN.value(end))));
            table.push(Made(2, |column, row: usize| if column == 0 { vec![0] } else { ends[row].0.clone() })).unwrap();
            table.finish().unwrap();
            let files = Files::open([file.path()]).unwrap();
            let job = Job::cell(1.0).axes(["x"]).stat("low=min(v), high=max(v)").unwrap();
            let grid = Session::cpu().run(&job, &files).unwrap();
            let found = ["low", "high"].map(|band| grid.array(band).unwrap()[0]);
            assert_eq!((files.columns()[1].dtype(), found), (dtype, [ends[0].1, ends[1].1]));
        }
    }

    /// A table of 1,050 rows in groups of 100. `half` is null in the odd rows.
    fn numbered_table(threads: usize, largest_batch: usize) -> Vec<u8> {
        let mut random = fastrand::Rng::with_seed(1);
        let mut bytes = Vec::new();
        with_threads(threads, || {
            let mut table =
                Table::new(&mut bytes, &[Column::new("row", Dtype::U16), Column::new("half", Dtype::F64)], None)
                    .unwrap();
            table.group_rows = 100;
            let mut first = 0;
            while first < 1050 {
                let count = random.usize(..=largest_batch).min(1050 - first);
                let value = move |column, row| match (column, first + row) {
                    (0, row) => (row as u16).to_le_bytes().to_vec(),
                    (_, row) => if row % 2 == 0 { row as f64 / 2.0 } else { f64::NAN }.to_le_bytes().to_vec(),
                };
                table.push(Made(count, value)).unwrap();
                first += count;
            }
            table.finish().unwrap();
        });
        bytes
    }

    #[test]
    fn rows_keep_their_order_across_groups() {
        let file = SerializedFileReader::new(bytes::Bytes::from(numbered_table(3, 70))).unwrap();
        assert_eq!(file.num_row_groups(), 11);
        let rows = file
            .get_row_iter(None)
            .unwrap()
            .map(|row| row.unwrap().into_columns().into_iter().map(|(_, value)| value).collect());
        let expected = (0..1050).map(|row| {
            use parquet::record::Field;
            vec![Field::UShort(row), if row % 2 == 0 { Field::Double(f64::from(row / 2)) } else { Field::Null }]
        });
        assert_eq!(rows.collect::<Vec<Vec<_>>>(), expected.collect::<Vec<_>>());
    }

    #[test]
    fn the_bytes_depend_on_neither_threads_nor_batches() {
        let expected = numbered_table(1, 1);
        for (threads, largest_batch) in [(1, 5000), (2, 3), (3, 250), (16, 70)] {
            assert!(numbered_table(threads, largest_batch) == expected, "{threads} threads");
        }
    }
}
