//! Detects a text file's dialect, header and first row from a sample of its start.
//!
//! The end of the sample is surely data, so the dialect is the one that finds the most numbers there.

use std::collections::BTreeMap;

use super::Dialect;
use super::header::{Layout, begins_with_an_id, header_names, layout_in_comment, with_spaced_names};
use super::lines::{fields, is_comment, line_end_or_break};
use super::number::{Decimal, is_grouped, is_missing};
use super::rows::Table;
use super::totals::{LABEL_COLUMNS, is_only_a_label};
use crate::source::formats::{ReadOptions, check_columns, names};
use crate::util::error::{Error, Result};
use crate::util::text::decode;

/// The delimiters to try. If two do equally well, the earlier wins.
const DELIMITERS: [u8; 5] = *b"\t;,| ";
const ROWS_JUDGED: usize = 200;

pub(super) struct Sniffed {
    pub table: Table,
    /// Where the first row begins.
    pub start: usize,
    pub row_bytes: f64,
    pub count_line: Option<u64>,
    pub note: Option<String>,
}

/// A line that is not blank, and where it begins.
type Line<'a> = (usize, &'a [u8]);

/// The sample as one dialect sees it.
struct Reading<'a> {
    dialect: Dialect,
    lines: Vec<Line<'a>>,
    /// The fields of the last rows that have the usual number of them.
    rows: Vec<Vec<&'a [u8]>>,
    numbers: usize,
}

/// `whole` says that the sample is all of the file.
pub(super) fn sniff(sample: &[u8], whole: bool, options: &ReadOptions) -> Result<Sniffed> {
    // A stray control byte may be in a label, but binary data has many.
    let start = &sample[..sample.len().min(1024)];
    if start.iter().filter(|&&byte| byte < 8).count() > 1 + start.len() / 200 {
        return Err(crate::source::formats::unknown());
    }
    let newline = if sample.contains(&b'\n') { b'\n' } else { b'\r' };
    let stated = sample.strip_prefix(b"\"").unwrap_or(sample).strip_prefix(b"sep=").and_then(<[u8]>::first);
    let delimiters = stated.map_or(&DELIMITERS[..], std::slice::from_ref);
    let decimals = match options.decimal_comma {
        Some(comma) => vec![Decimal { grouped: true, ..if comma { Decimal::COMMA } else { Decimal::POINT } }],
        None => vec![Decimal::POINT, Decimal::COMMA],
    };
    let dialects = delimiters
        .iter()
        .flat_map(|&delimiter| decimals.iter().map(move |&decimal| Dialect { delimiter, decimal, newline }));
    let readings: Vec<_> = dialects.map(|dialect| Reading::new(sample, whole, dialect)).collect();
    let best = readings.iter().rev().max_by_key(|reading| reading.numbers).expect("there is a dialect");
    if best.numbers == 0 {
        let header_alone =
            if whole { readings.iter().find_map(|reading| reading.only_a_header(sample.len())) } else { None };
        return header_alone.ok_or_else(crate::source::formats::unknown);
    }
    let mut sniffed = best.interpret(sample.len(), options)?;
    // With no header to say otherwise, tabs that leave a column empty were only lining the others up.
    let blank_column = (0..best.rows[0].len()).any(|at| best.rows.iter().all(|row| row[at].is_empty()));
    if best.dialect.delimiter == b'\t' && blank_column && sniffed.table.header.is_empty() {
        sniffed = Reading::new(sample, whole, Dialect { delimiter: b' ', ..best.dialect })
            .interpret(sample.len(), options)?;
    }
    Ok(sniffed)
}

impl<'a> Reading<'a> {
    fn new(sample: &'a [u8], whole: bool, dialect: Dialect) -> Self {
        let mut lines = Vec::new();
        let mut at = 0;
        while at < sample.len() {
            let end = line_end_or_break(sample, at, dialect);
            if (whole || end < sample.len()) && !fields(&sample[at..end], dialect).all(<[u8]>::is_empty) {
                lines.push((at, &sample[at..end]));
            }
            at = end + 1;
        }
        let mut reading = Self { dialect, lines, rows: Vec::new(), numbers: 0 };
        let mut by_length = BTreeMap::<usize, (usize, Vec<_>)>::new();
        for (_, line) in reading.lines.iter().rev().filter(|(_, line)| !is_comment(line)).take(ROWS_JUDGED) {
            let row: Vec<_> = fields(line, dialect).collect();
            let numbers = reading.numbers_in(&row);
            if numbers > 0 {
                let (total, rows) = by_length.entry(row.len()).or_default();
                *total += numbers;
                rows.push(row);
            }
        }
        (reading.numbers, reading.rows) = by_length.into_values().max_by_key(|(total, _)| *total).unwrap_or_default();
        reading
    }

    fn is_number(&self, field: &[u8]) -> bool {
        !is_missing(field)
            && !field.ends_with(b",")
            && Decimal { grouped: true, ..self.dialect.decimal }.parse(field).is_some()
    }

