//! Moves points to a device, and results back, through buffers that are allocated once.
//!
//! ```text
//! parts ──fill──▶ pinned slots ──copy──▶ staging buffers ──▶ the caller's kernels
//! (many threads)              (copy stream)             (compute stream)
//! ```
//!
//! It knows no formats and no statistics, and sees the device only through [`Device`].

mod device;
mod download;
mod fill;
mod load;
mod ring;
#[cfg(test)]
mod simulator;
mod slot_queue;
mod stage;
#[cfg(test)]
mod tests;

pub(crate) use device::{Device, Stream};
pub(crate) use download::{download, drain};
pub(crate) use fill::Filling;
pub(crate) use load::{Content, StagedChunk, Unloader, stream_loads};
pub(crate) use ring::Ring;
pub(crate) use slot_queue::Order;
pub(crate) use stage::{Segment, stream};
