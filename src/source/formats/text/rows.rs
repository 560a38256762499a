//! Parses a block of lines into columns.

use std::sync::Arc;

use super::blocks::Block;
use super::lines::{fields, is_comment, line_end, line_end_or_break};
use super::spelling::Spelling;
use super::totals::{LABEL_COLUMNS, ends_in_total};
use super::{Dialect, SKIP_IT, number};
use crate::source::formats::left_out::LeftOut;
use crate::source::points::text::SEGMENT_BYTES;
use crate::source::points::{Batch, Filled, Part};
use crate::util::error::{Error, Result};
use crate::util::text::decode;

/// What every row of a file looks like.
#[derive(Debug)]
pub(super) struct Table {
    pub dialect: Dialect,
    pub names: Vec<String>,
    /// For each column, whether the sample has mostly text in it.
    pub is_text: Vec<bool>,
    /// A row may stop after this many fields, since all later columns are text.
    pub least: usize,
    /// The header's line, which files that were joined end to end repeat.
    pub header: Vec<u8>,
    /// Whether a lone whole number is a count, as between the scans of a PTS file.
    pub counts: bool,
}

/// For each field of a row, the column of the batch that it goes to.
type Wanted = Arc<[Option<usize>]>;

/// What is wrong with a line, as the rest of a sentence that begins with its number, and the remedy.
type Fault = (String, &'static str);

impl Table {
    pub(super) fn wanted(&self, fields: &[usize]) -> Wanted {
        (0..self.names.len()).map(|field| fields.iter().position(|&wanted| wanted == field)).collect()
    }

    /// Whether a line is something other than a point.
    pub(super) fn skips(&self, line: &[u8]) -> bool {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        let count = || self.counts && line.trim_ascii().iter().all(u8::is_ascii_digit);
        is_comment(line) || line == self.header || count() || fields(line, self.dialect).all(<[u8]>::is_empty)
    }
}

pub(super) struct Rows<'a> {
    table: &'a Table,
    wanted: Wanted,
    spelling: Option<Arc<Spelling>>,
    block: Block,
    at: usize,
    /// Where the totals at the end of the file begin, or else the end of the block.
    footer: usize,
    left_out: &'a LeftOut,
    /// The latest place whose line's number is known, and that number.
    numbered: (usize, u64),
}

impl<'a> Rows<'a> {
    pub(super) fn new(
        table: &'a Table,
        left_out: &'a LeftOut,
        wanted: Wanted,
        spelling: Option<Arc<Spelling>>,
        block: Block,
    ) -> Self {
        let footer = if block.is_last { table.footer_start(&block.text) } else { block.text.len() };
        Self { table, wanted, spelling, numbered: (0, block.first_line), block, at: 0, footer, left_out }
    }

