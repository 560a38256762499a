//! Lends segments on a GPU to a user, for launches of their own.

use std::sync::Arc;

use super::{Attempts, Devices, Fetch, Scan, find_bad_files, run_pass};
use crate::backend::PassSpec;
use crate::backend::cuda::{Lend, LentSegment};
use crate::grid::Report;
use crate::plan::{Allocation, GpuPlan, SegmentSize};
use crate::program::expr::Term;
use crate::program::kernel::{Derivations, Field, Output, OutputValue, Program};
use crate::source::points::Column;
use crate::util::error::Result;

/// What a user asked of the segments.
#[derive(Clone, Debug, Default)]
pub(crate) struct LendSpec {
    /// The columns to lend, or none for all of them.
    pub columns: Vec<String>,
    pub derived: Derivations,
    pub points: Option<usize>,
    pub bytes: Option<usize>,
    pub scratch: usize,
}

impl LendSpec {
    /// Calls `each` with every segment in order, and with the columns that it has.
    pub(crate) fn run(
        &self,
        devices: &mut Devices,
        scan: &Scan<'_>,
        mut each: impl FnMut(&LentSegment<'_>, &[Column]) -> Result<()>,
    ) -> Result<Report> {
        let (mut spec, columns) = self.compile(scan)?;
        devices.follow_device_arrays(&spec.program, &scan.stats())?;
        devices.gpu()?;
        find_bad_files(devices, scan, &spec.program)?;
        Fetch::new(scan, Attempts::One).run(devices, &mut Arc::make_mut(&mut spec).program)?;
        let stats = scan.stats_for(&spec.program);
        let cuda = devices.cuda()?;
        let plan = GpuPlan::for_lending(spec.workload(&stats), &cuda.budget, self.size(devices), self.scratch)?;
        let mut lend = |segment: &LentSegment<'_>| each(segment, &columns);
        let counters = run_pass(scan, &mut Lend::new(&cuda, &spec, &plan, &stats, &mut lend)?)?;
        let mut described = plan.describe(spec.workload(&stats));
        described.segment_points = plan.buffers.converted.map_or(described.segment_points, |layout| layout.capacity);
        Ok(scan.full_report(&spec.program, counters, &cuda, &described))
    }

    /// Every buffer that [`run`](Self::run) would allocate.
    pub(crate) fn plan(&self, devices: &mut Devices, scan: &Scan<'_>) -> Result<Vec<Allocation>> {
        let (mut spec, _) = self.compile(scan)?;
        Fetch::new(scan, Attempts::None).run(devices, &mut Arc::make_mut(&mut spec).program)?;
        let stats = scan.stats_for(&spec.program);
        devices.follow_device_arrays(&spec.program, &stats)?;
        let budget = devices.cuda()?.budget;
        let plan = GpuPlan::for_lending(spec.workload(&stats), &budget, self.size(devices), self.scratch)?;
        Ok(plan.describe(spec.workload(&stats)).buffers)
    }

    fn size(&self, devices: &Devices) -> SegmentSize {
        match (self.points.or(devices.settings.chosen.segment), self.bytes) {
            (Some(points), _) => SegmentSize::Points(points),
            (None, Some(bytes)) => SegmentSize::Bytes(bytes),
            (None, None) => SegmentSize::Any,
        }
    }

    /// A program with an output for each column that is lent, and those columns as the user sees them.
    fn compile(&self, scan: &Scan<'_>) -> Result<(Arc<PassSpec>, Vec<Column>)> {
        let mut program = Program::for_points(scan.source.schema(), scan.stats().crs.as_ref(), &self.derived, &[])?;
        let inputs: Result<Vec<_>> = match self.columns.is_empty() {
            true => program.schema.listed_places().map(|place| program.input_at(place)).collect(),
            false => self.columns.iter().map(|name| program.input(name)).collect(),
        };
        let mut lent = Vec::new();
        for input in inputs? {
            if !lent.contains(&input) {
                lent.push(input);
            }
        }
        program.read_some_column()?;
        let columns = Vec::from_iter(lent.iter().map(|&input| program.column(input).clone().unscaled()));
        for (&input, column) in lent.iter().zip(&columns) {
            let is_as_stored = program.stored_place(input).is_some() && !program.column(input).is_scaled();
            let value = match is_as_stored {
                true => OutputValue::Stored(input),
                false => OutputValue::Term(Term::Leaf(Field::Value(input))),
            };
            program.outputs.push(Output { value, dtype: column.dtype() });
        }
        Ok((PassSpec::without_cells(program), columns))
    }
}
