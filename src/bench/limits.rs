//! How fast each stage could go alone, and how fast the simple ways are.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use super::clouds::Replay;
use super::report::{Baseline, BenchLimits, Machine};
use super::trial::{FirstPass, Trial};
use super::{GUESSED_SEGMENT, expect_same};
use crate::backend::ScanContext;
use crate::backend::cuda::Fillers;
use crate::engine::{Choices, Devices, GridRun, Scan};
use crate::grid::{Grid, Report};
use crate::pipeline::{ColumnFiller, Filler};
use crate::plan::{CpuPlan, Decoder, GpuPlan, PassPlan};
use crate::program::kernel::Binning;
use crate::source::points::{Batch, Layout, PartQueue, Parts, SourceStats};
use crate::util::error::Result;
use crate::util::host::{self, HostBuffer};
use crate::util::timeline::Timeline;

/// The plan at one setting, and each stage's rate under it.
pub(super) struct Measured {
    pub plan: PassPlan,
    /// The staging buffers, on a GPU.
    pub buffers: Option<usize>,
    pub limits: BenchLimits,
}

pub(super) fn measure(devices: &mut Devices, trial: &Trial<'_>) -> Result<Measured> {
    let first = trial.first_pass(devices)?;
    match first.planned.backend.budget().gpu {
        Some(_) => measure_gpu(devices, trial, first),
        None => measure_cpu(devices, trial, first),
    }
}

fn measure_cpu(devices: &mut Devices, trial: &Trial<'_>, first: FirstPass) -> Result<Measured> {
    let FirstPass { spec, stats, planned } = first;
    let plan = CpuPlan::fit(spec.workload(&stats), planned.backend.budget())?;
    let request = spec.program.request(plan.part_points);
    let mut fillers = Vec::from_iter((0..plan.threads).map(|_| ColumnFiller));
    let fillers = fillers.iter_mut().map(|filler| filler as &mut dyn Filler).collect();
    let read = read_rate(trial.scan().parts(&request)?, &plan.layout, plan.layout.bytes, fillers)?;

    let in_memory = Replay::new(trial.cloud, &request, &plan.layout.dtypes, trial.points)?;
    let grid = GridRun::fold(devices, &trial.job, Scan::new(&in_memory, &trial.job.monitor))?;
    let kernel = grid.report().points.read as f64 / grid.report().seconds;
    Ok(Measured { plan: planned.pass, buffers: None, limits: BenchLimits { read, copy: None, kernel } })
}

fn measure_gpu(devices: &mut Devices, trial: &Trial<'_>, first: FirstPass) -> Result<Measured> {
    let FirstPass { spec, stats, planned } = first;
    let cuda = devices.cuda()?;
    let upload = GpuPlan::for_fold(spec.workload(&stats), &cuda.budget)?.upload;
    let transfer = &upload.transfer;
    let scan = trial.scan();
    let parts = || scan.parts(&spec.program.request(transfer.slot.capacity));
    let decoder = stats.device_decoder.as_deref().filter(|_| upload.decoding.is_some());
    let mut fillers = Fillers::new(&spec, &upload, decoder)?;
    let read = read_rate(parts()?, &transfer.slot, transfer.ring.slot_bytes, fillers.each())?;

    let (copy, kernel) = match decoder.map(|decoder| decoder.estimate) {
        Some(estimate) => {
            let chunk_bytes = estimate.bytes.div_ceil(estimate.chunks) as usize;
            let copy = cuda.link_rate(chunk_bytes)? * estimate.points as f64 / estimate.bytes as f64;
            (copy, decoding_and_folding_rate(devices, trial)?)
        }
        None => {
            let point_bytes: usize = transfer.slot.dtypes.iter().map(|dtype| dtype.size()).sum();
            let each_copy = transfer.slot.capacity.min(transfer.segment.capacity) * point_bytes;
            let copy = cuda.link_rate(each_copy)? / point_bytes as f64;
            (copy, cuda.kernel_rate(&spec, parts()?, &unwatched(&stats))?)
        }
    };
    let limits = BenchLimits { read, copy: Some(copy), kernel };
    Ok(Measured { plan: planned.pass, buffers: Some(transfer.ring.stages), limits })
}

/// Points a second through the GPU's kernels, going by the time that they take on the timeline of a whole run.
fn decoding_and_folding_rate(devices: &mut Devices, trial: &Trial<'_>) -> Result<f64> {
    let timeline = Timeline::new();
    let mut timed = Trial { job: trial.job.clone(), ..*trial };
    timed.job.monitor.timeline = Some(timeline.clone());
    timed.run(devices)?;
    Ok(trial.points as f64 / timeline.seconds_in("kernel"))
}

fn unwatched(stats: &SourceStats) -> ScanContext<'_> {
    ScanContext {
        stats,
        arrays: None,
        first_index: 0,
        has_gaps: false,
        advance: &|_| Ok(()),
        cancel: None,
        timeline: None,
    }
}

