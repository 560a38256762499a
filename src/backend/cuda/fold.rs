//! Planes on the GPU: cleared once, folded into segment by segment, and finished there or brought back.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use super::collect::{Collector, compact};
use super::finish::{BandKernels, Finisher, Folded};
use super::page_locks::PageLocks;
use super::program_kernel::{ProgramKernel, take_counters};
use super::radix::RadixSort;
use super::reader::DeviceReader;
use super::resident::{self, KeptMemory, ResidentPlanes};
use super::sort::SortBuffers;
use super::{Context, Cuda, DeviceSpares, Marks, Memory};
use crate::backend::{FoldSink, PassSpec, Planes, ScanContext, Sink, SpareMemory};
use crate::geometry::SparseCellIndex;
use crate::grid::{DevicePlanes, RasterOutline, TileSource, WindowPlanes};
use crate::pipeline::{self, Device, Segment};
use crate::plan::{Finishing, FoldBuffers, GpuPlan, PassPlan, UploadPlan, cost};
use crate::program::kernel::{Addresses, CellRun, PassCounters, Plane, SortBufferArgument, SparseArgument, Stage};
use crate::source::points::{Parts, Request, SourceStats};
use crate::util::cancel::Cancel;
use crate::util::error::{Error, ErrorKind, Result};
use crate::util::host::{self, HostBuffer, HostSpares};

/// A sparse grid's table is checked for room after this many points. Each check waits for the device.
const POINTS_BETWEEN_CHECKS: usize = 1 << 26;

pub(super) struct Fold {
    backend: Cuda,
    spec: Arc<PassSpec>,
    /// The plan that the sink was made with.
    plan: GpuPlan<FoldBuffers>,
    /// `None` only after a failure to replace it.
    reader: Option<(DeviceReader, ProgramKernel)>,
    memory: Memory,
    sort_buffers: Option<SortBuffers>,
    kernels: FinishingKernels,
    host_spares: Weak<HostSpares>,
    device_spares: Arc<DeviceSpares>,
    page_locks: Arc<Mutex<PageLocks>>,
    /// That of the latest pass.
    cancel: Cancel,
    overflowed: bool,
    /// Whether all that is computed after a pass is up to date, in its planes or in the host's runs.
    is_selected: bool,
}

/// The kernels for the plan's way of finishing.
enum FinishingKernels {
    Nothing,
    Collect(RadixSort),
    Finish(Finisher),
    Resident(BandKernels),
}

impl Fold {
    pub(super) fn new(backend: &Cuda, spec: Arc<PassSpec>, stats: &SourceStats) -> Result<Self> {
        let gpu = &backend.gpu;
        let plan = GpuPlan::for_fold(spec.workload(stats), &backend.budget)?;
        let open = || {
            Self::open(backend, &spec, &plan.upload, stats, || {
                let memory = allocate(&gpu.context, &spec, &plan.buffers)?;
                Ok((addresses(&memory, &plan.buffers), memory))
            })
        };
        let (kernels, (reader, kernel, memory)) = match plan.buffers.finishing {
            Finishing::Download => (FinishingKernels::Nothing, open()?),
            Finishing::Collect { .. } => {
                let (radix, opened) = RadixSort::new(gpu, &plan.buffers, open)?;
                (FinishingKernels::Collect(radix), opened)
            }
            Finishing::Tiles { .. } | Finishing::Marks { .. } => {
                let (finisher, opened) = Finisher::new(gpu, &spec, &plan.buffers, open)?;
                (FinishingKernels::Finish(finisher), opened)
            }
            Finishing::Resident => {
                let (kernels, opened) = resident::compile_during(gpu, &spec, open)?;
                (FinishingKernels::Resident(kernels), opened)
            }
        };
        let mut sort_buffers = None;
        if !spec.program.sort_buffers.is_empty() {
            sort_buffers = Some(SortBuffers::new(gpu, &spec.program, &plan.buffers)?);
        }
        let reader = Some((reader, kernel));
        let backend = backend.clone();
        Ok(Self {
            backend,
            spec,
            plan,
            reader,
            memory,
            sort_buffers,
            kernels,
            host_spares: Weak::new(),
            device_spares: DeviceSpares::new(0),
            page_locks: Arc::default(),
            cancel: Cancel::new(),
            overflowed: false,
            is_selected: false,
        })
    }

