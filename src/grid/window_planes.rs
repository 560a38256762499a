//! The planes of one window of a grid.

use std::ops::Range;

use rayon::prelude::*;

use crate::geometry::{Window, number_of};
use crate::program::kernel::Op;
use crate::util::error::Result;
use crate::util::host::HostBuffer;

pub(crate) struct WindowPlanes {
    pub window: Window,
    /// The planes cover this many more cells at both ends of each axis.
    pub margins: [usize; 3],
    pub planes: Vec<(Op, HostBuffer)>,
    /// `None` if the planes hold every cell. Else they hold only the cells with these `u64` keys, which number the
    /// cells of the window with its margins. Reading by place needs ascending keys.
    pub keys: Option<HostBuffer>,
}

/// Where a run of cells in one row is in the planes.
pub(super) enum Found<'a> {
    All(Range<usize>),
    /// These states, for the cells with these keys. The run's first cell has the key `first`.
    Some {
        states: Range<usize>,
        keys: &'a [u64],
        first: u64,
    },
}

impl WindowPlanes {
    /// Planes with no points in them. They take memory only if they are written to.
    pub(crate) fn empty(window: Window, margins: [usize; 3], ops: &[Op], is_sparse: bool) -> Result<Self> {
        let keys = is_sparse.then(|| HostBuffer::zeroed(0)).transpose()?;
        let mut empty = Self { window, margins, planes: Vec::new(), keys };
        let cells = if is_sparse { 0 } else { empty.stored_shape().iter().product() };
        for &op in ops {
            empty.planes.push((op, HostBuffer::zeroed(cells * op.size())?));
        }
        Ok(empty)
    }

    /// The shape of the window with its margins.
    pub(crate) fn stored_shape(&self) -> [usize; 3] {
        std::array::from_fn(|axis| self.window.0[axis].len() + 2 * self.margins[axis])
    }

    /// How many cells the planes have room for.
    pub(crate) fn slots(&self) -> usize {
        self.planes.first().map_or(0, |(op, plane)| plane.len() / op.size())
    }

    pub(crate) fn bytes(&self) -> usize {
        self.buffers().map(|buffer| buffer.len()).sum()
    }

    pub(super) fn keys(&self) -> Option<&[u64]> {
        self.keys.as_ref().map(HostBuffer::cast)
    }

    /// Sorts sparse planes by key, on rayon's threads.
    pub(crate) fn sort(&mut self) -> Result<()> {
        let Some(keys) = &mut self.keys else { return Ok(()) };
        let keys = keys.cast_mut::<u64>();
        if keys.par_windows(2).all(|pair| pair[0] < pair[1]) {
            return Ok(());
        }
        let mut order = HostBuffer::zeroed(2 * size_of_val(keys))?;
        let order = order.cast_mut::<[u64; 2]>();
        order.par_iter_mut().zip(&*keys).enumerate().for_each(|(slot, (pair, &key))| *pair = [key, slot as u64]);
        order.par_sort_unstable_by_key(|&[key, _]| key);
        keys.par_iter_mut().zip(&*order).for_each(|(key, &[sorted, _])| *key = sorted);
        for (op, plane) in &mut self.planes {
            let size = op.size();
            let mut sorted = HostBuffer::zeroed(order.len() * size)?;
            let states = sorted.par_chunks_mut(size).zip(&*order);
            states.for_each(|(state, &[_, slot])| state.copy_from_slice(&plane[slot as usize * size..][..size]));
            *plane = sorted;
        }
        Ok(())
    }

    /// Moves the planes and keys to temporary files.
    pub(crate) fn spool(&mut self) -> Result<()> {
        for buffer in self.planes.iter_mut().map(|(_, plane)| plane).chain(&mut self.keys) {
            *buffer = HostBuffer::spooled(buffer)?;
        }
        Ok(())
    }

    pub(super) fn is_spooled(&self) -> bool {
        self.buffers().any(HostBuffer::is_spooled)
    }

    pub(super) fn page_out(&self) {
        self.buffers().for_each(HostBuffer::page_out);
    }

    fn buffers(&self) -> impl Iterator<Item = &HostBuffer> {
        self.planes.iter().map(|(_, plane)| plane).chain(&self.keys)
    }

    /// Which of some slots are not empty in a plane.
    pub(super) fn occupied(&self, presence: usize, slots: Range<usize>) -> impl Iterator<Item = usize> {
        let (op, plane) = &self.planes[presence];
        let states = plane.cast::<u32>()[slots.start * op.size() / 4..].chunks_exact(op.size() / 4);
        slots.zip(states).filter(|(_, words)| words.iter().any(|&word| word != 0)).map(|(slot, _)| slot)
    }

    /// Finds the `count` cells along `x` from `place`, which is in the whole grid's coordinates and may be in a margin.
    pub(super) fn find(&self, place: [isize; 3], count: usize) -> Found<'_> {
        let start = self.window.start();
        let stored = std::array::from_fn(|axis| (place[axis] + self.margins[axis] as isize) as usize - start[axis]);
        let first = number_of(stored, self.stored_shape());
        let Some(keys) = self.keys() else { return Found::All(first as usize..first as usize + count) };
        let low = keys.partition_point(|&key| key < first);
        let near = &keys[low..keys.len().min(low + count)];
        let keys = &near[..near.partition_point(|&key| key < first + count as u64)];
        Found::Some { states: low..low + keys.len(), keys, first }
    }
}
