//! Random clouds and settings on every device, against the reference.

use std::cell::RefCell;
use std::collections::BTreeMap;

use gridfold::{Columns, Files, Grid, Job, Points, Session, Synthetic};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::reference::{self, Point};
use crate::support::survey::{PLAIN, Survey};
use crate::support::{Folder, bits, devices};

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, max_shrink_iters: 40, ..Config::default() }
}

/// Many points lie on edges, and come in runs that share a cell.
pub fn cloud() -> impl Strategy<Value = Vec<Point>> {
    let place = || prop_oneof![-3000..3000i64, (-30..30i64).prop_map(|tenths| tenths * 100)];
    let run = (place(), place(), prop::collection::vec((-90_000..90_000i64, any::<u16>()), 1..40), any::<bool>());
    let points = run.prop_map(|(x, y, values, long)| {
        let kept = values.into_iter().take(if long { 40 } else { 1 });
        kept.map(|(z, intensity)| Point { x, y, z, intensity }).collect::<Vec<_>>()
    });
    prop::collection::vec(points, 1..60).prop_map(|runs| runs.concat())
}

pub fn columns(points: &[Point]) -> Columns<'static> {
    let column = |get: fn(&Point) -> i64| points.iter().map(|point| get(point) as f64 / 1000.0).collect::<Vec<_>>();
    let intensity: Vec<_> = points.iter().map(|point| point.intensity).collect();
    Columns::xyz(column(|point| point.x), column(|point| point.y), column(|point| point.z))
        .unwrap()
        .with("intensity", intensity)
        .unwrap()
}

/// The cloud as a LAS file and a LAZ file with different offsets.
pub fn files(folder: &Folder, points: &[Point]) -> Files {
    let surveys =
        [Survey { scale: 0.001, ..PLAIN }, Survey { scale: 0.001, offset: 17.5, compressed: true, format: 6, ..PLAIN }];
    let (head, tail) = points.split_at(points.len() / 3);
    let paths = [("a.las", head), ("b.laz", tail)].into_iter().zip(surveys).map(|((name, points), survey)| {
        let place = |point: &Point| [point.x, point.y, point.z].map(|thousandths| thousandths as f64 / 1000.0);
        folder.write(
            name,
            survey.write(
                points.iter().map(|point| las::Point { intensity: point.intensity, ..survey.point(place(point), 0) }),
            ),
        )
    });
    Files::open(paths).unwrap()
}

fn check(grid: &Grid, answer: &reference::Answer) {
    let (geometry, points) = (grid.geometry(), grid.report().points);
    assert_eq!((geometry.corner(), geometry.shape()), (answer.corner.to_vec(), answer.shape.to_vec()));
    // The points of a pruned file count as outside, even those that the filter would have refused.
    let [used, outside, filtered] = answer.counts;
    let unread = filtered - points.filtered;
    assert!(unread <= grid.report().skipped.outside_points);
    assert_eq!([points.used, points.outside], [used, outside + unread]);
    for (band, name) in grid.names().into_iter().enumerate() {
        let tolerance =
            if ["mean", "std", "median", "p90"].iter().any(|start| name.starts_with(start)) { 1e-10 } else { 0.0 };
        for (&found, cell) in grid.band(name).unwrap().iter().zip(&answer.cells) {
            assert!(
                (found - cell[band]).abs() <= tolerance || found.is_nan() && cell[band].is_nan(),
                "{name}: {found}, not {}",
                cell[band]
            );
        }
    }
}

/// How the planes of a run were stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Storage {
    Whole,
    Windows,
    Sparse,
}

#[derive(Clone, Debug)]
struct Settings {
    segment: usize,
    threads: usize,
    narrow: bool,
    /// The share of the planes that the memory limit leaves room for. With `None`, memory is ample.
    room: Option<f64>,
}

impl Settings {
    fn session(&self, device: &str) -> Session {
        device.parse::<Session>().unwrap().segment(self.segment).threads(self.threads).narrow(self.narrow)
    }

