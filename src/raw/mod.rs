//! Raw kernels: a user's own `__global__` functions, with their buffers and arguments.

mod buffer;
mod kernel;
mod segment;

pub use buffer::Buffer;
pub use kernel::{Argument, Arguments, LaunchShape, RawKernel};
pub use segment::{DeviceSlice, Segment, Segmentation};
