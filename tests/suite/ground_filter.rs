//! Which points the ground filter takes for ground, on made-up scenes whose truth is known.

use gridfold::{Cancel, Columns, ErrorKind, GroundFilter, Job, Map, Points, Session, Synthetic};

use crate::support::agreement::ways_to_run;
use crate::support::assert_says;
use crate::support::scene::{Scene, random};

fn classes_of(filter: GroundFilter, points: &dyn Points) -> Vec<u8> {
    Session::cpu().ground_classes(&Job::points(), &filter, points).unwrap()
}

/// A small window keeps a test quick.
fn quick() -> GroundFilter {
    GroundFilter::new().window(6.0)
}

/// The share of the ground that is missed, and the share of the other points that are taken for it.
fn errors(scene: &Scene, classes: &[u8]) -> [f64; 2] {
    [true, false].map(|truth| {
        let own = Vec::from_iter(scene.is_ground.iter().zip(classes).filter(|(is_ground, _)| **is_ground == truth));
        own.iter().filter(|(_, class)| (**class == 2) != truth).count() as f64 / own.len() as f64
    })
}

#[test]
fn the_defaults_serve_a_town_with_a_large_hall_and_a_steep_forest() {
    let town = Scene::new(110.0, 2.0, |x, y, _| {
        let is_hall = (30.0..80.0).contains(&x) && (30.0..80.0).contains(&y);
        let is_house = x % 20.0 < 9.0 && (8.0..18.0).contains(&y);
        (0.02 * x, if is_hall { 9.0 } else { 5.0 * f64::from(is_house) })
    });
    // Under the canopy, each ground return is a narrow pit among the cells' lowest points.
    let forest = Scene::new(100.0, 1.0, |x, y, luck| {
        let ground = 0.5 * x + 6.0 * (y / 15.0).sin();
        (ground, if luck < 0.2 { 0.0 } else { 25.0 * luck })
    });
    for scene in [town, forest] {
        let [missed, taken] = errors(&scene, &classes_of(GroundFilter::new(), &scene.columns()));
        assert!(missed < 0.02 && taken < 0.002, "{missed} {taken}");
    }
}

#[test]
fn the_corner_of_a_terrace_is_kept_and_a_roof_as_high_is_not() {
    let scene = Scene::new(70.0, 3.0, |x, y, _| {
        let is_terrace = x < 35.0 && y < 35.0;
        let is_roof = (42.0..62.0).contains(&x) && (42.0..62.0).contains(&y);
        (6.0 * f64::from(is_terrace), 6.0 * f64::from(is_roof))
    });
    let classes = classes_of(GroundFilter::new().window(18.0), &scene.columns());
    let in_corner = |&at: &usize| (30.0..33.0).contains(&scene.x[at]) && (30.0..33.0).contains(&scene.y[at]);
    let corner = Vec::from_iter((0..classes.len()).filter(in_corner).map(|at| classes[at]));
    assert!(corner.len() > 10 && !corner.contains(&1), "{corner:?}");
    assert!(errors(&scene, &classes)[1] == 0.0);
}

#[test]
fn low_outliers_are_not_ground_and_do_not_drag_it_down() {
    let scene = Scene::new(60.0, 4.0, |_, y, luck| (0.1 * y, if luck < 0.01 { -8.0 - 2000.0 * luck } else { 0.0 }));
    let [missed, taken] = errors(&scene, &classes_of(GroundFilter::new().window(12.0), &scene.columns()));
    assert!(missed < 0.01 && taken < 0.02, "{missed} {taken}");
}

#[test]
fn only_last_returns_that_are_not_noise_and_pass_the_filters_are_ground() {
    let scene = Scene::new(12.0, 8.0, |_, _, _| (5.0, 0.0));
    // A return's number, their count, the class and whether it is withheld; then the new class.
    let cases: [([u8; 4], u8); 12] = [
        ([1, 1, 0, 0], 2),
        ([3, 3, 5, 0], 2),
        ([0, 0, 1, 0], 2),
        ([0, 2, 1, 0], 2),
        ([2, 0, 1, 0], 2),
        ([1, 2, 0, 0], 0),
        ([1, 2, 2, 0], 1),
        ([1, 1, 7, 0], 7),
        ([1, 1, 18, 0], 18),
        ([1, 1, 2, 1], 1),
        ([1, 1, 6, 1], 6),
        ([1, 1, 9, 0], 9),
    ];
    let each_point = || cases.iter().cycle().take(scene.x.len());
    let fields = [0, 1, 2, 3].map(|field| Vec::from_iter(each_point().map(|(fields, _)| fields[field])));
    let mut points = scene.columns();
    for (name, values) in ["return_number", "number_of_returns", "classification", "withheld"].iter().zip(&fields) {
        points = points.with(name, values).unwrap();
    }
    let job = Job::points().filter("classification != 9").unwrap();
    for mut session in ways_to_run() {
        let classes = session.ground_classes(&job, &quick(), &points).unwrap();
        assert_eq!(classes, Vec::from_iter(each_point().map(|&(_, class)| class)));
    }
}

