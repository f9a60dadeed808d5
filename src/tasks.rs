//! Waits for tasks on Tokio's threads.
//!
//! Passing work to a blocking thread and its result back wakes two threads, which can take as long as the
//! device takes for a small batch. So the operators' own tasks block in place.

use std::cell::Cell;
use std::time::{Duration, Instant};

use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::task::block_in_place;

/// A task can be cancelled only when it yields, so it does once it has blocked in place for this long.
const LONGEST_IN_PLACE: Duration = Duration::from_millis(5);

tokio::task_local! {
    static BLOCKED_IN_PLACE: Cell<Duration>;
}

/// Spawns a task that may block [`in_place`].
pub fn spawn<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> SpawnedTask<T> {
    SpawnedTask::spawn(BLOCKED_IN_PLACE.scope(Cell::default(), work))
}

/// The outcome of `task`, which is aborted if this future is dropped. A panic in it passes on.
pub async fn join<T: Send + 'static>(task: SpawnedTask<T>) -> Result<T> {
    task.join_unwind().await.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))
}

/// Runs `work` on a thread that may block. Once begun it runs to its end, so keep it short.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    join(SpawnedTask::spawn_blocking(work)).await
}

/// As [`blocking`], but a task from [`spawn`] may run `work` on its own thread. The task's other futures then
/// wait, so this is not for work that is to run beside them.
pub async fn in_place<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let has_workers = Handle::current().runtime_flavor() == RuntimeFlavor::MultiThread;
    match BLOCKED_IN_PLACE.try_with(Cell::take) {
        Ok(before) if has_workers && before < LONGEST_IN_PLACE => {
            let (began, outcome) = (Instant::now(), block_in_place(work));
            BLOCKED_IN_PLACE.with(|blocked| blocked.set(before + began.elapsed()));
            Ok(outcome)
        }
        _ => blocking(work).await,
    }
}
