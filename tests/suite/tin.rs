//! `tin`: the triangles are Delaunay's, and every tie is broken alike on each device, in each tile and under each limit.

use gridfold::ndarray::s;
use gridfold::{Accumulator, Columns, Job, Session, Synthetic};

use crate::support::agreement::{agreed, agreed_in_windows, assert_values};
use crate::support::{Folder, assert_says, bits, has_gpu, on_real_gpu, sessions};

struct Cloud([Vec<f64>; 3]);

impl Cloud {
    fn of(points: impl IntoIterator<Item = [f64; 3]>) -> Self {
        let points = Vec::from_iter(points);
        Self([0, 1, 2].map(|axis| points.iter().map(|point| point[axis]).collect()))
    }

    fn columns(&self) -> Columns<'_> {
        Columns::xyz(&self.0[0], &self.0[1], &self.0[2]).unwrap()
    }
}

type Place = [i64; 2];

fn area(a: Place, b: Place, c: Place) -> i64 {
    (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])
}

fn squared(a: Place, b: Place) -> i64 {
    (a[0] - b[0]).pow(2) + (a[1] - b[1]).pow(2)
}

/// The definition, by trying every triangle. The places are whole numbers, so it is exact.
fn by_definition(points: &[(Place, f64)], centre: Place, longest: i64) -> f64 {
    let is_first = |at: usize| points[..at].iter().all(|earlier| earlier.0 != points[at].0);
    let counts = |&at: &usize| is_first(at) && squared(points[at].0, centre) <= longest * longest;
    let mut near = Vec::from_iter((0..points.len()).filter(counts).map(|at| points[at]));
    near.sort_by_key(|point| point.0);
    // Each point is lifted onto a paraboloid, and then a little more the later it is in (x, y) order.
    let is_inside = |corners: [usize; 3], other: usize| {
        let [a, b, c] = corners.map(|at| near[at].0);
        let place = near[other].0;
        let weights = [area(place, b, c), area(a, place, c), area(a, b, place), -area(a, b, c)];
        let all = [corners[0], corners[1], corners[2], other];
        let below: i64 = all.iter().zip(weights).map(|(&at, weight)| weight * squared(near[at].0, centre)).sum();
        let last = (0..4).max_by_key(|&at| all[at]).unwrap();
        below > 0 || below == 0 && weights[last] > 0
    };
    for a in 0..near.len() {
        for (b, c) in (a + 1..near.len()).flat_map(|b| (a + 1..near.len()).map(move |c| (b, c))) {
            let [first, second, third] = [a, b, c].map(|at| near[at].0);
            let weights = [area(centre, second, third), area(first, centre, third), area(first, second, centre)];
            let total: i64 = weights.iter().sum();
            if total == 0 || weights.iter().any(|&weight| weight < 0) {
                continue;
            }
            let edges = [squared(first, second), squared(second, third), squared(third, first)];
            let mut others = (0..near.len()).filter(|other| ![a, b, c].contains(other));
            if edges.iter().all(|&edge| edge <= longest * longest) && !others.any(|other| is_inside([a, b, c], other)) {
                return [a, b, c].iter().zip(weights).map(|(&at, weight)| near[at].1 * weight as f64).sum::<f64>()
                    / total as f64;
            }
        }
    }
    f64::NAN
}

