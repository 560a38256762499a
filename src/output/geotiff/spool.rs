//! Temporary files for the parts of a GeoTIFF that are made before their turn comes.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use crate::util::host::{WriterAt, read_at};

/// A file with no name, which any thread can add to and read.
pub(super) struct Spool {
    file: File,
    length: AtomicU64,
}

impl Spool {
    /// `folder` is that of the output, where there must be room anyway. The system's own may be in memory.
    pub(super) fn new(folder: Option<&Path>) -> io::Result<Self> {
        let file = folder.map_or_else(tempfile::tempfile, tempfile::tempfile_in)?;
        Ok(Self { file, length: 0.into() })
    }

    pub(super) fn len(&self) -> u64 {
        self.length.load(Relaxed)
    }

    /// Returns where the bytes begin.
    pub(super) fn append(&self, bytes: &[u8]) -> io::Result<u64> {
        let at = self.length.fetch_add(bytes.len() as u64, Relaxed);
        WriterAt { file: &self.file, at }.write_all(bytes).map(|()| at)
    }

    fn read(&self, mut at: u64, mut out: &mut [u8]) -> io::Result<()> {
        while !out.is_empty() {
            let count = read_at(&self.file, out, at)?;
            if count == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            at += count as u64;
            out = &mut out[count..];
        }
        Ok(())
    }

    pub(super) fn copy_to(&self, range: Range<u64>, sink: &mut impl Write) -> io::Result<()> {
        const RUN: u64 = 1 << 20;
        let mut buffer = vec![0; RUN.min(range.end - range.start) as usize];
        for at in range.clone().step_by(RUN as usize) {
            let run = &mut buffer[..RUN.min(range.end - at) as usize];
            self.read(at, run)?;
            sink.write_all(run)?;
        }
        Ok(())
    }
}

/// A spool of one piece for each of some tiles, which come in any order. All pieces have the same length.
pub(super) struct TileSpool {
    spool: Spool,
    offsets: Mutex<HashMap<usize, u64>>,
}

impl TileSpool {
    pub(super) fn new(folder: Option<&Path>) -> io::Result<Self> {
        Ok(Self { spool: Spool::new(folder)?, offsets: Mutex::default() })
    }

    pub(super) fn put(&self, tile: usize, piece: &[u8]) -> io::Result<()> {
        let offset = self.spool.append(piece)?;
        self.offsets.lock().unwrap_or_else(PoisonError::into_inner).insert(tile, offset);
        Ok(())
    }

    /// Returns whether the tile has a piece.
    pub(super) fn get(&self, tile: usize, out: &mut [u8]) -> io::Result<bool> {
        let offset = self.offsets.lock().unwrap_or_else(PoisonError::into_inner).get(&tile).copied();
        offset.map_or(Ok(false), |offset| self.spool.read(offset, out).map(|()| true))
    }

    /// The tiles that have pieces, in no order.
    pub(super) fn tiles(&self) -> Vec<usize> {
        self.offsets.lock().unwrap_or_else(PoisonError::into_inner).keys().copied().collect()
    }
}
