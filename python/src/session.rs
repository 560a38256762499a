//! A session, and every kind of job that it runs.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use gridfold::{Bench, Columns, Dtype, Element, ErrorKind, Keep, Map, Points, Segmentation, human};
use numpy::ndarray::{ArrayViewMut1, aview1};
use numpy::{PyArray1, PyUntypedArray};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::additions::{AddedColumns, Arguments};
use crate::arrays::Writable;
use crate::background::{self, Control, lock};
use crate::device_arrays::DeviceResult;
use crate::error::{Outcome, usage};
use crate::grid::Grid;
use crate::ground::GroundSpec;
use crate::input::Input;
use crate::job::{self, Job};
use crate::pace::{Pace, Workload};
use crate::reports::{self, BenchReport};
use crate::segments::Segments;
use crate::timeline::{TimelineFile, report_of};
use crate::turns::Turns;

/// Python takes some hundreds of microseconds to launch a kernel, and a segment of this size several milliseconds to
/// arrive.
const SEGMENT_BYTES: usize = 256 << 20;

/// The memory behind the array of kept indexes.
#[pyclass(module = "gridfold._native")]
struct Indexes(Box<dyn AsMut<[i64]> + Send + Sync>);

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Settings {
    device: String,
    memory: Option<String>,
    threads: Option<usize>,
    segment: Option<usize>,
    buffers: Option<usize>,
    narrow: Option<bool>,
    decode: String,
}

