//! Bytes that are on this machine: in a file, in a part of one, or in memory.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::{Origin, ReadAt};
use crate::util::host;

/// A range of an open file, which is read as if it were all of the file.
pub(crate) struct LocalFile {
    file: Arc<File>,
    range: Range<u64>,
    /// For a temporary copy of a URL.
    origin: Option<Origin>,
}

impl LocalFile {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let length = file.metadata()?.len();
        Ok(Self::new(file.into(), 0..length))
    }

    pub(crate) fn new(file: Arc<File>, range: Range<u64>) -> Self {
        Self { file, range, origin: None }
    }

    pub(super) fn copied_from(self, origin: Option<Origin>) -> Self {
        Self { origin, ..self }
    }
}

impl ReadAt for LocalFile {
    fn length(&self) -> u64 {
        self.range.end - self.range.start
    }

    fn read_at(&self, out: &mut [u8], at: u64) -> io::Result<usize> {
        let wanted = self.length().saturating_sub(at).min(out.len() as u64) as usize;
        if wanted == 0 { Ok(0) } else { host::read_at(&self.file, &mut out[..wanted], self.range.start + at) }
    }

    fn origin(&self) -> Option<&Origin> {
        self.origin.as_ref()
    }
}

/// Bytes that their owner lends for as long as it lives.
pub type SharedBytes = Box<dyn AsRef<[u8]> + Send + Sync>;

/// Pieces that are read end to end.
pub(crate) struct InMemory(pub Vec<SharedBytes>);

impl InMemory {
    fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        self.0.iter().map(|piece| (**piece).as_ref())
    }
}

impl ReadAt for InMemory {
    fn length(&self) -> u64 {
        self.pieces().map(|piece| piece.len() as u64).sum()
    }

    fn read_at(&self, out: &mut [u8], mut at: u64) -> io::Result<usize> {
        for piece in self.pieces() {
            if at < piece.len() as u64 {
                return (&piece[at as usize..]).read(out);
            }
            at -= piece.len() as u64;
        }
        Ok(0)
    }
}

impl ReadAt for host::HostBuffer {
    fn length(&self) -> u64 {
        self.len() as u64
    }

    fn read_at(&self, out: &mut [u8], at: u64) -> io::Result<usize> {
        self.get(at as usize..).unwrap_or_default().read(out)
    }
}
