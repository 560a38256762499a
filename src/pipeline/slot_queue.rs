//! The full slots that fillers deliver. They are taken in turn, and given back once their copies are done.

use std::collections::VecDeque;

use crossbeam_channel::{Receiver, Sender, TryRecvError, unbounded};

use super::fill::{FullSlot, SlotChannels};
use super::ring::Slot;
use super::{Device, Stream};
use crate::util::error::{Error, Result};

/// The order in which points reach the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    /// In input order. Segments are full, but for the last and those before a change of scale or a gap.
    Input,
    /// As they are ready, so one slow thread holds up no others. Indexes mean nothing.
    Any,
}

pub(super) struct SlotQueue<'a, D: Device> {
    device: &'a D,
    pub order: Order,
    /// For each slot, the end of its last copy.
    copied: &'a [D::Event],
    to_fillers: Vec<Sender<Slot<'a>>>,
    from_fillers: Receiver<Option<FullSlot<'a>>>,
    /// Slots that have arrived before their turn.
    early: VecDeque<FullSlot<'a>>,
    next_part: u64,
    /// Slots whose copies are queued, oldest first.
    in_flight: VecDeque<Slot<'a>>,
}

impl<'a, D: Device> SlotQueue<'a, D> {
    /// Shares the slots among the fillers, and returns the channels of each.
    pub(super) fn new(
        device: &'a D,
        order: Order,
        slots: impl Iterator<Item = Slot<'a>>,
        copied: &'a [D::Event],
        fillers: usize,
    ) -> (Self, Vec<SlotChannels<'a>>) {
        let (full, from_fillers) = unbounded();
        let (to_fillers, empties): (Vec<_>, Vec<_>) = (0..fillers).map(|_| unbounded()).unzip();
        let early = VecDeque::new();
        let queue = Self { device, order, copied, to_fillers, from_fillers, early, next_part: 0, in_flight: [].into() };
        slots.for_each(|slot| queue.give_back(slot));
        (queue, empties.into_iter().map(|empty| SlotChannels { empty, full: full.clone() }).collect())
    }

    /// The next slot that has points in it.
    pub(super) fn next(&mut self) -> Result<Option<FullSlot<'a>>> {
        loop {
            self.recycle()?;
            let is_due = |full: &FullSlot<'_>| self.order == Order::Any || full.part_number == self.next_part;
            if let Some(full) = self.early.iter().position(is_due).and_then(|at| self.early.remove(at)) {
                self.next_part += u64::from(!full.content.filled.more);
                if full.content.filled.points > 0 {
                    return Ok(Some(full));
                }
                self.give_back(full.slot);
                continue;
            }
            // While slots are in flight their fillers are waiting for them, so this must not sleep.
            let delivery = match self.in_flight.is_empty() {
                true => self.from_fillers.recv().map_err(|_| TryRecvError::Disconnected),
                false => self.from_fillers.try_recv(),
            };
            match delivery {
                Ok(Some(full)) => self.early.push_back(full),
                // The upload reports the source's own error in place of this one.
                Ok(None) => return Err(Error::input("the source of points failed")),
                Err(TryRecvError::Empty) => std::thread::yield_now(),
                Err(TryRecvError::Disconnected) => return Ok(None),
            }
        }
    }

    /// Takes back a slot whose last copy has been queued. It stays as it is until that copy is done.
    pub(super) fn sent(&mut self, slot: Slot<'a>) -> Result<()> {
        self.device.record(&self.copied[slot.number], Stream::Copy)?;
        self.in_flight.push_back(slot);
        Ok(())
    }

    fn recycle(&mut self) -> Result<()> {
        while let Some(slot) = self.in_flight.front()
            && self.device.reached(&self.copied[slot.number])?
            && let Some(slot) = self.in_flight.pop_front()
        {
            self.give_back(slot);
        }
        Ok(())
    }

    fn give_back(&self, slot: Slot<'a>) {
        // A filler that has run out of parts has gone, and needs no slot.
        let _ = self.to_fillers[slot.number % self.to_fillers.len()].send(slot);
    }
}
