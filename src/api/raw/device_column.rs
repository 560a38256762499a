//! Columns that are on a GPU already, which jobs read where they lie.

use ndarray::{Dimension, Ix1, Ix2};

use super::Buffer;
use crate::backend::cuda::{GpuValues, gpu_holding};
use crate::pipeline::Stream;
use crate::source::points::{Columns, Dtype, Element, GpuAddress};
use crate::util::error::{Error, Result};

/// A column in a GPU's memory, for [`Columns::with_device`]: a [`Buffer`], a column of one, or another library's array.
///
/// A job on that GPU reads it where it lies, and has finished reading when it returns. An `auto` session takes that GPU.
/// A job on the CPU copies it, and its report says so.
pub struct DeviceColumn<'a>(GpuValues<'a>);

impl<'a> DeviceColumn<'a> {
    /// Another library's array: `len` numbers from `address` on, `stride` bytes apart. The stride may be negative or zero.
    ///
    /// `device` is the number of its GPU; with `None`, the driver is asked. A job first waits for the work that is queued
    /// on `stream`, a `CUstream`. `owner` is kept until the column is dropped.
    ///
    /// # Safety
    /// The numbers must be in that GPU's primary context, and the stream must be live, for as long as `owner` is. Nothing
    /// may write to them while a job reads them.
    pub unsafe fn new(
        address: u64,
        dtype: Dtype,
        len: usize,
        stride: isize,
        device: Option<usize>,
        stream: Option<usize>,
        owner: impl Send + Sync + 'a,
    ) -> Result<Self> {
        let ordinal = match device {
            Some(ordinal) => ordinal,
            // An empty array has no address to ask about.
            None if len == 0 => 0,
            None => gpu_holding(address)?,
        };
        let address = GpuAddress { ordinal, first: address, stride: stride as i64, stream };
        // SAFETY: the caller vouches for the numbers.
        Ok(Self(unsafe { GpuValues::new(address, dtype, len, owner) }))
    }

    /// Every `step`th element of a buffer, from `start` on.
    fn of_buffer<T: Element, D: Dimension>(buffer: &'a Buffer<T, D>, start: usize, step: usize) -> Self {
        let context = buffer.memory.context();
        let address = GpuAddress {
            ordinal: context.ordinal(),
            first: buffer.memory.address(0, 0) + (start * size_of::<T>()) as u64,
            stride: (step * size_of::<T>()) as i64,
            stream: Some(context.stream(Stream::Compute).addr()),
        };
        // SAFETY: each row of the buffer has this element, and the buffer is borrowed.
        Self(unsafe { GpuValues::new(address, T::DTYPE, buffer.shape()[0], &buffer.memory) })
    }
}

impl<'a, T: Element> From<&'a Buffer<T, Ix1>> for DeviceColumn<'a> {
    fn from(buffer: &'a Buffer<T, Ix1>) -> Self {
        Self::of_buffer(buffer, 0, 1)
    }
}

impl<T: Element> Buffer<T, Ix2> {
    /// One column of an N×k buffer, counted from 0.
    pub fn column(&self, at: usize) -> Result<DeviceColumn<'_>> {
        match self.shape()[1] {
            width if at < width => Ok(DeviceColumn::of_buffer(self, at, width)),
            width => Err(Error::usage(format!("the buffer has {width} columns, so it has no column {at}"))),
        }
    }
}

impl<'a> Columns<'a> {
    /// Adds a column that is on a GPU. The other columns may be on the same GPU, or on the host.
    ///
    /// ```no_run
    /// # use gridfold::{Columns, Job, Session};
    /// let mut session = Session::cuda(0)?;
    /// let xy = session.buffer((1000, 2), 0.5f32)?;
    /// let points = Columns::new().with_device("x", xy.column(0)?)?.with_device("y", xy.column(1)?)?;
    /// let grid = session.run(&Job::cell(1.0).stat("count")?, &points)?;
    /// # Ok::<(), gridfold::Error>(())
    /// ```
    pub fn with_device(self, name: &str, values: impl Into<DeviceColumn<'a>>) -> Result<Self> {
        let DeviceColumn(values) = values.into();
        let address = values.address;
        self.with_gpu_values(name, values, address)
    }

    /// Like [`with_vector`](Self::with_vector), for an N×k buffer.
    pub fn with_device_vector<T: Element>(self, name: &str, values: &'a Buffer<T, Ix2>) -> Result<Self> {
        (0..values.shape()[1])
            .try_fold(self, |columns, at| columns.with_device(&format!("{name}_{at}"), values.column(at)?))
    }
}
