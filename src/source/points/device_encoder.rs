//! An encoding kernel that a format may bring, so that points can come back from a GPU compressed.

use crate::util::shared_struct::shared_struct;

/// The function that a device encoder's code is entered by.
pub(crate) const ENCODE_ENTRY: &str = "gf_encode";

/// A kernel that compresses records a chunk at a time, and what a plan must know of it.
#[derive(Clone, Debug)]
pub(crate) struct DeviceEncoder {
    /// It is launched as kernels/laz/encode/entry.cu describes.
    pub code: String,
    /// The working space for each chunk that is being encoded, in bytes.
    pub scratch: usize,
}

impl DeviceEncoder {
    /// How many chunks one of a GPU's processors works on at once, as in the kernel's `__launch_bounds__`.
    pub(crate) const WARPS: usize = 16;
}

shared_struct! {
    /// One chunk of an encoder's launch. The host sets `points`, and the kernel the rest.
    pub(crate) struct EncodedChunk as "laz::EncodedChunk" {
        points: u32,
        /// Zero if the chunk had too little room, and its records are as they were.
        bytes: u32,
        by_return: [u32; 16],
        /// The least and greatest of x, y and z, as they are stored.
        ranges: [[i32; 2]; 3],
        /// The same of the times that are neither zero nor NaN.
        times: [f64; 2],
    }
}
