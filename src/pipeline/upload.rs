//! The uploader. One thread drives the device: it stages slots, has chunks decoded, and hands on segments.
//!
//! Each staging buffer has two events. Kernels wait until it is `filled`, and its next copies wait until it is
//! `consumed`. So the copies into one buffer overlap the kernels that read another.

use std::ops::Range;

use super::device::FinishOnDrop;
use super::ring::{Stage, slots};
use super::slot_queue::SlotQueue;
use super::staging::{Form, Staged, StagedChunk, Stager};
use super::{Device, Filler, Order, Ring, Stream};
use crate::plan::{DecodePlan, Transfer};
use crate::source::points::{Decode, Dtype, GpuAddress, PartQueue};
use crate::util::error::Result;
use crate::util::host;
use crate::util::timeline::Timeline;

/// Consecutive points on the device. Work that is queued on [`Stream::Compute`] sees them whole.
pub(crate) struct Segment<'a, D: Device> {
    pub memory: &'a D::Memory,
    pub dtypes: &'a [Dtype],
    /// Where each column begins in `memory`.
    pub offsets: Vec<usize>,
    /// For each column, where it is if it is read in place and so is not in `memory`. It is empty if none is.
    pub in_place: Vec<Option<GpuAddress>>,
    pub decodes: Vec<Decode>,
    pub points: usize,
    pub first_index: u64,
}

impl<D: Device> Segment<'_, D> {
    /// Some of its points, as a segment.
    pub(crate) fn rows(&self, rows: Range<usize>) -> Self {
        let offsets = self.offsets.iter().zip(self.dtypes).map(|(start, dtype)| start + rows.start * dtype.size());
        let first_index = self.first_index + rows.start as u64;
        let in_place = self.in_place.iter().map(|address| address.map(|address| address.at_row(rows.start))).collect();
        Self {
            offsets: offsets.collect(),
            in_place,
            decodes: self.decodes.clone(),
            points: rows.len(),
            first_index,
            ..*self
        }
    }
}

/// A kernel that decodes a batch of compressed chunks.
pub(crate) trait ChunkDecoder<D: Device> {
    /// Its memory, which begins with the staging buffers, and where things are in that.
    fn memory(&self) -> (&D::Memory, &DecodePlan);

