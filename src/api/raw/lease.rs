//! A segment that is lent to another CUDA library, whose arrays and streams Rust's lifetimes cannot follow.

use std::sync::Arc;

use crate::backend::cuda::Memory;
use crate::pipeline::Stream;
use crate::source::points::{Column, find_column};
use crate::util::error::Result;

/// A [`Segment`](crate::Segment) that borrows nothing, from [`Segment::lease`](crate::Segment::lease).
///
/// It keeps the staging buffers allocated, and the CUDA context alive, even after the session has gone. The loop still
/// refills them, but no later job does.
#[derive(Clone)]
pub struct Lease {
    pub(super) staging: Arc<Memory>,
    pub(super) columns: Vec<Column>,
    pub(super) offsets: Vec<usize>,
}

impl Lease {
    /// One column, and its device address.
    pub fn column(&self, name: &str) -> Result<(&Column, u64)> {
        let at = find_column(&self.columns, name)?;
        Ok((&self.columns[at], self.staging.address(self.offsets[at], 0)))
    }

    /// The number of its GPU.
    pub fn ordinal(&self) -> usize {
        self.staging.context().ordinal()
    }

    /// Holds back what another `CUstream` is given from now on, until the segment has arrived and all that is queued on
    /// [`Segment::stream`](crate::Segment::stream) has run.
    ///
    /// # Safety
    /// `stream` must be a live stream of this GPU's primary context, or one of CUDA's default streams.
    pub unsafe fn hand_to(&self, stream: usize) -> Result<()> {
        let context = self.staging.context();
        // SAFETY: one stream is ours, and the caller vouches for the other.
        unsafe { context.order(context.stream(Stream::Compute), stream as _) }
    }

    /// Holds back the segment's own stream, and so the refill, until all that `stream` has been given so far has run.
    ///
    /// # Safety
    /// As for [`hand_to`](Self::hand_to).
    pub unsafe fn take_from(&self, stream: usize) -> Result<()> {
        let context = self.staging.context();
        // SAFETY: one stream is ours, and the caller vouches for the other.
        unsafe { context.order(stream as _, context.stream(Stream::Compute)) }
    }

    /// Blocks until every stream on the GPU is idle, whoever made it.
    pub fn synchronize(&self) -> Result<()> {
        self.staging.context().synchronize()
    }
}
