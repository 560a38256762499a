//! Copies full slots into one staging buffer, until it has no room for the next.
//!
//! Without a device decoder, the slots are joined into one segment. With one, each slot keeps a place of its own: the
//! buffer then holds thousands of compressed chunks, and the columns of any parts that only the host can decode.

use std::ops::Range;

use super::fill::FullSlot;
use super::slot_queue::SlotQueue;
use super::{Device, Order};
use crate::plan::{CHUNK_ALIGN, DecodeBatchShape, Transfer};
use crate::source::points::{Decode, Part};
use crate::util::error::Result;

/// Consecutive points with one scale, in a staging buffer.
pub(super) struct Staged<'a> {
    pub points: usize,
    pub first_index: u64,
    pub decodes: Vec<Decode>,
    pub form: Form<'a>,
}

pub(super) enum Form<'a> {
    /// Where each column begins in the staging memory.
    Columns(Vec<usize>),
    Chunk(StagedChunk<'a>),
}

/// A compressed chunk on the device.
pub(crate) struct StagedChunk<'a> {
    /// Where it begins in the staging memory.
    pub start: usize,
    pub points: usize,
    /// Where its points will be in the decoded columns.
    pub first_row: usize,
    pub part: Box<dyn Part + 'a>,
}

pub(super) struct Stager<'a, 's, D: Device> {
    pub device: &'a D,
    pub transfer: &'a Transfer,
    /// All the staging buffers, one after another.
    pub memory: &'a D::Memory,
    pub slots: SlotQueue<'s, D>,
    /// Is told of each slot's points as they set out. An error stops the upload.
    pub advance: &'a dyn Fn(u64) -> Result<()>,
    /// The slot that is next, and how many of its points have been copied already.
    pub next: Option<(FullSlot<'s>, usize)>,
    pub next_index: u64,
}

impl<'s, D: Device> Stager<'_, 's, D> {
    /// Waits for the next slot, and says whether there is one.
    pub(super) fn has_more(&mut self) -> Result<bool> {
        if self.next.is_none() {
            self.next = self.slots.next()?.map(|full| (full, 0));
        }
        Ok(self.next.is_some())
    }

    /// Joins slots into one segment, in the staging buffer that begins at `start`. There must be a next slot.
    pub(super) fn join_slots(&mut self, start: usize) -> Result<Staged<'s>> {
        let layout = &self.transfer.segment;
        let (first, copied) = self.next.as_ref().expect("the caller has waited for a slot");
        let mut segment = Staged {
            points: 0,
            first_index: self.index_of(first, *copied),
            decodes: first.content.decodes.clone(),
            form: Form::Columns(layout.offsets.iter().map(|offset| start + offset).collect()),
        };
        self.next_index = segment.first_index;
        while segment.points < layout.capacity && self.has_more()? {
            let (full, copied) = self.next.take().expect("there is a next slot");
            let left = full.content.filled.points - copied;
            let room = layout.capacity - segment.points;
            let follows = full.content.decodes == segment.decodes && self.index_of(&full, copied) == self.next_index;
            // Splitting a slot makes for more and smaller copies, and would put all later ones out of step.
            let is_better_whole = self.slots.order == Order::Any && segment.points > 0 && left > room;
            if !follows || is_better_whole {
                self.next = Some((full, copied));
                break;
            }
            let count = left.min(room);
            self.copy_rows(&full, copied..copied + count, start, segment.points)?;
            segment.points += count;
            self.next_index += count as u64;
            if count < left {
                self.next = Some((full, copied + count));
            } else {
                self.slots.sent(full.slot)?;
            }
            (self.advance)(count as u64)?;
        }
        Ok(segment)
    }

    /// Copies as many slots as a batch for the decoder can hold, into the staging buffer that begins at `start`.
    pub(super) fn gather_slots(&mut self, start: usize, shape: DecodeBatchShape) -> Result<Vec<Staged<'s>>> {
        let mut batch = Vec::new();
        let mut used = DecodeBatchShape { chunks: 0, points: 0, bytes: 0 };
        while self.has_more()? {
            let (full, _) = self.next.take().expect("there is a next slot");
            let points = full.content.filled.points;
            let slot = &self.transfer.slot;
            let spans: Vec<Range<usize>> = match full.content.chunk_bytes {
                Some(bytes) => std::iter::once(0..bytes).collect(),
                None => (0..slot.dtypes.len()).map(|column| slot.span(column, 0..points)).collect(),
            };
            let padded = |span: &Range<usize>| span.len().next_multiple_of(CHUNK_ALIGN);
            let has_room_to_decode = used.chunks < shape.chunks && used.points + points <= shape.points;
            let has_room = used.bytes + spans.iter().map(padded).sum::<usize>() <= shape.bytes;
            if !has_room || full.packed_part.is_some() && !has_room_to_decode {
                assert!(!batch.is_empty(), "a batch has room for any one slot");
                self.next = Some((full, 0));
                break;
            }
            let mut starts = Vec::new();
            for span in spans {
                let at = start + used.bytes;
                used.bytes += padded(&span);
                self.copy(&full, span, at)?;
                starts.push(at);
            }
            let first_index = self.index_of(&full, 0);
            self.next_index = first_index + points as u64;
            self.slots.sent(full.slot)?;
            let form = match full.packed_part {
                Some(part) => {
                    let first_row = used.points;
                    used.chunks += 1;
                    used.points += points;
                    Form::Chunk(StagedChunk { start: starts[0], points, first_row, part })
                }
                None => Form::Columns(starts),
            };
            batch.push(Staged { points, first_index, decodes: full.content.decodes, form });
            (self.advance)(points as u64)?;
        }
        Ok(batch)
    }

    /// The index of the slot's next point, after `copied` others.
    fn index_of(&self, full: &FullSlot<'_>, copied: usize) -> u64 {
        match full.first_index {
            Some(first) if self.slots.order == Order::Input => first + copied as u64,
            _ => self.next_index,
        }
    }

    /// Copies some rows of a slot to the segment that begins at `start`, from its row `to` on.
    fn copy_rows(&self, full: &FullSlot<'_>, rows: Range<usize>, start: usize, to: usize) -> Result<()> {
        let Transfer { slot, segment, .. } = self.transfer;
        if rows.len() == slot.capacity && rows.len() == segment.capacity {
            return self.copy(full, 0..slot.bytes, start);
        }
        for column in 0..slot.dtypes.len() {
            self.copy(full, slot.span(column, rows.clone()), start + segment.span(column, to..to).start)?;
        }
        Ok(())
    }

    fn copy(&self, full: &FullSlot<'_>, bytes: Range<usize>, at: usize) -> Result<()> {
        // SAFETY: the slot queue keeps the slot until the copy is done.
        unsafe { self.device.upload(&full.slot.bytes[bytes], self.memory, at) }
    }
}
