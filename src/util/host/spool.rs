//! Builds a buffer from front to back, in memory or in a temporary file.

use std::fs::File;
use std::io::{BufWriter, Write};

use super::{HostBuffer, cannot_spool};
use crate::util::error::Result;

pub(crate) struct BufferWriter {
    target: Target,
    len: usize,
}

enum Target {
    Memory(HostBuffer),
    File(BufWriter<File>),
}

impl BufferWriter {
    /// A writer of up to `capacity` bytes. With `spools`, they take memory only while they are read.
    pub(crate) fn new(capacity: usize, spools: bool) -> Result<Self> {
        let target = match spools {
            true => Target::File(BufWriter::with_capacity(1 << 16, tempfile::tempfile().map_err(cannot_spool)?)),
            false => Target::Memory(HostBuffer::zeroed(capacity)?),
        };
        Ok(Self { target, len: 0 })
    }

    #[inline]
    pub(crate) fn push(&mut self, bytes: &[u8]) -> Result<()> {
        match &mut self.target {
            Target::Memory(buffer) => buffer[self.len..][..bytes.len()].copy_from_slice(bytes),
            Target::File(file) => file.write_all(bytes).map_err(cannot_spool)?,
        }
        self.len += bytes.len();
        Ok(())
    }

    pub(crate) fn finish(self) -> Result<HostBuffer> {
        match self.target {
            Target::Memory(mut buffer) => {
                buffer.truncate(self.len);
                Ok(buffer)
            }
            Target::File(file) => {
                let file = file.into_inner().map_err(|failed| cannot_spool(failed.into_error()))?;
                HostBuffer::of_temporary_file(&file, self.len)
            }
        }
    }
}