    /// Queues the decoding on [`Stream::Compute`].
    fn start(&self, chunks: &[&StagedChunk<'_>]) -> Result<()>;

    /// Waits for the decoding of the same chunks, and fails if one was damaged.
    fn check(&self, chunks: &[&StagedChunk<'_>]) -> Result<()>;
}

/// One upload of some parts.
pub(crate) struct Upload<'a, D: Device> {
    pub device: &'a D,
    pub transfer: &'a Transfer,
    pub decoder: Option<&'a dyn ChunkDecoder<D>>,
    pub order: Order,
    /// The index of the first point, unless the queue of parts counts them itself.
    pub first_index: u64,
    /// Is told of points as they set out. An error stops the upload.
    pub advance: &'a dyn Fn(u64) -> Result<()>,
    pub timeline: Option<&'a Timeline>,
}

type Consumer<'c, D> = dyn FnMut(&Segment<'_, D>) -> Result<()> + 'c;

impl<D: Device> Upload<'_, D> {
    /// Runs each filler on a thread of its own, and calls `consume` with each segment on this one.
    ///
    /// A segment's memory is reused once all that `consume` queued has run. Returns how many points the device decoded,
    /// and leaves it idle.
    pub(crate) fn run(
        &self,
        ring: &mut Ring<D>,
        parts: &PartQueue<'_>,
        fillers: Vec<&mut dyn Filler>,
        consume: &mut Consumer<'_, D>,
    ) -> Result<u64> {
        let Self { device, transfer, timeline, .. } = *self;
        let Ring { shape, pinned, copied, staging, stages } = ring;
        let memory = self.decoder.map_or(&**staging, |decoder| decoder.memory().0);
        let uploaded = host::scope(|scope| {
            let _finish = FinishOnDrop(device);
            let (slots, channels) = SlotQueue::new(device, self.order, slots(pinned, *shape), copied, fillers.len());
            for (filler, channels) in fillers.into_iter().zip(channels) {
                scope.spawn(move || channels.fill_all(parts, filler, &transfer.slot, timeline))?;
            }
            let advance = self.advance;
            let mut stager =
                Stager { device, transfer, memory, slots, advance, next: None, next_index: self.first_index };
            let decoded = self.drive(&mut stager, stages, consume)?;
            device.finish().map(|()| decoded)
        });
        parts.outcome().and(uploaded)
    }

    fn drive(&self, stager: &mut Stager<'_, '_, D>, stages: &[Stage<D>], consume: &mut Consumer<'_, D>) -> Result<u64> {
        let memory = stager.memory;
        let mut decoded = 0;
        let mut hand_on = |batch: Option<(Vec<Staged<'_>>, &Stage<D>)>| {
            let Some((batch, stage)) = batch else { return Ok(()) };
            decoded += self.consume_batch(&batch, memory, consume)?;
            self.device.record(&stage.consumed, Stream::Compute)
        };
        // A batch that is being decoded is handed on only after the next one's copies are queued, so the two overlap.
        let mut decoding = None;
        for (number, stage) in stages.iter().enumerate().cycle() {
            if stages.len() == 1 {
                hand_on(decoding.take())?;
            }
            if !stager.has_more()? {
                break;
            }
            self.device.wait(Stream::Copy, &stage.consumed)?;
            let batch = match self.decoder.map(|decoder| decoder.memory().1.batch) {
                Some(shape) => stager.gather_slots(number * shape.bytes, shape)?,
                None => vec![stager.join_slots(number * self.transfer.ring.stage_bytes)?],
            };
            self.device.record(&stage.filled, Stream::Copy)?;
            hand_on(decoding.take())?;
            self.device.wait(Stream::Compute, &stage.filled)?;
            match (self.decoder, &chunks_of(&batch)[..]) {
                (Some(decoder), chunks @ [_, ..]) => {
                    decoder.start(chunks)?;
                    decoding = Some((batch, stage));
                }
                _ => hand_on(Some((batch, stage)))?,
            }
        }
        hand_on(decoding)?;
        Ok(decoded)
    }

    /// Cuts a staging buffer's points into segments. Returns how many of them the device decoded.
    fn consume_batch(&self, batch: &[Staged<'_>], memory: &D::Memory, consume: &mut Consumer<'_, D>) -> Result<u64> {
        let chunks = chunks_of(batch);
        if let Some(decoder) = self.decoder.filter(|_| !chunks.is_empty()) {
            decoder.check(&chunks)?;
        }
        let layout = &self.transfer.segment;
        for run in batch.chunk_by(are_decoded_in_a_row) {
            let first = &run[0];
            let points = run.iter().map(|staged| staged.points).sum();
            let offsets = match (&first.form, self.decoder) {
                (Form::Columns(starts), _) => starts.clone(),
                (Form::Chunk(chunk), Some(decoder)) => decoder.memory().1.decoded_offsets(chunk.first_row),
                (Form::Chunk(_), None) => unreachable!("chunks are packed only for a decoder"),
            };
            let decodes = first.decodes.clone();
            let whole = Segment {
                memory,
                dtypes: &layout.dtypes,
                offsets,
                in_place: Vec::new(),
                decodes,
                points,
                first_index: first.first_index,
            };
            for start in (0..points).step_by(layout.capacity) {
                consume(&whole.rows(start..points.min(start + layout.capacity)))?;
            }
        }
        Ok(chunks.iter().map(|chunk| chunk.points as u64).sum())
    }
}

fn chunks_of<'b, 'a>(batch: &'b [Staged<'a>]) -> Vec<&'b StagedChunk<'a>> {
    batch.iter().filter_map(|staged| if let Form::Chunk(chunk) = &staged.form { Some(chunk) } else { None }).collect()
}

/// Whether two chunks, once decoded, can be in one segment.
fn are_decoded_in_a_row(first: &Staged<'_>, second: &Staged<'_>) -> bool {
    matches!((&first.form, &second.form), (Form::Chunk(_), Form::Chunk(_)))
        && first.decodes == second.decodes
        && first.first_index + first.points as u64 == second.first_index
}
