//! Every kind of job, crossed with every ability of the engine.
//!
//! Each check sees from the report that the ability was really used, and compares the answer with one made without it.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use gridfold::{
    Accumulator, Bench, Cancel, Decoder, ErrorKind, Files, Ground, Job, Keep, Map, Outputs, Polygons, Progress,
    ReadOptions, Reducer, Report, Result, Segmentation, Session, Timeline,
};

use crate::support::laszip::{Chunks, compress, points_start};
use crate::support::polygons::polygons;
use crate::support::server::{Server, stac_item, stac_list};
use crate::support::survey::{PLAIN, Survey};
use crate::support::{Folder, assert_says, bits, devices, has_gpu};

const TILE_POINTS: u64 = 1500;
const ALL_POINTS: u64 = 2 * TILE_POINTS;
const BOTH_TILES: [f64; 4] = [0.0, 0.0, 600.0, 100.0];
const EASTERN_TILE: [f64; 4] = [500.0, 0.0, 600.0, 100.0];

/// Two tiles of LAZ that lie far apart, a copy of one that fails midway, and the ground under the western one.
struct Site {
    folder: Folder,
    tiles: [PathBuf; 2],
    damaged: PathBuf,
    ground: Ground,
}

impl Site {
    fn new() -> Self {
        let folder = Folder::new();
        let survey = Survey { format: 6, ..PLAIN };
        let tile = |west: f64| {
            let points = survey.scatter(TILE_POINTS as u32).into_iter();
            compress(&survey.write(points.map(|point| las::Point { x: point.x + west, ..point })), 3, Chunks::Of(200))
        };
        let tiles = [folder.write("west.laz", tile(0.0)), folder.write("east.laz", tile(500.0))];

        // The first chunk's record is 30 bytes and its count 4. The sizes of its layers follow.
        let mut bytes = tile(0.0);
        let layer_sizes = points_start(&bytes) + 8 + 30 + 4;
        bytes[layer_sizes..][..4].fill(0x7f);
        let damaged = folder.write("damaged.laz", bytes);

        let lowest = Job::cell(20.0).stat("min(z)").unwrap();
        let terrain = Session::cpu().run(&lowest, &Files::open([&tiles[0]]).unwrap()).unwrap();
        terrain.save(folder.path("ground.tif")).unwrap();
        let ground = Ground::open(folder.path("ground.tif")).unwrap();
        Self { folder, tiles, damaged, ground }
    }

    fn files(&self) -> Files {
        Files::open(&self.tiles).unwrap()
    }

    fn setup(&self) -> Setup<'_> {
        Setup {
            folder: &self.folder,
            bounds: BOTH_TILES,
            clip: None,
            ground: None,
            watch: Arc::new(drop),
            cancel: Cancel::new(),
            timeline: Timeline::new(),
        }
    }
}

/// What a job is given besides its points.
struct Setup<'a> {
    folder: &'a Folder,
    bounds: [f64; 4],
    clip: Option<Polygons>,
    ground: Option<&'a Ground>,
    watch: Arc<dyn Fn(Progress) + Send + Sync>,
    cancel: Cancel,
    timeline: Timeline,
}

/// Gives a setup to a job, a map or a segmentation, whose methods have the same names.
macro_rules! set_up {
    ($job:expr, $setup:expr) => {{
        let watch = $setup.watch.clone();
        let job = $job.progress(move |now| watch(now)).cancel(&$setup.cancel).timeline(&$setup.timeline);
        $setup.ground.into_iter().fold(job, |job, ground| job.ground(ground))
    }};
}

impl Setup<'_> {
    /// The column that a job's answer depends on.
    fn column(&self) -> &'static str {
        if self.ground.is_some() { "height" } else { "z" }
    }

    fn limited(&self, job: Job) -> Job {
        self.clip.iter().fold(job.bounds(self.bounds), Job::clip)
    }

    fn cells(&self) -> Job {
        set_up!(self.limited(Job::cell(10.0)), self)
    }

    fn statistics(&self) -> Result<Job> {
        self.cells().stat(&format!("count, min({0}), max({0}), max(index)", self.column()))
    }
}

struct Outcome {
    report: Report,
    /// The result, as bits.
    answer: Vec<u64>,
}

