//! The `.gridfold` format: files of every version still open, and damaged ones do not.

use gridfold::{ErrorKind, Grid};

use crate::support::{Folder, assert_says};

/// The files in tests/states were written by the first release with their version, with the options in jobs.txt or in
/// the tests below. They must never change.
macro_rules! saved {
    ($version:literal: $($name:literal),*) => {
        [$(($name, include_bytes!(concat!("../states/", $version, "/", $name)).as_slice())),*]
    };
}

#[rustfmt::skip]
const VERSION_1: [(&str, &[u8]); 19] = saved!(1:
    "jobs.txt", "points.csv", "points.las", "planes.cu",
    "exact.gridfold", "floats.gridfold", "voxels.gridfold", "kernel.gridfold",
    "exact.csv", "floats.csv", "voxels.csv", "kernel.csv", "unfinished.checkpoint",
    "filled.checkpoint", "kernel.checkpoint", "cut.checkpoint", "cut.csv", "west.gridfold", "west.csv"
);

const VERSION_3: &[(&str, &[u8])] =
    &saved!(3: "jobs.txt", "points.csv", "levels.gridfold", "levels.csv", "columns.gridfold", "columns.csv");

const VERSION_4: &[(&str, &[u8])] = &saved!(4: "jobs.txt", "points.csv", "shape.gridfold", "shape.csv", "area.geojson", "clipped.gridfold", "clipped.csv", "relief.gridfold", "relief.csv");

fn folder_of(files: &[(&str, &[u8])]) -> Folder {
    let folder = Folder::new();
    files.iter().for_each(|(name, bytes)| drop(folder.write(name, bytes)));
    folder
}

fn fixtures() -> Folder {
    folder_of(&VERSION_1)
}

/// Checks that the state of each of the folder's jobs gives what it first did, and merges with a new one of the same job.
fn assert_open_and_merge(folder: &Folder) {
    let text = |name: &str| String::from_utf8(folder.read(name)).unwrap();
    for (name, options) in text("jobs.txt").lines().map(|line| line.split_once(' ').unwrap()) {
        assert_eq!(folder.run(&format!("gridfold merge {name}.gridfold -o -")), text(&format!("{name}.csv")));

        let (grid, input) = ("gridfold grid --device cpu", options.split(' ').next().unwrap());
        folder.run(&format!("{grid} {} -o new.gridfold", options.replace("--first-index 40", "--first-index 46")));
        let merged = folder.run(&format!("gridfold merge {name}.gridfold new.gridfold -o -"));
        assert_eq!(merged, folder.run(&format!("{grid} {input} {options} -o -")), "{name}");
    }
}

#[test]
fn version_4_opens_whole_and_merges_with_new_states() {
    assert_open_and_merge(&folder_of(VERSION_4));
}

#[test]
fn version_3_opens_whole_and_merges_with_new_states() {
    let folder = folder_of(VERSION_3);
    assert_open_and_merge(&folder);
    assert_eq!(Grid::open(folder.path("columns.gridfold")).unwrap().vectors(), [("top", 2)]);
}

#[test]
fn version_1_opens_whole_and_merges_with_new_states() {
    let folder = fixtures();
    assert_open_and_merge(&folder);
    let [exact, floats] = ["exact.gridfold", "floats.gridfold"].map(|name| Grid::open(folder.path(name)).unwrap());
    assert_says(exact.crs().unwrap().wkt().unwrap(), &["Lambert"]);
    assert_eq!(floats.crs().unwrap(), &"EPSG:2154+5720".parse().unwrap());
    assert_eq!((floats.report().points.used, floats.report().points.outside), (5, 1));
    assert_eq!((floats.geometry().cell(), floats.geometry().shape()), (vec![0.5, 1.0], vec![6, 2]));
}

/// What the job gives and says when it resumes from a checkpoint that holds some of its points.
fn resumed(folder: &Folder, checkpoint: &str, job: &str) -> (String, String) {
    assert!((1..500).contains(&Grid::open(folder.path(checkpoint)).unwrap().report().points.read));
    let (out, said) = folder.expect(0, &format!("{job} --checkpoint {checkpoint}"));
    assert_says(&said, &["resumed from"]);
    (out, said)
}

