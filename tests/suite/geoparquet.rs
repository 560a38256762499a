//! GeoParquet's points, and the row groups that are skipped.

use std::path::Path;

use gridfold::{Files, Job, ReadOptions, Session};
use parquet::data_type::{ByteArrayType, DoubleType, FloatType};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use serde_json::{Value, json};

use crate::support::samples::{Group, column, parquet_with};
use crate::support::{Folder, assert_says, bits, sessions, summarise};

/// A file whose primary column is `shape`, with this entry in the `geo` metadata. `shape` has no statistics if it is WKB.
fn geoparquet(fields: &str, described: Value, groups: usize, fill: impl Fn(usize, &mut Group)) -> Vec<u8> {
    let geo = json!({"version": "1.1.0", "primary_column": "shape", "columns": {"shape": described}});
    let properties = WriterProperties::builder()
        .set_key_value_metadata(Some(vec![KeyValue::new("geo".into(), geo.to_string().replace("\"inf\"", "Infinity"))]))
        .set_column_statistics_enabled("shape".into(), EnabledStatistics::None);
    parquet_with(fields, properties.build(), groups, fill)
}

fn wkb(is_little_endian: bool, code: u32, numbers: &[f64]) -> Vec<u8> {
    let ordered = |bytes: &[u8]| -> Vec<u8> {
        if is_little_endian { bytes.into() } else { bytes.iter().rev().copied().collect() }
    };
    let mut bytes = vec![u8::from(is_little_endian)];
    bytes.extend(ordered(&code.to_le_bytes()));
    if code & 1 << 29 != 0 {
        bytes.extend(ordered(&2154u32.to_le_bytes()));
    }
    bytes.extend(numbers.iter().flat_map(|number| ordered(&number.to_le_bytes())));
    bytes
}

fn geometries(group: &mut Group, rows: &[Option<Vec<u8>>]) {
    let levels = Vec::from_iter(rows.iter().map(|row| i16::from(row.is_some())));
    column::<ByteArrayType>(group, rows.iter().flatten().cloned().map(Into::into), &levels, &[]);
}

fn names(path: &Path) -> String {
    Vec::from_iter(Files::open([path]).unwrap().columns().iter().map(|column| column.name())).join(",")
}

#[test]
fn every_spelling_of_a_point_is_read() {
    let rows = [
        None,
        Some(wkb(true, 1, &[1.0, 2.0])),
        Some(wkb(false, 1001, &[2.0, 2.0, 3.0])),
        Some(wkb(true, 2001, &[3.0, 2.0, 4.0])),
        Some(wkb(false, 3001, &[4.0, 2.0, 5.0, 6.0])),
        Some(wkb(true, 0xa000_0001, &[5.0, 2.0, 7.0])),
        Some(wkb(false, 0x6000_0001, &[6.0, 2.0, 8.0])),
        Some(wkb(true, 0xc000_0001, &[7.0, 2.0, 9.0, 10.0])),
        Some(wkb(true, 1, &[f64::NAN; 2])),
        Some(vec![1, 4, 0, 0, 0, 0, 0, 0, 0]),
    ];
    let folder = Folder::new();
    let file =
        geoparquet("optional binary shape;", json!({"geometry_types": []}), 1, |_, group| geometries(group, &rows));
    folder.write("a.parquet", file);
    let expected = "x,y,z,m\n,,,\n1,2,,\n2,2,3,\n3,2,,4\n4,2,5,6\n5,2,7,\n6,2,,8\n7,2,9,10\n,,,\n,,,\n";
    assert_eq!(folder.run("gridfold points a.parquet -o -"), expected);
    let files = Files::open([folder.path("a.parquet")]).unwrap();
    assert_eq!(files.crs().unwrap().epsg(), Some(4326));
    for mut session in sessions() {
        let counts = session.run(&Job::cell(1.0).stat("count").unwrap(), &files).unwrap().report().points;
        assert_eq!((counts.used, counts.invalid), (7, 3));
    }
}

#[test]
fn a_files_own_columns_keep_their_names() {
    let folder = Folder::new();
    let with = |plain: &[&str], point: &[f64]| {
        let fields = String::from_iter(plain.iter().map(|name| format!("required double {name};")));
        let file = geoparquet(&(fields + "optional binary shape;"), json!({"crs": null}), 1, |_, group| {
            plain.iter().for_each(|_| column::<DoubleType>(group, [9.0], &[], &[]));
            geometries(group, &[Some(wkb(true, if point.len() == 3 { 1001 } else { 1 }, point))]);
        });
        folder.write("a.parquet", file);
        folder.run("gridfold points a.parquet -o -")
    };
    assert_eq!(with(&["z"], &[1.0, 2.0]), "x,y,z\n1,2,9\n");
    assert_eq!(with(&["elevation"], &[1.0, 2.0]), "x,y,z\n1,2,9\n");
    assert_eq!(with(&["z"], &[1.0, 2.0, 3.0]), "x,y,shape_z,z\n1,2,3,9\n");
    assert_eq!(with(&["lon", "lat"], &[1.0, 2.0, 3.0]), "x,y\n9,9\n");
    assert_eq!(with(&["a", "b"], &[1.0, 2.0]), "x,y,a,b\n1,2,9,9\n");
    assert_eq!(folder.run("gridfold points a.parquet --columns x=a,y=b -o -"), "x,y\n9,9\n");
    assert_eq!(folder.run("gridfold points a.parquet --columns x=y,y=x -o -"), "y,x,a,b\n1,2,9,9\n");
    assert!(Files::open([folder.path("a.parquet")]).unwrap().crs().is_none());
}

