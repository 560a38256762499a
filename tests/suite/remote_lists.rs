//! `.vpc` files and STAC item collections, on disk and behind URLs.

use std::collections::BTreeSet;

use gridfold::{Files, Job, Keep, Outputs, ReadOptions, Session};
use serde_json::{Value, json};

use crate::support::samples::gzip;
use crate::support::server::{Server, stac_item, stac_list};
use crate::support::survey::{PLAIN, Survey};
use crate::support::{Folder, assert_says, bits, cancelled_when};

const TILE_POINTS: u64 = 300;
const TILES: usize = 6;

/// A row of tiles of side 100 in the folder `tiles`, each with an offset of its own, and their list `all.vpc`.
struct Site {
    folder: Folder,
    server: Server,
}

fn item(tile: usize) -> Value {
    let west = 100.0 * tile as f64;
    stac_item(&format!("./tiles/{tile}.laz"), TILE_POINTS, [west, 0.0, west + 99.99, 99.99])
}

impl Site {
    fn new() -> Self {
        let folder = Folder::new();
        for tile in 0..TILES {
            let west = 100.0 * tile as f64;
            let survey = Survey { format: 6, compressed: true, offset: west + 0.001 * tile as f64, ..PLAIN };
            let place = |at: u32| {
                [
                    west + 0.01 + f64::from(at * 37 % 998) / 10.0,
                    0.01 + f64::from(at * 91 % 997) / 10.0,
                    f64::from(at % 50),
                ]
            };
            folder.write(&format!("tiles/{tile}.laz"), survey.of(&Vec::from_iter((0..TILE_POINTS as u32).map(place))));
        }
        folder.write("all.vpc", stac_list((0..TILES).map(item)));
        Self { server: Server::new(&folder.path("")), folder }
    }

    fn local(&self) -> Files {
        Files::open([self.folder.path("tiles")]).unwrap()
    }

    fn remote(&self, list: &str) -> Files {
        Files::open([self.server.url(list)]).unwrap()
    }

    /// The numbers of the tiles that have been asked for since this was last called.
    fn take_asked(&self) -> Vec<usize> {
        let log = self.server.take_log();
        let numbers =
            log.iter().filter_map(|request| request.path.strip_prefix("tiles/")?.strip_suffix(".laz")?.parse().ok());
        BTreeSet::from_iter(numbers).into_iter().collect()
    }

    #[track_caller]
    fn points_in(&self, inputs: &str) -> u64 {
        let info: Value = serde_json::from_str(&self.folder.run(&format!("gridfold info --json {inputs}"))).unwrap();
        info["points"].as_u64().unwrap()
    }
}

#[test]
fn a_job_opens_the_tiles_within_its_reach_and_no_others() {
    let site = Site::new();
    let window = Job::cell(10.0).bounds([310.0, 0.0, 390.0, 100.0]);
    for (job, reached) in [
        (window.clone().stat("count, sum(z), max(index)").unwrap(), &[3][..]),
        (window.clone().stat("mean(z)").unwrap().radius(15.0), &[2, 3, 4]),
        (window.clone().stat("tin(z, 120)").unwrap(), &[1, 2, 3, 4, 5]),
        (Job::cell(10.0).axes(["y", "x"]).bounds([0.0, 110.0, 100.0, 190.0]), &[1]),
        (Job::cell(10.0), &[0, 1, 2, 3, 4, 5]),
        // One header must say what the columns are.
        (Job::cell(10.0).bounds([900.0, 0.0, 990.0, 100.0]), &[0]),
    ] {
        let expected = Session::cpu().run(&job, &site.local()).unwrap();
        let found = Session::cpu().run(&job, &site.remote("all.vpc")).unwrap();
        assert!(bits(&found) == bits(&expected));
        assert_eq!(
            (found.report().points, &found.report().skipped),
            (expected.report().points, &expected.report().skipped)
        );
        assert_eq!(site.take_asked(), reached);
    }
}

#[test]
fn the_commands_write_what_they_write_from_the_local_list() {
    let site = Site::new();
    let list = site.server.url("all.vpc");
    for (line, output, reached) in [
        ("grid --cell 10 --bounds 310,0,390,100 --fill 2", "out.gridfold", &[2, 3, 4][..]),
        ("thin --cell 10 --bounds 310,0,390,100", "out.csv", &[3]),
        ("points --bounds 10,0,190,100 --scale 0.001", "out.laz", &[0, 1]),
        ("points --bounds 310,0,390,100 --set number=index", "out.parquet", &[3]),
        // This filter reaches 49 m.
        ("ground --bounds 10,0,60,100 --ground-cell 0.5 --window 4", "out.csv", &[0, 1]),
        ("points --bounds 310,0,390,100", "{name}.las", &[0, 1, 2, 3, 4, 5]),
    ] {
        let [local, remote] = ["all.vpc", &list].map(|input| {
            site.folder.run(&format!("gridfold {line} -q --device cpu {input} -o '{output}'"));
            site.folder.read(&output.replace("{name}", "3"))
        });
        assert!(local == remote, "{line}");
        assert_eq!(site.take_asked(), reached, "{line}");
    }
}

