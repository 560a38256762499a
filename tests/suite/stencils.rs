//! `slope`, `aspect`, `hillshade` and `fill`, which read a band in the cells around.

use gridfold::ndarray::s;
use gridfold::{Columns, Grid, Job, Session, Synthetic};

use crate::support::agreement::agreed_in_windows;
use crate::support::{Folder, assert_says, bits};

const BANDS: &str =
    "_low=fill(min(z), 3), a=slope(_low), b=aspect(_low), c=hillshade(max(z)), d=_low - max(z), e=slope(count)";

fn job(bounds: [f64; 4]) -> Job {
    Job::cell(4.0).bounds(bounds).stat(BANDS).unwrap()
}

#[test]
fn a_plane_has_its_own_slope_and_aspect() {
    let x = Vec::from_iter((0..9).map(|at| f64::from(at % 3) * 2.0 + 1.0));
    let y = Vec::from_iter((0..9).map(|at| f64::from(at / 3) * 5.0 + 1.0));
    let job =
        Job::cells([2.0, 5.0]).stat("_z=max(z), slope=slope(_z), aspect=aspect(_z), shade=hillshade(_z)").unwrap();
    let cases = [
        ([1.0, 0.0], [45.0, 270.0, 218.0]),
        ([0.0, 1.0], [45.0, 180.0, 38.0]),
        ([0.0, -1.0], [45.0, 0.0, 218.0]),
        ([-3.0, 3.0], [18f64.sqrt().atan().to_degrees(), 135.0, 1.0]),
        ([0.0, 0.0], [0.0, f64::NAN, 181.0]),
    ];
    for ([east, north], expected) in cases {
        let z = Vec::from_iter(x.iter().zip(&y).map(|(x, y)| east * x + north * y));
        let grid = Session::cpu().run(&job, &Columns::xyz(&x, &y, &z).unwrap()).unwrap();
        for (name, expected) in grid.names().into_iter().zip(expected) {
            let band = grid.band(name).unwrap();
            assert!((band[[1, 1]] - expected).abs() < 1e-12 || expected.is_nan(), "{name} of {east}, {north}: {band}");
            // The cells of the rim have an empty neighbour.
            assert_eq!(band.iter().filter(|value| !value.is_nan()).count(), usize::from(!expected.is_nan()));
        }
    }
}

#[test]
fn fill_of_one_band_is_what_the_option_gives() {
    let points = Synthetic::new(3000);
    let run = |job: Job| Session::cpu().run(&job, &points).unwrap();
    let by_option = run(Job::cell(8.0).fill(2).stat("a=min(z), b=mode(classification)").unwrap());
    let by_function = run(Job::cell(8.0).stat("a=fill(min(z), 2), b=fill(mode(classification), 2), c=min(z)").unwrap());
    assert!(bits(&by_function).starts_with(&bits(&by_option)));
    let holes = |name| by_function.band(name).unwrap().iter().filter(|value| value.is_nan()).count();
    assert!(holes("c") > 10 * holes("a"));
}

#[test]
fn tiles_windows_and_merged_states_have_no_seams() {
    let points = Synthetic::new(40_000);
    let run = |job: Job| Session::cpu().run(&job, &points).unwrap();
    let whole = run(job([0.0, 0.0, 1000.0, 1000.0]).fill(1));
    let inside = agreed_in_windows(&job([100.0, 100.0, 900.0, 900.0]).fill(1), &points, 400 << 10);
    for name in whole.names() {
        let expected = whole.band(name).unwrap().slice_move(s![25..225, 25..225]).mapv(f64::to_bits);
        assert!(inside.band(name).unwrap().mapv(f64::to_bits) == expected, "{name}");
    }
    let saved =
        |[west, east]: [f64; 2]| Grid::from_bytes(&run(job([west, 100.0, east, 900.0]).fill(1)).to_bytes().unwrap());
    let halves = [[100.0, 500.0], [500.0, 900.0]].map(|ends| saved(ends).unwrap());
    assert!(bits(&Grid::merge(halves).unwrap()) == bits(&inside));
}

#[test]
fn a_saved_state_keeps_the_cells_that_its_rim_reads() {
    let grid = Session::cpu().run(&job([100.0, 100.0, 200.0, 200.0]), &Synthetic::new(40_000)).unwrap();
    assert!(grid.band("e").unwrap().iter().all(|slope| !slope.is_nan()));
    assert!(bits(&Grid::from_bytes(&grid.to_bytes().unwrap()).unwrap()) == bits(&grid));
}

#[test]
fn strips_sparse_cells_and_rows_agree() {
    let folder = Folder::new();
    let job = "gridfold grid synthetic:300 --cell 1 --device cpu --stat '_f=fill(max(z), 2), f=_f, s=slope(_f)'";
    folder.run(&format!(
        "{job} -o whole.tif && {job} -o strips.tif --memory 2MiB && {job} -o sparse.tif --memory 200KiB"
    ));
    assert!(
        folder.read("whole.tif") == folder.read("strips.tif") && folder.read("whole.tif") == folder.read("sparse.tif")
    );
    let rows = folder.run(&format!("{job} -o -"));
    assert!(rows == folder.run(&format!("{job} -o - --memory 200KiB")));
    assert!((7000..=7501).contains(&rows.lines().count()), "each point fills 25 cells");
}

#[test]
fn mistakes_name_their_cause() {
    let folder = Folder::new();
    let cases = [
        ("slope", "takes one band"),
        ("slope(z)", "put it in an aggregate"),
        ("slope(max(z) where z > 1)", "takes one band"),
        ("fill(max(z))", "whole number of cells"),
        ("fill(max(z), 257)", "up to 256"),
        ("max(slope(z))", "for each cell"),
        ("slope(slope(slope(slope(slope(max)))))", "nested 4 deep"),
        ("hilshade(max)", "hillshade"),
    ];
    for (statistic, cause) in cases {
        assert_says(
            folder.expect(2, &format!("gridfold grid synthetic:9 --cell 50 --stat '{statistic}' -o a.tif")).1,
            &[cause],
        );
    }
}
