//! Raw kernels: a user's own `__global__` functions, with their buffers and arguments.

mod buffer;
mod device_array;
mod device_column;
mod kernel;
mod lease;
mod segment;

pub use buffer::Buffer;
pub use device_array::DeviceArray;
pub use device_column::DeviceColumn;
pub use kernel::{Argument, Arguments, LaunchShape, RawKernel};
pub use lease::Lease;
pub use segment::{DeviceSlice, Segment, Segmentation};
