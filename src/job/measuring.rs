//! What a benchmark needs of a session and a job, beyond running one.

use super::backend::Fitted;
use super::session::Choice;
use super::{Job, Session};
use crate::error::Result;
use crate::geometry::{Geometry, Spec};
use crate::plan::{Decoder, Plan, Task};
use crate::points::Cloud;

impl Session {
    /// Whether jobs can run on a GPU, opening it if need be.
    pub(crate) fn prefers_gpu(&mut self) -> bool {
        self.gpu().is_ok()
    }

    /// A session on the device that this one prefers, with its limit and threads and nothing saved. This one lets go.
    pub(crate) fn twin(&mut self) -> Self {
        let mut twin = Self::cpu();
        if self.prefers_gpu() {
            (twin.device, twin.gpu) =
                (if self.device == Choice::Auto { Choice::Cuda(0) } else { self.device }, self.gpu.take());
        }
        twin.settings = self.settings.clone();
        twin.settings.saved.clear();
        // A benchmark is of the path that columns take.
        twin.settings.decoder = Decoder::Cpu;
        twin
    }

    /// The first pass of a job that has bounds.
    pub(crate) fn first_pass(&mut self, job: &Job, cloud: &dyn Cloud) -> Result<(Task, Fitted, Plan)> {
        job.expect_no_ground("a benchmark")?;
        let facts = cloud.facts();
        let (program, _) = job.compile(cloud.schema(), &facts, &|column| cloud.stated_range(column))?;
        let geometry = job.spec.bounded(&program.axis_columns()).expect("a benchmark's job has bounds");
        let planned = self.plan_grid(&program, &geometry, &facts)?;
        let extent = planned.storage.largest();
        Ok((
            Task::new(&program, &geometry, &extent, false)?,
            planned.site.fit(&program, &extent, &facts)?,
            planned.plan,
        ))
    }

    /// Allocates what the job would keep for the next, so that a timed run does not.
    pub(crate) fn warm_up(&mut self, job: &Job, cloud: &dyn Cloud) -> Result<()> {
        match self.first_pass(job, cloud)?.1 {
            Fitted::Gpu(plan) => self.gpu()?.ring(plan.transfer.ring).map(drop),
            Fitted::Cpu(_) => Ok(()),
        }
    }
}

impl Job {
    /// The same job with bounds, and so with no survey.
    pub(crate) fn fixed_to(&self, geometry: &Geometry) -> Self {
        let highs = geometry.axes().iter().map(|axis| axis.edge(axis.cells()));
        let bounds = self.spec.bounds.clone().or_else(|| Some(geometry.corner().into_iter().chain(highs).collect()));
        Self { spec: Spec { bounds, ..self.spec.clone() }, ..self.clone() }
    }
}
