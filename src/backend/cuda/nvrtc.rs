//! NVIDIA's run-time compiler, loaded from wherever it is found. It needs no GPU.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};
use std::sync::{Mutex, Once, PoisonError};

use libloading::Library;

use super::locate;
use crate::util::cache;
use crate::util::error::{Error, ErrorKind, Result};

/// The oldest architecture that the kernels run on. Pascal is the first to add an `f64` atomically.
const OLDEST: i32 = 60;
const DOES_NOT_COMPILE: c_int = 6;
/// An option that NVRTC refuses as soon as its parser has started, since no macro can have this name.
const BAD_MACRO: &str = "-D1=2";

type Program = *mut c_void;
type GetSize = unsafe extern "C" fn(Program, *mut usize) -> c_int;
type GetBytes = unsafe extern "C" fn(Program, *mut u8) -> c_int;

/// Compiled code, and the symbol of each entry point that was asked for.
pub(super) struct Image {
    pub code: Vec<u8>,
    pub symbols: Vec<String>,
}

pub(super) struct Nvrtc {
    library: Library,
    pub path: PathBuf,
    pub version: (i32, i32),
    /// The architectures that this NVRTC can compile for, ascending.
    pub architectures: Vec<c_int>,
    first_compile: Once,
}

impl Nvrtc {
    /// Finds the first NVRTC that suits a driver of this major version, and a card of this architecture.
    pub(super) fn find(driver: i32, architecture: i32) -> Result<&'static Self> {
        if architecture < OLDEST {
            return Err(Error::new(ErrorKind::Device, "the GPU is too old")
                .because(format!("it is sm_{architecture}, and the kernels need sm_{OLDEST} (Pascal) or later"))
                .help("use the CPU"));
        }
        // NVRTC is never unloaded: it keeps state of its own, and loading takes tens of milliseconds.
        static LOADED: Mutex<Vec<&'static Nvrtc>> = Mutex::new(Vec::new());
        let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
        let suits = |nvrtc: &Self| nvrtc.version.0 <= driver && nvrtc.target(architecture).is_some();
        if let Some(nvrtc) = loaded.iter().find(|nvrtc| suits(nvrtc)) {
            return Ok(nvrtc);
        }
        for path in locate::candidates() {
            let is_new = loaded.iter().all(|nvrtc| nvrtc.path != path);
            if is_new && let Some(nvrtc) = Self::load(&path) {
                let nvrtc = &*Box::leak(Box::new(nvrtc));
                loaded.push(nvrtc);
                if suits(nvrtc) {
                    return Ok(nvrtc);
                }
            }
        }
        let mut error = Error::new(
            ErrorKind::Device,
            "the GPU needs NVRTC, NVIDIA's run-time compiler, and none that suits was found",
        );
        for nvrtc in loaded.iter() {
            let (major, minor) = nvrtc.version;
            let path = nvrtc.path.display();
            error = error.because(format!(
                "{path} is version {major}.{minor}, too new for a CUDA {driver} driver or an sm_{architecture} card"
            ));
        }
        Err(error.help(locate::remedy(driver)))
    }

    fn load(path: &Path) -> Option<Self> {
        // SAFETY: these are NVIDIA's libraries, and each function has the signature that nvrtc.h gives it.
        unsafe {
            // NVRTC opens its builtins by name when it first compiles, which fails outside the system's folders unless
            // they are loaded already.
            for builtins in locate::builtins_beside(path) {
                if let Ok(library) = Library::new(&builtins) {
                    std::mem::forget(library);
                }
            }
            let library = Library::new(path.as_os_str()).ok()?;
            let list =
                |name: &str| library.get::<unsafe extern "C" fn(*mut c_int) -> c_int>(name).ok().map(|found| *found);
            let mut version = (0, 0);
            let mut count = 0;
            library.get::<unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int>("nvrtcVersion").ok()?(
                &mut version.0,
                &mut version.1,
            );
            list("nvrtcGetNumSupportedArchs")?(&mut count);
            let mut architectures = vec![0; count as usize];
            list("nvrtcGetSupportedArchs")?(architectures.as_mut_ptr());
            Some(Self { library, path: path.to_owned(), version, architectures, first_compile: Once::new() })
        }
    }

    /// The newest architecture that this NVRTC knows and the card can run.
    fn target(&self, architecture: i32) -> Option<i32> {
        self.architectures.iter().copied().filter(|&known| known <= architecture).max()
    }

    /// Compiles `source`, or takes it from the disk cache. `entries` name its `__global__` functions.
    pub(super) fn build(&self, source: &str, entries: &[&str], architecture: i32) -> Result<Image> {
        let key = format!("nvrtc {:?} {:?} {entries:?}\n{source}", self.version, self.options(architecture));
        let stored = cache::get_or_make(&key, || {
            let Image { code, symbols } = self.compile(source, entries, architecture)?;
            Ok([symbols.join(" ").as_bytes(), b"\n", &code].concat())
        })?;
        let end = memchr::memchr(b'\n', &stored).expect("the entry was made above, and has passed its checksum");
        let symbols = String::from_utf8_lossy(&stored[..end]).split_whitespace().map(String::from).collect();
        Ok(Image { code: stored[end + 1..].to_vec(), symbols })
    }

    /// A card that is newer than the compiler gets PTX, which its driver finishes.
    fn options(&self, architecture: i32) -> [String; 4] {
        let target = match self.target(architecture) {
            Some(older) if older < architecture => format!("compute_{older}"),
            _ => format!("sm_{architecture}"),
        };
        // A fused multiply-add rounds once, which would move points that the CPU puts on the other side of an edge.
        [format!("--gpu-architecture={target}"), "--fmad=false".into(), "--std=c++17".into(), "-default-device".into()]
    }

    /// During the parsing of its first program, NVRTC takes over Ctrl-C and SIGTERM, and would end the process on either.
    /// So its first program is one that fails at once.
    pub(super) fn compile(&self, source: &str, entries: &[&str], architecture: i32) -> Result<Image> {
        self.first_compile.call_once(|| drop(self.compile_with("", &[], &[BAD_MACRO.into()])));
        self.compile_with(source, entries, &self.options(architecture))
    }

    fn compile_with(&self, source: &str, entries: &[&str], options: &[String]) -> Result<Image> {
        let text =
            |text: &str| CString::new(text).map_err(|_| Error::new(ErrorKind::Kernel, "the kernel holds a zero byte"));
        let output = if options[0].contains("compute_") { "PTX" } else { "CUBIN" };
        let options = options.iter().map(|option| text(option)).collect::<Result<Vec<_>>>()?;
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let source = text(source)?;
        let entries = entries.iter().map(|entry| text(entry)).collect::<Result<Vec<_>>>()?;

        type Text = *const c_char;
        // SAFETY: each function has the signature that nvrtc.h gives it, and every string outlives the program.
        unsafe {
            let create: unsafe extern "C" fn(*mut Program, Text, Text, c_int, *const Text, *const Text) -> c_int =
                self.function("nvrtcCreateProgram")?;
            let add_name: unsafe extern "C" fn(Program, Text) -> c_int = self.function("nvrtcAddNameExpression")?;
            let compile: unsafe extern "C" fn(Program, c_int, *const Text) -> c_int =
                self.function("nvrtcCompileProgram")?;
            let lowered: unsafe extern "C" fn(Program, Text, *mut Text) -> c_int =
                self.function("nvrtcGetLoweredName")?;
            let destroy: unsafe extern "C" fn(*mut Program) -> c_int = self.function("nvrtcDestroyProgram")?;

            let mut program = null_mut();
            succeeded(create(&mut program, source.as_ptr(), c"kernel.cu".as_ptr(), 0, null(), null()))?;
            let built = (|| {
                for entry in &entries {
                    succeeded(add_name(program, entry.as_ptr()))?;
                }
                let status = compile(program, options.len() as c_int, options.as_ptr());
                if let Err(failed) = succeeded(status) {
                    let log = self.read(program, "ProgramLog")?;
                    let error = match status {
                        DOES_NOT_COMPILE => Error::new(ErrorKind::Kernel, "the compiler says:"),
                        _ => failed.help(locate::remedy(self.version.0)),
                    };
                    return Err(error.because(String::from_utf8_lossy(&log).trim_end_matches(['\0', '\n'])));
                }
                let symbol = |entry: &CString| {
                    let mut name = null();
                    succeeded(lowered(program, entry.as_ptr(), &mut name))?;
                    Ok(CStr::from_ptr(name).to_string_lossy().into_owned())
                };
                Ok(Image {
                    code: self.read(program, output)?,
                    symbols: entries.iter().map(symbol).collect::<Result<_>>()?,
                })
            })();
            destroy(&mut program);
            built
        }
    }

    /// # Safety
    /// `program` must be live, and `what` one of the outputs that NVRTC gives by a size and then the bytes.
    unsafe fn read(&self, program: Program, what: &str) -> Result<Vec<u8>> {
        // SAFETY: the buffer has the size that NVRTC asked for.
        unsafe {
            let mut size = 0;
            succeeded(self.function::<GetSize>(&format!("nvrtcGet{what}Size"))?(program, &mut size))?;
            let mut bytes = vec![0; size];
            succeeded(self.function::<GetBytes>(&format!("nvrtcGet{what}"))?(program, bytes.as_mut_ptr()))?;
            Ok(bytes)
        }
    }

    /// # Safety
    /// `F` must be the function's type.
    unsafe fn function<F: Copy>(&self, name: &str) -> Result<F> {
        // SAFETY: the caller vouches for the type, and the library is never unloaded.
        let found = unsafe { self.library.get::<F>(name) };
        found.map(|found| *found).map_err(|_| {
            Error::new(ErrorKind::Device, format!("{} has no {name}", self.path.display()))
                .help(locate::remedy(self.version.0))
        })
    }
}

fn succeeded(status: c_int) -> Result<()> {
    if status == 0 { Ok(()) } else { Err(Error::new(ErrorKind::Device, format!("NVRTC failed with status {status}"))) }
}