impl Outcome {
    fn new(session: &Session, answer: Vec<u64>) -> Result<Self> {
        Ok(Self { report: session.last_report().unwrap().clone(), answer })
    }
}

fn canonical_bits(value: f64) -> u64 {
    if value.is_nan() { f64::NAN } else { value }.to_bits()
}

fn grid(mut session: Session, setup: &Setup<'_>, files: &Files) -> Result<Outcome> {
    let grid = session.run(&setup.statistics()?, files)?;
    Outcome::new(&session, bits(&grid))
}

/// No header has the range of the second axis, so a pass of its own finds it.
fn grid_after_bounds_pass(mut session: Session, setup: &Setup<'_>, files: &Files) -> Result<Outcome> {
    let axis = if setup.ground.is_some() { "height" } else { "user_data" };
    let grid = session.run(&set_up!(Job::shape([6, 4]).axes(["x", axis]).stat("count")?, setup), files)?;
    assert!(grid.report().passes >= 2);
    Outcome::new(&session, bits(&grid))
}

/// The answer includes the points that the second read wrote.
fn thin(mut session: Session, setup: &Setup<'_>, files: &Files) -> Result<Outcome> {
    let keep: Keep = format!("max({})", setup.column()).parse()?;
    let thinned = session.thin(&setup.cells(), &keep, files)?;
    Outputs::new([setup.folder.path("kept.csv")])?.write_points(&thinned, files)?;
    let written = setup.folder.read("kept.csv").into_iter().map(u64::from);
    Outcome::new(&session, thinned.indexes().iter().copied().chain(written).collect())
}

fn points(mut session: Session, setup: &Setup<'_>, files: &Files) -> Result<Outcome> {
    let job = set_up!(setup.limited(Job::points()).filter("index % 3 > 0")?.set("z", setup.column())?, setup);
    session.write_points(&job, files, &Outputs::new([setup.folder.path("points.laz")])?)?;
    Outcome::new(&session, setup.folder.read("points.laz").into_iter().map(u64::from).collect())
}

fn accumulator(session: Session, setup: &Setup<'_>, files: &Files) -> Result<Outcome> {
    let mut accumulator = Accumulator::new(session, &setup.statistics()?)?;
    accumulator.push(files)?;
    let grid = accumulator.snapshot()?;
    Ok(Outcome { report: grid.report().clone(), answer: bits(&grid) })
}

/// A sum of bits, which any change to a value or its index would change.
#[derive(Debug, Default)]
struct Digest<const ABOVE_GROUND: bool>(u64);

impl<const ABOVE_GROUND: bool> Reducer for Digest<ABOVE_GROUND> {
    type Point = (f64,);
    const COLUMNS: &[&str] = if ABOVE_GROUND { &["height"] } else { &["z"] };

    fn fold(&mut self, (value,): (f64,), index: u64) {
        self.0 = self.0.wrapping_add(canonical_bits(value).wrapping_mul(2 * index + 1));
    }

    fn merge(&mut self, other: Self) {
        self.0 = self.0.wrapping_add(other.0);
    }
}

fn reducer(mut session: Session, setup: &Setup<'_>, files: &Files) -> Result<Outcome> {
    let answer = match setup.ground {
        Some(_) => session.reduce::<Digest<true>>(&setup.cells(), files)?.cells.iter().map(|cell| cell.0).collect(),
        None => session.reduce::<Digest<false>>(&setup.cells(), files)?.cells.iter().map(|cell| cell.0).collect(),
    };
    Outcome::new(&session, answer)
}

/// The results have room for every point that the headers promise.
fn room_for(files: &Files) -> usize {
    files.inputs().len() * TILE_POINTS as usize
}

fn map(mut session: Session, setup: &Setup<'_>, files: &Files) -> Result<Outcome> {
    let mut results = vec![0.0; room_for(files)];
    session.map(&set_up!(Map::expression(setup.column())?, setup), files, &mut results)?;
    results.truncate(session.last_report().unwrap().points.read as usize);
    Outcome::new(&session, results.into_iter().map(canonical_bits).collect())
}

