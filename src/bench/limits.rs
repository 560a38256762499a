//! How fast each stage could go alone, and how fast the simple ways are.

use std::time::Instant;

use super::clouds::Replay;
use super::report::{Baseline, BenchLimits, Machine};
use super::{GUESSED_SEGMENT, expect_same};
use crate::api::{Choices, Job, PassPlan, Session};
use crate::backend::binning::HostBinner;
use crate::backend::cuda;
use crate::grid::{Grid, Report};
use crate::plan::Plan;
use crate::program::kernel::Binning;
use crate::source::points::{Batch, Layout, PartQueue, Parts, Points};
use crate::util::error::Result;
use crate::util::host::{self, HostBuffer};

/// The plan of the session's present settings, its number of staging buffers, and each stage's rate under it.
pub(super) fn measure(
    session: &mut Session,
    job: &Job,
    cloud: &dyn Points,
) -> Result<(Plan, Option<usize>, BenchLimits)> {
    let (spec, fitted, plan) = session.first_pass(job, cloud)?;
    let (buffers, limits) = match fitted {
        PassPlan::Cpu(fitted) => {
            let request = spec.program.request(fitted.part_points);
            let points = cloud.stats().size.about().unwrap_or(0);
            let read = read_rate(cloud.parts(&request)?, &fitted.layout, fitted.threads)?;
            let resident = session.run(job, &Replay::new(cloud, &request, &fitted.layout.dtypes, points)?)?;
            (
                None,
                BenchLimits {
                    read,
                    copy: None,
                    kernel: resident.report().points.read as f64 / resident.report().seconds,
                },
            )
        }
        PassPlan::Gpu(fitted) => {
            let transfer = &fitted.transfer;
            let host_binner = HostBinner::new(&spec, fitted.binning, &fitted.unplaced);
            let parts = || {
                let parts = cloud.parts(&spec.program.request(transfer.slot.capacity));
                parts.map(|parts| if fitted.binning == Binning::Device { parts } else { host_binner.narrow(parts, 0) })
            };
            let gpu = session.gpu()?;
            let piece = transfer.slot.capacity.min(transfer.segment.capacity);
            let bytes = transfer.slot.dtypes.iter().map(|dtype| dtype.size()).sum::<usize>();
            let copy = Some(gpu.link_rate(piece * bytes)? / bytes as f64);
            let limits = BenchLimits {
                read: read_rate(parts()?, &transfer.slot, transfer.ring.fillers)?,
                copy,
                kernel: gpu.kernel_rate(&spec, &fitted, parts()?)?,
            };
            (Some(transfer.ring.stages), limits)
        }
    };
    Ok((plan, buffers, limits))
}

/// Points a second into buffers that nothing reads.
fn read_rate(parts: Parts<'_>, layout: &Layout, threads: usize) -> Result<f64> {
    let buffers = (0..threads).map(|_| HostBuffer::zeroed(layout.bytes).map(touched)).collect::<Result<Vec<_>>>()?;
    let queue = PartQueue::new(parts);
    let started = Instant::now();
    let counts = host::in_threads(buffers, |mut bytes| -> Result<usize> {
        let mut batch = Batch { bytes: &mut bytes, layout, scratch: &mut Vec::new() };
        let mut points = 0;
        while let Some((_, mut part, ())) = queue.claim(|_| Ok(())) {
            while part.read(&mut batch).inspect(|filled| points += filled.points)?.more {}
        }
        Ok(points)
    })?;
    let seconds = started.elapsed().as_secs_f64();
    queue.outcome()?;
    Ok(counts.into_iter().sum::<Result<usize>>()? as f64 / seconds)
}

fn touched(mut pages: HostBuffer) -> HostBuffer {
    pages.fill(1);
    pages
}

pub(super) fn machine(session: &mut Session, report: &Report) -> Result<Machine> {
    const EACH: usize = 32 << 20;
    let threads = session.settings.threads();
    let mut buffers =
        (0..threads.min(64)).map(|_| HostBuffer::zeroed(2 * EACH).map(touched)).collect::<Result<Vec<_>>>()?;
    let started = Instant::now();
    let copied = host::in_threads(buffers.iter_mut().collect(), |buffer| {
        (0..4).map(|_| buffer.copy_within(..EACH, EACH)).count() * EACH
    })?;
    let host_copy = copied.iter().sum::<usize>() as f64 / started.elapsed().as_secs_f64();
    let gpu = (report.device != "cpu").then(|| session.gpu()).transpose()?;
    let link = gpu.as_ref().map(|gpu| gpu.link_rate(EACH)).transpose()?;
    Ok(Machine {
        device: report.device.clone(),
        model: gpu.map_or("cpu", |gpu| gpu.describe()).into(),
        threads,
        host_copy,
        link,
    })
}

pub(super) fn baselines(
    session: &mut Session,
    job: &Job,
    cloud: &dyn Points,
    expected: &Grid,
) -> Result<Vec<Baseline>> {
    let mut simple = session.twin().narrow(false);
    simple.settings.chosen = Choices { segment: Some(GUESSED_SEGMENT), buffers: Some(1), threads: Some(1) };
    let rate = |started: Instant| expected.report().points.read as f64 / started.elapsed().as_secs_f64();
    let (spec, fitted, plan) = simple.first_pass(job, cloud)?;
    let fitted = match fitted {
        PassPlan::Gpu(fitted) if fitted.binning == Binning::Device && plan.passes == 1 => fitted,
        _ => {
            let started = Instant::now();
            let grid = simple.run(job, cloud)?;
            return expect_same(expected, &grid).map(|()| vec![Baseline { name: "one thread", rate: rate(started) }]);
        }
    };
    let in_turn = |(name, allocate_once)| {
        let gpu = simple.gpu()?;
        let layout = &fitted.transfer.segment;
        let mut folding = cuda::Folding::new(gpu, &spec, &fitted)?;
        let started = Instant::now();
        let parts = cloud.parts(&spec.program.request(layout.capacity))?;
        gpu.fold_in_turn(&mut folding, &spec, layout, parts, allocate_once)?;
        let folded = folding.snapshot(gpu, &spec, 1)?;
        let rate = rate(started);
        expect_same(expected, &expected.with_planes(spec.dense(), folded.planes, folded.counters.into())?)
            .map(|()| Baseline { name, rate })
    };
    [("allocate for each segment", false), ("allocate once; copy, launch and wait in turn", true)]
        .into_iter()
        .map(in_turn)
        .collect()
}
