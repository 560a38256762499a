//! How a caller follows a job while it runs, and stops it.

use std::sync::Arc;

use super::cancel::Cancel;
use super::timeline::Timeline;

/// How far a job has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Which read of the input this is, from 1.
    pub pass: u32,
    /// The points that this pass has read.
    pub points: u64,
    /// How many there are, if that is known. For text it is an estimate.
    pub total: Option<u64>,
}

/// Every kind of job has a monitor, and hands it to each of its passes.
#[derive(Clone, Default)]
pub(crate) struct Monitor {
    pub progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
    pub cancel: Cancel,
    pub timeline: Option<Timeline>,
}

impl std::fmt::Debug for Monitor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Monitor").field("cancel", &self.cancel).finish_non_exhaustive()
    }
}
