//! The machine that the process runs on.

mod memory;
mod pages;
mod threads;
mod vectors;

pub(crate) use memory::available_memory;
pub(crate) use pages::{Pages, cannot_spool};
pub(crate) use threads::{cores, in_threads, join, spawn, with_threads};
pub(crate) use vectors::{Uncached, prefetch_beyond, vectorised};
