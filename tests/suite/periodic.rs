//! Periodic axes, and kernels that write to any cell.

use std::collections::HashMap;

use gridfold::ndarray::s;
use gridfold::{Accumulator, Columns, Job, Kernel, Session};

use crate::support::scatter::{Scatter, assert_band, plans, sorting_plans};
use crate::support::{Folder, assert_says, bits, devices, sessions};

const SHAPE: [i64; 2] = [240, 150];
const BOUNDS: [f64; 4] = [0.0, 0.0, 240.0, 150.0];

fn kernel(source: &str) -> Kernel {
    Kernel::new("k.cu", source).unwrap()
}

fn wrapped([x, y]: [i64; 2]) -> [i64; 2] {
    [x.rem_euclid(SHAPE[0]), y.rem_euclid(SHAPE[1])]
}

const CLOUD_IN_CELL: &str = "#pragma gridfold columns(x, y, z)
    #pragma gridfold reach(1)
    #pragma gridfold plane(mass, f64, add)
    __device__ void fold(const Point& p, Cell cell, const Params&) {
        for (int dy = -1; dy <= 1; ++dy) {
            for (int dx = -1; dx <= 1; ++dx) {
                const Cell other = cell.offset(dx, dy);
                other.mass.add(p.z * fmax(0.0, 1 - fabs(p.x - other.centre(0))) * fmax(0.0, 1 - fabs(p.y - other.centre(1))));
            }
        }
    }";

#[test]
fn offsets_and_centres_go_on_past_the_ends() {
    let points = Scatter::new(6000, [-500, -160, 700, 310]);
    let mut mass = HashMap::<_, f64>::new();
    let mut counts = HashMap::<_, f64>::new();
    let mut furthest = HashMap::<_, f64>::new();
    for (at, [x, y]) in points.cells() {
        *counts.entry(wrapped([x, y])).or_default() += 1.0;
        let from_centre = points.x[at] - (x as f64 + 0.5);
        furthest.entry(wrapped([x, y])).and_modify(|most| *most = most.max(from_centre)).or_insert(from_centre);
        for [x, y] in (-1..=1).flat_map(|dx| (-1..=1).map(move |dy| [x + dx, y + dy])) {
            let share = |place: f64, cell: i64| (1.0 - (place - (cell as f64 + 0.5)).abs()).max(0.0);
            *mass.entry(wrapped([x, y])).or_default() += points.z[at] * share(points.x[at], x) * share(points.y[at], y);
        }
    }
    let job = Job::cell(1.0).bounds(BOUNDS).wrap(["x", "Y"]).stat("n=count, d=max(x - centre_x)").unwrap();
    for (mut session, is_limited) in plans(400 << 10) {
        let grid = session.run(&job.clone().kernel(kernel(CLOUD_IN_CELL)), &points.columns()).unwrap();
        assert_band(&grid, "mass", |cell| mass.get(&cell).copied().unwrap_or(0.0));
        assert_band(&grid, "n", |cell| counts.get(&cell).copied().unwrap_or(0.0));
        assert_band(&grid, "d", |cell| furthest.get(&cell).copied().unwrap_or(f64::NAN));
        assert_eq!((grid.report().points.used, grid.report().passes > 1), (6000, is_limited));
    }
}

/// Copies of the points in the periods around give the same cells with no wrapping.
#[test]
fn a_radius_a_fill_and_a_quantile_wrap_as_copies_of_the_points_would() {
    // The second grid is narrower than its margin, so that a point has several images in it.
    for (width, points) in [(240, 2500), (2, 30)] {
        let points = Scatter::new(points, [0, -3, width, 153]);
        let periods = if width > 2 { -1..=1 } else { -4..=4 };
        let shifts = || periods.clone().map(|period| f64::from(period * width));
        let x = Vec::from_iter(shifts().flat_map(|shift| points.x.iter().map(move |x| x + shift)));
        let [y, z] = [&points.y, &points.z].map(|column| column.repeat(shifts().count()));
        let job = Job::cell(1.0).bounds([0.0, 0.0, width.into(), 150.0]).radius(1.25).fill(3);
        let job = job.stat("sum, median, max").unwrap();
        let expected = Session::cpu().run(&job, &Columns::xyz(&x, &y, &z).unwrap()).unwrap();
        let inside = points.y.iter().filter(|y| (0.0..150.0).contains(*y)).count() as u64;
        for (mut session, _) in sorting_plans(900 << 10) {
            let grid = session.run(&job.clone().wrap(["x"]), &points.columns()).unwrap();
            assert!(bits(&grid) == bits(&expected), "{session:?}");
            assert_eq!(grid.report().points.used, inside);
        }
    }
}

