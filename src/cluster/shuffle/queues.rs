//! The queues in which a shuffle's rows wait until their tasks ask for them.
//!
//! The input runs for as long as any reader waits, since one reader may pause until another has rows. So a
//! queue has no bound. It counts against the memory pool, and continues in temporary files if that is full.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{exec_err, internal_datafusion_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::SpillManager;
use datafusion::physical_plan::coalesce::LimitedBatchCoalescer;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::spill::spill_pool::{SpillPoolSink, spsc_channel};
use futures::future::try_join_all;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::watch;

use crate::cluster::tasks::Batches;
use crate::columns::bytes_of_rows;
use crate::operators::Pieces;
use crate::tasks::join;

enum Entry {
    InMemory(RecordBatch, MemoryReservation),
    /// The next batch of the queue's files.
    Spilled,
    End(Result<(), Arc<DataFusionError>>),
}

/// Reads all `sources` into so many `partitions`, until the last of the returned streams is dropped.
pub fn start(
    sources: Vec<BoxStream<'static, Result<Pieces>>>,
    partitions: usize,
    schema: &SchemaRef,
    context: &TaskContext,
    metrics: &ExecutionPlanMetricsSet,
) -> Vec<Batches> {
    let config = context.session_config();
    let files =
        SpillManager::new(context.runtime_env(), SpillMetrics::new(metrics, 0), Arc::clone(schema));
    let files = Arc::new(files.with_compression_type(config.spill_compression()));
    let file_bytes = config.options().execution.max_spill_file_size_bytes;
    let memory =
        MemoryConsumer::new("ShuffleExec").with_can_spill(true).register(context.memory_pool());
    let queue = |_| {
        let (entries, receiver) = unbounded_channel();
        let (files, spilled) = spsc_channel(file_bytes.into(), Arc::clone(&files));
        let unfinished = LimitedBatchCoalescer::new(Arc::clone(schema), config.batch_size(), None);
        let writer = Writer { unfinished, entries, files, memory: memory.new_empty() };
        (Mutex::new(writer), (receiver, spilled))
    };
    let (writers, ends): (Vec<_>, Vec<_>) = (0..partitions).map(queue).unzip();
    let waiting = watch::Sender::new(0);
    let filling = Arc::new(SpawnedTask::spawn(fill(sources, writers.into(), waiting.clone())));
    let read = |(entries, spilled)| {
        let reader =
            Reader { entries, spilled, waiting: waiting.clone(), _filling: Arc::clone(&filling) };
        stream::try_unfold(reader, Reader::next).boxed()
    };
    ends.into_iter().map(read).collect()
}

/// `waiting` counts the readers whose queues are empty.
async fn fill(
    sources: Vec<BoxStream<'static, Result<Pieces>>>,
    writers: Arc<[Mutex<Writer>]>,
    waiting: watch::Sender<usize>,
) {
    let tasks = sources.into_iter().map(|mut source| {
        let (writers, mut waiting) = (Arc::clone(&writers), waiting.subscribe());
        let task = SpawnedTask::spawn(async move {
            while waiting.wait_for(|readers| *readers > 0).await.is_ok()
                && let Some(pieces) = source.try_next().await?
            {
                for (partition, rows) in pieces {
                    writers[partition].lock().push(rows)?;
                }
                // A source may never have to wait for its rows, and would then keep its thread.
                tokio::task::yield_now().await;
            }
            Result::<_>::Ok(())
        });
        async { join(task).await? }
    });
    let outcome = try_join_all(Vec::from_iter(tasks)).await;
    let outcome = outcome.and_then(|_| writers.iter().try_for_each(|it| it.lock().finish()));
    let outcome = outcome.map_err(Arc::new);
    for writer in writers.iter() {
        let _ = writer.lock().entries.send(Entry::End(outcome.clone())); // Its reader may be gone.
    }
}

struct Writer {
    /// Collects small pieces into batches, and lets large ones pass as they are.
    unfinished: LimitedBatchCoalescer,
    entries: UnboundedSender<Entry>,
    files: SpillPoolSink,
    memory: MemoryReservation,
}

impl Writer {
    fn push(&mut self, rows: RecordBatch) -> Result<()> {
        if !self.entries.is_closed() {
            self.unfinished.push_batch(rows)?;
        }
        self.send_batches()
    }

    fn finish(&mut self) -> Result<()> {
        self.unfinished.finish()?;
        self.send_batches()
    }

