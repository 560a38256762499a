//! Decodes a raster on many threads, a piece at a time, into memory or into a temporary file.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use super::blocks::Area;
use super::samples::Band;
use crate::source::raster::Values;
use crate::util::error::{Error, ErrorKind, Result};
use crate::util::host::{self, CachedFile, CachedFileWriter, HostBuffer};
use crate::util::human;

/// A piece has about this many cells, unless the file's tiles or strips are larger.
const PIECE_CELLS: usize = 1 << 16;
/// Under a limit, a raster stays in memory if it takes no more than one part in this many.
const SHARES: u64 = 4;
/// Under a limit, the pieces that are being decoded take about this many bytes in all.
const DECODING_BYTES: usize = 8 << 20;

/// A job's limit on the host's memory, as it bears on one band.
#[derive(Clone, Copy)]
pub(super) struct Limit {
    pub bytes: u64,
    /// How many bands share it.
    pub bands: usize,
}

impl Limit {
    /// Whether a band of this size takes more than it would from a file.
    fn bears_on(self, bytes: usize) -> bool {
        bytes > CachedFile::CACHE_BYTES / self.bands
    }

    /// Whether a band of this size stays in memory.
    fn holds(self, bytes: usize) -> bool {
        bytes as u64 <= self.bytes / SHARES / self.bands as u64
    }
}

/// How a raster is cut into pieces. A piece is made of whole blocks, so no block of the heights is decoded twice.
pub(super) struct Pieces {
    /// The raster's width and height.
    shape: [usize; 2],
    /// A piece's width and height.
    size: [usize; 2],
    /// About how much memory decoding a piece takes.
    bytes: usize,
}

impl Pieces {
    /// A piece is no smaller than a block of any of the `masks`.
    pub(super) fn new<'a>(shape: [usize; 2], heights: &Band<'_>, masks: impl Iterator<Item = &'a Band<'a>>) -> Self {
        let block = heights.block_size();
        let mut least = block;
        for mask in masks {
            least = [0, 1].map(|axis| least[axis].max(mask.block_size()[axis]));
        }
        let fitted = |axis: usize, cells: usize| cells.max(least[axis]).next_multiple_of(block[axis]).min(shape[axis]);
        let width = fitted(0, PIECE_CELLS / least[1]);
        let height = fitted(1, PIECE_CELLS / width);
        // A piece is held as it is stored, as it is decoded, and as `f64`.
        let cell_bytes = 2 * heights.pixel_bytes() + size_of::<f64>();
        Self { shape, size: [width, height], bytes: (width * height).saturating_mul(cell_bytes) }
    }

    /// Pieces of values that need no decoding.
    pub(super) fn of_rows(shape: [usize; 2]) -> Self {
        let width = shape[0].min(PIECE_CELLS);
        Self { shape, size: [width, PIECE_CELLS / width], bytes: PIECE_CELLS * size_of::<f64>() }
    }

    /// Gathers the values that `read` gives for each piece.
    pub(super) fn load(&self, limit: Option<Limit>, read: impl Fn(&Area) -> Result<Vec<f64>> + Sync) -> Result<Values> {
        let [width, height] = self.shape;
        let bytes = (width * height).saturating_mul(size_of::<f64>());
        let Some(limit) = limit.filter(|limit| limit.bears_on(bytes)) else {
            return Ok(self.load_into_memory(bytes, read)?.into());
        };
        host::with_threads(self.threads_under_a_limit().clamp(1, rayon::current_num_threads()), || {
            if limit.holds(bytes) {
                Ok(Values::InMemory { buffer: self.load_into_memory(bytes, &read)?, is_counted: true })
            } else {
                Ok(Values::InFile(self.load_into_file(limit.bands, &read)?))
            }
        })
    }

    /// How many pieces a job with a limit may decode at once. It can be none.
    pub(super) fn threads_under_a_limit(&self) -> usize {
        DECODING_BYTES / self.bytes
    }

    /// Of each piece that has any of the `wanted` cells, the smallest area that holds those. They come row by row.
    pub(super) fn covering(&self, wanted: impl Iterator<Item = Area>) -> Vec<Area> {
        let mut areas = BTreeMap::<[usize; 2], Area>::new();
        let numbers =
            |axis: usize, cells: &Range<usize>| cells.start / self.size[axis]..cells.end.div_ceil(self.size[axis]);
        for cells in wanted {
            for down in numbers(1, &cells.rows) {
                for across in numbers(0, &cells.columns) {
                    let part = self.piece(across, down).overlap(&cells);
                    areas.entry([down, across]).and_modify(|area| *area = area.union(&part)).or_insert(part);
                }
            }
        }
        areas.into_values().collect()
    }

    fn piece(&self, across: usize, down: usize) -> Area {
        let span = |axis: usize, number: usize| {
            let start = number * self.size[axis];
            start..self.shape[axis].min(start + self.size[axis])
        };
        Area { rows: span(1, down), columns: span(0, across) }
    }

    fn load_into_memory(&self, bytes: usize, read: impl Fn(&Area) -> Result<Vec<f64>> + Sync) -> Result<HostBuffer> {
        expect_memory(bytes)?;
        let mut buffer = HostBuffer::zeroed(bytes)?;
        let rows: Vec<_> = buffer.cast_mut::<f64>().chunks_mut(self.shape[0]).map(Mutex::new).collect();
        self.for_each_run(read, |row, column, values| {
            let mut row = rows[row].lock().unwrap_or_else(PoisonError::into_inner);
            row[column..][..values.len()].copy_from_slice(values);
            Ok(())
        })?;
        Ok(buffer)
    }

    fn load_into_file(&self, sharers: usize, read: impl Fn(&Area) -> Result<Vec<f64>> + Sync) -> Result<CachedFile> {
        expect_memory(self.bytes)?;
        let file = CachedFileWriter::new()?;
        self.for_each_run(read, |row, column, values| file.write(row * self.shape[0] + column, values))?;
        file.finish(sharers)
    }

    /// Reads every piece, and gives `store` each of its rows, with the row and the column at which that begins.
    fn for_each_run(
        &self,
        read: impl Fn(&Area) -> Result<Vec<f64>> + Sync,
        store: impl Fn(usize, usize, &[f64]) -> Result<()> + Sync,
    ) -> Result<()> {
        let [across, down] = [0, 1].map(|axis| self.shape[axis].div_ceil(self.size[axis]));
        (0..across * down).into_par_iter().try_for_each(|number| {
            let area = self.piece(number % across, number / across);
            let values = read(&area)?;
            let mut runs = area.rows.zip(values.chunks(area.columns.len()));
            runs.try_for_each(|(row, run)| store(row, area.columns.start, run))
        })
    }
}

