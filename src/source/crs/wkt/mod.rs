//! Well-known text. WKT 1, in GDAL's and ESRI's spellings, and WKT 2 are read. GDAL's WKT 1 is written.

pub(super) mod read;
mod tree;
pub(super) mod write;

pub(super) use tree::{Node, Tree, without_prose};
