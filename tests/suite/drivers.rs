//! Machines with an unusual driver, which the emulator stands in for.

use crate::support::{Folder, assert_says, has_gpu, on_real_gpu, skipped};

/// A job that `auto` would give to a GPU, and that reads no points.
const LARGE_PLAN: &str = "gridfold grid synthetic:900G --cell 0.25 --radius 1 --stat mean,std --threads 1 --dry-run";
const SMALL_JOB: &str = "gridfold grid synthetic:9 --cell 1000 --stat count -o -";

fn is_emulated() -> bool {
    if on_real_gpu() {
        skipped("a test of an unusual driver needs the emulated one");
    }
    !on_real_gpu() && has_gpu()
}

#[test]
fn the_toolkits_stub_does_not_hide_the_driver() {
    if !has_gpu() {
        return;
    }
    let folder = Folder::new();
    folder.write("stubs/stub.cpp", "extern \"C\" int cuInit(unsigned) { return 34; }");
    folder.run("c++ -shared -fPIC stubs/stub.cpp -o stubs/libcuda.so");
    let out = folder.run(&format!("LD_LIBRARY_PATH=stubs:$LD_LIBRARY_PATH {SMALL_JOB} --device cuda"));
    assert_eq!(out, "x,y,count\n500,500,9\n");

    folder.run("cp stubs/libcuda.so stubs/libcuda.so.1");
    let said = folder.expect(1, &format!("LD_LIBRARY_PATH=stubs {SMALL_JOB} --device cuda")).1;
    assert_says(said, &["the CUDA toolkit's stub", "install the driver"]);
}

#[test]
fn auto_says_why_a_driver_did_not_start_whatever_its_status() {
    if !is_emulated() {
        return;
    }
    let folder = Folder::new();
    let plan = |status: u32| {
        let (out, said) = folder.expect(0, &format!("EMULATOR_START={status} {LARGE_PLAN}"));
        out + &said
    };
    // The driver and its kernel module differ in version; and a status that no driver has yet.
    for status in [803, 12_345] {
        let error = format!("CUDA error {status}");
        assert_says(plan(status), &["the GPU would have been quicker", &error, "nvidia-smi"]);
        assert_says(folder.expect(1, &format!("EMULATOR_START={status} {SMALL_JOB} --device cuda")).1, &[&error]);
    }
    const NO_DEVICE: u32 = 100;
    assert!(!plan(NO_DEVICE).contains("quicker"));
}

#[test]
fn an_integrated_gpu_plans_within_half_of_the_hosts_free_memory() {
    if !is_emulated() {
        return;
    }
    let folder = Folder::new();
    // The planes take 80 GB, so one pass takes all that the plan allows.
    let job = "gridfold grid synthetic:9000G --cell 0.01 --bounds 0,0,1000,1000 --device cuda --dry-run";
    let device_bytes = |variables: &str| {
        let plan = folder.run(&format!("{variables} {job}"));
        let total = plan.lines().find(|line| line.starts_with("device") && line.ends_with("in all")).unwrap();
        total.split_whitespace().nth(1).unwrap().replace(',', "").parse::<u64>().unwrap()
    };
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    let (on_a_card, integrated) = (device_bytes(""), device_bytes("EMULATOR_INTEGRATED=1"));
    assert!(on_a_card <= 1 << 30 && integrated != on_a_card, "{on_a_card}, {integrated}");
    assert!(integrated <= system.total_memory() / 2, "{integrated}");
}

/// Whether planning a job on `auto` starts the driver, and whether it opens a context.
fn touches(folder: &Folder, variables: &str, job: &str) -> [bool; 2] {
    let said = folder.expect(0, &format!("EMULATOR_ANNOUNCE=1 {variables} gridfold grid {job} --dry-run")).1;
    ["the driver is started", "a context is opened"].map(|words| said.contains(words))
}

#[test]
fn auto_asks_about_the_link_only_if_some_gpu_could_win() {
    if !is_emulated() {
        return;
    }
    let folder = Folder::new();
    assert_eq!(touches(&folder, "", "synthetic:1M --cell 10"), [false, false]);
    // So many threads fold quicker than PCIe could carry the points.
    let job = "synthetic:900G --cell 10 --threads 1024";
    assert_eq!(touches(&folder, "", job), [true, false]);
    assert_eq!(touches(&folder, "EMULATOR_INTEGRATED=1", job), [true, true]);
}

#[test]
fn auto_gives_laz_only_to_a_gpu_with_enough_processors() {
    if !is_emulated() {
        return;
    }
    let folder = Folder::new();
    folder.run("gridfold thin synthetic:50k --cell 0.01 --device cpu -o tile.laz");
    folder.write("tiles", "tile.laz\n".repeat(1000));
    let job = "@tiles --cell 10 --threads 16";
    assert_eq!(touches(&folder, "EMULATOR_PROCESSORS=1", job), [true, false]);
    assert_eq!(touches(&folder, "EMULATOR_PROCESSORS=132", job), [true, true]);
}
