//! Streams and events, and the limits and counters of the work that owns them.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use cudarc::driver::{result, sys};
use parking_lot::{Mutex, MutexGuard};

use super::driver::Handle;
use super::gpu::{Gpu, on_any};
use super::pool::GROWTH_STEP;
use super::reservation::Quota;
use super::trace::{Activity, Trace};
use super::{janitor, pinned};
use crate::error::Result;

/// The driver takes any number past its range for the highest priority.
const HIGHEST_PRIORITY: i32 = -100;

/// This many spare streams serve a dozen scans and joins at once, each with a stream for every batch.
const MOST_SPARE_STREAMS: usize = 1024;

/// At most this many threads spin in [`Stream::synchronize`]. A scan's readers leave so many of 16 cores free.
const MOST_SPINNERS: usize = 2;

/// The device that a piece of work runs on, and how much of it the process may use.
#[derive(Clone, Copy, Debug, Default)]
pub struct Resources {
    pub device: usize,
    /// Whether another device will do, if that one cannot be opened.
    pub any_device: bool,
    pub memory_limit: Option<usize>,
    pub pinned_limit: Option<usize>,
    /// The work's name in the errors of other work that it leaves too little memory.
    pub name: &'static str,
}

impl Resources {
    /// Opens the device, and names the one that did open.
    pub fn opened(self) -> Result<Resources> {
        Ok(self.on(self.gpu()?.ordinal))
    }

    /// The same limits on this very `device`.
    pub fn on(self, device: usize) -> Resources {
        Resources { device, any_device: false, ..self }
    }

    fn gpu(&self) -> Result<&'static Gpu> {
        if self.any_device { on_any(Gpu::open) } else { Gpu::open(self.device) }
    }
}

/// What one piece of work has moved and held, over all its streams.
#[derive(Debug, Default)]
pub struct Usage {
    pub uploaded: AtomicUsize,
    pub downloaded: AtomicUsize,
    /// What has come from other devices.
    pub swapped: AtomicUsize,
    pub held: AtomicUsize,
    pub peak: AtomicUsize,
}

pub(super) struct Account {
    pub gpu: &'static Gpu,
    pub name: &'static str,
    pub started: Instant,
    pub memory_limit: usize,
    pub pinned_limit: usize,
    pub usage: Usage,
    /// The bytes of its reservations, used or not.
    pub reserved: AtomicUsize,
    /// The bytes that it has asked the heap for so far.
    pub asked_for: AtomicUsize,
    priority: i32,
    trace: OnceLock<Weak<Trace>>,
}

/// A queue of work on one device. Clones are the same queue, and any thread may add to it.
#[derive(Clone)]
pub struct Stream(Arc<Queue>);

struct Queue {
    raw: Arc<RawStream>,
    account: Arc<Account>,
    quota: Option<Arc<Mutex<Quota>>>,
    is_beside_downloads: bool,
}

/// The driver's stream. Holding it keeps nothing of the work that it served.
pub(super) struct RawStream {
    gpu: &'static Gpu,
    handle: Handle<sys::CUstream_st>,
    is_urgent: bool,
}

impl Stream {
    /// Starts a piece of work. The first one on a device creates its context.
    pub fn open(resources: Resources) -> Result<Stream> {
        Self::open_with_priority(resources, 0)
    }

    /// Starts a piece of work whose blocks take the next free place on the device, ahead of those
    /// that other work has queued.
    pub fn open_urgent(resources: Resources) -> Result<Stream> {
        Self::open_with_priority(resources, HIGHEST_PRIORITY)
    }