#[test]
fn every_cell_is_as_the_definition_says() {
    let mut random = fastrand::Rng::with_seed(16);
    let mut sessions = Vec::from_iter(sessions());
    let (mut with_value, mut without) = (0, 0);
    for case in 0..60 {
        // A coarse lattice gives many points on one line, on one circle, at one place and at a centre.
        let step = [1, 2, 4, 8][case % 4];
        let longest = [5, 10, 13, 20, 40, 90][case % 6];
        let place =
            |random: &mut fastrand::Rng| [0; 2].map(|_| random.i64(-4..44) / step * step + (case as i64 / 4) % 2);
        let points = Vec::from_iter((0..random.usize(3..45)).map(|_| (place(&mut random), random.f64())));
        let cloud = Cloud::of(points.iter().map(|&([x, y], z)| [x as f64, y as f64, z]));
        let job = Job::cell(2.0).bounds([0.0, 0.0, 40.0, 40.0]).stat(&format!("t=tin(z, {longest})")).unwrap();
        // The emulated GPU is slow.
        let devices = if on_real_gpu() || case % 5 == 0 { 2 } else { 1 };
        let grids = Vec::from_iter(
            sessions.iter_mut().take(devices).map(|session| session.run(&job, &cloud.columns()).unwrap()),
        );
        assert!(grids.iter().all(|grid| bits(grid) == bits(&grids[0])), "case {case}");
        for ((row, column), &found) in grids[0].band("t").unwrap().indexed_iter() {
            let expected = by_definition(&points, [column, row].map(|at| 2 * at as i64 + 1), longest);
            let agrees = (found - expected).abs() < 1e-12 || found.is_nan() && expected.is_nan();
            assert!(agrees, "case {case}, cell {column}, {row}: {found}, not {expected}");
            *if found.is_nan() { &mut without } else { &mut with_value } += 1;
        }
    }
    assert!(with_value > 4000 && without > 4000, "{with_value} cells have a value, and {without} have none");
}

/// Points that floats put nearly, but seldom exactly, on one line or circle: a turned lattice, a ring and an upright lattice.
fn awkward(origin: [f64; 2]) -> Vec<[f64; 3]> {
    let pairs = |side: i32| (0..side * side).map(move |at| [at % side, at / side].map(f64::from));
    let turned = pairs(14).map(|[i, j]| [0.3 * i + 0.1 * j, 0.3 * j - 0.1 * i + 1.55]);
    let ring = (0..48)
        .map(|at| f64::from(at) * std::f64::consts::TAU / 48.0)
        .map(|angle| [8.05 + 2.0 * angle.cos(), 2.05 + 2.0 * angle.sin()]);
    let upright = pairs(20).map(|[i, j]| [0.05 + 0.2 * i, 6.05 + 0.2 * j]);
    let mut random = fastrand::Rng::with_seed(3);
    turned.chain(ring).chain(upright).map(|[x, y]| [origin[0] + x, origin[1] + y, random.f64()]).collect()
}

#[test]
fn ties_are_broken_alike_on_every_device_in_any_order_and_in_tiles() {
    for [x, y] in [[0.0, 0.0], [-5.0, -2.05], [500_000.0, 6_800_000.0]] {
        let mut points = awkward([x, y]);
        let job = |[west, south]: [f64; 2]| {
            let job = Job::cell(0.1).origin([x, y]).bounds([x + west, y + south, x + 10.5, y + 10.0]);
            job.stat("a=tin(z, 4.5), b=tin(z, 0.4), plane=tin(x + 2 * y, 4.5)").unwrap()
        };
        let whole = agreed(&job([0.0, 0.0]), &Cloud::of(points.clone()).columns());
        points.reverse();
        let tile = agreed(&job([3.0, 2.0]), &Cloud::of(points).columns());
        for name in whole.names() {
            let expected = whole.band(name).unwrap().slice_move(s![20.., 30..]).mapv(f64::to_bits);
            assert!(tile.band(name).unwrap().mapv(f64::to_bits) == expected, "{name} from {x}, {y}");
        }
        let [columns, rows] = [0, 1].map(|axis| whole.geometry().axes()[axis].centres());
        let plane = whole.band("plane").unwrap();
        let known = Vec::from_iter(plane.indexed_iter().filter(|(_, value)| !value.is_nan()));
        assert!(known.len() > 6000, "{}", known.len());
        assert!(known.iter().all(|&((row, column), value)| (value - columns[column] - 2.0 * rows[row]).abs() < 1e-7));
    }
}

#[test]
fn a_lake_has_values_only_where_short_triangles_span_it() {
    let mut random = fastrand::Rng::with_seed(5);
    let lakes = [([20.0, 20.0], 9.0), ([70.0, 40.0], 30.0)];
    let from = |[x, y]: [f64; 2], middle: [f64; 2]| (x - middle[0]).hypot(y - middle[1]);
    let places = std::iter::repeat_with(|| [110.0 * random.f64(), 80.0 * random.f64()]).take(6000);
    let land = places.filter(|&place| lakes.iter().all(|&(middle, radius)| from(place, middle) > radius));
    let cloud = Cloud::of(land.map(|[x, y]| [x, y, x * y]));
    let grid = agreed(&Job::cell(1.0).stat("t=tin(z, 25)").unwrap(), &cloud.columns());
    for ((row, column), value) in grid.band("t").unwrap().indexed_iter() {
        let [small, large] = lakes.map(|(middle, _)| from([column as f64 + 0.5, row as f64 + 0.5], middle));
        assert!(small > 9.0 || !value.is_nan());
        assert!(large > 26.0 || value.is_nan());
    }
}