impl Settings {
    pub fn open(self) -> gridfold::Result<gridfold::Session> {
        use gridfold::Session;
        let decoder = self.decode.parse()?;
        let memory = self.memory.as_deref().map(human::parse_bytes).transpose()?;
        let session = memory.into_iter().fold(self.device.parse()?, Session::memory);
        let session = self.threads.into_iter().fold(session, Session::threads);
        let session = self.segment.into_iter().fold(session, Session::segment);
        let session = self.buffers.into_iter().fold(session, Session::buffers);
        Ok(self.narrow.into_iter().fold(session, Session::narrow).decode(decoder))
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct ThinSpec {
    keep: String,
    keep_text: bool,
    outputs: Vec<PathBuf>,
    scales: Option<[f64; 3]>,
    timeline: Option<PathBuf>,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct PointsSpec {
    keep_text: bool,
    outputs: Vec<PathBuf>,
    scales: Option<[f64; 3]>,
    timeline: Option<PathBuf>,
    dry_run: bool,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct SegmentsSpec {
    columns: Vec<String>,
    points: Option<usize>,
    timeline: Option<PathBuf>,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Sweep {
    segments: Vec<usize>,
    buffers: Vec<usize>,
    threads: Vec<usize>,
    repeats: usize,
}

/// The indexes, the centroids by column, the report, and the writers' notes.
type Thinned<'py> = (Bound<'py, PyArray1<i64>>, Vec<(&'static str, Bound<'py, PyArray1<f64>>)>, String, Vec<String>);

#[pyclass(frozen, module = "gridfold._native")]
pub struct Session {
    shared: Arc<Mutex<gridfold::Session>>,
    pace: Arc<Pace>,
    turns: Turns,
}

impl Session {
    /// `kind` tells the jobs apart whose time can be foreseen from an earlier run. It is `None` for any other.
    fn fold<T: Send + 'static>(
        &self,
        py: Python<'_>,
        kind: Option<(u64, &str)>,
        input: Input,
        progress: Option<Py<PyAny>>,
        work: impl FnOnce(&mut gridfold::Session, &dyn Points, &Control) -> gridfold::Result<T> + Send + 'static,
    ) -> Outcome<T> {
        let session = self.shared.clone();
        self.pace.timed(kind.and_then(|kind| Workload::on(&input, kind)), |thread| {
            thread.fold(py, input, progress, drop, move |points, control| work(&mut lock(&session), points, control))
        })
    }

    /// Runs a map. `work` is given it ready to be watched and stopped.
    fn mapping<T: Send + 'static>(
        &self,
        py: Python<'_>,
        (map, dtype): (&job::Map, Dtype),
        input: Input,
        progress: Option<Py<PyAny>>,
        timeline: Option<PathBuf>,
        work: impl FnOnce(&mut gridfold::Session, &Map, &dyn Points) -> gridfold::Result<T> + Send + 'static,
    ) -> Outcome<T> {
        let identity = map.identity;
        let map = map.map.clone();
        let inputs = input.files();
        self.fold(py, Some((identity, &dtype.to_string())), input, progress, move |session, points, control| {
            let timeline = TimelineFile::new(timeline);
            let outputs = timeline.outputs(inputs.as_deref())?;
            let map = timeline.attach(map, Map::timeline).cancel(&control.cancel).progress(control.watcher());
            let made = work(session, &map, points)?;
            outputs.write_report(report_of(session))?;
            Ok(made)
        })
    }
}

#[pymethods]
impl Session {
    #[new]
    fn new(py: Python<'_>, settings: Settings) -> Outcome<Self> {
        let session = background::run(py, move |_| settings.open())?;
        Ok(Self { shared: Arc::new(Mutex::new(session)), pace: Arc::default(), turns: Turns::default() })
    }

    /// A `with` block is one thread's turn.
    fn __enter__(this: Bound<'_, Self>) -> Outcome<Bound<'_, Self>> {
        this.get().turns.begin(this.py())?;
        Ok(this)
    }

    #[pyo3(signature = (*_failure))]
    fn __exit__(&self, _failure: &Bound<'_, PyTuple>) {
        self.turns.end();
    }

    fn grid(
        &self,
        py: Python<'_>,
        job: &Job,
        input: Input,
        progress: Option<Py<PyAny>>,
        timeline: Option<PathBuf>,
        checkpoint: Option<(PathBuf, Option<Duration>)>,
    ) -> Outcome<Grid> {
        let identity = job.identity;
        let job = job.job.clone();
        let inputs = input.files();
        let pace = self.pace.clone();
        self.fold(py, Some((identity, "grid")), input, progress, move |session, points, control| {
            let timeline = TimelineFile::new(timeline);
            let outputs = timeline.outputs(inputs.as_deref())?;
            let mut job = timeline.attach(control.apply(job), gridfold::Job::timeline);
            if let Some((path, every)) = checkpoint {
                job = every.into_iter().fold(job.checkpoint(path), gridfold::Job::checkpoint_every);
                control.insist_on_ending();
            }
            let grid = session.run(&job, points)?;
            outputs.write(&grid).map(|_| Grid::of_job(grid, inputs, pace, identity))
        })
    }

    fn thin<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        spec: ThinSpec,
        input: Input,
        progress: Option<Py<PyAny>>,
    ) -> Outcome<Thinned<'py>> {
        let rule = spec.keep.clone();
        let kind = spec.outputs.is_empty().then_some((job.identity, rule.as_str()));
        let job = job.job.clone();
        let keep = rule.parse::<Keep>()?;
        let inputs = input.files();
        let (thinned, notes) = self.fold(py, kind, input, progress, move |session, points, control| {
            let timeline = TimelineFile::new(spec.timeline);
            let job = timeline.attach(control.apply(job), gridfold::Job::timeline);
            let outputs = control.outputs(&spec.outputs, spec.scales)?.keep_text(spec.keep_text);
            let outputs = timeline.add_to(outputs, inputs.as_deref())?;
            if spec.outputs.is_empty() {
                let thinned = session.thin(&job, &keep, points)?;
                outputs.write_report(thinned.report())?;
                return Ok((thinned, Vec::new()));
            }
            outputs.accept_points(points)?;
            session.thin_and_write(&job, &keep, points, &outputs, false)
        })?;
        let centroid = |name| Some((name, PyArray1::from_slice(py, thinned.centroids(name)?)));
        let centroids = ["x", "y", "z"].into_iter().filter_map(centroid).collect();
        let report = reports::json(thinned.report());
        let owner = Bound::new(py, Indexes(thinned.into_indexes()?))?;
        let mut indexes = owner.borrow_mut();
        let indexes = ArrayViewMut1::from((*indexes.0).as_mut());
        // SAFETY: the array keeps `owner` alive, and `Indexes` has no method that could touch or move its values.
        Ok((unsafe { PyArray1::borrow_from_array(&indexes, owner.clone().into_any()) }, centroids, report, notes))
    }

    fn thin_to_device(
        &self,
        py: Python<'_>,
        job: &Job,
        rule: &str,
        input: Input,
        progress: Option<Py<PyAny>>,
        timeline: Option<PathBuf>,
    ) -> Outcome<DeviceResult> {
        let kind = Some((job.identity, rule));
        let job = job.job.clone();
        let keep = rule.parse::<Keep>()?;
        let inputs = input.files();
        self.fold(py, kind, input, progress, move |session, points, control| {
            let timeline = TimelineFile::new(timeline);
            let outputs = timeline.outputs(inputs.as_deref())?;
            let job = timeline.attach(control.apply(job), gridfold::Job::timeline);
            let indexes = session.thin_to_device(&job, &keep, points)?;
            outputs.write_report(report_of(session))?;
            Ok(DeviceResult(indexes))
        })
    }

    /// Returns the report, or for a dry run the plan, and the writers' notes.
    fn points(
        &self,
        py: Python<'_>,
        job: &Job,
        spec: PointsSpec,
        input: Input,
        progress: Option<Py<PyAny>>,
    ) -> Outcome<(String, Vec<String>)> {
        let job = job.job.clone();
        let inputs = input.files();
        self.fold(py, None, input, progress, move |session, points, control| {
            let timeline = TimelineFile::new(spec.timeline);
            let job = timeline.attach(control.apply(job), gridfold::Job::timeline);
            let outputs = control.outputs(&spec.outputs, spec.scales)?.keep_text(spec.keep_text);
            let outputs = timeline.add_to(outputs, inputs.as_deref())?;
            if spec.dry_run {
                return Ok((reports::plan(&session.plan_points(&job, points, &outputs)?), Vec::new()));
            }
            let written = session.write_points(&job, points, &outputs)?;
            Ok((reports::json(&written.report), written.notes))
        })
    }

    /// Returns the classes if there are no outputs, the report or the plan, and the writers' notes.
    fn ground<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        spec: GroundSpec,
        input: Input,
        progress: Option<Py<PyAny>>,
    ) -> Outcome<(Bound<'py, PyArray1<u8>>, String, Vec<String>)> {
        let job = job.job.clone();
        let inputs = input.files();
        let made = self.fold(py, None, input, progress, move |session, points, control| {
            spec.run(session, job, points, inputs.as_deref(), control)
        })?;
        Ok((PyArray1::from_vec(py, made.classes), made.account, made.notes))
    }

