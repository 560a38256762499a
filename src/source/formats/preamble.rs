//! The lines of text that begin a PLY or a PCD file, and may be followed by binary data.

use std::fmt::Display;
use std::io::{BufReader, Bytes, Read};
use std::iter::Peekable;
use std::str::FromStr;

use super::input::{INCOMPLETE, Span, damaged, unreadable};
use crate::util::error::{Error, Result};
use crate::util::human;
use crate::util::text;

const LONGEST: u64 = 1 << 20;

pub(super) struct Preamble {
    bytes: Peekable<Bytes<BufReader<Span>>>,
    /// Whether lines end in CR alone, so that an LF after the last is data.
    lone_returns: bool,
    /// Where the next line begins.
    pub end: u64,
    /// How many lines have been read.
    pub lines: u64,
}

impl Preamble {
    pub(super) fn new(file: &Span) -> Self {
        Self { bytes: BufReader::new(file.part(0, LONGEST)).bytes().peekable(), lone_returns: false, end: 0, lines: 0 }
    }

    /// The next line. `last` names the line that ends the header, for the error if the file ends first.
    pub(super) fn line(&mut self, last: &str) -> Result<String> {
        let mut line = Vec::new();
        while let Some(byte) = self.bytes.next().transpose().map_err(unreadable)? {
            self.end += 1;
            if byte == b'\r' && !self.lone_returns {
                let paired = self.bytes.next_if(|next| matches!(next, Ok(b'\n'))).is_some();
                self.end += u64::from(paired);
                self.lone_returns = !paired && self.lines == 0;
            }
            line.push(byte);
            if matches!(byte, b'\n' | b'\r') {
                break;
            }
        }
        if self.end >= LONGEST {
            return Err(damaged(format!("it has no `{last}` line in its first {}", human::bytes(LONGEST))));
        } else if line.is_empty() {
            return Err(Error::input(format!("it ends at line {}, before `{last}`", self.lines)).help(INCOMPLETE));
        }
        self.lines += 1;
        Ok(text::decode(&line).trim().to_owned())
    }

    /// A whole number on the line that was just read.
    pub(super) fn count<T: FromStr>(&self, word: &str) -> Result<T> {
        word.parse()
            .map_err(|_| self.fault(format!("has `{:.40}` in place of a count", word.escape_debug().to_string())))
    }

    pub(super) fn fault(&self, what: impl Display) -> Error {
        damaged(format!("line {} {what}", self.lines))
    }
}
