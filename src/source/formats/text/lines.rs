//! Lines and fields. A quote means something only at the start of a field; it then runs over delimiters and lines.

use memchr::{memchr, memchr2, memchr3};

use super::Dialect;

pub(super) fn is_comment(line: &[u8]) -> bool {
    let line = line.trim_ascii_start();
    let missing_value = line.get(..4).is_some_and(|start| start.eq_ignore_ascii_case(b"#n/a"));
    let marks: [&[u8]; 4] = [b"#", b"//", b"\"#", b"```"];
    marks.iter().any(|mark| line.starts_with(mark)) && !missing_value || line == b"\x1a"
}

/// Where the line that begins at `start` ends: at its ending, or the end of the text. `None` if a quote is left open.
pub(super) fn line_end(text: &[u8], start: usize, dialect: Dialect) -> Option<usize> {
    let mut at = start;
    loop {
        let Some(found) = memchr3(b'\n', b'\r', b'"', &text[at..]).map(|found| at + found) else {
            return Some(text.len());
        };
        if text[found] != b'"' {
            return Some(found);
        }
        let before = &text[start..found];
        let last = before.iter().rev().find(|&&byte| dialect.separates(byte) || !dialect.pads(byte));
        let opens = last.is_none_or(|&byte| dialect.separates(byte)) && !is_comment(before);
        at = if opens { closing_quote(text, found)? } else { found } + 1;
    }
}

/// Like [`line_end`], but a line with an open quote ends at its first ending.
pub(super) fn line_end_or_break(text: &[u8], start: usize, dialect: Dialect) -> usize {
    let first_break = || memchr2(b'\n', b'\r', &text[start..]).map_or(text.len(), |found| start + found);
    line_end(text, start, dialect).unwrap_or_else(first_break)
}

fn closing_quote(text: &[u8], opening: usize) -> Option<usize> {
    let mut at = opening + 1;
    loop {
        at += memchr(b'"', &text[at..])?;
        if text.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

/// The fields of one line, less their padding and outer quotes.
pub(super) fn fields(line: &[u8], dialect: Dialect) -> impl Iterator<Item = &[u8]> {
    raw_fields(line, dialect).map(|field| quoted_content(field).map_or(field, <[u8]>::trim_ascii))
}

/// What is between the quotes of a field that has them.
pub(super) fn quoted_content(field: &[u8]) -> Option<&[u8]> {
    let is_quoted = field.starts_with(b"\"") && closing_quote(field, 0)? + 1 == field.len();
    is_quoted.then(|| &field[1..field.len() - 1])
}

/// The fields of one line, less their padding.
pub(super) fn raw_fields(line: &[u8], dialect: Dialect) -> impl Iterator<Item = &[u8]> {
    let ragged = dialect.delimiter == b' ';
    let mut rest = Some(line);
    std::iter::from_fn(move || {
        let line = rest?;
        let line = &line[line.iter().take_while(|&&byte| dialect.pads(byte)).count()..];
        let quoted = if line.starts_with(b"\"") { closing_quote(line, 0).unwrap_or(0) } else { 0 };
        let end = line[quoted..].iter().position(|&byte| dialect.separates(byte)).map(|found| quoted + found);
        rest = end.map(|end| &line[end + 1..]);
        if ragged && line.is_empty() { None } else { Some(line[..end.unwrap_or(line.len())].trim_ascii()) }
    })
}
