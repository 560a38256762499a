//! One point in each cell, and the files that they are written to.

use gridfold::{Columns, Files, Job, Outputs, Session};

use crate::support::survey::{PLAIN, Survey, read};
use crate::support::{Folder, assert_says, sessions, summarise};

#[test]
fn each_rule_keeps_its_point() {
    let points = Columns::xyz(&[0.1, 0.6, 0.4, 0.9, 0.2, 7.5], &[0.5; 6], &[2.0, 9.0, 9.0, 1.0, 5.0, 0.0]).unwrap();
    let rules = [
        ("nearest", 1),
        ("highest", 1),
        ("LOWEST", 3),
        ("first", 0),
        ("last", 4),
        ("max(-x)", 0),
        ("min(abs(z - 6))", 4),
        ("centroid", 0),
    ];
    for mut session in sessions() {
        let mut thin = |rule: &str| session.thin(&Job::cell(1.0), &rule.parse().unwrap(), &points).unwrap();
        rules.into_iter().for_each(|(rule, kept)| assert_eq!(thin(rule).indexes(), [kept, 5], "{rule}"));
        assert_eq!(thin("centroid").centroids("z").unwrap(), [5.2, 0.0]);
        assert_eq!(
            thin("random").indexes(),
            Session::cpu().thin(&Job::cell(1.0), &"random(0)".parse().unwrap(), &points).unwrap().indexes()
        );
    }
    let drawn = |seed| {
        Session::cpu().thin(&Job::cell(1.0), &format!("random({seed})").parse().unwrap(), &points).unwrap().indexes()[0]
    };
    assert_eq!(std::collections::BTreeSet::from_iter((0..40).map(drawn)).len(), 5);
    assert_says("hihgest".parse::<gridfold::Keep>().unwrap_err(), &["did you mean `highest`"]);
}

#[test]
fn las_keeps_each_record_its_system_and_a_true_header() {
    let folder = Folder::new();
    for (format, count) in [(0, 500), (3, 130_000), (8, 130_000)] {
        let survey = Survey { format, compressed: format == 8, extra_bytes: 3, ..PLAIN }.in_system(2154);
        let files = Files::open([folder.write("in.las", survey.write(survey.scatter(count)))]).unwrap();
        let (_, all) = read(folder.read("in.las"));
        let thinned = Session::cpu()
            .thin(&Job::cells([0.3, 0.3, 5.0]).filter("index % 9 > 0").unwrap(), &"last".parse().unwrap(), &files)
            .unwrap();
        let expected: Vec<_> = thinned.indexes().iter().map(|&index| all[index as usize].clone()).collect();
        assert!(expected.len() > count as usize / 3);
        Outputs::new(["a.las", "a.laz"].map(|name| folder.path(name))).unwrap().write_points(&thinned, &files).unwrap();
        for name in ["a.las", "a.laz"] {
            let (header, found) = read(folder.read(name));
            assert_eq!(
                (found.len(), found.iter().zip(&expected).find(|(a, b)| a != b)),
                (expected.len(), None),
                "{name}"
            );
            assert!((header.bounds().max.y - expected.iter().map(|point| point.y).fold(0.0, f64::max)).abs() < 1e-9);
            assert_eq!(
                header.number_of_points_by_return(2),
                Some(expected.iter().filter(|point| point.return_number == 2).count() as u64)
            );
            assert_eq!(Files::open([folder.path(name)]).unwrap().crs().unwrap().epsg(), Some(2154));
        }
    }
}

#[test]
fn unlike_scales_lose_nothing_or_are_refused_by_name() {
    let folder = Folder::new();
    folder.write("a.las", PLAIN.of(&[[1.25, 0.0, 0.01]]));
    folder.write("fine.las", Survey { scale: 0.001, offset: 100.0, ..PLAIN }.of(&[[5.125, 0.0, 0.002]]));
    folder.write("odd.las", Survey { scale: 0.003, ..PLAIN }.of(&[[9.0; 3]]));
    folder.run("gridfold thin a.las fine.las --cell 1 -o out.laz");
    assert_eq!(summarise(&[&folder.path("out.laz")], "sum(x), sum(z)").unwrap(), [6.375, 0.012]);
    assert_says(folder.expect(1, "gridfold thin a.las odd.las --cell 1 -o bad.las").1, &["a.las", "--scale"]);
    folder.run("gridfold thin a.las odd.las --cell 1 --scale 0.001 -o out.laz");
    assert!(!folder.names().iter().any(|name| name.starts_with("bad")));
}

