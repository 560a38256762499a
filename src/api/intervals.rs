//! A pass with a checkpoint. It is fed a leg at a time, and between legs the planes hold a whole prefix of the cloud.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use super::backend::Planned;
use super::checkpoint::refusal;
use super::folding::Folding;
use super::passes::Run;
use crate::geometry::{Division, Window};
use crate::plan::{Allocation, Extent, Folded, PassSpec, Place, ScanContext};
use crate::source::points::{Part, ResumableScan, ScanPosition};
use crate::terrain::Heights;
use crate::util::error::{Error, ErrorKind, Result};
use crate::util::human;

impl Run<'_> {
    /// Fails unless a job with a checkpoint will read its input once. `planned` is `None` if it needs a survey.
    pub(super) fn expect_one_pass(&self, planned: Option<&mut Planned>) -> Result<()> {
        if self.checkpoint.is_none() {
            return Ok(());
        }
        let twice = |why: &str, remedy: &str| {
            Err(refusal(Error::usage(format!("it would read the input more than once, {why}")).help(remedy)))
        };
        let placed = self.job.spec.bounds.is_some() || matches!(self.job.spec.division, Division::Cell(_));
        let Some(Planned { budget, storage, plan }) = planned.filter(|_| placed) else {
            return twice("first to find where the points are", "give --bounds; `gridfold info` shows them");
        };
        let occupied = plan.geometry.cells().min(self.stats.size.about().map_or(f64::INFINITY, |points| points as f64));
        if storage.passes() > 1 || storage.slots.is_some_and(|slots| (slots as f64) < occupied) {
            let remedy =
                "allow more --memory or use a larger cell; or split the area with --bounds, and merge the states";
            return twice("since the grid may not fit in memory at once", remedy);
        }
        // A GPU's plan has room on the host for the planes already.
        if budget.gpu.is_none() {
            let bytes = storage.largest().cells() * self.program.cell_bytes();
            plan.buffers.push(Allocation::new("a checkpoint's copy of the planes", Place::Host, 1, bytes));
            let needed = plan.memory().host_bytes;
            if needed > budget.host.bytes() {
                let cause = format!(
                    "with a copy of the grid it takes {}, and {}",
                    human::bytes(needed),
                    budget.host.describe()
                );
                return Err(refusal(
                    Error::new(ErrorKind::Memory, cause).help("allow more --memory, or use fewer --threads"),
                ));
            }
        }
        Ok(())
    }

    /// Feeds what earlier runs did not fold, saving at intervals and when the job is cancelled.
    pub(super) fn feed_in_legs(
        &mut self,
        folding: &mut Folding,
        (spec, extent, planned): (&PassSpec, &Extent, &Planned),
        scan: &ScanContext<'_>,
    ) -> Result<()> {
        let (job, Some(checkpoint)) = (self.job, &self.checkpoint) else {
            return folding.feed(self.session, spec, scan);
        };
        let files = checkpoint.files;
        let path = checkpoint.path().to_owned();
        let earlier_points = checkpoint.points();
        let (start, trusted) = checkpoint
            .earlier
            .as_ref()
            .map_or((ScanPosition::default(), true), |earlier| (earlier.place, earlier.same_release));
        files.forget_bad_lines();

        // A plan that the inputs have proved wrong may give way to one of several windows.
        let lengths = extent.axes.iter().map(|range| range.cells.len());
        let is_whole = lengths.eq(planned.plan.geometry.shape());

        // A cancelled job must finish the parts that it has begun, so its refusals are not passed on.
        let read = AtomicU64::new(0);
        let show = |points| _ = (scan.advance)(points);
        [0, earlier_points].into_iter().for_each(show);
        let advance = |points| {
            read.fetch_add(points, Relaxed);
            show(points);
            Ok(())
        };
        let leg_began = Mutex::new(Instant::now());
        let began = || leg_began.lock().unwrap_or_else(PoisonError::into_inner);
        let leg_is_over = |dealt| job.cancel.check().is_err() || dealt > 0 && began().elapsed() >= job.checkpoint_every;
        let counted = AtomicU64::new(0);
        let pass_over = |part: &mut dyn Part| {
            job.cancel.check()?;
            if !trusted && counted.fetch_add(part.count()?, Relaxed) > earlier_points {
                return Err(other_release(&path));
            }
            *began() = Instant::now();
            Ok(())
        };
        let relay = ResumableScan::new(scan.cloud, start, &leg_is_over, &pass_over);
        let mut saved = Some(earlier_points).filter(|&points| points > 0);
        loop {
            let first_index = scan.first_index + read.load(Relaxed);
            folding.feed(
                self.session,
                spec,
                &ScanContext { cloud: &relay, first_index, advance: &advance, ..*scan },
            )?;
            if !trusted && counted.load(Relaxed) != earlier_points {
                return Err(other_release(&path));
            }
            let cancelled = job.cancel.check();
            if relay.has_ended() && cancelled.is_ok() {
                return Ok(());
            }
            // A file that failed has left some of its points in the planes, and the pass will be done again.
            if is_whole && !files.has_failed() {
                saved = self.save(folding, spec, planned, relay.place())?.or(saved);
            }
            cancelled.map_err(|error| match saved {
                Some(points) => error
                    .because(format!("{} holds its first {} points", path.display(), human::count(points)))
                    .help("run it again to resume"),
                None => error,
            })?;
            *began() = Instant::now();
        }
    }

    /// Returns how many points the file then holds, or `None` if the planes are no grid of the points so far.
    fn save(
        &mut self,
        folding: &mut Folding,
        spec: &PassSpec,
        planned: &Planned,
        place: ScanPosition,
    ) -> Result<Option<u64>> {
        let Folded { planes, counters } = folding.snapshot(self.session, spec)?;
        let geometry = self.geometry_of(planned, &counters).ok();
        let start = geometry.as_ref().and_then(|geometry| self.verify(spec, planned, geometry, &planes));
        let (Some(geometry), Some(start), Some(checkpoint)) = (geometry, start, &self.checkpoint) else {
            return Ok(None);
        };
        let piece =
            self.keep(spec.piece_so_far(Window::whole(&planned.plan.geometry.shape()), planes)?, true, planned)?;
        let grid = self.grid(self.state(vec![piece], geometry, &start, &counters)?, counters, &planned.plan);
        checkpoint.save(grid, place, self.heights.and_then(Heights::off_ground))?;
        Ok(Some(checkpoint.points() + counters.read))
    }
}

fn other_release(path: &std::path::Path) -> Error {
    Error::input(format!("cannot resume from {}", path.display()))
        .because("it is from another release of gridfold, which cut the inputs into other parts")
        .help("finish the job with that release; or, to start again, delete the checkpoint")
}
