//! Jobs that are stopped and resumed, against unbroken ones.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gridfold::{Accumulator, Decoder, ErrorKind, Files, Grid, Ground, Job, ReadOptions, Result, Session, Synthetic};
use parquet::basic::Compression;
use parquet::data_type::Int32Type;

use crate::support::samples::{column, parquet};
use crate::support::survey::{PLAIN, Survey};
use crate::support::{Folder, assert_says, bits, cancelled_when, devices, frames, has_gpu};

const STATISTICS: &str = "count, min(z), std(intensity), last, max_by(index, intensity % 3)";

/// Six tiles of 3,000 points, side by side, in two formats and at two scales.
fn tiles(folder: &Folder) -> Vec<PathBuf> {
    let tile = |number: u32| {
        let survey = Survey { compressed: number % 2 == 1, scale: [0.01, 0.01, 0.005][number as usize % 3], ..PLAIN };
        let moved = |point: las::Point| las::Point { x: point.x + f64::from(70 * number), ..point };
        folder.write(&format!("{number}.las"), survey.write(survey.scatter(3000).into_iter().map(moved)))
    };
    (0..6).map(tile).collect()
}

/// Runs the job with a checkpoint, and cancels it once it has read more than `points` in its pass number `pass`.
fn run_until(
    session: &mut Session,
    job: &Job,
    files: &Files,
    checkpoint: &Path,
    (pass, points): (u32, u64),
) -> Result<Grid> {
    let job = cancelled_when(job.clone().checkpoint(checkpoint), move |now| now.pass == pass && now.points > points);
    session.run(&job, files)
}

/// Stops the job at each of `stops`, on another device and with other settings each time, and lets it finish. Returns
/// how many points the checkpoint held after each stop.
#[track_caller]
fn assert_resumes(job: &Job, paths: &[PathBuf], options: &ReadOptions, stops: &[(u32, u64)]) -> Vec<u64> {
    let (folder, open) = (Folder::new(), || Files::open_with(paths, options).unwrap());
    let (whole, mut held) = (Session::cpu().run(job, &open()).unwrap(), Vec::new());
    for first_device in 0..devices().len() {
        let checkpoint = folder.path(&format!("{first_device}.checkpoint"));
        let session = |turn: usize| {
            let session: Session = devices()[(first_device + turn) % devices().len()].parse().unwrap();
            session.segment([700, 4096, 333][turn % 3]).threads(1 + turn % 2)
        };
        held.clear();
        for (turn, &stop) in stops.iter().enumerate() {
            let error = run_until(&mut session(turn), job, &open(), &checkpoint, stop).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Cancelled, "{error}");
            held.push(Grid::open(&checkpoint).map_or(0, |grid| grid.report().points.read));
        }
        // The first of these saves after each part, so the second has nothing left to read.
        for turn in stops.len()..stops.len() + 2 {
            let job = job.clone().checkpoint(&checkpoint).checkpoint_every(Duration::ZERO);
            let resumed = session(turn).run(&job, &open()).unwrap();
            let account = |grid: &Grid| {
                (
                    grid.report().points,
                    grid.report().skipped.clone(),
                    grid.report().off_ground,
                    grid.report().grid.clone(),
                )
            };
            assert_eq!(account(&resumed), account(&whole));
            assert!(resumed.to_bytes().unwrap() == whole.to_bytes().unwrap());
        }
    }
    held
}

#[test]
fn a_job_resumes_on_any_device_and_gives_the_unbroken_answer() {
    let folder = Folder::new();
    let (paths, stops) = (tiles(&folder), [(1, 100), (1, 9000)]);
    let job = Job::cell(5.0).stat(STATISTICS).unwrap().first_index(1000);
    let held = assert_resumes(&job, &paths, &ReadOptions::new(), &stops);
    assert!(held[0] > 100 && held[1] > 9000, "{held:?}");

    let voxels = Job::cells([0.05, 0.05, 0.05]).stat(STATISTICS).unwrap();
    assert_says(Session::cpu().plan(&voxels, &Files::open(&paths).unwrap()).unwrap(), &["only the occupied"]);
    assert_resumes(&voxels, &paths, &ReadOptions::new(), &stops);
}

#[test]
fn halos_heights_and_files_outside_the_bounds_survive_a_stop() {
    let folder = Folder::new();
    let paths = tiles(&folder);
    let ground = Job::cell(10.0).bounds([0.0, 0.0, 150.0, 80.0]).stat("min(z)").unwrap();
    Session::cpu().run(&ground, &Files::open(&paths).unwrap()).unwrap().save(folder.path("ground.tif")).unwrap();
    let job = Job::cell(5.0).bounds([20.0, 10.0, 250.0, 90.0]).radius(6.0).fill(1).stat("count, max(height)").unwrap();
    let job = job.ground(&Ground::open(folder.path("ground.tif")).unwrap());
    assert_resumes(&job, &paths, &ReadOptions::new(), &[(1, 100), (1, 7000)]);
}