    fn open_with_priority(resources: Resources, priority: i32) -> Result<Stream> {
        let gpu = resources.gpu()?;
        janitor::start();
        if let Some(limit) = resources.memory_limit {
            gpu.cache.evict(gpu.allocated.load(Relaxed).saturating_sub(limit));
            gpu.shrink_to(limit.next_multiple_of(GROWTH_STEP))?;
        }
        gpu.measure_ceiling_if_stale()?;
        let account = Arc::new(Account {
            gpu,
            name: resources.name,
            started: Instant::now(),
            memory_limit: resources.memory_limit.unwrap_or(gpu.default_limit),
            pinned_limit: resources.pinned_limit.unwrap_or_else(pinned::default_limit),
            usage: Usage::default(),
            reserved: AtomicUsize::new(0),
            asked_for: AtomicUsize::new(0),
            priority,
            trace: OnceLock::new(),
        });
        let mut accounts = gpu.accounts.lock();
        accounts.retain(|account| account.strong_count() > 0);
        accounts.push(Arc::downgrade(&account));
        drop(accounts);
        Ok(Stream(Arc::new(Queue::create(account, None)?)))
    }

    /// Another stream of the same piece of work, which runs beside this one.
    pub fn sibling(&self) -> Result<Stream> {
        self.sibling_with(self.0.quota.clone())
    }

    pub(super) fn sibling_with(&self, quota: Option<Arc<Mutex<Quota>>>) -> Result<Stream> {
        Ok(Stream(Arc::new(Queue::create(Arc::clone(&self.0.account), quota)?)))
    }

    /// A sibling for work that runs while a result is downloaded. Its reads do not wait for those transfers.
    pub fn sibling_beside_downloads(&self) -> Result<Stream> {
        let queue = Queue::create(Arc::clone(&self.0.account), self.0.quota.clone())?;
        Ok(Stream(Arc::new(Queue { is_beside_downloads: true, ..queue })))
    }

    pub(super) fn is_beside_downloads(&self) -> bool {
        self.0.is_beside_downloads
    }

    pub fn usage(&self) -> &Usage {
        &self.0.account.usage
    }

    pub fn device(&self) -> usize {
        self.gpu().ordinal
    }

    /// The bytes that this process may hold on the device. They shrink as other programs grow.
    pub fn memory_limit(&self) -> usize {
        self.0.account.memory_limit.min(self.gpu().ceiling())
    }

    /// Records the copies and kernels of this piece of work, for as long as the trace is held.
    /// Waits for the device.
    pub fn start_trace(&self) -> Result<Arc<Trace>> {
        let trace = Arc::new(Trace::start(self)?);
        self.0.account.trace.get_or_init(|| Arc::downgrade(&trace));
        Ok(trace)
    }

    pub(super) fn traced(
        &self,
        activity: Activity,
        queue: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        match self.0.account.trace.get().and_then(Weak::upgrade) {
            Some(trace) => trace.around(self, activity, queue),
            None => queue(),
        }
    }

    /// Marks the end of the work queued so far.
    pub fn record(&self) -> Result<Event> {
        self.0.raw.record(false)
    }

    pub(super) fn record_with_time(&self) -> Result<Event> {
        self.0.raw.record(true)
    }

    /// Holds back work queued from now on until `event` has passed. The host does not wait.
    pub fn wait_event(&self, event: &Event) -> Result<()> {
        // SAFETY: both handles are live; the driver keeps what it needs of the event.
        let wait = || unsafe { sys::cuStreamWaitEvent(self.raw(), event.handle.0, 0) };
        self.gpu().call("cuStreamWaitEvent", wait)
    }

    /// Blocks until all queued work has ended. The driver spins meanwhile, which ends the wait soonest but
    /// takes a core from the scans. So only a few threads at once do that, and the others sleep.
    pub fn synchronize(&self) -> Result<()> {
        static SPINNERS: [Mutex<()>; MOST_SPINNERS] = [const { Mutex::new(()) }; MOST_SPINNERS];
        let spinner = SPINNERS.iter().find_map(Mutex::try_lock);
        if spinner.is_none()
            && let Ok(end) = self.record()
        {
            return end.synchronize();
        }
        self.0.raw.synchronize()
    }

    pub(super) fn account(&self) -> &Account {
        &self.0.account
    }

    pub(super) fn quota(&self) -> Option<MutexGuard<'_, Quota>> {
        self.0.quota.as_ref().map(|quota| quota.lock())
    }

    pub(super) fn gpu(&self) -> &'static Gpu {
        self.0.account.gpu
    }

    pub(super) fn raw(&self) -> sys::CUstream {
        self.0.raw.handle.0
    }

    pub(super) fn raw_stream(&self) -> &Arc<RawStream> {
        &self.0.raw
    }
}

