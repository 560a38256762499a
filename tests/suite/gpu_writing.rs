//! LAS and LAZ written by the GPU: against the `laz` crate, and against the same command on the CPU.

use std::path::Path;

use fastrand::Rng;
use gridfold::{Decoder, Files, Job, Outputs, Place, Session};
use serde_json::{Value, json};

use crate::support::laszip::{Chunks, compress, copc, number, patch, points_start};
use crate::support::restless::restless;
use crate::support::survey::{PLAIN, Survey};
use crate::support::{Folder, assert_says, has_gpu, on_real_gpu, skipped};

const CHUNK: usize = 50_000;
const MODERN: Survey =
    Survey { format: 6, compressed: false, scale: 0.01, offset: 0.0, extra_bytes: 0, records: Vec::new() };

/// The chunks of a LAZ file, end to end.
fn chunks(laz: &[u8]) -> &[u8] {
    &laz[points_start(laz) + 8..number::<u64>(laz, points_start(laz)) as usize]
}

fn records(las: &mut [u8]) -> impl Iterator<Item = &mut [u8]> {
    let (start, stride) = (points_start(las), number::<u16>(las, 105));
    las[start..].chunks_exact_mut(stride.into())
}

/// Runs a command on each device, and returns the GPU's report. `OUT` in the command stands for a folder of outputs.
#[track_caller]
fn agree(folder: &Folder, command: &str, on_gpu: &str) -> Value {
    let [(theirs, their_files), (ours, our_files)] = ["cpu".into(), format!("cuda {on_gpu}")].map(|device| {
        let line = format!("rm -rf out; mkdir out; gridfold {command} --device {device} --report r.json");
        folder.run(&line.replace("OUT", "out"));
        let files = glob::glob(folder.path("out/*").to_str().unwrap()).unwrap().map(Result::unwrap);
        let files = Vec::from_iter(files.map(|path| (std::fs::read(&path).unwrap(), path)));
        (serde_json::from_slice::<Value>(&folder.read("r.json")).unwrap(), files)
    });
    assert!(!our_files.is_empty() && our_files == their_files, "{command}");
    for key in ["points", "kept", "off_ground"] {
        assert_eq!(ours[key], theirs[key], "{key} of {command}");
    }
    ours
}

#[test]
fn every_layer_is_what_the_crate_writes() {
    if !has_gpu() {
        return;
    }
    for format in [6, 7, 8] {
        let long = if on_real_gpu() { 3 * CHUNK + 1 } else { 3000 };
        let mut inputs = [1, 2, 32, 33, 34, 65, long].map(|points| restless(format, points, points as u64)).to_vec();
        // Times that are equal as numbers and not as bits, and the other way round.
        let mut odd_times = restless(format, 300, 1);
        let mut random = Rng::with_seed(2);
        for record in records(&mut odd_times) {
            let times = [0.0, -0.0, f64::NAN, -f64::NAN, f64::INFINITY, f64::MIN, 5e-324, 1.5];
            patch(record, 22, times[random.usize(..times.len())]);
        }
        inputs.push(odd_times);
        // In each of these only one byte of a record ever changes, so most layers are left out.
        for changing in [0, 8, 12, 14, 15, 16, 17, 19, 20, 22, 31, 34, 37] {
            let mut las = restless(format, 70, changing as u64);
            let first = records(&mut las).next().unwrap().to_vec();
            for record in records(&mut las) {
                (0..first.len()).filter(|&at| at != changing).for_each(|at| record[at] = first[at]);
            }
            inputs.push(las);
        }
        let folder = Folder::new();
        inputs.iter().enumerate().for_each(|(at, las)| _ = folder.write(&format!("in/{at}.las"), las));
        let report = agree(&folder, "points in -o 'OUT/{name}.laz'", "");
        assert_eq!(report["encoded"], json!({"cpu": 0, "gpu": report["kept"]}));
        for (at, las) in inputs.iter().enumerate() {
            let expected = compress(las, 3, Chunks::Of(CHUNK as u32));
            assert!(chunks(&folder.read(&format!("out/{at}.laz"))) == chunks(&expected), "format {format}, file {at}");
        }
    }
}