/// Values that one thread writes in any order, to where the limit allows. Those that it does not write are zero.
pub(super) enum Store {
    InMemory { buffer: HostBuffer, is_counted: bool },
    InFile { file: CachedFileWriter, sharers: usize },
}

impl Store {
    pub(super) fn new(values: usize, limit: Option<Limit>) -> Result<Self> {
        let bytes = values.saturating_mul(size_of::<f64>());
        let limit = limit.filter(|limit| limit.bears_on(bytes));
        if let Some(limit) = limit.filter(|limit| !limit.holds(bytes)) {
            let file = CachedFileWriter::new()?;
            file.write(values - 1, &[0.0])?;
            return Ok(Self::InFile { file, sharers: limit.bands });
        }
        if bytes as u64 > host::available_memory() {
            let cause = format!("the part that the job needs takes {} in memory", human::bytes(bytes as u64));
            return Err(Error::new(ErrorKind::Memory, cause)
                .help("give smaller --bounds; or --memory, which keeps it in a temporary file"));
        }
        Ok(Self::InMemory { buffer: HostBuffer::zeroed(bytes)?, is_counted: limit.is_some() })
    }

    pub(super) fn write(&mut self, first: usize, values: &[f64]) -> Result<()> {
        match self {
            Self::InMemory { buffer, .. } => buffer.cast_mut()[first..][..values.len()].copy_from_slice(values),
            Self::InFile { file, .. } => file.write(first, values)?,
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Result<Values> {
        match self {
            Self::InMemory { buffer, is_counted } => Ok(Values::InMemory { buffer, is_counted }),
            Self::InFile { file, sharers } => file.finish(sharers).map(Values::InFile),
        }
    }
}

fn expect_memory(bytes: usize) -> Result<()> {
    if bytes as u64 <= host::available_memory() {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Memory, format!("it takes {} in memory", human::bytes(bytes as u64)))
        .help("use a raster with larger cells; or a tiled one and --memory, which keeps it in a temporary file"))
}
