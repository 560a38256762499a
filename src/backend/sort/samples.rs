//! Interpolates on the host. It works on rayon's threads.
//!
//! The runs are merged into one list, which is in a temporary file if memory has no room for it. An interpolator reads that
//! list wherever it needs to, so no limit is too small for the samples that are within reach of a cell.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytemuck::Zeroable;
use rayon::prelude::*;

use super::Runs;
use crate::backend::PassSpec;
use crate::program::kernel::{BinnedSamples, Interpolation, Op, Sample, SampleCounts, key64};
use crate::util::cancel::Cancel;
use crate::util::error::{Error, ErrorKind, Result};
use crate::util::host::{BufferWriter, HostBuffer};

/// A sample, and a word whose high half is its cell.
type Record = [u64; 5];

/// This many samples are merged at once, or read by one call of an interpolator. A cell that has more is taken alone.
const SAMPLES_AT_ONCE: usize = 1 << 15;
/// An interpolator is given tiles of up to this many rows, and twice as many columns.
const TILE_SIDE: usize = 256;
/// What is in temporary files is paged out after this many samples of it have been read.
const RESIDENT_SAMPLES: usize = 1 << 17;

impl Runs {
    /// Writes each interpolated plane whose samples are here, and marks the cells that it gives a number as occupied.
    pub(crate) fn interpolate(&self, spec: &PassSpec, planes: &mut [(Op, HostBuffer)], cancel: &Cancel) -> Result<()> {
        let program = &spec.program;
        for buffer in program.sample_buffers() {
            let runs = self.of(buffer);
            if runs.iter().all(|run| run.is_empty()) {
                continue;
            }
            let table = CountTable::of(&runs, spec)?;
            let counts = table.counts();
            let bytes = counts.row_starts[counts.row_starts.len() - 1] as usize * size_of::<Sample>();
            let merged = merge(&runs, counts, bytes, !self.has_room_for(bytes), cancel)?;
            let samples = BinnedSamples {
                samples: merged.cast(),
                counts,
                cell: spec.cell(),
                centres: [0, 1].map(|axis| &spec.binners[axis].centres[..]),
            };
            let presence = program.presence.expect("a program that interpolates has its statistics");
            for (plane, interpolation) in program.interpolations().filter(|(_, own)| own.sort_buffer == buffer) {
                let [(_, keys), (_, marks)] = planes.get_disjoint_mut([plane, presence]).expect("they are two planes");
                let pager = Pager { buffers: std::slice::from_ref(&merged), read: 0.into() };
                write_plane(spec, &samples, interpolation, (keys.cast_mut(), marks.cast_mut()), &pager, cancel)?;
            }
        }
        Ok(())
    }
}

fn write_plane(
    spec: &PassSpec,
    samples: &BinnedSamples<'_>,
    interpolation: Interpolation,
    (keys, marks): (&mut [u64], &mut [u32]),
    pager: &Pager<'_>,
    cancel: &Cancel,
) -> Result<()> {
    let [columns, rows] = spec.interpolated_cells(&interpolation);
    let distance = interpolation.distance_for(samples.cell);
    let width = spec.stored_shape()[0];
    let counts = samples.counts;
    // A tile's rows are far apart in a file, and each makes many pages resident.
    let most_rows = if pager.buffers[0].is_spooled() { TILE_SIDE / 4 } else { TILE_SIDE };
    let mut each_row = keys.chunks_mut(width).zip(marks.chunks_mut(width)).skip(rows.start);
    let tiles_of_band = |band: Range<usize>| {
        let mut rests = Vec::from_iter(each_row.by_ref().take(band.len()));
        let mut take = move |cells: usize| {
            let parts =
                rests.iter_mut().map(|(keys, marks)| keys.split_off_mut(..cells).zip(marks.split_off_mut(..cells)));
            Vec::from_iter(parts.flatten())
        };
        take(columns.start);
        let start = {
            let band = band.clone();
            move |column| band.clone().map(|row| counts.start(row, column)).sum()
        };
        let tiles = runs_of_cells(columns.clone(), 2 * TILE_SIDE, start.clone());
        tiles.map(move |cells| ([cells.start, band.start], start(cells.end) - start(cells.start), take(cells.len())))
    };
    // Threads take the tiles in order, so they read much the same samples.
    bands(rows.clone(), most_rows, columns.len(), counts).flat_map(tiles_of_band).par_bridge().try_for_each(|tile| {
        cancel.check()?;
        let (first, own_samples, rows) = tile;
        let (keys, marks): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        let mut values = Vec::from_iter(keys.into_iter().map(bytemuck::cast_slice_mut::<u64, f64>));
        (interpolation.method.on_host)(samples, distance, first, &mut values);
        for (value, mark) in values.into_iter().flatten().zip(marks.into_iter().flatten()) {
            *mark |= u32::from(!value.is_nan());
            *value = f64::from_bits(if value.is_nan() { 0 } else { key64(*value, false) });
        }
        pager.have_read(own_samples);
        Ok(())
    })
}

