//! What is done to each point: the columns read, the filter, and the planes that it is folded into.
//!
//! A *plane* holds one state for each cell. Each point gives each plane a 64-bit *word* (a pick takes two or three),
//! which the plane's operation folds in. A word of zero changes nothing, and a state of all zeros is empty, whatever
//! the operation. A *sort buffer* keeps every value with its cell, for the statistics that have no bounded state.

mod binning;
mod code;
mod conditions;
mod constant;
mod counters;
mod inputs;
mod key;
mod launch;
mod op;
mod pragma;
mod program;
mod source;
mod table;
mod user;

pub(crate) use code::{CompileTarget, ENTRY, STANDARD};
pub(crate) use key::{key32, key64, unkey32, unkey64};
pub(crate) use launch::{Addresses, InputAddress, Launch, SortBufferArgument, SparseArgument};
pub(crate) use op::{Fold, Op, with_fold};
pub(crate) mod folds {
    pub(crate) use super::op::{Add, AddFloat, AddSignedWide, AddSquares, AddWide, Max, Or, Pick};
}
pub(crate) use binning::Binning;
pub(crate) use counters::PassCounters;
pub(crate) use inputs::{DerivedColumn, Input, Operand, Origin, Schema};
pub(crate) use pragma::{Declarations, Merge, UserPlane};
pub(crate) use program::{Feed, Field, OWN_INDEX, Output, OutputValue, Plane, Program, Rank, SortBuffer};
pub use user::Kernel;
use user::User;