    /// Reads a row that has nothing unusual in it, and returns where the next begins.
    #[inline(always)]
    fn quick(&self, mut put: impl FnMut(usize, f64)) -> Option<usize> {
        let text = &self.block.text[..self.footer];
        let dialect = self.table.dialect;
        let mut at = self.at;
        let mark = dialect.decimal.mark.unwrap_or(b'.');
        let ragged = dialect.delimiter == b' ';
        let last = self.wanted.len() - 1;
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
                // A letter among numbers may begin the label of a total.
                None if field < LABEL_COLUMNS && *text.get(at)? >= b'A' && !self.table.is_text[field] => return None,
                None => {
                    at += text
                        .get(at..)?
                        .iter()
                        .position(|&byte| dialect.separates(byte) | matches!(byte, b'\n' | b'\r' | b'"'))?;
                    if field < LABEL_COLUMNS && self.table.is_text[field] && ends_in_total(&text[start..at]) {
                        return None;
                    }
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

    /// Reads any line, and moves past it. Returns whether it was a point.
    #[cold]
    fn careful(&mut self, put: &mut dyn FnMut(usize, f64), left_out: &LeftOut) -> Result<bool> {
        let text = &self.block.text;
        let dialect = self.table.dialect;
        let start = self.at;
        let end = line_end_or_break(text, self.at, dialect);
        self.at = end + 1;
        if self.table.skips(&text[start..end]) {
            return Ok(false);
        }
        if let Some(label) = self.table.total_label(&text[start..end], start >= self.footer) {
            left_out.meet_total(self.line_at(start), &label);
            return Ok(false);
        }
        let parsed = match line_end(text, start, dialect) {
            Some(_) => self.parse(&text[start..end], put),
            None => Err(("has a quote that is not closed".into(), SKIP_IT)),
        };
        let Err((what, remedy)) = parsed else { return Ok(true) };
        let lines = 1 + dialect.count_lines(&text[start..end]);
        let line = self.line_at(start);
        left_out.meet(line, lines, Error::input(format!("line {line} {what}")).help(remedy)).map(|()| false)
    }

    /// The number of the line that begins at `start`, which must not be before the last line that was asked for.
    fn line_at(&mut self, start: usize) -> u64 {
        let (known, number) = self.numbered;
        self.numbered = (start, number + self.table.dialect.count_lines(&self.block.text[known..start]));
        self.numbered.1
    }

    fn parse(&self, line: &[u8], put: &mut dyn FnMut(usize, f64)) -> std::result::Result<(), Fault> {
        let table = self.table;
        let mut count = 0;
        let columns = table.names.len();
        for (at, field) in fields(line, table.dialect).enumerate() {
            count += usize::from(at < columns || !field.is_empty());
            if let Some(&Some(column)) = self.wanted.get(at) {
                put(column, table.dialect.decimal.parse(field).ok_or_else(|| self.not_a_number(at, field))?);
            }
        }
        // A last column of text may have delimiters in it, or be left out.
        if count < table.least || count > columns && table.least == columns {
            let shown = decode(line).escape_debug().to_string();
            return Err((format!("has {count} fields, where the others have {columns}: `{shown:.80}`"), SKIP_IT));
        }
        for &column in self.wanted.iter().skip(count).flatten() {
            put(column, f64::NAN);
        }
        Ok(())
    }

    fn not_a_number(&self, field: usize, text: &[u8]) -> Fault {
        let shown = decode(text).escape_debug().to_string();
        let name = &self.table.names[field];
        let remedy = match text.contains(&b',') || text.contains(&b'.') {
            true => "correct that line, or use --skip-bad; if the decimal mark was mistaken, --decimal settles it",
            false => "correct that line, or use --skip-bad; if the columns were mistaken, --columns names them",
        };
        (format!("has `{shown:.40}` in column `{name}`, which is not a number"), remedy)
    }

    /// Moves past one line, and returns whether it was a point.
    #[inline(always)]
    fn next(&mut self, mut put: impl FnMut(usize, f64), left_out: &LeftOut) -> Result<bool> {
        match self.quick(&mut put) {
            Some(next) => {
                self.at = next;
                Ok(true)
            }
            None => self.careful(&mut put, left_out),
        }
    }

    /// Like [`Part::read`], with text as well as numbers. It is apart so that the usual loop stays tight.
    fn read_with_text(&mut self, spelling: &Spelling, out: &mut Batch<'_>) -> Result<Filled> {
        let Batch { bytes, layout, scratch } = out;
        let values: &mut [f64] = bytemuck::cast_slice_mut(&mut bytes[..layout.bytes]);
        let mut points = 0;
        scratch.clear();
        while self.at < self.block.text.len() && points < layout.capacity && scratch.len() < SEGMENT_BYTES {
            let mut put = |column: usize, value| values[layout.offsets[column] / size_of::<f64>() + points] = value;
            let start = self.at;
            if self.next(&mut put, self.left_out)? {
                let line = &self.block.text[start..self.at.min(self.block.text.len())];
                spelling.read(line, self.table.dialect, scratch, put);
                points += 1;
            }
        }
        Ok(Filled { points, more: self.at < self.block.text.len() })
    }
}

impl Part for Rows<'_> {
    fn count(&mut self) -> Result<u64> {
        // Lines that are left out are not counted here, since the read that follows counts them.
        let mut count = 0;
        let unheeded = LeftOut::new(true);
        while self.at < self.block.text.len() {
            count += u64::from(self.next(|_, _| (), &unheeded)?);
        }
        self.at = 0;
        self.numbered = (0, self.block.first_line);
        Ok(count)
    }

    fn read(&mut self, out: &mut Batch<'_>) -> Result<Filled> {
        if let Some(spelling) = self.spelling.clone() {
            return self.read_with_text(&spelling, out);
        }
        let capacity = out.capacity();
        let offsets = &out.layout.offsets;
        let mut points = 0;
        let values: &mut [f64] = bytemuck::cast_slice_mut(&mut out.bytes[..out.layout.bytes]);
        while self.at < self.block.text.len() && points < capacity {
            let put = |column: usize, value| values[offsets[column] / size_of::<f64>() + points] = value;
            points += usize::from(self.next(put, self.left_out)?);
        }
        Ok(Filled { points, more: self.at < self.block.text.len() })
    }
}
