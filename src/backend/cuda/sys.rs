//! The functions of the CUDA driver that gridfold calls, as cuda.h declares them. They are found at run time.
//!
//! A status is a plain number here, because a newer driver can return one that no list of ours has.

#![expect(non_snake_case, clippy::too_many_arguments, reason = "these are the driver's own names and signatures")]

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::{LazyLock, OnceLock};

use libloading::Library;

pub(crate) type CUresult = u32;
pub(crate) type CUdevice = c_int;
pub(crate) type CUdeviceptr = u64;
pub(crate) type CUcontext = *mut c_void;
pub(crate) type CUstream = *mut c_void;
pub(crate) type CUevent = *mut c_void;
pub(crate) type CUmodule = *mut c_void;
pub(crate) type CUfunction = *mut c_void;

pub(super) const SUCCESS: CUresult = 0;
pub(super) const OUT_OF_MEMORY: CUresult = 2;
pub(super) const NOT_INITIALIZED: CUresult = 3;
pub(super) const STUB_LIBRARY: CUresult = 34;
pub(super) const NO_DEVICE: CUresult = 100;
pub(super) const NOT_FOUND: CUresult = 500;
pub(super) const NOT_READY: CUresult = 600;

/// Attributes of a device.
pub(super) const MULTIPROCESSOR_COUNT: c_int = 16;
pub(super) const INTEGRATED: c_int = 18;
pub(super) const COMPUTE_CAPABILITY_MAJOR: c_int = 75;
pub(super) const COMPUTE_CAPABILITY_MINOR: c_int = 76;
pub(super) const PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES: c_int = 100;

/// An attribute of an address.
pub(super) const POINTER_DEVICE_ORDINAL: c_int = 9;

/// An attribute of a function.
pub(super) const MAX_DYNAMIC_SHARED_SIZE_BYTES: c_int = 8;

/// The name with a version is the driver's own. The toolkit has a stub under the other name, for linking only.
#[cfg(not(windows))]
const NAMES: &[&str] = &["libcuda.so.1", "libcuda.so"];
#[cfg(windows)]
const NAMES: &[&str] = &["nvcuda.dll"];

// SAFETY: this loads the system's own driver.
static DRIVER: LazyLock<Option<Library>> =
    LazyLock::new(|| NAMES.iter().find_map(|&name| unsafe { Library::new(name) }.ok()));

pub(super) fn is_installed() -> bool {
    DRIVER.is_some()
}

/// Each function returns [`NOT_FOUND`] if the driver lacks it.
macro_rules! functions {
    ($(fn $name:ident($($argument:ident: $type:ty),*);)*) => {$(
        pub(super) unsafe fn $name($($argument: $type),*) -> CUresult {
            type Function = unsafe extern "system" fn($($type),*) -> CUresult;
            static FOUND: OnceLock<Option<Function>> = OnceLock::new();
            // SAFETY: the signature is that of cuda.h, and the driver is never unloaded.
            let find = || unsafe { DRIVER.as_ref()?.get::<Function>(stringify!($name)) }.ok().map(|symbol| *symbol);
            // SAFETY: the caller vouches for the arguments.
            FOUND.get_or_init(find).map_or(NOT_FOUND, |function| unsafe { function($($argument),*) })
        }
    )*};
}

functions! {
    fn cuInit(flags: c_uint);
    fn cuDriverGetVersion(version: *mut c_int);
    fn cuGetErrorString(status: CUresult, text: *mut *const c_char);

    fn cuDeviceGetCount(count: *mut c_int);
    fn cuDeviceGet(device: *mut CUdevice, ordinal: c_int);
    fn cuDeviceGetAttribute(value: *mut c_int, attribute: c_int, device: CUdevice);
    fn cuDeviceGetName(name: *mut c_char, length: c_int, device: CUdevice);
    fn cuDeviceGetPCIBusId(address: *mut c_char, length: c_int, device: CUdevice);
    fn cuDeviceTotalMem_v2(bytes: *mut usize, device: CUdevice);

    fn cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
    fn cuDevicePrimaryCtxRelease_v2(device: CUdevice);
    fn cuCtxPushCurrent_v2(context: CUcontext);
    fn cuCtxPopCurrent_v2(context: *mut CUcontext);
    fn cuCtxSynchronize();

    fn cuStreamCreate(stream: *mut CUstream, flags: c_uint);
    fn cuStreamDestroy_v2(stream: CUstream);
    fn cuStreamSynchronize(stream: CUstream);
    fn cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: c_uint);

    fn cuEventCreate(event: *mut CUevent, flags: c_uint);
    fn cuEventDestroy_v2(event: CUevent);
    fn cuEventRecord(event: CUevent, stream: CUstream);
    fn cuEventQuery(event: CUevent);
    fn cuEventElapsedTime(milliseconds: *mut f32, start: CUevent, end: CUevent);

    fn cuMemGetInfo_v2(free: *mut usize, total: *mut usize);
    fn cuMemAlloc_v2(address: *mut CUdeviceptr, bytes: usize);
    fn cuMemFree_v2(address: CUdeviceptr);
    fn cuMemHostAlloc(start: *mut *mut c_void, bytes: usize, flags: c_uint);
    fn cuMemFreeHost(start: *mut c_void);
    fn cuMemHostRegister_v2(start: *mut c_void, bytes: usize, flags: c_uint);
    fn cuMemHostUnregister(start: *mut c_void);
    fn cuPointerGetAttribute(value: *mut c_void, attribute: c_int, address: CUdeviceptr);
    fn cuMemsetD8Async(to: CUdeviceptr, value: u8, bytes: usize, stream: CUstream);
    fn cuMemcpyHtoDAsync_v2(to: CUdeviceptr, from: *const c_void, bytes: usize, stream: CUstream);
    fn cuMemcpyDtoHAsync_v2(to: *mut c_void, from: CUdeviceptr, bytes: usize, stream: CUstream);
    fn cuMemcpyDtoDAsync_v2(to: CUdeviceptr, from: CUdeviceptr, bytes: usize, stream: CUstream);

    fn cuModuleLoadData(module: *mut CUmodule, image: *const c_void);
    fn cuModuleUnload(module: CUmodule);
    fn cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
    fn cuFuncGetAttribute(value: *mut c_int, attribute: c_int, function: CUfunction);
    fn cuFuncSetAttribute(function: CUfunction, attribute: c_int, value: c_int);
    fn cuLaunchKernel(
        function: CUfunction,
        blocks_x: c_uint,
        blocks_y: c_uint,
        blocks_z: c_uint,
        threads_x: c_uint,
        threads_y: c_uint,
        threads_z: c_uint,
        shared_bytes: c_uint,
        stream: CUstream,
        arguments: *mut *mut c_void,
        extra: *mut *mut c_void
    );
}
