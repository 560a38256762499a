//! What can go wrong on a network: what is tried again, what is an error, and what must never be shown or sent on.

use std::process::Stdio;
use std::time::{Duration, SystemTime};

use gridfold::{Cancel, ErrorKind, Files, Job, ReadOptions, Session};

use crate::support::laszip::{Chunks, compress};
use crate::support::samples::{cloud, every_format};
use crate::support::server::{Reply, Request, Server, stac_item, stac_list};
use crate::support::survey::{PLAIN, Survey};
use crate::support::{Folder, assert_says, bits, devices};

const JOB: &str = "gridfold grid -q --cell 10 --stat 'count, max(z), last(z)' -o -";
const SECRET: &str = "hunter2";

/// A LAZ file, `a.laz`, whose points take a request of their own, and a file of text that is fetched whole.
fn served() -> (Folder, Server) {
    let folder = Folder::new();
    let survey = Survey { format: 6, ..PLAIN };
    let mut random = fastrand::Rng::with_seed(5);
    let point = |_| survey.point([0; 3].map(|_| f64::from(random.u16(..10_000)) / 100.0), random.u32(..));
    folder.write("a.laz", compress(&survey.write((0..3000).map(point)), 3, Chunks::Of(500)));
    let rows = cloud(3000).into_iter().map(|[x, y, z, _]| format!("{x},{y},{z}\n"));
    folder.write("b.csv", format!("x,y,z\n{}", rows.collect::<String>()));
    let server = Server::new(&folder.path(""));
    (folder, server)
}

fn status(code: u16) -> Reply {
    Reply::Status(code, String::new())
}

/// The requests for the head, for the chunk table and for the points of `a.laz` come in this order.
const STEPS: [usize; 3] = [0, 1, 2];

#[test]
fn each_passing_fault_at_each_step_is_retried() {
    let (folder, server) = served();
    let statuses = [408, 429, 500, 502, 503, 504].map(status);
    let others = [Reply::CutShort, Reply::Closed, Reply::Reset, Reply::Silence, Reply::Stall];
    for (name, steps) in [("a.laz", &STEPS[..]), ("b.csv", &STEPS[..2])] {
        let expected = folder.run(&format!("{JOB} --device cpu {name}"));
        for (fault, &step) in
            statuses.iter().chain(&others).flat_map(|fault| steps.iter().map(move |step| (fault.clone(), step)))
        {
            let timeout = if matches!(fault, Reply::Silence | Reply::Stall) { 0.2 } else { 15.0 };
            server.reply(move |request| if request.number == step { fault.clone() } else { Reply::Usual });
            let found = folder.run(&format!("GRIDFOLD_HTTP_TIMEOUT={timeout} {JOB} --device cpu {}", server.url(name)));
            assert_eq!(found, expected);
            assert!(server.requests() > steps.len());
        }
    }
}

#[test]
fn one_reply_in_four_may_fail_in_any_format() {
    let (folder, server) = served();
    let formats = every_format(&cloud(9000)).into_iter().filter(|(name, _)| *name != "raw");
    let names = Vec::from_iter(formats.map(|(name, bytes)| (folder.write(name, bytes), name).1));
    let job = Job::cell(10.0).stat("count, max(z), last(z)").unwrap();
    let options = ReadOptions::new().skip_bad(true);
    let local = Files::open(names.iter().map(|name| folder.path(name))).unwrap();
    let expected = bits(&Session::cpu().run(&job, &local).unwrap());
    for (device, usual) in devices().into_iter().map(|device| (device, Reply::Usual)).chain([("cpu", Reply::Whole)]) {
        server.reply(move |request| match request.number % 8 {
            1 => Reply::CutShort,
            5 => status(503),
            _ => usual.clone(),
        });
        let files = Files::open_with(names.iter().map(|name| server.url(name)), &options).unwrap();
        assert!(bits(&device.parse::<Session>().unwrap().run(&job, &files).unwrap()) == expected);
    }
}

#[test]
fn a_job_keeps_to_the_connections_that_it_is_allowed() {
    let (folder, server) = served();
    let names = ["a.laz", "b.csv", "a.laz?again", "b.csv?again"];
    let urls = names.map(|name| format!("'{}'", server.url(name))).join(" ");
    let found = folder.run(&format!("GRIDFOLD_HTTP_CONNECTIONS=1 {JOB} --device cpu {urls}"));
    assert_eq!(found, folder.run(&format!("{JOB} --device cpu a.laz b.csv a.laz b.csv")));
    assert_eq!(server.connections(), 1);
    let said = folder.expect(2, &format!("GRIDFOLD_HTTP_CONNECTIONS=0 {JOB} --device cpu {urls}")).1;
    assert_says(said, &["GRIDFOLD_HTTP_CONNECTIONS is `0`", "from 1 to 1000"]);
}

