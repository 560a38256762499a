//! Gives each point a row of numbers, and writes the rows to host memory or leaves them on the GPU.

use std::sync::Arc;

use super::devices::Chosen;
use super::repeat::{Inputs, KeptJob, KeptWork, Numbers, Share, are_alike, may_differ};
use super::reuse::held_on_host;
use super::{Attempts, Devices, Fetch, Scan, run_pass};
use crate::backend::cuda::{Cuda, DeviceSpares, ResultKind, ResultMemory};
use crate::backend::{Backend, MapSink, PassSpec};
use crate::grid::Report;
use crate::plan::{Allocation, Finish, PassPlan};
use crate::program::expr::Syntax;
use crate::program::kernel::{Derivations, Kernel, Output, OutputValue, Program};
use crate::source::points::{Dtype, Results, with_type};
use crate::util::error::{Error, Result};
use crate::util::host::HostBuffer;
use crate::util::human;

/// How a point's numbers are computed.
#[derive(Clone, Debug)]
pub(crate) enum Rule {
    Expressions(Vec<Syntax>),
    Kernel(Box<Kernel>),
}

/// All that a user has asked of a map.
#[derive(Clone)]
pub(crate) struct MapSpec {
    pub rule: Rule,
    pub derived: Derivations,
}

/// What a map's results are, and whether they are wanted on the GPU.
#[derive(Clone, Copy, PartialEq)]
struct Target {
    dtype: Dtype,
    stays: bool,
}

impl MapSpec {
    /// How many numbers each point gets.
    pub(crate) fn width(&self) -> usize {
        match &self.rule {
            Rule::Expressions(expressions) => expressions.len(),
            Rule::Kernel(_) => 1,
        }
    }

    /// Writes the rows to host memory.
    pub(crate) fn run(&self, devices: &mut Devices, scan: &Scan<'_>, results: &Results<'_>) -> Result<Report> {
        scan.skipping_bad_files(|| {
            scan.stats().size.exactly().map_or(Ok(()), |points| expect_room(scan, results, points))?;
            self.with_sink(devices, scan, Target { dtype: results.dtype, stays: false }, |map| map.run(scan, results))
        })
    }

    /// The rows on a GPU. The report says how many there are.
    pub(crate) fn run_on_gpu(
        &self,
        devices: &mut Devices,
        scan: &Scan<'_>,
        dtype: Dtype,
    ) -> Result<(Report, ResultMemory)> {
        let width = self.width();
        let (mut report, on_gpu, on_host) = scan.skipping_bad_files(|| {
            let points = scan.stats().size.exactly().ok_or_else(uncounted)? as usize;
            let bytes = points.saturating_mul(width * dtype.size());
            self.with_sink(devices, scan, Target { dtype, stays: true }, |map| {
                let Some(cuda) = Cuda::of(&*map.backend) else {
                    let mut rows = HostBuffer::zeroed(bytes)?;
                    let report = with_type!(dtype, T => map.run(scan, &Results::new(rows.cast_mut::<T>(), width)?))?;
                    return Ok((report, None, Some(rows)));
                };
                let memory = cuda.gpu.context.allocate_result(ResultKind::List, bytes, &Arc::downgrade(&map.spares))?;
                // SAFETY: the memory has just been allocated for these rows, on the map's GPU.
                let results = unsafe { Results::on_gpu(memory.address(0, bytes), points, width, dtype) };
                Ok((map.run(scan, &results)?, Some(memory), None))
            })
        })?;
        if let Some(rows) = on_host {
            report.notes.push("the result came from the host, since the job ran on the CPU".into());
            return Ok((report, devices.upload(&rows, &scan.stats())?));
        }
        Ok((report, on_gpu.expect("the rows are in one place or the other")))
    }

    /// Calls `work` with the sink of the map's last run, or else a new one. It keeps the sink if that is worth it.
    fn with_sink<T>(
        &self,
        devices: &mut Devices,
        scan: &Scan<'_>,
        target: Target,
        work: impl FnOnce(&mut KeptMap) -> Result<T>,
    ) -> Result<T> {
        let inputs = Inputs::of(devices, scan);
        let earlier = inputs.as_ref().map(|inputs| self.take_kept(devices, scan, target, inputs)).transpose()?;
        let (mut map, kept_as) = match earlier.flatten() {
            Some((map, inputs, share)) => (map, Some((inputs, share))),
            None => {
                let (map, share) = self.prepare(devices, scan, target)?;
                // Segments of any number are mapped alike.
                (map, inputs.map(|inputs| Inputs::up_to(2 * inputs.points, inputs)).zip(share))
            }
        };
        let made = work(&mut map)?;
        if let Some((inputs, share)) = kept_as {
            devices.kept.keep(KeptJob { inputs, share, work: KeptWork::Map(map) });
        }
        Ok(made)
    }

