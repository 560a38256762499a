//! Compiled code on the device, and launches of it.

use std::ffi::{CString, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use super::context::{Context, Entry};
use super::nvrtc::Image;
use super::sys::{self, CUfunction, CUmodule};
use crate::pipeline::{Device, Stream};
use crate::plan::Place;
use crate::util::error::Result;

/// How the ledger's lines for compiled code begin.
pub(super) const KERNEL: &str = "kernel";

pub(crate) struct Module {
    raw: CUmodule,
    /// In the order of the image's entry points.
    functions: Vec<CUfunction>,
    name: Arc<str>,
    entry: Entry,
}

// SAFETY: the driver's handles can be used from any thread.
unsafe impl Send for Module {}
// SAFETY: as above, and the driver does its own locking.
unsafe impl Sync for Module {}

/// The shape of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shape {
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
    pub shared_bytes: u32,
}

impl Shape {
    /// Blocks of 256 threads, as our own kernels' `__launch_bounds__` state.
    pub(super) fn of_blocks(blocks: usize) -> Self {
        Self { blocks: [blocks.max(1) as u32, 1, 1], threads: [256, 1, 1], shared_bytes: 0 }
    }

    /// A thread for each item, up to enough to fill every processor. Beyond that, threads take several each.
    pub(super) fn striding(items: usize, context: &Context) -> Self {
        Self::of_blocks(items.div_ceil(256).min(8 * context.card().processors))
    }

    /// Like [`striding`](Self::striding), for a kernel whose registers may keep a processor from being full. With more and
    /// shorter blocks, the last ones do not run on a mostly idle GPU.
    pub(super) fn balanced(items: usize, context: &Context) -> Self {
        Self::of_blocks(items.div_ceil(256).min(64 * context.card().processors))
    }
}

impl Module {
    pub(crate) fn context(&self) -> &Context {
        &self.entry.context
    }

    /// Queues an entry point whose one parameter is a struct of these words.
    ///
    /// # Safety
    /// As for [`launch`](Self::launch).
    pub(super) unsafe fn launch_with(&self, function: usize, shape: Shape, words: &[u64]) -> Result<()> {
        // SAFETY: the caller vouches for the words, and the driver only reads them.
        unsafe { self.launch(function, shape, &mut [words.as_ptr().cast_mut().cast()]) }
    }

    pub(super) fn load(context: &Context, name: &str, image: &Image) -> Result<Self> {
        // SAFETY: the image is what NVRTC made, and a copy from the cache has passed its checksum.
        let load = |out: &mut _| unsafe { sys::cuModuleLoadData(out, image.code.as_ptr().cast()) };
        let raw = context.fetch(null_mut(), "load a kernel", load)?;
        let entry = context.enter(&format!("{KERNEL} {name}"), Place::Device, image.code.len());
        let mut module = Self { raw, functions: Vec::new(), name: name.into(), entry };
        for symbol in &image.symbols {
            let symbol = CString::new(symbol.as_str()).unwrap_or_default();
            // SAFETY: the module is live, and the name ends with a zero.
            let find = |out: &mut _| unsafe { sys::cuModuleGetFunction(out, raw, symbol.as_ptr()) };
            module.functions.push(context.fetch(null_mut(), "find a kernel", find)?);
        }
        Ok(module)
    }

    /// Queues one of the entry points on [`Stream::Compute`].
    ///
    /// # Safety
    /// `arguments` must point to values of the kernel's parameter types, and it must keep to the memory it is given.
    pub(crate) unsafe fn launch(&self, function: usize, shape: Shape, arguments: &mut [*mut c_void]) -> Result<()> {
        let context = &self.entry.context;
        let function = self.functions[function];
        let Shape { blocks: [bx, by, bz], threads: [tx, ty, tz], shared_bytes } = shape;
        let stream = context.stream(Stream::Compute);
        let arguments = arguments.as_mut_ptr();
        // SAFETY: the caller vouches for the arguments, which the driver copies before it returns.
        let launch = || unsafe {
            sys::cuLaunchKernel(function, bx, by, bz, tx, ty, tz, shared_bytes, stream, arguments, null_mut())
        };
        if shared_bytes > 0 {
            self.allow_shared(function, shared_bytes)?;
        }
        context.suspects().insert(self.name.clone());
        context.queue(Stream::Compute, "kernel", "launch a kernel", launch)
    }

    /// A function may take 48 KiB less its own static shared memory, until it asks for more.
    fn allow_shared(&self, function: CUfunction, bytes: u32) -> Result<()> {
        const DOING: &str = "give a kernel its shared memory";
        let most = sys::MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the function is live, and the pointer is to a live local.
        let allowed = self.context().fetch(0, DOING, |out| unsafe { sys::cuFuncGetAttribute(out, most, function) })?;
        if bytes <= allowed as u32 {
            return Ok(());
        }
        // SAFETY: the function is live.
        self.context().call(DOING, || unsafe { sys::cuFuncSetAttribute(function, most, bytes as i32) })
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        let _ = self.entry.context.finish();
        // SAFETY: this is the only owner, and none of its kernels is still queued.
        let _ = self.entry.context.call("unload a kernel", || unsafe { sys::cuModuleUnload(self.raw) });
    }
}
