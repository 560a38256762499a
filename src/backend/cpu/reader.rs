//! Reads a scan's parts on the host's threads, and gives their points to a worker on each.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::backend::binning::{HostSegment, ReadBuffer};
use crate::backend::{ScanContext, Sink};
use crate::plan::CpuPlan;
use crate::program::kernel::{PassCounters, Program};
use crate::source::points::{ClaimedPart, Cloud, Layout, PartQueue, Parts, Request};
use crate::util::error::Result;
use crate::util::host;

/// One thread's share of a sink.
pub(crate) trait Worker: Send {
    /// Its spans' name on a timeline.
    const SPAN: &'static str = "read and fold";

    /// Is called before each part is claimed, and may wait. False ends this thread's reading.
    fn is_ready(&mut self) -> bool {
        true
    }

    /// Is called with each part that has been claimed, before it is read.
    fn begin_part(&mut self, _part: &ClaimedPart<'_>) -> Result<()> {
        Ok(())
    }

    /// Whether the points with these indexes, which are the rest of a part, must be decoded.
    fn wants(&self, _indexes: Range<u64>) -> bool {
        true
    }

    fn visit(&mut self, segment: &HostSegment<'_>) -> Result<()>;

    /// Is called after the last segment of each part.
    fn end_part(&mut self) -> Result<()> {
        Ok(())
    }

    /// What it has counted since it was last asked. The reader counts the points.
    fn take_counters(&mut self) -> PassCounters {
        PassCounters::default()
    }
}

/// A buffer for each thread.
pub(crate) struct HostReader {
    pub request: Request,
    /// Whether points need their true indexes.
    is_numbered: bool,
    buffers: Vec<ReadBuffer>,
}

impl HostReader {
    pub(crate) fn new(request: Request, layout: &Layout, threads: usize, is_numbered: bool) -> Result<Self> {
        let buffers = (0..threads).map(|_| ReadBuffer::new(layout)).collect::<Result<_>>()?;
        Ok(Self { request, is_numbered, buffers })
    }

    /// A reader of a program's columns, for workers that take its packed vectors as whole rows.
    pub(super) fn for_program(program: &Program, plan: &CpuPlan, is_numbered: bool) -> Result<Self> {
        let mut reader = Self::new(program.request(plan.part_points), &plan.layout, plan.threads, is_numbered)?;
        reader.buffers.iter_mut().for_each(|buffer| buffer.leave_vectors_of(program));
        Ok(reader)
    }

    /// Reads all the parts, with a thread for each worker. The workers are left in the list if all goes well.
    pub(crate) fn read<W: Worker>(
        &mut self,
        parts: Parts<'_>,
        scan: &ScanContext<'_>,
        workers: &mut Vec<W>,
    ) -> Result<PassCounters> {
        let queue = PartQueue::new(parts, self.is_numbered.then_some(scan.first_index));
        let read = AtomicU64::new(0);
        // Each worker moves to its thread's stack, so that no two share a cache line.
        let threads = self.buffers.iter_mut().zip(workers.drain(..)).collect();
        let survivors = host::in_threads(threads, |mut own: (&mut ReadBuffer, W)| {
            let is_ready = |(_, worker): &mut (_, W)| worker.is_ready().then_some(());
            let is_sound = queue.serve(&mut own, is_ready, |(buffer, worker), (), part| {
                read.fetch_add(read_part(part, buffer, worker, scan)?, Relaxed);
                Ok(())
            });
            // A worker that failed is dropped at once, which is how any that wait for it learn of that.
            is_sound.then_some(own.1)
        })?;
        queue.outcome()?;
        workers.extend(survivors.into_iter().flatten());
        let mut counters = PassCounters { read: read.into_inner(), ..PassCounters::default() };
        for worker in workers {
            counters.merge(&worker.take_counters());
        }
        Ok(counters)
    }

    /// Has a thread for each of `shares` read all of some arrays, with the worker that `start` makes there.
    ///
    /// The counters and the progress are those of the first thread.
    pub(super) fn read_on_each<T: Send, W: Worker>(
        &mut self,
        arrays: &dyn Cloud,
        scan: &ScanContext<'_>,
        shares: Vec<T>,
        start: impl Fn(T) -> Result<W> + Sync,
    ) -> Result<PassCounters> {
        let unreported = ScanContext { advance: &|_| Ok(()), ..*scan };
        let threads = self.buffers.iter_mut().zip(shares).enumerate().collect();
        let counted = host::in_threads(threads, |(number, (buffer, share))| {
            let scan = if number == 0 { scan } else { &unreported };
            let queue = PartQueue::new(arrays.parts(&self.request)?, Some(scan.first_index));
            let mut own = (start(share)?, buffer, 0);
            queue.serve(
                &mut own,
                |_| Some(()),
                |(worker, buffer, read), (), part| {
                    *read += read_part(part, buffer, worker, scan)?;
                    Ok(())
                },
            );
            let (mut worker, _, read) = own;
            queue.outcome().map(|()| PassCounters { read, ..worker.take_counters() })
        })?;
        Ok(counted.into_iter().collect::<Result<Vec<_>>>()?[0])
    }
}

/// Returns how many points were read.
fn read_part<W: Worker>(
    mut claimed: ClaimedPart<'_>,
    buffer: &mut ReadBuffer,
    worker: &mut W,
    scan: &ScanContext<'_>,
) -> Result<u64> {
    let _span = scan.timeline.map(|timeline| timeline.span(W::SPAN));
    worker.begin_part(&claimed)?;
    let indexes = claimed.indexes.unwrap_or(0..0);
    let mut next_index = indexes.start;
    loop {
        if !worker.wants(next_index..indexes.end) {
            (scan.advance)(indexes.end.saturating_sub(next_index))?;
            break;
        }
        let filled = buffer.read(&mut *claimed.part, next_index, true, &mut |segment| worker.visit(segment))?;
        next_index += filled.points as u64;
        (scan.advance)(filled.points as u64)?;
        if !filled.more {
            break;
        }
    }
    worker.end_part()?;
    Ok(next_index - indexes.start)
}

/// A sink that is nothing but its workers.
pub(crate) struct HostSink<W> {
    pub reader: HostReader,
    pub workers: Vec<W>,
}

impl<W: Worker> Sink for HostSink<W> {
    fn request(&self) -> Request {
        self.reader.request.clone()
    }

    fn consume(&mut self, parts: Parts<'_>, scan: &ScanContext<'_>) -> Result<PassCounters> {
        self.reader.read(parts, scan, &mut self.workers)
    }
}
