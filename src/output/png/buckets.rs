//! Lists of values for pixels, one list for each strip of a picture. Long lists wait in a temporary file.

use std::io::{self, Read, Seek, SeekFrom, Write};

use bytemuck::{Pod, Zeroable};
use tempfile::SpooledTempFile;

use crate::util::host::cannot_spool;

/// A list is written and read in chunks of this many entries.
const CHUNK: usize = 512;
/// Chunks stay in memory until they take this many bytes, so a small picture needs no file.
const IN_MEMORY: usize = 2 << 20;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Entry {
    /// The pixel's number within its strip.
    pub pixel: u32,
    pub value: f32,
}

#[derive(Clone, Default)]
struct Bucket {
    /// Where its full chunks are in the file.
    offsets: Vec<u64>,
    /// The entries that came after the last full chunk.
    latest: Vec<Entry>,
}

/// All entries are added before any is read.
pub(super) struct Buckets {
    buckets: Vec<Bucket>,
    file: SpooledTempFile,
    written: u64,
}

impl Buckets {
    pub(super) fn new(count: usize) -> Self {
        Self { buckets: vec![Bucket::default(); count], file: SpooledTempFile::new(IN_MEMORY), written: 0 }
    }

    pub(super) fn is_empty(&self, number: usize) -> bool {
        let bucket = &self.buckets[number];
        bucket.offsets.is_empty() && bucket.latest.is_empty()
    }

    pub(super) fn add(&mut self, number: usize, entry: Entry) -> io::Result<()> {
        let bucket = &mut self.buckets[number];
        bucket.latest.push(entry);
        if bucket.latest.len() == CHUNK {
            let bytes: &[u8] = bytemuck::cast_slice(&bucket.latest);
            self.file.write_all(bytes).map_err(|cause| io::Error::other(cannot_spool(cause)))?;
            bucket.offsets.push(self.written);
            self.written += bytes.len() as u64;
            bucket.latest.clear();
        }
        Ok(())
    }

    /// Gives `take` a bucket's entries, in the order in which they were added.
    pub(super) fn read(&mut self, number: usize, mut take: impl FnMut(&Entry)) -> io::Result<()> {
        let bucket = &self.buckets[number];
        let mut chunk = [Entry::zeroed(); CHUNK];
        for &offset in &bucket.offsets {
            self.file.seek(SeekFrom::Start(offset))?;
            self.file.read_exact(bytemuck::cast_slice_mut(&mut chunk))?;
            chunk.iter().for_each(&mut take);
        }
        bucket.latest.iter().for_each(take);
        Ok(())
    }
}
