//! Jobs that use only the points, and the cells, inside polygons.

use gridfold::{Columns, Decoder, Files, Grid, Job, Keep, Lookup, Polygons, Session};
use serde_json::json;

use crate::support::agreement::{agreed, agreed_in_windows, assert_values};
use crate::support::device::{columns_of, rows, upload};
use crate::support::polygons::{geojson, holds, in_units, island, places, polygons, rectangle};
use crate::support::survey::{PLAIN, Survey};
use crate::support::{Folder, assert_says, bits, devices, has_gpu, sessions, totals};

const NAN: f64 = f64::NAN;

#[test]
fn a_clip_keeps_the_points_and_the_cells_that_integers_say_are_inside() {
    let mut random = fastrand::Rng::with_seed(1);
    let shapes = [island(&mut random, [4000, 5000], 3000, 300), island(&mut random, [7000, 6000], 2000, 7)];
    let is_inside = |x: i64, y: i64| shapes.iter().any(|shape| holds(shape, [x, y]));
    let places = places(&mut random, 6000);
    let folder = Folder::new();
    let files = Files::open([folder.write("in.las", PLAIN.of(&in_units(&places)))]).unwrap();

    let job = Job::cell(0.5).bounds([0.0, 0.0, 100.0, 100.0]).clip(&polygons(&shapes)).filter("z >= 4").unwrap();
    let wide = Vec::from_iter((1..30).map(|step| format!("max_by(z, index % {step})"))).join(", ");
    let grid = agreed_in_windows(&job.stat(&format!("n=count, std, {wide}")).unwrap(), &files, 800 << 10);

    let mut counts = vec![0.0; 200 * 200];
    let kept = Vec::from_iter(places.iter().filter(|place| place[2] >= 400));
    for &&[x, y, _] in kept.iter().filter(|place| is_inside(place[0], place[1])) {
        counts[(y / 50 * 200 + x / 50) as usize] += 1.0;
    }
    let used = counts.iter().sum::<f64>() as u64;
    let points = grid.report().points;
    assert_eq!([points.used, points.outside], [used, kept.len() as u64 - used]);
    for (cell, count) in (0..).zip(&mut counts) {
        *count = if is_inside(cell % 200 * 50 + 25, cell / 200 * 50 + 25) { *count } else { NAN };
    }
    assert_values(grid.array("n").unwrap(), &counts);
}

#[test]
fn a_point_on_a_shared_edge_or_corner_is_in_exactly_one_polygon() {
    // Triangles around one corner, at coordinates that no float holds. Many points are within a bit of an edge.
    let offset = 600_000_010;
    let rim = [[0, 0], [30, 0], [60, 0], [60, 50], [60, 60], [10, 60], [0, 60], [0, 20]];
    let moved = |vertex: [i64; 2]| vertex.map(|along| along + offset);
    let fan = Vec::from_iter((0..8).map(|at| vec![vec![moved([30, 30]), moved(rim[at]), moved(rim[(at + 1) % 8])]]));
    let [x, y] =
        [1, 62].map(|step| Vec::from_iter((0..62 * 62).map(|at| (at / step % 62 - 1 + offset) as f64 / 100.0)));
    let points = Columns::xyz(&x, &y, &x).unwrap();

    let zones = agreed(&Job::zones(&polygons(&fan)).stat("count").unwrap(), &points);
    assert_eq!((zones.report().points.used, totals(&zones).iter().sum::<f64>()), (3600, 3600.0));
    for (triangle, count) in fan.chunks(1).zip(totals(&zones)) {
        let clipped = Session::cpu().run(&Job::cell(1.0).clip(&polygons(triangle)), &points).unwrap();
        assert_eq!(clipped.report().points.used as f64, count);
    }
}

