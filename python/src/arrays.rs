//! NumPy's arrays as columns, read where they lie: with any strides, alignment or byte order, in any number of chunks.
//!
//! They are read without the GIL. As with NumPy's own functions, a caller must not write to them meanwhile.

use std::ops::Range;

use gridfold::{Dtype, Strided, Values};
use numpy::{PyArrayDescrMethods, PyArrayDyn, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::error::{Outcome, Raised, usage};
use crate::strides::Runs;

/// Arrays of one type, each in row-major order, end to end.
pub struct Chunks {
    dtype: Dtype,
    chunks: Vec<Chunk>,
}

struct Chunk {
    /// Which of the column's rows it holds.
    rows: Range<usize>,
    first: *const u8,
    runs: Runs,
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
            if dtype_of(array)? != dtype {
                return Err(usage("a column's chunks must have one type").into());
            }
            let stored = array.dtype();
            chunks.push(Chunk {
                rows: count..count + array.len(),
                first: start_of(array),
                runs: Runs::new(array.shape(), array.strides(), stored.itemsize()),
                size: stored.itemsize(),
                half: stored.itemsize() != dtype.size(),
                swapped: stored.is_native_byteorder() == Some(false),
                _owner: array.clone().unbind(),
            });
            count += array.len();
        }
        Ok(Self { dtype, chunks })
    }

    fn in_one_run(&self, rows: Range<usize>) -> Option<(&Chunk, Range<usize>)> {
        self.holding(rows.clone()).next().filter(|(_, own)| own.len() == rows.len())
    }

    /// Each run that holds some of `rows`, as its chunk and those of the chunk's own rows.
    fn holding(&self, rows: Range<usize>) -> impl Iterator<Item = (&Chunk, Range<usize>)> {
        let from = self.chunks.partition_point(|chunk| chunk.rows.end <= rows.start);
        self.chunks[from..].iter().take_while(move |chunk| chunk.rows.start < rows.end).flat_map(move |chunk| {
            let Range { start, end } = chunk.rows;
            let mut left = rows.start.max(start) - start..rows.end.min(end) - start;
            std::iter::from_fn(move || {
                let first = (!left.is_empty()).then_some(left.start)?;
                left.start = (first + 1).next_multiple_of(chunk.runs.run.len).min(left.end);
                Some((chunk, first..left.start))
            })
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
        let (chunk, own) = self.in_one_run(rows)?;
        chunk.packed(own).filter(|bytes| bytes.as_ptr().addr().is_multiple_of(chunk.size))
    }

    fn strided(&self, rows: Range<usize>) -> Option<Strided<'_>> {
        let (chunk, own) = self.in_one_run(rows).filter(|(chunk, _)| !chunk.half && !chunk.swapped)?;
        // SAFETY: the rows are one run of an array of this type, which the chunk keeps alive.
        unsafe { Strided::new(chunk.start(&own), chunk.runs.run.stride, self.dtype, own.len()) }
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
    /// Where some of its own rows begin. They must lie in one run.
    fn start(&self, own: &Range<usize>) -> *const u8 {
        let run = self.runs.run.len;
        assert!(own.end <= self.rows.len() && own.start % run + own.len() <= run);
        self.first.wrapping_offset(self.runs.offset(own.start))
    }

    /// Some rows of one run, if they need no gathering or converting.
    fn packed(&self, own: Range<usize>) -> Option<&[u8]> {
        let plain = self.runs.run.stride == self.size as isize && !self.half && !self.swapped;
        // SAFETY: the rows are in the array, one after another.
        plain.then(|| unsafe { std::slice::from_raw_parts(self.start(&own), own.len() * self.size) })
    }

    fn gather<const FROM: usize, const TO: usize>(
        &self,
        own: Range<usize>,
        out: &mut [u8],
        convert: impl Fn([u8; FROM]) -> [u8; TO],
    ) {
        assert!(FROM == self.size);
        let start = self.start(&own);
        let stride = self.runs.run.stride;
        // SAFETY: the row is in the array, and bytes need no alignment.
        let stored =
            (0..own.len()).map(|row| unsafe { start.offset(row as isize * stride).cast::<[u8; FROM]>().read() });
        let pairs = out.as_chunks_mut::<TO>().0.iter_mut().zip(stored);
        if self.swapped {
            pairs.for_each(|(out, bytes)| *out = convert(std::array::from_fn(|at| bytes[FROM - 1 - at])));
        } else {
            pairs.for_each(|(out, bytes)| *out = convert(bytes));
        }
    }
}

/// A table's column that is not numeric. It is an error only for a job that reads it.
#[derive(FromPyObject)]
pub struct Unreadable {
    count: usize,
    why: String,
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

/// A contiguous array that the library reads as a slice.
pub struct Lent<T> {
    first: *const T,
    pub shape: Vec<usize>,
    _owner: Py<PyArrayDyn<T>>,
}

// SAFETY: the pointer is into an array that it keeps alive, and is only read through.
unsafe impl<T: Sync> Send for Lent<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Lent<T> {}

impl<'py, T: numpy::Element> FromPyObject<'_, 'py> for Lent<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let array = object.cast::<PyArrayDyn<T>>()?.to_owned();
        if !(array.is_c_contiguous() && array.is_aligned()) {
            return Err(Raised::from(usage("the array must be contiguous and aligned")).into());
        }
        Ok(Self { first: array.data(), shape: array.shape().to_vec(), _owner: array.unbind() })
    }
}

impl<T> AsRef<[T]> for Lent<T> {
    fn as_ref(&self) -> &[T] {
        match self.shape.iter().product() {
            0 => &[],
            // SAFETY: the array is contiguous and aligned, and has this many values.
            count => unsafe { std::slice::from_raw_parts(self.first, count) },
        }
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
