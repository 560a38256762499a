//! The machine that the process runs on.

mod pages;
mod threads;
mod vectors;

pub(crate) use pages::{Pages, available_memory, cannot_spool};
pub(crate) use threads::{cores, in_threads, join, spawn, with_threads};
pub(crate) use vectors::{Uncached, prefetch_beyond, vectorised};
