//! Which columns compiled code must be given. That depends on where columns are derived and points are binned.

use super::{Field, Program};
use crate::source::points::Dtype;

/// Where derived columns are computed, the filter is applied and each point's cell is found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Binning {
    /// In the compiled kernel, which is given the stored columns.
    Device,
    /// On the host, which also keeps the counters. The kernel is given the cells, and only the columns that it folds.
    Host,
    /// On the host too, for a GPU that stores only the occupied cells. Only the GPU knows their slots, so the host just
    /// says which points have a cell, and the kernel is given the coordinates as well.
    Sparse,
}

impl Program {
    /// The inputs that compiled code is given, ascending.
    pub(crate) fn sent(&self, binning: Binning) -> Vec<usize> {
        if binning == Binning::Device {
            return self.stored_inputs();
        }
        let fields = self.sink_fields();
        let needs_coordinates = self.bins_on_device(binning) || self.radius.is_some();
        let is_needed = |input: &usize| {
            fields.contains(&Field::Value(*input))
                || fields.contains(&Field::Numerator(*input))
                || needs_coordinates && self.axes.contains(input)
                || self.user.as_ref().is_some_and(|user| user.inputs.contains(input))
        };
        (0..self.inputs.len()).filter(is_needed).collect()
    }

    /// Whether a column of cells follows the inputs that are sent.
    pub(crate) fn sends_cells(&self, binning: Binning) -> bool {
        binning != Binning::Device && !self.axes.is_empty()
    }

    /// The types of the columns that travel to a GPU.
    pub(crate) fn sent_dtypes(&self, binning: Binning) -> Vec<Dtype> {
        let sent = self.sent(binning).into_iter().map(|input| self.column(input).dtype());
        sent.chain(self.sends_cells(binning).then_some(Dtype::U32)).collect()
    }

    pub(super) fn bins_on_device(&self, binning: Binning) -> bool {
        binning != Binning::Host
    }
}