#[test]
fn a_geometry_beside_plain_coordinates_gives_a_missing_z_or_what_is_asked_of_it() {
    let folder = Folder::new();
    let with = |plain: &[(&str, f64)], kind: &str, options: &str| {
        let fields = String::from_iter(plain.iter().map(|(name, _)| format!("required double {name};")));
        let described = json!({"crs": null, "geometry_types": [kind], "bbox": [1, 2, 1, 2]});
        let file = geoparquet(&(fields + "optional binary shape;"), described, 1, |_, group| {
            plain.iter().for_each(|&(_, value)| column::<DoubleType>(group, [value], &[], &[]));
            geometries(group, &[Some(wkb(true, 1001, &[1.0, 2.0, 3.0]))]);
        });
        folder.write("a.parquet", file);
        let (rows, said) = folder.expect(0, &format!("gridfold points a.parquet {options} -o -"));
        (rows, said.contains("--columns 'x=shape_x,y=shape_y,z=shape_z' takes its geometry's"))
    };
    let same = [("x", 1.0), ("y", 2.0)];
    assert_eq!(with(&same, "Point Z", ""), ("x,y,z\n1,2,3\n".into(), false));
    assert_eq!(with(&same, "Polygon Z", ""), ("x,y\n1,2\n".into(), false));
    assert_eq!(with(&[same[0], same[1], ("z", 3.0)], "Point Z", ""), ("x,y,z\n1,2,3\n".into(), false));
    assert_eq!(with(&[same[0], same[1], ("height", 20.0)], "Point Z", ""), ("x,y,z\n1,2,20\n".into(), true));
    let named = with(&[same[0], same[1], ("depth", 20.0)], "Point Z", "--columns z=depth");
    assert_eq!(named, ("x,y,z\n1,2,20\n".into(), false));
    let elsewhere = [("lon", 9.0), ("lat", 8.0)];
    assert_eq!(with(&elsewhere, "Point Z", ""), ("x,y,z\n9,8,3\n".into(), true));
    let taken = with(&elsewhere, "Point Z", "--columns x=shape_x,y=shape_y,z=shape_z");
    assert_eq!(taken, ("lon,lat,x,y,z\n9,8,1,2,3\n".into(), false));
}

#[test]
fn an_infinite_box_does_not_hide_the_crs() {
    let folder = Folder::new();
    let described = json!({"crs": "EPSG:2154", "bbox": [1, 2, "inf", 1, 2, "inf"]});
    let point = [Some(wkb(true, 1, &[1.0, 2.0]))];
    folder.write("a.parquet", geoparquet("optional binary shape;", described, 1, |_, group| geometries(group, &point)));
    assert_eq!(Files::open([folder.path("a.parquet")]).unwrap().crs().unwrap().epsg(), Some(2154));
}

#[test]
fn a_struct_of_coordinates_may_have_any_name() {
    let point = "{ required double x; required double y; }";
    let fields = format!("required group geometry {point} required group shape {point}");
    let file = geoparquet(&fields, json!({"encoding": "point"}), 1, |_, group| {
        [1.0, 2.0, 3.0, 4.0].into_iter().for_each(|value| column::<DoubleType>(group, [value], &[], &[]));
    });
    let folder = Folder::new();
    let path = folder.write("a.parquet", file);
    assert_eq!(names(&path), "x,y,geometry_x,geometry_y");
    assert_eq!(summarise(&[&path], "max(x), max(shape_y)").unwrap(), [3.0, 4.0]);
}

#[test]
fn a_geometry_that_is_no_point_names_its_row() {
    let error = |odd: Vec<u8>| {
        let file = geoparquet("optional binary shape;", json!({}), 2, |number, group| {
            let point = wkb(true, 1, &[1.0, 2.0]);
            geometries(group, &[Some(point.clone()), None, Some(if number == 1 { odd.clone() } else { point })]);
        });
        summarise(&[&Folder::new().write("a.parquet", file)], "count").unwrap_err()
    };
    assert_says(error(wkb(false, 1003, &[1.0; 9])), &["a.parquet", "`shape` in row 5", "a Polygon", "centroid"]);
    for damaged in [wkb(true, 1, &[1.0]), wkb(true, 1, &[1.0; 3]), wkb(true, 0, &[]), b"POINT (1 2)".into(), vec![1]] {
        assert_says(error(damaged), &["`shape` in row 5", "well-known binary"]);
    }
}

