//! Grounds, lookups and `--like` behind URLs. python/tests/test_remote_rasters.py has the layouts that GDAL writes.

use std::sync::OnceLock;

use gridfold::{Batches, Cancel, Columns, ErrorKind, Ground, Job, Lookup, Map, Session};
use serde_json::Value;

use crate::support::polygons::{geojson, rectangle};
use crate::support::server::{Reply, Request, Server};
use crate::support::survey::{PLAIN, Survey};
use crate::support::{Folder, assert_says, bits, cancelled_when, devices, sessions};

/// The raster's cells along a side. Each is 0.7 wide, so that few of their edges are exact.
const SIDE: usize = 1280;
const CHM: &str = "--cell 5 --stat 'top=max(height), low=min(height)'";

/// A GeoTIFF of five by five tiles that hardly compress, from 0 to 896 along both axes. It has the bands `dtm` and
/// `soil`, and a hole from 70 to 84.
fn raster() -> &'static [u8] {
    static BYTES: OnceLock<Vec<u8>> = OnceLock::new();
    BYTES.get_or_init(|| {
        let mut random = fastrand::Rng::with_seed(1);
        let is_in_hole = |cell: &usize| [cell % SIDE, cell / SIDE].iter().all(|along| (100..120).contains(along));
        let cells = || (0..SIDE * SIDE).filter(|cell| !is_in_hole(cell));
        let [x, y] = [1, SIDE].map(|step| Vec::from_iter(cells().map(|cell| 0.7 * (cell / step % SIDE) as f32 + 0.35)));
        let z = Vec::from_iter(cells().map(|_| random.f32()));
        let job = Job::cell(0.7).stat("dtm=max(z), soil=7 * max(z)").unwrap();
        let folder = Folder::new();
        let grid = Session::cpu().run(&job, &Columns::xyz(&x, &y, &z).unwrap()).unwrap();
        grid.save(folder.path("dtm.tif")).unwrap();
        folder.read("dtm.tif")
    })
}

/// Points that wander over a square of 100 from this corner.
fn tile([west, south]: [f64; 2]) -> Vec<u8> {
    let survey = Survey { format: 6, ..PLAIN };
    let moved = |point: las::Point| las::Point { x: point.x + west, y: point.y + south, ..point };
    survey.write(survey.scatter(2000).into_iter().map(moved))
}

/// A served folder with the raster, a tile near each of two of its corners, and one that overhangs its east edge.
struct Site {
    folder: Folder,
    server: Server,
}

impl Site {
    fn new() -> Self {
        let folder = Folder::new();
        folder.write("dtm.tif", raster());
        for (name, corner) in [("sw.las", [20.0, 20.0]), ("ne.las", [760.0, 760.0]), ("edge.las", [850.0, 400.0])] {
            folder.write(name, tile(corner));
        }
        Self { server: Server::new(&folder.path("")), folder }
    }

    fn url(&self) -> String {
        self.server.url("dtm.tif")
    }

    /// How many tiles' worth of bytes have been sent since this was last asked. Each band has tiles of its own.
    fn take_tiles(&self) -> usize {
        (50.0 * self.server.take_bytes() as f64 / raster().len() as f64).round() as usize
    }

    /// Runs a line whose `RASTER` is the local file, and then the URL on each device. All must write the same `output`.
    ///
    /// Returns the local report, and the report and the tiles fetched of each remote run.
    #[track_caller]
    fn compare(&self, line: &str, output: &str) -> (Value, Vec<(Value, usize)>) {
        let run = |raster: &str, device: &str| {
            let line = line.replace("RASTER", raster);
            self.folder.run(&format!("gridfold {line} --device {device} --report report.json -o {output}"));
            (self.folder.read(output), serde_json::from_slice::<Value>(&self.folder.read("report.json")).unwrap())
        };
        let (expected, local) = run("dtm.tif", "cpu");
        let remote = devices().into_iter().map(|device| {
            let (found, report) = run(&self.url(), device);
            assert!(found == expected, "{line} on {device}");
            (report, self.take_tiles())
        });
        (local, remote.collect())
    }
}

