//! Bands that name earlier bands, and statistics of vectors.

use gridfold::ndarray::array;
use gridfold::{Columns, Grid, Job, Kernel, Session};

use crate::support::agreement::{agreed, assert_values};
use crate::support::{Folder, assert_says, devices};

const NAN: f64 = f64::NAN;

/// Two points in one cell and one in the next, with the vectors `f` and `g`.
fn points() -> Columns<'static> {
    let vectors: [(&str, &[f64]); 5] = [
        ("f_0", &[1.0, 2.0, 3.0]),
        ("f_1", &[20.0, 10.0, NAN]),
        ("f_2", &[-1.0, -2.0, -3.0]),
        ("g_0", &[1.0; 3]),
        ("g_1", &[2.0; 3]),
    ];
    let xyz = Columns::xyz(&[0.5, 0.5, 1.5], &[0.5; 3], &[1.0, 4.0, 2.0]).unwrap();
    vectors.into_iter().fold(xyz, |points, (name, values)| points.with(name, values).unwrap())
}

fn job(statistics: &str) -> Job {
    Job::cell(1.0).stat(statistics).unwrap()
}

fn run(statistics: &str) -> gridfold::Result<Grid> {
    Session::cpu().run(&job(statistics), &points())
}

fn version(grid: &Grid) -> u8 {
    grid.to_bytes().unwrap()[12]
}

#[test]
fn a_band_names_earlier_ones_and_hides_those_with_an_underscore() {
    let statistics = "_low=min, _kept=count, top=max, tall=if(top > _low, top - _low, nan), twice=2 * tall";
    let grid = agreed(&job(statistics), &points());
    assert_eq!(grid.names(), ["_kept", "top", "tall", "twice"]);
    assert_values(grid.array("twice").unwrap(), &[6.0, NAN]);
    let bytes = |statistics| job(statistics).outline(&points()).unwrap().cell_bytes;
    assert_eq!(bytes(statistics), bytes("min, count, max"));
}

#[test]
fn a_gpu_finishes_bands_with_conditions_as_the_host_does() {
    let folder = Folder::new();
    let statistics = "_n=count, top=if(_n > 1, max, nan), class=bin(top, edges)";
    for device in devices() {
        let grid = "gridfold grid synthetic:20k --cell 8 --table edges=110,130";
        folder.run(&format!("{grid} --stat '{statistics}' --device {device} -o {device}.tif"));
        assert_eq!(folder.read(&format!("{device}.tif")), folder.read("cpu.tif"));
    }
}

#[test]
fn a_name_that_has_a_meaning_keeps_it() {
    let grid = run("count=max, z=min + 100, a=count, b=max(z), c=z, pi=sum, d=pi").unwrap();
    for (name, expected) in [("a", [2.0, 1.0]), ("b", [4.0, 2.0]), ("c", [101.0, 102.0]), ("d", [5.0, 2.0])] {
        assert_values(grid.array(name).unwrap(), &expected);
    }
    let source = "#pragma gridfold param(gain, 10)\n#pragma gridfold plane(n, u32, add)
        #pragma gridfold band(scaled, n * gain + top)
        __device__ void fold(const Point&, Cell cell, const Params&) { cell.n.add(1); }";
    let with_kernel = job("n=min, gain=min, top=max").kernel(Kernel::new("k.cu", source).unwrap());
    assert_values(Session::cpu().run(&with_kernel, &points()).unwrap().array("scaled").unwrap(), &[24.0, 12.0]);
}

#[test]
fn a_band_that_cannot_be_written_out_is_refused() {
    let doubling = (1..40).map(|at| format!(", b{at}=b{0} + b{0}", at - 1)).collect::<String>();
    let cases = [
        ("a=b + 1, b=max", "`b` is used before it is defined"),
        ("a=a + 1", "`a` is used before it is defined"),
        ("top=max, n=count(where z > top)", "`top` cannot be in an aggregate"),
        ("_a=max, _a=min, b=_a", "already names a band"),
        ("nothing", "no aggregate named `nothing`"),
        (&format!("b0=max{doubling}"), "too large"),
    ];
    cases.into_iter().for_each(|(statistics, phrase)| assert_says(run(statistics).unwrap_err(), &[phrase]));

    let long = |start: &str| format!("{start}{}", "+1".repeat(1000));
    let deep = job(&long("a=max")).stat(&long("b=a")).unwrap();
    assert_says(Session::cpu().run(&deep, &points()).unwrap_err(), &["too large"]);
    let grid = Session::cpu().run(&job(&long("a=max")).stat("b=a + 1").unwrap(), &points()).unwrap();
    assert_values(Grid::from_bytes(&grid.to_bytes().unwrap()).unwrap().array("b").unwrap(), &[1005.0, 1003.0]);
}

