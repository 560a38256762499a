//! Points: their columns, and the sources that deal them out.

mod arrays;
mod batch;
mod batches;
mod cloud;
mod column;
mod dtype;
mod relay;
mod results;
mod skipped;
mod source;
mod spool;
mod synthetic;
mod unpacker;
mod values;

pub use arrays::{Columns, IntoColumn, Values};
pub(crate) use batch::{Batch, Layout};
pub use batches::Batches;
pub(crate) use batches::{admit_crs, expect_alike};
pub use cloud::Points;
pub(crate) use cloud::{Borrower, Cloud, Dealer, Facts, Filled, Part, Parts, Request, Size, spans};
pub use column::Column;
pub(crate) use column::{Decode, Scale, Scaling, find_column};
pub(crate) use dtype::with_type;
pub use dtype::{Dtype, Element};
pub(crate) use relay::{Bookmark, Relay};
pub(crate) use results::{InPlace, Results};
pub use skipped::{BadFile, BadLine, BadLines, Skipped};
pub use source::{Fill, Source};
pub(crate) use spool::Spool;
pub use synthetic::Synthetic;
#[cfg(feature = "laz")]
pub(crate) use unpacker::Cargo;
pub(crate) use unpacker::{Packet, UNPACK_ENTRY, Unpacker};
pub(crate) use values::Unscaled;
