//! Numbers the cells of a mostly empty grid as points arrive in them, so that the planes hold only occupied cells.
//!
//! Many threads assign numbers at once, through a hash table that is split into shards with a lock each. The most cells
//! that can be occupied must be known in advance.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use hashbrown::HashTable;

use super::{NO_CELL, number_of};
use crate::util::error::{Error, ErrorKind, Result};
use crate::util::host::HostBuffer;

const SHARDS: usize = 256;

/// A cell's *key* is its number in the window, margins included. Its *slot* is its place in the planes.
pub(crate) struct SparseCellIndex {
    /// Slots, found by the hash of their keys.
    shards: Vec<Mutex<HashTable<u32>>>,
    /// The key of each slot. This points into `buffer`, which nothing else touches.
    keys: *const [AtomicU64],
    buffer: HostBuffer,
    taken: AtomicUsize,
    shape: [usize; 3],
}

// SAFETY: `keys` is owned memory that is only used atomically.
unsafe impl Send for SparseCellIndex {}
// SAFETY: as above.
unsafe impl Sync for SparseCellIndex {}

impl SparseCellIndex {
    /// The most that a slot costs: its key, its entry in a table that is half full, and its place in the sorted order.
    pub(crate) const BYTES_A_SLOT: usize = 8 + 12 + 8;

    pub(crate) fn new(slots: usize, shape: [usize; 3]) -> Result<Self> {
        let mut buffer = HostBuffer::zeroed(slots * size_of::<u64>())?;
        Ok(Self {
            shards: (0..SHARDS).map(|_| Mutex::default()).collect(),
            keys: buffer.atomics(),
            buffer,
            taken: AtomicUsize::new(0),
            shape,
        })
    }

    /// Replaces each of `cells` that is not [`NO_CELL`] with the slot of the cell at its place.
    pub(crate) fn assign(&self, cells: &mut [u32], place: impl Fn(usize) -> [u32; 3]) -> Result<()> {
        // SAFETY: the buffer lives as long as `self`.
        let keys = unsafe { &*self.keys };
        let mut held = None;
        let mut last = None;
        for (at, cell) in cells.iter_mut().enumerate().filter(|(_, cell)| **cell != NO_CELL) {
            let place = place(at);
            let key = number_of(place.map(|along| along as usize), self.shape);
            if let Some((_, slot)) = last.filter(|&(other, _)| other == key) {
                *cell = slot;
                continue;
            }
            // Cells that are near each other share a lock, which a thread can then keep from point to point.
            let district = u64::from(place[1] >> 6) << 32 | u64::from(place[0] >> 6);
            let shard = hash(district) as usize % SHARDS;
            // The old lock is released first, so that no thread ever holds two.
            let kept = held.take().filter(|(other, _)| *other == shard);
            let (_, table) = held.insert(
                kept.unwrap_or_else(|| (shard, self.shards[shard].lock().unwrap_or_else(PoisonError::into_inner))),
            );
            let key_of = |slot: &u32| keys[*slot as usize].load(Relaxed);
            *cell = match table.find(hash(key), |slot| key_of(slot) == key) {
                Some(&slot) => slot,
                None => {
                    let slot = self.taken.fetch_add(1, Relaxed);
                    keys.get(slot).ok_or_else(Self::overflow)?.store(key, Relaxed);
                    *table.insert_unique(hash(key), slot as u32, |slot| hash(key_of(slot))).get()
                }
            };
            last = Some((key, *cell));
        }
        Ok(())
    }

    /// The error of a pass, on any device, that has no slot left for a cell.
    pub(crate) fn overflow() -> Error {
        Error::new(ErrorKind::Memory, "there are more occupied cells than planned")
    }

    /// Where the key of each slot is, for a user's kernel.
    pub(crate) fn keys_address(&self) -> u64 {
        self.keys.cast::<AtomicU64>().expose_provenance() as u64
    }

    pub(crate) fn overflowed(&self) -> bool {
        self.taken.load(Relaxed) > self.keys.len()
    }

    pub(crate) fn len(&self) -> usize {
        self.taken.load(Relaxed).min(self.keys.len())
    }

    /// A copy of what [`into_keys`](Self::into_keys) would give. No thread may be assigning.
    pub(crate) fn keys_so_far(&self) -> Result<HostBuffer> {
        // SAFETY: the buffer lives as long as `self`.
        let keys = unsafe { &*self.keys };
        let mut copy = HostBuffer::zeroed(self.len() * size_of::<u64>())?;
        for (copied, key) in copy.cast_mut::<u64>().iter_mut().zip(keys) {
            *copied = key.load(Relaxed);
        }
        Ok(copy)
    }

    /// The key of each slot that was taken.
    pub(crate) fn into_keys(mut self) -> HostBuffer {
        self.buffer.truncate(self.len() * size_of::<u64>());
        self.buffer
    }
}

fn hash(key: u64) -> u64 {
    let wide = u128::from(key ^ 0x2545_F491_4F6C_DD1D) * 0x9E37_79B9_7F4A_7C15;
    (wide >> 64) as u64 ^ wide as u64
}
