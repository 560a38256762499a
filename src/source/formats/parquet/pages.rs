//! A column's pages. The `parquet` crate allocates whatever a page's header says, so that is checked on its way there.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use crate::source::formats::input::Span;

/// A page may unpack to this many times the file's length, or to this size, whichever is more.
const BEST_RATIO: u64 = 1000;
const ANY_PAGE: u64 = 16 << 20;

pub(super) struct Bytes(pub Span);

impl Length for Bytes {
    fn len(&self) -> u64 {
        self.0.end
    }
}

impl ChunkReader for Bytes {
    type T = Headed;

    fn get_read(&self, start: u64) -> Result<Headed> {
        let bytes = BufReader::with_capacity(256, self.0.part(start, u64::MAX));
        Ok(Headed { bytes, limit: Some(self.0.end.saturating_mul(BEST_RATIO).max(ANY_PAGE)) })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<bytes::Bytes> {
        let beyond = |_| ParquetError::EOF(format!("it has no {length} bytes at byte {start}"));
        self.0.load(start, length).map(Into::into).map_err(beyond)
    }
}

/// Bytes that may begin with a page's header.
pub(super) struct Headed {
    bytes: BufReader<Span>,
    /// Until the first read, the most that the page may unpack to.
    limit: Option<u64>,
}

impl Read for Headed {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        // In Thrift's compact form, the page's type and then its size are each 0x15 and a zigzag number.
        if let Some(limit) = self.limit.take()
            && let [0x15, 0 | 2 | 4 | 6, 0x15, size @ ..] = self.bytes.fill_buf()?
            && let Some(last) = size.iter().take(5).position(|&byte| byte < 0x80)
            && size[..=last].iter().rev().fold(0, |size, &byte| size << 7 | u64::from(byte & 0x7f)) / 2 > limit
        {
            return Err(io::Error::other("a page claims more bytes than the file could hold"));
        }
        self.bytes.read(out)
    }
}

pub(super) fn of(file: Arc<Bytes>, chunk: &ColumnChunkMetaData, rows: usize) -> Result<Pages> {
    let pages = SerializedPageReader::new(file, chunk, rows, None)?;
    Ok(Pages { pages, most_values: (rows as u64).saturating_mul(3), put_back: Vec::new() })
}

pub(super) struct Pages {
    pages: SerializedPageReader<Bytes>,
    most_values: u64,
    put_back: Vec<Page>,
}

impl Pages {
    /// Makes this the next page. Peeking and skipping do not see it, and only the reading of lists does either.
    pub(super) fn put_back(&mut self, page: Page) {
        self.put_back.push(page);
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        if let Some(page) = self.put_back.pop() {
            return Ok(Some(page));
        }
        let page = self.pages.get_next_page()?;
        let most =
            |page: &Page| if page.is_dictionary_page() { 8 * page.buffer().len() as u64 } else { self.most_values };
        match &page {
            Some(page) if u64::from(page.num_values()) > most(page) => {
                Err(ParquetError::General(format!("a page claims {} values, which is too many", page.num_values())))
            }
            _ => Ok(page),
        }
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.pages.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.pages.at_record_boundary()
    }
}

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
