//! Keeps waits for the device off the runtime's worker threads.

use datafusion::arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use tokio::sync::oneshot;

use crate::cost::WRAPPERS;
use crate::pipeline::IntoBatches;

/// The outcome of `task`, which is aborted if this future is dropped. A panic in it passes on.
pub async fn join<T: Send + 'static>(task: SpawnedTask<T>) -> Result<T> {
    task.join_unwind().await.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))
}

/// Runs `work` on a thread that may block. Once begun it runs to its end, so keep it short.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    join(SpawnedTask::spawn_blocking(work)).await
}

/// The batches of an iterator that blocks. A few tasks run ahead of the consumer: each takes one
/// step, passes the iterator on, and then makes its batches. No thread waits for the consumer.
pub fn stream_batches<Steps, Rows>(steps: Steps) -> impl Stream<Item = Result<RecordBatch>> + Send
where
    Steps: Iterator<Item = crate::Result<Rows>> + Send + 'static,
    Rows: IntoBatches,
{
    let (first, mut turn) = oneshot::channel();
    let _ = first.send(steps); // Its receiver is right here.
    let start_task = move || {
        let (pass_on, next_turn) = oneshot::channel();
        let my_turn = std::mem::replace(&mut turn, next_turn);
        blocking(move || {
            let mut steps = my_turn.blocking_recv().ok()?;
            let rows = steps.next()?.inspect(|_| drop(pass_on.send(steps)));
            Some(rows.and_then(Rows::into_batches))
        })
    };
    let tasks = Box::pin(stream::repeat_with(start_task).buffered(WRAPPERS));
    // It ends at the first error, so no rows follow a gap.
    let parcels = stream::try_unfold(tasks, |mut tasks| async {
        let batches = tasks.try_next().await?.flatten().transpose()?;
        Result::<_>::Ok(batches.map(|batches| (stream::iter(batches.into_iter().map(Ok)), tasks)))
    });
    parcels.try_flatten()
}
