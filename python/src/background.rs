//! Runs the library on a thread of its own. The caller's thread waits without the GIL, and wakes to do what only it can:
//! handle signals, show progress, and run a generator. Work that is known to be short runs on the caller's thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, unbounded};
use gridfold::{Cancel, ErrorKind, Outputs, Points, Progress};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;

use crate::error::{Error, Outcome, Raised};
use crate::input::{Feed, Input};

/// How often a waiting thread looks for signals.
pub const TICK: Duration = Duration::from_millis(50);
/// After Ctrl-C, work that cannot stop this soon, such as a compile or a read of a pipe, is left to end by itself.
const GRACE: Duration = Duration::from_millis(500);

static IMPORTED_BY: AtomicU32 = AtomicU32::new(0);

pub fn remember_process() {
    IMPORTED_BY.store(std::process::id(), Ordering::Relaxed);
}

/// A panic has been reported to Python already, and what it left behind is still sound to drop or to use.
pub fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What work needs in order to be watched and stopped.
#[derive(Clone, Default)]
pub struct Control {
    pub cancel: Cancel,
    latest: Arc<Mutex<Option<Progress>>>,
    must_end: Arc<AtomicBool>,
}

impl Control {
    /// Outputs that stop when the job is cancelled. `scales` are the steps of the coordinates in any LAS file.
    pub fn outputs(&self, paths: &[PathBuf], scales: Option<[f64; 3]>) -> gridfold::Result<Outputs> {
        let outputs = Outputs::new(paths)?.cancel(&self.cancel);
        Ok(scales.into_iter().fold(outputs, Outputs::scales))
    }

    pub fn watcher(&self) -> impl Fn(Progress) + Send + Sync + 'static {
        let latest = self.latest.clone();
        move |now| {
            // Threads report out of order.
            let mut latest = lock(&latest);
            if latest.is_none_or(|last| (last.pass, last.points) < (now.pass, now.points)) {
                *latest = Some(now);
            }
        }
    }

    /// Has the caller wait for the work after one Ctrl-C, since it has something to save. A second still gets out.
    pub fn insist_on_ending(&self) {
        self.must_end.store(true, Ordering::Relaxed);
    }

    fn latest(&self) -> Option<Progress> {
        *lock(&self.latest)
    }

    pub fn apply(&self, job: gridfold::Job) -> gridfold::Job {
        job.cancel(&self.cancel).progress(self.watcher())
    }
}

enum Event<T> {
    Hungry,
    Made(gridfold::Result<T>),
}

/// The work's way to its caller.
pub struct Line<T>(Sender<Event<T>>);

impl<T> Line<T> {
    /// Hands over a result before the last.
    pub fn send(&self, made: T) {
        // The caller only stops listening after it has cancelled the work.
        let _ = self.0.send(Event::Made(Ok(made)));
    }
}

pub struct Background<T> {
    events: Receiver<Event<T>>,
    thread: Option<JoinHandle<()>>,
    control: Control,
    feed: Option<Feed>,
    /// Called with the pass, its points so far, and their total.
    progress: Option<Py<PyAny>>,
    last_tick: Instant,
    shown: Option<Progress>,
}

/// Where work runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Thread {
    Own,
    /// Nothing can interrupt the work there, and its progress is shown only at the end.
    Callers,
}