#[test]
fn every_format_gets_every_number() {
    let folder = Folder::new();
    folder.write("in.csv", "x,y,z,label,Red,wi'dth\n500000.25,5400000.5,1.125,oak,700,0.1\n500000.75,5400000.5,0,elm,1,7\n500003.5,5400000.5,-2,ash,65535,\n");
    let (rows, said) = folder.expect(0, "gridfold thin in.csv --cell 1 --keep highest --crs EPSG:2154 -o - -o a.las -o a.laz -o a.ply -o a.npy -o a.parquet");
    assert_eq!(rows, "x,y,z,Red,wi'dth\n500000.25,5400000.5,1.125,700,0.1\n500003.5,5400000.5,-2,65535,\n");
    assert_says(said, &["kept 2 points", "`label` begins with text"]);
    for name in ["a.las", "a.laz", "a.ply", "a.npy", "a.parquet"] {
        let found = summarise(&[&folder.path(name)], r#"sum(x), first(y), last(z), sum(red), mean("wi'dth")"#).unwrap();
        assert_eq!(found, [1000003.75, 5400000.5, -2.0, 66235.0, 0.1], "{name}");
    }
    assert!(read(folder.read("a.laz")).0.has_wkt_crs());
    assert_eq!(Files::open([folder.path("a.laz")]).unwrap().crs().unwrap().epsg(), Some(2154));
    assert_eq!(read(folder.read("a.laz")).1[0].color.unwrap().red, 700);
}

#[test]
fn centroids_move_and_no_points_make_an_empty_file() {
    let folder = Folder::new();
    folder.write("a.las", PLAIN.of(&[[0.1, 0.2, 1.0], [0.3, 0.4, 2.0]]));
    folder.run("gridfold thin a.las --cell 1 --keep centroid -o mean.las -o mean.ply");
    for name in ["mean.las", "mean.ply"] {
        assert_eq!(summarise(&[&folder.path(name)], "count, max(x), max(y), max(z)").unwrap(), [1.0, 0.2, 0.3, 1.5]);
    }
    for input in ["a.las", "mean.ply"] {
        folder.run(&format!("gridfold thin {input} --cell 1 --where 0 -o none.laz -o none.npy"));
        assert_eq!(summarise(&[&folder.path("none.laz"), &folder.path("none.npy")], "count").unwrap(), [0.0]);
    }
}

#[test]
fn a_column_named_index_changes_no_choice() {
    let plain = || Columns::xyz(&[0.5, 0.6, 1.5, 1.6, 1.7], &[0.5; 5], &[1.0, 9.0, 2.0, 8.0, 3.0]).unwrap();
    let thin = |rule: &str, points| Session::cpu().thin(&Job::cell(1.0), &rule.parse().unwrap(), &points).unwrap();
    for name in ["index", "Index"] {
        let numbered = || plain().with(name, &[7u8, 3, 3, 0, 90]).unwrap();
        for rule in ["nearest", "highest", "lowest", "first", "last", "random", "random(3)", "centroid", "max(z)"] {
            assert_eq!(thin(rule, numbered()).indexes(), thin(rule, plain()).indexes(), "{rule}");
        }
        assert_eq!(thin("min(index)", numbered()).indexes(), [1, 3]);
    }
}

#[test]
fn axes_in_capitals_keep_their_system_and_their_centroids() {
    let (folder, job) = (Folder::new(), Job::cell(1.0));
    let named = [("X", [0.25, 0.75]), ("Y", [0.5, 0.5]), ("Z", [1.0, 3.0])].into_iter();
    let points = named.fold(Columns::new(), |points, (name, values)| points.with(name, values.to_vec()).unwrap());
    let points = points.crs("EPSG:2154".parse().unwrap());
    assert_eq!(Session::cpu().run(&job, &points).unwrap().crs().unwrap().epsg(), Some(2154));
    let kept = Session::cpu().thin(&job, &"centroid".parse().unwrap(), &points).unwrap();
    Outputs::new([folder.path("a.csv")]).unwrap().write_points(&kept, &points).unwrap();
    assert_eq!(folder.read("a.csv"), b"X,Y,Z\n0.5,0.5,2\n");
}

#[test]
fn written_points_never_replace_their_input() {
    let (folder, scan) = (Folder::new(), PLAIN.of(&[[0.5; 3], [0.6; 3]]));
    let path = folder.write("scan.las", &scan);
    let points = Files::open([&path]).unwrap();
    let kept = Session::cpu().thin(&Job::cell(1.0), &Default::default(), &points).unwrap();
    assert_says(Outputs::new([path]).unwrap().write_points(&kept, &points).unwrap_err(), &["replace the input"]);
    assert_eq!(folder.read("scan.las"), scan);
}

#[test]
fn las_from_a_table_has_single_returns_and_says_how_time_is_counted() {
    let folder = Folder::new();
    for (time, standard) in [("400000.5", false), ("300000000.5", true)] {
        folder.write("a.csv", format!("x,y,z,gps_time\n1,2,3,{time}\n"));
        folder.run("gridfold thin a.csv --cell 1 -o a.las");
        let (header, points) = read(folder.read("a.las"));
        assert_eq!(header.gps_time_type().is_standard(), standard);
        assert_eq!((points[0].return_number, points[0].number_of_returns), (1, 1));
    }
}

#[test]
fn a_gpu_picks_the_kept_points_that_it_decodes() {
    if !crate::support::has_gpu() {
        return;
    }
    let job = "gridfold thin 0.laz 1.las 2.laz 3.laz --cell 3 --keep highest";
    for (format, extra_bytes) in [(3, 0), (7, 0), (7, 2)] {
        let folder = Folder::new();
        // One input is not compressed, and the last two share their offsets, so that a segment spans both.
        for (name, offset, count) in
            [("0.laz", 5.0, 700), ("1.las", 0.0, 90), ("2.laz", 0.0, 900), ("3.laz", 0.0, 1300)]
        {
            let survey = Survey { format, extra_bytes, offset, compressed: name.ends_with('z'), ..PLAIN };
            let raised = |point: las::Point| las::Point { z: point.z + f64::from(count % 7), ..point };
            folder.write(name, survey.write(survey.scatter(count).into_iter().map(raised)));
        }
        let extensions = if format == 7 { &["laz", "csv"][..] } else { &["las"] };
        let outputs =
            |stem: &str| String::from_iter(extensions.iter().map(|extension| format!(" -o {stem}.{extension}")));
        folder.run(&format!("{job} --device cpu {}", outputs("cpu")));
        let said = folder.expect(0, &format!("{job} --device cuda --decode gpu {}", outputs("gpu"))).1;
        assert_eq!(said.contains("decoded on the CPU for writing"), extra_bytes > 0, "{said}");
        for extension in extensions {
            assert!(folder.read(&format!("cpu.{extension}")) == folder.read(&format!("gpu.{extension}")), "{format}");
        }
    }
}

#[test]
fn more_kept_points_than_fit_are_sorted_in_temporary_files() {
    let points = gridfold::Synthetic::new(900_000);
    for rule in ["last", "centroid"] {
        let thin = |mut session: Session| session.thin(&Job::cell(0.7), &rule.parse().unwrap(), &points).unwrap();
        let [ample, tight] = [Session::cpu(), Session::cpu().memory(8 << 20)].map(thin);
        // The least that is sorted in memory is 4 MiB.
        assert!(8 * ample.indexes().len() > 4 << 20 && tight.report().passes > 1);
        assert!(tight.indexes() == ample.indexes() && tight.centroids("z") == ample.centroids("z"));
    }
}
