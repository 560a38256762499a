//! Plans a grid: the device that folds it, and how its cells are stored there.

use super::Devices;
use super::devices::Chosen;
use super::reuse::KeptPass;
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
    /// `None` unless the session may keep the plan and its sink for the job's next run.
    pub(super) kept: Option<KeptPass>,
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
        let needs_gpu = finish.stays() || matches!(finish, Finish::WithBands { .. });
        let plan_on = |backend: &dyn Backend| {
            let plan_pass = |extent: &Extent| backend.plan(Workload { program, extent, stats: all });
            let finish = if needs_gpu && backend.budget().gpu.is_none() { &Finish::Planes } else { finish };
            let storage = Storage::choose(geometry, program, all, finish, &plan_pass)?;
            Ok((plan_pass(&storage.largest())?, storage))
        };
        let Chosen { backend, plan: (mut pass, storage), notes } =
            devices.choose(program, geometry.cells(), first, finish.stays(), plan_on)?;
        pass.notes.splice(..0, notes);
        Ok(Self { backend, geometry: geometry.clone(), storage, pass, kept: None })
    }

    /// Why a result that was wanted on the GPU came to the host.
    pub(super) fn note_on_leaving_gpu(&self, program: &Program) -> String {
        let why = if self.backend.budget().gpu.is_none() {
            "the job ran on the CPU"
        } else if self.storage.largest().finish.stays() && self.storage.largest().finish.code().is_some() {
            match program.sort_buffers.is_empty() {
                true => "the GPU has too little memory left for it",
                false => "a statistic of sorted values was finished on the CPU",
            }
        } else if self.storage.slots.is_some() {
            "only its occupied cells are stored"
        } else if self.storage.passes() > 1 {
            "it was folded in several windows"
        } else if program.searched_polygons().next().is_some() {
            "the bands of a job with polygons are finished there"
        } else if program.stencil_reach > 0 {
            "a band reads the cells around"
        } else {
            "a GPU would round a band's function in another way"
        };
        format!("the result came to the host, since {why}")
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
