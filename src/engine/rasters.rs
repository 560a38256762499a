//! Fetches the part of each remote raster that a job's points can look up.
//!
//! The job's bounds and polygons say which patches it could use. Of those it fetches the ones that have points, by the
//! boxes in the inputs' headers. Headers can lie, so a pass fails if a point looks up a patch that is not there, and
//! [`Scan::skipping_bad_files`] then makes another attempt. That one finds the points by a pass of its own, as a job
//! does whose inputs state no boxes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::scan::reach;
use super::{Devices, Scan, run_pass};
use crate::backend::PassSpec;
use crate::backend::binning::{BlockEvaluator, Deriver, HostSegment};
use crate::backend::cpu::{HostReader, HostSink, Worker};
use crate::geometry::Geometry;
use crate::plan::CpuPlan;
use crate::program::expr::Term;
use crate::program::kernel::{Field, Program};
use crate::source::polygons::{Bounds, Coverage};
use crate::source::raster::patches::{PATCH_CELLS, PatchDirectory};
use crate::source::raster::remote::{Fetching, RemoteBand};
use crate::source::raster::{Raster, Values};
use crate::util::error::Result;

/// A point takes about as long to read as a cell takes to fetch. But this many cells are worth a pass for their memory.
const MANY_CELLS: u64 = 1 << 26;

/// What a job knows of the points that it will look up.
pub(crate) struct Fetch<'a> {
    scan: &'a Scan<'a>,
    attempts: Attempts,
    /// Closed ranges, each of one of the program's inputs. The job uses no point that is outside any.
    ranges: Vec<(usize, [f64; 2])>,
}

/// How a job goes on after the fetch.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Attempts {
    /// It starts again if a point was not where the headers said.
    Several,
    /// It cannot take points back, so it must not believe headers.
    One,
    /// It will also read other points than the scan's.
    OfAnyPoints,
    /// It is only being planned.
    None,
}

/// The bands of one file that are looked up at the same inputs.
struct Wanted {
    raster: Raster,
    coordinates: [usize; 2],
    /// Each band, with its place among the program's rasters.
    bands: Vec<(usize, RemoteBand)>,
    directory: PatchDirectory,
}

impl<'a> Fetch<'a> {
    pub(crate) fn new(scan: &'a Scan<'a>, attempts: Attempts) -> Self {
        Self { scan, attempts, ranges: Vec::new() }
    }

    /// For a job that uses only the points in these closed ranges, each of one of its program's inputs.
    pub(super) fn within(self, ranges: Vec<(usize, [f64; 2])>) -> Self {
        Self { ranges, ..self }
    }

    /// For a job with cells, which are known if it has bounds.
    pub(crate) fn for_grid(self, program: &Program, bounded: Option<&Geometry>) -> Self {
        let axes = bounded.into_iter().flat_map(Geometry::axes).enumerate();
        let limiting = axes.filter(|&(at, _)| program.limits_points(at));
        self.within(limiting.map(|(at, axis)| (program.axes[at], reach(program, at, axis))).collect())
    }

    /// Gives each of the program's remote rasters its patches, in place of any that it had.
    pub(crate) fn run(self, devices: &Devices, program: &mut Program) -> Result<()> {
        let mut wanted = self.wanted(program);
        if wanted.is_empty() {
            return Ok(());
        }
        // The patches of an earlier attempt must not be held together with the next.
        for (place, band) in wanted.iter().flat_map(|wanted| &wanted.bands) {
            program.set_remote_band(*place, band.clone());
        }
        if self.attempts != Attempts::OfAnyPoints {
            for alike in wanted.chunk_by_mut(|a, b| a.coordinates == b.coordinates) {
                self.narrow(devices, program, alike)?;
            }
        }
        let fetching = Fetching {
            limit: devices.cpu().budget.host.limit.map(|limit| limit / wanted.len() as u64),
            threads: devices.settings.threads(),
            cancel: &self.scan.monitor.cancel,
            is_dry_run: self.attempts == Attempts::None,
        };
        for Wanted { bands, directory, .. } in wanted {
            let numbers = Vec::from_iter(bands.iter().map(|(_, band)| band.number));
            let fetched = bands[0].1.raster.fetch(&numbers, directory, fetching)?;
            for ((place, band), patches) in bands.into_iter().zip(fetched) {
                program.set_remote_band(place, RemoteBand { patches: Some(patches), ..band });
            }
        }
        Ok(())
    }

