//! Folds words into planes that are a thread's own, or that all threads share.
//!
//! Shared planes use no atomics. Their cells are divided among stripes, each with a lock; a thread queues its words by
//! stripe, and folds a full queue under that stripe's lock.

use std::marker::PhantomData;
use std::sync::{Mutex, PoisonError};

use super::vectors;
use crate::backend::binning::VectorRows;
use crate::geometry::NO_CELL;
use crate::plan::{QUEUE_LENGTH, QUEUES};
use crate::program::kernel::{ElementWord, Fold, Op, Plane, Program, with_fold};
use crate::util::host::{HostBuffer, vectorised};

/// The cells are cut into about this many bands, which are assigned to the stripes in turn. Threads at work in one
/// district then seldom want the same stripe.
const BANDS: usize = 256;
/// A block whose cells lie in no more bands than this skips the queues, if their stripes are free.
const NEARBY_BANDS: usize = 16;

pub(super) enum Store<'a> {
    /// A plane is `None` if it was dealt to another thread.
    Private(Vec<Option<&'a mut (Op, HostBuffer)>>),
    /// With queues for each plane.
    Shared(&'a SharedPlanes<'a>, Vec<Queues>),
}

impl<'a> Store<'a> {
    pub(super) fn shared(planes: &'a SharedPlanes<'a>, program: &Program) -> Self {
        let queues = |(number, plane): (usize, &Plane)| {
            let length = if program.takes_words(number) { QUEUES * QUEUE_LENGTH } else { 0 };
            Queues { lengths: [0; QUEUES], cells: vec![0; length], words: vec![0; length * plane.op.words()] }
        };
        Self::Shared(planes, program.planes.iter().enumerate().map(queues).collect())
    }

    /// Whether this thread folds into a plane.
    pub(super) fn has(&self, plane: usize) -> bool {
        !matches!(self, Self::Private(planes) if planes[plane].is_none())
    }

    /// Where each plane is, for a user's kernel. That has planes of its own, and locks of its own for them.
    pub(super) fn addresses(&mut self) -> Vec<u64> {
        let starts: Vec<_> = match self {
            Self::Private(planes) => planes.iter_mut().flatten().map(|(_, states)| states.as_mut_ptr()).collect(),
            Self::Shared(shared, _) => shared.planes.iter().map(|(states, _)| states.start).collect(),
        };
        starts.into_iter().map(|start| start.expose_provenance() as u64).collect()
    }

    /// There are as many `words` for each cell as the plane's operation takes.
    pub(super) fn fold(&mut self, plane: usize, cells: &[u32], words: &[u64]) {
        match self {
            _ if cells.is_empty() => {}
            Self::Private(planes) => {
                let Some((op, states)) = &mut planes[plane] else { return };
                // SAFETY: this thread alone has the plane.
                unsafe { States::of(*op, states).fold(cells, words) };
            }
            Self::Shared(shared, _) if shared.fold_nearby(plane, cells, words) => {}
            Self::Shared(shared, queues) => match shared.planes[plane].0.op.words() {
                1 => queues[plane].add::<1>(shared, plane, cells, words),
                2 => queues[plane].add::<2>(shared, plane, cells, words),
                _ => queues[plane].add::<3>(shared, plane, cells, words),
            },
        }
    }

    /// Folds each point's vector into a vector plane. A cell may be [`NO_CELL`].
    pub(super) fn fold_vectors(&mut self, plane: usize, cells: &[u32], vectors: VectorRows<'_>, word: ElementWord) {
        let mut points = Vec::from_iter((0..cells.len() as u16).filter(|&point| cells[point as usize] != NO_CELL));
        match self {
            Self::Private(planes) => {
                let Some((op, states)) = &mut planes[plane] else { return };
                let states = States::of(*op, states);
                // SAFETY: this thread alone has the plane.
                unsafe { vectors::fold(*op, states.start, states.cells, cells, &points, vectors, word) };
            }
            // Vectors are too long to queue. Instead a block's points are put in the order of their stripes.
            Self::Shared(shared, _) => {
                let (states, locks) = &shared.planes[plane];
                let stripe = |point: &u16| (cells[*point as usize] >> shared.band_shift) as usize % QUEUES;
                points.sort_unstable_by_key(stripe);
                for points in points.chunk_by(|a, b| stripe(a) == stripe(b)) {
                    let _held = locks[stripe(&points[0])].0.lock().unwrap_or_else(PoisonError::into_inner);
                    // SAFETY: every cell is of the stripe whose lock is held.
                    unsafe { vectors::fold(states.op, states.start, states.cells, cells, points, vectors, word) };
                }
            }
        }
    }

    /// Folds what is still queued.
    pub(super) fn finish(self) {
        if let Self::Shared(shared, mut queues) = self {
            queues
                .iter_mut()
                .enumerate()
                .for_each(|(plane, queues)| (0..QUEUES).for_each(|stripe| shared.drain(plane, stripe, queues)));
        }
    }
}

/// Words for one plane, apart by stripe.
pub(super) struct Queues {
    lengths: [usize; QUEUES],
    cells: Vec<u32>,
    words: Vec<u64>,
}

