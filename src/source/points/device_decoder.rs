//! A decoding stage that a source may bring, so that its parts can travel to a GPU as they are stored.

/// The function that a device decoder's code is entered by.
pub(crate) const DECODE_ENTRY: &str = "gf_decode";

/// A kernel that turns chunks into some of a cloud's columns, and what a plan must know of it.
#[derive(Debug)]
pub struct DeviceDecoder {
    /// It keeps to kernels/laz/launch.cuh.
    pub(crate) code: String,
    /// What the source calls each column. A part that holds others under those places is not packed.
    #[cfg_attr(not(feature = "laz"), allow(dead_code))]
    pub(crate) fields: Vec<&'static str>,
    /// The working space for each packed chunk in flight, in bytes.
    pub(crate) scratch: usize,
    /// How many chunks one of a GPU's processors works on at once.
    pub(crate) warps: usize,
    pub(crate) estimate: DecodeEstimate,
}

/// The parts of a cloud that can be packed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct DecodeEstimate {
    pub chunks: u64,
    pub points: u64,
    /// An estimate.
    pub bytes: u64,
    /// The most points in one packed chunk.
    pub longest: u64,
    /// Roughly how long one host thread would take over them all, in nanoseconds.
    pub host_work: f64,
    /// The same for one warp that has a processor to itself.
    pub warp_work: f64,
}

impl DecodeEstimate {
    #[cfg(feature = "laz")]
    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            chunks: self.chunks + other.chunks,
            points: self.points + other.points,
            bytes: self.bytes + other.bytes,
            longest: self.longest.max(other.longest),
            host_work: self.host_work + other.host_work,
            warp_work: self.warp_work + other.warp_work,
        }
    }

    /// Roughly how long the host's threads take over them, in nanoseconds. Each works on one at a time.
    pub(crate) fn host_time(&self, threads: usize) -> f64 {
        self.host_work / self.chunks.min(threads as u64) as f64
    }

    /// Roughly how long a GPU takes over them, in nanoseconds. Each load lasts as long as its longest packed chunk, and
    /// longer as the processors fill up.
    pub(crate) fn device_time(&self, at_once: usize, processors: usize) -> f64 {
        /// A full processor does the work of this many lone warps.
        const OVERLAP: f64 = 21.0;
        let longest = self.warp_work * self.longest as f64 / self.points as f64;
        self.chunks.div_ceil(at_once as u64) as f64 * longest + self.warp_work / OVERLAP / processors as f64
    }
}

/// A part as it is stored.
#[derive(Clone, Copy, Debug)]
pub struct PackedChunk {
    pub(crate) bytes: usize,
    /// From 1 to its cargo's `longest`.
    pub(crate) points: usize,
}
