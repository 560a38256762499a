//! Interpolates on the GPU, from samples that have been sorted by cell there.

use std::sync::Arc;

use super::{Gpu, Memory, Module, Shape};
use crate::backend::PassSpec;
use crate::plan::FoldBuffers;
use crate::program::kernel::{Interpolator, Program};
use crate::util::error::Result;
use crate::util::kernel_files::kernel_file;
use crate::util::shared_struct::shared_struct;

/// In kernels/sort/interpolate.cu.
const ENTRIES: [&str; 3] = ["gf_count_left", "gf_count_below", "gf_interpolate"];
const COUNT_LEFT: usize = 0;
const COUNT_BELOW: usize = 1;
const INTERPOLATE: usize = 2;

/// The threads of a block along each axis. Each takes a patch of cells.
const BLOCK_THREADS: [usize; 2] = [8, 16];
/// The side of a patch in each launch. See kernels/sort/patch.cuh.
const PATCH_SIDES: [usize; 2] = [1, 6];

shared_struct! {
    struct BinnedSamples as "gf::BinnedSamples" {
        records: u64,
        count: u64,
        below_left: u64,
        shape: [u64; 2],
        cell: [f64; 2],
        centres: [u64; 2],
    }
}

shared_struct! {
    struct Interpolating as "gf::Interpolating" {
        first: [u64; 2],
        end: [u64; 2],
        side: u64,
        distance: f64,
        keys: u64,
        marks: u64,
    }
}

pub(super) fn code(method: &Interpolator) -> String {
    let before = [
        kernel_file!("common/prelude.cuh"),
        kernel_file!("common/words.cuh"),
        kernel_file!("sort/samples.cuh"),
        kernel_file!("sort/patch.cuh"),
    ];
    let checks = BinnedSamples::layout_checks() + &Interpolating::layout_checks();
    [&before, method.code, &[kernel_file!("sort/interpolate.cu"), &checks]].concat().concat()
}

/// The kernels of each interpolated plane, in the order of the planes.
pub(super) struct Interpolators(Vec<Arc<Module>>);

impl Interpolators {
    pub(super) fn new(gpu: &Gpu, program: &Program) -> Result<Self> {
        let compile = |method: &Interpolator| gpu.compile(&format!("for {}", method.name), &code(method), &ENTRIES);
        program.interpolations().map(|(_, own)| compile(own.method)).collect::<Result<_>>().map(Self)
    }

    /// Queues the interpolation of the planes of one sort buffer, whose `count` records are sorted by cell.
    pub(super) fn run(
        &self,
        memory: &Memory,
        (spec, at): (&PassSpec, &FoldBuffers),
        buffer: usize,
        count: usize,
    ) -> Result<()> {
        let program = &spec.program;
        let context = memory.context();
        let [width, height, _] = spec.stored_shape();
        let corners = (width + 1) * (height + 1);
        let mut samples = BinnedSamples {
            records: memory.address(at.sort_buffers[buffer], count * program.sort_buffers[buffer].shape().bytes()),
            count: count as u64,
            below_left: memory.address(at.sample_counts, corners * size_of::<u32>()),
            shape: [width as u64, height as u64],
            cell: spec.cell(),
            centres: [0, 1].map(|axis| memory.address(at.binners[axis][1], 8 * spec.stored_shape()[axis])),
        };
        let presence = program.presence.expect("a program that interpolates has its statistics");
        let planes = program.interpolations().zip(&self.0).filter(|((_, own), _)| own.sort_buffer == buffer);
        for (number, ((plane, interpolation), module)) in planes.enumerate() {
            for (entry, items) in [(COUNT_LEFT, corners), (COUNT_BELOW, width + 1)].into_iter().filter(|_| number == 0)
            {
                // SAFETY: this is the kernels' parameter, over ranges that were just checked.
                unsafe { module.launch(entry, Shape::striding(items, context), &mut [(&raw mut samples).cast()])? };
            }
            let cells = spec.interpolated_cells(&interpolation);
            for side in PATCH_SIDES {
                let mut launch = Interpolating {
                    first: cells.clone().map(|cells| cells.start as u64),
                    end: cells.clone().map(|cells| cells.end as u64),
                    side: side as u64,
                    distance: interpolation.distance_for(spec.cell()),
                    keys: memory.address(at.planes[plane], size_of::<u64>() * at.cells),
                    marks: memory.address(at.planes[presence], size_of::<u32>() * at.cells),
                };
                let blocks = (0..2).map(|axis| cells[axis].len().div_ceil(side * BLOCK_THREADS[axis])).product();
                let threads = [BLOCK_THREADS[0] as u32, BLOCK_THREADS[1] as u32, 1];
                let mut arguments = [(&raw mut samples).cast(), (&raw mut launch).cast()];
                // SAFETY: these are the kernel's parameters, over ranges that were just checked.
                unsafe { module.launch(INTERPOLATE, Shape { threads, ..Shape::of_blocks(blocks) }, &mut arguments)? };
            }
        }
        Ok(())
    }
}
