//! `--fill`: a tile is a part of the whole, however it is cut, folded or put together.

use gridfold::ndarray::{array, s};
use gridfold::{Columns, Grid, Job, Session, Synthetic};

use crate::support::{Folder, bits, sessions};

/// Most cells are empty, so most values come from neighbours.
const POINTS: u64 = 6000;

fn filled(bounds: [f64; 4], statistics: &str) -> Job {
    Job::cell(4.0).bounds(bounds).fill(3).stat(statistics).unwrap()
}

#[test]
fn a_tile_has_the_cells_of_the_whole_on_every_device_and_in_windows() {
    let points = Synthetic::new(POINTS);
    for (statistics, radius) in
        [("a=min(z), b=mode(classification), c=median(z)", None), ("a=max(z), b=count", Some(5.0))]
    {
        let job = |bounds| radius.into_iter().fold(filled(bounds, statistics), Job::radius);
        let whole = Session::cpu().run(&job([0.0, 0.0, 1000.0, 1000.0]), &points).unwrap();
        let inside = [100.0, 200.0, 900.0, 1000.0];
        let unfilled = Session::cpu().run(&job(inside).fill(0), &points).unwrap();
        for mut session in sessions() {
            let tile = session.run(&job(inside), &points).unwrap();
            for name in tile.names() {
                let expected = whole.band(name).unwrap().slice_move(s![50.., 25..225]).mapv(f64::to_bits);
                assert!(tile.band(name).unwrap().mapv(f64::to_bits) == expected, "{name}, {session:?}");
            }
            assert_eq!(tile.report().points, unfilled.report().points);
        }
    }
    let job = filled([100.0, 200.0, 900.0, 1000.0], "min(z)").radius(3.0);
    let in_one_pass = Session::cpu().run(&job, &points).unwrap();
    for session in sessions() {
        let in_windows = session.segment(1024).memory(100 << 10).run(&job, &points).unwrap();
        assert!(in_windows.report().passes > 1);
        assert!(bits(&in_windows) == bits(&in_one_pass));
    }
}

#[test]
fn merged_tiles_are_the_filled_whole() {
    let run = |bounds| {
        let grid = Session::cpu().run(&filled(bounds, "min(z), mean(intensity)"), &Synthetic::new(POINTS)).unwrap();
        Grid::from_bytes(&grid.to_bytes().unwrap()).unwrap()
    };
    let corners = [[100.0, 100.0], [300.0, 100.0], [100.0, 300.0], [300.0, 300.0]];
    let [a, b, c, d] = corners.map(|[west, south]| run([west, south, west + 200.0, south + 200.0]));
    let whole = bits(&run([100.0, 100.0, 500.0, 500.0]));
    assert!(bits(&Grid::merge([&a, &b, &c, &d]).unwrap()) == whole);
    let rows = [Grid::merge([a, b]).unwrap(), Grid::merge([c, d]).unwrap()];
    assert!(bits(&Grid::merge(rows).unwrap()) == whole);
}

#[test]
fn a_resumed_tile_is_still_filled_from_past_its_bounds() {
    let folder = Folder::new();
    let job = "gridfold grid synthetic:20 synthetic:480 --cell 50 --bounds 0,0,500,1000 --fill 1 --device cpu";
    // The job saves after each part, and then fails to write.
    folder.expect(1, &format!("{job} --checkpoint saved --checkpoint-every 0 -o - > /dev/full"));
    let (out, said) = folder.expect(0, &format!("{job} --checkpoint saved -o -"));
    assert!(said.contains("resumed from") && !said.contains("only from within"), "{said}");
    assert_eq!(out, folder.run(&format!("{job} -o -")));
}

#[test]
fn a_hole_among_classes_takes_the_nearest_and_the_smallest_on_a_tie() {
    let points = Columns::xyz(vec![0.5, 4.5, 7.5], vec![0.5; 3], vec![6.0, 2.0, 9.0]).unwrap();
    for mut session in sessions() {
        let grid = session.run(&Job::cell(1.0).fill(3).stat("class=mode(z), top=max(z)").unwrap(), &points).unwrap();
        assert_eq!(grid.band("class").unwrap(), array![[6.0, 6.0, 2.0, 2.0, 2.0, 2.0, 9.0, 9.0]]);
        assert_eq!(grid.band("top").unwrap()[[0, 2]], 4.0);
    }
}

#[test]
fn a_bound_within_rounding_of_an_edge_adds_no_cell() {
    let points = Columns::xyz(&[1.0], &[1.0], &[1.0]).unwrap();
    let shape = |job: Job| Session::cpu().run(&job, &points).unwrap().geometry().shape();
    for cells in 1..200 {
        let side = 0.1 * cells as f64;
        assert_eq!(shape(Job::cell(0.1).bounds([0.0, -side, side, 0.0]).origin([0.0, 0.0])), [cells, cells]);
        assert_eq!(shape(Job::cell(0.1).bounds([500_000.7, 0.0, 500_000.7 + side, side])), [cells, cells]);
    }
    assert_eq!(shape(Job::cell(0.1).bounds([0.0, 0.0, 0.300_000_001, 0.3])), [4, 3]);
}
