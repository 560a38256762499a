//! A job that is run again and again, as on a sensor's frames.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use gridfold::ndarray::Array2;
use gridfold::{Accumulator, Batches, Cancel, Columns, Dtype, Grid, Job, Kernel, Map, Place, Session};

use crate::support::device::{columns_of, counts_calls, driver_calls, rows, upload};
use crate::support::{assert_says, bits, sessions};

const SQUARE: [f64; 4] = [0.0, 0.0, 40.0, 40.0];
const ABOVE: &str = "#pragma gridfold columns(z)
    #pragma gridfold param(floor, 0.0)
    #pragma gridfold table(weights)
    #pragma gridfold plane(above, f64, add)
    #pragma gridfold band(scaled, above * floor)
    __device__ void fold(const Point& p, Cell cell, const Params& params) {
        if (p.z > params.floor) cell.above.add(params.weights[0]);
    }";

fn frame_job(statistics: &str) -> Job {
    Job::cell(1.0).bounds(SQUARE).stat(statistics).unwrap()
}

fn above(floor: f64, weight: f64) -> Kernel {
    Kernel::new("above.cu", ABOVE).unwrap().param("floor", floor).unwrap().table("weights", [weight]).unwrap()
}

fn run(session: &mut Session, job: &Job, rows: &Array2<f32>) -> Grid {
    session.run(job, &Columns::rows(rows.view()).unwrap()).unwrap()
}

#[track_caller]
fn assert_as_if_new(found: &Grid, job: &Job, rows: &Array2<f32>) {
    let expected = run(&mut Session::cpu(), job, rows);
    assert!(bits(found) == bits(&expected), "{job:?} on {} points", rows.nrows());
    assert_eq!((found.geometry(), found.report().points), (expected.geometry(), expected.report().points));
}

#[test]
fn each_run_has_only_its_own_points_and_leaves_earlier_results_alone() {
    let jobs = [
        frame_job("max, mean, count, last"),
        frame_job("median, mode(z)"),
        frame_job("min").resident(true),
        Job::cell(0.5).stat("count").unwrap(),
    ];
    for mut session in sessions() {
        let mut results = Vec::new();
        for (seed, points) in [2000, 1500, 9, 3000, 7000, 2000].into_iter().enumerate() {
            for job in &jobs {
                let rows = rows(points, seed);
                let grid = run(&mut session, job, &rows);
                // Half of the results give their memory back at once, and half are read only at the end.
                match seed % 2 {
                    0 => assert_as_if_new(&grid, job, &rows),
                    _ => results.push((grid, job, rows)),
                }
            }
        }
        results.iter().for_each(|(grid, job, rows)| assert_as_if_new(grid, job, rows));
    }
}

#[test]
fn frames_with_fewer_points_than_cells_are_right_on_several_threads() {
    let job = Job::cell(0.125).bounds([0.0, 0.0, 40.0, 39.0]).stat("max, mean, count, last").unwrap();
    for session in sessions() {
        let mut session = session.threads(3);
        let frames = [0, 1, 2, 3, 4, 5].map(|seed| rows(90_000 - seed, seed));
        drop(run(&mut session, &job, &frames[5]));
        // A GPU pins the planes of these grids, which are more than it keeps pinned, and they outlive the session.
        let grids = frames.each_ref().map(|rows| run(&mut session, &job, rows));
        assert!(grids[0].report().device != "cpu" || grids[0].report().threads == 3);
        drop(session);
        for (grid, rows) in grids.iter().zip(&frames) {
            let expected =
                Session::cpu().threads(1).run(&job, &Batches::new([Columns::rows(rows.view()).unwrap()])).unwrap();
            assert!(bits(grid) == bits(&expected) && grid.report().points == expected.report().points);
        }
    }
}

#[test]
fn a_frames_bands_come_from_the_gpu_with_its_planes() {
    if !counts_calls() {
        return;
    }
    let frames = [0, 1, 2].map(|seed| rows(2000, seed));
    let job_of = |floor| Job::cell(0.25).bounds(SQUARE).stat("top=max(f)").unwrap().kernel(above(floor, 1.0)).fill(1);
    let points_of =
        |frame: usize| Columns::rows(frames[frame].view()).unwrap().with_vector("f", frames[0].view()).unwrap();
    let mut gpu = Session::cuda(0).unwrap();
    for frame in 0..3 {
        let job = job_of(frame as f64);
        let expected = Session::cpu().run(&job, &points_of(frame)).unwrap();
        let calls = driver_calls(|| {
            let grid = gpu.run(&job, &points_of(frame)).unwrap();
            assert!(!grid.is_resident() && !gpu.held().iter().any(|row| row.name.starts_with("a result")));
            for name in ["top", "scaled"] {
                let [found, wanted] = [&grid, &expected].map(|grid| grid.array(name).unwrap().mapv(f64::to_bits));
                assert!(found == wanted, "{name}");
            }
        });
        let (plane_bytes, band_bytes) = (3 * 4 + 16, 4 * 8);
        assert!(
            calls.bytes_down > 160 * 160 * (plane_bytes + band_bytes) && (frame == 0 || calls.setups == 0),
            "{calls:?}"
        );
    }
}

