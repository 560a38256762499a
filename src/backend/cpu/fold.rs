//! Planes on the host, and the threads that fold points into them.

use std::sync::Arc;

use super::store::{SharedPlanes, Store};
use super::user::Runner;
use super::words::WordMaker;
use super::{Compiled, HostReader, Worker};
use crate::backend::binning::{Binner, CellIndexes, Deriver, HostSegment, Rows};
use crate::backend::sort::{Record, Runs, with_record};
use crate::backend::{FoldSink, PassSpec, Planes, ScanContext, Sink};
use crate::geometry::SparseCellIndex;
use crate::grid::WindowPlanes;
use crate::plan::{CpuPlan, PassPlan, cost};
use crate::program::expr::Term;
use crate::program::kernel::{Field, PassCounters, Plane, SortBuffer};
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
}

impl Fold {
    pub(super) fn new(spec: Arc<PassSpec>, plan: CpuPlan, kernel: Option<Arc<Compiled>>) -> Result<Self> {
        let program = &spec.program;
        let empty = |plane: &Plane| Ok((plane.op, HostBuffer::zeroed(plan.cells * plane.op.size())?));
        let sets = if plan.shared { 1 } else { plan.threads };
        let request = program.request(plan.part_points);
        Ok(Self {
            planes: (0..sets).map(|_| program.planes.iter().map(empty).collect()).collect::<Result<_>>()?,
            sparse_index: spec
                .extent
                .slots
                .map(|slots| SparseCellIndex::new(slots, spec.stored_shape()))
                .transpose()?,
            reader: HostReader::new(request, &plan.layout, plan.threads, program.uses_index())?,
            runs: Runs::new(program, plan.allowance),
            spec,
            plan,
            kernel,
        })
    }

    /// Merges other threads' planes into the first thread's, and adds the statistics of sorted values.
    fn complete(&self, mut planes: Planes, others: &[Planes]) -> Planes {
        if planes.is_empty() {
            return planes;
        }
        host::with_threads(self.plan.threads, || {
            for other in others {
                for ((op, plane), (_, other)) in planes.iter_mut().zip(other) {
                    op.merge(plane, other);
                }
            }
            self.runs.select(&self.spec.program, &mut planes);
        });
        planes
    }
}

impl Sink for Fold {
    fn request(&self) -> Request {
        self.reader.request.clone()
    }

    fn consume(&mut self, parts: Parts<'_>, scan: &ScanContext<'_>) -> Result<PassCounters> {
        let Self { spec, plan, planes, sparse_index, reader, kernel, runs } = self;
        let threads = scan.stats.useful_threads(plan.threads, cost::FOLDING_THREAD);
        let shared;
        let stores: Vec<_> = if plan.shared {
            shared = SharedPlanes::new(&mut planes[0], plan.cells);
            (0..threads).map(|_| Store::shared(&shared)).collect()
        } else {
            planes.iter_mut().take(threads).map(|planes| Store::Private(planes)).collect()
        };
        let worker = |store| FoldWorker::new(spec, store, sparse_index.as_ref(), kernel.as_deref(), runs, plan.run);
        let mut workers = stores.into_iter().map(worker).collect::<Result<_>>()?;
        let mut counters = reader.read(parts, scan, &mut workers)?;
        for out_of_reach in host::in_threads(workers, |worker| worker.folder.finish())? {
            counters.out_of_reach += out_of_reach?;
        }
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
        let first =
            self.planes[0].iter().map(|(op, plane)| Ok((*op, HostBuffer::copy_of(&plane[..slots * op.size()])?)));
        let planes = self.complete(first.collect::<Result<_>>()?, &self.planes[1..]);
        let keys = self.sparse_index.as_ref().map(SparseCellIndex::keys_so_far).transpose()?;
        Ok(self.spec.window_planes(planes, keys))
    }

    fn finish(mut self: Box<Self>) -> Result<WindowPlanes> {
        let first = self.planes.remove(0);
        let planes = self.complete(first, &self.planes);
        Ok(self.spec.window_planes(planes, self.sparse_index.map(SparseCellIndex::into_keys)))
    }
}

struct FoldWorker<'a> {
    deriver: Deriver,
    binner: Binner,
    /// With a radius: the condition that a cell is within it, and the neighbouring cells that points are taken to.
    radius: Option<(Term<Field>, Box<CellIndexes>)>,
    folder: Folder<'a>,
}

