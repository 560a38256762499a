//! Rows of text whose columns and count a header declares, as in ASCII PLY and PCD.
//!
//! Nothing is guessed. Each row becomes the record that the binary form of the file would hold.

use std::ops::Range;

use memchr::memchr2_iter;

use super::blocks::{BLOCK, Block, Blocks};
use super::lines::is_comment;
use super::number::{self, Decimal};
use super::{Dialect, SKIP_IT};
use crate::source::formats::input::cut_off;
use crate::source::formats::left_out::LeftOut;
use crate::source::formats::preamble::Preamble;
use crate::source::formats::records::{Held, Picker, Record};
use crate::source::formats::{Header, Input, Opened, ReadOptions, Reader};
use crate::source::points::{Dtype, Parts, Size, with_type};
use crate::util::error::{Error, Result};
use crate::util::text::decode;

/// Programs in some locales write decimal commas, which mean nothing else here.
const EITHER_MARK: Decimal = Decimal { mark: None, grouped: false };

/// What comes next in a row.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::source::formats) enum Token {
    /// The next value of the record.
    Number(Dtype),
    /// A length, and then that many values, which are not kept.
    List,
    /// A value that is not kept. A row has all of its padding values or none.
    Padding,
}

pub(in crate::source::formats) struct Declared {
    pub tokens: Vec<Token>,
    /// The rows of something else, which come before the points.
    pub rows_before: u64,
    pub points: u64,
    /// Whether nothing should follow the points.
    pub is_last: bool,
}

struct DeclaredText {
    declared: Declared,
    input: Input,
    start: u64,
    first_line: u64,
    dialect: Dialect,
    record: Record,
    left_out: LeftOut,
}

impl Declared {
    /// The rows begin where `preamble` ends.
    pub(in crate::source::formats) fn open(
        self,
        format: &str,
        input: Input,
        preamble: &Preamble,
        record: Record,
        options: &ReadOptions,
    ) -> Result<Opened> {
        // A value takes a digit and a space at least.
        let start = preamble.end;
        let room = (input.length - preamble.end).div_ceil(2);
        if room < self.points {
            return Err(cut_off(self.points, room).because("or sooner: that is the most that its size allows"));
        }
        let newline = if input.open()?.load(start - 1, 1)? == b"\r" { b'\r' } else { b'\n' };
        let size = if options.skip_bad { Size::About(self.points) } else { Size::Exactly(self.points) };
        let header = Header {
            nanoseconds: 20.0 * self.tokens.len() as f64,
            scratch: 2 * BLOCK as u64,
            ..Header::new(format, record.fields.clone(), size)
        };
        let reader = DeclaredText {
            declared: self,
            input,
            start,
            first_line: preamble.lines + 1,
            dialect: Dialect { delimiter: b' ', decimal: EITHER_MARK, newline },
            record,
            left_out: LeftOut::new(options.skip_bad),
        };
        Ok((header, Box::new(reader)))
    }
}

impl Reader for DeclaredText {
    fn parts(&self, fields: Vec<usize>, _: usize) -> Result<Parts<'_>> {
        self.left_out.forget();
        let Declared { rows_before, points, is_last, .. } = self.declared;
        let content = Box::new(self.input.open()?.part(self.start, u64::MAX));
        let mut blocks = Blocks::new(content, self.dialect, self.first_line);
        let picker = self.record.picker(&fields);
        let mut seen = 0u64;
        let end = rows_before.saturating_add(points);
        let mut next = move || {
            let block = if is_last || seen < end { blocks.next().transpose()? } else { None };
            let Some(block) = block else {
                return if seen < end { Err(cut_off(points, seen.saturating_sub(rows_before))) } else { Ok(None) };
            };
            let mut own = None::<Range<usize>>;
            for row in rows(&block.text, 0..block.text.len()) {
                if (rows_before..end).contains(&seen) {
                    own = Some(own.map_or(row.start, |own| own.start)..row.end + 1);
                } else if seen >= end && is_last {
                    let line = block.first_line + self.dialect.count_lines(&block.text[..row.start]);
                    return Err(Error::input(format!(
                        "line {line} is beyond the {points} points that the header counts"
                    ))
                    .help("correct the count in the header"));
                }
                seen += 1;
            }
            let own_picker = picker.clone();
            Ok(Some(Held::part(picker.clone(), move || self.records(&block, own.unwrap_or_default(), &own_picker))))
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }

    fn left_out(&self) -> Option<&LeftOut> {
        Some(&self.left_out)
    }
}

