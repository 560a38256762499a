//! Chooses the shape of the windows, so that the job should finish first.
//!
//! A pass reads only the files that reach its window, so windows should be cut between files and not across them. And
//! smaller windows leave a GPU more memory to decode with. Each of a few shapes is priced by both.

use super::choice::{MOST_PASSES, PlanPass};
use super::{PassPlan, Storage, cost};
use crate::geometry::{Geometry, NO_CELL};
use crate::grid::TILE;
use crate::program::kernel::Program;
use crate::source::points::SourceStats;

/// The shares of the most cells that fit, which are tried for a window.
const SHARES: [f64; 6] = [1.0, 0.7, 0.5, 0.35, 0.25, 0.12];
/// Smaller ones are tried too where a GPU needs room for the window's samples, which take far more than its cells.
const SHARES_WITH_SAMPLES: [f64; 5] = [0.07, 0.04, 0.02, 0.01, 0.005];
/// With a margin of this many cells, a window of a few rows would be mostly margin.
const WIDE_MARGIN: usize = 100;
/// Where a cut crosses a file that has an index, about this share of it is read on both sides.
const REREAD_WITH_AN_INDEX: f64 = 0.1;

/// Which cells the inputs can reach, going by their headers.
pub(super) struct Reach {
    /// One for each input. If the inputs cannot be pruned, there is one for all of them.
    boxes: Vec<InputBox>,
    cells: f64,
    /// How many cells one point can write to.
    cells_a_point: f64,
    /// What the number of points is multiplied by, to allow for an estimate that falls short.
    allowance: f64,
}

struct InputBox {
    points: f64,
    /// The first and the last cell along each axis.
    cells: [[f64; 2]; 3],
    /// Along each axis, the share of its points that a cut between two windows makes both of them read.
    node_shares: [f64; 3],
    is_indexed: bool,
}

impl Reach {
    pub(super) fn new(geometry: &Geometry, program: &Program, stats: &SourceStats) -> Self {
        let mut whole = [[0.0; 2]; 3];
        let mut lattice = Vec::new();
        let mut cells_a_point = 1.0;
        for (at, axis) in geometry.axes().iter().enumerate() {
            let spread = program.spread(axis);
            let reach = program.reach(at).max(program.sample_reach(axis));
            let margin = program.margin(at, axis) as f64;
            whole[at] = [-margin, axis.cells() as f64 - 1.0 + margin];
            lattice.push((axis.edge(0), axis.cell(), (spread + reach) as f64));
            cells_a_point *= (2 * (spread + reach) + 1) as f64;
        }
        let mut boxes = Vec::new();
        for footprint in stats.footprints.iter() {
            let mut cells = whole;
            for ((cells, [low, high]), &(edge, cell, beyond)) in cells.iter_mut().zip(&footprint.ranges).zip(&lattice) {
                let reached = [((low - edge) / cell).floor() - beyond, ((high - edge) / cell).floor() + beyond];
                *cells = reached.map(|along| along.clamp(cells[0], cells[1]));
            }
            let node_shares = [0, 1, 2].map(|axis| footprint.node_shares.get(axis).copied().unwrap_or(1.0));
            boxes.push(InputBox {
                points: footprint.points as f64,
                cells,
                node_shares,
                is_indexed: footprint.is_indexed,
            });
        }
        let cells = volume(whole);
        if boxes.is_empty() {
            let points = stats.size.about().map_or(cells, |points| points as f64);
            boxes.push(InputBox { points, cells: whole, node_shares: [1.0; 3], is_indexed: false });
        }
        Self { boxes, cells, cells_a_point, allowance: if stats.size.exactly().is_some() { 1.0 } else { 1.5 } }
    }

    /// The most cells that can be occupied. An estimate that falls short only costs passes.
    pub(super) fn most_occupied(&self) -> f64 {
        self.occupied(self.cells_a_point)
    }

    /// The most cells that can have a point in them.
    pub(super) fn with_points(&self) -> f64 {
        self.occupied(1.0)
    }

    fn occupied(&self, cells_a_point: f64) -> f64 {
        let of_input = |input: &InputBox| (input.points * self.allowance * cells_a_point).min(volume(input.cells));
        self.boxes.iter().map(of_input).sum::<f64>().min(self.cells)
    }

    /// How many points all the passes would read.
    fn points_read(&self, storage: &Storage) -> f64 {
        let offsets = [0, 1, 2].map(|axis| storage.shortening(axis) as f64);
        let read = |input: &InputBox| {
            let windows_along = |axis: usize| {
                let window = |cell: f64| {
                    let within = cell.clamp(0.0, storage.shape[axis] as f64 - 1.0);
                    ((within + offsets[axis]) / storage.size[axis] as f64).floor()
                };
                let cuts = window(input.cells[axis][1]) - window(input.cells[axis][0]);
                1.0 + cuts * input.node_shares[axis]
            };
            let windows: f64 = (0..3).map(windows_along).product();
            input.points * (1.0 + (windows - 1.0) * if input.is_indexed { REREAD_WITH_AN_INDEX } else { 1.0 })
        };
        self.boxes.iter().map(read).sum()
    }
}

fn volume(cells: [[f64; 2]; 3]) -> f64 {
    cells.iter().map(|[first, last]| last - first + 1.0).product()
}

pub(super) struct WindowSearch<'a> {
    pub whole: &'a Storage,
    pub reach: Reach,
    pub cell_bytes: f64,
    pub has_samples: bool,
    pub plan_pass: &'a PlanPass<'a>,
}

