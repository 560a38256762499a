//! Planes on the GPU: cleared once, folded into segment by segment, and brought back when they are asked for.

use std::sync::Arc;

use super::program_kernel::{ProgramKernel, take_counters};
use super::reader::DeviceReader;
use super::sort::SortBuffers;
use super::{Context, Cuda, Memory};
use crate::backend::{FoldSink, PassSpec, Planes, ScanContext, Sink};
use crate::pipeline::{self, Device, Segment};
use crate::plan::{FoldBuffers, GpuPlan, PassPlan, UploadPlan};
use crate::program::kernel::{Addresses, PassCounters, Plane, SortBufferArgument};
use crate::source::points::{Parts, Request, SourceStats};
use crate::util::error::{Error, ErrorKind, Result};
use crate::util::host::{self, HostBuffer};

pub(super) struct Fold {
    backend: Cuda,
    spec: Arc<PassSpec>,
    /// The plan that the sink was made with.
    plan: GpuPlan<FoldBuffers>,
    /// `None` only after a failure to replace it.
    reader: Option<(DeviceReader, ProgramKernel)>,
    memory: Memory,
    sort_buffers: Option<SortBuffers>,
}

impl Fold {
    pub(super) fn new(backend: &Cuda, spec: Arc<PassSpec>, stats: &SourceStats) -> Result<Self> {
        let plan = GpuPlan::for_fold(spec.workload(stats), &backend.budget)?;
        let (reader, kernel, memory) = Self::open(backend, &spec, &plan.upload, stats, || {
            let memory = allocate(&backend.gpu.context, &spec, &plan.buffers)?;
            Ok((addresses(&memory, &plan.buffers), memory))
        })?;
        let mut sort_buffers = None;
        if !spec.program.sort_buffers.is_empty() {
            sort_buffers = Some(SortBuffers::new(&backend.gpu, &spec.program, &plan.buffers)?);
        }
        let reader = Some((reader, kernel));
        Ok(Self { backend: backend.clone(), spec, plan, reader, memory, sort_buffers })
    }

    /// The reader and the kernel for one way of uploading. `allocate` runs while they compile.
    fn open<T>(
        Cuda { gpu, .. }: &Cuda,
        spec: &Arc<PassSpec>,
        upload: &UploadPlan,
        stats: &SourceStats,
        allocate: impl FnOnce() -> Result<(Addresses, T)>,
    ) -> Result<(DeviceReader, ProgramKernel, T)> {
        let (reader, (kernel, made)) = DeviceReader::new(gpu, spec, upload, stats, || {
            let (kernel, (ring, made)) = ProgramKernel::new(gpu, spec, upload, || {
                let ring = gpu.lend_rings(&[upload.transfer.ring])?.remove(0);
                let (addresses, made) = allocate()?;
                Ok((addresses, (ring, made)))
            })?;
            Ok((ring, (kernel, made)))
        })?;
        Ok((reader, kernel, made))
    }

    /// The reader, and what folds the segments that it uploads.
    pub(super) fn reader_and_fold(&mut self) -> Result<(&mut DeviceReader, impl QueueFold)> {
        let Self { reader, sort_buffers, memory, spec, .. } = self;
        let (reader, kernel) = reader.as_mut().ok_or_else(no_reader)?;
        let fold = move |segment: &Segment<'_, Context>| {
            if let Some(sort_buffers) = sort_buffers {
                sort_buffers.make_room(memory, segment.points * spec.extent.neighbours())?;
            }
            // SAFETY: a fold has no outputs, and the sort buffers have just made room.
            unsafe { kernel.launch(segment, &[]) }
        };
        Ok((reader, fold))
    }

    /// What the kernel has counted since this was last asked.
    pub(super) fn take_counters(&self) -> Result<PassCounters> {
        take_counters(&self.memory, self.plan.buffers.counters)
    }
}