#[test]
fn one_opened_list_serves_many_jobs_and_thinned_points_are_written_later() {
    let site = Site::new();
    let remote = site.remote("all.vpc");
    assert_eq!((remote.inputs().len(), remote.range("x")), (TILES, Some([0.0, 599.99])));
    assert_eq!(site.take_asked(), [0; 0]);
    for (west, tile) in [(410.0, 4), (110.0, 1)] {
        let job = Job::cell(10.0).bounds([west, 0.0, west + 80.0, 100.0]);
        let [expected, found] = [&site.local(), &remote].map(|files| {
            let thinned = Session::cpu().thin(&job, &"highest".parse::<Keep>().unwrap(), files).unwrap();
            Outputs::new([site.folder.path("kept.csv")]).unwrap().write_points(&thinned, files).unwrap();
            site.folder.read("kept.csv")
        });
        assert!(found == expected);
        assert_eq!(site.take_asked(), [tile]);
    }
    assert_eq!(remote.columns().len(), site.local().columns().len());
    assert_eq!(site.take_asked(), [0; 0]);
}

#[test]
fn a_checkpoint_of_a_window_resumes_unless_the_list_has_changed() {
    let site = Site::new();
    let job = Job::cell(10.0).bounds([210.0, 0.0, 390.0, 100.0]).stat("count").unwrap().radius(15.0);
    let saving = job.clone().checkpoint(site.folder.path("saved"));
    let stopping = cancelled_when(saving.clone(), |now| now.points > TILE_POINTS);
    assert_says(
        Session::cpu().threads(1).run(&stopping, &site.remote("all.vpc")).unwrap_err(),
        &["holds its first 600 points"],
    );

    let mut items = Vec::from_iter((0..TILES).map(item));
    items[1]["properties"]["proj:bbox"] = json!([0, 0, 1, 1]);
    site.folder.write("edited.vpc", stac_list(items));
    assert_says(Session::cpu().run(&saving, &site.remote("edited.vpc")).unwrap_err(), &["tiles of the lists"]);
    let resumed = Session::cpu().run(&saving, &site.remote("all.vpc")).unwrap();
    assert_says(resumed.report().notes.join("\n"), &["which held 600 points"]);
    assert!(bits(&resumed) == bits(&Session::cpu().run(&job, &site.local()).unwrap()));
}

#[test]
fn a_wrong_box_is_believed_only_of_a_remote_tile_and_not_under_read_all() {
    let site = Site::new();
    let mut items = Vec::from_iter((0..TILES).map(item));
    items[1]["properties"]["proj:bbox"] = json!([0, 0, 0, 1, 1, 1]);
    // These say too little to be left out.
    items[4]["properties"]["proj:bbox"] = json!("unknown");
    items[5]["properties"]["pc:count"] = Value::Null;
    site.folder.write("stale.vpc", stac_list(items));
    let job = Job::cell(10.0).bounds([100.0, 0.0, 200.0, 100.0]);
    let used = |input: String, options: ReadOptions| {
        Session::cpu().run(&job, &Files::open_with([input], &options).unwrap()).unwrap().report().points.used
    };
    assert_eq!(used(site.server.url("stale.vpc"), ReadOptions::new()), 0);
    assert_eq!(site.take_asked(), [0, 2, 4, 5]);
    assert_eq!(used(site.server.url("stale.vpc"), ReadOptions::new().read_all(true)), TILE_POINTS);
    assert_eq!(used(site.folder.path("stale.vpc").display().to_string(), ReadOptions::new()), TILE_POINTS);
}

#[test]
fn a_list_is_read_however_it_was_saved() {
    let site = Site::new();
    let folder = &site.folder;
    folder.write("tiles/a b.laz", folder.read("tiles/0.laz"));
    let absolute = folder.path("tiles/1.laz").display().to_string();
    let hrefs = [
        "tiles/a b.laz",
        "tiles/a%20b.laz",
        ".\\tiles\\1.laz",
        &absolute,
        &format!("file://{absolute}"),
        &site.server.url("tiles/2.laz"),
    ];
    let mut items = hrefs.map(|href| stac_item(href, TILE_POINTS, [0.0, 0.0, 600.0, 100.0]));
    items[0]["assets"]["overview"] = json!({ "href": "overview.copc.laz", "roles": ["overview"] });
    items[1]["assets"] =
        json!({ "dsm": { "href": "a.tif", "roles": ["data"] }, "cloud": { "href": "tiles/a%20b.laz" } });
    let text = stac_list(items.clone());
    let utf16 = Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
    let saved = [
        ("A.VPC", format!("\u{feff}{}", text.replace('\n', "\r\n")).into()),
        ("items.json", utf16),
        ("search", gzip(text.as_bytes())),
    ];
    for (name, bytes) in saved {
        folder.write(name, bytes);
        assert_eq!(site.points_in(name), 6 * TILE_POINTS, "{name}");
    }
    folder.write("item.json", items[0].to_string());
    folder.write("names.txt", "item.json\nall.vpc\n");
    assert_eq!(site.points_in("@names.txt"), 7 * TILE_POINTS);
    assert_says(folder.expect(2, "cp all.vpc all.csv && gridfold grid all.csv --cell 9 -o all.csv").1, &["all.csv"]);
}

