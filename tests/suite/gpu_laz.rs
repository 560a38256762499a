//! LAZ decoded on the GPU, against the `laz` crate.

use std::path::{Path, PathBuf};

use fastrand::Rng;
use gridfold::{Decoder, Files, Grid, Job, Kernel, Place, ReadOptions, Result, Session};

use crate::support::laszip::{Chunks, compress, copc, number, patch, points_start};
use crate::support::restless::restless;
use crate::support::survey::{PLAIN, Survey};
use crate::support::{Folder, assert_says, bits, has_gpu, on_real_gpu, skipped};

const STANDARD: &str = "x y z intensity return_number number_of_returns classification scan_angle user_data \
    point_source_id synthetic key_point withheld overlap scanner_channel scan_direction_flag edge_of_flight_line \
    gps_time red green blue nir";

fn gpu(decoder: Decoder) -> Session {
    Session::cuda(0).unwrap().decode(decoder)
}

fn everywhere() -> Job {
    Job::shape([1, 1]).bounds([-1e15, -1e15, 1e15, 1e15])
}

/// A band for each column, which any change to any point's value or place in the order would change.
fn digests(columns: &[&str]) -> Job {
    let planes = columns.iter().map(|name| format!("#pragma gridfold plane(of_{name}, u32, add)\n"));
    let adds = columns.iter().map(|name| format!("cell.of_{name}.add(digest(p.{name}, p.index));\n"));
    let source = format!(
        "#pragma gridfold columns({})\n{}
        __device__ u64 stir(u64 bits) {{ bits *= 0x9E3779B97F4A7C15ull; return (bits ^ bits >> 29) * 0xBF58476D1CE4E5B9ull; }}
        __device__ u32 digest(double value, u64 index) {{ return stir(stir(__double_as_longlong(value)) >> 7 ^ stir(index + 1)) >> 32; }}
        __device__ void fold(const Point& p, Cell cell, const Params&) {{ {} }}",
        columns.join(", "),
        planes.collect::<String>(),
        adds.collect::<String>()
    );
    everywhere().kernel(Kernel::new("digests.cu", &source).unwrap())
}

fn every_field(files: &Files) -> Job {
    let has = |name: &&str| files.columns().iter().any(|column| column.name() == *name);
    digests(&STANDARD.split_whitespace().filter(has).collect::<Vec<_>>())
}

/// Runs the job with each decoder, and returns the points that the GPU's left to the CPU.
#[track_caller]
fn agree(session: &mut Session, job: &Job, files: &Files) -> u64 {
    let mut run = |decoder| {
        *session = std::mem::replace(session, Session::cpu()).decode(decoder);
        session.run(job, files).unwrap()
    };
    let (ours, theirs) = (run(Decoder::Gpu), run(Decoder::Cpu));
    let same =
        |name: &&str| ours.array(name).unwrap().mapv(f64::to_bits) == theirs.array(name).unwrap().mapv(f64::to_bits);
    let differing: Vec<_> = ours.names().into_iter().filter(|name| !same(name)).collect();
    assert!(differing.is_empty(), "{differing:?} of {:?}", files.inputs());
    assert_eq!((ours.report().points, theirs.report().decoded.gpu), (theirs.report().points, 0));
    ours.report().decoded.cpu
}

fn open(folder: &Folder, files: &[Vec<u8>]) -> Files {
    Files::open(files.iter().enumerate().map(|(at, bytes)| folder.write(&format!("{at}.laz"), bytes))).unwrap()
}

fn version_for(format: u8) -> u16 {
    if format < 6 { 2 } else { 3 }
}

