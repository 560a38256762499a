//! What a benchmark found.

use std::fmt;
use std::io::{self, Write};
use std::path::PathBuf;

use serde::Serialize;

use super::limits::Measured;
use super::plot;
use super::recommend::{self, Candidate, FEWEST_RUNS, Runs};
use crate::engine::{Choices, save_settings};
use crate::grid::{Decoded, MemoryUse, Report};
use crate::output::Outputs;
use crate::util::error::Result;
use crate::util::human;

const EXTENSIONS: [&str; 4] = ["json", "csv", "svg", "png"];

/// What [`Session::bench`](crate::Session::bench) found. It prints as a table. Rates are in points a second.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct BenchReport {
    pub(super) machine: Machine,
    /// How many points each run read.
    pub points: u64,
    /// Where those points were decoded.
    pub decoded: Decoded,
    /// By segment size.
    pub settings: Vec<BenchSetting>,
    /// The place in `settings` of the one to use. An option leaves its default only for a gain beyond the runs' spread.
    pub recommended: usize,
    /// The rate of the slowest stage, with each stage at its best.
    pub limit: f64,
    pub(super) baselines: Vec<Baseline>,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Machine {
    pub device: String,
    pub model: String,
    pub threads: usize,
    /// In bytes a second.
    pub host_copy: f64,
    pub link: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Baseline {
    pub name: &'static str,
    pub rate: f64,
}

/// One setting, and how it did.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct BenchSetting {
    /// Points per segment.
    pub segment: usize,
    /// Staging buffers, on a GPU.
    pub buffers: Option<usize>,
    /// The host threads that read.
    pub threads: usize,
    /// Whether the plan chooses this when nothing is set.
    pub default: bool,
    /// The median of the runs.
    pub rate: f64,
    /// Half the difference between the fastest run and the slowest, as a share of the median.
    pub spread: f64,
    /// What the plan allocates.
    pub memory: MemoryUse,
    /// Each stage's rate, alone.
    pub limits: BenchLimits,
    /// The slowest of them.
    pub bottleneck: BenchStage,
    #[serde(skip)]
    pub(super) choices: Choices,
    #[serde(skip)]
    pub(super) runs: Runs,
}

/// The rate of each stage when nothing else runs.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct BenchLimits {
    /// The host's threads filling buffers.
    pub read: f64,
    /// The link, on a GPU.
    pub copy: Option<f64>,
    /// Folding points that are already in place, and decoding them if the GPU does that.
    pub kernel: f64,
}

/// A stage of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum BenchStage {
    Read,
    Copy,
    Kernel,
}

impl BenchLimits {
    fn stages(self) -> [(BenchStage, f64); 3] {
        [
            (BenchStage::Read, self.read),
            (BenchStage::Copy, self.copy.unwrap_or(f64::INFINITY)),
            (BenchStage::Kernel, self.kernel),
        ]
    }
}

impl BenchSetting {
    /// There is at least one of `seconds`.
    pub(super) fn new(
        choices: Choices,
        points: u64,
        seconds: Vec<f64>,
        Measured { plan, buffers, limits }: Measured,
    ) -> Self {
        let runs = Runs::new(points, seconds);
        let bottleneck =
            limits.stages().into_iter().min_by(|a, b| a.1.total_cmp(&b.1)).map_or(BenchStage::Read, |(stage, _)| stage);
        let segment = plan.segment_points;
        let threads = plan.threads;
        let default = choices == Choices::default();
        Self {
            segment,
            buffers,
            threads,
            default,
            rate: runs.median,
            spread: runs.spread(),
            memory: plan.memory(),
            limits,
            bottleneck,
            choices,
            runs,
        }
    }

    fn candidate(&self) -> Candidate {
        Candidate { choices: self.choices, runs: self.runs, bytes: self.bytes() }
    }

    /// The setting as the command's options.
    fn options(&self) -> String {
        if self.default {
            return "the default".into();
        }
        let Choices { segment, buffers, threads } = self.choices;
        let options = [("segment", segment), ("buffers", buffers), ("threads", threads)];
        let given = options.into_iter().filter_map(|(name, value)| Some(format!("--{name} {}", value?)));
        given.collect::<Vec<_>>().join(" ")
    }

    fn bytes(&self) -> u64 {
        self.memory.device_bytes + self.memory.pinned_bytes + self.memory.host_bytes
    }
}

impl BenchReport {
    pub(super) fn new(
        machine: Machine,
        run: &Report,
        mut settings: Vec<BenchSetting>,
        baselines: Vec<Baseline>,
    ) -> Self {
        settings.sort_by_key(|setting| (setting.segment, setting.buffers, setting.threads));
        let recommended = recommend::choose(&Vec::from_iter(settings.iter().map(BenchSetting::candidate)));
        let at_best =
            |stage: usize| settings.iter().map(|setting| setting.limits.stages()[stage].1).fold(0.0, f64::max);
        Self {
            limit: (0..3).map(at_best).fold(f64::INFINITY, f64::min),
            machine,
            points: run.points.read,
            decoded: run.decoded,
            settings,
            recommended,
            baselines,
        }
    }