#[test]
fn decimal_edges_are_exact_in_every_period() {
    let tenths = Vec::from_iter(-3000..3000);
    let on_edges = Vec::from_iter(tenths.iter().map(|&tenth| f64::from(tenth) / 10.0));
    let below = Vec::from_iter(on_edges.iter().map(|edge| edge.next_down()));
    let wanted = Vec::from_iter(tenths.iter().map(|tenth: &i32| f64::from((tenth - 2).rem_euclid(7))));
    for mut session in sessions() {
        for job in [Job::cell(0.1), Job::shape([7])] {
            let job = job.axes(["t"]).bounds([0.2, 0.9]).wrap(["t"]).stat("min(k), max(k)").unwrap();
            for (t, cells) in [(&on_edges, [0, 1, 2, 3, 4, 5, 6]), (&below, [1, 2, 3, 4, 5, 6, 0])] {
                let points = Columns::new().with("t", t).unwrap().with("k", &wanted).unwrap();
                let grid = session.run(&job, &points).unwrap();
                assert_eq!(
                    bits(&grid),
                    cells.repeat(2).into_iter().map(|k| f64::from(k).to_bits()).collect::<Vec<_>>()
                );
            }
        }
        let odd = Columns::new().with("t", &[f64::NAN, f64::INFINITY, f64::MAX, -1e300]).unwrap();
        let job = Job::cell(0.1).axes(["t"]).bounds([0.2, 0.9]).wrap(["t"]).stat("count").unwrap();
        let counts = session.run(&job, &odd).unwrap().report().points;
        assert_eq!((counts.invalid, counts.used), (4, 0));
    }
}

#[test]
fn a_point_too_far_to_tell_its_cell_is_invalid() {
    let far = 1_i64 << 48;
    let whole = [far - 1, 1 - far, 3, far, -far, 1_700_000_000_000_000_000];
    let floats = [&whole.map(|t| t as f64)[..], &[f64::NAN, f64::INFINITY, f64::MAX, 9.96921e36]].concat();
    let columns = [Columns::new().with("t", &whole).unwrap(), Columns::new().with("t", &floats).unwrap()];
    let job = Job::cell(1.0).axes(["t"]).bounds([0.0, 4.0]).wrap(["t"]).stat("count, max(cell_index)").unwrap();
    for mut session in sessions() {
        for (points, invalid) in columns.iter().zip([3, 7]) {
            let grid = session.run(&job, points).unwrap();
            assert_eq!(Vec::from_iter(grid.array("count").unwrap().iter().copied()), [0.0, 1.0, 0.0, 2.0]);
            let report = grid.report();
            assert_eq!((report.points.used, report.points.invalid), (3, invalid));
            assert_says(report.notes.join("\n"), &["along a periodic axis"]);
        }
        let mut accumulator = Accumulator::new(session, &job).unwrap();
        accumulator.push(&columns[0]).unwrap();
        assert_says(accumulator.snapshot().unwrap().report().notes.join("\n"), &["along a periodic axis"]);
    }
}

#[test]
fn a_tile_and_a_sparse_grid_wrap_over_the_whole_bounds() {
    let points = Scatter::new(3000, [-240, -150, 480, 300]);
    let job = |bounds| Job::cell(1.0).bounds(bounds).wrap(["x", "y"]).kernel(kernel(CLOUD_IN_CELL));
    let whole = Session::cpu().run(&job(BOUNDS), &points.columns()).unwrap();
    for mut session in sessions() {
        let tile = session.run(&job(BOUNDS).tile([200..240, 0..30]).unwrap(), &points.columns()).unwrap();
        assert_eq!(tile.band("mass").unwrap(), whole.band("mass").unwrap().slice(s![..30, 200..]));
    }
    let folder = Folder::new();
    folder.write("k.cu", CLOUD_IN_CELL);
    folder.write("in.csv", "x,y,z\n-0.25,100000.5,8\n");
    for device in devices() {
        let line = "gridfold grid in.csv --cell 1 --bounds 0,0,100000,100000 --wrap x,y --kernel k.cu -o - --device";
        let listed = folder.run(&format!("{line} {device}"));
        let with_mass = Vec::from_iter(listed.lines().filter(|row| !row.ends_with(",0")));
        assert_eq!((listed.lines().count(), with_mass), (10, vec!["x,y,mass", "0.5,0.5,2", "99999.5,0.5,6"]));
    }
}

#[test]
fn wrapping_needs_whole_cells_and_states_that_agree() {
    let folder = Folder::new();
    folder.write("in.csv", "x,y,z\n2.5,0.5,1\n");
    let refusal = |options: &str| folder.expect(2, &format!("gridfold grid in.csv --cell 1 -o - {options}")).1;
    assert_says(refusal("--wrap x"), &["cannot wrap `x`", "--bounds"]);
    assert_says(refusal("--wrap z --bounds 0,0,2,1"), &["cannot wrap `z`", "the axes are x, y"]);
    assert_says(refusal("--wrap x --bounds 0,0,3,1 --origin 0.5,0"), &["leave out --origin"]);
    assert_says(refusal("--wrap x --bounds 0,0,2.5,1"), &["0 to 2.5", "not whole cells"]);
    let save = |options: &str| folder.run(&format!("gridfold grid in.csv --cell 1 --stat count {options}"));
    save("--bounds 0,0,2,1 --wrap x -o a.gridfold");
    save("--bounds 0,0,2,1 -o plain.gridfold");
    save("--bounds 0,0,3,1 --wrap x -o longer.gridfold");
    save("--bounds 0,0,2,1 --wrap x -o b.gridfold");
    assert_eq!(folder.run("gridfold merge a.gridfold b.gridfold -o -"), "x,y,count\n0.5,0.5,2\n");
    for other in ["plain", "longer"] {
        assert_says(
            folder.expect(1, &format!("gridfold merge a.gridfold {other}.gridfold -o -")).1,
            &["periodic axes"],
        );
    }
}

