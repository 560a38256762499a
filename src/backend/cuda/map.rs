//! Maps each point to a number on the GPU, with the upload, the kernel and the download overlapped.

use super::{Gpu, Shape};
use crate::pipeline::{self, Device, Order};
use crate::plan::{MapPlan, Mapping, ScanContext};
use crate::program::kernel::{Addresses, Binning, CompileTarget, ENTRY, Launch};
use crate::util::error::Result;

impl Gpu {
    pub(crate) fn map(&mut self, mapping: &Mapping<'_>, plan: &MapPlan, scan: &ScanContext<'_>) -> Result<()> {
        let Mapping { program, term, results } = mapping;
        let context = self.context.clone();
        let transfer = &plan.transfer;
        let name = program.user.as_ref().map_or("for the map", |user| &user.kernel.name);
        let (module, tables) =
            self.compile_during(name, &program.map_code(CompileTarget::Cuda, term, results.dtype), &[ENTRY], |gpu| {
                gpu.rings(transfer.ring, Some(plan.returning))?;
                let upload = |values: &std::sync::Arc<[f64]>| {
                    let memory = context.allocate("a table", size_of_val(&values[..]))?;
                    memory.write(0, bytemuck::cast_slice(values)).map(|()| memory)
                };
                program.user.iter().flat_map(|user| &user.tables).map(upload).collect::<Result<Vec<_>>>()
            })?;
        let addresses = Addresses {
            planes: vec![0],
            tables: tables.iter().map(|table| table.address(0, 0)).collect(),
            ..Addresses::default()
        };
        let mut launch = Launch::new(program, Binning::Device, &[], false, &addresses);
        let parts = scan.cloud.parts(&program.request(transfer.slot.capacity))?;
        let (ring, returning) = self.rings(transfer.ring, Some(plan.returning))?;
        let returning = returning.expect("it was asked for");

        pipeline::drain(&context, returning, results.points * results.dtype.size(), |drain| {
            let streamed = pipeline::stream(&context, ring, transfer, parts, Order::Input, None, |segment| {
                launch.aim(segment.points, segment.first_index, 0, segment.columns(&transfer.segment));
                // SAFETY: each point is in one segment, and a segment of the results themselves has been copied by now.
                let target = unsafe { results.claim(segment.first_index, segment.points)? };
                let bytes = target.len();
                drain.produce(target, |memory, at| {
                    launch.set_output(memory.address(at, bytes));
                    // SAFETY: the words are a `gf::Launch` for this program, over ranges that were just checked.
                    unsafe { module.launch_with(0, Shape::striding(segment.points, &context), launch.in_phase(0)) }
                })?;
                (scan.advance)(segment.points as u64)
            });
            streamed.map(drop)
        })
    }
}
