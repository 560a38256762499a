//! The command, in real processes.

use std::process::Stdio;

use crate::support::survey::{PLAIN, Survey};
use crate::support::{Folder, assert_says, devices, has_gpu};

const TWO: &str = "x,y,z\n-0.5,0.5,1\n1.5,0.5,2\n";

fn json(text: impl AsRef<[u8]>) -> serde_json::Value {
    serde_json::from_slice(text.as_ref()).unwrap()
}

#[test]
fn a_job_writes_its_outputs_report_and_summary() {
    let folder = Folder::new();
    folder.write("a.las", PLAIN.in_system(2263).of(&[[-0.5, 0.5, 1.0], [1.5, 0.5, 2.0], [9.0, 9.0, 3.0]]));
    for device in devices() {
        let line =
            format!("gridfold grid a.las --cell 1 --bounds -1,0,2,1 --device {device} -o - -o a.tif --report r.json");
        let (out, said) = folder.expect(0, &line);
        assert_eq!(out, "x,y,max(z)\n-0.5,0.5,1\n1.5,0.5,2\n");
        assert_says(said, &["3 × 1 cells of 1 US ft", "2 points used, 1 outside", device]);
        let report = json(folder.read("r.json"));
        assert_eq!(report["points"], json(r#"{"read": 3, "used": 2, "outside": 1, "filtered": 0, "invalid": 0}"#));
        assert_eq!(report["grid"]["corner"], json("[-1.0, 0.0]"));
        assert_eq!(report["memory"]["device_bytes"] == 0, device == "cpu");
    }
    assert_eq!(folder.names(), ["a.las", "a.tif", "r.json"]);
}

#[test]
fn folders_globs_lists_and_pipes_keep_their_order() {
    let folder = Folder::new();
    for (name, z) in [("b.las", 1.0), ("a.LAS", 2.0), ("c [1]", 3.0)] {
        folder.write(&format!("tiles/{name}"), PLAIN.of(&[[0.0, 0.0, z]]));
    }
    folder.write("tiles/readme.txt", "three tiles");
    folder.write("tiles/list.lst", "\u{feff}# reversed\r\n\"c [1]\"\r\n\r\ntiles/b.las\r\n");
    let order = |inputs: &str| {
        let out = folder
            .run(&format!("cat tiles/b.las | gridfold grid {inputs} --cell 1 --stat 'n=sum(z * pow(10, index))' -o -"));
        out.rsplit(',').next().unwrap().trim().chars().rev().collect::<String>()
    };
    assert_eq!(
        ["tiles", "'tiles/[ab].*'", "@tiles/list.lst", "'tiles/c [1]' - tiles/a.LAS"].map(order),
        ["213", "21", "31", "312"]
    );
}

#[test]
fn ten_thousand_files_need_few_handles() {
    let (folder, tile) = (Folder::new(), PLAIN.of(&[[0.0; 3]]));
    (0..10_000).for_each(|number| drop(folder.write(&format!("tiles/{number}.las"), &tile)));
    let out = folder.run("ulimit -n 64; gridfold grid tiles --cell 1 --stat count --device cpu --threads 8 -o -");
    assert_eq!(out, "x,y,count\n0.5,0.5,10000\n");
}

#[test]
fn a_failure_has_its_status_and_spares_older_files() {
    let folder = Folder::new();
    folder.write("in.csv", TWO);
    folder.write("bad.csv", format!("{TWO}1,?,3\n"));
    folder.write("page.laz", "<html>Not found</html>");
    folder.write("old.tif", "older");
    folder.run("ln -s in.csv link.csv");
    #[rustfmt::skip]
    let cases = [
        (1, "missing.las --cell 1", "cannot read missing.las"), (1, "bad.csv --cell 1", "line 4"), (1, "page.laz --cell 1", "named as LAS"),
        (1, "'*.e57' --cell 1", "no file matches"), (1, "synthetic:9 --cell 1e-9", "too large"),
        (1, "synthetic:9 --cell 1e-4", "too large for a GeoTIFF"), (1, "in.csv --cell 1 --memory 8B", "memory"),
        (1, "in.csv --cell 1 -o nowhere/a.csv", "create its folder"), (1, "in.csv --cell 1 --device cuda:99", "GPU"),
        (1, "in.csv --cell 1 --stat=-max --dtype u8", "cannot hold"),
        (2, "in.csv --cell -1", "positive"), (2, "in.csv", "--cell"), (2, "in.csv --cell 1 --stat 'max(z'", "expected `)`"),
        (2, "in.csv --cell 1 -o a.jpg", ".png"), (2, "in.csv --cell 1 -o link.csv", "replace the input"),
        (2, "in.csv --cell 1 --report ./in.csv", "replace the input"), (2, "in.csv --cell 1 --device tpu", "auto, cpu, cuda"),
        (2, "synthetic:lots --cell 1", "not a count"), (2, "in.csv --cell 1 --axes z", "two axes"),
    ];
    for (status, options, phrase) in cases {
        assert_says(
            folder.expect(status, &format!("gridfold grid -o new.csv -o old.tif {options}")).1,
            &["error: ", phrase],
        );
        assert_eq!(folder.names(), ["bad.csv", "in.csv", "link.csv", "old.tif", "page.laz"], "{options}");
        assert_eq!((folder.read("old.tif"), folder.read("in.csv")), ("older".into(), TWO.into()));
    }
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let folder = Folder::new();
    let out = folder.run("(gridfold grid synthetic:1M --cell 1 -o - -o a.npy; echo $? > status) | head -1; cat status");
    assert_eq!((out.as_str(), folder.names()), ("x,y,max(z)\n0\n", vec!["a.npy".into(), "status".into()]));
}

#[test]
fn an_interrupt_leaves_nothing() {
    let folder = Folder::new();
    folder.run("mkfifo pipe");
    let line = "exec gridfold grid pipe synthetic:9000G --cell 1 --device cpu -o a.tif";
    let mut job = folder.command(line).stderr(Stdio::null()).spawn().unwrap();
    // This returns once the job has opened the pipe, and so has its handler.
    folder.write("pipe", TWO);
    folder.run(&format!("kill -INT {}", job.id()));
    assert_eq!((job.wait().unwrap().code(), folder.names()), (Some(130), vec!["pipe".into()]));
}

#[test]
fn a_dry_run_prints_the_plan_and_writes_nothing() {
    let folder = Folder::new();
    for device in devices() {
        let plan = folder.run(&format!("gridfold grid synthetic:900G --cell 1 --device {device} --dry-run -o a.tif"));
        assert_says(&plan, &["1,000 cells of 1, from 0 to 1000", "planes"]);
        assert_eq!(plan.contains("CUDA context"), device == "cuda");
    }
    assert!(folder.names().is_empty());
}

#[test]
fn info_describes_inputs() {
    let folder = Folder::new();
    folder.write("a.las", PLAIN.in_system(2154).of(&[[1.0, 2.0, 3.0], [4.0, 5.0, 6.5]]));
    folder.write("a.csv", TWO);
    assert_says(
        folder.run("gridfold info a.las"),
        &["point format 0", "points   2", "3 to 6.5", "EPSG:2154, in m", "intensity (u16)"],
    );
    let described = json(folder.run("gridfold info a.csv a.las --json"));
    assert_eq!((&described["points"], &described["bounds"]["x"]), (&json("4"), &json("[-0.5, 4.0]")));
}

#[test]
fn help_completions_and_devices_print() {
    let folder = Folder::new();
    assert_says(folder.run("gridfold grid --help"), &["Examples:", "--cell"]);
    assert_says(folder.run("gridfold completions bash"), &["--bounds"]);
    assert_says(folder.run("gridfold devices"), &["cpu ", "cuda"]);
}

#[test]
fn a_gpu_without_its_compiler_says_how_to_get_one() {
    if has_gpu() {
        let folder = Folder::new();
        assert_says(
            folder.run("GRIDFOLD_NVRTC=/nowhere gridfold devices"),
            &["cuda:0", "needs NVRTC", "GRIDFOLD_NVRTC"],
        );
        let (_, said) =
            folder.expect(1, "GRIDFOLD_NVRTC=/nowhere gridfold grid synthetic:9 --cell 1 --device cuda -o -");
        assert_says(said, &["needs NVRTC"]);
    }
}

#[test]
fn a_pattern_that_matches_folders_and_their_files_reads_each_once() {
    let folder = Folder::new();
    ["in/a.csv", "in/deep/b.csv"].into_iter().for_each(|name| drop(folder.write(name, TWO)));
    assert_says(folder.expect(0, "gridfold grid 'in/**/*' --cell 9 -o -").1, &["4 points used"]);
}

#[test]
fn what_was_probably_not_meant_gets_a_note() {
    let folder = Folder::new();
    folder.write("in.csv", TWO);
    folder.run("gridfold grid in.csv --cell 1 -o a.gridfold -o dtm.tif");
    for (line, note) in [
        ("grid in.csv ./in.csv --cell 1", "./in.csv is named more than once"),
        ("merge '*.gridfold' a.gridfold", "a.gridfold is named more than once"),
        ("grid in.csv --cell 1 --stat 'max, none=min(z where z < -99)'", "`none` has no value in any cell"),
        ("grid in.csv --cell 1 --ground dtm.tif", "dtm.tif changes nothing"),
    ] {
        let said = folder.expect(0, &format!("gridfold {line} -q -o -")).1;
        assert!(said.contains(note) && said.lines().count() == 1, "{said}");
    }
    assert_says(folder.expect(2, "gridfold grid in.csv --cell 1 --stat 'max(height)' -o -").1, &["--ground"]);
}

#[test]
fn of_a_grounds_bands_the_terrain_is_taken() {
    let folder = Folder::new();
    // The second point is in another tile of the GeoTIFF.
    folder.write("in.csv", "x,y,z\n0.5,0.5,3\n0.5,0.5,10\n700.5,600.5,5\n700.5,600.5,6\n");
    for (bands, heights, note) in
        [("dsm=max,DTM=min", "7\n1", "band 2 of 2 (`DTM`)"), ("a=max,b=min", "0\n0", "band 1 of 2")]
    {
        folder.run(&format!("gridfold grid in.csv --cell 1 --stat {bands} -o g.tif"));
        let (out, said) =
            folder.expect(0, "gridfold grid in.csv --cell 1 --ground g.tif --stat 'max(height)' -o - | cut -d, -f3");
        assert_eq!(out, format!("max(height)\n{heights}\n"));
        assert_says(said, &[note]);
    }
}

#[test]
fn a_redirected_stream_is_added_to_and_never_replaced() {
    let folder = Folder::new();
    folder.write("a.csv", TWO);
    for output in ["/dev/stdout >> log", "/dev/stderr 2>> log", "/dev/fd/3 3>> log"] {
        folder.write("log", "earlier\n");
        folder.run(&format!("gridfold grid a.csv --cell 1 --quiet --report {output}"));
        let log = folder.read("log");
        assert_eq!(json(log.strip_prefix(b"earlier\n").unwrap())["points"]["used"], 2, "{output}");
    }
}

#[test]
fn the_file_behind_standard_input_is_never_replaced() {
    let folder = Folder::new();
    folder.write("a.csv", TWO);
    for line in ["grid - -o a.csv", "grid /dev/stdin -o a.csv", "thin - -o a.csv", "grid - -o b.csv --report a.csv"] {
        assert_says(folder.expect(2, &format!("gridfold {line} --cell 1 < a.csv")).1, &["replace the input"]);
        assert_eq!((folder.read("a.csv"), folder.names().len()), (TWO.into(), 1));
    }
}

#[test]
fn an_output_that_is_too_large_is_refused_before_the_fold() {
    let folder = Folder::new();
    // This job would run into the limit on processor time.
    for (name, format) in [("a.tif", "GeoTIFF"), ("a.npy", "NumPy"), ("a.npz", "NumPy")] {
        let line = format!("gridfold grid synthetic:9000G --cell 0.001 --bounds 0,0,1000,1000 --device cpu -o {name}");
        assert_says(folder.expect(1, &line).1, &[name, "too large", format]);
    }
    folder.write("stray.csv", "x,y,z\n0,0,0\n500000,4000000,1\n");
    let said = folder.expect(1, "gridfold grid stray.csv --cell 0.5 -o a.tif").1;
    assert_says(said, &["`x` from 0 to 500000.5", "a stray point", "give bounds"]);
}

#[test]
fn control_characters_in_names_do_not_reach_the_terminal() {
    let (folder, name) = (Folder::new(), "\u{1b}cb\u{9b}c\u{202e}");
    folder.write(&format!("tiles/{name}.csv"), format!("x,y,z,{name}\n1,2,3,4\n1,2,3,4\n1,2,\u{1b}[1m,4\n"));
    let lines = [
        (0, "info tiles --skip-bad"),
        (0, "info tiles --skip-bad --json"),
        (0, "grid tiles --cell 1 --skip-bad -o a.csv"),
        (1, "grid tiles --cell 1 -o a.csv"),
        (2, "grid tiles --cell 1 --stat 'max(missing)' -o a.csv"),
    ];
    for (status, line) in lines {
        let (out, said) = folder.expect(status, &format!("gridfold {line}"));
        let shown = out + &said;
        assert!(shown.contains("\\u001b") && !shown.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{line}: {shown:?}");
    }
    assert_eq!(json(folder.run("gridfold info tiles --skip-bad --json"))["columns"][3]["name"], name);
}

#[test]
fn a_count_that_overflows_is_not_printed_as_a_number() {
    let folder = Folder::new();
    let header = "ply\nformat binary_little_endian 1.0\nelement vertex 9000000000000000000\n";
    folder.write("a.ply", format!("{header}property double x\nproperty double y\nend_header\n"));
    folder.write("far.csv", "x,y,z\n0,0,0\n1e300,1e300,1\n");
    for (input, count) in [("a.ply", "9,000,000,000,000,000,000 points"), ("far.csv", "over 10¹⁹ cells")] {
        let said = folder.expect(1, &format!("gridfold grid {input} --cell 1 -o a.tif")).1;
        assert!(!said.contains("18,446") && !said.contains("18446"), "{said}");
        assert_says(said, &[count]);
    }
}

#[test]
fn info_prints_the_decimals_that_the_file_means() {
    let folder = Folder::new();
    folder.write("a.las", Survey { scale: 0.1, ..PLAIN }.of(&[[43.3, 0.7, 0.3], [50.1, 1.1, 0.6]]));
    folder.write("a.bin", bytemuck::bytes_of(&[43.3f32, 0.7, 0.3, 50.1, 1.1, 0.6]));
    // The writer of this header rounded its lower bounds down.
    assert_says(folder.run("gridfold info a.las"), &["43.2 to 50.1 ", "0.6 to 1.1 ", "0.2 to 0.6 "]);
    for input in ["a.las --scan", "a.bin --raw x,y,z --scan"] {
        assert_says(folder.run(&format!("gridfold info {input}")), &["43.3 to 50.1", "0.7 to 1.1", "0.3 to 0.6"]);
    }
}

#[test]
fn an_axis_of_whole_numbers_comes_with_a_hint_that_works() {
    let (folder, job) = (Folder::new(), "gridfold grid a.csv --axes class --cell 1 --stat count -o -");
    folder.write("a.csv", "x,y,class\n0,0,1\n0,0,2\n");
    assert_says(folder.expect(0, job).1, &["the cell of 1 is labelled 1.5; --origin -0.5 labels it 1"]);
    let (out, said) = folder.expect(0, &format!("{job} --origin -0.5"));
    assert_eq!((out.as_str(), said.contains("--origin")), ("class,count\n1,1\n2,1\n", false));
}
