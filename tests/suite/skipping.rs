//! What is left out: files and nodes outside the bounds, and with `--skip-bad`, whatever cannot be read.

use std::path::PathBuf;

use gridfold::{Accumulator, Files, Grid, Job, ReadOptions, Reducer, Session};

use crate::support::laszip::{self, Chunks, patch};
use crate::support::samples::{cloud, every_format, headed};
use crate::support::survey::{PLAIN, Survey};
use crate::support::{Folder, assert_says, bits, sessions, totals};

/// Checks that skipping changes no answer on any device, and gives the files and nodes that were skipped.
#[track_caller]
fn skipped(paths: &[PathBuf], job: &Job) -> (u64, u64) {
    let run = |session: &mut Session, all| {
        session.run(job, &Files::open_with(paths, &ReadOptions::new().read_all(all)).unwrap()).unwrap()
    };
    let whole = run(&mut Session::cpu(), true);
    assert_eq!(whole.report().skipped, Default::default());
    let grids: Vec<Grid> = sessions().map(|mut session| run(&mut session, false)).collect();
    grids.iter().for_each(|grid| assert_eq!((bits(grid), grid.report().points), (bits(&whole), whole.report().points)));
    (grids[0].report().skipped.outside_files, grids[0].report().skipped.outside_nodes)
}

fn corner() -> Job {
    Job::cell(10.0).bounds([0.0, 0.0, 15.0, 15.0]).stat("count, sum(z)").unwrap()
}

fn tile(west: f64, count: u32) -> Vec<[f64; 3]> {
    (0..count).map(|at| [west + f64::from(at % 90), f64::from(at % 7), 1.0]).collect()
}

#[test]
fn files_outside_the_block_of_cells_are_not_read() {
    let folder = Folder::new();
    let far = PLAIN.of(&tile(500.0, 900));
    let paths = [
        // Beyond the bounds, but in their last cell.
        folder.write("edge.las", PLAIN.of(&tile(19.99, 900))),
        folder.write("farther.laz", laszip::compress(&far, 2, Chunks::Of(50))),
        folder.write("far.las", far),
        folder.write("near.las", PLAIN.of(&tile(0.0, 900))),
    ];
    assert_eq!(skipped(&paths, &corner()), (2, 0));
    assert_eq!(skipped(&paths[1..3], &corner()), (2, 0));
    assert_eq!(skipped(&paths, &corner().stat("max(index)").unwrap()), (2, 0));
    let said = folder.expect(0, "gridfold grid . --cell 10 --bounds 0,0,15,15 -o -").1;
    assert_says(said, &["skipped 2 files outside the bounds, with 1,800 points", "--read-all"]);
}

#[test]
fn a_box_that_its_points_contradict_is_not_believed() {
    let folder = Folder::new();
    for places in [tile(0.0, 20_000), [tile(500.0, 20_000), tile(0.0, 3)].concat()] {
        let mut bytes = PLAIN.of(&places);
        patch(&mut bytes, 179, [589.0, 500.0]);
        assert_eq!(skipped(&[folder.write("a.las", bytes)], &corner()), (0, 0));
    }
}

#[test]
fn copc_nodes_are_skipped_unless_the_octree_is_stale() {
    let (folder, points) = (Folder::new(), Survey { format: 6, ..PLAIN }.scatter(3000));
    let sound = laszip::copc(points.clone(), 64.0);
    assert_eq!(skipped(&[folder.write("a.laz", &sound)], &corner()), (0, 3));
    let across_the_middle = Job::cell(5.0).bounds([70.0, 5.0, 90.0, 95.0]).stat("min(index), sum(index)").unwrap();
    assert_eq!(skipped(&[folder.path("a.laz"), folder.write("b.laz", &sound)], &across_the_middle), (0, 4));
    assert_eq!(skipped(&[folder.write("a.laz", laszip::copc(points, 100.0))], &corner()), (0, 0));

    // The octree's pages end where the record that describes the compression begins.
    let mut miscounted = sound;
    let last_count = miscounted.windows(14).position(|bytes| bytes == b"laszip encoded").unwrap() - 6;
    miscounted[last_count] ^= 1;
    assert_eq!(skipped(&[folder.write("a.laz", miscounted)], &corner()), (0, 0));
}

