//! Gives each point a number, and writes the numbers to host memory.

use super::devices::Chosen;
use super::{Devices, Scan, run_pass};
use crate::backend::PassSpec;
use crate::grid::Report;
use crate::program::expr::Syntax;
use crate::program::kernel::{Derivations, Kernel, Output, OutputValue, Program};
use crate::source::points::Results;
use crate::util::error::Result;
use crate::util::human;

/// How a point's number is computed.
#[derive(Clone, Debug)]
pub(crate) enum Rule {
    Expression(Syntax),
    Kernel(Kernel),
}

pub(crate) fn map(
    devices: &mut Devices,
    rule: &Rule,
    derived: &Derivations,
    scan: &Scan<'_>,
    results: &Results<'_>,
) -> Result<Report> {
    let spec = PassSpec::without_cells(compile(rule, derived, scan, results)?);
    // The points of a file that is left out have no results, so there may then be room to spare.
    let expect_room = |points: u64| {
        let has_room_to_spare = points < results.points as u64 && !scan.skipped().bad_files.is_empty();
        match points == results.points as u64 || has_room_to_spare {
            true => Ok(()),
            false => Err(results.misfit(human::count(points))),
        }
    };
    scan.skipping_bad_files(|| {
        let stats = scan.stats_for(&spec.program);
        stats.size.exactly().map_or(Ok(()), expect_room)?;
        let Chosen { backend, plan, .. } = devices.plan_pass(&spec, &stats)?;
        let counters = run_pass(scan, &mut *backend.map_sink(spec.clone(), &stats, results).map_err(Kernel::advise)?)?;
        spec.program.expect_no_misuse(&counters)?;
        expect_room(counters.read)?;
        Ok(scan.full_report(&spec.program, counters, &*backend, &plan))
    })
}

fn compile(rule: &Rule, derived: &Derivations, scan: &Scan<'_>, results: &Results<'_>) -> Result<Program> {
    let mut program = Program::for_points(scan.source.schema(), scan.stats().crs.as_ref(), derived, &[])?;
    let value = match rule {
        Rule::Expression(syntax) => OutputValue::Term(program.bind(syntax)?),
        Rule::Kernel(kernel) => {
            program.attach(kernel)?;
            OutputValue::User
        }
    };
    program.outputs.push(Output { value, dtype: results.dtype });
    program.read_some_column()?;
    Ok(program)
}
