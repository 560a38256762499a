//! LAS from inputs that do not fit it as they are: mixed point formats, other scales, and values beyond its fields.

use las::Point;

use crate::support::survey::{PLAIN, Survey, read};
use crate::support::{Folder, assert_says, summarise};

fn steps(header: &las::Header) -> [f64; 3] {
    let transforms = header.transforms();
    [transforms.x.scale, transforms.y.scale, transforms.z.scale]
}

/// The point as the output's format has it: zero for each field that it lacked. The `las` crate reads zero NIR as none.
fn widened(point: Point, format: &las::point::Format) -> Point {
    Point {
        gps_time: point.gps_time.or(format.has_gps_time.then_some(0.0)),
        color: point.color.or(format.has_color.then(Default::default)),
        ..point
    }
}

#[test]
fn tiles_of_different_point_formats_go_to_the_one_that_holds_them_all() {
    let folder = Folder::new();
    for (first, second, joint) in [(0, 1, 1), (1, 2, 3), (3, 0, 3), (6, 7, 7), (3, 6, 7), (8, 1, 8), (0, 6, 6)] {
        let mut expected = Vec::new();
        for (name, format, y) in [("a.las", first, 0.5), ("b.laz", second, 1.5)] {
            let survey = Survey { format, compressed: name == "b.laz", ..PLAIN };
            folder.write(name, survey.write((0..50).map(|at| survey.point([f64::from(at) + 0.5, y, 1.0], at))));
            // The `las` crate takes class 28 of the old formats for overlap.
            let mended = |point: Point| Point { is_overlap: point.is_overlap && (format >= 6 || joint < 6), ..point };
            expected.extend(read(folder.read(name)).1.into_iter().map(mended));
        }
        let said = folder.expect(0, "gridfold thin a.las b.laz --cell 1 --device cpu -o out.laz").1;
        assert_says(said, &[&format!("all were written in point format {joint}")]);
        let (header, found) = read(folder.read("out.laz"));
        assert_eq!((header.point_format().to_u8().unwrap() & 0x3f, found.len()), (joint, 100));
        for (found, expected) in found.into_iter().zip(expected) {
            assert!((found.scan_angle - expected.scan_angle).abs() <= 0.003);
            assert_eq!(found, Point { scan_angle: found.scan_angle, ..widened(expected, header.point_format()) });
        }
    }
}

#[test]
fn a_table_has_nan_for_the_columns_that_an_input_lacks() {
    let folder = Folder::new();
    folder.write("plain.las", PLAIN.of(&[[1.0; 3]]));
    folder.write("timed.las", Survey { format: 1, ..PLAIN }.of(&[[9.0; 3]]));
    folder.run("gridfold thin plain.las timed.las --cell 1 -o a.csv -o a.parquet -o a.ply -o a.npy");
    for name in ["a.csv", "a.parquet", "a.ply", "a.npy"] {
        let found = summarise(&[&folder.path(name)], "count, count(gps_time), max_by(x, gps_time), max(gps_time)");
        assert_eq!(found.unwrap(), [2.0, 1.0, 9.0, 1e5], "{name}");
    }
}

#[test]
fn a_chosen_scale_rounds_and_may_differ_by_axis() {
    let folder = Folder::new();
    folder.write("a.las", Survey { scale: 0.001, ..PLAIN }.of(&[[1.234, 5.678, 9.126]]));
    folder.write("a.csv", "x,y,z\n1.234,5.678,9.126\n");
    for input in ["a.las", "a.csv"] {
        folder.run(&format!("gridfold thin {input} --cell 10 --scale 0.1,0.5,0.01 -o out.las"));
        assert_eq!(steps(&read(folder.read("out.las")).0), [0.1, 0.5, 0.01]);
        assert_eq!(summarise(&[&folder.path("out.las")], "max(x), max(y), max(z)").unwrap(), [1.2, 5.5, 9.13]);
    }
    assert_says(folder.expect(2, "gridfold thin a.las --cell 1 --scale 1,2 -o out.las").1, &["one for each"]);
}

