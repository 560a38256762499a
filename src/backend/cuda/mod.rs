//! The CUDA back end. The driver and the compiler are found at run time, so it builds with no toolkit.

mod context;
mod decode;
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
mod probe;
mod sort;
mod sys;
#[cfg(test)]
mod tests;
mod trace;

pub(crate) use context::{Context, WeakContext};
pub use devices::{DeviceInfo, devices};
pub(crate) use driver::is_absent;
pub(crate) use fold::Folding;
pub(crate) use gpu::Gpu;
pub use locate::search_for_nvrtc_in;
pub(crate) use memory::Memory;
pub(crate) use module::{Module, Shape};
