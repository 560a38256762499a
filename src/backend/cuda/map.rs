//! Maps each point to a row of numbers on the GPU. They stay there, or come back while later points are uploaded.

use std::sync::Arc;

use super::gpu::RingLoan;
use super::program_kernel::{ProgramKernel, allocate_tables, take_counters, write_tables};
use super::reader::DeviceReader;
use super::{Context, Cuda, Memory};
use crate::backend::{MapSink, PassSpec, ScanContext, Sink};
use crate::pipeline::{self, Segment};
use crate::plan::GpuPlan;
use crate::program::kernel::PassCounters;
use crate::source::points::{Parts, Request, Results, SourceStats};
use crate::util::error::Result;

pub(super) struct Map {
    reader: DeviceReader,
    kernel: ProgramKernel,
    tables: Memory,
    returning: RingLoan,
}

impl Map {
    pub(super) fn new(backend: &Cuda, spec: Arc<PassSpec>, stats: &SourceStats) -> Result<Self> {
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
        Ok(Self { reader, kernel, tables, returning })
    }
}

impl MapSink for Map {
    fn writing<'a>(&'a mut self, results: &'a Results<'a>) -> Box<dyn Sink + 'a> {
        Box::new(Writing { map: self, results })
    }

    fn rebind(&mut self, spec: Arc<PassSpec>) -> Result<()> {
        write_tables(&self.tables, &spec)?;
        self.kernel.rebind(&spec);
        self.reader.spec = spec;
        Ok(())
    }
}

struct Writing<'a> {
    map: &'a mut Map,
    results: &'a Results<'a>,
}

impl Sink for Writing<'_> {
    fn request(&self) -> Request {
        self.map.reader.request()
    }

    fn consume(&mut self, parts: Parts<'_>, scan: &ScanContext<'_>) -> Result<PassCounters> {
        let Map { reader, kernel, tables, returning } = self.map;
        let results = self.results;
        let mut write_rows = |segment: &Segment<'_, Context>, start: u64| {
            let outputs = Vec::from_iter((0..results.width).map(|at| start + (at * results.dtype.size()) as u64));
            // SAFETY: both callers have checked that there is room at `start` for the segment's rows.
            unsafe { kernel.launch(segment, &outputs) }
        };
        let mut counters = if reader.spec.extent.finish.stays() {
            reader.read(parts, scan, |segment| {
                write_rows(segment, results.gpu_address(segment.first_index, segment.points)?)
            })?
        } else {
            let all_bytes = results.points * results.row_bytes();
            pipeline::with_downloader(tables.context(), returning.get(), all_bytes, |downloader| {
                reader.read(parts, scan, |segment| {
                    // SAFETY: each point is in one segment, and a segment of the results themselves has been copied by now.
                    let target = unsafe { results.claim(segment.first_index, segment.points)? };
                    let bytes = target.len();
                    downloader.produce(target, |memory, at| write_rows(segment, memory.address(at, bytes)))
                })
            })?
        };
        counters.merge(&take_counters(tables, 0)?);
        Ok(counters)
    }
}