    fn plan(&self, py: Python<'_>, job: &Job, keep: Option<&str>, input: Input) -> Outcome<String> {
        let job = job.job.clone();
        let keep = keep.map(str::parse::<Keep>).transpose()?;
        let plan = self.fold(py, None, input, None, move |session, points, control| match keep {
            Some(keep) => session.plan_thin(&control.apply(job), &keep, points),
            None => session.plan(&control.apply(job), points),
        })?;
        Ok(reports::plan(&plan))
    }

    /// Returns the number of points. With `in_place`, `out` is the one column, of that name, and `input` is not read.
    fn map(
        &self,
        map: &job::Map,
        input: Input,
        out: &Bound<'_, PyUntypedArray>,
        in_place: Option<String>,
        progress: Option<Py<PyAny>>,
        timeline: Option<PathBuf>,
    ) -> Outcome<u64> {
        let py = out.py();
        let mut out = Writable::new(out)?;
        let typed = match out.dtype {
            Dtype::U8 => map_as::<u8>,
            Dtype::I8 => map_as::<i8>,
            Dtype::U16 => map_as::<u16>,
            Dtype::I16 => map_as::<i16>,
            Dtype::U32 => map_as::<u32>,
            Dtype::I32 => map_as::<i32>,
            Dtype::U64 => map_as::<u64>,
            Dtype::I64 => map_as::<i64>,
            Dtype::F32 => map_as::<f32>,
            Dtype::F64 => map_as::<f64>,
            other => return Err(usage(format!("a map cannot write {other}")).into()),
        };
        self.mapping(py, (map, out.dtype), input, progress, timeline, move |session, map, points| {
            typed(session, map, points, in_place.as_deref(), &mut out)?;
            Ok(report_of(session).points.read)
        })
    }