#[test]
fn a_state_knows_its_hidden_bands() {
    let [low, high] = ["_a=min, b=_a * 2", "_a=max, b=_a * 2"].map(|statistics| run(statistics).unwrap());
    assert_values(Grid::merge([&low, &low]).unwrap().array("b").unwrap(), &[2.0, 4.0]);
    assert_says(Grid::merge([low, high]).unwrap_err(), &["differ in their statistics"]);
    assert_says(run("_a=median, b=_a").unwrap().to_bytes().unwrap_err(), &["has no state"]);
}

#[test]
fn a_state_has_a_new_version_only_if_it_needs_one() {
    let derived = job("top=max(f), span=top - min(d), mean(if(z > 1, z, nan))").derive("d", "z").unwrap();
    assert_eq!(version(&Session::cpu().run(&derived, &points()).unwrap()), 1);
    assert_eq!(version(&run("if(count > 1, max, nan)").unwrap()), 3);
}

#[test]
fn the_statistic_of_a_vector_is_a_band_for_each_element() {
    let grid =
        agreed(&job("n=count, top=max(f), sum(g * z where g > 1), _low=min(f), span=top - _low, one=top_1"), &points());
    assert_eq!(grid.vectors(), [("top", 3), ("sum(g * z where g > 1)", 2), ("span", 3)]);
    assert_eq!(grid.names()[..5], ["n", "top_0", "top_1", "top_2", "sum(g * z where g > 1)_0"]);
    assert_eq!(grid.array("top").unwrap().shape(), [3, 1, 2]);
    assert_values(grid.array("top").unwrap(), &[2.0, 3.0, 20.0, NAN, -1.0, -3.0]);
    assert_values(grid.array("span").unwrap(), &[1.0, 0.0, 10.0, NAN, 1.0, 0.0]);
    assert_values(grid.array("sum(g * z where g > 1)").unwrap(), &[0.0, 0.0, 10.0, 4.0]);
    assert_values(grid.array("one").unwrap(), &[20.0, NAN]);
    assert_eq!(grid.band("top_0").unwrap(), array![[2.0, 3.0]]);
    assert_says(grid.band("top").unwrap_err(), &["is a vector", "top_0"]);
}

#[test]
fn a_vector_stays_one_when_it_is_saved_and_merged() {
    let grid = run("a_0=max, a_1=min, total=sum(g)").unwrap();
    let merged = Grid::merge([Grid::from_bytes(&grid.to_bytes().unwrap()).unwrap(), grid]).unwrap();
    assert_eq!(merged.vectors(), [("total", 2)]);
    assert_values(merged.array("total").unwrap(), &[4.0, 2.0, 8.0, 4.0]);
    assert_says(merged.array("a").unwrap_err(), &["no band named `a`"]);
}

#[test]
fn vectors_that_make_no_sense_are_refused() {
    let cases = [
        ("max(f + g)", "`f` has 3 elements, and `g` has 2"),
        ("top=max(f), top_1=min", "`top_1` already names"),
        ("top=max(f), top=min", "`top` already names"),
        ("f", "put it in an aggregate"),
    ];
    cases.into_iter().for_each(|(statistics, phrase)| assert_says(run(statistics).unwrap_err(), &[phrase]));
    let filtered = Session::cpu().run(&job("count").filter("f > 0").unwrap(), &points());
    assert_says(filtered.unwrap_err(), &["`f` is a vector", "f_0"]);

    let with_own = points().with("f", &[5.0; 3]).unwrap();
    assert_eq!(Session::cpu().run(&job("top=max(f)"), &with_own).unwrap().names(), ["top"]);
}
