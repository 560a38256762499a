//! How a grid is stored: whole, a window at a time, or only where it has points.

use std::fmt;

use super::Shortfall;
use crate::geometry::{AxisRange, Geometry, NO_CELL, SparseCellIndex, Window, padded};
use crate::program::kernel::Program;
use crate::source::points::SourceStats;
use crate::util::error::{Error, ErrorKind, Result};
use crate::util::human;

/// Planes this small are kept whole, however few the points.
const SMALL: f64 = (64 << 20) as f64;
/// Each pass reads the whole input, so a plan with more is a mistake.
const MOST_PASSES: f64 = 4096.0;
const FEWEST_SLOTS: usize = 1024;
/// An axis's edges are tabulated, so this bounds that table.
const LONGEST_AXIS: usize = 1 << 28;
const MOST_NEIGHBOURS: usize = 1 << 16;

/// The cells of one pass.
#[derive(Clone, Debug, Default)]
pub(crate) struct Extent {
    /// A pass that has no cells, such as a bounds pass or a map, has none.
    pub axes: Vec<AxisRange>,
    /// How many cells have room, if only the occupied ones are stored.
    pub slots: Option<usize>,
}

impl Extent {
    /// The states in each plane.
    pub(crate) fn cells(&self) -> usize {
        self.slots.unwrap_or_else(|| self.axes.iter().map(AxisRange::len).reduce(usize::saturating_mul).unwrap_or(0))
    }

