//! Keeps waits for the device off the runtime's worker threads.

use datafusion::arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use futures::{Stream, TryStreamExt, stream};

/// The outcome of `task`, which is aborted if this future is dropped. A panic in it passes on.
pub async fn join<T: Send + 'static>(task: SpawnedTask<T>) -> Result<T> {
    task.join_unwind().await.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))
}

/// Runs `work` on a thread that may block. Once begun it runs to its end, so keep it short.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    join(SpawnedTask::spawn_blocking(work)).await
}

/// The batches of an iterator that blocks. No thread is held between steps.
pub fn stream_batches(
    steps: impl Iterator<Item = crate::Result<Vec<RecordBatch>>> + Send + 'static,
) -> impl Stream<Item = Result<RecordBatch>> + Send {
    let step = |mut steps: Box<dyn Iterator<Item = _> + Send>| async move {
        let (batches, steps) = blocking(move || (steps.next(), steps)).await?;
        let batches: Option<Vec<RecordBatch>> = Option::<crate::Result<_>>::transpose(batches)?;
        Result::<_>::Ok(batches.map(|batches| (stream::iter(batches.into_iter().map(Ok)), steps)))
    };
    stream::try_unfold(Box::new(steps) as _, step).try_flatten()
}
