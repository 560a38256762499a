//! Tables of numbers, in `bin` and in kernels.

use std::sync::Arc;

use gridfold::{Columns, Grid, Job, Kernel, Map, Session, Table};

use crate::support::agreement::{agreed, assert_values, ways_to_run};
use crate::support::samples::npy;
use crate::support::{Folder, assert_says, sessions, totals};

const NAN: f64 = f64::NAN;
const INFINITY: f64 = f64::INFINITY;

fn one_point() -> Columns<'static> {
    Columns::xyz(&[0.5], &[0.5], &[1.0]).unwrap()
}

#[test]
fn bin_counts_the_edges_that_are_at_most_a_value() {
    let tables = [
        Vec::new(),
        vec![1.0],
        vec![1.0, 1.0, 1.0, 2.0, 2.0],
        vec![-INFINITY, 0.0, INFINITY],
        vec![-f64::MAX, f64::MAX],
        Vec::from_iter((0..300).map(|at| f64::from(at) / 10.0)),
        Vec::from_iter((-20..20).map(|power| 10f64.powi(power))),
    ];
    let mut sessions = ways_to_run();
    for edges in tables {
        let beside = edges.iter().flat_map(|edge| [edge.next_down(), *edge, edge.next_up()]);
        let values = Vec::from_iter(beside.chain([NAN, INFINITY, -INFINITY, -0.0, 0.55]));
        let count = |value: &f64| edges.iter().filter(|edge| *edge <= value).count() as f64;
        let expected = Vec::from_iter(values.iter().map(|value| if value.is_nan() { NAN } else { count(value) }));
        let map = Map::expression("bin(v, edges)").unwrap().table("edges", edges.clone());
        for session in &mut sessions {
            let mut out = vec![0.0; values.len()];
            session.map(&map, &Columns::new().with("v", &values).unwrap(), &mut out).unwrap();
            assert_values(&out, &expected);
        }
    }
}

#[test]
fn bin_works_in_axes_filters_aggregates_and_bands() {
    let z = [0.5, 1.0, 9.0, 100.0, 2000.0, NAN];
    let points = Columns::new().with("z", &z).unwrap();
    let job = Job::cell(1.0).table("e", [1.0, 10.0, 100.0]).table("high", [1000.0]).derive("k", "bin(z, e)").unwrap();
    let job = job.axes(["k"]).filter("not bin(z, high)").unwrap();
    let grid = agreed(&job.stat("n=count, inside=max(bin(z * 10, e)), outside=bin(max(z) * 10, e)").unwrap(), &points);
    assert_values(grid.array("n").unwrap(), &[1.0, 2.0, 0.0, 1.0]);
    assert_eq!((grid.report().points.invalid, grid.report().points.filtered), (1, 1));
    let reopened = Grid::from_bytes(&grid.to_bytes().unwrap()).unwrap();
    for values in [grid.array("inside"), grid.array("outside"), reopened.array("outside")] {
        assert_values(values.unwrap(), &[1.0, 2.0, NAN, 3.0]);
    }
}

#[test]
fn bin_refuses_what_are_not_ascending_edges() {
    let refusal = |statistic: &str, table: Table| {
        Session::cpu().run(&Job::cell(1.0).table("e", table).stat(statistic).unwrap(), &one_point()).unwrap_err()
    };
    let square = Table::from([1.0, 2.0, 3.0, 4.0]).with_shape([2, 2]).unwrap();
    assert_says(refusal("max(bin(z, e))", [1.0, 3.0, 2.0].into()), &["table `e`", "number 3 is 2, which follows 3"]);
    assert_says(refusal("bin(max, e)", [1.0, NAN].into()), &["number 2 is NaN", "ascending"]);
    assert_says(refusal("max(bin(z, e))", square), &["its shape is [2, 2]"]);
    assert_says(refusal("max(bin(z, f))", [1.0].into()), &["no table named `f`", "the tables are e"]);
    assert_says(refusal("bin(max, e)", vec![1.0; 5000].into()), &["too long", "inside an aggregate"]);
    for call in ["bin(z)", "bin(z, 3)", "bin()", "bin(z, e, e)", "bin(z, e where z > 0)"] {
        assert_says(refusal(&format!("max({call})"), [1.0].into()), &["a value and the name of a table"]);
    }
    let without = Session::cpu().run(&Job::cell(1.0).stat("max(bin(z, e))").unwrap(), &one_point());
    assert_says(without.unwrap_err(), &["--table e=FILE"]);
}

