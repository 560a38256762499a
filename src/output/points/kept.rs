//! Reads a cloud's parts in parallel, and gives their kept points in order.

use std::io;
use std::ops::Range;

use rayon::prelude::*;

use crate::grid::Thinned;
use crate::source::crs::Crs;
use crate::source::formats::WithGaps;
use crate::source::points::{
    Batch, Cloud, Column, Dtype, Layout, Part, Points, Request, Unscaled, find_column, with_type,
};
use crate::util::cancel::Cancel;
use crate::util::error::{Error, Result};

pub(super) const PART: usize = 1 << 16;
const AT_ONCE: usize = 1 << 12;

/// Some kept points: the bytes of each column, and which of all the kept points they are.
pub(super) struct Rows {
    pub columns: Vec<Vec<u8>>,
    pub numbers: Range<usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Picker<'a> {
    pub thinned: &'a Thinned,
    pub cancel: &'a Cancel,
}

/// A pass over the cloud that is under way.
pub(super) struct Picking<'a> {
    picker: Picker<'a>,
    /// How many points have been passed, and how many of those were kept.
    passed: u64,
    kept: usize,
}

impl Picking<'_> {
    /// Goes through the cloud's next parts.
    ///
    /// Each part comes with a tag. A read of one fills `dtypes`, or else with none gives records of `stride` bytes.
    /// `make` runs in parallel, and `take` is given what it made in order.
    pub(super) fn run<'p, G: Send, T: Send>(
        &mut self,
        parts: impl Iterator<Item = Result<(Box<dyn Part + 'p>, G)>>,
        (dtypes, stride): (&[Dtype], usize),
        make: impl Fn(Rows, G) -> Result<T> + Sync,
        mut take: impl FnMut(T) -> io::Result<()>,
    ) -> io::Result<()> {
        let Self { picker, passed, kept } = self;
        let (picker, indexes) = (*picker, picker.thinned.indexes());
        let mut placed = parts.map(|part| {
            let (mut part, tag) = part?;
            let first = *passed;
            let before = *kept;
            *passed += part.count()?;
            *kept += indexes[before..].partition_point(|&index| index < *passed);
            Ok((part, tag, first, before..*kept))
        });
        let mut layout = Layout::new(dtypes, AT_ONCE);
        if dtypes.is_empty() {
            layout.offsets = vec![0];
            layout.bytes = AT_ONCE * stride;
        }
        let sizes: Vec<_> =
            if dtypes.is_empty() { vec![stride] } else { dtypes.iter().map(|dtype| dtype.size()).collect() };
        loop {
            // A part with nothing to keep is not decoded.
            let wanted = placed.by_ref().filter(|placed| !matches!(placed, Ok((.., numbers)) if numbers.is_empty()));
            let batch =
                wanted.take(4 * rayon::current_num_threads()).collect::<Result<Vec<_>>>().map_err(io::Error::other)?;
            if batch.is_empty() {
                return Ok(());
            }
            let each = |(part, tag, first, numbers): (Box<dyn Part + 'p>, G, u64, Range<usize>)| {
                make(picker.pick(part, first, numbers, &layout, &sizes)?, tag)
            };
            let made: Vec<_> = batch.into_par_iter().with_max_len(1).map(each).collect();
            made.into_iter().try_for_each(|made| take(made.map_err(io::Error::other)?))?;
        }
    }

    /// Fails unless every kept point was met.
    pub(super) fn finish(self) -> io::Result<()> {
        if self.kept == self.picker.thinned.indexes().len() { Ok(()) } else { Err(io::Error::other(changed())) }
    }
}

impl<'a> Picker<'a> {
    pub(super) fn start(self) -> Picking<'a> {
        Picking { picker: self, passed: 0, kept: 0 }
    }

    fn pick(
        self,
        mut part: Box<dyn Part + '_>,
        mut first: u64,
        numbers: Range<usize>,
        layout: &Layout,
        sizes: &[usize],
    ) -> Result<Rows> {
        let mut words = vec![0u64; layout.bytes.div_ceil(8)];
        let mut scratch = Vec::new();
        let mut left = &self.thinned.indexes()[numbers.clone()];
        let mut columns: Vec<_> = sizes.iter().map(|size| Vec::with_capacity(size * left.len())).collect();
        while !left.is_empty() {
            self.cancel.check()?;
            let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
            let filled = part.read(&mut Batch { bytes, layout, scratch: &mut scratch })?;
            let (here, later) = left.split_at(left.partition_point(|&index| index < first + filled.points as u64));
            for ((column, &size), &start) in columns.iter_mut().zip(sizes).zip(&layout.offsets) {
                here.iter().for_each(|index| {
                    column.extend_from_slice(&bytes[start + (index - first) as usize * size..][..size])
                });
            }
            left = later;
            first += filled.points as u64;
            if !filled.more && !left.is_empty() {
                return Err(changed());
            }
        }
        Ok(Rows { columns, numbers })
    }
}

/// Which of `x`, `y` and `z` one of the columns is, however it is spelt.
fn axis_of(columns: &[Column], column: &Column) -> Option<&'static str> {
    ["x", "y", "z"].into_iter().find(|axis| find_column(columns, axis).is_ok_and(|at| columns[at] == *column))
}

fn changed() -> Error {
    Error::input("these are not the points that were thinned")
        .help("the inputs must not change until the output is written")
}

