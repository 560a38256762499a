//! Which columns compiled code must be given. Where the host finds the cells, the axes may not be among them.

use super::{Field, Program};
use crate::source::points::Dtype;

/// Who finds each point's cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Binning {
    Device,
    /// The host, which also applies the filter and keeps the counters.
    Host,
    /// The host too, numbering only the cells that it meets.
    Sparse,
}

impl Program {
    /// The inputs that compiled code reads, ascending.
    pub(crate) fn sent(&self, binning: Binning) -> Vec<usize> {
        let axes = self.axes.iter().filter(|_| self.bins_on_device(binning) || self.radius.is_some());
        let user = self.user.iter().flat_map(|user| &user.inputs);
        let fields = self.folded_fields();
        let reads = |input: &usize| {
            let named = fields.contains(&Field::Value(*input)) || fields.contains(&Field::Numerator(*input));
            binning == Binning::Device || named || axes.clone().chain(user.clone()).any(|other| other == input)
        };
        (0..self.dtypes().len()).filter(reads).collect()
    }

    /// The types of the columns that travel: those that are sent, then the cells if the host finds them.
    pub(crate) fn sent_dtypes(&self, binning: Binning) -> Vec<Dtype> {
        let sent = self.sent(binning).into_iter().map(|input| self.column(input).dtype());
        sent.chain((binning != Binning::Device).then_some(Dtype::U32)).collect()
    }

    /// A sparse cell's number says nothing of where it is.
    pub(super) fn bins_on_device(&self, binning: Binning) -> bool {
        binning == Binning::Device || binning == Binning::Sparse && self.uses_centres()
    }
}
