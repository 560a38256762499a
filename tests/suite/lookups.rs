//! Grids whose bands are columns of the points.

use std::time::Duration;

use gridfold::ndarray::{Array3, array, s};
use gridfold::{Columns, Crs, Dtype, Files, Grid, Ground, Job, Lookup, Map, Outputs, Points, Session, Synthetic};

use crate::support::agreement::{agreed, agreed_in_windows, assert_values, ways_to_run};
use crate::support::survey::PLAIN;
use crate::support::{Folder, assert_says, bits, has_gpu, totals};

const NAN: f64 = f64::NAN;

/// A lookup of one band over `x` and `y`, with cells of size 1 from the origin.
fn unit_cells(name: &str, values: Array3<f64>) -> Lookup {
    Lookup::from_array(&[name], values.view().into_dyn(), &["x", "y"], &[0.0; 2], &[1.0; 2], None).unwrap()
}

/// The value of an expression for each point, which must be the same on every device.
#[track_caller]
fn mapped(expression: &str, lookup: &Lookup, points: &dyn Points, count: usize) -> Vec<f64> {
    let mut answers = ways_to_run().into_iter().map(|mut session| {
        let mut out = vec![0.0; count];
        session.map(&Map::expression(expression).unwrap().lookup(lookup), points, &mut out).unwrap();
        out
    });
    let first = answers.next().unwrap();
    answers.for_each(|other| assert_values(&other, &first));
    first
}

/// A grid as a lookup in each form. A GeoTIFF keeps only cells that are decimals, on a map.
fn forms(grid: &Grid, folder: &Folder, names: &[&str]) -> Vec<Lookup> {
    let saved = names.iter().map(|name| {
        Outputs::new([folder.path(name)]).unwrap().dtype(Dtype::F64).write(grid).unwrap();
        Lookup::open(folder.path(name)).unwrap()
    });
    saved.chain([Lookup::from_grid(grid).unwrap()]).collect()
}

#[test]
fn a_point_finds_the_cell_that_it_was_folded_into() {
    // Every point is on an edge, or one step from one.
    let along = |at: u32| f64::from(at / 3 % 40 * 10 + at % 3 + 29) / 100.0;
    let places = Vec::from_iter((0..4000).map(|at| [along(at), along(at / 31), along(at / 7)]));
    let folder = Folder::new();
    let scaled = Files::open([folder.write("in.las", PLAIN.of(&places))]).unwrap();
    let [x, y, z] = [0, 1, 2].map(|axis| Vec::from_iter(places.iter().map(|place| place[axis])));
    let [narrow_x, narrow_y] = [&x, &y].map(|values| Vec::from_iter(values.iter().map(|&value| value as f32)));
    let doubles = Columns::xyz(&x, &y, &z).unwrap();
    let singles = Columns::new().with("x", &narrow_x).unwrap().with("y", &narrow_y).unwrap().with("z", &z).unwrap();

    let jobs: [(Job, &[&str]); 4] = [
        (Job::cell(0.1), &["g.tif"]),
        (Job::shape([7, 3]), &[]),
        (Job::cells([0.3, 0.2, 0.1]), &[]),
        (Job::cell(0.1).derive("d", "x + z").unwrap().axes(["d"]), &[]),
    ];
    for (job, rasters) in jobs {
        for points in [&scaled as &dyn Points, &doubles, &singles] {
            let firsts = Session::cpu().run(&job.clone().stat("own=min(index)").unwrap(), points).unwrap();
            let check = job.clone().stat("lo=min(own), hi=max(own), missing=count - count(own)").unwrap();
            let state = firsts.to_bytes().unwrap();
            let saved = Lookup::open(folder.write("named otherwise", state)).unwrap();
            for (form, lookup) in forms(&firsts, &folder, rasters).into_iter().chain([saved]).enumerate() {
                let check = check.clone().lookup(&lookup);
                let grid = if form == 0 { agreed(&check, points) } else { Session::cpu().run(&check, points).unwrap() };
                let own = Vec::from_iter(firsts.array("own").unwrap().iter().copied());
                assert_values(grid.array("lo").unwrap(), &own);
                assert_values(grid.array("hi").unwrap(), &own);
                assert_eq!(grid.array("missing").unwrap().sum(), 0.0);
            }
        }
    }
}