/// A function that queues the fold of a segment.
pub(super) trait QueueFold: FnMut(&Segment<'_, Context>) -> Result<()> + Send {}

impl<F: FnMut(&Segment<'_, Context>) -> Result<()> + Send> QueueFold for F {}

fn no_reader() -> Error {
    Error::new(ErrorKind::Device, "the GPU's staging buffers could not be replaced").help("start the job again")
}

impl Sink for Fold {
    fn request(&self) -> Request {
        self.reader.as_ref().map_or_else(|| self.spec.program.request(1), |(reader, _)| reader.request())
    }

    fn consume(&mut self, parts: Parts<'_>, scan: &ScanContext<'_>) -> Result<PassCounters> {
        let (reader, fold) = self.reader_and_fold()?;
        let mut counters = reader.read(parts, scan, fold)?;
        counters.merge(&self.take_counters()?);
        Ok(counters)
    }
}

impl FoldSink for Fold {
    fn prepare_for(&mut self, stats: &SourceStats) -> Result<Option<PassPlan>> {
        let workload = self.spec.workload(stats);
        let plan = self.plan.for_other_points(workload, &self.backend.budget);
        let decodes = plan.upload.decoding.is_some();
        if decodes || self.reader.as_ref().is_none_or(|(reader, _)| reader.plan.decoding.is_some()) {
            // The old reader goes first, so that it never counts against the limit together with the new one.
            self.reader = None;
            let addresses = || Ok((addresses(&self.memory, &plan.buffers), ()));
            let (reader, kernel, ()) = Self::open(&self.backend, &self.spec, &plan.upload, stats, addresses)?;
            self.reader = Some((reader, kernel));
        }
        Ok(Some(plan.describe(workload)))
    }

    fn snapshot(&mut self) -> Result<Planes> {
        let context = self.memory.context();
        let FoldBuffers { copies, cells: each_copy, planes: ref starts, .. } = self.plan.buffers;
        let ring = self.reader.as_mut().ok_or_else(no_reader)?.0.ring.get();
        if let Some(sort_buffers) = &mut self.sort_buffers {
            sort_buffers.select_or_download(&self.memory, ring)?;
        }
        context.finish()?;

        // Of a sparse grid's last copy, only the cells that are occupied come back.
        let cells = self.spec.sparse_index.as_ref().map_or(each_copy, |index| index.len());
        let states = (copies - 1) * each_copy + cells;
        let empty = |plane: &Plane| Ok((plane.op, HostBuffer::zeroed(states * plane.op.size())?));
        let mut planes = self.spec.program.planes.iter().map(empty).collect::<Result<Planes>>()?;
        let targets = starts.iter().copied().zip(planes.iter_mut().map(|(_, plane)| &mut plane[..])).collect();
        pipeline::download(context, ring, &self.memory, targets)?;
        if copies > 1 {
            for (op, plane) in &mut planes {
                let (first, others) = plane.split_at_mut(each_copy * op.size());
                others.chunks(first.len()).for_each(|other| op.merge(first, other));
                plane.truncate(cells * op.size());
            }
        }
        if let Some(SortBuffers { runs, .. }) = &self.sort_buffers {
            let program = &self.spec.program;
            host::with_threads(self.backend.budget.tuning.threads, || runs.select(program, &mut planes));
        }
        Ok(planes)
    }

    fn finish(mut self: Box<Self>) -> Result<Planes> {
        self.snapshot()
    }
}

/// The fold's one allocation, with empty planes and with its tables written.
fn allocate(context: &Context, spec: &PassSpec, at: &FoldBuffers) -> Result<Memory> {
    let memory = context.allocate("planes and working space", at.bytes)?;
    memory.clear(0..at.sort_counts)?;
    for (binner, &[thresholds, centres]) in spec.binners.iter().zip(&at.binners) {
        memory.write(thresholds, bytemuck::cast_slice(&binner.edges.thresholds))?;
        memory.write(centres, bytemuck::cast_slice(&binner.centres))?;
    }
    for (values, &start) in spec.program.tables().iter().zip(&at.tables) {
        memory.write(start, bytemuck::cast_slice(values))?;
    }
    Ok(memory)
}

fn addresses(memory: &Memory, at: &FoldBuffers) -> Addresses {
    let address = |at: &usize| memory.address(*at, 0);
    let sort_buffer = |(number, records): (usize, &usize)| SortBufferArgument {
        records: address(records),
        count: address(&(at.record_counts + 8 * number)),
    };
    Addresses {
        binners: at.binners.iter().map(|pair| pair.each_ref().map(address)).collect(),
        counters: address(&at.counters),
        planes: at.planes.iter().map(address).collect(),
        sort_buffers: at.sort_buffers.iter().enumerate().map(sort_buffer).collect(),
        tables: at.tables.iter().map(address).collect(),
        rasters: Vec::new(),
        cells: at.cells,
        copies: at.copies,
    }
}
