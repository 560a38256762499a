//! The CPU back end. Each thread takes parts as they come, and folds them a column at a time in small blocks.

mod block;
mod place;
mod store;
mod words;

use std::sync::atomic::{AtomicU64, Ordering};

use block::Rows;
use place::Placer;
use store::{SharedPlanes, Store};
use words::Feeder;

use crate::error::Result;
use crate::expr::BLOCK;
use crate::host::{self, Pages};
use crate::kernel::{Op, Tally};
use crate::plan::{CpuPlan, Folded, Pass};
use crate::points::{Batch, Dealer, Decode, Dtype, Part};

/// Runs one pass.
pub(crate) fn fold(pass: Pass<'_>, plan: &CpuPlan) -> Result<Folded> {
    let new_planes = || -> Result<Vec<(Op, Pages)>> {
        pass.program.planes.iter().map(|plane| Ok((plane.op, Pages::zeroed(plan.cells * plane.op.size())?))).collect()
    };
    let mut planes = new_planes()?;
    let copies = if plan.shared { 0 } else { plan.threads - 1 };
    let mut copies = (0..copies).map(|_| new_planes()).collect::<Result<Vec<_>>>()?;

    let tally = if plan.shared {
        let shared = SharedPlanes::new(&mut planes, plan.cells);
        run(pass, plan, (0..plan.threads).map(|_| Store::shared(&shared)).collect())?
    } else {
        run(pass, plan, [&mut planes].into_iter().chain(&mut copies).map(|planes| Store::Private(planes)).collect())?
    };
    if !copies.is_empty() {
        host::with_threads(plan.threads, || {
            for copy in copies {
                planes.iter_mut().zip(copy).for_each(|((op, plane), (_, other))| op.merge(plane, &other));
            }
        });
    }
    Ok(Folded { planes, tally })
}

/// Reads the whole cloud with one thread for each store.
fn run(pass: Pass<'_>, plan: &CpuPlan, stores: Vec<Store<'_>>) -> Result<Tally> {
    let dealer = Dealer::new(pass.cloud.parts(&pass.program.request(plan.part_points))?);
    let indexes = pass.program.uses_index().then(|| AtomicU64::new(0));
    let work = |store| -> Result<Tally> {
        let (mut segment, mut scratch) = (Pages::zeroed(plan.layout.bytes)?, Vec::new());
        let mut batch = Batch { bytes: &mut segment, layout: &plan.layout, scratch: &mut scratch };
        let mut worker = Worker::new(pass, store);
        let first_index = |part: &mut dyn Part| match &indexes {
            Some(next) => Ok(next.fetch_add(part.count()?, Ordering::Relaxed)),
            None => Ok(0),
        };
        while let Some((number, mut part, first)) = dealer.deal(first_index) {
            if let Err(error) = worker.fold_part(part.as_mut(), first, &mut batch) {
                dealer.fail(number, error);
            }
        }
        Ok(worker.finish())
    };
    let mut total = Tally::default();
    for tally in host::in_threads(stores, work)? {
        total.merge(&tally?);
    }
    dealer.outcome().map(|()| total)
}

/// One thread's working state.
struct Worker<'a> {
    pass: Pass<'a>,
    dtypes: Vec<Dtype>,
    placer: Placer,
    feeder: Feeder,
    store: Store<'a>,
}

impl<'a> Worker<'a> {
    fn new(pass: Pass<'a>, store: Store<'a>) -> Self {
        Self { pass, dtypes: pass.program.dtypes(), placer: Placer::new(), feeder: Feeder::new(), store }
    }

    fn fold_part(&mut self, part: &mut dyn Part, mut first: u64, batch: &mut Batch<'_>) -> Result<()> {
        let decodes: Vec<_> = (0..batch.layout.dtypes.len()).map(|input| part.decode(input)).collect();
        if let Some(done) = part.lend(&mut |columns| self.fold_segment(columns, &decodes, first)) {
            return done;
        }
        loop {
            let filled = part.read(batch)?;
            let column = |input| &batch.bytes[batch.layout.span(input, 0..filled.points)];
            self.fold_segment(&(0..decodes.len()).map(column).collect::<Vec<_>>(), &decodes, first)?;
            first += filled.points as u64;
            if !filled.more {
                return Ok(());
            }
        }
    }

    fn fold_segment(&mut self, columns: &[&[u8]], decodes: &[Decode], first: u64) -> Result<()> {
        let points = columns[0].len() / self.pass.program.column(0).dtype().size();
        for start in (0..points).step_by(BLOCK) {
            let rows = Rows { dtypes: &self.dtypes, columns, decodes, first, rows: start..points.min(start + BLOCK) };
            let (cells, used) = self.placer.place(&self.pass, &rows);
            if used == 0 {
                continue;
            }
            rows.prefetch_next();
            for (number, plane) in self.pass.program.planes.iter().enumerate() {
                let (cells, words) = self.feeder.feed(plane, &rows, cells, used == cells.len());
                self.store.fold(number, cells, words);
            }
        }
        (self.pass.advance)(points as u64)
    }

    fn finish(self) -> Tally {
        self.store.finish();
        self.placer.tally
    }
}
