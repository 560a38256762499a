//! Runs every kind of job, as passes over a scan.
//!
//! A [`Scan`] says which points are read, a back end's sink says what becomes of them, and [`run_pass`] joins the two.
//! Each other module here is one kind of job: it compiles a program, chooses a back end, and runs the passes it needs.

pub(crate) mod accumulate;
mod bounds;
mod checkpoint;
mod collect;
mod devices;
pub(crate) mod emit;
mod emit_on_gpu;
mod grid;
mod guess;
mod job;
mod kept;
pub(crate) mod lend;
pub(crate) mod map;
mod pass;
pub(crate) mod pick;
mod placement;
mod planning;
pub(crate) mod points;
mod polygons;
pub(crate) mod raster;
mod rasters;
pub(crate) mod records_on_gpu;
pub(crate) mod reduce;
mod remote;
mod repeat;
mod report;
mod resumable;
mod resumable_windows;
mod reuse;
mod scan;
mod settings;
pub(crate) mod thin;
mod windows;

pub(crate) use bounds::find_bad_files;
pub(crate) use devices::{Choice, Devices};
pub(crate) use emit_on_gpu::GpuPicker;
pub(crate) use grid::{Goal, GridRun};
pub(crate) use job::JobSpec;
pub(crate) use pass::run_pass;
pub(crate) use planning::Planned;
pub(crate) use polygons::expect_polygons_to_overlap;
pub(crate) use rasters::{Attempts, Fetch};
pub(crate) use scan::Scan;
pub(crate) use settings::{Choices, save as save_settings};