    fn send_batches(&mut self) -> Result<()> {
        while let Some(batch) = self.unfinished.next_completed_batch() {
            let bytes = bytes_of_rows(&batch);
            let entry = match self.memory.try_grow(bytes) {
                Ok(()) => Entry::InMemory(batch, self.memory.split(bytes)),
                Err(_) => self.files.push_batch(&batch).map(|()| Entry::Spilled)?,
            };
            let _ = self.entries.send(entry); // The reader may need no more rows.
        }
        Ok(())
    }
}

struct Reader {
    entries: UnboundedReceiver<Entry>,
    spilled: SendableRecordBatchStream,
    waiting: watch::Sender<usize>,
    _filling: Arc<SpawnedTask<()>>,
}

impl Reader {
    async fn next(mut self) -> Result<Option<(RecordBatch, Reader)>> {
        let waiting = self.entries.is_empty().then(|| Waiting::begin(&self.waiting));
        let entry = self.entries.recv().await;
        drop(waiting);
        let batch = match entry {
            Some(Entry::InMemory(batch, _reservation)) => batch,
            Some(Entry::Spilled) => {
                let lost = || internal_datafusion_err!("a spilled batch of a shuffle is missing");
                self.spilled.try_next().await?.ok_or_else(lost)?
            }
            Some(Entry::End(outcome)) => {
                return outcome.map(|()| None).map_err(DataFusionError::Shared);
            }
            None => return exec_err!("its task was cut short, by a damaged file or a bug"),
        };
        Ok(Some((batch, self)))
    }
}

/// Counts a reader as waiting until it is dropped, as it also is if the reader gives up.
struct Waiting(watch::Sender<usize>);

impl Waiting {
    fn begin(readers: &watch::Sender<usize>) -> Waiting {
        readers.send_modify(|readers| *readers += 1);
        Waiting(readers.clone())
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.send_modify(|readers| *readers -= 1);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array};
    use datafusion::arrow::datatypes::Int64Type;
    use datafusion::execution::runtime_env::RuntimeEnvBuilder;

    use super::*;

    /// A batch of the default size, with `number` in each row.
    fn batch(number: i64) -> RecordBatch {
        let column: ArrayRef = Arc::new(Int64Array::from_value(number, 8192));
        RecordBatch::try_from_iter([("n", column)]).unwrap()
    }

    /// Two queues that each get a batch for each of `numbers`, in a pool that holds three batches.
    fn two_queues(
        numbers: impl Iterator<Item = Result<i64>> + Send + 'static,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Vec<Batches> {
        let runtime = RuntimeEnvBuilder::new().with_memory_limit(200_000, 1.0).build_arc().unwrap();
        let source = stream::iter(numbers).map_ok(|it| vec![(0, batch(it)), (1, batch(it))]);
        let context = TaskContext::default().with_runtime(runtime);
        start(vec![source.boxed()], 2, &batch(0).schema(), &context, metrics)
    }

    async fn numbers_in(queue: Batches) -> Result<Vec<i64>> {
        queue
            .map_ok(|batch| batch.column(0).as_primitive::<Int64Type>().value(0))
            .try_collect()
            .await
    }

    #[tokio::test]
    async fn a_queue_that_is_read_late_waits_on_disk() {
        let metrics = ExecutionPlanMetricsSet::new();
        for queue in two_queues((0..20).map(Ok), &metrics) {
            assert_eq!(numbers_in(queue).await.unwrap(), Vec::from_iter(0..20));
        }
        assert!(metrics.clone_inner().spilled_rows() >= Some(17 * 8192));
    }

    #[tokio::test]
    async fn the_input_pauses_while_no_reader_waits_and_ends_with_the_last() {
        let read = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&read);
        let endless = std::iter::repeat_with(move || Ok(counter.fetch_add(1, Relaxed) as i64));
        let mut queues = two_queues(endless, &ExecutionPlanMetricsSet::new());
        let settle = || stream::iter(0..100).for_each(|_| tokio::task::yield_now());
        queues[0].try_next().await.unwrap();
        settle().await;
        assert!(read.load(Relaxed) <= 2);
        drop(queues);
        settle().await;
        assert_eq!(Arc::strong_count(&read), 1);
    }

    #[tokio::test]
    async fn an_error_or_a_panic_reaches_every_reader() {
        let failing: fn(i64) -> Result<i64> = |_| exec_err!("the input failed");
        for (input, message) in [(failing, "the input failed"), (|_| panic!("a bug"), "cut short")]
        {
            for queue in two_queues((0..1).map(input), &ExecutionPlanMetricsSet::new()) {
                assert!(numbers_in(queue).await.unwrap_err().to_string().contains(message));
            }
        }
    }
}
