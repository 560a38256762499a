//! Finds points' cells on the host, a block at a time. The CPU back end folds them from there, and the GPU's fillers
//! use the same code where sending cells takes fewer bytes than sending coordinates.

mod block;
mod narrow;
mod placer;
mod reader;

pub(crate) use block::{Calculator, Lane, Rows};
pub(crate) use narrow::Narrower;
pub(crate) use placer::{Placer, Spots};
pub(crate) use reader::{Reader, read_in_threads};
