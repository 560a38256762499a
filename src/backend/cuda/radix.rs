//! The kernels in kernels/sort, and a radix sort of records with them.

use std::sync::Arc;

use super::collect::{Collecting, Gathering};
use super::{Gpu, Memory, Module, Shape};
use crate::plan::{FoldBuffers, SORT_WARPS};
use crate::util::error::Result;
use crate::util::kernel_files::kernel_file;
use crate::util::shared_struct::shared_struct;

const ENTRIES: [&str; 6] =
    ["gf_count_digits", "gf_sum_digits", "gf_move_records", "gf_quantile", "gf_collect", "gf_gather"];
const WARPS_A_BLOCK: usize = 8;

/// Places in [`ENTRIES`].
pub(super) enum Entry {
    CountDigits,
    SumDigits,
    MoveRecords,
    Quantile,
    Collect,
    Gather,
}

shared_struct! {
    /// The argument of one pass of the radix sort.
    struct Sorting as "gf::Sorting" {
        from: u64,
        to: u64,
        records: u64,
        words: u64,
        byte: u64,
        counts: u64,
        warps: u64,
    }
}

shared_struct! {
    /// A sorted run on the device.
    pub(super) struct Run as "gf::Run" {
        records: u64,
        length: u64,
        words: u64,
    }
}

pub(super) fn code() -> String {
    let kernels = [
        kernel_file!("common/prelude.cuh"),
        kernel_file!("common/words.cuh"),
        kernel_file!("sort/radix.cu"),
        kernel_file!("sort/collect.cu"),
    ];
    let checks =
        [Sorting::layout_checks(), Run::layout_checks(), Collecting::layout_checks(), Gathering::layout_checks()];
    kernels.concat() + &checks.concat()
}

/// How many bytes the numbers below `end` take.
pub(super) fn bytes_below(end: u64) -> usize {
    (u64::BITS - (end - 1).leading_zeros()).div_ceil(8) as usize
}

pub(super) struct RadixSort {
    pub module: Arc<Module>,
    /// Where its counts are in the fold's memory.
    counts: usize,
}

impl RadixSort {
    /// `meanwhile` runs while the kernels compile.
    pub(super) fn new<T>(gpu: &Gpu, plan: &FoldBuffers, meanwhile: impl FnOnce() -> Result<T>) -> Result<(Self, T)> {
        let (module, made) = gpu.compile_during("for sorting", &code(), &ENTRIES, meanwhile)?;
        Ok((Self { module, counts: plan.sort_counts }, made))
    }

    /// Queues a sort of the `count` records at `records` by their `key_bytes`, the least significant first.
    /// `spare` has room for as many.
    pub(super) fn sort(
        &self,
        memory: &Memory,
        [records, spare]: [usize; 2],
        count: usize,
        words: usize,
        key_bytes: impl IntoIterator<Item = usize>,
    ) -> Result<()> {
        let bytes = 8 * words * count;
        let blocks = count.div_ceil(8192 * WARPS_A_BLOCK).clamp(1, SORT_WARPS / WARPS_A_BLOCK);
        let steps = [
            (Entry::CountDigits as usize, blocks),
            (Entry::SumDigits as usize, 256 / WARPS_A_BLOCK),
            (Entry::MoveRecords as usize, blocks),
        ];
        let mut from = records;
        let mut to = spare;
        for byte in key_bytes.into_iter().filter(|_| count > 1) {
            let sorting = [Sorting {
                from: memory.address(from, bytes),
                to: memory.address(to, bytes),
                records: count as u64,
                words: words as u64,
                byte: byte as u64,
                counts: memory.address(self.counts, 4 * 256 * (SORT_WARPS + 1)),
                warps: (blocks * WARPS_A_BLOCK) as u64,
            }];
            for (entry, blocks) in steps {
                // SAFETY: the words are a `gf::Sorting`, over ranges that were just checked.
                unsafe { self.module.launch_with(entry, Shape::of_blocks(blocks), bytemuck::cast_slice(&sorting))? };
            }
            (from, to) = (to, from);
        }
        if from == records { Ok(()) } else { memory.copy_within(from, to, bytes) }
    }
}
