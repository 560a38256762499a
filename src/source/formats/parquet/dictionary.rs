//! Reads the commonest kind of page: indexes into a dictionary of numbers, with no nulls.
//!
//! Looking up a large dictionary waits on memory, and is most of the cost of reading. A loop that does nothing else, and
//! decodes no levels, is quicker than the `parquet` crate's. At the first page of any other kind, the crate takes over.

use bytemuck::Pod;
use bytes::{Buf, Bytes};
use parquet::basic::Encoding;
use parquet::column::page::{Page, PageReader};
use parquet::errors::{ParquetError, Result};

use super::indexes::{Indexes, run_header};
use super::pages::Pages;

/// Appends the values at some indexes of a dictionary that claims `entries` values.
pub(super) type LookUp<T> = fn(dictionary: &[u8], entries: usize, indexes: &[u32], out: &mut Vec<T>) -> Result<()>;

pub(super) fn look_up<T: Pod, const SIZE: usize>(
    dictionary: &[u8],
    entries: usize,
    indexes: &[u32],
    out: &mut Vec<T>,
) -> Result<()> {
    let values = dictionary.as_chunks::<SIZE>().0;
    let values = &values[..entries.min(values.len())];
    let start = out.len();
    out.resize(start + indexes.len(), T::zeroed());
    for (out, &index) in out[start..].iter_mut().zip(indexes) {
        let Some(value) = values.get(index as usize) else {
            return Err(ParquetError::General("an index lies beyond its dictionary".into()));
        };
        *out = bytemuck::pod_read_unaligned(value);
    }
    Ok(())
}

/// Reads a column that is not in a list.
pub(super) struct DictionaryReader<T> {
    pages: Pages,
    look_up: LookUp<T>,
    /// The definition level of a value that is there.
    present: i16,
    dictionary: Option<Page>,
    packed: Indexes,
    unpacked: Vec<u32>,
    /// How many of the unpacked indexes have been looked up.
    used: usize,
}

impl<T> DictionaryReader<T> {
    pub(super) fn new(pages: Pages, present: i16, look_up: LookUp<T>) -> Self {
        Self { pages, look_up, present, dictionary: None, packed: Indexes::default(), unpacked: Vec::new(), used: 0 }
    }

    /// Adds to `out` until it has `rows` values. If it gets fewer, the rest are for [`Self::into_pages`].
    pub(super) fn read(&mut self, rows: usize, out: &mut Vec<T>) -> Result<()> {
        while out.len() < rows {
            if let Some(dictionary) = &self.dictionary
                && self.used < self.unpacked.len()
            {
                let indexes = &self.unpacked[self.used..self.unpacked.len().min(self.used + rows - out.len())];
                (self.look_up)(dictionary.buffer(), dictionary.num_values() as usize, indexes, out)?;
                self.used += indexes.len();
            } else if !self.packed.is_empty() {
                self.unpacked.clear();
                self.used = 0;
                self.packed.unpack(&mut self.unpacked)?;
            } else if !self.start_page()? {
                break;
            }
        }
        Ok(())
    }

    /// The dictionary, and then the pages that have not been read.
    pub(super) fn into_pages(mut self) -> Pages {
        if let Some(dictionary) = self.dictionary {
            self.pages.put_back(dictionary);
        }
        self.pages
    }

    /// Returns whether there is a next page of a kind that this reads.
    fn start_page(&mut self) -> Result<bool> {
        let Some(page) = self.pages.get_next_page()? else { return Ok(false) };
        let is_plain = matches!(page.encoding(), Encoding::PLAIN | Encoding::PLAIN_DICTIONARY);
        if self.dictionary.is_none() && page.is_dictionary_page() && is_plain {
            self.dictionary = Some(page);
        } else if self.dictionary.is_some()
            && let Some(bytes) = packed_indexes(&page, self.present)
        {
            self.packed = Indexes::new(bytes, page.num_values() as usize)?;
        } else {
            self.pages.put_back(page);
            return Ok(false);
        }
        Ok(true)
    }
}

