//! Streams and events, and the limits and counters of the work that owns them.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use cudarc::driver::sys;

use super::driver::Handle;
use super::gpu::Gpu;
use super::{janitor, pinned};
use crate::error::Result;

/// The device that a piece of work runs on, and how much of it the process may use.
#[derive(Clone, Copy, Debug, Default)]
pub struct Resources {
    pub device: usize,
    pub memory_limit: Option<usize>,
    pub pinned_limit: Option<usize>,
}

/// What one piece of work has moved and held, over all its streams.
#[derive(Debug, Default)]
pub struct Usage {
    pub uploaded: AtomicUsize,
    pub downloaded: AtomicUsize,
    pub held: AtomicUsize,
    pub peak: AtomicUsize,
}

pub(super) struct Account {
    pub gpu: &'static Gpu,
    pub memory_limit: usize,
    pub pinned_limit: usize,
    pub usage: Usage,
}

/// A queue of work on one device. Clones are the same queue, and any thread may add to it.
#[derive(Clone)]
pub struct Stream(Arc<Queue>);

struct Queue {
    handle: Handle<sys::CUstream_st>,
    account: Arc<Account>,
}

impl Stream {
    /// Starts a piece of work. The first one on a device creates its context.
    pub fn open(resources: Resources) -> Result<Stream> {
        let gpu = Gpu::open(resources.device)?;
        janitor::start();
        Self::create(Arc::new(Account {
            gpu,
            memory_limit: resources.memory_limit.unwrap_or(gpu.default_limit),
            pinned_limit: resources.pinned_limit.unwrap_or_else(pinned::default_limit),
            usage: Usage::default(),
        }))
    }

    /// Another stream of the same piece of work, which runs beside this one.
    pub fn sibling(&self) -> Result<Stream> {
        Self::create(Arc::clone(&self.0.account))
    }

    fn create(account: Arc<Account>) -> Result<Stream> {
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the call writes one handle.
        let create = |out| unsafe { sys::cuStreamCreate(out, flags) };
        let handle = account.gpu.create_handle("cuStreamCreate", create)?;
        Ok(Stream(Arc::new(Queue { handle, account })))
    }

    pub fn usage(&self) -> &Usage {
        &self.0.account.usage
    }

    /// Marks the end of the work queued so far.
    pub fn record(&self) -> Result<Event> {
        let gpu = self.gpu();
        // A thread that waits for an event sleeps, and leaves its core to the scan.
        let flags = sys::CUevent_flags::CU_EVENT_BLOCKING_SYNC as u32
            | sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        // SAFETY: the call writes one handle.
        let create = |out| unsafe { sys::cuEventCreate(out, flags) };
        let event = Event { gpu, handle: gpu.create_handle("cuEventCreate", create)? };
        // SAFETY: both handles are live.
        gpu.call("cuEventRecord", || unsafe { sys::cuEventRecord(event.handle.0, self.raw()) })?;
        Ok(event)
    }

    /// Holds back work queued from now on until `event` has passed. The host does not wait.
    pub fn follow(&self, event: &Event) -> Result<()> {
        // SAFETY: both handles are live; the driver keeps what it needs of the event.
        let wait = || unsafe { sys::cuStreamWaitEvent(self.raw(), event.handle.0, 0) };
        self.gpu().call("cuStreamWaitEvent", wait)
    }

    /// Blocks until all queued work has ended.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the handle is live.
        self.gpu().call("cuStreamSynchronize", || unsafe { sys::cuStreamSynchronize(self.raw()) })
    }

    pub(super) fn account(&self) -> &Account {
        &self.0.account
    }

    pub(super) fn gpu(&self) -> &'static Gpu {
        self.0.account.gpu
    }

    pub(super) fn raw(&self) -> sys::CUstream {
        self.0.handle.0
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: this is the last use of the handle. Queued work still runs to its end.
        let destroy = || unsafe { sys::cuStreamDestroy_v2(self.handle.0) };
        let _ = self.account.gpu.call("cuStreamDestroy", destroy);
    }
}

/// A place in a stream.
pub struct Event {
    gpu: &'static Gpu,
    handle: Handle<sys::CUevent_st>,
}

impl Event {
    /// Blocks until the work before this place has ended.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the handle is live.
        self.gpu.call("cuEventSynchronize", || unsafe { sys::cuEventSynchronize(self.handle.0) })
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: this is the last use of the handle. Streams that wait for it still do.
        let _ =
            self.gpu.call("cuEventDestroy", || unsafe { sys::cuEventDestroy_v2(self.handle.0) });
    }
}
