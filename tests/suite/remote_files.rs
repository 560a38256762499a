//! Files behind URLs give what local files give, and only the bytes that a job needs are fetched.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use gridfold::{Decoder, ErrorKind, Files, Job, ReadOptions, Session};
use parquet::basic::Compression;
use parquet::data_type::DoubleType;

use crate::support::laszip::{Chunks, compress, copc, number, points_start};
use crate::support::samples::{RAW, cloud, column, every_format, parquet};
use crate::support::server::{Reply, Server};
use crate::support::survey::{PLAIN, Survey};
use crate::support::{Folder, assert_says, bits, cancelled_when, devices, sessions};

/// The most that opening a small LAS or Parquet file fetches: its head and its tail.
const HEADERS: usize = 24 << 10;

fn served() -> (Folder, Server) {
    let folder = Folder::new();
    let server = Server::new(&folder.path(""));
    (folder, server)
}

/// Runs a job on a file and on its URL, and returns the bytes that were fetched for the same answer.
#[track_caller]
fn fetched_for(session: &mut Session, job: &Job, (folder, server): &(Folder, Server), name: &str) -> usize {
    let expected = bits(&session.run(job, &Files::open([folder.path(name)]).unwrap()).unwrap());
    server.take_log();
    assert!(bits(&session.run(job, &Files::open([server.url(name)]).unwrap()).unwrap()) == expected, "{name}");
    server.take_bytes()
}

#[test]
fn every_format_gives_the_answer_of_its_local_file_and_is_fetched_once() {
    let (folder, server) = served();
    let job = Job::cell(10.0).stat("count, max(z), last(z)").unwrap();
    for (name, bytes) in every_format(&cloud(9000)) {
        let length = bytes.len();
        let options = if name == "raw" { ReadOptions::new().raw(RAW.parse().unwrap()) } else { ReadOptions::new() };
        let run = |input: &str| Session::cpu().run(&job, &Files::open_with([input], &options).unwrap()).unwrap();
        let expected = run(folder.write(name, bytes).to_str().unwrap());
        for reply in [Reply::Usual, Reply::HalfTheRange, Reply::Whole, Reply::WholeInChunks] {
            let is_whole = matches!(reply, Reply::Whole | Reply::WholeInChunks);
            server.reply(move |_| reply.clone());
            let grid = run(&server.url(name));
            assert!(bits(&grid) == bits(&expected), "{name}");
            let log = server.take_log();
            // A format that is read by ranges may take two passes.
            let passes = if is_whole { 1 } else { grid.report().passes as usize };
            assert!(log.iter().map(|request| request.sent).sum::<usize>() <= passes * length, "{name}");
            assert!(!is_whole || log.len() == 1, "{name}");
            if name.ends_with(".laz") {
                assert_eq!(grid.report().notes.join("").contains("its server ignores ranges"), is_whole, "{name}");
            }
        }
    }
}

#[test]
fn only_the_layers_that_a_job_reads_are_fetched_on_every_device() {
    const CHUNKS: usize = 5;
    const EACH: usize = 4000;
    let site = served();
    let survey = Survey { format: 8, ..PLAIN };
    let mut random = fastrand::Rng::with_seed(3);
    let point = |_| survey.point([0; 3].map(|_| f64::from(random.u16(..10_000)) / 100.0), random.u32(..));
    let file = compress(&survey.write((0..CHUNKS * EACH).map(point)), 3, Chunks::Of(EACH as u32));
    let mut layers = [0; 11];
    let mut start = points_start(&file) + 8;
    for _ in 0..CHUNKS {
        let sizes = number::<[u32; 11]>(&file, start + 38 + 4).map(|size| size as usize);
        layers.iter_mut().zip(sizes).for_each(|(total, size)| *total += size);
        start += 38 + 4 * 12 + sizes.iter().sum::<usize>();
    }
    site.0.write("a.laz", file);
    for (statistics, wanted) in [("max(z)", &[0, 1][..]), ("max(nir), max(gps_time)", &[0, 8, 10])] {
        let needed: usize = wanted.iter().map(|&layer| layers[layer]).sum();
        let job = Job::cell(10.0).stat(statistics).unwrap();
        for (device, session) in devices().into_iter().zip(sessions()) {
            let is_gpu = device == "cuda";
            let mut session = session.decode(if is_gpu { Decoder::Gpu } else { Decoder::Cpu });
            let fetched = fetched_for(&mut session, &job, &site, "a.laz");
            assert!((needed..needed * 115 / 100 + HEADERS).contains(&fetched), "{statistics}: {fetched} for {needed}");
            assert_eq!(session.last_report().unwrap().decoded.gpu > 0, is_gpu);
        }
    }
}

