//! Gives some of a scan's points to a writer, in order. They are chosen by their indexes, or by a program.
//!
//! Threads decode parts, pick their points and encode them, while the caller's thread writes what is ready. A thread
//! takes a permit before each part, and the permit comes back when that part is written, so few parts are held at once.
//! A long part goes to the writer in several batches, and its thread then waits for the writer.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};

use super::pick::{Choice, Picked, Picker, Shape};
use super::{Scan, run_pass};
use crate::backend::binning::HostSegment;
use crate::backend::cpu::{HostReader, HostSink, Worker};
use crate::plan::WritingPlan;
use crate::source::points::{ClaimedPart, Layout, Request};
use crate::util::error::Result;
use crate::util::host;

/// One pass that gives points to a writer.
#[derive(Clone, Copy)]
pub(crate) struct Emit<'a> {
    pub scan: &'a Scan<'a>,
    pub shape: Shape<'a>,
    pub choice: Choice<'a>,
    /// Whether the input with a number is read. The points of the others are only counted, for their indexes.
    pub reads: &'a (dyn Fn(usize) -> bool + Sync),
    pub plan: WritingPlan,
}

impl Emit<'_> {
    /// Calls `encode` with each batch of picked points, in parallel, and `write` with what it made, in order.
    pub(crate) fn run<T: Send>(
        self,
        encode: impl Fn(Picked) -> Result<T> + Sync,
        write: impl FnMut(T) -> io::Result<()>,
    ) -> io::Result<()> {
        let threads = self.plan.threads;
        let schema = self.scan.source.schema();
        let (places, layout) = self.shape.to_read(self.choice, &schema, self.plan.segment_points());
        let request = Request { columns: places.clone(), part_points: self.plan.batch_points };
        let reader = HostReader::new(request, &layout, threads, true).map_err(io::Error::other)?;
        let (to_writer, begun) = unbounded();
        let (give_permit, permits) = unbounded();
        for _ in 0..WritingPlan::PARTS_A_THREAD * threads {
            give_permit.send(()).expect("the receiver is held here");
        }
        let emitter = |_| {
            Ok(Emitter {
                emit: self,
                picker: Picker::new(self.shape, self.choice, &schema, &places, layout.capacity)?,
                is_read: false,
                encode: &encode,
                permits: permits.clone(),
                to_writer: to_writer.clone(),
                batches: None,
            })
        };
        let workers = (0..threads).map(emitter).collect::<Result<_>>().map_err(io::Error::other)?;
        let mut sink = HostSink { reader, workers };
        drop(to_writer);

        let read = move || run_pass(self.scan, &mut sink);
        let (written, read) =
            host::join(|| write_in_order(begun, give_permit, write), read).map_err(io::Error::other)?;
        // A failure to write stops the read too, so it comes first.
        written?;
        read.map(drop).map_err(io::Error::other)
    }
}

/// Reads these columns of every point, in no order, and says whether `holds` is true of any segment.
pub(crate) fn any_segment(
    scan: &Scan<'_>,
    places: &[usize],
    plan: WritingPlan,
    holds: impl Fn(&HostSegment<'_>) -> bool + Sync,
) -> Result<bool> {
    struct Search<'a>(&'a (dyn Fn(&HostSegment<'_>) -> bool + Sync), &'a AtomicBool);
    impl Worker for Search<'_> {
        const SPAN: &'static str = "read and search";

        fn is_ready(&mut self) -> bool {
            !self.1.load(Relaxed)
        }

        fn visit(&mut self, segment: &HostSegment<'_>) -> Result<()> {
            self.1.fetch_or((self.0)(segment), Relaxed);
            Ok(())
        }
    }
    let found = AtomicBool::new(false);
    let schema = scan.source.schema();
    let layout = Layout::new(&Vec::from_iter(places.iter().map(|&place| schema[place].dtype())), plan.segment_points());
    let request = Request { columns: places.to_vec(), part_points: plan.batch_points };
    let workers = (0..plan.threads).map(|_| Search(&holds, &found)).collect();
    run_pass(scan, &mut HostSink { reader: HostReader::new(request, &layout, plan.threads, false)?, workers })?;
    Ok(found.into_inner())
}

/// What some points of a part were encoded as, if there were any.
struct Batch<T> {
    encoded: Option<T>,
    ends_part: bool,
}

/// The number of a part that a thread has begun, and the channel for its batches.
type Begun<T> = (u64, Receiver<Batch<T>>);

/// It stops early at a part whose thread has failed.
fn write_in_order<T>(
    begun: Receiver<Begun<T>>,
    give_permit: Sender<()>,
    mut write: impl FnMut(T) -> io::Result<()>,
) -> io::Result<()> {
    let mut early = BTreeMap::new();
    let mut next_part = 0;
    for (part, batches) in begun {
        early.insert(part, batches);
        while let Some(batches) = early.remove(&next_part) {
            loop {
                let Ok(Batch { encoded, ends_part }) = batches.recv() else { return Ok(()) };
                encoded.map_or(Ok(()), &mut write)?;
                if ends_part {
                    break;
                }
            }
            next_part += 1;
            // If nobody listens, every part has been claimed.
            let _ = give_permit.send(());
        }
    }
    Ok(())
}

/// One thread's share of the pass.
struct Emitter<'a, T> {
    emit: Emit<'a>,
    picker: Picker<'a>,
    /// Whether the part at hand is read. It is not if the writer has stopped, whose cause another thread reports.
    is_read: bool,
    encode: &'a (dyn Fn(Picked) -> Result<T> + Sync),
    permits: Receiver<()>,
    to_writer: Sender<Begun<T>>,
    /// The channel of the part at hand.
    batches: Option<Sender<Batch<T>>>,
}

impl<T> Emitter<'_, T> {
    fn send_batch(&mut self, ends_part: bool) -> Result<()> {
        let picked = self.picker.take();
        let encoded = if picked.indexes.is_empty() { None } else { Some((self.encode)(picked)?) };
        let batches = self.batches.as_ref().expect("a part has begun");
        self.is_read &= batches.send(Batch { encoded, ends_part }).is_ok();
        Ok(())
    }
}

impl<T: Send> Worker for Emitter<'_, T> {
    const SPAN: &'static str = "read and pick";

    fn is_ready(&mut self) -> bool {
        self.permits.recv().is_ok()
    }

    fn begin_part(&mut self, claimed: &ClaimedPart<'_>) -> Result<()> {
        let (sender, batches) = bounded(1);
        self.batches = Some(sender);
        let input = claimed.part.input();
        self.is_read = self.to_writer.send((claimed.number, batches)).is_ok() && (self.emit.reads)(input);
        if self.is_read { self.picker.begin_input(input) } else { Ok(()) }
    }

    fn wants(&self, indexes: Range<u64>) -> bool {
        self.is_read && self.emit.choice.may_keep(indexes)
    }

    fn visit(&mut self, segment: &HostSegment<'_>) -> Result<()> {
        if self.picker.is_full(self.emit.plan) {
            self.send_batch(false)?;
        }
        self.picker.pick(segment)
    }

    fn end_part(&mut self) -> Result<()> {
        self.send_batch(true)
    }
}
