//! The file that a job resumes from: a state of the points so far, which names the job and the place in its inputs.
//!
//! A resumed job folds only the rest of the inputs, into empty planes, and is merged with what it found in the file.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use super::{Devices, JobSpec, Planned};
use crate::geometry::Division;
use crate::grid::saved::{self, Merger, Part, Resume, Stamp};
use crate::grid::{Grid, Report};
use crate::plan::{Allocation, Place};
use crate::program::kernel::{DerivedColumn, Program};
use crate::program::statistics::Statistics;
use crate::source::formats::{Files, ReadOptions};
use crate::source::points::{Cloud, Skipped, SourceStats};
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
        let files =
            cloud.as_any().and_then(|cloud| cloud.downcast_ref::<Files>()).filter(|files| files.can_be_read_again());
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
        let mut checkpoint = Self { files, every, target, merger, job: identity(job, files, compiled), earlier: None };
        // An empty file holds nothing that could be lost.
        if path.metadata().is_ok_and(|metadata| metadata.len() > 0) {
            checkpoint.earlier = Some(checkpoint.load(path)?);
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
        Ok(Earlier { grid, position, same_release: saved.release == self.job.release })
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

    /// Fails unless the job will read its input once. `planned` is `None` if it needs a bounds pass.
    pub(super) fn expect_one_pass(
        job: &JobSpec,
        program: &Program,
        stats: &SourceStats,
        planned: Option<&mut Planned>,
    ) -> Result<()> {
        let reads_twice = |why: &str, remedy: &str| {
            Err(refusal(Error::usage(format!("it would read the input more than once, {why}")).help(remedy)))
        };
        let edges_are_known = job.cells.bounds.is_some() || matches!(job.cells.division, Division::Cell(_));
        let Some(Planned { backend, geometry, storage, pass }) = planned.filter(|_| edges_are_known) else {
            return reads_twice("first to find where the points are", "give --bounds; `gridfold info` shows them");
        };
        let occupied = geometry.cells().min(stats.size.about().map_or(f64::INFINITY, |points| points as f64));
        if storage.passes() > 1 || storage.slots.is_some_and(|slots| (slots as f64) < occupied) {
            let remedy =
                "allow more --memory or use a larger cell; or split the area with --bounds, and merge the states";
            return reads_twice("since the grid may not fit in memory at once", remedy);
        }
        // A GPU's plan has room on the host for the planes already.
        let budget = backend.budget();
        if budget.gpu.is_none() {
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

    /// How many points earlier runs read.
    pub(super) fn points(&self) -> u64 {
        self.earlier.as_ref().map_or(0, |earlier| earlier.grid.report().points.read)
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
        let parts =
            vec![Part::of_grid(self.path().display().to_string(), earlier)?, Part::of_grid("the rest".into(), later)?];
        let mut all = self.merger.merge(parts)?;
        all.report = Report { points: all.report.points, grid: all.report.grid, ..report };
        Ok(all)
    }

    /// Replaces the file. `later` has the points from the earlier ones up to `position`.
    pub(super) fn save(&self, later: Grid, position: ScanPosition) -> Result<()> {
        let mut off_ground = later.report.off_ground;
        // What lies outside the bounds is found anew by each run, so only what is bad is kept.
        let mut skipped = self.files.skipped();
        let mut grid = self.join(later, &mut skipped, &mut off_ground)?;
        grid.report.skipped = skipped;
        grid.report.off_ground = off_ground;
        let resume = Resume { part_points: position.part_points, parts: position.parts, ..self.job.clone() };
        self.target.draft(&Cancel::new(), |sink| saved::write(&grid, Some(resume), sink))?.publish()
    }
}

/// `cause` is why a job can have no checkpoint.
fn refusal(cause: Error) -> Error {
    cause.under("this job cannot have a checkpoint")
}

fn identity(job: &JobSpec, files: &Files, (program, statistics): (&Program, &Statistics)) -> Resume {
    let spec = &job.cells;
    let axes: Vec<_> = program.axis_columns().into_iter().map(|column| column.name()).collect();
    let bands: Vec<_> = statistics.bands.iter().map(|band| format!("{}={}", band.name, band.statistic)).collect();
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
    ];
    let given = own.into_iter().chain(files.options().spelt()).filter_map(|(name, value)| Some((name.into(), value?)));
    let options: BTreeMap<_, _> = given.chain(statistics.recipe.options.clone()).collect();
    let rasters = job.derived.iter().flat_map(DerivedColumn::rasters).map(|raster| raster.path.as_path());
    let inputs = files.input_paths().chain(rasters).map(Stamp::of).collect();
    Resume { release: env!("CARGO_PKG_VERSION").into(), options, inputs, part_points: 0, parts: 0 }
}