#[test]
fn an_array_has_nan_outside_and_any_strides() {
    let north_first = array![[[3.0, NAN], [1.0, f64::INFINITY]], [[30.0, 40.0], [10.0, 20.0]]];
    let ascending = north_first.slice(s![.., ..;-1, ..]).into_dyn();
    let lookup = Lookup::from_array(&["a", ""], ascending, &["x", "y"], &[0.1, -0.3], &[0.1, 0.3], None).unwrap();
    assert_eq!(lookup.names(), ["a", "band_2"]);
    let x = [0.1, 0.2, 0.1, 0.2, 0.3, 0.1, 0.1f64.next_down(), NAN];
    let y = [-0.3, -0.1, 0.0, 0.0, 0.0, 0.3, 0.0, 0.0];
    let points = Columns::new().with("x", &x).unwrap().with("y", &y).unwrap();
    assert_values(&mapped("a + band_2", &lookup, &points, 8), &[11.0, f64::INFINITY, 33.0, NAN, NAN, NAN, NAN, NAN]);
}

#[test]
fn an_array_that_is_no_grid_is_refused() {
    let values = Array3::<f64>::zeros([1, 2, 2]);
    let refusal = |bands: &[&str], axes: &[&str], corner: &[f64], cell: &[f64]| {
        Lookup::from_array(bands, values.view().into_dyn(), axes, corner, cell, None).unwrap_err()
    };
    assert_says(refusal(&["a", "b"], &["x", "y"], &[0.0; 2], &[1.0; 2]), &["shape is [1, 2, 2]", "2 bands"]);
    assert_says(refusal(&["a"], &["x", "y"], &[0.0], &[1.0; 2]), &["one to three axes"]);
    assert_says(refusal(&["a"], &["x", "y"], &[0.0; 2], &[1.0, -1.0]), &["ascend"]);
    assert_says(refusal(&["a"], &["x", "y"], &[NAN; 2], &[1.0; 2]), &["finite corner"]);
}

#[test]
fn a_geotiff_is_placed_and_named_as_gdal_would() {
    let folder = Folder::new();
    let corners = Columns::xyz(&[0.5, 1.5, 0.5, 1.5], &[0.5, 0.5, 1.5, 1.5], &[1.0, 2.0, 3.0, 4.0]).unwrap();
    Session::cpu().run(&Job::cell(1.0), &corners).unwrap().save(folder.path("g.tif")).unwrap();
    let unnamed = r#"<PAMRasterBand band="1"><Description></Description></PAMRasterBand>"#;
    let points = Columns::new().with("x", &[0.7, 0.8, 0.7, 0.9]).unwrap().with("y", &[0.1, 0.1, 0.2, 0.2]).unwrap();
    for (transform, expected) in
        [("0.7,0.1,0,0.3,0,-0.1", [1.0, 2.0, 3.0, NAN]), ("0.9,-0.1,0,0.1,0,0.1", [4.0, 3.0, 2.0, NAN])]
    {
        let sidecar = format!("<PAMDataset><GeoTransform>{transform}</GeoTransform>{unnamed}</PAMDataset>");
        folder.write("g.tif.aux.xml", sidecar);
        assert_values(&mapped("band_1", &Lookup::open(folder.path("g.tif")).unwrap(), &points, 4), &expected);
    }
    folder.write("g.tif.aux.xml", "<PAMDataset><GeoTransform>0,0,0,inf,0,-1</GeoTransform></PAMDataset>");
    assert_says(Lookup::open(folder.path("g.tif")).unwrap_err(), &["g.tif", "its corner is"]);
}

#[test]
fn a_lookup_works_in_windows_and_where_the_device_has_no_room_for_it() {
    let points = Synthetic::new(150_000);
    let lows = Session::cpu().run(&Job::cell(10.0).stat("low=min(z), high=max(z)").unwrap(), &points).unwrap();
    let job = Job::cell(2.0).stat("above=min(z - low), below=max(z - high), count").unwrap();
    let grid = agreed_in_windows(&job.clone().lookup(&Lookup::from_grid(&lows).unwrap()), &points, 3 << 20);
    assert_eq!(grid.band("above").unwrap().fold(NAN, |least, &value| value.min(least)), 0.0);
    assert_eq!(grid.band("below").unwrap().fold(NAN, |most, &value| value.max(most)), 0.0);
    assert_eq!(grid.report().off_ground, None);

    let fine = unit_cells("v", Array3::from_shape_fn([1, 1000, 1000], |(_, y, x)| (x + 1000 * y) as f64));
    let job = Job::cell(100.0).lookup(&fine).stat("count(where v == floor(x) + 1000 * floor(y)) - count").unwrap();
    if has_gpu() {
        let grid = Session::cuda(0).unwrap().narrow(false).memory(4 << 20).run(&job, &points).unwrap();
        assert_says(grid.report().notes.join("\n"), &["a lookup is looked up on the CPU"]);
        assert!(totals(&grid).iter().all(|&missed| missed == 0.0));
    }
}

