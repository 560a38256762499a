//! Users' `gather` and `finish`, which are called once for each cell.

use std::collections::HashMap;

use gridfold::ndarray::Array2;
use gridfold::{Accumulator, Columns, ErrorKind, Job, Kernel, Session};

use crate::support::scatter::{Scatter, assert_band, sorting_plans};
use crate::support::{Folder, assert_says, bits, devices, sessions, totals};

const BOUNDS: [f64; 4] = [0.0, 0.0, 200.0, 120.0];

fn kernel(source: &str) -> Kernel {
    Kernel::new("k.cu", source).unwrap()
}

/// The indexes of the points in each cell, ascending. `period` is that of `x`, if it wraps.
fn by_cell(points: &Scatter, period: Option<i64>) -> impl Fn([i64; 2]) -> Vec<usize> {
    let wrapped = move |[x, y]: [i64; 2]| [period.map_or(x, |period| x.rem_euclid(period)), y];
    let mut cells = HashMap::<_, Vec<_>>::new();
    points.cells().for_each(|(at, cell)| cells.entry(wrapped(cell)).or_default().push(at));
    move |cell| cells.get(&wrapped(cell)).cloned().unwrap_or_default()
}

const MEDIAN: &str = "#pragma gridfold sort(z)
    #pragma gridfold gather(middle)
    __device__ void gather(gf::Points points, gf::Out out, const Params&) {
        out.middle = (double(points[(points.size() - 1) / 2].z) + points[points.size() / 2].z) / 2;
    }";

#[test]
fn a_gathered_median_is_the_built_in_one_for_every_type_of_key() {
    let points = Scatter::new(20_000, [0, 0, 40, 30]);
    let singles = Vec::from_iter(points.z.iter().map(|&z| z as f32));
    let shorts = Vec::from_iter(points.z.iter().map(|&z| z as i16));
    let longs = Vec::from_iter(points.z.iter().map(|&z| z as i64));
    let places = || Columns::new().with("x", &points.x).unwrap().with("y", &points.y).unwrap();
    let typed = [
        points.columns(),
        places().with("z", &singles).unwrap(),
        places().with("z", &shorts).unwrap(),
        places().with("z", &longs).unwrap(),
    ];
    let expected = Session::cpu().run(&Job::cell(1.0).stat("median").unwrap(), &typed[0]).unwrap();
    for (points, (mut session, _)) in
        typed.iter().flat_map(|points| sorting_plans(300 << 10).into_iter().take(4).map(move |plan| (points, plan)))
    {
        assert!(
            bits(&session.run(&Job::cell(1.0).kernel(kernel(MEDIAN)), points).unwrap()) == bits(&expected),
            "{session:?}"
        );
    }
}

/// The digest depends on the order of the points, in the cell and in each of its neighbours.
const NEIGHBOURS: &str = "#pragma gridfold columns(x, z, f[6])
    #pragma gridfold reach(2, 1)
    #pragma gridfold gather(digest, sizes[3], middle)
    SORT
    __device__ void gather(gf::Points points, gf::Out out, const Params&) {
        u32 digest = 0;
        for (int dy = -1; dy <= 1; ++dy) {
            out.sizes[dy + 1] = points.offset(0, dy).size();
            for (int dx = -2; dx <= 2; ++dx) {
                for (const Point p : points.offset(dx, 0).offset(0, dy)) digest = 31 * digest + u32(p.index) + i32(4 * p.x) + p.f[5];
            }
        }
        out.digest = digest;
        out.middle = points.offset(1, 0).centre(0);
    }";

#[test]
fn a_gather_sees_its_neighbours_in_order_with_no_seams() {
    let mut points = Scatter::new(9000, [-4, -4, 100, 124]);
    points.z.iter_mut().step_by(9).for_each(|z| *z = if *z < 0.0 { f64::NAN } else { -0.0 });
    let features = Array2::from_shape_fn((9000, 6), |(at, element)| (at * element % 251) as u8);
    let columns = points.columns().with_vector("f", features.view()).unwrap();
    for (sorts, period) in [(true, None), (false, Some(200))] {
        let in_cell = by_cell(&points, period);
        let ordered = |cell| {
            let mut indexes = in_cell(cell);
            indexes.sort_by_key(|&at| sorts.then(|| (points.z[at].is_nan(), points.z[at] as i64)));
            indexes
        };
        let around = |[x, y]: [i64; 2]| {
            Vec::from_iter((-1..=1).flat_map(|dy| (-2..=2).map(move |dx| [x + dx, y + dy])).flat_map(ordered))
        };
        let if_called = |cell, value: f64| if around(cell).is_empty() { f64::NAN } else { value };
        let mix = |digest: u32, at: usize| {
            digest
                .wrapping_mul(31)
                .wrapping_add(at as u32 + u32::from(features[[at, 5]]))
                .wrapping_add_signed((4.0 * points.x[at]) as i32)
        };
        let source = NEIGHBOURS.replace("SORT", if sorts { "#pragma gridfold sort(z)" } else { "" });
        let job = Job::cell(1.0).bounds(BOUNDS).wrap(period.map(|_| "x")).kernel(kernel(&source));
        for (mut session, is_limited) in sorting_plans(900 << 10) {
            let grid = session.run(&job, &columns).unwrap();
            assert_band(&grid, "digest", |cell| if_called(cell, around(cell).into_iter().fold(0, mix).into()));
            assert_band(&grid, "sizes_2", |[x, y]| if_called([x, y], in_cell([x, y + 1]).len() as f64));
            assert_band(&grid, "middle", |cell| if_called(cell, cell[0] as f64 + 1.5));
            assert_eq!(grid.report().passes > 1, is_limited);
        }
    }
}

