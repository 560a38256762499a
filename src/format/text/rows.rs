//! Parses a block of lines into columns.

use std::sync::Arc;

use super::blocks::Block;
use super::lines::{fields, is_comment, line_end, line_end_or_break};
use super::{Dialect, number, string};
use crate::error::{Error, Result};
use crate::points::{Batch, Filled, Part};

/// What every row of a file looks like.
#[derive(Debug)]
pub(super) struct Table {
    pub dialect: Dialect,
    pub names: Vec<String>,
    /// A row may stop after this many fields, since all later columns are text.
    pub least: usize,
    /// The header's line, which files that were joined end to end repeat.
    pub header: Vec<u8>,
    /// Whether a lone whole number is a count, as between the scans of a PTS file.
    pub counts: bool,
}

/// For each field of a row, the column of the batch that it goes to.
type Wanted = Arc<[Option<usize>]>;

impl Table {
    pub(super) fn wanted(&self, fields: &[usize]) -> Wanted {
        (0..self.names.len()).map(|field| fields.iter().position(|&wanted| wanted == field)).collect()
    }

    /// Whether a line is something other than a point.
    fn skips(&self, line: &[u8]) -> bool {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        let count = || self.counts && line.trim_ascii().iter().all(u8::is_ascii_digit);
        is_comment(line) || line == self.header || count() || fields(line, self.dialect).all(<[u8]>::is_empty)
    }
}

pub(super) struct Rows<'a> {
    table: &'a Table,
    wanted: Wanted,
    block: Block,
    at: usize,
}

impl<'a> Rows<'a> {
    pub(super) fn new(table: &'a Table, wanted: Wanted, block: Block) -> Self {
        Self { table, wanted, block, at: 0 }
    }

    /// Reads a row that has nothing unusual in it, and returns where the next begins.
    #[inline(always)]
    fn quick(&self, mut put: impl FnMut(usize, f64)) -> Option<usize> {
        let (text, dialect, mut at) = (self.block.text.as_slice(), self.table.dialect, self.at);
        let (mark, ragged, last) =
            (dialect.decimal.mark.unwrap_or(b'.'), dialect.delimiter == b' ', self.wanted.len() - 1);
        let skip_padding = |at: &mut usize| {
            while text.get(*at).is_some_and(|&byte| dialect.pads(byte)) {
                *at += 1;
            }
        };
        for (field, wanted) in self.wanted.iter().enumerate() {
            skip_padding(&mut at);
            let start = at;
            match *wanted {
                Some(column) => {
                    let (value, end) = number::quick(text, at, mark)?;
                    put(column, value);
                    at = end;
                }
                None if field == 0 && matches!(text.get(at), Some(b'#' | b'/')) => return None,
                None => {
                    at += text[at..]
                        .iter()
                        .position(|&byte| dialect.separates(byte) | matches!(byte, b'\n' | b'\r' | b'"'))?
                }
            }
            if field == last {
                skip_padding(&mut at);
            }
            let ends =
                if field == last { matches!(*text.get(at)?, b'\n' | b'\r') } else { dialect.separates(*text.get(at)?) };
            if !ends || ragged && at == start {
                return None;
            }
            at += 1;
        }
        Some(at + usize::from(text[at - 1] == b'\r' && text.get(at) == Some(&b'\n')))
    }

    /// Reads any line. Returns where the next begins, and whether this one was a point.
    #[cold]
    fn careful(&self, put: &mut dyn FnMut(usize, f64)) -> Result<(usize, bool)> {
        let (text, table) = (&self.block.text, self.table);
        let end = line_end(text, self.at, table.dialect).ok_or_else(|| self.fault("has a quote that is not closed"))?;
        let line = &text[self.at..end];
        if table.skips(line) {
            return Ok((end + 1, false));
        }
        let (mut count, columns) = (0, table.names.len());
        for (at, field) in fields(line, table.dialect).enumerate() {
            count += usize::from(at < columns || !field.is_empty());
            if let Some(&Some(column)) = self.wanted.get(at) {
                put(column, table.dialect.decimal.parse(field).ok_or_else(|| self.not_a_number(at, field))?);
            }
        }
        // A last column of text may have delimiters in it, or be left out.
        if count < table.least || count > columns && table.least == columns {
            let error = self.fault(format!("has {count} fields, where the others have {columns}"));
            return Err(error
                .because(format!("it is `{:.80}`", string(line).escape_debug().to_string()))
                .help("the file may be cut off or damaged there"));
        }
        self.wanted.iter().skip(count).flatten().for_each(|&column| put(column, f64::NAN));
        Ok((end + 1, true))
    }

    fn not_a_number(&self, field: usize, text: &[u8]) -> Error {
        let (shown, name) = (string(text).escape_debug().to_string(), &self.table.names[field]);
        self.fault(format!("has `{shown:.40}` in column `{name}`, which is not a number")).help(
            match text.contains(&b',') || text.contains(&b'.') {
                true => "correct that line; if the decimal mark was mistaken, --decimal settles it",
                false => "correct that line, or empty the field; if the columns were mistaken, --columns names them",
            },
        )
    }

    fn fault(&self, what: impl std::fmt::Display) -> Error {
        let line = self.block.first_line + self.table.dialect.count_lines(&self.block.text[..self.at]);
        Error::input(format!("line {line} {what}"))
    }
}

impl Part for Rows<'_> {
    fn count(&mut self) -> Result<u64> {
        let (text, mut at, mut count) = (&self.block.text, 0, 0);
        while at < text.len() {
            let end = line_end_or_break(text, at, self.table.dialect);
            count += u64::from(!self.table.skips(&text[at..end]));
            at = end + 1;
        }
        Ok(count)
    }

    fn read(&mut self, out: &mut Batch<'_>) -> Result<Filled> {
        let (capacity, offsets, mut points) = (out.capacity(), &out.layout.offsets, 0);
        let values: &mut [f64] = bytemuck::cast_slice_mut(&mut out.bytes[..out.layout.bytes]);
        while self.at < self.block.text.len() && points < capacity {
            let mut put = |column: usize, value| values[offsets[column] / size_of::<f64>() + points] = value;
            let (next, is_point) = match self.quick(&mut put) {
                Some(next) => (next, true),
                None => self.careful(&mut put)?,
            };
            self.at = next;
            points += usize::from(is_point);
        }
        Ok(Filled { points, more: self.at < self.block.text.len() })
    }
}
