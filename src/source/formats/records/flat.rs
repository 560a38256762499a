//! A record that is built up field by field, and a file that is a run of them.

use super::{Kind, Picker, Slice};
use crate::source::formats::input::{SURPLUS, cut_off};
use crate::source::formats::{Field, Header, Input, Opened, Reader, check_columns, names};
use crate::source::points::{Dtype, Parts, Size};
use crate::util::error::{Error, Result};
use crate::util::human;

const LONGEST_RECORD: usize = 1 << 24;

#[derive(Clone, Debug, Default)]
pub(in crate::source::formats) struct Record {
    pub fields: Vec<Field>,
    /// Where each of the fields is.
    pub slices: Vec<Slice>,
    pub stride: usize,
}

impl Record {
    pub(in crate::source::formats) fn push(&mut self, name: String, dtype: Dtype, kind: Kind) -> Result<()> {
        check_columns(self.fields.len() + 1)?;
        self.fields.push(Field::new(name, dtype));
        self.slices.push(Slice { at: self.stride, kind });
        self.pad(if matches!(kind, Kind::Half { .. }) { 2 } else { dtype.size() })
    }

    /// Adds a column for each of `count` numbers.
    pub(in crate::source::formats) fn push_array(
        &mut self,
        name: &str,
        count: usize,
        dtype: Dtype,
        kind: Kind,
    ) -> Result<()> {
        (0..count).try_for_each(|at| self.push(names::element(name, at, count), dtype, kind))
    }

    /// Passes over bytes that are no column.
    pub(in crate::source::formats) fn pad(&mut self, bytes: usize) -> Result<()> {
        self.stride = self.stride.saturating_add(bytes);
        if self.stride <= LONGEST_RECORD {
            return Ok(());
        }
        Err(Error::input(format!("a record is longer than the limit of {}", human::bytes(LONGEST_RECORD as u64)))
            .help("save it again with only the columns that are needed"))
    }

    pub(in crate::source::formats) fn picker(&self, fields: &[usize]) -> Picker {
        Picker { stride: self.stride, slices: fields.iter().map(|&field| self.slices[field]).collect() }
    }
}

/// Records that lie one after another.
pub(in crate::source::formats) struct Flat {
    input: Input,
    start: u64,
    points: u64,
    record: Record,
}

impl Flat {
    /// `record` must not be empty. `is_last` says that nothing should follow the points.
    pub(in crate::source::formats) fn open(
        format: String,
        input: Input,
        start: u64,
        points: u64,
        record: Record,
        is_last: bool,
    ) -> Result<Opened> {
        let room = input.length.saturating_sub(start) / record.stride as u64;
        if room < points {
            return Err(cut_off(points, room));
        }
        let mut header = Header::new(format, record.fields.clone(), Size::Exactly(points));
        if room > points && is_last {
            header.notes.push(SURPLUS.into());
        }
        Ok((header, Box::new(Self { input, start, points, record })))
    }
}

impl Reader for Flat {
    fn parts(&self, fields: Vec<usize>, part_points: usize) -> Result<Parts<'_>> {
        let picker = self.record.picker(&fields);
        let file = self.input.open()?.part(self.start, u64::MAX);
        Ok(picker.split_into_parts(file, self.points, part_points))
    }
}