#[test]
fn bad_lines_are_left_out_whole_and_named() {
    let folder = Folder::new();
    let row = |at: u32, between| match at % 40_000 {
        7 => format!("{at}{between}0.5{between}oops\n"),
        _ => format!("{}{between}0.5{between}1.000000000\n", at - (at + 39_992) / 40_000),
    };
    let rows = |between| (0..100_000).map(|at| row(at, between)).collect::<String>();
    let files = [(headed("x,y,z|", rows(",")), 2), (headed("FIELDS x y z|POINTS 100000|DATA ascii|", rows(" ")), 4)];
    let job = Job::cell(1e6).stat("count, sum(z), count(where x != index)").unwrap();
    for (content, first_line) in files {
        let files = Files::open_with([folder.write("a", content)], &ReadOptions::new().skip_bad(true)).unwrap();
        for session in sessions() {
            let grid = session.threads(3).run(&job, &files).unwrap();
            let (report, bad) = (grid.report(), &grid.report().skipped.bad_lines[0]);
            assert_eq!((totals(&grid), report.points.read, bad.count), (vec![99_997.0, 99_997.0, 0.0], 99_997, 3));
            assert_eq!(Vec::from_iter(bad.first.iter().map(|bad| bad.line - first_line)), [7, 40_007, 80_007]);
        }
    }
}

#[test]
fn a_stray_quote_costs_only_its_line() {
    let (folder, rows) = (Folder::new(), "1,2,3\n".repeat(200_000));
    folder.write("a.csv", format!("x,y,z\n1,2,3\n1,\"2,3\n{rows}"));
    let line = "gridfold grid a.csv --cell 10 --stat count -o -";
    assert_says(folder.expect(1, line).1, &["line 3 has a quote", "--skip-bad"]);
    let (out, said) = folder.expect(0, &format!("{line} --skip-bad"));
    assert_says(out + &said, &["5,5,200001", "skipped 1 bad line of a.csv: line 3"]);
}

#[test]
fn an_accumulator_reports_the_bad_lines_of_each_batch() {
    let (folder, mut accumulator) = (Folder::new(), Accumulator::new(Session::cpu(), &corner()).unwrap());
    for name in ["a.csv", "b.csv"] {
        let path = folder.write(name, "x,y,z\n1,1,1\n2,?,2\n3,3,3\n");
        accumulator.push(&Files::open_with([path], &ReadOptions::new().skip_bad(true)).unwrap()).unwrap();
    }
    let lines = accumulator.snapshot().unwrap().report().skipped.bad_lines.clone();
    assert_eq!(Vec::from_iter(lines.iter().map(|file| file.first[0].line)), [3, 3]);
}

#[derive(Debug, Default)]
struct Nothing;

impl Reducer for Nothing {
    type Point = (f64,);
    const COLUMNS: &[&str] = &["z"];

    fn fold(&mut self, _: (f64,), _: u64) {}

    fn merge(&mut self, _: Self) {}
}

#[test]
fn bad_files_are_left_out_whole_in_one_more_pass() {
    let folder = Folder::new();
    let (_, mut late) = every_format(&cloud(40_000)).into_iter().find(|(name, _)| *name == "a.e57").unwrap();
    let near_the_end = late.len() - 20_000;
    late[near_the_end] ^= 1;
    let good = PLAIN.of(&tile(0.0, 900));
    let files = [("1.e57", &late[..]), ("2.las", &good[..]), ("3.las", &good[..500]), ("4.e57", &late[..])];
    let paths = files.map(|(name, bytes)| folder.write(name, bytes));
    let skipping = || Files::open_with(&paths, &ReadOptions::new().skip_bad(true)).unwrap();
    assert_eq!(Session::cpu().reduce::<Nothing>(&Job::cell(10.0), &skipping()).unwrap().points.read, 900);
    let job = corner().stat("max(index)").unwrap();
    let expected = Session::cpu().run(&job, &Files::open([&paths[1]]).unwrap()).unwrap();
    for session in sessions() {
        let grid = session.threads(3).run(&job, &skipping()).unwrap();
        assert_eq!((bits(&grid), grid.report().points), (bits(&expected), expected.report().points));
        assert_eq!((grid.report().passes, grid.report().skipped.bad_files.len()), (2, 3));
    }
    let (report, said) = folder.expect(0, "gridfold grid . --cell 10 --skip-bad --report -");
    assert_says(said, &["1.e57: the page at byte", "3.las: the header promises 900", "3 bad files"]);
    assert_says(report, &["bad_files", "4.e57"]);
    // With no box to go by, a plan reads the points too.
    folder.write("no box.csv", "x,y,z\n1,1,1\n");
    assert_says(folder.run("gridfold grid 1.e57 2.las 'no box.csv' --cell 10 --skip-bad --dry-run"), &["planes"]);

    assert_says(folder.expect(1, "gridfold grid 1.e57 3.las --cell 10 --skip-bad -o -").1, &["checksum"]);
    folder.write("cut.csv", "");
    assert_says(
        folder.expect(2, "gridfold grid 2.las cut.csv --cell 1 --skip-bad -o cut.csv").1,
        &["replace the input"],
    );
}
