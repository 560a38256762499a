//! Moves points to a device, and results back, through buffers that are allocated once.
//!
//! ```text
//! parts ──fill──▶ pinned slots ──copy──▶ staging buffers ──(decode)──▶ segments ──▶ the caller's kernels
//! (many threads)              (copy stream)                        (compute stream)
//! ```
//!
//! It knows no formats and no statistics, and sees the device only through [`Device`].

mod device;
mod download;
mod fill;
mod ring;
#[cfg(test)]
mod simulator;
mod slot_queue;
mod staging;
#[cfg(test)]
mod tests;
mod upload;

pub(crate) use device::{Device, FinishOnDrop, Stream};
pub(crate) use download::{download, download_directly, download_on, with_downloader};
pub(crate) use fill::{ChunkFiller, ColumnFiller, Filler, SlotContent};
pub(crate) use ring::Ring;
pub(crate) use slot_queue::Order;
pub(crate) use staging::StagedChunk;
pub(crate) use upload::{ChunkDecoder, Segment, Upload};
