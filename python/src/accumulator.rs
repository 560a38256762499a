//! A grid that takes its points batch by batch.

use std::sync::{Arc, Mutex};

use pyo3::prelude::*;

use crate::background::{self, lock};
use crate::error::{Outcome, usage};
use crate::grid::Grid;
use crate::input::Input;
use crate::job::Job;
use crate::session::Settings;

#[pyclass(frozen, module = "gridfold._native")]
pub struct Accumulator {
    /// `None` once it is closed.
    shared: Arc<Mutex<Option<gridfold::Accumulator>>>,
    /// The job has this for good. That is no loss, since an interrupted batch spoils the accumulator anyway.
    cancel: gridfold::Cancel,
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
    fn new(py: Python<'_>, job: &Job, settings: Settings) -> Outcome<Self> {
        let cancel = gridfold::Cancel::new();
        let job = job.0.clone().cancel(&cancel);
        let accumulator = background::run(py, move |_| gridfold::Accumulator::new(settings.open()?, &job))?;
        Ok(Self { shared: Arc::new(Mutex::new(Some(accumulator))), cancel })
    }

    fn push(&self, py: Python<'_>, input: Input) -> Outcome<()> {
        let shared = self.shared.clone();
        let mut pushing = background::Background::start(input, None, move |points, _, _| {
            with(&shared, |accumulator| accumulator.push(points))
        })?;
        pushing.next_or(py, |interrupted| {
            if interrupted {
                self.cancel.cancel();
            }
        })?;
        Ok(pushing.stop(py, None)?)
    }

    fn snapshot(&self, py: Python<'_>) -> Outcome<Grid> {
        let shared = self.shared.clone();
        Ok(Grid::new(background::run(py, move |_| with(&shared, gridfold::Accumulator::snapshot))?, None))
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
