//! Brings device memory back through the slots. Emptying them is the slow half, so several threads do that.

use std::collections::VecDeque;

use crossbeam_channel::{Sender, unbounded};

use super::device::Settled;
use super::ring::{Slot, slots};
use super::{Device, Ring, Stream};
use crate::error::Result;
use crate::host;

/// Fills each of `targets` from its offset in `memory`. The device must be idle, and is so afterwards.
pub(crate) fn download<D: Device>(
    device: &D,
    ring: &mut Ring<D>,
    memory: &D::Memory,
    targets: Vec<(usize, &mut [u8])>,
) -> Result<()> {
    let Ring { shape, pinned, copied, .. } = ring;
    let size = shape.slot_bytes;
    let threads = shape.fillers.min(targets.iter().map(|(_, target)| target.len()).sum::<usize>() / size);
    let pieces = targets.into_iter().flat_map(|(at, target)| (at..).step_by(size).zip(target.chunks_mut(size)));
    let (to_driver, free) = unbounded();
    let mut unused: Vec<_> = slots(pinned, *shape).collect();

    std::thread::scope(|scope| {
        let _settled = Settled(device);
        let (to_threads, landed) = unbounded::<(Slot<'_>, &mut [u8])>();
        for _ in 0..threads {
            let (landed, to_driver) = (landed.clone(), &to_driver);
            host::spawn(scope, move || landed.iter().for_each(|piece| empty(piece, to_driver)))?;
        }
        let land = |piece: (_, _)| -> Result<()> {
            let (Slot { number, .. }, _) = &piece;
            while !device.reached(&copied[*number])? {
                std::thread::yield_now();
            }
            match threads {
                0 => empty(piece, &to_driver),
                _ => to_threads.send(piece).expect("the receiver is held here"),
            }
            Ok(())
        };
        let mut flying = VecDeque::new();
        for (at, target) in pieces {
            let slot = loop {
                if let Some(slot) = unused.pop().or_else(|| free.try_recv().ok()) {
                    break slot;
                }
                match flying.pop_front() {
                    Some(piece) => land(piece)?,
                    None => break free.recv().expect("a sender is held here"),
                }
            };
            // SAFETY: the slot is not read until its event is reached, and outlives `Settled`.
            unsafe { device.download(memory, at, &mut slot.bytes[..target.len()])? };
            device.record(&copied[slot.number], Stream::Copy)?;
            flying.push_back((slot, target));
        }
        flying.into_iter().try_for_each(land)
    })
}

fn empty<'a>((slot, target): (Slot<'a>, &mut [u8]), free: &Sender<Slot<'a>>) {
    target.copy_from_slice(&slot.bytes[..target.len()]);
    free.send(slot).expect("the receiver outlives every thread");
}
