//! The library's loop over segments, turned inside out: it stops in each segment until Python asks for the next.

use std::sync::{Arc, Mutex};

use crossbeam_channel::{Sender, bounded};
use gridfold::{ErrorKind, Segmentation};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::background::{Background, lock};
use crate::dlpack;
use crate::error::Outcome;
use crate::input::Input;
use crate::timeline::{TimelineFile, report_of};

#[pyclass(frozen, module = "gridfold._native")]
pub struct Lease {
    lease: gridfold::Lease,
    #[pyo3(get)]
    names: Vec<String>,
    #[pyo3(get)]
    points: usize,
    #[pyo3(get)]
    first_index: u64,
    #[pyo3(get)]
    stream: usize,
}

#[pymethods]
impl Lease {
    #[getter]
    fn ordinal(&self) -> usize {
        self.lease.ordinal()
    }

    /// Its type and its address.
    fn column(&self, name: &str) -> Outcome<(String, u64)> {
        let (column, address) = self.lease.column(name)?;
        Ok((column.dtype().to_string(), address))
    }

    fn dlpack<'py>(&self, py: Python<'py>, view: dlpack::View, versioned: bool) -> PyResult<Bound<'py, PyCapsule>> {
        dlpack::capsule(py, Box::new(self.lease.clone()), self.lease.ordinal(), view, versioned)
    }

    fn hand_to(&self, stream: usize) -> Outcome<()> {
        // SAFETY: the package passes a default stream, or one that its owner has just named as about to be used.
        Ok(unsafe { self.lease.hand_to(stream) }?)
    }

    fn take_from_default(&self) -> Outcome<()> {
        const LEGACY_DEFAULT: usize = 1;
        // SAFETY: it is a default stream.
        Ok(unsafe { self.lease.take_from(LEGACY_DEFAULT) }?)
    }

    fn synchronize(&self, py: Python<'_>) -> Outcome<()> {
        Ok(py.detach(|| self.lease.synchronize())?)
    }
}

#[pyclass(module = "gridfold._native")]
pub struct Segments {
    /// Lets the loop go on. Dropping it ends the loop.
    go_on: Option<Sender<()>>,
    /// Whether the loop is waiting in a segment.
    waiting: bool,
    background: Background<Option<Lease>>,
}

impl Segments {
    pub fn start(
        session: Arc<Mutex<gridfold::Session>>,
        input: Input,
        how: Segmentation,
        progress: Option<Py<PyAny>>,
        timeline: TimelineFile,
    ) -> Outcome<Self> {
        let (go_on, told) = bounded(1);
        let inputs = input.files();
        let background = Background::start(input, progress, move |points, control, line| {
            let outputs = timeline.outputs(inputs.as_deref())?;
            let how = timeline.attach(how, Segmentation::timeline).cancel(&control.cancel).progress(control.watcher());
            let lend = |segment: &gridfold::Segment<'_>| {
                line.send(Some(Lease {
                    lease: segment.lease(),
                    names: segment.columns().iter().map(|column| column.name().into()).collect(),
                    points: segment.len(),
                    first_index: segment.first_index(),
                    stream: segment.stream(),
                }));
                told.recv().map_err(|_| gridfold::Error::new(ErrorKind::Cancelled, "the loop was left"))
            };
            let mut session = lock(&session);
            session.segments(points, &how, lend)?;
            outputs.write_report(report_of(&session))?;
            Ok(None)
        })?;
        Ok(Self { go_on: Some(go_on), waiting: false, background })
    }
}

#[pymethods]
impl Segments {
    /// `None` at the end, when all that was launched has finished.
    fn advance(&mut self, py: Python<'_>) -> Outcome<Option<Lease>> {
        if let Some(go_on) = self.go_on.as_ref().filter(|_| self.waiting) {
            // A loop that has ended says why below.
            let _ = go_on.send(());
        }
        let next = self.background.next_or(py, |_| self.go_on = None);
        self.waiting = matches!(next, Ok(Some(_)));
        if matches!(next, Ok(None)) {
            self.background.show_progress(py)?;
        }
        next
    }

    fn close(&mut self, py: Python<'_>) -> PyResult<()> {
        self.go_on = None;
        self.background.stop(py, None)
    }
}
