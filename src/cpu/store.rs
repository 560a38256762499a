//! Folds words into planes that are a thread's own, or that all threads share.
//!
//! Shared planes use no atomics. Their cells are dealt to stripes, each with a lock; a thread queues its words by
//! stripe, and folds a full queue under that stripe's lock.

use std::marker::PhantomData;
use std::sync::{Mutex, PoisonError};

use crate::host::{Pages, vectorised};
use crate::kernel::{Fold, Op, with_fold};
use crate::plan::{QUEUE_LENGTH, QUEUES};

/// Stripes interleave in runs of 2^this cells, so that threads at work in one district seldom want the same one.
const STRIPE_SHIFT: u32 = 9;

pub(super) enum Store<'a> {
    Private(&'a mut [(Op, Pages)]),
    /// With [`QUEUES`] queues for each plane.
    Shared(&'a SharedPlanes<'a>, Vec<Queue>),
}

impl<'a> Store<'a> {
    pub(super) fn shared(planes: &'a SharedPlanes<'a>) -> Self {
        let empty = Queue { length: 0, cells: [0; QUEUE_LENGTH], words: [0; QUEUE_LENGTH] };
        Self::Shared(planes, vec![empty; planes.planes.len() * QUEUES])
    }

    pub(super) fn fold(&mut self, plane: usize, cells: &[u32], words: &[u64]) {
        match self {
            Self::Private(planes) => {
                let (op, states) = &mut planes[plane];
                // SAFETY: this thread alone has the plane.
                unsafe { States::of(*op, states).fold(cells, words) };
            }
            Self::Shared(shared, queues) => {
                let queues = &mut queues[plane * QUEUES..][..QUEUES];
                for (&cell, &word) in cells.iter().zip(words) {
                    let stripe = (cell >> STRIPE_SHIFT) as usize % QUEUES;
                    let queue = &mut queues[stripe];
                    let at = queue.length % QUEUE_LENGTH;
                    (queue.cells[at], queue.words[at], queue.length) = (cell, word, at + 1);
                    if at + 1 == QUEUE_LENGTH {
                        shared.drain(plane, stripe, queue);
                    }
                }
            }
        }
    }

    /// Folds what is still queued.
    pub(super) fn finish(self) {
        if let Self::Shared(shared, mut queues) = self {
            queues.iter_mut().enumerate().for_each(|(at, queue)| shared.drain(at / QUEUES, at % QUEUES, queue));
        }
    }
}

/// Words for cells of one stripe.
#[derive(Clone)]
pub(super) struct Queue {
    length: usize,
    cells: [u32; QUEUE_LENGTH],
    words: [u64; QUEUE_LENGTH],
}

/// Alone on its cache line.
#[derive(Default)]
#[repr(align(64))]
struct Lock(Mutex<()>);

pub(super) struct SharedPlanes<'a> {
    planes: Vec<(States<'a>, [Lock; QUEUES])>,
}

// SAFETY: a state is touched only in `drain`, under the lock of its stripe.
unsafe impl Sync for SharedPlanes<'_> {}

impl<'a> SharedPlanes<'a> {
    pub(super) fn new(planes: &'a mut [(Op, Pages)]) -> Self {
        let locks = || std::array::from_fn(|_| Lock::default());
        Self { planes: planes.iter_mut().map(|(op, states)| (States::of(*op, states), locks())).collect() }
    }

    #[inline(never)]
    fn drain(&self, plane: usize, stripe: usize, queue: &mut Queue) {
        let (states, locks) = &self.planes[plane];
        let length = std::mem::take(&mut queue.length);
        let _held = locks[stripe].0.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: every cell in the queue is of the stripe whose lock is held.
        unsafe { states.fold(&queue.cells[..length], &queue.words[..length]) };
    }
}

/// A borrowed plane.
struct States<'a> {
    op: Op,
    start: *mut u8,
    cells: usize,
    borrow: PhantomData<&'a mut [u8]>,
}

impl<'a> States<'a> {
    fn of(op: Op, states: &'a mut Pages) -> Self {
        Self { op, start: states.as_mut_ptr(), cells: states.len() / op.size(), borrow: PhantomData }
    }

    /// # Safety
    /// No other thread may be touching any of `cells`.
    unsafe fn fold(&self, cells: &[u32], words: &[u64]) {
        // SAFETY: pages are aligned for any state, and the caller has the cells to itself.
        with_fold!(self.op, F => unsafe { scatter::<F>(self.start.cast(), self.cells, cells, words) });
    }
}

vectorised! {
    /// # Safety
    /// `states` must point to `count` states, of which no other thread is touching any in `cells`.
    unsafe fn scatter<F: Fold>(states: *mut F::State, count: usize, cells: &[u32], words: &[u64]) {
        /// A run this long within one cell is merged in registers, rather than waiting on its own stores.
        const RUN: usize = 16;

        assert!(cells.is_empty() || (cells.iter().fold(0, |most, &cell| cell.max(most)) as usize) < count);
        // SAFETY: the cell was just checked to be in the plane, and the caller has it to itself.
        let merge = |cell: u32, state| unsafe {
            let at = states.add(cell as usize);
            *at = F::merge(*at, state);
        };
        let ((cell_runs, last_cells), (word_runs, last_words)) = (cells.as_chunks::<RUN>(), words.as_chunks::<RUN>());
        for (cells, words) in cell_runs.iter().zip(word_runs) {
            if cells.iter().fold(0, |differ, cell| differ | (cell ^ cells[0])) == 0 {
                merge(cells[0], words[1..].iter().fold(F::lift(words[0]), |state, &word| F::merge(state, F::lift(word))));
            } else {
                for at in 0..RUN {
                    merge(cells[at], F::lift(words[at]));
                }
            }
        }
        for (&cell, &word) in last_cells.iter().zip(last_words) {
            merge(cell, F::lift(word));
        }
    }
}
