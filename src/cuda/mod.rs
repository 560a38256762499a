//! The CUDA back end. The driver and the compiler are found at run time, so it builds with no toolkit.

mod context;
mod devices;
mod driver;
mod fold;
mod foreign;
mod gpu;
mod locate;
mod map;
mod memory;
mod module;
mod nvrtc;
mod order;
mod probe;
mod sys;
#[cfg(test)]
mod tests;
mod trace;
mod unpack;

pub(crate) use context::{Context, Remembered};
pub use devices::{DeviceInfo, devices};
pub(crate) use driver::is_absent;
pub(crate) use fold::Folding;
pub(crate) use gpu::Gpu;
pub use locate::search_for_nvrtc_in;
pub(crate) use memory::Memory;
pub(crate) use module::{Module, Shape};
