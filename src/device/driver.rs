//! Finding the driver, and turning its status codes into errors.

use std::mem::MaybeUninit;
use std::sync::OnceLock;

use cudarc::driver::DriverError;
use cudarc::driver::sys::{self, CUresult};

use crate::error::{Error, Result};

/// The least CUDA version that a driver must support: that of driver 550. Any driver for CUDA 12 runs
/// machine code from nvcc 12.8, but older ones cannot decompress the fatbin.
const CUDA_VERSION: i32 = 12_040;

static COUNT: OnceLock<Result<usize, String>> = OnceLock::new();

/// A driver handle. Those of contexts, modules, functions, pools, streams and events may be used
/// from any thread.
pub struct Handle<T>(pub *mut T);

// SAFETY: a handle points to an object of the driver's, whose API is thread-safe. Only the driver
// reads or writes through it.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

/// Makes a context current on this thread, and when dropped restores the one that was. The thread
/// may be the caller's, on which other libraries use CUDA too.
pub struct Current {
    displaced: Option<sys::CUcontext>,
}

impl Current {
    /// # Safety
    ///
    /// `context` must be retained.
    pub unsafe fn enter(context: sys::CUcontext) -> Result<Current, DriverError> {
        let mut previous = std::ptr::null_mut();
        // SAFETY: the query writes one handle, and the caller vouches for the other.
        unsafe {
            sys::cuCtxGetCurrent(&mut previous).result()?;
            if previous != context {
                sys::cuCtxSetCurrent(context).result()?;
            }
        }
        Ok(Current { displaced: (previous != context).then_some(previous) })
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        if let Some(previous) = self.displaced {
            // SAFETY: the driver gave this handle, which is null if the thread had no context.
            let _ = unsafe { sys::cuCtxSetCurrent(previous) };
        }
    }
}

pub fn check(call: &'static str, status: CUresult) -> Result<()> {
    status.result().map_err(|error| failure(call, error))
}

pub fn failure(call: &'static str, error: DriverError) -> Error {
    Error::Driver { call, message: describe(error) }
}

fn describe(error: DriverError) -> String {
    let text = error.error_string().map(|text| text.to_string_lossy());
    format!("{} (CUDA error {})", text.unwrap_or_default(), error.0 as u32)
}

/// Returns what a driver function writes through its first argument.
///
/// # Safety
///
/// `function` must write a valid `T` whenever it reports success.
pub unsafe fn fetch<T>(call: &'static str, function: impl FnOnce(*mut T) -> CUresult) -> Result<T> {
    let mut value = MaybeUninit::uninit();
    check(call, function(value.as_mut_ptr()))?;
    // SAFETY: the call succeeded.
    Ok(unsafe { value.assume_init() })
}

/// Starts the driver once, and counts its devices. No other driver call may precede this one,
/// since cudarc panics if the library is missing.
pub fn device_count() -> Result<usize> {
    COUNT.get_or_init(start).clone().map_err(Error::NoGpu)
}

/// Whether asking the driver is cheap by now.
pub fn has_started() -> bool {
    COUNT.get().is_some()
}

/// Whether the driver's library is there, which is much quicker to learn than whether it works.
pub fn is_installed() -> bool {
    // SAFETY: this runs the initialisers of the driver's library, which is what loading it means.
    #[cfg(feature = "dynamic-loading")]
    let is_present = || unsafe { sys::is_culib_present() };
    #[cfg(not(feature = "dynamic-loading"))]
    let is_present = || true;
    static PRESENT: OnceLock<bool> = OnceLock::new();
    *PRESENT.get_or_init(is_present)
}

fn start() -> Result<usize, String> {
    if !is_installed() {
        return Err("the NVIDIA driver (libcuda.so) is not installed".to_string());
    }
    // SAFETY: the library is present, and both queries write one integer.
    let (version, count) = unsafe {
        sys::cuInit(0).result().map_err(describe)?;
        (
            fetch("cuDriverGetVersion", |out| sys::cuDriverGetVersion(out)),
            fetch("cuDeviceGetCount", |out| sys::cuDeviceGetCount(out)),
        )
    };
    let version = version.map_err(|error| error.to_string())?;
    if version < CUDA_VERSION {
        let (major, minor) = (version / 1000, version % 1000 / 10);
        return Err(format!(
            "the NVIDIA driver supports CUDA {major}.{minor}, and sortie needs 12.4 \
             (driver 550 or later)"
        ));
    }
    count.map(|count| count as usize).map_err(|error| error.to_string())
}

/// Whether the context is unusable after this status, until the process ends.
pub fn is_fatal(status: CUresult) -> bool {
    // By number, since cudarc names only those of the CUDA version that it is built for.
    const FATAL: [u32; 17] = [
        214, // ECC_UNCORRECTABLE
        220, // NVLINK_UNCORRECTABLE
        226, // CONTAINED
        700, // ILLEGAL_ADDRESS
        702, // LAUNCH_TIMEOUT
        709, // CONTEXT_IS_DESTROYED
        710, // ASSERT
        714, // HARDWARE_STACK_ERROR
        715, // ILLEGAL_INSTRUCTION
        716, // MISALIGNED_ADDRESS
        717, // INVALID_ADDRESS_SPACE
        718, // INVALID_PC
        719, // LAUNCH_FAILED
        721, // TENSOR_MEMORY_LEAK
        810, // MPS_CLIENT_TERMINATED
        911, // EXTERNAL_DEVICE
        999, // UNKNOWN
    ];
    FATAL.contains(&(status as u32))
}