#[test]
fn a_sparse_job_and_thinning_repeat_too() {
    let job = Job::cells([0.01; 3]).bounds([0.0, 0.0, 0.0, 40.0, 40.0, 40.0]);
    let keep = "last".parse().unwrap();
    for mut session in sessions() {
        for seed in 0..3 {
            let rows = rows(2000 - 100 * seed, seed);
            let points = Columns::rows(rows.view()).unwrap();
            let [found, expected] =
                [&mut session, &mut Session::cpu()].map(|on| on.thin(&job, &keep, &points).unwrap());
            assert_eq!(found.indexes(), expected.indexes());
        }
    }
}

#[test]
fn a_job_that_differs_in_any_way_is_not_mistaken_for_the_last() {
    let rows = rows(2000, 0);
    let plain = frame_job("mean, sum(index)");
    let jobs = [
        plain.clone().bounds([0.0, 0.0, 40.0, 39.0]),
        plain.clone().filter("z > 9").unwrap(),
        plain.clone().fill(1),
        plain.clone().radius(1.0),
        plain.clone().first_index(70),
        plain.clone().axes(["y", "x"]),
        plain.clone().wrap(["x"]).radius(1.0),
        plain.clone().derive("z", "x").unwrap(),
        plain.clone().kernel(above(5.0, 1.0)),
        plain.clone().kernel(above(20.0, 1.0)),
        plain.clone().kernel(above(20.0, 3.0)),
    ];
    let mut session = Session::cpu();
    for job in &jobs {
        run(&mut session, &plain, &rows);
        assert_as_if_new(&run(&mut session, job, &rows), job, &rows);
    }
    let doubles = rows.mapv(f64::from);
    let grid = session.run(&plain, &Columns::rows(doubles.view()).unwrap()).unwrap();
    assert_as_if_new(&grid, &plain, &rows);
}

#[test]
fn a_repeated_job_asks_the_driver_for_nothing_new() {
    if !counts_calls() {
        return;
    }
    let mut owner = Session::cuda(0).unwrap();
    let frames = [0, 1, 2, 3].map(|seed| rows(2000 + 10 * seed, seed));
    let buffers = frames.each_ref().map(|rows| upload(&mut owner, rows));
    for mut gpu in [Session::cuda(0).unwrap(), Session::cuda(0).unwrap().memory(8 << 20)] {
        for is_on_device in [false, true] {
            let points_of = |frame: usize| match is_on_device {
                true => columns_of(&buffers[frame]),
                false => Columns::rows(frames[frame].view()).unwrap(),
            };
            let job_of = |frame: usize| frame_job("max, mean").kernel(above(frame as f64, 1.0 + frame as f64));
            let setups = [0, 1, 2, 3].map(|frame| {
                let mut found = Vec::new();
                let calls = driver_calls(|| {
                    let grid = gpu.run(&job_of(frame), &points_of(frame)).unwrap();
                    found = match is_on_device {
                        true => grid
                            .to_device(Dtype::F64)
                            .unwrap()
                            .download()
                            .unwrap()
                            .into_iter()
                            .map(f64::to_bits)
                            .collect(),
                        false => bits(&grid),
                    };
                });
                assert!(found == bits(&run(&mut Session::cpu(), &job_of(frame), &frames[frame])));
                calls.setups
            });
            assert!(setups[0] > 0 && setups[1..] == [0; 3], "{setups:?}");

            let map = Map::expressions(["x", "y * z"]).unwrap();
            let setups = [0, 1, 2].map(|frame| {
                driver_calls(|| drop(gpu.map_to_device(&map, &points_of(frame), Dtype::F32).unwrap())).setups
            });
            assert!(setups[0] > 0 && setups[1..] == [0; 2], "{setups:?}");
        }
    }
}

