//! Finds the cell of each point in a block, and accounts for the points that have none.

use super::{Calculator, Lane, Rows};
use crate::error::Result;
use crate::expr::{BLOCK, Term, is_true};
use crate::geometry::{NO_CELL, Ruler};
use crate::host::vectorised;
use crate::kernel::{Field, Tally, key64};
use crate::plan::Task;
use crate::points::{Element, with_type};

/// Where the points of a block are folded.
pub(crate) struct Spots {
    /// Each point's place in the planes, or [`NO_CELL`].
    pub cells: Lane<u32>,
    /// Its place along each axis. These are kept only where the task needs them.
    pub places: [Lane<u32>; 3],
}

impl Spots {
    pub(crate) fn boxed() -> Box<Self> {
        Box::new(Self { cells: Lane([0; BLOCK]), places: [Lane([0; BLOCK]); 3] })
    }

    /// Sets the cells from the places. In a sparse grid they then only tell which points have one.
    fn number(&mut self, rulers: &[Ruler], sparse: bool) {
        self.cells.0.fill(0);
        for (ruler, places) in rulers.iter().zip(&self.places).rev() {
            descend(&mut self.cells.0, &places.0, ruler.marks.cells(), sparse);
        }
    }
}

pub(crate) struct Placer {
    calculator: Calculator,
    pub home: Box<Spots>,
    valid: Box<Lane<bool>>,
    keeps_places: bool,
    pub tally: Tally,
}

impl Placer {
    pub(crate) fn new(task: &Task) -> Self {
        let keeps_places =
            task.directory.is_some() || task.program.uses_centres() || task.rulers.iter().any(|ruler| ruler.margin > 0);
        Self {
            calculator: Calculator::new(),
            home: Spots::boxed(),
            valid: Lane::boxed(true),
            keeps_places,
            tally: Tally::default(),
        }
    }

    /// Fills [`home`](Self::home), and returns how many points have a cell.
    pub(crate) fn place(&mut self, task: &Task, rows: &Rows<'_>) -> Result<usize> {
        let (program, points) = (&task.program, rows.len());
        self.locate(task, rows);
        let mut placed = count_placed(&self.home.cells.0[..points]);
        let finite = self.check_axes(task, rows, placed == points);
        let (cells, mut filtered) = (&mut self.home.cells.0[..points], 0);
        if let Some(filter) = &program.filter {
            filtered = apply_filter(self.calculator.run(filter, rows), &self.valid.0, cells);
            placed = count_placed(cells);
        }
        let mut used = placed;
        let places = &self.home.places;
        if task.rulers.iter().any(|ruler| ruler.margin > 0) {
            let own = |(ruler, places): (&Ruler, &Lane<u32>), at: usize| {
                (ruler.margin..ruler.marks.cells() - ruler.margin).contains(&places.0[at])
            };
            used = (0..points)
                .filter(|&at| cells[at] != NO_CELL && task.rulers.iter().zip(places).all(|axis| own(axis, at)))
                .count();
        }
        if let Some(directory) = &task.directory {
            let [width, height] =
                [0, 1].map(|axis| task.rulers.get(axis).map_or(1, |ruler| u64::from(ruler.marks.cells())));
            directory.assign(cells, |at| {
                let [x, y, z] = [0, 1, 2].map(|axis| u64::from(places[axis].0[at]));
                ((z * height + y) * width + x, (y >> 6) << 32 | x >> 6)
            })?;
        }
        self.tally.read += points as u64;
        self.tally.invalid += (points - finite) as u64;
        self.tally.filtered += filtered as u64;
        self.tally.outside += (finite - filtered - used) as u64;
        Ok(placed)
    }

    /// Moves the placed points to one of the neighbours that a radius can take them to, keeping those that it does.
    /// Returns how many those are.
    pub(crate) fn spread(
        &mut self,
        task: &Task,
        in_radius: &Term<Field>,
        rows: &Rows<'_>,
        mut turn: usize,
        moved: &mut Spots,
    ) -> usize {
        for ((ruler, from), to) in task.rulers.iter().zip(&self.home.places).zip(&mut moved.places) {
            let across = 2 * ruler.spread as usize + 1;
            let by = ((turn % across) as u32).wrapping_sub(ruler.spread);
            for ((to, from), &cell) in to.0.iter_mut().zip(&from.0).zip(&self.home.cells.0) {
                *to = if cell == NO_CELL { NO_CELL } else { from.wrapping_add(by) };
            }
            turn /= across;
        }
        moved.number(&task.rulers, false);
        let keep = self.calculator.run(in_radius, &Rows { spots: Some((moved, &task.rulers)), ..rows.clone() });
        apply_filter(keep, &self.valid.0, &mut moved.cells.0);
        count_placed(&moved.cells.0[..rows.len()])
    }

    fn locate(&mut self, task: &Task, rows: &Rows<'_>) {
        let Spots { cells, places } = &mut *self.home;
        cells.0.fill(if task.rulers.is_empty() { NO_CELL } else { 0 });
        for ((ruler, &input), places) in task.rulers.iter().zip(&task.program.axes).zip(places).rev() {
            if self.keeps_places {
                places.0.fill(0);
            }
            ruler.locate(
                rows.stored(input),
                rows.decodes[input],
                if self.keeps_places { &mut places.0 } else { &mut cells.0 },
            );
        }
        if self.keeps_places {
            self.home.number(&task.rulers, task.directory.is_some());
        }
    }

    /// Marks the points that are finite on every axis, widens the tally's range by them, and counts them.
    fn check_axes(&mut self, task: &Task, rows: &Rows<'_>, all_placed: bool) -> usize {
        let (program, valid) = (&task.program, &mut self.valid.0[..rows.len()]);
        let (domain, mut finite) = (|input| Term::Leaf(program.domain(input)), rows.len());
        valid.fill(true);
        // A point with a cell is finite, so most blocks need no check.
        for &input in program.axes.iter().filter(|&&input| !all_placed && program.column(input).exact().is_none()) {
            finite = keep_finite(self.calculator.run(&domain(input), rows), valid);
        }
        for (&input, extremes) in program.axes.iter().zip(&mut self.tally.extremes).filter(|_| task.track_range) {
            if finite < rows.len() {
                widen_range(self.calculator.run(&domain(input), rows), valid, extremes);
                continue;
            }
            // Decoding keeps the order or reverses it, so only the ends need it.
            let (decode, exact) = (rows.decodes[input], program.column(input).exact().is_some());
            let ends = with_type!(rows.dtypes[input], T => ends::<T>(bytemuck::cast_slice(rows.stored(input))).map(|end| decode.numerator(end)));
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
    fn count_placed(cells: &[u32]) -> usize {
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
        let (lesser, greater) = (|a: T, b: T| if b < a { b } else { a }, |a: T, b: T| if b > a { b } else { a });
        let ((runs, rest), mut least, mut greatest) = (numbers.as_chunks::<LANES>(), [numbers[0]; LANES], [numbers[0]; LANES]);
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
            let (key, mask) = (key64(number, false), u64::from(valid).wrapping_neg());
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