#[test]
fn a_folder_never_follows_a_list_in_it_and_a_pattern_only_if_it_matches_nothing_else() {
    let site = Site::new();
    site.folder.write("tiles/some.vpc", stac_list([stac_item("0.laz", TILE_POINTS, [0.0; 4])]));
    let counts = ["tiles", "'tiles/*'", "'tiles/*.vpc'"].map(|input| site.points_in(input) / TILE_POINTS);
    assert_eq!(counts, [6, 6, 1]);
}

#[test]
fn the_pages_of_a_search_are_followed_and_a_saved_page_says_that_it_is_one() {
    let site = Site::new();
    for (page, next) in [(0, Some("page1?after=0")), (1, None)] {
        let links = Vec::from_iter(next.map(|href| json!({ "rel": "next", "href": href })));
        site.folder.write(&format!("page{page}"), json!({ "features": [item(page)], "links": links }).to_string());
    }
    assert_eq!(site.points_in(&site.server.url("page0")), 2 * TILE_POINTS);
    assert_says(site.folder.expect(0, "gridfold info page0").1, &["page0 is one page of a longer list"]);
}

#[test]
fn a_bad_list_is_an_error_even_where_bad_files_are_skipped_and_a_remote_one_names_no_local_file() {
    let site = Site::new();
    let folder = &site.folder;
    let local = folder.path("tiles/0.laz").display().to_string();
    let naming = |href: &str| stac_list([stac_item(href, TILE_POINTS, [0.0; 4])]);
    let two_clouds = json!({ "assets": { "2019": { "href": "a.laz" }, "2024": { "href": "b.laz" } } });
    for (content, phrase) in [
        (naming(&format!("file://{local}")), "cannot name local files"),
        (naming("C:\\tiles\\0.laz"), "cannot name local files"),
        (naming(&local), "404"),
        (naming("all.vpc")[..60].into(), "not whole and valid JSON, at line"),
        (stac_list([]), "lists no files"),
        (stac_list([item(0), json!({ "assets": {} })]), "item 2 cannot be used"),
        (stac_list([two_clouds]), "both its `2019` and its `2024`"),
        (json!({ "type": "Catalog", "stac_version": "1.0.0" }).to_string(), "only links to items"),
    ] {
        folder.write("bad.vpc", content);
        let said = folder.expect(1, &format!("gridfold info --skip-bad tiles/1.laz {}", site.server.url("bad.vpc"))).1;
        assert_says(said, &[phrase, "help:"]);
    }
    for name in [format!("file://{local}"), "synthetic:10".into()] {
        folder.write("names.txt", name);
        assert_says(
            folder.expect(1, &format!("gridfold info @{}", site.server.url("names.txt"))).1,
            &["cannot name local files"],
        );
    }
}

#[test]
fn a_list_whose_boxes_are_in_another_system_loses_no_tile() {
    let site = Site::new();
    let in_degrees = |tile| stac_item(&format!("tiles/{tile}.laz"), TILE_POINTS, [-3.0, -42.0, -2.0, -41.0]);
    site.folder.write("degrees.vpc", stac_list((0..TILES).map(in_degrees)));
    let job = Job::cell(10.0).bounds([250.0, 0.0, 390.0, 100.0]);
    let found = Session::cpu().run(&job, &site.remote("degrees.vpc")).unwrap();
    assert!(bits(&found) == bits(&Session::cpu().run(&job, &site.local()).unwrap()));
    assert_says(found.report().notes.join("\n"), &["0.laz is not where its list puts it"]);
}

#[test]
fn a_list_may_have_names_that_are_not_escaped_and_floats_that_are_not_json() {
    let site = Site::new();
    let names = ["a#1.laz", "50%.laz", "why?.laz", "NaN.laz"];
    for name in names {
        site.folder.write(name, site.folder.read("tiles/0.laz"));
    }
    let list = stac_list(names.map(|name| stac_item(name, TILE_POINTS, [0.0, 0.0, 100.0, 100.0])));
    site.folder.write("odd.vpc", list.replace("48.1", "NaN"));
    for list in ["odd.vpc", &site.server.url("odd.vpc")] {
        assert_eq!(site.points_in(list), 4 * TILE_POINTS);
    }
}

#[test]
fn a_mistake_about_a_list_is_named() {
    let site = Site::new();
    site.folder.write("gone.vpc", stac_list([item(99)]));
    site.folder.write("none.json", r#"{"type": "FeatureCollection", "features": [], "links": []}"#);
    site.folder.write("urls.txt", format!("{}\ntiles/1.laz\n", site.server.url("tiles/0.laz?sig=1")));
    for (input, phrase) in [
        (site.server.url("gone.vpc?sig=1"), "gone.vpc, whose query is not sent on to its files"),
        (site.server.url("none.json"), "it lists no files"),
        ("urls.txt".into(), "write @ before its name"),
    ] {
        assert_says(site.folder.expect(1, &format!("gridfold info '{input}'")).1, &[phrase]);
    }
}