#[test]
fn a_gpu_that_decodes_resumes_too() {
    let (folder, survey) = (Folder::new(), Survey { compressed: true, format: 6, ..PLAIN });
    let paths =
        [0, 1, 2, 3].map(|number| folder.write(&format!("{number}.laz"), survey.write(survey.scatter(500 + number))));
    if has_gpu() {
        let (job, files) = (Job::cell(5.0).stat(STATISTICS).unwrap(), Files::open(paths).unwrap());
        let (mut gpu, checkpoint) = (Session::cuda(0).unwrap().decode(Decoder::Gpu), folder.path("checkpoint"));
        let in_legs = job.clone().checkpoint_every(Duration::ZERO);
        assert_says(
            run_until(&mut gpu, &in_legs, &files, &checkpoint, (1, 600)).unwrap_err(),
            &["its first 1,001 points"],
        );
        let resumed = gpu.run(&job.clone().checkpoint(checkpoint), &files).unwrap();
        assert_eq!(resumed.report().decoded.gpu, 1005);
        assert!(bits(&resumed) == bits(&Session::cpu().run(&job, &files).unwrap()));
    }
}

#[test]
fn what_was_folded_is_not_read_again() {
    let folder = Folder::new();
    let (mut paths, checkpoint) = (tiles(&folder), folder.path("checkpoint"));
    paths.insert(0, folder.write("a.csv", "x,y,z,intensity\n1,1,1,1\n2,2,2,2\n"));
    let job = Job::cell(5.0).bounds([0.0, 0.0, 500.0, 100.0]).stat(STATISTICS).unwrap();
    let whole = Session::cpu().run(&job, &Files::open(&paths).unwrap()).unwrap();
    run_until(&mut Session::cpu().threads(1), &job, &Files::open(&paths).unwrap(), &checkpoint, (1, 7000)).unwrap_err();
    let files = Files::open(&paths).unwrap();
    // The points change, and the size and the date do not.
    for (path, from_end) in [(&paths[0], 4), (&paths[1], 20_000), (&paths[2], 2000)] {
        let (mut bytes, modified) = (std::fs::read(path).unwrap(), path.metadata().unwrap().modified().unwrap());
        let start = bytes.len() - from_end;
        bytes[start..start + from_end / 2].fill(b'?');
        std::fs::write(path, bytes).unwrap();
        File::options().write(true).open(path).unwrap().set_modified(modified).unwrap();
    }
    let resumed = Session::cpu().run(&job.checkpoint(checkpoint), &files).unwrap();
    assert!(bits(&resumed) == bits(&whole));
    assert_says(resumed.report().notes.join("\n"), &["resumed from"]);
}

#[test]
fn a_wrong_header_costs_a_second_read_and_changes_nothing() {
    let folder = Folder::new();
    let paths = tiles(&folder);
    // The greatest `y` of every tile is said to be 100, and one has a point at 170.
    let mut stray = PLAIN.of(&[[200.0, 170.0, 1.0]]);
    stray[195..203].copy_from_slice(&100f64.to_le_bytes());
    stray[203..211].copy_from_slice(&0f64.to_le_bytes());
    let paths = [&paths[..3], &[folder.write("stray.las", stray)], &paths[3..]].concat();
    let job = Job::cell(5.0).stat(STATISTICS).unwrap();
    assert_resumes(&job, &paths, &ReadOptions::new(), &[(1, 100), (1, 15_000)]);
    assert_resumes(&job, &paths, &ReadOptions::new(), &[(2, 9500)]);
}