#[test]
fn a_repeated_job_reuses_its_results_memory_and_release_gives_that_back() {
    let rows = rows(2000, 0);
    let job = frame_job("max");
    for mut session in sessions() {
        let mut address_of_band = || run(&mut session, &job, &rows).band("max").unwrap().as_ptr();
        let first = address_of_band();
        // This would take the band's place, had that gone back to the system.
        let _other = run(&mut Session::cpu(), &job, &rows).band("max").map(|band| band.to_owned());
        assert_eq!(address_of_band(), first);
        let spare = |row: &&gridfold::Allocation| row.place == Place::Host && row.name.contains("next result");
        assert!(session.held().iter().find(spare).unwrap().bytes >= 40 * 40 * (4 + 8));
        session.release();
        assert_eq!(session.held(), []);
    }
}

#[test]
fn what_is_kept_stays_within_the_limit_and_a_failure_frees_it() {
    const LIMIT: u64 = 400 << 10;
    let rows = rows(2000, 0);
    for session in sessions() {
        let mut session = session.memory(LIMIT);
        for cell in [1.0, 0.5, 0.25, 0.125, 1.0] {
            let job = Job::cell(cell).bounds(SQUARE).stat("max").unwrap();
            let grid = run(&mut session, &job, &rows);
            let place = if grid.report().device == "cpu" { Place::Host } else { Place::Device };
            assert_as_if_new(&grid, &job, &rows);
            drop(grid);
            let held = session.held();
            let counted = held.iter().filter(|row| row.place == place && !row.name.starts_with("kernel"));
            assert!(counted.map(|row| row.bytes).sum::<u64>() <= LIMIT, "{held:?}");
        }
        let is_kept = |session: &Session| session.held().iter().any(|row| row.name.contains("repeated job"));
        assert!(is_kept(&session));
        let cancel = Cancel::new();
        cancel.cancel();
        assert!(session.run(&frame_job("max").cancel(&cancel), &Columns::rows(rows.view()).unwrap()).is_err());
        assert!(!is_kept(&session));
    }
}

/// Any session that ends also ends the idle threads, so this runs in a process of its own.
#[test]
fn a_repeated_job_starts_no_thread() {
    const ALONE: &str = "GRIDFOLD_TEST_ALONE";
    if std::env::var_os(ALONE).is_none() {
        let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
        let output =
            alone.args(["--exact", "repeats::a_repeated_job_starts_no_thread"]).env(ALONE, "1").output().unwrap();
        return assert_says(String::from_utf8_lossy(&output.stdout), &["1 passed"]);
    }
    let threads = Arc::new(Mutex::new(HashSet::new()));
    let seen = threads.clone();
    let job = frame_job("max").progress(move |_| seen.lock().unwrap().extend([std::thread::current().id()]));
    let rows = rows(1 << 20, 0);
    let mut session = Session::cpu().threads(3);
    (0..8).for_each(|_| drop(run(&mut session, &job, &rows)));
    assert!((2..=3).contains(&threads.lock().unwrap().len()), "{threads:?}");
}

#[test]
fn an_accumulator_is_cleared_and_takes_parameters_for_one_push() {
    let frames = [0, 1].map(|seed| rows(2000, seed));
    let points = frames.each_ref().map(|rows| Columns::rows(rows.view()).unwrap());
    let job_with = |floor| frame_job("n=above, first(index), median").kernel(above(floor, 1.0));
    for session in sessions() {
        let mut pushed = Accumulator::new(session.memory(16 << 20), &job_with(1.0)).unwrap();
        pushed.clear().unwrap();
        pushed.push(&points[0]).unwrap();
        let before = pushed.snapshot().unwrap();
        pushed.clear().unwrap();
        assert_eq!(pushed.snapshot().unwrap().band("n").unwrap().sum(), 0.0);
        pushed.push(&points[1]).unwrap();
        assert_as_if_new(&pushed.snapshot().unwrap(), &job_with(1.0), &frames[1]);
        assert_as_if_new(&before, &job_with(1.0), &frames[0]);

        pushed.clear().unwrap();
        pushed.push_with(&points[0], &[("floor", 30.0)]).unwrap();
        pushed.push(&points[1]).unwrap();
        let above = |floor, rows| run(&mut Session::cpu(), &job_with(floor), rows).band("n").unwrap().to_owned();
        assert_eq!(pushed.snapshot().unwrap().band("n").unwrap(), above(30.0, &frames[0]) + above(1.0, &frames[1]));
        assert_says(pushed.push_with(&points[0], &[("flor", 1.0)]).unwrap_err(), &["parameter", "`flor`"]);
    }
    let mut plain = Accumulator::new(Session::cpu(), &frame_job("max")).unwrap();
    assert_says(plain.push_with(&points[0], &[("floor", 1.0)]).unwrap_err(), &["no kernel", "`floor`"]);
}