impl<'a> FoldWorker<'a> {
    fn new(
        spec: &'a PassSpec,
        store: Store<'a>,
        sparse_index: Option<&'a SparseCellIndex>,
        kernel: Option<&'a Compiled>,
        runs: &'a Runs,
        run: usize,
    ) -> Result<Self> {
        let program = &spec.program;
        let empty_run = |buffer: &SortBuffer| Ok((HostBuffer::zeroed(run * buffer.words() * 8)?, 0));
        let unsorted = program.sort_buffers.iter().map(empty_run).collect::<Result<_>>()?;
        let runner = kernel.map(|kernel| Runner::new(spec, kernel, sparse_index)).transpose()?;
        Ok(Self {
            deriver: Deriver::new(program),
            binner: Binner::new(spec),
            radius: program.in_radius().map(|condition| (condition, CellIndexes::boxed())),
            folder: Folder { spec, word_maker: WordMaker::new(), store, sparse_index, runner, runs, unsorted },
        })
    }
}

impl Worker for FoldWorker<'_> {
    fn visit(&mut self, segment: &HostSegment<'_>) -> Result<()> {
        let Self { deriver, binner, radius, folder } = self;
        let spec = folder.spec;
        deriver.for_each_block(spec, segment, |rows| {
            let binned = binner.bin(spec, rows);
            // Binning has done the same for the axes.
            for input in (0..spec.program.inputs.len()).filter(|input| !spec.program.axes.contains(input)) {
                host::prefetch_beyond(rows.stored(input));
            }
            let Some((in_radius, moved)) = radius.as_mut().filter(|_| binned > 0) else {
                return folder.fold(rows, &mut binner.own_cells, binned);
            };
            for neighbour in 0..spec.extent.neighbours() {
                let binned = binner.spread(spec, in_radius, rows, neighbour, moved);
                folder.fold(rows, moved, binned)?;
            }
            Ok(())
        })
    }

    fn take_counters(&mut self) -> PassCounters {
        self.binner.take_counters(&mut self.deriver)
    }
}

/// All that one thread does with points whose cells are known.
struct Folder<'a> {
    spec: &'a PassSpec,
    word_maker: WordMaker,
    store: Store<'a>,
    sparse_index: Option<&'a SparseCellIndex>,
    runner: Option<Runner<'a>>,
    runs: &'a Runs,
    /// For each sort buffer, room for a run and how many records are in it.
    unsorted: Vec<(HostBuffer, usize)>,
}

impl Folder<'_> {
    /// `binned` is how many of the points have a cell.
    fn fold(&mut self, rows: &Rows<'_>, indexes: &mut CellIndexes, binned: usize) -> Result<()> {
        if binned == 0 {
            return Ok(());
        }
        if let Some(index) = self.sparse_index {
            indexes.assign_slots(index, rows.len())?;
        }
        let program = &self.spec.program;
        let cells = &indexes.cells.0[..rows.len()];
        let rows = &rows.in_cells(indexes, &self.spec.binners);
        for (number, plane) in program.planes.iter().enumerate() {
            let (cells, words) = self.word_maker.feed(plane, rows, cells, binned == cells.len());
            self.store.fold(number, cells, words);
        }
        for (number, (buffer, (records, count))) in program.sort_buffers.iter().zip(&mut self.unsorted).enumerate() {
            with_record!(buffer, R => {
                let records = records.cast_mut::<R>();
                for (cell, value) in self.word_maker.values(buffer, rows, cells) {
                    records[*count] = R::new(cell, value);
                    *count += 1;
                    if *count == records.len() {
                        *count = 0;
                        self.runs.sort_and_add(number, records)?;
                    }
                }
            });
        }
        if let Some(runner) = &mut self.runner {
            runner.fold(rows, cells, &mut self.store);
            if self.sparse_index.is_some_and(SparseCellIndex::overflowed) {
                return Err(SparseCellIndex::overflow());
            }
        }
        Ok(())
    }

    /// Folds all that is still queued. Returns how often the user's kernel went past its reach.
    fn finish(mut self) -> Result<u64> {
        for (number, (buffer, (records, count))) in
            self.spec.program.sort_buffers.iter().zip(&self.unsorted).enumerate()
        {
            with_record!(buffer, R => self.runs.sort_and_add::<R>(number, &records.cast()[..*count])?);
        }
        let out_of_reach = self.runner.map_or(0, |runner| runner.finish(&mut self.store));
        self.store.finish();
        Ok(out_of_reach)
    }
}
