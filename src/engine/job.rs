//! All that a user has asked of a job, and its compilation into a program for some columns.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::{Scan, polygons};
use crate::geometry::{Division, Geometry, GridSpec};
use crate::grid::saved;
use crate::program::expr::{MOST_FILL, Named, Syntax, parse_statistics};
use crate::program::kernel::{BandFunction, Derivations, Kernel, PassCounters, Program, Reach};
use crate::program::statistics::{self, Statistics};
use crate::source::crs::Crs;
use crate::source::points::{Column, SourceStats};
use crate::util::error::{Error, Result};
use crate::util::exact::{SINGLE_WHOLE_LIMIT, WHOLE_LIMIT};
use crate::util::monitor::Monitor;

/// [`Job`](crate::Job) describes each of the fields.
#[derive(Clone)]
pub(crate) struct JobSpec {
    pub cells: GridSpec,
    pub statistics: Vec<Named>,
    /// What the statistics can call besides the engine's own aggregates.
    pub functions: &'static [BandFunction],
    pub filters: Vec<Syntax>,
    pub sets: Vec<Named>,
    pub kernel: Option<Kernel>,
    pub derived: Derivations,
    pub radius: Option<f64>,
    pub fill: usize,
    pub first_index: u64,
    pub resident: Option<bool>,
    pub checkpoint: Option<PathBuf>,
    pub checkpoint_every: Duration,
    pub monitor: Monitor,
    /// Each check is given the cells and the number of bands as soon as they are known, and can refuse them.
    pub grid_checks: Vec<Arc<GridCheck>>,
}

type GridCheck = dyn Fn(&Geometry, usize) -> Result<()> + Send + Sync;

impl JobSpec {
    pub(crate) fn new(division: Division, functions: &'static [BandFunction]) -> Self {
        Self {
            cells: GridSpec {
                division,
                bounds: None,
                origin: None,
                axes: None,
                wrap: Vec::new(),
                tile: None,
                within: None,
            },
            statistics: Vec::new(),
            functions,
            filters: Vec::new(),
            sets: Vec::new(),
            kernel: None,
            derived: Derivations::default(),
            radius: None,
            fill: 0,
            first_index: 0,
            resident: None,
            checkpoint: None,
            checkpoint_every: Duration::from_secs(300),
            monitor: Monitor::default(),
            grid_checks: Vec::new(),
        }
    }

    /// A job with no cells, which writes points.
    pub(crate) fn for_points() -> Self {
        Self::new(Division::Cell(Vec::new()), &[])
    }

    /// Fails if the job has more than [`Selection`](super::points::Selection) uses.
    pub(crate) fn expect_no_cells(&self) -> Result<()> {
        self.expect_no_checkpoint("a job that writes points")?;
        let has_no_cells = GridSpec { bounds: None, within: None, ..self.cells.clone() } == Self::for_points().cells;
        match has_no_cells && self.expect_only_cells("").is_ok() {
            true => Ok(()),
            false => Err(Error::usage("a job that writes points takes no cells, statistics, kernel, radius or fill")
                .help("begin it with `Job::points`")),
        }
    }