#[test]
fn a_large_lookup_is_counted_or_waits_in_a_file() {
    let folder = Folder::new();
    folder.run("gridfold grid synthetic:30k --cell 1 --stat m=max --device cpu -o m.tif -o m.gridfold");
    for name in ["m.tif", "m.gridfold"] {
        let job = format!("gridfold grid synthetic:30k --cell 50 --lookup {name} --stat 'max(m - z)' --device cpu");
        assert_says(folder.run(&format!("{job} --memory 1GiB --dry-run")), &["a lookup"]);
        assert!(!folder.run(&format!("{job} --memory 8MiB --dry-run")).contains("a lookup"));
        let limited = folder.run(&format!("{job} --memory 8MiB -o - -o limited.gridfold"));
        assert_eq!(limited, folder.run(&format!("{job} -o - -o free.gridfold")));
        assert_eq!(folder.read("limited.gridfold"), folder.read("free.gridfold"));
    }
}

#[test]
fn lookups_and_derivations_can_use_each_other() {
    let points = Columns::xyz(&[0.5, 1.5], &[0.5; 2], &[1.0, 2.0]).unwrap();
    let run = |job: Job| Session::cpu().run(&job, &points).unwrap();
    let shift = unit_cells("dx", array![[[1.0, NAN]]]);
    let class = unit_cells("class", array![[[10.0, 20.0]]]);
    // The shift is looked up at the stored `x`, which it changes. The class is looked up at the new one.
    let job = Job::cell(10.0).derive("dx", "fillnan(dx, -1)").unwrap().derive("x", "x + dx").unwrap();
    let job = job.stat("first(class), last(class)").unwrap();
    assert_eq!(totals(&run(job.clone().lookup(&shift).lookup(&class))), [20.0, 10.0]);
    assert_eq!(totals(&run(job.lookup(&class).lookup(&shift))), [20.0, 10.0]);

    let own_z = run(Job::cell(10.0).lookup(&unit_cells("z", array![[[7.0, 9.0]]])).stat("max, max(stored_z)").unwrap());
    assert_eq!(totals(&own_z), [9.0, 2.0]);
    assert_says(own_z.report().notes.join("\n"), &["`z` is a band of the array", "`stored_z`"]);
}

#[test]
fn a_lookup_that_does_not_suit_the_points_is_refused() {
    let folder = Folder::new();
    folder.write("in.csv", "x,y,z\n0.5,0.5,1\n");
    folder.write("more.csv", "x,y,z,t\n0.5,0.5,1,2\n");
    folder.write("notes.txt", "neither a raster nor a state");
    folder.run("gridfold grid in.csv --cell 1 --stat m=max --crs EPSG:2154 -o m.tif -o m.gridfold");
    folder.run("gridfold grid more.csv --cell 1 --axes t --stat m=max -o t.gridfold");
    folder.write("cut.gridfold", &folder.read("m.gridfold")[..40]);
    let cases: [(i32, &str, &[&str]); 9] = [
        (2, "--lookup m.tif --lookup m.gridfold", &["two columns are named `m`", "m.tif", "m.gridfold"]),
        (2, "--lookup t.gridfold", &["cannot look the points up in t.gridfold", "no column named `t`"]),
        (2, "--ground t.gridfold", &["cannot use t.gridfold as the ground", "its axes are t"]),
        (1, "--lookup m.tif --crs EPSG:32631", &["cannot use m.tif as a lookup", "reproject"]),
        (1, "--lookup none.tif", &["none.tif", "check the name"]),
        (1, "--lookup none.gridfold", &["none.gridfold", "no such file"]),
        (1, "--lookup cut.gridfold", &["cut.gridfold", "ends too soon"]),
        (1, "--lookup notes.txt", &["notes.txt", "a GeoTIFF or a .gridfold file"]),
        (2, "--lookup m.tif -o m.tif", &["replace the input"]),
    ];
    for (status, options, phrases) in cases {
        let line = format!("gridfold grid in.csv --cell 1 --stat 'max(m)' -o - {options}");
        assert_says(folder.expect(status, &line).1, phrases);
    }
    assert_says(folder.expect(0, "gridfold thin in.csv --cell 1 --lookup m.tif -o -").1, &["m.tif changes nothing"]);

    let far_apart = Columns::xyz(&[0.0, 1e6], &[0.0, 1e6], &[1.0; 2]).unwrap();
    let sparse = Session::cpu().run(&Job::cell(1.0), &far_apart).unwrap();
    assert_says(Lookup::from_grid(&sparse).unwrap_err(), &["too many to look points up in", "larger cells"]);
}