#[test]
fn chunks_span_inputs_and_one_that_does_not_shrink_goes_to_the_cpu() {
    if !has_gpu() {
        return;
    }
    let folder = Folder::new();
    let mut random = Rng::with_seed(3);
    let mut noise = MODERN.of(&vec![[0.0; 3]; CHUNK]);
    records(&mut noise).for_each(|record| random.fill(record));
    folder.write("in/a.las", noise);
    // Each x leaps by 2³¹ now and then, which is the one symbol whose count is not stored, and counts are halved.
    let mut leaping = MODERN.of(&vec![[0.0; 3]; 40_000]);
    let mut x = 0i32;
    for record in records(&mut leaping) {
        x = x.wrapping_add([i32::MIN, 700, 1, 0, 0, 0, 0][random.usize(..7)]);
        patch(record, 0, [x, 0, 0, 0x11_0000, 0, 0, 0]);
    }
    folder.write("in/b.las", leaping);
    folder.write("in/c.las", Survey { offset: 7.0, ..MODERN }.write(MODERN.scatter(12_000)));
    let command = "points in --where 'index < 90000 or index % 7 > 0' -o OUT/all.laz";
    // This limit leaves room for one chunk at a time.
    let report = agree(&folder, command, "--memory 12MiB");
    assert_eq!(report["encoded"], json!({"cpu": CHUNK, "gpu": 40_000 + 10_286}));
    assert!(report["memory"]["device_bytes"].as_u64().unwrap() <= 12 << 20);
}

/// Three tiles of format 7 side by side, with an empty one among them, and a ground model under the first two.
fn tiles() -> Folder {
    let folder = Folder::new();
    for (name, tile, points) in [("a", 0.0, 400), ("b", 0.0, 0), ("c", 100.0, 300), ("d", 200.0, 200)] {
        let survey = Survey { format: 7, offset: tile, ..PLAIN };
        let moved =
            survey.scatter(points).into_iter().map(|point| las::Point { x: 6.0 * point.x % 100.0 + tile, ..point });
        folder.write(&format!("in/{name}.laz"), compress(&survey.write(moved), 3, Chunks::Of(150)));
    }
    folder.run("gridfold grid in --bounds 0,0,200,100 --cell 25 --stat 'min(z)' --device cpu -o dtm.tif");
    folder
}

