//! The process's reader threads. They take the work of the oldest batch first, so that batches
//! finish one by one, and each is decoded while the next is read.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use futures::channel::oneshot;
use parking_lot::{Condvar, Mutex, MutexGuard};

/// A reader that has had no work for this long ends.
const IDLE: Duration = Duration::from_secs(30);

/// A priority in the readers' queue. Lower ranks are served first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Rank(u64);

impl Rank {
    const FIRST: Rank = Rank(0);

    pub fn next() -> Rank {
        static LAST: AtomicU64 = AtomicU64::new(Rank::FIRST.0);
        Rank(LAST.fetch_add(1, Relaxed) + 1)
    }
}

struct Pool {
    queue: VecDeque<(Rank, Box<dyn FnOnce() + Send>)>,
    threads: usize,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { queue: VecDeque::new(), threads: 0 });
static WORK_CAME: Condvar = Condvar::new();

/// Runs `work` on a pool of up to `threads` readers, unless the future is dropped before it starts.
pub async fn run<T: Send + 'static>(
    threads: usize,
    rank: Rank,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    let (sender, receiver) = oneshot::channel();
    let task = move || {
        if !sender.is_canceled() {
            let _ = sender.send(catch_unwind(AssertUnwindSafe(work)));
        }
    };
    enqueue(threads, rank, task);
    let outcome = receiver.await.expect("readers answer whoever still waits");
    outcome.unwrap_or_else(|panic| resume_unwind(panic))
}

/// Drops `value` on a reader, so that the caller does not wait for the CUDA driver. The drop goes
/// to the front of the queue, since it may cancel other work.
pub fn discard(value: impl Send + 'static) {
    enqueue(1, Rank::FIRST, move || drop(value));
}

fn enqueue(threads: usize, rank: Rank, work: impl FnOnce() + Send + 'static) {
    let mut pool = POOL.lock();
    let place = pool.queue.partition_point(|(ahead, _)| *ahead <= rank);
    pool.queue.insert(place, (rank, Box::new(work)));
    if !WORK_CAME.notify_one() && pool.threads < threads {
        pool.threads += 1;
        drop(pool);
        let reader = thread::Builder::new().name("sortie-reader".to_string());
        reader.spawn(serve).expect("the process can start a thread");
    }
}

fn serve() {
    let mut pool = POOL.lock();
    loop {
        if let Some((_, work)) = pool.queue.pop_front() {
            MutexGuard::unlocked(&mut pool, work);
        } else if WORK_CAME.wait_for(&mut pool, IDLE).timed_out() && pool.queue.is_empty() {
            pool.threads -= 1;
            return;
        }
    }
}

/// Does `work` for all `parts` on this thread and `threads - 1` new ones. It serves a column chunk
/// so large that the other readers would run out of work long before one thread finished it.
pub fn spread<P: Send, E: Send>(
    parts: impl Iterator<Item = P> + Send,
    threads: usize,
    work: impl Fn(P) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let parts = Mutex::new(parts);
    let help = || std::iter::from_fn(|| parts.lock().next()).try_for_each(&work);
    thread::scope(|scope| {
        let helpers: Vec<_> = (1..threads).map(|_| scope.spawn(help)).collect();
        help()?;
        let mut outcomes = helpers.into_iter().map(|helper| helper.join());
        outcomes.try_for_each(|outcome| outcome.unwrap_or_else(|panic| resume_unwind(panic)))
    })
}
