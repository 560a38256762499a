//! Gathers the occupied cells of one window of a merge. Many parts may have the same cells.

use crate::util::error::Result;
use crate::util::host::HostBuffer;

/// The numbers of cells. They are in a [`HostBuffer`], so that their memory is given back before planes are allocated.
pub(super) struct Keys {
    buffer: HostBuffer,
    len: usize,
}

impl Keys {
    pub(super) fn new() -> Result<Self> {
        Ok(Self { buffer: HostBuffer::zeroed(0)?, len: 0 })
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn has_room_for(&self, more: usize) -> bool {
        self.len + more <= self.buffer.cast::<u64>().len()
    }

    /// Makes room for as many keys again as there are, and for `more` besides.
    pub(super) fn grow(&mut self, more: usize) -> Result<()> {
        let mut larger = HostBuffer::zeroed((2 * self.len + more) * size_of::<u64>())?;
        larger.cast_mut()[..self.len].copy_from_slice(self.held());
        self.buffer = larger;
        Ok(())
    }

    /// There must be room for them.
    pub(super) fn extend(&mut self, keys: &[u64]) {
        self.buffer.cast_mut()[self.len..][..keys.len()].copy_from_slice(keys);
        self.len += keys.len();
    }

    /// Sorts the keys, and drops repeats.
    pub(super) fn sort(&mut self) {
        let keys = &mut self.buffer.cast_mut::<u64>()[..self.len];
        keys.sort_unstable();
        let mut distinct = 0;
        for at in 0..keys.len() {
            if distinct == 0 || keys[at] != keys[distinct - 1] {
                keys[distinct] = keys[at];
                distinct += 1;
            }
        }
        self.len = distinct;
    }

    /// Drops the keys from `end` on. The keys must be sorted.
    pub(super) fn keep_below(&mut self, end: u64) {
        self.len = self.held().partition_point(|&key| key < end);
    }

    pub(super) fn into_buffer(self) -> Result<HostBuffer> {
        HostBuffer::copy_of(bytemuck::cast_slice(self.held()))
    }

    fn held(&self) -> &[u64] {
        &self.buffer.cast()[..self.len]
    }
}
