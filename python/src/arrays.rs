//! NumPy's arrays as columns, read where they lie: with any stride, alignment or byte order, and in any number of chunks.
//!
//! They are read without the GIL. As with NumPy's own functions, a caller must not write to them meanwhile.

use std::ops::Range;

use gridfold::{Dtype, Values};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::error::{Outcome, usage};

/// One-dimensional arrays of one type, end to end.
pub struct Chunks {
    dtype: Dtype,
    chunks: Vec<Chunk>,
}

struct Chunk {
    /// Which of the column's rows it holds.
    rows: Range<usize>,
    first: *const u8,
    stride: isize,
    size: usize,
    half: bool,
    swapped: bool,
    _owner: Py<PyUntypedArray>,
}

// SAFETY: the pointer is into an array that the chunk keeps alive, and is only read through.
unsafe impl Send for Chunk {}
// SAFETY: as above.
unsafe impl Sync for Chunk {}

/// The type that an array's values are read as.
pub fn dtype_of(array: &Bound<'_, PyUntypedArray>) -> gridfold::Result<Dtype> {
    let dtype = array.dtype();
    match (dtype.kind(), dtype.itemsize()) {
        (b'b', 1) => Ok(Dtype::U8),
        (b'f', 2) => Ok(Dtype::F32),
        (kind @ (b'u' | b'i' | b'f'), size) => format!("{}{}", kind as char, 8 * size).parse(),
        _ => Err(usage(format!("an array of {dtype} is not numeric"))),
    }
}

