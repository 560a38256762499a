//! Times each stage of the GPU path alone, and the simple loops that the pipeline replaces.

use std::time::Instant;

use super::{Context, Folding, Gpu};
use crate::backend::binning::Reader;
use crate::pipeline::{self, Device, Order, Segment};
use crate::plan::{GpuPlan, PassSpec};
use crate::source::points::{Layout, Parts};
use crate::util::error::{Error, ErrorKind, Result};

/// Each figure is from about this long.
const SECONDS: f64 = 0.02;

impl Gpu {
    /// Bytes a second from pinned memory, in copies of this size.
    pub(crate) fn link_rate(&self, bytes: usize) -> Result<f64> {
        let context = &self.context;
        let pinned = context.pin("a measurement", bytes)?;
        let memory = context.allocate("a measurement", bytes)?;
        // SAFETY: `rate_on` leaves the device idle, and `memory` waits for it if that fails.
        rate_on(context, || unsafe { context.upload(&pinned, &memory, 0) }).map(|copies| copies * bytes as f64)
    }

    /// Points a second through the kernel alone, on the first segment of `parts`, again and again.
    pub(crate) fn kernel_rate(&mut self, spec: &PassSpec, plan: &GpuPlan, parts: Parts<'_>) -> Result<f64> {
        let mut folding = Folding::new(self, spec, plan)?;
        let context = self.context.clone();
        let mut rate = f64::INFINITY;
        let streamed = pipeline::stream(
            &context,
            self.ring(plan.transfer.ring)?,
            &plan.transfer,
            parts,
            Order::Input,
            None,
            |segment| {
                rate = rate_on(&context, || folding.fold(spec, segment, 0))? * segment.points as f64;
                Err(Error::cancelled())
            },
        );
        streamed
            .map(drop)
            .or_else(|error| if error.kind() == ErrorKind::Cancelled { Ok(()) } else { Err(error) })
            .map(|()| rate)
    }

    /// One thread copies each segment from ordinary memory, launches, and waits. The device must do the placing.
    pub(crate) fn fold_in_turn(
        &mut self,
        folding: &mut Folding,
        spec: &PassSpec,
        layout: &Layout,
        parts: Parts<'_>,
        allocate_once: bool,
    ) -> Result<()> {
        let mut reader = Reader::new(layout)?;
        let mut kept = None;
        let mut first = 0;
        for part in parts {
            let mut part = part?;
            let mut more = true;
            while more {
                let (points, still) = reader.visit_whole(part.as_mut(), true, &mut |columns, decodes, points| {
                    let memory = kept.take().map_or_else(|| self.context.allocate("a segment", layout.bytes), Ok)?;
                    columns.iter().zip(&layout.offsets).try_for_each(|(column, &at)| memory.write(at, column))?;
                    folding.fold(
                        spec,
                        &Segment {
                            memory: &memory,
                            offsets: layout.offsets.clone(),
                            decodes: decodes.to_vec(),
                            points,
                            first_index: first,
                            stage: 0,
                        },
                        0,
                    )?;
                    self.context.finish()?;
                    kept = allocate_once.then_some(memory);
                    Ok(())
                })?;
                first += points as u64;
                more = still;
            }
        }
        folding.counters.read += first;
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
