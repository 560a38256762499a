//! Folds points into cells of a user's own Rust type. That code runs only on the CPU, with a grid for each thread.

use std::sync::Arc;

use super::bounds::find_bounds;
use super::devices::note_on_copies;
use super::polygons::expect_polygons_to_overlap;
use super::{Attempts, Devices, Fetch, JobSpec, Scan, run_pass};
use crate::backend::PassSpec;
use crate::backend::binning::{Binner, BlockEvaluator, Deriver, HostSegment};
use crate::backend::cpu::{HostReader, HostSink, Worker};
use crate::geometry::{Geometry, NO_CELL};
use crate::grid::Report;
use crate::plan::{Allocation, CpuPlan, Extent, Place};
use crate::program::expr::Term;
use crate::program::kernel::{Field, PassCounters, Program};
use crate::source::points::Dtype;
use crate::util::error::{Error, ErrorKind, Result};
use crate::util::human;

/// The most columns that a cell's point can have.
pub(crate) const MOST_FIELDS: usize = 6;

/// A user's type, as the engine sees it.
pub(crate) trait Cell: Default + Send {
    const COLUMNS: &[&str];
    /// The type in which each column is wanted: its stored type, or `f64`.
    const DTYPES: &[Dtype];

    fn fold(&mut self, columns: &[&[u8]], row: usize, index: u64);

    fn merge(&mut self, other: Self);
}

/// Returns the cells, with `x` fastest.
pub(crate) fn reduce<C: Cell>(
    devices: &mut Devices,
    job: &JobSpec,
    mut scan: Scan<'_>,
) -> Result<(Vec<C>, Geometry, Report)> {
    let mut program = job.filtering_program(scan.source.schema(), &scan.stats())?;
    let inputs = bind_columns::<C>(&mut program)?;
    let bounded = job.cells.bounded(&program.axis_columns());
    match &bounded {
        Some(geometry) => scan.prune(&program, geometry, true),
        None if scan.stats().once => scan.spool(&program)?,
        None => job.prune_without_bounds(&mut scan, &program, true),
    }
    scan.first_index = job.first_index;
    scan.skipping_bad_files(|| {
        Fetch::new(&scan, Attempts::Several).for_grid(&program, bounded.as_ref()).run(devices, &mut program)?;
        let geometry = bounded.clone().map_or_else(|| find_bounds(devices, job, &scan, &program, false), Ok)?;
        let (cells, report) = fold_cells(devices, &scan, &program, &inputs, &geometry)?;
        expect_polygons_to_overlap(devices, &scan, &program, report.points.used)?;
        Ok((cells, geometry, report))
    })
}

fn bind_columns<C: Cell>(program: &mut Program) -> Result<Vec<usize>> {
    if C::DTYPES.len() != C::COLUMNS.len() {
        let named = C::COLUMNS.len();
        return Err(Error::usage(format!("the reducer names {named} columns, but its point has {}", C::DTYPES.len())));
    }
    let inputs = C::COLUMNS.iter().map(|name| program.input(name)).collect::<Result<Vec<_>>>()?;
    for (column, &dtype) in inputs.iter().map(|&input| program.column(input)).zip(C::DTYPES) {
        if dtype != Dtype::F64 && (column.is_scaled() || column.dtype() != dtype) {
            return Err(
                Error::usage(format!("the reducer takes {dtype}, but the column is {column}")).help("take it as f64")
            );
        }
    }
    Ok(inputs)
}

fn fold_cells<C: Cell>(
    devices: &Devices,
    scan: &Scan<'_>,
    program: &Program,
    inputs: &[usize],
    geometry: &Geometry,
) -> Result<(Vec<C>, Report)> {
    let mut cpu = devices.cpu();
    let grid_bytes = geometry.cells() * size_of::<C>().max(1) as f64;
    let affordable_grids = (cpu.budget.host.bytes() as f64 * 0.9 / grid_bytes) as usize;
    if affordable_grids == 0 || geometry.cells() >= NO_CELL.into() {
        let bytes = human::bytes(grid_bytes as u128);
        return Err(Error::new(ErrorKind::Memory, format!("a grid of {bytes} is too large for memory"))
            .help("use a larger cell or smaller bounds"));
    }
    cpu.budget.tuning.threads = cpu.budget.tuning.threads.min(affordable_grids);

    let axes = geometry.axes().iter().enumerate().map(|(at, axis)| program.axis_range(at, axis));
    let extent = Extent { axes: axes.collect(), ..Extent::default() };
    let spec = PassSpec::new(program, geometry, extent, false)?;
    let stats = scan.stats();
    let plan = CpuPlan::fit(spec.workload(&stats), &cpu.budget)?;
    let reader = HostReader::new(program.request(plan.part_points), &plan.layout, plan.threads, true)?;
    let workers = (0..plan.threads).map(|_| Reducing::<C>::new(&spec, inputs, plan.cells)).collect();
    let mut sink = HostSink { reader, workers };
    let counters = run_pass(scan, &mut sink)?;

    let mut grids = sink.workers.into_iter().map(|worker| worker.cells);
    let mut cells = grids.next().unwrap_or_default();
    for other in grids {
        cells.iter_mut().zip(other).for_each(|(cell, other)| cell.merge(other));
    }
    let mut described = plan.describe(spec.workload(&stats));
    described.notes.extend(note_on_copies(program, &stats));
    described.buffers.push(Allocation::new("cells", Place::Host, plan.threads, grid_bytes as usize));
    let report = Report { grid: geometry.into(), ..scan.full_report(program, counters, &cpu, &described) };
    Ok((cells, report))
}

/// One thread's grid.
struct Reducing<'a, C> {
    spec: &'a PassSpec,
    /// The input for each of the cell's columns, and room for its values as `f64`.
    fields: Vec<(usize, BlockEvaluator)>,
    deriver: Deriver,
    binner: Binner,
    cells: Vec<C>,
}

impl<'a, C: Cell> Reducing<'a, C> {
    fn new(spec: &'a Arc<PassSpec>, inputs: &[usize], cells: usize) -> Self {
        Self {
            spec,
            fields: inputs.iter().map(|&input| (input, BlockEvaluator::new())).collect(),
            deriver: Deriver::new(&spec.program),
            binner: Binner::new(spec),
            cells: (0..cells).map(|_| C::default()).collect(),
        }
    }
}

impl<C: Cell> Worker for Reducing<'_, C> {
    fn visit(&mut self, segment: &HostSegment<'_>) -> Result<()> {
        let Self { spec, fields, deriver, binner, cells } = self;
        deriver.for_each_block(spec, segment, |rows| {
            binner.bin(spec, rows);
            let mut columns: [&[u8]; MOST_FIELDS] = Default::default();
            for ((column, (input, evaluator)), &dtype) in columns.iter_mut().zip(fields.iter_mut()).zip(C::DTYPES) {
                *column = match dtype {
                    Dtype::F64 => bytemuck::cast_slice(evaluator.run(&Term::Leaf(Field::Value(*input)), rows)),
                    _ => rows.stored(*input),
                };
            }
            for (row, &cell) in binner.own_cells.cells.0[..rows.len()].iter().enumerate() {
                if cell != NO_CELL {
                    cells[cell as usize].fold(&columns, row, rows.first_index() + row as u64);
                }
            }
            Ok(())
        })
    }

    fn take_counters(&mut self) -> PassCounters {
        self.binner.take_counters(&mut self.deriver)
    }
}
