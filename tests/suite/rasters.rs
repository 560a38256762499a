//! The options about GeoTIFFs. python/tests/test_raster_options.py reads the files with GDAL.

use crate::support::survey::PLAIN;
use crate::support::{Folder, assert_says, devices};

const COLOURS: &str = "--stat 'red=max(z) % 256, green=min(z) % 256, blue=255 + 0 * max(z)' --dtype u8";

#[test]
fn every_device_limit_and_path_gives_the_same_bytes() {
    let folder = Folder::new();
    for options in ["--stat max,count --cog --nodata -9999 --compress zstd", &format!("{COLOURS} --cog")] {
        let job = format!("gridfold grid synthetic:20k --cell 3 --bounds 0,0,800,1600 {options}");
        // With a second result, the raster is written from a finished grid.
        folder.run(&format!("{job} --device cpu -o whole.tif -o whole.gridfold"));
        for device in devices() {
            folder.run(&format!("{job} --device {device} --memory 12MiB --segment 4096 -o streamed.tif"));
            assert!(folder.read("streamed.tif") == folder.read("whole.tif"), "{device} {options}");
        }
        let layout = &options[options.find("--dtype").or(options.find("--cog")).unwrap()..];
        folder.run(&format!("gridfold merge whole.gridfold {layout} -o merged.tif"));
        assert!(folder.read("merged.tif") == folder.read("whole.tif"), "{options}");
    }
}

#[test]
fn a_square_is_the_raster_of_its_own_bounds() {
    let folder = Folder::new();
    let job = "gridfold grid synthetic:20k --cell 1 --fill 1 --stat max,count --device cpu";
    folder.run(&format!("{job} --bounds -300,0,600,600 --split 300 -o 'out/{{x}}/{{y}}.tif' -o out/all.vrt"));
    folder.run(&format!("{job} --bounds 300,0,600,300 -o alone.tif"));
    assert!(folder.read("out/300/0.tif") == folder.read("alone.tif"));
    assert_says(String::from_utf8(folder.read("out/all.vrt")).unwrap(), &[">300/0.tif<", r#"rasterXSize="900""#]);
}

#[test]
fn many_squares_need_few_open_files() {
    let folder = Folder::new();
    let rows = String::from_iter((0..100).map(|at| format!("{},-0.25,1\n", f64::from(at) - 1.5)));
    folder.write("in.csv", format!("x,y,z\n{rows}"));
    let job = "gridfold grid in.csv --cell 0.5 --dtype u8 --compress none --threads 2 --device cpu";
    folder.run(&format!("ulimit -n 40; {job} --split 0.5 -o 'out/{{x}}_{{y}}.TIF'"));
    assert_eq!(std::fs::read_dir(folder.path("out")).unwrap().count(), 100);
    assert!(folder.path("out/-1.5_-0.5.TIF").is_file());
}

#[test]
fn squares_appear_all_or_none_and_spare_the_inputs() {
    let folder = Folder::new();
    folder.write("in.csv", "x,y,z\n0,0,1\n15,0,300\n");
    let job = "gridfold grid in.csv --cell 1 --split 10";
    let said = folder.expect(1, &format!("{job} --dtype u8 -o 'new/{{x}}/{{y}}.tif' -o new/all.vrt")).1;
    assert_says(said, &["new/10/0.tif", "u8 cannot hold"]);
    folder.run(&format!("{job} --dry-run -o 'new/{{x}}_{{y}}.tif'"));
    assert_eq!(folder.names(), ["in.csv"]);

    folder.run("gridfold grid in.csv --cell 1 -o 10_0.tif");
    let ground = folder.read("10_0.tif");
    let said = folder.expect(2, &format!("{job} --ground ./10_0.tif -o '{{x}}_{{y}}.tif'")).1;
    assert_says(said, &["would replace the input"]);
    assert_eq!((folder.names(), folder.read("10_0.tif")), (vec!["10_0.tif".into(), "in.csv".into()], ground));

    let said = folder.expect(0, &format!("{job} --where 'z < 0' -o 'none/{{x}}_{{y}}.tif'")).1;
    assert_says(said, &["no square has a value"]);
}

#[test]
fn mistakes_are_named_and_leave_nothing() {
    let folder = Folder::new();
    folder.write("in.csv", "x,y,z\n1,11,0\n11,1,7\n");
    let cases = [
        (2, "--split 10 -o a.tif", "{x} and {y}"),
        (2, "-o '{x}_{y}.tif'", "needs --split"),
        (2, "-o a.tif -o a.vrt", "needs --split"),
        (2, "--split 10 -o 'out/{x}.tif'", "has no {y}"),
        (2, "--split 2.5 -o 'out/{x}_{y}.tif'", "whole number of cells"),
        (2, "--split -1 -o '{x}_{y}.tif'", "positive"),
        (1, "--split 1e8 -o '{x}_{y}.tif'", "too large"),
        (2, "--split 1 -o '{x}{y}.tif'", "111.tif is named as an output twice"),
        (2, "--split 1 --axes x -o '{x}_{y}.tif'", "one axis"),
        (1, "--split 1 -o 'in.csv/{x}_{y}.tif'", "cannot make the folder in.csv"),
        (2, "--cog -o a.png", "--cog is for GeoTIFFs"),
        (2, "--compress lzw -o a.tif", "deflate, zstd or none"),
        (2, "--nodata zero -o a.tif", "a number"),
        (2, "--nodata -1 --dtype u8 -o a.tif", "u8 cannot hold the nodata -1"),
        (2, "--nodata nan --dtype i16 -o a.tif", "i16 cannot hold"),
        (1, "--nodata 0 --cog -o a.tif", "would be read as the nodata"),
    ];
    for (status, options, phrase) in cases {
        assert_says(folder.expect(status, &format!("gridfold grid in.csv --cell 1 {options}")).1, &[phrase]);
        assert_eq!(folder.names(), ["in.csv"], "{options}");
    }
    assert_says(folder.expect(2, "gridfold thin in.csv --cell 1 -o a.vrt").1, &["makes no raster"]);
}

#[test]
fn info_counts_the_classes_and_returns_that_are_present() {
    let folder = Folder::new();
    folder.write("in.csv", "x,y,z,Classification,return_number\n0,0,0,2,1\n0,0,0,2,2\n0,0,0,18,1\n0,0,0,-1,1\n");
    let shown = folder.run("gridfold info in.csv --classes");
    assert_says(shown, &["classes  2     2  50.0%  ground\n", "other 1", "returns  1     3  75.0%\n"]);
    let json = |line: &str| serde_json::from_str::<serde_json::Value>(&folder.run(line)).unwrap();
    let counted = json("gridfold info in.csv --classes --json");
    assert_eq!(counted["classes"], serde_json::json!({"2": 2, "18": 1, "other": 1}));
    assert_eq!(counted["returns"], serde_json::json!({"1": 3, "2": 1}));
    assert!(json("gridfold info in.csv --json").get("classes").is_none());

    folder.write("bare.csv", "x,y,z\n0,0,0\n");
    assert_says(folder.run("gridfold info bare.csv --classes"), &["classes  none"]);
    folder.write("empty.las", PLAIN.of(&[]));
    assert_says(folder.run("gridfold info empty.las --classes"), &["returns  none"]);
}
