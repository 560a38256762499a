//! The file that a job resumes from: a state of the points so far, which names the job and the place in its inputs.
//!
//! A resumed job folds only the rest of the inputs, into empty planes, and is merged with what it found in the file. A job
//! in windows saves the cells so far instead, and folds the rest of the cells.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use super::{Devices, JobSpec, Planned};
use crate::geometry::{Division, Geometry};
use crate::grid::saved::{self, FoldedWindows, Merger, Part, Resume, Stamp, Trust};
use crate::grid::{Grid, Report};
use crate::plan::{Allocation, Place};
use crate::program::kernel::Program;
use crate::program::statistics::Statistics;
use crate::source::formats::{Files, ReadOptions};
use crate::source::points::{Cloud, Skipped};
use crate::source::raster::Raster;
use crate::storage;
use crate::util::atomic_file::AtomicFile;
use crate::util::cancel::Cancel;
use crate::util::error::{Error, ErrorKind, Result};
use crate::util::human;

/// The earlier points, and their merging, may each take one part in this many of the memory. The rest waits in
/// temporary files.
const SHARES: u64 = 8;

pub(super) struct Checkpoint<'a> {
    pub files: &'a Files,
    /// How long the job works between two saves.
    pub every: Duration,
    target: AtomicFile,
    merger: Merger,
    /// This job, at its start.
    job: Resume,
    pub earlier: Option<Earlier>,
}

/// A place between two parts of a scan.
#[derive(Clone, Copy, Debug)]
pub(super) struct ScanPosition {
    /// The size of part that the job's first run asked for. Later runs must ask for the same.
    pub part_points: usize,
    /// How many parts come before it.
    pub parts: u64,
}

/// What earlier runs folded.
pub(super) struct Earlier {
    pub grid: Grid,
    pub position: ScanPosition,
    /// Whether the same release cut the inputs into parts.
    pub same_release: bool,
    skips_row_groups: bool,
    /// If it was a job in windows, the position means nothing.
    windows: Option<FoldedWindows>,
}

impl<'a> Checkpoint<'a> {
    /// The job's checkpoint, if it has one. Bad files that earlier runs left out are left out of the cloud again.
    pub(super) fn open(
        devices: &Devices,
        job: &JobSpec,
        cloud: &'a dyn Cloud,
        compiled: (&Program, &Statistics),
    ) -> Result<Option<Self>> {
        let Some(path) = &job.checkpoint else { return Ok(None) };
        job.expect_mergeable().map_err(refusal)?;
        let files = Files::of(cloud).filter(|files| files.can_be_read_again());
        let files = files.ok_or_else(|| {
            refusal(
                Error::usage("only files can be known again when the job is resumed")
                    .help("save the points in a file first"),
            )
        })?;
        let target = AtomicFile::new(path)?.durable();
        if target.is_stream() {
            return Err(refusal(Error::usage(format!("{} is not a file", path.display())).help("choose another name")));
        }
        let merger = Merger {
            memory: Some(devices.cpu().budget.host.bytes() / SHARES),
            // The earlier points are of the same inputs, whatever another release made of their CRS.
            crs: files.crs().cloned(),
            ..devices.merger(&Cancel::new())
        };
        let every = job.checkpoint_every;
        let mut checkpoint = Self { files, every, target, merger, job: identity(job, files, compiled)?, earlier: None };
        // An empty file holds nothing that could be lost.
        if path.metadata().is_ok_and(|metadata| metadata.len() > 0) {
            let earlier = checkpoint.load(path)?;
            checkpoint.job.skips_row_groups = earlier.skips_row_groups;
            checkpoint.earlier = Some(earlier);
        }
        Ok(Some(checkpoint))
    }

    fn load(&self, path: &Path) -> Result<Earlier> {
        let unusable = |error: Error| {
            error
                .under(format!("cannot resume from {}", path.display()))
                .help("to start again, delete it or name another checkpoint")
        };
        let mut part = Part::open(path).map_err(unusable)?;
        let mut saved =
            part.take_resume().ok_or_else(|| unusable(Error::input("it is a finished state, not a checkpoint")))?;
        // A CRS that was given is compared by its meaning, which the state has, and not by its spelling.
        if let (Some(then), Some(now)) = (saved.options.get_mut(ReadOptions::CRS), self.files.crs()) {
            *then = part.crs().filter(|crs| !crs.means(now)).as_ref().unwrap_or(now).to_text();
        }
        if let Some(change) = self.job.change_since(&saved) {
            return Err(
                unusable(Error::input(change)).help("run the job as it was; or, to start again, delete the checkpoint")
            );
        }
        let grid = self
            .merger
            .merge(vec![part])
            .map_err(|error| if error.kind() == ErrorKind::Input { unusable(error) } else { error })?;
        self.files.set_aside_again(&grid.report().skipped.bad_files);
        let position = ScanPosition { part_points: saved.part_points.max(1), parts: saved.parts };
        let same_release = saved.release == self.job.release;
        Ok(Earlier { grid, position, same_release, skips_row_groups: saved.skips_row_groups, windows: saved.windows })
    }

