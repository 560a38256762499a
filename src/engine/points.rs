//! The job that filters points and sets their columns, for a writer. [`emit`](super::emit) runs its passes.
//!
//! The job is a [`Program`] with no cells. Its first output is each point's [`Fate`], and the others are the new
//! values of the columns that are set. So every `--set` reads the old values, and any device can run it.

use std::sync::{Arc, Mutex, PoisonError};

use super::devices::note_on_copies;
use super::records_on_gpu::{GpuWriter, Obstacle, RecordFormat, expect_same_results, note_on_cpu};
use super::{Attempts, Choice, Devices, Fetch, JobSpec, Scan};
use crate::backend::cpu::Cpu;
use crate::backend::{Backend, PassSpec};
use crate::geometry::{Division, Geometry, GridSpec};
use crate::grid::Report;
use crate::plan::{Decoder, PassPlan, Plan, WriterNeeds, WritingPlan};
use crate::program::expr::{Named, Term};
use crate::program::kernel::{Field, Origin, Output, OutputValue, PassCounters, Program};
use crate::source::points::{Area, Cloud, Dtype, Request};
use crate::util::error::{Error, Result};
use crate::util::{human, naming};

/// What becomes of a point. It has the first of these that holds, after `Kept`.
#[derive(Clone, Copy)]
pub(crate) enum Fate {
    Kept,
    /// Its new x, y or z is NaN, or a coordinate that has bounds is not finite.
    Invalid,
    Filtered,
    Outside,
}

impl Fate {
    pub(crate) const COUNT: usize = 4;
}

/// A column that is given new values.
#[derive(Clone, Debug)]
pub(crate) struct SetColumn {
    pub name: String,
    /// Its place in the source's schema, unless it is a new column.
    pub place: Option<usize>,
    /// Whether the values are made from `height`, and so are likely to be near zero.
    pub is_height: bool,
}

/// Which points a job keeps and what it sets, compiled for one cloud.
pub(crate) struct Selection {
    pub spec: Arc<PassSpec>,
    pub sets: Vec<SetColumn>,
    /// The bounds, each with the input that it is of.
    ranges: Vec<(usize, [f64; 2])>,
    counters: Mutex<PassCounters>,
}

impl Selection {
    /// Only the job's filters, bounds, clip, derivations and sets are used.
    pub(crate) fn new(job: &JobSpec, points: &dyn Cloud) -> Result<Self> {
        let stats = points.stats();
        let mut program = Program::for_points(points.schema(), stats.crs.as_ref(), &job.derived, &[])?;
        let mut sets = Vec::new();
        let mut values = Vec::new();
        let mut invalid = Vec::new();
        for Named { name, syntax } in &job.sets {
            let value = program.bind(syntax).map_err(|error| error.under(format!("cannot set `{name}`")))?;
            let set = SetColumn::new(name, &value, &program, &sets)?;
            if ["x", "y", "z"].contains(&naming::plain(&set.name).as_str()) {
                invalid.push(Term::apply("isnan", [value.clone()]));
            }
            sets.push(set);
            values.push(value);
        }
        program.set_filter(&job.filters)?;
        let filtered = Vec::from_iter(program.filter.take().map(|filter| Term::apply("!", [filter])));
        program.bind_polygons()?;
        let mut outside = Vec::from_iter(program.in_clip().map(|is_inside| Term::apply("!", [is_inside])));
        let mut ranges = Vec::new();
        for (axis, [low, high]) in bounds_of(job)? {
            let input = program.input(axis)?;
            // A scaled value is the `f64` nearest to its decimal, as a bound is, so these comparisons are exact.
            let value = || Term::Leaf(Field::Value(input));
            invalid.push(Term::apply("!", [Term::apply("isfinite", [value()])]));
            outside.push(Term::apply("<", [value(), Term::Number(low)]));
            outside.push(Term::apply(">=", [value(), Term::Number(high)]));
            ranges.push((input, [low, high]));
        }
        let fate = fate_of([(Fate::Invalid, invalid), (Fate::Filtered, filtered), (Fate::Outside, outside)]);
        let outputs = [(fate, Dtype::U8)].into_iter().chain(values.into_iter().map(|value| (value, Dtype::F64)));
        program.outputs.extend(outputs.map(|(term, dtype)| Output { value: OutputValue::Term(term), dtype }));
        // A writer pads a column that an input lacks, so this is where such an input is refused.
        if !stats.once && !program.stored_places().is_empty() {
            drop(points.parts(&Request { columns: program.stored_places(), part_points: 1 << 16 })?);
        }
        Ok(Self { spec: PassSpec::without_cells(program), sets, ranges, counters: Mutex::default() })
    }

