//! Points: their columns, and the sources that split them into parts for threads to read.

mod arrays;
mod batch;
mod batches;
mod cloud;
mod column;
mod device_decoder;
mod dtype;
mod limit;
mod on_gpu;
mod queue;
mod results;
mod skipped;
mod source;
mod spool;
mod strided;
mod synthetic;

pub use arrays::{Columns, IntoColumn, Values};
pub(crate) use batch::{Batch, Layout};
pub use batches::Batches;
pub(crate) use batches::{admit_crs, expect_alike};
pub use cloud::Points;
pub(crate) use cloud::{Area, Borrower, Cloud, Filled, Footprint, Gap, Part, Parts, Request, Size, SourceStats, spans};
pub use column::Column;
pub(crate) use column::{Decode, Scale, Scaling, find_column};
pub(crate) use device_decoder::{ChunkEntry, DECODE_ENTRY, DecodeEstimate, DeviceDecoder, PackedChunk};
pub(crate) use dtype::with_type;
pub use dtype::{Dtype, Element};
pub(crate) use limit::first_points;
pub(crate) use on_gpu::{GpuAddress, GpuColumn, GpuPart};
pub(crate) use queue::{ClaimedPart, PartQueue};
pub(crate) use results::{InPlace, Results};
pub use skipped::{BadFile, BadLine, BadLines, Skipped};
pub use source::{Fill, Source};
pub(crate) use spool::{Spool, SpoolWriter};
pub use strided::Strided;
pub use synthetic::Synthetic;
