//! Plans a job that has cells, and runs it until its grid is right.
//!
//! A job with no bounds guesses its grid, and a window reads only the files whose headers say that they reach it. Both
//! can be wrong, so the passes check them as they fold, and the job starts again with the truth if they were.

use super::bounds::find_bounds;
use super::checkpoint::Checkpoint;
use super::repeat::Inputs;
use super::reuse::{KeptGrid, KeptPass, most_points};
use super::windows::{Attempt, Setback};
use super::{Attempts, Choice, Devices, Fetch, JobSpec, Planned, Scan, collect, guess};
use crate::backend::PassSpec;
use crate::geometry::{Geometry, Window};
use crate::grid::saved::Trust;
use crate::grid::{Grid, Report};
use crate::plan::{Extent, Finish, Plan, cost};
use crate::program::kernel::{PassCounters, Program};
use crate::program::statistics::Statistics;
use crate::source::points::SourceStats;
use crate::util::error::{Error, ErrorKind, Result};

/// What a job makes of its planes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Goal {
    Grid,
    /// A raster that is written as the windows are folded, where their shape allows.
    Raster,
    /// The points that thinning keeps.
    Kept,
}

/// One job on one scan.
pub(crate) struct GridRun<'a> {
    pub(super) devices: &'a mut Devices,
    pub(super) job: &'a JobSpec,
    pub(super) scan: &'a Scan<'a>,
    pub(super) stats: SourceStats,
    pub(super) program: Program,
    pub(super) statistics: Statistics,
    pub(super) checkpoint: Option<Checkpoint<'a>>,
    pub(super) trust: Trust,
    pub(super) goal: Goal,
    /// Whether the result is wanted on the GPU.
    pub(super) stays_on_gpu: bool,
    /// `None` unless the session may keep the job.
    inputs: Option<Inputs>,
    /// The plan of the job's last run, and what that was made for, until it is used or found not to serve.
    earlier: Option<(Planned, Inputs)>,
    /// Whether the first plan's grid was guessed from a sample.
    is_sampled: bool,
    notes: Vec<String>,
}

