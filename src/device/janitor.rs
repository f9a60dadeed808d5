//! A background thread that waits for abandoned transfers and for fences, and shrinks the pools when they are idle.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::{Duration, Instant};

use super::fence::Fence;
use super::gpu::Gpu;
use super::pinned;
use super::stream::Event;
use crate::error::Result;

/// A device's pool gives most of its free memory back after a whole interval in which nothing was
/// allocated or freed, since another program may be about to ask for it.
const INTERVAL: Duration = Duration::from_millis(300);
/// The pools give all their free memory back once no work has started for this long.
const IDLE: Duration = Duration::from_secs(30);

enum Message {
    WorkStarted,
    Fence(Arc<Fence>),
    Abandoned(Arc<Event>, Box<dyn Send>),
}

static INBOX: LazyLock<Sender<Message>> = LazyLock::new(|| {
    let (sender, receiver) = mpsc::channel();
    let janitor = thread::Builder::new().name("sortie-janitor".to_string());
    janitor.spawn(move || serve(&receiver)).expect("the process can start a thread");
    sender
});

/// Tells the janitor that work is starting.
pub fn start() {
    send(Message::WorkStarted);
}

/// Returns `memory` to its pool once `done` has passed.
pub fn drop_after(done: Arc<Event>, memory: impl Send + 'static) {
    send(Message::Abandoned(done, Box::new(memory)));
}

/// Lets `fence` pass once its work has ended.
pub fn wait_for(fence: Arc<Fence>) {
    send(Message::Fence(fence));
}

/// Gives back at once the device memory and the pinned memory that sortie keeps for later queries, so that
/// another library or process can have it. That empties the cache of `gpu.cache_limit` too. Running queries
/// and results keep theirs.
///
/// Otherwise most of the device memory outside that cache is given back a second after its last use.
pub fn release_memory() -> Result<()> {
    Gpu::opened().into_iter().for_each(|gpu| _ = gpu.cache.evict(usize::MAX));
    trim_pools()
}

fn trim_pools() -> Result<()> {
    pinned::trim();
    Gpu::opened().into_iter().try_for_each(Gpu::trim)
}

fn send(message: Message) {
    INBOX.send(message).expect("the janitor never stops");
}

/// A pool that fails to shrink merely stays large, so those errors are dropped.
fn serve(inbox: &Receiver<Message>) {
    let mut idle_since = Instant::now();
    // These map a device to its count of changes at the last look, and when its pool last shrank.
    let (mut seen, mut shrunk) = (HashMap::new(), HashMap::new());
    loop {
        match inbox.recv_timeout(INTERVAL) {
            Ok(Message::WorkStarted) => idle_since = Instant::now(),
            // A fence that fails keeps its ranges until their block is released.
            Ok(Message::Fence(fence)) => _ = fence.wait(),
            Ok(Message::Abandoned(done, memory)) => {
                // While waits fail the device might still write, so the memory is never reused.
                if done.synchronize().or_else(|_| done.synchronize()).is_err() {
                    std::mem::forget(memory);
                }
            }
            Err(_) if idle_since.elapsed() >= IDLE => {
                _ = trim_pools();
                idle_since = Instant::now();
            }
            Err(_) => {
                for gpu in Gpu::opened() {
                    gpu.cache.evict_unreachable();
                    let changes = gpu.changes.load(Relaxed);
                    if seen.insert(gpu.ordinal, changes) == Some(changes)
                        && shrunk.insert(gpu.ordinal, changes) != Some(changes)
                    {
                        _ = gpu.shrink_to_idle_size();
                    }
                }
            }
        }
    }
}