#[test]
fn retry_after_is_heeded_as_seconds_and_as_a_date() {
    let (_folder, server) = served();
    let date = || httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(2));
    for is_date in [false, true] {
        server.reply(move |request| match request.number {
            0 => Reply::Status(429, format!("Retry-After: {}\r\n", if is_date { date() } else { "1".into() })),
            _ => Reply::Usual,
        });
        Files::open([server.url("a.laz")]).unwrap();
        let log = server.take_log();
        assert!(log[1].arrived - log[0].arrived >= Duration::from_secs(1));
    }
    server.reply(|_| Reply::Status(503, "Retry-After: 3600\r\n".into()));
    assert_says(Files::open([server.url("a.laz")]).err().unwrap(), &["503", "try again in 60 minutes"]);
}

#[test]
fn a_lasting_fault_names_the_url_leaves_no_output_and_is_never_skipped_as_a_bad_file() {
    let (folder, server) = served();
    let url = server.url("a.laz");
    let faults = [
        (status(403), "403 Forbidden", 1),
        (status(404), "404 Not Found", 1),
        (status(503), "made 3 times", 3),
        (Reply::CutShort, "cut short", 3),
        (Reply::Silence, "timed out", 2),
        (Reply::Redirect("file:///etc/passwd".into()), "to no http:// or https:// URL", 1),
        (Reply::Redirect(url.clone()), "redirects more than 10 times", 11),
    ];
    for ((fault, phrase, tries), step) in faults.iter().flat_map(|fault| STEPS.map(|step| (fault.clone(), step))) {
        let timeout = if matches!(fault, Reply::Silence) { 0.2 } else { 15.0 };
        server.reply(move |request| if request.number >= step { fault.clone() } else { Reply::Usual });
        let device = devices()[step % devices().len()];
        let settings = format!("GRIDFOLD_HTTP_RETRIES=2 GRIDFOLD_HTTP_TIMEOUT={timeout}");
        let said = folder.expect(1, &format!("{settings} {JOB} -o out.tif --device {device} --skip-bad b.csv {url}")).1;
        assert_says(&said, &[&format!("cannot read {url}"), phrase, "help:"]);
        assert!(!said.contains("damaged") && !folder.path("out.tif").exists(), "{said}");
        assert!(server.requests() <= step + tries);
    }
}

#[test]
fn a_remote_file_that_is_damaged_is_skipped_as_a_local_one_is() {
    let (folder, server) = served();
    folder.write("cut.las", &PLAIN.write(PLAIN.scatter(2000))[..30_000]);
    folder.write("empty.laz", "");
    let [cut, empty, sound] = ["cut.las", "empty.laz", "a.laz"].map(|name| server.url(name));
    let (found, said) = folder.expect(0, &format!("{JOB} --device cpu --skip-bad {cut} {empty} {sound}"));
    assert_says(said, &[&format!("skipped {cut}: the header promises"), &format!("skipped {empty}: it is empty")]);
    assert_eq!(found, folder.run(&format!("{JOB} --device cpu a.laz")));
}

#[test]
fn what_only_looks_like_damage_is_not_skipped() {
    let (folder, server) = served();
    let page = Reply::Text(200, "\n<!DOCTYPE html><p>Back soon".into());
    for (reply, phrase) in [(page, "sent a web page"), (Reply::HalfWithNoLength, "may have been cut short")] {
        server.reply(move |_| reply.clone());
        let said = folder.expect(1, &format!("{JOB} --device cpu --skip-bad b.csv {}", server.url("a.laz"))).1;
        assert_says(said, &[&server.url("a.laz"), phrase]);
    }
}

#[test]
fn a_server_need_not_say_how_long_a_file_is() {
    let (folder, server) = served();
    server.reply(|_| Reply::OfUnknownLength);
    let [local, remote] = ["a.laz", &server.url("a.laz")].map(|name| folder.run(&format!("{JOB} --device cpu {name}")));
    assert_eq!(remote, local);
}

