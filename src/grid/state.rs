//! Holds a job's folded planes, and reads band values from the part of them that is the grid.
//!
//! The planes come in one or more windows, which are sorted by their low corners, `z` first. Sparse windows are
//! consecutive runs of cells, and have margins only if there is just one. Bands are computed from them on each read.

use std::any::Any;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{OnceLock, Weak};

use super::fill::FillWeights;
use super::stencils::Stage;
use super::stored::{DevicePlanes, StoredWindows};
use super::window_planes::{Found, WindowPlanes};
use super::{Mask, Placement};
use crate::geometry::{Geometry, number_of, padded, place_of};
use crate::program::expr::{BLOCK, Evaluator, Term};
use crate::program::kernel::Op;
use crate::program::statistics::{Band, Cells, Reading, Statistics};
use crate::util::cancel::Cancel;
use crate::util::error::Result;
use crate::util::host::{HostBuffer, HostSpares};

/// Spooled planes are paged out after about this many bytes of them have been read.
pub(super) const RESIDENT_BYTES: usize = 4 << 20;

/// A rectangle of cells in one layer.
#[derive(Clone, Copy)]
pub(super) struct Block {
    /// Its low corner in the grid, or in the halo.
    pub corner: [isize; 3],
    pub width: usize,
}

/// A job's planes, wherever they are once its passes are over.
pub(crate) enum Folded {
    OnHost(Vec<WindowPlanes>),
    OnDevice(Box<dyn DevicePlanes>),
}

/// Cells are numbered along `x` first. The planes may hold more than the grid; cropping copies nothing.
pub(crate) struct State {
    /// The planes of each window, in order.
    pub(super) windows: StoredWindows,
    pub(crate) statistics: Statistics,
    geometry: Geometry,
    /// The size of a cell along each axis, and its area.
    pub(super) cell: Vec<f64>,
    measure: f64,
    /// How each band is read.
    pub(super) stages: Vec<Stage>,
    one_empty_cell: Vec<(Op, HostBuffer)>,
    /// The grid's shape, and where the grid starts among the cells that the windows cover.
    pub(super) shape: [usize; 3],
    pub(super) start: [usize; 3],
    /// Each band's value in a cell that was given nothing.
    pub(crate) empty: Vec<f64>,
    /// Holes are closed from this many cells around.
    pub(crate) fill: usize,
    /// `None` unless the grid is a clipped map.
    pub(super) mask: Option<Mask>,
    /// How many cells from an occupied one that, and the bands' stencils, can change a value.
    pub(super) reach: usize,
    pub(crate) placement: Placement,
    pub(super) fill_weights: OnceLock<FillWeights>,
    /// For a sparse grid with holes to fill, the first cell of each page of its list.
    pub(super) page_starts: OnceLock<Vec<usize>>,
    /// How many cells may be read between two pagings out. `None` if nothing is spooled.
    resident_cells: Option<usize>,
    read: AtomicUsize,
    /// Where bands' arrays come from and go back to, while a session keeps the job.
    pub(super) spares: Weak<HostSpares>,
}

impl State {
    pub(crate) fn new(
        windows: Vec<WindowPlanes>,
        statistics: Statistics,
        geometry: Geometry,
        start: &[usize],
        fill: usize,
    ) -> Result<Self> {
        Self::with_spares(Folded::OnHost(windows), statistics, geometry, start, fill, Weak::new())
    }

    pub(crate) fn with_spares(
        folded: Folded,
        statistics: Statistics,
        geometry: Geometry,
        start: &[usize],
        fill: usize,
        spares: Weak<HostSpares>,
    ) -> Result<Self> {
        let (ops, is_spooled, windows) = match folded {
            Folded::OnHost(windows) => {
                let ops = windows[0].planes.iter().map(|&(op, _)| op).collect();
                (ops, windows.iter().any(WindowPlanes::is_spooled), StoredWindows::on_host(windows))
            }
            Folded::OnDevice(planes) => (planes.ops(), false, StoredWindows::on_device(planes)),
        };
        let shape = padded(&geometry.shape(), 1);
        let start = padded(start, 0);
        let measure = geometry.measure();
        let one_empty_cell = ops.into_iter().map(|op| Ok((op, HostBuffer::zeroed_from(op.size(), &spares, 1)?)));
        let one_empty_cell = one_empty_cell.collect::<Result<Vec<_>>>()?;
        let cell_bytes: usize = one_empty_cell.iter().map(|(op, _)| op.size()).sum();
        let resident_cells = is_spooled.then(|| RESIDENT_BYTES / cell_bytes);
        let terms = || statistics.bands.iter().map(|band| &band.term);
        let mut state = Self {
            mask: Mask::new(&statistics, &geometry),
            windows,
            stages: terms().map(|term| Stage::new(term, &geometry)).collect(),
            reach: fill + terms().map(Term::stencil_reach).max().unwrap_or(0),
            cell: geometry.cell(),
            one_empty_cell,
            statistics,
            geometry,
            measure,
            shape,
            start,
            empty: Vec::new(),
            fill,
            placement: Placement::default(),
            fill_weights: OnceLock::new(),
            page_starts: OnceLock::new(),
            resident_cells,
            read: AtomicUsize::new(0),
            spares,
        };
        let mut evaluator = Evaluator::default();
        state.empty = state.bands().iter().map(|band| state.value_of_nothing(&band.term, &mut evaluator)).collect();
        Ok(state)
    }

