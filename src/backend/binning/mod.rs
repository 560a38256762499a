//! Derives columns and finds points' cells on the host, a block at a time.
//!
//! The CPU back end folds them from there. A GPU's fillers use the same code where they send it cells in place of
//! coordinates.

mod binner;
mod block;
mod buffer;
mod derive;
mod host_binner;

pub(crate) use binner::{Binner, CellIndexes};
pub(crate) use block::{BlockArray, BlockEvaluator, Rows};
pub(crate) use buffer::{HostSegment, ReadBuffer};
pub(crate) use derive::Deriver;
pub(crate) use host_binner::HostBinner;
