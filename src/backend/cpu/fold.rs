//! Planes on the host, and the threads that fold points into them.

use std::sync::Arc;

use super::Compiled;
use super::store::{SharedPlanes, Store};
use super::user::Runner;
use super::words::WordMaker;
use crate::backend::binning::{Binner, CellIndexes, Reader, Rows, read_in_threads};
use crate::backend::sort::{Record, Runs, with_record};
use crate::plan::{CpuPlan, Folded, PassSpec, ScanContext};
use crate::program::expr::Term;
use crate::program::kernel::{Field, Op, PassCounters};
use crate::util::error::Result;
use crate::util::host::{self, HostBuffer};

type Planes = Vec<(Op, HostBuffer)>;

/// It can be fed any number of clouds, always with the same task.
pub(crate) struct Folding {
    plan: CpuPlan,
    /// One set, or one for each thread.
    planes: Vec<Planes>,
    readers: Vec<Reader>,
    kernel: Option<Arc<Compiled>>,
    runs: Runs,
    counters: PassCounters,
}

impl Folding {
    /// `kernel` is the program's user's kernel, if it has one.
    pub(crate) fn new(spec: &PassSpec, plan: &CpuPlan, kernel: Option<Arc<Compiled>>) -> Result<Self> {
        let planes = |_| {
            spec.program
                .planes
                .iter()
                .map(|plane| Ok((plane.op, HostBuffer::zeroed(plan.cells * plane.op.size())?)))
                .collect()
        };
        Ok(Self {
            planes: (0..if plan.shared { 1 } else { plan.threads }).map(planes).collect::<Result<_>>()?,
            readers: (0..plan.threads).map(|_| Reader::new(&plan.layout)).collect::<Result<_>>()?,
            runs: Runs::new(&spec.program, plan.allowance),
            plan: plan.clone(),
            kernel,
            counters: PassCounters::default(),
        })
    }

    pub(crate) fn feed(&mut self, spec: &PassSpec, scan: &ScanContext<'_>) -> Result<()> {
        let Self { plan, planes, readers, kernel, runs, counters } = self;
        let threads = scan.cloud.stats().useful_threads(plan.threads, 1e5);
        let shared;
        let stores: Vec<_> = if plan.shared {
            shared = SharedPlanes::new(&mut planes[0], plan.cells);
            (0..threads).map(|_| Store::shared(&shared)).collect()
        } else {
            planes.iter_mut().take(threads).map(|planes| Store::Private(planes)).collect()
        };
        let worker = |store| Worker::new(spec, store, kernel.as_deref(), runs, plan.run);
        let workers = readers.iter_mut().zip(stores.into_iter().map(worker).collect::<Result<Vec<_>>>()?).collect();
        let parts = scan.cloud.parts(&spec.program.request(plan.part_points))?;
        let workers = read_in_threads(parts, scan, spec.program.uses_index(), workers, Worker::fold_block)?;
        host::in_threads(workers, Worker::finish)?.into_iter().try_for_each(|own| own.map(|own| counters.merge(&own)))
    }

    /// All that has been folded so far. More can follow.
    pub(crate) fn snapshot(&self, spec: &PassSpec) -> Result<Folded> {
        let first =
            self.planes[0].iter().map(|(op, plane)| Ok((*op, HostBuffer::copy_of(plane)?))).collect::<Result<_>>()?;
        Ok(self.complete(spec, first, &self.planes[1..]))
    }

    pub(crate) fn finish(mut self, spec: &PassSpec) -> Folded {
        let first = self.planes.remove(0);
        self.complete(spec, first, &self.planes)
    }

    fn complete(&self, spec: &PassSpec, mut planes: Planes, others: &[Planes]) -> Folded {
        host::with_threads(self.plan.threads, || {
            for other in others {
                planes.iter_mut().zip(other).for_each(|((op, plane), (_, other))| op.merge(plane, other));
            }
            self.runs.select(&spec.program, &mut planes);
        });
        Folded { planes, counters: self.counters }
    }
}

