//! Finds the cell of each point in a block, and accounts for the points that have none.

use super::{BlockArray, BlockEvaluator, CellIndexes, Deriver, Rows};
use crate::backend::PassSpec;
use crate::geometry::{AxisBinner, NO_CELL, WholeAxis};
use crate::program::expr::{BLOCK, Term, is_true};
use crate::program::kernel::{Field, Origin, PassCounters, key64};
use crate::source::points::{Element, with_type};
use crate::util::host::vectorised;

/// Takes points to the neighbours that a radius can count them in.
pub(crate) struct Spreader {
    evaluator: BlockEvaluator,
    in_radius: Term<Field>,
    /// The neighbours of the latest call.
    pub moved: Box<CellIndexes>,
}

impl Spreader {
    /// `None` if the pass has no radius.
    pub(crate) fn new(spec: &PassSpec) -> Option<Self> {
        let in_radius = spec.program.in_radius()?;
        Some(Self { evaluator: BlockEvaluator::new(), in_radius, moved: CellIndexes::boxed() })
    }

    /// Moves the points that have a cell in `own` to one of its neighbours, keeping those that are within the radius.
    /// Returns how many those are.
    pub(crate) fn spread(
        &mut self,
        spec: &PassSpec,
        rows: &Rows<'_>,
        own: &CellIndexes,
        mut neighbour: usize,
    ) -> usize {
        let moved = &mut *self.moved;
        for (axis, binner) in spec.binners.iter().enumerate() {
            let across = 2 * binner.spread as usize + 1;
            let by = (neighbour % across) as i32 - binner.spread as i32;
            for ((to, from), &cell) in moved.places[axis].0.iter_mut().zip(&own.places[axis].0).zip(&own.cells.0) {
                *to = if cell == NO_CELL { NO_CELL } else { from.wrapping_add_signed(by) };
            }
            if spec.bins_on_whole_axes() {
                moved.indexes[axis].0 = own.indexes[axis].0.map(|index| index + i64::from(by));
            }
            neighbour /= across;
        }
        moved.number(&spec.binners, spec.is_sparse());
        let keep = self.evaluator.run(&self.in_radius, &rows.in_cells(moved, spec));
        apply_filter(keep, &[false; BLOCK], &mut moved.cells.0);
        moved.count(rows.len())
    }
}

/// One thread's working state.
pub(crate) struct Binner {
    evaluator: BlockEvaluator,
    /// The cell of each point of the latest block.
    pub own_cells: Box<CellIndexes>,
    valid: Box<BlockArray<bool>>,
    /// Which points this window counts.
    counted: Box<BlockArray<bool>>,
    keeps_places: bool,
    counters: PassCounters,
    /// How many of the look-ups that found no value were for points that another window counts.
    off_raster_elsewhere: u64,
}

impl Binner {
    pub(crate) fn new(spec: &PassSpec) -> Self {
        let program = &spec.program;
        let has_margins = spec.binners.iter().any(|binner| binner.margin > 0);
        let keeps_places = spec.is_sparse() || has_margins || program.uses_centres() || program.user.is_some();
        Self {
            evaluator: BlockEvaluator::new(),
            own_cells: CellIndexes::boxed(),
            valid: BlockArray::boxed(true),
            counted: BlockArray::boxed(true),
            keeps_places,
            counters: PassCounters::default(),
            off_raster_elsewhere: 0,
        }
    }

    /// What this and the deriver of its blocks have counted since they were last asked.
    pub(crate) fn take_counters(&mut self, deriver: &mut Deriver) -> PassCounters {
        let off_raster = std::mem::take(&mut deriver.off_raster) - std::mem::take(&mut self.off_raster_elsewhere);
        PassCounters { off_raster, ..std::mem::take(&mut self.counters) }
    }

    /// Fills [`own_cells`](Self::own_cells), and returns how many points have a cell.
    pub(crate) fn bin(&mut self, spec: &PassSpec, rows: &Rows<'_>) -> usize {
        let program = &spec.program;
        let points = rows.len();
        if spec.bins_on_whole_axes() {
            self.locate_on_whole_axes(spec, rows);
        } else {
            self.locate(spec, rows);
        }
        let mut binned = self.own_cells.count(points);
        let mut valid_count = self.check_axes(spec, rows, binned == points);
        let mut counted = points;
        if spec.binners.iter().any(|binner| binner.is_cut != [false; 2]) {
            counted = self.mark_counted(spec, rows);
            valid_count = keep_where(&self.counted.0, &mut self.valid.0[..points], |is_counted| is_counted);
        }
        let mut filtered = 0;
        if let Some(filter) = &program.filter {
            let keep = self.evaluator.run(filter, rows);
            filtered = apply_filter(keep, &self.valid.0, &mut self.own_cells.cells.0);
            binned = self.own_cells.count(points);
            if spec.bins_on_whole_axes() {
                keep_where(keep, &mut self.own_cells.is_kept.0, is_true);
            }
        }
        // Points beyond the clip lose their cells, and so count as outside.
        if let Some(in_clip) = program.in_clip() {
            let is_inside = self.evaluator.run(&in_clip, rows);
            apply_filter(is_inside, &self.valid.0, &mut self.own_cells.cells.0);
            keep_where(is_inside, &mut self.own_cells.is_kept.0, is_true);
            binned = self.own_cells.count(points);
        }
        let mut used = binned;
        let cells = &self.own_cells.cells.0;
        let places = &self.own_cells.places;
        if spec.binners.iter().any(|binner| binner.margin > 0) {
            let own = |(binner, places): (&AxisBinner, &BlockArray<u32>), at: usize| {
                (binner.margin..binner.cells - binner.margin).contains(&places.0[at])
            };
            used = (0..points)
                .filter(|&at| cells[at] != NO_CELL && spec.binners.iter().zip(places).all(|axis| own(axis, at)))
                .count();
        }
        self.counters.elsewhere += (points - counted) as u64;
        self.counters.invalid += (counted - valid_count) as u64;
        self.counters.filtered += filtered as u64;
        self.counters.outside += (valid_count - filtered - used) as u64;
        binned
    }

