//! Computes bands where the planes are, so that only what is written comes back: tiles, or the kept points' indexes.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use bytemuck::{Pod, Zeroable};
use crossbeam_channel::{Receiver, Sender, unbounded};
use rayon::prelude::*;

use super::memory::Pinned;
use super::{Gpu, Marks, Memory, Module, Shape};
use crate::backend::PassSpec;
use crate::grid::{Encoding, FillWeights, RasterOutline, TILE, TILE_CELLS, TileSource, Tiling};
use crate::pipeline::Device;
use crate::plan::{FLAG_BYTES, Finishing, FoldBuffers, TILE_RUN_BYTES};
use crate::program::expr::Evaluator;
use crate::program::statistics::BandCode;
use crate::source::points::Dtype;
use crate::util::cancel::Cancel;
use crate::util::error::Result;
use crate::util::host::HostBuffer;
use crate::util::kernel_files::kernel_file;
use crate::util::shared_struct::{layout_checks, shared_struct};

/// In kernels/finish/tiles.cu.
const ENTRIES: [&str; 3] = ["gf_read_around", "gf_make_tiles", "gf_mark_kept"];
const READ_AROUND: usize = 0;
const MAKE_TILES: usize = 1;
const MARK_KEPT: usize = 2;

/// Where a launch's flags are, among the bytes before its tiles.
const HAS_DOUBT: usize = 0;
const HAS_INEXACT_EXTREME: usize = 4;

shared_struct! {
    pub(super) struct TileLaunch as "gf::TileLaunch" {
        first: u64,
        count: u64,
        across: u64,
        samples: u64,
        layers: u64,
        width: i64,
        height: i64,
        origin: i64,
        row_step: i64,
        layer_step: i64,
        fill: i64,
        halo: [i64; 2],
        aspect: f64,
        weights: u64,
        around: u64,
        out: u64,
        has_doubt: u64,
        size: u64,
        is_float: u64,
        is_on_trial: u64,
        low: f64,
        high: f64,
        nodata: f64,
        nodata_bits: u64,
    }
}

shared_struct! {
    struct MarkLaunch as "gf::MarkLaunch" {
        slots: u64,
        first: u64,
        count: u64,
        bits: u64,
    }
}

impl TileLaunch {
    /// For a grid of this shape, which begins at `start` among the cells that the windows cover.
    pub(super) fn of_cells(spec: &PassSpec, shape: [usize; 3], start: [usize; 3], halo: [usize; 3]) -> Self {
        let [stored_width, stored_height, _] = spec.stored_shape().map(|cells| cells as i64);
        let steps = [1, stored_width, stored_width * stored_height];
        let (window, margins) = (spec.window(), spec.margins());
        let from_corner = |axis: usize| (start[axis] + margins[axis]) as i64 - window.0[axis].start as i64;
        Self {
            layers: shape[2] as u64,
            width: shape[0] as i64,
            height: shape[1] as i64,
            origin: (0..3).map(|axis| from_corner(axis) * steps[axis]).sum(),
            row_step: steps[1],
            layer_step: steps[2],
            halo: [halo[0] as i64, halo[1] as i64],
            ..Self::zeroed()
        }
    }

    /// The same, with values that are stored as this type.
    pub(super) fn in_type(self, dtype: Dtype) -> Self {
        let [low, high, nodata] = dtype.integer_range();
        let nodata_bits = if nodata < 0.0 { nodata as i64 as u64 } else { nodata as u64 };
        Self { size: dtype.size() as u64, is_float: dtype.is_float().into(), low, high, nodata, nodata_bits, ..self }
    }
}

/// The source of the kernels for tiles and marks.
pub(super) fn tiles_code() -> String {
    [kernel_file!("finish/tiles.cu"), &MarkLaunch::layout_checks()].concat()
}

/// The whole source of some kernels that read a job's bands from this many planes.
pub(super) fn code(bands: &BandCode, planes: usize, kernels: &str) -> String {
    let numbers = ("numbers", 16 + 8 * planes, 8 * (bands.numbers.len() + 1));
    let fields = [("measure", 0, 8), ("has_inexact_extreme", 8, 8), ("states", 16, 8 * planes), numbers];
    let checks = TileLaunch::layout_checks() + &layout_checks("gf::Planes", numbers.1 + numbers.2, &fields);
    [&bands.text, kernel_file!("finish/values.cuh"), &checks, kernels].concat()
}

/// Kernels that read a job's bands from its planes.
#[derive(Clone)]
pub(super) struct BandKernels(Arc<Module>);

impl BandKernels {
    /// `meanwhile` runs while they compile.
    pub(super) fn new<T>(
        gpu: &Gpu,
        spec: &PassSpec,
        kernels: &str,
        entries: &[&str],
        meanwhile: impl FnOnce() -> Result<T>,
    ) -> Result<(Self, T)> {
        let code = code(band_code(spec), spec.program.planes.len(), kernels);
        let (module, made) = gpu.compile_during("for the bands", &code, entries, meanwhile)?;
        Ok((Self(module), made))
    }

