//! What a pass learns besides the planes: what became of the points, and their true range.

use super::key::unkey64;
use crate::util::shared_struct::shared_struct;

shared_struct! {
    #[derive(Debug, Default, PartialEq)]
    pub(crate) struct PassCounters as "gf::PassCounters" {
        read: u64,
        /// How many of the points that were read a GPU decoded.
        decoded_on_device: u64,
        /// How many of the points that were read another window counts. The counters below leave those out.
        elsewhere: u64,
        invalid: u64,
        filtered: u64,
        outside: u64,
        /// How often a point was looked up in a raster that has no value there.
        off_raster: u64,
        /// Not zero if a kernel went further than its declared reach.
        out_of_reach: u64,
        /// If a kernel misused something, such as a vector by an index outside it, one more than that thing's number.
        misused: u64,
        /// Not zero if a GPU's table of occupied cells had no room for one.
        overflowed: u64,
        /// Not zero if a GPU looked a point up in a patch of a remote raster that was not fetched.
        unfetched: u64,
        /// For each axis, the keys of the least and the greatest valid point, in the column's domain.
        extremes: [[u64; 2]; 3],
    }
}

impl PassCounters {
    pub(crate) fn merge(&mut self, other: &Self) {
        self.read += other.read;
        self.decoded_on_device += other.decoded_on_device;
        self.elsewhere += other.elsewhere;
        self.invalid += other.invalid;
        self.filtered += other.filtered;
        self.outside += other.outside;
        self.off_raster += other.off_raster;
        self.out_of_reach |= other.out_of_reach;
        self.misused = self.misused.max(other.misused);
        self.overflowed |= other.overflowed;
        self.unfetched |= other.unfetched;
        for (key, other) in self.extremes.as_flattened_mut().iter_mut().zip(other.extremes.as_flattened()) {
            *key = (*key).max(*other);
        }
    }

    pub(crate) fn used(&self) -> u64 {
        self.read - self.elsewhere - self.invalid - self.filtered - self.outside
    }

    /// The least and greatest coordinate along each axis, or `None` if no point was valid.
    pub(crate) fn ranges(&self, axes: usize) -> Option<Vec<[f64; 2]>> {
        let range = |&[least, greatest]: &[u64; 2]| [unkey64(least, true), unkey64(greatest, false)];
        (self.extremes[0][0] != 0).then(|| self.extremes[..axes].iter().map(range).collect())
    }
}
