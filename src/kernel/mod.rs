//! What is done to each point: the columns read, the filter, and the planes that it is folded into.
//!
//! A *plane* holds one state for each cell. Each point gives each plane a 64-bit *word* (a pick takes two or three),
//! which the plane's operation folds in. A word of zero changes nothing, and a state of all zeros is empty, whatever
//! the operation. A *bag* keeps every value with its cell, for the statistics that have no bounded state.

mod code;
mod conditions;
mod constant;
mod key;
mod launch;
mod op;
mod pragma;
mod program;
mod sending;
mod source;
mod table;
mod tally;
mod user;

#[cfg(feature = "laz")]
pub(crate) use code::kernel_file;
pub(crate) use code::{ENTRY, ORDER_CODE, STANDARD, Target};
pub(crate) use key::{key32, key64, unkey32, unkey64};
pub(crate) use launch::{Addresses, Launch};
pub(crate) use op::{Fold, Op, with_fold};
pub(crate) mod folds {
    pub(crate) use super::op::{Add, AddFloat, AddSignedWide, AddSquares, AddWide, Max, Or, Pick};
}
pub(crate) use pragma::{Declarations, Merge, UserPlane};
pub(crate) use program::{Bag, Feed, Field, OWN_INDEX, Plane, Program, Rank};
pub(crate) use sending::Placing;
pub(crate) use tally::Tally;
pub use user::Kernel;
use user::User;