/// Ten row groups from west to east, each 100 wide. The fourth has a point with no place, and the last has only those.
fn strips(is_wkb: bool) -> Vec<u8> {
    let edges = ["xmin", "ymin", "xmax", "ymax"];
    let covering = Value::from_iter(edges.map(|edge| (edge, json!(["box", edge]))));
    let boxes = String::from_iter(edges.map(|edge| format!("required float {edge};")));
    let fields = match is_wkb {
        true => format!("optional binary shape; required group box {{ {boxes} }}"),
        false => "required double x; required double y;".into(),
    };
    geoparquet(&fields, json!({"crs": null, "covering": {"bbox": covering}}), 10, |number, group| {
        let point = |at: usize| match (number, at) {
            (3, 50) | (9, _) => [f64::NAN; 2],
            _ => [(100 * number + at) as f64 + 0.1, (at * 7 % 1000) as f64],
        };
        let points = Vec::from_iter((0..100).map(point));
        if is_wkb {
            geometries(group, &Vec::from_iter(points.iter().map(|point| Some(wkb(true, 1, point)))));
            (0..4).for_each(|at| column::<FloatType>(group, points.iter().map(|point| point[at % 2] as f32), &[], &[]));
        } else {
            (0..2).for_each(|at| column::<DoubleType>(group, points.iter().map(|point| point[at]), &[], &[]));
        }
    })
}

#[test]
fn row_groups_outside_the_bounds_are_skipped() {
    let folder = Folder::new();
    for is_wkb in [false, true] {
        let path = folder.write("a.parquet", strips(is_wkb));
        let open = |all| Files::open_with([&path, &path], &ReadOptions::new().read_all(all)).unwrap();
        let job = Job::cell(50.0).bounds([250.0, 0.0, 450.0, 1000.0]).stat("count, sum(index)").unwrap();
        let whole = Session::cpu().run(&job, &open(true)).unwrap();
        assert_eq!(whole.report().skipped, Default::default());
        for mut session in sessions() {
            let grid = session.run(&job, &open(false)).unwrap();
            assert_eq!((bits(&grid), grid.report().points), (bits(&whole), whole.report().points));
            assert_eq!((grid.report().skipped.outside_row_groups, grid.report().skipped.outside_points), (12, 1200));
        }
        // As an `f32`, the greatest x of this group is less than it is.
        let line = "gridfold points a.parquet --bounds 799.1,0,799.2,1000 --set i=index -o -";
        let (rows, said) = folder.expect(0, line);
        assert_says(
            rows + &said,
            &["799.1,693,", ",799\n", "skipped 8 row groups outside the bounds, with 800 points"],
        );
    }
}

#[test]
fn a_clip_skips_row_groups_and_leaves_the_grid_as_it_was() {
    let folder = Folder::new();
    let ring = json!([[[210, 0], [290, 0], [290, 900], [210, 900], [210, 0]]]);
    folder.write("plot.geojson", json!({"type": "Polygon", "coordinates": ring}).to_string());
    for is_wkb in [false, true] {
        folder.write("a.parquet", strips(is_wkb));
        let (rows, said) = folder.expect(0, "gridfold points a.parquet --clip plot.geojson -o -");
        assert_says(said, &["skipped 8 row groups"]);
        assert_eq!(rows.lines().count(), 81);
        let line = "gridfold grid a.parquet --clip plot.geojson --cell 10 --stat count";
        folder.run(&format!("{line} -o some.npy; {line} --read-all -o all.npy"));
        assert!(folder.read("some.npy") == folder.read("all.npy"));
    }
}

#[test]
fn each_window_reads_only_its_row_groups() {
    let folder = Folder::new();
    let file = geoparquet("required double x; required double y;", json!({"crs": null}), 20, |number, group| {
        column::<DoubleType>(group, (0..5000).map(|at| f64::from(at % 1000)), &[], &[]);
        column::<DoubleType>(group, (0..5000).map(|at| (50 * number + at / 100) as f64), &[], &[]);
    });
    let files = Files::open([folder.write("a.parquet", file)]).unwrap();
    let job = Job::cell(0.5).stat("count, sum(index)").unwrap();
    let whole = Session::cpu().run(&job, &files).unwrap();
    let grid = Session::cpu().memory(14 << 20).run(&job, &files).unwrap();
    assert!(bits(&grid) == bits(&whole));
    let report = grid.report();
    assert!(report.passes > 1 && report.read_in_passes < 150_000, "{report:?}");
}
