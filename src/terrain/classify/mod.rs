//! Finds the ground in a cloud, by the simple morphological filter of Pingel, Clarke and McBride (2013).
//!
//! 1. An ordinary grid job finds the lowest point of each cell, among those that may be ground.
//! 2. The host's threads remove low outliers and objects from that raster, and fill the holes. That gives a surface, and a
//!    tolerance around it.
//! 3. Those two become a lookup. So a point's class is a derived column, which later jobs compute on either device.
//!
//! Cells are aligned to the origin, and each step has a finite reach. So a class depends only on the points nearby.
//! docs/ground.md has the method for users.

mod columns;
mod fill;
mod filter;
mod lowest;
mod morphology;
mod objects;
mod outliers;
mod patch;
mod products;
mod steps;
mod store;
mod terraces;
mod tolerance;

use std::sync::Arc;
use std::time::Instant;

pub(crate) use columns::CLASS;
pub use filter::GroundFilter;
use filter::Settings;
use lowest::Lowest;
pub(crate) use products::{Products, has_cells, points_job, terrain_job};
use store::{Room, Tiles};

use crate::engine::{Devices, Goal, GridRun, JobSpec, Scan};
use crate::geometry::{Axis, Division, Geometry};
use crate::grid::Report;
use crate::plan::Plan;
use crate::program::expr::{parse_expression, parse_statistics};
use crate::program::kernel::{Derivations, LookupBand, LookupGrid};
use crate::source::points::{Cloud, Column, Size, find_column};
use crate::source::polygons::Bounds;
use crate::source::raster::Values;
use crate::source::raster::tiled::{TILE_SIDE, TiledValues};
use crate::util::error::{Error, Result};
use crate::util::exact::decimal;
use crate::util::{host, human};

/// This many points in this few cells are likely to be in degrees.
const MANY_POINTS: u64 = 1000;
const FEW_CELLS: f64 = 9.0;

/// The filter, set up for one cloud.
pub(crate) struct Classifier<'a> {
    points: &'a dyn Cloud,
    settings: Settings,
    /// The user's job, whose filters have become a part of the candidate column.
    job: JobSpec,
    /// The job that finds the lowest points.
    lowest: JobSpec,
}

impl<'a> Classifier<'a> {
    /// Classes are wanted only within `bounds`, if there are any. The job's filters say which points may be ground.
    pub(crate) fn new(
        filter: &GroundFilter,
        job: &JobSpec,
        bounds: Option<Bounds>,
        points: &'a dyn Cloud,
    ) -> Result<Self> {
        let stats = points.stats();
        if stats.once {
            return Err(Error::usage("these points can be read only once, and the ground filter reads them twice")
                .help("give it arrays or files"));
        }
        if stats.crs.is_none() && points.schema().iter().any(Column::is_longitude) {
            return Err(filter::in_degrees("the input calls x a longitude, so it is in degrees"));
        }
        let settings = filter.in_units_of(stats.crs.as_ref())?;
        let mut job = job.clone();
        columns::add_candidate(&mut job, &points.schema())?;

        let mut lowest = JobSpec::new(Division::Cell(vec![settings.cell]), &[]);
        lowest.cells.origin = Some(vec![0.0; 2]);
        let reach = settings.steps.reach() as f64 * settings.cell;
        lowest.cells.bounds = bounds_to_read(points, bounds, reach);
        lowest.statistics = parse_statistics("min(z)")?;
        lowest.filters = vec![parse_expression(columns::CANDIDATE)?];
        lowest.derived = Derivations { clip: None, ..job.derived.clone() };
        lowest.first_index = job.first_index;
        lowest.resident = Some(false);
        lowest.monitor = job.monitor.clone();
        Ok(Self { points, settings, job, lowest })
    }

    /// The plan for finding the lowest points, with a note on the steps that follow.
    pub(crate) fn plan(&self, devices: &mut Devices) -> Result<Plan> {
        let threads = self.threads(devices)?;
        let mut plan = GridRun::plan(devices, &self.lowest, Scan::new(self.points, &self.job.monitor), Goal::Grid)?;
        let each = human::bytes(self.settings.steps.workspace_bytes(TILE_SIDE) as u64);
        plan.notes.push(format!(
            "this is the plan for the lowest points; the surface then takes {each} on each of {threads} threads, and 12 bytes \
             for each cell near a point, which go to temporary files if memory is short"
        ));
        Ok(plan)
    }

