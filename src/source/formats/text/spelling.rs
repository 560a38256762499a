//! Reads fields as they are spelt, for the columns that are kept as text.

use std::borrow::Cow;
use std::ops::Range;

use encoding_rs::Encoding;

use super::Dialect;
use super::lines::{quoted_content, raw_fields};
use super::number::DIGITS;
use crate::source::points::text::Text;
use crate::util::text::as_utf8;

pub(super) struct Spelling {
    /// For each field of a row, the column of the batch that its text goes to.
    pub wanted: Vec<Option<usize>>,
    /// The file's encoding, if its start shows that it is not UTF-8.
    pub encoding: Option<&'static Encoding>,
}

impl Spelling {
    /// Appends the wanted fields of a sound line to `buffer`, and calls `put` with each one's column and place.
    pub(super) fn read(&self, line: &[u8], dialect: Dialect, buffer: &mut Vec<u8>, mut put: impl FnMut(usize, f64)) {
        let mut fields = raw_fields(line, dialect);
        for (at, &wanted) in self.wanted.iter().enumerate() {
            let field = fields.next().unwrap_or_default();
            let Some(column) = wanted else { continue };
            // A last column of text may have delimiters in it, with no quotes.
            let is_last = at + 1 == self.wanted.len();
            let last_piece = if is_last { fields.by_ref().filter(|piece| !piece.is_empty()).last() } else { None };
            let field = last_piece.map_or(field, |last| &line[span(line, field).start..span(line, last).end]);
            put(column, self.push(field, dialect, buffer));
        }
    }

    /// An empty field is a null, and an empty pair of quotes is text of no length.
    fn push(&self, field: &[u8], dialect: Dialect, buffer: &mut Vec<u8>) -> f64 {
        if field.is_empty() {
            return f64::NAN;
        }
        let content = quoted_content(field);
        let is_number = is_number(content.unwrap_or(field).trim_ascii(), dialect);
        let mut text = as_utf8(content.unwrap_or(field), self.encoding);
        if content.is_some() && text.contains('"') {
            text = Cow::Owned(text.replace("\"\"", "\""));
        }
        Text { bytes: text.as_bytes(), is_number }.push(buffer)
    }
}

/// Where a piece of a line is in that line.
fn span(line: &[u8], piece: &[u8]) -> Range<usize> {
    let start = piece.as_ptr().addr() - line.as_ptr().addr();
    start..start + piece.len()
}

/// Digits that begin with a zero, or are too many for an `f64`, are a code and not a number.
fn is_number(field: &[u8], dialect: Dialect) -> bool {
    /// Anything longer is text, and is not parsed.
    const LONGEST_NUMBER: usize = 80;
    let would_lose_digits = field.len() > DIGITS || field.len() > 1 && field[0] == b'0';
    let is_code = would_lose_digits && field.iter().all(u8::is_ascii_digit);
    !is_code && field.len() <= LONGEST_NUMBER && dialect.decimal.parse(field).is_some()
}
