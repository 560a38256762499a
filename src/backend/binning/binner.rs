//! Finds the cell of each point in a block, and accounts for the points that have none.

use super::{BlockArray, BlockEvaluator, Rows};
use crate::backend::PassSpec;
use crate::geometry::{AxisBinner, NO_CELL};
use crate::program::expr::{BLOCK, Term, is_true};
use crate::program::kernel::{Field, PassCounters, key64};
use crate::source::points::{Element, with_type};
use crate::util::error::Result;
use crate::util::host::vectorised;

/// Where the points of a block are folded.
pub(crate) struct CellIndexes {
    /// Each point's place in the planes, or [`NO_CELL`].
    pub cells: BlockArray<u32>,
    /// Each point's place along each axis. These are kept only where the pass needs them.
    pub places: [BlockArray<u32>; 3],
}

impl CellIndexes {
    pub(crate) fn boxed() -> Box<Self> {
        Box::new(Self { cells: BlockArray([0; BLOCK]), places: [BlockArray([0; BLOCK]); 3] })
    }

    /// Sets the cells from the places. In a sparse grid they then only tell which points have one.
    fn number(&mut self, binners: &[AxisBinner], sparse: bool) {
        self.cells.0.fill(0);
        for (binner, places) in binners.iter().zip(&self.places).rev() {
            descend(&mut self.cells.0, &places.0, binner.edges.cells(), sparse);
        }
    }
}

/// One thread's working state.
pub(crate) struct Binner {
    evaluator: BlockEvaluator,
    /// The cell of each point of the latest block.
    pub own_cells: Box<CellIndexes>,
    valid: Box<BlockArray<bool>>,
    keeps_places: bool,
    pub counters: PassCounters,
}

impl Binner {
    pub(crate) fn new(spec: &PassSpec) -> Self {
        let keeps_places = spec.sparse_index.is_some()
            || spec.program.uses_centres()
            || spec.binners.iter().any(|binner| binner.margin > 0);
        Self {
            evaluator: BlockEvaluator::new(),
            own_cells: CellIndexes::boxed(),
            valid: BlockArray::boxed(true),
            keeps_places,
            counters: PassCounters::default(),
        }
    }

    /// Fills [`own_cells`](Self::own_cells), and returns how many points have a cell.
    pub(crate) fn bin(&mut self, spec: &PassSpec, rows: &Rows<'_>) -> Result<usize> {
        let program = &spec.program;
        let points = rows.len();
        self.locate(spec, rows);
        let mut binned = count_binned(&self.own_cells.cells.0[..points]);
        let finite = self.check_axes(spec, rows, binned == points);
        let cells = &mut self.own_cells.cells.0[..points];
        let mut filtered = 0;
        if let Some(filter) = &program.filter {
            filtered = apply_filter(self.evaluator.run(filter, rows), &self.valid.0, cells);
            binned = count_binned(cells);
        }
        let mut used = binned;
        let places = &self.own_cells.places;
        if spec.binners.iter().any(|binner| binner.margin > 0) {
            let own = |(binner, places): (&AxisBinner, &BlockArray<u32>), at: usize| {
                (binner.margin..binner.edges.cells() - binner.margin).contains(&places.0[at])
            };
            used = (0..points)
                .filter(|&at| cells[at] != NO_CELL && spec.binners.iter().zip(places).all(|axis| own(axis, at)))
                .count();
        }
        if let Some(sparse_index) = &spec.sparse_index {
            let [width, height] =
                [0, 1].map(|axis| spec.binners.get(axis).map_or(1, |binner| u64::from(binner.edges.cells())));
            sparse_index.assign(cells, |at| {
                let [x, y, z] = [0, 1, 2].map(|axis| u64::from(places[axis].0[at]));
                ((z * height + y) * width + x, (y >> 6) << 32 | x >> 6)
            })?;
        }
        self.counters.invalid += (points - finite) as u64;
        self.counters.filtered += filtered as u64;
        self.counters.outside += (finite - filtered - used) as u64;
        Ok(binned)
    }

    /// Moves the binned points to one of the neighbours that a radius can take them to, keeping those that it does.
    /// Returns how many those are.
    pub(crate) fn spread(
        &mut self,
        spec: &PassSpec,
        in_radius: &Term<Field>,
        rows: &Rows<'_>,
        mut neighbour: usize,
        moved: &mut CellIndexes,
    ) -> usize {
        for ((binner, from), to) in spec.binners.iter().zip(&self.own_cells.places).zip(&mut moved.places) {
            let across = 2 * binner.spread as usize + 1;
            let by = ((neighbour % across) as u32).wrapping_sub(binner.spread);
            for ((to, from), &cell) in to.0.iter_mut().zip(&from.0).zip(&self.own_cells.cells.0) {
                *to = if cell == NO_CELL { NO_CELL } else { from.wrapping_add(by) };
            }
            neighbour /= across;
        }
        moved.number(&spec.binners, false);
        let keep = self.evaluator.run(in_radius, &rows.in_cells(moved, &spec.binners));
        apply_filter(keep, &self.valid.0, &mut moved.cells.0);
        count_binned(&moved.cells.0[..rows.len()])
    }

