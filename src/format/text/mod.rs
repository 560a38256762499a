//! Delimited text: CSV, TSV, XYZ and PTS, plain or gzipped.
//!
//! A sample from the start settles the dialect. The file is then cut into blocks of whole lines by one thread at a
//! time, and the blocks are parsed in parallel.

mod blocks;
mod declared;
mod dialect;
mod lines;
mod number;
mod rows;
mod sniff;

use std::borrow::Cow;
use std::io::{self, Read};

use blocks::Blocks;
pub(super) use declared::{Declared, Token};
use dialect::Dialect;
use rows::{Rows, Table};

use super::bad_lines::BadLines;
use super::input::{cut_off, extension, unreadable};
use super::{Field, Header, Input, Opened, ReadOptions, Reader};
use crate::error::Result;
use crate::points::{Dtype, Part, Parts, Size};

pub(super) const EXTENSIONS: [&str; 8] = ["csv", "tsv", "xyz", "pts", "txt", "asc", "dat", "gz"];

const GZIP: &[u8] = b"\x1f\x8b";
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
    bad_lines: BadLines,
}

/// UTF-16 with a byte order mark comes out as UTF-8. Anything else comes out as it is, less a mark.
pub(super) fn decoded(bytes: impl Read + Send) -> impl Read + Send {
    encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// UTF-8 if it can be, and else Latin-1.
pub(super) fn string(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes)
        .map_or_else(|_| bytes.iter().map(|&byte| char::from(byte)).collect::<String>().into(), Cow::from)
}

/// Whether these bytes are lines of ASCII, as binary records almost never are.
pub(super) fn is_plain(head: &[u8]) -> bool {
    head.contains(&b'\n') && head.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
}

/// Up to `length` bytes from the start of the content.
pub(super) fn decoded_head(input: &Input, length: usize) -> Result<Vec<u8>> {
    let mut head = Vec::new();
    content(input)?.0.take(length as u64).read_to_end(&mut head).map_err(unreadable)?;
    Ok(head)
}

/// The bytes, unzipped and [`decoded`], and whether they were gzipped.
pub(super) fn content(input: &Input) -> Result<(Box<dyn Read + Send>, bool)> {
    let (file, gzipped) = (input.open()?, input.head(GZIP.len())? == GZIP);
    Ok((
        if gzipped { Box::new(decoded(flate2::read::MultiGzDecoder::new(file))) } else { Box::new(decoded(file)) },
        gzipped,
    ))
}

pub(super) fn open(input: Input, options: &ReadOptions) -> Result<Opened> {
    let (sample, gzipped) = (decoded_head(&input, SAMPLE)?, input.head(GZIP.len())? == GZIP);
    let found = sniff::sniff(&sample, sample.len() < SAMPLE, options)?;

    let bytes = input.length as f64 * if gzipped { 3.0 } else { 1.0 };
    let size = Size::About((bytes / found.row_bytes) as u64);
    let fields = found.table.names.iter().map(|name| Field::new(name.clone(), Dtype::F64)).collect();
    let format = format!("{}text, {}", if gzipped { "gzipped " } else { "" }, found.table.dialect);
    let header = Header {
        nanoseconds: 2.0 * found.row_bytes,
        scratch: blocks::BLOCK as u64,
        ..Header::new(format, fields, size)
    };
    let promised = found.count_line.filter(|_| extension(&input.path) == "pts");
    let first_line = 1 + found.table.dialect.count_lines(&sample[..found.start]);
    let bad_lines = BadLines::new(options.skip_bad);
    Ok((
        header,
        Box::new(Text { input, table: found.table, start: found.start as u64, first_line, promised, bad_lines }),
    ))
}

impl Reader for Text {
    fn parts(&self, fields: Vec<usize>, _: usize) -> Result<Parts<'_>> {
        self.bad_lines.forget();
        let mut content = content(&self.input)?.0;
        io::copy(&mut content.by_ref().take(self.start), &mut io::sink()).map_err(unreadable)?;
        let (mut blocks, wanted) =
            (Blocks::new(content, self.table.dialect, self.first_line), self.table.wanted(&fields));
        let mut promised = self.promised;
        Ok(Box::new(std::iter::from_fn(move || match blocks.next() {
            Some(block) => Some(block.map(|block| {
                Box::new(Rows::new(&self.table, &self.bad_lines, wanted.clone(), block)) as Box<dyn Part>
            })),
            None => {
                let lines = blocks.line - self.first_line;
                promised.take().filter(|&promised| lines < promised).map(|promised| Err(cut_off(promised, lines)))
            }
        })))
    }

    fn bad_lines(&self) -> Option<&BadLines> {
        Some(&self.bad_lines)
    }
}
