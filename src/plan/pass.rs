//! What a back end is given for one read of the input, and what it gives back.

use crate::error::Result;
use crate::geometry::Ruler;
use crate::host::Pages;
use crate::kernel::{Op, Program, Tally};
use crate::points::Cloud;

#[derive(Clone, Copy)]
pub(crate) struct Pass<'a> {
    pub program: &'a Program,
    pub cloud: &'a dyn Cloud,
    /// One for each axis, or none in a survey.
    pub rulers: &'a [Ruler],
    /// Whether the tally must hold the points' range.
    pub track_range: bool,
    /// Is told, from any thread, of each run of points that was read. An error from it stops the pass.
    pub advance: &'a (dyn Fn(u64) -> Result<()> + Sync),
}

pub(crate) struct Folded {
    pub planes: Vec<(Op, Pages)>,
    pub tally: Tally,
}
