//! Joins windows that hold only their occupied cells into one, whose cells are in order.
//!
//! Windows are cut wherever reads least, so their rows may interleave. Each also has margins, which repeat cells of its
//! neighbours. The join is a merge of rows that leaves those out.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use super::WindowPlanes;
use super::state::RESIDENT_BYTES;
use crate::geometry::{Window, number_of, place_of};
use crate::util::error::Result;
use crate::util::host::BufferWriter;

/// The most cells that are copied at once.
const RUN: usize = 1 << 12;

/// The windows must cover a grid of this shape, with the same margins and with ascending keys.
///
/// `presence` is the plane that shows which cells are occupied, for any window that holds every cell.
pub(crate) fn join_sparse(windows: &[WindowPlanes], shape: [usize; 3], presence: usize) -> Result<WindowPlanes> {
    let first = &windows[0];
    let mut joined =
        WindowPlanes { window: Window::whole(&shape), margins: first.margins, planes: Vec::new(), keys: None };
    let frame = joined.stored_shape();
    let slots: usize = windows.iter().map(WindowPlanes::slots).sum();
    let spools = windows.iter().any(WindowPlanes::is_spooled);
    let writer = |size: usize| BufferWriter::new(slots * size, spools);
    let mut keys = writer(size_of::<u64>())?;
    let mut planes = first.planes.iter().map(|(op, _)| writer(op.size())).collect::<Result<Vec<_>>>()?;

    let mut cursors = Vec::from_iter(windows.iter().map(|planes| Cursor { planes, shape, frame, presence, slot: 0 }));
    let mut heads = BinaryHeap::new();
    for (number, cursor) in cursors.iter_mut().enumerate() {
        heads.extend(cursor.next_run().map(|run| Reverse((run, number))));
    }
    let cell_bytes = size_of::<u64>() + first.planes.iter().map(|(op, _)| op.size()).sum::<usize>();
    let mut resident = 0;
    while let Some(Reverse((run, number))) = heads.pop() {
        keys.push(bytemuck::cast_slice(&run.keys))?;
        for (out, (op, plane)) in planes.iter_mut().zip(&windows[number].planes) {
            for slots in run.slots.chunk_by(|a, b| a + 1 == *b) {
                out.push(&plane[slots[0] * op.size()..][..slots.len() * op.size()])?;
            }
        }
        let cursor = &mut cursors[number];
        let before = cursor.slot;
        heads.extend(cursor.next_run().map(|run| Reverse((run, number))));
        resident += (cursor.slot - before) * cell_bytes;
        if resident >= RESIDENT_BYTES {
            resident = 0;
            windows.iter().for_each(WindowPlanes::page_out);
        }
    }
    for (out, (op, _)) in planes.into_iter().zip(&first.planes) {
        joined.planes.push((*op, out.finish()?));
    }
    Ok(WindowPlanes { keys: Some(keys.finish()?), ..joined })
}

/// Some occupied cells of one row of one window: their keys in the whole grid, and their slots. It is never empty.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Run {
    keys: Vec<u64>,
    slots: Vec<usize>,
}

/// A place in one window's planes.
struct Cursor<'a> {
    planes: &'a WindowPlanes,
    /// The whole grid's shape, without its margins and with them.
    shape: [usize; 3],
    frame: [usize; 3],
    presence: usize,
    slot: usize,
}

impl Cursor<'_> {
    fn next_run(&mut self) -> Option<Run> {
        let stored_shape = self.planes.stored_shape();
        let keys = self.planes.keys();
        let key_of = |slot: usize| keys.map_or(slot as u64, |keys| keys[slot]);
        while self.slot < self.planes.slots() {
            let first = self.slot;
            let [x, y, z] = place_of(key_of(first), stored_shape);
            let row_start = key_of(first) - x as u64;
            let rest = first..self.planes.slots().min(first + RUN);
            self.slot += rest.take_while(|&slot| key_of(slot) < row_start + stored_shape[0] as u64).count();
            if !self.own(1).contains(&y) || !self.own(2).contains(&z) {
                continue;
            }
            let own_columns = self.own(0);
            let column = |slot: usize| (key_of(slot) - row_start) as usize;
            let occupied = self.planes.occupied(self.presence, first..self.slot);
            let slots = Vec::from_iter(occupied.filter(|&slot| own_columns.contains(&column(slot))));
            let [left, bottom, layer] = self.planes.window.start();
            let in_frame = number_of([left, bottom + y, layer + z], self.frame);
            if !slots.is_empty() {
                return Some(Run { keys: slots.iter().map(|&slot| in_frame + column(slot) as u64).collect(), slots });
            }
        }
        None
    }

    /// The stored cells along an axis that no other window has. A window at an end of the grid has the margin there.
    fn own(&self, axis: usize) -> Range<usize> {
        let cells = &self.planes.window.0[axis];
        let margin = self.planes.margins[axis];
        let start = if cells.start == 0 { 0 } else { margin };
        start..margin + cells.len() + if cells.end == self.shape[axis] { margin } else { 0 }
    }
}
