//! The kept points as a table of numbers, for every writer that does not copy LAS records.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::backend::binning::HostSegment;
use crate::engine::emit::{self, Picked, Shape};
use crate::engine::{GpuPicker, Scan};
use crate::grid::Thinned;
use crate::source::crs::Crs;
use crate::source::formats::{WithGaps, number};
use crate::source::points::{Batch, Cloud, Column, Decode, Dtype, Layout, Points, Request, find_column, with_type};
use crate::util::error::Result;

/// The second read of thinning: the points, and which of them to pick out.
#[derive(Clone, Copy)]
pub(super) struct Picker<'a> {
    pub thinned: &'a Thinned,
    pub scan: &'a Scan<'a>,
    /// The GPU that decoded the points for thinning, if one did.
    pub gpu: Option<&'a GpuPicker>,
    /// Is set if a read is decoded on the CPU.
    pub has_used_cpu: &'a AtomicBool,
}

impl Picker<'_> {
    /// Reads the kept points once. `encode` runs in parallel, and `write` is given what it made in order.
    pub(super) fn each<T: Send>(
        self,
        shape: Shape<'_>,
        encode: impl Fn(Picked) -> Result<T> + Sync,
        write: impl FnMut(T) -> io::Result<()>,
    ) -> io::Result<()> {
        let Self { thinned, scan, .. } = self;
        let encode = |picked| encode(picked).inspect(|_| thinned.page_out());
        if let Some(plan) = self.gpu.and_then(|gpu| gpu.plan(scan, shape)) {
            return plan.emit(scan, thinned.indexes(), thinned.threads, encode, write);
        }
        self.has_used_cpu.store(true, Relaxed);
        emit::emit(scan, shape, thinned.indexes(), thinned.threads, encode, write)
    }
}

/// Which of `x`, `y` and `z` one of the columns is, however it is spelt.
fn axis_of(columns: &[Column], column: &Column) -> Option<&'static str> {
    ["x", "y", "z"].into_iter().find(|axis| find_column(columns, axis).is_ok_and(|at| columns[at] == *column))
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
        let cloud = files.as_ref().map_or(points as &dyn Cloud, |files| files);
        let schema = cloud.schema();
        let crs = points.stats().crs;
        let request = |columns: &[usize]| Request { columns: columns.to_vec(), part_points: 1 << 16 };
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
        let columns = places.iter().map(|&place| schema[place].clone().unscaled()).collect();
        Ok(Self { points, files, places, columns, crs, notes })
    }

    pub(super) fn dtypes(&self) -> Vec<Dtype> {
        self.columns.iter().map(Column::dtype).collect()
    }

    /// Whether any point, kept or not, has more than `limit` in one of these columns.
    pub(super) fn exceeds(&self, columns: &[usize], limit: f64, picker: Picker<'_>) -> Result<bool> {
        let schema = self.cloud().schema();
        let places = Vec::from_iter(columns.iter().map(|&at| self.places[at]));
        let exceeds = |segment: &HostSegment<'_>| {
            (0..places.len()).any(|at| {
                let decode = segment.decodes[at];
                with_type!(schema[places[at]].dtype(), T => {
                    bytemuck::cast_slice::<u8, T>(segment.columns[at]).iter().any(|&stored| decode.value(stored) > limit)
                })
            })
        };
        emit::any_segment(picker.scan, &places, picker.thinned.threads, exceeds)
    }

    /// The points that the table is read from.
    pub(super) fn cloud(&self) -> &dyn Cloud {
        self.files.as_ref().map_or(self.points as &dyn Cloud, |files| files)
    }

    /// As [`Picker::each`], with any centroids in place of their columns.
    pub(super) fn each<T: Send>(
        &self,
        picker: Picker<'_>,
        encode: impl Fn(Picked) -> Result<T> + Sync,
        write: impl FnMut(T) -> io::Result<()>,
    ) -> io::Result<()> {
        let with_centroids = |mut rows: Picked| {
            for (column, bytes) in self.columns.iter().zip(&mut rows.columns) {
                let Some(means) = axis_of(&self.columns, column).and_then(|axis| picker.thinned.centroids(axis)) else {
                    continue;
                };
                let means = means[rows.numbers.clone()]
                    .iter()
                    .map(|&mean| if column.dtype().is_float() { mean } else { mean.round() });
                with_type!(column.dtype(), T => *bytes = means.flat_map(|mean| (mean as T).to_le_bytes()).collect());
            }
            encode(rows)
        };
        picker.each(Shape::Columns(&self.places), with_centroids, write)
    }
}

/// One value of a column.
pub(super) fn value(column: &[u8], dtype: Dtype, row: usize) -> f64 {
    with_type!(dtype, T => Decode::PLAIN.value(number::<T>(column, row * size_of::<T>())))
}