/// Cuts rows of this width into bands, so that a square of each has no more than about [`SAMPLES_AT_ONCE`] samples.
fn bands(
    mut rows: Range<usize>,
    most: usize,
    width: usize,
    counts: SampleCounts<'_>,
) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let first = rows.start;
        let in_square = |height: usize| {
            (counts.start(first + height - 1, counts.stride - 1) - counts.start(first, 0)) * height / width
        };
        let mut height = most.min(rows.len());
        while height > 1 && in_square(height) > SAMPLES_AT_ONCE {
            height /= 2;
        }
        rows.start += height;
        (height > 0).then_some(first..first + height)
    })
}

/// Cuts cells into runs of up to `most` cells and [`SAMPLES_AT_ONCE`] samples. `start` counts the samples before a cell.
fn runs_of_cells(
    mut cells: Range<usize>,
    most: usize,
    start: impl Fn(usize) -> usize,
) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let first = cells.start;
        let mut length = most.min(cells.len());
        while length > 1 && start(first + length) - start(first) > SAMPLES_AT_ONCE {
            length /= 2;
        }
        cells.start += length;
        (length > 0).then_some(first..first + length)
    })
}

fn cell_of(record: &Record) -> usize {
    (record[4] >> 32) as usize
}

fn sample_of(record: &Record) -> Sample {
    *bytemuck::from_bytes(bytemuck::cast_slice(&record[..4]))
}

/// Keeps few pages of temporary files resident.
struct Pager<'a> {
    buffers: &'a [HostBuffer],
    read: AtomicUsize,
}

impl Pager<'_> {
    fn have_read(&self, samples: usize) {
        if self.read.fetch_add(samples, Relaxed) + samples >= RESIDENT_SAMPLES {
            self.read.store(0, Relaxed);
            self.buffers.iter().for_each(HostBuffer::page_out);
        }
    }
}

/// What [`SampleCounts`] borrows.
struct CountTable {
    below_left: HostBuffer,
    stride: usize,
    row_starts: Vec<u64>,
}

impl CountTable {
    fn of(runs: &[HostBuffer], spec: &PassSpec) -> Result<Self> {
        let [width, height, _] = spec.stored_shape();
        let stride = width + 1;
        let mut below_left = HostBuffer::zeroed(stride * (height + 1) * size_of::<u32>())?;
        // Each cell's count goes to its upper right corner.
        let corners = below_left.atomic_halves();
        runs.par_iter().for_each(|run| {
            for records in run.cast::<Record>().chunks(SAMPLES_AT_ONCE) {
                for of_cell in records.chunk_by(|a, b| cell_of(a) == cell_of(b)) {
                    let cell = cell_of(&of_cell[0]) as u32;
                    let corner = cell as usize + (cell / width as u32) as usize + stride + 1;
                    corners[corner].fetch_add(of_cell.len() as u32, Relaxed);
                }
                run.page_out();
            }
        });

        let mut row_starts = vec![0; height + 1];
        let corners = below_left.cast_mut::<u32>();
        corners.par_chunks_mut(stride).zip(&mut row_starts).for_each(|(row, total)| {
            for corner in row {
                *total += u64::from(*corner);
                *corner = *total as u32;
            }
        });
        if row_starts.iter().any(|&samples| samples > u32::MAX.into()) {
            return Err(Error::new(ErrorKind::Memory, "a row of cells has over 2³² points to interpolate between")
                .help("use a smaller cell, or thin the points first"));
        }
        for row in 1..=height {
            row_starts[row] += row_starts[row - 1];
            let (below, own) = corners[(row - 1) * stride..][..2 * stride].split_at_mut(stride);
            own.iter_mut().zip(below).for_each(|(own, below)| *own = own.wrapping_add(*below));
        }
        Ok(Self { below_left, stride, row_starts })
    }

