//! What `gridfold ground` writes.

use las::Point;
use las::point::Classification;

use crate::support::scene::Scene;
use crate::support::survey::{PLAIN, Survey, read};
use crate::support::{Folder, assert_says, devices};

const LAZ: Survey =
    Survey { format: 6, compressed: true, scale: 0.01, offset: 0.0, extra_bytes: 0, records: Vec::new() };

/// A slope with shrubs, and a house across the line x = 20. Coordinates are multiplied by `scale`.
fn village(survey: &Survey, scale: f64) -> (Vec<Point>, Vec<bool>) {
    let scene = Scene::new(40.0, 2.0, |x, y, luck| {
        let is_house = (15.0..25.0).contains(&x) && (15.0..25.0).contains(&y);
        (0.1 * y, if is_house { 6.0 } else { 1.2 * f64::from(luck < 0.1) })
    });
    let point = |at: usize| Point {
        return_number: 1,
        number_of_returns: 1,
        is_withheld: false,
        classification: Classification::new([0, 2, 6][at % 3]).unwrap(),
        ..survey.point([scene.x[at], scene.y[at], scene.z[at]].map(|along| along * scale), at as u32)
    };
    let mut points = Vec::from_iter((0..scene.x.len()).map(|at| (point(at), scene.is_ground[at])));
    points.sort_by_key(|(point, _)| point.x >= 20.0 * scale);
    points.into_iter().unzip()
}

fn points_in(folder: &Folder, name: &str) -> Vec<Point> {
    read(folder.read(name)).1
}

fn is_ground(points: &[Point]) -> Vec<bool> {
    points.iter().map(|point| point.classification == Classification::Ground).collect()
}

#[test]
fn only_the_class_of_a_record_changes() {
    for survey in [PLAIN, LAZ] {
        let folder = Folder::new();
        let (points, truth) = village(&survey, 1.0);
        folder.write("in.las", survey.write(points));
        folder.run("gridfold ground in.las --window 8 -o out.laz");
        let mut expected = points_in(&folder, "in.las");
        for (point, is_ground) in expected.iter_mut().zip(truth) {
            point.classification = match point.classification {
                _ if is_ground => Classification::Ground,
                Classification::Ground => Classification::Unclassified,
                other => other,
            };
        }
        assert!(points_in(&folder, "out.laz") == expected);
    }
}

#[test]
fn tiles_give_the_classes_and_the_terrain_model_of_the_whole_on_every_device() {
    let folder = Folder::new();
    let (points, _) = village(&LAZ, 1.0);
    let (west, east) = points.split_at(points.partition_point(|point| point.x < 20.0));
    for (name, points) in [("all.laz", &points[..]), ("tiles/a.laz", west), ("tiles/b.laz", east), ("tiles/c.laz", &[])]
    {
        folder.write(name, LAZ.write(points.to_vec()));
    }
    let options = "--window 8 --cell 2 --dtype f64";
    folder.run(&format!("gridfold ground all.laz {options} -o whole.laz -o whole.tif --report whole.json"));
    let report: serde_json::Value = serde_json::from_slice(&folder.read("whole.json")).unwrap();
    assert_eq!([&report["passes"], &report["kept"]], [3, points.len() as u64]);
    folder
        .run("gridfold grid whole.laz --cell 2 --dtype f64 --stat 'dtm=tin(z where classification == 2)' -o again.tif");
    assert!(folder.read("again.tif") == folder.read("whole.tif"));

    folder
        .run(&format!("gridfold ground all.laz {options} --split 20 -o 'dtm/{{x}}_{{y}}.tif' -o dtm.vrt -o split.laz"));
    assert_says(String::from_utf8(folder.read("dtm.vrt")).unwrap(), &["dtm/0_0.tif", "dtm/20_20.tif"]);

    for device in devices() {
        let outputs = format!("-o '{device}/{{name}}.laz' -o {device}.tif");
        folder.run(&format!("gridfold ground tiles {options} --device {device} --memory 64MiB {outputs}"));
        let tiles = ["a", "b", "c"].map(|name| points_in(&folder, &format!("{device}/{name}.laz")));
        assert!(tiles.concat() == points_in(&folder, "whole.laz"), "{device}");
        assert!(folder.read(&format!("{device}.tif")) == folder.read("whole.tif"), "{device}");
    }
}

