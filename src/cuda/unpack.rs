//! Runs a source's unpacker on each load, and hands on the columns as segments.

use std::sync::Arc;

use super::{Context, Gpu, Memory, Module, Shape};
use crate::error::Result;
use crate::pipeline::{self, Content, Device, Filling, Order, Parcel, Segment, Unloader};
use crate::plan::{Feeding, PARCEL_BYTES, Transfer, Unpacking};
use crate::points::{Parts, UNPACK_ENTRY, Unpacker};

/// As in kernels/unpack.cuh.
const WARPS_A_BLOCK: u32 = 4;

/// `gf::Parcel` in kernels/unpack.cuh.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Entry {
    start: u64,
    first_row: u64,
    points: u32,
    fault: u32,
}

const _: () = assert!(size_of::<Entry>() == PARCEL_BYTES);

/// The unpacker's kernel and its memory.
pub(super) struct Unpack {
    unpacker: Arc<Unpacker>,
    plan: Unpacking,
    module: Arc<Module>,
    memory: Memory,
}

impl Unpack {
    /// Does `meanwhile` while the kernel compiles.
    pub(super) fn new<T>(
        gpu: &mut Gpu,
        (unpacker, plan): &(Arc<Unpacker>, Unpacking),
        meanwhile: impl FnOnce(&mut Gpu) -> Result<T>,
    ) -> Result<(Self, T)> {
        let (module, (made, memory)) = gpu.compile_during("that decodes", &unpacker.code, &[UNPACK_ENTRY], |gpu| {
            Ok((meanwhile(gpu)?, gpu.context.allocate("decoding", plan.bytes)?))
        })?;
        Ok((Self { unpacker: unpacker.clone(), plan: plan.clone(), module, memory }, made))
    }

    /// Calls `fold` with all the points. Returns how many there were, and how many of them were decoded here.
    pub(super) fn stream(
        &self,
        ring: &mut pipeline::Ring<Context>,
        transfer: &Transfer,
        (parts, order): (Parts<'_>, Order),
        feeding: &Feeding<'_>,
        fold: impl FnMut(&Segment<'_, Context>) -> Result<()>,
    ) -> Result<(u64, u64)> {
        let filling = Filling { layout: &transfer.slot, unpacker: Some(&self.unpacker), timeline: feeding.timeline };
        let most = transfer.segment.capacity;
        let mut unloading = Unloading { unpack: self, feeding, most, fold, entries: Vec::new(), unpacked: 0 };
        let (context, bays) = (self.memory.context(), (&self.memory, self.plan.load));
        let read = pipeline::stream_loads(context, ring, bays, parts, filling, order, &mut unloading)?;
        Ok((read, unloading.unpacked))
    }

    fn launch(&self, entries: &[Entry]) -> Result<()> {
        let Self { memory, plan, .. } = self;
        memory.write(plan.parcels, bytemuck::cast_slice(entries))?;
        let columns = plan.decoded.offsets.iter().map(|offset| plan.columns + offset);
        let addresses = [plan.parcels, 0, plan.scratch].into_iter().chain(columns).map(|at| memory.address(at, 0));
        let words: Vec<_> = [entries.len() as u64].into_iter().chain(addresses).collect();
        let blocks = [(entries.len() as u32).div_ceil(WARPS_A_BLOCK), 1, 1];
        let shape = Shape { blocks, threads: [32 * WARPS_A_BLOCK, 1, 1], shared_bytes: 0 };
        // SAFETY: the words are a `gf::Unpacking`, and a load has no more packets or points than the plan has room for.
        unsafe { self.module.launch_with(0, shape, &words) }
    }
}

struct Unloading<'a, F> {
    unpack: &'a Unpack,
    feeding: &'a Feeding<'a>,
    /// The most points in a segment.
    most: usize,
    fold: F,
    /// For the packets of the latest load.
    entries: Vec<Entry>,
    unpacked: u64,
}

impl<F: FnMut(&Segment<'_, Context>) -> Result<()>> Unloader for Unloading<'_, F> {
    fn advance(&mut self, points: usize) -> Result<()> {
        (self.feeding.advance)(points as u64)
    }

    fn start(&mut self, load: &[Parcel<'_>]) -> Result<()> {
        let mut rows = 0;
        self.entries.clear();
        for parcel in load {
            if let Content::Packet { start, .. } = parcel.content {
                self.entries.push(Entry {
                    start: start as u64,
                    first_row: rows,
                    points: parcel.points as u32,
                    fault: 0,
                });
                rows += parcel.points as u64;
            }
        }
        self.unpacked += rows;
        if rows > 0 { self.unpack.launch(&self.entries) } else { Ok(()) }
    }

    fn finish(&mut self, load: &[Parcel<'_>]) -> Result<()> {
        let Unpack { plan, memory, .. } = self.unpack;
        memory.read(plan.parcels, bytemuck::cast_slice_mut(&mut self.entries))?;
        let parts = load.iter().filter_map(|parcel| match &parcel.content {
            Content::Packet { part, .. } => Some(part),
            Content::Columns { .. } => None,
        });
        let mut faulty = parts.zip(&self.entries).filter(|(_, entry)| entry.fault != 0);
        faulty.try_for_each(|(part, entry)| part.blame(entry.fault))?;

        let is_packet = |parcel: &Parcel<'_>| matches!(parcel.content, Content::Packet { .. });
        let mut row = 0;
        for run in load.chunk_by(|a, b| is_packet(a) && is_packet(b) && a.decodes == b.decodes) {
            let (first, points) = (&run[0], run.iter().map(|parcel| parcel.points).sum());
            let starts = match &first.content {
                Content::Columns { starts } => starts.clone(),
                Content::Packet { .. } => {
                    row += points;
                    let start = |column| plan.columns + plan.decoded.span(column, row - points..row).start;
                    (0..plan.decoded.dtypes.len()).map(start).collect()
                }
            };
            for done in (0..points).step_by(self.most) {
                let offsets = starts.iter().zip(&plan.decoded.dtypes).map(|(start, dtype)| start + done * dtype.size());
                (self.fold)(&Segment {
                    memory,
                    offsets: offsets.collect(),
                    decodes: first.decodes.clone(),
                    points: self.most.min(points - done),
                    first_index: first.first_index + done as u64,
                    stage: 0,
                })?;
            }
        }
        Ok(())
    }
}