#[test]
fn every_field_of_every_format_is_the_crates() {
    if !has_gpu() {
        return;
    }
    // Many more would make a chunk too large for a slot.
    let (folder, mut session, points) = (Folder::new(), gpu(Decoder::Gpu), if on_real_gpu() { 80_000 } else { 1200 });
    for format in [0, 1, 2, 3, 6, 7, 8, 9, 10] {
        let las = restless(format, points, format.into());
        let sizes = [1, 1, 2, 31, 32, 33, 65, points / 2, 0];
        let mut files = vec![compress(&las, version_for(format), Chunks::Sizes(&sizes))];
        files.push(compress(&las, if format < 6 { 2 } else { 4 }, Chunks::Of(points as u32 - 1)));
        let files = open(&folder, &files);
        assert_eq!(agree(&mut session, &every_field(&files), &files), 0, "format {format}");
    }
}

#[test]
fn counts_are_halved_in_long_chunks() {
    if !has_gpu() {
        return;
    }
    // Each x leaps by 2³¹ now and then, which is the one symbol whose count is not stored.
    let mut las = Survey { format: 6, ..PLAIN }.of(&vec![[0.0; 3]; 40_000]);
    let (start, mut random, mut x) = (points_start(&las), Rng::with_seed(1), 0i32);
    for record in las[start..].chunks_exact_mut(30) {
        x = x.wrapping_add([i32::MIN, 700, 1, 0, 0, 0, 0][random.usize(..7)]);
        patch(record, 0, [x, 0, 0, 0x11_0000, 0, 0, 0]);
    }
    let folder = Folder::new();
    let files = open(&folder, &[compress(&las, 3, Chunks::Of(50_000))]);
    assert_eq!(agree(&mut gpu(Decoder::Gpu), &digests(&["x"]), &files), 0);
}

#[test]
fn each_layer_decodes_without_the_others() {
    if !has_gpu() {
        return;
    }
    let (folder, mut session) = (Folder::new(), gpu(Decoder::Gpu));
    let files = open(&folder, &[compress(&restless(8, 400, 1), 3, Chunks::Of(300))]);
    for columns in [["overlap", "nir"], ["gps_time", "classification"], ["green", "scan_angle"], ["user_data", "z"]] {
        assert_eq!(agree(&mut session, &digests(&columns), &files), 0);
    }
}

#[test]
fn what_it_cannot_decode_goes_to_the_cpu_in_the_same_job() {
    if !has_gpu() {
        return;
    }
    let (folder, mut session) = (Folder::new(), gpu(Decoder::Gpu));
    let extra = |format| Survey { format, compressed: true, extra_bytes: 2, offset: 7.0, ..PLAIN };
    let [pointwise, layered] = [1, 6].map(|format| extra(format).write(extra(format).scatter(70)));
    let left = [compress(&restless(1, 200, 1), 1, Chunks::Of(90)), restless(6, 300, 2), pointwise];
    let taken = [
        compress(&restless(3, 110, 3), 2, Chunks::None),
        copc(Survey { format: 6, ..PLAIN }.scatter(500), 64.0),
        layered.clone(),
    ];
    let files = open(&folder, &left.into_iter().zip(taken).flat_map(<[_; 2]>::from).collect::<Vec<_>>());
    assert_eq!(agree(&mut session, &digests(&["x", "z", "gps_time"]), &files), 200 + 300 + 70);
    let job = Job::cell(20.0).bounds([0.0, 0.0, 60.0, 60.0]).stat("median, std, last(intensity), count").unwrap();
    assert_eq!(agree(&mut session.segment(37).buffers(1), &job, &files), 200 + 300 + 70);
    let in_use = everywhere().stat("sum(extra_0)").unwrap();
    assert_eq!(agree(&mut gpu(Decoder::Gpu), &in_use, &open(&folder, &[layered])), 70);
}