#[test]
fn a_kernel_indexes_a_table_along_each_axis() {
    let source = "#pragma gridfold columns(x, index)
        #pragma gridfold table(t)
        __device__ double map(const Point& p, const Params& params) {
            const auto& t = params.t;
            const double answers[] = {t(1, 2, 3), t(0, 1u, 2.0), t(2, 0, 0), t(0, 3, 0), t(0, 0, -1), t(1, 1), t[23],
                double(t.size), double(t.shape(0)), double(t.shape(2)), double(t.shape(3)), double(t.shape(-1))};
            return answers[p.index];
        }";
    let table = Table::new(Vec::from_iter((0..24).map(f64::from))).with_shape([2, 3, 4]).unwrap();
    let kernel = Kernel::new("k.cu", source).unwrap().table("t", [7.0]).unwrap();
    let map = Map::kernel(kernel).unwrap().table("t", table);
    for mut session in sessions() {
        let mut out = [0.0; 12];
        session.map(&map, &Columns::new().with("x", &[0.0; 12]).unwrap(), &mut out).unwrap();
        assert_values(&out, &[23.0, 6.0, NAN, NAN, NAN, NAN, 23.0, 24.0, 2.0, 4.0, 0.0, 0.0]);
    }
}

#[test]
fn a_table_shares_its_owners_numbers() {
    let owner: Arc<[f64]> = [1.0, 2.0, 3.0, 4.0].into();
    let table = Table::new(owner.clone()).with_shape([1, 2, 1, 2]).unwrap();
    assert_eq!((table.as_ptr(), table.shape()), (owner.as_ptr(), &[1, 2, 1, 2][..]));
    assert_says(table.clone().with_shape([3, 2]).unwrap_err(), &["4 numbers", "[3, 2]"]);
    assert_says(table.with_shape([1, 1, 1, 1, 1, 1, 2, 2]).unwrap_err(), &["at most 7 axes"]);
    assert_eq!(Arc::strong_count(&owner), 1);
}

#[test]
fn a_numpy_file_is_a_table_of_its_shape() {
    let folder = Folder::new();
    let open = |content: Vec<u8>| Table::open(folder.write("t.npy", content));
    let halves = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0].map(half::f16::from_f32).map(half::f16::to_le_bytes).concat();
    let doubles = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0].map(f64::to_le_bytes).concat();
    let files = [
        npy("'<f8'", false, "(2, 3)", &doubles),
        npy("'<f2'", false, "(2, 3)", halves),
        npy("'>i2'", true, "(2, 3)", [0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 6]),
    ];
    for file in files {
        let table = open(file).unwrap();
        assert_eq!((&*table, table.shape()), (&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0][..], &[2, 3][..]));
    }
    assert!(open(npy("'<f4'", true, "(0, 3)", [])).unwrap().is_empty());

    let whole = npy("'<f8'", false, "(2, 3)", &doubles);
    let mut refused = vec![
        (npy("'<f8'", false, "(99999999999, 99999999999)", &doubles), "ends too soon"),
        (npy("'<c16'", false, "(3,)", &doubles), "not real numbers"),
        (npy("[('a', '<f8')]", false, "(6,)", &doubles), "records"),
    ];
    refused.extend((6..whole.len()).map(|length| (whole[..length].to_vec(), "ends too soon")));
    for (file, phrase) in refused {
        assert_says(open(file).unwrap_err(), &["t.npy", phrase]);
    }
}

#[test]
fn the_command_takes_tables_with_or_without_a_kernel() {
    let folder = Folder::new();
    folder.write("in.csv", "x,y,z\n0,0,5\n");
    folder.write("edges.txt", "1\n10\n");
    folder.write("w.npy", npy("'|u1'", false, "(2, 2)", [1, 2, 3, 4]));
    let source = "#pragma gridfold columns(k)\n#pragma gridfold table(w)\n#pragma gridfold plane(v, f64, add)
        __device__ void fold(const Point& p, Cell cell, const Params& params) { cell.v.add(params.w(p.k, 0)); }";
    folder.write("k.cu", source);
    let grid = "gridfold grid in.csv --cell 1 --device cpu --table e=edges.txt --derive 'k=bin(z, e)'";
    assert_eq!(folder.run(&format!("{grid} --stat 'm=max(k)' -o -")), "x,y,m\n0.5,0.5,1\n");
    assert_eq!(folder.run(&format!("{grid} --kernel k.cu --table w=w.npy -o -")), "x,y,v\n0.5,0.5,3\n");
    assert_says(folder.expect(2, &format!("{grid} --kernel k.cu --table ww=1 -o -")).1, &["`w` of k.cu", "e, ww"]);
    assert_says(folder.expect(0, &format!("{grid} --table spare=1,2 -o -")).1, &["`spare` changes nothing"]);
    assert_says(folder.expect(2, &format!("{grid} --report edges.txt")).1, &["replace the input"]);
}

#[test]
fn states_merge_only_if_their_tables_are_the_same() {
    let state = |table: Table| {
        let job = Job::cell(1.0).table("e", table).stat("sum(bin(z, e))").unwrap();
        Session::cpu().run(&job, &one_point()).unwrap()
    };
    let edges = || Table::from([0.0, 2.0]);
    assert_eq!(totals(&Grid::merge([state(edges()), state(edges())]).unwrap()), [2.0]);
    for other in [Table::from([0.0, 3.0]), edges().with_shape([2, 1]).unwrap()] {
        assert_says(Grid::merge([state(edges()), state(other)]).unwrap_err(), &["differ in the table e"]);
    }
}
