//! Folds a plan's windows one at a time, and checks what the plan took on trust.
//!
//! Each point is counted by exactly one window, wherever else it is read. So the windows' counts add up to the job's,
//! unless a header kept a point from the window that should have had it.

use std::collections::VecDeque;

use super::checkpoint::Checkpoint;
use super::placement::{placement, tracks_range};
use super::polygons::expect_polygons_to_overlap;
use super::resumable::run_resumable_pass;
use super::{GridRun, Planned, Scan, collect, run_pass};
use crate::backend::{FoldSink, PassSpec};
use crate::geometry::{Geometry, Window};
use crate::grid::{Placement, WindowPlanes};
use crate::program::kernel::{Kernel, PassCounters};
use crate::util::error::{Error, ErrorKind, Result};
use crate::util::host;

/// Why a plan was given up.
pub(super) enum Setback {
    Failed(Error),
    /// The headers or a sample were wrong, and this is the true grid.
    Misled {
        geometry: Geometry,
        has_lost_points: bool,
    },
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(super) type Attempt<T> = std::result::Result<T, Setback>;

/// A window whose pass is over.
pub(super) struct FoldedWindow {
    pub window: Window,
    pub sink: Box<dyn FoldSink>,
    /// Whether it is the whole grid.
    pub is_whole: bool,
}

/// What the windows so far have counted.
#[derive(Clone, Copy, Default)]
pub(super) struct Account {
    /// Each point is in these once.
    pub counters: PassCounters,
    /// How many points all the windows must count together.
    pub expected: u64,
}

/// A grid that holds the points, and where it begins among the planned cells.
pub(super) struct Placed {
    pub geometry: Geometry,
    pub start: Vec<usize>,
}

pub(super) struct Windows<'r> {
    run: &'r GridRun<'r>,
    planned: &'r Planned,
    pending: VecDeque<Window>,
    pub account: Account,
    /// Whether one pass has read every point, so that their range is known.
    has_read_all: bool,
    /// How many points this run's passes have read, and how many of those a GPU decoded.
    read: [u64; 2],
}

impl<'r> Windows<'r> {
    pub(super) fn new(run: &'r GridRun<'r>, planned: &'r Planned) -> Self {
        Self::resumed(run, planned, planned.storage.windows(), Account::default())
    }

    /// `account` is of the windows that are not pending.
    pub(super) fn resumed(run: &'r GridRun<'r>, planned: &'r Planned, pending: Vec<Window>, account: Account) -> Self {
        Self { run, planned, pending: pending.into(), account, has_read_all: false, read: [0; 2] }
    }

    pub(super) fn pending(&self) -> impl Iterator<Item = &Window> {
        self.pending.iter()
    }

    /// Folds the next window, if there is one.
    pub(super) fn fold_next(&mut self) -> Attempt<Option<FoldedWindow>> {
        let planned = self.planned;
        while let Some(window) = self.pending.front().cloned() {
            let is_whole = window == Window::whole(&planned.geometry.shape());
            let narrowed = self.narrowed(&window, is_whole);
            let mut sink = self.sink_for(&window, narrowed.as_ref(), is_whole)?;
            let is_first = self.account.expected == 0;
            match (self.fold(narrowed, &mut *sink, is_whole), planned.storage.halves(&window)) {
                // A sparse window that has too many occupied cells is folded in halves.
                (Err(error), Some([first, second])) if error.kind() == ErrorKind::Memory && sink.overflowed() => {
                    self.pending[0] = second;
                    self.pending.push_front(first);
                    continue;
                }
                (folded, _) => folded?,
            }
            self.pending.pop_front();
            if self.has_read_all {
                // A grid that was guessed too large is cropped, unless that would waste whole passes.
                let Placed { geometry, .. } = self.placed()?;
                if is_first && planned.storage.passes() > 1 && geometry != planned.geometry {
                    return Err(Setback::Misled { geometry, has_lost_points: false });
                }
            }
            return Ok(Some(FoldedWindow { window, sink, is_whole }));
        }
        Ok(None)
    }

    /// The checkpoint, if it is saved within passes.
    fn checkpoint_by_parts(&self) -> Option<&'r Checkpoint<'r>> {
        self.run.checkpoint.as_ref().filter(|checkpoint| !checkpoint.is_by_windows(self.planned))
    }

