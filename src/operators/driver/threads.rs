//! The runtime's worker threads, and how waits for the device are kept off them.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::Result;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use tokio::sync::Semaphore;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::cost::WRAPPERS;
use crate::exec::IntoBatches;
use crate::tasks::{blocking, in_place, join};

/// A runtime to plan and run queries on.
#[cfg(any(feature = "cluster", feature = "connection"))]
pub fn query_threads() -> std::io::Result<tokio::runtime::Runtime> {
    // Plans recurse as deep as an expression is long. Untouched stack costs nothing, unless the
    // address space is limited. A few threads for each core then take a quarter of it.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let affordable = crate::device::host::mappable_bytes() / (16 * cores.max(8));
    let stack_bytes = affordable.clamp(2 << 20, 256 << 20);
    tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(stack_bytes).build()
}

/// The items of an iterator that blocks, of which up to `tasks` are under way once it is polled. One
/// thread takes the steps, so that none waits for a thread to wake, and others `finish` them. No
/// thread waits for the consumer. It ends at the first error, so no rows follow a gap.
pub fn stream_steps<Item: Send + 'static, Finished: Send + 'static>(
    steps: impl Iterator<Item = crate::Result<Item>> + Send + 'static,
    tasks: usize,
    finish: fn(Item) -> crate::Result<Finished>,
) -> impl Stream<Item = Result<Finished>> + Send {
    let start = async move {
        let wanted = Arc::new(Semaphore::new(tasks - 1));
        let (sender, receiver) = unbounded_channel();
        let steps = steps
            .map(move |item| item.map(|item| SpawnedTask::spawn_blocking(move || finish(item))));
        let taker = SpawnedTask::spawn(take_steps(steps, Arc::clone(&wanted), sender));
        stream::try_unfold((wanted, receiver, taker), |(wanted, mut receiver, taker)| async {
            wanted.add_permits(1);
            match receiver.recv().await {
                Some(task) => Ok(Some((join(task).await??, (wanted, receiver, taker)))),
                None => join(taker).await?.map(|()| None),
            }
        })
    };
    stream::once(start).flatten()
}

/// The items of an iterator that blocks, each made only when it is asked for. It ends at the first error.
pub fn step_by_step<Item: Send + 'static>(
    steps: impl Iterator<Item = crate::Result<Item>> + Send + 'static,
) -> impl Stream<Item = Result<Item>> + Send {
    stream::try_unfold(steps, |mut steps| async {
        let step = move || steps.next().map(|item| item.map(|item| (item, steps))).transpose();
        Ok(in_place(step).await??)
    })
}

/// Sends an item for each permit of `wanted`, and keeps its thread for as long as there are any.
async fn take_steps<Item: Send + 'static>(
    steps: impl Iterator<Item = crate::Result<Item>> + Send + 'static,
    wanted: Arc<Semaphore>,
    sender: UnboundedSender<Item>,
) -> Result<()> {
    let mut rest = Some(steps);
    while let Some(mut steps) = rest {
        wanted.acquire().await.expect("it is never closed").forget();
        let (wanted, sender) = (Arc::clone(&wanted), sender.clone());
        let take = move || -> crate::Result<_> {
            while steps.next().transpose()?.is_some_and(|item| sender.send(item).is_ok()) {
                if wanted.forget_permits(1) == 0 {
                    return Ok(Some(steps));
                }
            }
            Ok(None)
        };
        rest = blocking(take).await??;
    }
    Ok(())
}

pub fn stream_batches<Rows: IntoBatches>(
    steps: impl Iterator<Item = crate::Result<Rows>> + Send + 'static,
) -> impl Stream<Item = Result<RecordBatch>> + Send {
    let packs = stream_steps(steps, WRAPPERS, Rows::into_batches);
    packs.map_ok(|batches| stream::iter(batches.into_iter().map(Ok))).try_flatten()
}
