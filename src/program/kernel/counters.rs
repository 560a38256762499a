//! What a pass learns besides the planes: what became of the points, and their true range.

use super::key::unkey64;

/// Laid out as `gf::PassCounters` in kernels/common/points.cuh.
#[derive(Clone, Copy, Debug, Default, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct PassCounters {
    pub read: u64,
    /// How many of them a GPU decoded.
    pub decoded_on_device: u64,
    pub invalid: u64,
    pub filtered: u64,
    pub outside: u64,
    /// How often a kernel went further than its declared reach.
    pub out_of_reach: u64,
    /// For each axis, the keys of the least and the greatest valid point, in the column's domain.
    pub extremes: [[u64; 2]; 3],
}

impl PassCounters {
    pub(crate) fn merge(&mut self, other: &Self) {
        self.read += other.read;
        self.decoded_on_device += other.decoded_on_device;
        self.invalid += other.invalid;
        self.filtered += other.filtered;
        self.outside += other.outside;
        self.out_of_reach += other.out_of_reach;
        for (key, other) in self.extremes.as_flattened_mut().iter_mut().zip(other.extremes.as_flattened()) {
            *key = (*key).max(*other);
        }
    }

    pub(crate) fn used(&self) -> u64 {
        self.read - self.invalid - self.filtered - self.outside
    }

    /// `None` if no point was valid.
    pub(crate) fn ranges(&self, axes: usize) -> Option<Vec<[f64; 2]>> {
        let range = |&[least, greatest]: &[u64; 2]| [unkey64(least, true), unkey64(greatest, false)];
        (self.read > self.invalid).then(|| self.extremes[..axes].iter().map(range).collect())
    }
}
