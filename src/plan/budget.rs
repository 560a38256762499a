//! How much memory a job may take, and what to say when that is not enough.

use super::{Allocation, Decoder, Place};
use crate::util::error::{Error, ErrorKind};
use crate::util::human;

/// What a job may use of its device and of the host, as they were when it began.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DeviceBudget {
    /// `None` on the CPU.
    pub gpu: Option<MemoryBudget>,
    pub host: MemoryBudget,
    pub tuning: Tuning,
}

impl DeviceBudget {
    /// What a table of buffers leaves of the memory of the device that folds. The host's must suffice too.
    pub(crate) fn left_by(&self, table: &[Allocation]) -> Result<u64, Shortfall> {
        let of_host = self.host.left_by(table)?;
        self.gpu.map_or(Ok(of_host), |gpu| gpu.left_by(table))
    }
}

/// Settings that change a job's speed and never its answer. A plan does not override what is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tuning {
    pub threads: usize,
    pub segment: Option<usize>,
    /// Staging buffers.
    pub buffers: Option<usize>,
    /// Whether the GPU is sent cells in place of coordinates.
    pub narrow: Option<bool>,
    pub decoder: Decoder,
    /// How many processors the GPU has.
    pub processors: usize,
}

/// The memory of one place.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MemoryBudget {
    pub place: Place,
    pub free: u64,
    pub limit: Option<u64>,
}

impl MemoryBudget {
    pub(crate) fn bytes(self) -> u64 {
        self.limit.unwrap_or(u64::MAX).min(self.free)
    }

    /// The shares of a GPU and a host whose memory is one pool. The GPU gets half at most, since the planes come back
    /// to the host.
    pub(crate) fn sharing_with(self, host: Self) -> (Self, Self) {
        let device = Self { free: self.free / 2, ..self };
        (device, Self { free: host.free.saturating_sub(device.bytes()), ..host })
    }

    /// What is left after the rows of `table` that are here. Pinned memory comes out of the host's.
    pub(crate) fn left_by(self, table: &[Allocation]) -> Result<u64, Shortfall> {
        let here = |row: &&Allocation| (row.place == Place::Device) == (self.place == Place::Device);
        let needed = table.iter().filter(here).map(|row| row.bytes).fold(0, u64::saturating_add);
        self.bytes().checked_sub(needed).ok_or(Shortfall { budget: self, needed })
    }

    pub(crate) fn describe(self) -> String {
        match self.limit.filter(|&limit| limit <= self.free) {
            Some(limit) => format!("the memory limit leaves {}", human::bytes(limit)),
            None if self.place == Place::Device => format!("the GPU has {} free", human::bytes(self.free)),
            None => format!("this machine has {} of memory available", human::bytes(self.free)),
        }
    }
}

/// The smallest plan needs more than there is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shortfall {
    pub budget: MemoryBudget,
    pub needed: u64,
}

impl From<Shortfall> for Error {
    fn from(Shortfall { budget, needed }: Shortfall) -> Self {
        Self::new(ErrorKind::Memory, "not enough memory for the job")
            .because(format!("it needs at least {}, and {}", human::bytes(needed), budget.describe()))
            .help(format!("allow it {} bytes or more; a smaller segment needs less", human::count(needed)))
    }
}

/// The first of `plans` that fits, or else why the last does not. There must be at least one.
pub(crate) fn first_fitting<P>(
    plans: impl Iterator<Item = P>,
    fits: impl Fn(&P) -> Result<u64, Shortfall>,
) -> Result<(P, u64), Shortfall> {
    let mut short = None;
    for plan in plans {
        match fits(&plan) {
            Ok(left) => return Ok((plan, left)),
            Err(shortfall) => short = Some(shortfall),
        }
    }
    Err(short.expect("there is always a plan to try"))
}
