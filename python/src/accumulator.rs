//! A grid that takes its points batch by batch.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use gridfold::Progress;
use pyo3::prelude::*;

use crate::background::{self, lock};
use crate::error::{Outcome, usage};
use crate::grid::Grid;
use crate::input::Input;
use crate::job::Job;
use crate::pace::{Pace, Workload};
use crate::session::Settings;
use crate::timeline::TimelineFile;

type Watcher = Box<dyn Fn(Progress) + Send>;

#[pyclass(frozen, module = "gridfold._native")]
pub struct Accumulator {
    /// `None` once it is closed.
    shared: Arc<Mutex<Option<gridfold::Accumulator>>>,
    /// The job has this for good. That is no loss, since an interrupted batch spoils the accumulator anyway.
    cancel: gridfold::Cancel,
    /// Where the job's progress goes. Each batch puts its own here.
    watcher: Arc<Mutex<Watcher>>,
    timeline: TimelineFile,
    pace: Arc<Pace>,
}

fn with<T>(
    shared: &Mutex<Option<gridfold::Accumulator>>,
    work: impl FnOnce(&mut gridfold::Accumulator) -> gridfold::Result<T>,
) -> gridfold::Result<T> {
    work(lock(shared).as_mut().ok_or_else(|| usage("the accumulator is closed").help("start a new one"))?)
}

impl Accumulator {
    /// Does work that reads no points, and so takes about as long each time.
    fn on_planes<T: Send + 'static>(
        &self,
        py: Python<'_>,
        kind: &str,
        work: impl FnOnce(&mut gridfold::Accumulator) -> gridfold::Result<T> + Send + 'static,
    ) -> Outcome<T> {
        let shared = self.shared.clone();
        self.pace.timed(Some(Workload::new(kind, 1)), |thread| thread.run(py, move |_| with(&shared, work)))
    }
}

#[pymethods]
impl Accumulator {
    #[new]
    fn new(py: Python<'_>, job: &Job, settings: Settings, timeline: Option<PathBuf>) -> Outcome<Self> {
        let cancel = gridfold::Cancel::new();
        let timeline = TimelineFile::new(timeline);
        timeline.outputs(None)?;
        let watcher = Arc::new(Mutex::new(Box::new(drop) as Watcher));
        let current = watcher.clone();
        let job = job.job.clone().cancel(&cancel).progress(move |now| lock(&current)(now));
        let job = timeline.attach(job, gridfold::Job::timeline);
        let accumulator = background::run(py, move |_| gridfold::Accumulator::new(settings.open()?, &job))?;
        Ok(Self { shared: Arc::new(Mutex::new(Some(accumulator))), cancel, watcher, timeline, pace: Arc::default() })
    }

    fn push(
        &self,
        py: Python<'_>,
        input: Input,
        params: Vec<(String, f64)>,
        progress: Option<Py<PyAny>>,
    ) -> Outcome<()> {
        self.timeline.outputs(input.files().as_deref())?;
        let shared = self.shared.clone();
        let watcher = self.watcher.clone();
        let stop = |interrupted| {
            if interrupted {
                self.cancel.cancel();
            }
        };
        self.pace.timed(Workload::on(&input, "push"), |thread| {
            thread.fold(py, input, progress, stop, move |points, control| {
                let params = Vec::from_iter(params.iter().map(|(name, value)| (name.as_str(), *value)));
                with(&shared, |accumulator| {
                    *lock(&watcher) = Box::new(control.watcher());
                    accumulator.push_with(points, &params)
                })
            })
        })
    }

    fn snapshot(&self, py: Python<'_>) -> Outcome<Grid> {
        let outputs = self.timeline.outputs(None)?;
        let grid = self.on_planes(py, "snapshot", move |accumulator| {
            let grid = accumulator.snapshot()?;
            outputs.write_report(grid.report())?;
            Ok(grid)
        })?;
        Ok(Grid::of_job(grid, None, self.pace.clone(), 0))
    }

    fn clear(&self, py: Python<'_>) -> Outcome<()> {
        self.on_planes(py, "clear", gridfold::Accumulator::clear)
    }

    fn held(&self, py: Python<'_>) -> Outcome<String> {
        let held = background::look(py, &self.shared, |open| open.as_ref().map(|open| open.session().held()))?;
        Ok(crate::reports::json(&held.unwrap_or_default()))
    }

    fn close(&self, py: Python<'_>) -> Outcome<()> {
        let shared = self.shared.clone();
        background::run(py, move |_| {
            *lock(&shared) = None;
            Ok(())
        })
    }
}