#[test]
fn a_job_that_loses_its_server_saves_what_it_has_folded() {
    let (folder, server) = served();
    folder.write("c.laz", folder.read("a.laz"));
    let inputs = ["a.laz", "c.laz"].map(|name| server.url(name)).join(" ");
    for device in devices() {
        let job = format!("GRIDFOLD_HTTP_RETRIES=0 {JOB} --device {device} --checkpoint saved {inputs}");
        let is_for_points = |request: &Request| request.range.as_ref().is_some_and(|range| range.start == 8 << 10);
        server.reply(move |request| match request.path == "c.laz" && is_for_points(request) {
            true => Reply::Reset,
            false => Reply::Usual,
        });
        assert_says(folder.expect(1, &job).1, &[&server.url("c.laz"), "saved holds its first 3,000 points"]);
        server.reply(|_| Reply::Usual);
        assert_eq!(folder.run(&job), folder.run(&format!("{JOB} --device cpu a.laz c.laz")));
        assert!(!server.take_log().iter().any(|request| request.path == "a.laz" && is_for_points(request)));
    }
}

#[test]
fn a_file_that_changes_is_an_error_and_a_later_job_can_outlive_a_fault() {
    let (folder, server) = served();
    let options = ReadOptions::new().skip_bad(true);
    let run = |name: &str| Session::cpu().run(&Job::cell(10.0), &Files::open_with([server.url(name)], &options)?);
    for (name, step) in [("a.laz", 1), ("a.laz", 2), ("b.csv", 1)] {
        server.reply(move |request| if request.number >= step { Reply::Renewed } else { Reply::Usual });
        assert_says(run(name).unwrap_err(), &[name, "changed on the server"]);
    }
    // With no ETag and no ranges, only the bytes themselves can show it.
    let path = folder.path("b.csv");
    server.reply(move |request| {
        if request.number == 0 {
            return Reply::UnmarkedAndCutShort;
        }
        std::fs::write(&path, std::fs::read_to_string(&path).unwrap().replace('1', "2")).unwrap();
        Reply::WholeInChunks
    });
    assert_says(run("b.csv").unwrap_err(), &["changed on the server"]);

    server.reply(|request| if request.number == 2 { status(403) } else { Reply::Usual });
    let files = Files::open([server.url("a.laz")]).unwrap();
    assert_says(Session::cpu().run(&Job::cell(10.0), &files).unwrap_err(), &["403"]);
    assert_eq!(Session::cpu().run(&Job::cell(10.0), &files).unwrap().report().points.used, 3000);
}

#[test]
fn a_server_that_is_not_there_is_not_waited_for() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let said = Files::open([format!("http://127.0.0.1:{port}/a.laz")]).err().unwrap().to_string();
    assert_says(&said, &["cannot connect to its server"]);
    assert!(!said.contains("the request was made"));
}

