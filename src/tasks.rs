//! Waits for tasks on Tokio's threads.

use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};

/// The outcome of `task`, which is aborted if this future is dropped. A panic in it passes on.
pub async fn join<T: Send + 'static>(task: SpawnedTask<T>) -> Result<T> {
    task.join_unwind().await.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))
}

/// Runs `work` on a thread that may block. Once begun it runs to its end, so keep it short.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    join(SpawnedTask::spawn_blocking(work)).await
}
