//! What is done to each point: the columns read, the filter, and the planes that it is folded into.
//!
//! A *plane* holds one state for each cell. Each point gives each plane a 64-bit *word*, which the plane's
//! operation folds in. A word of zero changes nothing, and a state of all zeros is empty, whatever the operation.

mod code;
mod key;
mod op;
mod program;
mod tally;

pub(crate) use key::{key32, key64, unkey32, unkey64};
pub(crate) use op::{Fold, Op, with_fold};
pub(crate) mod folds {
    pub(crate) use super::op::{Add, AddFloat, AddSignedWide, AddSquares, AddWide, Max};
}
pub(crate) use program::{Feed, Field, Plane, Program};
pub(crate) use tally::Tally;
