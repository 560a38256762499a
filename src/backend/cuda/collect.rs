//! Brings back only the occupied cells of mostly empty planes, in order.
//!
//! The device sorts one range of keys at a time, so its working space is a small part of the planes.

use std::ops::Range;

use super::radix::{Entry, RadixSort, bytes_below};
use super::{Context, Memory, Shape};
use crate::backend::{PassSpec, Planes};
use crate::grid::WindowPlanes;
use crate::pipeline::{self, Device, Ring};
use crate::plan::FoldBuffers;
use crate::program::kernel::Plane;
use crate::util::error::Result;
use crate::util::host::HostBuffer;
use crate::util::shared_struct::shared_struct;

shared_struct! {
    pub(super) struct Collecting as "gf::Collecting" {
        keys: u64,
        presence: u64,
        presence_words: u64,
        first_slot: u64,
        end_slot: u64,
        low: u64,
        high: u64,
        count: u64,
        records: u64,
        room: u64,
    }
}

shared_struct! {
    pub(super) struct Gathering as "gf::Gathering" {
        records: u64,
        count: u64,
        plane: u64,
        words: u64,
        out: u64,
    }
}

pub(super) struct Collector<'a> {
    pub radix: &'a RadixSort,
    pub memory: &'a Memory,
    pub plan: &'a FoldBuffers,
    pub spec: &'a PassSpec,
    /// How many records the working space holds.
    pub room: usize,
}

impl Collector<'_> {
    /// `None` if the planes are dense, and so full that they are better brought back whole.
    pub(super) fn collect(&self, ring: &mut Ring<Context>) -> Result<Option<WindowPlanes>> {
        let program = &self.spec.program;
        let end: u64 = self.spec.stored_shape().iter().map(|&cells| cells as u64).product();
        let occupied = self.list(0..end, 0)?;
        if !self.spec.is_sparse() && 2 * occupied * (8 + program.cell_bytes()) > self.plan.cells * program.cell_bytes()
        {
            return Ok(None);
        }
        let mut keys = HostBuffer::zeroed(occupied * size_of::<u64>())?;
        let empty = |plane: &Plane| Ok((plane.op, HostBuffer::zeroed(occupied * plane.op.size())?));
        let mut planes = program.planes.iter().map(empty).collect::<Result<Planes>>()?;

        // Each range is sized to fill three quarters of the room, if its cells are as dense as the last range's.
        let resized =
            |length: u64, count: usize| (length as f64 * 0.75 * self.room as f64 / count.max(1) as f64) as u64;
        let mut length = if occupied <= self.room { end } else { resized(end, occupied) };
        let mut done = 0;
        let mut low = 0u64;
        while done < occupied {
            let range = low..end.min(low.saturating_add(length.max(1)));
            let count = self.list(range.clone(), self.room)?;
            length = resized(range.end - low, count).min(length.saturating_mul(16).max(16));
            if count > self.room {
                continue;
            }
            self.sort(range.end - low, count)?;
            self.fetch(None, low, count, &mut keys[8 * done..], ring)?;
            for (number, (op, plane)) in planes.iter_mut().enumerate() {
                self.fetch(Some(number), low, count, &mut plane[op.size() * done..], ring)?;
            }
            done += count;
            low = range.end;
        }
        Ok(Some(self.spec.window_planes(planes, Some(keys))))
    }

    /// Counts the occupied cells that have these keys, and writes records for up to `room` of them.
    fn list(&self, keys: Range<u64>, room: usize) -> Result<usize> {
        let Self { memory, plan, spec, .. } = *self;
        let [count_at, records_at, _] = plan.finishing_space;
        let presence = spec.program.presence.expect("a grid's program has statistics");
        let presence_size = spec.program.planes[presence].op.size();
        let slots = if spec.is_sparse() { 0..plan.cells as u64 } else { keys.clone() };
        let launch = [Collecting {
            keys: if spec.is_sparse() { memory.address(plan.keys, 8 * plan.cells) } else { 0 },
            presence: memory.address(plan.planes[presence], presence_size * plan.cells),
            presence_words: presence_size as u64 / 4,
            first_slot: slots.start,
            end_slot: slots.end,
            low: keys.start,
            high: keys.end,
            count: memory.address(count_at, 8),
            records: memory.address(records_at, 16 * room),
            room: room as u64,
        }];
        memory.clear(count_at..count_at + 8)?;
        let shape = Shape::striding((slots.end - slots.start).div_ceil(32) as usize, memory.context());
        // SAFETY: the words are a `gf::Collecting`, over ranges that were just checked.
        unsafe { self.radix.module.launch_with(Entry::Collect as usize, shape, bytemuck::cast_slice(&launch))? };
        let mut count = 0u64;
        memory.read(count_at, bytemuck::bytes_of_mut(&mut count)).map(|()| count as usize)
    }

    /// Sorts the records, whose keys are below `end`.
    fn sort(&self, end: u64, count: usize) -> Result<()> {
        let [_, records, spare] = self.plan.finishing_space;
        self.radix.sort(self.memory, [records, spare], count, 2, 0..bytes_below(end))
    }

    /// Copies the sorted records' states in a plane, or else their keys, to the front of `out`.
    fn fetch(
        &self,
        plane: Option<usize>,
        mut low: u64,
        count: usize,
        out: &mut [u8],
        ring: &mut Ring<Context>,
    ) -> Result<()> {
        let Self { memory, plan, .. } = *self;
        let [_, records, spare] = plan.finishing_space;
        let size = plane.map_or(size_of::<u64>(), |plane| self.spec.program.planes[plane].op.size());
        let mut launch = Gathering {
            records: memory.address(records, 16 * count),
            count: count as u64,
            plane: plane.map_or(0, |plane| memory.address(plan.planes[plane], size * plan.cells)),
            words: size as u64 / 4,
            out: memory.address(spare, size * count),
        };
        let context = memory.context();
        let mut arguments = [(&raw mut launch).cast(), (&raw mut low).cast()];
        // SAFETY: these are the parameters of `gf_gather`, over ranges that were just checked.
        unsafe { self.radix.module.launch(Entry::Gather as usize, Shape::striding(count, context), &mut arguments)? };
        context.finish()?;
        pipeline::download(context, ring, memory, vec![(spare, &mut out[..size * count])])
    }
}

/// The same on the host, for a sparse grid's whole table and planes. The cells are left in no order.
pub(super) fn compact(table: &mut HostBuffer, planes: &mut Planes) {
    let entries = table.cast_mut::<u64>();
    let mut count = 0;
    for slot in 0..entries.len() {
        let Some(key) = entries[slot].checked_sub(1) else { continue };
        entries[count] = key;
        for (op, plane) in &mut *planes {
            plane.copy_within(slot * op.size()..(slot + 1) * op.size(), count * op.size());
        }
        count += 1;
    }
    table.truncate(count * size_of::<u64>());
}