    /// Makes the recommended setting the default for this kind of device, for this user. Returns the file that holds it.
    pub fn save_as_default(&self) -> Result<PathBuf> {
        save_settings(&self.machine.model, self.settings[self.recommended].choices)
    }

    /// Why the fastest setting is not the one that is recommended, if it is not.
    fn passed_over(&self) -> Option<String> {
        let best = &self.settings[self.recommended];
        if best.runs.count < FEWEST_RUNS {
            return Some(format!("It takes {FEWEST_RUNS} repeats or more to tell a gain from noise."));
        }
        let fastest = self.settings.iter().max_by(|a, b| a.rate.total_cmp(&b.rate))?;
        let gain = 100.0 * fastest.runs.gain_over(best.runs);
        let options = fastest.options();
        (gain > 0.0)
            .then(|| format!("The gain of {gain:.1}% with {options} cannot be told from the spread of the runs."))
    }

    fn write_csv(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(
            out,
            "setting,segment,buffers,threads,rate,spread,share_of_limit,device_bytes,pinned_bytes,host_bytes,bottleneck"
        )?;
        for (at, setting @ BenchSetting { segment, buffers, threads, rate, spread, memory, bottleneck, .. }) in
            self.settings.iter().enumerate()
        {
            let name = self.marks(at, setting).join(" ");
            let buffers = buffers.map(|buffers| buffers.to_string()).unwrap_or_default();
            let MemoryUse { device_bytes, pinned_bytes, host_bytes } = memory;
            let share = rate / self.limit;
            writeln!(
                out,
                "{name},{segment},{buffers},{threads},{rate:.0},{spread:.4},{share:.4},{device_bytes},{pinned_bytes},{host_bytes},{bottleneck}"
            )?;
        }
        self.baselines.iter().try_for_each(|Baseline { name, rate }| {
            writeln!(out, "\"{name}\",,,,{rate:.0},,{:.4},,,,", rate / self.limit)
        })
    }

    fn marks(&self, at: usize, setting: &BenchSetting) -> Vec<&'static str> {
        [(setting.default, "default"), (at == self.recommended, "recommended")]
            .into_iter()
            .filter_map(|(is, mark)| is.then_some(mark))
            .collect()
    }
}

impl Outputs {
    /// Fails unless each output is one that a benchmark can be written as: `.json`, `.csv`, `.svg` or `.png`.
    pub(crate) fn accept_bench(&self) -> Result<()> {
        self.accept(&EXTENSIONS)
    }

    /// Writes a benchmark's figures, or their plot.
    pub fn write_bench(&self, report: &BenchReport) -> Result<()> {
        self.accept_bench()?;
        self.write_each(report, |extension, sink| match extension {
            "json" => crate::output::write_json(report, sink),
            "csv" => report.write_csv(sink),
            "svg" => plot::of(report).write_svg(sink),
            _ => plot::of(report).write_png(sink),
        })
    }
}

impl fmt::Display for BenchStage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for BenchReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Machine { device, model, threads, host_copy, link } = &self.machine;
        let best = &self.settings[self.recommended];
        let name = if model == device { device.clone() } else { format!("{device} ({model})") };
        writeln!(f, "{name}, {threads} host threads, {} points a run", human::count(self.points))?;
        if self.decoded.gpu > 0 {
            writeln!(
                f,
                "the GPU decodes {} of them, which is a part of its kernel stage",
                human::count(self.decoded.gpu)
            )?;
        }
        let link = link.map(|link| format!("link {:.1} GB/s, ", link / 1e9)).unwrap_or_default();
        writeln!(f, "machine: {link}host copy {:.1} GB/s", host_copy / 1e9)?;
        let stages = best.limits.stages().into_iter().filter(|(_, rate)| rate.is_finite());
        writeln!(
            f,
            "alone:   {}\n",
            stages.map(|(stage, rate)| format!("{stage} {}", human::rate(rate))).collect::<Vec<_>>().join(", ")
        )?;
        writeln!(f, "   segment  buffers  threads          rate  spread  of limit      memory  bottleneck")?;
        for (at, setting) in self.settings.iter().enumerate() {
            let segment = human::count(setting.segment as u64);
            let buffers = setting.buffers.map_or("-".into(), |buffers| buffers.to_string());
            let rate = human::rate(setting.rate);
            let spread = 100.0 * setting.spread;
            let share = 100.0 * setting.rate / self.limit;
            let memory = human::bytes(setting.bytes());
            let marks = self.marks(at, setting).join(", ");
            let line = format!(
                "{segment:>10} {buffers:>8} {:>8} {rate:>13} {spread:>6.1}% {share:>8.0}% {memory:>11}  {:<10}  {marks}",
                setting.threads, setting.bottleneck
            );
            writeln!(f, "{}", line.trim_end())?;
        }
        writeln!(f)?;
        for Baseline { name, rate } in &self.baselines {
            writeln!(f, "baseline: {name}: {}, {:.0}% of the limit", human::rate(*rate), 100.0 * rate / self.limit)?;
        }
        if let Some(why) = self.passed_over() {
            writeln!(f, "{why}")?;
        }
        writeln!(f, "Every setting gave the same grid. Recommended: {}", best.options())
    }
}
