//! `points`: which points are written, and what `--set` makes of them.

use gridfold::{Batches, Columns, Files, Job, Outputs, Session, Synthetic};
use las::Point;

use crate::support::laszip::{Chunks, compress, patch};
use crate::support::survey::{PLAIN, Survey, read};
use crate::support::{Folder, assert_says, devices, sessions, summarise};

const FORMATS: [&str; 6] = ["las", "laz", "ply", "csv", "parquet", "npy"];

fn report(folder: &Folder) -> serde_json::Value {
    serde_json::from_slice(&folder.read("report.json")).unwrap()
}

#[test]
fn bounds_hold_their_low_ends_and_not_their_high_ends_and_each_point_is_counted_once() {
    let folder = Folder::new();
    let xs = [0.29, 0.3, 0.5, 0.69, 0.7, 0.4, 0.6];
    folder.write("a.las", PLAIN.of(&xs.map(|x| [x, 0.1, 1.0])));
    folder.write("far.las", PLAIN.of(&[[50.0; 3]]));
    for device in devices() {
        folder.run(&format!(
            "gridfold points far.las a.las --bounds 0.3,0.1,0.7,0.2 --where 'x != 0.4' --device {device} \
             --set 'z=if(x == 0.6, nan, index)' -o out.las --report report.json"
        ));
        let found = Vec::from_iter(read(folder.read("out.las")).1.iter().map(|point| point.z));
        assert_eq!(found, [2.0, 3.0, 4.0]);
        let report = report(&folder);
        let expected = serde_json::json!({"read": 8, "used": 3, "outside": 3, "filtered": 1, "invalid": 1});
        assert_eq!(report["points"], expected);
        assert_eq!([&report["kept"], &report["passes"], &report["skipped"]["outside_files"]], [3, 1, 1]);
    }
    assert_eq!(folder.run("gridfold points a.las --bounds 0,0,1,1,1,2 -o - | wc -l").trim(), "8");
    assert_eq!(folder.run("gridfold points a.las --bounds 0,0,0,1,1,1 -o - | wc -l").trim(), "1");
    assert_says(folder.expect(2, "gridfold points a.las --bounds 1,0,0,1 -o -").1, &["bounds are empty"]);
}

#[test]
fn every_format_has_the_bytes_that_thinning_writes() {
    let folder = Folder::new();
    let survey = Survey { format: 7, ..PLAIN }.in_system(2154);
    folder.write("a.las", survey.write(survey.scatter(300)));
    folder.run("gridfold points a.las -o a.csv");
    let outputs = |name: &str| FORMATS.map(|format| format!("-o {name}.{format}")).join(" ");
    for input in ["a.las", "a.csv"] {
        let common = format!("{input} --where 'intensity % 3 > 0'");
        folder.run(&format!("gridfold thin {common} --derive n=index --axes n --cell 1 {}", outputs("thin")));
        for device in devices() {
            folder.run(&format!("gridfold points {common} --device {device} {}", outputs("out")));
            for format in FORMATS {
                assert!(folder.read(&format!("out.{format}")) == folder.read(&format!("thin.{format}")), "{format}");
            }
        }
    }
}

#[test]
fn the_file_is_the_same_under_any_limit_and_from_a_file_with_no_chunks() {
    let folder = Folder::new();
    let survey = Survey { format: 1, ..PLAIN };
    let las = survey.write(survey.scatter(70_000));
    let inputs = [folder.write("a.las", &las), folder.write("a.laz", compress(&las, 2, Chunks::None))];
    let job = Job::points().filter("index % 10 > 0").unwrap().set("user_data", "index % 256").unwrap();
    let write = |mut session: Session, input: usize| {
        let outputs = Outputs::new([folder.path("out.laz")]).unwrap();
        let written = session.write_points(&job, &Files::open([&inputs[input]]).unwrap(), &outputs).unwrap();
        (folder.read("out.laz"), written.report)
    };
    let (expected, _) = write(Session::cpu().threads(5), 0);
    let kept = read(las).1.into_iter().enumerate().filter(|(index, _)| index % 10 > 0);
    assert!(
        read(expected.clone()).1.into_iter().eq(kept.map(|(index, point)| Point { user_data: index as u8, ..point }))
    );
    for session in sessions() {
        assert!(write(session, 1).0 == expected);
    }
    let (found, report) = write(Session::cpu().threads(5).memory(10 << 20), 1);
    assert!(found == expected && report.memory.host_bytes <= 10 << 20 && report.threads == 1);
}