/// All the numeric columns of a cloud, with scales applied.
pub(super) struct Table<'a> {
    points: &'a dyn Points,
    /// The same points, if they are files.
    files: Option<WithGaps<'a>>,
    places: Vec<usize>,
    pub columns: Vec<Column>,
    pub crs: Option<Crs>,
    pub notes: Vec<String>,
}

impl<'a> Table<'a> {
    pub(super) fn new(points: &'a dyn Points) -> Result<Self> {
        let files = super::as_files(points).map(WithGaps::new);
        let cloud = Unscaled(files.as_ref().map_or(points as &dyn Cloud, |files| files));
        let schema = cloud.schema();
        let crs = points.stats().crs;
        let request = |columns: &[usize]| Request { columns: columns.to_vec(), part_points: PART };
        let mut places: Vec<_> = (0..schema.len()).collect();
        drop(cloud.parts(&request(&places))?);
        // A column is text if it does not begin with a number. Any later slip in one that does is an error.
        let begins_with_numbers = |places: &[usize]| {
            let layout = Layout::new(&places.iter().map(|&place| schema[place].dtype()).collect::<Vec<_>>(), 1);
            let mut words = vec![0u64; layout.bytes / 8];
            let mut batch =
                Batch { bytes: bytemuck::cast_slice_mut(&mut words), layout: &layout, scratch: &mut Vec::new() };
            cloud
                .parts(&request(places))
                .and_then(|mut parts| parts.next().map(|part| part?.read(&mut batch)).transpose())
                .is_ok()
        };
        let mut notes = Vec::new();
        if !begins_with_numbers(&places) {
            let (numeric, text): (Vec<_>, Vec<_>) = places
                .into_iter()
                .partition(|&place| begins_with_numbers(&[place]) || axis_of(&schema, &schema[place]).is_some());
            notes = text
                .into_iter()
                .map(|place| format!("the column `{}` begins with text, and was not written", schema[place].name()))
                .collect();
            places = numeric;
        }
        if let Some(partial) = files.as_ref().map(|files| &files.partial).filter(|partial| !partial.is_empty()) {
            notes.push(format!(
                "only some inputs have `{}`; the points of the others have no value there",
                partial.join("`, `")
            ));
        }
        let columns = places.iter().map(|&place| schema[place].clone()).collect();
        Ok(Self { points, files, places, columns, crs, notes })
    }

    pub(super) fn dtypes(&self) -> Vec<Dtype> {
        self.columns.iter().map(Column::dtype).collect()
    }

    /// Whether any point, kept or not, has more than `limit` in one of these columns.
    pub(super) fn exceeds(&self, columns: &[usize], limit: f64, cancel: &Cancel) -> Result<bool> {
        let dtypes = Vec::from_iter(columns.iter().map(|&at| self.columns[at].dtype()));
        let layout = Layout::new(&dtypes, AT_ONCE);
        let search = |part: Result<Box<dyn Part + '_>>| {
            let mut part = part?;
            let mut words = vec![0u64; layout.bytes.div_ceil(8)];
            let mut scratch = Vec::new();
            loop {
                cancel.check()?;
                let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
                let filled = part.read(&mut Batch { bytes, layout: &layout, scratch: &mut scratch })?;
                let found =
                    layout.offsets.iter().zip(&dtypes).any(|(&start, &dtype)| {
                        (0..filled.points).any(|row| value(&bytes[start..], dtype, row) > limit)
                    });
                if found || !filled.more {
                    return Ok(found);
                }
            }
        };
        let request = Request { columns: columns.iter().map(|&at| self.places[at]).collect(), part_points: PART };
        let cloud = self.cloud();
        let found = cloud.parts(&request)?.par_bridge().map(search).find_any(|found| !matches!(found, Ok(false)));
        found.unwrap_or(Ok(false))
    }

    fn cloud(&self) -> Unscaled<'_> {
        Unscaled(self.files.as_ref().map_or(self.points as &dyn Cloud, |files| files))
    }

    /// As [`Picking::run`], with any centroids in place of their columns.
    pub(super) fn each<T: Send>(
        &self,
        picker: Picker<'_>,
        make: impl Fn(Rows) -> Result<T> + Sync,
        take: impl FnMut(T) -> io::Result<()>,
    ) -> io::Result<()> {
        let cloud = self.cloud();
        let parts =
            cloud.parts(&Request { columns: self.places.clone(), part_points: PART }).map_err(io::Error::other)?;
        let with_centroids = |mut rows: Rows, ()| {
            for (column, bytes) in self.columns.iter().zip(&mut rows.columns) {
                let Some(means) = axis_of(&self.columns, column).and_then(|axis| picker.thinned.centroids(axis)) else {
                    continue;
                };
                let means = means[rows.numbers.clone()]
                    .iter()
                    .map(|&mean| if column.dtype().is_float() { mean } else { mean.round() });
                with_type!(column.dtype(), T => *bytes = means.flat_map(|mean| (mean as T).to_le_bytes()).collect());
            }
            make(rows)
        };
        let mut picking = picker.start();
        picking.run(parts.map(|part| Ok((part?, ()))), (&self.dtypes(), 0), with_centroids, take)?;
        picking.finish()
    }
}

/// One value of a column.
pub(super) fn value(column: &[u8], dtype: Dtype, row: usize) -> f64 {
    with_type!(dtype, T => crate::source::points::Decode::PLAIN.value(crate::source::formats::number::<T>(column, row * size_of::<T>())))
}