impl Queue {
    fn create(account: Arc<Account>, quota: Option<Arc<Mutex<Quota>>>) -> Result<Queue> {
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the call writes one handle.
        let create = |out| unsafe { sys::cuStreamCreateWithPriority(out, flags, account.priority) };
        let (gpu, is_urgent) = (account.gpu, account.priority != 0);
        let spare = if is_urgent { None } else { gpu.spare_streams.lock().pop() };
        let handle = spare.map_or_else(|| gpu.create_handle("cuStreamCreate", create), Ok)?;
        let raw = Arc::new(RawStream { gpu, handle, is_urgent });
        Ok(Queue { raw, account, quota, is_beside_downloads: false })
    }
}

impl RawStream {
    pub fn record(&self, has_time: bool) -> Result<Event> {
        use sys::CUevent_flags::{CU_EVENT_BLOCKING_SYNC, CU_EVENT_DISABLE_TIMING};
        let gpu = self.gpu;
        // A thread that waits for an event sleeps, and leaves its core to the scan.
        let timing = if has_time { 0 } else { CU_EVENT_DISABLE_TIMING as u32 };
        // SAFETY: the call writes one handle.
        let create =
            |out| unsafe { sys::cuEventCreate(out, CU_EVENT_BLOCKING_SYNC as u32 | timing) };
        let spare = if has_time { None } else { gpu.spare_events.lock().pop() };
        let handle = spare.map_or_else(|| gpu.create_handle("cuEventCreate", create), Ok)?;
        let event = Event { gpu, handle, has_time };
        // SAFETY: both handles are live.
        gpu.call("cuEventRecord", || unsafe { sys::cuEventRecord(event.handle.0, self.handle.0) })?;
        Ok(event)
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the handle is live.
        self.gpu.call("cuStreamSynchronize", || unsafe { sys::cuStreamSynchronize(self.handle.0) })
    }
}

impl Drop for RawStream {
    fn drop(&mut self) {
        if let Some(mut spares) = (!self.is_urgent).then(|| self.gpu.spare_streams.lock())
            && spares.len() < MOST_SPARE_STREAMS
        {
            return spares.push(Handle(self.handle.0));
        }
        // SAFETY: this is the last use of the handle. Queued work still runs to its end.
        let destroy = || unsafe { sys::cuStreamDestroy_v2(self.handle.0) };
        let _ = self.gpu.call("cuStreamDestroy", destroy);
    }
}

/// A place in a stream.
pub struct Event {
    gpu: &'static Gpu,
    handle: Handle<sys::CUevent_st>,
    has_time: bool,
}

impl Event {
    /// Blocks until the work before this place has ended.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the handle is live.
        self.gpu.call("cuEventSynchronize", || unsafe { sys::cuEventSynchronize(self.handle.0) })
    }

    /// Waits for this event, and tells how long after `earlier` it passed. Both have a time.
    pub(super) fn since(&self, earlier: &Event) -> Result<Duration> {
        self.synchronize()?;
        let mut elapsed = Duration::ZERO;
        self.gpu.call("cuEventElapsedTime", || {
            // SAFETY: both handles are live.
            let milliseconds = unsafe { result::event::elapsed(earlier.handle.0, self.handle.0) };
            elapsed = Duration::from_secs_f32(milliseconds.unwrap_or(0.0).max(0.0) / 1e3);
            milliseconds.map_or_else(|error| error.0, |_| sys::CUresult::CUDA_SUCCESS)
        })?;
        Ok(elapsed)
    }
}

/// Streams that wait for it still do, even once its handle marks another place.
impl Drop for Event {
    fn drop(&mut self) {
        match self.has_time {
            true => self.gpu.destroy_event(Handle(self.handle.0)),
            false => self.gpu.spare_events.lock().push(Handle(self.handle.0)),
        }
    }
}