#[test]
fn the_mask_comes_after_the_fill_and_is_in_every_output_on_every_device() {
    let mut random = fastrand::Rng::with_seed(2);
    let folder = Folder::new();
    folder.write("in.las", PLAIN.of(&in_units(&places(&mut random, 3000))));
    // Whole tiles of the raster are inside, and others outside.
    let shape = vec![vec![[0, 0], [9900, 0], [9900, 2000], [7500, 9900], [0, 9900]]];
    folder.write("area.geojson", geojson(std::slice::from_ref(&shape)).to_string());
    let job =
        "gridfold grid in.las --cell 0.16 --bounds 0,0,128,96 --clip area.geojson --stat n=count,top=max --fill 1";

    folder.run(&format!("{job} --device cpu -o whole.tif -o state.gridfold -o rows.csv"));
    let grid = Grid::open(folder.path("state.gridfold")).unwrap();
    let is_inside = |cell: usize| holds(&shape, [cell % 800, cell / 800].map(|along| 16 * along as i64 + 8));
    let [counts, tops] = ["n", "top"].map(|band| Vec::from_iter(grid.array(band).unwrap().iter().copied()));
    assert!((0..counts.len()).all(|cell| counts[cell].is_nan() != is_inside(cell)));
    let filled = Vec::from_iter((0..tops.len()).filter(|&cell| !tops[cell].is_nan()));
    assert!(filled.len() > 15_000 && filled.iter().all(|&cell| is_inside(cell)));
    assert_eq!(folder.read("rows.csv").iter().filter(|&&byte| byte == b'\n').count(), 1 + filled.len());

    let [x, y] = [0, 1].map(|axis| {
        Vec::from_iter((0..480_000).step_by(7).map(|cell| [cell % 800, cell / 800][axis] as f64 * 0.16 + 0.08))
    });
    let centres = Columns::xyz(&x, &y, &x).unwrap();
    let mut from_file = vec![0.0; x.len()];
    let read = gridfold::Map::expression("n").unwrap().lookup(&Lookup::open(folder.path("whole.tif")).unwrap());
    Session::cpu().map(&read, &centres, &mut from_file).unwrap();
    assert_values(&from_file, &Vec::from_iter(counts.into_iter().step_by(7)));
    for device in devices() {
        folder.run(&format!("{job} --device {device} -o streamed.tif"));
        assert!(folder.read("streamed.tif") == folder.read("whole.tif"), "{device}");
    }
}

#[test]
fn a_tin_and_its_slope_are_masked_where_they_span_a_hole() {
    let mut random = fastrand::Rng::with_seed(4);
    let shape = island(&mut random, [5000, 5000], 4000, 9);
    let mut places = places(&mut random, 1200);
    let job = Job::cell(4.0).bounds([0.0, 0.0, 100.0, 100.0]).stat("dtm=tin(z, 40), slope(dtm)").unwrap();
    let folder = Folder::new();
    let files = |name, places: &[[i64; 3]]| Files::open([folder.write(name, PLAIN.of(&in_units(places)))]).unwrap();
    let clipped = agreed(&job.clone().clip(&polygons(std::slice::from_ref(&shape))), &files("all.las", &places));

    places.retain(|&[x, y, _]| holds(&shape, [x, y]));
    let unmasked = totals(&Session::cpu().run(&job, &files("inside.las", &places)).unwrap());
    assert!(!unmasked[12 * 25 + 12].is_nan());
    let is_inside = |cell: i64| holds(&shape, [cell % 25, cell / 25 % 25].map(|along| 400 * along + 200));
    let expected = Vec::from_iter((0..).zip(unmasked).map(|(cell, value)| if is_inside(cell) { value } else { NAN }));
    assert_values(&totals(&clipped), &expected);
}

