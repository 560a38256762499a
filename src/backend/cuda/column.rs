//! A user's column on a GPU, as the host reads it: for a job on the CPU, or a writer of points.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::OnceLock;

use super::driver::{Driver, fetch};
use super::{Context, sys};
use crate::source::points::{Dtype, GpuAddress, Values};
use crate::util::error::{Error, Result};

/// A strided column comes back in runs of about this many bytes, with whatever lies between its numbers.
const RUN_BYTES: usize = 1 << 20;

pub(crate) struct GpuValues<'a> {
    pub address: GpuAddress,
    dtype: Dtype,
    len: usize,
    /// It is opened by the first read, which also waits until the column is written.
    context: OnceLock<Result<Context>>,
    _owner: Box<dyn Send + Sync + 'a>,
}

impl<'a> GpuValues<'a> {
    /// # Safety
    /// The address must have `len` numbers of this type for as long as `owner` lives.
    pub(crate) unsafe fn new(address: GpuAddress, dtype: Dtype, len: usize, owner: impl Send + Sync + 'a) -> Self {
        Self { address, dtype, len, context: OnceLock::new(), _owner: Box::new(owner) }
    }

    fn context(&self) -> Result<&Context> {
        let open = || {
            let context = Context::of_gpu(self.address.ordinal)?;
            // The column's stream may be another thread's default one, which this thread has no name for.
            context.synchronize().map(|()| context)
        };
        self.context.get_or_init(open).as_ref().map_err(Error::clone)
    }
}

impl Values for GpuValues<'_> {
    fn dtype(&self) -> Dtype {
        self.dtype
    }

    fn count(&self) -> usize {
        self.len
    }

    fn contiguous(&self, _: Range<usize>) -> Option<&[u8]> {
        None
    }

    fn copy_to(&self, rows: Range<usize>, out: &mut [u8]) -> Result<()> {
        let context = self.context()?;
        let size = self.dtype.size();
        let stride = self.address.stride;
        if stride == size as i64 {
            // SAFETY: these rows are in the column.
            return unsafe { context.read(self.address.at_row(rows.start).first, out) };
        }
        let step = stride.unsigned_abs() as usize;
        let at_once = (RUN_BYTES / step.max(1)).max(1);
        let mut run = Vec::new();
        for (start, out) in rows.step_by(at_once).zip(out.chunks_mut(at_once * size)) {
            let last = out.len() / size - 1;
            let lowest = self.address.at_row(if stride < 0 { start + last } else { start });
            run.resize(last * step + size, 0);
            // SAFETY: the run is from one of the column's numbers to another.
            unsafe { context.read(lowest.first, &mut run)? };
            for (row, number) in out.chunks_exact_mut(size).enumerate() {
                let at = step * if stride < 0 { last - row } else { row };
                number.copy_from_slice(&run[at..at + size]);
            }
        }
        Ok(())
    }
}

/// The number of the GPU whose memory holds an address.
pub(crate) fn gpu_holding(address: u64) -> Result<usize> {
    Driver::start()?;
    // SAFETY: the pointer is to a live local, of the type that this attribute has.
    let ask = |out: &mut c_int| unsafe {
        sys::cuPointerGetAttribute((&raw mut *out).cast::<c_void>(), sys::POINTER_DEVICE_ORDINAL, address)
    };
    let ordinal = fetch(-1, "find an array", ask).ok().and_then(|ordinal| usize::try_from(ordinal).ok());
    ordinal.ok_or_else(|| {
        Error::usage("an array that is said to be on a GPU is not")
            .because(format!("the driver knows of no memory at {address:#x}"))
            .help("keep the array alive until the job is done")
    })
}
