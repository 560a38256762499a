//! Passes that fold nothing: one finds the points' bounds, and one finds the files that cannot be read.

use super::{Choice, Devices, JobSpec, Scan, run_pass};
use crate::backend::{Backend, FoldSink, PassSpec};
use crate::geometry::Geometry;
use crate::program::kernel::{PassCounters, Program};
use crate::source::points::SourceStats;
use crate::util::error::Result;

/// The grid that holds every point. `may_use_gpu` allows the pass to run on one.
pub(super) fn find_bounds(
    devices: &mut Devices,
    job: &JobSpec,
    scan: &Scan<'_>,
    program: &Program,
    may_use_gpu: bool,
) -> Result<Geometry> {
    job.holding(scan, program, &read_only(devices, scan, program.axes_only()?, may_use_gpu)?)
}

/// Where bad files may be skipped, reads the program's columns once and leaves out the files that fail.
///
/// This is for a sink that cannot take points back. Any other just starts again when a file has failed.
pub(crate) fn find_bad_files(devices: &mut Devices, scan: &Scan<'_>, program: &Program) -> Result<()> {
    if scan.source.skips_bad_files() {
        scan.skipping_bad_files(|| read_only(devices, scan, program.reading_only(), true))?;
    }
    Ok(())
}

fn read_only(devices: &mut Devices, scan: &Scan<'_>, program: Program, may_use_gpu: bool) -> Result<PassCounters> {
    let stats = scan.stats_for(&program);
    let spec = PassSpec::without_cells(program);
    let backend = match may_use_gpu {
        true if devices.follow_device_arrays(&spec.program, &stats)? => Some(devices.plan_pass(&spec, &stats)?.backend),
        true => gpu_that_decodes(devices, &spec, &stats),
        false => None,
    };
    let mut sink: Box<dyn FoldSink> = match backend {
        Some(backend) => backend.fold_sink(spec, &stats)?,
        None => {
            // A segment that was chosen for a GPU is no size for the CPU.
            let mut cpu = devices.cpu();
            cpu.budget.tuning.segment = None;
            cpu.fold_sink(spec, &stats)?
        }
    };
    run_pass(scan, &mut *sink)
}

/// The CPU keeps up with any source on the host, so a GPU helps only if it decodes.
fn gpu_that_decodes(devices: &mut Devices, spec: &PassSpec, stats: &SourceStats) -> Option<Box<dyn Backend>> {
    if stats.device_decoder.is_none() || devices.choice == Choice::Cpu {
        return None;
    }
    let chosen = devices.plan_pass(spec, stats).ok()?;
    chosen.plan.decode_batch_points.map(|_| chosen.backend)
}
