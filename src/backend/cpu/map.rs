//! Maps each point to a number, on the CPU.

use std::ptr::null_mut;
use std::sync::Arc;

use super::user::table_addresses;
use super::{Compiled, HostReader, HostSink, Worker};
use crate::backend::PassSpec;
use crate::backend::binning::{BlockEvaluator, Deriver, HostSegment};
use crate::plan::CpuPlan;
use crate::program::kernel::{Addresses, Binning, Launch, OutputValue, PassCounters};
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
    let addresses = Addresses { tables: table_addresses(program), ..Addresses::default() };
    let mapper = |_| Mapper {
        spec: spec.clone(),
        deriver: Deriver::new(program),
        evaluator: BlockEvaluator::new(),
        kernel: kernel.clone(),
        launch: Launch::new(program, Binning::Host, &[], false, &addresses),
        sent: program.sent(Binning::Host),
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
    launch: Launch,
    /// The inputs that the kernel is given.
    sent: Vec<usize>,
    results: &'a Results<'a>,
}

impl Worker for Mapper<'_> {
    const SPAN: &'static str = "read and map";

    fn visit(&mut self, segment: &HostSegment<'_>) -> Result<()> {
        let Self { spec, deriver, evaluator, kernel, launch, sent, results } = self;
        deriver.for_each_block(spec, segment, |rows| {
            // SAFETY: each point is in one block, and a block of the results themselves has been copied by now.
            let out = unsafe { results.claim(rows.first_index(), rows.len())? };
            if let OutputValue::Term(term) = &spec.program.outputs[0].value {
                let values = evaluator.run(term, rows);
                with_type!(results.dtype, T => for (out, &value) in bytemuck::cast_slice_mut::<u8, T>(out).iter_mut().zip(values) {
                    *out = value as T;
                });
            } else if let Some(kernel) = kernel {
                let inputs = sent.iter().map(|&input| rows.input_address(input));
                launch.aim(rows.len(), rows.first_index(), 0, inputs);
                launch.set_outputs(&[out.as_mut_ptr().expose_provenance() as u64]);
                // SAFETY: the launch describes this block and its results, for the program that the kernel is of.
                unsafe { (kernel.entry)(launch.in_phase(0).as_ptr(), None, null_mut()) };
            }
            Ok(())
        })
    }

    fn take_counters(&mut self) -> PassCounters {
        PassCounters { off_raster: std::mem::take(&mut self.deriver.off_raster), ..PassCounters::default() }
    }
}
