//! The part of some files that may lie within bounds.
//!
//! Headers lie, so a file is passed over only if a sample of its points is within the box that it states, or the caller
//! has a check of its own. The box of a remote file is believed, since a sample takes requests.
//!
//! What is left can be pruned again, as each window of a grid does.

use rayon::prelude::*;

use super::reader::PrunedFile;
use super::source::Source;
use super::{Files, Reader};
use crate::source::points::{
    Area, Batch, Cloud, Column, Decode, Footprint, Gap, Layout, Part, Parts, Request, Size, Skipped, SourceStats,
};
use crate::util::error::Result;

/// A sample is this many runs of points, spread over the file, and one more at its end.
const RUNS: usize = 8;
const RUN: usize = 256;

pub(super) struct PrunedFiles<'a> {
    files: &'a Files,
    /// Everything that there was to read, in order.
    choices: Vec<(Share<'a>, Choice<'a>)>,
    keeps_indexes: bool,
}

/// All or some of one file.
#[derive(Clone, Copy)]
pub(super) struct Share<'a> {
    source: &'a Source,
    reader: &'a dyn Reader,
    /// How many points the reader gives, or about how many.
    points: u64,
    /// How many indexes it takes up, with its gaps.
    indexes: u64,
}

impl<'a> Share<'a> {
    pub(super) fn whole(source: &'a Source) -> Self {
        let points = source.header.size.about().unwrap_or(0);
        Self { source, reader: &*source.reader, points, indexes: points }
    }

    /// `columns` are places in `schema`.
    pub(super) fn footprint(&self, schema: &[Column], columns: &[Option<usize>]) -> Footprint {
        let range = |column: usize| stated_range(self.source, self.source.place(&schema[column])?);
        let ranges = columns.iter().map(|column| column.and_then(range).unwrap_or([f64::NEG_INFINITY, f64::INFINITY]));
        let node_share = |column: usize| Some(self.reader.node_share(self.source.place(&schema[column])?));
        let node_shares = columns.iter().map(|column| column.and_then(node_share).unwrap_or(1.0)).collect();
        Footprint { points: self.points, ranges: ranges.collect(), node_shares, is_indexed: self.reader.is_indexed() }
    }
}

/// How much of a share is read.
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
    pub(super) fn new(files: &'a Files, shares: Vec<Share<'a>>, area: &Area) -> Option<Self> {
        let choices = shares.into_par_iter().map(|share| (share, choose(share, files.columns(), area))).collect();
        let pruned = Self { files, choices, keeps_indexes: area.keeps_indexes };
        (pruned.outside().outside_points > 0).then_some(pruned)
    }

    fn in_use(&self) -> impl Iterator<Item = &(Share<'a>, Choice<'a>)> {
        self.choices.iter().filter(|(share, _)| !share.source.is_set_aside())
    }

    /// What is left to read.
    pub(super) fn shares(&self) -> impl Iterator<Item = Share<'_>> {
        self.in_use().filter_map(|&(share, ref choice)| match choice {
            Choice::Whole => Some(share),
            Choice::SomeNodes(pruned) => Some(Share {
                reader: &*pruned.reader,
                points: share.points - pruned.skipped_points,
                indexes: share.indexes - if self.keeps_indexes { 0 } else { pruned.skipped_points },
                ..share
            }),
            Choice::Nothing(unread) if self.keeps_indexes => Some(Share { reader: unread, points: 0, ..share }),
            Choice::Nothing(_) => None,
        })
    }

    pub(super) fn readers(&self) -> impl Iterator<Item = (&Source, &dyn Reader)> {
        self.shares().map(|share| (share.source, share.reader))
    }

    /// The account of what lies outside the area, and is not read.
    fn outside(&self) -> Skipped {
        let mut outside = Skipped::default();
        for (share, choice) in self.in_use() {
            match choice {
                Choice::Whole => {}
                Choice::SomeNodes(pruned) => {
                    match pruned.reader.has_row_groups() {
                        true => outside.outside_row_groups += pruned.skipped_nodes,
                        false => outside.outside_nodes += pruned.skipped_nodes,
                    }
                    outside.outside_points += pruned.skipped_points;
                }
                Choice::Nothing(_) => {
                    outside.outside_files += 1;
                    outside.outside_points += share.points;
                }
            }
        }
        outside
    }
}

/// The box that a file states along one of its fields. It may be from before the points were rounded, so it is given a
/// step to spare.
fn stated_range(source: &Source, place: usize) -> Option<[f64; 2]> {
    let field = &source.header.fields[place];
    let step = field.scale.map_or(0.0, |scale| scale.scale.abs());
    field.range.map(|[low, high]| [low - step, high + step])
}

fn choose<'a>(share: Share<'a>, schema: &[Column], area: &Area) -> Choice<'a> {
    let source = share.source;
    let in_file = |&(column, range): &(usize, [f64; 2])| Some((source.place(&schema[column])?, range));
    let Some(ranges) = area.ranges.iter().map(in_file).collect::<Option<Vec<_>>>() else { return Choice::Whole };
    let shapes = area.shapes.iter().filter_map(|(shapes, [x, y])| {
        Some((shapes.clone(), [source.place(&schema[*x])?, source.place(&schema[*y])?]))
    });
    let area = Area { ranges, shapes: shapes.collect(), ..*area };
    let mut places = Vec::from_iter(area.ranges.iter().map(|&(place, _)| place));
    places.extend(area.shapes.iter().flat_map(|&(_, places)| places));
    places.sort_unstable();
    places.dedup();
    let boxes = Vec::from_iter(places.into_iter().filter_map(|place| Some((place, stated_range(source, place)?))));
    let counts = |place| !area.is_as_first_release || source.reader.had_range_in_first_release(place);
    if let Some(points) = source.header.size.exactly()
        && share.points > 0
        && area.misses(|place| stated_range(source, place).filter(|_| counts(place)))
        // A file that cannot be sampled is read, which reports its fault.
        && (area.is_checked || source.is_remote() || sample_agrees(source, points, &boxes).unwrap_or(false))
    {
        return Choice::Nothing(Unread { points: share.indexes });
    }
    share.reader.prune(&area).map_or(Choice::Whole, Choice::SomeNodes)
}

fn sample_agrees(source: &Source, points: u64, boxes: &[(usize, [f64; 2])]) -> Result<bool> {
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
        for (column, (field, (_, [low, high]))) in fields.iter().zip(boxes).enumerate() {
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
        let points = self.shares().map(|share| share.points).fold(0, u64::saturating_add);
        let size = if stats.size.exactly().is_some() { Size::Exactly(points) } else { Size::About(points) };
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

    fn prune(&self, area: &Area) -> Option<Box<dyn Cloud + '_>> {
        Some(Box::new(PrunedFiles::new(self.files, self.shares().collect(), area)?))
    }

    fn footprints(&self, columns: &[Option<usize>]) -> Vec<Footprint> {
        self.shares().map(|share| share.footprint(self.files.columns(), columns)).collect()
    }

    fn skipped(&self) -> Skipped {
        let mut skipped = self.outside();
        skipped.add_from_inputs(&self.files.skipped());
        skipped
    }
}
