//! What a job must do about its clip and its zones, besides binding them into its program.

use super::{Devices, JobSpec, Scan, guess, run_pass};
use crate::backend::{Backend, PassSpec};
use crate::geometry::{Division, GridSpec};
use crate::program::expr::{Syntax, Term};
use crate::program::kernel::{PassCounters, Program, ZONE, key64, not_for_zones};
use crate::source::polygons::{Bounds, Polygons};
use crate::util::error::{Error, Result};

/// The aggregates that need a cell's centre, and the functions of a band that need its neighbours.
const OF_CENTRES: [&str; 3] = ["nearest", "idw", "tin"];
const OF_NEIGHBOURS: [&str; 4] = ["slope", "aspect", "hillshade", "fill"];

impl JobSpec {
    /// A job with one axis, on which each polygon is a cell whose centre is its number.
    pub(crate) fn of_zones(zones: &Polygons) -> Self {
        let mut job = Self::new(Division::Cell(vec![1.0]), &[]);
        job.cells.axes = Some(vec![ZONE.into()]);
        job.cells.bounds = Some(vec![-0.5, zones.count() as f64 - 0.5]);
        job.derived.zones = Some(zones.clone());
        job
    }

    /// Fails if the job has zones, and also something that is only for cells.
    pub(crate) fn expect_to_suit_zones(&self) -> Result<()> {
        let Some(zones) = &self.derived.zones else { return Ok(()) };
        if self.cells != (GridSpec { within: self.cells.within, ..Self::of_zones(zones).cells }) {
            return Err(Error::usage("zones take the place of cells, so the job can have no bounds, origin or axes")
                .help("leave those out; choose points with --where or --clip"));
        }
        if self.radius.is_some() {
            return Err(not_for_zones("--radius"));
        }
        if self.fill > 0 {
            return Err(not_for_zones("--fill"));
        }
        self.expect_no_checkpoint("a job with zones").map_err(|error| error.help("leave out --checkpoint"))?;
        let kernel_bands = self.kernel.iter().flat_map(|kernel| &kernel.declared.bands);
        self.statistics.iter().chain(kernel_bands).try_for_each(|band| expect_zonal(&band.syntax))
    }

    /// For a job with no bounds: leaves out what its clip cannot reach, unless the grid would then change.
    pub(super) fn prune_without_bounds(&self, scan: &mut Scan<'_>, program: &Program, keeps_indexes: bool) {
        let is_stated = |axis: usize| guess::stated_range(scan, program, axis).is_some();
        let shapes = program.prunable_shapes();
        let is_clipped = |axis: usize| {
            let place = program.stored_place(program.axes[axis]);
            place.is_some_and(|place| shapes.iter().any(|(_, places)| places.contains(&place)))
        };
        let has_cell_size = matches!(self.cells.division, Division::Cell(_));
        if (0..program.axes.len()).all(|axis| is_stated(axis) || has_cell_size && !is_clipped(axis)) {
            scan.prune_by_polygons(program, keeps_indexes);
        }
    }

    /// Fails if the job has zones. `kind` names a kind of job that takes none.
    pub(crate) fn expect_no_zones(&self, kind: &str) -> Result<()> {
        match self.derived.zones {
            None => Ok(()),
            Some(_) => Err(Error::usage(format!("{kind} takes no zones"))
                .help("use --clip to keep only the points inside the polygons")),
        }
    }

    /// Fails if the job has zones, whose rows are never saved as a state.
    pub(super) fn expect_no_state_of_zones(&self) -> Result<()> {
        if self.derived.zones.is_some() { Err(crate::grid::saved::of_zones()) } else { Ok(()) }
    }
}

fn expect_zonal(statistic: &Syntax) -> Result<()> {
    let checked = statistic.bind(&mut |name, call| {
        let is_among = |names: &[&str]| names.iter().any(|other| other.eq_ignore_ascii_case(name));
        if is_among(&OF_CENTRES) || call.is_some() && is_among(&OF_NEIGHBOURS) {
            return Err(not_for_zones(&format!("`{name}`")));
        }
        call.iter().filter(|call| call.is_bin()).flat_map(|call| call.values()).try_for_each(expect_zonal)?;
        Ok(Term::Leaf(()))
    });
    checked.map(drop)
}

