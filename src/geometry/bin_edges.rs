//! The cell rule. `gf::locate` in kernels/common/points.cuh is the same rule for the GPU.
//!
//! A multiplication finds the edge nearest to a point, which it cannot miss by enough to matter. One comparison with
//! that edge's exact threshold then says which side the point is on.

use std::ops::{Add, Mul, Sub};

use crate::util::host::prefetch_beyond;

/// Stands for the cell of a point that is in no cell.
pub(crate) const NO_CELL: u32 = u32::MAX;

/// A float that the rule can be worked in. A vector holds twice as many `f32`.
pub(crate) trait Float:
    Copy + Default + PartialOrd + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self>
{
    const ONE: Self;
    /// Adding this to a number from 0 to the number of cells rounds it, and leaves the integer in the low bits.
    const ROUNDER: Self;

    fn near(value: f64) -> Self;

    /// The integer that was added to [`ROUNDER`](Self::ROUNDER).
    fn rounded(self) -> u32;
}

macro_rules! float {
    ($float:ty) => {
        impl Float for $float {
            const ONE: Self = 1.0;
            const ROUNDER: Self = 1.0 / Self::EPSILON;

            #[inline(always)]
            fn near(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn rounded(self) -> u32 {
                (self.to_bits() ^ Self::ROUNDER.to_bits()) as u32
            }
        }
    };
}
float!(f32);
float!(f64);

/// The edges of one axis.
#[derive(Clone, Debug)]
pub(crate) struct BinEdges<F> {
    /// For each cell, the least number that is in the cell or beyond it. A last threshold ends the axis.
    pub thresholds: Vec<F>,
    pub low: F,
    pub per_step: F,
    /// The thresholds' spacing, if `first + i * spacing` gives every one exactly, which spares looking them up.
    even: Option<F>,
}

impl<F: Float> BinEdges<F> {
    pub(super) fn new(thresholds: Vec<F>, low: f64, step: f64) -> Self {
        let first = thresholds[0];
        let spacing = thresholds[1] - thresholds[0];
        let even =
            thresholds.iter().enumerate().all(|(at, &threshold)| threshold == first + F::near(at as f64) * spacing);
        Self { low: F::near(low), per_step: F::near(1.0 / step), even: even.then_some(spacing), thresholds }
    }

    pub(crate) fn cells(&self) -> u32 {
        (self.thresholds.len() - 1) as u32
    }

    /// Adds this axis to each cell number, which becomes `cell * self.cells() + place`, or [`NO_CELL`].
    #[inline(always)]
    pub(super) fn locate<T: Copy>(&self, stored: &[T], number: impl Fn(T) -> F, cells: &mut [u32]) {
        let thresholds = self.thresholds.as_slice();
        let first = thresholds[0];
        match self.even {
            Some(spacing) => self.locate_by(stored, number, cells, |edge| first + (edge - F::ROUNDER) * spacing),
            // SAFETY: `locate_run` clamps the edge to 0..=cells, and there are cells + 1 thresholds.
            None => self
                .locate_by(stored, number, cells, |edge| unsafe { *thresholds.get_unchecked(edge.rounded() as usize) }),
        }
    }

    #[inline(always)]
    fn locate_by<T: Copy>(&self, stored: &[T], number: impl Fn(T) -> F, cells: &mut [u32], threshold: impl Fn(F) -> F) {
        const RUN: usize = 64;
        let whole = stored.len().min(cells.len()) / RUN * RUN;
        let (stored, last_stored) = stored.split_at(whole);
        let (cells, last_cells) = cells.split_at_mut(whole);
        for (stored, cells) in stored.as_chunks::<RUN>().0.iter().zip(cells.as_chunks_mut::<RUN>().0) {
            prefetch_beyond(stored);
            self.locate_run(stored, &number, cells, &threshold);
        }
        self.locate_run(last_stored, &number, last_cells, &threshold);
    }

    #[inline(always)]
    fn locate_run<T: Copy>(
        &self,
        stored: &[T],
        number: &impl Fn(T) -> F,
        cells: &mut [u32],
        threshold: &impl Fn(F) -> F,
    ) {
        let low = self.low;
        let per_step = self.per_step;
        let count = self.cells();
        let zero = F::default();
        let last = F::near(count.into());
        for (cell, &stored) in cells.iter_mut().zip(stored) {
            let number = number(stored);
            let rough = (number - low) * per_step;
            // Written as comparisons so that NaN becomes 0, and each is one instruction.
            let rough = if rough > zero { rough } else { zero };
            let edge = if rough < last { rough } else { last } + F::ROUNDER;
            let place = (edge + if number >= threshold(edge) { F::ONE } else { zero }).rounded().wrapping_sub(1);
            let inside = (place < count) & (*cell != NO_CELL);
            *cell = if inside { cell.wrapping_mul(count).wrapping_add(place) } else { NO_CELL };
        }
    }
}