impl WindowSearch<'_> {
    /// The plan of the largest window's pass, if it fits.
    pub(super) fn plan(&self, storage: &Storage) -> Option<PassPlan> {
        let extent = storage.largest();
        (extent.cells() < NO_CELL as usize).then(|| (self.plan_pass)(&extent).ok()).flatten()
    }

    /// The surest windows of `most` cells must fit.
    pub(super) fn best_dense(&self, most: usize) -> Storage {
        let surest = self.whole.in_surest_windows(most);
        if surest.passes() == 1 && !self.is_cramped(&surest) {
            return surest;
        }
        let shares = SHARES.iter().chain(SHARES_WITH_SAMPLES.iter().filter(|_| self.has_samples));
        let budgets = shares.map(|share| ((most as f64 * share) as usize).max(1));
        self.quickest(surest, budgets.flat_map(|cells| self.whole.in_windows_of(cells)))
    }

    /// One window with `most` slots must fit.
    pub(super) fn best_sparse(&self, most: usize, least: usize) -> Storage {
        let surest = Storage { slots: Some(most), ..self.whole.clone() };
        if surest.is_one_pass() && !self.is_cramped(&surest) {
            return surest;
        }
        let with_slots = |slots: usize| {
            let whole = Storage { slots: Some(slots), ..self.whole.clone() };
            let strips = (self.whole.occupied.floor() / slots as f64).ceil() as usize;
            [whole.in_strips(1, strips), whole.in_strips(0, strips), whole].into_iter().rev()
        };
        self.quickest(
            surest,
            SHARES.map(|share| ((most as f64 * share) as usize).max(least)).into_iter().flat_map(with_slots),
        )
    }

    /// Whether the planes leave so little memory that smaller ones would be read into much more quickly.
    fn is_cramped(&self, storage: &Storage) -> bool {
        let roomy = self.plan(&self.whole.in_consecutive_windows(1));
        roomy.zip(self.plan(storage)).is_some_and(|(roomy, own)| own.nanoseconds > 1.25 * roomy.nanoseconds)
    }

    /// The earliest wins a tie.
    fn quickest(&self, surest: Storage, others: impl Iterator<Item = Storage>) -> Storage {
        let mut best = (self.nanoseconds(&surest).unwrap_or(f64::INFINITY), surest);
        for other in others.filter(|other| other.passes() as f64 <= MOST_PASSES) {
            if let Some(time) = self.nanoseconds(&other).filter(|&time| time < 0.99 * best.0) {
                best = (time, other);
            }
        }
        best.1
    }

    /// About how long the job would take. `None` if it does not fit.
    fn nanoseconds(&self, storage: &Storage) -> Option<f64> {
        let plan = self.plan(storage)?;
        let windows = storage.passes() as f64;
        // A sparse window with too many occupied cells is folded in parts, each of which may read all that it does.
        let parts = storage.slots.map_or(1.0, |slots| (self.whole.occupied.floor() / slots as f64 / windows).ceil());
        let reading = parts * self.reach.points_read(storage) * plan.nanoseconds;
        let starting = parts * windows * cost::starting_a_pass(&plan);
        let stored_cells = if storage.slots.is_some() { self.whole.occupied } else { self.reach.cells };
        let waits = parts * windows > 1.0 && !storage.gives_tiles();
        Some(reading + starting + if waits { stored_cells * self.cell_bytes * cost::PUTTING_AWAY_A_BYTE } else { 0.0 })
    }
}

impl Storage {
    /// Windows of at most this many cells, in a shape whose margins take little.
    pub(super) fn in_surest_windows(&self, cells: usize) -> Self {
        let [width, height, layers] = self.shape;
        if layers > 1 || self.axes.get(1).is_none_or(|range| range.margin < WIDE_MARGIN) {
            return self.in_consecutive_windows(cells);
        }
        let across = cells.isqrt().max(cells / height).clamp(1, width);
        Self { size: [evened(width, across), evened(height, (cells / across).max(1)), 1], ..self.clone() }
    }

    /// Equal windows of at most this many cells: whole layers, whole rows of one layer, or parts of one row.
    fn in_consecutive_windows(&self, cells: usize) -> Self {
        let mut left = cells;
        let size = self.shape.map(|along| {
            let most = left.clamp(1, along);
            left /= along;
            evened(along, most)
        });
        Self { size, ..self.clone() }
    }

    fn in_strips(&self, axis: usize, strips: usize) -> Self {
        let mut size = self.shape;
        size[axis] = size[axis].div_ceil(strips);
        Self { size, ..self.clone() }
    }

    /// Several ways to cut the grid into windows of at most this many cells. All but the last have every layer.
    fn in_windows_of(&self, cells: usize) -> Vec<Self> {
        let [width, height, layers] = self.shape;
        let columns = cells / layers;
        let mut sizes = Vec::new();
        let whole_tiles = columns / width / TILE * TILE;
        if (1..height).contains(&whole_tiles) {
            sizes.push([width, evened(height, whole_tiles).next_multiple_of(TILE)]);
        }
        for across in (0..12).map(|halvings| width.div_ceil(1 << halvings)).filter(|&across| across <= columns) {
            sizes.push([across, evened(height, columns / across)]);
        }
        if height <= columns {
            sizes.push([evened(width, columns / height), height]);
        }
        sizes.dedup();
        let boxes = sizes.into_iter().map(|[across, down]| Self { size: [across, down, layers], ..self.clone() });
        boxes.chain([self.in_consecutive_windows(cells)]).collect()
    }
}

/// The length of the fewest equal pieces that are no longer than `most`.
fn evened(length: usize, most: usize) -> usize {
    length.div_ceil(length.div_ceil(most))
}
