//! For benchmarks: times each stage of the GPU's path alone, and runs the simple loops that the pipeline replaces.

use std::sync::Arc;
use std::time::Instant;

use super::fold::Fold;
use super::{Context, Cuda, Memory};
use crate::backend::binning::HostSegment;
use crate::backend::cpu::{HostReader, Worker};
use crate::backend::{FoldSink, PassSpec, ScanContext};
use crate::grid::WindowPlanes;
use crate::pipeline::{Device, Segment};
use crate::program::kernel::PassCounters;
use crate::source::points::{Layout, Parts};
use crate::util::error::{Error, ErrorKind, Result};

/// Each figure is from about this long.
const SECONDS: f64 = 0.02;

impl Cuda {
    /// Bytes a second from pinned memory, in copies of this size.
    pub(crate) fn link_rate(&self, bytes: usize) -> Result<f64> {
        let context = &self.gpu.context;
        let pinned = context.pin("a measurement", bytes)?;
        let memory = context.allocate("a measurement", bytes)?;
        // SAFETY: `rate_on` leaves the device idle, and `memory` waits for it if that fails.
        rate_on(context, || unsafe { context.upload(&pinned, &memory, 0) }).map(|copies| copies * bytes as f64)
    }

    /// Points a second through the fold kernel alone, on the first segment of `parts`, again and again.
    pub(crate) fn kernel_rate(&self, spec: &Arc<PassSpec>, parts: Parts<'_>, scan: &ScanContext<'_>) -> Result<f64> {
        let mut rate = f64::INFINITY;
        let mut sink = Fold::new(self, spec.clone(), scan.stats)?;
        let (reader, mut fold) = sink.reader_and_fold()?;
        let read = reader.read(parts, scan, |segment| {
            rate = rate_on(&self.gpu.context, || fold(segment))? * segment.points as f64;
            Err(Error::cancelled())
        });
        match read {
            Err(error) if error.kind() != ErrorKind::Cancelled => Err(error),
            _ => Ok(rate),
        }
    }

    /// One thread copies each segment from ordinary memory, launches, and waits. The device must do the binning.
    ///
    /// Returns the planes, the counters and the seconds that the loop took.
    pub(crate) fn fold_in_turn(
        &self,
        spec: &Arc<PassSpec>,
        layout: &Layout,
        parts: Parts<'_>,
        scan: &ScanContext<'_>,
        allocates_once: bool,
    ) -> Result<(WindowPlanes, PassCounters, f64)> {
        let mut sink = Fold::new(self, spec.clone(), scan.stats)?;
        let started = Instant::now();
        let mut reader = HostReader::new(spec.program.request(layout.capacity), layout, 1, true)?;
        let (_, fold) = sink.reader_and_fold()?;
        let simple_loop = SimpleLoop { fold, context: &self.gpu.context, layout, allocates_once, kept: None };
        let mut counters = reader.read(parts, scan, &mut vec![simple_loop])?;
        counters.merge(&sink.take_counters()?);
        Ok((sink.snapshot()?, counters, started.elapsed().as_secs_f64()))
    }
}

struct SimpleLoop<'a, F> {
    fold: F,
    context: &'a Context,
    layout: &'a Layout,
    allocates_once: bool,
    kept: Option<Memory>,
}

impl<F: FnMut(&Segment<'_, Context>) -> Result<()> + Send> Worker for SimpleLoop<'_, F> {
    fn visit(&mut self, &HostSegment { columns, decodes, points, first_index, .. }: &HostSegment<'_>) -> Result<()> {
        let Layout { dtypes, offsets, bytes, .. } = self.layout;
        let memory = self.kept.take().map_or_else(|| self.context.allocate("a segment", *bytes), Ok)?;
        for (column, &at) in columns.iter().zip(offsets) {
            memory.write(at, column)?;
        }
        let offsets = offsets.clone();
        let decodes = decodes.to_vec();
        (self.fold)(&Segment { memory: &memory, dtypes, offsets, in_place: Vec::new(), decodes, points, first_index })?;
        self.context.finish()?;
        self.kept = self.allocates_once.then_some(memory);
        Ok(())
    }
}

/// How many times a second the device does what `queue` gives it.
fn rate_on(context: &Context, mut queue: impl FnMut() -> Result<()>) -> Result<f64> {
    let mut time = |times: usize| {
        let started = Instant::now();
        (0..times).try_for_each(|_| queue()).and(context.finish()).map(|()| started.elapsed().as_secs_f64())
    };
    time(1)?;
    let times = ((SECONDS / time(1)?) as usize).clamp(1, 2000);
    Ok(times as f64 / time(times)?)
}