fn start_of(array: &Bound<'_, PyUntypedArray>) -> *mut u8 {
    // SAFETY: the pointer is to a live array object.
    unsafe { (*numpy::npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data.cast() }
}

impl Chunks {
    pub fn new(arrays: &[Bound<'_, PyUntypedArray>]) -> Outcome<Self> {
        let dtype = arrays.first().map_or(Ok(Dtype::F64), dtype_of)?;
        let mut chunks = Vec::new();
        let mut count = 0;
        for array in arrays {
            if array.ndim() != 1 || dtype_of(array)? != dtype {
                return Err(usage("a column's chunks must have one dimension, and one type").into());
            }
            let stored = array.dtype();
            chunks.push(Chunk {
                rows: count..count + array.len(),
                first: start_of(array),
                stride: array.strides()[0],
                size: stored.itemsize(),
                half: stored.itemsize() != dtype.size(),
                swapped: stored.is_native_byteorder() == Some(false),
                _owner: array.clone().unbind(),
            });
            count += array.len();
        }
        Ok(Self { dtype, chunks })
    }

    /// Each chunk that holds some of `rows`, with those of its own rows.
    fn holding(&self, rows: Range<usize>) -> impl Iterator<Item = (&Chunk, Range<usize>)> {
        let from = self.chunks.partition_point(|chunk| chunk.rows.end <= rows.start);
        self.chunks[from..].iter().take_while(move |chunk| chunk.rows.start < rows.end).map(move |chunk| {
            let Range { start, end } = chunk.rows;
            (chunk, rows.start.max(start) - start..rows.end.min(end) - start)
        })
    }
}

impl Values for Chunks {
    fn dtype(&self) -> Dtype {
        self.dtype
    }

    fn count(&self) -> usize {
        self.chunks.last().map_or(0, |chunk| chunk.rows.end)
    }

    fn contiguous(&self, rows: Range<usize>) -> Option<&[u8]> {
        let (chunk, own) = self.holding(rows.clone()).next().filter(|(_, own)| own.len() == rows.len())?;
        chunk.packed(own).filter(|bytes| bytes.as_ptr().addr().is_multiple_of(chunk.size))
    }

    fn copy_to(&self, rows: Range<usize>, mut out: &mut [u8]) -> gridfold::Result<()> {
        for (chunk, own) in self.holding(rows) {
            let out = out.split_off_mut(..own.len() * self.dtype.size()).expect("`out` has room for the rows");
            match (chunk.packed(own.clone()), chunk.size) {
                (Some(bytes), _) => out.copy_from_slice(bytes),
                (None, 2) if chunk.half => {
                    chunk.gather(own, out, |bits| half::f16::from_ne_bytes(bits).to_f32().to_ne_bytes())
                }
                (None, 1) => chunk.gather::<1, 1>(own, out, |same| same),
                (None, 2) => chunk.gather::<2, 2>(own, out, |same| same),
                (None, 4) => chunk.gather::<4, 4>(own, out, |same| same),
                (None, _) => chunk.gather::<8, 8>(own, out, |same| same),
            }
        }
        Ok(())
    }
}

impl Chunk {
    /// Some of its own rows, if they need no gathering or converting.
    fn packed(&self, own: Range<usize>) -> Option<&[u8]> {
        let plain = self.stride == self.size as isize && !self.half && !self.swapped && own.end <= self.rows.len();
        // SAFETY: the rows are in the array, one after another.
        plain.then(|| unsafe {
            std::slice::from_raw_parts(self.first.add(own.start * self.size), own.len() * self.size)
        })
    }

    fn gather<const FROM: usize, const TO: usize>(
        &self,
        own: Range<usize>,
        out: &mut [u8],
        convert: impl Fn([u8; FROM]) -> [u8; TO],
    ) {
        assert!(FROM == self.size && own.end <= self.rows.len());
        // SAFETY: the row is in the array, and bytes need no alignment.
        let stored =
            own.map(|row| unsafe { self.first.offset(row as isize * self.stride).cast::<[u8; FROM]>().read() });
        let pairs = out.as_chunks_mut::<TO>().0.iter_mut().zip(stored);
        if self.swapped {
            pairs.for_each(|(out, bytes)| *out = convert(std::array::from_fn(|at| bytes[FROM - 1 - at])));
        } else {
            pairs.for_each(|(out, bytes)| *out = convert(bytes));
        }
    }
}

/// A table's column that is not numeric. It is an error only for a job that reads it.
pub struct Unreadable {
    pub count: usize,
    pub why: String,
}

impl Values for Unreadable {
    fn dtype(&self) -> Dtype {
        Dtype::F64
    }

    fn count(&self) -> usize {
        self.count
    }

    fn contiguous(&self, _: Range<usize>) -> Option<&[u8]> {
        None
    }

    fn copy_to(&self, _: Range<usize>, _: &mut [u8]) -> gridfold::Result<()> {
        let mut lines = self.why.lines().map(str::trim_start);
        let error = usage(lines.next().unwrap_or_default());
        Err(lines.fold(error, gridfold::Error::because))
    }
}

/// An array that a map may write to. Nothing else may touch it until the map is over.
pub struct Writable {
    first: *mut u8,
    bytes: usize,
    pub dtype: Dtype,
    _owner: Py<PyUntypedArray>,
}

// SAFETY: the pointer is into an array that it keeps alive.
unsafe impl Send for Writable {}

impl Writable {
    pub fn new(array: &Bound<'_, PyUntypedArray>) -> Outcome<Self> {
        let dtype = dtype_of(array)?;
        let stored = array.dtype();
        let plain = stored.kind() != b'b' && stored.itemsize() == dtype.size();
        let laid_out = array.is_c_contiguous() && array.is_aligned() && stored.is_native_byteorder() != Some(false);
        if !(plain && laid_out && array.getattr("flags")?.getattr("writeable")?.is_truthy()?) {
            return Err(usage("the output must be a contiguous and writable array of integers or floats").into());
        }
        Ok(Self { first: start_of(array), bytes: array.len() * dtype.size(), dtype, _owner: array.clone().unbind() })
    }

    pub fn values<T: gridfold::Element>(&mut self) -> &mut [T] {
        if self.bytes == 0 {
            return &mut [];
        }
        // SAFETY: the array is contiguous and writable, and the package never gives a map an input that overlaps it.
        bytemuck::cast_slice_mut(unsafe { std::slice::from_raw_parts_mut(self.first, self.bytes) })
    }
}
