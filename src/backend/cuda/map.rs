//! Maps each point to a number on the GPU, with the upload, the kernel and the download overlapped.

use std::sync::Arc;

use super::gpu::RingLoan;
use super::program_kernel::{ProgramKernel, allocate_tables, take_counters};
use super::reader::DeviceReader;
use super::{Cuda, Memory};
use crate::backend::{PassSpec, ScanContext, Sink};
use crate::pipeline;
use crate::plan::GpuPlan;
use crate::program::kernel::PassCounters;
use crate::source::points::{Parts, Request, Results, SourceStats};
use crate::util::error::Result;

pub(super) struct Map<'a> {
    reader: DeviceReader,
    kernel: ProgramKernel,
    tables: Memory,
    returning: RingLoan,
    results: &'a Results<'a>,
}

impl<'a> Map<'a> {
    pub(super) fn new(
        backend: &Cuda,
        spec: Arc<PassSpec>,
        stats: &SourceStats,
        results: &'a Results<'a>,
    ) -> Result<Self> {
        let gpu = &backend.gpu;
        let GpuPlan { upload, buffers } = GpuPlan::for_map(spec.workload(stats), &backend.budget)?;
        let (reader, (kernel, tables, returning)) = DeviceReader::new(gpu, &spec, &upload, stats, || {
            let (kernel, (mut rings, tables)) = ProgramKernel::new(gpu, &spec, &upload, || {
                let rings = gpu.lend_rings(&[upload.transfer.ring, buffers.returning])?;
                let (addresses, tables) = allocate_tables(&gpu.context, &spec)?;
                Ok((addresses, (rings, tables)))
            })?;
            Ok((rings.remove(0), (kernel, tables, rings.remove(0))))
        })?;
        Ok(Self { reader, kernel, tables, returning, results })
    }
}

impl Sink for Map<'_> {
    fn request(&self) -> Request {
        self.reader.request()
    }

    fn consume(&mut self, parts: Parts<'_>, scan: &ScanContext<'_>) -> Result<PassCounters> {
        let Self { reader, kernel, tables, returning, results } = self;
        let all_bytes = results.points * results.dtype.size();
        let mut counters = pipeline::with_downloader(tables.context(), returning.get(), all_bytes, |downloader| {
            reader.read(parts, scan, |segment| {
                // SAFETY: each point is in one segment, and a segment of the results themselves has been copied by now.
                let target = unsafe { results.claim(segment.first_index, segment.points)? };
                let bytes = target.len();
                // SAFETY: `address` checks that the output has room.
                downloader.produce(target, |memory, at| unsafe { kernel.launch(segment, &[memory.address(at, bytes)]) })
            })
        })?;
        counters.merge(&take_counters(tables, 0)?);
        Ok(counters)
    }
}