impl GridRun<'_> {
    pub(crate) fn fold(devices: &mut Devices, job: &JobSpec, scan: Scan<'_>) -> Result<Grid> {
        Self::run(devices, job, scan, Goal::Grid, collect::grid)
    }

    /// Makes an attempt with each plan in turn, until one is not misled.
    pub(super) fn run<T>(
        devices: &mut Devices,
        job: &JobSpec,
        scan: Scan<'_>,
        goal: Goal,
        mut attempt: impl FnMut(&GridRun<'_>, &Planned) -> Attempt<T>,
    ) -> Result<T> {
        let inputs = Inputs::of(devices, &scan).filter(|_| job.can_be_kept() && goal != Goal::Raster);
        if inputs.is_none() {
            // A job on files may want all the memory there is.
            devices.kept.clear();
        }
        Self::start(devices, job, scan, goal, inputs, |mut run| {
            let (done, planned) = run.skipping_bad_files(Attempts::Several, |run| run.until_right(&mut attempt))?;
            if let Some(inputs) = run.inputs.take() {
                KeptGrid::keep(run, planned, inputs);
            }
            Ok(done)
        })
    }

    pub(crate) fn plan(devices: &mut Devices, job: &JobSpec, scan: Scan<'_>, goal: Goal) -> Result<Plan> {
        Self::start(devices, job, scan, goal, None, |mut run| {
            let mut plan = run.skipping_bad_files(Attempts::None, GridRun::shown_plan)?;
            plan.notes.append(&mut run.notes);
            Ok(plan)
        })
    }

    /// Compiles the job unless the session has kept it, narrows the scan to what can reach the grid, and calls `then`.
    fn start<T>(
        devices: &mut Devices,
        job: &JobSpec,
        mut scan: Scan<'_>,
        goal: Goal,
        inputs: Option<Inputs>,
        then: impl FnOnce(GridRun<'_>) -> Result<T>,
    ) -> Result<T> {
        let source = scan.source;
        let stats = scan.stats();
        // A header's ranges are checked when the planes come to the host, which those that stay on a GPU do not.
        let trust = Trust { ranges: job.resident != Some(true) || goal != Goal::Grid, boxes: true };
        let kept = inputs.as_ref().map(|inputs| KeptGrid::take(devices, (job, goal), &scan, inputs)).transpose()?;
        let ((mut program, statistics), earlier) = match kept.flatten() {
            Some((kept, planned_for)) => ((kept.program, kept.statistics), Some((kept.planned, planned_for))),
            None => {
                let stated_range = |column| source.stated_range(column).filter(|_| trust.ranges);
                (job.compile(source.schema(), &stats, &stated_range)?, None)
            }
        };
        // Other points would need other patches.
        let inputs = inputs.filter(|_| program.remote_rasters().is_empty());
        let mut notes = scan.notes(&program);
        let checkpoint = Checkpoint::open(devices, job, source, (&program, &statistics))?;
        notes.extend(checkpoint.as_ref().and_then(|checkpoint| checkpoint.adapt(&mut program)));

        scan.prunes_as_first_release = checkpoint.as_ref().is_some_and(Checkpoint::prunes_as_first_release);

        // Arrays are never pruned or spooled.
        let bounded = if stats.is_arrays { None } else { job.cells.bounded(&program.axis_columns()) };
        // A checkpoint's place among the parts does not count gaps.
        let may_prune = checkpoint.is_none() || !program.reads_index();
        if let Some(geometry) = bounded.as_ref().filter(|_| may_prune) {
            scan.prune(&program, geometry, program.reads_index());
        } else if may_prune {
            job.prune_without_bounds(&mut scan, &program, program.reads_index());
        }
        if stats.once && bounded.is_some() {
            // The plan below needs only the patches' size.
            Fetch::new(&scan, Attempts::None).for_grid(&program, bounded.as_ref()).run(devices, &mut program)?;
        }
        let mut takes_one_pass = |geometry| {
            Planned::new(devices, &program, &geometry, &stats).is_ok_and(|planned| planned.storage.passes() == 1)
        };
        if stats.once && !bounded.is_some_and(&mut takes_one_pass) {
            if stats.first_gpu_column(&program.stored_places()).is_some() {
                notes.push("the batches on the GPU were copied to a temporary file, since they are read twice".into());
            }
            scan.spool(&program)?;
        }
        scan.first_index = job.first_index;
        // A checkpoint needs the planes.
        let goal = if checkpoint.is_some() { Goal::Grid } else { goal };
        let stays_on_gpu = goal != Goal::Raster && job.stays_on_gpu(&program, &stats);
        let scan = &scan;
        then(GridRun {
            devices,
            job,
            scan,
            stats,
            program,
            statistics,
            checkpoint,
            trust,
            goal,
            stays_on_gpu,
            inputs,
            earlier,
            is_sampled: false,
            notes,
        })
    }

    fn skipping_bad_files<T>(&mut self, attempts: Attempts, mut step: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        let mut is_a_retry = false;
        self.scan.skipping_bad_files(|| {
            // The checkpoint's points may be of a file that has now been left out.
            if let Some(checkpoint) = self.checkpoint.as_mut().filter(|_| is_a_retry) {
                checkpoint.earlier = None;
            }
            is_a_retry = true;
            self.fetch_rasters(attempts)?;
            self.stats = self.scan.stats_for(&self.program);
            step(self)
        })
    }

    fn fetch_rasters(&mut self, attempts: Attempts) -> Result<()> {
        if self.program.remote_rasters().is_empty() {
            return Ok(());
        }
        let bounded = self.job.cells.bounded(&self.program.axis_columns());
        Fetch::new(self.scan, attempts).for_grid(&self.program, bounded.as_ref()).run(self.devices, &mut self.program)
    }

    fn until_right<T>(
        &mut self,
        attempt: &mut impl FnMut(&GridRun<'_>, &Planned) -> Attempt<T>,
    ) -> Result<(T, Planned)> {
        let mut planned = self.first_plan()?;
        // The grid, the planes' width and the files' boxes can each be found wrong in turn.
        for _ in 0..3 {
            let (geometry, has_lost_points) = match attempt(self, &planned) {
                Ok(done) => return Ok((done, planned)),
                Err(Setback::Failed(error)) => return Err(error),
                Err(Setback::Misled { geometry, has_lost_points }) => (geometry, has_lost_points),
            };
            let note = match (has_lost_points, self.is_sampled) {
                (true, _) => "some points lie outside the bounds in their file's header, so each pass read every file",
                (_, true) => "some points lie far beyond a sample of them, so the points were read again",
                _ => "the bounds in the headers were not exact, so the points were read again",
            };
            if !self.notes.iter().any(|said| said == note) {
                self.notes.push(note.into());
            }
            self.checkpoint.iter_mut().for_each(Checkpoint::forget_windows);
            self.distrust(Trust { ranges: false, boxes: self.trust.boxes && !has_lost_points })?;
            // A kept sink must not count against the limit together with the next.
            drop(planned);
            planned = self.plan_for(&geometry)?;
        }
        Err(Error::input("the points changed between two reads of them").help("wait until the inputs are written"))
    }

    fn distrust(&mut self, trust: Trust) -> Result<()> {
        self.trust = trust;
        if !trust.ranges {
            let (mut program, statistics) = self.job.compile(self.scan.source.schema(), &self.stats, &|_| None)?;
            program.fill_margin = self.program.fill_margin;
            self.program = program.with_patches_of(&self.program);
            self.statistics = statistics;
        }
        if !trust.boxes {
            self.stats.footprints = [].into();
        }
        Ok(())
    }

    /// Plans for the job's bounds; else for a guess, if there is one that can be believed; else for a bounds pass's.
    fn first_plan(&mut self) -> Result<Planned> {
        if let Some((geometry, trust)) = self.checkpoint.as_ref().and_then(Checkpoint::earlier_plan) {
            self.distrust(trust)?;
            return self.plan_for(&geometry);
        }
        if let Some(planned) = self.earlier_plan(None) {
            return Ok(planned);
        }
        let mut planned = match self.job.cells.bounded(&self.program.axis_columns()) {
            Some(geometry) => Some(self.plan_for(&geometry)?),
            None => match guess::from_headers(self.job, self.scan, &self.program).map(|guess| self.plan_for(&guess)) {
                Some(Err(error)) if matches!(error.kind(), ErrorKind::Memory | ErrorKind::Usage) => None,
                planned => planned.transpose()?,
            },
        };
        if let Some(checkpoint) = &self.checkpoint {
            checkpoint.expect_fit(self.job, &self.program, planned.as_mut())?;
        }
        if let Some(planned) = planned.or_else(|| self.sampled_plan()) {
            return Ok(planned);
        }
        let geometry = find_bounds(self.devices, self.job, self.scan, &self.program, true)?;
        self.plan_for(&geometry)
    }

    /// A grid that is too large on purpose is worth having only if it takes one pass.
    fn sampled_plan(&mut self) -> Option<Planned> {
        let guess = guess::from_a_sample(self.job, self.scan, &self.program)?;
        let planned = self.plan_for(&guess).ok().filter(|planned| planned.storage.is_one_pass())?;
        self.is_sampled = true;
        Some(planned)
    }

    /// The first plan as users see it. A sample's grid would mean nothing to them, so the true one is found.
    fn shown_plan(&mut self) -> Result<Plan> {
        let mut plan = self.first_plan()?.describe();
        plan.passes += self.scan.passes();
        if !self.is_sampled {
            return Ok(plan);
        }
        let geometry = find_bounds(self.devices, self.job, self.scan, &self.program, true)?;
        if geometry.place_in(&plan.geometry).is_some() {
            return Ok(Plan { geometry, ..plan });
        }
        let again = self.plan_for(&geometry)?.describe();
        Ok(Plan { passes: plan.passes + again.passes, ..again })
    }

    /// The plan of the job's last run, if it is for this grid. A job that has bounds always has the same one.
    fn earlier_plan(&mut self, geometry: Option<&Geometry>) -> Option<Planned> {
        let has_bounds = self.job.cells.bounds.is_some();
        let (planned, planned_for) =
            self.earlier.take_if(|(planned, _)| has_bounds || geometry == Some(&planned.geometry))?;
        self.inputs = Some(planned_for);
        Some(planned)
    }

    fn plan_for(&mut self, geometry: &Geometry) -> Result<Planned> {
        if let Some(planned) = self.earlier_plan(Some(geometry)) {
            return Ok(planned);
        }
        self.earlier = None;
        let bands = self.statistics.bands.len();
        self.job.grid_checks.iter().try_for_each(|check| check(geometry, bands))?;
        let code = || self.statistics.band_code(&self.program);
        let array_code = || self.statistics.array_code(&self.program);
        let finish = match self.goal {
            Goal::Grid if self.stays_on_gpu => Finish::Resident { code: array_code() },
            Goal::Grid if self.is_like_a_frame(geometry) => {
                array_code().map_or(Finish::Planes, |code| Finish::WithBands { code })
            }
            Goal::Grid => Finish::Planes,
            Goal::Raster => Finish::Tiles { fill: self.job.fill, code: code() },
            // Centroids have more bands than the index.
            Goal::Kept => Finish::Indexes { code: if bands == 1 { code() } else { None }, stays: self.stays_on_gpu },
        };
        let mut planned =
            Planned::for_points_to_come(self.devices, &self.program, geometry, [&self.stats; 2], &finish)?;
        // The last cell along each axis shows whether its edges can be told apart.
        let last = Window(Window::whole(&geometry.shape()).0.map(|cells| cells.end - 1..cells.end));
        PassSpec::new(&self.program, geometry, Extent { slots: None, ..planned.storage.extent(&last) }, false)?;
        if self.inputs.is_some() {
            planned.kept = KeptPass::of(self, &planned)?;
            let inputs = Inputs::of(self.devices, self.scan);
            self.inputs = inputs.map(|inputs| Inputs::up_to(most_points(self, &planned, inputs.points), inputs));
        }
        Ok(planned)
    }

    /// Whether it is a small job on arrays, whose bands a GPU can send in less time than the host takes to compute them.
    fn is_like_a_frame(&self, geometry: &Geometry) -> bool {
        let cell_bytes = self.program.cell_bytes() + size_of::<f64>() * self.statistics.bands.len();
        let is_small = cost::PINNED_RESULT.contains(&((geometry.cells() * cell_bytes as f64) as usize));
        let has_few_points = self.stats.size.exactly().is_some_and(|points| points <= cost::FRAME_POINTS);
        let may_use_memory = self.devices.settings.memory.is_none() && self.devices.choice != Choice::Cpu;
        self.stats.is_arrays && is_small && has_few_points && may_use_memory && self.checkpoint.is_none()
    }

    /// The account of the points that were counted, but for what was skipped.
    pub(super) fn report(&self, counters: &PassCounters, planned: &Planned, geometry: &Geometry) -> Report {
        let mut report = self.scan.report(&self.program, *counters, &*planned.backend, &planned.pass);
        report.grid = geometry.into();
        report.notes.extend([&self.notes[..], &self.statistics.notes].concat());
        if self.goal != Goal::Kept {
            report.notes.extend(self.job.note_on_whole_numbers(&self.program, geometry, counters));
        }
        report
    }

    /// The account of a whole job that had no checkpoint to resume from.
    pub(super) fn full_report(&self, counters: &PassCounters, planned: &Planned, geometry: &Geometry) -> Report {
        let mut report = self.report(counters, planned, geometry);
        report.add_skipped(self.scan.skipped());
        report.add_off_ground(self.program.off_raster(counters));
        report
    }
}
