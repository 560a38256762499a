//! A device that puts work off, and then runs it in any order that the events allow.
//!
//! Copies and kernels touch memory only when they run, so a buffer that is reused too soon gives wrong data.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use super::{Device, Stream};
use crate::util::error::{Error, ErrorKind, Result};
use crate::util::host::HostBuffer;

/// A kind of ordering that the simulator can be told to ignore, to show that the pipeline needs it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Guard {
    Wait(Stream),
    Reached,
}

enum Work {
    Run(Box<dyn FnOnce()>),
    /// Until another stream has done this much.
    Wait(Mark),
}

type Mark = (Stream, u64);

#[derive(Default)]
pub(super) struct Simulator {
    queues: [RefCell<VecDeque<Work>>; 3],
    done: [Cell<u64>; 3],
    random: Cell<u64>,
    ignored: Option<Guard>,
    pub calls: Cell<u64>,
    failing_call: Option<u64>,
    /// Every allocation holds a clone.
    pub live: Rc<()>,
}

pub(super) struct Held<T>(pub T, #[expect(dead_code, reason = "it is only counted")] Rc<()>);

impl Deref for Held<HostBuffer> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for Held<HostBuffer> {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

impl Simulator {
    pub(super) fn new(seed: u64, ignored: Option<Guard>, failing_call: Option<u64>) -> Self {
        Self { random: Cell::new(seed), ignored, failing_call, ..Self::default() }
    }

    pub(super) fn launch(&self, kernel: impl FnOnce() + 'static) -> Result<()> {
        self.queue(Stream::Compute, Work::Run(Box::new(kernel)))
    }

    pub(super) fn is_idle(&self) -> bool {
        self.queues.iter().all(|queue| queue.borrow().is_empty())
    }

    fn queue(&self, stream: Stream, work: Work) -> Result<()> {
        self.call()?;
        self.queues[stream as usize].borrow_mut().push_back(work);
        Ok(())
    }

    /// Every call may fail, and lets the device get on a little.
    fn call(&self) -> Result<()> {
        if Some(self.calls.replace(self.calls.get() + 1)) == self.failing_call {
            return Err(Error::new(ErrorKind::Device, "an injected failure"));
        }
        if self.draw(8) == 0 {
            let stream = self.draw(3) as usize;
            (0..self.draw(12)).for_each(|_| self.step(stream));
        }
        Ok(())
    }

    fn draw(&self, below: u64) -> u64 {
        self.random.set(self.random.get().wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407));
        (self.random.get() >> 33) % below
    }

    fn passed(&self, (stream, count): Mark) -> bool {
        self.done[stream as usize].get() >= count
    }

    fn step(&self, stream: usize) {
        let mut queue = self.queues[stream].borrow_mut();
        match queue.pop_front() {
            None => return,
            Some(Work::Wait(mark)) if !self.passed(mark) => return queue.push_front(Work::Wait(mark)),
            Some(Work::Wait(_)) => {}
            Some(Work::Run(work)) => work(),
        }
        self.done[stream].set(self.done[stream].get() + 1);
    }
}

impl Device for Simulator {
    type Memory = Held<Rc<RefCell<Vec<u8>>>>;
    type Pinned = Held<HostBuffer>;
    type Event = Held<Cell<Mark>>;

    fn allocate(&self, _: &str, bytes: usize) -> Result<Self::Memory> {
        self.call().map(|()| Held(Rc::new(RefCell::new(vec![0xAA; bytes])), self.live.clone()))
    }

    fn pin(&self, _: &str, bytes: usize) -> Result<Self::Pinned> {
        self.call().and_then(|()| Ok(Held(HostBuffer::zeroed(bytes)?, self.live.clone())))
    }

    fn event(&self) -> Result<Self::Event> {
        self.call().map(|()| Held(Cell::new((Stream::Copy, 0)), self.live.clone()))
    }

    unsafe fn upload(&self, from: &[u8], to: &Self::Memory, at: usize) -> Result<()> {
        let (from, length, to) = (from.as_ptr(), from.len(), to.0.clone());
        // SAFETY: the caller keeps `from` until this has run.
        let copy = move || unsafe { from.copy_to(to.borrow_mut()[at..at + length].as_mut_ptr(), length) };
        self.queue(Stream::Copy, Work::Run(Box::new(copy)))
    }

    unsafe fn download(&self, from: &Self::Memory, at: usize, to: &mut [u8]) -> Result<()> {
        let from = from.0.clone();
        let length = to.len();
        let to = to.as_mut_ptr();
        // SAFETY: the caller keeps `to` until this has run.
        let copy = move || unsafe { to.copy_from(from.borrow()[at..at + length].as_ptr(), length) };
        self.queue(Stream::Return, Work::Run(Box::new(copy)))
    }

    fn record(&self, event: &Self::Event, stream: Stream) -> Result<()> {
        let given = self.done[stream as usize].get() + self.queues[stream as usize].borrow().len() as u64;
        event.0.set((stream, given));
        self.call()
    }

    fn wait(&self, stream: Stream, event: &Self::Event) -> Result<()> {
        if self.ignored == Some(Guard::Wait(stream)) { Ok(()) } else { self.queue(stream, Work::Wait(event.0.get())) }
    }

    fn reached(&self, event: &Self::Event) -> Result<bool> {
        self.call().map(|()| self.ignored == Some(Guard::Reached) || self.passed(event.0.get()))
    }

    fn finish(&self) -> Result<()> {
        while !self.is_idle() {
            self.step(self.draw(3) as usize);
        }
        self.call()
    }
}