    /// A job goes on leaving out what it did when it began. Otherwise it would lose its place.
    pub(super) fn prunes_as_first_release(&self) -> bool {
        !self.job.skips_row_groups
    }

    /// A job that began with no halo to fill from ends with none. With one it would read other files, and so lose its place.
    ///
    /// Returns a note if that is so.
    pub(super) fn adapt(&self, program: &mut Program) -> Option<String> {
        if program.fill_margin == 0 || self.earlier.as_ref()?.grid.state.placement.fills_from_halo {
            return None;
        }
        program.fill_margin = 0;
        Some(format!(
            "{} is from a release that filled holes only from within the bounds, so this job does too; \
             without it, points past the bounds count as well",
            self.path().display()
        ))
    }

    pub(super) fn earlier_windows(&self) -> Option<&FoldedWindows> {
        self.earlier.as_ref()?.windows.as_ref()
    }

    /// The grid that earlier runs of a job in windows planned for, and what they believed.
    pub(super) fn earlier_plan(&self) -> Option<(Geometry, Trust)> {
        Some((self.earlier.as_ref()?.grid.geometry().clone(), self.earlier_windows()?.trust))
    }

    /// Windows are of no use to a job that has found its plan wrong.
    pub(super) fn forget_windows(&mut self) {
        self.earlier.take_if(|earlier| earlier.windows.is_some());
    }

    /// Whether the job saves after whole windows, and not within a pass. It goes on as it began.
    pub(super) fn is_by_windows(&self, planned: &Planned) -> bool {
        self.earlier.as_ref().map_or(!planned.storage.is_one_pass(), |earlier| earlier.windows.is_some())
    }

    /// Fails unless the job can save its work. `planned` is `None` if it needs a bounds pass.
    pub(super) fn expect_fit(&self, job: &JobSpec, program: &Program, planned: Option<&mut Planned>) -> Result<()> {
        let edges_are_known = job.cells.bounds.is_some() || matches!(job.cells.division, Division::Cell(_));
        let Some(Planned { backend, storage, pass, .. }) = planned.filter(|_| edges_are_known) else {
            let cause = Error::usage("it would read the input more than once, first to find where the points are");
            return Err(refusal(cause.help("give --bounds; `gridfold info` shows them")));
        };
        // A GPU's plan has room on the host for the planes already.
        let budget = backend.budget();
        if budget.gpu.is_none() && storage.is_one_pass() {
            let bytes = storage.largest().cells() * program.cell_bytes();
            pass.buffers.push(Allocation::new("a checkpoint's copy of the planes", Place::Host, 1, bytes));
            let needed = pass.memory().host_bytes;
            if needed > budget.host.bytes() {
                let needed = human::bytes(needed);
                let cause = format!("with a copy of the grid it takes {needed}, and {}", budget.host.describe());
                let error = Error::new(ErrorKind::Memory, cause).help("allow more --memory, or use fewer --threads");
                return Err(refusal(error));
            }
        }
        Ok(())
    }

    pub(super) fn path(&self) -> &Path {
        &self.target.path
    }

    /// Adds to the error that stopped a job what the file holds.
    pub(super) fn mention_in(&self, error: Error, held: &str) -> Error {
        let held = format!("{} holds {held}", self.path().display());
        match error.kind() {
            ErrorKind::Cancelled => error.because(held).help("run it again to resume"),
            _ => error.because(format!("{held}, from which the same job will resume")),
        }
    }

    /// How many of the first points earlier runs are done with.
    pub(super) fn points(&self) -> u64 {
        self.earlier
            .as_ref()
            .filter(|earlier| earlier.windows.is_none())
            .map_or(0, |earlier| earlier.grid.report().points.read)
    }

    /// Merges the earlier points' grid with the grid of the `later` ones, and adds to `skipped` and `off_ground`.
    pub(super) fn join(&self, later: Grid, skipped: &mut Skipped, off_ground: &mut Option<u64>) -> Result<Grid> {
        let Some(Earlier { grid: earlier, .. }) = &self.earlier else { return Ok(later) };
        let before = earlier.report();
        let mut report = later.report().clone();
        skipped.follow(&before.skipped);
        *off_ground = before.off_ground.into_iter().chain(*off_ground).reduce(|a, b| a + b);
        report.notes.push(format!(
            "resumed from {}, which held {} points",
            self.path().display(),
            human::count(self.points())
        ));
        let mut all = self.merged(earlier, &later)?;
        all.report = Report { points: all.report.points, grid: all.report.grid, ..report };
        Ok(all)
    }

