//! The job that a benchmark times again and again: the user's job, on its first points and with its grid fixed.

use std::sync::Arc;

use crate::backend::PassSpec;
use crate::engine::{Attempts, Devices, Fetch, GridRun, JobSpec, Planned, Scan};
use crate::geometry::Geometry;
use crate::grid::Grid;
use crate::plan::Decoder;
use crate::source::points::{Cloud, Request, SourceStats};
use crate::util::error::Result;

/// A long input is cut to what takes about this long, so that the whole sweep takes seconds.
const RUN_SECONDS: f64 = 0.2;
/// The points of the first try.
const FEWEST_POINTS: u64 = 1 << 18;

pub(super) struct Trial<'a> {
    pub job: JobSpec,
    pub cloud: &'a dyn Cloud,
    pub points: u64,
}

/// A trial's first pass, at the present settings.
pub(super) struct FirstPass {
    pub spec: Arc<PassSpec>,
    pub stats: SourceStats,
    pub planned: Planned,
}

impl<'a> Trial<'a> {
    /// Finds a number of points that takes long enough to time. It also settles where `devices` decode them.
    pub(super) fn calibrated(devices: &mut Devices, job: &JobSpec, cloud: &'a dyn Cloud) -> Result<Self> {
        let fewest = FEWEST_POINTS.max(settle_decoder(devices, job, cloud)?);
        let mut trial = Self { job: job.clone(), cloud, points: points_up_to(cloud, fewest)? };
        // The first points may all lie outside the polygons, though others do not.
        let derived = &mut trial.job.derived;
        derived.clip.iter_mut().chain(&mut derived.zones).for_each(|polygons| polygons.must_overlap = false);
        loop {
            trial.run(devices)?;
            let grid = trial.run(devices)?;
            let growth = (RUN_SECONDS / grid.report().seconds).min(16.0);
            let more = points_up_to(cloud, (trial.points as f64 * growth) as u64)?;
            if growth < 1.3 || more == trial.points {
                trial.fix_to(grid.geometry());
                return Ok(trial);
            }
            trial.points = more;
        }
    }

    /// Gives the job bounds, so that it needs no bounds pass.
    fn fix_to(&mut self, geometry: &Geometry) {
        let highs = geometry.axes().iter().map(|axis| axis.edge(axis.cells()));
        self.job.cells.bounds.get_or_insert_with(|| geometry.corner().into_iter().chain(highs).collect());
    }

    pub(super) fn scan(&self) -> Scan<'_> {
        let mut scan = Scan::new(self.cloud, &self.job.monitor);
        scan.limit = Some(self.points);
        scan
    }

    pub(super) fn run(&self, devices: &mut Devices) -> Result<Grid> {
        GridRun::fold(devices, &self.job, self.scan())
    }

    pub(super) fn first_pass(&self, devices: &mut Devices) -> Result<FirstPass> {
        let scan = self.scan();
        let (mut program, _) =
            self.job.compile(self.cloud.schema(), &scan.stats(), &|at| self.cloud.stated_range(at))?;
        let geometry = self.job.cells.bounded(&program.axis_columns()).expect("a trial's job has bounds");
        Fetch::new(&scan, Attempts::Several).for_grid(&program, Some(&geometry)).run(devices, &mut program)?;
        let stats = scan.stats_for(&program);
        let planned = Planned::new(devices, &program, &geometry, &stats)?;
        let spec = PassSpec::new(&program, &geometry, planned.storage.largest(), false)?;
        Ok(FirstPass { spec, stats, planned })
    }

    /// Allocates what a run would keep for the next, so that a timed run does not.
    pub(super) fn warm_up(&self, devices: &mut Devices) -> Result<()> {
        let FirstPass { spec, stats, planned } = self.first_pass(devices)?;
        planned.backend.fold_sink(spec, &stats).map(drop)
    }
}

/// Makes a few points be decoded where all of them would be. Returns how many points a GPU then decodes at once.
fn settle_decoder(devices: &mut Devices, job: &JobSpec, cloud: &dyn Cloud) -> Result<u64> {
    let scan = Scan::new(cloud, &job.monitor);
    let (program, _) = job.compile(cloud.schema(), &scan.stats(), &|_| None)?;
    let stats = scan.stats_for(&program);
    let mut batch_points = None;
    if stats.device_decoder.is_some() {
        let spec = PassSpec::without_cells(program.reading_only());
        batch_points = devices.plan_pass(&spec, &stats)?.plan.decode_batch_points;
    }
    devices.settings.decoder = if batch_points.is_some() { Decoder::Gpu } else { Decoder::Cpu };
    Ok(batch_points.unwrap_or(0) as u64)
}

/// `wanted`, or all the cloud's points if it has fewer.
fn points_up_to(cloud: &dyn Cloud, wanted: u64) -> Result<u64> {
    let mut points = 0;
    let mut parts = cloud.parts(&Request { columns: vec![0], part_points: FEWEST_POINTS as usize })?;
    while points < wanted
        && let Some(part) = parts.next()
    {
        points += part?.count()?;
    }
    Ok(points.min(wanted))
}