/// Points a second that these fillers put in buffers that nothing reads.
fn read_rate(parts: Parts<'_>, layout: &Layout, slot_bytes: usize, fillers: Vec<&mut dyn Filler>) -> Result<f64> {
    let with_slot = |filler| Ok((filler, touched(slot_bytes)?, Vec::new()));
    let threads = fillers.into_iter().map(with_slot).collect::<Result<Vec<_>>>()?;
    let queue = PartQueue::new(parts, None);
    let points = AtomicU64::new(0);
    let started = Instant::now();
    host::in_threads(threads, |mut own| {
        queue.serve(
            &mut own,
            |_| Some(()),
            |(filler, bytes, scratch), (), mut part| {
                let mut done = 0;
                loop {
                    let filled = filler.fill(&mut part, done, &mut Batch { bytes, layout, scratch })?.filled;
                    done += filled.points as u64;
                    if !filled.more {
                        points.fetch_add(done, Relaxed);
                        return Ok(());
                    }
                }
            },
        )
    })?;
    let seconds = started.elapsed().as_secs_f64();
    queue.outcome()?;
    Ok(points.into_inner() as f64 / seconds)
}

/// A buffer whose pages have been faulted in, so that a timed copy does not do that.
fn touched(bytes: usize) -> Result<HostBuffer> {
    let mut buffer = HostBuffer::zeroed(bytes)?;
    buffer.fill(1);
    Ok(buffer)
}

pub(super) fn machine(devices: &mut Devices, report: &Report) -> Result<Machine> {
    const COPY_BYTES: usize = 32 << 20;
    const COPIES: usize = 4;
    let threads = devices.settings.threads();
    let mut buffers = (0..threads.min(64)).map(|_| touched(2 * COPY_BYTES)).collect::<Result<Vec<_>>>()?;
    let started = Instant::now();
    host::in_threads(buffers.iter_mut().collect(), |buffer| {
        (0..COPIES).for_each(|_| buffer.copy_within(..COPY_BYTES, COPY_BYTES));
    })?;
    let host_copy = (buffers.len() * COPIES * COPY_BYTES) as f64 / started.elapsed().as_secs_f64();
    let mut machine = Machine { device: report.device.clone(), model: "cpu".into(), threads, host_copy, link: None };
    if report.device != "cpu" {
        let cuda = devices.cuda()?;
        machine.model = cuda.gpu.model().into();
        machine.link = Some(cuda.link_rate(COPY_BYTES)?);
    }
    Ok(machine)
}

/// The rates of what a user might write instead: one thread, one buffer, and decoding on the host.
pub(super) fn baselines(devices: &mut Devices, trial: &Trial<'_>, expected: &Grid) -> Result<Vec<Baseline>> {
    let decodes_on_gpu = devices.settings.decoder == Decoder::Gpu;
    devices.settings.chosen = Choices { segment: Some(GUESSED_SEGMENT), buffers: Some(1), threads: Some(1) };
    devices.settings.narrow = Some(false);
    devices.settings.decoder = Decoder::Cpu;
    // One thread would take minutes to decode as many points as a GPU is timed on.
    let shorter = Trial { job: trial.job.clone(), points: trial.points.min(2 * GUESSED_SEGMENT as u64), ..*trial };
    let of_shorter = if decodes_on_gpu { Some(shorter.run(devices)?) } else { None };
    let (trial, expected) = of_shorter.as_ref().map_or((trial, expected), |grid| (&shorter, grid));

    let FirstPass { spec, stats, planned } = trial.first_pass(devices)?;
    let mut upload = None;
    if planned.backend.budget().gpu.is_some() && planned.storage.passes() == 1 {
        upload = Some(GpuPlan::for_fold(spec.workload(&stats), planned.backend.budget())?.upload);
    }
    let Some(upload) = upload.filter(|upload| upload.binning == Binning::Device) else {
        let started = Instant::now();
        let grid = trial.run(devices)?;
        let rate = trial.points as f64 / started.elapsed().as_secs_f64();
        return expect_same(expected, &grid).map(|()| vec![Baseline { name: "one thread", rate }]);
    };
    let cuda = devices.cuda()?;
    let layout = &upload.transfer.segment;
    let scan = trial.scan();
    let simple_loop = |(name, allocates_once)| {
        let parts = scan.parts(&spec.program.request(layout.capacity))?;
        let (planes, counters, seconds) =
            cuda.fold_in_turn(&spec, layout, parts, &unwatched(&stats), allocates_once)?;
        expect_same(expected, &expected.with_planes(planes, counters.into())?)?;
        Ok(Baseline { name, rate: trial.points as f64 / seconds })
    };
    let loops = [("allocate for each segment", false), ("allocate once; copy, launch and wait in turn", true)];
    loops.into_iter().map(simple_loop).collect()
}