#[test]
fn bad_lines_and_bad_files_are_each_left_out_once() {
    let folder = Folder::new();
    let line = |at: u32| {
        if at % 9000 == 8999 { "1,?,3,4\n".into() } else { format!("{},{},{at}.25,{}\n", at % 97, at % 89, at % 1000) }
    };
    let text = folder.write("a.csv", "x,y,z,intensity\n".to_owned() + &(0..160_000).map(line).collect::<String>());
    let mut paths = tiles(&folder);
    let mut damaged = std::fs::read(&paths[1]).unwrap();
    let middle = damaged.len() / 2;
    damaged[middle..middle + 2000].fill(0xff);
    folder.write("1.las", damaged);
    paths.insert(0, text);
    paths.push(folder.write("b.csv", "x,y,z,intensity\n1,1,1,1\n1,?,1,1\n"));
    let options = ReadOptions::new().skip_bad(true);
    let job = Job::cell(5.0)
        .bounds([0.0, 0.0, 500.0, 100.0])
        .stat("count, min(z), last, max_by(index, intensity % 3)")
        .unwrap();
    let whole = Session::cpu().run(&job, &Files::open_with(&paths, &options).unwrap()).unwrap();
    assert_eq!((whole.report().passes, whole.report().skipped.bad_files.len()), (2, 1));
    // Before the bad file, after it, and in the read that leaves it out.
    assert_resumes(&job, &paths, &options, &[(1, 100), (1, 168_000), (1, 100)]);
    assert_resumes(&job, &paths, &options, &[(2, 100)]);
}

#[test]
fn a_checkpoint_of_other_inputs_or_options_is_refused_and_kept() {
    let folder = Folder::new();
    tiles(&folder);
    // The output fails, so the checkpoint stays.
    let line = |options: &str| {
        format!("gridfold grid --device cpu --checkpoint saved --checkpoint-every 0 -o a.npy {options}")
    };
    assert_says(
        folder.expect(1, &line("0.las 1.las --cell 5 --stat count --dtype u8 --stat=-count")).1,
        &["cannot hold"],
    );
    let (saved, usual) = (folder.read("saved"), "--stat count,-count");
    #[rustfmt::skip]
    let cases = [
        ("0.las 1.las --cell 4", "for the cell size it has [5.0], and this job has [4.0]"), ("0.las 1.las --cell 5 --stat max", "statistics"),
        ("0.las 1.las --cell 5 --where 'z > 1'", "filter"), ("0.las 1.las --cell 5 --bounds 0,0,9,9", "bounds"),
        ("0.las 1.las --cell 5 --origin 1,1", "origin"), ("0.las 1.las --cell 5 --first-index 1", "first index"),
        ("0.las 1.las --cell 5 --radius 4", "radius"), ("0.las 1.las --cell 5 --fill 1", "fill"), ("0.las 1.las --cell 5 --axes y,x", "axes"),
        ("0.las 1.las --cell 5 --skip-bad", "--skip-bad"), ("0.las 1.las --cell 5 --crs EPSG:2154", "CRS"),
        ("1.las 0.las --cell 5", "number 1 was 0.las, and is now 1.las"), ("0.las --cell 5", "is now missing"), ("0.las 1.las 2.las --cell 5", "number 3"),
    ];
    for (options, phrase) in cases {
        assert_says(
            folder.expect(1, &line(&format!("{usual} {options}"))).1,
            &["cannot resume from saved", phrase, "delete"],
        );
        assert!(folder.read("saved") == saved, "{options}");
    }
    let same = line(&format!("{usual} 0.las 1.las --cell 5"));
    assert_says(folder.expect(0, "gridfold merge saved -o so-far.gridfold").1, &["saved is a checkpoint"]);
    for (content, phrase) in [
        (&saved[..saved.len() - 1], "ends too soon"),
        (b"notes", "not a gridfold state"),
        (&folder.read("so-far.gridfold"), "not a checkpoint"),
    ] {
        folder.write("saved", content);
        assert_says(folder.expect(1, &same).1, &["cannot resume from saved", phrase]);
        assert!(folder.read("saved") == content);
    }
    folder.write("saved", &saved);
    assert_says(
        folder.expect(0, &format!("{same} --threads 3 -o a.csv")).1,
        &["6,000 points used", "resumed from saved"],
    );
    assert!(!folder.path("saved").exists());
    folder.write("saved", &saved);
    assert_says(folder.expect(1, &format!("touch -t 200101010000 1.las; {same}")).1, &["1.las has changed"]);
}

#[test]
fn another_release_resumes_only_if_its_parts_end_at_the_same_point() {
    let folder = Folder::new();
    let (files, job) = (Files::open(tiles(&folder)).unwrap(), Job::cell(5.0).stat(STATISTICS).unwrap());
    run_until(&mut Session::cpu().threads(1), &job, &files, &folder.path("saved"), (1, 4000)).unwrap_err();
    let saved = folder.read("saved");
    let resume = |more_parts: i64| {
        let mut frames = frames::split(&saved);
        let mut header: serde_json::Value = serde_json::from_slice(&frames[0]).unwrap();
        header["checkpoint"]["release"] = "0.0.1".into();
        header["checkpoint"]["parts"] = (header["checkpoint"]["parts"].as_i64().unwrap() + more_parts).into();
        frames[0] = header.to_string().into();
        Session::cpu().run(&job.clone().checkpoint(folder.write("saved", frames::join(&saved, frames))), &files)
    };
    assert!(bits(&resume(0).unwrap()) == bits(&Session::cpu().run(&job, &files).unwrap()));
    [-1, 1, 99].into_iter().for_each(|more| assert_says(resume(more).unwrap_err(), &["another release"]));
}