    pub(crate) fn program(&self) -> &Program {
        &self.spec.program
    }

    fn terms(&self) -> impl Iterator<Item = &Term<Field>> {
        self.program().outputs.iter().filter_map(|output| match &output.value {
            OutputValue::Term(term) => Some(term),
            _ => None,
        })
    }

    /// A point's [`Fate`], as a number. It is a constant only if every point is kept.
    pub(crate) fn fate(&self) -> &Term<Field> {
        self.terms().next().expect("the fate is the first output")
    }

    /// The value of each of the sets.
    pub(crate) fn new_values(&self) -> impl Iterator<Item = &Term<Field>> {
        self.terms().skip(1)
    }

    /// How many points are kept, if that is known without a pass.
    pub(crate) fn known_count(&self, scan: &Scan<'_>) -> Option<u64> {
        scan.stats().size.exactly().filter(|_| matches!(self.fate(), Term::Number(_)))
    }

    /// Adds to the account of the pass that is under way. A pass may end early, when a pipe's reader has had enough.
    pub(crate) fn count(&self, counters: &PassCounters) {
        self.counters.lock().unwrap_or_else(PoisonError::into_inner).merge(counters);
    }

    /// What has been counted since this was last called.
    pub(crate) fn take_counters(&self) -> PassCounters {
        std::mem::take(&mut self.counters.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// The job's scan of a cloud, less what lies outside the bounds or the clip. The other points keep their indexes.
    pub(crate) fn scan<'a>(&self, job: &'a JobSpec, cloud: &'a dyn Cloud) -> Scan<'a> {
        let mut scan = Scan::new(cloud, &job.monitor);
        scan.first_index = job.first_index;
        let shapes = self.program().prunable_shapes();
        let stored = |&(input, range): &(usize, [f64; 2])| Some((self.program().stored_place(input)?, range));
        let ranges = Vec::from_iter(self.ranges.iter().filter_map(stored));
        if !ranges.is_empty() || !shapes.is_empty() {
            scan.prune_to(&Area { ranges, shapes, keeps_indexes: true, ..Area::default() });
        }
        scan
    }

    /// Fetches what the scan's points need of any remote rasters.
    pub(crate) fn fetch_rasters(&mut self, devices: &Devices, scan: &Scan<'_>, attempts: Attempts) -> Result<()> {
        Fetch::new(scan, attempts).within(self.ranges.clone()).run(devices, &mut Arc::make_mut(&mut self.spec).program)
    }
}

impl SetColumn {
    fn new(name: &str, value: &Term<Field>, program: &Program, earlier: &[Self]) -> Result<Self> {
        let place = program.schema.find_stored(name);
        // A coordinate is known by its usual name, even if the user has set it by the file's own.
        let axis =
            ["x", "y", "z"].into_iter().find(|axis| place.is_some() && program.schema.find_stored(axis) == place);
        let is_same = |other: &Self| match place {
            Some(_) => other.place == place,
            None => naming::plain(&other.name) == naming::plain(name),
        };
        if earlier.iter().any(is_same) {
            return Err(Error::usage(format!("`{name}` is set twice"))
                .because("every --set reads the old values")
                .help("set it once; --derive names a step on the way"));
        }
        Ok(Self { name: axis.unwrap_or(name).into(), place, is_height: uses_height(value, program) })
    }
}

fn uses_height(term: &Term<Field>, program: &Program) -> bool {
    // An input is derived only from those before it.
    let mut is_height = Vec::new();
    let uses = |term: &Term<Field>, is_height: &[bool]| {
        term.leaves().into_iter().any(|leaf| matches!(*leaf, Field::Value(input) if is_height[input]))
    };
    for input in &program.inputs {
        let is_derived_so = matches!(&input.origin, Origin::Expression(term) if uses(term, &is_height));
        is_height.push(is_derived_so || input.column.name() == "height");
    }
    uses(term, &is_height)
}

/// The range of each axis that has one.
fn bounds_of(job: &JobSpec) -> Result<Vec<(&'static str, [f64; 2])>> {
    let Some(bounds) = &job.cells.bounds else { return Ok(Vec::new()) };
    let axes = if bounds.len() >= 6 { 3 } else { 2 };
    // The checks are those of a grid's bounds.
    let division = Division::Cell(vec![1.0; axes]);
    GridSpec { division, bounds: Some(bounds.clone()), ..JobSpec::for_points().cells }.axis_names()?;
    Ok((0..axes).map(|axis| (["x", "y", "z"][axis], [bounds[axis], bounds[axes + axis]])).collect())
}

/// The first fate for which any of its conditions holds.
fn fate_of(cases: [(Fate, Vec<Term<Field>>); 3]) -> Term<Field> {
    let number = |fate: Fate| Term::Number(f64::from(fate as u8));
    cases.into_iter().rev().fold(number(Fate::Kept), |otherwise, (fate, conditions)| {
        match conditions.into_iter().reduce(|a, b| Term::apply("||", [a, b])) {
            Some(condition) => Term::apply("if", [condition, number(fate), otherwise]),
            None => otherwise,
        }
    })
}

/// Where a selection runs, and with what memory.
pub(crate) struct PointsPlan {
    pub host: WritingPlan,
    /// `None` if the CPU does everything.
    pub gpu: Option<GpuWriter>,
    cpu: Cpu,
    pass: PassPlan,
}

impl PointsPlan {
    /// `records` are those of the outputs that a GPU could write.
    pub(crate) fn new(
        devices: &mut Devices,
        selection: &Selection,
        scan: &Scan<'_>,
        needs: WriterNeeds,
        records: std::result::Result<RecordFormat, Obstacle>,
    ) -> Result<Self> {
        devices.make_way();
        let cpu = devices.cpu();
        let stats = scan.stats();
        let (host, mut pass) = WritingPlan::fit(selection.program(), &stats, needs, &cpu.budget);
        let is_gpu_asked = matches!(devices.choice, Choice::Cuda(_)) || devices.settings.decoder == Decoder::Gpu;
        let gpu = match records.and_then(|format| expect_same_results(selection.program()).map(|()| format)) {
            Ok(format) => GpuWriter::for_selection(devices, selection, scan, &format)?,
            Err(obstacle) => Err(Vec::from_iter(is_gpu_asked.then(|| note_on_cpu(obstacle)))),
        };
        match &gpu {
            Ok(gpu) => {
                let mut on_gpu = gpu.describe();
                // The host's plan also serves any outputs that the GPU does not write.
                on_gpu.buffers.extend(pass.buffers.into_iter().filter(|row| !row.name.starts_with("readers")));
                on_gpu.notes.extend(pass.notes);
                pass = on_gpu;
            }
            Err(notes) => pass.notes.extend(notes.iter().cloned().chain(note_on_copies(selection.program(), &stats))),
        }
        Ok(Self { host, gpu: gpu.ok(), cpu, pass })
    }

    fn backend(&self) -> &dyn Backend {
        self.gpu.as_ref().map_or(&self.cpu, |gpu| &gpu.cuda)
    }

    /// The plan as users see it, for a job of so many passes.
    pub(crate) fn describe(self, selection: &Selection, scan: &Scan<'_>, passes: u32) -> Plan {
        Plan {
            device: self.backend().name(),
            context_bytes: self.backend().context_bytes(),
            geometry: Geometry::new(Vec::new()),
            passes: passes + scan.passes(),
            storage: "no cells; the points are written as they are read".into(),
            segment_points: self.pass.segment_points,
            threads: self.pass.threads,
            buffers: self.pass.buffers,
            notes: [self.pass.notes, scan.notes(selection.program()), scan.skipped().notes()].concat(),
        }
    }

    pub(crate) fn report(&self, selection: &Selection, scan: &Scan<'_>, counters: PassCounters) -> Report {
        let mut report = scan.full_report(selection.program(), counters, self.backend(), &self.pass);
        report.kept = Some(counters.used());
        if counters.invalid > 0 {
            let points = human::count(counters.invalid);
            report
                .notes
                .push(format!("{points} of the points were left out as invalid, since x, y or z is not a number"));
        }
        report
    }
}
