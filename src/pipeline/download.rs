//! Brings device memory back through slots. Emptying them is the slow half, so several threads do that.

use std::collections::VecDeque;

use crossbeam_channel::{Receiver, Sender, unbounded};

use super::device::FinishOnDrop;
use super::ring::{Slot, Stage, slots};
use super::{Device, Ring, Stream};
use crate::plan::RingShape;
use crate::util::error::Result;
use crate::util::host;

/// A slot, and where its bytes belong.
type Download<'a, 't> = (Slot<'a>, &'t mut [u8]);

/// Fills each of `targets` from its offset in `memory`. The device must be idle, and is so afterwards.
pub(crate) fn download<D: Device>(
    device: &D,
    ring: &mut Ring<D>,
    memory: &D::Memory,
    targets: Vec<(usize, &mut [u8])>,
) -> Result<()> {
    download_on(1, device, ring, memory, targets)
}

/// Like [`download`]. A small ring has slots for one thread, and up to `threads` then share the emptying of each.
pub(crate) fn download_on<D: Device>(
    threads: usize,
    device: &D,
    ring: &mut Ring<D>,
    memory: &D::Memory,
    targets: Vec<(usize, &mut [u8])>,
) -> Result<()> {
    if ring.shape.is_empty() {
        return download_directly(device, memory, targets);
    }
    let bytes = targets.iter().map(|(_, target)| target.len()).sum();
    with_downloader(device, ring, bytes, |downloader| {
        downloader.sharers = threads;
        targets.into_iter().try_for_each(|(at, target)| downloader.fetch(memory, at, target))
    })
}

/// Like [`download`], with no slots. That is quickest if the targets are pinned; else the driver does its own staging.
pub(crate) fn download_directly<D: Device>(
    device: &D,
    memory: &D::Memory,
    targets: Vec<(usize, &mut [u8])>,
) -> Result<()> {
    let finish = FinishOnDrop(device);
    for (at, target) in targets.into_iter().filter(|(_, target)| !target.is_empty()) {
        // SAFETY: the target is borrowed until the device has finished.
        unsafe { device.download(memory, at, target)? };
    }
    finish.now()
}

/// Lets `work` fetch about this many bytes. All has arrived when this returns.
pub(crate) fn with_downloader<'t, D: Device, T>(
    device: &D,
    ring: &mut Ring<D>,
    bytes: usize,
    work: impl FnOnce(&mut Downloader<'_, 't, D>) -> Result<T>,
) -> Result<T> {
    let Ring { shape, pinned, copied, staging, stages } = ring;
    let threads = if shape.fillers > 1 { shape.fillers.min(bytes / shape.slot_bytes) } else { 0 };
    host::scope(|scope| {
        let _finish = FinishOnDrop(device);
        let (to_driver, free) = unbounded();
        let (to_threads, arrived) = unbounded::<Download<'_, 't>>();
        for _ in 0..threads {
            let arrived = arrived.clone();
            let to_driver = to_driver.clone();
            scope.spawn(move || arrived.iter().for_each(|download| empty(download, &to_driver)))?;
        }
        slots(pinned, *shape).for_each(|slot| empty((slot, &mut []), &to_driver));
        let to_threads = (threads > 0).then_some(to_threads);
        let mut downloader = Downloader {
            device,
            copied,
            staging,
            stages,
            shape: *shape,
            produced: 0,
            free,
            to_driver,
            to_threads,
            sharers: 1,
            in_flight: VecDeque::new(),
        };
        let made = work(&mut downloader)?;
        while !downloader.in_flight.is_empty() {
            downloader.hand_on_oldest(true)?;
        }
        Ok(made)
    })
}

pub(crate) struct Downloader<'a, 't, D: Device> {
    device: &'a D,
    copied: &'a [D::Event],
    staging: &'a D::Memory,
    stages: &'a [Stage<D>],
    shape: RingShape,
    produced: usize,
    free: Receiver<Slot<'a>>,
    to_driver: Sender<Slot<'a>>,
    /// `None` where there is so little that this thread empties the slots itself.
    to_threads: Option<Sender<Download<'a, 't>>>,
    /// How many threads then share that.
    sharers: usize,
    in_flight: VecDeque<Download<'a, 't>>,
}

impl<'t, D: Device> Downloader<'_, 't, D> {
    /// Has `launch` write a staging buffer, on [`Stream::Compute`], and then fetches that into `target`.
    pub(crate) fn produce(
        &mut self,
        target: &'t mut [u8],
        launch: impl FnOnce(&D::Memory, usize) -> Result<()>,
    ) -> Result<()> {
        let number = self.produced % self.stages.len();
        let stage = &self.stages[number];
        let at = number * self.shape.stage_bytes;
        self.produced += 1;
        self.device.wait(Stream::Compute, &stage.consumed)?;
        launch(self.staging, at)?;
        self.device.record(&stage.filled, Stream::Compute)?;
        self.device.wait(Stream::Return, &stage.filled)?;
        self.fetch(self.staging, at, target)?;
        self.device.record(&stage.consumed, Stream::Return)
    }

    fn fetch(&mut self, memory: &D::Memory, at: usize, target: &'t mut [u8]) -> Result<()> {
        for (at, target) in (at..).step_by(self.shape.slot_bytes).zip(target.chunks_mut(self.shape.slot_bytes)) {
            while self.hand_on_oldest(false)? {}
            let slot = loop {
                match self.free.try_recv() {
                    Ok(slot) => break slot,
                    Err(_) if self.in_flight.is_empty() => break self.free.recv().expect("a sender is held here"),
                    Err(_) => self.hand_on_oldest(true)?,
                };
            };
            // SAFETY: the slot is not read until its event is reached, and outlives `FinishOnDrop`.
            unsafe { self.device.download(memory, at, &mut slot.bytes[..target.len()])? };
            self.device.record(&self.copied[slot.number], Stream::Return)?;
            self.in_flight.push_back((slot, target));
        }
        Ok(())
    }

    /// Hands on the oldest download in flight, if it has arrived or `wait` says to wait for it. Returns whether it did.
    fn hand_on_oldest(&mut self, wait: bool) -> Result<bool> {
        let Some((slot, _)) = self.in_flight.front() else { return Ok(false) };
        while !self.device.reached(&self.copied[slot.number])? {
            if !wait {
                return Ok(false);
            }
            std::thread::yield_now();
        }
        let download = self.in_flight.pop_front().expect("it was just looked at");
        match &self.to_threads {
            Some(to_threads) => to_threads.send(download).expect("the threads outlive this sender"),
            None => {
                let (slot, target) = download;
                host::copy(target, &slot.bytes[..target.len()], self.sharers)?;
                empty((slot, &mut []), &self.to_driver);
            }
        }
        Ok(true)
    }
}

fn empty<'a>((slot, target): Download<'a, '_>, free: &Sender<Slot<'a>>) {
    target.copy_from_slice(&slot.bytes[..target.len()]);
    // If nobody listens, no more slots are needed.
    let _ = free.send(slot);
}