    fn wanted(&self, program: &Program) -> Vec<Wanted> {
        let mut wanted: Vec<Wanted> = Vec::new();
        for (place, band, coordinates) in program.remote_rasters() {
            let band = RemoteBand { patches: None, ..band.clone() };
            let is_alike = |other: &&mut Wanted| {
                other.coordinates == coordinates && Arc::ptr_eq(&other.bands[0].1.raster, &band.raster)
            };
            if let Some(alike) = wanted.iter_mut().find(is_alike) {
                alike.bands.push((place, band));
                continue;
            }
            let raster =
                Raster { values: Values::Remote(band.clone()).into(), ..Raster::clone(&program.rasters[place]) };
            let directory = self.usable_patches(program, &raster, coordinates);
            wanted.push(Wanted { raster, coordinates, bands: vec![(place, band)], directory });
        }
        wanted.sort_by_key(|wanted| wanted.coordinates);
        wanted
    }

    /// The patches that the job's bounds and polygons reach.
    fn usable_patches(&self, program: &Program, raster: &Raster, coordinates: [usize; 2]) -> PatchDirectory {
        // Points that polygons leave out still give a grid its extent, perhaps along an axis that is looked up.
        let has_stored_axes = program.axes.iter().all(|&input| program.stored_place(input).is_some());
        let is_extent_safe = program.bounds.is_some() || has_stored_axes;
        let searches =
            program.searched_polygons().filter(|(_, search)| is_extent_safe && [search.x, search.y] == coordinates);
        let shapes = Vec::from_iter(searches.map(|(polygons, _)| &polygons.shapes));
        let bounds = [0, 1].map(|axis| {
            let of_job = self.ranges.iter().filter(|(input, _)| *input == coordinates[axis]).map(|&(_, range)| range);
            let ranges = of_job.chain(shapes.iter().map(|shapes| shapes.bounds()[axis]));
            ranges.fold([f64::NEG_INFINITY, f64::INFINITY], |a, b| [a[0].max(b[0]), a[1].min(b[1])])
        });
        PatchDirectory::new([raster.width, raster.height], raster.cells_near(bounds), |cells| {
            shapes.iter().all(|shapes| shapes.index().coverage(raster.bounds_near(cells)) != Coverage::Nothing)
        })
    }

    /// Leaves out the patches that have no points, if that can be known and is worth knowing.
    fn narrow(&self, devices: &Devices, program: &Program, wanted: &mut [Wanted]) -> Result<()> {
        let cells = |directory: &PatchDirectory| directory.stored_words() as u64;
        let boxes = self.stated_boxes(program, wanted[0].coordinates).filter(|_| self.scan.believes_boxes());
        let stated = boxes.map(|boxes| Vec::from_iter(wanted.iter().map(|wanted| wanted.narrowed_to(&boxes))));
        let stats = self.scan.stats();
        let narrowed = match stated {
            Some(stated) if self.attempts != Attempts::One && !stats.once => stated,
            stated => {
                let least = stated.map_or(PATCH_CELLS as u64, |stated| stated.iter().map(cells).sum());
                let saving = wanted.iter().map(|wanted| cells(&wanted.directory)).sum::<u64>().saturating_sub(least);
                let is_worth_a_pass = !stats.once && saving > stats.size.about().unwrap_or(u64::MAX).min(MANY_CELLS);
                let Some(finder) = program.giving_only(wanted[0].coordinates).filter(|_| is_worth_a_pass) else {
                    return Ok(());
                };
                self.find_points(devices, finder, wanted)?
            }
        };
        wanted.iter_mut().zip(narrowed).for_each(|(wanted, narrowed)| wanted.directory = narrowed);
        Ok(())
    }

