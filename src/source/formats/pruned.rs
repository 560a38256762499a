//! The part of some files that may lie within bounds.
//!
//! Headers lie, so a file is passed over only if a sample of its points is within the box that it states.

use rayon::prelude::*;

use super::reader::PrunedFile;
use super::source::Source;
use super::{Files, Reader};
use crate::source::points::{
    Area, Batch, Cloud, Column, Decode, Gap, Layout, Part, Parts, Request, Size, Skipped, SourceStats,
};
use crate::util::error::Result;

/// A sample is this many runs of points, spread over the file, and one more at its end.
const RUNS: usize = 8;
const RUN: usize = 256;

pub(super) struct PrunedFiles<'a> {
    files: &'a Files,
    /// Every source that holds points, in order.
    choices: Vec<(&'a Source, Choice<'a>)>,
    keeps_indexes: bool,
}

/// How much of a file is read.
enum Choice<'a> {
    Whole,
    SomeNodes(PrunedFile<'a>),
    Nothing(Unread),
}

/// The reader of a file that lies outside the area. It gives a gap of the file's length.
struct Unread {
    points: u64,
}

impl Reader for Unread {
    fn parts(&self, _: Vec<usize>, _: usize) -> Result<Parts<'_>> {
        Ok(Box::new(std::iter::once(Ok(Box::new(Gap(self.points)) as Box<dyn Part>))))
    }
}

impl<'a> PrunedFiles<'a> {
    /// `None` if everything must be read.
    pub(super) fn new(files: &'a Files, area: &Area) -> Option<Self> {
        let sources: Vec<_> = files.holding_points().collect();
        let choices = sources.into_par_iter().map(|source| (source, choose(source, files.columns(), area))).collect();
        let pruned = Self { files, choices, keeps_indexes: area.keeps_indexes };
        (pruned.outside().outside_points > 0).then_some(pruned)
    }

    fn in_use(&self) -> impl Iterator<Item = &(&'a Source, Choice<'a>)> {
        self.choices.iter().filter(|(source, _)| !source.is_set_aside())
    }

    fn readers(&self) -> impl Iterator<Item = (&Source, &dyn Reader)> {
        self.in_use().filter_map(|(source, choice)| {
            let reader: &dyn Reader = match choice {
                Choice::Whole => &*source.reader,
                Choice::SomeNodes(pruned) => &*pruned.reader,
                Choice::Nothing(unread) if self.keeps_indexes => unread,
                Choice::Nothing(_) => return None,
            };
            Some((*source, reader))
        })
    }

    /// The account of what lies outside the area, and is not read.
    fn outside(&self) -> Skipped {
        let mut outside = Skipped::default();
        for (_, choice) in self.in_use() {
            match choice {
                Choice::Whole => {}
                Choice::SomeNodes(pruned) => {
                    outside.outside_nodes += pruned.skipped_nodes;
                    outside.outside_points += pruned.skipped_points;
                }
                Choice::Nothing(unread) => {
                    outside.outside_files += 1;
                    outside.outside_points += unread.points;
                }
            }
        }
        outside
    }
}

fn choose<'a>(source: &'a Source, schema: &[Column], area: &Area) -> Choice<'a> {
    let in_file = |&(column, range): &(usize, [f64; 2])| Some((source.place(&schema[column])?, range));
    let Some(ranges) = area.ranges.iter().map(in_file).collect::<Option<Vec<_>>>() else { return Choice::Whole };
    // A box may be from before the points were rounded, so it is given a step to spare.
    let stated = |&(place, wanted): &(usize, [f64; 2])| {
        let field = &source.header.fields[place];
        let step = field.scale.map_or(0.0, |scale| scale.scale.abs());
        let [low, high] = field.range?;
        Some((place, [low - step, high + step], wanted))
    };
    let boxes: Vec<_> = ranges.iter().filter_map(stated).collect();
    if let Some(points) = source.header.size.exactly()
        && boxes.iter().any(|(_, stated, wanted)| stated[1] < wanted[0] || stated[0] > wanted[1])
        // A file that cannot be sampled is read, which reports its fault.
        && sample_agrees(source, points, &boxes).unwrap_or(false)
    {
        return Choice::Nothing(Unread { points });
    }
    let in_file = Area { ranges, keeps_indexes: area.keeps_indexes };
    source.reader.prune(&in_file).map_or(Choice::Whole, Choice::SomeNodes)
}

fn sample_agrees(source: &Source, points: u64, boxes: &[(usize, [f64; 2], [f64; 2])]) -> Result<bool> {
    let fields: Vec<_> = boxes.iter().map(|&(place, ..)| &source.header.fields[place]).collect();
    let layout = Layout::new(&fields.iter().map(|field| field.dtype).collect::<Vec<_>>(), RUN);
    let mut buffer = vec![0u64; layout.bytes / 8];
    let mut scratch = Vec::new();
    let mut values = [0.0; RUN];
    let mut batch = Batch { bytes: bytemuck::cast_slice_mut(&mut buffer), layout: &layout, scratch: &mut scratch };

    // Where the reader has a choice, the last part is one run, since that is where points are appended.
    let each = ((points as usize).saturating_sub(RUN / 2) / RUNS).max(RUN);
    let parts = source.reader.parts(boxes.iter().map(|&(place, ..)| place).collect(), each)?;
    let parts = parts.collect::<Result<Vec<_>>>()?;
    let count = parts.len();
    let apart = (parts.len() / RUNS).max(1);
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

impl Cloud for PrunedFiles<'_> {
    fn schema(&self) -> Vec<Column> {
        self.files.schema()
    }

    fn stats(&self) -> SourceStats {
        let stats = self.files.stats();
        let unread = self.outside().outside_points;
        let size = match stats.size {
            Size::Exactly(points) => Size::Exactly(points.saturating_sub(unread)),
            Size::About(points) => Size::About(points.saturating_sub(unread)),
            Size::Unknown => Size::Unknown,
        };
        SourceStats { size, ..stats }
    }

    fn stated_range(&self, column: usize) -> Option<[f64; 2]> {
        self.files.stated_range(column)
    }

    fn parts(&self, request: &Request) -> Result<Parts<'_>> {
        self.files.split_into_parts(self.readers().collect(), request)
    }

    #[cfg(feature = "laz")]
    fn device_decoder(&self, columns: &[usize]) -> Option<crate::source::points::DeviceDecoder> {
        self.files.device_decoder_of(self.readers(), columns)
    }

    fn skipped(&self) -> Skipped {
        let mut skipped = self.outside();
        skipped.add_from_inputs(&self.files.skipped());
        skipped
    }
}
