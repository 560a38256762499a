//! Device memory that a job hands to its caller, and how that counts against a memory limit.
//!
//! An array is the caller's own, like a band's array on the host, and does not count. A grid's planes do count, and
//! together they may take half of the limit, so that later jobs still have room.

use std::sync::Weak;

use super::module::KERNEL;
use super::{Context, Memory};
use crate::pipeline::Device;
use crate::plan::{Allocation, Place};
use crate::util::error::Result;
use crate::util::spares::{Reusable, Spare, Spares};

pub(crate) type DeviceSpares = Spares<Memory>;
pub(crate) type ResultMemory = Reusable<Memory>;

/// The ledger's lines.
const PLANES: &str = "a result's planes";
const ARRAY: &str = "a result's array";
const SPARE: &str = "room for a repeated job's next result";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ResultKind {
    Planes,
    Bands,
    /// An array whose length follows the points.
    List,
}

impl Spare for Memory {
    fn bytes(&self) -> usize {
        self.len()
    }

    fn set_aside(&mut self) {
        self.rename(SPARE);
    }
}

impl Context {
    /// At least this many bytes, which may hold anything. They are one of the job's spares, if it has one of the size.
    pub(crate) fn allocate_result(
        &self,
        kind: ResultKind,
        bytes: usize,
        spares: &Weak<DeviceSpares>,
    ) -> Result<ResultMemory> {
        let name = if kind == ResultKind::Planes { PLANES } else { ARRAY };
        // Lists are rounded up by a sixteenth at most, so that those of similar lengths can take each other's place.
        let bytes = if kind == ResultKind::List {
            bytes.next_multiple_of(bytes.next_power_of_two().div_ceil(32))
        } else {
            bytes
        };
        let memory = Spares::take_or(spares, bytes, || self.allocate(name, bytes))?;
        memory.rename(name);
        Ok(memory)
    }

    /// The bytes that are held on the device and count against a limit.
    pub(super) fn counted_bytes(&self) -> u64 {
        self.held_bytes(|row| row.place == Place::Device && !row.name.starts_with(KERNEL) && row.name != ARRAY)
    }

    /// Whether a limit allows one more result to keep this many bytes of planes. Spares may be given up for them.
    pub(super) fn has_room_for_planes(&self, bytes: u64, limit: u64, spares: &DeviceSpares) -> bool {
        let is_planes = |row: &Allocation| row.name == PLANES;
        if self.held_bytes(is_planes) + bytes > limit / 2 {
            return false;
        }
        if !spares.has(bytes as usize) && self.counted_bytes() + bytes > limit {
            spares.clear();
            return self.counted_bytes() + bytes <= limit;
        }
        true
    }
}
