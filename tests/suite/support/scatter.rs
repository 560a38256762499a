//! Random points for tests that work out a kernel's answer point by point, and the sessions that must all give it.

use gridfold::{Columns, Grid, Session};

use super::devices;

/// Coordinates are multiples of a quarter and heights are whole, so that every sum is exact.
pub struct Scatter {
    pub x: Vec<f64>,
    pub y: Vec<f64>,
    pub z: Vec<f64>,
}

impl Scatter {
    /// `area` is the low corner and then the high one.
    pub fn new(points: usize, area: [i32; 4]) -> Self {
        let mut random = fastrand::Rng::with_seed(points as u64);
        let mut between = |low: i32, high: i32, unit: f64| {
            Vec::from_iter((0..points).map(|_| f64::from(random.i32(low..high)) * unit))
        };
        Self {
            x: between(4 * area[0], 4 * area[2], 0.25),
            y: between(4 * area[1], 4 * area[3], 0.25),
            z: between(-20, 20, 1.0),
        }
    }

    pub fn columns(&self) -> Columns<'_> {
        Columns::xyz(&self.x, &self.y, &self.z).unwrap()
    }

    /// Each point's index, and the cell of size 1 that holds it.
    pub fn cells(&self) -> impl Iterator<Item = (usize, [i64; 2])> {
        (0..self.x.len()).map(|at| (at, [self.x[at].floor() as i64, self.y[at].floor() as i64]))
    }
}

/// On each device, a session with all the memory and one with this limit. Then a GPU for which the host bins the points.
///
/// Each comes with whether it has the limit.
pub fn plans(limit: u64) -> Vec<(Session, bool)> {
    plans_with([limit; 2])
}

/// The same, with room on a GPU for the table of counts that its sort takes.
pub fn sorting_plans(limit: u64) -> Vec<(Session, bool)> {
    plans_with([limit, limit + (2 << 20)])
}

fn plans_with(limits: [u64; 2]) -> Vec<(Session, bool)> {
    let mut plans = Vec::new();
    for (device, limit) in devices().into_iter().zip(limits) {
        let open = || device.parse::<Session>().unwrap().threads(3).segment(701);
        plans.extend([(open(), false), (open().memory(limit), true)]);
        if device == "cuda" {
            plans.push((open().narrow(true), false));
        }
    }
    plans
}

/// Fails at the first cell of a band that is not what `expected` gives for its column and row.
#[track_caller]
pub fn assert_band(grid: &Grid, name: &str, expected: impl Fn([i64; 2]) -> f64) {
    for ((y, x), &found) in grid.band(name).unwrap().indexed_iter() {
        let expected = expected([x as i64, y as i64]);
        let is_right = found == expected || found.is_nan() && expected.is_nan();
        assert!(is_right, "`{name}` is {found} at {x}, {y}, and not {expected}: {:?}", grid.report());
    }
}
