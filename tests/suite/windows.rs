//! Windows read only the files that reach them, and give what one pass gives.

use std::path::{Path, PathBuf};
use std::time::Duration;

use gridfold::{ErrorKind, Files, Grid, Ground, Job, Outputs, ReadOptions, Session};

use crate::support::survey::{PLAIN, Survey};
use crate::support::{Folder, assert_says, bits, cancelled_when, devices, sessions};

const STATISTICS: &str = "count, min(z), std(intensity), last, max_by(index, intensity % 3)";
/// With fewer, the grids here would be stored sparsely.
const POINTS: u32 = 180_000;

/// Tiles side by side, `across` by `down`, over 600 by 600.
fn survey(folder: &Folder, across: u32, down: u32) -> Vec<PathBuf> {
    let tile = |number: u32| {
        let survey = Survey { compressed: number % 5 == 1, ..PLAIN };
        let [width, height] = [across, down].map(|tiles| 600.0 / f64::from(tiles));
        let moved = |point: las::Point| las::Point {
            x: (point.x / 100.0 + f64::from(number % across)) * width,
            y: (point.y / 100.0 + f64::from(number / across)) * height,
            ..point
        };
        folder.write(
            &format!("{number:03}.las"),
            survey.write(survey.scatter(POINTS / (across * down)).into_iter().map(moved)),
        )
    };
    (0..across * down).map(tile).collect()
}

/// Runs the job in at least four windows on each device. Returns the most times over that the points were read.
#[track_caller]
fn times_read(job: &Job, files: &Files, limit: u64) -> f64 {
    let whole = Session::cpu().run(job, files).unwrap();
    let of_session = |session: Session| {
        let grid = session.memory(limit).run(job, files).unwrap();
        let report = grid.report();
        assert!(report.passes >= 4, "{report:?}");
        assert_eq!((report.points, report.off_ground), (whole.report().points, whole.report().off_ground));
        assert_eq!((&report.skipped, report.decoded.cpu), (&whole.report().skipped, whole.report().decoded.cpu));
        assert!(bits(&grid) == bits(&whole) && grid.to_bytes().unwrap() == whole.to_bytes().unwrap());
        report.read_in_passes as f64 / whole.report().read_in_passes as f64
    };
    sessions().map(of_session).fold(0.0, f64::max)
}

#[test]
fn tiles_and_flight_lines_in_either_direction_are_read_about_once() {
    let dense = Job::cell(1.5).stat(STATISTICS).unwrap().first_index(77);
    let sparse = Job::cells([0.1, 0.1, 0.1]).stat(STATISTICS).unwrap();
    for (across, down) in [(10, 10), (60, 1), (1, 60)] {
        let folder = Folder::new();
        let files = Files::open(survey(&folder, across, down)).unwrap();
        let times = times_read(&dense, &files, 3 << 20);
        assert!(times < 1.6, "{times} for {across} by {down}");
        if across == 60 {
            let whole = Session::cpu().run(&sparse, &files).unwrap().to_bytes().unwrap();
            for session in sessions() {
                let grid = session.memory(5 << 20).run(&sparse, &files).unwrap();
                let report = grid.report();
                assert!(report.passes >= 4 && report.read_in_passes < 2 * report.points.read, "{report:?}");
                assert!(grid.to_bytes().unwrap() == whole);
            }
        }
    }
}

#[test]
fn every_point_is_counted_once_with_bounds_a_filter_a_radius_and_a_ground() {
    let folder = Folder::new();
    let mut paths = survey(&folder, 10, 10);
    let ground = Job::cell(20.0).bounds([0.0, 0.0, 400.0, 400.0]).stat("min(z)").unwrap();
    Session::cpu().run(&ground, &Files::open(&paths).unwrap()).unwrap().save(folder.path("ground.tif")).unwrap();
    paths.push(folder.write("odd.csv", "x,y,z\nnan,5,1\n5,nan,1\n300,inf,1\n-9,300,1\n300,900,45\n"));
    let job = Job::cell(1.0).bounds([70.0, 70.0, 530.0, 530.0]).radius(1.5).fill(1).filter("z < 40").unwrap();
    let job =
        job.stat("count, max(height), first(z)").unwrap().ground(&Ground::open(folder.path("ground.tif")).unwrap());
    assert!(times_read(&job, &Files::open(&paths).unwrap(), 2 << 20) < 2.5);
}

