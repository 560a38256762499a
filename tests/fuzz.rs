//! Seeded fuzzing of every reader: a damaged file gives a result or an error, with no panic and no large allocation.
//!
//! This is a program of its own because it watches the allocator. `GRIDFOLD_FUZZ=N` tries N changes of each file.

#[path = "suite/support"]
#[allow(dead_code, reason = "the rest of it serves the other tests")]
mod support {
    pub mod frames;
    pub mod laszip;
    pub mod samples;
    pub mod survey;
}

use std::alloc::{GlobalAlloc, Layout, System};
use std::panic::catch_unwind;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use fastrand::Rng;
use gridfold::{Files, Grid, Job, ReadOptions, Session};
use support::samples::{RAW, cloud, every_format};

/// The files are a few kilobytes, so this leaves room only for the readers' fixed buffers.
const LARGEST_ALLOWED: usize = 32 << 20;
static LARGEST: AtomicUsize = AtomicUsize::new(0);
/// The tests share the allocator, so they take turns.
static TURN: Mutex<()> = Mutex::new(());

struct Watched;

// SAFETY: every call is passed to the system's allocator unchanged.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST.fetch_max(layout.size(), Ordering::Relaxed);
        // SAFETY: the caller's promises are those that the system needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Watched = Watched;

#[rustfmt::skip]
const TROUBLE: [&[u8]; 24] = [
    b"\0\0\0\0", b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", b"\xff\xff\xff\xff\xff\xff\xff\xff", b"\xfe\xff\xff\xff\x07",
    b"\0\0\0\0\0\0\xf8\x7f", b"\x01", b"\x80", b"0", b"-1", b"4294967295", b"18446744073709551615", b"1e999", b"nan",
    b"\n", b"\r", b"\"", b",", b" ", b"(", b"#", b"list ", b"_", b"\xc3\xa9",
];

fn change(bytes: &mut Vec<u8>, random: &mut Rng) {
    // Headers and footers are where a byte matters most.
    let (length, near) = (bytes.len(), random.usize(..=bytes.len().min(700)));
    let at = [near, near / 3, length - near, random.usize(..=length)][random.usize(..4)];
    let trouble = TROUBLE[random.usize(..TROUBLE.len())].to_vec();
    let (replaced, with) = match random.u8(..16) {
        0 => (length, Vec::new()),
        1 => (random.usize(1..20), Vec::new()),
        2 => (0, bytes[random.usize(at.saturating_sub(40)..=at)..at].to_vec()),
        3..6 => (random.usize(..3), trouble),
        6..11 => (trouble.len(), trouble),
        _ => (1, vec![random.u8(..)]),
    };
    bytes.splice(at..length.min(at + replaced), with);
}

/// Otherwise E57's checksums would hide every change from the code behind them.
fn mend_checksums(bytes: &mut [u8]) {
    for page in bytes.as_chunks_mut::<1024>().0 {
        let checksum = crc32c::crc32c(&page[..1020]);
        page[1020..].copy_from_slice(&checksum.to_be_bytes());
    }
}

fn read(path: &Path, options: &ReadOptions, indexed: bool) -> gridfold::Result<()> {
    let files = Files::open_with([path], options)?;
    let names =
        files.columns().iter().map(|column| column.name()).filter(|name| name.chars().all(char::is_alphanumeric));
    let job = Job::cell(10.0).bounds([0.0, 0.0, 40.0, 40.0]).stat(if indexed { "max(index)" } else { "count" })?;
    let job = names.take(8).try_fold(job, |job, name| job.stat(&format!("sum(\"{name}\")")))?;
    Session::cpu().threads(1).run(&job, &files).map(drop)
}

fn rounds() -> u64 {
    std::env::var("GRIDFOLD_FUZZ").map_or(150, |rounds| rounds.parse().unwrap())
}