#[test]
fn no_query_or_password_reaches_a_message_or_a_file() {
    let (folder, server) = served();
    let signed = |name: &str| format!("'{}?sig={SECRET}'", server.url(name).replace("//", &format!("//me:{SECRET}@")));
    let listed = ["a.laz", "b.csv", "cut.laz"]
        .map(|name| stac_item(&format!("{name}?sig={SECRET}"), 3000, [0.0, 0.0, 100.0, 100.0]));
    folder.write("all.vpc", stac_list(listed));
    folder.write("wrong.vpc", format!(r#"{{"features": "{}"}}"#, signed("a.laz")));
    folder.write("cut.laz", &folder.read("a.laz")[..20_000]);
    folder.write("plot.json", r#"{"type": "Polygon", "coordinates": [[[0, 0], [90, 0], [0, 90], [0, 0]]]}"#);
    folder.run("gridfold grid -q --device cpu a.laz --cell 10 -o ground.tif -o ground.gridfold");
    let [list, tile, gone, plot, ground, state] =
        ["all.vpc", "a.laz", "gone", "plot.json", "ground.tif", "ground.gridfold"].map(signed);
    let kept =
        "--device cpu --cell 10 --skip-bad --report out/report.json --timeline out/timeline.json -o out/a.gridfold";
    let checkpoint = "--bounds 0,0,100,100 --checkpoint out/saved --checkpoint-every 0";
    let mut lines = vec![
        (0, format!("grid {list} {tile} {tile} {kept} --clip {plot} --ground {ground} --stat 'max(height)'")),
        (1, format!("grid {list} {kept} --lookup {ground} --stat 'max(x)' {checkpoint} -o full.csv")),
        (0, format!("grid {list} {kept} --dry-run")),
        (0, format!("points {tile} --device cpu -o 'out/{{name}}.las'")),
        (0, format!("info --json --skip-bad {list}")),
        (0, format!("merge {state} -o out/merged.gridfold --report out/merged.json")),
        (1, format!("merge {gone} -o out/merged.tif")),
        (1, format!("info @{gone}")),
        (1, format!("info /vsicurl/{gone}")),
        (1, format!("info first,{gone}")),
        (1, format!("info {}", signed("wrong.vpc"))),
        (1, format!("info {}", signed("*.laz"))),
        (1, format!("info 'https://me:{SECRET}/{SECRET}@127.0.0.1/a.laz'")),
        (1, format!("info 's3://key:{SECRET}@bucket/a.laz'")),
        (2, format!("info a.laz --crs={gone}")),
        (2, format!("devices {tile}")),
        (2, format!("grid a.laz --cell 1 -o {tile}")),
        (2, format!("grid a.laz --cell 1 -o out/b.tif --table {tile}")),
    ];
    let options = ["", "--ground ", "--lookup ", "--clip ", "--kernel ", "--table t="];
    lines.extend(options.map(|option| (1, format!("grid a.laz --device cpu --cell 1 -o out/b.tif {option}{gone}"))));
    folder.run("mkdir out && ln -s /dev/full full.csv");
    for (status, line) in lines {
        let (shown, said) = folder.expect(status, &format!("gridfold {line}"));
        assert!(!(shown + &said).contains(SECRET), "{line}\n{said}");
    }
    assert_says(String::from_utf8_lossy(&folder.read("out/saved")), &[&server.url("a.laz")]);
    folder.expect(1, &format!("grep -r {SECRET} out"));
    assert!(
        server
            .take_log()
            .iter()
            .all(|request| request.query.contains(SECRET) && request.headers.contains_key("authorization"))
    );
}

#[test]
fn a_redirect_to_another_host_carries_no_secret_and_is_asked_for_again_only_when_it_expires() {
    let (folder, front) = served();
    let store = Server::new(&folder.path(""));
    let target = store.url("a.laz");
    front.reply(move |request| match request.path.as_str() {
        "latest.laz" => Reply::Redirect("/moved.laz".into()),
        _ => Reply::Redirect(format!("{target}?ticket={}", request.number)),
    });
    store.reply(|request| if request.number >= 2 && request.query == "ticket=1" { status(403) } else { Reply::Usual });
    let url = format!("{}?sig={SECRET}", front.url("latest.laz").replace("//", "//me:p%40ss@"));
    assert_eq!(folder.run(&format!("{JOB} --device cpu '{url}'")), folder.run(&format!("{JOB} --device cpu a.laz")));

    let at_front = front.take_log();
    assert_eq!(at_front.len(), 4);
    assert!(at_front.iter().all(|request| request.headers["authorization"] == "Basic bWU6cEBzcw=="));
    let is_clean =
        |request: &Request| !format!("{request:?}").contains(SECRET) && !request.headers.contains_key("authorization");
    assert!(store.take_log().iter().all(is_clean));
}

#[test]
fn a_wait_for_a_server_ends_when_the_job_is_cancelled() {
    let (folder, server) = served();
    folder.write("all.vpc", stac_list([stac_item("a.laz", 3000, [0.0, 0.0, 100.0, 100.0])]));
    for (fault, step) in [Reply::Silence, Reply::Status(503, "Retry-After: 250\r\n".into())]
        .iter()
        .flat_map(|fault| [0, 1, 3].map(|step| (fault.clone(), step)))
    {
        let cancel = Cancel::new();
        let raised = cancel.clone();
        server.reply(
            move |request| if request.number < step { Reply::Usual } else { (raised.cancel(), fault.clone()).1 },
        );
        let files = Files::open_with([server.url("all.vpc")], &ReadOptions::new().cancel(&cancel).skip_bad(true));
        let outcome = files.and_then(|files| Session::cpu().run(&Job::cell(10.0).cancel(&cancel), &files));
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Cancelled);
    }
}

/// A job with a checkpoint is never ended by force, so it must itself stop waiting.
#[test]
fn ctrl_c_stops_a_command_that_waits_for_a_server() {
    let (folder, server) = served();
    for step in STEPS {
        server.reply(move |request| if request.number < step { Reply::Usual } else { Reply::Silence });
        let line =
            format!("GRIDFOLD_HTTP_TIMEOUT=9999 exec {JOB} --device cpu --checkpoint saved {}", server.url("a.laz"));
        let mut job = folder.command(&line).stderr(Stdio::null()).spawn().unwrap();
        while server.requests() <= step {
            assert_eq!(job.try_wait().unwrap(), None);
            std::thread::sleep(Duration::from_millis(1));
        }
        folder.run(&format!("kill -INT {}", job.id()));
        assert_eq!(job.wait().unwrap().code(), Some(130));
    }
}
