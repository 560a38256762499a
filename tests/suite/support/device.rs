//! Points for tests of device arrays, and what the emulated driver has been asked to do.

use gridfold::ndarray::{Array2, Ix2};
use gridfold::{Buffer, Columns, Session};

use super::{has_gpu, on_real_gpu, skipped};

/// Rows of `x`, `y` and `z` in a square of 40, with a few that are NaN. Sums of these heights are exact.
pub fn rows(points: usize, seed: usize) -> Array2<f32> {
    Array2::from_shape_fn((points, 3), |(point, column)| {
        let mixed = ((3 * point + column + 7919 * seed) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let number = (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 40;
        if number.is_multiple_of(211) { f32::NAN } else { (number % 640) as f32 / 16.0 }
    })
}

pub fn upload(gpu: &mut Session, rows: &Array2<f32>) -> Buffer<f32, Ix2> {
    let mut buffer = gpu.buffer(rows.raw_dim(), 0.0).unwrap();
    buffer.upload(rows.view()).unwrap();
    buffer
}

pub fn columns_of(buffer: &Buffer<f32, Ix2>) -> Columns<'_> {
    let mut columns = Columns::new();
    for (at, name) in ["x", "y", "z"].into_iter().enumerate() {
        columns = columns.with_device(name, buffer.column(at).unwrap()).unwrap();
    }
    columns
}

/// What this thread has asked of the emulated driver, as `Calls` in tests/emulator/driver.cpp.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct DriverCalls {
    /// Calls that allocate, free, load or create something, or ask how much memory is free.
    pub setups: u64,
    pub bytes_up: u64,
    pub bytes_down: u64,
}

/// Whether [`driver_calls`] can count. If it cannot, the test says that it was skipped.
pub fn counts_calls() -> bool {
    if on_real_gpu() {
        skipped("only the emulated driver counts its calls");
    }
    !on_real_gpu() && has_gpu()
}

/// The calls that `work` makes.
pub fn driver_calls(work: impl FnOnce()) -> DriverCalls {
    // SAFETY: the emulator is loaded already under this name, and its function has this signature.
    let take = || unsafe {
        let driver = libloading::Library::new("libcuda.so.1").unwrap();
        driver.get::<extern "C" fn() -> DriverCalls>("emulator_take_calls").unwrap()()
    };
    take();
    work();
    take()
}