#[test]
fn no_limit_changes_a_value() {
    let job = Job::cell(3.0).stat("a=tin(z, 30 where classification == 2), b=tin(intensity, 20), c=median(z)").unwrap();
    let points = Synthetic::new(20_000);
    agreed_in_windows(&job, &points, 3 << 20);
    if has_gpu() {
        let points = Synthetic::new(40_000);
        let crowded = Job::cell(100.0).stat("tin(z, 300)").unwrap();
        let on_host = Session::cuda(0).unwrap().memory(3 << 20).run(&crowded, &points).unwrap();
        assert_says(on_host.report().notes.concat(), &["`tin` is computed on the CPU"]);
        assert!(bits(&on_host) == bits(&Session::cpu().run(&crowded, &points).unwrap()));
    }
}

#[test]
fn a_crowded_cell_goes_through_a_temporary_file() {
    let job = Job::cell(1000.0).stat("tin(z, 30)").unwrap();
    let points = Synthetic::new(80_000);
    let whole = Session::cpu().run(&job, &points).unwrap();
    assert!(!f64::from_bits(bits(&whole)[0]).is_nan());
    assert!(bits(&Session::cpu().memory(1 << 20).run(&job, &points).unwrap()) == bits(&whole));
}

#[test]
fn the_earliest_point_at_a_place_counts_and_nan_is_skipped() {
    let corners = [
        [0.0, 0.0, f64::NAN],
        [0.0, 0.0, 4.0],
        [4.0, 0.0, 8.0],
        [0.0, 4.0, 12.0],
        [-0.0, 1e-40, 99.0],
        [4.0, 0.0, 99.0],
    ];
    let grid = agreed(&Job::cell(2.0).bounds([0.0, 0.0, 4.0, 4.0]).stat("tin").unwrap(), &Cloud::of(corners).columns());
    assert_values(grid.band("tin").unwrap(), &[7.0, 9.0, 11.0, f64::NAN]);
}

#[test]
fn an_accumulator_interpolates_between_all_its_batches() {
    let points = awkward([0.0; 2]);
    let job = Job::cell(0.5).bounds([0.0, 0.0, 10.0, 10.0]).stat("tin(z, 3)").unwrap();
    let run = |points: &[[f64; 3]]| bits(&Session::cpu().run(&job, &Cloud::of(points.to_vec()).columns()).unwrap());
    for session in sessions() {
        let mut accumulator = Accumulator::new(session.memory(64 << 20), &job).unwrap();
        for end in [322, 644] {
            accumulator.push(&Cloud::of(points[end - 322..end].to_vec()).columns()).unwrap();
            let grid = accumulator.snapshot().unwrap();
            assert!(bits(&grid) == run(&points[..end]));
        }
    }
}

#[test]
fn mistakes_name_their_cause() {
    let folder = Folder::new();
    let cases = [
        ("--cell 5 --stat 'tin(z, x)'", "the longest edge as a positive number"),
        ("--cell 5 --stat 'tin(z, 0)'", "the longest edge as a positive number"),
        ("--cell 5 --stat 'tin(z, 1e9)'", "use 10240 or less"),
        ("--cell 5,5,5 --stat tin", "two axes"),
        ("--cell 5 --radius 9 --stat tin", "cannot have a radius"),
        ("--cell 5 --bounds 0,0,10,10 --wrap x --stat tin", "periodic"),
        ("--cell 5 --stat 'max(tin(z))'", "`tin` is an aggregate"),
        ("--cell 5 --stat 'slope(tin(z))' -o a.gridfold", "has no state"),
    ];
    for (options, cause) in cases {
        let output = if options.contains("-o") { "" } else { "-o a.tif" };
        assert_says(folder.expect(2, &format!("gridfold grid synthetic:100 {options} {output}")).1, &[cause]);
    }
}
