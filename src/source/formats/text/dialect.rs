//! How a text file separates its fields and writes its numbers.

use std::fmt;

use super::number::Decimal;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Dialect {
    /// A space stands for any run of spaces and tabs.
    pub delimiter: u8,
    pub decimal: Decimal,
    /// The byte that is counted to number the lines. Any kind of line ending still ends a line.
    pub newline: u8,
}

impl Dialect {
    pub(super) fn count_lines(self, text: &[u8]) -> u64 {
        memchr::memchr_iter(self.newline, text).count() as u64
    }

    pub(super) fn separates(self, byte: u8) -> bool {
        byte == self.delimiter || self.delimiter == b' ' && byte == b'\t'
    }

    /// Whether this byte is padding around a field.
    pub(super) fn pads(self, byte: u8) -> bool {
        byte == b' ' || byte == b'\t' && self.delimiter != b'\t'
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.delimiter {
            b' ' => f.write_str("separated by spaces"),
            b'\t' => f.write_str("separated by tabs"),
            other => write!(f, "separated by `{}`", char::from(other)),
        }?;
        if self.decimal.mark == Some(b',') { f.write_str(", with decimal commas") } else { Ok(()) }
    }
}
