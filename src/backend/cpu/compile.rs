//! Builds a user's kernel with the system's C++ compiler, and loads it.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::process::{Command, Stdio};

use libloading::Library;

use crate::plan::{Allocation, Place};
use crate::program::kernel::{CellRun, ENTRY, Kernel, Stage};
use crate::util::cache;
use crate::util::error::{Error, ErrorKind, Result};
use crate::util::host::cannot_spool;
use crate::util::text;

/// The compiler's flags. Floating-point contraction is off so that results agree with the GPU's.
const FLAGS: [&str; 11] = [
    "-std=c++17",
    "-O3",
    // Without these three, a kernel's functions could not be inlined, nor its loops use vector instructions.
    "-fno-semantic-interposition",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-shared",
    "-fPIC",
    "-ffp-contract=off",
    "-fno-strict-aliasing",
    "-fwrapv",
    "-Werror=return-type",
];

/// Leaves out kernels/host/vector_types.h.
const OWN_VECTOR_TYPES: &str = "-DGF_OWN_VECTOR_TYPES";

type Entry = unsafe extern "C" fn(launch: *const u64, give_way: extern "C" fn());
type CellEntry = unsafe extern "C" fn(launch: *const u64, cells: &CellRun);

pub(crate) struct Compiled {
    pub(super) entry: Entry,
    /// For each of the kernel's functions that is called once for each cell.
    cell_entries: Vec<(Stage, CellEntry)>,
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
        let flags = [&FLAGS[..], instruction_flags()].concat();
        let run = |arguments: &[&OsStr]| {
            let mut command = Command::new(&compiler[0]);
            command.args(&compiler[1..]).args(&flags).arg(&code).args(arguments).stdin(Stdio::null());
            let failure = || Error::new(ErrorKind::Kernel, format!("{name} does not compile"));
            match command.output().map_err(|cause| failure().because(cause))? {
                done if done.status.success() => Ok(done.stdout),
                done => Err(failure().because(text::decode(&done.stderr).trim_end())),
            }
        };
        // The headers that only the compiler can find may have changed too. Its preprocessor gives their text.
        let preprocessed = if kernel.has_foreign_headers() { run(&["-E", "-P"].map(OsStr::new))? } else { Vec::new() };
        let key = format!("{version} {} {flags:?} {}\n{source}", std::env::consts::ARCH, text::digest(&preprocessed));
        let image = cache::get_or_make(&key, || {
            // A kernel that defines its own `float3` builds only without ours.
            let with_own_types = || run(&[OWN_VECTOR_TYPES.as_ref(), "-o".as_ref(), library.as_ref()]);
            run(&["-o".as_ref(), library.as_ref()]).or_else(|error| with_own_types().map_err(|_| error))?;
            fs::read(&library).map_err(cannot_spool)
        })?;
        fs::write(&library, &image).map_err(cannot_spool)?;
        let unloadable = |cause: libloading::Error| {
            let cause = std::error::Error::source(&cause).map_or(cause.to_string(), ToString::to_string);
            Error::new(ErrorKind::Kernel, format!("cannot load {name}"))
                .because(cause)
                .help("TMPDIR must be a folder in which programs may run")
        };
        // SAFETY: running the user's code is what they asked for, and kernels/*/entry.cu defines the entries with
        // these types.
        let (entry, cell_entries, library) = unsafe {
            let library = Library::new(library.as_os_str()).map_err(unloadable)?;
            let cell_entry = |stage: Stage| Ok((stage, *library.get::<CellEntry>(stage.entry()).map_err(unloadable)?));
            let cell_entries = kernel.declared.cell_stages().into_iter().map(cell_entry).collect::<Result<_>>()?;
            (*library.get::<Entry>(ENTRY).map_err(unloadable)?, cell_entries, library)
        };
        Ok(Self {
            entry,
            cell_entries,
            held: Allocation::new(&format!("kernel {name}"), Place::Host, 1, image.len()),
            _library: library,
            _folder: folder,
        })
    }

    pub(super) fn cell_entry(&self, wanted: Stage) -> Option<CellEntry> {
        self.cell_entries.iter().find(|(stage, _)| *stage == wanted).map(|&(_, entry)| entry)
    }
}

/// The instructions that this processor has, beyond those of every processor of its kind.
fn instruction_flags() -> &'static [&'static str] {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        return &["-mavx2", "-mfma"];
    }
    &[]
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
