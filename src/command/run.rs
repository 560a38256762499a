//! What `grid`, `thin` and `points` have in common: setting a job up, and summing it up.

use std::path::PathBuf;
use std::time::Instant;

use clap::Args;

use super::inputs::Inputs;
use super::options::{Cells, Machine, MoreColumns, Tuning};
use super::terminal::{self, Bar};
use crate::program::kernel::ZONE_AXIS;
use crate::storage;
use crate::util::host;
use crate::{Crs, Files, Job, Outputs, Report, Result, Session, Timeline, human};

/// The options from which a command begins its job.
pub trait JobOptions: Args + Sync {
    fn job(&self) -> Result<Job>;

    /// A raster that the options name, which no output may replace.
    fn raster(&self) -> Option<&PathBuf> {
        None
    }
}

impl JobOptions for Cells {
    fn job(&self) -> Result<Job> {
        let job = Cells::job(self, None)?;
        job.axis_names()?;
        Ok(job)
    }

    fn raster(&self) -> Option<&PathBuf> {
        self.like.as_ref()
    }
}

#[derive(Args)]
pub struct Common<J: JobOptions = Cells> {
    #[command(flatten)]
    more_columns: MoreColumns,
    /// Write the account of the run as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Write when each segment was filled, copied and folded, as JSON that Perfetto opens
    #[arg(long, value_name = "FILE")]
    timeline: Option<PathBuf>,
    /// Print the plan, with every buffer's bytes, and stop
    #[arg(long)]
    pub dry_run: bool,
    /// Print no progress and no summary
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    cells: J,
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    machine: Machine,
    #[command(flatten)]
    tuning: Tuning,
}

impl<J: JobOptions> Common<J> {
    /// The job and its outputs, which are checked before anything is read.
    pub fn prepare(&self, paths: &[PathBuf], has_checkpoint: bool) -> Result<(Job, Outputs, Bar)> {
        let cancel = terminal::cancel_on_signal(has_checkpoint);
        let bar = Bar::new(self.quiet);
        let timeline = Timeline::new();
        let mut job = storage::heeding(&cancel, || self.cells.job())?.cancel(&cancel).progress(bar.watcher());
        let mut outputs = self.report.iter().try_fold(Outputs::new(paths)?, Outputs::report)?.cancel(&cancel);
        if let Some(path) = &self.timeline {
            job = job.timeline(&timeline);
            outputs = outputs.timeline(path, &timeline)?;
        }
        self.cells.raster().iter().try_for_each(|raster| outputs.spare_file(raster))?;
        job = storage::heeding(&cancel, || self.more_columns.add_to(job, &outputs))?;
        Ok((job, outputs, bar))
    }

    /// Reads the headers, the ground and the lookups while the device starts. The job that is returned has them.
    pub fn open(&self, job: Job, outputs: &Outputs) -> Result<(Job, Files, Session)> {
        let cancel = job.spec.monitor.cancel.clone();
        let start = || host::join(|| self.inputs.open(&cancel), || self.machine.session());
        let (job, started) = self.more_columns.add_rasters_during(job, &self.machine, start)?;
        let (points, session) = started?;
        let points = points?;
        outputs.spare(&points)?;
        Ok((job, points, self.tuning.apply(session?)))
    }

    /// `made` ends the first line.
    pub fn sum_up(&self, report: &Report, crs: Option<&Crs>, made: &str, notes: &[String], started: Instant) {
        sum_up(self.quiet, report, crs, made, notes, started);
    }
}

/// Notes are shown even if `quiet`.
pub fn sum_up(quiet: bool, report: &Report, crs: Option<&Crs>, made: &str, notes: &[String], started: Instant) {
    if !quiet {
        terminal::say(summary(report, crs, made, started.elapsed().as_secs_f64()));
    }
    report.notes.iter().chain(notes).for_each(|note| terminal::note(note));
}

fn summary(report: &Report, crs: Option<&Crs>, made: &str, seconds: f64) -> String {
    let points = report.points;
    let left_out = [(points.outside, "outside"), (points.filtered, "filtered"), (points.invalid, "invalid")];
    let left_out =
        left_out.iter().filter(|(count, _)| *count > 0).map(|(count, why)| format!(", {} {why}", human::count(*count)));
    format!(
        "{}{made}\n{} points used{}; {seconds:.2} s on {}, {}",
        cells(report, crs),
        human::count(points.used),
        left_out.collect::<String>(),
        report.device,
        human::rate(points.read as f64 / seconds),
    )
}

/// How the summary begins, if the job has cells.
fn cells(report: &Report, crs: Option<&Crs>) -> String {
    if report.grid.axes.is_empty() {
        return String::new();
    }
    let shape = Vec::from_iter(report.grid.shape.iter().map(|&cells| human::count(cells as u64)));
    let mut sizes: Vec<_> = report.grid.cell.iter().map(f64::to_string).collect();
    if sizes.iter().all(|size| *size == sizes[0]) {
        sizes.truncate(1);
    }
    let unit = crs
        .filter(|_| report.grid.axes[0] == "x")
        .and_then(Crs::unit)
        .map(|unit| format!(" {unit}"))
        .unwrap_or_default();
    if report.grid.axes == [ZONE_AXIS] {
        return format!("{} {}: ", shape[0], if report.grid.shape == [1] { "zone" } else { "zones" });
    }
    format!("{} cells of {}{unit}: ", shape.join(" × "), sizes.join(" × "))
}
