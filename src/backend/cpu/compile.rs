//! Builds a user's kernel with the system's C++ compiler, and loads it.

use std::ffi::{OsStr, OsString, c_void};
use std::fs;
use std::process::{Command, Stdio};

use libloading::Library;

use crate::plan::{Allocation, Place};
use crate::program::kernel::{ENTRY, Kernel};
use crate::util::cache;
use crate::util::error::{Error, ErrorKind, Result};
use crate::util::host::cannot_spool;
use crate::util::text;

/// The compiler's flags. Floating-point contraction is off so that results agree with the GPU's.
const FLAGS: [&str; 8] = [
    "-std=c++17",
    "-O2",
    "-shared",
    "-fPIC",
    "-ffp-contract=off",
    "-fno-strict-aliasing",
    "-fwrapv",
    "-Werror=return-type",
];

pub(super) type Flush = unsafe extern "C" fn(context: *mut c_void, plane: u64);
type Entry = unsafe extern "C" fn(launch: *const u64, flush: Option<Flush>, context: *mut c_void);

pub(crate) struct Compiled {
    pub(super) entry: Entry,
    pub held: Allocation,
    _library: Library,
    /// The library's folder. It is dropped after the library, since some systems cannot delete a loaded library.
    _folder: tempfile::TempDir,
}

impl Compiled {
    /// `source` is the whole program, of which `kernel` is a part.
    pub(crate) fn new(kernel: &Kernel, source: &str) -> Result<Self> {
        let name = &kernel.name;
        let (compiler, version) = compiler().ok_or_else(|| {
            Error::new(ErrorKind::Kernel, format!("cannot run {name} on the CPU"))
                .because("no C++ compiler was found")
                .help("install g++ or clang++, or set CXX to one; or use --device cuda")
        })?;
        let folder = tempfile::tempdir().map_err(cannot_spool)?;
        let code = folder.path().join("kernel.cpp");
        let library = folder.path().join(libloading::library_filename("kernel"));
        fs::write(&code, source).map_err(cannot_spool)?;
        let run = |arguments: &[&OsStr]| {
            let mut command = Command::new(&compiler[0]);
            command.args(&compiler[1..]).args(FLAGS).arg(&code).args(arguments).stdin(Stdio::null());
            let failure = || Error::new(ErrorKind::Kernel, format!("{name} does not compile"));
            match command.output().map_err(|cause| failure().because(cause))? {
                done if done.status.success() => Ok(done.stdout),
                done => Err(failure().because(text::decode(&done.stderr).trim_end())),
            }
        };
        // The headers that only the compiler can find may have changed too. Its preprocessor gives their text.
        let preprocessed = if kernel.has_foreign_headers() { run(&["-E", "-P"].map(OsStr::new))? } else { Vec::new() };
        let key = format!("{version} {} {FLAGS:?} {}\n{source}", std::env::consts::ARCH, text::digest(&preprocessed));
        let image = cache::get_or_make(&key, || {
            run(&["-o".as_ref(), library.as_ref()])?;
            fs::read(&library).map_err(cannot_spool)
        })?;
        fs::write(&library, &image).map_err(cannot_spool)?;
        let unloadable = |cause: libloading::Error| {
            let cause = std::error::Error::source(&cause).map_or(cause.to_string(), ToString::to_string);
            Error::new(ErrorKind::Kernel, format!("cannot load {name}"))
                .because(cause)
                .help("TMPDIR must be a folder in which programs may run")
        };
        // SAFETY: running the user's code is what they asked for, and kernels/*/entry.cu defines the entry with this
        // type.
        let (entry, library) = unsafe {
            let library = Library::new(library.as_os_str()).map_err(unloadable)?;
            (*library.get::<Entry>(ENTRY).map_err(unloadable)?, library)
        };
        Ok(Self {
            entry,
            held: Allocation::new(&format!("kernel {name}"), Place::Host, 1, image.len()),
            _library: library,
            _folder: folder,
        })
    }
}

pub(crate) fn has_compiler() -> bool {
    compiler().is_some()
}

/// Finds a C++ compiler. Returns the words of its command, and its version text.
fn compiler() -> Option<(Vec<OsString>, String)> {
    let chosen = std::env::var("CXX").ok().filter(|command| !command.trim().is_empty());
    let commands = match chosen.as_deref() {
        Some(command) => vec![command],
        None => vec!["c++", "g++", "clang++"],
    };
    commands.into_iter().find_map(|command| {
        let whole = std::path::Path::new(command).is_file();
        let words: Vec<OsString> =
            if whole { vec![command.into()] } else { command.split_whitespace().map(Into::into).collect() };
        let asked = Command::new(&words[0]).args(&words[1..]).arg("--version").stdin(Stdio::null()).output().ok()?;
        asked.status.success().then(|| (words, format!("{command} {}", String::from_utf8_lossy(&asked.stdout))))
    })
}