    fn locate(&mut self, spec: &PassSpec, rows: &Rows<'_>) {
        let CellIndexes { cells, places } = &mut *self.own_cells;
        cells.0.fill(if spec.binners.is_empty() { NO_CELL } else { 0 });
        for ((binner, &input), places) in spec.binners.iter().zip(&spec.program.axes).zip(places).rev() {
            if self.keeps_places {
                places.0.fill(0);
            }
            binner.locate(
                rows.stored(input),
                rows.decode(input),
                if self.keeps_places { &mut places.0 } else { &mut cells.0 },
            );
        }
        if self.keeps_places {
            self.own_cells.number(&spec.binners, spec.sparse_index.is_some());
        }
    }

    /// Marks the points that are finite on every axis, widens the counters's range by them, and counts them.
    fn check_axes(&mut self, spec: &PassSpec, rows: &Rows<'_>, all_binned: bool) -> usize {
        let program = &spec.program;
        let valid = &mut self.valid.0[..rows.len()];
        let domain = |input| Term::Leaf(program.domain(input));
        let mut finite = rows.len();
        valid.fill(true);
        // A point with a cell is finite, so most blocks need no check.
        for &input in program.axes.iter().filter(|&&input| !all_binned && program.column(input).exact().is_none()) {
            finite = keep_finite(self.evaluator.run(&domain(input), rows), valid);
        }
        for (&input, extremes) in program.axes.iter().zip(&mut self.counters.extremes).filter(|_| spec.track_range) {
            if finite < rows.len() {
                widen_range(self.evaluator.run(&domain(input), rows), valid, extremes);
                continue;
            }
            // Decoding keeps the order or reverses it, so only the ends need it.
            let decode = rows.decode(input);
            let exact = program.column(input).exact().is_some();
            let ends = with_type!(rows.dtype(input), T => ends::<T>(bytemuck::cast_slice(rows.stored(input))).map(|end| decode.numerator(end)));
            widen_range(&ends.map(|end| if exact { end } else { end / decode.divide }), &[true; 2], extremes);
        }
        finite
    }
}

vectorised! {
    /// Takes `cells` one axis further in.
    fn descend(cells: &mut [u32], places: &[u32], count: u32, sparse: bool) {
        for (cell, &place) in cells.iter_mut().zip(places) {
            let numbered = if sparse { 0 } else { cell.wrapping_mul(count).wrapping_add(place) };
            *cell = if (place < count) & (*cell != NO_CELL) { numbered } else { NO_CELL };
        }
    }
}

vectorised! {
    fn count_binned(cells: &[u32]) -> usize {
        cells.iter().map(|&cell| u32::from(cell != NO_CELL)).sum::<u32>() as usize
    }
}

vectorised! {
    /// Returns how many points are still valid.
    fn keep_finite(numbers: &[f64], valid: &mut [bool]) -> usize {
        let mut count = 0u32;
        for (valid, number) in valid.iter_mut().zip(numbers) {
            *valid &= number.is_finite();
            count += u32::from(*valid);
        }
        count as usize
    }
}

vectorised! {
    /// The least and the greatest of some numbers, none of them NaN.
    fn ends<T: Element>(numbers: &[T]) -> [T; 2] {
        // Side by side, since the compiler may not reorder comparisons of floats by itself.
        const LANES: usize = 16;
        let lesser = |a: T, b: T| if b < a { b } else { a };
let greater = |a: T, b: T| if b > a { b } else { a };
        let (runs, rest) = numbers.as_chunks::<LANES>();
let mut least = [numbers[0]; LANES];
let mut greatest = [numbers[0]; LANES];
        for run in runs {
            for lane in 0..LANES {
                (least[lane], greatest[lane]) = (lesser(least[lane], run[lane]), greater(greatest[lane], run[lane]));
            }
        }
        [least.iter().chain(rest).copied().fold(numbers[0], lesser), greatest.iter().chain(rest).copied().fold(numbers[0], greater)]
    }
}

vectorised! {
    fn widen_range(numbers: &[f64], valid: &[bool], extremes: &mut [u64; 2]) {
        let [mut least, mut greatest] = *extremes;
        for (&number, &valid) in numbers.iter().zip(valid) {
            let key = key64(number, false);
let mask = u64::from(valid).wrapping_neg();
            least = least.max(!key & mask);
            greatest = greatest.max(key & mask);
        }
        *extremes = [least, greatest];
    }
}

vectorised! {
    /// Returns how many valid points were dropped.
    fn apply_filter(keep: &[f64], valid: &[bool], cells: &mut [u32]) -> usize {
        let mut count = 0u32;
        for ((cell, &keep), &valid) in cells.iter_mut().zip(keep).zip(valid) {
            *cell = if is_true(keep) { *cell } else { NO_CELL };
            count += u32::from(valid & !is_true(keep));
        }
        count as usize
    }
}
