//! Columns that already lie in a GPU's memory, where a kernel reads them with no copy.

use super::Parts;
use crate::util::error::{Error, Result};

/// Where the numbers of one column are on a GPU.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GpuAddress {
    pub ordinal: usize,
    /// The address of the first point's number.
    pub first: u64,
    /// The bytes from one point's number to the next. It may be negative or zero.
    pub stride: i64,
    /// A `CUstream` whose queued work must run before the column is read.
    pub stream: Option<usize>,
}

impl GpuAddress {
    /// The same column, from one of its rows on.
    pub(crate) fn at_row(self, row: usize) -> Self {
        Self { first: self.first.wrapping_add_signed(self.stride.wrapping_mul(row as i64)), ..self }
    }

    /// Whether a kernel can load numbers of this size from it.
    pub(crate) fn is_aligned(self, size: usize) -> bool {
        (self.first | self.stride.unsigned_abs()).is_multiple_of(size as u64)
    }
}

/// A column of a cloud that is on a GPU.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct GpuColumn {
    /// Its place in the schema.
    pub place: usize,
    pub name: String,
    pub ordinal: usize,
}

impl GpuColumn {
    /// Fails unless it is on the GPU that runs the job.
    pub(crate) fn expect_on(&self, ordinal: usize) -> Result<()> {
        if self.ordinal == ordinal {
            return Ok(());
        }
        let Self { name, ordinal: own, .. } = self;
        Err(Error::usage(format!("the column `{name}` is on another GPU"))
            .because(format!("it is on cuda:{own}, and the job runs on cuda:{ordinal}"))
            .help(format!("run the job on cuda:{own}, or move the array to cuda:{ordinal}")))
    }
}

/// The points of a part, some or all of whose columns are on a GPU.
pub struct GpuPart<'a> {
    pub(crate) points: usize,
    /// For each column of the request, where it is if it is on the GPU.
    pub(crate) addresses: Vec<Option<GpuAddress>>,
    /// The same points with only the other columns, in parts.
    pub(crate) on_host: Parts<'a>,
}
