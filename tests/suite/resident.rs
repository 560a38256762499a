//! The command's peak resident memory on the CPU, which is at most `--memory` and 32 MiB.

#![cfg(target_os = "linux")]

use std::time::Duration;

use crate::support::{Folder, assert_says};

const LIMIT_MIB: u64 = 8;
/// For the program itself, its threads and its writers.
const BESIDES_MIB: u64 = 32;

/// Runs a `gridfold` line under the limit. The peak is polled, since a child's own account starts from its parent's.
#[track_caller]
fn assert_within_limit(folder: &Folder, line: &str) {
    let limited = format!("exec {line} -q --threads 2 --memory {LIMIT_MIB}MiB");
    let mut child = folder.command(&limited).spawn().unwrap();
    let mut peak_kib = 0;
    while child.try_wait().unwrap().is_none() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        if let Some(peak) = status.lines().find_map(|line| line.strip_prefix("VmHWM:")) {
            peak_kib = peak.trim().trim_end_matches(" kB").parse().unwrap();
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    assert!(child.wait().unwrap().success(), "{line}");
    let peak = peak_kib / 1024;
    assert!((1..=LIMIT_MIB + BESIDES_MIB).contains(&peak), "{peak} MiB for {line}");
}

#[test]
fn a_picture_is_not_held_whole() {
    let folder = Folder::new();
    assert_within_limit(&folder, "gridfold grid synthetic:30k --cell 0.35 --device cpu -o a.png");
}

#[test]
fn a_merge_holds_only_a_window_however_its_cells_are_spread() {
    let folder = Folder::new();
    folder.write("stray.csv", "x,y,z\n9000,900000,1\n");
    let job = "--cell 0.1 --stat min,max,std,first,last --device cpu -q";
    folder.run(&format!("gridfold grid synthetic:400k {job} -o site.gridfold"));
    folder.run(&format!("gridfold grid stray.csv {job} -o stray.gridfold"));
    let merge = "gridfold merge site.gridfold stray.gridfold";
    assert_within_limit(&folder, &format!("{merge} -o windows.gridfold"));
    folder.run(&format!("{merge} -o whole.gridfold"));
    assert!(folder.read("windows.gridfold") == folder.read("whole.gridfold"));
}

#[test]
fn a_large_ground_waits_in_a_file_and_a_smaller_one_is_counted() {
    let folder = Folder::new();
    // It takes 50 MB as `f64`.
    folder.run("gridfold grid synthetic:30k --cell 0.4 --device cpu -o dtm.tif");
    let job = "gridfold grid synthetic:30k --cell 10 --ground dtm.tif --stat 'min(height),max(height)' --device cpu";
    assert_within_limit(&folder, &format!("{job} -o limited.csv"));
    let unlimited = folder.run(&format!("{job} -o -"));
    assert!(folder.read("limited.csv") == unlimited.as_bytes());
    assert_says(folder.run(&format!("{job} --memory 1GiB --dry-run")), &["the ground"]);
}