#[test]
fn a_window_of_copc_fetches_its_nodes_and_makes_no_request_for_the_others() {
    let site = served();
    let survey = Survey { format: 6, ..PLAIN };
    let mut random = fastrand::Rng::with_seed(4);
    let point = |_| survey.point([0; 3].map(|_| f64::from(random.u16(..12_800)) / 100.0), random.u32(..));
    let file = copc((0..24_000).map(point).collect(), 64.0);
    let quarter = file.len() / 4;
    site.0.write("a.copc.laz", file);
    let job = Job::cell(4.0).bounds([70.0, 2.0, 90.0, 62.0]).stat("count, max(index), max(gps_time)").unwrap();
    assert!(fetched_for(&mut Session::cpu(), &job, &site, "a.copc.laz") <= quarter + HEADERS);

    // Thinning reads twice, and writing reads every layer.
    let (folder, server) = &site;
    let thin = "gridfold thin -q --device cpu --cell 4 --bounds 70,2,90,62";
    folder.run(&format!("{thin} a.copc.laz -o local.laz"));
    folder.run(&format!("{thin} {} -o remote.laz", server.url("a.copc.laz")));
    assert!(folder.read("remote.laz") == folder.read("local.laz"));
    let log = server.take_log();
    assert!(log.iter().map(|request| request.sent).sum::<usize>() <= 2 * quarter + HEADERS);
    assert!(log.len() <= 7, "{} requests", log.len());
}

#[test]
fn only_the_columns_and_row_groups_that_a_job_reads_are_fetched() {
    const ROWS: usize = 8000;
    let site = served();
    let fields = "required double x; required double y; required double other; required double z;";
    let file = parquet(fields, Compression::UNCOMPRESSED, 4, |number, group| {
        let mut random = fastrand::Rng::with_seed(number as u64);
        for shift in [100.0 * number as f64, 0.0, 0.0, 0.0] {
            column::<DoubleType>(group, (0..ROWS).map(|_| shift + 100.0 * random.f64()), &[], &[]);
        }
    });
    let one_column = file.len() / 16;
    site.0.write("a.parquet", file);
    let job = Job::cell(10.0).bounds([110.0, 0.0, 190.0, 100.0]).stat("max(z), max(index)").unwrap();
    assert!(fetched_for(&mut Session::cpu(), &job, &site, "a.parquet") <= 3 * one_column + HEADERS);
}

/// No reply for points is sent until many are being waited for, so a job that asks for one at a time fails.
#[test]
fn one_thread_has_many_requests_in_flight_and_reuses_their_connections() {
    const TILES: usize = 12;
    let (folder, server) = served();
    folder.write("a.las", PLAIN.write(PLAIN.scatter(2000)));
    let files = Files::open((0..TILES).map(|tile| server.url(&format!("a.las?{tile}")))).unwrap();
    let waiting = Arc::new((Mutex::new(0), Condvar::new()));
    server.reply(move |_| {
        let mut count = waiting.0.lock().unwrap();
        *count += 1;
        waiting.1.notify_all();
        let waited = waiting.1.wait_timeout_while(count, Duration::from_secs(10), |count| *count < TILES).unwrap().1;
        if waited.timed_out() { Reply::Status(400, String::new()) } else { Reply::Usual }
    });
    for _ in 0..3 {
        let grid = Session::cpu().threads(1).run(&Job::cell(10.0), &files).unwrap();
        assert_eq!(grid.report().points.used, 2000 * TILES as u64);
    }
    assert!(server.connections() < 2 * TILES);
    assert_eq!(files.inputs()[1].path.to_str().unwrap(), server.url("a.las#2"));
}

