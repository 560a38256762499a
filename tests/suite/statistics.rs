//! Picks, order statistics, and what a terrain analyst needs.

use gridfold::{Columns, Files, Ground, Job, Session, Synthetic};

use crate::support::survey::PLAIN;
use crate::support::{Folder, assert_says, sessions, totals};

#[test]
fn picks_and_ranks_skip_nan_and_know_one_zero() {
    let (nan, keys) = (f64::NAN, vec![1.0, -0.0, 0.0, f64::NAN, -5.0, 1e300]);
    let points =
        Columns::xyz(&[0u8; 6], &[0u8; 6], vec![nan, 3.0, 4.0, 9.0, 1.0, nan]).unwrap().with("key", keys).unwrap();
    let job = Job::cell(1.0).first_index(1 << 40).stat("first, last, max_by(z, key), min_by(index, key), median, distinct(key), mode(key), p0, p100, distinct(z where z > 9)");
    for mut session in sessions() {
        let expected = [3.0, 1.0, 3.0, 2f64.powi(40) + 4.0, 3.5, 4.0, 0.0, 1.0, 9.0, 0.0];
        assert_eq!(totals(&session.run(job.as_ref().unwrap(), &points).unwrap()), expected);
    }
}

#[test]
fn a_quantile_beside_infinity_is_infinite() {
    let points = Columns::xyz(&[0, 0, 1, 1], &[0; 4], &[1.0, f64::INFINITY, f64::NEG_INFINITY, 2.0]).unwrap();
    for mut session in sessions() {
        assert_eq!(
            totals(&session.run(&Job::cell(1.0).stat("median").unwrap(), &points).unwrap()),
            [f64::INFINITY, f64::NEG_INFINITY]
        );
    }
}

#[test]
fn a_grounds_scale_and_offset_are_applied() {
    use tiff::encoder::{TiffEncoder, colortype::Gray16};
    use tiff::tags::Tag;
    let folder = Folder::new();
    let mut file = TiffEncoder::new(std::fs::File::create(folder.path("dtm.tif")).unwrap()).unwrap();
    let mut image = file.new_image::<Gray16>(1, 1).unwrap();
    let notes = r#"<GDALMetadata>
        <Item name="OFFSET" sample="0" role="offset">100</Item>
        <Item name="SCALE" sample="0" role="scale">0.5</Item>
    </GDALMetadata>"#;
    image.encoder().write_tag(Tag::Unknown(42112), notes).unwrap();
    image.encoder().write_tag(Tag::ModelPixelScaleTag, &[1.0, 1.0, 0.0][..]).unwrap();
    image.encoder().write_tag(Tag::ModelTiepointTag, &[0.0, 0.0, 0.0, 0.0, 1.0, 0.0][..]).unwrap();
    image.write_data(&[6]).unwrap();
    let job = Job::cell(1.0).ground(&Ground::open(folder.path("dtm.tif")).unwrap()).stat("max(height)").unwrap();
    assert_eq!(totals(&Session::cpu().run(&job, &Columns::xyz(&[0.5], &[0.5], &[110.0]).unwrap()).unwrap()), [7.0]);
}

#[test]
fn quantiles_of_a_whole_bag_agree_between_devices() {
    let (points, job) = (Synthetic::new(40_000), Job::cell(60.0).stat("median, p95, p33(intensity / 7)").unwrap());
    let grids: Vec<_> =
        sessions().map(|mut session| crate::support::bits(&session.run(&job, &points).unwrap())).collect();
    assert!(f64::from_bits(grids[0][0]) > 100.0 && grids.iter().all(|grid| *grid == grids[0]));
}

