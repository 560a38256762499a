//! The machine that the process runs on.

mod buffer;
mod cached_file;
mod memory;
mod threads;
mod vectors;

pub(crate) use buffer::{HostBuffer, cannot_spool};
pub(crate) use cached_file::{CachedFile, CachedFileWriter};
pub(crate) use memory::available_memory;
pub(crate) use threads::{cores, in_threads, join, spawn, with_threads};
pub(crate) use vectors::{Uncached, prefetch_beyond, vectorised};