#[test]
fn downloads_are_in_the_plan_and_a_small_limit_gives_the_same_answer() {
    let site = served();
    site.0.write("a.las", PLAIN.write(PLAIN.scatter(120_000)));
    let job = Job::cell(0.25).stat("count, max(z)").unwrap();
    for limit in [2 << 20, 64 << 20] {
        let mut session = Session::cpu().memory(limit);
        let plan = session.plan(&job, &Files::open([site.1.url("a.las")]).unwrap()).unwrap();
        let row = plan.buffers.iter().find(|row| row.name.starts_with("downloads")).unwrap();
        assert_eq!(row.bytes, limit / 8);
        fetched_for(&mut session, &job, &site, "a.las");
        assert!(session.last_report().unwrap().memory.host_bytes <= limit);
    }
}

#[test]
fn a_resumed_job_does_not_fetch_what_it_has_folded_and_refuses_a_file_that_was_replaced() {
    let (folder, server) = served();
    let tile =
        |seed| PLAIN.write((0..5000).map(|at| PLAIN.point([f64::from(at % 100), 0.0, f64::from(at + seed)], at)));
    let names = ["a.las", "b.las", "c.las"];
    let paths = names.map(|name| folder.write(name, tile(1)));
    let open = |secret: &str| Files::open(names.map(|name| server.url(&format!("{name}?{secret}")))).unwrap();
    let job = Job::cell(10.0).stat("count, sum(z)").unwrap();
    let saving = job.clone().checkpoint(folder.path("saved"));
    let stopping = cancelled_when(saving.clone(), |now| now.points > 5000);
    assert_eq!(Session::cpu().threads(1).run(&stopping, &open("first")).unwrap_err().kind(), ErrorKind::Cancelled);

    folder.write("a.las", tile(2));
    assert_says(Session::cpu().run(&saving, &open("second")).unwrap_err(), &["a.las has changed"]);
    folder.write("a.las", tile(1));
    // A signed URL is a new one each time.
    let files = open("second");
    server.take_log();
    let resumed = Session::cpu().run(&saving, &files).unwrap();
    assert!(server.take_log().iter().all(|request| request.path == "c.las"));
    assert!(bits(&resumed) == bits(&Session::cpu().run(&job, &Files::open(paths).unwrap()).unwrap()));
}

#[test]
fn a_url_names_a_file_wherever_a_path_does() {
    let (folder, server) = served();
    let survey = Survey { format: 6, compressed: true, ..PLAIN };
    folder.write("my tile.laz", survey.write(survey.scatter(3000)));
    folder.write("edges.txt", "10\n20\n");
    folder.write("plot.json", r#"{"type": "Polygon", "coordinates": [[[0, 0], [90, 0], [0, 90], [0, 0]]]}"#);
    folder.write("system.prj", "EPSG:2154");
    folder.write("count.cu", "#pragma gridfold plane(n, u32, add)\n__device__ void fold(const Point&, Cell cell, const Params&) { cell.n.add(1); }");
    folder.write("list.txt", "\u{feff}# tiles\r\n\"my tile.laz\"\r\n");
    folder.run("gridfold grid -q --device cpu 'my tile.laz' --cell 10 -o a.gridfold");
    let device = *devices().last().unwrap();
    for line in [
        "grid '@HERE/list.txt' --device cpu --cell 10 --clip HERE/plot.json --crs HERE/system.prj --table t=HERE/edges.txt --stat 'max(bin(z, t))' -o out.tif",
        &format!("grid 'HERE/my tile.laz' --device {device} --cell 10 --kernel HERE/count.cu -o out.tif"),
        "merge HERE/a.gridfold -o out.tif",
        "points 'HERE/my tile.laz' --device cpu --where 'z > 5' -o '{name}.las' && mv 'my tile.las' out.tif",
    ] {
        folder.run(&format!("gridfold {}", line.replace("HERE/", "")));
        let expected = folder.read("out.tif");
        folder.run(&format!(
            "rm out.tif && gridfold {}",
            line.replace("HERE/my tile", "HERE/my%20tile").replace("HERE/", &server.url(""))
        ));
        assert!(folder.read("out.tif") == expected, "{line}");
    }
    let before = folder.names();
    for output in [format!("-o {}", server.url("out.laz")), format!("-o '{}'", server.url("out/{name}.laz"))] {
        assert_says(folder.expect(2, &format!("gridfold points 'my tile.laz' {output}")).1, &["URLs can only be read"]);
    }
    assert_eq!(folder.names(), before);
    assert_says(folder.expect(1, "gridfold info gs://bucket/a.laz").1, &["`gs://` cannot be read"]);
}
