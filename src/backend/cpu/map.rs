//! Maps each point to a number, on the CPU.

use std::sync::Arc;

use super::user::{HostLaunch, addresses_of, give_way};
use super::{Compiled, HostReader, HostSink, Worker};
use crate::backend::PassSpec;
use crate::backend::binning::{BlockEvaluator, Deriver, HostSegment};
use crate::plan::CpuPlan;
use crate::program::kernel::{OutputValue, PassCounters};
use crate::source::points::{Results, with_type};
use crate::util::error::Result;

/// `kernel` is the user's, if the program has one.
pub(super) fn sink<'a>(
    spec: &Arc<PassSpec>,
    plan: &CpuPlan,
    kernel: Option<Arc<Compiled>>,
    results: &'a Results<'a>,
) -> Result<HostSink<Mapper<'a>>> {
    let program = &spec.program;
    let mapper = |_| Mapper {
        spec: spec.clone(),
        deriver: Deriver::new(program),
        evaluator: BlockEvaluator::new(),
        kernel: kernel.clone(),
        launch: HostLaunch::new(spec, addresses_of(spec, None)),
        results,
    };
    let reader = HostReader::new(program.request(plan.part_points), &plan.layout, plan.threads, true)?;
    Ok(HostSink { reader, workers: (0..plan.threads).map(mapper).collect() })
}

pub(super) struct Mapper<'a> {
    spec: Arc<PassSpec>,
    deriver: Deriver,
    evaluator: BlockEvaluator,
    kernel: Option<Arc<Compiled>>,
    launch: HostLaunch,
    results: &'a Results<'a>,
}

impl Worker for Mapper<'_> {
    const SPAN: &'static str = "read and map";

    fn visit(&mut self, segment: &HostSegment<'_>) -> Result<()> {
        let Self { spec, deriver, evaluator, kernel, launch, results } = self;
        deriver.for_each_block(spec, segment, |rows| {
            // SAFETY: each point is in one block, and a block of the results themselves has been copied by now.
            let out = unsafe { results.claim(rows.first_index(), rows.len())? };
            if let OutputValue::Term(term) = &spec.program.outputs[0].value {
                let values = evaluator.run(term, rows);
                with_type!(results.dtype, T => for (out, &value) in bytemuck::cast_slice_mut::<u8, T>(out).iter_mut().zip(values) {
                    *out = value as T;
                });
            } else if let Some(kernel) = kernel {
                launch.aim(rows, 0);
                launch.launch.set_outputs(&[out.as_mut_ptr().expose_provenance() as u64]);
                // SAFETY: the launch describes this block and its results, for the program that the kernel is of.
                unsafe { (kernel.entry)(launch.words(), give_way) };
            }
            Ok(())
        })
    }

    fn take_counters(&mut self) -> PassCounters {
        PassCounters { off_raster: std::mem::take(&mut self.deriver.off_raster), ..self.launch.take_counters() }
    }
}
