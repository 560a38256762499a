//! The one thread that drives the device: it gathers full slots into staging buffers, and hands those out.

use super::fill::{Filling, Full};
use super::ring::Stage;
use super::slot_queue::{SlotQueue, with_fillers};
use super::{Device, Order, Ring, Stream};
use crate::plan::Transfer;
use crate::source::points::{Decode, Parts};
use crate::util::error::Result;
use crate::util::timeline::Timeline;

/// A run of points in a staging buffer. Work that is queued on [`Stream::Compute`] sees it whole.
pub(crate) struct Segment<'a, D: Device> {
    pub memory: &'a D::Memory,
    /// Where each column begins in `memory`.
    pub offsets: Vec<usize>,
    pub decodes: Vec<Decode>,
    pub points: usize,
    pub first_index: u64,
    /// Which staging buffer it is in.
    pub stage: usize,
}

/// Calls `consume` with each segment, whose buffer is reused once all that it queued has run. The next copy overlaps
/// that work. Returns the number of points, and leaves the device idle.
pub(crate) fn stream<D: Device>(
    device: &D,
    ring: &mut Ring<D>,
    transfer: &Transfer,
    parts: Parts<'_>,
    order: Order,
    timeline: Option<&Timeline>,
    mut consume: impl FnMut(&Segment<'_, D>) -> Result<()>,
) -> Result<u64> {
    let Ring { shape, pinned, copied, staging, stages } = ring;
    let filling = Filling { layout: &transfer.slot, device_decoder: None, timeline };
    with_fillers(device, (*shape, pinned, copied), parts, filling, order, |intake| {
        let mut stager = Stager { device, transfer, staging, stages, intake, segments: 0, current: None, staged: 0 };
        while let Some(segment) = stager.next()? {
            consume(&segment)?;
            device.record(&stages[segment.stage].consumed, Stream::Compute)?;
        }
        Ok(stager.staged)
    })
}

struct Stager<'a, 's, D: Device> {
    device: &'a D,
    transfer: &'a Transfer,
    staging: &'a D::Memory,
    stages: &'a [Stage<D>],
    intake: &'a mut SlotQueue<'s, D>,
    segments: usize,
    /// The slot that did not fit in the last segment, and how many of its points did.
    current: Option<(Full<'s>, usize)>,
    staged: u64,
}

impl<'a, 's, D: Device> Stager<'a, 's, D> {
    /// Queues the copies of the next segment.
    fn next(&mut self) -> Result<Option<Segment<'a, D>>> {
        let Some((mut full, mut taken)) = self.next_slot()? else { return Ok(None) };
        let stage = self.segments % self.stages.len();
        self.segments += 1;
        let room = self.transfer.segment.capacity;
        let start = stage * self.transfer.ring.stage_bytes;
        let decodes = full.decodes.clone();
        let mut points = 0;
        self.device.wait(Stream::Copy, &self.stages[stage].consumed)?;
        loop {
            let count = (full.filled.points - taken).min(room - points);
            self.copy(&full, taken, count, start, points)?;
            points += count;
            if taken + count < full.filled.points {
                self.current = Some((full, taken + count));
                break;
            }
            self.intake.sent(full.slot)?;
            if points == room {
                break;
            }
            let Some(next) = self.next_slot()? else { break };
            // Splitting a slot makes for more and smaller copies, and would put all later ones out of step.
            let overflows = self.intake.order == Order::Any && points + next.0.filled.points > room;
            if overflows || next.0.decodes != decodes {
                self.current = Some(next);
                break;
            }
            (full, taken) = next;
        }
        self.device.record(&self.stages[stage].filled, Stream::Copy)?;
        let offsets = self.transfer.segment.offsets.iter().map(|offset| start + offset).collect();
        let first_index = self.staged;
        self.staged += points as u64;
        self.device.wait(Stream::Compute, &self.stages[stage].filled)?;
        Ok(Some(Segment { memory: self.staging, offsets, decodes, points, first_index, stage }))
    }

    fn copy(&self, full: &Full<'_>, from: usize, count: usize, start: usize, to: usize) -> Result<()> {
        let Transfer { slot, segment, .. } = self.transfer;
        // SAFETY: the intake keeps the slot until the copy is done.
        let upload = |bytes, at| unsafe { self.device.upload(&full.slot.bytes[bytes], self.staging, start + at) };
        if count == slot.capacity && count == segment.capacity {
            return upload(0..slot.bytes, 0);
        }
        let columns = 0..slot.dtypes.len();
        columns.into_iter().try_for_each(|at| upload(slot.span(at, from..from + count), segment.span(at, to..to).start))
    }

    /// The next slot with points left in it, and how many have been taken.
    fn next_slot(&mut self) -> Result<Option<(Full<'s>, usize)>> {
        match self.current.take() {
            Some(current) => Ok(Some(current)),
            None => Ok(self.intake.next()?.map(|full| (full, 0))),
        }
    }
}