    fn numbers_in(&self, row: &[&[u8]]) -> usize {
        row.iter().filter(|field| self.is_number(field)).count()
    }

    /// Labels of totals are not counted, since a short table may have more of them than of points.
    fn is_mostly_text(&self, at: usize) -> bool {
        let is_text = |field: &[u8]| !is_missing(field) && !self.is_number(field);
        let texts = Vec::from_iter(self.rows.iter().map(|row| row[at]).filter(|field| is_text(field)));
        let may_have_labels = at < LABEL_COLUMNS && texts.len() < self.rows.len();
        let labels = texts.iter().filter(|field| may_have_labels && is_only_a_label(field)).count();
        (texts.len() - labels) * 2 > self.rows.len() - labels
    }

    /// Whether the first column has only whole numbers and names, as a column of IDs does.
    fn may_begin_with_ids(&self) -> bool {
        self.rows.iter().all(|row| !self.is_number(row[0]) || row[0].iter().all(u8::is_ascii_digit))
    }

    fn only_a_header(&self, length: usize) -> Option<Sniffed> {
        let names = header_names(self.lines.last()?.1, self.dialect);
        if !names::has_coordinates(names.iter().map(String::as_str)) {
            return None;
        }
        let table = Table {
            dialect: self.dialect,
            least: names.len(),
            is_text: vec![false; names.len()],
            names,
            header: Vec::new(),
            counts: false,
        };
        Some(Sniffed { table, start: length, row_bytes: f64::INFINITY, count_line: None, note: None })
    }

    fn interpret(&self, length: usize, options: &ReadOptions) -> Result<Sniffed> {
        let width = self.rows[0].len();
        check_columns(width)?;
        // A delimiter at the end of each row makes an empty column, which the header may or may not have.
        let last_filled = self.rows.iter().filter_map(|row| row.iter().rposition(|field| !field.is_empty()));
        let filled = last_filled.max().map_or(0, |last| last + 1);
        let kinds = Vec::from_iter((0..width).map(|at| self.is_mostly_text(at)));
        let is_text = |at: usize| kinds[at];
        let values = |row: &[&[u8]]| row.iter().filter(|field| is_missing(field) || self.is_number(field)).count();
        // In a short table, every row may have text in some column that is mostly without it.
        let most_values = self.rows.iter().map(|row| values(&row[..filled])).max().unwrap_or(0);
        let numeric = (0..filled).filter(|&at| !is_text(at)).count().min(most_values);

        // Find the first line that is plainly a row. The lines before it are the header, titles, and perhaps damaged
        // rows.
        let split = |line| fields(line, self.dialect).collect::<Vec<_>>();
        let is_row = |line, row: &[&[u8]]| {
            let has_values = self.numbers_in(row) > 0 || values(row) == row.len();
            !is_comment(line) && row.len() >= filled && has_values && values(&row[..filled]) >= numeric
        };
        let clean = self.lines.iter().position(|&(_, line)| is_row(line, &split(line)));
        let clean = clean.ok_or_else(crate::source::formats::unknown)?;
        // A last column of text may have delimiters in it, and so look like several.
        let fewest = (0..filled).rposition(|at| !is_text(at)).map_or(filled, |last| filled.min(last + 2));
        let header = self.header(&self.lines[..clean], fewest..=width, options)?;
        let after_header = header.as_ref().map_or(0, |(at, _)| at + 1);
        let damaged_row = |&(_, line): &Line<'a>| {
            let row = split(line);
            let numbers = self.numbers_in(&row);
            !is_comment(line)
                && (numbers >= 2 && (row.len() == width || self.is_number(row[0]))
                    || numbers == 1 && row.len() == width && header.is_some())
        };
        let first = self.lines[after_header..clean].iter().position(damaged_row).map_or(clean, |at| after_header + at);
        let count_line = if filled > 1 {
            self.lines[..first].iter().rev().find_map(|(_, line)| decode(line).trim().parse().ok())
        } else {
            None
        };

