//! Runs a source's device decoder on each load, and hands on the columns as segments.

use std::sync::Arc;

use super::{Context, Gpu, Memory, Module, Shape};
use crate::pipeline::{self, Content, Device, Filling, Order, Segment, StagedChunk, Unloader};
use crate::plan::{CHUNK_ENTRY_BYTES, DecodePlan, ScanContext, Transfer};
use crate::source::points::{DECODE_ENTRY, DeviceDecoder, Parts};
use crate::util::error::Result;

/// As in kernels/laz/launch.cuh.
const WARPS_A_BLOCK: u32 = 4;

/// `gf::StagedChunk` in kernels/laz/launch.cuh.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Entry {
    start: u64,
    first_row: u64,
    points: u32,
    fault: u32,
}

const _: () = assert!(size_of::<Entry>() == CHUNK_ENTRY_BYTES);

/// The device decoder's kernel and its memory.
pub(super) struct Unpack {
    device_decoder: Arc<DeviceDecoder>,
    plan: DecodePlan,
    module: Arc<Module>,
    memory: Memory,
}

impl Unpack {
    /// Does `meanwhile` while the kernel compiles.
    pub(super) fn new<T>(
        gpu: &mut Gpu,
        (device_decoder, plan): &(Arc<DeviceDecoder>, DecodePlan),
        meanwhile: impl FnOnce(&mut Gpu) -> Result<T>,
    ) -> Result<(Self, T)> {
        let (module, (made, memory)) =
            gpu.compile_during("that decodes", &device_decoder.code, &[DECODE_ENTRY], |gpu| {
                Ok((meanwhile(gpu)?, gpu.context.allocate("decoding", plan.bytes)?))
            })?;
        Ok((Self { device_decoder: device_decoder.clone(), plan: plan.clone(), module, memory }, made))
    }

    /// Calls `fold` with all the points. Returns how many there were, and how many of them were decoded here.
    pub(super) fn stream(
        &self,
        ring: &mut pipeline::Ring<Context>,
        transfer: &Transfer,
        (parts, order): (Parts<'_>, Order),
        scan: &ScanContext<'_>,
        fold: impl FnMut(&Segment<'_, Context>) -> Result<()>,
    ) -> Result<(u64, u64)> {
        let filling =
            Filling { layout: &transfer.slot, device_decoder: Some(&self.device_decoder), timeline: scan.timeline };
        let most = transfer.segment.capacity;
        let mut unloading = Unloading { unpack: self, scan, most, fold, entries: Vec::new(), decoded_on_device: 0 };
        let context = self.memory.context();
        let bays = (&self.memory, self.plan.load);
        let read = pipeline::stream_loads(context, ring, bays, parts, filling, order, &mut unloading)?;
        Ok((read, unloading.decoded_on_device))
    }

    fn launch(&self, entries: &[Entry]) -> Result<()> {
        let Self { memory, plan, .. } = self;
        memory.write(plan.chunk_table, bytemuck::cast_slice(entries))?;
        let columns = plan.decoded.offsets.iter().map(|offset| plan.columns + offset);
        let addresses = [plan.chunk_table, 0, plan.scratch].into_iter().chain(columns).map(|at| memory.address(at, 0));
        let words: Vec<_> = [entries.len() as u64].into_iter().chain(addresses).collect();
        let blocks = [(entries.len() as u32).div_ceil(WARPS_A_BLOCK), 1, 1];
        let shape = Shape { blocks, threads: [32 * WARPS_A_BLOCK, 1, 1], shared_bytes: 0 };
        // SAFETY: the words are a `gf::DecodePlan`, and a load has no more chunks or points than the plan has room for.
        unsafe { self.module.launch_with(0, shape, &words) }
    }
}

struct Unloading<'a, F> {
    unpack: &'a Unpack,
    scan: &'a ScanContext<'a>,
    /// The most points in a segment.
    most: usize,
    fold: F,
    /// For the chunks of the latest load.
    entries: Vec<Entry>,
    decoded_on_device: u64,
}

impl<F: FnMut(&Segment<'_, Context>) -> Result<()>> Unloader for Unloading<'_, F> {
    fn advance(&mut self, points: usize) -> Result<()> {
        (self.scan.advance)(points as u64)
    }

    fn start(&mut self, load: &[StagedChunk<'_>]) -> Result<()> {
        let mut rows = 0;
        self.entries.clear();
        for staged in load {
            if let Content::PackedChunk { start, .. } = staged.content {
                self.entries.push(Entry {
                    start: start as u64,
                    first_row: rows,
                    points: staged.points as u32,
                    fault: 0,
                });
                rows += staged.points as u64;
            }
        }
        self.decoded_on_device += rows;
        if rows > 0 { self.unpack.launch(&self.entries) } else { Ok(()) }
    }

    fn finish(&mut self, load: &[StagedChunk<'_>]) -> Result<()> {
        let Unpack { plan, memory, .. } = self.unpack;
        memory.read(plan.chunk_table, bytemuck::cast_slice_mut(&mut self.entries))?;
        let parts = load.iter().filter_map(|staged| match &staged.content {
            Content::PackedChunk { part, .. } => Some(part),
            Content::Columns { .. } => None,
        });
        let mut faulty = parts.zip(&self.entries).filter(|(_, entry)| entry.fault != 0);
        faulty.try_for_each(|(part, entry)| part.blame(entry.fault))?;

        let is_packet = |staged: &StagedChunk<'_>| matches!(staged.content, Content::PackedChunk { .. });
        let mut row = 0;
        for run in load.chunk_by(|a, b| is_packet(a) && is_packet(b) && a.decodes == b.decodes) {
            let first = &run[0];
            let points = run.iter().map(|staged| staged.points).sum();
            let starts = match &first.content {
                Content::Columns { starts } => starts.clone(),
                Content::PackedChunk { .. } => {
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
