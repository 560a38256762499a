//! Decides which columns `--keep-text` writes as text.
//!
//! Parquet declares its strings. A delimited file declares nothing, and its first word may be on its last line, so a
//! pass looks at the values. That pass ends as soon as every column in doubt has been seen to hold text.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::backend::binning::HostSegment;
use crate::engine::{Scan, emit};
use crate::plan::WritingPlan;
use crate::source::formats::InputFile;
use crate::source::points::text::Text;
use crate::source::points::{Column, find_column};
use crate::util::error::{Error, Result};

/// All places are in the schema of the padded cloud.
#[derive(Clone)]
pub(super) struct KeptText {
    /// The columns that are known to be text.
    pub places: Vec<usize>,
    /// The columns of delimited files whose values have not been looked at.
    in_doubt: Vec<usize>,
    /// The columns that the job reads as numbers. Every pass reads them so, and thus finds the same bad lines.
    pub job_places: Vec<usize>,
}

impl KeptText {
    /// `numbers` are the first columns of `schema`, and the rest are of text.
    pub(super) fn new(schema: &[Column], numbers: &[Column], inputs: &[InputFile<'_>], job_places: &[usize]) -> Self {
        let axes = Vec::from_iter(["x", "y", "z"].into_iter().filter_map(|axis| find_column(numbers, axis).ok()));
        let is_declared = |&place: &usize| inputs.iter().any(|input| input.declares_text(&schema[place]));
        let (places, mut in_doubt): (Vec<_>, Vec<_>) = (numbers.len()..schema.len()).partition(is_declared);
        in_doubt.retain(|&place| axes.iter().all(|&axis| numbers[axis].name() != schema[place].name()));
        let mut job_places = [&axes, job_places].concat();
        job_places.sort_unstable();
        job_places.dedup();
        Self { places, in_doubt, job_places }
    }

    pub(super) fn may_have_any(&self) -> bool {
        !self.places.is_empty() || self.needs_a_pass()
    }

    pub(super) fn needs_a_pass(&self) -> bool {
        !self.in_doubt.is_empty()
    }

    /// Reads the columns that are in doubt, and keeps each that has a value which is not a number.
    pub(super) fn settle(&mut self, scan: &Scan<'_>, plan: WritingPlan) -> Result<()> {
        let read = [&self.in_doubt[..], &self.job_places].concat();
        let has_text = scan.skipping_bad_files(|| {
            let has_text = Vec::from_iter(self.in_doubt.iter().map(|_| AtomicBool::new(false)));
            let look = |segment: &HostSegment<'_>| {
                let is_text = |&place: &f64| Text::at(segment.text, place).is_some_and(|text| !text.is_number);
                for (found, column) in has_text.iter().zip(segment.columns) {
                    found.fetch_or(bytemuck::cast_slice(column).iter().any(is_text), Relaxed);
                }
                has_text.iter().all(|found| found.load(Relaxed))
            };
            emit::any_segment(scan, &read, plan, look)?;
            Ok(has_text)
        })?;
        let settled = self.in_doubt.drain(..).zip(has_text);
        self.places.extend(settled.filter_map(|(place, found)| found.into_inner().then_some(place)));
        self.places.sort_unstable();
        Ok(())
    }

    /// Whether a column of numbers is written as text instead. It is an error if an input has it only as numbers.
    pub(super) fn replaces(&self, column: &Column, schema: &[Column], inputs: &[InputFile<'_>]) -> Result<bool> {
        let as_text = column.clone().into_text();
        let is_kept = |input: &&InputFile<'_>| {
            let own = input.position(&as_text);
            own.is_some() && self.places.iter().any(|&place| input.position(&schema[place]) == own)
        };
        // A file that declares text beside numbers of a like name has two columns.
        let has_both = |input: &InputFile<'_>| input.declares_text(&as_text) && input.position(column).is_some();
        let Some(with_text) = inputs.iter().filter(is_kept).find(|input| !has_both(input)) else { return Ok(false) };
        match inputs.iter().find(|input| input.position(column).is_some() && !is_kept(input)) {
            None => Ok(!inputs.iter().any(has_both)),
            Some(with_numbers) => {
                Err(Error::usage(format!("the column `{}` is not text in every input", column.name()))
                    .because(format!("it is text in {}", with_text.path().display()))
                    .because(format!("it is numbers in {}", with_numbers.path().display()))
                    .help("write these inputs in separate jobs, or leave out --keep-text"))
            }
        }
    }
}
