//! A column on the GPU as a DLPack capsule, in both the first layout and the versioned one.

use std::ffi::{CStr, c_void};
use std::ptr::{NonNull, null_mut};

use gridfold::{Dtype, Lease};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

const CUDA: i32 = 2;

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
    shape: i64,
    stride: i64,
    _lease: Lease,
}

#[repr(C)]
struct First {
    tensor: Tensor,
    keeper: *mut Keeper,
    deleter: unsafe extern "C" fn(*mut Self),
}

#[repr(C)]
struct Versioned {
    version: [u32; 2],
    keeper: *mut Keeper,
    deleter: unsafe extern "C" fn(*mut Self),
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
        Self { tensor, keeper, deleter: delete::<Self> }
    }

    fn keeper(&self) -> *mut Keeper {
        self.keeper
    }
}

impl Managed for Versioned {
    const NAME: &CStr = c"dltensor_versioned";

    fn new(tensor: Tensor, keeper: *mut Keeper) -> Self {
        Self { version: [1, 0], keeper, deleter: delete::<Self>, flags: 0, tensor }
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

pub fn capsule<'py>(
    py: Python<'py>,
    lease: &Lease,
    (dtype, address): (Dtype, u64),
    points: usize,
    versioned: bool,
) -> PyResult<Bound<'py, PyCapsule>> {
    let keeper = Box::into_raw(Box::new(Keeper { shape: points as i64, stride: 1, _lease: lease.clone() }));
    let mut tensor = Tensor {
        data: address as _,
        device: [CUDA, lease.ordinal() as i32],
        dimensions: 1,
        code: match dtype {
            Dtype::I8 | Dtype::I16 | Dtype::I32 | Dtype::I64 => 0,
            Dtype::F32 | Dtype::F64 => 2,
            _ => 1,
        },
        bits: 8 * dtype.size() as u8,
        lanes: 1,
        shape: null_mut(),
        strides: null_mut(),
        byte_offset: 0,
    };
    // SAFETY: the keeper was allocated above, and lives until the deleter runs.
    (tensor.shape, tensor.strides) = unsafe { (&raw mut (*keeper).shape, &raw mut (*keeper).stride) };
    if versioned { wrap::<Versioned>(py, tensor, keeper) } else { wrap::<First>(py, tensor, keeper) }
}

fn wrap<M: Managed>(py: Python<'_>, tensor: Tensor, keeper: *mut Keeper) -> PyResult<Bound<'_, PyCapsule>> {
    let managed = NonNull::from(Box::leak(Box::new(M::new(tensor, keeper))));
    // SAFETY: the pointer is valid until the deleter runs, which the destructor or else the consumer sees to.
    unsafe { PyCapsule::new_with_pointer_and_destructor(py, managed.cast(), M::NAME, Some(delete_unless_taken::<M>)) }
}
