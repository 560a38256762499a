//! Random clouds and settings on every device, against the reference.

use gridfold::{Columns, Files, Grid, Job, Session, Synthetic};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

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
    assert_eq!([points.used, points.outside, points.filtered], answer.counts);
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

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn every_device_and_setting_gives_the_references_answer(
        points in cloud(),
        cell in prop::sample::select(vec![100, 250, 300, 1000, 7000]),
        bounds in prop::option::of((-2500..0i64, -2500..0i64, 1..2500i64, 1..2500i64).prop_map(<[i64; 4]>::from)),
        segment in 0..5usize,
        threads in 1..5usize,
        narrow in any::<bool>(),
        limit in prop::sample::select(vec![10u64 << 20, 1 << 30]),
    ) {
        let answer = reference::fold(&points, cell, bounds);
        let mut job = Job::cell(cell as f64 / 1000.0).filter(reference::FILTER).unwrap().stat(reference::STATISTICS).unwrap();
        if let Some(bounds) = bounds {
            job = job.bounds(bounds.map(|end| end as f64 / 1000.0));
        }
        let (folder, mut exact) = (Folder::new(), Vec::new());
        let segment = [1, 31, points.len() - 1, points.len() + 1, 4096][segment];
        for device in devices() {
            let mut session = device.parse::<Session>().unwrap().segment(segment).threads(threads).memory(limit).narrow(narrow);
            check(&session.run(&job, &columns(&points)).unwrap(), &answer);
            let grid = session.run(&job, &files(&folder, &points)).unwrap();
            check(&grid, &answer);
            exact.push(bits(&grid));
        }
        prop_assert!(exact.iter().all(|found| *found == exact[0]));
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