#[test]
fn a_limit_is_obeyed_and_a_small_job_stays_on_the_cpu() {
    if !has_gpu() {
        return;
    }
    let (folder, job) = (Folder::new(), everywhere().stat("count, sum(z), max_by(index, y)").unwrap());
    let files = open(&folder, &[compress(&restless(6, 1000, 1), 3, Chunks::Of(25))]);
    let free = gpu(Decoder::Gpu).plan(&job, &files).unwrap();
    assert_says(&free, &["chunks at once", "compressed points", "decoded points"]);

    let limit = free.memory().device_bytes / 2;
    let mut limited = gpu(Decoder::Gpu).memory(limit);
    let planned = limited.plan(&job, &files).unwrap().memory().device_bytes;
    assert!(planned <= limit && agree(&mut limited, &job, &files) == 0);
    let mut session = gpu(Decoder::Gpu);
    session.run(&job, &files).unwrap();
    let on_device = session.held().into_iter().filter(|row| row.place == Place::Device);
    assert!(on_device.filter(|row| !row.name.starts_with("kernel")).all(|row| row.bytes == 0));
    let sparse = gpu(Decoder::Gpu).run(&Job::cell(5.0), &files).unwrap();
    assert_eq!(sparse.report().decoded.gpu, 1000);
    assert_says(Session::cpu().decode(Decoder::Gpu).run(&job, &files).unwrap_err(), &["cannot decode on a GPU"]);

    let small = open(&folder, &[compress(&restless(6, 1000, 1), 3, Chunks::Of(1000))]);
    assert_eq!(gpu(Decoder::Auto).run(&job, &small).unwrap().report().decoded.gpu, 0);
    assert_eq!(Session::auto().run(&job, &small).unwrap().report().device, "cpu");
    folder.run("gridfold grid 0.laz --shape 1x1 --decode gpu --report r.json -o -");
    let report: serde_json::Value = serde_json::from_slice(&folder.read("r.json")).unwrap();
    assert_eq!(report["decoded"]["cpu"], 0);
}

#[test]
fn packets_in_flight_hold_no_files_open() {
    if !has_gpu() {
        return;
    }
    let (folder, tile) = (Folder::new(), Survey { format: 6, compressed: true, ..PLAIN }.of(&[[1.0; 3]]));
    (0..300).for_each(|at| _ = folder.write(&format!("tiles/{at}.laz"), &tile));
    let line = "ulimit -n 120 && gridfold grid tiles --cell 9 --stat count --decode gpu --threads 4 -o -";
    assert_eq!(folder.run(line), "x,y,count\n4.5,4.5,300\n");
}

#[test]
fn damage_is_found_or_decodes_as_on_the_cpu() {
    if !has_gpu() {
        return;
    }
    let (folder, mut random, mut outcomes) = (Folder::new(), Rng::with_seed(7), [0; 2]);
    let (mut ours, mut theirs) = (gpu(Decoder::Gpu), gpu(Decoder::Cpu));
    let rounds =
        std::env::var("GRIDFOLD_FUZZ").map_or(if on_real_gpu() { 150 } else { 40 }, |rounds| rounds.parse().unwrap());
    for format in [3, 8] {
        let sound = compress(&restless(format, 120, 5), version_for(format), Chunks::Of(40));
        let (start, job) = (points_start(&sound) + 8, every_field(&open(&folder, std::slice::from_ref(&sound))));
        let end = number::<u64>(&sound, start - 8) as usize;
        for _ in 0..rounds {
            let (mut file, at) = (sound.clone(), random.usize(start..end));
            let length = [1, 1, 1, 4, 300][random.usize(..5)].min(end - at);
            match random.u8(..4) {
                0 => file[at..at + length].fill(0),
                1 => file[at..at + length].fill(0xff),
                _ => random.fill(&mut file[at..at + length]),
            }
            let files = open(&folder, &[file]);
            let (found, expected) = (ours.run(&job, &files), theirs.run(&job, &files));
            outcomes[usize::from(found.is_ok())] += 1;
            let chunk = |outcome: Result<Grid>| {
                outcome.map(|grid| bits(&grid)).map_err(|error| {
                    assert_says(&error, &["0.laz", "chunk ", "--skip-bad"]);
                    // A run of bytes can spoil two chunks, and either may be found first.
                    error.to_string().split("decoded").next().filter(|_| length == 1).map(String::from)
                })
            };
            assert_eq!(chunk(found), chunk(expected), "format {format}, {length} bytes at {at}");
        }
    }
    assert!(outcomes.iter().all(|&count| count > 5), "{outcomes:?}");
}

