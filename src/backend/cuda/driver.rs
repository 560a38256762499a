//! Starts the CUDA driver, describes its devices, and puts its errors into words.

use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;

use super::link;
use super::sys::{self, CUdevice, CUresult};
use crate::plan::cost::{GpuCapacity, Link};
use crate::util::error::{Error, ErrorKind, Result};

/// The codes for an illegal address, a timeout, an assertion, and the hardware's other exceptions. After such a fault,
/// every call fails.
const FAULTS: [u32; 11] = [226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721];

const SPAWN: &str =
    "start new processes without a fork: in Python, with multiprocessing's `spawn` or `forkserver` method";

fn forked() -> Error {
    Error::new(ErrorKind::Device, "CUDA cannot be used after a fork")
        .because("this process was forked from one that had already started the driver")
        .help(SPAWN)
}

/// Turns a driver status into a result. `doing` completes "the GPU failed to ...".
pub(super) fn check(result: CUresult, doing: &str) -> Result<()> {
    if result == sys::SUCCESS {
        return Ok(());
    }
    let mut text = std::ptr::null();
    // SAFETY: the driver points `text` at a static string, or leaves it null.
    let text = unsafe {
        sys::cuGetErrorString(result, &mut text);
        if text.is_null() { "unknown".into() } else { CStr::from_ptr(text).to_string_lossy() }
    };
    let error =
        |kind| Error::new(kind, format!("the GPU failed to {doing}")).because(format!("{text} (CUDA error {result})"));
    Err(match result {
        sys::OUT_OF_MEMORY => error(ErrorKind::Memory)
            .help("other programs may hold its memory; set a lower memory limit, or use the CPU"),
        code if FAULTS.contains(&code) => error(ErrorKind::Kernel)
            .because("a fault spoils the CUDA context for this whole process, other libraries' work included")
            .help("restart the process before it uses the GPU again"),
        _ => error(ErrorKind::Device),
    })
}

/// Makes a driver call that has an output argument, and returns that output if the call succeeded.
pub(super) fn fetch<T>(mut value: T, doing: &str, call: impl FnOnce(&mut T) -> CUresult) -> Result<T> {
    check(call(&mut value), doing).map(|()| value)
}

/// Starts the driver, once, and gives its status.
fn initialise() -> CUresult {
    static STATUS: OnceLock<CUresult> = OnceLock::new();
    // SAFETY: it takes no pointer.
    *STATUS.get_or_init(|| unsafe { sys::cuInit(0) })
}

/// Why this machine has no GPU at all, and the remedy. `None` if it has a GPU, even a failing one.
fn absence() -> Option<(&'static str, &'static str)> {
    const INSTALL: &str = "install the driver, or use the CPU";
    if !sys::is_installed() {
        return Some(("the NVIDIA driver (libcuda) was not found", INSTALL));
    }
    match initialise() {
        sys::STUB_LIBRARY => {
            Some(("the libcuda that was found is the CUDA toolkit's stub, not the NVIDIA driver", INSTALL))
        }
        sys::NO_DEVICE => Some(("the NVIDIA driver sees no device", "check CUDA_VISIBLE_DEVICES, or use the CPU")),
        _ => None,
    }
}

/// Whether there is no GPU, in which case running a job on the CPU needs no explanation.
pub(crate) fn is_absent() -> bool {
    absence().is_some()
}

/// What a GPU can do. This starts the driver, and opens no context. `None` if the driver cannot say.
pub(crate) fn capacity(ordinal: usize) -> Option<GpuCapacity> {
    Some(Driver::start().ok()?.card(ordinal).ok()?.capacity())
}

/// Fails unless there is a GPU with this number.
pub(crate) fn expect_gpu(ordinal: usize) -> Result<()> {
    Driver::start()?.card(ordinal).map(drop)
}

/// Proof that the driver is loaded and started.
#[derive(Clone, Copy)]
pub(super) struct Driver {
    /// The newest CUDA version that the driver supports, as major and minor.
    pub version: (i32, i32),
    pub devices: usize,
}

