//! Reads the points that are to be written, on whichever device suits, for any format's writer.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::engine::emit::Emit;
use crate::engine::pick::{Choice, Picked, Shape};
use crate::engine::points::{Selection, SetColumn};
use crate::engine::records_on_gpu::GpuWriter;
use crate::engine::{GpuPicker, Scan};
use crate::grid::Thinned;
use crate::plan::WritingPlan;
use crate::program::kernel::PassCounters;
use crate::util::error::{Error, Result};

#[derive(Clone, Copy)]
pub(super) struct PointReader<'a> {
    pub scan: &'a Scan<'a>,
    pub kept: Kept<'a>,
    /// The columns that [`Picked::values`] are of.
    pub sets: &'a [SetColumn],
    pub plan: WritingPlan,
    /// What makes the records of those LAS and LAZ files that a GPU can.
    pub gpu: Option<&'a GpuWriter>,
}

/// Which points are written.
#[derive(Clone, Copy)]
pub(super) enum Kept<'a> {
    Thinned {
        thinned: &'a Thinned,
        /// The GPU that decoded the points for thinning, if one did.
        gpu: Option<&'a GpuPicker>,
        /// Is set if a read is decoded on the CPU.
        has_used_cpu: &'a AtomicBool,
    },
    Selected(&'a Selection),
}

/// Which file of a group the points of each input go to.
pub(super) enum Routes {
    AllToOne,
    /// By the inputs' numbers. An input with no file in the group is not read.
    Apart(Vec<Option<usize>>),
}

impl Routes {
    pub(super) fn file_of(&self, input: usize) -> Option<usize> {
        match self {
            Self::AllToOne => Some(0),
            Self::Apart(files) => files[input],
        }
    }

    fn reads_all(&self) -> bool {
        match self {
            Self::AllToOne => true,
            Self::Apart(files) => files.iter().all(Option::is_some),
        }
    }
}

impl<'a> PointReader<'a> {
    pub(super) fn thinned(self) -> Option<&'a Thinned> {
        match self.kept {
            Kept::Thinned { thinned, .. } => Some(thinned),
            Kept::Selected(_) => None,
        }
    }

    /// How many points are written in all, if that is known without a pass.
    pub(super) fn count(self) -> Option<u64> {
        match self.kept {
            Kept::Thinned { thinned, .. } => Some(thinned.indexes().len() as u64),
            Kept::Selected(selection) => selection.known_count(self.scan),
        }
    }

    /// Whether choosing the points takes any of their columns.
    pub(super) fn reads_columns(self) -> bool {
        matches!(self.kept, Kept::Selected(selection) if !selection.program().stored_places().is_empty())
    }

    /// What became of the points that were read since this was last called. Thinning has its own account.
    pub(super) fn take_counters(self) -> PassCounters {
        match self.kept {
            Kept::Thinned { .. } => PassCounters::default(),
            Kept::Selected(selection) => selection.take_counters(),
        }
    }

    /// How many points a GPU has encoded since this was last called.
    pub(super) fn take_encoded_on_gpu(self) -> u64 {
        self.gpu.map_or(0, GpuWriter::take_encoded)
    }

    /// Reads the points once. `encode` runs in parallel, and `write` is given what it made in order.
    /// Both are also given the place of the file that the points go to.
    pub(super) fn each<T: Send>(
        self,
        shape: Shape<'_>,
        routes: &Routes,
        encode: impl Fn(usize, Picked) -> Result<T> + Sync,
        mut write: impl FnMut(usize, T) -> io::Result<()>,
    ) -> io::Result<()> {
        let encode = |picked: Picked| {
            let file = routes.file_of(picked.input).expect("only inputs that have a file are read");
            Ok((file, encode(file, picked)?))
        };
        let write = |(file, encoded)| write(file, encoded);
        let reads = |input| routes.file_of(input).is_some();
        let emit = |choice| Emit { scan: self.scan, shape, choice, reads: &reads, plan: self.plan };
        let (thinned, gpu, has_used_cpu) = match self.kept {
            Kept::Selected(selection) => return emit(Choice::Program(selection)).run(encode, write),
            Kept::Thinned { thinned, gpu, has_used_cpu } => (thinned, gpu, has_used_cpu),
        };
        let indexes = thinned.indexes();
        let found = AtomicUsize::new(0);
        let encode = |mut picked: Picked| {
            let first = indexes.partition_point(|&index| index < picked.indexes[0]);
            let means = self.sets.iter().filter_map(|set| thinned.centroids(&set.name));
            picked.values = means.map(|means| means[first..][..picked.indexes.len()].to_vec()).collect();
            found.fetch_add(picked.indexes.len(), Relaxed);
            encode(picked).inspect(|_| thinned.page_out())
        };
        let suits_gpu = matches!(routes, Routes::AllToOne) || matches!(shape, Shape::Records { .. });
        match gpu.filter(|_| suits_gpu).and_then(|gpu| gpu.plan(self.scan, shape)) {
            Some(plan) => plan.emit(self.scan, indexes, self.plan.threads, encode, write)?,
            None => {
                has_used_cpu.store(true, Relaxed);
                emit(Choice::Indexes(indexes)).run(encode, write)?;
            }
        }
        // Which lines are bad depends on the columns that are read, and an index counts only the good ones.
        if routes.reads_all() && self.scan.skipped().bad_lines != thinned.report().skipped.bad_lines {
            let error = Error::input("some lines are bad only in columns that thinning did not read");
            let help = "correct them; `gridfold grid --skip-bad` with those columns lists them";
            return Err(io::Error::other(error.help(help)));
        }
        if routes.reads_all() { expect_all_found(found.into_inner(), indexes) } else { Ok(()) }
    }
}

/// Fails unless a point was found for each index.
pub(super) fn expect_all_found(found: usize, indexes: &[u64]) -> io::Result<()> {
    if found != indexes.len() {
        let error = Error::input("these are not the points that were thinned");
        return Err(io::Error::other(error.help("the inputs must not change until the output is written")));
    }
    Ok(())
}