    /// The job with the filter's columns, for which no point is ground. It serves for checks.
    pub(crate) fn job_with_no_ground(&self) -> Result<JobSpec> {
        let room = Room { bytes: 0, is_limit: false };
        self.job_with(Tiles::new(Default::default(), 1, &self.job.monitor).make("", room, |(), _| {})?)
    }

    /// The job with the filter's columns, and the account of the work so far.
    pub(crate) fn run(&self, devices: &mut Devices) -> Result<(JobSpec, Report)> {
        let monitor = &self.job.monitor;
        let steps = &self.settings.steps;
        let threads = self.threads(devices)?;
        let grid = GridRun::fold(devices, &self.lowest, Scan::new(self.points, monitor))?;
        let mut report = grid.report().clone();
        report.notes.extend(self.settings.notes.clone());
        if grid.geometry().cells() <= FEW_CELLS && report.points.used >= MANY_POINTS {
            let note = "all the points are in a few of the filter's cells; if they are in degrees, reproject them, and else lower \
                --ground-cell";
            report.notes.push(note.into());
        }
        let folded = Instant::now();

        let room = room(devices);
        let beside_the_grid = Room { bytes: room.bytes.saturating_sub(report.memory.host_bytes), ..room };
        let lowest = Lowest::new(&grid, &monitor.cancel)?;
        let tiles = Tiles::new(lowest.areas()?, threads, monitor);
        let [mut heights] =
            tiles.make("copy lowest points", beside_the_grid, |reader, [out]| lowest.read(reader, out))?;
        drop(grid);
        devices.make_way();

        [heights] = tiles.make("remove outliers", room, |work, out| {
            steps.remove_outliers(&|patch| store::read(&heights, patch), work, out);
        })?;
        [heights] = tiles.make("remove objects", room, |work, out| {
            steps.remove_objects(&|patch| store::read(&heights, patch), work, out);
        })?;
        let rasters = tiles.make("make surface", room, |work, out| {
            steps.make_surface(&|patch| store::read(&heights, patch), work, out);
        })?;
        report.seconds += folded.elapsed().as_secs_f64();
        Ok((self.job_with(rasters)?, report))
    }

    fn threads(&self, devices: &Devices) -> Result<usize> {
        room(devices).threads(devices.settings.threads(), self.settings.steps.workspace_bytes(TILE_SIDE))
    }

    fn job_with(&self, surface_and_tolerance: [TiledValues; 2]) -> Result<JobSpec> {
        let bands = surface_and_tolerance.map(|tiled| Arc::new(Values::Tiled(tiled.into())));
        let axis = |name| Axis::new(name, decimal(0.0), decimal(self.settings.cell), 1, false);
        let lookup = LookupGrid {
            name: "the ground filter's surface".into(),
            path: None,
            crs: None,
            geometry: Geometry::new(vec![axis("x"), axis("y")]),
            is_reversed: super::copy::NORTH_FIRST,
            bands: [columns::SURFACE, columns::TOLERANCE]
                .map(|name| LookupBand::new(0, columns::unquoted(name)))
                .into(),
            read: Box::new(move |band| Ok(bands[band].clone())),
        };
        let mut job = self.job.clone();
        job.derived.lookups.push(lookup.into());
        columns::add_classes(&mut job, &self.points.schema())?;
        Ok(job)
    }
}

/// The bounds of the job that finds the lowest points: what is within `reach` of the `wanted` box. `None` if the whole
/// cloud's grid is no larger.
fn bounds_to_read(points: &dyn Cloud, wanted: Option<Bounds>, reach: f64) -> Option<Vec<f64>> {
    // With no points, a grid can be anywhere.
    if points.stats().size == Size::Exactly(0) {
        return Some(vec![0.0, 0.0, 1.0, 1.0]);
    }
    let [[west, east], [south, north]] = wanted?.map(|[low, high]| [low - reach, high + reach]);
    let schema = points.schema();
    let stated_length = |name| {
        let range = find_column(&schema, name).ok().and_then(|place| points.stated_range(place));
        range.map_or(f64::INFINITY, |[low, high]| high - low)
    };
    let is_smaller = (east - west) * (north - south) < stated_length("x") * stated_length("y");
    (west < east && south < north && is_smaller).then(|| vec![west, south, east, north])
}

fn room(devices: &Devices) -> Room {
    let limit = devices.host_limit();
    Room { bytes: host::available_memory().min(limit.unwrap_or(u64::MAX)), is_limit: limit.is_some() }
}