/// A GPU, as the driver describes it with no context.
#[derive(Clone, Debug)]
pub(super) struct Card {
    pub ordinal: usize,
    pub handle: CUdevice,
    pub name: String,
    /// 90 for compute capability 9.0.
    pub architecture: i32,
    pub processors: usize,
    pub memory: u64,
    /// Whether its memory is the host's, as on Jetson.
    pub is_integrated: bool,
    pub link: Link,
}

impl Card {
    pub(super) fn capacity(&self) -> GpuCapacity {
        GpuCapacity { processors: self.processors, link: self.link }
    }
}

impl Driver {
    pub(super) fn start() -> Result<Self> {
        static DRIVER: OnceLock<(Result<Driver>, u32)> = OnceLock::new();
        let (driver, process) = DRIVER.get_or_init(|| (Self::load(), std::process::id()));
        let driver = driver.clone()?;
        if *process == std::process::id() { Ok(driver) } else { Err(forked()) }
    }

    fn load() -> Result<Self> {
        if let Some((why, remedy)) = absence() {
            return Err(Error::new(ErrorKind::Device, "there is no GPU to use").because(why).help(remedy));
        }
        check(initialise(), "start").map_err(|error| match initialise() {
            // That is what the driver says if another library started it before the fork.
            sys::NOT_INITIALIZED => error.because("CUDA cannot be used after a fork").help(SPAWN),
            _ => error.help("check the driver with nvidia-smi, or use the CPU"),
        })?;
        // SAFETY: the driver is started, and each pointer is to a live local.
        unsafe {
            let version = fetch(0, "state its version", |out| sys::cuDriverGetVersion(out))?;
            let devices = fetch(0, "list its devices", |out| sys::cuDeviceGetCount(out))?;
            Ok(Self { version: (version / 1000, version % 1000 / 10), devices: devices as usize })
        }
    }

    pub(super) fn card(self, ordinal: usize) -> Result<Card> {
        const DOING: &str = "describe itself";
        if ordinal >= self.devices {
            return Err(Error::new(ErrorKind::Device, format!("there is no GPU number {ordinal}"))
                .because(format!("the driver sees {}, numbered from 0", self.devices))
                .help("`gridfold devices` lists them"));
        }
        // SAFETY: the driver is started, and each pointer is to a live local of the stated size.
        unsafe {
            let handle = fetch(0, DOING, |out| sys::cuDeviceGet(out, ordinal as c_int))?;
            let attribute = |which| fetch(0, DOING, |out| sys::cuDeviceGetAttribute(out, which, handle));
            let name = fetch([0 as c_char; 256], DOING, |out| sys::cuDeviceGetName(out.as_mut_ptr(), 255, handle))?;
            let is_integrated = attribute(sys::INTEGRATED)? != 0;
            // That is so over NVLink, as on Grace Hopper, whose PCIe link carries no points.
            let shares_page_tables =
                attribute(sys::PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES).is_ok_and(|on| on != 0);
            let address = fetch([0 as c_char; 32], DOING, |out| sys::cuDeviceGetPCIBusId(out.as_mut_ptr(), 31, handle));
            let link = match address {
                _ if is_integrated || shares_page_tables => Link::Direct,
                Ok(address) => link::of_address(&CStr::from_ptr(address.as_ptr()).to_string_lossy()),
                Err(_) => Link::Unknown,
            };
            Ok(Card {
                ordinal,
                handle,
                name: CStr::from_ptr(name.as_ptr()).to_string_lossy().into_owned(),
                architecture: 10 * attribute(sys::COMPUTE_CAPABILITY_MAJOR)?
                    + attribute(sys::COMPUTE_CAPABILITY_MINOR)?,
                processors: attribute(sys::MULTIPROCESSOR_COUNT)? as usize,
                memory: fetch(0, DOING, |out| sys::cuDeviceTotalMem_v2(out, handle))? as u64,
                is_integrated,
                link,
            })
        }
    }
}
