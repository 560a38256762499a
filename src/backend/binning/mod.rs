//! Finds points' cells on the host, a block at a time. The CPU back end folds them from there, and the GPU's fillers
//! use the same code where sending cells takes fewer bytes than sending coordinates.

mod binner;
mod block;
mod host_binner;
mod reader;

pub(crate) use binner::{Binner, CellIndexes};
pub(crate) use block::{BlockArray, BlockEvaluator, Rows};
pub(crate) use host_binner::HostBinner;
pub(crate) use reader::{Reader, read_in_threads};
