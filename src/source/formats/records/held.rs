//! A part whose records are made in memory, by the thread that first needs them.

use std::ops::Range;

use super::Picker;
use crate::source::points::{Batch, Filled, Part};
use crate::util::error::Result;

pub(in crate::source::formats) struct Held<F> {
    picker: Picker,
    make: Option<F>,
    records: Vec<u8>,
    left: Range<u64>,
}

impl<'a, F: FnOnce() -> Result<Vec<u8>> + Send + 'a> Held<F> {
    pub(in crate::source::formats) fn part(picker: Picker, make: F) -> Box<dyn Part + 'a> {
        Box::new(Self { picker, make: Some(make), records: Vec::new(), left: 0..0 })
    }

    fn make(&mut self) -> Result<()> {
        if let Some(make) = self.make.take() {
            self.records = make()?;
            self.left = 0..(self.records.len() / self.picker.stride) as u64;
        }
        Ok(())
    }
}

impl<F: FnOnce() -> Result<Vec<u8>> + Send> Part for Held<F> {
    fn count(&mut self) -> Result<u64> {
        self.make().map(|()| self.left.end)
    }

    fn read(&mut self, out: &mut Batch<'_>) -> Result<Filled> {
        self.make()?;
        let Self { picker, records, left, .. } = self;
        picker.read(left, out, |first, bytes| {
            bytes.copy_from_slice(&records[first as usize * picker.stride..][..bytes.len()]);
            Ok(())
        })
    }
}
