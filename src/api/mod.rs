//! What users call. Each type here gathers what they ask for, and hands it to the engine.

mod accumulator;
mod classes;
mod ground;
mod job;
mod like;
mod map;
mod merging;
mod outline;
mod points;
mod raw;
mod reduce;
mod segments;
mod session;
mod thin;
mod writing;

pub use accumulator::Accumulator;
pub use classes::ClassCounts;
pub use job::Job;
pub use map::Map;
pub use outline::Outline;
pub use raw::{
    Argument, Arguments, Buffer, DeviceArray, DeviceColumn, DeviceSlice, LaunchShape, Lease, RawKernel, Segment,
    Segmentation,
};
pub use reduce::{Fields, Reduced, Reducer};
pub use session::Session;
pub use thin::Keep;
pub use writing::Written;
