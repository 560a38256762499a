//! A segment of points on the GPU, as a raw kernel's caller sees it.

use std::marker::PhantomData;
use std::sync::Arc;

use super::{Arguments, LaunchShape, Lease, RawKernel};
use crate::backend::cuda::{LentSegment, Memory};
use crate::engine::lend::LendSpec;
use crate::pipeline::Stream;
use crate::program::kernel::Table;
use crate::source::points::{Column, Element, find_column};
use crate::terrain::{Ground, Lookup};
use crate::util::cancel::Cancel;
use crate::util::error::Result;
use crate::util::monitor::{Monitor, Progress};
use crate::util::timeline::Timeline;

/// How [`Session::segments`](crate::Session::segments) cuts up the points.
#[derive(Clone, Debug, Default)]
pub struct Segmentation {
    pub(crate) spec: LendSpec,
    pub(crate) monitor: Monitor,
}

impl Segmentation {
    /// Sends these columns, or if none is named, all the stored ones and any `height`.
    ///
    /// Scaled and derived columns arrive as `f64` values.
    pub fn of(columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let columns = columns.into_iter().map(Into::into).collect();
        Self { spec: LendSpec { columns, ..LendSpec::default() }, ..Self::default() }
    }

    /// Every segment but the last has exactly this many points, from 1 to 2³¹. The default is about a million, or fewer
    /// if memory is short.
    #[must_use]
    pub fn points(mut self, points: usize) -> Self {
        self.spec.points = Some(points.clamp(1, 1 << 31));
        self
    }

    /// Where no number of points is set, takes the greatest power of two that fits in this many bytes, or fewer if memory
    /// is short.
    #[must_use]
    pub fn bytes(mut self, bytes: usize) -> Self {
        self.spec.bytes = Some(bytes);
        self
    }

    /// Asks for working space, which the plan counts. It is not cleared, and lasts for the whole loop.
    #[must_use]
    pub fn scratch(mut self, bytes: usize) -> Self {
        self.spec.scratch = bytes;
        self
    }

    /// As [`Job::ground`](crate::Job::ground).
    #[must_use]
    pub fn ground(mut self, ground: &Ground) -> Self {
        self.spec.derived.ground = Some(ground.raster.clone());
        self
    }

    /// As [`Job::derive`](crate::Job::derive).
    pub fn derive(mut self, name: &str, expression: &str) -> Result<Self> {
        self.spec.derived.derive(name, expression)?;
        Ok(self)
    }

    /// As [`Job::lookup`](crate::Job::lookup).
    #[must_use]
    pub fn lookup(mut self, lookup: &Lookup) -> Self {
        self.spec.derived.lookups.push(lookup.grid.clone());
        self
    }

    /// As [`Job::table`](crate::Job::table).
    #[must_use]
    pub fn table(mut self, name: &str, table: impl Into<Table>) -> Self {
        self.spec.derived.set_table(name, table.into());
        self
    }

    /// As [`Job::progress`](crate::Job::progress).
    #[must_use]
    pub fn progress(mut self, watch: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.monitor.progress = Some(Arc::new(watch));
        self
    }

    /// Lets another thread stop it.
    #[must_use]
    pub fn cancel(mut self, cancel: &Cancel) -> Self {
        self.monitor.cancel = cancel.clone();
        self
    }

    /// Records when each stage is busy.
    #[must_use]
    pub fn timeline(mut self, timeline: &Timeline) -> Self {
        self.monitor.timeline = Some(timeline.clone());
        self
    }
}

/// Consecutive points on the GPU. Kernels may overwrite them; the buffer is refilled afterwards.
pub struct Segment<'a> {
    lent: &'a LentSegment<'a>,
    columns: &'a [Column],
}

/// Values in device memory. A kernel gets it as a pointer.
#[derive(Clone, Copy)]
pub struct DeviceSlice<'a, T> {
    pub(super) memory: &'a Memory,
    at: usize,
    element: PhantomData<T>,
}

impl<T> DeviceSlice<'_, T> {
    /// The device address, for another CUDA library. It is in the GPU's primary context.
    pub fn address(&self) -> u64 {
        self.memory.address(self.at, 0)
    }
}

impl<'a> Segment<'a> {
    pub(crate) fn new(lent: &'a LentSegment<'a>, columns: &'a [Column]) -> Self {
        Self { lent, columns }
    }

    /// The number of points, which is never zero.
    #[expect(clippy::len_without_is_empty, reason = "it is never empty")]
    pub fn len(&self) -> usize {
        self.lent.points
    }

    /// The index of its first point in the whole cloud.
    pub fn first_index(&self) -> u64 {
        self.lent.first_index
    }

    /// The columns that it has.
    pub fn columns(&self) -> &[Column] {
        self.columns
    }

    /// One column. `T` must be its type, so that a kernel cannot be given the wrong one unnoticed.
    pub fn column<T: Element>(&self, name: &str) -> Result<DeviceSlice<'_, T>> {
        let at = find_column(self.columns, name)?;
        self.columns[at].expect::<T>()?;
        Ok(DeviceSlice { memory: self.lent.memory, at: self.lent.offsets[at], element: PhantomData })
    }

    /// The working space that [`Segmentation::scratch`] asked for.
    pub fn scratch(&self) -> DeviceSlice<'_, u8> {
        DeviceSlice { memory: self.lent.scratch, at: 0, element: PhantomData }
    }

    /// The `CUstream` on which another CUDA library must queue its work on this segment.
    pub fn stream(&self) -> usize {
        self.lent.scratch.context().stream(Stream::Compute).addr()
    }

    /// A handle that can outlive the loop, for a library or a language that cannot borrow.
    pub fn lease(&self) -> Lease {
        Lease { staging: self.lent.memory.clone(), columns: self.columns.to_vec(), offsets: self.lent.offsets.to_vec() }
    }

    /// Queues a kernel with a thread for each point. [`RawKernel::launch`] takes any other shape.
    ///
    /// # Safety
    /// As for [`RawKernel::launch`].
    pub unsafe fn launch(&self, kernel: &RawKernel, arguments: impl Arguments) -> Result<()> {
        // SAFETY: the caller vouches for the arguments and the kernel.
        unsafe { kernel.launch(LaunchShape::covering(self.len()), arguments) }
    }
}
