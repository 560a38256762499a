//! Runs one job in every way that it can be run, and checks that the answers agree.

use gridfold::{Grid, Job, Points, Session};

use super::{bits, has_gpu};

/// The CPU and, if there is one, a GPU that bins points itself and one that is sent cells.
pub fn ways_to_run() -> Vec<Session> {
    let gpus = [false, true].into_iter().filter(|_| has_gpu()).map(|narrow| Session::cuda(0).unwrap().narrow(narrow));
    std::iter::once(Session::cpu()).chain(gpus).collect()
}

/// The job's grid, which must have the same bits and counts on every device.
#[track_caller]
pub fn agreed(job: &Job, points: &dyn Points) -> Grid {
    let expected = Session::cpu().run(job, points).unwrap();
    for session in ways_to_run() {
        assert_same(&session.segment(5000).run(job, points).unwrap(), &expected);
    }
    expected
}

/// Like [`agreed`], and also under a limit at which the job must take several windows.
#[track_caller]
pub fn agreed_in_windows(job: &Job, points: &dyn Points, limit: u64) -> Grid {
    let expected = agreed(job, points);
    for session in ways_to_run() {
        let grid = session.memory(limit).run(job, points).unwrap();
        assert!(grid.report().passes > expected.report().passes, "{:?}", grid.report());
        assert_same(&grid, &expected);
    }
    expected
}

#[track_caller]
fn assert_same(grid: &Grid, expected: &Grid) {
    let device = &grid.report().device;
    assert_eq!((grid.geometry(), grid.report().points), (expected.geometry(), expected.report().points), "{device}");
    assert!(bits(grid) == bits(expected), "{device} gives other values");
}

/// Checks values in which NaN equals itself.
#[track_caller]
pub fn assert_values<'a>(found: impl IntoIterator<Item = &'a f64>, expected: &[f64]) {
    assert_eq!(format!("{:?}", Vec::from_iter(found)), format!("{expected:?}"));
}