#[test]
fn no_change_to_a_file_causes_a_panic_or_a_large_allocation() {
    let (_turn, rounds) = (TURN.lock(), rounds());
    let (folder, mut faults) = (tempfile::tempdir().unwrap(), Vec::new());
    for (name, sound) in every_format(&cloud(24)) {
        let (path, mut refused) = (folder.path().join(name), 0);
        for seed in 0..rounds {
            let (mut random, mut bytes) = (Rng::with_seed(seed), sound.clone());
            (0..seed.min(1 + seed % 3)).for_each(|_| change(&mut bytes, &mut random));
            if name.ends_with("e57") {
                mend_checksums(&mut bytes);
            }
            std::fs::write(&path, bytes).unwrap();
            let options = ReadOptions::new().skip_bad(random.bool());
            let options = if name == "raw" { options.raw(RAW.parse().unwrap()) } else { options };
            let indexed = random.bool();
            LARGEST.store(0, Ordering::Relaxed);
            match catch_unwind(|| read(&path, &options, indexed)) {
                Err(_) => faults.push(format!("{name}, seed {seed}: a panic")),
                // Seed 0 changes nothing.
                Ok(Err(error)) if seed == 0 => faults.push(error.to_string()),
                Ok(read) => refused += u64::from(read.is_err()),
            }
            let largest = LARGEST.load(Ordering::Relaxed);
            faults.extend((largest > LARGEST_ALLOWED).then(|| format!("{name}, seed {seed}: {largest} bytes at once")));
        }
        assert!(refused > 0, "no change to {name} was noticed");
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// A state with one frame changed, and lengths and checksums that hide it.
fn changed_state(sound: &[u8], random: &mut Rng) -> Vec<u8> {
    const NUMBERS: [&str; 8] =
        ["0", "1", "2", "64", "4000", "268435456", "4611686018427387904", "18446744073709551615"];
    let mut frames = support::frames::split(sound);
    // Most changes to JSON only break it, so numbers are also swapped for others.
    let header = &mut frames[0];
    let starts: Vec<_> =
        (1..header.len()).filter(|&at| header[at].is_ascii_digit() && !header[at - 1].is_ascii_digit()).collect();
    let start = starts[random.usize(..starts.len())];
    let digits = header[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    match random.usize(..4) {
        frame @ 0..2 => change(&mut frames[frame], random),
        _ => drop(header.splice(start..start + digits, NUMBERS[random.usize(..NUMBERS.len())].bytes())),
    }
    support::frames::join(sound, frames)
}

/// Returns the bytes that the state's planes took, which do not come from the allocator.
fn read_state(bytes: &[u8], sound: &[u8]) -> gridfold::Result<u64> {
    let grid = Grid::from_bytes(bytes)?;
    let taken = grid.report().memory.host_bytes;
    let again = Grid::from_bytes(&grid.to_bytes()?).expect("what was written can be read");
    for grid in Grid::merge([again, Grid::from_bytes(sound)?]).into_iter().chain([grid]) {
        if grid.geometry().shape().into_iter().fold(1, usize::saturating_mul) < 10_000 {
            grid.names().into_iter().try_for_each(|name| grid.array(name).map(drop))?;
        }
    }
    Ok(taken)
}

#[test]
fn no_change_to_a_state_causes_a_panic_or_a_large_allocation() {
    let states: [&[u8]; 6] = [
        include_bytes!("states/1/exact.gridfold"),
        include_bytes!("states/1/floats.gridfold"),
        include_bytes!("states/1/voxels.gridfold"),
        include_bytes!("states/1/kernel.gridfold"),
        include_bytes!("states/1/unfinished.checkpoint"),
        include_bytes!("states/3/columns.gridfold"),
    ];
    let (_turn, mut faults) = (TURN.lock(), Vec::new());
    for (number, sound) in states.into_iter().enumerate() {
        let mut outcomes = [0; 2];
        for seed in 0..4 * rounds() {
            let bytes = changed_state(sound, &mut Rng::with_seed(seed));
            LARGEST.store(0, Ordering::Relaxed);
            let Ok(read) = catch_unwind(|| read_state(&bytes, sound)) else {
                faults.push(format!("state {number}, seed {seed}: a panic"));
                continue;
            };
            outcomes[usize::from(read.is_ok())] += 1;
            let largest = LARGEST.load(Ordering::Relaxed).max(read.unwrap_or(0) as usize);
            faults.extend((largest > 1 << 20).then(|| format!("state {number}, seed {seed}: {largest} bytes at once")));
        }
        assert!(outcomes.iter().all(|&count| count > 0), "state {number} was refused and read {outcomes:?} times");
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