impl Queues {
    fn add<const WORDS: usize>(&mut self, shared: &SharedPlanes<'_>, plane: usize, cells: &[u32], words: &[u64]) {
        for (&cell, &word) in cells.iter().zip(words.as_chunks::<WORDS>().0) {
            let stripe = (cell >> shared.band_shift) as usize % QUEUES;
            let at = stripe * QUEUE_LENGTH + self.lengths[stripe];
            self.cells[at] = cell;
            self.words.as_chunks_mut().0[at] = word;
            self.lengths[stripe] += 1;
            if self.lengths[stripe] == QUEUE_LENGTH {
                shared.drain(plane, stripe, self);
            }
        }
    }
}

/// Alone on its cache line.
#[derive(Default)]
#[repr(align(64))]
struct Lock(Mutex<()>);

pub(super) struct SharedPlanes<'a> {
    planes: Vec<(States<'a>, [Lock; QUEUES])>,
    band_shift: u32,
}

// SAFETY: a state is touched only under the lock of its stripe.
unsafe impl Sync for SharedPlanes<'_> {}

impl<'a> SharedPlanes<'a> {
    pub(super) fn new(planes: &'a mut [(Op, HostBuffer)], cells: usize) -> Self {
        let locks = || std::array::from_fn(|_| Lock::default());
        let planes = planes.iter_mut().map(|(op, states)| (States::of(*op, states), locks())).collect();
        Self { planes, band_shift: (cells / BANDS).max(16).ilog2() }
    }

    /// Returns whether the words were folded.
    fn fold_nearby(&self, plane: usize, cells: &[u32], words: &[u64]) -> bool {
        let (states, locks) = &self.planes[plane];
        let [lowest, highest] = span(cells).map(|cell| (cell >> self.band_shift) as usize);
        if highest - lowest >= NEARBY_BANDS {
            return false;
        }
        let mut held = [const { None }; NEARBY_BANDS];
        for (band, guard) in (lowest..=highest).zip(&mut held) {
            let Ok(lock) = locks[band % QUEUES].0.try_lock() else { return false };
            *guard = Some(lock);
        }
        // SAFETY: every cell is in a band whose stripe's lock is held.
        unsafe { states.fold(cells, words) };
        true
    }

    #[inline(never)]
    fn drain(&self, plane: usize, stripe: usize, queues: &mut Queues) {
        let (states, locks) = &self.planes[plane];
        let start = stripe * QUEUE_LENGTH;
        let length = std::mem::take(&mut queues.lengths[stripe]);
        if length == 0 {
            return;
        }
        let each = states.op.words();
        let _held = locks[stripe].0.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: every cell in the queue is of the stripe whose lock is held.
        unsafe { states.fold(&queues.cells[start..][..length], &queues.words[start * each..][..length * each]) };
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
    fn of(op: Op, states: &'a mut HostBuffer) -> Self {
        Self { op, start: states.as_mut_ptr(), cells: states.len() / op.size(), borrow: PhantomData }
    }

    /// # Safety
    /// No other thread may be touching any of `cells`.
    unsafe fn fold(&self, cells: &[u32], words: &[u64]) {
        // SAFETY: pages are aligned for any state, and the caller has the cells to itself.
        with_fold!(self.op, F => unsafe { scatter::<F>(self.start.cast(), self.cells, cells, bytemuck::cast_slice(words)) });
    }
}

vectorised! {
    /// # Safety
    /// `states` must point to `count` states, of which no other thread is touching any in `cells`.
    unsafe fn scatter<F: Fold>(states: *mut F::State, count: usize, cells: &[u32], words: &[F::Word]) {
        /// A run this long within one cell is merged in registers.
        const RUN: usize = 16;
        /// Neighbours often share a cell, and each would wait for the last one's store. So distant points take turns.
        const STRANDS: usize = 4;

        assert!(cells.is_empty() || (span(cells)[1] as usize) < count);
        // SAFETY: the cell was just checked to be in the plane, and the caller has it to itself.
        let merge = |cell: u32, state| unsafe {
            let at = states.add(cell as usize);
            *at = F::merge(*at, state);
        };
        let cell_runs = cells.as_chunks::<RUN>().0;
        let word_runs = words.as_chunks::<RUN>().0;
        let each = cell_runs.len() / STRANDS;
        for turn in 0..each {
            let runs: [_; STRANDS] = std::array::from_fn(|strand| (&cell_runs[strand * each + turn], &word_runs[strand * each + turn]));
            let uniform = |cells: &[u32; RUN]| cells.iter().fold(0, |differ, cell| differ | (cell ^ cells[0])) == 0;
            if runs.iter().all(|(cells, _)| cells[0] == cells[RUN - 1] && uniform(cells)) {
                for (cells, words) in runs {
                    merge(cells[0], words[1..].iter().fold(F::lift(words[0]), |state, &word| F::merge(state, F::lift(word))));
                }
                continue;
            }
            for at in 0..RUN {
                for (cells, words) in runs {
                    merge(cells[at], F::lift(words[at]));
                }
            }
        }
        for (&cell, &word) in cells.iter().zip(words).skip(each * STRANDS * RUN) {
            merge(cell, F::lift(word));
        }
    }
}

vectorised! {
    /// The lowest and the highest of some cells.
    fn span(cells: &[u32]) -> [u32; 2] {
        let mut lowest = u32::MAX;
        let mut highest = 0;
        for &cell in cells {
            lowest = lowest.min(cell);
            highest = highest.max(cell);
        }
        [lowest, highest]
    }
}
