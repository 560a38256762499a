//! One pass, on whichever device its plan is for.

use super::backend::PassPlan;
use super::session::Session;
use crate::backend::cpu;
use crate::backend::cuda;
use crate::plan::{Folded, PassSpec, ScanContext};
use crate::program::kernel::{CompileTarget, Kernel};
use crate::util::error::{Error, ErrorKind, Result};

/// Planes on either device.
pub(super) enum Folding {
    Cpu(Box<cpu::Folding>),
    Gpu(Box<cuda::Folding>),
}

impl Folding {
    pub(super) fn new(session: &mut Session, spec: &PassSpec, fitted: &PassPlan) -> Result<Self> {
        Self::compiled(session, spec, fitted).map_err(Kernel::advise)
    }

    fn compiled(session: &mut Session, spec: &PassSpec, fitted: &PassPlan) -> Result<Self> {
        Ok(match fitted {
            PassPlan::Gpu(plan) => Self::Gpu(cuda::Folding::new(session.gpu()?, spec, plan)?.into()),
            PassPlan::Cpu(plan) => {
                let kernel = session
                    .host_kernel(&spec.program, || spec.program.fold_code(CompileTarget::Host, spec.host_binning()))?;
                Self::Cpu(cpu::Folding::new(spec, plan, kernel)?.into())
            }
        })
    }

    pub(super) fn feed(&mut self, session: &mut Session, spec: &PassSpec, scan: &ScanContext<'_>) -> Result<()> {
        (scan.advance)(0)?;
        match self {
            Self::Cpu(folding) => folding.feed(spec, scan),
            Self::Gpu(folding) => folding.feed(session.gpu()?, spec, scan),
        }
    }

    pub(super) fn snapshot(&mut self, session: &mut Session, spec: &PassSpec) -> Result<Folded> {
        let threads = session.settings.threads();
        match self {
            Self::Cpu(folding) => folding.snapshot(spec),
            Self::Gpu(folding) => folding.snapshot(session.gpu()?, spec, threads),
        }
        .and_then(|folded| within_reach(spec, folded))
    }

    pub(super) fn finish(mut self, session: &mut Session, spec: &PassSpec) -> Result<Folded> {
        match self {
            Self::Cpu(folding) => within_reach(spec, folding.finish(spec)),
            Self::Gpu(_) => self.snapshot(session, spec),
        }
    }
}

/// Such writes would be lost at a seam and kept elsewhere, so the result would depend on the plan.
fn within_reach(spec: &PassSpec, folded: Folded) -> Result<Folded> {
    match spec.program.user.as_ref().filter(|_| folded.counters.out_of_reach > 0).map(|user| &user.kernel) {
        Some(kernel) => Err(Error::new(
            ErrorKind::Kernel,
            format!("{} goes further than its reach of {}", kernel.name, kernel.declared.reach),
        )
        .help("raise N in `#pragma gridfold reach(N)`, and offset only along the grid's axes")),
        None => Ok(folded),
    }
}
