//! Maps each point to a row of numbers, on the CPU.

use std::sync::Arc;

use super::user::{HostLaunch, addresses_of, give_way};
use super::{Compiled, HostReader, Worker};
use crate::backend::binning::{BlockEvaluator, Deriver, HostSegment};
use crate::backend::{MapSink, PassSpec, ScanContext, Sink};
use crate::plan::CpuPlan;
use crate::program::kernel::{OutputValue, PassCounters};
use crate::source::points::{Element, Parts, Request, Results, with_type};
use crate::util::error::Result;

pub(super) struct Map {
    spec: Arc<PassSpec>,
    plan: CpuPlan,
    /// The user's, if the program has one.
    kernel: Option<Arc<Compiled>>,
    reader: HostReader,
}

impl Map {
    pub(super) fn new(spec: Arc<PassSpec>, plan: CpuPlan, kernel: Option<Arc<Compiled>>) -> Result<Self> {
        let reader = HostReader::for_program(&spec.program, &plan, true)?;
        Ok(Self { spec, plan, kernel, reader })
    }
}

impl MapSink for Map {
    fn writing<'a>(&'a mut self, results: &'a Results<'a>) -> Box<dyn Sink + 'a> {
        Box::new(Writing { map: self, results })
    }

    fn rebind(&mut self, spec: Arc<PassSpec>) -> Result<()> {
        self.spec = spec;
        Ok(())
    }

    fn host_bytes(&self) -> usize {
        self.plan.threads * self.plan.layout.bytes
    }
}

struct Writing<'a> {
    map: &'a mut Map,
    results: &'a Results<'a>,
}

impl Sink for Writing<'_> {
    fn request(&self) -> Request {
        self.map.reader.request.clone()
    }

    fn consume(&mut self, parts: Parts<'_>, scan: &ScanContext<'_>) -> Result<PassCounters> {
        let Map { spec, plan, kernel, reader } = self.map;
        let mapper = |_| Mapper {
            spec: spec.clone(),
            deriver: Deriver::new(&spec.program),
            evaluator: BlockEvaluator::new(),
            kernel: kernel.clone(),
            launch: HostLaunch::new(spec, addresses_of(spec, None)),
            results: self.results,
        };
        reader.read(parts, scan, &mut (0..plan.threads).map(mapper).collect())
    }
}

struct Mapper<'a> {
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
            for (at, output) in spec.program.outputs.iter().enumerate() {
                if let OutputValue::Term(term) = &output.value {
                    let values = evaluator.run(term, rows).iter();
                    with_type!(results.dtype, T => write_column(values.map(|&value| value as T), out, at, results.width));
                }
            }
            if let Some(kernel) = kernel {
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

/// Writes one column of some rows of `width` numbers.
fn write_column<T: Element>(values: impl Iterator<Item = T>, rows: &mut [u8], column: usize, width: usize) {
    let rows = bytemuck::cast_slice_mut::<u8, T>(rows);
    match width {
        // This loop vectorises.
        1 => rows.iter_mut().zip(values).for_each(|(out, value)| *out = value),
        _ => rows.chunks_exact_mut(width).zip(values).for_each(|(row, value)| row[column] = value),
    }
}