/// Each point marks the cells of its own column up to its own row, wherever it is. It also marks its neighbour.
const COLUMNS_BELOW: &str = "#pragma gridfold columns(x)
    #pragma gridfold reach(all)
    #pragma gridfold plane(below, u32, add)
    #pragma gridfold plane(own, f64, add)
    __device__ void fold(const Point& p, Cell cell, const Params&) {
        const double column = (p.x - gf::low(cell, 0)) / gf::width(cell, 0);
        for (int row = -2; row < min(gf::index(cell, 1), gf::cells(cell, 1) + 2); row += 7) gf::at(cell, column, row).below.add(1);
        cell.own.add(1);
        cell.offset(3, 0).own.add(cell.centre(1));
    }";

#[test]
fn a_kernel_that_reaches_all_sees_every_point_in_every_window() {
    let points = Scatter::new(1500, [-10, -10, 250, 400]);
    for wraps in [false, true] {
        let place = |[x, y]: [i64; 2]| [if wraps { x.rem_euclid(SHAPE[0]) } else { x }, y];
        let mut below = HashMap::<_, f64>::new();
        let mut own = HashMap::<_, f64>::new();
        for (_, [x, y]) in points.cells().filter(|&(at, _)| points.z[at] != 0.0) {
            (-2..y).step_by(7).for_each(|row| *below.entry(place([x, row])).or_default() += 1.0);
            *own.entry(place([x, y])).or_default() += 1.0;
            *own.entry(place([x + 3, y])).or_default() += y as f64 + 0.5;
        }
        let job = Job::cell(1.0).bounds(BOUNDS).wrap(wraps.then_some("x")).filter("z != 0").unwrap();
        let counts = Session::cpu().run(&job, &points.columns()).unwrap().report().points;
        // A fill gives the pass margins, in which a periodic axis has more images.
        let job = job.kernel(kernel(COLUMNS_BELOW)).fill(2);
        for (mut session, is_limited) in plans(400 << 10) {
            let grid = session.run(&job, &points.columns()).unwrap();
            assert_band(&grid, "below", |cell| below.get(&cell).copied().unwrap_or(0.0));
            assert_band(&grid, "own", |cell| own.get(&cell).copied().unwrap_or(0.0));
            assert_eq!((grid.report().points, grid.report().passes > 1), (counts, is_limited));
        }
    }
}

#[test]
fn a_kernel_that_asks_of_the_grid_needs_bounds() {
    let points = Scatter::new(5, [0, 0, 2, 2]);
    let fold = |pragma: &str, body: &str| {
        kernel(&format!(
            "{pragma}\n#pragma gridfold plane(n, i32, max)\n__device__ void fold(const Point&, Cell cell, const Params&) {{ {body} }}"
        ))
    };
    let all = "#pragma gridfold reach(all)";
    for mut session in sessions() {
        let mut error = |job: Job| session.run(&job, &points.columns()).unwrap_err();
        let bounded = || Job::cell(1.0).bounds(BOUNDS);
        assert_says(error(Job::cell(1.0).kernel(fold(all, ""))), &["needs bounds", "reach(all)"]);
        assert_says(
            error(Job::cell(1.0).kernel(fold("", "cell.n.max(gf::index(cell, 0));"))),
            &["needs bounds", "gf::index"],
        );
        assert_says(error(bounded().radius(1.0).kernel(fold(all, ""))), &["radius"]);
        assert_says(error(bounded().kernel(fold("", "gf::at(cell, 0, 0).n.max(1);"))), &["reach(all)"]);
        assert_says(error(bounded().kernel(fold(all, "gf::at(cell, 0).n.max(1);"))), &["an index for each axis"]);

        let tile = bounded()
            .tile([1..2, 0..2])
            .unwrap()
            .kernel(fold("", "cell.n.max(gf::index(cell, 0) + gf::cells(cell, 1));"));
        assert!(!tile.outline(&points.columns()).unwrap().reads_index);
        let inside = Columns::xyz(&[1.5, 1.5], &[0.5, 1.5], &[0.0; 2]).unwrap();
        assert_band(&session.run(&tile, &inside).unwrap(), "n", |_| 151.0);
    }
}
