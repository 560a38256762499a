//! A device that is opened once, and runs job after job.

use std::str::FromStr;

use super::Job;
use crate::engine::{Choice, Choices, Devices, Goal, GridRun, Scan};
use crate::grid::{Grid, Report};
use crate::plan::{Allocation, Decoder, Plan};
use crate::source::points::Points;
use crate::util::error::{Error, Result};
use crate::util::host;

/// Runs jobs on the CPU or a GPU. Dropping it gives back everything that it took.
///
/// ```
/// # use gridfold::{Job, Session, Synthetic};
/// let mut session = Session::auto().memory(512 << 20);
/// let grid = session.run(&Job::cell(10.0).stat("top=max(z)")?, &Synthetic::new(100_000))?;
/// assert_eq!(grid.band("top")?.dim(), (100, 100));
/// # Ok::<(), gridfold::Error>(())
/// ```
pub struct Session {
    pub(crate) devices: Devices,
    last_report: Option<Report>,
}

impl Session {
    /// A session on the CPU.
    pub fn cpu() -> Self {
        Self::new(Choice::Cpu)
    }

    /// A session on this GPU. It never falls back to the CPU.
    pub fn cuda(ordinal: usize) -> Result<Self> {
        let mut session = Self::new(Choice::Cuda(ordinal));
        session.devices.gpu()?;
        Ok(session)
    }

    /// A session that runs each job wherever it should finish first. It touches no GPU until a job would gain by it.
    pub fn auto() -> Self {
        Self::new(Choice::Auto)
    }

    fn new(choice: Choice) -> Self {
        Self { devices: Devices::new(choice), last_report: None }
    }

    /// The most that a job may allocate on its device; on the CPU, that is RAM. The default is what is free.
    #[must_use]
    pub fn memory(mut self, bytes: u64) -> Self {
        self.devices.settings.memory = Some(bytes);
        self
    }

    /// How many host threads to use, from 1 to 1,024. The default is one for each core.
    #[must_use]
    pub fn threads(self, threads: usize) -> Self {
        self.choosing(|chosen| Choices { threads: Some(threads), ..chosen })
    }

    /// The most points to fold at once, from 1 to 2³¹. It never changes the answer.
    #[must_use]
    pub fn segment(self, points: usize) -> Self {
        self.choosing(|chosen| Choices { segment: Some(points), ..chosen })
    }

    /// How many staging buffers a GPU has, from 1 to 64. With one, copies and kernels take turns.
    #[must_use]
    pub fn buffers(self, buffers: usize) -> Self {
        self.choosing(|chosen| Choices { buffers: Some(buffers), ..chosen })
    }

    /// Whether the host finds each point's cell and sends a GPU that in place of the coordinates. The default is to do
    /// so where that should be quicker.
    #[must_use]
    pub fn narrow(mut self, narrow: bool) -> Self {
        self.devices.settings.narrow = Some(narrow);
        self
    }

    /// Where LAZ is decompressed when a job runs on a GPU. With [`Decoder::Gpu`], an `auto` session takes the GPU for
    /// any job that has LAZ for it, and a CPU session refuses such a job.
    #[must_use]
    pub fn decode(mut self, decoder: Decoder) -> Self {
        self.devices.settings.decoder = decoder;
        self
    }

    /// Folds the points into a grid.
    ///
    /// A job with bounds that is run again on other [`Columns`](crate::Columns) plans, compiles and allocates nothing.
    pub fn run(&mut self, job: &Job, points: &dyn Points) -> Result<Grid> {
        self.devices.remote_needs(&job.spec).meet(points, |points| {
            self.reporting(|devices| {
                let grid = GridRun::fold(devices, &job.spec, Scan::new(points, &job.spec.monitor))?;
                Ok((grid.report().clone(), grid))
            })
        })
    }

    /// What [`run`](Self::run) would do and take. If neither the job nor the headers give bounds, this reads the points.
    pub fn plan(&mut self, job: &Job, points: &dyn Points) -> Result<Plan> {
        self.devices.remote_needs(&job.spec).meet(points, |points| {
            GridRun::plan(&mut self.devices, &job.spec, Scan::new(points, &job.spec.monitor), Goal::Grid)
        })
    }

    /// The account of the last job of any kind, unless that failed.
    ///
    /// For a map or a loop over segments it has no cells, and every point counts as `used`.
    pub fn last_report(&self) -> Option<&Report> {
        self.last_report.as_ref()
    }

    /// Everything that is held between jobs: staging buffers, pinned slots, compiled kernels, what a repeated job
    /// reuses, and this session's [`Buffer`](crate::Buffer)s and results on the GPU that are still alive.
    pub fn held(&self) -> Vec<Allocation> {
        self.devices.held()
    }

    /// Gives back all that the session holds, its share of the CUDA context included. The next job opens the GPU again.
    ///
    /// A [`Buffer`](crate::Buffer), a [`RawKernel`](crate::RawKernel) or a result on the GPU that is still alive keeps itself
    /// and the context.
    pub fn release(&mut self) {
        self.devices.release();
    }

    /// Calls `write`. With `releases`, the session is released meanwhile, which hides the moment that takes.
    pub(super) fn releasing_during<T>(&mut self, releases: bool, write: impl FnOnce() -> T) -> Result<T> {
        if releases { Ok(host::join(write, || self.release())?.0) } else { Ok(write()) }
    }

    /// Runs a job of any kind, and keeps its report.
    pub(crate) fn reporting<T>(&mut self, job: impl FnOnce(&mut Devices) -> Result<(Report, T)>) -> Result<T> {
        self.last_report = None;
        let (report, result) = job(&mut self.devices)?;
        self.last_report = Some(report);
        Ok(result)
    }

    fn choosing(mut self, choose: impl FnOnce(Choices) -> Choices) -> Self {
        self.devices.settings.chosen = choose(self.devices.settings.chosen).bounded();
        self
    }
}

/// Opens `auto`, `cpu`, `cuda` or `cuda:N`.
impl FromStr for Session {
    type Err = Error;

    fn from_str(device: &str) -> Result<Self> {
        let name = device.trim().to_ascii_lowercase();
        match (name.as_str(), name.strip_prefix("cuda:").and_then(|ordinal| ordinal.parse().ok())) {
            ("auto", _) => Ok(Self::auto()),
            ("cpu", _) => Ok(Self::cpu()),
            ("cuda", _) => Self::cuda(0),
            (_, Some(ordinal)) => Self::cuda(ordinal),
            _ => {
                Err(Error::usage(format!("there is no device named `{device}`")).help("use auto, cpu, cuda or cuda:N"))
            }
        }
    }
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Session")
            .field("device", &self.devices.choice)
            .field("settings", &self.devices.settings)
            .finish_non_exhaustive()
    }
}
