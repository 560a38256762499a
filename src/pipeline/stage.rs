//! The one thread that drives the device: it gathers full slots into staging buffers, and hands those out.

use std::collections::VecDeque;

use crossbeam_channel::{Receiver, Sender, TryRecvError, unbounded};

use super::device::Settled;
use super::fill::{Delivery, Full, fill};
use super::ring::{Slot, Stage, slots};
use super::{Device, Ring, Stream};
use crate::error::{Error, Result};
use crate::host;
use crate::plan::Transfer;
use crate::points::{Dealer, Decode, Parts};
use crate::timeline::Timeline;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    /// Segments come in input order, and are full but for the last and those before a change of scale.
    Input,
    /// Points come as they are ready, so one slow thread holds up no others. Indexes mean nothing.
    Any,
}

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
    let dealer = Dealer::new(parts);
    let Ring { shape, pinned, copied, staging, stages } = ring;
    let result = std::thread::scope(|scope| {
        let _settled = Settled(device);
        let (to_driver, full) = unbounded();
        let mut free = Vec::new();
        for _ in 0..shape.fillers {
            let ((to_filler, slots), to_driver, dealer) = (unbounded(), to_driver.clone(), &dealer);
            host::spawn(scope, move || fill(dealer, &transfer.slot, &slots, to_driver, timeline))?;
            free.push(to_filler);
        }
        drop(to_driver);
        let mut stager = Stager {
            device,
            transfer,
            order,
            copied,
            staging,
            stages,
            segments: 0,
            free,
            full,
            early: VecDeque::new(),
            next_part: 0,
            current: None,
            flying: VecDeque::new(),
            staged: 0,
        };
        slots(pinned, *shape).for_each(|slot| stager.give_back(slot));
        while let Some(segment) = stager.next()? {
            consume(&segment)?;
            device.record(&stages[segment.stage].consumed, Stream::Compute)?;
        }
        device.finish().map(|()| stager.staged)
    });
    dealer.outcome().and(result)
}

struct Stager<'a, D: Device> {
    device: &'a D,
    transfer: &'a Transfer,
    order: Order,
    copied: &'a [D::Event],
    staging: &'a D::Memory,
    stages: &'a [Stage<D>],
    segments: usize,
    free: Vec<Sender<Slot<'a>>>,
    full: Receiver<Delivery<'a>>,
    /// Slots that have arrived before their turn.
    early: VecDeque<Full<'a>>,
    next_part: u64,
    /// The slot that did not fit in the last segment, and how many of its points did.
    current: Option<(Full<'a>, usize)>,
    /// Slots whose copies are queued, oldest first.
    flying: VecDeque<Slot<'a>>,
    staged: u64,
}

impl<'a, D: Device> Stager<'a, D> {
    /// Queues the copies of the next segment.
    fn next(&mut self) -> Result<Option<Segment<'a, D>>> {
        let Some((mut full, mut taken)) = self.next_slot()? else { return Ok(None) };
        let stage = self.segments % self.stages.len();
        self.segments += 1;
        let (room, start) = (self.transfer.segment.capacity, stage * self.transfer.ring.stage_bytes);
        let (decodes, mut points) = (full.decodes.clone(), 0);
        self.device.wait(Stream::Copy, &self.stages[stage].consumed)?;
        loop {
            let count = (full.filled.points - taken).min(room - points);
            self.copy(&full, taken, count, start, points)?;
            points += count;
            if taken + count < full.filled.points {
                self.current = Some((full, taken + count));
                break;
            }
            self.device.record(&self.copied[full.slot.number], Stream::Copy)?;
            self.flying.push_back(full.slot);
            if points == room {
                break;
            }
            let Some(next) = self.next_slot()? else { break };
            // Splitting a slot makes for more and smaller copies, and would put all later ones out of step.
            let overflows = self.order == Order::Any && points + next.0.filled.points > room;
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
        // SAFETY: the slot goes back to its filler only when its event is reached, and outlives `Settled`.
        let upload = |bytes, at| unsafe { self.device.upload(&full.slot.bytes[bytes], self.staging, start + at) };
        if count == slot.capacity && count == segment.capacity {
            return upload(0..slot.bytes, 0);
        }
        let columns = 0..slot.dtypes.len();
        columns.into_iter().try_for_each(|at| upload(slot.span(at, from..from + count), segment.span(at, to..to).start))
    }

    /// The next slot with points left in it, and how many have been taken.
    fn next_slot(&mut self) -> Result<Option<(Full<'a>, usize)>> {
        if let Some(current) = self.current.take() {
            return Ok(Some(current));
        }
        loop {
            self.recycle()?;
            let due = |full: &Full<'_>| self.order == Order::Any || full.part == self.next_part;
            if let Some(full) = self.early.iter().position(due).and_then(|at| self.early.remove(at)) {
                self.next_part += u64::from(!full.filled.more);
                if full.filled.points > 0 {
                    return Ok(Some((full, 0)));
                }
                self.give_back(full.slot);
                continue;
            }
            // While slots are in flight their fillers are waiting for them, so this must not sleep.
            let delivery = match self.flying.is_empty() {
                true => self.full.recv().map_err(|_| TryRecvError::Disconnected),
                false => self.full.try_recv(),
            };
            match delivery {
                Ok(Some(full)) => self.early.push_back(full),
                // `stream` reports the source's own error in place of this one.
                Ok(None) => return Err(Error::input("the source of points failed")),
                Err(TryRecvError::Empty) => std::thread::yield_now(),
                Err(TryRecvError::Disconnected) => return Ok(None),
            }
        }
    }

    fn recycle(&mut self) -> Result<()> {
        while let Some(slot) = self.flying.front()
            && self.device.reached(&self.copied[slot.number])?
            && let Some(slot) = self.flying.pop_front()
        {
            self.give_back(slot);
        }
        Ok(())
    }

    fn give_back(&self, slot: Slot<'a>) {
        // A filler that has run out of parts has gone, and needs no slot.
        let _ = self.free[slot.number % self.free.len()].send(slot);
    }
}