#[test]
fn bounds_limit_what_is_written_and_another_rasters_extent_limits_only_the_terrain_model() {
    let folder = Folder::new();
    folder.write("in.las", PLAIN.write(village(&PLAIN, 1.0).0));
    folder.run("gridfold ground in.las --window 8 -o all.las");
    // Seen alone, this part of the roof would be ground.
    folder.run("gridfold ground in.las --window 8 --bounds 16,16,24,24 --cell 1 -o roof.las -o roof.tif");
    let mut expected = points_in(&folder, "all.las");
    expected.retain(|point| [point.x, point.y].iter().all(|along| (16.0..24.0).contains(along)));
    assert!(points_in(&folder, "roof.las") == expected && !is_ground(&expected).contains(&true));

    let ring = "[[15.995,15.995],[23.995,15.995],[23.995,23.995],[15.995,23.995],[15.995,15.995]]";
    folder.write("roof.geojson", format!(r#"{{"type": "Polygon", "coordinates": [{ring}]}}"#));
    folder.run("gridfold ground in.las --window 8 --clip roof.geojson -o clipped.las");
    assert!(points_in(&folder, "clipped.las") == expected);

    folder.run("gridfold ground in.las --window 8 --like roof.tif -o like.las -o like.tif");
    assert!(folder.read("like.las") == folder.read("all.las"));
    folder.run("gridfold ground in.las --window 8 --like roof.tif -o alone.tif");
    assert!(folder.read("like.tif") == folder.read("roof.tif") && folder.read("alone.tif") == folder.read("roof.tif"));
}

#[test]
fn the_defaults_follow_the_unit_of_the_crs() {
    let folder = Folder::new();
    let survey = PLAIN.in_system(2992);
    let (mut points, truth) = village(&survey, 1.0 / 0.3048);
    // This is within half a metre of the ground, and not within half a foot.
    let rough = (0..points.len()).find(|&at| truth[at]).unwrap();
    points[rough].z += 1.2;
    folder.write("feet.las", survey.write(points));
    folder.run("gridfold ground feet.las -o out.las");
    assert!(is_ground(&points_in(&folder, "out.las")) == truth);
    folder.run("gridfold ground feet.las --window 26 --threshold 0.5 -o out.las");
    assert!(!is_ground(&points_in(&folder, "out.las"))[rough]);
}

#[test]
fn points_with_no_classes_gain_them_and_no_points_give_an_empty_file() {
    let folder = Folder::new();
    folder.write("in.csv", "x,y,z\n0,0,5\n1,0,5\n0,1,5\n1,1,5\n0.5,0.5,9\n");
    let expected = "x,y,z,classification\n0,0,5,2\n1,0,5,2\n0,1,5,2\n1,1,5,2\n0.5,0.5,9,1\n";
    assert_eq!(folder.run("cat in.csv | gridfold ground - --window 2 -o -"), expected);
    folder.run("gridfold ground in.csv --window 2 -o out.las");
    assert_eq!(is_ground(&points_in(&folder, "out.las")), [true, true, true, true, false]);

    folder.write("empty.las", PLAIN.of(&[]));
    folder.run("gridfold ground empty.las -o none.laz");
    assert!(points_in(&folder, "none.laz").is_empty());
}

#[test]
fn a_mistake_is_named_and_nothing_is_written() {
    let folder = Folder::new();
    folder.write("in.las", PLAIN.write(village(&PLAIN, 1.0).0));
    let cases = [
        ("-o out.las --crs EPSG:4326", "degrees"),
        ("-o out.las -o dtm.tif", "give --cell"),
        ("-o out.las -o dtm.jpg --cell 1", ".las"),
        ("-o out.las -o dtm.gridfold --cell 1", "dtm.gridfold"),
        ("-o dtm.tif --cell 1,1,1", "axes x and y"),
        ("-o 'out/{name}.tif' --cell 1", "{name}.tif"),
        ("-o '{name}.las' -o dtm.tif --cell 1", "in.las"),
        ("-o out.las --cog", "--cog"),
        ("-o out.las -o dtm.vrt --cell 1", "--split"),
        ("-o out.las --window -3", "positive"),
        ("-o out.las --where 'colour > 1'", "colour"),
    ];
    for (options, cause) in cases {
        assert_says(folder.expect(2, &format!("gridfold ground in.las {options}")).1, &[cause]);
    }
    // This fails only after the points have been written beside their place.
    folder.expect(1, "gridfold ground in.las --window 2 --derive 'z=z - 50' -o out.las -o dtm.tif --cell 4 --dtype u8");
    assert_says(
        folder.run("gridfold ground in.las -o 'out/{name}.las' -o dtm.tif --cell 1 --dry-run"),
        &["lowest points"],
    );
    assert_eq!(folder.names(), ["in.las"]);
    assert_says(folder.expect(0, "gridfold ground in.las --window 2 --cell 2 -o out.las").1, &["--ground-cell"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_failure_at_the_very_end_changes_neither_the_points_nor_the_terrain_model() {
    let folder = Folder::new();
    folder.write("in.las", PLAIN.write(village(&PLAIN, 1.0).0));
    for model in ["out/dtm.tif", "out/dtm.npz"] {
        let job = format!("gridfold ground in.las --window 8 --cell 2 -o 'out/{{name}}.las' -o {model}");
        folder.run(&job);
        let before = [model, "out/in.las"].map(|name| folder.read(name));
        folder.expect(1, &format!("{job} --threshold 2 --report /dev/full"));
        assert!(before == [model, "out/in.las"].map(|name| folder.read(name)));
        folder.run(&format!("{job} --threshold 2"));
        assert!(before[0] != folder.read(model) && before[1] != folder.read("out/in.las"));
    }
}

#[test]
fn the_usual_slips_are_named() {
    let folder = Folder::new();
    let rows = String::from_iter((0..1600).map(|at| format!("2.{:05},48.{:05},5\n", at % 40, at / 40)));
    folder.write("named.csv", format!("lon,lat,z\n{rows}"));
    folder.write("unnamed.csv", format!("x,y,z\n{rows}"));
    let cases = [
        (2, "named.csv -o a.las", "longitude"),
        (0, "unnamed.csv -o a.las", "if they are in degrees"),
        (0, "unnamed.csv -o a.las --slope 30", "30 degrees is 0.58"),
        (2, "unnamed.csv -o 'a/{name}.tif' --cell 1", "--split"),
        (1, "unnamed.csv -o 'b/{Name}.las'", "the only placeholders"),
        (0, "unnamed.csv -o a.tif --cell 1e-8 --bounds 2,48,2.000001,48.000001", "try a larger --cell"),
    ];
    for (status, options, cause) in cases {
        assert_says(folder.expect(status, &format!("gridfold ground {options}")).1, &[cause]);
    }
    assert_eq!(folder.names(), ["a.las", "a.tif", "named.csv", "unnamed.csv"]);
}
