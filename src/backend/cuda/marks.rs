//! A bit on the GPU for each point that thinning keeps, and the list of those points' indexes.

use std::any::Any;
use std::sync::{Arc, Weak};

use super::fold::Fold;
use super::result::{DeviceSpares, ResultKind, ResultMemory};
use super::{Gpu, Module, Shape};
use crate::backend::FoldSink;
use crate::util::error::Result;
use crate::util::kernel_files::kernel_file;
use crate::util::shared_struct::shared_struct;

/// In kernels/finish/marks.cu.
const ENTRIES: [&str; 2] = ["gf_count_marks", "gf_list_marks"];
const COUNT_MARKS: usize = 0;
const LIST_MARKS: usize = 1;
const RUN_BYTES: usize = 1024 * size_of::<u32>();

shared_struct! {
    struct ListLaunch as "gf::ListLaunch" {
        bits: u64,
        runs: u64,
        counts: u64,
        indexes: u64,
    }
}

pub(super) fn code() -> String {
    [kernel_file!("common/prelude.cuh"), kernel_file!("finish/marks.cu"), &ListLaunch::layout_checks()].concat()
}

/// All the windows of a job mark their points in one of these.
pub(crate) struct Marks {
    /// The bitmap, and then a word for each run of it.
    memory: ResultMemory,
    runs: usize,
    module: Arc<Module>,
    spares: Weak<DeviceSpares>,
}

impl Marks {
    /// Marks the points that a sink's window keeps, whose indexes are below `end`. False if the sink cannot.
    ///
    /// The first window of a job makes the marks.
    pub(crate) fn add(marks: &mut Option<Self>, sink: &mut dyn FoldSink, end: u64) -> Result<bool> {
        (sink as &mut dyn Any).downcast_mut::<Fold>().map_or(Ok(false), |fold| fold.mark_kept(end, marks))
    }

    /// No marks yet, among the indexes below `end`.
    pub(super) fn new(gpu: &Gpu, end: u64, spares: Weak<DeviceSpares>) -> Result<Self> {
        let runs = (end as usize).div_ceil(8 * RUN_BYTES).max(1);
        let module = gpu.compile("that lists kept points", &code(), &ENTRIES)?;
        let memory = gpu.context.allocate_result(ResultKind::List, runs * (RUN_BYTES + size_of::<u64>()), &spares)?;
        memory.clear(0..runs * RUN_BYTES)?;
        Ok(Self { memory, runs, module, spares })
    }

    /// The bitmap's address, and how many bits it has.
    pub(super) fn bits(&self) -> (u64, u64) {
        let bytes = self.runs * RUN_BYTES;
        (self.memory.address(0, bytes), 8 * bytes as u64)
    }

    /// The marked indexes as 64-bit integers, ascending, and how many there are.
    pub(crate) fn into_indexes(self) -> Result<(ResultMemory, usize)> {
        let Self { memory, runs, module, spares } = &self;
        let counts_at = runs * RUN_BYTES;
        let mut counts = vec![0u64; *runs];
        let counts_address = memory.address(counts_at, size_of_val(&counts[..]));
        let launch = ListLaunch { bits: self.bits().0, runs: *runs as u64, counts: counts_address, indexes: 0 };
        let shape = Shape::striding(32 * runs, memory.context());
        // SAFETY: this is a `gf::ListLaunch`, whose bitmap and counts were just checked. Counting writes no index.
        unsafe { module.launch_with(COUNT_MARKS, shape, bytemuck::cast_slice(&[launch]))? };
        memory.read(counts_at, bytemuck::cast_slice_mut(&mut counts))?;

        let mut total = 0;
        for count in &mut counts {
            total += std::mem::replace(count, total);
        }
        memory.write(counts_at, bytemuck::cast_slice(&counts))?;
        let bytes = total as usize * size_of::<u64>();
        let indexes = memory.context().allocate_result(ResultKind::List, bytes, spares)?;
        let launch = ListLaunch { indexes: indexes.address(0, bytes), ..launch };
        // SAFETY: as above, and the indexes have room for every bit that was counted.
        unsafe { module.launch_with(LIST_MARKS, shape, bytemuck::cast_slice(&[launch]))? };
        Ok((indexes, total as usize))
    }
}