    fn map_to_device(
        &self,
        py: Python<'_>,
        map: &job::Map,
        input: Input,
        dtype: &str,
        progress: Option<Py<PyAny>>,
        timeline: Option<PathBuf>,
    ) -> Outcome<DeviceResult> {
        let dtype = dtype.parse()?;
        self.mapping(py, (map, dtype), input, progress, timeline, move |session, map, points| {
            session.map_to_device(map, points, dtype).map(DeviceResult)
        })
    }

    /// With `sample`, made-up points take the place of `input`.
    fn bench(&self, py: Python<'_>, job: &Job, input: Input, sample: bool, sweep: Sweep) -> Outcome<BenchReport> {
        let Sweep { segments, buffers, threads, repeats } = sweep;
        let job = job.job.clone();
        let bench = Bench::new().segment(segments).buffers(buffers).threads(threads);
        self.fold(py, None, input, None, move |session, points, control| {
            let sample = sample.then(|| Bench::sample(session)).transpose()?;
            let points = sample.as_ref().map_or(points, |sample| sample);
            session.bench(&bench.repeats(repeats), &job.cancel(&control.cancel), points).map(BenchReport)
        })
    }

    fn segments(&self, spec: &Bound<'_, PyAny>, input: Input, progress: Option<Py<PyAny>>) -> Outcome<Segments> {
        let SegmentsSpec { columns, points, timeline } = spec.extract()?;
        let how = points.into_iter().fold(Segmentation::of(columns).bytes(SEGMENT_BYTES), Segmentation::points);
        let how = AddedColumns::read(spec)?.add_to(how)?;
        let how = spec.extract::<Arguments>()?.add_tables(how)?;
        // A loop that is left early may still hold the session.
        self.pace.forget();
        Segments::start(self.shared.clone(), input, how, progress, TimelineFile::new(timeline))
    }

    /// How many rows of this size a segment has by default: the greatest power of two that fits.
    fn rows_in_a_segment(&self, py: Python<'_>, row_bytes: usize) -> Outcome<usize> {
        let session = self.shared.clone();
        background::run(py, move |_| {
            let mut rows = 1 << (SEGMENT_BYTES / row_bytes).max(1).ilog2();
            // A plan has no more room than its points need, so these are many.
            let one = aview1(&[0u8]);
            let bytes = Columns::new().with("bytes", one.broadcast(1 << 30).expect("one value broadcasts"))?;
            loop {
                match lock(&session).plan_segments(&bytes, &Segmentation::default().points(rows * row_bytes)) {
                    Err(error) if error.kind() == ErrorKind::Memory && rows > 1 => rows /= 2,
                    planned => return planned.map(|_| rows),
                }
            }
        })
    }

    fn last_report(&self, py: Python<'_>) -> Outcome<Option<String>> {
        background::look(py, &self.shared, |session| session.last_report().map(reports::json))
    }

    fn held(&self, py: Python<'_>) -> Outcome<String> {
        background::look(py, &self.shared, |session| reports::json(&session.held()))
    }

    /// With `wait` false, a job that is still stopping is left to give its memory back when it has.
    fn release(&self, py: Python<'_>, wait: bool) -> Outcome<()> {
        self.pace.forget();
        let session = self.shared.clone();
        if !wait && session.try_lock().is_err() {
            return Ok(background::leave(move || lock(&session).release())?);
        }
        background::run(py, move |_| {
            lock(&session).release();
            Ok(())
        })
    }
}

fn map_as<T: Element>(
    session: &mut gridfold::Session,
    map: &Map,
    points: &dyn Points,
    in_place: Option<&str>,
    out: &mut Writable,
) -> gridfold::Result<()> {
    match in_place {
        Some(name) => session.map_in_place(map, name, out.values::<T>()),
        None => session.map(map, points, out.values::<T>()),
    }
}
