//! An array of `f64` in a temporary file, which is read through a small cache of a fixed size.
//!
//! A mapping would not bound the memory: each scattered read makes up to 2 MiB around it resident.

use std::fs::File;
use std::io::Write;
use std::sync::{Mutex, PoisonError};

use memmap2::Mmap;

use super::{WriterAt, cannot_spool, read_at};
use crate::util::error::Result;

/// The values in a line of the cache.
const LINE: usize = 64;
/// The lines in a whole cache. It is a prime, so that values at any regular stride use them all.
const LINES: usize = 8191;

/// A [`CachedFile`] that is being written. Any thread can write any run of it.
pub(crate) struct CachedFileWriter {
    file: File,
}

impl CachedFileWriter {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self { file: tempfile::tempfile().map_err(cannot_spool)? })
    }

    pub(crate) fn write(&self, first: usize, values: &[f64]) -> Result<()> {
        let mut writer = WriterAt { file: &self.file, at: offset_of(first) };
        writer.write_all(bytemuck::cast_slice(values)).map_err(cannot_spool)
    }

    /// Every value must have been written. The file's cache is one part in `sharers` of a whole one.
    pub(crate) fn finish(self, sharers: usize) -> Result<CachedFile> {
        // SAFETY: the file has no name, and nothing writes to it from here on.
        let map = unsafe { Mmap::map(&self.file) }.map_err(cannot_spool)?;
        let lines = (0..(LINES / sharers) | 1)
            .map(|_| Mutex::new(Line { number: usize::MAX, values: [0.0; LINE + 1] }))
            .collect();
        Ok(CachedFile { file: self.file, map, lines })
    }
}

pub(crate) struct CachedFile {
    file: File,
    map: Mmap,
    lines: Vec<Mutex<Line>>,
}

struct Line {
    /// Which line of the file this holds.
    number: usize,
    /// It also has the next line's first value, so that any two neighbours are in one line.
    values: [f64; LINE + 1],
}

impl CachedFile {
    /// About how much memory a whole cache takes.
    pub(crate) const CACHE_BYTES: usize = LINES * size_of::<Line>();

    /// The values at two places, of which the second is the first or the one after it.
    pub(crate) fn pair(&self, places: [usize; 2]) -> [f64; 2] {
        let number = places[0] / LINE;
        let first = number * LINE;
        let mut line = self.lines[number % self.lines.len()].lock().unwrap_or_else(PoisonError::into_inner);
        if line.number != number {
            let wanted = (self.map.len() / size_of::<f64>() - first).min(LINE + 1);
            self.copy(offset_of(first), bytemuck::cast_slice_mut(&mut line.values[..wanted]));
            line.number = number;
        }
        places.map(|place| line.values[place - first])
    }

    /// Copies of all the bytes, a run at a time.
    pub(crate) fn runs(&self) -> impl Iterator<Item = Vec<u8>> {
        const RUN: usize = 1 << 16;
        (0..self.map.len()).step_by(RUN).map(|start| {
            let mut run = vec![0; RUN.min(self.map.len() - start)];
            self.copy(start as u64, &mut run);
            run
        })
    }

    /// Copies bytes from the file, past the cache.
    pub(crate) fn copy(&self, offset: u64, out: &mut [u8]) {
        // A read that was cut short is made good from the mapping, which costs only memory.
        if read_at(&self.file, out, offset).ok() != Some(out.len()) {
            out.copy_from_slice(&self.map[offset as usize..][..out.len()]);
        }
    }

    /// All the values, past the cache. Those that are read become resident.
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.map
    }
}

fn offset_of(place: usize) -> u64 {
    (place * size_of::<f64>()) as u64
}
