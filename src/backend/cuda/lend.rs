//! Lends each segment to a user, for launches of their own.
//!
//! A user sees values, in segments of exactly the length that they asked for. Where the uploaded columns are those
//! already, the staging buffers themselves are lent. Else a kernel writes the values into a buffer of their own.

use std::sync::Arc;

use super::program_kernel::{ProgramKernel, allocate_tables, take_counters};
use super::reader::DeviceReader;
use super::{Context, Cuda, Memory};
use crate::backend::{PassSpec, ScanContext, Sink};
use crate::pipeline::{Device, Segment};
use crate::plan::{GpuPlan, LendBuffers};
use crate::program::kernel::PassCounters;
use crate::source::points::{Layout, Parts, Request, SourceStats};
use crate::util::error::Result;

/// Consecutive points on the GPU, with a column for each of the program's outputs.
pub(crate) struct LentSegment<'a> {
    pub memory: &'a Arc<Memory>,
    pub offsets: &'a [usize],
    pub points: usize,
    pub first_index: u64,
    /// The user's working space.
    pub scratch: &'a Memory,
}

type Borrower<'a> = dyn FnMut(&LentSegment<'_>) -> Result<()> + 'a;

pub(crate) struct Lend<'a> {
    reader: DeviceReader,
    converter: Option<Converter>,
    scratch: Memory,
    borrower: &'a mut Borrower<'a>,
}

/// The kernel that computes the values, and the segment that it is filling.
struct Converter {
    kernel: ProgramKernel,
    tables: Memory,
    memory: Arc<Memory>,
    layout: Layout,
    points: usize,
    first_index: u64,
}

impl<'a> Lend<'a> {
    pub(crate) fn new(
        Cuda { gpu, .. }: &Cuda,
        spec: &Arc<PassSpec>,
        GpuPlan { upload, buffers }: &GpuPlan<LendBuffers>,
        stats: &SourceStats,
        borrower: &'a mut Borrower<'a>,
    ) -> Result<Self> {
        let (reader, converter) = DeviceReader::new(gpu, spec, upload, stats, || {
            let ring = gpu.lend_rings(&[upload.transfer.ring])?.remove(0);
            let Some(layout) = buffers.converted.clone() else { return Ok((ring, None)) };
            let (kernel, tables) = ProgramKernel::new(gpu, spec, upload, || allocate_tables(&gpu.context, spec))?;
            let memory = gpu.context.allocate("a segment of values", layout.bytes)?.into();
            Ok((ring, Some(Converter { kernel, tables, memory, layout, points: 0, first_index: 0 })))
        })?;
        Ok(Self { reader, converter, scratch: gpu.context.allocate("scratch", buffers.scratch)?, borrower })
    }
}

impl Sink for Lend<'_> {
    fn request(&self) -> Request {
        self.reader.request()
    }

    fn consume(&mut self, parts: Parts<'_>, scan: &ScanContext<'_>) -> Result<PassCounters> {
        let Self { reader, converter, scratch, borrower } = self;
        let Some(converter) = converter else {
            let memory = &reader.ring.get().staging.clone();
            return reader.read(parts, scan, |&Segment { ref offsets, points, first_index, .. }| {
                borrower(&LentSegment { memory, offsets, points, first_index, scratch })
            });
        };
        let mut counters = reader.read(parts, scan, |segment| converter.add(segment, scratch, borrower))?;
        scratch.context().tracing(scan.timeline, || converter.lend(scratch, borrower))?;
        counters.merge(&take_counters(&converter.tables, 0)?);
        Ok(counters)
    }
}

impl Converter {
    /// Converts a segment, and lends the buffer each time that it is full.
    ///
    /// The user's kernels and ours are on one stream, so the buffer is not refilled until theirs are done.
    fn add(&mut self, segment: &Segment<'_, Context>, scratch: &Memory, borrower: &mut Borrower<'_>) -> Result<()> {
        let mut done = 0;
        while done < segment.points {
            if self.points == 0 {
                self.first_index = segment.first_index + done as u64;
            }
            let count = (segment.points - done).min(self.layout.capacity - self.points);
            let address = |column| {
                let span = self.layout.span(column, self.points..self.points + count);
                self.memory.address(span.start, span.len())
            };
            let outputs = Vec::from_iter((0..self.layout.dtypes.len()).map(address));
            // SAFETY: `address` has checked that each output has room.
            unsafe { self.kernel.launch(&segment.rows(done..done + count), &outputs)? };
            done += count;
            self.points += count;
            if self.points == self.layout.capacity {
                self.lend(scratch, borrower)?;
            }
        }
        Ok(())
    }

    /// Lends the points in the buffer, if there are any, and leaves it empty.
    fn lend(&mut self, scratch: &Memory, borrower: &mut Borrower<'_>) -> Result<()> {
        let Self { memory, layout, first_index, .. } = self;
        match std::mem::take(&mut self.points) {
            0 => Ok(()),
            points => {
                borrower(&LentSegment { memory, offsets: &layout.offsets, points, first_index: *first_index, scratch })
            }
        }
    }
}
