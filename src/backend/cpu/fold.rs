//! Planes on the host: shared among the threads that fold into them, and completed afterwards.

use std::cmp::Reverse;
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
use crate::source::points::{Cloud, Parts, Request, SourceStats};
use crate::util::cancel::Cancel;
use crate::util::error::Result;
use crate::util::host::{self, HostBuffer};

pub(super) struct Fold {
    spec: Arc<PassSpec>,
    plan: CpuPlan,
    /// One set that the threads share, or one for each thread.
    planes: Vec<Planes>,
    /// Whether dealt planes are still to be cleared, by the next pass. Each thread clears its own, and then has them in its cache.
    is_stale: bool,
    /// `None` unless only the occupied cells are stored.
    sparse_index: Option<SparseCellIndex>,
    reader: HostReader,
    /// The user's kernel, if the program has one.
    kernel: Option<Arc<Compiled>>,
    runs: Runs,
    spares: SpareMemory,
    /// That of the latest pass.
    cancel: Cancel,
}

impl Fold {
    pub(super) fn new(spec: Arc<PassSpec>, plan: CpuPlan, kernel: Option<Arc<Compiled>>) -> Result<Self> {
        let program = &spec.program;
        let empty = |plane: &Plane| Ok((plane.op, HostBuffer::zeroed(plan.cells * plane.op.size())?));
        Ok(Self {
            planes: (0..plan.sets()).map(|_| program.planes.iter().map(empty).collect()).collect::<Result<_>>()?,
            is_stale: false,
            sparse_index: empty_index(&spec)?,
            reader: HostReader::for_program(program, &plan, program.uses_index())?,
            runs: Runs::new(program, plan.allowance),
            spec,
            plan,
            kernel,
            spares: SpareMemory::default(),
            cancel: Cancel::new(),
        })
    }

    /// Folds arrays with the planes dealt among the threads, so that each has about the same number of bytes.
    fn fold_dealt(&mut self, arrays: &dyn Cloud, scan: &ScanContext<'_>) -> Result<PassCounters> {
        let Self { spec, plan, planes, is_stale, reader, runs, .. } = self;
        let none = || Vec::from_iter(spec.program.planes.iter().map(|_| None));
        let mut shares = Vec::from_iter((0..plan.threads).map(|_| (0, none())));
        let mut largest_first = Vec::from_iter(planes[0].iter_mut().enumerate());
        largest_first.sort_by_key(|(_, (op, _))| Reverse(op.size()));
        for (number, plane) in largest_first {
            let (bytes, share) = shares.iter_mut().min_by_key(|(bytes, _)| *bytes).expect("a plan has a thread");
            *bytes += plane.0.size();
            share[number] = Some(plane);
        }
        let is_stale = std::mem::take(is_stale);
        reader.read_on_each(arrays, scan, shares, |(_, mut share)| {
            if is_stale {
                share.iter_mut().flatten().for_each(|(_, plane)| plane.fill(0));
            }
            FoldWorker::new(spec, Store::Private(share), None, None, runs, plan.run)
        })
    }

    /// Merges other threads' planes into the first thread's. Then it adds the statistics of sorted values and samples, and what a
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
            if program.interpolates() {
                let interpolate = || self.runs.interpolate(&self.spec, &mut planes, &self.cancel);
                host::with_threads(self.plan.interpolating_threads(), interpolate)?;
            }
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
        self.cancel = scan.cancel.cloned().unwrap_or_default();
        if let Some(arrays) = scan.arrays.filter(|_| self.plan.deals_planes) {
            return self.fold_dealt(arrays, scan);
        }
        let Self { spec, plan, planes, sparse_index, reader, kernel, runs, .. } = self;
        let threads = scan.stats.useful_threads(plan.threads, cost::FOLDING_THREAD);
        let shared;
        let stores: Vec<_> = if plan.shared {
            shared = SharedPlanes::new(&mut planes[0], plan.cells);
            (0..threads).map(|_| Store::shared(&shared, &spec.program)).collect()
        } else {
            planes
                .iter_mut()
                .take(threads)
                .map(|planes| Store::Private(planes.iter_mut().map(Some).collect()))
                .collect()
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
            host::copy(&mut copy, &plane[..slots * op.size()], self.plan.threads).map(|()| (*op, copy))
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
        let spares = spares.weak_host();
        if !plan.deals_planes {
            planes.iter_mut().flatten().try_for_each(|(_, plane)| host::clear(plane, plan.threads))?;
        }
        if planes[0].is_empty() {
            let room_for = |op: Op| match plan.deals_planes {
                true => HostBuffer::to_overwrite(plan.cells * op.size(), &spares),
                false => HostBuffer::zeroed_from(plan.cells * op.size(), &spares, plan.threads),
            };
            planes[0] = spec.program.ops().into_iter().map(|op| Ok((op, room_for(op)?))).collect::<Result<_>>()?;
        }
        self.is_stale = plan.deals_planes;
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