fn segments(mut session: Session, setup: &Setup<'_>, files: &Files) -> Result<Outcome> {
    let source = "__global__ void collect(const double* from, size_t count, size_t first, double* to) {
        const size_t at = blockIdx.x * blockDim.x + threadIdx.x;
        if (at < count) to[first + at] = from[at];
    }";
    let collect = session.compile(source, "collect")?;
    let mut all = session.buffer(room_for(files), 0.0f64)?;
    let how = set_up!(Segmentation::of([setup.column()]).points(700), setup);
    let points = session.segments(files, &how, |segment| {
        let values = segment.column::<f64>(setup.column())?;
        // SAFETY: these are the kernel's parameters, and `all` has room for every point.
        unsafe { segment.launch(&collect, (values, segment.len(), segment.first_index(), &mut all)) }
    })?;
    Outcome::new(&session, all.download()?.into_iter().take(points as usize).map(canonical_bits).collect())
}

/// A benchmark compares its own grids, so its answer is only the number of points that it used.
fn bench(mut session: Session, setup: &Setup<'_>, files: &Files) -> Result<Outcome> {
    session.bench(&Bench::new().repeats(1), &setup.statistics()?, files)?;
    Outcome::new(&session, vec![session.last_report().unwrap().points.used])
}

struct Kind {
    name: &'static str,
    run: fn(Session, &Setup<'_>, &Files) -> Result<Outcome>,
    /// Reducers are Rust code, and segments are lent on a GPU.
    devices: &'static [&'static str],
    /// Without bounds there is nothing to prune by.
    has_bounds: bool,
}

const EITHER: &[&str] = &["cpu", "cuda"];

const KINDS: [Kind; 9] = [
    Kind { name: "grid", run: grid, devices: EITHER, has_bounds: true },
    Kind { name: "bounds pass", run: grid_after_bounds_pass, devices: EITHER, has_bounds: false },
    Kind { name: "thin", run: thin, devices: EITHER, has_bounds: true },
    Kind { name: "points", run: points, devices: EITHER, has_bounds: true },
    Kind { name: "accumulator", run: accumulator, devices: EITHER, has_bounds: true },
    Kind { name: "reducer", run: reducer, devices: &["cpu"], has_bounds: true },
    Kind { name: "map", run: map, devices: EITHER, has_bounds: false },
    Kind { name: "segments", run: segments, devices: &["cuda"], has_bounds: false },
    Kind { name: "bench", run: bench, devices: EITHER, has_bounds: true },
];

/// One kind of job on one device.
struct Case<'a> {
    site: &'a Site,
    kind: &'a Kind,
    device: &'static str,
}

impl Case<'_> {
    /// On a GPU, it is the GPU that decodes.
    fn try_run(&self, setup: &Setup<'_>, files: &Files) -> Result<Outcome> {
        let decoder = if self.device == "cuda" { Decoder::Gpu } else { Decoder::Cpu };
        (self.kind.run)(self.device.parse::<Session>()?.threads(2).decode(decoder), setup, files)
    }

    fn run(&self, setup: &Setup<'_>, files: &Files) -> Outcome {
        self.try_run(setup, files).unwrap()
    }

    /// The answer of the CPU. Segments have none there, but are the same values as a map of their column.
    fn answer_of_cpu(&self, setup: &Setup<'_>, files: &Files) -> Vec<u64> {
        let run = if self.kind.devices.contains(&"cpu") { self.kind.run } else { map };
        run(Session::cpu(), setup, files).unwrap().answer
    }

    fn assert_decoded_where_it_ran(&self, report: &Report, points: u64) {
        let expected = if self.device == "cuda" { (0, points) } else { (points, 0) };
        assert_eq!((report.decoded.cpu, report.decoded.gpu), expected);
        assert!(report.device.starts_with(self.device));
    }
}

