//! Cuts a stream of text into blocks of whole lines.

use std::io::Read;

use memchr::{memchr, memrchr2};

use super::Dialect;
use super::lines::line_end;
use crate::source::formats::input::unreadable;
use crate::util::error::{Error, Result};
use crate::util::human;

/// The bytes of a block, which is also the longest that a line can be.
pub(super) const BLOCK: usize = 1 << 20;

pub(super) struct Block {
    pub text: Vec<u8>,
    pub first_line: u64,
    pub is_last: bool,
}

pub(super) struct Blocks {
    content: Option<Box<dyn Read + Send>>,
    dialect: Dialect,
    /// The start of a line that the last block did not finish.
    rest: Vec<u8>,
    /// The number of the next line.
    pub line: u64,
}

impl Blocks {
    pub(super) fn new(content: Box<dyn Read + Send>, dialect: Dialect, line: u64) -> Self {
        Self { content: Some(content), dialect, rest: Vec::new(), line }
    }

    fn read(&mut self, mut content: Box<dyn Read + Send>) -> Result<Block> {
        let mut text = Vec::with_capacity(BLOCK);
        text.append(&mut self.rest);
        content.by_ref().take((BLOCK - text.len()) as u64).read_to_end(&mut text).map_err(unreadable)?;
        if text.len() == BLOCK {
            // Where a quote is never closed, the parser says so, with its line.
            let end = self.last_ending(&text).or_else(|| memrchr2(b'\n', b'\r', &text)).ok_or_else(|| {
                Error::input(format!("line {} is longer than {}", self.line, human::bytes(BLOCK as u64)))
                    .help("no table has such lines; the file may be damaged there")
            })?;
            self.rest.extend(text.drain(end + 1..));
            self.content = Some(content);
        } else if text.last().is_some_and(|&last| last != self.dialect.newline) {
            text.push(self.dialect.newline);
        }
        let first_line = self.line;
        self.line += self.dialect.count_lines(&text);
        Ok(Block { text, first_line, is_last: self.content.is_none() })
    }

    fn last_ending(&self, text: &[u8]) -> Option<usize> {
        let Some(quote) = memchr(b'"', text) else { return memrchr2(b'\n', b'\r', text) };
        let mut last = memrchr2(b'\n', b'\r', &text[..quote]);
        while let Some(end) =
            line_end(text, last.map_or(0, |last| last + 1), self.dialect).filter(|&end| end < text.len())
        {
            last = Some(end);
        }
        last
    }
}

impl Iterator for Blocks {
    type Item = Result<Block>;

    fn next(&mut self) -> Option<Result<Block>> {
        let content = self.content.take()?;
        Some(self.read(content))
    }
}
