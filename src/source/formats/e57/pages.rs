//! The packets of a scan. An E57 file is pages that each end in a checksum, and packets run across them.

use crate::source::formats::input::{Span, damaged, number};
use crate::util::error::Result;
use crate::util::human;

const CHECKSUM: usize = 4;
const READ_AHEAD: u64 = 1 << 16;
const SECTION: u8 = 1;
const SECTION_HEADER: usize = 32;
const DATA_PACKET: u8 = 1;
const INDEX_PACKET: u8 = 0;
const EMPTY_PACKET: u8 = 2;

pub(super) struct Packets {
    pages: Pages,
    /// The bytes of the section that may remain.
    left: u64,
}

impl Packets {
    /// `page_size` must be larger than a checksum, and `section` is an offset in the file.
    pub(super) fn new(file: Span, page_size: u64, section: u64) -> Result<Self> {
        let mut pages = Pages::new(file.clone(), page_size, section);
        let header = pages.take(SECTION_HEADER)?;
        if header[0] != SECTION {
            return Err(damaged(format!("there are no points at byte {}", human::count(section))));
        }
        let left = number::<u64>(header, 8).saturating_sub(SECTION_HEADER as u64);
        Ok(Self { pages: Pages::new(file, page_size, number(header, 16)), left })
    }

    /// Gives `take` the next bytes of each of the scan's `streams`. Returns false if the section has no more.
    pub(super) fn next(&mut self, streams: usize, mut take: impl FnMut(usize, &[u8])) -> Result<bool> {
        if self.left == 0 {
            return Ok(false);
        }
        let near = self.pages.next_page;
        let unclear = || damaged(format!("a packet of points near byte {} makes no sense", human::count(near)));
        let head = self.pages.take(4)?;
        let kind = head[0];
        let length = (usize::from(number::<u16>(head, 2)) + 1).next_multiple_of(4);
        self.left = self.left.saturating_sub(length as u64);
        let body = self.pages.take(length - 4)?;
        if kind == INDEX_PACKET || kind == EMPTY_PACKET {
            return Ok(true);
        }
        let (sizes, mut rest) = body.split_at_checked(2 + 2 * streams).ok_or_else(unclear)?;
        if kind != DATA_PACKET || usize::from(number::<u16>(sizes, 0)) != streams {
            return Err(unclear());
        }
        for stream in 0..streams {
            take(stream, rest.split_off(..number::<u16>(sizes, 2 + 2 * stream).into()).ok_or_else(unclear)?);
        }
        Ok(true)
    }
}

/// Reads the file's content from some offset on, verifying and removing each page's checksum.
struct Pages {
    file: Span,
    size: u64,
    next_page: u64,
    content: Vec<u8>,
    /// How much of the content has been taken.
    at: usize,
}

impl Pages {
    fn new(file: Span, size: u64, start: u64) -> Self {
        Self { file, size, next_page: start - start % size, content: Vec::new(), at: (start % size) as usize }
    }

    fn take(&mut self, length: usize) -> Result<&[u8]> {
        while self.content.len() < self.at + length {
            let taken = self.at.min(self.content.len());
            self.content.drain(..taken);
            self.at -= taken;
            let pages = (self.file.end.saturating_sub(self.next_page).min(READ_AHEAD) / self.size).max(1);
            for page in self.file.load(self.next_page, (pages * self.size) as usize)?.chunks(self.size as usize) {
                let (content, checksum) = page.split_at(page.len() - CHECKSUM);
                if crc32c::crc32c(content).to_be_bytes() != checksum {
                    return Err(damaged(format!(
                        "the page at byte {} fails its checksum",
                        human::count(self.next_page)
                    )));
                }
                self.content.extend_from_slice(content);
                self.next_page += self.size;
            }
        }
        self.at += length;
        Ok(&self.content[self.at - length..self.at])
    }
}
