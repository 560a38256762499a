//! One pass, on whichever device its plan is for.

use super::backend::Fitted;
use super::session::Session;
use crate::error::{Error, ErrorKind, Result};
use crate::kernel::{Kernel, Target};
use crate::plan::{Feeding, Folded, Task};
use crate::{cpu, cuda};

/// Planes on either device.
pub(super) enum Folding {
    Cpu(Box<cpu::Folding>),
    Gpu(Box<cuda::Folding>),
}

impl Folding {
    pub(super) fn new(session: &mut Session, task: &Task, fitted: &Fitted) -> Result<Self> {
        Self::compiled(session, task, fitted).map_err(Kernel::advise)
    }

    fn compiled(session: &mut Session, task: &Task, fitted: &Fitted) -> Result<Self> {
        Ok(match fitted {
            Fitted::Gpu(plan) => Self::Gpu(cuda::Folding::new(session.gpu()?, task, plan)?.into()),
            Fitted::Cpu(plan) => {
                let kernel =
                    session.host_kernel(&task.program, || task.program.fold_code(Target::Host, task.host_placing()))?;
                Self::Cpu(cpu::Folding::new(task, plan, kernel)?.into())
            }
        })
    }

    pub(super) fn feed(&mut self, session: &mut Session, task: &Task, feeding: &Feeding<'_>) -> Result<()> {
        (feeding.advance)(0)?;
        match self {
            Self::Cpu(folding) => folding.feed(task, feeding),
            Self::Gpu(folding) => folding.feed(session.gpu()?, task, feeding),
        }
    }

    pub(super) fn snapshot(&mut self, session: &mut Session, task: &Task) -> Result<Folded> {
        let threads = session.settings.threads();
        match self {
            Self::Cpu(folding) => folding.snapshot(task),
            Self::Gpu(folding) => folding.snapshot(session.gpu()?, task, threads),
        }
        .and_then(|folded| within_reach(task, folded))
    }

    pub(super) fn finish(mut self, session: &mut Session, task: &Task) -> Result<Folded> {
        match self {
            Self::Cpu(folding) => within_reach(task, folding.finish(task)),
            Self::Gpu(_) => self.snapshot(session, task),
        }
    }
}

/// Such writes would be lost at a seam and kept elsewhere, so the result would depend on the plan.
fn within_reach(task: &Task, folded: Folded) -> Result<Folded> {
    match task.program.user.as_ref().filter(|_| folded.tally.strays > 0).map(|user| &user.kernel) {
        Some(kernel) => Err(Error::new(
            ErrorKind::Kernel,
            format!("{} goes further than its reach of {}", kernel.name, kernel.declared.reach),
        )
        .help("raise N in `#pragma gridfold reach(N)`, and offset only along the grid's axes")),
        None => Ok(folded),
    }
}