#[test]
fn bounds_fetch_only_their_tiles_and_points_beyond_them_are_not_off_the_ground() {
    let site = Site::new();
    // One file has points all over the raster.
    site.folder.run("gridfold points synthetic:20k --bounds 90,0,890,890 -o all.las");
    let jobs = [
        (format!("grid all.las {CHM} --bounds 400,400,500,500"), "chm.tif", 1),
        (format!("grid all.las {CHM} --bounds 400,400,500,500"), "chm.gridfold", 1),
        (format!("grid all.las {CHM} --bounds 400,400,530,500 --radius 12"), "chm.tif", 2),
        ("points all.las --bounds 400,400,500,500 --set z=height".into(), "heights.laz", 1),
        ("thin all.las --cell 20 --bounds 400,400,500,500 --keep 'max(height)'".into(), "tops.las", 1),
    ];
    for (job, output, tiles) in jobs {
        let (local, remote) = site.compare(&format!("{job} --ground RASTER"), output);
        for (report, fetched) in remote {
            assert_eq!((&report["points"], &report["off_ground"]), (&local["points"], &0.into()), "{job}");
            assert_eq!(fetched, tiles, "{job}");
        }
    }
}

#[test]
fn polygons_that_lie_far_apart_fetch_nothing_between_them() {
    let site = Site::new();
    site.folder.run("gridfold points synthetic:20k -o all.las");
    let plots = [rectangle([3000, 3000, 11_000, 11_000]), rectangle([77_000, 77_000, 85_000, 85_000])];
    site.folder.write("plots.json", geojson(&plots).to_string());
    let zones = ("grid all.las --zones plots.json --stat 'p95(height), count' --ground RASTER".into(), "plots.csv");
    for (job, output) in [zones, (format!("grid all.las {CHM} --clip plots.json --ground RASTER"), "chm.tif")] {
        assert!(site.compare(&job, output).1.iter().all(|&(_, fetched)| fetched == 2), "{job}");
    }
}

#[test]
fn with_no_bounds_a_job_fetches_what_lies_under_its_points() {
    let site = Site::new();
    site.folder.run("gridfold points sw.las ne.las edge.las -o all.csv");
    // Text states no box, and a derived coordinate has none.
    let inputs = [("sw.las ne.las edge.las", 0), ("all.csv", 1), ("sw.las ne.las edge.las --derive x=x+9", 1)];
    for (inputs, more_passes) in inputs {
        let (local, remote) = site.compare(&format!("grid {inputs} {CHM} --ground RASTER"), "chm.gridfold");
        assert!(local["off_ground"].as_u64().unwrap() > 1000);
        for (report, fetched) in remote {
            assert_eq!(report["passes"], local["passes"].as_u64().unwrap() + more_passes, "{inputs}");
            assert_eq!(report["notes"].to_string().contains("read once more"), more_passes > 0);
            assert_eq!(fetched, 3, "{inputs}");
        }
    }
}

#[test]
fn a_header_whose_box_is_wrong_costs_a_pass_and_no_height() {
    let site = Site::new();
    let mut liar = site.folder.read("ne.las");
    // These bytes are the box.
    liar[179..227].copy_from_slice(&site.folder.read("sw.las")[179..227]);
    site.folder.write("liar.las", liar);
    let jobs = [
        (format!("grid sw.las liar.las {CHM} --ground RASTER"), "chm.tif"),
        (format!("grid sw.las liar.las {CHM} --ground RASTER --skip-bad --checkpoint job.gridfold"), "chm.tif"),
        ("grid liar.las --cell 5 --stat 'max(soil)' --lookup RASTER".into(), "soil.tif"),
        ("points sw.las liar.las --set z=height --ground RASTER".into(), "heights.laz"),
    ];
    for (job, output) in jobs {
        for (report, fetched) in site.compare(&job, output).1 {
            assert_says(&report["notes"], &["began again"]);
            assert!(fetched <= 3, "{job} fetched {fetched} tiles");
        }
    }
    // What has gone down a pipe cannot be taken back.
    let piped = |raster: &str| {
        let job = format!("gridfold points liar.las --set z=height --ground {raster} -o pipe.csv");
        site.folder.run(&format!("rm -f pipe.csv; mkfifo pipe.csv; cat pipe.csv & {job}; wait"))
    };
    let expected = piped("dtm.tif");
    assert!(expected.lines().count() == 2001 && piped(&site.url()) == expected);
}

#[test]
fn a_lookup_fetches_the_bands_in_use_and_its_states_merge_with_local_ones() {
    let site = Site::new();
    let job = "grid sw.las edge.las --cell 5 --stat 'max(soil), min(dtm)' --lookup RASTER";
    assert!(site.compare(job, "soil.tif").1.iter().all(|&(_, fetched)| fetched == 4));
    let job = job.replace("RASTER", &site.url()).replace(", min(dtm)", "");
    site.folder.run(&format!("gridfold {job} -o remote.gridfold"));
    site.folder.run(&format!("gridfold {} -o local.gridfold", job.replace(&site.url(), "dtm.tif")));
    assert!(site.folder.read("remote.gridfold") == site.folder.read("local.gridfold"));
}

