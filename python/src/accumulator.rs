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
}

fn with<T>(
    shared: &Mutex<Option<gridfold::Accumulator>>,
    work: impl FnOnce(&mut gridfold::Accumulator) -> gridfold::Result<T>,
) -> gridfold::Result<T> {
    work(lock(shared).as_mut().ok_or_else(|| usage("the accumulator is closed").help("start a new one"))?)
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
        let job = job.0.clone().cancel(&cancel).progress(move |now| lock(&current)(now));
        let job = timeline.attach(job, gridfold::Job::timeline);
        let accumulator = background::run(py, move |_| gridfold::Accumulator::new(settings.open()?, &job))?;
        Ok(Self { shared: Arc::new(Mutex::new(Some(accumulator))), cancel, watcher, timeline })
    }

    fn push(&self, py: Python<'_>, input: Input, progress: Option<Py<PyAny>>) -> Outcome<()> {
        self.timeline.outputs(input.files().as_deref())?;
        let shared = self.shared.clone();
        let watcher = self.watcher.clone();
        let mut pushing = background::Background::start(input, progress, move |points, control, _| {
            with(&shared, |accumulator| {
                *lock(&watcher) = Box::new(control.watcher());
                accumulator.push(points)
            })
        })?;
        pushing.next_or(py, |interrupted| {
            if interrupted {
                self.cancel.cancel();
            }
        })?;
        pushing.stop(py, None)?;
        Ok(pushing.show_progress(py)?)
    }

    fn snapshot(&self, py: Python<'_>) -> Outcome<Grid> {
        let shared = self.shared.clone();
        let outputs = self.timeline.outputs(None)?;
        let grid = background::run(py, move |_| {
            let grid = with(&shared, gridfold::Accumulator::snapshot)?;
            outputs.write_report(grid.report())?;
            Ok(grid)
        })?;
        Ok(Grid::new(grid, None))
    }

    fn held(&self, py: Python<'_>) -> Outcome<String> {
        let shared = self.shared.clone();
        let held = move |_: &_| Ok(lock(&shared).as_ref().map(|open| open.session().held()).unwrap_or_default());
        Ok(crate::reports::json(&background::run(py, held)?))
    }

    fn close(&self, py: Python<'_>) -> Outcome<()> {
        let shared = self.shared.clone();
        background::run(py, move |_| {
            *lock(&shared) = None;
            Ok(())
        })
    }
}
