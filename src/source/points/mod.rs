//! Points: their columns, and the sources that deal them out.

mod arrays;
mod batch;
mod batches;
mod cloud;
mod column;
mod device_decoder;
mod dtype;
mod results;
mod resumable;
mod skipped;
mod source;
mod spool;
mod synthetic;
mod values;

pub use arrays::{Columns, IntoColumn, Values};
pub(crate) use batch::{Batch, Layout};
pub use batches::Batches;
pub(crate) use batches::{admit_crs, expect_alike};
pub use cloud::Points;
pub(crate) use cloud::{Borrower, Cloud, Filled, Part, PartQueue, Parts, Request, Size, SourceStats, spans};
pub use column::Column;
pub(crate) use column::{Decode, Scale, Scaling, find_column};
#[cfg(feature = "laz")]
pub(crate) use device_decoder::DecodeEstimate;
pub(crate) use device_decoder::{DECODE_ENTRY, DeviceDecoder, PackedChunk};
pub(crate) use dtype::with_type;
pub use dtype::{Dtype, Element};
pub(crate) use results::{InPlace, Results};
pub(crate) use resumable::{ResumableScan, ScanPosition};
pub use skipped::{BadFile, BadLine, BadLines, Skipped};
pub use source::{Fill, Source};
pub(crate) use spool::Spool;
pub use synthetic::Synthetic;
pub(crate) use values::Unscaled;
