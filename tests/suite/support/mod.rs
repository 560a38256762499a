//! What the tests share.

pub mod agreement;
pub mod device;
mod emulator;
pub mod frames;
pub mod laszip;
pub mod polygons;
pub mod restless;
pub mod samples;
pub mod scatter;
pub mod scene;
pub mod server;
pub mod survey;

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::OnceLock;

use gridfold::{Cancel, Files, Grid, Job, Progress, Result, Session};

/// Names the test and says so on the real standard error, past the harness, which would hide it.
pub fn skipped(what: &str) {
    let thread = std::thread::current();
    let line = format!("SKIPPED in {}: {what}\n", thread.name().unwrap_or("a test"));
    std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes()).unwrap();
}

/// The same job, which cancels itself once it has come so far.
pub fn cancelled_when(job: Job, is_far_enough: impl Fn(Progress) -> bool + Send + Sync + 'static) -> Job {
    let cancel = Cancel::new();
    job.cancel(&cancel).progress(move |progress| {
        if is_far_enough(progress) {
            cancel.cancel();
        }
    })
}

pub fn on_real_gpu() -> bool {
    std::env::var_os("GRIDFOLD_TEST_GPU").is_some()
}

/// Whether `cuda` can be opened, in this process and in those that [`Folder::command`] starts.
///
/// If it cannot, the test says that it was skipped. With `GRIDFOLD_REQUIRE_TOOLS` set, the test fails instead.
pub fn has_gpu() -> bool {
    // One session stays open, which spares every test the making of a context.
    static READY: OnceLock<Option<std::sync::Mutex<Session>>> = OnceLock::new();
    let open = || (on_real_gpu() || emulator::folder().is_some()).then(|| Session::cuda(0).unwrap().into());
    if READY.get_or_init(open).is_some() {
        return true;
    }
    let why = "the CUDA back end needs Linux and a C++ compiler, or a GPU and GRIDFOLD_TEST_GPU=1";
    assert!(std::env::var_os("GRIDFOLD_REQUIRE_TOOLS").is_none(), "GRIDFOLD_REQUIRE_TOOLS is set, and {why}");
    // Each test has a thread of its own, and may ask many times.
    thread_local!(static SAID: Cell<bool> = const { Cell::new(false) });
    if !SAID.replace(true) {
        skipped(why);
    }
    false
}

pub fn devices() -> Vec<&'static str> {
    if has_gpu() { vec!["cpu", "cuda"] } else { vec!["cpu"] }
}

pub fn sessions() -> impl Iterator<Item = Session> {
    devices().into_iter().map(|device| device.parse().unwrap())
}

/// Every band, end to end, as bits, so that NaN equals itself.
pub fn bits(grid: &Grid) -> Vec<u64> {
    let canonical = |value: f64| if value.is_nan() { f64::NAN } else { value }.to_bits();
    grid.names().into_iter().flat_map(|name| grid.array(name).unwrap()).map(|&value| canonical(value)).collect()
}

/// The bands of a grid with one cell.
pub fn totals(grid: &Grid) -> Vec<f64> {
    bits(grid).into_iter().map(f64::from_bits).collect()
}

/// These statistics over all the points of some files.
pub fn summarise(paths: &[&Path], statistics: &str) -> Result<Vec<f64>> {
    let job = Job::shape([1, 1]).bounds([-1e15, -1e15, 1e15, 1e15]).stat(statistics)?;
    Ok(totals(&Session::cpu().run(&job, &Files::open(paths)?)?))
}

#[track_caller]
pub fn assert_says(text: impl ToString, phrases: &[&str]) {
    let text = text.to_string();
    assert!(phrases.iter().all(|phrase| text.contains(phrase)), "expected {phrases:?} in:\n{text}");
}

/// A temporary folder, in which the command runs.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// A shell line in which `gridfold` is the program under test. Processor time is limited, so that an endless job
    /// that misses its signal fails its test.
    pub fn command(&self, line: &str) -> Command {
        let built = Path::new(env!("CARGO_BIN_EXE_gridfold")).parent().unwrap();
        let programs = std::env::var_os("GRIDFOLD_TEST_PROGRAMS").map_or(built.into(), PathBuf::from);
        let mut command = Command::new("sh");
        command.args(["-c", &format!("ulimit -t 300; {line}")]).current_dir(self.0.path());
        command.env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()));
        // No test may use the developer's own account or endpoint.
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("AWS_")) {
            command.env_remove(name);
        }
        command.env("AWS_CONFIG_FILE", "aws-config").env("AWS_SHARED_CREDENTIALS_FILE", "aws-credentials");
        if let Some(emulator) = (!on_real_gpu()).then(emulator::folder).flatten() {
            command.env("LD_LIBRARY_PATH", emulator);
        }
        command
    }

    /// Standard output and standard error, of a line that must end with this status.
    #[track_caller]
    pub fn expect(&self, status: i32, line: &str) -> (String, String) {
        let Output { status: found, stdout, stderr } = self.command(line).output().unwrap();
        let [out, said] = [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        assert_eq!(found.code(), Some(status), "{line}\n{said}");
        (out, said)
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        self.expect(0, line).0
    }
}
