//! Vector columns and planes in users' kernels, and what makes one kernel file mean the same on both devices.

use gridfold::ndarray::{Array2, Array3, ArrayView2, Axis};
use gridfold::{Columns, Grid, Job, Kernel, Map, Outputs, Session};

use crate::support::scatter::{Scatter, plans};
use crate::support::{Folder, assert_says, bits, sessions, totals};

fn kernel(source: &str) -> Kernel {
    Kernel::new("k.cu", source).unwrap()
}

fn features(points: usize, length: usize) -> Array2<f32> {
    let mut random = fastrand::Rng::with_seed(7);
    Array2::from_shape_simple_fn((points, length), || f32::from(random.i8(..)))
}

fn scatter_max(length: usize) -> Kernel {
    kernel(&format!(
        "#define CHANNELS {length}
        #pragma gridfold columns(f[CHANNELS])
        #pragma gridfold plane(top[CHANNELS], f32, max)
        __device__ void fold(const Point& p, Cell cell, const Params&) {{
            for (int c = 0; c < p.f.size(); ++c) cell.top[c].max(p.f[c]);
        }}"
    ))
}

fn as_bits<'a>(values: impl IntoIterator<Item = &'a f64>) -> Vec<u64> {
    values.into_iter().map(|value| if value.is_nan() { f64::NAN } else { *value }.to_bits()).collect()
}

#[test]
fn a_long_vector_counts_as_one_column_however_it_is_laid_out() {
    let points = Scatter::new(1500, [0, 0, 60, 40]);
    let rows = features(1500, 70);
    let mut expected = Array3::from_elem((70, 40, 60), f64::NAN);
    for (at, [x, y]) in points.cells().filter(|&(at, _)| rows[[at, 69]] > -100.0) {
        for (element, &value) in rows.row(at).iter().enumerate() {
            let top = &mut expected[[element, y as usize, x as usize]];
            *top = top.max(value.into());
        }
    }
    let by_column = rows.t().as_standard_layout().into_owned();
    let job = Job::cell(1.0).bounds([0.0, 0.0, 60.0, 40.0]).filter("f_69 > -100").unwrap();
    let jobs = [job.clone().kernel(scatter_max(70)), job.stat("top=max(f)").unwrap()];
    for (mut session, is_limited) in plans(1 << 20) {
        for (job, layout) in jobs.iter().flat_map(|job| [(job, rows.view()), (job, by_column.t())]) {
            let grid = session.run(job, &points.columns().with_vector("f", layout).unwrap()).unwrap();
            assert!(as_bits(grid.array("top").unwrap()) == as_bits(&expected), "{session:?}");
            assert!(grid.vectors() == [("top", 70)] && (is_limited || grid.report().passes == 1));
        }
    }
}

/// A GPU keeps such vectors in shared memory, for all of a warp's points at once or for fewer.
#[test]
fn long_vectors_fold_beside_neighbours_picks_and_scalars() {
    let points = Scatter::new(333, [-1, -1, 7, 5]);
    for length in [17, 200, 2100] {
        let source = format!(
            "#pragma gridfold columns(z, f[{length}])
            #pragma gridfold reach(1)
            #pragma gridfold plane(total[{length}], f64, add)
            #pragma gridfold plane(flags[{length}], u32, or)
            #pragma gridfold plane(best, f64, pick)
            #pragma gridfold band(ends, total_0 + 1000 * total_{last} + flags_{last})
            #pragma gridfold band(picked, best)
            __device__ void fold(const Point& p, Cell cell, const Params&) {{
                if (p.z < -15) return;
                for (int c = 0; c < p.f.size(); ++c) cell.total[c].add(p.f[c]);
                cell.offset(1, 0).total[0].add(p.f[1]);
                cell.flags[{last}].or_(1 << (p.index % 8));
                cell.best.pick(p.z, p.f[{last}]);
            }}",
            last = length - 1
        );
        let rows = features(333, length);
        let points = points.columns().with_vector("f", rows.view()).unwrap();
        let job = Job::cell(1.0).bounds([0.0, 0.0, 6.0, 4.0]).wrap(["y"]).kernel(kernel(&source));
        let grids = Vec::from_iter(sessions().map(|mut session| bits(&session.run(&job, &points).unwrap())));
        assert!(grids.iter().all(|grid| *grid == grids[0]), "{length}");
    }
}