    /// The scan less what cannot reach a window. `None` if the window's pass must read all of it.
    fn narrowed(&self, window: &Window, is_whole: bool) -> Option<Scan<'r>> {
        let Self { run, planned, .. } = *self;
        if is_whole || !run.trust.boxes || self.checkpoint_by_parts().is_some() {
            return None;
        }
        run.scan.narrowed(&run.program, &planned.geometry, &planned.storage.extent(window))
    }

    /// The sink of a window's pass, with empty planes.
    fn sink_for(&self, window: &Window, narrowed: Option<&Scan<'_>>, is_whole: bool) -> Result<Box<dyn FoldSink>> {
        let Self { run, planned, .. } = *self;
        if let Some(kept) = planned.kept.as_ref().filter(|_| is_whole) {
            return kept.sink(planned, &run.stats);
        }
        let track_range = tracks_range(run.job, &run.program, &planned.geometry);
        let spec = PassSpec::new(&run.program, &planned.geometry, planned.storage.extent(window), track_range)?;
        let mut stats = run.stats.clone();
        // Samples take so much memory that it is worth taking only what this window's points can need.
        if let Some(narrowed) = narrowed.filter(|_| run.program.interpolates()) {
            stats.size = narrowed.stats().size;
        }
        planned.backend.fold_sink(spec, &stats).map_err(Kernel::advise)
    }

    /// Frees the sink of a window whose result has been taken, or keeps it for the job's next run.
    pub(super) fn retire(&self, folded: FoldedWindow) {
        if let Some(kept) = self.planned.kept.as_ref().filter(|_| folded.is_whole) {
            kept.put_back(folded.sink);
        }
    }

    fn fold(&mut self, narrowed: Option<Scan<'_>>, sink: &mut dyn FoldSink, is_whole: bool) -> Result<()> {
        let Self { run, planned, .. } = *self;
        let counters = match self.checkpoint_by_parts() {
            Some(checkpoint) => run_resumable_pass(run.scan, sink, checkpoint, &|sink, counters| {
                if is_whole { collect::grid_so_far(run, planned, sink, counters) } else { Ok(None) }
            })?,
            None => run_pass(narrowed.as_ref().unwrap_or(run.scan), sink)?,
        };
        run.program.expect_no_misuse(&counters)?;

        self.has_read_all |= narrowed.is_none();
        self.read = [self.read[0] + counters.read, self.read[1] + counters.decoded_on_device];
        self.account.expected = counters.read + narrowed.map_or(0, |narrowed| narrowed.skipped().outside_points);
        self.account.counters.merge(&PassCounters {
            read: counters.read - counters.elsewhere,
            elsewhere: 0,
            ..counters
        });
        Ok(())
    }

    /// The job's counters, once every window is folded. Points that were decoded twice count once.
    pub(super) fn counters(&self) -> PassCounters {
        let [read, on_device] = self.read.map(u128::from);
        let counters = self.account.counters;
        PassCounters { decoded_on_device: (u128::from(counters.read) * on_device / read.max(1)) as u64, ..counters }
    }

    /// The index after the scan's last point, once any window is folded.
    pub(super) fn end_index(&self) -> u64 {
        self.run.indexes(self.account.expected)[1]
    }

    pub(super) fn placement(&self, geometry: &Geometry) -> Placement {
        let Self { run, account, .. } = self;
        placement(&run.program, geometry, &account.counters, run.indexes(account.expected))
    }

    /// The true grid. Every window must be folded, or one of them must have been the whole grid.
    pub(super) fn verified(&self) -> Attempt<Placed> {
        if self.account.counters.read != self.account.expected {
            return Err(Setback::Misled { geometry: self.geometry()?, has_lost_points: true });
        }
        let Self { run, account, .. } = self;
        // A resumed job has counted only the rest of its points.
        if run.checkpoint.as_ref().is_none_or(|checkpoint| checkpoint.earlier.is_none()) {
            expect_polygons_to_overlap(run.devices, run.scan, &run.program, account.counters.used())?;
        }
        self.placed()
    }

    /// Fails unless each extreme in the planes was small enough for its plane.
    pub(super) fn expect_exact(&self, planes: &WindowPlanes) -> Attempt<()> {
        let program = &self.run.program;
        if program.stated_small.is_empty() {
            return Ok(());
        }
        let threads = self.run.devices.settings.threads();
        self.expect_exact_if(host::with_threads(threads, || program.extremes_are_exact(&planes.planes)))
    }

    pub(super) fn expect_exact_if(&self, is_exact: bool) -> Attempt<()> {
        if is_exact {
            return Ok(());
        }
        let geometry = if self.has_read_all { self.geometry()? } else { self.planned.geometry.clone() };
        Err(Setback::Misled { geometry, has_lost_points: false })
    }

    fn placed(&self) -> Attempt<Placed> {
        let geometry = self.geometry()?;
        match geometry.place_in(&self.planned.geometry) {
            Some(start) => Ok(Placed { geometry, start }),
            None => Err(Setback::Misled { geometry, has_lost_points: false }),
        }
    }

    fn geometry(&self) -> Result<Geometry> {
        self.run.geometry_of(self.planned, &self.account.counters)
    }
}

impl GridRun<'_> {
    /// The grid of the points that were counted. If a resumed job met none, the grid of the earlier ones serves.
    pub(super) fn geometry_of(&self, planned: &Planned, counters: &PassCounters) -> Result<Geometry> {
        if self.job.cells.bounds.is_some() {
            return Ok(planned.geometry.clone());
        }
        let earlier = self.checkpoint.as_ref().and_then(|checkpoint| checkpoint.earlier.as_ref());
        self.job
            .holding(self.scan, &self.program, counters)
            .or_else(|error| Ok(earlier.ok_or(error)?.grid.geometry().clone()))
    }

    /// The first index of this run's points, and the one after their last, if it has read this many.
    pub(super) fn indexes(&self, read: u64) -> [u64; 2] {
        let first = self.job.first_index + self.checkpoint.as_ref().map_or(0, |checkpoint| checkpoint.points());
        let in_gaps = if self.scan.has_gaps() { self.scan.skipped().outside_points } else { 0 };
        [first, first.saturating_add(read + in_gaps)]
    }
}
