//! Chooses the device for a pass, and fits a plan to it.

use super::session::{Choice, Session};
use crate::cpu;
use crate::cuda::{self, Gpu};
use crate::error::{Error, Result};
use crate::geometry::Geometry;
use crate::host;
use crate::plan::{CpuPlan, Folded, GpuPlan, Needs, Pass, Place, Plan, Room};

/// What opening a GPU and closing it again takes, and what a job takes on one that is open.
const COLD_START_SECONDS: f64 = 0.8;
const WARM_START_SECONDS: f64 = 0.003;
/// PCIe 4, which is between the oldest links and the newest.
const LINK_BYTES_A_NANOSECOND: f64 = 22.0;

/// A plan that fits its device.
pub(super) enum Fitted {
    Cpu(CpuPlan),
    Gpu(GpuPlan),
}

impl Session {
    /// The plan, and the same as users see it.
    pub(super) fn fit(&mut self, needs: &Needs<'_>, geometry: &Geometry) -> Result<(Fitted, Plan)> {
        let (fitted, why) = match self.device {
            Choice::Cpu => (Fitted::Cpu(self.fit_cpu(needs)?), None),
            Choice::Cuda(ordinal) => (Fitted::Gpu(self.fit_gpu(ordinal, needs)?), None),
            Choice::Auto if !gpu_is_quicker(needs, self.gpu.is_some()) => (Fitted::Cpu(self.fit_cpu(needs)?), None),
            Choice::Auto => match self.fit_gpu(0, needs) {
                Ok(plan) => (Fitted::Gpu(plan), None),
                Err(error) => (Fitted::Cpu(self.fit_cpu(needs)?), cuda::is_present().then(|| passed_over(&error))),
            },
        };
        let (device, segment_points, threads, buffers) = match (&fitted, &self.gpu) {
            (Fitted::Gpu(plan), Some(gpu)) => {
                (gpu.name(), plan.transfer.segment.capacity, plan.transfer.ring.fillers, plan.table(needs))
            }
            (Fitted::Cpu(plan), _) => ("cpu".into(), plan.layout.capacity, plan.threads, plan.table(needs)),
            (Fitted::Gpu(_), None) => unreachable!("a GPU's plan is made on an open one"),
        };
        let context_bytes = self.gpu.as_ref().filter(|_| matches!(fitted, Fitted::Gpu(_))).map(Gpu::taken_at_start);
        let notes = why.into_iter().collect();
        Ok((
            fitted,
            Plan {
                device,
                geometry: geometry.clone(),
                passes: 1,
                segment_points,
                threads,
                buffers,
                context_bytes,
                notes,
            },
        ))
    }

    pub(super) fn fold(&mut self, pass: Pass<'_>, fitted: &Fitted) -> Result<Folded> {
        match fitted {
            Fitted::Cpu(plan) => cpu::fold(pass, plan),
            Fitted::Gpu(plan) => self.gpu.as_mut().expect("a GPU's plan is made on an open one").fold(pass, plan),
        }
    }

    /// A limit that is meant for a GPU does not bind the host.
    pub(super) fn fit_cpu(&self, needs: &Needs<'_>) -> Result<CpuPlan> {
        CpuPlan::fit(needs, host_room(self.settings.memory.filter(|_| !matches!(self.device, Choice::Cuda(_)))))
    }

    fn fit_gpu(&mut self, ordinal: usize, needs: &Needs<'_>) -> Result<GpuPlan> {
        let gpu = match &mut self.gpu {
            Some(gpu) => gpu,
            closed => closed.insert(Gpu::open(ordinal)?),
        };
        GpuPlan::fit(needs, gpu.room(self.settings.memory)?, host_room(None))
    }
}

fn host_room(limit: Option<u64>) -> Room {
    Room { place: Place::Host, free: host::available_memory(), limit }
}

fn passed_over(error: &Error) -> String {
    format!(
        "the GPU would have been quicker, but {}",
        error.to_string().replace("\n  help: ", "; ").replace("\n  ", ": ")
    )
}

/// A rough race. Both read the points with the same threads; the GPU saves the folding, and costs its start.
fn gpu_is_quicker(needs: &Needs<'_>, open: bool) -> bool {
    let Some(points) = needs.facts.size.about() else { return open };
    let (program, threads) = (needs.program, needs.threads as f64);
    let cached = needs.geometry.map_or(0.0, Geometry::cells) * program.cell_bytes() as f64 <= 8e6;
    let folding = 1.0 + program.planes.len() as f64 * if cached { 1.5 } else { 5.0 };
    let on_cpu = (needs.facts.nanoseconds + folding) / threads;
    let bytes = program.dtypes().iter().map(|dtype| dtype.size()).sum::<usize>() as f64;
    let on_gpu = (needs.facts.nanoseconds / threads).max(bytes / LINK_BYTES_A_NANOSECOND);
    points as f64 * (on_cpu - on_gpu) * 1e-9 > if open { WARM_START_SECONDS } else { COLD_START_SECONDS }
}
