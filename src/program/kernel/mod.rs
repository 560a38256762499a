//! What is done to each point: the columns read, the filter, and the planes that it is folded into.
//!
//! A *plane* holds one state for each cell. Each point gives each plane a 64-bit *word* (a pick takes two or three),
//! which the plane's operation folds in. A word of zero changes nothing, and a state of all zeros is empty, whatever
//! the operation. A *sort buffer* keeps every value with its cell, for the statistics that have no bounded state.

mod code;
mod conditions;
mod constant;
mod counters;
mod key;
mod launch;
mod op;
mod pragma;
mod program;
mod sending;
mod source;
mod table;
mod user;

pub(crate) use code::{CompileTarget, ENTRY, SORT_CODE, STANDARD};
pub(crate) use key::{key32, key64, unkey32, unkey64};
pub(crate) use launch::{Addresses, Launch};
pub(crate) use op::{Fold, Op, with_fold};
pub(crate) mod folds {
    pub(crate) use super::op::{Add, AddFloat, AddSignedWide, AddSquares, AddWide, Max, Or, Pick};
}
pub(crate) use counters::PassCounters;
pub(crate) use pragma::{Declarations, Merge, UserPlane};
pub(crate) use program::{Feed, Field, OWN_INDEX, Plane, Program, Rank, SortBuffer};
pub(crate) use sending::Binning;
pub use user::Kernel;
use user::User;
