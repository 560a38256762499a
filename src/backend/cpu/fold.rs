//! Planes on the host: shared among the threads that fold into them, and completed afterwards.

use std::sync::Arc;

use super::cells::CellCaller;
use super::folder::FoldWorker;
use super::store::{SharedPlanes, Store};
use super::{Compiled, HostReader};
use crate::backend::sort::Runs;
use crate::backend::{FoldSink, PassSpec, Planes, ScanContext, Sink, SpareMemory};
use crate::geometry::SparseCellIndex;
use crate::grid::WindowPlanes;
use crate::plan::{CpuPlan, PassPlan, cost};
use crate::program::kernel::{Op, PassCounters, Plane, Stage};
use crate::source::points::{Parts, Request, SourceStats};
use crate::util::error::Result;
use crate::util::host::{self, HostBuffer};

pub(super) struct Fold {
    spec: Arc<PassSpec>,
    plan: CpuPlan,
    /// One set that the threads share, or one for each thread.
    planes: Vec<Planes>,
    /// `None` unless only the occupied cells are stored.
    sparse_index: Option<SparseCellIndex>,
    reader: HostReader,
    /// The user's kernel, if the program has one.
    kernel: Option<Arc<Compiled>>,
    runs: Runs,
    spares: SpareMemory,
}

impl Fold {
    pub(super) fn new(spec: Arc<PassSpec>, plan: CpuPlan, kernel: Option<Arc<Compiled>>) -> Result<Self> {
        let program = &spec.program;
        let empty = |plane: &Plane| Ok((plane.op, HostBuffer::zeroed(plan.cells * plane.op.size())?));
        let sets = if plan.shared { 1 } else { plan.threads };
        Ok(Self {
            planes: (0..sets).map(|_| program.planes.iter().map(empty).collect()).collect::<Result<_>>()?,
            sparse_index: empty_index(&spec)?,
            reader: HostReader::for_program(program, &plan, program.uses_index())?,
            runs: Runs::new(program, plan.allowance),
            spec,
            plan,
            kernel,
            spares: SpareMemory::default(),
        })
    }

    /// Merges other threads' planes into the first thread's. Then it adds the statistics of sorted values, and what a
    /// user's `gather` and `finish` give.
    fn complete(&self, mut planes: Planes, others: &[Planes]) -> Result<Planes> {
        let program = &self.spec.program;
        let is_complete = others.is_empty() && program.sort_buffers.is_empty() && !program.has_stage(Stage::Finish);
        if planes.is_empty() || is_complete {
            return Ok(planes);
        }
        host::with_threads(self.plan.threads, || {
            for other in others {
                for ((op, plane), (_, other)) in planes.iter_mut().zip(other) {
                    op.merge(plane, other);
                }
            }
            self.runs.select(program, &mut planes);
            let Some(kernel) = &self.kernel else { return Ok(()) };
            let caller = CellCaller::new(&self.spec, kernel, self.sparse_index.as_ref(), &mut planes);
            caller.gather(&self.runs, &self.plan)?;
            if program.has_stage(Stage::Finish) { caller.finish() } else { Ok(()) }
        })?;
        Ok(planes)
    }
}

/// `None` unless only the occupied cells are stored.
fn empty_index(spec: &PassSpec) -> Result<Option<SparseCellIndex>> {
    spec.extent.slots.map(|slots| SparseCellIndex::new(slots, spec.stored_shape())).transpose()
}

impl Sink for Fold {
    fn request(&self) -> Request {
        self.reader.request.clone()
    }

    fn consume(&mut self, parts: Parts<'_>, scan: &ScanContext<'_>) -> Result<PassCounters> {
        let Self { spec, plan, planes, sparse_index, reader, kernel, runs, .. } = self;
        let threads = scan.stats.useful_threads(plan.threads, cost::FOLDING_THREAD);
        let shared;
        let stores: Vec<_> = if plan.shared {
            shared = SharedPlanes::new(&mut planes[0], plan.cells);
            (0..threads).map(|_| Store::shared(&shared, &spec.program)).collect()
        } else {
            planes.iter_mut().take(threads).map(|planes| Store::Private(planes)).collect()
        };
        let worker = |store| FoldWorker::new(spec, store, sparse_index.as_ref(), kernel.as_deref(), runs, plan.run);
        let mut workers = stores.into_iter().map(worker).collect::<Result<_>>()?;
        let counters = reader.read(parts, scan, &mut workers)?;
        host::in_threads(workers, FoldWorker::finish)?.into_iter().collect::<Result<()>>()?;
        Ok(counters)
    }
}

impl FoldSink for Fold {
    fn prepare_for(&mut self, _: &SourceStats) -> Result<Option<PassPlan>> {
        Ok(None)
    }

    fn overflowed(&self) -> bool {
        self.sparse_index.as_ref().is_some_and(SparseCellIndex::overflowed)
    }

    fn snapshot(&mut self) -> Result<WindowPlanes> {
        let slots = self.sparse_index.as_ref().map_or(self.plan.cells, SparseCellIndex::len);
        let copy_of = |(op, plane): &(Op, HostBuffer)| {
            let mut copy = HostBuffer::to_overwrite(slots * op.size(), &self.spares.weak_host())?;
            host::copy(&mut copy, &plane[..slots * op.size()], self.plan.helpers).map(|()| (*op, copy))
        };
        let planes = self.complete(self.planes[0].iter().map(copy_of).collect::<Result<_>>()?, &self.planes[1..])?;
        let keys = self.sparse_index.as_ref().map(SparseCellIndex::keys_so_far).transpose()?;
        Ok(self.spec.window_planes(planes, keys))
    }

    fn finish(&mut self) -> Result<WindowPlanes> {
        let mut first = std::mem::take(&mut self.planes[0]);
        first.iter_mut().for_each(|(_, plane)| plane.return_to(self.spares.weak_host()));
        let planes = self.complete(first, &self.planes[1..])?;
        self.runs = Runs::new(&self.spec.program, self.plan.allowance);
        Ok(self.spec.window_planes(planes, self.sparse_index.take().map(SparseCellIndex::into_keys)))
    }

    fn clear(&mut self) -> Result<()> {
        let Self { spec, plan, planes, spares, .. } = self;
        for (_, plane) in planes.iter_mut().flatten() {
            host::clear(plane, plan.helpers)?;
        }
        if planes[0].is_empty() {
            let empty =
                |op: Op| Ok((op, HostBuffer::zeroed_from(plan.cells * op.size(), &spares.weak_host(), plan.helpers)?));
            planes[0] = spec.program.ops().into_iter().map(empty).collect::<Result<_>>()?;
        }
        self.sparse_index = empty_index(&self.spec)?;
        self.runs = Runs::new(&self.spec.program, self.plan.allowance);
        Ok(())
    }

    fn rebind(&mut self, spec: Arc<PassSpec>) -> Result<()> {
        self.spec = spec;
        Ok(())
    }

    fn use_spares(&mut self, spares: SpareMemory) {
        self.spares = spares;
    }

    fn host_bytes(&self) -> usize {
        let planes: usize = self.planes.iter().flatten().map(|(_, plane)| plane.len()).sum();
        planes + self.plan.threads * self.plan.layout.bytes
    }
}
