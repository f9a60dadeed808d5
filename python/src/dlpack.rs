//! DLPack's tensors, as Python objects pass them. The structs and numbers are those of `dlpack.h` 1.0.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::ptr;
use std::sync::Arc;

use pyo3::ffi;
use pyo3::prelude::*;
use sortie::connection::DeviceColumn;

/// `kDLCUDA`.
pub const CUDA: i32 = 2;
pub const VERSION: [u32; 2] = [1, 0];
/// `kDLInt`, `kDLUInt` and `kDLFloat`.
const INT: u8 = 0;
const UINT: u8 = 1;
const FLOAT: u8 = 2;
/// `DLPACK_FLAG_BITMASK_IS_COPIED`.
const IS_COPIED: u64 = 1 << 1;

/// `DLTensor`, with the fields of its device and its type spelled out.
#[repr(C)]
struct Tensor {
    data: u64,
    device_type: i32,
    device_id: i32,
    ndim: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// `DLManagedTensor`, for consumers from before version 1.0.
#[repr(C)]
struct Unversioned {
    tensor: Tensor,
    manager: *mut c_void,
    deleter: unsafe extern "C" fn(*mut Owner<Unversioned>),
}

/// `DLManagedTensorVersioned`.
#[repr(C)]
struct Versioned {
    version: [u32; 2],
    manager: *mut c_void,
    deleter: unsafe extern "C" fn(*mut Owner<Versioned>),
    flags: u64,
    tensor: Tensor,
}

const _: () = assert!(size_of::<Unversioned>() == 64 && size_of::<Versioned>() == 80);

trait Managed {
    /// The name of a capsule whose tensor no consumer has taken.
    const NAME: &CStr;

    fn tensor(&mut self) -> &mut Tensor;
}

impl Managed for Unversioned {
    const NAME: &CStr = c"dltensor";

    fn tensor(&mut self) -> &mut Tensor {
        &mut self.tensor
    }
}

impl Managed for Versioned {
    const NAME: &CStr = c"dltensor_versioned";

    fn tensor(&mut self) -> &mut Tensor {
        &mut self.tensor
    }
}

/// What a capsule points to. The consumer sees only its first field.
#[repr(C)]
struct Owner<T> {
    managed: T,
    shape: i64,
    stride: i64,
    _column: Arc<DeviceColumn>,
}

/// A capsule that keeps `column` alive until its consumer calls the deleter, or until it is dropped unused.
pub fn export(
    py: Python,
    column: Arc<DeviceColumn>,
    is_versioned: bool,
    is_copy: bool,
) -> PyResult<Bound<PyAny>> {
    let (tensor, manager) = (describe(&column), ptr::null_mut());
    if !is_versioned {
        return capsule(py, Unversioned { tensor, manager, deleter: delete }, column);
    }
    let flags = if is_copy { IS_COPIED } else { 0 };
    capsule(py, Versioned { version: VERSION, manager, deleter: delete, flags, tensor }, column)
}

/// The tensor of `column`, as yet without its shape.
fn describe(column: &DeviceColumn) -> Tensor {
    let data_type = column.field.data_type();
    let code = match data_type {
        _ if data_type.is_floating() => FLOAT,
        _ if data_type.is_signed_integer() => INT,
        _ => UINT,
    };
    Tensor {
        data: column.address(),
        device_type: CUDA,
        device_id: column.device() as i32,
        ndim: 1,
        code,
        bits: 8 * data_type.primitive_width().expect("a device column holds numbers") as u8,
        lanes: 1,
        shape: ptr::null(),
        strides: ptr::null(),
        byte_offset: 0,
    }
}

fn capsule<T: Managed>(
    py: Python,
    managed: T,
    column: Arc<DeviceColumn>,
) -> PyResult<Bound<PyAny>> {
    let owner = Owner { managed, shape: column.rows as i64, stride: 1, _column: column };
    let owner = Box::into_raw(Box::new(owner));
    // SAFETY: `owner` stays where it is until it is deleted. The capsule does that, or else its consumer, or
    // this function if there is no capsule.
    unsafe {
        let tensor = (*owner).managed.tensor();
        (tensor.shape, tensor.strides) = (&raw const (*owner).shape, &raw const (*owner).stride);
        let capsule = ffi::PyCapsule_New(owner.cast(), T::NAME.as_ptr(), Some(delete_unused::<T>));
        Bound::from_owned_ptr_or_err(py, capsule).inspect_err(|_| delete(owner))
    }
}

/// Any thread may call this, with or without the GIL.
///
/// # Safety
///
/// `owner` is from [`capsule`], and is not used again.
unsafe extern "C" fn delete<T>(owner: *mut Owner<T>) {
    // SAFETY: as the caller vouches.
    drop(unsafe { Box::from_raw(owner) });
}

/// A consumer that takes the tensor renames the capsule, and calls the deleter itself.
///
/// # Safety
///
/// Only Python may call this, as the destructor of a capsule from [`capsule`].
unsafe extern "C" fn delete_unused<T: Managed>(capsule: *mut ffi::PyObject) {
    // SAFETY: a capsule that still has this name owns what it points to.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, T::NAME.as_ptr()) != 0 {
            delete::<T>(ffi::PyCapsule_GetPointer(capsule, T::NAME.as_ptr()).cast());
        }
    }
}
