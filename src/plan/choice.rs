//! Chooses between dense and sparse storage, and finds the most cells that one pass can hold.

use super::windows::{Reach, WindowSearch};
use super::{Extent, Finish, PassPlan, Shortfall, Storage};
use crate::geometry::{Geometry, SparseCellIndex, padded};
use crate::program::kernel::Program;
use crate::source::points::SourceStats;
use crate::util::error::{Error, ErrorKind, Result};
use crate::util::human;

/// Planes this small are kept whole, however few the points.
pub(super) const SMALL: f64 = (64 << 20) as f64;
/// A result stays on a GPU only if it has every cell. Planes this small are kept whole for that.
const SMALL_IF_RESIDENT: f64 = (4u64 << 30) as f64;
/// A pass may read the whole input, so a plan with more is a mistake.
pub(super) const MOST_PASSES: f64 = 4096.0;
const FEWEST_SLOTS: usize = 1024;
/// A GPU's table has room for half as many again, and numbers its slots in 32 bits.
const MOST_SLOTS: usize = 1 << 31;
/// An axis's edges are tabulated, so this bounds that table.
const LONGEST_AXIS: usize = 1 << 28;
const MOST_NEIGHBOURS: usize = 1 << 16;

/// Plans one pass on the job's device.
pub(crate) type PlanPass<'a> = dyn Fn(&Extent) -> std::result::Result<PassPlan, Shortfall> + 'a;

impl Storage {
    /// The way that should finish first, among those for which `plan_pass` finds a plan.
    pub(crate) fn choose(
        geometry: &Geometry,
        program: &Program,
        stats: &SourceStats,
        finish: &Finish,
        plan_pass: &PlanPass<'_>,
    ) -> Result<Self> {
        let mut whole = Self::whole(geometry, program, finish)?;
        let cells = geometry.cells();
        let cell_bytes = program.cell_bytes() as f64;
        let reach = Reach::new(geometry, program, stats);
        let fewest_slots = whole.axes.iter().map(|range| 2 * range.margin + 1).fold(2, usize::saturating_mul);
        let fewest_slots = fewest_slots.max(FEWEST_SLOTS);
        let occupied = reach.most_occupied().max(fewest_slots as f64);
        whole.occupied = occupied;
        // Sparse storage is slower, so it must halve the memory. Neighbouring points mostly reach the same cells, so
        // with a radius it need only be no larger at worst.
        let weighed_cells = occupied.max(2.0 * reach.with_points());
        let search = WindowSearch { whole: &whole, reach, cell_bytes, has_samples: program.interpolates(), plan_pass };
        let fits = |storage: &Self| search.plan(storage).is_some();

        let is_resident = matches!(finish, Finish::Resident { code: Some(_) });
        if is_resident && cells * cell_bytes <= SMALL_IF_RESIDENT && fits(&whole) {
            return Ok(whole.clone());
        }
        let can_be_sparse = !stats.once && !program.needs_every_cell();
        let mostly_empty = weighed_cells * (cell_bytes + SparseCellIndex::BYTES_A_SLOT as f64) < cells * cell_bytes;
        if !(can_be_sparse && mostly_empty && cells * cell_bytes > SMALL) && fits(&whole) {
            return Ok(if stats.once { whole.clone() } else { search.best_dense(cells as usize) });
        }

        let dense = |cells| whole.in_surest_windows(cells);
        let sparse = |slots| Self { slots: Some(slots), ..whole.clone() };
        let least_dense = ((cells / MOST_PASSES).ceil() as usize).max(1);
        let most_dense = most(least_dense, cells as usize, |cells| fits(&dense(cells)));
        let least_sparse = fewest_slots.max((occupied / MOST_PASSES) as usize);
        let sparse_fits = |slots| can_be_sparse && slots <= MOST_SLOTS && fits(&sparse(slots));
        let most_sparse = most(least_sparse, occupied as usize, sparse_fits);
        // On a tie the sparse one wins, since its count of passes is the worst that can happen.
        let is_as_quick = |slots, cells| (occupied.floor() / slots as f64).ceil() <= dense(cells).passes() as f64;
        match (most_sparse, most_dense) {
            (Some(slots), Some(cells)) if is_as_quick(slots, cells) => {
                return Ok(search.best_sparse(slots, least_sparse));
            }
            (_, Some(cells)) => return Ok(search.best_dense(cells)),
            (Some(slots), None) => return Ok(search.best_sparse(slots, least_sparse)),
            (None, None) => {}
        }

        let smallest = [Some(dense(least_dense)), can_be_sparse.then(|| sparse(least_sparse))].into_iter().flatten();
        let shortfalls = smallest.filter_map(|storage| plan_pass(&storage.largest()).err());
        Err(match shortfalls.min_by_key(|shortfall| shortfall.needed) {
            Some(shortfall) if cells * cell_bytes <= SMALL => shortfall.into(),
            Some(Shortfall { budget, needed }) => {
                let limit =
                    format!("even in passes it takes {} bytes, and {}", human::count(needed), budget.describe());
                too_large(geometry, cell_bytes, &limit, 0.75 * budget.bytes() as f64 / cell_bytes)
            }
            None => too_large(geometry, cell_bytes, "that would take thousands of passes", 1e9),
        })
    }

    /// Every cell at once. It fails if no storage could hold the grid.
    fn whole(geometry: &Geometry, program: &Program, finish: &Finish) -> Result<Self> {
        program.expect_sound_distances(geometry)?;
        let shape = padded(&geometry.shape(), 1);
        let axes = geometry.axes().iter().enumerate().map(|(at, axis)| program.axis_range(at, axis)).collect();
        let strip_margin =
            if let Finish::Tiles { fill, .. } = finish { fill.saturating_sub(program.fill_margin) } else { 0 };
        let whole = Self {
            shape,
            size: shape,
            axes,
            slots: None,
            occupied: geometry.cells(),
            finish: finish.clone(),
            strip_margin,
        };
        if whole.largest().neighbours() > MOST_NEIGHBOURS {
            let most = human::count(MOST_NEIGHBOURS as u64);
            return Err(Error::usage(format!("the radius would count each point in over {most} cells"))
                .help("use a smaller radius or a larger cell"));
        }
        let with_margins: f64 = whole.largest().axes.iter().map(|range| range.len() as f64).product();
        if shape.iter().any(|&cells| cells > LONGEST_AXIS) || with_margins >= i64::MAX as f64 {
            let limit = format!("an axis can have {} and a grid 2⁶³", human::count(LONGEST_AXIS as u64));
            return Err(too_large(geometry, program.cell_bytes() as f64, &limit, 1e9));
        }
        Ok(whole)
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