#[test]
fn like_and_a_dry_run_read_only_the_directory() {
    let site = Site::new();
    site.folder.run("gridfold grid sw.las --cell 8 --bounds 0,0,160,160 --stat 'dtm=min(z)' -o small.gridfold");
    let job = format!("gridfold grid sw.las --like '{}' --ground '{0}' --stat 'max(height)' -o top.tif", site.url());
    assert_says(site.folder.run(&format!("{job} --dry-run")), &["1,280 cells of 0.7"]);
    assert!(site.server.take_bytes() < 64 << 10);

    // A state is known by its first bytes too, and is read whole.
    site.folder.write("state", site.folder.read("small.gridfold"));
    let line = |raster: &str| format!("gridfold grid sw.las --like {raster} --ground {raster} --stat 'max(height)'");
    site.folder.run(&format!("{} -o local.tif", line("state")));
    site.folder.run(&format!("{} -o remote.tif", line(&site.server.url("state"))));
    assert!(site.folder.read("remote.tif") == site.folder.read("local.tif"));
}

#[test]
fn a_tight_limit_gives_the_same_bytes() {
    let site = Site::new();
    let job = format!("grid synthetic:20k {CHM} --ground RASTER --segment 4096 --memory 8MiB");
    for (report, fetched) in site.compare(&job, "chm.tif").1 {
        assert_eq!(fetched, 25);
        let place = if report["device"] == "cpu" { "host_bytes" } else { "device_bytes" };
        assert!(report["memory"][place].as_u64().unwrap() <= 8 << 20);
    }
}

#[test]
fn a_ground_serves_arrays_that_move_and_batches_that_are_read_once() {
    let site = Site::new();
    let [local, remote] = [Ground::open(site.folder.path("dtm.tif")), Ground::open(site.url())].map(Result::unwrap);
    let of_lookup = Ground::from_lookup(&Lookup::open(site.url()).unwrap()).unwrap();
    assert_eq!(site.take_tiles(), 0);
    for mut session in sessions() {
        // The second job of a session would take the first's plan, if that were kept.
        for (start, is_new) in [(30.0, true), (800.0, true), (801.0, false)] {
            let along = Vec::from_iter((0..300).map(|step| start + f64::from(step) / 7.0));
            let points = || Columns::xyz(&along, &along, &along).unwrap();
            let mut answer = |ground: &Ground| {
                let job = Job::cell(10.0).ground(ground).stat("max(height)").unwrap();
                let mut heights = vec![0.0f64; along.len()];
                session.map(&Map::expression("height").unwrap().ground(ground), &points(), &mut heights).unwrap();
                let of_arrays = session.run(&job, &points()).unwrap();
                let of_batches = session.run(&job, &Batches::new([points()])).unwrap();
                (Vec::from_iter(heights.into_iter().map(f64::to_bits)), bits(&of_arrays), bits(&of_batches))
            };
            let expected = answer(&local);
            assert!(answer(&remote) == expected);
            assert_eq!(site.take_tiles(), usize::from(is_new));
            assert!(answer(&of_lookup) == expected);
            site.take_tiles();
        }
    }
}

/// Whether it is for a raster's cells, and not for its directory or a sidecar.
fn is_for_tiles(request: &Request) -> bool {
    request.range.as_ref().is_some_and(|range| range.len() > 100_000)
}

#[test]
fn a_server_that_falters_or_ignores_ranges_gives_the_same_bytes() {
    let site = Site::new();
    let job = format!("grid sw.las ne.las {CHM} --ground RASTER");
    site.server.reply(|request| match request.number % 4 {
        0 if request.number % 8 == 0 => Reply::Status(503, "Retry-After: 0\r\n".into()),
        0 => Reply::CutShort,
        _ => Reply::Usual,
    });
    site.compare(&job, "chm.tif");
    site.server.reply(|_| Reply::Whole);
    for (report, fetched) in site.compare(&job, "chm.tif").1 {
        assert_says(&report["notes"], &["dtm.tif was fetched whole"]);
        assert_eq!(fetched, 50);
    }
    // This is how a bucket that cannot be listed says that it has no such file.
    site.server.reply(|request| if request.path == "dtm.tif" { Reply::Usual } else { Reply::Status(403, "".into()) });
    site.compare(&job, "chm.tif");
}

