//! Delimited text: CSV, TSV, XYZ and PTS, plain or gzipped.
//!
//! A sample from the start settles the dialect. The file is then cut into blocks of whole lines by one thread at a
//! time, and the blocks are parsed in parallel.

mod blocks;
mod declared;
mod dialect;
mod header;
mod lines;
mod number;
mod rows;
mod sniff;
mod spelling;
mod totals;

use std::io::{self, Read};
use std::sync::Arc;

use blocks::Blocks;
pub(super) use declared::{Declared, Token};
use dialect::Dialect;
use rows::{Rows, Table};
use spelling::Spelling;

use super::input::{cut_off, unreadable};
use super::left_out::LeftOut;
use super::text_columns::TextField;
use super::{Field, Header, Input, Opened, ReadOptions, Reader};
use crate::source::points::{Dtype, Part, Parts, Size};
use crate::util::error::Result;
use crate::util::naming::extension;
use crate::util::text::{older_encoding, without_utf16};

pub(super) const EXTENSIONS: [&str; 8] = ["csv", "tsv", "xyz", "pts", "txt", "asc", "dat", "gz"];

/// The header and some rows must be within this many bytes of the start.
const SAMPLE: usize = 1 << 18;

const SKIP_IT: &str = "correct that line, or leave out such lines with --skip-bad";

struct Text {
    input: Input,
    table: Table,
    /// Where the rows begin in the decoded text, and on which line.
    start: u64,
    first_line: u64,
    /// The count line of a PTS file.
    promised: Option<u64>,
    left_out: LeftOut,
}

/// Whether these bytes are lines of ASCII, as binary records almost never are.
pub(super) fn is_plain(head: &[u8]) -> bool {
    head.contains(&b'\n') && head.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
}

/// Up to `length` bytes from the start of the content.
pub(super) fn decoded_head(input: &Input, length: usize) -> Result<Vec<u8>> {
    let mut head = Vec::new();
    content(input)?.take(length as u64).read_to_end(&mut head).map_err(unreadable)?;
    Ok(head)
}

/// The bytes, unzipped, and not in UTF-16.
pub(super) fn content(input: &Input) -> Result<Box<dyn Read + Send>> {
    Ok(Box::new(without_utf16(input.unzipped()?)))
}

pub(super) fn open(input: Input, options: &ReadOptions) -> Result<Opened> {
    let sample = decoded_head(&input, SAMPLE)?;
    let gzipped = input.is_gzipped()?;
    let found = sniff::sniff(&sample, sample.len() < SAMPLE, options)?;

    let bytes = input.length as f64 * if gzipped { 3.0 } else { 1.0 };
    let size = Size::About((bytes / found.row_bytes) as u64);
    let mut fields: Vec<_> = found.table.names.iter().map(|name| Field::new(name.clone(), Dtype::F64)).collect();
    let is_pts = extension(&input.path) == "pts" || gzipped && extension(&input.path.with_extension("")) == "pts";
    if found.table.header.is_empty() && (is_pts || found.count_line.is_some()) {
        header::name_as_pts(&mut fields);
    }
    let format = format!("{}text, {}", if gzipped { "gzipped " } else { "" }, found.table.dialect);
    let header = Header {
        texts: (0..fields.len()).map(|position| TextField { own_name: None, position }).collect(),
        nanoseconds: 2.0 * found.row_bytes,
        scratch: blocks::BLOCK as u64,
        notes: found.note.into_iter().collect(),
        ..Header::new(format, fields, size)
    };
    let promised = if is_pts { found.count_line } else { None };
    let first_line = 1 + found.table.dialect.count_lines(&sample[..found.start]);
    let left_out = LeftOut::new(options.skip_bad);
    let reader = Text { input, table: found.table, start: found.start as u64, first_line, promised, left_out };
    Ok((header, Box::new(reader)))
}

impl Text {
    /// What reads those of these fields that are text, if there are any.
    fn spelling(&self, fields: &[usize]) -> Result<Option<Arc<Spelling>>> {
        let count = self.table.names.len();
        if fields.iter().all(|&field| field < count) {
            return Ok(None);
        }
        let wanted = (count..2 * count).map(|text| fields.iter().position(|&field| field == text)).collect();
        Ok(Some(Arc::new(Spelling { wanted, encoding: older_encoding(&decoded_head(&self.input, SAMPLE)?) })))
    }
}

impl Reader for Text {
    fn parts(&self, fields: Vec<usize>, _: usize) -> Result<Parts<'_>> {
        self.left_out.forget();
        let mut content = content(&self.input)?;
        io::copy(&mut content.by_ref().take(self.start), &mut io::sink()).map_err(unreadable)?;
        let mut blocks = Blocks::new(content, self.table.dialect, self.first_line);
        let wanted = self.table.wanted(&fields);
        let spelling = self.spelling(&fields)?;
        let mut promised = self.promised;
        Ok(Box::new(std::iter::from_fn(move || match blocks.next() {
            Some(block) => Some(block.map(|block| {
                Box::new(Rows::new(&self.table, &self.left_out, wanted.clone(), spelling.clone(), block))
                    as Box<dyn Part>
            })),
            None => {
                let lines = blocks.line - self.first_line;
                let promised = promised.take()?;
                if lines < promised { Some(Err(cut_off(promised, lines))) } else { None }
            }
        })))
    }

    fn left_out(&self) -> Option<&LeftOut> {
        Some(&self.left_out)
    }
}
