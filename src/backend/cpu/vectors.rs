//! Folds whole vectors into a vector plane on the CPU, for statistics such as `max(f)`.

use crate::backend::binning::VectorRows;
use crate::program::kernel::folds::{Add, AddFloat, Max};
use crate::program::kernel::{ElementWord, Fold, Op, key32, key64};
use crate::source::points::{Element, with_type};
use crate::util::host::{prefetch, vectorised};

/// The vector and the states of the point this far ahead are fetched into the cache.
const POINTS_AHEAD: usize = 8;

/// Folds the vectors of some of a block's `points` into their `cells`, in a plane of `count` cells from `start`.
///
/// # Safety
/// The plane must be there, with this operation, and no other thread may be touching those cells.
pub(super) unsafe fn fold(
    op: Op,
    start: *mut u8,
    count: usize,
    cells: &[u32],
    points: &[u16],
    vectors: VectorRows<'_>,
    word: ElementWord,
) {
    assert!(op.length() == vectors.length() && points.iter().all(|&point| (cells[point as usize] as usize) < count));
    let block = Block { start, cells, points, vectors };
    // SAFETY: the cells were just checked to be in the plane, and the caller vouches for the rest.
    with_type!(vectors.dtype(), T => unsafe {
        match (op.element(), word) {
            (Op::Max32, ElementWord::Key { least }) => {
                scatter::<Max<u32>, T>(block, |value| key32(value as f32, least).into())
            }
            (Op::Max64, ElementWord::Key { least }) => scatter::<Max<u64>, T>(block, |value| key64(value, least)),
            (Op::AddFloat, ElementWord::Float) => {
                scatter::<AddFloat, T>(block, |value| if value.is_nan() { 0 } else { value.to_bits() })
            }
            (Op::Add64, ElementWord::Count) => scatter::<Add<u64>, T>(block, |value| u64::from(!value.is_nan())),
            _ => unreachable!("no vector plane has this operation and word"),
        }
    });
}

struct Block<'a> {
    start: *mut u8,
    cells: &'a [u32],
    points: &'a [u16],
    vectors: VectorRows<'a>,
}

vectorised! {
    /// # Safety
    /// The points' cells must be in the plane, whose states are those of `F`, and no other thread may be touching them.
    unsafe fn scatter<F: Fold<Word = u64>, T: Element>(block: Block<'_>, word: impl Fn(f64) -> u64) {
        let Block { start, cells, points, vectors } = block;
        let length = vectors.length();
        let states_of = |point: u16| start.cast::<F::State>().wrapping_add(cells[point as usize] as usize * length);
        for (at, &point) in points.iter().enumerate() {
            if let Some(&later) = points.get(at + POINTS_AHEAD) {
                vectors.prefetch(later.into());
                prefetch(states_of(later).addr(), length * size_of::<F::State>());
            }
            // SAFETY: the caller vouches for the cell.
            let states = unsafe { std::slice::from_raw_parts_mut(states_of(point), length) };
            for (state, value) in states.iter_mut().zip(vectors.row::<T>(point.into())) {
                *state = F::merge(*state, F::lift(word(value.widen())));
            }
        }
    }
}