    /// The reader and the kernel for one way of uploading. `allocate` runs while they compile.
    fn open<T>(
        Cuda { gpu, .. }: &Cuda,
        spec: &Arc<PassSpec>,
        upload: &UploadPlan,
        stats: &SourceStats,
        allocate: impl FnOnce() -> Result<(Addresses, T)>,
    ) -> Result<(DeviceReader, ProgramKernel, T)> {
        let (reader, (kernel, made)) = DeviceReader::new(gpu, spec, upload, stats, || {
            let (kernel, (ring, made)) = ProgramKernel::new(gpu, spec, upload, || {
                let ring = gpu.lend_rings(&[upload.transfer.ring])?.remove(0);
                let (addresses, made) = allocate()?;
                Ok((addresses, (ring, made)))
            })?;
            Ok((ring, (kernel, made)))
        })?;
        Ok((reader, kernel, made))
    }

    /// The reader, and what folds the segments that it uploads.
    pub(super) fn reader_and_fold(&mut self) -> Result<(&mut DeviceReader, impl QueueFold)> {
        let Self { reader, sort_buffers, memory, spec, plan, overflowed, is_selected, .. } = self;
        let (reader, kernel) = reader.as_mut().ok_or_else(no_reader)?;
        *is_selected = false;
        let mut unchecked = 0;
        let fold = move |segment: &Segment<'_, Context>| {
            unchecked += segment.points;
            if spec.is_sparse() && unchecked > POINTS_BETWEEN_CHECKS {
                unchecked = 0;
                let mut counters = PassCounters::default();
                memory.read(plan.buffers.counters, bytemuck::bytes_of_mut(&mut counters))?;
                expect_room(&counters, overflowed)?;
            }
            if let Some(sort_buffers) = sort_buffers {
                let end_index = segment.first_index + segment.points as u64;
                sort_buffers.make_room(memory, segment.points * spec.extent.most_visits(&spec.program), end_index)?;
            }
            // SAFETY: a fold has no outputs, and the sort buffers have just made room.
            unsafe { kernel.launch(segment, &[]) }
        };
        Ok((reader, fold))
    }

    /// What the kernel has counted since this was last asked.
    pub(super) fn take_counters(&self) -> Result<PassCounters> {
        take_counters(&self.memory, self.plan.buffers.counters)
    }

    /// Computes the statistics of sorted values that the device can, and calls a user's `gather` and `finish`. Returns
    /// whether the planes there are then complete.
    fn complete_on_device(&mut self) -> Result<bool> {
        if !self.is_selected {
            let Self { reader, sort_buffers, memory, spec, plan, .. } = self;
            let (reader, kernel) = reader.as_mut().ok_or_else(no_reader)?;
            if let Some(sort_buffers) = sort_buffers {
                sort_buffers.select_or_download(memory, reader.ring.get())?;
                sort_buffers.interpolate_or_download(memory, spec, reader.ring.get())?;
                // SAFETY: the sort buffers give slots of these planes, and records that they have just sorted.
                let mut queue = |cells| unsafe { kernel.launch_on_cells(Stage::Gather, cells) };
                sort_buffers.gather(memory, spec, reader.ring.get(), &mut queue)?;
            }
            let every_cell = CellRun { first: 0, end: plan.buffers.cells as u64, records: 0, count: 0 };
            // SAFETY: these are the slots of the planes.
            unsafe { kernel.launch_on_cells(Stage::Finish, every_cell)? };
            if spec.program.has_stage(Stage::Gather) || spec.program.has_stage(Stage::Finish) {
                self.spec.program.expect_no_misuse(&self.take_counters()?)?;
            }
            self.is_selected = true;
        }
        Ok(!self.sort_buffers.as_ref().is_some_and(SortBuffers::needs_host))
    }

    /// As [`Marks::add`].
    pub(super) fn mark_kept(&mut self, end: u64, marks: &mut Option<Marks>) -> Result<bool> {
        let (FinishingKernels::Finish(finisher), Finishing::Marks { .. }) =
            (&self.kernels, self.plan.buffers.finishing)
        else {
            return Ok(false);
        };
        let marks = match marks {
            Some(marks) => marks,
            none => none.insert(Marks::new(&self.backend.gpu, end, Arc::downgrade(&self.device_spares))?),
        };
        finisher.mark_kept(self.folded(), marks).map(|()| true)
    }

    fn folded(&self) -> Folded<'_> {
        Folded { memory: &self.memory, plan: &self.plan.buffers, spec: &self.spec }
    }

    /// Brings back every state of the planes, and completes them on the host.
    fn download(&mut self) -> Result<WindowPlanes> {
        let FoldBuffers { copies, cells, planes: ref starts, keys: table_start, .. } = self.plan.buffers;
        let program = &self.spec.program;
        let spares = &self.host_spares;
        let room_for =
            |plane: &Plane| Ok((plane.op, HostBuffer::to_overwrite(copies * cells * plane.op.size(), spares)?));
        let mut planes = program.planes.iter().map(room_for).collect::<Result<Planes>>()?;
        let mut table = self.spec.is_sparse().then(|| HostBuffer::zeroed(cells * size_of::<u64>())).transpose()?;
        let context = self.memory.context();
        let mut page_locks = self.page_locks.lock().unwrap_or_else(PoisonError::into_inner);
        let are_pinned = table.is_none() && page_locks.pin_all(context, planes.iter_mut().map(|(_, plane)| plane));
        let mut targets =
            Vec::from_iter(starts.iter().copied().zip(planes.iter_mut().map(|(_, plane)| &mut plane[..])));
        targets.extend(table.as_mut().map(|table| (table_start, &mut table[..])));
        context.finish()?;
        let ring = self.reader.as_mut().ok_or_else(no_reader)?.0.ring.get();
        match are_pinned {
            true => pipeline::download_directly(context, &self.memory, targets)?,
            false => pipeline::download_on(self.backend.budget.tuning.threads, context, ring, &self.memory, targets)?,
        }

        for (op, plane) in &mut planes {
            let (first, others) = plane.split_at_mut(cells * op.size());
            others.chunks(cells * op.size()).for_each(|other| op.merge(first, other));
            plane.truncate(cells * op.size());
        }
        if let Some(SortBuffers { runs, .. }) = &self.sort_buffers {
            host::with_threads(self.backend.budget.tuning.threads, || {
                runs.select(program, &mut planes);
                runs.interpolate(&self.spec, &mut planes, &self.cancel)
            })?;
        }
        if let Some(table) = &mut table {
            compact(table, &mut planes);
        }
        Ok(self.spec.window_planes(planes, table))
    }
}

