//! `gridfold._native`: the library as Python can call it. The package in ../gridfold checks and tidies the arguments
//! first, and is all that users see. `_native.pyi` describes this module to it.

#![warn(clippy::undocumented_unsafe_blocks)]

// Each module uses only those in the groups above its own.
mod error;

mod strides;

mod arrays;
mod dlpack;
mod files;
mod geometry;
mod rasters;
mod reports;

mod device_arrays;

mod input;

mod background;

mod pace;
mod turns;

mod grid;
mod segments;

mod additions;
mod polygons;

mod job;

mod ground;
mod session;
mod timeline;

mod accumulator;

use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        accumulator::Accumulator,
        command,
        device_arrays::DeviceResult,
        devices,
        dlpack::read_dlpack,
        files::Files,
        geometry::Geometry,
        grid::Grid,
        is_url,
        job::{Job, Map},
        open_files, open_memory, read_text,
        reports::BenchReport,
        search_for_nvrtc_in,
        segments::{Lease, Segments},
        session::Session,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn start(_module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        super::background::remember_process();
        // The hook belongs to this module's own copy of the standard library, so no other extension is touched.
        gridfold::command::hide_caught_panics();
        Ok(())
    }
}

#[pyfunction]
fn open_files(py: Python<'_>, inputs: Vec<PathBuf>, reading: files::Reading) -> error::Outcome<files::Files> {
    background::run(py, move |control| {
        let options = reading.options()?.cancel(&control.cancel);
        Ok(files::Files(gridfold::Files::open_with(inputs, &options)?.into()))
    })
}

/// Each file has a name, and its content in pieces.
#[pyfunction]
fn open_memory(
    py: Python<'_>,
    inputs: Vec<(String, Vec<arrays::Lent<u8>>)>,
    reading: files::Reading,
) -> error::Outcome<files::Files> {
    let boxed = |pieces: Vec<_>| pieces.into_iter().map(|piece| Box::new(piece) as _).collect();
    let inputs = inputs.into_iter().map(|(name, pieces)| (name, boxed(pieces))).collect();
    background::run(py, move |_| Ok(files::Files(gridfold::Files::in_memory(inputs, &reading.options()?)?.into())))
}

#[pyfunction]
fn read_text(py: Python<'_>, path: PathBuf) -> error::Outcome<String> {
    background::open(py, &path, |path| gridfold::read_text(&path))
}

#[pyfunction]
fn is_url(name: PathBuf) -> bool {
    gridfold::url::is_url(&name)
}

#[pyfunction]
fn command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| gridfold::command::run(arguments))
}

#[pyfunction]
fn devices(py: Python<'_>) -> Vec<(String, String, Option<String>)> {
    let describe = |device: gridfold::DeviceInfo| {
        (device.name, device.description, device.problem.map(|problem| problem.to_string()))
    };
    py.detach(gridfold::devices).into_iter().map(describe).collect()
}

#[pyfunction]
fn search_for_nvrtc_in(folder: PathBuf) {
    gridfold::search_for_nvrtc_in(folder);
}