/// `fold` writes to a neighbour and `finish` reads another, so a point's effect travels twice the reach.
const EVERY_STAGE: &str = "#pragma gridfold columns(z)
    #pragma gridfold reach(1)
    #pragma gridfold param(scale, 1)
    #pragma gridfold plane(total[2], i32, add)
    #pragma gridfold gather(n)
    #pragma gridfold finish(rise, next)
    #pragma gridfold band(twice, 2 * rise)
    __device__ void fold(const Point& p, Cell cell, const Params&) { cell.offset(-1, -1).total[1].add(p.z); }
    __device__ void gather(gf::Points points, gf::Out out, const Params&) { out.n = points.offset(0, 1).size(); }
    __device__ void finish(gf::Folded cell, gf::Out out, const Params& params) {
        out.rise = params.scale * (cell.offset(1, 1).total[1] - cell.total[1]);
        if (cell.offset(0, 1).n > 0) out.next = cell.offset(0, 1).n + cell.centre(1);
    }";

#[test]
fn a_finish_reads_folded_and_gathered_neighbours_with_no_seams() {
    let points = Scatter::new(7000, [-4, -4, 204, 124]);
    for period in [None, Some(200)] {
        let in_cell = by_cell(&points, period);
        let total = |[x, y]: [i64; 2]| in_cell([x + 1, y + 1]).iter().map(|&at| points.z[at]).sum::<f64>();
        let job = Job::cell(1.0).bounds(BOUNDS).wrap(period.map(|_| "x"));
        let job = job.kernel(kernel(EVERY_STAGE).param("scale", 3.0).unwrap());
        for (mut session, is_limited) in sorting_plans(800 << 10) {
            let grid = session.run(&job, &points.columns()).unwrap();
            assert_eq!(grid.names(), ["n", "rise", "next", "twice"]);
            assert_band(&grid, "twice", |[x, y]| 6.0 * (total([x + 1, y + 1]) - total([x, y])));
            assert_band(&grid, "next", |[x, y]| match in_cell([x, y + 2]).len() {
                0 => f64::NAN,
                count => count as f64 + y as f64 + 0.5,
            });
            assert_eq!(grid.report().passes > 1, is_limited);
        }
    }
}

#[test]
fn a_finish_reads_every_kind_of_plane_as_a_band_does() {
    let every = include_str!("every_plane.cu");
    let planes = every.lines().filter_map(|line| line.strip_prefix("#pragma gridfold plane(")?.split(',').next());
    let planes = Vec::from_iter(planes.filter(|&name| name != "never"));
    let copies = Vec::from_iter(planes.iter().enumerate().map(|(at, name)| format!("out.read[{at}] = cell.{name};")));
    let finishing = format!(
        "{every}\n#pragma gridfold finish(read[{}])
        __device__ void finish(gf::Folded cell, gf::Out out, const Params&) {{ {} }}",
        planes.len(),
        copies.concat()
    );
    let points =
        Columns::xyz(&[0.5; 3], &[0.5; 3], &[-3.0, 5.0, -7.0]).unwrap().with("intensity", &[1u16, 2, 2]).unwrap();
    let job = |source| {
        Job::cell(1.0).bounds([0.0, 0.0, 3.0, 1.0]).kernel(kernel(source).table("gain", [0.0, 0.5, 0.25]).unwrap())
    };
    let expected = bits(&Session::cpu().run(&job(every), &points).unwrap());
    for mut session in sessions() {
        assert!(planes.len() > 10 && bits(&session.run(&job(&finishing), &points).unwrap()) == expected, "{session:?}");
    }
}

#[test]
fn a_large_cell_takes_all_the_memory_or_says_what_it_needs() {
    let mut points = Scatter::new(120_000, [0, 0, 1, 1]);
    points.x[..100].iter_mut().for_each(|x| *x += 1.0);
    let job = Job::cell(1.0).kernel(kernel(MEDIAN));
    let expected = totals(&Session::cpu().run(&Job::cell(1.0).stat("median").unwrap(), &points.columns()).unwrap());
    for device in devices() {
        let run = |limit| device.parse::<Session>().unwrap().memory(limit).run(&job, &points.columns());
        let error = run(3 << 20).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Memory);
        assert_says(error, &["too many points for `gather`", "119,900", "3.7 MiB"]);
        assert_eq!(totals(&run(8 << 20).unwrap()), expected);
    }
}

