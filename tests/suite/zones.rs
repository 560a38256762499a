//! Statistics of polygons, in place of cells.

use gridfold::{Accumulator, Columns, Files, Job, Kernel, Polygons, Session};
use serde_json::{Value, json};

use crate::support::agreement::{agreed, agreed_in_windows, assert_values};
use crate::support::polygons::{geojson, holds, in_units, island, places, polygons, rectangle};
use crate::support::survey::PLAIN;
use crate::support::{Folder, assert_says, bits, sessions};

const NAN: f64 = f64::NAN;

#[test]
fn each_of_many_overlapping_zones_has_the_statistics_of_its_own_points_after_one_read() {
    let mut random = fastrand::Rng::with_seed(1);
    let centres = places(&mut random, 40);
    let mut shapes = Vec::from_iter(centres.iter().map(|&[x, y, z]| island(&mut random, [x, y], 200 + z, 12)));
    shapes.extend([shapes[0].clone(), rectangle([20_000, 0, 20_100, 100])]);
    let places = places(&mut random, 3000);
    let folder = Folder::new();
    let files = Files::open([folder.write("in.las", PLAIN.of(&in_units(&places)))]).unwrap();

    let job = Job::zones(&polygons(&shapes)).filter("z >= 4").unwrap();
    let grid = agreed(&job.stat("n=count, first=first(z), middle=p50(z * 100), std").unwrap(), &files);

    let kept = Vec::from_iter(places.iter().filter(|place| place[2] >= 400));
    let mut expected = [const { Vec::new() }; 3];
    for shape in &shapes {
        let mut heights = Vec::from_iter(kept.iter().filter(|at| holds(shape, [at[0], at[1]])).map(|at| at[2] as f64));
        expected[0].push(heights.len() as f64);
        expected[1].push(heights.first().map_or(NAN, |first| first / 100.0));
        heights.sort_by(f64::total_cmp);
        let count = heights.len();
        expected[2].push(if count == 0 { NAN } else { heights[(count - 1) / 2] + heights[count / 2] });
    }
    assert_values(grid.array("n").unwrap(), &expected[0]);
    assert_values(grid.array("first").unwrap(), &expected[1]);
    assert_values(&grid.array("middle").unwrap().map(|middle| (2.0 * middle).round()), &expected[2]);
    let used = kept.iter().filter(|at| shapes.iter().any(|shape| holds(shape, [at[0], at[1]]))).count() as u64;
    let report = grid.report();
    assert_eq!((report.passes, report.points.used, report.points.outside), (1, used, kept.len() as u64 - used));
    assert!(expected[0].iter().sum::<f64>() > 2.0 * used as f64);
}

#[test]
fn zones_that_do_not_fit_at_once_are_folded_in_windows() {
    let plot = |at: i64| rectangle([at % 50 * 200, at / 50 * 200, at % 50 * 200 + 300, at / 50 * 200 + 300]);
    let shapes = Vec::from_iter((0..2500).rev().map(plot));
    let places = places(&mut fastrand::Rng::with_seed(2), 1500);
    let [x, y, z] = [0, 1, 2].map(|axis| Vec::from_iter(in_units(&places).iter().map(|place| place[axis])));
    let wide = Vec::from_iter((0..40).map(|step| format!("max_by(z, index % {step})"))).join(", ");
    let job = Job::zones(&polygons(&shapes)).stat(&format!("density, {wide}")).unwrap();

    let grid = agreed_in_windows(&job, &Columns::xyz(&x, &y, &z).unwrap(), 2 << 20);
    let density = |shape| places.iter().filter(|at| holds(shape, [at[0], at[1]])).count() as f64 / 9.0;
    assert_values(grid.array("density").unwrap(), &Vec::from_iter(shapes.iter().map(density)));
}

#[test]
fn a_kernel_a_clip_and_an_accumulator_work_with_zones() {
    let zones = polygons(&[rectangle([0, 0, 200, 100]), rectangle([100, 0, 400, 100])]);
    let [x, y, z] = [[0.5, 1.5, 2.5, 3.5, NAN], [0.5; 5], [1.0, 2.0, 4.0, 8.0, 16.0]];
    let points = Columns::xyz(&x, &y, &z).unwrap();
    let source = "#pragma gridfold columns(z)
        #pragma gridfold plane(total, f64, add)
        __device__ void fold(const Point& p, Cell cell, const Params&) { cell.total.add(p.z); }";
    let job = Job::zones(&zones).clip(&polygons(&[rectangle([0, 0, 300, 100])]));
    let job = job.kernel(Kernel::new("total.cu", source).unwrap());

    let grid = agreed(&job, &points);
    assert_values(grid.array("total").unwrap(), &[3.0, 6.0]);
    let counts = grid.report().points;
    assert_eq!([counts.used, counts.outside, counts.invalid], [3, 1, 1]);
    for session in sessions() {
        let mut accumulator = Accumulator::new(session, &job).unwrap();
        accumulator.push(&points).unwrap();
        assert!(bits(&accumulator.snapshot().unwrap()) == bits(&grid));
    }
}