    /// Makes the grid a part of what it was, which begins at `start` in that. No points may lie beyond the part.
    pub(crate) fn crop(&mut self, geometry: Geometry, start: &[usize]) {
        self.start.iter_mut().zip(start).for_each(|(own, start)| *own += start);
        self.shape = padded(&geometry.shape(), 1);
        self.mask = Mask::new(&self.statistics, &geometry);
        self.geometry = geometry;
    }

    /// The planes, for a caller that has only borrowed them as a grid.
    pub(crate) fn into_windows(self) -> Vec<WindowPlanes> {
        self.windows.into_vec()
    }

    /// Brings the planes to the host, if they are on a GPU. It comes before any read of a grid that may be resident.
    pub(crate) fn fetch(&self) -> Result<()> {
        self.windows.fetch().map(drop)
    }

    /// The planes that have stayed on a GPU, for the back end that made them.
    pub(crate) fn on_device(&self) -> Option<&dyn Any> {
        self.windows.on_device.as_deref().map(|planes| planes as &dyn Any)
    }

    pub(crate) fn shape(&self) -> [usize; 3] {
        self.shape
    }

    pub(crate) fn start(&self) -> [usize; 3] {
        self.start
    }

    /// The area of a cell.
    pub(crate) fn measure(&self) -> f64 {
        self.measure
    }

