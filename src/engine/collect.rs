//! Keeps each window's planes on the host, or a whole grid's on the GPU, and makes a grid of them.

use super::placement::placement;
use super::resumable_windows::resumable_grid;
use super::windows::{Attempt, FoldedWindow, Placed, Windows};
use super::{Goal, GridRun, Planned};
use crate::backend::FoldSink;
use crate::geometry::padded;
use crate::grid::{Folded, Grid, Placement, Report, State, WindowPlanes, join_sparse};
use crate::program::kernel::PassCounters;
use crate::util::error::Result;
use crate::util::host;

pub(super) fn grid(run: &GridRun<'_>, planned: &Planned) -> Attempt<Grid> {
    if let Some(checkpoint) = run.checkpoint.as_ref().filter(|checkpoint| checkpoint.is_by_windows(planned)) {
        return resumable_grid(run, planned, checkpoint);
    }
    let mut windows = Windows::new(run, planned);
    let mut kept = Vec::new();
    let mut on_gpu = None;
    while let Some(mut folded) = windows.fold_next()? {
        on_gpu = folded.sink.snapshot_on_gpu()?;
        match on_gpu {
            Some(_) => windows.retire(folded),
            None => kept.push(put_away(run, planned, &windows, folded, &kept)?),
        }
    }
    let placed = windows.verified()?;
    let counters = windows.counters();
    let placement = windows.placement(&placed.geometry);
    let mut report = run.report(&counters, planned, &placed.geometry);
    let folded = match on_gpu {
        Some(planes) => Folded::OnDevice(planes),
        None => {
            report.notes.extend(run.stays_on_gpu.then(|| planned.note_on_leaving_gpu(&run.program)));
            Folded::OnHost(sorted_windows(run, planned, kept)?)
        }
    };
    let mut grid = assemble(run, planned, folded, placed, placement, report)?;

    if !run.stays_on_gpu {
        grid.move_to_host()?;
    }

    let mut skipped = run.scan.skipped();
    let mut off_ground = run.program.off_raster(&counters);
    if let Some(checkpoint) = &run.checkpoint {
        grid = checkpoint.join(grid, &mut skipped, &mut off_ground)?;
    }
    grid.report.add_skipped(skipped);
    grid.report.add_off_ground(off_ground);
    Ok(grid)
}

/// Makes a window's planes ready to be read, and gets them out of the next window's way. `earlier` are the others so far.
pub(super) fn put_away(
    run: &GridRun<'_>,
    planned: &Planned,
    windows: &Windows<'_>,
    mut folded: FoldedWindow,
    earlier: &[WindowPlanes],
) -> Attempt<WindowPlanes> {
    let mut planes = folded.sink.finish()?;
    let is_whole = folded.is_whole;
    windows.retire(folded);
    windows.expect_exact(&planes)?;
    if planes.keys.is_some() {
        host::with_threads(run.devices.settings.threads(), || planes.sort())?;
    }
    // A GPU's windows stay in the host's memory while they leave room to be joined, and as much again.
    let budget = planned.backend.budget();
    let held: usize = earlier.iter().chain([&planes]).map(WindowPlanes::bytes).sum();
    // Interpolation's margins are too wide for strips. Its raster must not take the host's memory for that reason alone.
    let is_for_want_of_strips = run.goal == Goal::Raster && run.program.interpolates();
    if !is_whole && (budget.gpu.is_none() || is_for_want_of_strips || 4 * held as u64 > budget.host.free) {
        planes.spool()?;
    }
    Ok(planes)
}

/// The windows as a state needs them: in order, and joined if any is sparse.
pub(super) fn sorted_windows(
    run: &GridRun<'_>,
    planned: &Planned,
    mut windows: Vec<WindowPlanes>,
) -> Result<Vec<WindowPlanes>> {
    if windows.len() > 1 && windows.iter().any(|planes| planes.keys.is_some()) {
        return Ok(vec![joined(run, planned, &windows)?]);
    }
    windows.sort_by_key(|planes| [2, 1, 0].map(|axis| planes.window.0[axis].start));
    Ok(windows)
}

pub(super) fn joined(run: &GridRun<'_>, planned: &Planned, windows: &[WindowPlanes]) -> Result<WindowPlanes> {
    join_sparse(windows, padded(&planned.geometry.shape(), 1), run.statistics.presence)
}

pub(super) fn assemble(
    run: &GridRun<'_>,
    planned: &Planned,
    folded: Folded,
    Placed { geometry, start }: Placed,
    placement: Placement,
    report: Report,
) -> Result<Grid> {
    let spares = planned.kept.as_ref().map(|kept| kept.spares.weak_host()).unwrap_or_default();
    let mut state = State::with_spares(folded, run.statistics.clone(), geometry, &start, run.job.fill, spares)?;
    state.placement = placement;
    // A source that streams may have stated more of its CRS since the job began.
    Ok(Grid::new(state, run.scan.source.stats().crs, report, planned.writing_threads(run.devices.settings.threads())))
}

/// For a checkpoint within a pass over the whole grid. `None` if the planes are no grid of the points so far.
pub(super) fn grid_so_far(
    run: &GridRun<'_>,
    planned: &Planned,
    sink: &mut dyn FoldSink,
    counters: &PassCounters,
) -> Result<Option<Grid>> {
    run.program.expect_no_misuse(counters)?;
    let Ok(geometry) = run.geometry_of(planned, counters) else { return Ok(None) };
    let Some(start) = geometry.place_in(&planned.geometry) else { return Ok(None) };
    let mut planes = sink.snapshot()?;
    let program = &run.program;
    let sort_and_check = || planes.sort().map(|()| program.extremes_are_exact(&planes.planes));
    if !host::with_threads(run.devices.settings.threads(), sort_and_check)? {
        return Ok(None);
    }
    let placement = placement(program, &geometry, counters, run.indexes(counters.read));
    let report = Report { off_ground: program.off_raster(counters), ..run.report(counters, planned, &geometry) };
    assemble(run, planned, Folded::OnHost(vec![planes]), Placed { geometry, start }, placement, report).map(Some)
}
