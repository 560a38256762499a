//! The machine that the process runs on.

mod buffer;
mod cached_file;
mod idle;
mod in_order;
mod memory;
mod permits;
mod positioned;
mod scope;
mod spool;
mod threads;
mod vectors;

pub(crate) use buffer::{HostBuffer, HostSpares, cannot_spool};
pub(crate) use cached_file::{CachedFile, CachedFileWriter};
pub(crate) use in_order::in_order;
pub(crate) use memory::available_memory;
pub(crate) use permits::{Permit, Permits};
pub(crate) use positioned::{WriterAt, read_at};
pub(crate) use scope::scope;
pub(crate) use spool::BufferWriter;
pub(crate) use threads::{IdleThreads, clear, copy, cores, in_threads, join, with_threads};
pub(crate) use vectors::{Uncached, prefetch, prefetch_beyond, vectorised};