impl Thread {
    /// Does work that reads no points.
    pub fn run<T: Send + 'static>(
        self,
        py: Python<'_>,
        work: impl FnOnce(&Control) -> gridfold::Result<T> + Send + 'static,
    ) -> Outcome<T> {
        match self {
            Self::Own => Background::spawn(None, None, |control, _| work(control))?.finish(py, drop),
            Self::Callers => here(py, || work(&Control::default())),
        }
    }

    /// Does work on points. `unblock` is as for [`Background::next_or`].
    pub fn fold<T: Send + 'static>(
        self,
        py: Python<'_>,
        input: Input,
        progress: Option<Py<PyAny>>,
        unblock: impl FnOnce(bool),
        work: impl FnOnce(&dyn Points, &Control) -> gridfold::Result<T> + Send + 'static,
    ) -> Outcome<T> {
        let (Self::Callers, Input::Columns { columns, .. }) = (self, &input) else {
            return Background::start(input, progress, |points, control, _| work(points, control))?.finish(py, unblock);
        };
        let control = Control::default();
        let made = here(py, || work(columns, &control))?;
        if let Some((show, now)) = progress.zip(control.latest()) {
            show_progress(py, &show, now)?;
        }
        Ok(made)
    }
}

/// Does work that reads no points, on a thread of its own.
pub fn run<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce(&Control) -> gridfold::Result<T> + Send + 'static,
) -> Outcome<T> {
    Thread::Own.run(py, work)
}

/// Opens a file. A URL gets a thread of its own, so that Ctrl-C ends a wait for its server.
pub fn open<T: Send + 'static>(py: Python<'_>, path: &Path, open: fn(PathBuf) -> gridfold::Result<T>) -> Outcome<T> {
    let thread = if gridfold::url::is_url(path) { Thread::Own } else { Thread::Callers };
    let path = path.to_owned();
    thread.run(py, move |_| open(path))
}

/// Does work on points, on a thread of its own.
pub fn fold<T: Send + 'static>(
    py: Python<'_>,
    input: Input,
    progress: Option<Py<PyAny>>,
    work: impl FnOnce(&dyn Points, &Control) -> gridfold::Result<T> + Send + 'static,
) -> Outcome<T> {
    Thread::Own.fold(py, input, progress, drop, work)
}

/// Takes a quick look at something that a job may still have locked. Only then does it need a thread.
pub fn look<S: Send + 'static, T: Send + 'static>(
    py: Python<'_>,
    shared: &Arc<Mutex<S>>,
    look: impl FnOnce(&S) -> T + Send + 'static,
) -> Outcome<T> {
    if let Ok(free) = shared.try_lock() {
        return Ok(look(&free));
    }
    let shared = shared.clone();
    run(py, move |_| Ok(look(&lock(&shared))))
}

/// Starts work that nobody waits for.
pub fn leave(work: impl FnOnce() + Send + 'static) -> gridfold::Result<()> {
    std::thread::Builder::new().spawn(work).map(drop).map_err(no_thread)
}

/// Does work on the caller's thread, without the GIL.
pub fn here<T: Send>(py: Python<'_>, work: impl FnOnce() -> gridfold::Result<T> + Send) -> Outcome<T> {
    let outcome = py.detach(|| catch_unwind(AssertUnwindSafe(|| with_live_pool(work))).ok());
    Ok(outcome.ok_or_else(panicked)??)
}

fn panicked() -> Raised {
    Error::new_err("gridfold has met a bug of its own, described on standard error").into()
}

fn show_progress(py: Python<'_>, show: &Py<PyAny>, now: Progress) -> PyResult<()> {
    show.call1(py, (now.pass, now.points, now.total)).map(drop)
}

