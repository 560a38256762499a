//! Outputs with `{name}`: a file for each input.

use crate::support::laszip::{Chunks, compress, points_start};
use crate::support::survey::{PLAIN, Survey, read};
use crate::support::{Folder, assert_says, devices, summarise};

#[test]
fn each_input_keeps_its_own_header_and_gets_a_file_even_if_nothing_is_kept() {
    let folder = Folder::new();
    let surveys = [
        ("a.LAS", Survey { format: 1, offset: 0.123_456_789, ..PLAIN }.with_record("mine", 1, "first"), 5),
        ("b.copc.laz", Survey { format: 7, compressed: true, scale: 0.001, extra_bytes: 2, ..PLAIN }, 7),
        ("empty.las", Survey { format: 2, ..PLAIN }.with_record("mine", 1, "third"), 0),
    ];
    for (name, survey, points) in &surveys {
        folder.write(&format!("in/{name}"), survey.write(survey.scatter(*points)));
    }
    folder.write("in/far.las", PLAIN.of(&[[900.0; 3]]));
    for device in devices() {
        let selection = "--bounds 0,0,100,100 --where 'index != 6'";
        folder.run(&format!("gridfold points in {selection} --device {device} -o '{device}/new/{{name}}.laz'"));
        for ((name, survey, _), stem) in surveys.iter().zip(["a", "b", "empty"]) {
            let (own, mut expected) = read(folder.read(&format!("in/{name}")));
            let (header, found) = read(folder.read(&format!("{device}/new/{stem}.laz")));
            if stem == "b" {
                expected.remove(1);
            }
            assert_eq!((found, header.transforms(), header.version()), (expected, own.transforms(), own.version()));
            assert!(survey.records.iter().all(|record| header.vlrs().contains(record)));
        }
        assert!(read(folder.read(&format!("{device}/new/far.laz"))).1.is_empty());
    }
}

#[test]
fn thinning_sees_across_the_edges_of_its_inputs() {
    let folder = Folder::new();
    let survey = Survey { format: 6, compressed: true, ..PLAIN };
    folder.write("a.laz", survey.of(&[[0.5, 0.5, 1.0], [1.25, 0.5, 2.0]]));
    folder.write("b.laz", survey.of(&[[1.75, 0.5, 3.0], [2.5, 0.5, 4.0]]));
    for (device, decode) in devices().into_iter().zip(["cpu", "gpu"]) {
        let outputs = "-o 'out/{name}.laz' -o 'out/{name}.ply' -o all.las";
        folder.run(&format!(
            "gridfold thin a.laz b.laz --cell 1 --keep highest --device {device} --decode {decode} {outputs}"
        ));
        for (name, sum) in
            [("out/a.laz", 1.0), ("out/a.ply", 1.0), ("out/b.laz", 7.0), ("out/b.ply", 7.0), ("all.las", 8.0)]
        {
            assert_eq!(summarise(&[&folder.path(name)], "sum(z)").unwrap(), [sum], "{name}");
        }
    }
}

#[test]
fn inputs_of_different_formats_keep_their_own_columns() {
    let folder = Folder::new();
    folder.write("a.csv", "x,y,z,depth\n1,1,1,0.5\n2,2,2,1.5\n");
    folder.write("b.las", Survey { format: 1, ..PLAIN }.of(&[[3.0; 3], [4.0; 3]]));
    folder.write("c.csv", "x,y,z\n5,5,5\n");
    let outputs = ["csv", "las", "npy", "parquet"].map(|format| format!("-o '{{name}}/out.{format}'")).join(" ");
    let said =
        folder.expect(0, &format!("gridfold points a.csv b.las c.csv --where 'x > 1' --set z=index {outputs}")).1;
    assert_says(said, &["kept 4 of 5 points"]);
    assert_eq!(folder.read("a/out.csv"), b"x,y,z,depth\n2,2,1,1.5\n");
    assert_eq!(folder.read("c/out.csv"), b"x,y,z\n5,5,4\n");
    assert_eq!(read(folder.read("b/out.las")).0.point_format().to_u8().unwrap(), 1);
    for format in ["las", "npy", "parquet"] {
        let path = |name: &str| folder.path(&format!("{name}/out.{format}"));
        assert_eq!(["a", "b", "c"].map(|name| summarise(&[&path(name)], "sum(z)").unwrap()[0]), [1.0, 5.0, 4.0]);
        assert!(summarise(&[&path("b")], "max(depth)").is_err());
    }
}