#[test]
fn a_radius_counts_each_point_in_every_cell_whose_centre_is_near() {
    let place = |at: u32| [at * 37 % 120, at * 91 % 113].map(|tenths| f64::from(tenths) / 10.0 - 1.0);
    let (places, radius): (Vec<_>, _) = ((0..400).map(place).collect(), 1.5);
    let column = |axis: usize| places.iter().map(|place| place[axis]).collect::<Vec<_>>();
    let points = Columns::xyz(column(0), column(1), Vec::from_iter((0..400).map(f64::from))).unwrap();
    let job = Job::cells([1.0, 2.0]).bounds([0.0, 0.0, 10.0, 10.0]).radius(radius).stat("count, idw").unwrap();
    for mut session in sessions().map(|session| session.narrow(true)).chain(sessions()) {
        let grid = session.run(&job, &points).unwrap();
        for ((row, column), &count) in grid.band("count").unwrap().indexed_iter() {
            let distance = |[x, y]: &[f64; 2]| {
                ((x - (column as f64 + 0.5)).powi(2) + (y - (2.0 * row as f64 + 1.0)).powi(2)).sqrt()
            };
            let near: Vec<_> =
                places.iter().map(distance).zip(0..).filter(|&(distance, _)| distance <= radius).collect();
            let at_centre = near.iter().any(|&(distance, _)| distance == 0.0);
            let weight = |distance: f64| if at_centre { f64::from(distance == 0.0) } else { 1.0 / distance };
            let mean = near.iter().map(|&(distance, z)| weight(distance) * f64::from(z)).sum::<f64>()
                / near.iter().map(|&(distance, _)| weight(distance)).sum::<f64>();
            assert!(
                count == near.len() as f64 && (grid.band("idw").unwrap()[[row, column]] - mean).abs() < 1e-9,
                "cell {column}, {row}"
            );
        }
    }
}

#[test]
fn holes_are_filled_from_their_neighbours_and_then_listed() {
    let folder = Folder::new();
    folder.write("in.csv", "x,y,z\n0,0,3\n3,0,9\n");
    let rows = folder.run("gridfold grid in.csv --cell 1 --bounds 0,0,7,1 --fill 2 --stat max,count -o -");
    assert_eq!(rows, "x,y,max,count\n0.5,0.5,3,1\n1.5,0.5,5,0\n2.5,0.5,7,0\n3.5,0.5,9,1\n4.5,0.5,9,0\n5.5,0.5,9,0\n");
}

#[test]
fn heights_are_above_the_interpolated_ground() {
    let (folder, survey) = (Folder::new(), PLAIN.in_system(2154));
    let slope = [[0.5, 0.5], [1.5, 0.5], [0.5, 1.5], [1.5, 1.5], [4.5, 0.5]].map(|[x, y]| [x, y, 10.0 * x + y]);
    let ground = Files::open([folder.write("ground.las", survey.of(&slope))]).unwrap();
    Session::cpu()
        .run(&Job::cell(1.0).stat("min, count").unwrap(), &ground)
        .unwrap()
        .save(folder.path("dtm.tif"))
        .unwrap();
    let ground = Ground::open(folder.path("dtm.tif")).unwrap();

    // Between four cells, beside the edge, over a hole, and beyond the raster.
    let trees = [[0.75, 1.25, 20.0], [0.25, 0.5, 6.0], [3.0, 1.0, 9.0], [-0.5, 1.0, 9.0]];
    let job = Job::cell(100.0)
        .origin([-50.0, -50.0])
        .ground(&ground)
        .stat("count(height), max(height), min(height), sum(intensity) > 0")
        .unwrap();
    for mut session in sessions() {
        let grid = session.run(&job, &Files::open([folder.write("trees.las", survey.of(&trees))]).unwrap()).unwrap();
        assert_eq!((totals(&grid), grid.report().off_ground), (vec![2.0, 11.25, 0.5, 1.0], Some(2)));
    }
    let elsewhere = Files::open([folder.write("other.las", PLAIN.in_system(32631).of(&trees))]).unwrap();
    assert_says(Session::cpu().run(&job, &elsewhere).unwrap_err(), &["dtm.tif is in EPSG:2154", "EPSG:32631"]);
    assert_says(Ground::open(folder.path("other.las")).unwrap_err(), &["other.las", "GeoTIFF"]);
}