/// Fails if a sparse grid's table has had no room for a cell, and notes that in `overflowed`.
fn expect_room(counters: &PassCounters, overflowed: &mut bool) -> Result<()> {
    *overflowed |= counters.overflowed != 0;
    if *overflowed { Err(SparseCellIndex::overflow()) } else { Ok(()) }
}

/// A function that queues the fold of a segment.
pub(super) trait QueueFold: FnMut(&Segment<'_, Context>) -> Result<()> + Send {}

impl<F: FnMut(&Segment<'_, Context>) -> Result<()> + Send> QueueFold for F {}

fn no_reader() -> Error {
    Error::new(ErrorKind::Device, "the GPU's staging buffers could not be replaced").help("start the job again")
}

impl Sink for Fold {
    fn request(&self) -> Request {
        self.reader.as_ref().map_or_else(|| self.spec.program.request(1), |(reader, _)| reader.request())
    }

    fn consume(&mut self, parts: Parts<'_>, scan: &ScanContext<'_>) -> Result<PassCounters> {
        self.cancel = scan.cancel.cloned().unwrap_or_default();
        let (reader, fold) = self.reader_and_fold()?;
        let mut counters = reader.read(parts, scan, fold)?;
        counters.merge(&self.take_counters()?);
        expect_room(&counters, &mut self.overflowed).map(|()| counters)
    }

    fn note(&self) -> Option<String> {
        let runs = &self.sort_buffers.as_ref()?.runs;
        let (_, on_host) = self.spec.program.interpolations().find(|(_, own)| runs.holds_any(own.sort_buffer))?;
        Some(format!(
            "`{}` is computed on the CPU, since the GPU has too little memory for its points",
            on_host.method.name
        ))
    }
}

impl FoldSink for Fold {
    fn prepare_for(&mut self, stats: &SourceStats) -> Result<Option<PassPlan>> {
        let workload = self.spec.workload(stats);
        if let Some(column) = stats.first_gpu_column(&self.spec.program.stored_places()) {
            column.expect_on(self.memory.context().ordinal())?;
        }
        let plan = self.plan.for_other_points(workload, &self.backend.budget)?;
        let serves = |own: &UploadPlan| {
            own.decoding.is_none() && plan.upload.decoding.is_none() && own.in_place == plan.upload.in_place
        };
        if !self.reader.as_ref().is_some_and(|(reader, _)| serves(&reader.plan)) {
            // The old reader goes first, so that it never counts against the limit together with the new one.
            self.reader = None;
            let addresses = || Ok((addresses(&self.memory, &plan.buffers), ()));
            let (reader, kernel, ()) = Self::open(&self.backend, &self.spec, &plan.upload, stats, addresses)?;
            self.reader = Some((reader, kernel));
        }
        Ok(Some(plan.describe(workload)))
    }

    fn overflowed(&self) -> bool {
        self.overflowed
    }

    fn snapshot(&mut self) -> Result<WindowPlanes> {
        if self.complete_on_device()?
            && let FinishingKernels::Collect(radix) = &self.kernels
            && let Finishing::Collect { records } = self.plan.buffers.finishing
        {
            let collector =
                Collector { radix, memory: &self.memory, plan: &self.plan.buffers, spec: &self.spec, room: records };
            if let Some(occupied) = collector.collect(self.reader.as_mut().ok_or_else(no_reader)?.0.ring.get())? {
                return Ok(occupied);
            }
        }
        self.download()
    }

    fn finish(&mut self) -> Result<WindowPlanes> {
        self.snapshot()
    }

    fn clear(&mut self) -> Result<()> {
        self.sort_buffers.iter_mut().for_each(SortBuffers::clear);
        self.overflowed = false;
        self.is_selected = false;
        self.memory.clear(0..self.plan.buffers.record_counts + 8 * self.spec.program.sort_buffers.len())
    }

    fn rebind(&mut self, spec: Arc<PassSpec>) -> Result<()> {
        write_tables(&self.memory, &spec, &self.plan.buffers)?;
        if let Some((reader, kernel)) = &mut self.reader {
            kernel.rebind(&spec);
            reader.spec = spec.clone();
        }
        self.spec = spec;
        self.is_selected = false;
        Ok(())
    }

    fn use_spares(&mut self, spares: SpareMemory) {
        let is_worth_pinning = cost::PINNED_RESULT.contains(&spares.host.most_bytes());
        // A loop holds the last result while it makes the next, and a third may be spare.
        let most_bytes = if is_worth_pinning { 3 * spares.host.most_bytes() } else { 0 };
        self.page_locks = Arc::new(PageLocks::new(most_bytes).into());
        self.host_spares = spares.weak_host();
        self.device_spares = DeviceSpares::new(spares.device_bytes);
    }

    fn snapshot_on_gpu(&mut self) -> Result<Option<Box<dyn DevicePlanes>>> {
        if self.plan.buffers.finishing != Finishing::Resident || !self.complete_on_device()? {
            return Ok(None);
        }
        let FinishingKernels::Resident(kernels) = &self.kernels else { return Ok(None) };
        let bytes = self.plan.buffers.plane_bytes() as u64;
        let has_room = |limit| self.memory.context().has_room_for_planes(bytes, limit, &self.device_spares);
        if !self.backend.limit.is_none_or(has_room) {
            return Ok(None);
        }
        let kept = KeptMemory {
            device_spares: Arc::downgrade(&self.device_spares),
            host_spares: self.host_spares.clone(),
            page_locks: Arc::downgrade(&self.page_locks),
        };
        match ResidentPlanes::copy_of(&self.memory, &self.plan.buffers, &self.spec, kernels, kept) {
            Ok(planes) => Ok(Some(Box::new(planes))),
            Err(error) if error.kind() == ErrorKind::Memory => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn tiles<'a>(&'a mut self, raster: &'a RasterOutline) -> Result<Option<Box<dyn TileSource + 'a>>> {
        match (self.complete_on_device()?, &self.kernels, self.plan.buffers.finishing) {
            (true, FinishingKernels::Finish(finisher), Finishing::Tiles { fill, .. }) => {
                Ok(Some(Box::new(finisher.tiles(self.folded(), raster, fill)?)))
            }
            _ => Ok(None),
        }
    }

    fn kept_indexes(&mut self, end: u64) -> Result<Option<HostBuffer>> {
        let (FinishingKernels::Finish(finisher), Finishing::Marks { bytes }) =
            (&self.kernels, self.plan.buffers.finishing)
        else {
            return Ok(None);
        };
        let folded = self.folded();
        host::with_threads(self.backend.budget.tuning.threads, || finisher.kept_indexes(folded, bytes, end)).map(Some)
    }
}

/// The fold's one allocation, with empty planes and with its tables written.
fn allocate(context: &Context, spec: &PassSpec, at: &FoldBuffers) -> Result<Memory> {
    let memory = context.allocate("planes and working space", at.bytes)?;
    memory.clear(0..at.sort_counts)?;
    for (binner, &[thresholds, centres]) in spec.binners.iter().zip(&at.binners) {
        memory.write(thresholds, bytemuck::cast_slice(&binner.edges.thresholds))?;
        memory.write(centres, bytemuck::cast_slice(&binner.centres))?;
    }
    write_tables(&memory, spec, at).map(|()| memory)
}

fn write_tables(memory: &Memory, spec: &PassSpec, at: &FoldBuffers) -> Result<()> {
    let mut tables = spec.program.tables().iter().zip(&at.tables);
    tables.try_for_each(|(values, &start)| memory.write(start, bytemuck::cast_slice(values)))
}

fn addresses(memory: &Memory, at: &FoldBuffers) -> Addresses {
    let address = |at: &usize| memory.address(*at, 0);
    let sort_buffer = |(number, records): (usize, &usize)| SortBufferArgument {
        records: address(records),
        count: address(&(at.record_counts + 8 * number)),
    };
    Addresses {
        binners: at.binners.iter().map(|pair| pair.each_ref().map(address)).collect(),
        counters: address(&at.counters),
        planes: at.planes.iter().map(address).collect(),
        sort_buffers: at.sort_buffers.iter().enumerate().map(sort_buffer).collect(),
        tables: at.tables.iter().map(address).collect(),
        rasters: Vec::new(),
        sparse: SparseArgument { keys: address(&at.keys), ..SparseArgument::default() },
        cells: at.cells,
        copies: at.copies,
    }
}