    /// Queues a kernel that takes `argument` and the planes.
    ///
    /// # Safety
    /// `argument` must be of the kernel's type, and its addresses must have room for what it asks.
    pub(super) unsafe fn launch(
        &self,
        entry: usize,
        mut argument: impl Pod,
        items: usize,
        folded: Folded<'_>,
        measure: f64,
    ) -> Result<()> {
        let Folded { memory, plan, spec } = folded;
        let flag = match plan.finishing {
            // A job whose planes stay believes no header about its columns' range, so its extremes are exact.
            Finishing::Resident => 0,
            _ => memory.address(plan.finishing_space[0] + HAS_INEXACT_EXTREME, 4),
        };
        let mut planes = vec![measure.to_bits(), flag];
        planes.extend(plan.planes.iter().map(|&at| memory.address(at, 0)));
        planes.extend(band_code(spec).numbers.iter().map(|number| number.to_bits()).chain([0]));
        let mut arguments = [(&raw mut argument).cast(), planes.as_mut_ptr().cast()];
        // SAFETY: the caller vouches for the first argument, and the second is a `gf::Planes`.
        unsafe { self.0.launch(entry, Shape::striding(items, memory.context()), &mut arguments) }
    }
}

fn band_code(spec: &PassSpec) -> &BandCode {
    spec.extent.finish.code().expect("a plan finishes on the device only what has code for that")
}

/// A job's finishing kernels, and the pinned buffers that tiles come back to.
pub(super) struct Finisher {
    kernels: BandKernels,
    free_buffers: (Sender<Pinned>, Receiver<Pinned>),
}

/// The planes that a finisher reads.
#[derive(Clone, Copy)]
pub(super) struct Folded<'a> {
    pub memory: &'a Memory,
    pub plan: &'a FoldBuffers,
    pub spec: &'a PassSpec,
}

impl Finisher {
    /// `meanwhile` runs while the kernels compile.
    pub(super) fn new<T>(
        gpu: &Gpu,
        spec: &PassSpec,
        plan: &FoldBuffers,
        meanwhile: impl FnOnce() -> Result<T>,
    ) -> Result<(Self, T)> {
        let (kernels, made) = BandKernels::new(gpu, spec, &tiles_code(), &ENTRIES, meanwhile)?;
        let finisher = Self { kernels, free_buffers: unbounded() };
        if let Finishing::Tiles { buffers, .. } = plan.finishing {
            for _ in 0..buffers {
                finisher.give_back(gpu.context.pin("tiles", FLAG_BYTES + TILE_RUN_BYTES)?);
            }
        }
        Ok((finisher, made))
    }

    fn give_back(&self, buffer: Pinned) {
        self.free_buffers.0.send(buffer).expect("the receiver is held here");
    }

    /// Queues the marking of the first band's values, which must be indexes.
    pub(super) fn mark_kept(&self, folded: Folded<'_>, marks: &Marks) -> Result<()> {
        let (bits, count) = marks.bits();
        let launch = MarkLaunch { slots: folded.plan.cells as u64, first: 0, count, bits };
        // SAFETY: this is a `gf::MarkLaunch`, for a bitmap of that many bits.
        unsafe { self.kernels.launch(MARK_KEPT, launch, folded.plan.cells, folded, 1.0) }
    }

    /// The first band's values, which must be distinct indexes below `end`. It works on rayon's threads.
    pub(super) fn kept_indexes(&self, folded: Folded<'_>, bytes: usize, end: u64) -> Result<HostBuffer> {
        let Folded { memory, plan, .. } = folded;
        let at = plan.finishing_space[0];
        let mut marks = HostBuffer::zeroed(8 * end.div_ceil(64) as usize)?;
        for (first, marks) in (0..).step_by(8 * bytes).zip(marks.chunks_mut(bytes)) {
            let bits = memory.address(at, marks.len());
            let launch = MarkLaunch { slots: plan.cells as u64, first, count: 8 * marks.len() as u64, bits };
            memory.clear(at..at + marks.len())?;
            // SAFETY: this is a `gf::MarkLaunch`, and the bitmap's range was just checked. An index is no extreme of
            // a column, so no flag is written there.
            unsafe { self.kernels.launch(MARK_KEPT, launch, plan.cells, folded, 1.0)? };
            memory.read(at, marks)?;
        }
        indexes_of(marks.cast())
    }

    pub(super) fn tiles<'a>(
        &'a self,
        folded: Folded<'a>,
        raster: &RasterOutline,
        fill: usize,
    ) -> Result<DeviceTiles<'a>> {
        let Folded { memory, plan, spec } = folded;
        let [out, around, weights] = plan.finishing_space;
        let fill_weights = FillWeights::new(&raster.geometry, fill);
        if fill > 0 {
            memory.write(weights, bytemuck::cast_slice(&fill_weights.quadrant()))?;
        }
        let tiling = Tiling::new(&raster.geometry, raster.bands.len());
        let launch = TileLaunch {
            across: tiling.across as u64,
            samples: tiling.samples as u64,
            fill: fill as i64,
            aspect: fill_weights.aspect,
            weights: memory.address(weights, 0),
            around: memory.address(around, 0),
            out: memory.address(out + FLAG_BYTES, TILE_RUN_BYTES),
            has_doubt: memory.address(out + HAS_DOUBT, 4),
            ..TileLaunch::of_cells(spec, tiling.shape, raster.start, raster.halo)
        };
        Ok(DeviceTiles {
            finisher: self,
            folded,
            measure: raster.geometry.measure(),
            tiles: tiling.of_rows(raster.rows_of(&spec.window())),
            launch: Mutex::new(launch),
            has_inexact_extreme: false.into(),
        })
    }
}

