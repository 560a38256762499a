//! Takes the points of a block to their zones after the first, where polygons overlap. kernels/fold/fold.cu does the same.

use super::{BlockEvaluator, CellIndexes, Rows};
use crate::backend::PassSpec;
use crate::geometry::NO_CELL;
use crate::program::expr::{Term, is_true};
use crate::program::kernel::{Field, FurtherZones};
use crate::source::polygons::{PolygonIndex, Search};

/// One thread's working state.
pub(crate) struct ZoneWalker<'a> {
    zones: FurtherZones,
    index: PolygonIndex<'a>,
    /// The zones that the pass stores.
    window: std::ops::Range<usize>,
    evaluators: [BlockEvaluator; 2],
    /// The points that may have more zones: the row of each, and its search.
    searches: Vec<(usize, Search<'a>)>,
    /// The zones of the latest step.
    pub cells: Box<CellIndexes>,
}

impl<'a> ZoneWalker<'a> {
    /// `None` unless a point can be in several zones.
    pub(crate) fn new(spec: &'a PassSpec) -> Option<Self> {
        let zones = spec.program.further_zones?;
        Some(Self {
            zones,
            index: PolygonIndex::new(&spec.program.tables()[zones.search.table]),
            window: spec.window().0[0].clone(),
            evaluators: [BlockEvaluator::new(), BlockEvaluator::new()],
            searches: Vec::new(),
            cells: CellIndexes::boxed(),
        })
    }

    /// Starts on a block, with each point at its first zone.
    pub(crate) fn begin(&mut self, rows: &Rows<'_>) {
        self.searches.clear();
        let has_any: &[f64] = bytemuck::cast_slice(rows.stored(self.zones.has_any));
        if !has_any.iter().copied().any(is_true) {
            return;
        }
        let [first, second] = &mut self.evaluators;
        let xs = first.run(&Term::Leaf(Field::Value(self.zones.search.x)), rows);
        let ys = second.run(&Term::Leaf(Field::Value(self.zones.search.y)), rows);
        for row in (0..rows.len()).filter(|&row| is_true(has_any[row])) {
            let mut search = self.index.search(xs[row], ys[row]);
            search.next();
            self.searches.push((row, search));
        }
    }

    /// Moves each point to its next zone that the pass stores. Returns how many have one, or `None` if none has.
    pub(crate) fn step(&mut self) -> Option<usize> {
        let Self { searches, cells, window, .. } = self;
        if searches.is_empty() {
            return None;
        }
        cells.cells.0.fill(NO_CELL);
        searches.retain_mut(|(row, search)| {
            let zone = search.find(|zone| window.contains(zone));
            zone.inspect(|zone| cells.cells.0[*row] = (zone - window.start) as u32).is_some()
        });
        cells.places[0] = cells.cells;
        (!searches.is_empty()).then_some(searches.len())
    }
}
