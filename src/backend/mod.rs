//! The devices that run a pass.

pub(crate) mod binning;
pub(crate) mod cpu;
pub(crate) mod cuda;
pub(crate) mod sort;
