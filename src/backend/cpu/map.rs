//! Maps each point to a number, on the CPU.

use std::ptr::null_mut;

use super::Compiled;
use super::user::{address, table_addresses};
use crate::backend::binning::{BlockEvaluator, Reader, Rows, read_in_threads};
use crate::plan::{CpuPlan, Mapping, ScanContext};
use crate::program::kernel::{Addresses, Binning, Launch};
use crate::source::points::with_type;
use crate::util::error::Result;

/// `kernel` is the user's, if the mapping has one.
pub(crate) fn map(
    mapping: &Mapping<'_>,
    plan: &CpuPlan,
    kernel: Option<&Compiled>,
    scan: &ScanContext<'_>,
) -> Result<()> {
    let Mapping { program, term, results } = mapping;
    let addresses = Addresses { planes: vec![0], tables: table_addresses(program), ..Addresses::default() };
    let mut readers = (0..plan.threads).map(|_| Reader::new(&plan.layout)).collect::<Result<Vec<_>>>()?;
    let worker =
        |reader| (reader, (BlockEvaluator::new(), Launch::new(program, Binning::Device, &[], false, &addresses)));
    let map_block = |(evaluator, launch): &mut (BlockEvaluator, Launch), rows: Rows<'_>| {
        // SAFETY: each point is in one block, and a block of the results themselves has been copied by now.
        let out = unsafe { results.claim(rows.first_index(), rows.len())? };
        let Some(kernel) = kernel else {
            let values = evaluator.run(term, &rows);
            with_type!(results.dtype, T => bytemuck::cast_slice_mut(out).iter_mut().zip(values).for_each(|(out, &value): (&mut T, _)| *out = value as T));
            return Ok(());
        };
        launch.aim(
            rows.len(),
            rows.first_index(),
            0,
            (0..rows.dtypes.len()).map(|input| (address(rows.stored(input)), rows.decodes[input])),
        );
        launch.set_output(out.as_mut_ptr().expose_provenance() as u64);
        // SAFETY: the launch describes this block and its results, for the program that the kernel was compiled from.
        unsafe { (kernel.entry)(launch.in_phase(0).as_ptr(), None, null_mut()) };
        Ok(())
    };
    let parts = scan.cloud.parts(&program.request(plan.part_points))?;
    read_in_threads(parts, scan, true, readers.iter_mut().map(worker).collect(), map_block).map(drop)
}