#[test]
fn with_no_bounds_the_grid_is_what_the_points_and_the_polygons_share_however_the_files_are_cut() {
    let folder = Folder::new();
    let survey = Survey { format: 6, compressed: true, ..PLAIN };
    let corners = [[0.0, 0.0], [100.0, 0.0], [0.0, 100.0], [200.0, 100.0]];
    let tiles = corners.map(|[x, y]| {
        Vec::from_iter((0..500).map(|at| [x + f64::from(at % 25) * 4.0, y + f64::from(at / 25) * 5.0, 1.0]))
    });
    let paths = [0, 1, 2, 3].map(|at| folder.write(&format!("{at}.laz"), survey.of(&tiles[at])));
    let whole = Files::open([folder.write("whole.las", PLAIN.of(&tiles.concat()))]).unwrap();
    // The last tile is within the polygon's box, and the polygon does not reach it.
    let area = polygons(&[vec![vec![[2050, -9000], [40_000, -9000], [2050, 15_000]]]]);
    let job = Job::cell(10.0).clip(&area).stat("count, max(index)").unwrap();

    let expected = Session::cpu().run(&job, &whole).unwrap();
    assert_eq!((expected.geometry().corner(), expected.geometry().shape()), (vec![20.0, 0.0], vec![28, 15]));
    for session in sessions() {
        let is_gpu = format!("{session:?}").contains("Cuda");
        let mut session = session.decode(if is_gpu { Decoder::Gpu } else { Decoder::Cpu });
        let files = Files::open(&paths).unwrap();
        let grid = session.run(&job, &files).unwrap();
        let report = grid.report();
        assert_eq!(
            (report.passes, report.skipped.outside_files, report.decoded.gpu),
            (1, 1, if is_gpu { 1500 } else { 0 })
        );
        assert_eq!((grid.geometry(), report.points), (expected.geometry(), expected.report().points));
        assert!(bits(&grid) == bits(&expected));
        // Thinning keeps points, so a cell whose centre is outside has one too.
        let thinned = session.thin(&Job::cell(1.0).clip(&area), &"first".parse::<Keep>().unwrap(), &files).unwrap();
        assert_eq!(thinned.indexes().len() as u64, report.points.used);
    }
}

#[test]
fn the_points_that_are_written_are_those_inside_and_far_files_are_not_read() {
    let folder = Folder::new();
    folder.write("near.las", PLAIN.of(&[[0.0, 0.0, 1.0], [1.0, 1.0, 2.0], [0.5, 1.0, 3.0], [0.5, 0.5, 9.0]]));
    folder.write("far.las", PLAIN.of(&[[1.5, 1.5, 4.0]]));
    folder.write("area.json", geojson(&[vec![vec![[0, 0], [200, 0], [0, 200]]]]).to_string());
    folder.write("elsewhere.json", geojson(&[rectangle([900, 900, 1000, 1000])]).to_string());
    for device in devices() {
        let job = format!("gridfold points far.las near.las --device {device} --where 'z < 9' --set user_data=index");
        folder.run(&format!("{job} --clip area.json -o out.las --report run.json"));
        let (_, points) = crate::support::survey::read(folder.read("out.las"));
        assert_eq!(Vec::from_iter(points.iter().map(|point| point.user_data)), [1, 3]);
        let report: serde_json::Value = serde_json::from_slice(&folder.read("run.json")).unwrap();
        assert_eq!([&report["points"]["outside"], &report["skipped"]["outside_files"]], [2, 1]);
        assert_says(folder.expect(1, &format!("{job} --clip elsewhere.json -o none.las")).1, &["does not overlap"]);
        assert!(!folder.path("none.las").exists());
    }
}

#[test]
fn clipped_states_merge_only_with_the_same_polygons_and_keep_their_mask() {
    let [x, y] = [[0.5, 1.2, 2.5, 9.0], [0.5; 4]];
    let state = |area: &Polygons, axes: &[&str], points: std::ops::Range<usize>| {
        let job = Job::cell(1.0).axes(axes.iter().copied()).clip(area).stat("count").unwrap();
        let points = Columns::xyz(&x[points.clone()], &y[points.clone()], &y[points]).unwrap();
        Session::cpu().run(&job, &points).unwrap().to_bytes().unwrap()
    };
    let merged = |states: [&[u8]; 2]| Grid::merge(states.map(|state| Grid::from_bytes(state).unwrap()));
    let holed = polygons(&[[rectangle([0, 0, 300, 100]), rectangle([130, 20, 180, 80])].concat()]);
    let [west, east] = [0..2, 2..4].map(|points| state(&holed, &["x", "y"], points));
    assert_values(merged([&west, &east]).unwrap().array("count").unwrap(), &[1.0, NAN, 1.0]);

    let other = state(&polygons(&[rectangle([0, 0, 300, 100])]), &["x", "y"], 2..4);
    assert_says(merged([&west, &other]).unwrap_err(), &["differ in the clip"]);
    // Only a map has a mask, which older releases would not apply.
    assert_eq!([west[12], state(&holed, &["z"], 0..2)[12]], [4, 1]);
}