/// What follows a page's levels, if that is indexes and the levels are one run that says no value is null.
fn packed_indexes(page: &Page, present: i16) -> Option<Bytes> {
    if !matches!(page.encoding(), Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY) || page.num_values() == 0 {
        return None;
    }
    let mut bytes = page.buffer().clone();
    let levels_length = match *page {
        Page::DataPage { .. } if present == 0 => 0,
        Page::DataPage { def_level_encoding: Encoding::RLE, .. } => bytes.try_get_u32_le().ok()?,
        Page::DataPageV2 { rep_levels_byte_len: 0, num_nulls: 0, def_levels_byte_len, .. } => def_levels_byte_len,
        _ => return None,
    };
    let mut levels = bytes.get(..levels_length as usize)?;
    if present > 0 {
        let (count, level) = run_header(&mut levels, present.ilog2() as usize + 1)?;
        if count < page.num_values() as usize || level != Some(present as u32) {
            return None;
        }
    }
    Some(bytes.slice(levels_length as usize..))
}

#[cfg(test)]
mod tests {
    use parquet::data_type::DoubleType;
    use parquet::file::properties::{WriterProperties, WriterVersion};
    use parquet::file::writer::SerializedFileWriter;
    use parquet::schema::parser::parse_message_type;

    use super::*;
    use crate::{Files, Job, Session};

    /// Writes `values` beside their row numbers, in pages of 1,000 rows, and reads them back.
    fn round_trip(values: &[f64], version: WriterVersion) -> Vec<f64> {
        let file = tempfile::NamedTempFile::new().unwrap();
        let schema = parse_message_type("message points { required double x; optional double v; }").unwrap();
        let properties = WriterProperties::builder()
            .set_writer_version(version)
            .set_write_batch_size(1000)
            .set_data_page_row_count_limit(1000)
            .set_dictionary_page_size_limit(300_000);
        let mut writer = SerializedFileWriter::new(file.as_file(), schema.into(), properties.build().into()).unwrap();
        let rows = Vec::from_iter((0..values.len()).map(|row| row as f64 + 0.5));
        let levels = Vec::from_iter(values.iter().map(|value| i16::from(!value.is_nan())));
        let present = Vec::from_iter(values.iter().copied().filter(|value| !value.is_nan()));
        let mut group = writer.next_row_group().unwrap();
        for (values, levels) in [(rows, None), (present, Some(&levels[..]))] {
            let mut column = group.next_column().unwrap().unwrap();
            column.typed::<DoubleType>().write_batch(&values, levels, None).unwrap();
            column.close().unwrap();
        }
        group.close().unwrap();
        writer.close().unwrap();
        let job = Job::cell(1.0).axes(["x"]).stat("v=max(v)").unwrap();
        let grid = Session::cpu().run(&job, &Files::open([file.path()]).unwrap()).unwrap();
        grid.array("v").unwrap().iter().copied().collect()
    }

    #[test]
    fn values_are_the_same_wherever_the_crate_takes_over() {
        let mut random = fastrand::Rng::with_seed(1);
        // `x` outgrows its dictionary midway, and `v` has its first null on some page or on none.
        for first_null in [0, 1500, 45_001, usize::MAX] {
            let value = |row: usize| match row {
                _ if row >= first_null && (row - first_null).is_multiple_of(7) => f64::NAN,
                _ if row % 500 < 100 => 7.0,
                _ => f64::from(random.u16(..3000)),
            };
            let values = Vec::from_iter((0..60_000).map(value));
            for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
                let found = round_trip(&values, version);
                let same = |(a, b): (&f64, &f64)| a == b || a.is_nan() && b.is_nan();
                assert!(found.len() == values.len() && found.iter().zip(&values).all(same), "{first_null} {version:?}");
            }
        }
    }

    #[test]
    fn an_index_beyond_the_dictionary_is_an_error() {
        let dictionary = bytemuck::cast_slice(&[5i32, 6, 7]);
        let mut out = Vec::<i32>::new();
        look_up::<i32, 4>(dictionary, 3, &[2, 0], &mut out).unwrap();
        assert_eq!(out, [7, 5]);
        assert!(look_up::<i32, 4>(dictionary, 2, &[2], &mut out).is_err());
        assert!(look_up::<i32, 4>(dictionary, 4, &[3], &mut out).is_err());
    }
}
