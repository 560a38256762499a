//! Holds a job's folded planes, and reads band values from the part of them that is the grid.
//!
//! The planes come in one or more windows, which are in cell order. Bands are computed from them on each read.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Placement;
use super::window_planes::{Found, WindowPlanes};
use crate::geometry::{Geometry, padded};
use crate::program::expr::{BLOCK, Evaluator};
use crate::program::kernel::Op;
use crate::program::statistics::{Band, Cells, Statistics};
use crate::util::cancel::Cancel;
use crate::util::error::Result;
use crate::util::host::HostBuffer;

/// Spooled planes are paged out after about this many bytes of them have been read.
const RESIDENT_BYTES: usize = 4 << 20;

/// Cells are numbered along `x` first. The planes may hold more than the grid; cropping copies nothing.
pub(crate) struct State {
    /// The planes of each window, in order.
    pub(super) windows: Vec<WindowPlanes>,
    pub(crate) statistics: Statistics,
    geometry: Geometry,
    measure: f64,
    /// The grid's shape, and where the grid starts among the cells that the windows cover.
    pub(super) shape: [usize; 3],
    pub(super) start: [usize; 3],
    /// Each band's value in a cell that was given nothing.
    pub(crate) empty: Vec<f64>,
    /// Holes are closed from this many cells around.
    pub(crate) fill: usize,
    pub(crate) placement: Placement,
    read: AtomicUsize,
}

impl State {
    pub(crate) fn new(
        windows: Vec<WindowPlanes>,
        statistics: Statistics,
        geometry: Geometry,
        start: &[usize],
        fill: usize,
    ) -> Result<Self> {
        let shape = padded(&geometry.shape(), 1);
        let start = padded(start, 0);
        let measure = geometry.measure();
        let one_empty_cell = windows[0].planes.iter().map(|&(op, _)| Ok((op, HostBuffer::zeroed(op.size())?)));
        let one_empty_cell = one_empty_cell.collect::<Result<Vec<_>>>()?;
        let mut state = Self {
            windows,
            statistics,
            geometry,
            measure,
            shape,
            start,
            empty: Vec::new(),
            fill,
            placement: Placement::default(),
            read: AtomicUsize::new(0),
        };
        let mut empty = vec![0.0; state.bands().len()];
        for (band, out) in empty.chunks_mut(1).enumerate() {
            state.evaluate(band, &one_empty_cell, 0, out, &mut Evaluator::default());
        }
        state.empty = empty;
        Ok(state)
    }

    pub(crate) fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    pub(crate) fn bands(&self) -> &[Band] {
        &self.statistics.bands
    }

    pub(crate) fn cells(&self) -> usize {
        self.shape.iter().product()
    }

    /// Writes a band's values for the cells from `first` on. Once `cancel` is raised, they may be unfinished.
    pub(crate) fn read(&self, band: usize, first: usize, out: &mut [f64], evaluator: &mut Evaluator, cancel: &Cancel) {
        self.read_unfilled(band, first, out, evaluator);
        if self.fill > 0 {
            self.close_holes(band, first, out, evaluator, cancel);
        }
    }

    pub(super) fn read_unfilled(&self, band: usize, first: usize, out: &mut [f64], evaluator: &mut Evaluator) {
        for (cells, window_planes, found) in self.runs(first, out.len()) {
            self.read_found(band, window_planes, found, &mut out[cells], evaluator);
        }
    }

    /// Like [`read_unfilled`](Self::read_unfilled), for the cells of one row from `place` on. They may be in the halo.
    pub(super) fn read_row(&self, band: usize, place: [isize; 3], mut out: &mut [f64], evaluator: &mut Evaluator) {
        let ends = self.windows[self.windows.len() - 1].window.0.clone().map(|cells| cells.end);
        let mut place: [isize; 3] = std::array::from_fn(|axis| place[axis] + self.start[axis] as isize);
        while !out.is_empty() {
            // A cell beyond all windows is in the margin of the nearest.
            let window_planes =
                self.planes_at(std::array::from_fn(|axis| (place[axis].max(0) as usize).min(ends[axis] - 1)));
            let end = window_planes.window.0[0].end;
            let length = if end == ends[0] { out.len() } else { out.len().min((end as isize - place[0]) as usize) };
            let (run, rest) = out.split_at_mut(length);
            self.read_found(band, window_planes, window_planes.find(place, length), run, evaluator);
            place[0] += length as isize;
            out = rest;
        }
    }