/// `max(f where ...)` has a plane for each element, where `max(f)` has one vector plane.
#[test]
fn plain_statistics_of_a_vector_are_those_of_its_elements() {
    let points = Scatter::new(3001, [-2, 0, 30, 20]);
    let singles = features(3001, 7).mapv(|value| if value > 90.0 { f32::NAN } else { value });
    let doubles = singles.mapv(f64::from);
    let integers = singles.mapv(|value| value as i32 * 1_000_001);
    let job = |condition: &str| {
        let statistics = format!("a=min(f{condition}), b=max(f{condition}), c=sum(f{condition}), d=mean(f{condition})");
        Job::cell(1.0).bounds([0.0, 0.0, 30.0, 20.0]).wrap(["y"]).radius(0.9).stat(&statistics).unwrap()
    };
    let columns = || points.columns();
    let typed = [
        columns().with_vector("f", singles.view()).unwrap(),
        columns().with_vector("f", doubles.view()).unwrap(),
        columns().with_vector("f", integers.view()).unwrap(),
    ];
    for points in &typed {
        let expected = bits(&Session::cpu().run(&job(" where x == x"), points).unwrap());
        for mut session in sessions() {
            assert!(bits(&session.run(&job(""), points).unwrap()) == expected, "{session:?}");
        }
    }
    let wide = features(3001, 300);
    let points = columns().with_vector("f", wide.view()).unwrap();
    let grid = Session::cpu().run(&Job::cell(100.0).origin([-50.0, -50.0]).stat("mean(f)").unwrap(), &points).unwrap();
    assert_eq!(totals(&grid), wide.mapv(f64::from).mean_axis(Axis(0)).unwrap().to_vec());
}

/// Each element is written as a plane of its own would be, in a neighbour too.
#[test]
fn every_kind_of_vector_plane_is_like_a_plane_for_each_element() {
    let kinds = [
        ("u32", "add", "add(v + 200)"),
        ("i64", "add", "add(v)"),
        ("f32", "add", "add(v)"),
        ("f64", "add", "add(v)"),
        ("i32", "min", "min(v)"),
        ("f32", "max", "max(v)"),
        ("f64", "min", "min(v)"),
        ("u64", "or", "or_(1ull << (v & 31))"),
        ("f64", "pick", "pick(p.z, v)"),
    ];
    let source = |is_vector: bool| {
        let mut pragmas = "#pragma gridfold columns(z, f[3])\n#pragma gridfold reach(1, 0)\n".to_owned();
        let mut body = String::new();
        for (number, (dtype, merge, call)) in kinds.iter().enumerate() {
            let suffixes = if is_vector { vec!["[3]"] } else { vec!["_0", "_1", "_2"] };
            for suffix in suffixes {
                pragmas += &format!("#pragma gridfold plane(p{number}{suffix}, {dtype}, {merge})\n");
            }
            for element in 0..3 {
                let plane = if is_vector { format!("p{number}[{element}]") } else { format!("p{number}_{element}") };
                body += &format!("v = p.f[{element}]; cell.{plane}.{call}; cell.offset(1).{plane}.{call};\n");
            }
        }
        format!("{pragmas}__device__ void fold(const Point& p, Cell cell, const Params&) {{ int v; {body} }}")
    };
    let points = Scatter::new(400, [0, 0, 20, 20]);
    let rows = features(400, 3);
    let points = points.columns().with_vector("f", rows.view()).unwrap();
    let expected = Session::cpu().run(&Job::cell(1.0).kernel(kernel(&source(false))), &points).unwrap();
    let folder = Folder::new();
    for mut session in sessions() {
        let grid = session.run(&Job::cell(1.0).kernel(kernel(&source(true))), &points).unwrap();
        assert!(grid.names() == expected.names() && bits(&grid) == bits(&expected), "{session:?}");
        for (grid, name) in [(&grid, "vectors"), (&expected, "planes")] {
            let paths = ["csv", "gridfold"].map(|kind| folder.path(&format!("{name}.{kind}")));
            Outputs::new(paths).unwrap().write(grid).unwrap();
        }
        assert!(folder.read("vectors.csv") == folder.read("planes.csv"));
        let saved = Grid::open(folder.path("vectors.gridfold")).unwrap();
        assert!(bits(&saved) == bits(&expected) && saved.vectors() == grid.vectors());
    }
}

#[test]
fn bands_work_on_each_element_of_a_plane() {
    let source = "#pragma gridfold columns(k, v[2])
        #pragma gridfold plane(total[2], f64, add)
        #pragma gridfold plane(n, u32, add)
        #pragma gridfold band(mean_v, total / n)
        #pragma gridfold band(second, total_1)
        __device__ void fold(const Point& p, Cell cell, const Params&) {
            cell.n.add(1);
            cell.total[p.k].add(p.v[0] + p.v[1]);
        }";
    // The elements of `v` are of different types, and the index is a float.
    let points = Columns::xyz(&[0.5; 2], &[0.5; 2], &[0.0; 2]).unwrap().with("k", &[0.0, 1.5]).unwrap();
    let points = points.with("v_0", &[1u8, 2]).unwrap().with("v_1", &[0.5f32, 4.0]).unwrap();
    for mut session in sessions() {
        let grid = session.run(&Job::cell(1.0).kernel(kernel(source)), &points).unwrap();
        assert_eq!((grid.names(), totals(&grid)), (vec!["mean_v_0", "mean_v_1", "second"], vec![0.75, 3.0, 6.0]));
    }
}

