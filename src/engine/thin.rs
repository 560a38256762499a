//! The first read of thinning, which finds the point to keep in each cell. It is a grid of the kept points' indexes.
//!
//! The second read, which gives the points themselves to a writer, is in [`emit`](super::emit).

use super::kept::KeptRows;
use super::windows::{Attempt, FoldedWindow, Windows};
use super::{Devices, Goal, GridRun, JobSpec, Planned, Scan};
use crate::backend::cuda::{Marks, ResultMemory};
use crate::grid::{Report, Thinned};
use crate::plan::Plan;
use crate::program::expr::{Named, Syntax, parse_statistics};
use crate::program::kernel::Schema;
use crate::source::points::Cloud;
use crate::util::error::Result;
use crate::util::host::{self, HostBuffer};

/// This many bytes of kept points are sorted in memory, even if the planes take all of a limit.
const LEAST_ALLOWANCE: u64 = 4 << 20;
/// What a thread may hold of the points that it reads again and encodes.
const BYTES_A_WRITING_THREAD: u64 = 32 << 20;

/// Which point of a cell is kept.
#[derive(Clone, Debug)]
pub(crate) struct KeepRule {
    /// A statistic that gives the kept point's index.
    pub index: Syntax,
    /// Whether that point is then moved to the mean of the cell's points.
    pub centroid: bool,
}

pub(crate) fn thin(devices: &mut Devices, job: &JobSpec, keep: &KeepRule, points: &dyn Cloud) -> Result<Thinned> {
    let (job, averaged) = finding_job(job, keep, points)?;
    GridRun::run(devices, &job, Scan::new(points, &job.monitor), Goal::Kept, |run, planned| match keep.centroid {
        true => find_kept::<4>(run, planned, &averaged),
        false => find_kept::<1>(run, planned, &averaged),
    })
}

/// The kept points' indexes on a GPU, and how many there are.
pub(crate) fn thin_to_gpu(
    devices: &mut Devices,
    job: &JobSpec,
    keep: &KeepRule,
    points: &dyn Cloud,
) -> Result<(Report, (ResultMemory, usize))> {
    let (job, _) = finding_job(job, &KeepRule { centroid: false, ..keep.clone() }, points)?;
    let job = JobSpec { resident: Some(true), ..job };
    let (mut report, found) =
        GridRun::run(devices, &job, Scan::new(points, &job.monitor), Goal::Kept, find_kept_on_gpu)?;
    let indexes = match found {
        Found::OnGpu(marks) => marks.into_indexes()?,
        Found::OnHost(indexes) => (devices.upload(&indexes, &points.stats())?, indexes.cast::<u64>().len()),
    };
    report.kept = Some(indexes.1 as u64);
    Ok((report, indexes))
}

pub(crate) fn plan(devices: &mut Devices, job: &JobSpec, keep: &KeepRule, points: &dyn Cloud) -> Result<Plan> {
    let (job, _) = finding_job(job, keep, points)?;
    GridRun::plan(devices, &job, Scan::new(points, &job.monitor), Goal::Kept)
}

/// The job that finds the kept points, and the columns whose means follow their index.
fn finding_job(job: &JobSpec, keep: &KeepRule, points: &dyn Cloud) -> Result<(JobSpec, Vec<&'static str>)> {
    job.expect_only_cells("thinning")?;
    let schema = Schema::new(points.schema(), &job.derived);
    let mut statistics = vec![Named { name: "the kept index".into(), syntax: keep.index.clone() }];
    let mut averaged = Vec::new();
    for name in ["x", "y", "z"] {
        // The points that are written have their stored coordinates, whatever has been derived.
        if let Some(place) = schema.find_stored(name).filter(|_| keep.centroid) {
            let column = Syntax::Name(schema.columns()[place].name().into());
            statistics.extend(parse_statistics(&format!("mean({column})"))?);
            averaged.push(name);
        }
    }
    Ok((JobSpec { statistics, first_index: 0, resident: Some(false), ..job.clone() }, averaged))
}

