//! Creates a device's context, with the kernels and a memory pool in it, or leaves nothing behind.

use cudarc::driver::sys;

use super::driver::{Current, Handle, check, failure, fetch};
use crate::error::Result;

#[repr(C, align(8))]
struct Aligned<T: ?Sized>(T);

static FATBIN: &Aligned<[u8]> = &Aligned(*include_bytes!("../../kernels/sortie.fatbin"));

/// `CUmemPoolProps`, whose fields cudarc names differently for each CUDA version.
#[repr(C)]
struct PoolProperties {
    allocation_type: sys::CUmemAllocationType,
    handle_types: u32,
    location_type: sys::CUmemLocationType,
    device: i32,
    zeros: [u64; 9],
}

const _: () = assert!(size_of::<PoolProperties>() == size_of::<sys::CUmemPoolProps>());

/// A device's context, kernels and memory pool. These handles are never released.
pub struct Context {
    pub context: Handle<sys::CUctx_st>,
    pub module: Handle<sys::CUmod_st>,
    pub pool: Handle<sys::CUmemPoolHandle_st>,
    pub total_bytes: usize,
}

impl Context {
    pub fn create(device: sys::CUdevice) -> Result<Context> {
        // SAFETY: a device comes only from a driver that has started. The context is retained
        // until it has been filled, and released only if no handle to it is left.
        unsafe {
            let retain = |out| sys::cuDevicePrimaryCtxRetain(out, device);
            let context = fetch("cuDevicePrimaryCtxRetain", retain)?;
            Self::fill(context, device)
                .inspect_err(|_| _ = sys::cuDevicePrimaryCtxRelease_v2(device))
        }
    }

    /// # Safety
    ///
    /// `context` must be the retained context of `device`.
    unsafe fn fill(context: sys::CUcontext, device: sys::CUdevice) -> Result<Context> {
        // SAFETY: the fatbin is static, aligned, and states its own length. The queries write one
        // value through each pointer, and the module is unloaded only if it is not returned.
        unsafe {
            let _current = Current::enter(context).map_err(|it| failure("cuCtxSetCurrent", it))?;
            let load = |out| sys::cuModuleLoadData(out, FATBIN.0.as_ptr().cast());
            let module = fetch("cuModuleLoadData", load)?;
            fetch("cuMemGetInfo", |out| sys::cuMemGetInfo_v2(&mut 0, out))
                .and_then(|total_bytes| {
                    let (context, module) = (Handle(context), Handle(module));
                    Ok(Context { context, module, pool: create_pool(device)?, total_bytes })
                })
                .inspect_err(|_| _ = sys::cuModuleUnload(module))
        }
    }
}

/// Freed memory stays in the pool until the janitor trims it.
fn create_pool(device: sys::CUdevice) -> Result<Handle<sys::CUmemPoolHandle_st>> {
    let properties = PoolProperties {
        allocation_type: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
        handle_types: 0,
        location_type: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
        device,
        zeros: [0; 9],
    };
    let (threshold, mut keep_all) =
        (sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, u64::MAX);
    // SAFETY: the pointers are to live locals of the types that the calls document, and the pool
    // is destroyed only if it is not returned.
    unsafe {
        let create = |out| sys::cuMemPoolCreate(out, (&raw const properties).cast());
        let pool = fetch("cuMemPoolCreate", create)?;
        let status = sys::cuMemPoolSetAttribute(pool, threshold, (&raw mut keep_all).cast());
        check("cuMemPoolSetAttribute", status).inspect_err(|_| _ = sys::cuMemPoolDestroy(pool))?;
        Ok(Handle(pool))
    }
}
