//! What holds for all formats alike.

use gridfold::{Columns, ErrorKind, Files, Job, ReadOptions, Session};

use crate::support::samples::{RAW, cloud, every_format};
use crate::support::{Folder, assert_says, bits, sessions, summarise};

fn options(name: &str) -> ReadOptions {
    let options = ReadOptions::new().columns(["rows.npy", "columns.npy"].contains(&name).then_some("intensity=4"));
    if name == "raw" { options.raw(RAW.parse().unwrap()) } else { options }
}

/// Large enough for several blocks, packets, pages and parts.
#[test]
fn one_cloud_in_every_format_gives_one_grid() {
    let (folder, rows) = (Folder::new(), cloud(70_001));
    let [x, y, z, intensity] = [0, 1, 2, 3].map(|at| rows.iter().map(|row| row[at]).collect::<Vec<_>>());
    let arrays = Columns::xyz(&x, &y, &z).unwrap().with("intensity", &intensity).unwrap();
    let job = Job::cell(7.0).stat("count, max(z), min(x), sum(intensity)").unwrap();
    let ordered = job.clone().stat("sum(index * z)").unwrap();
    let expected = [&job, &ordered].map(|job| bits(&Session::cpu().run(job, &arrays).unwrap()));
    for (name, bytes) in every_format(&rows) {
        let files = Files::open_with([folder.write(name, bytes)], &options(name)).unwrap();
        // COPC puts points in an order of its own.
        let (job, expected) = if name.contains("copc") { (&job, &expected[0]) } else { (&ordered, &expected[1]) };
        for session in sessions() {
            assert!(bits(&session.threads(3).segment(4999).run(job, &files).unwrap()) == *expected, "{name}");
        }
    }
}

#[test]
fn content_is_told_before_the_name_from_a_pipe_too() {
    let folder = Folder::new();
    for (name, bytes) in every_format(&cloud(50)).into_iter().filter(|(name, _)| *name != "raw") {
        folder.write("misnamed.las", bytes);
        for line in ["gridfold info misnamed.las --json", "cat misnamed.las | gridfold info - --json"] {
            let info: serde_json::Value = serde_json::from_str(&folder.run(line)).unwrap();
            assert_eq!((&info["points"], info["bounds"].as_object().unwrap().len()), (&50.into(), 3), "{name}");
        }
    }
}

#[test]
fn a_file_that_is_cut_off_is_refused_by_name() {
    let (folder, job) = (Folder::new(), Job::cell(50.0).stat("sum(z), sum(intensity)").unwrap());
    // Nothing says how long a plain table should be.
    for (name, bytes) in every_format(&cloud(200)).into_iter().filter(|(name, _)| *name != "a.csv") {
        for length in [5, 61, bytes.len() / 2, bytes.len() - 41] {
            let path = folder.write(name, &bytes[..length + usize::from(length % 21 == 0)]);
            let read = Files::open_with([path], &options(name)).and_then(|files| Session::cpu().run(&job, &files));
            let error = read.err().unwrap_or_else(|| panic!("{name} was read at {length} bytes"));
            assert_eq!(error.kind(), ErrorKind::Input, "{error}");
            assert_says(error, &[name, "help: "]);
        }
    }
}

#[test]
fn other_formats_are_not_taken_for_text() {
    let folder = Folder::new();
    let cases = [
        ("# Blender\nv 1 2 3\nv 4 5 6\nf 1 2 1\n", "OBJ"),
        ("OFF\n2 0 0\n1 2 3\n4 5 6\n", "OFF"),
        ("solid a\nfacet normal 0 0 1\nouter loop\nvertex 1 2 3\nvertex 4 5 6\n", "STL"),
        ("NCOLS 3\nNROWS 2\nxllcorner 0\nyllcorner 0\ncellsize 1\n1 2 3\n4 5 6\n", "ASCII grid"),
        ("1\n1\n0 0 0\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n9 9 9 1\n1 2 3 0.5\n", "PTX"),
        ("# vtk DataFile Version 2.0\na\nASCII\nPOINTS 2 float\n1 2 3\n4 5 6\n", "VTK"),
        ("{\"coordinates\": [\n1, 2, 3,\n4, 5, 6]}\n", "JSON"),
        ("<?xml version=\"1.0\"?>\n<coordinates>\n1,2,3\n4,5,6\n</coordinates>", "XML"),
        ("pl\nformat ascii 1.0\nelement vertex 1\nproperty float x\nend_header\n1 2 3\n", "PLY"),
        ("VERSION .7\nFIELD x y z\nWIDTH 1\nPOINTS 1\nDATA ascii\n1 2 3\n", "PCD"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:12\nsize 5\n", "git lfs pull"),
    ];
    for (content, phrase) in cases {
        assert_says(summarise(&[&folder.write("a.txt", content)], "count").unwrap_err(), &["a.txt", phrase]);
    }
    for title in ["[Points]", "Off shore", "Data", "v"] {
        let path = folder.write("a.txt", format!("{title}\n1 2 3\n4 5 6\n"));
        assert_eq!(summarise(&[&path], "sum(z)").unwrap(), [9.0], "{title}");
    }
}

#[test]
fn limits_are_stated_when_they_are_passed() {
    let folder = Folder::new();
    let cases = [
        ("1 ".repeat(5000) + "\n", "limit is 4096"),
        (format!("ply\nformat ascii 1.0\nelement vertex 0\n{}", "property float x\n".repeat(5000)), "limit is 4096"),
        ("FIELDS x\nCOUNT 60000\nPOINTS 0\nDATA binary\n".into(), "limit is 4096"),
        ("1,2,3\n".repeat(50_000) + &"7".repeat(3 << 20), "line 50001 is longer than 1.0 MiB"),
    ];
    for (content, phrase) in cases {
        assert_says(summarise(&[&folder.write("a", content)], "count").unwrap_err(), &[phrase]);
    }
}