    /// `stated_range` gives the range that headers claim for a column, which may make planes narrower.
    pub(crate) fn compile(
        &self,
        columns: Vec<Column>,
        stats: &SourceStats,
        stated_range: &dyn Fn(usize) -> Option<[f64; 2]>,
    ) -> Result<(Program, Statistics)> {
        self.expect_to_suit_zones()?;
        if self.radius.is_some_and(|radius| !(radius > 0.0 && radius.is_finite())) {
            return Err(Error::usage("the radius must be a positive number"));
        }
        if self.fill > MOST_FILL {
            return Err(Error::usage(format!("holes can be filled from up to {MOST_FILL} cells away"))
                .help("use a larger cell"));
        }
        let is_small = |&place: &usize| {
            let Some((denominator, _)) = columns[place].exact() else { return false };
            stated_range(place)
                .is_some_and(|ends| ends.iter().all(|end| end.abs() * denominator < SINGLE_WHOLE_LIMIT - 1.0))
        };
        let stated_small = (0..columns.len()).filter(is_small).collect();
        let mut program = self.filtering_program(columns, stats)?;
        program.stated_small = stated_small;
        program.radius = self.radius;
        // Without bounds, no point is past the grid. But `gather` and `finish` can give values to cells that are.
        let computes_cells = self.kernel.as_ref().is_some_and(|kernel| !kernel.declared.cell_stages().is_empty());
        program.fill_margin = if self.cells.bounds.is_some() || computes_cells { self.fill } else { 0 };
        let mut statistics = self.statistics.clone();
        if let Some(kernel) = &self.kernel {
            kernel.expect_functions()?;
            self.expect_to_suit(kernel)?;
            program.attach(kernel)?;
            polygons::expect_kernel_to_suit_zones(&program)?;
            statistics.extend(kernel.bands());
        }
        if statistics.is_empty() {
            statistics = parse_statistics("max(z)")?;
        }
        let mut statistics = Statistics::compile(&statistics, &self.filters, &mut program, stats.size.exactly())?;
        // A stencil reads past the grid even where no point is, so that bounds change none of its values.
        if program.stencil_reach > 0 {
            program.fill_margin = self.fill + program.stencil_reach;
        }
        if statistics.bands.iter().any(|band| band.term.applies("gradient_x")) {
            statistics.notes.extend(stats.crs.as_ref().and_then(note_on_slopes));
        }
        Ok((program, statistics))
    }

    fn expect_to_suit(&self, kernel: &Kernel) -> Result<()> {
        let reaches_all = kernel.declared.reach == Reach::All;
        let of_whole_grid = if reaches_all {
            Some("reach(all)".into())
        } else {
            kernel.asks_of_the_grid().map(|name| format!("gf::{name}"))
        };
        if let Some(what) = of_whole_grid.filter(|_| self.cells.bounds.is_none()) {
            return Err(Error::usage(format!("{} needs bounds", kernel.name))
                .because(format!("with `{what}`, the grid must be known before the first point is read"))
                .help("give them with --bounds"));
        }
        if reaches_all && self.radius.is_some() {
            return Err(Error::usage(format!("{} has `reach(all)`, so the job cannot have a radius", kernel.name))
                .help("let the kernel write to the cells that are near enough"));
        }
        Ok(())
    }

    /// A program that bins and filters the points, and has no planes yet.
    pub(super) fn filtering_program(&self, columns: Vec<Column>, stats: &SourceStats) -> Result<Program> {
        if !self.sets.is_empty() {
            return Err(Error::usage("only a job that writes points can set columns").help("derive the column instead"));
        }
        if self.first_index as f64 >= WHOLE_LIMIT {
            return Err(Error::usage("the first index must be below 2^53").because("larger indexes are not exact"));
        }
        let mut program = Program::for_points(columns, stats.crs.as_ref(), &self.derived, &self.cells.axis_names()?)?;
        program.periodic = std::array::from_fn(|axis| axis < program.axes.len() && self.cells.is_periodic(axis));
        program.functions = self.functions;
        program.bounds = self.cells.bounds.clone();
        program.set_filter(&self.filters)?;
        program.bind_polygons()?;
        Ok(program)
    }

    /// Whether the result is wanted on the GPU: as was asked, or else if the points are there.
    pub(super) fn stays_on_gpu(&self, program: &Program, stats: &SourceStats) -> bool {
        let has_points_there = || stats.first_gpu_column(&program.stored_places()).is_some();
        self.checkpoint.is_none() && self.resident.unwrap_or_else(has_points_there)
    }

    /// Fails if the job has more than cells and a filter. `kind` names the kind of job, for the error.
    pub(crate) fn expect_only_cells(&self, kind: &str) -> Result<()> {
        self.expect_no_zones(kind)?;
        self.expect_no_checkpoint(kind)?;
        match self.statistics.is_empty() && self.kernel.is_none() && self.radius.is_none() && self.fill == 0 {
            true => Ok(()),
            false => Err(Error::usage(format!("{kind} takes no statistics, kernel, radius or fill"))
                .help("give it a job with only cells and a filter")),
        }
    }

