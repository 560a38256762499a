//! The memory that a repeated job's results have given back, on the host and on a GPU.

use std::sync::{Arc, Weak};

use super::cuda::DeviceSpares;
use crate::util::host::HostSpares;
use crate::util::spares::Spares;

/// Clones share the memory. By default none is kept.
#[derive(Clone)]
pub(crate) struct SpareMemory {
    pub host: Arc<HostSpares>,
    pub device: Arc<DeviceSpares>,
}

impl SpareMemory {
    /// Keeps up to this many bytes in each place.
    pub(crate) fn new(on_host: usize, on_device: usize) -> Self {
        Self { host: Spares::new(on_host), device: Spares::new(on_device) }
    }

    /// For a result, which must not keep the spares alive.
    pub(crate) fn weak_host(&self) -> Weak<HostSpares> {
        Arc::downgrade(&self.host)
    }

    pub(crate) fn weak_device(&self) -> Weak<DeviceSpares> {
        Arc::downgrade(&self.device)
    }
}

impl Default for SpareMemory {
    fn default() -> Self {
        Self::new(0, 0)
    }
}