    fn counts(&self) -> SampleCounts<'_> {
        SampleCounts { below_left: self.below_left.cast(), stride: self.stride, row_starts: &self.row_starts }
    }
}

/// Some cells of one row, and the parts of the runs that have their records.
struct Piece<'a> {
    row: usize,
    columns: Range<usize>,
    parts: Vec<&'a [Record]>,
}

impl Piece<'_> {
    fn len(&self) -> usize {
        self.parts.iter().map(|part| part.len()).sum()
    }

    fn merge_into(&self, counts: SampleCounts<'_>, out: &mut [Sample]) {
        let first_cell = self.row * (counts.stride - 1) + self.columns.start;
        let first = counts.start(self.row, self.columns.start);
        let mut next = Vec::from_iter(self.columns.clone().map(|column| counts.start(self.row, column) - first));
        for record in self.parts.iter().copied().flatten() {
            let at = &mut next[cell_of(record) - first_cell];
            out[*at] = sample_of(record);
            *at += 1;
        }
    }
}

/// The pieces that have any samples, in order.
fn pieces<'a>(runs: &'a [HostBuffer], counts: SampleCounts<'a>) -> impl Iterator<Item = Piece<'a>> {
    let width = counts.stride - 1;
    // Beside what is left of each run is its next cell, so that a run with nothing for a piece is not touched.
    let with_next_cell = |rest: &'a [Record]| (rest.first().map_or(usize::MAX, cell_of), rest);
    let mut rests = Vec::new();
    for run in runs {
        rests.push(with_next_cell(run.cast()));
        run.page_out();
    }
    let rows = (0..counts.row_starts.len() - 1).filter(move |&row| counts.row_starts[row + 1] > counts.row_starts[row]);
    let cut = move |row| runs_of_cells(0..width, 1 << 16, move |at| counts.start(row, at)).map(move |run| (row, run));
    rows.flat_map(cut).map(move |(row, columns)| {
        let end = row * width + columns.end;
        let most = counts.start(row, columns.end) - counts.start(row, columns.start);
        let mut parts = Vec::new();
        for left in rests.iter_mut().filter(|(next_cell, _)| *next_cell < end) {
            let length = left.1[..most.min(left.1.len())].partition_point(|record| cell_of(record) < end);
            let (part, rest) = left.1.split_at(length);
            parts.push(part);
            *left = with_next_cell(rest);
        }
        Piece { row, columns, parts }
    })
}

/// All the samples, in the order of their cells. They take this many bytes.
fn merge(
    runs: &[HostBuffer],
    counts: SampleCounts<'_>,
    bytes: usize,
    spools: bool,
    cancel: &Cancel,
) -> Result<HostBuffer> {
    let pager = Pager { buffers: runs, read: 0.into() };
    if !spools {
        let mut merged = HostBuffer::zeroed(bytes)?;
        let mut rest = merged.cast_mut::<Sample>();
        let with_room = pieces(runs, counts).map(|piece| {
            let out = rest.split_off_mut(..piece.len()).expect("the samples were counted");
            (piece, out)
        });
        with_room.par_bridge().try_for_each(|(piece, out)| {
            piece.merge_into(counts, out);
            pager.have_read(out.len());
            cancel.check()
        })?;
        return Ok(merged);
    }

    let mut file = BufferWriter::new(bytes, true)?;
    let mut room = vec![Sample::zeroed(); SAMPLES_AT_ONCE];
    for piece in pieces(runs, counts) {
        cancel.check()?;
        if let Some(out) = room.get_mut(..piece.len()) {
            piece.merge_into(counts, out);
            file.push(bytemuck::cast_slice(out))?;
            pager.have_read(out.len());
            continue;
        }
        // It is one crowded cell, so any order will do.
        for records in piece.parts.iter().flat_map(|part| part.chunks(SAMPLES_AT_ONCE)) {
            records.iter().try_for_each(|record| file.push(bytemuck::bytes_of(&sample_of(record))))?;
            pager.have_read(records.len());
        }
    }
    runs.iter().for_each(HostBuffer::page_out);
    file.finish()
}
