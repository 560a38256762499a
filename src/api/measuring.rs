//! What a benchmark needs of a session and a job, beyond running one.

use super::backend::PassPlan;
use super::session::Choice;
use super::{Job, Session};
use crate::geometry::{Geometry, GridSpec};
use crate::plan::{Decoder, PassSpec, Plan};
use crate::source::points::Cloud;
use crate::util::error::Result;

impl Session {
    /// Whether jobs can run on a GPU, opening it if need be.
    pub(crate) fn prefers_gpu(&mut self) -> bool {
        self.gpu().is_ok()
    }

    /// A session on the device that this one prefers, with its limit and threads and nothing saved. This one lets go.
    pub(crate) fn twin(&mut self) -> Self {
        let mut twin = Self::cpu();
        if self.prefers_gpu() {
            twin.device = if self.device == Choice::Auto { Choice::Cuda(0) } else { self.device };
            twin.gpu = self.gpu.take();
        }
        twin.settings = self.settings.clone();
        twin.settings.saved.clear();
        // A benchmark is of the path that columns take.
        twin.settings.decoder = Decoder::Cpu;
        twin
    }

    /// The first pass of a job that has bounds.
    pub(crate) fn first_pass(&mut self, job: &Job, cloud: &dyn Cloud) -> Result<(PassSpec, PassPlan, Plan)> {
        job.expect_no_ground("a benchmark")?;
        let stats = cloud.stats();
        let (program, _) = job.compile(cloud.schema(), &stats, &|column| cloud.stated_range(column))?;
        let geometry = job.spec.bounded(&program.axis_columns()).expect("a benchmark's job has bounds");
        let planned = self.plan_grid(&program, &geometry, &stats)?;
        let extent = planned.storage.largest();
        Ok((
            PassSpec::new(&program, &geometry, &extent, false)?,
            planned.budget.fit(&program, &extent, &stats)?,
            planned.plan,
        ))
    }

    /// Allocates what the job would keep for the next, so that a timed run does not.
    pub(crate) fn warm_up(&mut self, job: &Job, cloud: &dyn Cloud) -> Result<()> {
        match self.first_pass(job, cloud)?.1 {
            PassPlan::Gpu(plan) => self.gpu()?.ring(plan.transfer.ring).map(drop),
            PassPlan::Cpu(_) => Ok(()),
        }
    }
}

impl Job {
    /// The same job with bounds, and so with no survey.
    pub(crate) fn fixed_to(&self, geometry: &Geometry) -> Self {
        let highs = geometry.axes().iter().map(|axis| axis.edge(axis.cells()));
        let bounds = self.spec.bounds.clone().or_else(|| Some(geometry.corner().into_iter().chain(highs).collect()));
        Self { spec: GridSpec { bounds, ..self.spec.clone() }, ..self.clone() }
    }
}