#[test]
fn points_on_the_gpu_are_clipped_where_they_lie() {
    if !has_gpu() {
        return;
    }
    let mut gpu = Session::cuda(0).unwrap();
    let rows = rows(3000, 1);
    let buffer = upload(&mut gpu, &rows);
    let area = polygons(&[island(&mut fastrand::Rng::with_seed(3), [2000, 2000], 1500, 40)]);
    let job = Job::cell(1.0).bounds([0.0, 0.0, 40.0, 40.0]).clip(&area).stat("count, max").unwrap();
    let grid = gpu.run(&job, &columns_of(&buffer)).unwrap();
    let [x, y, z] = [0, 1, 2].map(|column| rows.column(column).to_vec());
    let expected = Session::cpu().run(&job, &Columns::xyz(&x, &y, &z).unwrap()).unwrap();
    assert!(bits(&grid) == bits(&expected) && grid.report().points == expected.report().points);
    assert_says(grid.report().notes.join("\n"), &["came to the host", "polygons"]);
}

#[test]
fn polygons_in_another_system_are_refused_with_the_cause() {
    let folder = Folder::new();
    folder.write("in.las", PLAIN.in_system(2154).of(&[[700_000.0, 6_600_000.0, 1.0], [700_009.0, 6_600_009.0, 2.0]]));
    folder.write("in.csv", "x,y,z\n700000,6600000,1\n700009,6600009,2\n");
    let write = |name: &str, bounds: [i64; 4], crs: Option<&str>| {
        let mut collection = geojson(&[rectangle(bounds)]);
        collection["crs"] = crs.map(|name| json!({"type": "name", "properties": {"name": name}})).into();
        folder.write(name, collection.to_string());
    };
    write("degrees.json", [300, 4600, 310, 4660], None);
    write("stated.json", [300, 4600, 310, 4660], Some("urn:ogc:def:crs:OGC:1.3:CRS84"));
    write("elsewhere.json", [300, 4600, 310, 4660], Some("urn:ogc:def:crs:EPSG::2154"));
    write("between.json", [70_000_100, 660_000_100, 70_000_200, 660_000_200], None);

    for option in ["--cell 1 --clip", "--zones"] {
        let said = |status, input: &str, name: &str| {
            folder.expect(status, &format!("gridfold grid {input} {option} {name} -o out.csv")).1
        };
        assert_says(said(1, "in.las", "stated.json"), &["stated.json is in", "4326", "2154", "reproject"]);
        for input in ["in.las", "in.csv"] {
            assert_says(said(1, input, "degrees.json"), &["degrees.json does not overlap", "longitude and latitude"]);
        }
        assert!(!folder.path("out.csv").exists());
        assert_says(said(0, "in.las", "elsewhere.json"), &["no point was used"]);
        assert_says(said(0, "in.csv", "between.json"), &["no point was used"]);
        std::fs::remove_file(folder.path("out.csv")).unwrap();
    }
}

#[test]
fn a_clipped_count_can_have_zero_for_its_nodata() {
    let folder = Folder::new();
    folder.write("area.geojson", r#"{"type": "Polygon", "coordinates": [[[0, 0], [900, 0], [0, 900], [0, 0]]]}"#);
    let job =
        "gridfold grid synthetic:9k --cell 2 --bounds 0,0,1000,1000 --clip area.geojson --dtype u16 --nodata 0 --cog";
    folder.run(&format!("{job} --stat count -o zeros.tif && {job} --stat 'count=if(count, count, nan)' -o holes.tif"));
    let used =
        |name| folder.run(&format!("gridfold grid synthetic:9k --cell 1000 --lookup {name} --stat 'sum(count)' -o -"));
    assert_eq!(used("zeros.tif"), used("holes.tif"));
}