    /// Merges the earlier windows' grid with that of the `later` ones.
    pub(super) fn join_windows(&self, later: Grid) -> Result<Grid> {
        match &self.earlier {
            Some(earlier) => self.merged(&earlier.grid, &later),
            None => Ok(later),
        }
    }

    fn merged(&self, earlier: &Grid, later: &Grid) -> Result<Grid> {
        let name = self.path().display().to_string();
        self.merger.merge(vec![Part::of_grid(name, earlier)?, Part::of_grid("the rest".into(), later)?])
    }

    /// Replaces the file. `later` has the windows since the earlier ones, and the counts of them all.
    pub(super) fn save_windows(&self, later: &Grid, windows: FoldedWindows) -> Result<()> {
        let mut all = self.earlier.as_ref().map(|earlier| self.merged(&earlier.grid, later)).transpose()?;
        if let Some(all) = &mut all {
            all.report = later.report.clone();
        }
        self.write(all.as_ref().unwrap_or(later), Resume { part_points: 1, windows: Some(windows), ..self.job.clone() })
    }

    fn write(&self, grid: &Grid, resume: Resume) -> Result<()> {
        self.target.draft(&Cancel::new(), |sink| saved::write(grid, Some(resume), sink))?.publish()
    }

    /// Replaces the file. `later` has the points from the earlier ones up to `position`.
    pub(super) fn save(&self, later: Grid, position: ScanPosition) -> Result<()> {
        let mut off_ground = later.report.off_ground;
        // What lies outside the bounds is found anew by each run, so only what is bad is kept.
        let mut skipped = self.files.skipped();
        let mut grid = self.join(later, &mut skipped, &mut off_ground)?;
        grid.report.skipped = skipped;
        grid.report.off_ground = off_ground;
        self.write(&grid, Resume { part_points: position.part_points, parts: position.parts, ..self.job.clone() })
    }
}

/// `cause` is why a job can have no checkpoint.
fn refusal(cause: Error) -> Error {
    cause.under("this job cannot have a checkpoint")
}

fn identity(job: &JobSpec, files: &Files, (program, statistics): (&Program, &Statistics)) -> Result<Resume> {
    let spec = &job.cells;
    let axes: Vec<_> = program.axis_columns().into_iter().map(|column| column.name()).collect();
    let bands: Vec<_> = statistics.bands.iter().map(|band| format!("{}={}", band.name, band.statistic)).collect();
    let ground = job.derived.ground.as_deref();
    let is_in_memory = |ground: &&Raster| ground.path.is_none() && ground.values.remote().is_none();
    let own = [
        match &spec.division {
            Division::Cell(sizes) => ("cell size", Some(format!("{sizes:?}"))),
            Division::Shape(counts) => ("shape", Some(format!("{counts:?}"))),
        },
        ("bounds", spec.bounds.as_ref().map(|bounds| format!("{bounds:?}"))),
        ("origin", spec.origin.as_ref().map(|origin| format!("{origin:?}"))),
        ("axes", Some(axes.join(", "))),
        ("statistics", Some(bands.join(", "))),
        ("fill", Some(job.fill.to_string())),
        ("first index", Some(job.first_index.to_string())),
        // A ground that has a file or a URL is known by that, as the inputs are.
        ("ground", ground.filter(is_in_memory).map(Raster::digest).transpose()?),
        ("tiles of the lists", files.digest_of_listed()),
    ];
    let given = own.into_iter().chain(files.options().spelt()).filter_map(|(name, value)| Some((name.into(), value?)));
    let options: BTreeMap<_, _> = given.chain(statistics.recipe.options.clone()).collect();
    let stamp = |(path, seen)| if storage::is_url(path) { Stamp::of_url(path, seen) } else { Stamp::of(path) };
    let of_ground = ground.and_then(|ground| ground.path.as_deref()).map(Stamp::of);
    let of_remote_rasters = program.remote_rasters().into_iter().map(|(place, band, _)| {
        Stamp::of_url(program.rasters[place].name.as_ref(), Some(band.raster.length_and_version()))
    });
    let inputs = files.input_versions().map(stamp).chain(of_ground).chain(of_remote_rasters).collect();
    Ok(Resume {
        release: env!("CARGO_PKG_VERSION").into(),
        options,
        inputs,
        part_points: 0,
        parts: 0,
        skips_row_groups: true,
        windows: None,
    })
}
