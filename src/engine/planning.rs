//! Plans a grid: the device that folds it, and how its cells are stored there.

use super::Devices;
use super::devices::Chosen;
use crate::backend::Backend;
use crate::geometry::Geometry;
use crate::plan::{Extent, Finish, PassPlan, Plan, Storage, Workload};
use crate::program::kernel::Program;
use crate::source::points::SourceStats;
use crate::util::error::Result;

pub(crate) struct Planned {
    pub backend: Box<dyn Backend>,
    pub geometry: Geometry,
    pub storage: Storage,
    /// The plan of the pass over the largest window.
    pub pass: PassPlan,
}

impl Planned {
    pub(crate) fn new(
        devices: &mut Devices,
        program: &Program,
        geometry: &Geometry,
        stats: &SourceStats,
    ) -> Result<Self> {
        Self::for_points_to_come(devices, program, geometry, [stats, stats], &Finish::Planes)
    }

    /// Chooses the device by the `first` points, and fits the planes for `all` of them.
    pub(super) fn for_points_to_come(
        devices: &mut Devices,
        program: &Program,
        geometry: &Geometry,
        [first, all]: [&SourceStats; 2],
        finish: &Finish,
    ) -> Result<Self> {
        let plan_on = |backend: &dyn Backend| {
            let plan_pass = |extent: &Extent| backend.plan(Workload { program, extent, stats: all });
            let storage = Storage::choose(geometry, program, all, finish, &plan_pass)?;
            Ok((plan_pass(&storage.largest())?, storage))
        };
        let Chosen { backend, plan: (mut pass, storage), notes } =
            devices.choose(program, geometry.cells(), first, plan_on)?;
        pass.notes.splice(..0, notes);
        Ok(Self { backend, geometry: geometry.clone(), storage, pass })
    }

    /// What the plan leaves of a limit on the host's memory. `None` if there is no such limit.
    pub(super) fn left_of_limit(&self) -> Option<u64> {
        let host = self.backend.budget().host;
        host.limit.map(|_| host.left_by(&self.pass.buffers).unwrap_or(0))
    }

    /// As many of `threads` as can write a grid, with its planes in memory.
    pub(super) fn writing_threads(&self, threads: usize) -> usize {
        /// What a thread holds of a file, at most. The first two come out of the process's own allowance.
        const BYTES_A_THREAD: u64 = 6 << 20;
        self.left_of_limit().map_or(threads, |left| threads.min(2 + (left / BYTES_A_THREAD) as usize))
    }

    /// The plan as users see it.
    pub(super) fn describe(self) -> Plan {
        Plan {
            device: self.backend.name(),
            geometry: self.geometry,
            passes: self.storage.passes() as u32,
            storage: self.storage.to_string(),
            segment_points: self.pass.segment_points,
            threads: self.pass.threads,
            buffers: self.pass.buffers,
            context_bytes: self.backend.context_bytes(),
            notes: self.pass.notes,
        }
    }
}