#[test]
fn a_ground_is_the_same_in_every_form() {
    let folder = Folder::new();
    let points = Synthetic::new(20_000);
    let terrain = Session::cpu().run(&Job::cell(12.5).stat("count, dtm=min(z)").unwrap().fill(1), &points).unwrap();
    let lookups = forms(&terrain, &folder, &["g.tif"]);
    terrain.save(folder.path("g.gridfold")).unwrap();
    let values = terrain.array("dtm").unwrap().insert_axis(gridfold::ndarray::Axis(0));
    let geometry = terrain.geometry();
    let array = Lookup::from_array(&[""], values, &["x", "y"], &geometry.corner(), &geometry.cell(), None).unwrap();

    let heights = |ground: gridfold::Result<Ground>| {
        let job = Job::cell(25.0).ground(&ground.unwrap()).stat("max(height), min(height)").unwrap();
        bits(&Session::cpu().run(&job, &points).unwrap())
    };
    let expected = heights(Ground::open(folder.path("g.tif")));
    assert!(heights(Ground::open(folder.path("g.gridfold"))) == expected);
    assert!(heights(Ground::from_grid(&terrain)) == expected);
    assert!(lookups.iter().chain([&array]).all(|lookup| heights(Ground::from_lookup(lookup)) == expected));
}

#[test]
fn an_arrays_system_must_be_that_of_the_points() {
    let crs: Crs = "EPSG:2154".parse().unwrap();
    let values = array![[[1.0]]].into_dyn();
    let lookup = Lookup::from_array(&["v"], values.view(), &["x", "y"], &[0.0; 2], &[1.0; 2], Some(&crs)).unwrap();
    let folder = Folder::new();
    let files = Files::open([folder.write("in.las", PLAIN.in_system(32631).of(&[[0.5; 3]]))]).unwrap();
    assert_says(Session::cpu().run(&Job::cell(1.0).lookup(&lookup), &files).unwrap_err(), &["cannot use the array"]);
}

#[test]
fn states_merge_and_resume_only_with_the_same_lookups() {
    let folder = Folder::new();
    let files = Files::open([folder.write("in.las", PLAIN.of(&[[0.5, 0.5, 1.0], [1.5, 0.5, 3.0]]))]).unwrap();
    let run = |job: Job| Session::cpu().run(&job, &files);
    let summing = |lookup: &Lookup| Job::cell(10.0).lookup(lookup).stat("sum(v)").unwrap();
    let levels = run(Job::cell(1.0).stat("v=max").unwrap()).unwrap();
    let same = forms(&levels, &folder, &["g.tif"]);
    assert_eq!(totals(&Grid::merge(same.iter().map(|lookup| run(summing(lookup)).unwrap())).unwrap()), [8.0]);

    let values = array![[[1.0, 3.0]]].into_dyn();
    let moved = Lookup::from_array(&["v"], values.view(), &["x", "y"], &[0.1, 0.0], &[1.0; 2], None).unwrap();
    let checkpointed = |job: Job| run(job.checkpoint(folder.path("job.checkpoint")).checkpoint_every(Duration::ZERO));
    checkpointed(summing(&same[0])).unwrap();
    for other in [unit_cells("v", array![[[1.0, 4.0]]]), moved] {
        let parts = [&same[0], &other].map(|lookup| run(summing(lookup)).unwrap());
        assert_says(Grid::merge(parts).unwrap_err(), &["differ in the lookup v"]);
        assert_says(checkpointed(summing(&other)).unwrap_err(), &["cannot resume", "lookup v"]);
    }

    std::fs::remove_file(folder.path("job.checkpoint")).unwrap();
    let above = |level: f64| {
        let ground = Ground::from_lookup(&unit_cells("", array![[[level, level]]])).unwrap();
        checkpointed(Job::cell(10.0).ground(&ground).stat("max(height)").unwrap())
    };
    above(1.0).unwrap();
    assert_says(above(2.0).unwrap_err(), &["cannot resume", "for the ground"]);
    assert_eq!(totals(&above(1.0).unwrap()), [2.0]);
}
