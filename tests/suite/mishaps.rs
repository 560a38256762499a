//! What can befall a long job, in real processes: signals, full disks, inputs that go, and a shared kernel cache.
//!
//! Nothing here waits for a time. A named pipe holds a job at a known step, and a limit on file size stops it mid-write.

use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};

use gridfold::{Job, Kernel, Session, Synthetic};

use crate::support::samples::{cloud, every_format};
use crate::support::survey::PLAIN;
use crate::support::{Folder, assert_says, bits, devices, skipped};

const JOB: &str = "gridfold grid synthetic:300k --cell 20 --segment 8192 --stat 'count, std(intensity), last'";
const KERNEL: &str = "#pragma gridfold plane(n, u32, add)
    __device__ void fold(const Point&, Cell cell, const Params&) { cell.n.add(2); }";

fn start(folder: &Folder, line: &str) -> Child {
    folder.command(&format!("exec {line}")).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// The job must not end first.
#[track_caller]
fn wait_for(job: &mut Child, condition: impl Fn() -> bool) {
    while !condition() {
        assert_eq!(job.try_wait().unwrap(), None);
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}

fn kill(mut job: Child) {
    job.kill().unwrap();
    assert_eq!(job.wait().unwrap().signal(), Some(9));
}

fn has_draft(folder: &Folder) -> bool {
    folder.names().iter().any(|name| name.ends_with(".part"))
}

/// A line that runs `script` with a file system of its own on the folder `disk`, if this machine lets a user mount one.
fn with_disk(folder: &Folder, options: &str, script: &str) -> Option<String> {
    let mount = format!("mkdir -p disk && mount -t tmpfs -o {options} none disk");
    folder.write("script", format!("{mount} || exit 99\n{script}"));
    let works = folder.command(&format!("unshare -rm sh -c '{mount}'")).output().unwrap().status.success();
    if !works {
        skipped("a test of a full or read-only disk needs `unshare -rm` and tmpfs");
    }
    works.then(|| "unshare -rm sh script".into())
}

#[test]
fn a_job_that_is_killed_in_any_phase_resumes_and_leaves_nothing_behind() {
    for device in devices() {
        let folder = Folder::new();
        let expected = folder.run(&format!("mkfifo list held.csv; {JOB} --device cpu -o -"));
        folder.write("out.csv", "older");
        let line = format!("{JOB} --device {device} --checkpoint saved --checkpoint-every 0 -o out.csv");
        let saved = || std::fs::read(folder.path("saved")).ok();

        // While it opens its inputs.
        let job = start(&folder, &line.replace("synthetic:300k", "@list"));
        let list = File::create(folder.path("list")).unwrap();
        kill(job);
        drop(list);
        // While it folds and saves. It cannot end, since nothing reads the pipe.
        for _ in 0..3 {
            let (before, mut job) = (saved(), start(&folder, &format!("{line} -o held.csv")));
            let drafted = || {
                folder.names().iter().any(|name| {
                    name.ends_with(".part")
                        && std::fs::read(folder.path(name)).is_ok_and(|draft| draft == expected.as_bytes())
                })
            };
            wait_for(&mut job, || saved() != before || drafted());
            kill(job);
        }
        // In the middle of a checkpoint, or of the output.
        for every in ["0", "1h"] {
            let (before, line) = (saved(), line.replace("every 0", &format!("every {every}")));
            let ended = folder.command(&format!("ulimit -c 0; ulimit -f 40; exec {line}")).output().unwrap().status;
            assert!(ended.signal().is_some() && has_draft(&folder) && saved() == before, "{ended}");
        }
        // With one output drafted and another to go.
        let mut job = start(&folder, &format!("{line} -o held.csv"));
        wait_for(&mut job, || {
            folder.names().iter().any(|name| {
                std::fs::metadata(folder.path(name)).is_ok_and(|facts| facts.len() == expected.len() as u64)
            })
        });
        kill(job);
        assert_eq!(folder.read("out.csv"), b"older");

        assert_says(folder.expect(0, &line).1, &["300,000 points used", "resumed from saved"]);
        assert!(folder.read("out.csv") == expected.as_bytes());
        assert_eq!(folder.names(), ["held.csv", "list", "out.csv"]);
    }
}

#[test]
fn a_job_that_is_killed_while_it_compiles_spoils_no_cache() {
    let folder = Folder::new();
    folder.write("k.cu", KERNEL);
    folder.write("cxx", "c++ \"$@\" || exit\n[ \"$1\" = --version ] || [ -z \"$FATAL\" ] || kill -9 $PPID\n");
    let line = "env TMPDIR=. GRIDFOLD_CACHE=cache CXX='sh cxx' gridfold grid synthetic:9 --cell 1000 --kernel k.cu --device cpu -o -";
    assert_eq!(folder.command(&format!("export FATAL=1; exec {line}")).output().unwrap().status.signal(), Some(9));
    assert_eq!(folder.run(line), "x,y,n\n500,500,18\n");
}

#[test]
fn ctrl_c_and_sigterm_save_a_checkpoint() {
    let cases = |device| [(device, "INT", "1h"), (device, "TERM", "1h"), (device, "TERM", "0")];
    for (device, signal, every) in devices().into_iter().flat_map(cases) {
        let (folder, bounded) = (Folder::new(), format!("{JOB} --bounds 0,0,1000,1000"));
        folder.run("mkfifo list");
        // With no cache, the first signals are likely to come while the kernel is compiled.
        let line = format!("env GRIDFOLD_CACHE=list {}", bounded.replace("synthetic:300k", "@list"));
        let mut job = start(
            &folder,
            &format!("{line} --device {device} --checkpoint saved --checkpoint-every {every} -o out.csv"),
        );
        // This returns once the job has opened the pipe, and so has its handler.
        folder.write("list", "synthetic:9000G");
        wait_for(&mut job, || every == "1h" || folder.path("saved").exists());
        // Twice, as when both a process and its group are signalled.
        folder.run(&format!("kill -{signal} {0}; kill -{signal} {0} 2>&1 || true", job.id()));
        let ended = job.wait_with_output().unwrap();
        assert_eq!((ended.status.code(), folder.names()), (Some(130), vec!["list".into(), "saved".into()]));

        // It is the state of exactly as many points as it says.
        let points = gridfold::Grid::open(folder.path("saved")).unwrap().report().points.read;
        let said = String::from_utf8_lossy(&ended.stderr).replace(',', "");
        assert_says(said, &["interrupted", &format!("saved holds its first {points} points"), "resume"]);
        let unbroken = bounded.replace("300k", &points.to_string()) + " --device cpu -o -";
        assert!(folder.run("gridfold merge saved -o -") == folder.run(&unbroken));
    }
}

#[test]
fn a_signal_stops_an_output_that_is_being_computed_and_leaves_no_draft() {
    for kind in ["tif", "png", "npy", "npz", "csv", "parquet"] {
        let folder = Folder::new();
        folder.write(&format!("old.{kind}"), "older");
        // Filling these holes would take many minutes.
        let line = format!("gridfold grid synthetic:990k --cell 0.125 --fill 256 --device cpu -o old.{kind}");
        let mut job = start(&folder, &line);
        // The check that the folder can be written to makes a draft too, but for a moment only.
        let sightings = std::cell::Cell::new(0);
        wait_for(&mut job, || sightings.replace(if has_draft(&folder) { sightings.get() + 1 } else { 0 }) > 100);
        folder.run(&format!("kill -INT {}", job.id()));
        let ended = job.wait_with_output().unwrap();
        assert_eq!((ended.status.code(), &ended.stderr[..]), (Some(130), &b"error: the job was interrupted\n"[..]));
        assert_eq!((folder.names().len(), folder.read(&format!("old.{kind}"))), (1, b"older".into()));
    }
}

#[test]
fn a_hang_up_stops_a_job_unless_it_is_under_nohup() {
    for (prefix, status) in [("env --default-signal=HUP", 130), ("nohup", 0)] {
        let folder = Folder::new();
        folder.run("mkfifo list");
        let line = format!("{prefix} {} --device cpu -o out.csv", JOB.replace("synthetic:300k", "@list"));
        let (job, mut list) = (start(&folder, &line), File::create(folder.path("list")).unwrap());
        folder.run(&format!("kill -HUP {}", job.id()));
        let inputs = if status == 0 { "synthetic:3M" } else { "synthetic:9000G" };
        std::io::Write::write_all(&mut list, inputs.as_bytes()).unwrap();
        drop(list);
        assert_eq!(job.wait_with_output().unwrap().status.code(), Some(status));
        assert_eq!(folder.path("out.csv").exists(), status == 0);
    }
}

#[test]
fn a_full_disk_is_an_error_that_spares_older_files() {
    let folder = Folder::new();
    folder.run("gridfold grid synthetic:200k --cell 4 -o a.gridfold");
    let (grid, thin) =
        ("gridfold grid synthetic:200k --cell 4 --device cpu", "gridfold thin synthetic:200k --cell 4 --device cpu");
    let grids = ["tif", "png", "npy", "npz", "csv", "parquet", "gridfold"].map(|kind| (format!("{grid} -o"), kind));
    let points = ["las", "laz", "ply", "csv", "parquet", "npy"].map(|kind| (format!("{thin} -o"), kind));
    for (line, kind) in grids.into_iter().chain(points).chain([("gridfold merge a.gridfold -o".into(), "tif")]) {
        let script = format!(
            "echo older > disk/old.{kind}; {line} disk/old.{kind} --report disk/r.json; echo $?; ls -A disk; cat disk/*"
        );
        let Some(line) = with_disk(&folder, "size=32k", &script) else { return };
        let (out, said) = folder.expect(0, &line);
        assert_eq!(out, format!("1\nold.{kind}\nolder\n"), "{said}");
        assert_says(said, &[&format!("cannot write disk/old.{kind}"), "No space left", "make room"]);
    }
    // There is room for the first checkpoints, and then not for two at once.
    let line = format!("{grid} --stat count --segment 4096 --checkpoint disk/saved -o -");
    let script = format!("{line} --checkpoint-every 0; [ $? = 1 ] && ls -A disk >&2 && {line}");
    let (out, said) = folder.expect(0, &with_disk(&folder, "size=800k", &script).unwrap());
    assert_says(said, &["cannot write disk/saved", "make room", "untouched\nsaved\n", "resumed from"]);
    assert!(out == folder.run(&format!("{grid} --stat count -o -")));
    assert_says(folder.expect(1, &format!("{grid} -o - > /dev/full")).1, &["No space left"]);
}

#[test]
fn a_full_folder_of_temporary_files_is_an_error() {
    let folder = Folder::new();
    folder.run("gridfold grid synthetic:200k --cell 2 -o a.gridfold; gridfold thin synthetic:200k --cell 2 -o a.las");
    let grid = "gridfold grid --device cpu --cell 2";
    for line in [
        format!("{grid} synthetic:200k --memory 600KiB"),
        format!("{grid} synthetic:900k --memory 5MiB --stat median"),
        format!("cat a.las | {grid} -"),
        "gridfold merge a.gridfold --memory 600KiB".into(),
        // Nearly all of each window is empty, and on tmpfs that takes room too once it is read.
        format!("{grid} synthetic:900k --where 'index == 0' --bounds 0,0,1000,1000 --radius 3 --memory 600KiB"),
    ] {
        let Some(script) = with_disk(&folder, "size=256k", &format!("export TMPDIR=disk; {line} -o out.npy")) else {
            return;
        };
        assert_says(folder.expect(1, &script).1, &["No space left", "TMPDIR"]);
        assert!(!folder.path("out.npy").exists());
    }
}

#[test]
fn a_folder_that_cannot_be_written_is_found_before_the_work() {
    let folder = Folder::new();
    for line in [
        "grid synthetic:9000G --cell 1 -o disk/a.tif",
        "grid synthetic:9000G --cell 1 -o a.tif --report disk/a.json",
        "grid synthetic:9000G --cell 1 -o a.tif --timeline disk/a.json",
        "grid synthetic:9000G --cell 1 -o a.tif --checkpoint disk/a",
        "thin synthetic:9000G --cell 1 -o disk/a.laz",
        "merge missing.gridfold -o disk/a.tif",
    ] {
        let Some(script) = with_disk(&folder, "ro", &format!("gridfold {line}")) else { return };
        assert_says(folder.expect(1, &script).1, &["cannot write disk/a", "a folder that you can write to"]);
        assert_eq!(folder.names(), ["disk", "script"]);
    }
}

#[test]
fn an_input_that_shrinks_or_vanishes_after_it_was_opened_is_an_error() {
    let folder = Folder::new();
    folder.run("mkfifo pipe");
    for (turn, (name, sound)) in every_format(&cloud(3000)).into_iter().filter(|(name, _)| *name != "raw").enumerate() {
        for vanishes in [false, true] {
            let (path, device) = (folder.write(name, &sound), devices()[turn % devices().len()]);
            // With one thread the inputs are opened in order, so the file has been once the pipe is.
            let job = start(
                &folder,
                &format!("env RAYON_NUM_THREADS=1 gridfold grid {name} pipe --cell 10 --device {device} -o out.csv"),
            );
            let mut pipe = File::create(folder.path("pipe")).unwrap();
            match vanishes {
                true => std::fs::remove_file(&path).unwrap(),
                false => File::options().write(true).open(&path).unwrap().set_len(sound.len() as u64 / 3).unwrap(),
            }
            std::io::Write::write_all(&mut pipe, &PLAIN.of(&[[0.0; 3]])).unwrap();
            drop(pipe);
            let ended = job.wait_with_output().unwrap();
            let said = String::from_utf8_lossy(&ended.stderr);
            // A compressed file of records is unpacked when it is opened, and so is whole.
            if ended.status.success() && name.ends_with(".gz") {
                assert_says(said, &["3,001 points used"]);
                std::fs::remove_file(folder.path("out.csv")).unwrap();
                continue;
            }
            assert_eq!((ended.status.code(), folder.path("out.csv").exists()), (Some(1), false), "{name}: {said}");
            assert_says(said, &[&format!("cannot read {name}"), if vanishes { "no such file" } else { "shrank" }]);
        }
    }
}

#[test]
fn a_closed_pipe_fails_no_command() {
    let folder = Folder::new();
    folder.run("gridfold grid synthetic:99k --cell 2 -o a.gridfold");
    for line in [
        "grid synthetic:99k --cell 2 -o - --checkpoint saved --checkpoint-every 0",
        "grid synthetic:99k --cell 2 --dry-run",
        "thin synthetic:99k --cell 2 -o -",
        "merge a.gridfold -o - --report /dev/stdout",
        "info synthetic:9",
        "devices",
        "cache",
        "completions bash",
        "--help",
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = folder.command(&format!("exec gridfold {line}"));
        assert_eq!(
            command.stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap().code(),
            Some(0),
            "{line}"
        );
    }
    assert_eq!(folder.names(), ["a.gridfold"]);
}

#[test]
fn jobs_share_a_kernel_cache_and_mend_a_corrupt_entry() {
    for device in devices() {
        let folder = Folder::new();
        folder.write("k.cu", KERNEL);
        let line = format!(
            "env GRIDFOLD_CACHE=cache gridfold grid synthetic:9 --cell 1000 --kernel k.cu --device {device} -o - -o same.csv"
        );
        for job in [start(&folder, &line), start(&folder, &line)] {
            let ended = job.wait_with_output().unwrap();
            assert_eq!(ended.stdout, b"x,y,n\n500,500,18\n", "{}", String::from_utf8_lossy(&ended.stderr));
            assert!(ended.status.success());
        }
        assert!(folder.read("same.csv") == b"x,y,n\n500,500,18\n" && !has_draft(&folder));
        let entries = folder.run("ls -A cache");
        assert!(entries.lines().count() == 1 && entries.ends_with(".kernel\n"), "{entries}");

        let entry = format!("cache/{}", entries.trim());
        let sound = folder.read(&entry);
        let (middle, mut flipped) = (sound.len() / 2, sound.clone());
        flipped[middle] ^= 1;
        for corrupt in [&flipped, &sound[..middle]] {
            folder.write(&entry, corrupt);
            assert_eq!(folder.run(&line), "x,y,n\n500,500,18\n");
            assert!(folder.read(&entry) != corrupt);
        }
        // A cache that cannot be written costs only time.
        assert_eq!(folder.run(&line.replace("=cache", "=k.cu")), "x,y,n\n500,500,18\n");
    }
}

#[test]
fn sessions_open_run_save_and_close_on_several_threads_at_once() {
    let (folder, kernel) = (&Folder::new(), Kernel::new("k.cu", KERNEL).unwrap());
    let jobs = [Job::cell(20.0).stat("count, std(intensity), last").unwrap(), Job::cell(1000.0).kernel(kernel)];
    let points = |turn: usize| Synthetic::new(10_000 + 1000 * turn as u64);
    let expected =
        &Vec::from_iter((0..6).map(|turn| bits(&Session::cpu().run(&jobs[turn % 2], &points(turn)).unwrap())));
    let (jobs, together) = (&jobs, &std::sync::Barrier::new(3 * devices().len()));
    std::thread::scope(|scope| {
        for (first, device) in (0..3).flat_map(|first| devices().into_iter().map(move |device| (first, device))) {
            scope.spawn(move || {
                together.wait();
                for turn in [first, first + 3] {
                    let grid = device.parse::<Session>().unwrap().run(&jobs[turn % 2], &points(turn)).unwrap();
                    // Whichever thread's file is there, it is whole.
                    grid.save(folder.path("same.gridfold")).unwrap();
                    let saved = gridfold::Grid::open(folder.path("same.gridfold")).unwrap();
                    assert!(bits(&grid) == expected[turn] && expected.contains(&bits(&saved)));
                }
            });
        }
    });
    assert_eq!(folder.names(), ["same.gridfold"]);
}