#[test]
fn reading_all_prunes_no_window() {
    let folder = Folder::new();
    let files = Files::open_with(survey(&folder, 4, 4), &ReadOptions::new().read_all(true)).unwrap();
    assert!(times_read(&Job::cell(1.5).stat(STATISTICS).unwrap(), &files, 3 << 20) >= 4.0);
}

/// Replaces the greatest and the least `y` that a file's header states.
fn restate_y(path: &Path, range: [f64; 2]) {
    let mut bytes = std::fs::read(path).unwrap();
    bytes[195..211].copy_from_slice(bytemuck::bytes_of(&range));
    std::fs::write(path, bytes).unwrap();
}

#[test]
fn a_header_that_lies_costs_passes_and_no_points() {
    let job = Job::cell(0.5).radius(0.4).stat("count, max").unwrap();
    // A file that says it is in the north, and one that says it reaches past the survey.
    for (number, range, said) in
        [(0, [590.0, 580.0], "outside the bounds in their file's header"), (35, [700.0, 500.0], "not exact")]
    {
        let folder = Folder::new();
        let paths = survey(&folder, 6, 6);
        Session::cpu().run(&job, &Files::open(&paths).unwrap()).unwrap().save(folder.path("whole.tif")).unwrap();
        restate_y(&paths[number], range);
        let files = Files::open(&paths).unwrap();
        times_read(&job, &files, 4 << 20);
        for session in sessions() {
            let outputs = Outputs::new([folder.path("strips.tif")]).unwrap();
            let written = session.memory(4 << 20).run_and_write(&job, &files, &outputs).unwrap();
            assert_says(written.report.notes.concat(), &[said]);
            assert!(folder.read("strips.tif") == folder.read("whole.tif"));
        }
    }
}

#[test]
fn a_job_in_windows_resumes_on_any_device_and_under_any_limit() {
    let folder = Folder::new();
    let paths = survey(&folder, 6, 6);
    // The grid is planned larger than it turns out to be.
    restate_y(&paths[35], [620.0, 500.0]);
    let files = Files::open(&paths).unwrap();
    let dense = Job::cell(1.5).stat(STATISTICS).unwrap().first_index(77).filter("z < 40").unwrap();
    let with_halo = Job::cell(0.7).bounds([70.0, 70.0, 530.0, 530.0]).radius(1.0).fill(1).stat("count, first").unwrap();
    let sparse = Job::cells([0.1, 0.1, 0.1]).stat(STATISTICS).unwrap();
    for (job, limit) in [(dense, 2 << 20), (with_halo, 2 << 20), (sparse, 3 << 20)] {
        let whole = Session::cpu().run(&job, &files).unwrap();
        let checkpoint = folder.path("checkpoint");
        let session = |turn: usize| devices()[turn % devices().len()].parse::<Session>().unwrap();
        let mut used = 0;
        // The first run saves only when it is stopped, and the second after each window.
        for (turn, every) in [Duration::MAX, Duration::ZERO].into_iter().enumerate() {
            let job = cancelled_when(job.clone().checkpoint(&checkpoint).checkpoint_every(every), |now| now.pass == 3);
            let error = session(turn).memory(limit * (4 - turn as u64) / 4).run(&job, &files).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Cancelled, "{error}");
            assert_says(error, &["run it again to resume"]);
            let so_far = Grid::open(&checkpoint).unwrap().report().points.used;
            assert!(used < so_far && so_far < whole.report().points.used);
            used = so_far;
        }
        for turn in 0..2 {
            let resumed = session(turn).run(&job.clone().checkpoint(&checkpoint), &files).unwrap();
            assert_eq!((resumed.report().points, resumed.geometry()), (whole.report().points, whole.geometry()));
            assert!(resumed.to_bytes().unwrap() == whole.to_bytes().unwrap());
        }
        std::fs::remove_file(checkpoint).unwrap();
    }
}