    /// How many cells a radius makes each point visit.
    pub(crate) fn neighbours(&self) -> usize {
        self.axes.iter().map(|range| 2 * range.spread + 1).fold(1, usize::saturating_mul)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Storage {
    shape: [usize; 3],
    /// The shape of a window.
    size: [usize; 3],
    /// Each axis's range, but for its cells, which depend on the window.
    axes: Vec<AxisRange>,
    pub slots: Option<usize>,
}

impl Storage {
    /// The way with the fewest passes for which `fit` finds a plan.
    pub(crate) fn choose(
        geometry: &Geometry,
        program: &Program,
        stats: &SourceStats,
        fit: &dyn Fn(&Extent) -> std::result::Result<(), Shortfall>,
    ) -> Result<Self> {
        let range = |(at, axis)| {
            let (spread, _) = program.spread_and_reach(axis);
            AxisRange { cells: 0..0, margin: program.margin(at, axis), spread, centres: program.uses_centres() }
        };
        let shape = padded(&geometry.shape(), 1);
        let whole =
            Self { shape, size: shape, axes: geometry.axes().iter().enumerate().map(range).collect(), slots: None };
        if whole.largest().neighbours() > MOST_NEIGHBOURS {
            return Err(Error::usage(format!(
                "the radius would count each point in over {} cells",
                human::count(MOST_NEIGHBOURS as u64)
            ))
            .help("use a smaller radius or a larger cell"));
        }
        let cells = geometry.cells();
        let cell_bytes = program.cell_bytes() as f64;
        if shape.iter().any(|&cells| cells > LONGEST_AXIS) || cells >= i64::MAX as f64 {
            let limit = format!("an axis can have {} and a grid 2⁶³", human::count(LONGEST_AXIS as u64));
            return Err(too_large(geometry, cell_bytes, &limit, 1e9));
        }
        let fits = |storage: &Self| storage.largest().cells() < NO_CELL as usize && fit(&storage.largest()).is_ok();
        // No more cells can be occupied than there are points. An estimate that falls short only costs passes.
        let points =
            stats.size.about().map(|points| points as f64 * if stats.size.exactly().is_some() { 1.0 } else { 1.5 });
        let occupied = points.unwrap_or(cells).min(cells).max(FEWEST_SLOTS as f64);
        let can_be_sparse = !stats.once && whole.axes.iter().all(|range| range.margin == 0);
        let mostly_empty = 2.0 * occupied * (cell_bytes + SparseCellIndex::BYTES_A_SLOT as f64) < cells * cell_bytes;
        if !(can_be_sparse && mostly_empty && cells * cell_bytes > SMALL) && fits(&whole) {
            return Ok(whole);
        }

        let dense = |cells| whole.in_windows_of(cells);
        let sparse = |slots| Self { slots: Some(slots), ..whole.clone() };
        let least_dense = ((cells / MOST_PASSES).ceil() as usize).max(1);
        let by_windows = most(least_dense, cells as usize, |cells| fits(&dense(cells))).map(dense);
        let least_sparse = FEWEST_SLOTS.max((occupied / MOST_PASSES) as usize);
        let by_slots = most(least_sparse, occupied as usize, |slots| can_be_sparse && fits(&sparse(slots))).map(sparse);
        // On a tie the sparse one wins, since its count of passes is the worst that can happen.
        let passes = |storage: &Self| {
            storage.slots.map_or(storage.passes() as f64, |slots| (occupied.floor() / slots as f64).ceil())
        };
        by_slots.into_iter().chain(by_windows).min_by(|a, b| passes(a).total_cmp(&passes(b))).ok_or_else(|| {
            let smallest =
                [Some(dense(least_dense)), can_be_sparse.then(|| sparse(least_sparse))].into_iter().flatten();
            match smallest.filter_map(|storage| fit(&storage.largest()).err()).min_by_key(|shortfall| shortfall.needed)
            {
                Some(shortfall) if cells * cell_bytes <= SMALL => shortfall.into(),
                Some(Shortfall { budget, needed }) => {
                    let limit =
                        format!("even in passes it takes {} bytes, and {}", human::count(needed), budget.describe());
                    too_large(geometry, cell_bytes, &limit, 0.75 * budget.bytes() as f64 / cell_bytes)
                }
                None => too_large(geometry, cell_bytes, "that would take thousands of passes", 1e9),
            }
        })
    }

    /// The windows that a run begins with. A sparse one is halved if it has too many occupied cells.
    pub(crate) fn windows(&self) -> Vec<Window> {
        Window::tiling(self.shape, self.size)
    }

    pub(crate) fn passes(&self) -> usize {
        self.shape.iter().zip(self.size).map(|(cells, size)| cells.div_ceil(size)).product()
    }

    pub(crate) fn extent(&self, window: &Window) -> Extent {
        let axes = self.axes.iter().zip(&window.0).map(|(range, cells)| AxisRange { cells: cells.clone(), ..*range });
        Extent { axes: axes.collect(), slots: self.slots }
    }

    pub(crate) fn largest(&self) -> Extent {
        self.extent(&Window::whole(&self.size))
    }

    /// Equal windows of at most this many cells.
    fn in_windows_of(&self, cells: usize) -> Self {
        let mut left = cells;
        let size = self.shape.map(|along| {
            let most = left.clamp(1, along);
            left /= along;
            along.div_ceil(along.div_ceil(most))
        });
        Self { size, ..self.clone() }
    }
}

/// The greatest number in the range that `fits`. Short of the top, it leaves a tenth of the room for threads' buffers.
fn most(least: usize, greatest: usize, fits: impl Fn(usize) -> bool) -> Option<usize> {
    if fits(greatest) {
        return Some(greatest);
    }
    let mut good = Some(least).filter(|&least| fits(least))?;
    let mut bad = greatest;
    while bad - good > 1 {
        let middle = good.midpoint(bad);
        *if fits(middle) { &mut good } else { &mut bad } = middle;
    }
    Some(least.max(good - good / 10))
}

/// `wanted` is a number of cells that would do.
fn too_large(geometry: &Geometry, cell_bytes: f64, limit: &str, wanted: f64) -> Error {
    let bytes = human::bytes((geometry.cells() * cell_bytes) as u128);
    let error = Error::new(ErrorKind::Memory, "the grid is too large for memory")
        .because(format!("{} cells need {bytes}; {limit}", geometry.describe_shape()));
    geometry.with_remedy(error, wanted, "")
}

impl fmt::Display for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size: Vec<_> = self.size[..self.axes.len()].iter().map(|&cells| human::count(cells as u64)).collect();
        match (self.slots, self.passes()) {
            (Some(slots), _) => write!(f, "only the occupied cells, up to {} in a pass", human::count(slots as u64)),
            (None, 1) => f.write_str("every cell, at once"),
            (None, _) => {
                write!(f, "{} cells in each pass; finished ones may wait in temporary files", size.join(" × "))
            }
        }
    }
}
