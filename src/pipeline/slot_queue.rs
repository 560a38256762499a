//! The full slots that fillers deliver, taken in turn, and given back once their copies are done.

use std::collections::VecDeque;

use crossbeam_channel::{Receiver, Sender, TryRecvError, unbounded};

use super::device::FinishOnDrop;
use super::fill::{Delivery, Filling, Full, fill};
use super::ring::{Slot, slots};
use super::{Device, Stream};
use crate::plan::RingShape;
use crate::source::points::{PartQueue, Parts};
use crate::util::error::{Error, Result};
use crate::util::host;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    /// Segments come in input order, and are full but for the last and those before a change of scale.
    Input,
    /// Points come as they are ready, so one slow thread holds up no others. Indexes mean nothing.
    Any,
}

pub(super) struct SlotQueue<'a, D: Device> {
    device: &'a D,
    pub order: Order,
    copied: &'a [D::Event],
    free: Vec<Sender<Slot<'a>>>,
    full: Receiver<Delivery<'a>>,
    /// Slots that have arrived before their turn.
    early: VecDeque<Full<'a>>,
    next_part: u64,
    /// Slots whose copies are queued, oldest first.
    flying: VecDeque<Slot<'a>>,
}

/// Runs `drive` on this thread while others fill the pinned slots. It leaves the device idle.
pub(super) fn with_fillers<D: Device, T>(
    device: &D,
    (shape, pinned, copied): (RingShape, &mut [u8], &[D::Event]),
    parts: Parts<'_>,
    filling: Filling<'_>,
    order: Order,
    drive: impl FnOnce(&mut SlotQueue<'_, D>) -> Result<T>,
) -> Result<T> {
    let queue = PartQueue::new(parts);
    let result = std::thread::scope(|scope| {
        let _settled = FinishOnDrop(device);
        let (to_driver, full) = unbounded();
        let mut free = Vec::new();
        for _ in 0..shape.fillers {
            let (to_filler, slots) = unbounded();
            let to_driver = to_driver.clone();
            let queue = &queue;
            host::spawn(scope, move || fill(queue, filling, &slots, to_driver))?;
            free.push(to_filler);
        }
        drop(to_driver);
        let mut intake = SlotQueue {
            device,
            order,
            copied,
            free,
            full,
            early: VecDeque::new(),
            next_part: 0,
            flying: VecDeque::new(),
        };
        slots(pinned, shape).for_each(|slot| intake.give_back(slot));
        let driven = drive(&mut intake)?;
        device.finish().map(|()| driven)
    });
    queue.outcome().and(result)
}

impl<'a, D: Device> SlotQueue<'a, D> {
    /// The next slot that has points in it.
    pub(super) fn next(&mut self) -> Result<Option<Full<'a>>> {
        loop {
            self.recycle()?;
            let due = |full: &Full<'_>| self.order == Order::Any || full.part == self.next_part;
            if let Some(full) = self.early.iter().position(due).and_then(|at| self.early.remove(at)) {
                self.next_part += u64::from(!full.filled.more);
                if full.filled.points > 0 {
                    return Ok(Some(full));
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
                // `with_fillers` reports the source's own error in place of this one.
                Ok(None) => return Err(Error::input("the source of points failed")),
                Err(TryRecvError::Empty) => std::thread::yield_now(),
                Err(TryRecvError::Disconnected) => return Ok(None),
            }
        }
    }

    /// Takes back a slot whose last copy has been queued. It stays as it is until that copy is done.
    pub(super) fn sent(&mut self, slot: Slot<'a>) -> Result<()> {
        self.device.record(&self.copied[slot.number], Stream::Copy)?;
        self.flying.push_back(slot);
        Ok(())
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
