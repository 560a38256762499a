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

// Each layer uses only those before it. tests/layers.rs checks that, and docs/architecture.md describes them.
mod util;

mod storage;

mod source;

mod geometry;

mod program;

mod grid;

mod plan;

mod pipeline;

mod backend;

mod engine;

mod output;

mod terrain;

mod api;

mod bench;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod command;

pub use api::ClassCounts;
pub use api::{Accumulator, Fields, Job, Keep, Map, Outline, Reduced, Reducer, Session, Written};
pub use api::{
    Argument, Arguments, Buffer, DeviceArray, DeviceColumn, DeviceSlice, LaunchShape, Lease, RawKernel, Segment,
    Segmentation,
};
pub use backend::cuda::{DeviceInfo, devices, search_for_nvrtc_in};
pub use bench::{Bench, BenchLimits, BenchReport, BenchSetting, BenchStage};
pub use geometry::{Axis, Geometry};
pub use grid::{Counts, Decoded, Encoded, Grid, GridReport, MemoryUse, Report, Thinned};
/// The version of ndarray that this crate's arrays are from.
pub use ndarray;
pub use output::{Compression, Outputs};
pub use plan::{Allocation, Decoder, Place, Plan};
pub use program::kernel::{Kernel, Table};
pub use source::crs::Crs;
pub use source::formats::{FileInfo, Files, ReadOptions, RecordLayout};
pub use source::points::{BadFile, BadLine, BadLines, Skipped};
pub use source::points::{
    Batches, Column, Columns, Dtype, Element, Fill, IntoColumn, Points, Source, Synthetic, Values,
};
pub use source::polygons::Polygons;
pub use terrain::{Ground, GroundFilter, Lookup};
pub use util::cache::KernelCache;
pub use util::cancel::Cancel;
pub use util::error::{Error, ErrorKind, Result};
pub use util::monitor::Progress;
pub use util::timeline::Timeline;
// These are public only for the Python package, as `command` is.
#[doc(hidden)]
pub use {source::points::Strided, storage::heeding, storage::read_text, util::human, util::url};

/// Runs the README's example as a test.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
