//! A job in windows, with a checkpoint.
//!
//! The checkpoint is a state of the planned grid that has the cells of the windows so far, and says which those are. A
//! resumed job folds the rest, in windows that suit its own device and limit, and is merged with it.

use std::time::Instant;

use super::checkpoint::Checkpoint;
use super::windows::{Account, Attempt, Placed, Setback, Windows};
use super::{GridRun, Planned, collect};
use crate::geometry::{Window, padded};
use crate::grid::saved::FoldedWindows;
use crate::grid::{Counts, Folded, Grid, WindowPlanes};
use crate::program::kernel::PassCounters;
use crate::util::error::Result;

pub(super) fn resumable_grid(run: &GridRun<'_>, planned: &Planned, checkpoint: &Checkpoint<'_>) -> Attempt<Grid> {
    let earlier = checkpoint.earlier_windows();
    let done = earlier.map_or_else(Vec::new, |earlier| earlier.done.clone());
    let (passed_over, pending) = cut_around(planned, &done);
    let account = earlier.map_or_else(Account::default, account_of);
    let mut progress = Progress { run, planned, checkpoint, done, passed_over, kept: Vec::new() };
    let mut windows = Windows::resumed(run, planned, pending, account);

    let mut saved = Instant::now();
    let mut has_unsaved = false;
    loop {
        let folded = match windows.fold_next() {
            Ok(Some(folded)) => folded,
            Ok(None) => break,
            Err(Setback::Failed(error)) if error.may_pass() && !progress.done.is_empty() => {
                if has_unsaved {
                    progress.save(&windows)?;
                }
                return Err(checkpoint.mention_in(error, "the cells of its finished passes").into());
            }
            Err(setback) => return Err(setback),
        };
        progress.done.push(folded.window.clone());
        progress.kept.push(collect::put_away(run, planned, &windows, folded, &progress.kept)?);
        has_unsaved = true;
        if saved.elapsed() >= checkpoint.every && windows.pending().next().is_some() {
            progress.save(&windows)?;
            saved = Instant::now();
            has_unsaved = false;
        }
    }

    let Placed { geometry, start } = windows.verified()?;
    let later = progress.grid(&windows, true)?;
    let mut grid = checkpoint.join_windows(later)?;
    grid.state.crop(geometry.clone(), &start);
    grid.state.placement = windows.placement(&geometry);
    grid.report = run.full_report(&windows.counters(), planned, &geometry);
    grid.report.notes.extend(earlier.map(|_| format!("resumed from {}", checkpoint.path().display())));
    Ok(grid)
}

/// The plan's windows, cut further along the edges of those that are done. Returns the done ones, and the rest.
fn cut_around(planned: &Planned, done: &[Window]) -> (Vec<Window>, Vec<Window>) {
    let mut cuts = planned.storage.cuts();
    for (axis, cuts) in cuts.iter_mut().enumerate() {
        cuts.extend(done.iter().flat_map(|window| [window.0[axis].start, window.0[axis].end]));
        cuts.sort_unstable();
        cuts.dedup();
    }
    Window::between(&cuts).into_iter().partition(|window| done.iter().any(|done| done.holds(window)))
}

fn account_of(saved: &FoldedWindows) -> Account {
    let FoldedWindows { points, counted, outside, filtered, invalid, off_ground, extremes, .. } = *saved;
    let counters = PassCounters {
        read: counted,
        outside,
        filtered,
        invalid,
        off_raster: off_ground,
        extremes,
        ..Default::default()
    };
    Account { counters, expected: points }
}

struct Progress<'a> {
    run: &'a GridRun<'a>,
    planned: &'a Planned,
    checkpoint: &'a Checkpoint<'a>,
    /// The windows of this run and of earlier ones.
    done: Vec<Window>,
    /// This run's windows that earlier ones folded.
    passed_over: Vec<Window>,
    /// The planes of this run's windows so far.
    kept: Vec<WindowPlanes>,
}

impl Progress<'_> {
    fn save(&mut self, windows: &Windows<'_>) -> Result<()> {
        let Account { counters, expected } = windows.account;
        let record = FoldedWindows {
            done: self.done.clone(),
            trust: self.run.trust,
            points: expected,
            counted: counters.read,
            outside: counters.outside,
            filtered: counters.filtered,
            invalid: counters.invalid,
            off_ground: counters.off_raster,
            extremes: counters.extremes,
        };
        let grid = self.grid(windows, false)?;
        self.checkpoint.save_windows(&grid, record)?;
        // Sparse windows were copied into the grid. Dense ones were lent to it, among empty ones.
        if self.kept.is_empty() {
            let is_own = |planes: &WindowPlanes| {
                self.done.contains(&planes.window) && !self.passed_over.contains(&planes.window)
            };
            self.kept = grid.state.into_windows().into_iter().filter(is_own).collect();
        }
        Ok(())
    }

    /// The planned grid, with the cells that this run has folded. Only the last such grid has the points' indexes, so
    /// that merging it with the earlier one moves none.
    fn grid(&mut self, windows: &Windows<'_>, is_last: bool) -> Result<Grid> {
        let Self { run, planned, .. } = *self;
        let geometry = planned.geometry.clone();
        let margins = padded(&Vec::from_iter(planned.storage.largest().axes.iter().map(|range| range.margin)), 0);
        let ops = run.program.ops();
        let planes = if self.kept.is_empty() {
            vec![WindowPlanes::empty(Window::whole(&geometry.shape()), margins, &ops, true)?]
        } else if self.kept.iter().any(|planes| planes.keys.is_some()) {
            vec![collect::joined(run, planned, &self.kept)?]
        } else {
            let mut all = std::mem::take(&mut self.kept);
            for window in self.passed_over.iter().chain(windows.pending()) {
                all.push(WindowPlanes::empty(window.clone(), margins, &ops, false)?);
            }
            collect::sorted_windows(run, planned, all)?
        };
        let mut placement = windows.placement(&geometry);
        if !is_last {
            placement.indexes = vec![[run.job.first_index; 2]];
        }
        // The points of the windows to come are outside these cells.
        let Account { counters, expected: read } = windows.account;
        let used = counters.used();
        let mut report = run.report(&counters, planned, &geometry);
        report.points = Counts { read, used, outside: read.saturating_sub(used), filtered: 0, invalid: 0 };
        report.skipped = self.checkpoint.files.skipped();
        collect::assemble(
            run,
            planned,
            Folded::OnHost(planes),
            Placed { geometry, start: Vec::new() },
            placement,
            report,
        )
    }
}
