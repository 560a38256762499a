//! Folds more points than fit in GPU memory into a grid.
//!
//! A [`Job`] says what to compute, a [`Session`] runs it on the CPU or a GPU, and the result is a [`Grid`]. Points come
//! from memory ([`Columns`]), an iterator ([`Batches`]) or disk ([`Files`]).
//!
//! ```
//! use gridfold::{Columns, Job, Session};
//!
//! let (x, y, z) = (vec![0.2, 0.7, 1.5], vec![0.1, 0.9, 0.5], vec![3.0, 5.0, 4.0]);
//! let points = Columns::xyz(&x, &y, &z)?;
//! let grid = Session::auto().run(&Job::cell(1.0).stat("top=max(z), count")?, &points)?;
//! assert_eq!(grid.band("top")?, ndarray::array![[5.0, 4.0]]);
//! # Ok::<(), gridfold::Error>(())
//! ```

#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]

// Each module uses only those in the groups above its own.
mod error;

mod cancel;
mod exact;
// Public only for the Python package, as `command` is.
#[doc(hidden)]
pub mod human;
mod naming;

#[doc(hidden)]
pub mod text;
mod timeline;

mod cache;
mod crs;
mod host;
mod target;

mod points;

mod expr;
mod geometry;

mod kernel;

mod stats;

mod grid;

mod plan;
mod state;

mod order;
mod pipeline;
mod place;

mod cpu;
mod cuda;
mod format;

mod ground;
mod raw;

mod job;

mod output;

mod bench;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod command;

pub use bench::{Bench, BenchLimits, BenchReport, BenchSetting, BenchStage};
pub use cache::KernelCache;
pub use cancel::Cancel;
pub use crs::Crs;
pub use cuda::{DeviceInfo, devices, search_for_nvrtc_in};
pub use error::{Error, ErrorKind, Result};
pub use format::{FileInfo, Files, ReadOptions, RecordLayout};
pub use geometry::{Axis, Geometry};
pub use grid::{Counts, Decoded, Grid, GridReport, MemoryUse, Report, Thinned};
pub use ground::Ground;
pub use job::{Accumulator, Fields, Job, Keep, Map, Outline, Progress, Reduced, Reducer, Session};
pub use kernel::Kernel;
/// The version of ndarray that this crate's arrays are from.
pub use ndarray;
pub use output::Outputs;
pub use plan::{Allocation, Decoder, Place, Plan};
pub use points::{BadFile, BadLine, BadLines, Skipped};
pub use points::{Batches, Column, Columns, Dtype, Element, Fill, IntoColumn, Points, Source, Synthetic, Values};
pub use raw::{Argument, Arguments, Buffer, DeviceSlice, LaunchShape, Lease, RawKernel, Segment, Segmentation};
pub use timeline::Timeline;

/// Runs the README's example as a test.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