/// `WORDS` is as in [`KeptRows`].
fn find_kept<const WORDS: usize>(run: &GridRun<'_>, planned: &Planned, averaged: &[&'static str]) -> Attempt<Thinned> {
    let threads = run.devices.settings.threads();
    let mut rows = no_rows::<WORDS>(run, planned)?;
    let mut windows = Windows::new(run, planned);
    while let Some(mut folded) = windows.fold_next()? {
        add_rows(run, &windows, &mut folded, &mut rows)?;
        windows.retire(folded);
    }
    let geometry = windows.verified()?.geometry;
    let report = run.full_report(&windows.counters(), planned, &geometry);
    let columns = host::with_threads(threads, || rows.into_columns())?;
    let limit = planned.backend.budget().host.limit;
    let affordable = limit.map_or(threads, |limit| (limit / BYTES_A_WRITING_THREAD).max(1) as usize);
    let mut thinned =
        Thinned::new(columns, averaged.to_vec(), report, threads.min(affordable), run.job.monitor.clone());
    thinned.area = run.scan.area.clone();
    thinned.needs = run.devices.remote_needs(run.job);
    thinned.memory_limit = limit;
    thinned.read_places = run.program.stored_places();
    Ok(thinned)
}

enum Found {
    OnGpu(Marks),
    OnHost(HostBuffer),
}

fn find_kept_on_gpu(run: &GridRun<'_>, planned: &Planned) -> Attempt<(Report, Found)> {
    let mut marks = None;
    // Only the windows that the GPU could not mark have rows.
    let mut rows = None;
    let mut windows = Windows::new(run, planned);
    while let Some(mut folded) = windows.fold_next()? {
        if !Marks::add(&mut marks, &mut *folded.sink, windows.end_index())? {
            let rows = match &mut rows {
                Some(rows) => rows,
                none => none.insert(no_rows::<1>(run, planned)?),
            };
            add_rows(run, &windows, &mut folded, rows)?;
        }
        windows.retire(folded);
    }
    let geometry = windows.verified()?.geometry;
    let mut report = run.full_report(&windows.counters(), planned, &geometry);
    let Some(mut rows) = rows else { return Ok((report, Found::OnGpu(marks.expect("a plan has a window")))) };

    if let Some(marks) = marks {
        let (memory, count) = marks.into_indexes()?;
        let mut indexes = HostBuffer::zeroed(count * size_of::<u64>())?;
        memory.read(0, &mut indexes)?;
        rows.add_run(indexes)?;
    }
    report.notes.push(planned.note_on_leaving_gpu(&run.program));
    let mut columns = host::with_threads(run.devices.settings.threads(), || rows.into_columns())?;
    Ok((report, Found::OnHost(columns.swap_remove(0))))
}

/// Adds the points that one window keeps.
fn add_rows<const WORDS: usize>(
    run: &GridRun<'_>,
    windows: &Windows<'_>,
    folded: &mut FoldedWindow,
    rows: &mut KeptRows<WORDS>,
) -> Result<()> {
    if let Some(indexes) = folded.sink.kept_indexes(windows.end_index())? {
        return rows.add_run(indexes);
    }
    let planes = folded.sink.finish()?;
    let bands = &run.statistics.bands;
    host::with_threads(run.devices.settings.threads(), || rows.add_planes(&planes, bands))
}

fn no_rows<const WORDS: usize>(run: &GridRun<'_>, planned: &Planned) -> Result<KeptRows<WORDS>> {
    let budget = planned.backend.budget().host;
    // Merging the runs takes as much again.
    let allowance = (planned.left_of_limit().unwrap_or(budget.free / 2) / 2).max(LEAST_ALLOWANCE);
    let most = planned.geometry.cells().min(run.stats.size.about().map_or(f64::INFINITY, |points| points as f64));
    KeptRows::new(most as usize, allowance as usize)
}
