//! Takes a thread through parts, in blocks.

use std::sync::atomic::{AtomicU64, Ordering};

use super::Rows;
use crate::plan::ScanContext;
use crate::program::expr::BLOCK;
use crate::source::points::{Batch, Decode, Layout, Part, PartQueue, Parts};
use crate::util::error::Result;
use crate::util::host::{self, HostBuffer};

/// One thread's segment, and its source's working space.
pub(crate) struct Reader {
    layout: Layout,
    segment: HostBuffer,
    scratch: Vec<u8>,
}

type Visitor<'a> = dyn FnMut(Rows<'_>) -> Result<()> + 'a;
/// Is given the columns, their arithmetic, and the number of points.
type WholeVisitor<'a> = dyn FnMut(&[&[u8]], &[Decode], usize) -> Result<()> + 'a;

impl Reader {
    pub(crate) fn new(layout: &Layout) -> Result<Self> {
        Ok(Self { layout: layout.clone(), segment: HostBuffer::zeroed(layout.bytes)?, scratch: Vec::new() })
    }

    pub(crate) fn capacity(&self) -> usize {
        self.layout.capacity
    }

    /// Visits the next points of `part` at once: all of them if they can be borrowed and `lend` allows it, and else a
    /// segment. Returns how many there were, and whether more may follow.
    pub(crate) fn visit_whole(
        &mut self,
        part: &mut dyn Part,
        lend: bool,
        visit: &mut WholeVisitor<'_>,
    ) -> Result<(usize, bool)> {
        let Self { layout, segment, scratch } = self;
        let decodes = Vec::from_iter((0..layout.dtypes.len()).map(|input| part.decode(input)));
        let mut points = 0;
        let mut take = |columns: &[&[u8]]| {
            points = columns[0].len() / layout.dtypes[0].size();
            if points > 0 { visit(columns, &decodes, points) } else { Ok(()) }
        };
        if let Some(done) = lend.then(|| part.lend(&mut take)).flatten() {
            return done.map(|()| (points, false));
        }
        let filled = part.read(&mut Batch { bytes: segment, layout, scratch })?;
        take(
            &(0..layout.dtypes.len()).map(|input| &segment[layout.span(input, 0..filled.points)]).collect::<Vec<_>>(),
        )?;
        Ok((filled.points, filled.more))
    }

    /// The same in blocks. The first point has the index `first`.
    pub(crate) fn visit(
        &mut self,
        part: &mut dyn Part,
        first: u64,
        lend: bool,
        visit: &mut Visitor<'_>,
    ) -> Result<(usize, bool)> {
        let dtypes = &self.layout.dtypes.clone();
        self.visit_whole(part, lend, &mut |columns, decodes, points| {
            let block =
                |start| Rows { dtypes, columns, decodes, first, rows: start..points.min(start + BLOCK), indexes: None };
            (0..points).step_by(BLOCK).try_for_each(|start| visit(block(start)))
        })
    }
}

/// Reads all of `parts`, with a thread for each worker. Points have their true indexes only if `numbered`.
pub(crate) fn read_in_threads<W: Send>(
    parts: Parts<'_>,
    scan: &ScanContext<'_>,
    numbered: bool,
    workers: Vec<(&mut Reader, W)>,
    visit: impl Fn(&mut W, Rows<'_>) -> Result<()> + Sync,
) -> Result<Vec<W>> {
    let queue = PartQueue::new(parts);
    let next_index = AtomicU64::new(scan.first_index);
    let first_index =
        |part: &mut dyn Part| Ok(if numbered { next_index.fetch_add(part.count()?, Ordering::Relaxed) } else { 0 });
    let workers = host::in_threads(workers, |(reader, mut worker)| {
        let _stop_the_others = queue.stop_on_panic();
        while let Some((number, mut part, mut first)) = queue.claim(first_index) {
            let _span = scan.timeline.map(|timeline| timeline.span("read and fold"));
            let mut read_all = || loop {
                let (points, more) = reader.visit(part.as_mut(), first, true, &mut |rows| visit(&mut worker, rows))?;
                first += points as u64;
                (scan.advance)(points as u64)?;
                if !more {
                    return Ok(());
                }
            };
            if let Err(error) = read_all() {
                // A source may be waiting, under the dealer's lock, for its parts to be dropped.
                drop(part);
                queue.fail(number, error);
            }
        }
        worker
    })?;
    queue.outcome().map(|()| workers)
}