/// Fails if the program has zones, and a kernel that looks beyond its own cell's points.
pub(super) fn expect_kernel_to_suit_zones(program: &Program) -> Result<()> {
    match program.zones() {
        Some(_) if program.uses_centres() => Err(not_for_zones("a kernel that reads `centre`")),
        Some(_) if program.reach(0) > 0 || program.reaches_all() => Err(not_for_zones("a kernel with a `reach`")),
        _ => Ok(()),
    }
}

/// The counters, with the range that the headers give to the points that polygons have pruned.
///
/// A grid with no bounds is then the same however its points are cut into files.
pub(super) fn with_pruned_range(scan: &Scan<'_>, program: &Program, counters: &PassCounters) -> PassCounters {
    let mut stated = PassCounters::default();
    for (axis, extremes) in stated.extremes.iter_mut().enumerate().take(program.axes.len()) {
        match guess::stated_range(scan, program, axis).filter(|_| scan.is_pruned()) {
            Some([low, high]) => *extremes = [key64(low, true), key64(high, false)],
            // Every axis needs a range, though no point was read.
            None if scan.is_pruned() && counters.extremes[axis][0] == 0 => {
                *extremes = [key64(0.0, true), key64(0.0, false)];
            }
            None => {}
        }
    }
    stated.merge(counters);
    stated
}

/// Fails if a job used no point because its polygons are elsewhere, and may be in another coordinate system.
///
/// Where no header says where the points are, this reads them again.
pub(crate) fn expect_polygons_to_overlap(
    devices: &Devices,
    scan: &Scan<'_>,
    program: &Program,
    used: u64,
) -> Result<()> {
    let points_state_crs = scan.source.stats().crs.is_some();
    for (polygons, search) in program.searched_polygons() {
        if used > 0 || !polygons.must_overlap || points_state_crs && polygons.crs().is_some() {
            continue;
        }
        let stated = |input: usize| scan.source.stated_range(program.stored_place(input)?);
        let range = match stated(search.x).zip(stated(search.y)) {
            _ if scan.source.stats().size.exactly() == Some(0) => None,
            Some(ranges) => Some(ranges.into()),
            None if scan.stats().once => None,
            None => range_of_points(devices, scan, program)?,
        };
        range.map_or(Ok(()), |range| polygons.expect_to_overlap(range, points_state_crs))?;
    }
    Ok(())
}

/// The range of `x` and `y`, from a pass on the CPU. `None` if no point is finite.
fn range_of_points(devices: &Devices, scan: &Scan<'_>, program: &Program) -> Result<Option<Bounds>> {
    let program = Program::new(program.schema.clone(), &["x", "y"])?.with_patches_of(program);
    let denominators =
        [0, 1].map(|axis| program.axis_columns()[axis].exact().map_or(1.0, |(denominator, _)| denominator));
    let stats = scan.stats_for(&program);
    let mut cpu = devices.cpu();
    cpu.budget.tuning.segment = None;
    let counters = run_pass(scan, &mut *cpu.fold_sink(PassSpec::without_cells(program), &stats)?)?;
    Ok(counters.ranges(2).map(|ranges| [0, 1].map(|axis| ranges[axis].map(|end| end / denominators[axis]))))
}

/// Says so if a job with polygons used no point.
pub(super) fn note_on_missing_polygons(program: &Program, counters: &PassCounters) -> Option<String> {
    let names = Vec::from_iter(program.searched_polygons().map(|(polygons, _)| polygons.layer.name.as_str()));
    let is_whole_cloud = program.searched_polygons().all(|(polygons, _)| polygons.must_overlap);
    let has_missed = !names.is_empty() && counters.used() == 0 && (counters.outside > 0 || counters.read == 0);
    (has_missed && is_whole_cloud).then(|| {
        format!(
            "no point was used; check that the polygons of {} are among the points, and in their CRS",
            names.join(" and ")
        )
    })
}