#[test]
fn an_accumulator_gathers_all_the_points_so_far() {
    let points = Scatter::new(3000, [0, 0, 20, 12]);
    let job = Job::cell(1.0).bounds([0.0, 0.0, 20.0, 12.0]).kernel(kernel(EVERY_STAGE));
    let part = |rows: std::ops::Range<usize>| {
        Columns::xyz(&points.x[rows.clone()], &points.y[rows.clone()], &points.z[rows]).unwrap()
    };
    for session in sessions() {
        let mut accumulator = Accumulator::new(session.memory(64 << 20), &job).unwrap();
        for end in [1000, 2000, 3000] {
            accumulator.push(&part(end - 1000..end)).unwrap();
            assert!(bits(&accumulator.snapshot().unwrap()) == bits(&Session::cpu().run(&job, &part(0..end)).unwrap()));
        }
    }
}

#[test]
fn cells_that_were_given_a_number_have_rows_and_there_is_no_state() {
    let folder = Folder::new();
    folder.write("in.csv", "x,y,z\n0.5,0.5,1\n4.5,0.5,2\n");
    folder.write("far.csv", "x,y,z\n0.5,0.5,1\n70000.5,70000.5,2\n70000.5,70000.5,5\n");
    folder.write("median.cu", MEDIAN);
    folder.write(
        "left.cu",
        "#pragma gridfold columns(z)\n#pragma gridfold plane(top, f64, max)\n#pragma gridfold reach(1)\n#pragma gridfold finish(left)
        __device__ void fold(const Point& p, Cell cell, const Params&) { cell.top.max(p.z); }
        __device__ void finish(gf::Folded cell, gf::Out out, const Params&) { out.left = cell.offset(-1).top; }",
    );
    for device in devices() {
        let grid = |options: &str| folder.run(&format!("gridfold grid {options} --cell 1 --device {device} -o -"));
        assert_eq!(grid("in.csv --kernel left.cu"), "x,y,left\n0.5,0.5,\n1.5,0.5,1\n4.5,0.5,\n");
        // The cell past the end has a value too, which fills the last hole.
        assert_eq!(grid("in.csv --kernel left.cu --fill 1"), "x,y,left\n0.5,0.5,1\n1.5,0.5,1\n2.5,0.5,1\n4.5,0.5,2\n");
        assert_eq!(grid("far.csv --kernel median.cu"), "x,y,middle\n0.5,0.5,1\n70000.5,70000.5,3.5\n");
    }
    for (options, band) in [("left.cu -o s.gridfold", "`left`"), ("median.cu --checkpoint c -o -", "`middle`")] {
        let refusal = folder.expect(2, &format!("gridfold grid in.csv --cell 1 --kernel {options}")).1;
        assert_says(refusal, &[band, "no state"]);
    }
}

#[test]
fn mistakes_in_any_function_name_their_cause() {
    let points = Scatter::new(9, [0, 0, 2, 2]);
    let fold = "#pragma gridfold plane(n, u32, add)\n__device__ void fold(const Point&, Cell cell, const Params&) { cell.n.add(1); }\n";
    let gather =
        |body: &str| format!("__device__ void gather(gf::Points points, gf::Out out, const Params&) {{ {body} }}\n");
    let finish =
        |body: &str| format!("__device__ void finish(gf::Folded cell, gf::Out out, const Params&) {{ {body} }}\n");
    let gathering = |body| {
        format!(
            "#pragma gridfold columns(z)\n#pragma gridfold reach(1)\n#pragma gridfold gather(a, v[2])\n{}",
            gather(body)
        )
    };
    let finishing = |body| format!("{fold}#pragma gridfold reach(1)\n#pragma gridfold finish(b)\n{}", finish(body));
    let cases = [
        (gathering("out.a = points[points.size()].z;"), "outside the points of a cell"),
        (gathering("out.v[2] = 1;"), "outside the band `v`"),
        (gathering("out.a = points.offset(2, 0).size();"), "further than its reach of 1"),
        (gathering("out.a = points.z;"), "points[i].z"),
        (gathering("out.c = 1;"), "list each band"),
        (gathering("out.b = 1;") + &finishing(""), "sets `b` in the wrong function"),
        (gathering("") + &finishing("out.v[0] = 1;"), "sets `v` in the wrong function"),
        (finishing("out.b = cell.offset(0, 0, 1).n;"), "further than its reach of 1"),
        (finishing("out.b = cell.center(0);"), "spelt `centre`"),
        (finishing("").replace("gf::Out out", "gf::Out& out"), "by value"),
        (fold.replace("Cell cell", "Cell& cell"), "by value"),
        (fold.replace("add(1)", "add(cell.center(0))"), "spelt `centre`"),
        (format!("{fold}{}", finish("")), "#pragma gridfold finish(a, b)"),
        (format!("{fold}#pragma gridfold gather(a)"), "no function named `gather`"),
        (format!("{fold}#pragma gridfold sort(z)"), "no `gather`"),
    ];
    for mut session in sessions() {
        for (source, phrase) in &cases {
            assert_says(session.run(&Job::cell(1.0).kernel(kernel(source)), &points.columns()).unwrap_err(), &[phrase]);
        }
    }
}
