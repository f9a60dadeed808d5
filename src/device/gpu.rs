//! One device's context, kernels and memory pool, opened once per process.

use std::collections::HashMap;
use std::ffi::CString;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{OnceLock, Weak};
use std::time::Instant;

use cudarc::driver::sys::{self, CUdevice_attribute::*, CUresult};
use parking_lot::Mutex;

use super::attributes::attribute;
use super::cache::Cache;
use super::context::Context;
use super::driver::{self, Current, Handle, fetch};
use super::heap::Heap;
use super::pool::SPARED_PART;
use super::stream::Account;
use super::{host, pinned};
use crate::error::{Bytes, Error, Result};

static OPEN: Mutex<Vec<&'static Gpu>> = Mutex::new(Vec::new());

pub struct Gpu {
    pub ordinal: usize,
    /// The memory limit where none is set.
    pub default_limit: usize,
    /// The bytes that all of this process's work holds on the device.
    pub allocated: AtomicUsize,
    /// The most bytes that other programs leave to this process.
    pub(super) ceiling: AtomicUsize,
    pub(super) measured_at: Mutex<Option<Instant>>,
    /// The ceiling is measured again when `allocated` passes this.
    pub(super) next_measurement: AtomicUsize,
    /// How many buffers have been allocated or freed.
    pub(super) changes: AtomicUsize,
    /// One for each piece of work on the device.
    pub(super) accounts: Mutex<Vec<Weak<Account>>>,
    pub pool: Handle<sys::CUmemPoolHandle_st>,
    pub context: Handle<sys::CUctx_st>,
    /// Streams are used again, since the pool is slow to serve new ones, and holds up all other
    /// allocations meanwhile.
    pub(super) spare_streams: Mutex<Vec<Handle<sys::CUstream_st>>>,
    /// So are events, since making or destroying one waits for every other thread's driver call.
    pub(super) spare_events: Mutex<Vec<Handle<sys::CUevent_st>>>,
    pub(super) heap: Mutex<Heap>,
    pub(super) cache: Cache,
    module: Handle<sys::CUmod_st>,
    functions: Mutex<HashMap<&'static str, Function>>,
    fatal_error: OnceLock<String>,
}

struct Function {
    handle: Handle<sys::CUfunc_st>,
    shared_bytes_allowed: usize,
}

/// Checks that a device is there and fit for use, without the cost of creating its context.
pub fn probe(ordinal: usize) -> Result<sys::CUdevice> {
    let count = driver::device_count()?;
    if ordinal >= count {
        return Err(Error::NoGpu(format!("there is no GPU {ordinal}; this machine has {count}")));
    }
    if let Some(error) = find_open(ordinal).and_then(|gpu| gpu.fatal_error.get()) {
        return Err(Error::NoGpu(format!(
            "GPU {ordinal} needs a new process after an earlier fault ({error})"
        )));
    }
    // SAFETY: the driver has started, and the query writes one integer.
    let device = unsafe { fetch("cuDeviceGet", |out| sys::cuDeviceGet(out, ordinal as i32))? };
    let major = attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    if major < 8 {
        return Err(Error::NoGpu(format!(
            "GPU {ordinal} has compute capability {major}, and sortie needs 8.0 or later"
        )));
    }
    if attribute(device, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? == 0 {
        return Err(Error::NoGpu(format!(
            "GPU {ordinal} has no memory pools, like some virtual GPUs, and sortie needs them"
        )));
    }
    Ok(device)
}

/// The device to try first if any will do: the lowest that is open and sound, or else 0. This does
/// not start the driver.
pub fn preferred() -> usize {
    let open = OPEN.lock();
    let sound = open.iter().filter(|gpu| gpu.fatal_error.get().is_none());
    sound.map(|gpu| gpu.ordinal).min().unwrap_or(0)
}

/// Tries the preferred device and then the others, until `attempt` succeeds on one. The error is
/// the preferred one's.
pub fn on_any<T>(attempt: impl Fn(usize) -> Result<T>) -> Result<T> {
    let first = preferred();
    attempt(first).or_else(|error| {
        let mut others = (0..driver::device_count()?).filter(|ordinal| *ordinal != first);
        others.find_map(|ordinal| attempt(ordinal).ok()).ok_or(error)
    })
}

/// Whether the device has its context.
pub fn is_open(ordinal: usize) -> bool {
    find_open(ordinal).is_some()
}

/// The default memory limit on a device that has so many `total_bytes` of its own.
pub fn usable_bytes(total_bytes: usize) -> usize {
    total_bytes - total_bytes / SPARED_PART
}

/// How many devices have their contexts.
pub fn open_count() -> usize {
    OPEN.lock().len()
}

fn find_open(ordinal: usize) -> Option<&'static Gpu> {
    OPEN.lock().iter().copied().find(|gpu| gpu.ordinal == ordinal)
}