    /// The least limit under which the job has a plan, and then the room for planes.
    fn limit(&self, device: &str, job: &Job, points: &dyn Points, cells: usize) -> u64 {
        let Some(room) = self.room else { return 1 << 30 };
        let mut session = self.session(device);
        let mut too_little = 0;
        let mut enough = 16 << 20;
        while enough - too_little > 512 {
            let limit = u64::midpoint(too_little, enough);
            session = session.memory(limit);
            if session.plan(job, points).is_ok() {
                enough = limit;
            } else {
                too_little = limit;
            }
        }
        let plane_bytes = cells as f64 * job.outline(points).unwrap().cell_bytes as f64;
        enough + (room * plane_bytes) as u64
    }

    fn run(&self, device: &str, job: &Job, points: &dyn Points, cells: usize) -> (Grid, Storage) {
        let mut session = self.session(device).memory(self.limit(device, job, points, cells));
        let plan = session.plan(job, points).unwrap();
        let grid = session.run(job, points).unwrap();
        let storage = if plan.storage.contains("occupied") {
            Storage::Sparse
        } else if plan.storage.contains("in each pass") {
            assert!(grid.report().passes > 1);
            Storage::Windows
        } else {
            Storage::Whole
        };
        (grid, storage)
    }
}

#[test]
fn every_device_setting_and_storage_gives_the_references_answer() {
    let cell = prop::sample::select(vec![25, 40, 100, 250, 300, 1000, 7000]);
    let bounds = prop::option::of((-2500..0i64, -2500..0i64, 1..2500i64, 1..2500i64).prop_map(<[i64; 4]>::from));
    let room = prop::sample::select(vec![None, Some(0.2), Some(0.6)]);
    let cases = (cloud(), cell, bounds, 0..5usize, 1..5usize, any::<bool>(), room);
    let runs = RefCell::new(BTreeMap::new());

    let outcome = TestRunner::new(seeded(32)).run(&cases, |(points, cell, bounds, segment, threads, narrow, room)| {
        let answer = reference::fold(&points, cell, bounds);
        let job = Job::cell(cell as f64 / 1000.0).filter(reference::FILTER).unwrap();
        let mut job = job.stat(reference::STATISTICS).unwrap();
        if let Some(bounds) = bounds {
            job = job.bounds(bounds.map(|end| end as f64 / 1000.0));
        }
        let segment = [1, 31, points.len() - 1, points.len() + 1, 4096][segment];
        let settings = Settings { segment, threads, narrow, room };
        let folder = Folder::new();
        let mut from_files = Vec::new();
        for device in devices() {
            let run = |points: &dyn Points| {
                let (grid, storage) = settings.run(device, &job, points, answer.cells.len());
                check(&grid, &answer);
                *runs.borrow_mut().entry((device, storage)).or_insert(0) += 1;
                grid
            };
            run(&columns(&points));
            from_files.push(bits(&run(&files(&folder, &points))));
        }
        prop_assert!(from_files.iter().all(|found| *found == from_files[0]));
        Ok(())
    });
    outcome.unwrap();

    let runs = runs.into_inner();
    for device in devices() {
        for storage in [Storage::Whole, Storage::Windows, Storage::Sparse] {
            assert!(runs.get(&(device, storage)).is_some_and(|&count| count >= 4), "{runs:?}");
        }
    }
}

/// Enough points for many threads, and grids on both sides of the size at which threads share their planes.
#[test]
fn threads_and_limits_change_no_bit() {
    let points = Synthetic::new(400_000);
    for (cell, limit) in [(1000.0, 1 << 20), (10.0, 1 << 20), (1.0, 60 << 20)] {
        let job = Job::cell(cell).stat("count, range(z), std(intensity), sum(classification where z > 130)").unwrap();
        let expected = bits(&Session::cpu().threads(1).run(&job, &points).unwrap());
        for device in devices() {
            for mut session in [
                device.parse::<Session>().unwrap().threads(5),
                device.parse::<Session>().unwrap().threads(3).memory(limit),
            ] {
                assert!(bits(&session.run(&job, &points).unwrap()) == expected, "{session:?} at cell {cell}");
            }
        }
    }
}