    /// The boxes that the headers give to the points. `None` unless every input has one.
    fn stated_boxes(&self, program: &Program, [x, y]: [usize; 2]) -> Option<Vec<Bounds>> {
        let [x, y] = [program.stored_place(x)?, program.stored_place(y)?];
        let cloud = self.scan.cloud();
        let footprints = cloud.footprints(&[Some(x), Some(y)]);
        let boxes = match footprints.is_empty() {
            true => vec![[cloud.stated_range(x)?, cloud.stated_range(y)?]],
            false => footprints.iter().filter(|own| own.points > 0).map(|own| [own.ranges[0], own.ranges[1]]).collect(),
        };
        boxes.as_flattened().as_flattened().iter().all(|end| end.is_finite()).then_some(boxes)
    }

    /// Reads the points' coordinates, and keeps the patches that they look up.
    fn find_points(
        &self,
        devices: &Devices,
        (program, coordinates): (Program, [usize; 2]),
        wanted: &[Wanted],
    ) -> Result<Vec<PatchDirectory>> {
        let spec = PassSpec::without_cells(program);
        let stats = self.scan.stats();
        let mut budget = devices.cpu().budget;
        // A segment that was chosen for a GPU is no size for the CPU.
        budget.tuning.segment = None;
        let plan = CpuPlan::fit(spec.workload(&stats), &budget)?;
        let request = spec.program.request(plan.part_points);
        let reader = HostReader::new(request, &plan.layout, plan.threads, spec.program.reads_index())?;

        let marks = Vec::from_iter(wanted.iter().map(Marks::new));
        let marker = |_| Marker {
            spec: &spec,
            coordinates,
            marks: &marks,
            deriver: Deriver::new(&spec.program),
            evaluators: [BlockEvaluator::new(), BlockEvaluator::new()],
        };
        run_pass(self.scan, &mut HostSink { reader, workers: (0..plan.threads).map(marker).collect() })?;

        let name = &wanted[0].raster.name;
        self.scan
            .add_note_on_rasters(format!("the points were read once more, to find which part of {name} they need"));
        Ok(marks.iter().map(Marks::directory).collect())
    }
}

impl Wanted {
    fn narrowed_to(&self, boxes: &[Bounds]) -> PatchDirectory {
        let marks = Marks::new(self);
        boxes.iter().for_each(|&bounds| marks.add(bounds));
        marks.directory()
    }
}

/// Says of each patch of a raster whether a point looks it up.
struct Marks<'a> {
    wanted: &'a Wanted,
    is_marked: Vec<AtomicBool>,
}

impl<'a> Marks<'a> {
    fn new(wanted: &'a Wanted) -> Self {
        Self { wanted, is_marked: (0..wanted.directory.patches()).map(|_| false.into()).collect() }
    }

    fn add(&self, bounds: Bounds) {
        for patch in self.wanted.directory.patches_of(&self.wanted.raster.cells_near(bounds)) {
            // Threads that only read a mark can share its cache line.
            if !self.is_marked[patch].load(Relaxed) {
                self.is_marked[patch].store(true, Relaxed);
            }
        }
    }

    fn directory(&self) -> PatchDirectory {
        self.wanted.directory.narrowed(|patch| self.is_marked[patch].load(Relaxed))
    }
}

/// One thread of the pass that finds the points.
struct Marker<'a> {
    spec: &'a PassSpec,
    coordinates: [usize; 2],
    marks: &'a [Marks<'a>],
    deriver: Deriver,
    evaluators: [BlockEvaluator; 2],
}

impl Worker for Marker<'_> {
    const SPAN: &'static str = "read and find patches";

    fn visit(&mut self, segment: &HostSegment<'_>) -> Result<()> {
        let [x, y] = self.coordinates.map(|input| Term::Leaf(Field::Value(input)));
        let [first, second] = &mut self.evaluators;
        self.deriver.for_each_block(self.spec, segment, |rows| {
            let points = first.run(&x, rows).iter().zip(second.run(&y, rows));
            for (&x, &y) in points.filter(|(x, y)| x.is_finite() && y.is_finite()) {
                self.marks.iter().for_each(|marks| marks.add([[x; 2], [y; 2]]));
            }
            Ok(())
        })
    }
}