    pub(crate) fn expect_no_checkpoint(&self, kind: &str) -> Result<()> {
        match self.checkpoint {
            None => Ok(()),
            Some(_) => Err(Error::usage(format!("{kind} cannot have a checkpoint"))
                .because("checkpoints are for jobs that make a grid of statistics")
                .help("split the area with bounds, so that each job is short")),
        }
    }

    /// Fails if the job's grid could not be saved as a state or merged.
    pub(crate) fn expect_mergeable(&self) -> Result<()> {
        self.expect_no_state_of_zones()?;
        let declared = self.kernel.as_ref().map(|kernel| &kernel.declared);
        let mut bands = self.statistics.iter().chain(declared.iter().flat_map(|declared| &declared.bands));
        let ranked = bands
            .find(|band| statistics::is_unbounded(&band.syntax, &self.statistics, declared, self.functions))
            .map(|band| band.name.as_str());
        match ranked.or_else(|| declared?.first_computed_band()) {
            Some(band) => Err(saved::unbounded(band)),
            None => Ok(()),
        }
    }

    /// The grid that holds the range that a pass found.
    pub(super) fn holding(&self, scan: &Scan<'_>, program: &Program, counters: &PassCounters) -> Result<Geometry> {
        let counters = polygons::with_pruned_range(scan, program, counters);
        let ranges = counters.ranges(program.axes.len()).ok_or_else(|| {
            let cause = if counters.read == 0 { "the input has no points" } else { "no point has finite coordinates" };
            Error::input("cannot tell where the grid is").because(cause).help("give bounds to get an empty grid")
        })?;
        Ok(self.cells.holding(&program.axis_columns(), &ranges))
    }

    /// A cell is labelled with its centre, which surprises those who bin on a class or a return number.
    pub(super) fn note_on_whole_numbers(
        &self,
        program: &Program,
        geometry: &Geometry,
        counters: &PassCounters,
    ) -> Option<String> {
        if self.cells.origin.is_some() {
            return None;
        }
        let axes = geometry.axes();
        let columns = program.axis_columns();
        let ranges = counters.ranges(axes.len()).unwrap_or_default();
        let is_surprising = |at: usize| {
            // Text has no types, so there the ends of the range must tell.
            let seems_whole = !["x", "y", "z"].contains(&columns[at].name())
                && ranges.get(at).is_some_and(|range| range.iter().all(|end| end.fract() == 0.0));
            let is_whole = !columns[at].is_scaled() && (!columns[at].dtype().is_float() || seems_whole);
            is_whole && axes[at].cell() == 1.0 && axes[at].edge(0).fract() == 0.0 && !axes[at].is_closed()
        };
        let axis = &axes[(0..axes.len()).find(|&at| is_surprising(at))?];
        let origin = (0..axes.len()).map(|at| match is_surprising(at) {
            true => -0.5,
            false if self.cells.bounds.is_some() => axes[at].edge(0),
            false => 0.0,
        });
        let name = axis.name();
        let first = axis.edge(0);
        Some(format!(
            "`{name}` has whole numbers, and the cell of {first} is labelled {}; --origin {} labels it {first}",
            first + 0.5,
            Vec::from_iter(origin.map(|along| along.to_string())).join(","),
        ))
    }
}

/// A gradient takes its band to be in the unit of the axes.
fn note_on_slopes(crs: &Crs) -> Option<String> {
    if crs.is_geographic() {
        return Some(
            "`x` and `y` are in degrees, so a slope is right only if its band is scaled to degrees too".into(),
        );
    }
    let [across, up] = crs.metres_per_unit();
    let factor = (up / across) as f32;
    ((factor - 1.0).abs() > 1e-4).then(|| {
        format!("`z` is in another unit than `x` and `y`, so a slope of heights is right only of {factor} times them")
    })
}