        let is_unnamed = header.is_none() && options.columns.is_empty();
        let note = if is_unnamed { self.doubt(&self.lines[..first], width) } else { None };
        let note =
            note.or_else(|| self.row_in_comment(&self.lines[after_header..], width, numeric).filter(|_| is_text(0)));
        let (header, names) = match header {
            Some((at, names)) => (self.lines[at].1.to_vec(), names),
            None if filled < 2 && options.columns.is_empty() => return Err(crate::source::formats::unknown()),
            None => (Vec::new(), (0..filled).map(names::unnamed).collect()),
        };
        let least = (0..names.len().min(width)).rposition(|at| !is_text(at)).map_or(0, |last| last + 1);
        let is_text = (0..names.len()).map(|at| at >= width || is_text(at)).collect();
        let dialect = Dialect { decimal: self.decimal(options)?, ..self.dialect };
        let start = self.lines[first].0;
        let row_bytes = (length - start) as f64 / (self.lines.len() - first) as f64;
        Ok(Sniffed {
            table: Table { dialect, names, is_text, least, header, counts: count_line.is_some() },
            start,
            row_bytes,
            count_line,
            note,
        })
    }

    /// Which of `lines` is the header, and its names. A line that names coordinates wins over a row of units below it.
    fn header(
        &self,
        lines: &[Line<'a>],
        widths: std::ops::RangeInclusive<usize>,
        options: &ReadOptions,
    ) -> Result<Option<(usize, Vec<String>)>> {
        let mut fitting = Vec::new();
        let mut misfit = None;
        for (at, &(_, line)) in lines.iter().enumerate() {
            for delimiter in [self.dialect.delimiter].into_iter().chain(DELIMITERS) {
                let mut names = header_names(line, Dialect { delimiter, ..self.dialect });
                let coordinates = names::has_coordinates(names.iter().map(String::as_str));
                if delimiter == b' ' && (coordinates || begins_with_an_id(&names) && self.may_begin_with_ids()) {
                    names = with_spaced_names(names, *widths.end());
                }
                // R names every column but its first, the quoted row numbers.
                if names.len() + 1 == *widths.start()
                    && line.starts_with(b"\"")
                    && self.lines.last().is_some_and(|(_, row)| row.starts_with(b"\""))
                {
                    names.insert(0, "row".into());
                }
                let numbers = names.iter().filter(|name| self.is_number(name.as_bytes())).count();
                if widths.contains(&names.len()) && (coordinates || numbers == 0 && delimiter == self.dialect.delimiter)
                {
                    fitting.push((coordinates, at, names));
                    break;
                } else if coordinates && (!is_comment(line) || self.contradicts(&names, *widths.end())) {
                    misfit = misfit.or(Some(names));
                }
            }
        }
        // A title that happens to have a word for each field does not outweigh a line that names the coordinates.
        fitting.retain(|&(coordinates, at, _)| coordinates || misfit.is_none() || !is_comment(lines[at].1));
        match (fitting.into_iter().max(), misfit) {
            (None, Some(names)) if options.columns.is_empty() => Err(Error::input(format!(
                "its header has {} names ({}), but its rows have {} fields",
                names.len(),
                names.join(", "),
                widths.start()
            ))
            .help("--columns names them all; where commas are also the decimal mark, the file must be saved again")),
            (best, _) => Ok(best.map(|(_, at, names)| (at, names))),
        }
    }

    /// Whether a comment with these words, which do not fit the rows, shows that the rows do not begin with x and y.
    fn contradicts(&self, words: &[String], width: usize) -> bool {
        match layout_in_comment(words, width) {
            Layout::Usual => false,
            Layout::Doubtful => self.may_begin_with_ids(),
            Layout::Other => true,
        }
    }

    /// A note if a comment above rows with no header may say that they do not begin with x and y.
    fn doubt(&self, lines: &[Line<'a>], width: usize) -> Option<String> {
        let words = |line| header_names(line, Dialect { delimiter: b' ', ..self.dialect });
        let (_, line) = lines.iter().find(|(_, line)| layout_in_comment(&words(line), width) == Layout::Doubtful)?;
        let comment = decode(line.trim_ascii());
        Some(format!(
            "has x and y read from its first columns, since `{comment:.60}` does not fit them; --columns names them"
        ))
    }

    /// A note on the first comment that has all the fields and numbers of a row, as one whose name is `#5` has.
    fn row_in_comment(&self, lines: &[Line<'a>], width: usize, numeric: usize) -> Option<String> {
        let is_row = |row: Vec<&[u8]>| row.len() == width && self.numbers_in(&row) >= numeric;
        let (_, line) =
            lines.iter().find(|(_, line)| is_comment(line) && is_row(fields(line, self.dialect).collect()))?;
        let comment = decode(line.trim_ascii());
        Some(format!(
            "has lines such as `{comment:.60}`, which were taken for comments; if they are points, rename them"
        ))
    }

    /// What the rows prove about the decimal mark.
    fn decimal(&self, options: &ReadOptions) -> Result<Decimal> {
        if options.decimal_comma.is_some() {
            return Ok(self.dialect.decimal);
        }
        let numbers = || self.rows.iter().flatten().filter(|field| self.is_number(field));
        let proves = |mark| numbers().any(|field| field.contains(&mark) && !is_grouped(field, mark));
        let grouped = numbers().any(|field| field.contains(&b'.') && field.contains(&b','));
        let has = |mark| numbers().find(|field| field.contains(&mark));
        let mark = match (has(b','), self.dialect.delimiter) {
            (None, delimiter) => (has(b'.').is_some() || delimiter == b',').then_some(b'.'),
            _ if proves(b'.') => Some(b'.'),
            (_, delimiter) if proves(b',') || delimiter == b';' => Some(b','),
            (Some(field), _) => {
                return Err(Error::input(format!(
                    "the comma in `{}` may be a decimal mark, or may group thousands",
                    decode(field)
                ))
                .help("say which with --decimal comma or --decimal point"));
            }
        };
        Ok(Decimal { mark, grouped: grouped || has(b',').is_some() && mark == Some(b'.') })
    }
}
