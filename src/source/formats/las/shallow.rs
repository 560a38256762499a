//! Guards against a stack overflow in the `laz` crate, which could not be caught.
//!
//! The crate's decoder of GPS time recurses for as long as the data says. In a pointwise chunk it reads a byte now and
//! then on the way down, so the reader can stop it.

use std::io::{self, Read, Seek, SeekFrom};

/// The most bytes of stack that a decoder may use. Sound data takes a few frames.
const DEEPEST: usize = 64 << 10;

/// A reader that fails if it is called from far deeper in the stack than its mark.
pub(super) struct Shallow<R> {
    inner: R,
    mark: usize,
}

#[inline(always)]
fn stack_position() -> usize {
    let here = std::mem::MaybeUninit::<u8>::uninit();
    here.as_ptr().addr()
}

impl<R> Shallow<R> {
    pub(super) fn new(inner: R) -> Self {
        Self { inner, mark: stack_position() }
    }

    /// Notes the stack's depth. Call it before each run of reads, on the thread that makes them.
    pub(super) fn mark(&mut self) {
        self.mark = stack_position();
    }
}

impl<R: Read> Read for Shallow<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.inner.read(out)
    }

    #[inline]
    fn read_exact(&mut self, out: &mut [u8]) -> io::Result<()> {
        if self.mark.abs_diff(stack_position()) > DEEPEST {
            Err(io::ErrorKind::InvalidData.into())
        } else {
            self.inner.read_exact(out)
        }
    }
}

impl<R: Seek> Seek for Shallow<R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.inner.seek(to)
    }

    fn stream_position(&mut self) -> io::Result<u64> {
        self.inner.stream_position()
    }
}
