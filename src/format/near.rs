//! The part of some files that may lie within bounds.
//!
//! Headers lie, so a file is passed over only if a sample of its points is within the box that it states.

use rayon::prelude::*;

use super::reader::Narrowed;
use super::source::Source;
use super::{Files, Reader};
use crate::error::Result;
use crate::points::{Batch, Cloud, Column, Decode, Facts, Layout, Parts, Request, Size, Skipped};

/// A sample is this many runs of points, spread over the file, and one more at its end.
const RUNS: usize = 8;
const RUN: usize = 256;

pub(super) struct Near<'a> {
    files: &'a Files,
    /// The sources that are read. Those with no [`Narrowed`] are read whole.
    kept: Vec<(&'a Source, Option<Narrowed<'a>>)>,
    outside: Skipped,
}

enum Choice<'a> {
    Read(Option<Narrowed<'a>>),
    Skip { points: u64 },
}

impl<'a> Near<'a> {
    /// `None` if everything must be read.
    pub(super) fn new(files: &'a Files, ranges: &[(usize, [f64; 2])]) -> Option<Self> {
        let sources: Vec<_> = files.holding_points().collect();
        let choices: Vec<_> = sources.par_iter().map(|source| choose(source, files.columns(), ranges)).collect();
        let (mut kept, mut outside) = (Vec::new(), Skipped::default());
        for (source, choice) in sources.into_iter().zip(choices) {
            match choice {
                Choice::Skip { points } => {
                    outside.outside_files += 1;
                    outside.outside_points += points;
                }
                Choice::Read(narrowed) => {
                    outside.outside_nodes += narrowed.as_ref().map_or(0, |narrowed| narrowed.skipped_nodes);
                    outside.outside_points += narrowed.as_ref().map_or(0, |narrowed| narrowed.skipped_points);
                    kept.push((source, narrowed));
                }
            }
        }
        (outside.outside_points > 0).then_some(Self { files, kept, outside })
    }

    fn readers(&self) -> impl Iterator<Item = (&Source, &dyn Reader)> {
        self.kept.iter().filter(|(source, _)| !source.is_set_aside()).map(|(source, narrowed)| {
            (*source, narrowed.as_ref().map_or(&*source.reader, |narrowed| &*narrowed.reader))
        })
    }
}

fn choose<'a>(source: &'a Source, schema: &[Column], ranges: &[(usize, [f64; 2])]) -> Choice<'a> {
    let in_file = |&(column, range): &(usize, [f64; 2])| Some((source.place(&schema[column])?, range));
    let Some(ranges) = ranges.iter().map(in_file).collect::<Option<Vec<_>>>() else { return Choice::Read(None) };
    // A box may be from before the points were rounded, so it is given a step to spare.
    let stated = |&(place, wanted): &(usize, [f64; 2])| {
        let field = &source.header.fields[place];
        let (step, [low, high]) = (field.scale.map_or(0.0, |scale| scale.scale.abs()), field.range?);
        Some((place, [low - step, high + step], wanted))
    };
    let boxes: Vec<_> = ranges.iter().filter_map(stated).collect();
    if let Some(points) = source.header.size.exactly()
        && boxes.iter().any(|(_, stated, wanted)| stated[1] < wanted[0] || stated[0] > wanted[1])
        // A file that cannot be sampled is read, which reports its fault.
        && sample_agrees(source, points, &boxes).unwrap_or(false)
    {
        return Choice::Skip { points };
    }
    Choice::Read(source.reader.within(&ranges))
}

fn sample_agrees(source: &Source, points: u64, boxes: &[(usize, [f64; 2], [f64; 2])]) -> Result<bool> {
    let fields: Vec<_> = boxes.iter().map(|&(place, ..)| &source.header.fields[place]).collect();
    let layout = Layout::new(&fields.iter().map(|field| field.dtype).collect::<Vec<_>>(), RUN);
    let (mut buffer, mut scratch, mut values) = (vec![0u64; layout.bytes / 8], Vec::new(), [0.0; RUN]);
    let mut batch = Batch { bytes: bytemuck::cast_slice_mut(&mut buffer), layout: &layout, scratch: &mut scratch };

    // Where the reader has a choice, the last part is one run, since that is where points are appended.
    let each = ((points as usize).saturating_sub(RUN / 2) / RUNS).max(RUN);
    let parts = source.reader.parts(boxes.iter().map(|&(place, ..)| place).collect(), each)?;
    let parts = parts.collect::<Result<Vec<_>>>()?;
    let (count, apart) = (parts.len(), (parts.len() / RUNS).max(1));
    for (_, mut part) in parts.into_iter().enumerate().filter(|(at, _)| at % apart == 0 || at + 1 == count) {
        let filled = part.read(&mut batch)?.points;
        for (column, (field, (_, [low, high], _))) in fields.iter().zip(boxes).enumerate() {
            let decode = field.scale.map_or(Decode::PLAIN, |scale| Decode {
                multiply: scale.scale,
                add: scale.offset,
                divide: 1.0,
            });
            decode.numerators(field.dtype, batch.raw(column, 0..filled), &mut values[..filled]);
            if values[..filled].iter().any(|value| value < low || value > high) {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

impl Cloud for Near<'_> {
    fn schema(&self) -> Vec<Column> {
        self.files.schema()
    }

    fn facts(&self) -> Facts {
        let facts = self.files.facts();
        let size = match facts.size {
            Size::Exactly(points) => Size::Exactly(points.saturating_sub(self.outside.outside_points)),
            Size::About(points) => Size::About(points.saturating_sub(self.outside.outside_points)),
            Size::Unknown => Size::Unknown,
        };
        Facts { size, ..facts }
    }

    fn stated_range(&self, column: usize) -> Option<[f64; 2]> {
        self.files.stated_range(column)
    }

    fn notes(&self) -> Vec<String> {
        Cloud::notes(self.files)
    }

    fn parts(&self, request: &Request) -> Result<Parts<'_>> {
        self.files.deal(self.readers().collect(), request)
    }

    #[cfg(feature = "laz")]
    fn unpacker(&self, columns: &[usize]) -> Option<crate::points::Unpacker> {
        self.files.unpacker_of(self.readers(), columns)
    }

    fn set_aside_failures(&self) -> bool {
        self.files.set_aside_failures()
    }

    fn skipped(&self) -> Skipped {
        let mut skipped = self.outside.clone();
        skipped.add_from_inputs(&self.files.skipped());
        for narrowed in self.kept.iter().filter(|(source, _)| source.is_set_aside()).flat_map(|(_, narrowed)| narrowed)
        {
            skipped.outside_nodes -= narrowed.skipped_nodes;
            skipped.outside_points -= narrowed.skipped_points;
        }
        skipped
    }
}