/// The ranges of the lines that are neither blank nor comments. `within` ends with a line's ending.
fn rows(text: &[u8], within: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let first = within.start;
    let mut start = within.start;
    let lines = memchr2_iter(b'\n', b'\r', &text[within])
        .map(move |end| std::mem::replace(&mut start, first + end + 1)..first + end);
    lines.filter(|line| match text[line.clone()].trim_ascii_start() {
        [b'0'..=b'9' | b'-', ..] => true,
        line => !line.is_empty() && !is_comment(line),
    })
}

/// A token, and where it goes in the record if it is wanted.
type Step = (Token, Option<usize>);

impl DeclaredText {
    fn records(&self, block: &Block, within: Range<usize>, picker: &Picker) -> Result<Vec<u8>> {
        let mut end = 0;
        let step = |&token: &Token| {
            let Token::Number(dtype) = token else { return (token, None) };
            let bytes = end..end + dtype.size();
            end = bytes.end;
            (token, picker.slices.iter().any(|slice| bytes.contains(&slice.at)).then_some(bytes.start))
        };
        let padded: Vec<Step> = self.declared.tokens.iter().map(step).collect();
        let bare: Vec<Step> = padded.iter().copied().filter(|&(token, _)| token != Token::Padding).collect();

        let mut records = Vec::new();
        let mut record = vec![0; picker.stride];
        let mut line = block.first_line;
        let mut counted = 0;
        for row in rows(&block.text, within) {
            let text = &block.text[row.clone()];
            let has_padding = padded.len() > bare.len() && words(text).count() == padded.len();
            match self.parse(text, if has_padding { &padded } else { &bare }, &mut record) {
                Ok(()) => records.extend_from_slice(&record),
                Err(what) => {
                    line += self.dialect.count_lines(&block.text[counted..row.start]);
                    counted = row.start;
                    self.left_out.meet(line, 1, Error::input(format!("line {line} {what}")).help(SKIP_IT))?;
                }
            }
        }
        Ok(records)
    }

    /// Parses one row into `record`. The error completes a sentence that begins with the line's number.
    fn parse(&self, row: &[u8], steps: &[Step], record: &mut [u8]) -> std::result::Result<(), String> {
        let miscounted = |than| format!("has {} values, which is {than} than the header declares", words(row).count());
        let shown = |word| format!("{:.40}", decode(word).escape_debug().to_string());
        let mut rest = words(row);
        for &(token, place) in steps {
            let word = rest.next().ok_or_else(|| miscounted("fewer"))?;
            match (token, place) {
                (Token::Number(dtype), Some(at)) => store(word, dtype, &mut record[at..]).ok_or_else(|| {
                    let field = self.record.slices.iter().position(|slice| slice.at == at).unwrap_or(0);
                    format!(
                        "has `{}` in column `{}`, which is not a number of type {dtype}",
                        shown(word),
                        self.record.fields[field].name
                    )
                })?,
                (Token::List, _) => {
                    let length: usize =
                        integer(word).ok_or_else(|| format!("has `{}` as a list's length", shown(word)))?;
                    if rest.by_ref().take(length).count() != length {
                        return Err(miscounted("fewer"));
                    }
                }
                _ => {}
            }
        }
        if rest.next().is_some() { Err(miscounted("more")) } else { Ok(()) }
    }
}

fn words(row: &[u8]) -> impl Iterator<Item = &[u8]> {
    row.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

fn integer<T: std::str::FromStr>(word: &[u8]) -> Option<T> {
    str::from_utf8(word).ok()?.parse().ok()
}

/// Writes `word` at the start of `out`, if it is a number that the type can hold.
#[expect(clippy::unnecessary_cast, reason = "the same lines serve every type")]
fn store(word: &[u8], dtype: Dtype, out: &mut [u8]) -> Option<()> {
    let quick = number::quick(word, 0, b'.').filter(|&(_, end)| end == word.len());
    let value = quick.map(|(value, _)| value).or_else(|| EITHER_MARK.parse(word))?;
    with_type!(dtype, T => {
        let stored = match dtype {
            Dtype::F32 | Dtype::F64 => value as T,
            // An `f64` would lose the last digits.
            _ if value.abs() >= crate::util::exact::WHOLE_LIMIT => integer(word)?,
            _ => Some(value as T).filter(|&stored| stored as f64 == value)?,
        };
        out[..size_of::<T>()].copy_from_slice(&stored.to_le_bytes());
    });
    Some(())
}
