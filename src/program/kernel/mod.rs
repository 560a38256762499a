//! What is done to each point: the columns read, the filter, and the planes that it is folded into.
//!
//! A *plane* holds one state for each cell. Each point gives each plane a 64-bit *word* (a pick takes two or three),
//! which the plane's operation folds in. A word of zero changes nothing, and a state of all zeros is empty, whatever
//! the operation. A *sort buffer* keeps every value with its cell, for the statistics that have no bounded state.

mod bind;
mod binning;
mod built_in;
mod code;
mod conditions;
mod constant;
mod counters;
mod declared;
mod derived;
mod functions;
mod inputs;
mod key;
mod launch;
mod lookup;
mod mistakes;
mod op;
mod polygons;
mod powers;
mod pragma;
mod program;
mod reach;
mod remote;
mod samples;
mod schema;
mod sort_buffer;
mod source;
mod staging;
mod table;
mod table_text;
mod user;
mod user_code;
mod user_columns;
mod vectors;

pub(crate) use code::{CompileTarget, ENTRY, STANDARD};
pub(crate) use key::{key32, key64, unkey32, unkey64};
pub(crate) use launch::{Addresses, CellRun, InputAddress, Launch, SortBufferArgument, SparseArgument};
pub(crate) use op::{Fold, Op, with_fold};
pub(crate) mod folds {
    pub(crate) use super::op::{Add, AddFloat, AddSignedWide, AddSquares, AddWide, Max, Or, Pick};
    pub(crate) use super::powers::{AddPowers, Powers};
}
pub(crate) use binning::Binning;
pub(crate) use counters::PassCounters;
pub(crate) use declared::{Declarations, Merge, Reach, Stage, UserColumn, UserPlane};
pub(crate) use functions::BandFunction;
pub(crate) use inputs::{Input, Origin};
pub(crate) use lookup::{BandReader, LookupBand, LookupGrid};
pub(crate) use polygons::{FurtherZones, PolygonSearch, ZONE, ZONE_AXIS, first_zone, not_for_zones};
pub(crate) use program::{ElementWord, Feed, Field, OWN_INDEX, Output, OutputValue, Plane, Program, Rank};
pub(crate) use samples::{
    BinnedSamples, Interpolation, Interpolator, LEAST_COORDINATE, Sample, SampleCounts, SampledValues,
};
pub(crate) use schema::{Derivations, Schema};
pub(crate) use sort_buffer::{RecordShape, SortBuffer, SortedValues};
pub use table::Table;
pub(crate) use table::{cell_between, edges_at_most};
pub use user::Kernel;
use user::User;