#[test]
fn inputs_that_are_no_files_have_names_too() {
    let folder = Folder::new();
    folder.run("echo 1,2,3 | gridfold points - -o '{name}.las'; gridfold points synthetic:10 -o '{name}.las'");
    assert_eq!(folder.names(), ["stdin.las", "synthetic.las"]);
}

#[test]
fn clashes_are_refused_before_anything_is_made() {
    let folder = Folder::new();
    for name in ["in/a.las", "in/a_2.las", "other/a.laz"] {
        folder.write(name, PLAIN.of(&[[name.len() as f64; 3]]));
    }
    folder.write("a.csv", "1\n2\n");
    for (line, phrase) in [
        ("points in other -o 'out/{name}.laz'", "both have the name `a`"),
        ("thin in other --cell 1 -o 'out/{name}.laz'", "both have the name `a`"),
        ("points in -o 'in/{name}.las'", "would replace the input in/a.las"),
        ("points in -o 'other/../in/{name}_2.las'", "would replace the input in/a_2.las"),
        ("points in --table t=a.csv -o '{name}.csv'", "would replace the input a.csv"),
        ("points in -o 'out/{name}.las' -o './out/{name}.las'", "twice"),
        ("points in -o 'out/{name}.tif'", "which format"),
        ("points in -o 'out/{name}.copc.laz'", "COPC"),
        ("grid in --cell 1 -o '{name}.tif'", "writes no points"),
    ] {
        assert_says(folder.expect(2, &format!("gridfold {line}")).1, &[phrase]);
    }
    assert_says(folder.run("gridfold points in --dry-run -o 'out/{name}.laz'"), &["passes  1", "compressors"]);
    assert_eq!(folder.names(), ["a.csv", "in", "other"]);
}

#[test]
fn a_failure_leaves_no_file_and_a_skipped_input_gets_none() {
    let folder = Folder::new();
    let survey = Survey { format: 6, ..PLAIN };
    let mut tile = compress(&survey.write(survey.scatter(500)), 3, Chunks::Of(200));
    for name in ["in/a.laz", "in/c.laz"] {
        folder.write(name, &tile);
    }
    // The first chunk's record is 30 bytes and its count 4. The sizes of its layers follow.
    let layer_sizes = points_start(&tile) + 8 + 30 + 4;
    tile[layer_sizes..][..4].fill(0x7f);
    folder.write("in/b.laz", tile);
    for device in devices() {
        let line = format!("gridfold points in --set point_source_id=index --device {device} -o 'out/{{name}}.laz'");
        assert_says(folder.expect(1, &line).1, &["b.laz"]);
        assert_eq!(folder.names(), ["in"]);
        assert_eq!(folder.run(&format!("{line} --skip-bad && ls -A out")), "a.laz\nc.laz\n");
        assert_eq!(read(folder.read("out/c.laz")).1[0].point_source_id, 500);
        folder.run("rm -r out");
    }
}

#[test]
fn hundreds_of_tiles_need_few_open_files() {
    const TILES: u32 = 200;
    let folder = Folder::new();
    for tile in 0..TILES {
        folder.write(&format!("in/{tile:03}.las"), PLAIN.of(&[[f64::from(tile); 3]; 3]));
    }
    folder.run("ulimit -n 48; gridfold points in --where 'x % 5 > 0' --device cpu --threads 4 -o 'out/{name}.laz'");
    for tile in 0..TILES {
        let found = Vec::from_iter(read(folder.read(&format!("out/{tile:03}.laz"))).1.iter().map(|point| point.x));
        assert_eq!(found, vec![f64::from(tile); if tile % 5 > 0 { 3 } else { 0 }]);
    }
}