    /// The map's last run, with this run's parameters and tables.
    fn take_kept(
        &self,
        devices: &mut Devices,
        scan: &Scan<'_>,
        target: Target,
        inputs: &Inputs,
    ) -> Result<Option<(Box<KeptMap>, Inputs, Share)>> {
        let is_wanted =
            |work: &KeptWork| matches!(work, KeptWork::Map(map) if map.target == target && map.asked.is_like(self));
        let Some(KeptJob { work: KeptWork::Map(mut map), inputs, share }) = devices.kept.take(inputs, is_wanted) else {
            return Ok(None);
        };
        if may_differ(map.asked.numbers(), self.numbers()) {
            let spec = self.compile(scan, target)?;
            if !spec.program.has_code_of(&map.spec.program) {
                return Ok(None);
            }
            map.sink.rebind(spec.clone())?;
            (map.asked, map.spec) = (self.clone(), spec);
        }
        Ok(Some((map, inputs, share)))
    }

    /// Plans the map and makes its sink. Also returns its share of what a session may keep, if it is small enough.
    fn prepare(&self, devices: &mut Devices, scan: &Scan<'_>, target: Target) -> Result<(Box<KeptMap>, Option<Share>)> {
        let mut spec = self.compile(scan, target)?;
        Fetch::new(scan, Attempts::Several).run(devices, &mut Arc::make_mut(&mut spec).program)?;
        let stats = scan.stats_for(&spec.program);
        let Chosen { backend, plan, .. } = devices.plan_pass(&spec, &stats)?;
        let sink = backend.map_sink(spec.clone(), &stats).map_err(Kernel::advise)?;
        // Results of up to twice the points are planned for.
        let points = if target.stays { 2 * stats.size.about().unwrap_or(0) as usize } else { 0 };
        let spare_bytes = points.saturating_mul(self.width() * target.dtype.size());
        let share = Share::of(backend.budget(), &plan.buffers, 0, spare_bytes);
        // Other points would need other patches.
        let share = share.filter(|_| spec.program.remote_rasters().is_empty());
        let spares = DeviceSpares::new(spare_bytes);
        Ok((KeptMap { asked: self.clone(), target, spec, backend, plan, sink, spares }.into(), share))
    }

    fn compile(&self, scan: &Scan<'_>, Target { dtype, stays }: Target) -> Result<Arc<PassSpec>> {
        let mut program = Program::for_points(scan.source.schema(), scan.stats().crs.as_ref(), &self.derived, &[])?;
        let values = match &self.rule {
            Rule::Expressions(expressions) => {
                expressions.iter().map(|syntax| program.bind(syntax).map(OutputValue::Term)).collect::<Result<_>>()?
            }
            Rule::Kernel(kernel) => program.attach(kernel).map(|()| vec![OutputValue::User])?,
        };
        program.outputs.extend(values.into_iter().map(|value| Output { value, dtype }));
        program.writes_rows = true;
        program.read_some_column()?;
        let mut spec = PassSpec::without_cells(program);
        if stays {
            Arc::make_mut(&mut spec).extent.finish = Finish::Resident { code: None };
        }
        Ok(spec)
    }

    fn numbers(&self) -> Numbers<'_> {
        (if let Rule::Kernel(kernel) = &self.rule { Some(kernel) } else { None }, &self.derived)
    }

    fn is_like(&self, other: &Self) -> bool {
        let has_its_expressions = match (&self.rule, &other.rule) {
            (Rule::Expressions(own), Rule::Expressions(other)) => own == other,
            _ => true,
        };
        has_its_expressions && are_alike(self.numbers(), other.numbers())
    }
}

/// A map that is ready to run.
pub(super) struct KeptMap {
    asked: MapSpec,
    target: Target,
    spec: Arc<PassSpec>,
    backend: Box<dyn Backend>,
    plan: PassPlan,
    sink: Box<dyn MapSink>,
    spares: Arc<DeviceSpares>,
}

impl KeptMap {
    fn run(&mut self, scan: &Scan<'_>, results: &Results<'_>) -> Result<Report> {
        let counters = run_pass(scan, &mut *self.sink.writing(results))?;
        self.spec.program.expect_no_misuse(&counters)?;
        expect_room(scan, results, counters.read)?;
        Ok(scan.full_report(&self.spec.program, counters, &*self.backend, &self.plan))
    }

    pub(super) fn held(&self) -> Vec<Allocation> {
        held_on_host(self.sink.host_bytes(), 0)
    }
}

/// The points of a file that is left out have no results, so there may then be room to spare.
fn expect_room(scan: &Scan<'_>, results: &Results<'_>, points: u64) -> Result<()> {
    let has_room_to_spare = points < results.points as u64 && !scan.skipped().bad_files.is_empty();
    match points == results.points as u64 || has_room_to_spare {
        true => Ok(()),
        false => Err(results.misfit(human::count(points))),
    }
}

fn uncounted() -> Error {
    Error::usage("a map on the GPU must know the number of points beforehand")
        .because("these points are counted only as they are read")
        .help("map each batch on its own, or map into the host's memory")
}