impl Gpu {
    pub fn open(ordinal: usize) -> Result<&'static Gpu> {
        // Not `OPEN` itself: planners read that, and a context takes a third of a second.
        static OPENING: Mutex<()> = Mutex::new(());
        let device = probe(ordinal)?;
        let _one_at_a_time = OPENING.lock();
        if let Some(gpu) = find_open(ordinal) {
            return Ok(gpu);
        }
        let gpu = Self::create(ordinal, device)
            .map_err(|error| Error::NoGpu(format!("GPU {ordinal} did not open: {error}")))?;
        let gpu = Box::leak(Box::new(gpu));
        OPEN.lock().push(gpu);
        Ok(gpu)
    }

    pub fn opened() -> Vec<&'static Gpu> {
        OPEN.lock().clone()
    }

    fn create(ordinal: usize, device: sys::CUdevice) -> Result<Gpu> {
        let is_integrated = attribute(device, CU_DEVICE_ATTRIBUTE_INTEGRATED)? != 0;
        let Context { context, module, pool, total_bytes } = Context::create(device)?;
        // An integrated GPU's memory is the host's, which the rest of the query needs too.
        let most = if is_integrated { host::memory_bytes() / 2 } else { usize::MAX };
        let default_limit = most.min(usable_bytes(total_bytes));
        let (held, pinned) = (Bytes(default_limit), Bytes(pinned::default_limit()));
        log::info!(
            "GPU {ordinal} is open; the default limits are {held} on it and {pinned} pinned"
        );
        Ok(Gpu {
            ordinal,
            default_limit,
            allocated: AtomicUsize::new(0),
            ceiling: AtomicUsize::new(usize::MAX),
            measured_at: Mutex::default(),
            next_measurement: AtomicUsize::new(0),
            changes: AtomicUsize::new(0),
            accounts: Mutex::default(),
            pool,
            context,
            spare_streams: Mutex::default(),
            spare_events: Mutex::default(),
            heap: Mutex::default(),
            cache: Cache::default(),
            module,
            functions: Mutex::default(),
            fatal_error: OnceLock::new(),
        })
    }

    /// Makes a driver call in this device's context, and remembers a fault that ruins the context.
    pub fn call(&self, name: &'static str, function: impl FnOnce() -> CUresult) -> Result<()> {
        // SAFETY: the context is retained for the life of the process.
        let status = match unsafe { Current::enter(self.context.0) } {
            Ok(_current) => function(),
            Err(error) => error.0,
        };
        if status == CUresult::CUDA_ERROR_OUT_OF_MEMORY {
            let (device, needed) = (self.ordinal, self.allocated.load(Relaxed));
            let (limit, is_device_full, holders) = (None, true, Vec::new());
            return Err(Error::OutOfMemory { device, needed, limit, is_device_full, holders });
        }
        driver::check(name, status).inspect_err(|error| {
            if driver::is_fatal(status) {
                self.fatal_error.get_or_init(|| error.to_string());
            }
        })
    }

    /// Makes a driver call that writes a new handle through its first argument.
    pub fn create_handle<T>(
        &self,
        name: &'static str,
        function: impl FnOnce(*mut *mut T) -> CUresult,
    ) -> Result<Handle<T>> {
        let mut handle = std::ptr::null_mut();
        self.call(name, || function(&mut handle))?;
        Ok(Handle(handle))
    }

    /// The kernel of this name, allowed at least `shared_bytes` of dynamic shared memory.
    pub fn function(&self, name: &'static str, shared_bytes: usize) -> Result<sys::CUfunction> {
        let mut functions = self.functions.lock();
        if !functions.contains_key(name) {
            let symbol = CString::new(name).expect("kernel names hold no NUL");
            // SAFETY: the module stays loaded, and `symbol` outlives the call.
            let find =
                |out| unsafe { sys::cuModuleGetFunction(out, self.module.0, symbol.as_ptr()) };
            let handle = self.create_handle(name, find)?;
            functions.insert(name, Function { handle, shared_bytes_allowed: 0 });
        }
        let function = functions.get_mut(name).expect("just inserted");
        if shared_bytes > function.shared_bytes_allowed {
            let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            // SAFETY: the handle is that of a loaded function.
            self.call(name, || unsafe {
                sys::cuFuncSetAttribute(function.handle.0, limit, shared_bytes as i32)
            })?;
            function.shared_bytes_allowed = shared_bytes;
        }
        Ok(function.handle.0)
    }

    pub(super) fn destroy_event(&self, event: Handle<sys::CUevent_st>) {
        // SAFETY: this is the last use of the handle.
        let _ = self.call("cuEventDestroy", || unsafe { sys::cuEventDestroy_v2(event.0) });
    }
}
