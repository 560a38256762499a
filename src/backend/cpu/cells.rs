//! Calls a user's `gather` and `finish` for each cell, on the CPU. It works on rayon's threads.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use super::Compiled;
use super::user::{HostLaunch, address, addresses_of};
use crate::backend::sort::{Batch, Batches, Runs, too_many_points};
use crate::backend::{PassSpec, Planes};
use crate::geometry::SparseCellIndex;
use crate::plan::CpuPlan;
use crate::program::kernel::{Addresses, CellRun, RecordShape, Stage};
use crate::util::error::Result;
use crate::util::host::HostBuffer;

/// A batch of this many records stays in a core's second-level cache.
const RECORDS_AT_ONCE: usize = 1 << 15;
/// Each batch costs a search in every run, so with many runs it has at least this many records from each.
const RECORDS_FROM_A_RUN: usize = 128;
const CELLS_AT_ONCE: usize = 1 << 12;

pub(super) struct CellCaller<'a> {
    spec: &'a PassSpec,
    kernel: &'a Compiled,
    addresses: Addresses,
    slots: usize,
}

impl<'a> CellCaller<'a> {
    /// The planes must be complete, and have every thread's points.
    pub(super) fn new(
        spec: &'a PassSpec,
        kernel: &'a Compiled,
        index: Option<&'a SparseCellIndex>,
        planes: &'a mut Planes,
    ) -> Self {
        let slots = planes.first().map_or(0, |(op, plane)| plane.len() / op.size());
        let planes = planes.iter_mut().map(|(_, plane)| plane.as_mut_ptr().expose_provenance() as u64).collect();
        Self { spec, kernel, addresses: Addresses { planes, ..addresses_of(spec, index) }, slots }
    }

    pub(super) fn finish(&self) -> Result<()> {
        let starts = (0..self.slots).into_par_iter().step_by(CELLS_AT_ONCE);
        starts.try_for_each_init(
            || self.launch(),
            |launch, first| {
                let end = self.slots.min(first + CELLS_AT_ONCE);
                self.call(Stage::Finish, launch, first as u64..end as u64, &[], 0)
            },
        )
    }

    /// Each thread sorts batches in the memory that it sorted runs in. A cell that is too large for that waits until
    /// the others are done, and then has all the memory to itself.
    pub(super) fn gather(&self, runs: &Runs, plan: &CpuPlan) -> Result<()> {
        let Some((buffer, shape)) = self.spec.program.gathered() else { return Ok(()) };
        let large_cells = self.gather_small_cells(&runs.of(buffer), shape, plan.run)?;
        let Some(most) = large_cells.iter().map(|&(_, records)| records).max() else { return Ok(()) };

        let needed = most * CpuPlan::sorting_bytes(shape);
        let left = plan.sorting_room.checked_sub(needed).filter(|_| i32::try_from(most).is_ok());
        runs.keep_within(left.ok_or_else(|| too_many_points(most, needed, plan.sorting_room))?)?;
        let mut room = HostBuffer::zeroed(2 * most * shape.bytes())?;
        let mut launch = self.launch();
        let cells = Vec::from_iter(large_cells.into_iter().map(|(cells, _)| cells));
        let runs = runs.of(buffer);
        let mut batches = Batches::new(self.spec, self.slots, &runs, most, most).only(&cells);
        batches.try_for_each(|batch| self.gather_batch(&mut launch, &batch, shape, &mut room))
    }

    /// Returns the cells that have more than `capacity` records within reach, each with that number.
    fn gather_small_cells(
        &self,
        runs: &[HostBuffer],
        shape: RecordShape,
        capacity: usize,
    ) -> Result<Vec<(Range<u64>, usize)>> {
        let preferred = RECORDS_AT_ONCE.max(RECORDS_FROM_A_RUN * runs.len());
        let mut large_cells = Vec::new();
        let is_small = |batch: &Batch<'_>| {
            if batch.records > capacity {
                large_cells.push((batch.cells.clone(), batch.records));
            }
            batch.records <= capacity
        };
        let batches = Mutex::new(Batches::new(self.spec, self.slots, runs, preferred, capacity).filter(is_small));
        let next_batch = || batches.lock().unwrap_or_else(PoisonError::into_inner).next();
        (0..rayon::current_num_threads()).into_par_iter().try_for_each(|_| {
            let mut room = HostBuffer::zeroed(2 * capacity * shape.bytes())?;
            let mut launch = self.launch();
            std::iter::from_fn(next_batch)
                .try_for_each(|batch| self.gather_batch(&mut launch, &batch, shape, &mut room))
        })?;
        drop(batches);
        Ok(large_cells)
    }

    fn gather_batch(
        &self,
        launch: &mut HostLaunch,
        batch: &Batch<'_>,
        shape: RecordShape,
        room: &mut HostBuffer,
    ) -> Result<()> {
        self.call(Stage::Gather, launch, batch.cells.clone(), batch.sorted(shape, room), batch.records)
    }

    fn launch(&self) -> HostLaunch {
        HostLaunch::new(self.spec, self.addresses.clone())
    }

    fn call(
        &self,
        stage: Stage,
        launch: &mut HostLaunch,
        cells: Range<u64>,
        records: &[u64],
        count: usize,
    ) -> Result<()> {
        let Some(entry) = self.kernel.cell_entry(stage) else { return Ok(()) };
        let run = CellRun { first: cells.start, end: cells.end, records: address(records), count: count as u64 };
        // SAFETY: the launch describes the planes, for the program that the kernel was compiled from. A call writes only
        // its own cells, in planes that no call of the same function reads.
        unsafe { entry(launch.words(), &run) };
        self.spec.program.expect_no_misuse(&launch.take_counters())
    }
}