impl<T: Send + 'static> Background<T> {
    pub fn start(
        input: Input,
        progress: Option<Py<PyAny>>,
        work: impl FnOnce(&dyn Points, &Control, &Line<T>) -> gridfold::Result<T> + Send + 'static,
    ) -> Outcome<Self> {
        let (source, feed) = input.split();
        Self::spawn(feed, progress, |control, line| {
            source.read(|| drop(line.0.send(Event::Hungry)), |points| work(points, control, line))
        })
    }

    fn spawn(
        feed: Option<Feed>,
        progress: Option<Py<PyAny>>,
        work: impl FnOnce(&Control, &Line<T>) -> gridfold::Result<T> + Send + 'static,
    ) -> Outcome<Self> {
        let (sender, events) = unbounded();
        let control = Control::default();
        let line = Line(sender);
        let theirs = control.clone();
        // The stack is as large as a main thread's, for which the limits on expressions were set.
        let thread = std::thread::Builder::new().name("gridfold".into()).stack_size(8 << 20).spawn(move || {
            let made = with_live_pool(|| gridfold::heeding(&theirs.cancel, || work(&theirs, &line)));
            let _ = line.0.send(Event::Made(made));
        });
        let thread = Some(thread.map_err(no_thread)?);
        Ok(Self { events, thread, control, feed, progress, last_tick: Instant::now(), shown: None })
    }

    /// The work's next result. After an error the work is over; `unblock` is called first, for work that waits on
    /// something of the caller's, and is told whether this is an interruption.
    pub fn next_or(&mut self, py: Python<'_>, unblock: impl FnOnce(bool)) -> Outcome<T> {
        self.wait(py).map_err(|raised| {
            let error = PyErr::from(raised);
            let interrupted = !error.is_instance_of::<PyException>(py);
            unblock(interrupted);
            let hurried = interrupted && !self.control.must_end.load(Ordering::Relaxed);
            self.stop(py, hurried.then_some(GRACE)).err().unwrap_or(error).into()
        })
    }

    fn finish(mut self, py: Python<'_>, unblock: impl FnOnce(bool)) -> Outcome<T> {
        let made = self.next_or(py, unblock)?;
        self.stop(py, None)?;
        self.show_progress(py)?;
        Ok(made)
    }

    fn wait(&mut self, py: Python<'_>) -> Outcome<T> {
        loop {
            if self.last_tick.elapsed() >= TICK {
                self.last_tick = Instant::now();
                py.check_signals()?;
                self.show_progress(py)?;
            }
            match py.detach(|| self.events.recv_timeout(TICK)) {
                Ok(Event::Made(made)) => return Ok(made?),
                Ok(Event::Hungry) => self.feed.iter().try_for_each(|feed| feed.serve(py))?,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(panicked()),
            }
        }
    }

    pub fn show_progress(&mut self, py: Python<'_>) -> PyResult<()> {
        let latest = self.control.latest();
        if let (Some(show), Some(now)) = (&self.progress, latest.filter(|_| latest != self.shown)) {
            self.shown = latest;
            show_progress(py, show, now)?;
        }
        Ok(())
    }

    /// Cancels the work, and waits until it has let go of everything, or for `patience`. Only a signal makes it fail.
    pub fn stop(&mut self, py: Python<'_>, patience: Option<Duration>) -> PyResult<()> {
        self.control.cancel.cancel();
        self.feed = None;
        let (Some(thread), started) = (self.thread.take(), Instant::now()) else { return Ok(()) };
        while patience.is_none_or(|patience| started.elapsed() < patience) {
            match py.detach(|| self.events.recv_timeout(TICK).map(drop)) {
                Err(RecvTimeoutError::Disconnected) => {
                    // A panic has been printed, and `wait` raises for it.
                    let _ = py.detach(|| thread.join());
                    break;
                }
                Err(RecvTimeoutError::Timeout) => py.check_signals()?,
                Ok(()) => {}
            }
        }
        Ok(())
    }
}

impl<T> Drop for Background<T> {
    fn drop(&mut self) {
        self.control.cancel.cancel();
    }
}

fn no_thread(cause: impl std::fmt::Display) -> gridfold::Error {
    gridfold::Error::new(ErrorKind::Memory, "cannot start a thread").because(cause)
}

/// A fork leaves rayon's global pool with no threads, and work that was given to it would wait for ever.
fn with_live_pool<T: Send>(work: impl FnOnce() -> gridfold::Result<T> + Send) -> gridfold::Result<T> {
    match IMPORTED_BY.load(Ordering::Relaxed) == std::process::id() {
        true => work(),
        false => rayon::ThreadPoolBuilder::new().build().map_err(no_thread)?.install(work),
    }
}