/// One thread's working state.
struct Worker<'a> {
    binner: Binner,
    /// With a radius, its condition and the neighbours that points are taken to.
    spread: Option<(Term<Field>, Box<CellIndexes>)>,
    folder: Folder<'a>,
}

/// All that comes after the cells are known.
struct Folder<'a> {
    spec: &'a PassSpec,
    word_maker: WordMaker,
    store: Store<'a>,
    runner: Option<Runner<'a>>,
    runs: &'a Runs,
    /// For each sort buffer, room for a run and how many records are in it.
    sort_buffers: Vec<(HostBuffer, usize)>,
}

impl<'a> Worker<'a> {
    fn new(
        spec: &'a PassSpec,
        store: Store<'a>,
        kernel: Option<&'a Compiled>,
        runs: &'a Runs,
        run: usize,
    ) -> Result<Self> {
        let sort_buffers = spec
            .program
            .sort_buffers
            .iter()
            .map(|sort_buffer| Ok((HostBuffer::zeroed(run * sort_buffer.words() * 8)?, 0)))
            .collect::<Result<_>>()?;
        let runner = kernel.map(|kernel| Runner::new(spec, kernel)).transpose()?;
        let folder = Folder { spec, word_maker: WordMaker::new(), store, runner, runs, sort_buffers };
        Ok(Self {
            binner: Binner::new(spec),
            spread: spec.program.in_radius().map(|condition| (condition, CellIndexes::boxed())),
            folder,
        })
    }

    fn fold_block(&mut self, rows: Rows<'_>) -> Result<()> {
        let spec = self.folder.spec;
        let placed = self.binner.place(spec, &rows)?;
        // Placing has done the same for the axes.
        (spec.program.axes.len()..rows.dtypes.len()).for_each(|input| host::prefetch_beyond(rows.stored(input)));
        match &mut self.spread {
            Some((in_radius, moved)) if placed > 0 => (0..spec.turns()).try_for_each(|turn| {
                let placed = self.binner.spread(spec, in_radius, &rows, turn, moved);
                self.folder.fold(&rows, moved, placed)
            }),
            _ => self.folder.fold(&rows, &self.binner.home, placed),
        }
    }

    fn finish(mut self) -> Result<PassCounters> {
        let Folder { spec, runs, sort_buffers, .. } = &mut self.folder;
        for (number, (sort_buffer, (records, count))) in spec.program.sort_buffers.iter().zip(sort_buffers).enumerate()
        {
            with_record!(sort_buffer, R => runs.sort_and_add::<R>(number, &records.cast()[..*count])?);
        }
        self.binner.counters.out_of_reach =
            self.folder.runner.map_or(0, |runner| runner.finish(&mut self.folder.store));
        self.folder.store.finish();
        Ok(self.binner.counters)
    }
}

impl Folder<'_> {
    fn fold(&mut self, rows: &Rows<'_>, indexes: &CellIndexes, placed: usize) -> Result<()> {
        if placed == 0 {
            return Ok(());
        }
        let program = &self.spec.program;
        let cells = &indexes.cells.0[..rows.len()];
        let rows = &Rows { indexes: Some((indexes, &self.spec.binners)), ..rows.clone() };
        for (number, plane) in program.planes.iter().enumerate() {
            let (cells, words) = self.word_maker.feed(plane, rows, cells, placed == cells.len());
            self.store.fold(number, cells, words);
        }
        for (number, (sort_buffer, (records, count))) in
            program.sort_buffers.iter().zip(&mut self.sort_buffers).enumerate()
        {
            with_record!(sort_buffer, R => {
                let records = records.cast_mut::<R>();
                for (cell, value) in self.word_maker.values(sort_buffer, rows, cells) {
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
        }
        Ok(())
    }
}