/// The places of the bits that are set, ascending.
fn indexes_of(marks: &[u64]) -> Result<HostBuffer> {
    const WORDS: usize = 1 << 13;
    let count = |words: &[u64]| words.iter().map(|word| word.count_ones() as usize).sum();
    let counts: Vec<usize> = marks.par_chunks(WORDS).map(count).collect();
    let mut indexes = HostBuffer::zeroed(8 * counts.iter().sum::<usize>())?;
    let mut rest = indexes.cast_mut::<u64>();
    let outs = Vec::from_iter(counts.into_iter().map(|count| rest.split_off_mut(..count).expect("they were counted")));
    outs.into_par_iter().zip(marks.par_chunks(WORDS)).enumerate().for_each(|(chunk, (out, words))| {
        let mut next = 0;
        for (first, &word) in ((64 * WORDS * chunk) as u64..).step_by(64).zip(words) {
            let mut left = word;
            while left != 0 {
                out[next] = first + u64::from(left.trailing_zeros());
                left &= left - 1;
                next += 1;
            }
        }
    });
    Ok(indexes)
}

/// The tiles of one window. Threads take turns on the device, and each then works on its tiles in a buffer of its own.
pub(super) struct DeviceTiles<'a> {
    finisher: &'a Finisher,
    folded: Folded<'a>,
    measure: f64,
    tiles: Range<usize>,
    /// The lock is also that of the device's working space.
    launch: Mutex<TileLaunch>,
    has_inexact_extreme: AtomicBool,
}

impl DeviceTiles<'_> {
    /// Fills `buffer` with the flags and the tiles.
    fn make(&self, tiles: Range<usize>, Encoding { dtype, is_on_trial }: Encoding, buffer: &mut [u8]) -> Result<()> {
        assert!(self.tiles.start <= tiles.start && tiles.end <= self.tiles.end && tiles.len() <= self.at_once(dtype));
        let Folded { memory, plan, .. } = self.folded;
        let shared = self.launch.lock().unwrap_or_else(PoisonError::into_inner);
        let launch = TileLaunch {
            first: tiles.start as u64,
            count: tiles.len() as u64,
            is_on_trial: is_on_trial.into(),
            ..shared.in_type(dtype)
        };
        let at = plan.finishing_space[0];
        memory.clear(at..at + FLAG_BYTES)?;
        // SAFETY: this is a `gf::TileLaunch` for tiles of this window, and no more of them than the plan has room for.
        unsafe {
            if launch.fill > 0 {
                let around = tiles.len() * (TILE + 2 * launch.fill as usize).pow(2);
                self.finisher.kernels.launch(READ_AROUND, launch, around, self.folded, self.measure)?;
            }
            self.finisher.kernels.launch(MAKE_TILES, launch, tiles.len() * TILE_CELLS, self.folded, self.measure)?;
        }
        memory.read(at, buffer)
    }
}

impl TileSource for DeviceTiles<'_> {
    fn tiles(&self) -> Vec<usize> {
        self.tiles.clone().collect()
    }

    fn read(&self, tile: usize, out: &mut [f64], _: &mut Evaluator, _: &Cancel) -> Result<()> {
        let doubles = Encoding { dtype: Dtype::F64, is_on_trial: false };
        let mut copy = |bytes: &[u8]| bytemuck::cast_slice_mut(out).copy_from_slice(bytes);
        self.read_encoded(tile..tile + 1, doubles, &mut copy).map(drop)
    }

    fn at_once(&self, dtype: Dtype) -> usize {
        Finishing::tiles_at_once(dtype.size())
    }

    fn read_encoded(&self, tiles: Range<usize>, encoding: Encoding, take: &mut dyn FnMut(&[u8])) -> Result<bool> {
        let mut buffer = self.finisher.free_buffers.1.recv().expect("a sender is held here");
        let bytes = &mut buffer[..FLAG_BYTES + tiles.len() * TILE_CELLS * encoding.dtype.size()];
        let is_sure = self.make(tiles, encoding, bytes).map(|()| {
            self.has_inexact_extreme.fetch_or(bytes[HAS_INEXACT_EXTREME] != 0, Relaxed);
            bytes[HAS_DOUBT] == 0
        });
        if let Ok(true) = is_sure {
            take(&bytes[FLAG_BYTES..]);
        }
        self.finisher.give_back(buffer);
        is_sure
    }

    fn extremes_were_exact(&self) -> bool {
        !self.has_inexact_extreme.load(Relaxed)
    }
}
