//! A result on a GPU, which other CUDA libraries take with no copy.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use ndarray::ArrayD;

use crate::backend::cuda::{Context, ResidentPlanes, ResultKind, ResultMemory};
use crate::grid::Grid;
use crate::output::encode_band;
use crate::pipeline::{Device, Stream};
use crate::source::points::{Dtype, Element};
use crate::util::cancel::Cancel;
use crate::util::error::{Error, ErrorKind, Result};

/// An array on a GPU, in row-major order: from [`Grid::to_device`], [`Session::map_to_device`](crate::Session::map_to_device)
/// or [`Session::thin_to_device`](crate::Session::thin_to_device).
///
/// Its values may still be on their way. Work that reads them must follow [`stream`](Self::stream).
///
/// Clones share the memory, which is given up when the last is dropped. Until then it keeps the CUDA context alive.
#[derive(Clone)]
pub struct DeviceArray(Arc<Shared>);

struct Shared {
    memory: ResultMemory,
    shape: Vec<usize>,
    dtype: Dtype,
    /// Whether anyone else has its address.
    is_lent: AtomicBool,
}

impl DeviceArray {
    pub(crate) fn new(memory: ResultMemory, shape: Vec<usize>, dtype: Dtype) -> Self {
        Self(Arc::new(Shared { memory, shape, dtype, is_lent: false.into() }))
    }

    /// Its length along each axis.
    pub fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    /// The type of its elements.
    pub fn dtype(&self) -> Dtype {
        self.0.dtype
    }

    /// The number of its GPU.
    pub fn ordinal(&self) -> usize {
        self.context().ordinal()
    }

    /// The device address, for another CUDA library. It is in the GPU's primary context.
    ///
    /// Dropping the array then waits for all work on that GPU, as `cudaFree` does.
    pub fn address(&self) -> u64 {
        self.0.is_lent.store(true, Relaxed);
        self.0.memory.address(0, 0)
    }

    /// The `CUstream` on which it is written. That lives as long as the array.
    pub fn stream(&self) -> usize {
        self.context().stream(Stream::Compute).addr()
    }

    /// Holds back what another `CUstream` is given from now on, until the array is written.
    ///
    /// # Safety
    /// `stream` must be a live stream of this GPU's primary context, or one of CUDA's default streams.
    pub unsafe fn hand_to(&self, stream: usize) -> Result<()> {
        // SAFETY: one stream is ours, and the caller vouches for the other.
        unsafe { self.context().order(self.context().stream(Stream::Compute), stream as _) }
    }

    /// Blocks until it is written.
    pub fn synchronize(&self) -> Result<()> {
        self.context().finish()
    }

    /// A copy on the host. `T` must be its type.
    pub fn download<T: Element>(&self) -> Result<ArrayD<T>> {
        if T::DTYPE != self.dtype() {
            return Err(Error::usage(format!("the array is {}, not {}", self.dtype(), T::DTYPE)));
        }
        let values = bytemuck::try_zeroed_vec(self.shape().iter().product());
        let mut values: Vec<T> =
            values.map_err(|()| Error::new(ErrorKind::Memory, "the host has no room for a copy of the array"))?;
        self.0.memory.read(0, bytemuck::cast_slice_mut(&mut values))?;
        Ok(ArrayD::from_shape_vec(self.shape(), values).expect("there is a value for each element"))
    }

    fn context(&self) -> &Context {
        self.0.memory.context()
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // Another library may have queued work on it, and a repeated job would write its next result there.
        if *self.is_lent.get_mut() {
            let _ = self.memory.context().synchronize();
        }
    }
}

impl fmt::Debug for DeviceArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("DeviceArray");
        fields.field("shape", &self.shape()).field("dtype", &self.dtype()).field("ordinal", &self.ordinal()).finish()
    }
}

impl Grid {
    /// Whether its planes have stayed on a GPU. See [`Job::resident`](crate::Job::resident).
    pub fn is_resident(&self) -> bool {
        self.state.on_device().is_some()
    }

    /// Every band, as one new array on a GPU. It is indexed by band and then as [`array`](Self::array) is: `[band, y, x]`.
    ///
    /// A [resident](Self::is_resident) grid's bands are computed where its planes are, and never touch the host. Those of
    /// any other grid are uploaded: to the GPU that made it, or else to the first. An integer type is as in files: values
    /// are rounded, an empty cell has the type's nodata, and a value that does not fit is an error.
    pub fn to_device(&self, dtype: Dtype) -> Result<DeviceArray> {
        let axes = self.geometry().shape().into_iter().rev();
        let shape = [self.state.bands().len()].into_iter().chain(axes).collect();
        let planes = self.state.on_device().and_then(|planes| planes.downcast_ref::<ResidentPlanes>());
        let memory = match planes.map(|planes| planes.bands(&self.state, dtype)).transpose()?.flatten() {
            Some(memory) => memory,
            None => self.upload(dtype)?,
        };
        Ok(DeviceArray::new(memory, shape, dtype))
    }

    fn upload(&self, dtype: Dtype) -> Result<ResultMemory> {
        let ordinal = self.report.device.strip_prefix("cuda:").and_then(|ordinal| ordinal.parse().ok());
        let context = Context::of_gpu(ordinal.unwrap_or(0))?;
        let bands = self.state.bands();
        let band_bytes = self.geometry().expect_dense(u64::MAX, dtype.size(), "an array")?;
        let memory =
            context.allocate_result(ResultKind::Bands, band_bytes.saturating_mul(bands.len()), &Weak::new())?;
        for (number, band) in bands.iter().enumerate() {
            let values = self.finish(number..number + 1, &Cancel::new())?;
            memory.write(number * band_bytes, &encode_band(values.cast(), dtype, &band.name)?)?;
        }
        Ok(memory)
    }
}