#[test]
fn an_index_outside_a_vector_is_an_error_that_names_it() {
    let rows = features(40, 8);
    let points = Scatter::new(40, [0, 0, 3, 3]);
    let short: ArrayView2<'_, f32> = rows.view().split_at(Axis(1), 2).0;
    let points = points.columns().with_vector("f", rows.view()).unwrap().with_vector("g", short).unwrap();
    let fold = |columns: &str, body: &str| {
        Job::cell(1.0).kernel(kernel(&format!(
            "#pragma gridfold columns({columns})\n#pragma gridfold plane(h[3], u32, add)\n#pragma gridfold param(at, 0)
            __device__ void fold(const Point& p, Cell cell, const Params& params) {{ {body} }}"
        )))
    };
    for mut session in sessions() {
        let mut error = |job: Job| session.run(&job, &points).unwrap_err();
        for index in ["3", "-0.5", "1ull << 32", "NAN"] {
            let job = fold("z", &format!("cell.h[{index}].add(1);"));
            assert_says(error(job), &["index outside the plane `h`", "from 0 to 2"]);
        }
        assert_says(error(fold("g[2], f[8]", "cell.h[0].add(p.f[1 << 30]);")), &["the column `f`", "from 0 to 7"]);
        assert_says(error(fold("f[8], g[2]", "cell.h[0].add(p.g[-1]);")), &["the column `g`"]);
        assert_says(error(fold("f[7]", "")), &["`f` has 8 elements", "columns(f[8])"]);
        assert_says(error(fold("f", "")), &["`f` is a vector of 8"]);
        assert_says(error(fold("z", "cell.h.add(1);")), &["choose an element"]);

        let map = |index: usize| {
            let function = format!("__device__ double map(const Point& p, const Params&) {{ return p.f[{index}]; }}");
            Map::kernel(kernel(&format!("#pragma gridfold columns(f[8])\n{function}"))).unwrap()
        };
        let mut out = [0f32; 40];
        session.map(&map(7), &points, &mut out).unwrap();
        assert!(out.iter().eq(rows.column(7)));
        assert_says(session.map(&map(8), &points, &mut out).unwrap_err(), &["the column `f`"]);
    }
    for pragma in ["columns(f[0])", "plane(h[N], u32, add)", "finish(a[5000])"] {
        assert_says(
            Kernel::new("k.cu", &format!("#pragma gridfold {pragma}")).unwrap_err(),
            &["k.cu:1", "from 1 to 4096"],
        );
    }
}

/// The planes are too large for each thread to have its own, and all the points are in a few cells.
#[test]
fn threads_that_share_planes_lose_no_write() {
    let source = "#pragma gridfold reach(1)
        #pragma gridfold plane(n[2], u64, add)
        __device__ void fold(const Point&, Cell cell, const Params&) {
            cell.n[0].add(1);
            for (int d = -1; d <= 1; ++d) cell.offset(d, d).n[1].add(2);
        }";
    let points = Scatter::new(2_000_000, [10, 10, 30, 13]);
    let job = Job::cell(1.0).bounds([0.0, 0.0, 1500.0, 1200.0]).kernel(kernel(source));
    let mut session = Session::cpu().threads(4).memory(100 << 20);
    let plan = session.plan(&job, &points.columns()).unwrap();
    assert!(
        plan.threads == 4 && plan.buffers.iter().any(|row| row.name == "planes" && row.bytes < 40 << 20),
        "{plan:?}"
    );
    let grid = session.run(&job, &points.columns()).unwrap();
    assert_eq!(["n_0", "n_1"].map(|name| grid.band(name).unwrap().sum()), [2e6, 12e6]);

    let ones = Array2::<f32>::ones((2_000_000, 5));
    let job = Job::cell(1.0).bounds([0.0, 0.0, 900.0, 900.0]).stat("n=sum(f)").unwrap();
    let grid = session.run(&job, &points.columns().with_vector("f", ones.view()).unwrap()).unwrap();
    assert_eq!((grid.report().threads, grid.array("n").unwrap().sum()), (4, 1e7));
}

#[test]
fn vector_types_and_the_standard_names_are_there_unless_the_kernel_has_its_own() {
    let source = |before: &str| {
        format!(
            "#include <cmath>\n#include <cstdint>\n{before}
            #pragma gridfold columns(x, y, z)
            #pragma gridfold plane(length, f64, max)
            __device__ void fold(const Point& p, Cell cell, const Params&) {{
                const float3 v = make_float3(p.x, p.y, p.z);
                cell.length.max(std::sqrt(v.x * v.x + v.y * v.y + v.z * v.z) + std::uint8_t(257));
            }}"
        )
    };
    let points = Columns::xyz(&[2.0], &[3.0], &[6.0]).unwrap();
    let length = |session: &mut Session, before| {
        totals(&session.run(&Job::cell(1.0).kernel(kernel(&source(before))), &points).unwrap())
    };
    for mut session in sessions() {
        assert_eq!(length(&mut session, ""), [8.0]);
    }
    let own = "struct float3 { double x, y, z; };\nfloat3 make_float3(double x, double y, double z) { return {2 * x, 2 * y, 2 * z}; }";
    assert_eq!(length(&mut Session::cpu(), own), [15.0]);
}