#[test]
fn every_device_thread_count_and_limit_gives_the_same_classes() {
    // The cells are small, so that the rasters outgrow the limit and go to files.
    let filter = GroundFilter::new().cell(0.05).window(0.15).threshold(0.05);
    let mut scene = Scene::new(4.0, 800.0, |x, y, luck| (0.3 * x + (3.0 * y).sin(), (luck - 0.5).max(0.0)));
    scene.shift(-2.0, -2.0);
    for island in 0..12 {
        scene.push([15.0 * f64::from(island), 20.0, 1.0], true);
    }
    let expected = classes_of(filter, &scene.columns());
    assert!(errors(&scene, &expected)[0] < 0.1 && expected.contains(&1));
    let limited = ways_to_run().into_iter().map(|session| session.memory(3 << 20));
    for mut session in ways_to_run().into_iter().skip(1).chain(limited).chain([Session::cpu().threads(5)]) {
        let classes = session.ground_classes(&Job::points(), &filter, &scene.columns()).unwrap();
        assert!(classes == expected, "{session:?}");
    }
}

#[test]
fn a_class_depends_only_on_the_points_within_reach_wherever_the_tiles_are_cut() {
    // A threshold of the size of the noise makes the classes sensitive to the least change in the surface.
    let filter = GroundFilter::new().window(4.0).threshold(0.02);
    let reach = 2.5 * 4.0 + 78.0;
    let mut strip = Scene::default();
    for at in 0..9000 {
        let [x, y] = [300.0 * random(at, 0), 24.0 * random(at, 1)].map(|along| (along * 64.0).floor() / 64.0);
        if x % 70.0 < 50.0 {
            strip.push([x, y, 0.1 * random(at, 2) + 4.0 * f64::from(random(at, 3) < 0.4)], true);
        }
    }
    let whole = classes_of(filter, &strip.columns());
    assert!(whole.contains(&1) && whole.contains(&2));

    let mut part = Scene::default();
    let mut expected = Vec::new();
    for at in (0..whole.len()).filter(|&at| strip.x[at] < 120.0 + reach) {
        part.push([strip.x[at], strip.y[at], strip.z[at]], true);
        expected.push((strip.x[at] < 120.0).then_some(whole[at]));
    }
    let found = classes_of(filter, &part.columns());
    assert!(expected.iter().zip(found).all(|(expected, found)| expected.is_none_or(|class| class == found)));

    // The coarsest cells that holes are filled from are 16 wide.
    strip.shift(-16.0 * 7.0, -16.0);
    assert!(classes_of(filter, &strip.columns()) == whole);
}

#[test]
fn a_stray_point_far_away_changes_nothing_and_costs_no_bounding_box() {
    let mut scene = Scene::new(20.0, 2.0, |x, _, luck| (0.1 * x, 6.0 * f64::from(luck < 0.3)));
    let near = classes_of(quick(), &scene.columns());
    scene.push([-200_000.0, 300_000.0, 0.0], true);
    scene.push([f64::NAN, 3.0, 0.0], false);
    scene.push([3.0, 3.0, f64::NEG_INFINITY], false);
    let classes = Session::cpu().memory(64 << 20).ground_classes(&Job::points(), &quick(), &scene.columns()).unwrap();
    assert_eq!(classes, [&near[..], &[2, 1, 1]].concat());
}

#[test]
fn the_synthetic_survey_is_classified_much_as_it_was_made() {
    let points = Synthetic::new(60_000);
    let mut truth = vec![0u8; 60_000];
    Session::cpu().map(&Map::expression("classification").unwrap(), &points, &mut truth).unwrap();
    let classes = classes_of(GroundFilter::new().cell(4.0), &points);
    let wrong = truth.iter().zip(&classes).filter(|(old, new)| old != new).count();
    assert!(wrong < 60_000 / 25, "{wrong}");
}

#[test]
fn a_filter_that_cannot_run_says_why() {
    let scene = Scene::new(5.0, 2.0, |_, _, _| (0.0, 0.0));
    let failure = |filter: GroundFilter, job: Job, points: &dyn Points| {
        Session::cpu().memory(4 << 20).ground_classes(&job, &filter, points).unwrap_err()
    };
    let refusal = |filter| failure(filter, Job::points(), &scene.columns());
    assert_says(refusal(quick().cell(0.0)), &["cell must be a positive number"]);
    assert_says(refusal(quick().slope(f64::NAN)), &["slope must be 0 or more"]);
    assert_says(refusal(quick().cell(0.01)), &["up to 256", "600 cells of 0.01"]);
    assert_says(refusal(quick().window(250.0)), &["of memory for this window"]);
    let flat = Columns::new().with("x", &scene.x).unwrap().with("y", &scene.y).unwrap();
    assert_says(failure(quick(), Job::points(), &flat), &["`z`"]);

    let cancel = Cancel::new();
    cancel.cancel();
    assert_eq!(failure(quick(), Job::points().cancel(&cancel), &scene.columns()).kind(), ErrorKind::Cancelled);
}