#[test]
fn checkpoints_of_version_1_resume() {
    let jobs = [
        ("unfinished.checkpoint", "--cell 100 --stat count,last"),
        ("filled.checkpoint", "--cell 100 --bounds 0,0,1000,1000 --fill 1 --crs EPSG:2154"),
        ("kernel.checkpoint", "--cell 50 --kernel planes.cu --table gain=1,2"),
    ];
    for (checkpoint, options) in jobs {
        let (folder, job) = (fixtures(), format!("gridfold grid synthetic:20 synthetic:480 {options} -o -"));
        let (out, said) = resumed(&folder, checkpoint, &job);
        assert_says(said, &["500 points used"]);
        assert_eq!(out, folder.run(&job), "{checkpoint}");
    }
}

/// The file was saved between two passes of this job, under `--memory 1MiB`. It must never change.
#[test]
fn a_checkpoint_of_version_2_resumes() {
    let folder = Folder::new();
    folder.write("windows.checkpoint", include_bytes!("../states/2/windows.checkpoint"));
    let job = "gridfold grid synthetic:200k --cell 2 --where 'index % 1000 == 0' --stat count,mean,last -o -";
    assert!((1..200).contains(&Grid::open(folder.path("windows.checkpoint")).unwrap().report().points.used));
    let (out, said) = folder.expect(0, &format!("{job} --checkpoint windows.checkpoint"));
    assert_says(said, &["resumed from", "200 points used"]);
    assert_eq!(out, folder.run(job));
}

#[test]
fn a_filled_tile_that_version_1_began_ends_as_it_would_have() {
    let folder = fixtures();
    let job = "gridfold grid synthetic:20 synthetic:480 --cell 50 --bounds 0,0,500,1000 --fill 1 -o -";
    let (out, said) = resumed(&folder, "cut.checkpoint", job);
    assert_says(said, &["filled holes only from within the bounds"]);
    assert_eq!(out.as_bytes(), folder.read("cut.csv"));
    assert_ne!(out, folder.run(job));
}

#[test]
fn a_filled_tile_of_version_1_keeps_its_values_and_joins_a_new_one() {
    let (folder, job) = (fixtures(), "gridfold grid synthetic:300 --cell 50 --fill 1");
    assert_eq!(folder.run("gridfold merge west.gridfold -o -").as_bytes(), folder.read("west.csv"));
    folder.run(&format!("{job} --bounds 500,0,1000,1000 -o east.gridfold"));
    let (out, said) = folder.expect(0, "gridfold merge west.gridfold east.gridfold -o -");
    assert_says(said, &["lacks the cells past its bounds"]);
    assert_eq!(out, folder.run(&format!("{job} --bounds 0,0,1000,1000 -o -")));
}

#[test]
fn any_changed_lost_or_added_byte_is_noticed() {
    let sound = fixtures().read("exact.gridfold");
    for at in 0..sound.len() {
        let mut changed = sound.clone();
        changed[at] ^= 1 << (at % 8);
        for bytes in [&changed, &sound[..at], &[&sound[..], &sound[at..]].concat()] {
            assert_eq!(Grid::from_bytes(bytes).unwrap_err().kind(), ErrorKind::Input);
        }
    }
}

#[test]
fn a_damaged_or_newer_file_is_refused_by_name() {
    let folder = fixtures();
    let sound = folder.read("exact.gridfold");
    let with = |at: usize, bytes: &[u8]| [&sound[..at], bytes, &sound[at + bytes.len()..]].concat();
    let cases = [
        (with(12, &[99]), "version 99, from a newer gridfold"),
        (with(16, &[0xff; 4]), "ends too soon"),
        (with(sound.len() - 20, b"?"), "checksum"),
        (sound[..sound.len() - 8].into(), "ends too soon"),
        (Vec::new(), "ends too soon"),
        (sound.iter().copied().filter(|&byte| byte != b'\r').collect(), "binary mode"),
        (folder.read("points.las"), "not a gridfold state"),
    ];
    folder.write("old.tif", "older");
    for (bytes, phrase) in cases {
        folder.write("bad.gridfold", bytes);
        let said = folder.expect(1, "gridfold merge exact.gridfold bad.gridfold -o old.tif").1;
        assert_says(said, &["cannot read bad.gridfold", phrase, "help: "]);
        assert_eq!(folder.read("old.tif"), b"older");
    }
    assert_says(folder.expect(1, "gridfold merge none.gridfold -o -").1, &["none.gridfold", "no such file"]);
    assert_says(folder.expect(1, "gridfold merge . -o -").1, &["it is a folder"]);
}