    /// Marks the points that this window counts, and returns how many they are.
    fn mark_counted(&mut self, spec: &PassSpec, rows: &Rows<'_>) -> usize {
        let program = &spec.program;
        let counted = &mut self.counted.0[..rows.len()];
        counted.fill(true);
        let mut count = rows.len();
        for ((binner, &input), places) in spec.binners.iter().zip(&program.axes).zip(&self.own_cells.places) {
            if spec.bins_on_whole_axes() {
                count = keep_where(&places.0, counted, |place| binner.counts_place(place));
            } else if binner.is_cut != [false; 2] {
                let numbers = self.evaluator.run(&Term::Leaf(program.domain(input)), rows);
                count = keep_where(numbers, counted, |number| binner.counts(number));
            }
        }
        for (input, own) in program.inputs.iter().enumerate() {
            if matches!(own.origin, Origin::Interpolated { .. }) {
                let found = bytemuck::cast_slice::<u8, f64>(rows.stored(input)).iter().zip(&*counted);
                self.off_raster_elsewhere +=
                    found.filter(|&(value, &counted)| value.is_nan() & !counted).count() as u64;
            }
        }
        count
    }

    fn locate(&mut self, spec: &PassSpec, rows: &Rows<'_>) {
        let CellIndexes { cells, places, .. } = &mut *self.own_cells;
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
            self.own_cells.number(&spec.binners, spec.is_sparse());
        }
    }

    /// Finds each point's index along each whole axis, and from that its place among the stored cells.
    fn locate_on_whole_axes(&mut self, spec: &PassSpec, rows: &Rows<'_>) {
        let program = &spec.program;
        let own = &mut *self.own_cells;
        own.is_kept.0.fill(true);
        for (axis, (binner, &input)) in spec.binners.iter().zip(&program.axes).enumerate() {
            let places = &mut own.places[axis].0;
            let indexes = &mut own.indexes[axis].0;
            places.fill(0);
            binner.locate(rows.stored(input), rows.decode(input), places);
            let numbers = self.evaluator.run(&Term::Leaf(program.domain(input)), rows);
            for ((place, index), &number) in places.iter_mut().zip(&mut *indexes).zip(numbers) {
                *index = binner.index(number, *place);
                *place = binner.whole.place(*index);
            }
            keep_where(indexes, &mut own.is_kept.0, |index| index != WholeAxis::NO_INDEX);
        }
        own.number(&spec.binners, spec.is_sparse());
    }

    /// Marks the points that are valid on every axis, widens the counters' range by them, and counts them.
    fn check_axes(&mut self, spec: &PassSpec, rows: &Rows<'_>, all_binned: bool) -> usize {
        let program = &spec.program;
        let valid = &mut self.valid.0[..rows.len()];
        let domain = |input| Term::Leaf(program.domain(input));
        let mut valid_count = rows.len();
        valid.fill(true);
        if spec.bins_on_whole_axes() {
            // No filter has been applied yet, so the points that are kept are those with an index on every axis.
            valid_count = keep_where(&self.own_cells.is_kept.0, valid, |is_kept| is_kept);
        } else if !all_binned {
            // A point with a cell is finite, so most blocks need no check.
            for &input in program.axes.iter().filter(|&&input| program.column(input).exact().is_none()) {
                valid_count = keep_where(self.evaluator.run(&domain(input), rows), valid, f64::is_finite);
            }
        }
        for (&input, extremes) in program.axes.iter().zip(&mut self.counters.extremes).filter(|_| spec.track_range) {
            if valid_count < rows.len() {
                widen_range(self.evaluator.run(&domain(input), rows), valid, extremes);
                continue;
            }
            // Decoding keeps the order or reverses it, so only the ends need it.
            let decode = rows.decode(input);
            let exact = program.column(input).exact().is_some();
            let ends = with_type!(rows.dtype(input), T => ends::<T>(bytemuck::cast_slice(rows.stored(input))).map(|end| decode.numerator(end)));
            widen_range(&ends.map(|end| if exact { end } else { end / decode.divide }), &[true; 2], extremes);
        }
        valid_count
    }
}

vectorised! {
    /// Clears the mark of each point whose value fails the test. Returns how many points are still marked.
    fn keep_where<T: Copy>(values: &[T], marks: &mut [bool], passes: impl Fn(T) -> bool) -> usize {
        let mut count = 0u32;
        for (mark, &value) in marks.iter_mut().zip(values) {
            *mark &= passes(value);
            count += u32::from(*mark);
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
