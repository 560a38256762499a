//! What a saved state keeps of a grid: its occupied cells, those of its halo included, and its place in a larger cloud.

use super::State;
use crate::geometry::{number_of, place_of};
use crate::program::kernel::Op;
use crate::util::host::HostBuffer;

/// Where a grid's points lie among the points of the cloud's other parts.
#[derive(Clone, Debug, Default)]
pub(crate) struct Placement {
    /// The runs of indexes that the points have, ascending and disjoint.
    pub indexes: Vec<[u64; 2]>,
    /// How many cells past each end of an axis the points can reach. The planes hold those cells too.
    pub halo: [usize; 3],
    /// Whether there were points below each axis, and above it. This is known only where there is a halo.
    pub points_beyond: [[bool; 2]; 3],
    /// Whether holes are filled from the halo too. A state may have been saved with a halo too narrow for that.
    pub fills_from_halo: bool,
}

impl Placement {
    /// How many cells past each end of an axis holes may be filled from.
    pub(super) fn fill_halo(&self) -> [usize; 3] {
        if self.fills_from_halo { self.halo } else { [0; 3] }
    }
}

/// A window's planes, and some slots in them.
type Slots<'a> = (&'a [(Op, HostBuffer)], Vec<usize>);

impl State {
    pub(crate) fn op(&self, plane: usize) -> Op {
        self.windows[0].planes[plane].0
    }

    /// How many cells the planes have room for.
    pub(crate) fn slots(&self) -> u64 {
        self.windows.iter().map(|planes| planes.slots() as u64).sum()
    }

    /// Adds the next few occupied cells to `cells`, up to a length of `most`, and returns their planes and slots.
    ///
    /// The cells are numbered in the grid with its halo, and ascend. `position` begins at zero, and the result is
    /// `None` at the end.
    pub(crate) fn kept(&self, position: &mut u64, cells: &mut Vec<u64>, most: usize) -> Option<Slots<'_>> {
        let halo = self.placement.halo;
        let room = most - cells.len();
        let shape: [usize; 3] = std::array::from_fn(|axis| self.shape[axis] + 2 * halo[axis]);
        let slots = match self.is_sparse() {
            false => self.kept_in_row(position, cells, room, shape),
            true => self.kept_by_key(position, cells, room, shape),
        }?;
        self.have_read(slots.1.len());
        Some(slots)
    }

    /// [`kept`](Self::kept) for sparse planes. `position` counts through the keys of all windows.
    fn kept_by_key(
        &self,
        position: &mut u64,
        cells: &mut Vec<u64>,
        room: usize,
        shape: [usize; 3],
    ) -> Option<Slots<'_>> {
        let mut first = *position as usize;
        for window_planes in self.windows.iter() {
            let keys = window_planes.keys().unwrap_or_default();
            if first >= keys.len() {
                first -= keys.len();
                continue;
            }
            let slots = first..keys.len().min(first + room);
            let frame = self.frame();
            let corner = self.corner_in_frame();
            let offset = number_of(window_planes.window.start(), frame);
            let number = |key: &u64| {
                let place = place_of(offset + key, frame);
                number_of(std::array::from_fn(|axis| place[axis] + self.placement.halo[axis] - corner[axis]), shape)
            };
            cells.extend(keys[slots.clone()].iter().map(number));
            *position += slots.len() as u64;
            return Some((&window_planes.planes, slots.collect()));
        }
        None
    }

    /// [`kept`](Self::kept) for dense planes. `position` is a cell number. A cell beyond all windows is in the margin
    /// of the nearest window.
    fn kept_in_row(
        &self,
        position: &mut u64,
        cells: &mut Vec<u64>,
        room: usize,
        shape: [usize; 3],
    ) -> Option<Slots<'_>> {
        let cell = *position as usize;
        if cell >= shape.iter().product() {
            return None;
        }
        let halo = self.placement.halo;
        let own = [cell % shape[0], cell / shape[0] % shape[1], cell / shape[0] / shape[1]];
        // The cell's place among the windows' cells, with the halo added so that nothing is negative.
        let place: [usize; 3] = std::array::from_fn(|axis| own[axis] + self.start[axis]);
        let ends = self.windows.last()?.window.0.clone().map(|cells| cells.end);
        let window_planes =
            self.planes_at(std::array::from_fn(|axis| place[axis].saturating_sub(halo[axis]).min(ends[axis] - 1)));
        let margins = window_planes.margins;
        let start = window_planes.window.start();
        let size = window_planes.window.shape();
        let first = (0..3).rev().fold(0, |slot, axis| {
            slot * (size[axis] + 2 * margins[axis]) + place[axis] + margins[axis] - halo[axis] - start[axis]
        });
        let end = window_planes.window.0[0].end;
        let length = (shape[0] - own[0]).min(if end == ends[0] { usize::MAX } else { end + halo[0] - place[0] });

        let slots = Vec::from_iter(window_planes.occupied(self.statistics.presence, first..first + length).take(room));
        cells.extend(slots.iter().map(|slot| (cell + slot - first) as u64));
        let passed = if slots.len() == room { slots[room - 1] + 1 - first } else { length };
        *position += passed as u64;
        self.have_read(passed - slots.len());
        Some((&window_planes.planes, slots))
    }
}
