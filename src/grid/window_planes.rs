//! The planes of one window of a grid.

use std::ops::Range;

use rayon::prelude::*;

use crate::geometry::Window;
use crate::program::kernel::Op;
use crate::util::error::Result;
use crate::util::host::HostBuffer;

pub(crate) struct WindowPlanes {
    pub window: Window,
    pub planes: Vec<(Op, HostBuffer)>,
    pub cells: Stored,
}

/// Which cells the planes hold.
pub(crate) enum Stored {
    /// Every cell of the window, and this many more at both ends of each axis.
    Dense { margins: [usize; 3] },
    /// Only the cells with these `u64` keys, which number the window's cells. Reading by place needs ascending keys.
    Sparse { keys: HostBuffer },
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
    /// Sorts sparse planes by key, on rayon's threads.
    pub(crate) fn sort(&mut self) -> Result<()> {
        let Stored::Sparse { keys } = &mut self.cells else { return Ok(()) };
        let mut order: Vec<(u64, u32)> = keys.cast().iter().copied().zip(0..).collect();
        order.par_sort_unstable_by_key(|&(key, _)| key);
        for (key, &(sorted, _)) in keys.cast_mut().iter_mut().zip(&order) {
            *key = sorted;
        }
        for (op, plane) in &mut self.planes {
            let mut sorted = HostBuffer::zeroed(order.len() * op.size())?;
            let size = op.size();
            sorted
                .par_chunks_mut(size)
                .zip(&order)
                .for_each(|(state, &(_, slot))| state.copy_from_slice(&plane[slot as usize * size..][..size]));
            *plane = sorted;
        }
        Ok(())
    }

    /// Moves the planes and keys to temporary files.
    pub(crate) fn spool(&mut self) -> Result<()> {
        for (_, plane) in &mut self.planes {
            *plane = HostBuffer::spooled(plane)?;
        }
        if let Stored::Sparse { keys } = &mut self.cells {
            *keys = HostBuffer::spooled(keys)?;
        }
        Ok(())
    }

    pub(super) fn page_out(&self) {
        for (_, plane) in &self.planes {
            plane.page_out();
        }
        if let Stored::Sparse { keys } = &self.cells {
            keys.page_out();
        }
    }

    /// Finds the `count` cells along `x` from `place`, which is in the whole grid's coordinates and may be in a margin.
    pub(super) fn find(&self, place: [isize; 3], count: usize) -> Found<'_> {
        let start = self.window.start();
        let shape = self.window.shape();
        let number = |margins: [usize; 3]| {
            (0..3).rev().fold(0, |cell, axis| {
                cell * (shape[axis] + 2 * margins[axis]) + (place[axis] + margins[axis] as isize) as usize - start[axis]
            })
        };
        match &self.cells {
            Stored::Dense { margins } => Found::All(number(*margins)..number(*margins) + count),
            Stored::Sparse { keys } => {
                let keys = keys.cast::<u64>();
                let first = number([0; 3]) as u64;
                let low = keys.partition_point(|&key| key < first);
                let near = &keys[low..keys.len().min(low + count)];
                let keys = &near[..near.partition_point(|&key| key < first + count as u64)];
                Found::Some { states: low..low + keys.len(), keys, first }
            }
        }
    }

    pub(super) fn place_of(&self, key: u64) -> [usize; 3] {
        let [width, height, _] = self.window.shape();
        let [x, y, z] = self.window.start();
        let key = key as usize;
        [x + key % width, y + key / width % height, z + key / width / height]
    }
}