/// Each symbol of this layer says to change to another sequence of times and read another symbol.
#[test]
fn a_layer_of_times_that_never_gives_one_is_an_error() {
    let (folder, mut file) = (Folder::new(), compress(&restless(6, 3000, 1), 3, Chunks::Of(3000)));
    let end = number::<u64>(&file, points_start(&file)) as usize;
    let times = number::<u32>(&file, points_start(&file) + 8 + 66) as usize;
    let mut model = laz::models::ArithmeticModelBuilder::new(5).build();
    let mut encoder = laz::encoders::ArithmeticEncoder::new(Vec::new());
    (0..20_000_000).for_each(|_| encoder.encode_symbol(&mut model, 2).unwrap());
    encoder.done().unwrap();
    let layer = encoder.into_inner();
    file[end - times..end].fill(0);
    file[end - times..][..layer.len()].copy_from_slice(&layer);
    folder.write("0.laz", file);
    for device in ["cpu"].into_iter().chain(has_gpu().then_some("cuda --decode gpu")) {
        let (_, said) =
            folder.expect(1, &format!("gridfold grid 0.laz --shape 1x1 --stat 'max(gps_time)' --device {device} -o -"));
        assert_says(said, &["0.laz", "chunk 0", "makes no sense"]);
    }
}

#[test]
fn an_erased_layer_of_times_is_an_error() {
    let (folder, mut file) = (Folder::new(), compress(&restless(6, 3000, 1), 3, Chunks::Of(3000)));
    let end = number::<u64>(&file, points_start(&file)) as usize;
    let times = number::<u32>(&file, points_start(&file) + 8 + 66) as usize;
    file[end - times..end].fill(0xff);
    patch(&mut file, end - times + 3, 0xfeu8);
    let (files, job) = (open(&folder, &[file]), everywhere().stat("max(gps_time)").unwrap());
    for mut session in std::iter::once(Session::cpu()).chain(has_gpu().then(|| gpu(Decoder::Gpu))) {
        assert_says(session.run(&job, &files).unwrap_err(), &["0.laz", "chunk 0", "makes no sense"]);
    }
}

#[test]
fn a_file_with_a_damaged_chunk_is_skipped_whole() {
    if !has_gpu() {
        return;
    }
    let (folder, sound) = (Folder::new(), compress(&restless(1, 120, 5), 2, Chunks::Of(40)));
    let mut damaged = sound.clone();
    damaged[points_start(&sound) + 100..][..200].fill(0);
    let paths =
        [("a.laz", &sound), ("b.laz", &damaged), ("c.laz", &sound)].map(|(name, file)| folder.write(name, file));
    let files = Files::open_with(paths, &ReadOptions::new().skip_bad(true)).unwrap();
    let grid = gpu(Decoder::Gpu).run(&everywhere().stat("count").unwrap(), &files).unwrap();
    assert_eq!((grid.report().points.used, grid.report().decoded.gpu), (240, 240));
    assert_says(&grid.report().skipped.bad_files[0].path, &["b.laz"]);
}

#[test]
fn real_files_decode_as_the_crate_does() {
    let Some(root) = std::env::var_os("GRIDFOLD_TEST_LAZ").filter(|_| has_gpu()) else {
        return skipped("to check real files too, set GRIDFOLD_TEST_LAZ to a folder that has some");
    };
    let pattern = Path::new(&root).join("**/*.laz");
    let paths: Vec<PathBuf> = glob::glob(pattern.to_str().unwrap()).unwrap().map(|path| path.unwrap()).collect();
    let (mut session, mut on_gpu) = (gpu(Decoder::Gpu), 0);
    for path in paths {
        let files = Files::open([&path]).unwrap();
        let (left, all) = (agree(&mut session, &every_field(&files), &files), files.inputs()[0].points.unwrap());
        println!("{}: {} of {all} points on the GPU", path.display(), all - left);
        on_gpu += all - left;
    }
    assert!(on_gpu > 0);
}