#[test]
fn a_fault_is_named_as_one_and_no_secret_is_shown_or_saved() {
    let site = Site::new();
    let secret = |name: &str| format!("'{}?token=hush'", site.server.url(name).replace("//", "//me:hush@"));
    let job = |option: &str, name: &str| {
        format!("gridfold grid sw.las ne.las {option} {} --skip-bad --stat 'max(dtm + z)' -o out.tif", secret(name))
    };
    let fails = |line: &str, phrases: &[&str]| {
        let said = site.folder.expect(1, line).1;
        assert_says(&said, phrases);
        assert!(!said.contains("hush") && !site.folder.path("out.tif").exists(), "{said}");
        said
    };
    for option in ["--cell 5 --ground", "--cell 5 --lookup", "--like"] {
        assert!(!fails(&job(option, "none.tif"), &[&site.server.url("none.tif"), "404"]).contains("GeoTIFF"));
        fails(&job(option, "sw.las"), &[&site.server.url("sw.las"), "must be a GeoTIFF"]);
    }
    for (reply, phrase) in [(Reply::Renewed, "changed"), (Reply::Status(403, "".into()), "403")] {
        site.server.reply(move |request| if is_for_tiles(request) { reply.clone() } else { Reply::Usual });
        assert!(!fails(&job("--cell 5 --lookup", "dtm.tif"), &[&site.url(), phrase]).contains("GeoTIFF"));
    }
    site.server.reply(|_| Reply::Usual);
    site.folder.write("dtm.tif.aux.xml", "<PAMDataset>");
    fails(&job("--cell 5 --lookup", "dtm.tif"), &["dtm.tif.aux.xml is not well-formed"]);
    assert!(site.server.take_log().iter().all(|request| request.query == "token=hush"));

    site.folder.write("dtm.tif.aux.xml", "<PAMDataset/>");
    let line = format!("gridfold grid sw.las {CHM} --ground {0} --lookup {0}", secret("dtm.tif"));
    let (out, said) = site.folder.expect(0, &format!("{line} --report report.json -o out.gridfold"));
    assert_says(&said, &[&format!("band 1 of 2 (`dtm`) of {}", site.url())]);
    for bytes in [out.into(), said.into(), site.folder.read("report.json"), site.folder.read("out.gridfold")] {
        assert!(!String::from_utf8_lossy(&bytes).contains("hush"));
    }
}

#[test]
fn a_job_that_waits_for_tiles_can_be_cancelled() {
    let site = Site::new();
    let ground = Ground::open(site.url()).unwrap();
    let cancel = Cancel::new();
    let trigger = cancel.clone();
    site.server.reply(move |request| match is_for_tiles(request) {
        true => {
            trigger.cancel();
            Reply::Silence
        }
        false => Reply::Usual,
    });
    let job = Job::cell(5.0).ground(&ground).stat("max(height)").unwrap().cancel(&cancel);
    let error = Session::cpu().run(&job, &Columns::xyz(&[400.0], &[400.0], &[1.0]).unwrap()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Cancelled);
}

#[test]
fn a_checkpoint_knows_a_raster_by_its_version_and_not_by_its_secret() {
    let site = Site::new();
    let files = gridfold::Files::open([site.folder.path("sw.las"), site.folder.path("ne.las")]).unwrap();
    let checkpoint = site.folder.path("job.gridfold");
    let job = |token: &str| {
        let ground = Ground::open(format!("{}?token={token}", site.url())).unwrap();
        Job::cell(5.0).ground(&ground).stat("max(height)").unwrap()
    };
    let stopped = cancelled_when(job("hush").checkpoint(&checkpoint), |now| now.points > 0);
    assert_eq!(Session::cpu().threads(1).run(&stopped, &files).unwrap_err().kind(), ErrorKind::Cancelled);
    let saved = String::from_utf8_lossy(&site.folder.read("job.gridfold")).into_owned();
    assert!(saved.contains(&site.url()) && !saved.contains("hush"));

    site.server.reply(|_| Reply::Renewed);
    let refusal = Session::cpu().run(&job("other").checkpoint(&checkpoint), &files).unwrap_err();
    assert_says(refusal, &[&site.url(), "has changed"]);
    site.server.reply(|_| Reply::Usual);
    let resumed = Session::cpu().run(&job("other").checkpoint(&checkpoint), &files).unwrap();
    assert_says(resumed.report().notes.join("\n"), &["resumed from"]);
    assert!(bits(&resumed) == bits(&Session::cpu().run(&job("other"), &files).unwrap()));
}

#[test]
fn a_signature_that_hides_a_rasters_companions_gets_a_note() {
    let site = Site::new();
    for (query, status, is_noted) in [("?sig=1", 403, true), ("?sig=1", 404, false), ("", 403, false)] {
        site.server.reply(move |request| match request.path.as_str() {
            "dtm.tif" => Reply::Usual,
            _ => Reply::Status(status, String::new()),
        });
        let line = format!("gridfold grid sw.las {CHM} --device cpu --ground '{}{query}' -o out.tif", site.url());
        assert_eq!(site.folder.expect(0, &line).1.contains("no access to an .aux.xml or .msk file"), is_noted);
    }
}
