//! Builds a user's kernel with the system's C++ compiler, and loads it.

use std::ffi::{OsString, c_void};
use std::fs;
use std::process::{Command, Stdio};

use libloading::Library;

use crate::cache;
use crate::error::{Error, ErrorKind, Result};
use crate::host::cannot_spool;
use crate::kernel::ENTRY;
use crate::plan::{Allocation, Place};

/// Contraction is off so that results agree with the GPU's.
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
    /// Dropped after the library, since some systems cannot delete one that is loaded.
    _folder: tempfile::TempDir,
}

impl Compiled {
    /// `name` is what the user calls it.
    pub(crate) fn new(name: &str, source: &str) -> Result<Self> {
        let (compiler, version) = compiler().ok_or_else(|| {
            Error::new(ErrorKind::Kernel, format!("cannot run {name} on the CPU"))
                .because("no C++ compiler was found")
                .help("install g++ or clang++, or set CXX to one; or use --device cuda")
        })?;
        let folder = tempfile::tempdir().map_err(cannot_spool)?;
        let (code, library) =
            (folder.path().join("kernel.cpp"), folder.path().join(libloading::library_filename("kernel")));
        let image = cache::get_or_make(&format!("{version} {} {FLAGS:?}\n{source}", std::env::consts::ARCH), || {
            fs::write(&code, source).map_err(cannot_spool)?;
            let built = Command::new(&compiler[0])
                .args(&compiler[1..])
                .args(FLAGS)
                .arg(&code)
                .arg("-o")
                .arg(&library)
                .stdin(Stdio::null())
                .output();
            let failure = || Error::new(ErrorKind::Kernel, format!("{name} does not compile"));
            match built.map_err(|cause| failure().because(cause))? {
                built if built.status.success() => fs::read(&library).map_err(cannot_spool),
                built => Err(failure().because(String::from_utf8_lossy(&built.stderr).trim_end())),
            }
        })?;
        fs::write(&library, &image).map_err(cannot_spool)?;
        let unloadable = |cause: libloading::Error| {
            let cause = std::error::Error::source(&cause).map_or(cause.to_string(), ToString::to_string);
            Error::new(ErrorKind::Kernel, format!("cannot load {name}"))
                .because(cause)
                .help("TMPDIR must be a folder in which programs may run")
        };
        // SAFETY: running the user's code is what they asked for, and kernels/*_entry.cu defines the entry with this type.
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

/// The words of the command, and what it says of its version.
fn compiler() -> Option<(Vec<OsString>, String)> {
    let chosen = std::env::var("CXX").ok().filter(|command| !command.trim().is_empty());
    let commands = chosen.as_deref().map_or(vec!["c++", "g++", "clang++"], |command| vec![command]);
    commands.into_iter().find_map(|command| {
        let whole = std::path::Path::new(command).is_file();
        let words: Vec<OsString> =
            if whole { vec![command.into()] } else { command.split_whitespace().map(Into::into).collect() };
        let asked = Command::new(&words[0]).args(&words[1..]).arg("--version").stdin(Stdio::null()).output().ok()?;
        asked.status.success().then(|| (words, format!("{command} {}", String::from_utf8_lossy(&asked.stdout))))
    })
}
