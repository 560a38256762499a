//! An array that stays on the GPU.

use std::marker::PhantomData;

use ndarray::{Array, ArrayView, Dimension};

use crate::backend::cuda::Memory;
use crate::source::points::Element;
use crate::util::error::{Error, ErrorKind, Result};

/// An array on the GPU, in row-major order, from [`Session::buffer`](crate::Session::buffer). A kernel gets it as a
/// pointer. Dropping it frees it at once; until then it keeps the CUDA context alive.
pub struct Buffer<T, D> {
    pub(super) memory: Memory,
    shape: D,
    element: PhantomData<T>,
}

impl<T: Element, D: Dimension> Buffer<T, D> {
    pub(crate) fn new(memory: Memory, shape: D, value: T) -> Result<Self> {
        let mut buffer = Self { memory, shape, element: PhantomData };
        buffer.fill(value).map(|()| buffer)
    }

    /// Its length along each axis.
    pub fn shape(&self) -> &[usize] {
        self.shape.slice()
    }

    /// Sets every element, after the kernels that have been launched.
    pub fn fill(&mut self, value: T) -> Result<()> {
        let bytes = self.shape.size() * size_of::<T>();
        let seed = vec![value; self.shape.size().min(1 << 12)];
        let mut filled = size_of_val(seed.as_slice());
        self.memory.write(0, bytemuck::cast_slice(&seed))?;
        while filled < bytes {
            self.memory.copy_within(0, filled, filled.min(bytes - filled))?;
            filled *= 2;
        }
        Ok(())
    }

    /// Replaces its content, after the kernels that have been launched.
    pub fn upload(&mut self, values: ArrayView<'_, T, D>) -> Result<()> {
        if values.shape() != self.shape() {
            return Err(Error::usage(format!(
                "the array's shape is {:?}, but the buffer's is {:?}",
                values.shape(),
                self.shape()
            )));
        }
        self.memory.write(
            0,
            bytemuck::cast_slice(values.as_standard_layout().as_slice().expect("a standard layout is one slice")),
        )
    }

    /// A copy on the host, once the kernels that have been launched are done.
    pub fn download(&self) -> Result<Array<T, D>> {
        let values = bytemuck::try_zeroed_vec(self.shape.size());
        let mut values: Vec<T> =
            values.map_err(|()| Error::new(ErrorKind::Memory, "the host has no room for a copy of the buffer"))?;
        self.memory.read(0, bytemuck::cast_slice_mut(&mut values))?;
        Ok(Array::from_shape_vec(self.shape.clone(), values).expect("there is a value for each element"))
    }
}
