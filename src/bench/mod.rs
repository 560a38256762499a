//! Finds the fastest segment size for a job on this machine, and what limits it.

mod clouds;
mod limits;
mod plot;
mod recommend;
mod report;
mod trial;

use std::time::Instant;

pub use report::{BenchLimits, BenchReport, BenchSetting, BenchStage};
use trial::Trial;

use crate::api::{Job, Session};
use crate::engine::{Choices, Devices, Scan, find_bad_files};
use crate::grid::{Grid, Report};
use crate::program::expr::Evaluator;
use crate::source::points::{Columns, Points, Synthetic};
use crate::util::cancel::Cancel;
use crate::util::error::{Error, ErrorKind, Result};

const CPU_SEGMENTS: [usize; 5] = [1 << 9, 1 << 11, 1 << 15, 1 << 17, 1 << 20];
const GPU_SEGMENTS: [usize; 5] = [1 << 14, 1 << 16, 1 << 20, 1 << 22, 1 << 24];
/// What people guess, and so what the baselines use.
const GUESSED_SEGMENT: usize = 1_000_000;

/// What [`Session::bench`] tries. The plan's own choice is always among the values of each option.
#[derive(Clone, Debug)]
pub struct Bench {
    segments: Vec<usize>,
    buffers: Vec<usize>,
    threads: Vec<usize>,
    repeats: usize,
}

impl Default for Bench {
    fn default() -> Self {
        Self { segments: Vec::new(), buffers: Vec::new(), threads: Vec::new(), repeats: 5 }
    }
}

impl Bench {
    /// Segment sizes that suit the device, each timed five times.
    pub fn new() -> Self {
        Self::default()
    }

    /// These segment sizes instead.
    #[must_use]
    pub fn segment(self, points: impl Into<Vec<usize>>) -> Self {
        Self { segments: points.into(), ..self }
    }

    /// On a GPU, each segment size with each of these numbers of staging buffers.
    #[must_use]
    pub fn buffers(self, buffers: impl Into<Vec<usize>>) -> Self {
        Self { buffers: buffers.into(), ..self }
    }

    /// Each of the other settings with each of these numbers of threads.
    #[must_use]
    pub fn threads(self, threads: impl Into<Vec<usize>>) -> Self {
        Self { threads: threads.into(), ..self }
    }

    /// How often each setting is timed, after one run to warm up. With fewer than three, the default is recommended.
    #[must_use]
    pub fn repeats(self, repeats: usize) -> Self {
        Self { repeats: repeats.max(1), ..self }
    }

    /// Points to use where there are none at hand: the [`Synthetic`] terrain as arrays in memory, as many
    /// as suit the session's device.
    pub fn sample(session: &mut Session) -> Result<Columns<'static>> {
        let wanted =
            if session.devices.gpu().is_ok() { 1 << 28 } else { session.devices.settings.threads() as u64 * (1 << 24) };
        clouds::load(Synthetic::new(wanted.min(1 << 28).min(crate::util::host::available_memory() / 60)))
    }

    fn choices(&self, on_gpu: bool, points: u64) -> Vec<Choices> {
        let usual =
            if on_gpu { GPU_SEGMENTS } else { CPU_SEGMENTS }.into_iter().filter(|&segment| (segment as u64) < points);
        let segments = if self.segments.is_empty() { usual.collect() } else { self.segments.clone() };
        // Each option's default is tried beside each value of the others, which shows which option a gain is due to.
        let with_default =
            |values: &[usize]| Vec::from_iter([None].into_iter().chain(values.iter().copied().map(Some)));
        let mut all = Vec::new();
        for threads in with_default(&self.threads) {
            for buffers in with_default(if on_gpu { &self.buffers } else { &[] }) {
                all.extend(
                    with_default(&segments).into_iter().map(|segment| Choices { segment, buffers, threads }.bounded()),
                );
            }
        }
        all
    }
}

