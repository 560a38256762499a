//! The memory that a repeated job's results have given back.

use std::sync::{Arc, Weak};

use crate::util::host::HostSpares;

/// Clones share the memory. By default none is kept.
#[derive(Clone)]
pub(crate) struct SpareMemory {
    pub host: Arc<HostSpares>,
    /// How much of a GPU's memory a sink may keep in the same way.
    pub device_bytes: usize,
}

impl SpareMemory {
    /// Keeps up to this many bytes in each place.
    pub(crate) fn new(host_bytes: usize, device_bytes: usize) -> Self {
        Self { host: HostSpares::new(host_bytes), device_bytes }
    }

    /// For a result, which must not keep the spares alive.
    pub(crate) fn weak_host(&self) -> Weak<HostSpares> {
        Arc::downgrade(&self.host)
    }
}

impl Default for SpareMemory {
    fn default() -> Self {
        Self::new(0, 0)
    }
}