    fn read_found(
        &self,
        band: usize,
        window_planes: &WindowPlanes,
        found: Found<'_>,
        out: &mut [f64],
        evaluator: &mut Evaluator,
    ) {
        match found {
            Found::All(states) => self.evaluate(band, &window_planes.planes, states.start, out, evaluator),
            Found::Some { states, keys, first } => {
                let mut values = vec![0.0; keys.len()];
                self.evaluate(band, &window_planes.planes, states.start, &mut values, evaluator);
                out.fill(self.empty[band]);
                for (key, value) in keys.iter().zip(values) {
                    out[(key - first) as usize] = value;
                }
            }
        }
    }

    /// Which of the `count` cells from `first` on hold a used point or were written to, counted from `first`.
    pub(super) fn occupied(&self, first: usize, count: usize) -> Vec<usize> {
        let mut occupied = Vec::new();
        for (cells, window_planes, found) in self.runs(first, count) {
            match found {
                Found::Some { keys, first, .. } => {
                    occupied.extend(keys.iter().map(|key| cells.start + (key - first) as usize))
                }
                Found::All(states) => {
                    let length = states.len();
                    let (op, plane) = &window_planes.planes[self.statistics.presence];
                    let states = plane.cast::<u32>().chunks_exact(op.size() / 4).skip(states.start);
                    let nonzero = cells.zip(states).filter(|(_, words)| words.iter().any(|&word| word != 0));
                    occupied.extend(nonzero.map(|(cell, _)| cell));
                    self.have_read(length);
                }
            }
        }
        occupied
    }

    /// Whether these cells are known to have the values of empty cells, without looking at each.
    pub(crate) fn is_blank(&self, first: usize, count: usize) -> bool {
        self.fill == 0 && self.runs(first, count).all(|(_, _, found)| matches!(found, Found::Some { keys: [], .. }))
    }

    /// Writes a band's values for the states from `first` on.
    pub(super) fn evaluate(
        &self,
        band: usize,
        planes: &[(Op, HostBuffer)],
        first: usize,
        out: &mut [f64],
        evaluator: &mut Evaluator,
    ) {
        for (start, out) in (first..).step_by(BLOCK).zip(out.chunks_mut(BLOCK)) {
            let cells = Cells { planes, range: start..start + out.len(), measure: self.measure };
            evaluator.run(&self.bands()[band].term, &cells, out);
        }
        self.have_read(out.len());
    }

    pub(super) fn have_read(&self, cells: usize) {
        let bytes = cells * self.windows[0].planes.iter().map(|(op, _)| op.size()).sum::<usize>();
        if self.windows.len() > 1 && self.read.fetch_add(bytes, Relaxed) >= RESIDENT_BYTES {
            self.read.store(0, Relaxed);
            self.windows.iter().for_each(WindowPlanes::page_out);
        }
    }

    /// The planes of the window that has this cell.
    pub(super) fn planes_at(&self, place: [usize; 3]) -> &WindowPlanes {
        let not_after = |window_planes: &WindowPlanes| window_planes.window.start().iter().rev().le(place.iter().rev());
        &self.windows[self.windows.partition_point(not_after) - 1]
    }

    /// The `count` cells from `first` on, cut at the end of each row and window. Each run is counted from `first`.
    fn runs(&self, first: usize, count: usize) -> impl Iterator<Item = (Range<usize>, &WindowPlanes, Found<'_>)> {
        let [width, height, _] = self.shape;
        let mut done = 0;
        std::iter::from_fn(move || {
            if done >= count {
                return None;
            }
            let cell = first + done;
            let [x, y, z] = [cell % width, cell / width % height, cell / width / height];
            let place = [x + self.start[0], y + self.start[1], z + self.start[2]];
            let window_planes = self.planes_at(place);
            let length = (count - done).min(width - x).min(window_planes.window.0[0].end - place[0]);
            done += length;
            Some((done - length..done, window_planes, window_planes.find(place.map(|along| along as isize), length)))
        })
    }
}
