//! Planes on the host, and the threads that fold points into them.

use std::sync::Arc;

use super::Compiled;
use super::store::{SharedPlanes, Store};
use super::user::Runner;
use super::words::Feeder;
use crate::error::Result;
use crate::expr::Term;
use crate::host::{self, Pages};
use crate::kernel::{Field, Op, Tally};
use crate::order::{Record, Runs, with_record};
use crate::place::{Placer, Reader, Rows, Spots, read_in_threads};
use crate::plan::{CpuPlan, Feeding, Folded, Task};

type Planes = Vec<(Op, Pages)>;

/// It can be fed any number of clouds, always with the same task.
pub(crate) struct Folding {
    plan: CpuPlan,
    /// One set, or one for each thread.
    planes: Vec<Planes>,
    readers: Vec<Reader>,
    kernel: Option<Arc<Compiled>>,
    runs: Runs,
    tally: Tally,
}

impl Folding {
    /// `kernel` is the program's user's kernel, if it has one.
    pub(crate) fn new(task: &Task, plan: &CpuPlan, kernel: Option<Arc<Compiled>>) -> Result<Self> {
        let planes = |_| {
            task.program
                .planes
                .iter()
                .map(|plane| Ok((plane.op, Pages::zeroed(plan.cells * plane.op.size())?)))
                .collect()
        };
        Ok(Self {
            planes: (0..if plan.shared { 1 } else { plan.threads }).map(planes).collect::<Result<_>>()?,
            readers: (0..plan.threads).map(|_| Reader::new(&plan.layout)).collect::<Result<_>>()?,
            runs: Runs::new(&task.program, plan.allowance),
            plan: plan.clone(),
            kernel,
            tally: Tally::default(),
        })
    }

    pub(crate) fn feed(&mut self, task: &Task, feeding: &Feeding<'_>) -> Result<()> {
        let Self { plan, planes, readers, kernel, runs, tally } = self;
        let threads = feeding.cloud.facts().useful_threads(plan.threads, 1e5);
        let shared;
        let stores: Vec<_> = if plan.shared {
            shared = SharedPlanes::new(&mut planes[0], plan.cells);
            (0..threads).map(|_| Store::shared(&shared)).collect()
        } else {
            planes.iter_mut().take(threads).map(|planes| Store::Private(planes)).collect()
        };
        let worker = |store| Worker::new(task, store, kernel.as_deref(), runs, plan.run);
        let workers = readers.iter_mut().zip(stores.into_iter().map(worker).collect::<Result<Vec<_>>>()?).collect();
        let parts = feeding.cloud.parts(&task.program.request(plan.part_points))?;
        let workers = read_in_threads(parts, feeding, task.program.uses_index(), workers, Worker::fold_block)?;
        host::in_threads(workers, Worker::finish)?.into_iter().try_for_each(|own| own.map(|own| tally.merge(&own)))
    }

    /// All that has been folded so far. More can follow.
    pub(crate) fn snapshot(&self, task: &Task) -> Result<Folded> {
        let first =
            self.planes[0].iter().map(|(op, plane)| Ok((*op, Pages::copy_of(plane)?))).collect::<Result<_>>()?;
        Ok(self.complete(task, first, &self.planes[1..]))
    }

    pub(crate) fn finish(mut self, task: &Task) -> Folded {
        let first = self.planes.remove(0);
        self.complete(task, first, &self.planes)
    }

    fn complete(&self, task: &Task, mut planes: Planes, others: &[Planes]) -> Folded {
        host::with_threads(self.plan.threads, || {
            for other in others {
                planes.iter_mut().zip(other).for_each(|((op, plane), (_, other))| op.merge(plane, other));
            }
            self.runs.select(&task.program, &mut planes);
        });
        Folded { planes, tally: self.tally }
    }
}

/// One thread's working state.
struct Worker<'a> {
    placer: Placer,
    /// With a radius, its condition and the neighbours that points are taken to.
    spread: Option<(Term<Field>, Box<Spots>)>,
    folder: Folder<'a>,
}

/// All that comes after the cells are known.
struct Folder<'a> {
    task: &'a Task,
    feeder: Feeder,
    store: Store<'a>,
    runner: Option<Runner<'a>>,
    runs: &'a Runs,
    /// For each bag, room for a run and how many records are in it.
    bags: Vec<(Pages, usize)>,
}

impl<'a> Worker<'a> {
    fn new(task: &'a Task, store: Store<'a>, kernel: Option<&'a Compiled>, runs: &'a Runs, run: usize) -> Result<Self> {
        let bags = task
            .program
            .bags
            .iter()
            .map(|bag| Ok((Pages::zeroed(run * bag.words() * 8)?, 0)))
            .collect::<Result<_>>()?;
        let runner = kernel.map(|kernel| Runner::new(task, kernel)).transpose()?;
        let folder = Folder { task, feeder: Feeder::new(), store, runner, runs, bags };
        Ok(Self {
            placer: Placer::new(task),
            spread: task.program.in_radius().map(|condition| (condition, Spots::boxed())),
            folder,
        })
    }

    fn fold_block(&mut self, rows: Rows<'_>) -> Result<()> {
        let task = self.folder.task;
        let placed = self.placer.place(task, &rows)?;
        // Placing has done the same for the axes.
        (task.program.axes.len()..rows.dtypes.len()).for_each(|input| host::prefetch_beyond(rows.stored(input)));
        match &mut self.spread {
            Some((in_radius, moved)) if placed > 0 => (0..task.turns()).try_for_each(|turn| {
                let placed = self.placer.spread(task, in_radius, &rows, turn, moved);
                self.folder.fold(&rows, moved, placed)
            }),
            _ => self.folder.fold(&rows, &self.placer.home, placed),
        }
    }

    fn finish(mut self) -> Result<Tally> {
        let Folder { task, runs, bags, .. } = &mut self.folder;
        for (number, (bag, (records, count))) in task.program.bags.iter().zip(bags).enumerate() {
            with_record!(bag, R => runs.sort_and_add::<R>(number, &records.cast()[..*count])?);
        }
        self.placer.tally.strays = self.folder.runner.map_or(0, |runner| runner.finish(&mut self.folder.store));
        self.folder.store.finish();
        Ok(self.placer.tally)
    }
}

impl Folder<'_> {
    fn fold(&mut self, rows: &Rows<'_>, spots: &Spots, placed: usize) -> Result<()> {
        if placed == 0 {
            return Ok(());
        }
        let (program, cells) = (&self.task.program, &spots.cells.0[..rows.len()]);
        let rows = &Rows { spots: Some((spots, &self.task.rulers)), ..rows.clone() };
        for (number, plane) in program.planes.iter().enumerate() {
            let (cells, words) = self.feeder.feed(plane, rows, cells, placed == cells.len());
            self.store.fold(number, cells, words);
        }
        for (number, (bag, (records, count))) in program.bags.iter().zip(&mut self.bags).enumerate() {
            with_record!(bag, R => {
                let records = records.cast_mut::<R>();
                for (cell, value) in self.feeder.values(bag, rows, cells) {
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
