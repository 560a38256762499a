//! Decodes a leaf whose values are strings of bytes.

use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{ByteArray, ByteArrayType};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::ColumnDescPtr;

use super::decode::Decoder;
use super::pages::Pages;
use crate::source::points::text::Text;
use crate::util::text::as_utf8;

pub(super) struct Strings {
    reader: ColumnReaderImpl<ByteArrayType>,
    /// The definition level of a value that is there.
    present: i16,
    values: Vec<ByteArray>,
    /// One for each row.
    definitions: Vec<i16>,
}

impl Strings {
    /// The column must not be in a list.
    pub(super) fn new(column: ColumnDescPtr, pages: Pages) -> Self {
        let present = column.max_def_level();
        let reader = ColumnReaderImpl::new(column, Box::new(pages));
        Self { reader, present, values: Vec::new(), definitions: Vec::new() }
    }

    /// The rows that were last decoded. `None` is a null.
    pub(super) fn rows(&self) -> impl Iterator<Item = Option<&[u8]>> {
        let mut values = self.values.iter().map(ByteArray::data);
        self.definitions.iter().map(move |&level| if level == self.present { values.next() } else { None })
    }
}

impl Decoder for Strings {
    fn advance(&mut self, rows: usize) -> Result<()> {
        self.values.clear();
        self.definitions.clear();
        if self.reader.read_records(rows, Some(&mut self.definitions), None, &mut self.values)?.0 != rows {
            return Err(ParquetError::General("it ends before its row group does".into()));
        }
        // A column that cannot have nulls has no levels.
        self.definitions.resize(rows, self.present);
        Ok(())
    }

    fn write(&self, first: usize, out: &mut [u8], text: &mut Vec<u8>) {
        let mut push = |value| Text { bytes: as_utf8(value, None).as_bytes(), is_number: false }.push(text);
        for (place, value) in bytemuck::cast_slice_mut(out).iter_mut().zip(self.rows().skip(first)) {
            *place = value.map_or(f64::NAN, &mut push);
        }
    }
}