    /// How many cells past each end of an axis holes may be filled from.
    pub(crate) fn fill_halo(&self) -> [usize; 3] {
        self.placement.fill_halo()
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
    pub(crate) fn read(
        &self,
        band: usize,
        mut first: usize,
        mut out: &mut [f64],
        evaluator: &mut Evaluator,
        cancel: &Cancel,
    ) {
        let [width, height, _] = self.shape;
        while !out.is_empty() {
            let corner @ [x, y, _] = place_of(first as u64, self.shape);
            // Whole rows are read together, since their holes are filled from much the same cells.
            let rows = if x == 0 { (out.len() / width).clamp(1, height - y) } else { 1 };
            let block = Block { corner: corner.map(|along| along as isize), width: out.len().min(width - x) };
            let (values, rest) = out.split_at_mut(rows * block.width);
            self.read_block(band, block, values, evaluator, cancel);
            self.close_holes(band, block, values, evaluator, cancel);
            self.mask_block(block, values);
            first += values.len();
            out = rest;
        }
    }

    /// Writes a band's values for as many rows of a block as `out` has room for, the lowest first. `--fill` is not applied.
    pub(super) fn read_block(
        &self,
        band: usize,
        block: Block,
        out: &mut [f64],
        evaluator: &mut Evaluator,
        cancel: &Cancel,
    ) {
        self.read_stage(&self.stages[band], block, out, evaluator, cancel);
    }

    /// The same, for a term that has no stencils. It is NaN beyond the halo.
    pub(super) fn read_term(&self, term: &Term<Reading>, block: Block, out: &mut [f64], evaluator: &mut Evaluator) {
        let [x, y, z] = block.corner;
        if let Some(zones) = self.zones() {
            return self.read_zones(zones, term, x, out, evaluator);
        }
        let columns = self.within_halo(0, x..x + block.width as isize);
        for (y, out) in (y..).zip(out.chunks_mut(block.width)) {
            let length = if self.within_halo(1, y..y + 1).is_empty() { 0 } else { columns.len() };
            if length < out.len() {
                out.fill(f64::NAN);
            }
            for (cells, window_planes, found) in self.runs([columns.start, y, z], length) {
                let out = &mut out[(columns.start - x) as usize..][cells];
                self.read_found(term, window_planes, found, out, evaluator);
            }
        }
    }

    /// Those of some cells along an axis that are in the grid, or in the halo that can be read.
    pub(super) fn within_halo(&self, axis: usize, cells: Range<isize>) -> Range<isize> {
        let halo = self.placement.fill_halo()[axis] as isize;
        cells.start.max(-halo)..cells.end.min(self.shape[axis] as isize + halo)
    }

    fn read_found(
        &self,
        term: &Term<Reading>,
        window_planes: &WindowPlanes,
        found: Found<'_>,
        out: &mut [f64],
        evaluator: &mut Evaluator,
    ) {
        match found {
            Found::All(states) => self.evaluate(term, &window_planes.planes, states.start, out, evaluator),
            Found::Some { states, keys, first } => {
                let mut values = vec![0.0; keys.len()];
                self.evaluate(term, &window_planes.planes, states.start, &mut values, evaluator);
                out.fill(self.value_of_nothing(term, evaluator));
                for (key, value) in keys.iter().zip(values) {
                    out[(key - first) as usize] = value;
                }
            }
        }
    }

    /// A term's value among cells that were given nothing.
    fn value_of_nothing(&self, term: &Term<Reading>, evaluator: &mut Evaluator) -> f64 {
        let mut value = [0.0];
        evaluator.run(term, &Cells { planes: &self.one_empty_cell, range: 0..1, measure: self.measure }, &mut value);
        value[0]
    }

    /// Which of the `count` cells of a row from `place` on hold a used point or were written to, counted from `place`.
    pub(super) fn occupied(&self, place: [isize; 3], count: usize) -> Vec<usize> {
        let mut occupied = Vec::new();
        for (cells, window_planes, found) in self.runs(place, count) {
            match found {
                Found::Some { keys, first, .. } => {
                    occupied.extend(keys.iter().map(|key| cells.start + (key - first) as usize));
                }
                Found::All(states) => {
                    let slots = window_planes.occupied(self.statistics.presence, states.clone());
                    occupied.extend(slots.map(|slot| cells.start + slot - states.start));
                    self.have_read(states.len());
                }
            }
        }
        occupied
    }

    /// Writes a term's values for the states from `first` on.
    pub(super) fn evaluate(
        &self,
        term: &Term<Reading>,
        planes: &[(Op, HostBuffer)],
        first: usize,
        out: &mut [f64],
        evaluator: &mut Evaluator,
    ) {
        for (start, out) in (first..).step_by(BLOCK).zip(out.chunks_mut(BLOCK)) {
            let cells = Cells { planes, range: start..start + out.len(), measure: self.measure };
            evaluator.run(term, &cells, out);
        }
        self.have_read(out.len());
    }

    pub(super) fn have_read(&self, cells: usize) {
        if self.resident_cells.is_some_and(|most| self.read.fetch_add(cells, Relaxed) >= most) {
            self.read.store(0, Relaxed);
            self.windows.iter().for_each(WindowPlanes::page_out);
        }
    }

    /// The planes of the window that has this cell. A cell beyond all windows is in the margin of the nearest.
    pub(super) fn planes_at(&self, place: [usize; 3]) -> &WindowPlanes {
        let mut windows = &self.windows[..];
        for axis in (0..3).rev() {
            let start = |planes: &WindowPlanes| planes.window.0[axis].start;
            windows = &windows[..windows.partition_point(|planes| start(planes) <= place[axis]).max(1)];
            let nearest = start(&windows[windows.len() - 1]);
            windows = &windows[windows.partition_point(|planes| start(planes) < nearest)..];
        }
        &windows[0]
    }

    /// The `count` cells of a row from `place` on, cut at the end of each window. Each run is counted from `place`.
    pub(super) fn runs(
        &self,
        place: [isize; 3],
        count: usize,
    ) -> impl Iterator<Item = (Range<usize>, &WindowPlanes, Found<'_>)> {
        let [x, y, z]: [isize; 3] = std::array::from_fn(|axis| place[axis] + self.start[axis] as isize);
        let last_end = self.windows[self.windows.len() - 1].window.0[0].end;
        let mut done = 0;
        std::iter::from_fn(move || {
            if done >= count {
                return None;
            }
            let place = [x + done as isize, y, z];
            let window_planes = self.planes_at(place.map(|along| along.max(0) as usize));
            let end = window_planes.window.0[0].end;
            let in_window = if end == last_end { usize::MAX } else { (end as isize - place[0]) as usize };
            let length = (count - done).min(in_window);
            done += length;
            Some((done - length..done, window_planes, window_planes.find(place, length)))
        })
    }

    /// Whether the planes hold only the occupied cells, so that listing those is quicker than reading every cell.
    pub(crate) fn is_sparse(&self) -> bool {
        self.windows[0].keys.is_some()
    }

    /// The shape of all the windows with their margins. Sparse cells are numbered in it.
    pub(super) fn frame(&self) -> [usize; 3] {
        let last = &self.windows[self.windows.len() - 1];
        std::array::from_fn(|axis| last.window.0[axis].end + 2 * last.margins[axis])
    }

    /// Where the grid's low corner is in the [`frame`](Self::frame).
    pub(super) fn corner_in_frame(&self) -> [usize; 3] {
        std::array::from_fn(|axis| self.start[axis] + self.windows[0].margins[axis])
    }

    /// The numbers in the [`frame`](Self::frame) of a sparse grid's occupied cells, from `first` on.
    pub(super) fn occupied_from(&self, first: u64) -> impl Iterator<Item = u64> {
        let frame = self.frame();
        let offset = move |planes: &WindowPlanes| number_of(planes.window.start(), frame);
        let window = self.windows.partition_point(|planes| offset(planes) <= first) - 1;
        self.windows[window..].iter().flat_map(move |planes| {
            let offset = offset(planes);
            let keys = planes.keys().unwrap_or_default();
            keys[keys.partition_point(|&key| offset + key < first)..].iter().map(move |key| offset + key)
        })
    }
}
