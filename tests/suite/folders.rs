//! Which files of a folder or a glob count: each point once, and no sound file left out.

use std::os::unix::fs::symlink;

use crate::support::laszip;
use crate::support::samples::gzip;
use crate::support::survey::{PLAIN, Survey};
use crate::support::{Folder, assert_says};

const PLACES: [[f64; 3]; 3] = [[0.25, 0.5, 1.0], [3.5, 2.75, 2.0], [1.0, 1.0, 9.0]];

/// How many points these inputs have, and what the job said.
fn count(folder: &Folder, inputs: &str) -> (u64, String) {
    let (out, said) = folder.expect(0, &format!("gridfold grid {inputs} --cell 1000 --stat count --device cpu -o -"));
    (out.rsplit(',').next().unwrap().trim().parse().unwrap(), said)
}

#[test]
fn a_tile_beside_its_copies_is_read_once() {
    let folder = Folder::new();
    folder.write("tiles/t.laz", Survey { compressed: true, ..PLAIN }.of(&PLACES));
    folder.write("tiles/T.las", Survey { scale: 0.001, ..PLAIN }.of(&PLACES));
    folder.write("tiles/t.las.gz", gzip(&PLAIN.of(&PLACES)));
    folder.write("tiles/t.copc.laz", Survey { format: 6, compressed: true, ..PLAIN }.of(&PLACES));
    folder.run("cp tiles/t.copc.laz tiles/t.las.copc.laz");
    for inputs in ["tiles", "'tiles/*'", "'**/*.laz'"] {
        let (points, said) = count(&folder, inputs);
        assert_eq!(points, 3, "{inputs}");
        assert_says(said, &["left out as a copy"]);
    }
    assert_says(
        count(&folder, "'tiles/*.laz'").1,
        &["tiles/t.copc.laz, like 1 more, has the name, the count and the box of tiles/t.laz"],
    );

    let (points, said) = count(&folder, "tiles/t.laz tiles/t.copc.laz");
    assert_eq!(points, 6);
    assert_says(said, &["its points count twice"]);
    assert_says(folder.expect(2, "gridfold thin tiles --cell 1 -o tiles/t.laz").1, &["replace the input"]);
}

#[test]
fn a_real_copc_file_gives_way_to_its_tile() {
    let (folder, survey) = (Folder::new(), Survey { format: 6, compressed: true, ..PLAIN });
    let points = survey.scatter(900);
    folder.write("tiles/a.copc.laz", laszip::copc(points.clone(), 64.0));
    folder.write("tiles/a.laz", survey.write(points));
    let (points, said) = count(&folder, "tiles");
    assert_eq!(points, 900);
    assert_says(said, &["a.copc.laz has the name"]);
}

#[test]
fn namesakes_that_differ_are_all_read() {
    let moved = PLACES.map(|[x, y, z]| [x, y, z + 0.5]);
    let others = [("a/t.laz", &PLACES[..2]), ("a/t.laz", &moved), ("a/u.laz", &PLACES), ("b/t.las", &PLACES)];
    for (name, places) in others {
        let folder = Folder::new();
        folder.write("a/t.las", PLAIN.of(&PLACES));
        folder.write(name, PLAIN.of(places));
        let (points, said) = count(&folder, "'*/*.la?'");
        assert_eq!((points, said.contains("copy")), (3 + places.len() as u64, false), "{name}");
    }
}

#[test]
fn links_lead_to_each_file_once() {
    let folder = Folder::new();
    folder.write("tiles/2024/a.las", PLAIN.of(&PLACES));
    folder.write("elsewhere/b.las", PLAIN.of(&PLACES[..1]));
    let links =
        [(".", "tiles/self"), ("..", "tiles/2024/up"), ("2024", "tiles/latest"), ("../elsewhere", "tiles/more")];
    for (target, link) in links.into_iter().chain([("gone", "tiles/broken")]) {
        symlink(target, folder.path(link)).unwrap();
    }
    for inputs in ["'tiles/**/*.las'", "'tiles/**'", "'**/*.las'"] {
        assert_eq!(count(&folder, inputs).0, 4, "{inputs}");
    }
    folder.run("gridfold grid tiles/2024 --cell 1000 --stat count -o tiles/2024/a.gridfold");
    assert_eq!(folder.run("gridfold merge 'tiles/**/*.gridfold' -o -"), "x,y,count\n500,500,3\n");
}

#[test]
fn the_summaries_of_a_parquet_table_are_no_parts_of_it() {
    let folder = Folder::new();
    folder.run("mkdir set; gridfold thin synthetic:7 --cell 0.001 -o set/part.0.parquet");
    folder.run("cd set; cp part.0.parquet _metadata; cp part.0.parquet _common_metadata; touch _SUCCESS");
    assert_eq!([count(&folder, "set").0, count(&folder, "'set/*'").0], [7, 7]);
}

#[test]
fn gzipped_tiles_need_few_handles() {
    let folder = Folder::new();
    for number in 0..300 {
        folder.write(&format!("tiles/{number}.las.gz"), gzip(&PLAIN.of(&[[0.5, 0.5, number.into()]])));
    }
    let line = "ulimit -n 40; gridfold grid tiles --cell 1 --stat count,sum --skip-bad --device cpu --threads 4 -o -";
    assert_eq!(folder.run(&format!("export RAYON_NUM_THREADS=4; {line}")), "x,y,count,sum\n0.5,0.5,300,44850\n");
}

#[test]
fn a_failure_of_the_machine_is_never_skipped_as_damage() {
    let folder = Folder::new();
    for number in 0..20 {
        folder.write(&format!("tiles/{number}.laz"), Survey { compressed: true, ..PLAIN }.of(&PLACES));
        folder.write(&format!("tiles/{number}b.las.gz"), gzip(&PLAIN.of(&PLACES)));
    }
    let job = "gridfold grid 'tiles/*' --cell 9 --stat count --skip-bad --device cpu --threads 4 -o -";
    let mut refusals = 0;
    for handles in 4..12 {
        let ended = folder.command(&format!("ulimit -n {handles}; exec {job}")).output().unwrap();
        if ended.status.success() {
            assert_eq!(ended.stdout, b"x,y,count\n4.5,4.5,120\n", "{handles}");
        } else {
            assert_says(String::from_utf8_lossy(&ended.stderr), &["Too many open files"]);
            refusals += 1;
        }
    }
    assert!(refusals > 0);
    assert_says(folder.expect(1, &format!("TMPDIR=missing {job}")).1, &["cannot spool", "TMPDIR"]);
}