#[test]
fn a_job_that_cannot_resume_says_so_before_it_starts() {
    let folder = Folder::new();
    folder.write("a.csv", "x,y,z\n1,1,1\n");
    #[rustfmt::skip]
    let cases = [
        (2, "grid a.csv synthetic:9000G --cell 1", "--bounds"), (2, "grid synthetic:9000G --shape 9x9", "more than once"),
        (2, "grid synthetic:9000G --cell 1 --stat median", "tiles"),
        (2, "grid - --cell 1 --bounds 0,0,9,9 < a.csv", "only files"), (2, "thin synthetic:9000G --cell 1", "thinning"),
        (1, "grid synthetic:9000G --cell 1 --memory 6MiB --threads 1", "a copy of the grid"),
    ];
    for (status, line, phrase) in cases {
        let said = folder.expect(status, &format!("gridfold {line} --device cpu --checkpoint saved -o out.csv")).1;
        assert_says(said, &["cannot have a checkpoint", phrase]);
    }
    #[rustfmt::skip]
    let cases = [
        (2, "./out.csv", "both the checkpoint and an output"), (2, "/dev/null", "not a file"), (1, "nowhere/saved", "create its folder"),
        (2, "saved --checkpoint-every soon", "30s"), (2, "saved --checkpoint-every=-1s", "30s"), (1, "a.csv", "not a gridfold state"),
    ];
    for (status, options, phrase) in cases {
        assert_says(
            folder
                .expect(status, &format!("gridfold grid synthetic:9000G --cell 1 -o out.csv --checkpoint {options}"))
                .1,
            &[phrase],
        );
    }
    assert_eq!(folder.names(), ["a.csv"]);
    let job = Job::cell(1.0).bounds([0.0, 0.0, 1.0, 1.0]).checkpoint(folder.path("saved"));
    assert_says(Session::cpu().run(&job, &Synthetic::new(1)).unwrap_err(), &["only files"]);
    assert_says(Accumulator::new(Session::cpu(), &job).err().unwrap(), &["cannot have a checkpoint"]);
}

/// All the row groups are of one size, so counting the points of its parts could not show that they are other parts.
#[test]
fn a_checkpoint_from_before_row_groups_were_skipped_keeps_its_place() {
    let folder = Folder::new();
    let file = |fields: &str, first: usize| {
        parquet(fields, Compression::UNCOMPRESSED, 4, |number, group| {
            (0..2).for_each(|_| column::<Int32Type>(group, [(first + number) as i32; 100], &[], &[]));
        })
    };
    let decimals = folder.write("a.parquet", file("required int32 x (DECIMAL(9, 0)); required int32 y;", 20));
    let paths = [decimals, folder.write("b.parquet", file("required int32 x; required int32 y;", 0))];
    let job = Job::cell(1.0).bounds([2.0, 0.0, 4.0, 30.0]).stat("count").unwrap();
    let saved = folder.path("saved");
    let unpruned = Files::open_with(&paths, &ReadOptions::new().read_all(true)).unwrap();
    run_until(&mut Session::cpu().threads(1), &job, &unpruned, &saved, (1, 50)).unwrap_err();

    let mut frames = frames::split(&folder.read("saved"));
    let mut header: serde_json::Value = serde_json::from_slice(&frames[0]).unwrap();
    header["checkpoint"]["release"] = "0.1.0".into();
    header["checkpoint"].as_object_mut().unwrap().remove("skips_row_groups").unwrap();
    header["checkpoint"]["options"].as_object_mut().unwrap().remove("inputs outside the bounds").unwrap();
    frames[0] = header.to_string().into();
    folder.write("saved", frames::join(&folder.read("saved"), frames));

    let files = Files::open(&paths).unwrap();
    run_until(&mut Session::cpu().threads(1), &job, &files, &saved, (1, 250)).unwrap_err();
    let resumed = Session::cpu().run(&job.clone().checkpoint(saved), &files).unwrap();
    let unbroken = Session::cpu().run(&job, &files).unwrap();
    assert!(bits(&resumed) == bits(&unbroken));
    assert_eq!((resumed.report().points, unbroken.report().points.used), (unbroken.report().points, 200));
}