#[test]
fn filters_and_sets_give_the_files_of_the_cpu() {
    if !has_gpu() {
        return;
    }
    let folder = tiles();
    let normalise = "points in --ground dtm.tif --set z=height --where 'intensity % 3 > 0' --bounds 10,0,290,90";
    for tuning in ["", "--segment 37 --buffers 1", "--memory 20MiB"] {
        let report = agree(&folder, &format!("{normalise} -o 'OUT/{{name}}.laz'"), &format!("--decode gpu {tuning}"));
        assert_eq!(report["encoded"], json!({"cpu": 0, "gpu": report["kept"]}));
        assert_eq!((&report["decoded"], &report["device"]), (&json!({"cpu": 0, "gpu": 900}), &json!("cuda:0")));
        assert!(["used", "invalid", "filtered", "outside"].iter().all(|fate| report["points"][fate] != 0));
    }
    let sets = "--set 'x=y + 0.005' --set 'y=-x' --set 'scan_angle=z - 25' --set 'return_number=index % 16' \
        --set 'withheld=not withheld' --set 'gps_time=if(z > 9, 0 / 0, z / 3)' --set blue=red/2 --set classification=2.5";
    let report = agree(&folder, &format!("points in {sets} -o OUT/a.laz -o OUT/a.las -o OUT/a.csv"), "--decode gpu");
    assert_eq!(report["encoded"], json!({"cpu": 0, "gpu": 900}));
    agree(&folder, "points in --where 'z < 0' -o 'OUT/{name}.laz'", "--decode gpu");
    folder.write("plot.geojson", r#"{"type": "Polygon", "coordinates": [[[120, 5], [290, 5], [200, 99], [120, 5]]]}"#);
    let report = agree(&folder, "points in --clip plot.geojson -o 'OUT/{name}.laz'", "--decode gpu");
    assert!(report["encoded"]["gpu"] != 0 && report["points"]["outside"] != 0);

    // Whole files and nodes outside the bounds are not read, and the rest keep their indexes.
    folder.write("pruned/a.laz", compress(&MODERN.of(&[[900.0; 3]; 20]), 3, Chunks::Of(50)));
    folder.write("pruned/b.copc.laz", copc(MODERN.scatter(500), 64.0));
    let report =
        agree(&folder, "points pruned --bounds 70,0,99,99 --set intensity=index -o 'OUT/{name}.laz'", "--decode gpu");
    assert!(report["encoded"]["gpu"] != 0 && report["decoded"]["gpu"].as_u64().unwrap() < 500);
}

#[test]
fn a_value_out_of_range_is_the_error_of_the_cpu() {
    if !has_gpu() {
        return;
    }
    let folder = tiles();
    let mut far = Survey { format: 7, offset: 3e7, ..PLAIN }.of(&[[3e7; 3]; 3]);
    // Its header says that its points are with the others.
    patch(&mut far, 179, [0.0; 6]);
    folder.write("far.las", far);
    let lines = [
        "in --where 'index > 2' --set 'intensity=if(index in (1, 555, 556), -0.5, 9)'",
        "in --where 'index > 2' --set 'intensity=if(index == 555, 0 / 0, 9)'",
        "in --set 'z=if(index == 899, 1e9, z)'",
        "in far.las",
    ];
    for line in lines {
        let [theirs, ours] = ["cpu", "cuda --decode gpu"]
            .map(|device| folder.expect(1, &format!("gridfold points {line} --device {device} -o bad.laz")).1);
        assert_says(&theirs, &["cannot write bad.laz"]);
        assert_eq!(ours, theirs);
    }
    assert_eq!(folder.names(), ["dtm.tif", "far.las", "in"]);
}

#[test]
fn what_it_cannot_encode_goes_to_the_cpu_and_the_report_says_why() {
    if !has_gpu() {
        return;
    }
    let folder = tiles();
    folder.write("old.laz", compress(&restless(3, 200, 1), 2, Chunks::Of(90)));
    folder
        .write("extra.las", Survey { extra_bytes: 2, ..MODERN }.write(Survey { extra_bytes: 2, ..MODERN }.scatter(9)));
    let cases = [
        ("old.laz --set classification=9 --set scan_angle=-7", "", "only point formats 6 to 8", 200),
        ("extra.las", "", "extra bytes", 0),
        ("in --set slope=z", "", "other fields", 0),
        ("in --set 'z=exp(z / 9)'", "", "exp and sin", 0),
        ("in --scale 0.3", "", "another scale", 0),
        ("in", "--memory 3MiB", "too little memory", 0),
    ];
    for (line, limit, cause, decoded) in cases {
        let report = agree(&folder, &format!("points {line} -o OUT/a.laz"), &format!("--decode gpu {limit}"));
        assert_eq!(report["encoded"], json!({"cpu": report["kept"], "gpu": 0}), "{line}");
        assert_eq!(report["decoded"]["gpu"], decoded, "{line}");
        assert_says(&report["notes"], &["on the CPU, since", cause]);
    }
}

#[test]
fn thinning_encodes_on_the_gpu() {
    if !has_gpu() {
        return;
    }
    let folder = tiles();
    let report = agree(&folder, "thin in --cell 9 --keep highest -o OUT/all.laz -o 'OUT/{name}.laz'", "--decode gpu");
    assert_eq!(report["encoded"], json!({"cpu": 0, "gpu": 2 * report["kept"].as_u64().unwrap()}));
}

#[test]
fn a_damaged_input_is_named_or_skipped() {
    if !has_gpu() {
        return;
    }
    let folder = tiles();
    let mut damaged = folder.read("in/c.laz");
    let start = points_start(&damaged);
    damaged[start + 100..][..200].fill(0xff);
    folder.write("in/c.laz", damaged);
    let (_, said) = folder.expect(1, "gridfold points in --device cuda --decode gpu -o 'none/{name}.laz'");
    assert_says(said, &["c.laz", "chunk 0"]);
    assert_eq!(folder.names(), ["dtm.tif", "in"]);
    let report = agree(&folder, "points in --skip-bad -o 'OUT/{name}.laz'", "--decode gpu");
    assert_eq!(report["encoded"], json!({"cpu": 0, "gpu": 600}));
}

#[test]
fn the_plan_lists_the_buffers_and_the_job_frees_them() {
    if !has_gpu() {
        return;
    }
    let folder = tiles();
    let files = Files::open([folder.path("in")]).unwrap();
    let outputs = Outputs::new([folder.path("a.laz")]).unwrap();
    let mut session = Session::cuda(0).unwrap().decode(Decoder::Gpu);
    let job = Job::points().filter("z > 3").unwrap();
    let plan = session.plan_points(&job, &files, &outputs).unwrap();
    assert_says(&plan, &["cuda:0", "chunks of records", "encoders' models", "decoded points"]);
    let written = session.write_points(&job, &files, &outputs).unwrap();
    assert_eq!(written.report.memory, plan.memory());
    let mut on_device = session.held().into_iter().filter(|row| row.place == Place::Device);
    assert!(on_device.all(|row| row.name.starts_with("kernel")));
    // A job this small is quicker on the CPU.
    assert_eq!(Session::auto().write_points(&job, &files, &outputs).unwrap().report.device, "cpu");
}

#[test]
fn real_files_encode_as_the_crate_does() {
    let Some(root) = std::env::var_os("GRIDFOLD_TEST_LAZ").filter(|_| has_gpu()) else {
        return skipped("to check real files too, set GRIDFOLD_TEST_LAZ to a folder that has some");
    };
    let pattern = Path::new(&root).canonicalize().unwrap().join("**/*.la[sz]");
    let mut on_gpu = 0;
    for path in glob::glob(pattern.to_str().unwrap()).unwrap().map(Result::unwrap) {
        let decoder = if on_real_gpu() { "--decode gpu" } else { "--decode cpu" };
        let report = agree(&Folder::new(), &format!("points '{}' -o OUT/a.laz", path.display()), decoder);
        println!("{}: {}", path.display(), report["encoded"]);
        on_gpu += report["encoded"]["gpu"].as_u64().unwrap();
    }
    assert!(on_gpu > 0);
}
