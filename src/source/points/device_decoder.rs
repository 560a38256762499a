//! A decoding kernel that a source may bring, so that its parts can travel to a GPU compressed, as they are stored.

use crate::util::shared_struct::shared_struct;

/// The function that a device decoder's code is entered by.
pub(crate) const DECODE_ENTRY: &str = "gf_decode";

/// A kernel that turns compressed chunks into some of a cloud's columns, and what a plan must know of it.
#[derive(Clone, Debug)]
pub struct DeviceDecoder {
    /// It is launched as kernels/laz/launch.cuh describes.
    pub(crate) code: String,
    /// What the source calls each column. A part that has other fields in those places is not packed.
    pub(crate) fields: Vec<&'static str>,
    /// The working space for each chunk that is being decoded, in bytes.
    pub(crate) scratch: usize,
    /// How many chunks one of a GPU's processors works on at once.
    pub(crate) warps: usize,
    pub(crate) estimate: DecodeEstimate,
}

/// How much there is to decode, in the parts of a cloud that a GPU can decode.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct DecodeEstimate {
    pub chunks: u64,
    pub points: u64,
    /// About how many compressed bytes are sent.
    pub bytes: u64,
    /// About how many symbols the arithmetic decoder reads.
    pub symbols: f64,
    /// The most points in one chunk.
    pub longest: u64,
}

impl DecodeEstimate {
    #[cfg(feature = "laz")]
    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            chunks: self.chunks + other.chunks,
            points: self.points + other.points,
            bytes: self.bytes + other.bytes,
            symbols: self.symbols + other.symbols,
            longest: self.longest.max(other.longest),
        }
    }

    /// The estimate for a read of about this share of the points.
    pub(crate) fn share(self, share: f64) -> Self {
        let share_of = |all: u64| ((all as f64 * share) as u64).max(1);
        Self {
            chunks: share_of(self.chunks),
            points: share_of(self.points),
            bytes: share_of(self.bytes),
            symbols: self.symbols * share,
            longest: self.longest,
        }
    }
}

/// The size of a part that was written out for a device decoder.
#[derive(Clone, Copy, Debug)]
pub struct PackedChunk {
    pub(crate) bytes: usize,
    /// From 1 to the estimate's `longest`.
    pub(crate) points: usize,
}

shared_struct! {
    /// One chunk of a decoder's launch.
    pub(crate) struct ChunkEntry as "gf::ChunkEntry" {
        /// Where the chunk is among the compressed bytes.
        start: u64,
        /// Where its points go in the decoded columns.
        first_row: u64,
        points: u32,
        /// The kernel leaves this zero for a sound chunk.
        fault: u32,
    }
}
