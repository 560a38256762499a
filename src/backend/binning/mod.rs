//! Derives columns and finds points' cells on the host, a block at a time.
//!
//! The CPU back end folds them from there. A GPU's fillers use the same code where they send it cells in place of
//! coordinates.

mod binner;
mod block;
mod buffer;
mod cell_indexes;
mod derive;
mod host_binner;
mod images;
mod vector_rows;
mod zones;

pub(crate) use binner::{Binner, Spreader};
pub(crate) use block::{BlockArray, BlockEvaluator, Rows};
pub(crate) use buffer::{HostSegment, ReadBuffer};
pub(crate) use cell_indexes::CellIndexes;
pub(crate) use derive::Deriver;
pub(crate) use host_binner::HostBinner;
pub(crate) use images::{image_count, take_to_image};
pub(crate) use vector_rows::VectorRows;
pub(crate) use zones::ZoneWalker;
