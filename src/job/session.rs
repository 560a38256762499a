//! A device that is opened once, and runs job after job.

use std::str::FromStr;

use super::Job;
use super::passes::Run;
use crate::cuda::Gpu;
use crate::error::{Error, Result};
use crate::grid::Grid;
use crate::host;
use crate::plan::{Allocation, Plan};
use crate::points::Points;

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
    pub(super) device: Choice,
    /// Open from the start for [`Choice::Cuda`], and from the first job that wants it for [`Choice::Auto`].
    pub(super) gpu: Option<Gpu>,
    pub(super) settings: Settings,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Choice {
    Auto,
    Cpu,
    Cuda(usize),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    pub memory: Option<u64>,
    pub threads: usize,
    pub segment: Option<usize>,
}

/// Beyond these, a setting is a slip of the finger.
const MOST_THREADS: usize = 1024;
const LARGEST_SEGMENT: usize = 1 << 31;

impl Session {
    /// A session on the CPU.
    pub fn cpu() -> Self {
        Self::new(Choice::Cpu, None)
    }

    /// A session on this GPU. It never falls back to the CPU.
    pub fn cuda(ordinal: usize) -> Result<Self> {
        Ok(Self::new(Choice::Cuda(ordinal), Some(Gpu::open(ordinal)?)))
    }

    /// A session that runs each job wherever it should finish first. It touches no GPU until a job would gain by it.
    pub fn auto() -> Self {
        Self::new(Choice::Auto, None)
    }

    fn new(device: Choice, gpu: Option<Gpu>) -> Self {
        Self { device, gpu, settings: Settings { memory: None, threads: host::cores(), segment: None } }
    }

    /// The most that a job may allocate on its device; on the CPU, that is RAM. The default is what is free.
    #[must_use]
    pub fn memory(mut self, bytes: u64) -> Self {
        self.settings.memory = Some(bytes);
        self
    }

    /// How many host threads to use, from 1 to 1,024. The default is one for each core.
    #[must_use]
    pub fn threads(mut self, threads: usize) -> Self {
        self.settings.threads = threads.clamp(1, MOST_THREADS);
        self
    }

    /// The most points to fold at once, from 1 to 2³¹. It never changes the answer.
    #[must_use]
    pub fn segment(mut self, points: usize) -> Self {
        self.settings.segment = Some(points.clamp(1, LARGEST_SEGMENT));
        self
    }

    /// Folds the points into a grid.
    pub fn run(&mut self, job: &Job, points: &dyn Points) -> Result<Grid> {
        Run::start(self, job, points, Run::fold)
    }

    /// What [`run`](Self::run) would do and take. If neither the job nor the headers give bounds, this reads the points.
    pub fn plan(&mut self, job: &Job, points: &dyn Points) -> Result<Plan> {
        Run::start(self, job, points, Run::plan)
    }

    /// Everything that the session holds on its GPU, or has pinned.
    pub fn held(&self) -> Vec<Allocation> {
        self.gpu.as_ref().map(Gpu::held).unwrap_or_default()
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
            .field("device", &self.device)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