/// Runs a check of one ability on every kind of job, on each of its devices.
fn for_every_case(check: impl Fn(&Case<'_>)) {
    let site = Site::new();
    for kind in &KINDS {
        for device in devices().into_iter().filter(|device| kind.devices.contains(device)) {
            // The harness shows this if the check fails.
            println!("{} on {device}", kind.name);
            check(&Case { site: &site, kind, device });
        }
    }
}

#[test]
fn every_kind_of_job_decodes_laz_where_it_runs() {
    for_every_case(|case| {
        let setup = case.site.setup();
        let outcome = case.run(&setup, &case.site.files());
        case.assert_decoded_where_it_ran(&outcome.report, ALL_POINTS);
        assert!(outcome.answer == case.answer_of_cpu(&setup, &case.site.files()));
    });
}

#[test]
fn every_kind_of_job_with_bounds_prunes() {
    for_every_case(|case| {
        if !case.kind.has_bounds {
            return;
        }
        // The tile that is left out comes first, so the indexes of the other must count its points.
        let setup = Setup { bounds: EASTERN_TILE, ..case.site.setup() };
        let outcome = case.run(&setup, &case.site.files());
        let skipped = &outcome.report.skipped;
        assert_eq!((skipped.outside_files, skipped.outside_points), (1, TILE_POINTS));
        case.assert_decoded_where_it_ran(&outcome.report, TILE_POINTS);
        let unpruned = Files::open_with(&case.site.tiles, &ReadOptions::new().read_all(true)).unwrap();
        assert!(outcome.answer == case.answer_of_cpu(&setup, &unpruned));
    });
}

#[test]
fn every_kind_of_job_with_bounds_clips_and_prunes_by_its_polygons() {
    for_every_case(|case| {
        if !case.kind.has_bounds {
            return;
        }
        let triangle = polygons(&[vec![vec![[50_000, 0], [60_000, 0], [50_000, 10_000]]]]);
        let setup = Setup { clip: Some(triangle), ..case.site.setup() };
        let outcome = case.run(&setup, &case.site.files());
        assert_eq!(outcome.report.skipped.outside_files, 1);
        assert!((TILE_POINTS / 4..TILE_POINTS * 3 / 5).contains(&outcome.report.points.used));
        case.assert_decoded_where_it_ran(&outcome.report, TILE_POINTS);
        let unpruned = Files::open_with(&case.site.tiles, &ReadOptions::new().read_all(true)).unwrap();
        assert!(outcome.answer == case.answer_of_cpu(&setup, &unpruned));
    });
}

#[test]
fn every_kind_of_job_reads_a_remote_list_and_asks_only_for_the_tiles_that_it_reaches() {
    for_every_case(|case| {
        let server = Server::new(&case.site.folder.path(""));
        let tiles = [("west.laz", 0.0), ("east.laz", 500.0)];
        let items = tiles.map(|(name, west)| stac_item(name, TILE_POINTS, [west, 0.0, west + 100.0, 100.0]));
        case.site.folder.write("all.vpc", stac_list(items));
        let setup = Setup { bounds: EASTERN_TILE, ..case.site.setup() };
        let outcome = case.run(&setup, &Files::open([server.url("all.vpc")]).unwrap());
        let has_read_west = server.take_log().iter().any(|request| request.path == "west.laz");
        assert_eq!(has_read_west, !case.kind.has_bounds);
        case.assert_decoded_where_it_ran(&outcome.report, if has_read_west { ALL_POINTS } else { TILE_POINTS });
        assert!(outcome.answer == case.answer_of_cpu(&setup, &case.site.files()));
    });
}

#[test]
fn every_kind_of_job_skips_a_file_that_fails_midway() {
    for_every_case(|case| {
        let setup = case.site.setup();
        let paths = [&case.site.tiles[0], &case.site.damaged, &case.site.tiles[1]];
        assert_says(case.try_run(&setup, &Files::open(paths).unwrap()).err().unwrap(), &["damaged.laz"]);

        let outcome = case.run(&setup, &Files::open_with(paths, &ReadOptions::new().skip_bad(true)).unwrap());
        assert_eq!(outcome.report.skipped.bad_files.len(), 1);
        case.assert_decoded_where_it_ran(&outcome.report, ALL_POINTS);
        assert!(outcome.answer == case.answer_of_cpu(&setup, &case.site.files()));
    });
}

#[test]
fn every_kind_of_job_has_the_cpus_heights_above_ground() {
    for_every_case(|case| {
        let setup = Setup { ground: Some(&case.site.ground), ..case.site.setup() };
        let outcome = case.run(&setup, &case.site.files());
        assert_eq!(outcome.report.off_ground, Some(TILE_POINTS));
        case.assert_decoded_where_it_ran(&outcome.report, ALL_POINTS);
        assert!(outcome.answer == case.answer_of_cpu(&setup, &case.site.files()));
    });
}

#[test]
fn every_kind_of_job_fetches_a_remote_ground() {
    for_every_case(|case| {
        let server = Server::new(&case.site.folder.path(""));
        let ground = Ground::open(server.url("ground.tif")).unwrap();
        let outcome = case.run(&Setup { ground: Some(&ground), ..case.site.setup() }, &case.site.files());
        assert_eq!(outcome.report.off_ground, Some(TILE_POINTS));
        case.assert_decoded_where_it_ran(&outcome.report, ALL_POINTS);
        let local = Setup { ground: Some(&case.site.ground), ..case.site.setup() };
        assert!(outcome.answer == case.answer_of_cpu(&local, &case.site.files()));
    });
}

#[test]
fn every_kind_of_job_reports_progress_to_the_end_of_each_pass() {
    for_every_case(|case| {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let sink = seen.clone();
        let setup = Setup { watch: Arc::new(move |now| sink.lock().unwrap().push(now)), ..case.site.setup() };
        let passes = case.run(&setup, &case.site.files()).report.passes;
        let seen = seen.lock().unwrap();
        // The report of a thinning is made before its second read.
        for pass in 1..=passes + u32::from(case.kind.name == "thin") {
            let furthest = seen.iter().filter(|now| now.pass == pass).max_by_key(|now| now.points).unwrap();
            assert_eq!((furthest.points, furthest.total), (ALL_POINTS, Some(ALL_POINTS)), "pass {pass}");
        }
    });
}

#[test]
fn every_kind_of_job_stops_when_it_is_cancelled_midway() {
    for_every_case(|case| {
        let cancel = Cancel::new();
        let trigger = cancel.clone();
        let setup = Setup { cancel, watch: Arc::new(move |_| trigger.cancel()), ..case.site.setup() };
        assert_eq!(case.try_run(&setup, &case.site.files()).err().unwrap().kind(), ErrorKind::Cancelled);
    });
}

fn json(timeline: &Timeline) -> String {
    let mut json = Vec::new();
    timeline.write_json(&mut json).unwrap();
    String::from_utf8(json).unwrap()
}

#[test]
fn every_kind_of_job_records_a_timeline() {
    for_every_case(|case| {
        let setup = case.site.setup();
        case.run(&setup, &case.site.files());
        let stages: &[&str] = if case.device == "cuda" { &["fill", "GPU copy", "GPU kernel"] } else { &["read and "] };
        assert_says(json(&setup.timeline), stages);
        let picks_on_host = case.kind.name == "thin" || (case.kind.name, case.device) == ("points", "cpu");
        assert_eq!(json(&setup.timeline).contains("read and pick"), picks_on_host);
    });
}

/// A plan makes no other pass, so all the launches on its timeline are of the bounds pass.
#[test]
fn the_bounds_pass_itself_decodes_on_the_gpu() {
    if !has_gpu() {
        return;
    }
    let site = Site::new();
    let launches = |decoder| {
        let timeline = Timeline::new();
        let job = Job::shape([6, 4]).axes(["x", "user_data"]).timeline(&timeline);
        Session::cuda(0).unwrap().decode(decoder).plan(&job, &site.files()).unwrap();
        json(&timeline).matches(r#""name":"kernel""#).count()
    };
    // Threads that decode also find the range. On the GPU, one launch decodes these few points and one finds it.
    assert_eq!([Decoder::Cpu, Decoder::Gpu].map(launches), [0, 2]);
}

#[test]
fn a_ground_model_that_the_gpu_has_no_room_for_is_looked_up_on_the_cpu_and_the_report_says_so() {
    if !has_gpu() {
        return;
    }
    let site = Site::new();
    let fine = Job::cell(0.2).radius(1.0).stat("min(z)").unwrap();
    let western = Files::open([&site.tiles[0]]).unwrap();
    Session::cpu().run(&fine, &western).unwrap().save(site.folder.path("fine.tif")).unwrap();
    let ground = Ground::open(site.folder.path("fine.tif")).unwrap();
    let setup = Setup { ground: Some(&ground), ..site.setup() };

    let outcome = grid(Session::cuda(0).unwrap().narrow(false).memory(500 << 10), &setup, &site.files()).unwrap();
    assert_says(outcome.report.notes.join("\n"), &["looked up on the CPU"]);
    assert!(outcome.report.memory.device_bytes <= 500 << 10);
    assert!(outcome.answer == grid(Session::cpu(), &setup, &site.files()).unwrap().answer);
}
