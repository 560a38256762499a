//! How many packets a GPU decodes at once, and the memory that takes.

use std::str::FromStr;

use super::{Allocation, Needs, Place, Transfer};
use crate::error::{Error, Result};
use crate::points::{Layout, Unpacker};

/// Each parcel begins on this boundary in its bay.
pub(crate) const PARCEL_ALIGN: usize = 256;
/// Of `gf::Parcel` in kernels/unpack.cuh.
pub(crate) const PARCEL_BYTES: usize = 24;

/// Where LAZ is decompressed, in a job that runs on a GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decoder {
    /// Wherever should finish first.
    #[default]
    Auto,
    /// On the host's threads.
    Cpu,
    /// On the GPU, for every chunk that it can decode.
    Gpu,
}

/// Reads `auto`, `cpu` or `gpu`.
impl FromStr for Decoder {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.trim().to_ascii_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "gpu" | "cuda" => Ok(Self::Gpu),
            _ => Err(Error::usage(format!("there is no decoder named `{name}`")).help("use auto, cpu or gpu")),
        }
    }
}

/// The most that one load holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LoadShape {
    pub packets: usize,
    /// In those packets.
    pub points: usize,
    /// The size of a bay.
    pub bytes: usize,
}

/// One allocation: the bays, then the rest, with where each begins.
#[derive(Clone, Debug)]
pub(crate) struct Unpacking {
    pub load: LoadShape,
    bays: usize,
    pub scratch: usize,
    pub columns: usize,
    pub parcels: usize,
    pub bytes: usize,
    pub decoded: Layout,
}

impl Unpacking {
    /// For this many packets of the usual size. Where they are larger, a load just holds fewer.
    pub(super) fn new(unpacker: &Unpacker, transfer: &Transfer, packets: usize) -> Self {
        let cargo = &unpacker.cargo;
        let share = |total: u64| (total as f64 * (1.05 * packets as f64 / cargo.packets as f64).min(1.0)) as usize;
        let longest = cargo.longest as usize;
        let points = (share(cargo.points) + longest).min(packets * longest);
        let bytes = share(cargo.bytes + cargo.bytes / 10) + packets * PARCEL_ALIGN + transfer.ring.slot_bytes;
        let load = LoadShape { packets, points, bytes: bytes.next_multiple_of(PARCEL_ALIGN) };
        let (bays, decoded) = (transfer.ring.stages, Layout::new(&transfer.slot.dtypes, points));
        let scratch = bays * load.bytes;
        let columns = scratch + (packets * unpacker.scratch).next_multiple_of(PARCEL_ALIGN);
        let parcels = columns + decoded.bytes;
        Self { load, bays, scratch, columns, parcels, bytes: parcels + packets * PARCEL_BYTES, decoded }
    }

    /// The largest that the GPU can keep busy within `room` bytes, with loads of even size. One packet must fit.
    pub(super) fn largest(needs: &Needs<'_>, unpacker: &Unpacker, transfer: &Transfer, room: u64) -> Self {
        let all = unpacker.cargo.packets as usize;
        let counts: Vec<_> = (1..=all.min(needs.tuning.processors * unpacker.warps)).collect();
        let most = counts.partition_point(|&packets| Self::new(unpacker, transfer, packets).bytes as u64 <= room);
        Self::new(unpacker, transfer, all.div_ceil(all.div_ceil(most.max(1))))
    }

    pub(super) fn table(&self) -> [Allocation; 3] {
        let models = format!("decoders' models, for {} chunks at once", crate::human::count(self.load.packets as u64));
        [
            Allocation::new("compressed points", Place::Device, self.bays, self.load.bytes),
            Allocation::new(&models, Place::Device, 1, self.columns - self.scratch + self.bytes - self.parcels),
            Allocation::new("decoded points", Place::Device, 1, self.decoded.bytes),
        ]
    }
}