#[test]
fn offsets_off_each_others_steps_are_rounded_only_when_asked() {
    let folder = Folder::new();
    folder.write("a.las", Survey { offset: 0.840_159_416_2, ..PLAIN }.of(&[[1.0; 3]]));
    folder.write("b.las", Survey { offset: 2.123_456_789_1, ..PLAIN }.of(&[[5.0; 3]]));
    assert_says(
        folder.expect(1, "gridfold thin a.las b.las --cell 1 -o out.las").1,
        &["a.las do not lie on", "--scale 0.01"],
    );
    let said = folder.expect(0, "gridfold thin a.las b.las --cell 1 --scale 0.001 -o out.las").1;
    assert_says(said, &["rounded to steps of 0.001"]);
    assert_eq!(summarise(&[&folder.path("out.las")], "min(x), max(x)").unwrap(), [1.0, 5.003]);
}

#[test]
fn degrees_keep_seven_places() {
    let folder = Folder::new();
    for (names, option) in [("lon,lat,z", ""), ("x,y,z", ""), ("x,y,z", "--crs EPSG:4326")] {
        folder.write("a.csv", format!("{names}\n-179.5004321,47.3004412,400.125\n179.25,-89.5,0\n"));
        folder.run(&format!("gridfold thin a.csv --cell 1 {option} -o out.laz"));
        assert_eq!(steps(&read(folder.read("out.laz")).0), [1e-7, 1e-7, 0.001]);
        let found = summarise(&[&folder.path("out.laz")], "min(x), max(x), max(y), max(z)").unwrap();
        assert_eq!(found, [-179.500_432_1, 179.25, 47.300_441_2, 400.125]);
    }
}

#[test]
fn values_that_a_field_cannot_hold_go_to_extra_bytes() {
    let folder = Folder::new();
    let cases =
        [("intensity", 0.25), ("intensity", -1200.0), ("classification", 300.0), ("return_number", 16.0), ("red", 0.5)];
    for (name, value) in cases.into_iter().chain([("scan_angle", 270.0)]) {
        folder.write("a.csv", format!("x,y,z,{name}\n1,1,1,{value}\n2,2,2,1\n"));
        let said = folder.expect(0, "gridfold thin a.csv --cell 1 -o out.laz").1;
        assert_says(said, &[&format!("`{name}`, so they are in the extra bytes `original_{name}`")]);
        let statistics = format!("first(original_{name}), last(original_{name})");
        assert_eq!(summarise(&[&folder.path("out.laz")], &statistics).unwrap(), [value, 1.0]);
    }
}

#[test]
fn colour_of_8_bits_is_scaled_to_16() {
    let folder = Folder::new();
    for (row, expected) in [("255,128,0", [65_280, 32_768, 0]), ("255,256,3", [255, 256, 3])] {
        folder.write("a.csv", format!("x,y,z,red,green,blue\n1,1,1,{row}\n"));
        let said = folder.expect(0, "gridfold thin a.csv --cell 1 -o out.las").1;
        let colour = read(folder.read("out.las")).1[0].color.unwrap();
        assert_eq!([colour.red, colour.green, colour.blue], expected);
        assert_eq!(said.contains("multiplied by 256"), expected[0] > 255);
    }
}

#[test]
fn colour_of_16_bits_is_not_scaled_when_only_dark_points_are_kept() {
    let folder = Folder::new();
    folder.write("a.csv", "x,y,z,red,green,blue\n1,1,1,200,0,0\n2,2,2,0,60000,0\n");
    folder.run("gridfold thin a.csv --cell 1 --where 'z < 2' -o out.las");
    assert_eq!(read(folder.read("out.las")).1[0].color.unwrap().red, 200);
}

#[test]
fn long_names_stay_distinct() {
    let (folder, stem) = (Folder::new(), "surface_roughness_within_a_radius");
    folder.write("a.csv", format!("x,y,z,{stem}_1m,{stem}_2m,{}\n1,1,1,4,5,6\n", "é".repeat(17)));
    let said = folder.expect(0, "gridfold thin a.csv --cell 1 -o out.las").1;
    assert_says(said, &[&format!("`{stem}_2m` is written as `{}_2`", &stem[..30])]);
    let statistics = format!("max({}), max({}_2), max(\"{}\")", &stem[..32], &stem[..30], "é".repeat(16));
    assert_eq!(summarise(&[&folder.path("out.las")], &statistics).unwrap(), [4.0, 5.0, 6.0]);
}

#[test]
fn a_name_that_promises_copc_is_refused() {
    let folder = Folder::new();
    for name in ["a.copc.laz", "A.COPC.LAZ"] {
        assert_says(folder.expect(2, &format!("gridfold thin synthetic:9 --cell 1 -o {name}")).1, &[name, "COPC"]);
    }
    assert!(folder.names().is_empty());
}
