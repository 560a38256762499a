//! Gathers slots into loads for a source's device decoder. A load is thousands of chunks, since each decodes slowly and all
//! decode at once. Parts that cannot be packed travel in the same loads, as columns.

use super::fill::{Filling, Full};
use super::ring::Stage;
use super::slot_queue::{SlotQueue, with_fillers};
use super::{Device, Order, Ring, Stream};
use crate::plan::{CHUNK_ALIGN, DecodeBatchShape};
use crate::source::points::{Decode, Layout, Part, Parts};
use crate::util::error::Result;

/// What one slot held, now in a bay on the device.
pub(crate) struct StagedChunk<'a> {
    pub points: usize,
    pub first_index: u64,
    pub decodes: Vec<Decode>,
    pub content: Content<'a>,
}

/// Places are in the memory that holds the bays.
pub(crate) enum Content<'a> {
    PackedChunk { start: usize, part: Box<dyn Part + 'a> },
    Columns { starts: Vec<usize> },
}

/// What is done with the loads.
pub(crate) trait Unloader {
    /// Is told of each slot's points as they set out. An error stops the pass.
    fn advance(&mut self, points: usize) -> Result<()>;

    /// Queues the unpacking of a load on [`Stream::Compute`], which sees it whole. The next load's copies overlap that.
    /// It must queue little, for a full queue would hold up the thread that gathers.
    fn start(&mut self, load: &[StagedChunk<'_>]) -> Result<()>;

    /// Queues the rest of the work for a load, before the next is started.
    fn finish(&mut self, load: &[StagedChunk<'_>]) -> Result<()>;
}

/// `bays` begins with one bay for each of the ring's stages. Returns the number of points, and leaves the device idle.
pub(crate) fn stream_loads<D: Device, U: Unloader>(
    device: &D,
    ring: &mut Ring<D>,
    (bays, shape): (&D::Memory, DecodeBatchShape),
    parts: Parts<'_>,
    filling: Filling<'_>,
    order: Order,
    unloader: &mut U,
) -> Result<u64> {
    let Ring { shape: ring_shape, pinned, copied, stages, .. } = ring;
    with_fillers(device, (*ring_shape, pinned, copied), parts, filling, order, |intake| {
        let mut loader = Loader { device, bays, shape, slot: filling.layout, waiting: intake.next()?, loaded: 0 };
        let mut running: Option<(Vec<_>, &Stage<D>)> = None;
        let finish = |unloader: &mut U, running: Option<(Vec<_>, &Stage<D>)>| {
            let Some((load, stage)) = running else { return Ok(()) };
            unloader.finish(&load).and_then(|()| device.record(&stage.consumed, Stream::Compute))
        };
        for (bay, stage) in stages.iter().enumerate().cycle() {
            if loader.waiting.is_none() {
                break;
            }
            finish(unloader, running.take_if(|_| stages.len() == 1))?;
            device.wait(Stream::Copy, &stage.consumed)?;
            let load = loader.fill(bay, intake, unloader)?;
            device.record(&stage.filled, Stream::Copy)?;
            finish(unloader, running.take())?;
            device.wait(Stream::Compute, &stage.filled)?;
            unloader.start(&load)?;
            running = Some((load, stage));
        }
        finish(unloader, running).map(|()| loader.loaded)
    })
}

struct Loader<'a, 's, D: Device> {
    device: &'a D,
    bays: &'a D::Memory,
    shape: DecodeBatchShape,
    slot: &'a Layout,
    /// The next slot. `None` when there are no more.
    waiting: Option<Full<'s>>,
    loaded: u64,
}

impl<'s, D: Device> Loader<'_, 's, D> {
    /// Queues the copies of as many slots as the bay and the device decoder have room for. The plan leaves room for any one.
    fn fill(
        &mut self,
        bay: usize,
        intake: &mut SlotQueue<'s, D>,
        unloader: &mut impl Unloader,
    ) -> Result<Vec<StagedChunk<'s>>> {
        let mut load = Vec::new();
        let mut room = self.shape;
        while let Some(full) = self.waiting.take() {
            let points = full.filled.points;
            let (spans, chunks): (Vec<_>, _) = match &full.packed {
                Some((bytes, _)) => (std::iter::once(0..*bytes).collect(), 1),
                None => ((0..self.slot.dtypes.len()).map(|column| self.slot.span(column, 0..points)).collect(), 0),
            };
            let bytes: usize = spans.iter().map(|span| span.len().next_multiple_of(CHUNK_ALIGN)).sum();
            if chunks > room.chunks || chunks * points > room.points || bytes > room.bytes {
                assert!(!load.is_empty(), "a load has room for any one slot");
                self.waiting = Some(full);
                break;
            }
            let mut starts = Vec::new();
            for span in spans {
                let start = (bay + 1) * self.shape.bytes - room.bytes;
                room.bytes -= span.len().next_multiple_of(CHUNK_ALIGN);
                // SAFETY: the intake keeps the slot until the copy is done.
                unsafe { self.device.upload(&full.slot.bytes[span], self.bays, start)? };
                starts.push(start);
            }
            (room.chunks, room.points) = (room.chunks - chunks, room.points - chunks * points);
            intake.sent(full.slot)?;
            let content = match full.packed {
                Some((_, part)) => Content::PackedChunk { start: starts[0], part },
                None => Content::Columns { starts },
            };
            load.push(StagedChunk { points, first_index: self.loaded, decodes: full.decodes, content });
            self.loaded += points as u64;
            unloader.advance(points)?;
            self.waiting = intake.next()?;
        }
        Ok(load)
    }
}
