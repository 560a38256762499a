//! Arrays on a GPU as DLPack capsules, in both the first layout and the versioned one. It writes ours and reads others'.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;

use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

const CUDA: i32 = 2;
/// NumPy's kinds of number, with DLPack's codes for them.
const KINDS: [(char, u8); 5] = [('i', 0), ('u', 1), ('f', 2), ('c', 5), ('b', 6)];

#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device: [i32; 2],
    dimensions: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *mut i64,
    strides: *mut i64,
    byte_offset: u64,
}

/// What a tensor points to, and what keeps its data allocated.
struct Keeper {
    shape: Vec<i64>,
    strides: Vec<i64>,
    _owner: Box<dyn Send>,
}

#[repr(C)]
struct First {
    tensor: Tensor,
    keeper: *mut Keeper,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
}

#[repr(C)]
struct Versioned {
    version: [u32; 2],
    keeper: *mut Keeper,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
    flags: u64,
    tensor: Tensor,
}

trait Managed: Sized {
    /// The capsule's name. A consumer changes it when it takes over the duty to call the deleter.
    const NAME: &CStr;

    fn new(tensor: Tensor, keeper: *mut Keeper) -> Self;

    fn keeper(&self) -> *mut Keeper;
}

impl Managed for First {
    const NAME: &CStr = c"dltensor";

    fn new(tensor: Tensor, keeper: *mut Keeper) -> Self {
        Self { tensor, keeper, deleter: Some(delete::<Self>) }
    }

    fn keeper(&self) -> *mut Keeper {
        self.keeper
    }
}

impl Managed for Versioned {
    const NAME: &CStr = c"dltensor_versioned";

    fn new(tensor: Tensor, keeper: *mut Keeper) -> Self {
        Self { version: [1, 0], keeper, deleter: Some(delete::<Self>), flags: 0, tensor }
    }

    fn keeper(&self) -> *mut Keeper {
        self.keeper
    }
}

/// # Safety
/// `managed` must be from [`wrap`], and is not used again. Any thread may call this, with or without the GIL.
unsafe extern "C" fn delete<M: Managed>(managed: *mut M) {
    // SAFETY: `wrap` made both with `Box`, and nothing else frees them.
    drop(unsafe { Box::from_raw(Box::from_raw(managed).keeper()) });
}

/// # Safety
/// `capsule` must be one that [`wrap`] made for `M`, as it is destroyed.
unsafe extern "C" fn delete_unless_taken<M: Managed>(capsule: *mut ffi::PyObject) {
    // SAFETY: a capsule that still has its name still owns its pointer.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, M::NAME.as_ptr()) == 1 {
            delete::<M>(ffi::PyCapsule_GetPointer(capsule, M::NAME.as_ptr()).cast());
        }
    }
}

/// A row-major array's address, NumPy's kind of its values, their bytes, and its shape.
#[derive(FromPyObject)]
pub struct View(u64, char, u8, Vec<i64>);

/// `owner` must keep the view's memory allocated.
pub fn capsule(
    py: Python<'_>,
    owner: Box<dyn Send>,
    ordinal: usize,
    View(address, kind, size, shape): View,
    versioned: bool,
) -> PyResult<Bound<'_, PyCapsule>> {
    let Some(&(_, code)) = KINDS.iter().find(|&&(other, _)| other == kind) else {
        return Err(PyBufferError::new_err("DLPack has no code for the array's type"));
    };
    let strides = (1..=shape.len()).map(|next| shape[next..].iter().product()).collect();
    let mut keeper = Keeper { shape, strides, _owner: owner };
    let tensor = Tensor {
        data: address as _,
        device: [CUDA, ordinal as i32],
        dimensions: keeper.shape.len() as i32,
        code,
        bits: 8 * size,
        lanes: 1,
        shape: keeper.shape.as_mut_ptr(),
        strides: keeper.strides.as_mut_ptr(),
        byte_offset: 0,
    };
    let keeper = Box::into_raw(Box::new(keeper));
    if versioned { wrap::<Versioned>(py, tensor, keeper) } else { wrap::<First>(py, tensor, keeper) }
}

fn wrap<M: Managed>(py: Python<'_>, tensor: Tensor, keeper: *mut Keeper) -> PyResult<Bound<'_, PyCapsule>> {
    let managed = NonNull::from(Box::leak(Box::new(M::new(tensor, keeper))));
    // SAFETY: the pointer is valid until the deleter runs, which the destructor or else the consumer sees to.
    unsafe { PyCapsule::new_with_pointer_and_destructor(py, managed.cast(), M::NAME, Some(delete_unless_taken::<M>)) }
}

/// An address, a shape, strides in bytes if it is not row-major, NumPy's kind if it has one, and the bits of a value.
type Described = (u64, Vec<i64>, Option<Vec<i64>>, Option<char>, u8);

/// Reads another library's capsule. It is not taken over, so the array stays allocated for as long as the capsule lives.
#[pyfunction]
pub fn read_dlpack(capsule: &Bound<'_, PyCapsule>) -> PyResult<Described> {
    let tensor = if capsule.is_valid_checked(Some(Versioned::NAME)) {
        let managed = capsule.pointer_checked(Some(Versioned::NAME))?.cast::<Versioned>().as_ptr();
        // SAFETY: every version begins with its number.
        let [major, minor] = unsafe { (*managed).version };
        if major != 1 {
            return Err(PyBufferError::new_err(format!("it has DLPack {major}.{minor}, and gridfold reads version 1")));
        }
        // SAFETY: a live capsule of this name and version points to this layout.
        unsafe { &(*managed).tensor }
    } else {
        // SAFETY: a live capsule of this name points to this layout.
        unsafe { &capsule.pointer_checked(Some(First::NAME))?.cast::<First>().as_ref().tensor }
    };
    let list = |first: *mut i64| {
        // SAFETY: a tensor's shape, and its strides if it has any, have a number for each dimension.
        (!first.is_null()).then(|| unsafe { std::slice::from_raw_parts(first, tensor.dimensions as usize) }.to_vec())
    };
    let size = i64::from(tensor.bits / 8);
    // A negative stride that its library divided as an unsigned number comes right again when this wraps.
    let strides = list(tensor.strides).map(|strides| strides.iter().map(|stride| stride.wrapping_mul(size)).collect());
    let kind = KINDS.iter().find(|&&(_, code)| code == tensor.code && tensor.lanes == 1).map(|&(kind, _)| kind);
    Ok((tensor.data as u64 + tensor.byte_offset, list(tensor.shape).unwrap_or_default(), strides, kind, tensor.bits))
}
