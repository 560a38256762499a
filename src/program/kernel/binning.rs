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
    /// On the host too, for a GPU that stores only the occupied cells or that bins on whole axes. One number cannot then
    /// say where a point goes. So the host just says which points are kept, and the kernel is given the coordinates too.
    Sparse,
}

impl Program {
    /// The inputs that compiled code is given, in order.
    pub(crate) fn sent(&self, binning: Binning) -> Vec<usize> {
        self.sent_groups(binning).concat()
    }

    /// The same inputs, in the groups that the launch has an address for. A group of several is a packed vector.
    pub(crate) fn sent_groups(&self, binning: Binning) -> Vec<Vec<usize>> {
        if binning == Binning::Device {
            return self.stored_groups();
        }
        let fields = self.sink_fields();
        let needs_coordinates = self.bins_on_device(binning) || self.radius.is_some();
        let is_needed = |input: &usize| {
            fields.contains(&Field::Value(*input))
                || fields.contains(&Field::Numerator(*input))
                || needs_coordinates && self.axes.contains(input)
                || self.user.as_ref().is_some_and(|user| user.columns.iter().any(|own| own.inputs.contains(input)))
        };
        self.grouped((0..self.inputs.len()).filter(is_needed))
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