impl Session {
    /// Measures the machine's limits, and then the job at each setting. A session on `auto` measures its GPU if it has one.
    ///
    /// It uses as many of the first points as take a fifth of a second, and decodes them where the whole job would.
    /// It fails if two settings give different grids.
    pub fn bench(&mut self, bench: &Bench, job: &Job, points: &dyn Points) -> Result<BenchReport> {
        self.devices.remote_needs(&job.spec).meet(points, |points| {
            if points.stats().once {
                return Err(Error::usage("a benchmark reads its points many times, and these can be read once")
                    .help("give it arrays or files"));
            }
            if let Some(column) = points.stats().on_gpu.first() {
                return Err(Error::usage(format!(
                    "a benchmark tunes how points reach the GPU, and `{}` is there",
                    column.name
                ))
                .help("give it arrays on the host, or files"));
            }
            job.spec.expect_no_checkpoint("a benchmark")?;
            self.reporting(|devices| {
                let mut devices = devices.on_gpu_if_any();
                devices.settings.saved.clear();
                let mut scan = Scan::new(points, &job.spec.monitor);
                let (program, _) = job.spec.compile(points.schema(), &scan.stats(), &|_| None)?;
                if let Some(geometry) = job.spec.cells.bounded(&program.axis_columns()) {
                    scan.prune(&program, &geometry, false);
                }
                find_bad_files(&mut devices, &scan, &program)?;
                let trial = Trial::calibrated(&mut devices, &job.spec, scan.cloud())?;
                let (mut report, measured) = bench.sweep(&mut devices, &trial)?;
                report.skipped = scan.skipped();
                Ok((report, measured))
            })
        })
    }
}

impl Bench {
    /// Also returns the report of a run at the default setting.
    fn sweep(&self, devices: &mut Devices, trial: &Trial<'_>) -> Result<(Report, BenchReport)> {
        let expected = trial.run(devices)?;
        let report = expected.report().clone();
        let usual = devices.settings.chosen;
        let choose = |devices: &mut Devices, choices: &Choices| {
            devices.settings.chosen = Choices { threads: choices.threads.or(usual.threads), ..*choices };
        };
        let all = self.choices(report.device != "cpu", report.points.read);
        let mut times = vec![Vec::new(); all.len()];
        // The settings take turns, so that a busy spell on the machine falls on all alike.
        for _ in 0..self.repeats {
            for (choices, times) in all.iter().zip(&mut times) {
                choose(devices, choices);
                match trial.warm_up(devices) {
                    Err(error) if error.kind() == ErrorKind::Memory => continue,
                    warmed => warmed?,
                }
                let started = Instant::now();
                let grid = trial.run(devices)?;
                times.push(started.elapsed().as_secs_f64());
                expect_same(&expected, &grid)?;
            }
        }
        let mut settings = Vec::new();
        for (choices, times) in all.iter().zip(times).filter(|(_, times)| !times.is_empty()) {
            choose(devices, choices);
            settings.push(BenchSetting::new(*choices, report.points.read, times, limits::measure(devices, trial)?));
        }
        devices.settings.chosen = usual;
        let machine = limits::machine(devices, &report)?;
        let measured = BenchReport::new(machine, &report, settings, limits::baselines(devices, trial, &expected)?);
        Ok((report, measured))
    }
}

/// Float sums may differ by their rounding.
fn expect_same(expected: &Grid, found: &Grid) -> Result<()> {
    let bands = expected.names().len();
    let evaluator = &mut Evaluator::default();
    let near = |(a, b): (&f64, &f64)| a == b || a.is_nan() && b.is_nan() || (a - b).abs() <= 1e-9 * a.abs().max(1e-3);
    let same_page = |page| {
        let [a, b] = [expected, found].map(|grid| grid.state.page(page, bands, evaluator, &Cancel::new()));
        a.cells == b.cells && a.values.iter().flatten().zip(b.values.iter().flatten()).all(near)
    };
    match expected.report().points == found.report().points && (0..expected.state.pages(&Cancel::new())?).all(same_page)
    {
        true => Ok(()),
        false => Err(Error::new(
            ErrorKind::Kernel,
            format!("segments of {} points gave a different grid", found.report().segment_points),
        )
        .help("a kernel must not depend on the order of its points, nor a source change between reads")),
    }
}
