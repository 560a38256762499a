//! Cuts a merged grid into windows, in order. A window is halved for as long as it holds too many cells.

use std::ops::Range;

use crate::geometry::Window;

pub(super) struct Windows {
    /// The windows that are still to be merged. The last of the list is the current one.
    waiting: Vec<Window>,
    /// The number of the current window's first cell.
    first: u64,
    /// How many more windows there may be.
    spare: usize,
}

impl Windows {
    /// One window for the whole grid, which may be cut into `most`.
    pub(super) fn new(shape: &[usize], most: usize) -> Self {
        Self { waiting: vec![Window::whole(shape)], first: 0, spare: most.saturating_sub(1) }
    }

    pub(super) fn are_done(&self) -> bool {
        self.waiting.is_empty()
    }

    /// How many cells the current window has, occupied or not.
    pub(super) fn cells(&self) -> u64 {
        self.waiting.last().map_or(0, |window| window.shape().iter().product::<usize>() as u64)
    }

    /// The numbers of the current window's cells.
    pub(super) fn range(&self) -> Range<u64> {
        self.first..self.first + self.cells()
    }

    /// Cuts the current window down to its first half. Returns whether it could.
    pub(super) fn halve(&mut self) -> bool {
        let Some([first, second]) = self.waiting.last().and_then(Window::halves) else { return false };
        if self.spare == 0 {
            return false;
        }
        self.spare -= 1;
        self.waiting.pop();
        self.waiting.extend([second, first]);
        true
    }

    /// Returns the current window, and goes on to the next.
    pub(super) fn take(&mut self) -> Window {
        self.first += self.cells();
        self.waiting.pop().expect("a window is taken only while some are waiting")
    }
}