const POINTS: &str = "x,y,z\n0.5,0.5,1\n1.5,0.5,2\n2.5,0.5,4\n";
const PLOTS: &str = r#"{"type": "FeatureCollection", "features": [
    {"type": "Feature", "id": 7, "properties": {"name": "=Zoë, \"A\"", "count": -3, "wet": true, "tags": [1, "a"]},
     "geometry": {"type": "Polygon", "coordinates": [[[0, 0, 9], [0, 1, 9], [2, 1, 9], [2, 0, 9], [0, 0, 9]]]}},
    {"type": "Feature", "properties": {"size": 0.1, "count": 9007199254740993}, "geometry": null},
    {"type": "Feature", "properties": null, "geometry": {"type": "MultiPolygon", "coordinates": [
        [[[0, 0], [2, 0], [2, 2], [0, 2], [0, 0]], [[1, 0.25], [1.75, 0.25], [1.75, 1.25], [1, 1.25], [1, 0.25]]],
        [[[2.25, 0], [3, 0], [3, 1], [2.25, 1]]]]}},
    {"type": "Feature", "properties": {}, "geometry": {"type": "Polygon", "coordinates": []}}]}"#;

#[test]
fn a_row_has_a_polygons_attributes_in_their_order_and_then_its_statistics() {
    let folder = Folder::new();
    folder.write("in.csv", POINTS);
    folder.write("plots.geojson", PLOTS);
    let job = "gridfold grid in.csv --crs EPSG:2154 --stat count,density,top=max";
    let (rows, said) = folder.expect(0, &format!("{job} --zones plots.geojson -o - -o out.geojson"));
    let expected = "name,stored_count,wet,tags,size,count,density,top\n\
        \"'=Zoë, \"\"A\"\"\",-3,true,\"[1,\"\"a\"\"]\",,2,1,2\n\
        ,9007199254740993,,,0.1,0,,\n\
        ,,,,,2,0.5,4\n\
        ,,,,,0,,\n";
    assert_eq!(rows, expected);
    assert_says(said, &["4 zones", "`count` is taken", "`stored_count`"]);

    let written: Value = serde_json::from_slice(&folder.read("out.geojson")).unwrap();
    assert_eq!(written["crs"]["properties"]["name"], "urn:ogc:def:crs:EPSG::2154");
    let features = &written["features"];
    assert_eq!((&features[0]["id"], &features[0]["properties"]["tags"]), (&json!(7), &json!([1, "a"])));
    assert!(features[1]["geometry"].is_null() && features[1]["properties"]["top"].is_null());
    let again = folder.run("gridfold grid in.csv --zones out.geojson --stat again=density -o -");
    assert_eq!(Vec::from_iter(again.lines().map(|row| row.rsplit(',').next().unwrap())), ["again", "1", "", "0.5", ""]);
}

#[test]
fn what_needs_cells_is_refused_by_name() {
    let folder = Folder::new();
    folder.write("in.csv", POINTS);
    folder.write("plots.geojson", geojson(&[rectangle([0, 0, 200, 100])]).to_string());
    let refusal = |options: &str| folder.expect(2, &format!("gridfold grid in.csv --zones plots.geojson {options}")).1;
    for name in ["nearest", "idw", "tin", "slope", "aspect", "hillshade", "fill"] {
        assert_says(
            refusal(&format!("--stat 'a=1 + {name}(z)' -o -")),
            &[&format!("`{name}` cannot be used with zones")],
        );
    }
    for (options, phrase) in [
        ("--stat 'max(centre_y)' -o -", "`centre_y` cannot be used with zones"),
        ("--where 'cell_index > 0' -o -", "`cell_index` cannot be used with zones"),
        ("--radius 1 -o -", "--radius cannot be used with zones"),
        ("--fill 1 -o -", "--fill cannot be used with zones"),
        ("--cell 1 -o -", "cannot be used with '--cell"),
        ("--checkpoint saved.gridfold -o -", "cannot have a checkpoint"),
        ("-o out.tif", ".csv, .parquet or .geojson"),
        ("--split 10 -o '{x}_{y}.tif'", "cannot be split"),
        ("-o out.gridfold", "has no state"),
        ("-o plots.geojson", "plots.geojson"),
    ] {
        assert_says(refusal(options), &[phrase]);
    }
    assert_says(folder.expect(2, "gridfold thin in.csv --zones plots.geojson -o -").1, &["takes no zones"]);
    assert_eq!(folder.names(), ["in.csv", "plots.geojson"]);
    let job = Job::zones(&Polygons::open(folder.path("plots.geojson")).unwrap());
    let files = Files::open([folder.path("in.csv")]).unwrap();
    assert_says(Session::cpu().run(&job, &files).unwrap().to_bytes().unwrap_err(), &["has no state"]);
    assert_says(Session::cpu().run(&job.bounds([0.0, 1.0]), &files).unwrap_err(), &["no bounds"]);
}