#[test]
fn a_value_out_of_range_names_its_column_and_its_point_and_leaves_the_old_file() {
    let folder = Folder::new();
    folder.write("a.las", PLAIN.write(PLAIN.scatter(100)));
    folder.write("a.csv", "x,y,z\n".to_owned() + &"1,1,1\n".repeat(100));
    folder.write("out.laz", "old");
    for device in devices() {
        for (input, name, value, range) in [
            ("a.las", "classification", "32", "0 to 31"),
            ("a.las", "intensity", "-0.6", "0 to 65535"),
            ("a.las", "user_data", "nan", "0 to 255"),
            ("a.las", "z", "1e9", "-21474836.48 to 21474836.47"),
            ("a.csv", "classification", "256", "0 to 255"),
        ] {
            let set = format!("--set '{name}=if(index >= 42, {value}, 1)'");
            let said = folder.expect(1, &format!("gridfold points {input} {set} --device {device} -o out.laz")).1;
            assert_says(said, &["out.laz", &format!("`{name}`"), "index 42", range]);
        }
    }
    assert_says(folder.expect(1, "gridfold points a.las --set intensity=1e5 -o out.ply").1, &["`intensity`"]);
    assert_says(folder.expect(2, "gridfold points a.las --set z=1 --set Z=2 -o out.laz").1, &["set twice"]);
    assert_eq!(folder.read("out.laz"), b"old");
    assert_eq!(folder.names(), ["a.csv", "a.las", "out.laz"]);
}

#[test]
fn sets_read_the_old_values_and_reach_every_format() {
    let folder = Folder::new();
    folder.write("a.las", PLAIN.of(&[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]));
    folder.write("a.csv", "x,y,z,intensity\n1,2,3,9\n4,5,6,9\n");
    let outputs = FORMATS.map(|format| format!("-o out.{format}")).join(" ");
    for input in ["a.las", "a.csv"] {
        let sets = "--derive 'd=x * 10' --set X=y --set y=x --set 'near=d + 0.125' --set 'intensity=z + 0.6'";
        folder.run(&format!("gridfold points {input} {sets} {outputs}"));
        for format in FORMATS {
            let path = folder.path(&format!("out.{format}"));
            // Text has no types, so its columns have no steps.
            let intensity = if input == "a.csv" && !format.starts_with("la") { 6.6 } else { 7.0 };
            let found = summarise(&[&path], "sum(x), sum(y), sum(near), max(intensity)").unwrap();
            assert_eq!(found, [7.0, 5.0, 50.25, intensity], "{input} to {format}");
            assert!(summarise(&[&path], "max(d)").is_err());
        }
    }
}

#[test]
fn heights_are_written_from_an_offset_that_reaches_zero() {
    let folder = Folder::new();
    folder.write("g.csv", "x,y,z\n5,5,3000\n");
    folder.run("gridfold grid g.csv --cell 10 -o dtm.tif");
    for (scale, offset, expected) in [(0.01, 3000.0, 3000.0), (0.01, 3000.004, 0.0), (1e-6, 3000.0, 0.0)] {
        let mut las = PLAIN.of(&[[5.0, 5.0, 0.0]]);
        patch(&mut las, 147, scale);
        patch(&mut las, 171, offset);
        folder.write("a.las", las);
        for device in devices() {
            folder.run(&format!("gridfold points a.las --ground dtm.tif --set z=height --device {device} -o out.las"));
            let (header, points) = read(folder.read("out.las"));
            assert_eq!((header.transforms().z.offset, points[0].z, header.bounds().max.z), (expected, 0.0, 0.0));
        }
    }
}

#[test]
fn a_stream_gets_no_point_of_a_bad_file_and_may_be_closed_early() {
    let folder = Folder::new();
    folder.write("a.csv", "x,y,z\n1,1,1\n2,oops,2\n");
    folder.write("b.csv.gz", b"\x1f\x8b\x08 is cut off");
    assert_eq!(folder.run("gridfold points a.csv b.csv.gz --skip-bad -o -"), "x,y,z\n1,1,1\n");
    assert_eq!(folder.run("gridfold points synthetic:100G -o - | head -n 3 | wc -l").trim(), "3");
}

#[test]
fn points_that_can_be_read_once_are_spooled_only_for_formats_that_look_ahead() {
    let folder = Folder::new();
    let job = Job::points().filter("x > 0").unwrap();
    for (name, passes) in [("out.csv", 1), ("out.ply", 3), ("out.las", 3)] {
        let batches = Batches::new((0..4).map(|x| Columns::xyz(vec![f64::from(x)], vec![0.0], vec![1.0]).unwrap()));
        let outputs = Outputs::new([folder.path(name)]).unwrap();
        assert_eq!(Session::cpu().write_points(&job, &batches, &outputs).unwrap().report.passes, passes);
        assert_eq!(summarise(&[&folder.path(name)], "count, sum(x)").unwrap(), [3.0, 6.0]);
    }
}

#[test]
fn a_job_of_the_wrong_kind_is_refused() {
    let points = Synthetic::new(10);
    let outputs = Outputs::new(None::<&str>).unwrap();
    let mut session = Session::cpu();
    assert_says(session.write_points(&Job::cell(1.0), &points, &outputs).unwrap_err(), &["no cells"]);
    assert_says(session.run(&Job::points(), &points).unwrap_err(), &["no cells"]);
    assert_says(session.run(&Job::cell(1.0).set("z", "1").unwrap(), &points).unwrap_err(), &["can set columns"]);
}
