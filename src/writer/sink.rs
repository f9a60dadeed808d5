//! The sink, which joins the steps of a write.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::runtime::SpawnedTask;
use datafusion::datasource::sink::{DataSink, DataSinkExec};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::metrics::{
    ExecutionPlanMetricsSet, MetricBuilder, MetricCategory, MetricsSet,
};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, future, stream};
use tokio::sync::{Semaphore, mpsc};

use super::appender::{AppendOptions, Message};
use super::budget::Budget;
use super::chunks::{Chunk, Chunker, Size};
use super::config::SinkConfig;
use super::encoder::{Encoder, Encoding, IpcEncoder};
use super::grouping::{Columns, Portion};
use super::job::{WriteJob, new_stem};
use super::parquet::{ColumnEncoder, GpuEncoder, GpuPolicy, Layout};
use super::participant::Participant;
use super::piece::Piece;
use super::portions::portions;
use super::rows::Rows;
use super::target::Target;
use super::text::TextEncoder;
use super::transaction::Transaction;
use crate::error::Error;
use crate::tasks::{blocking, join};

/// Rows may grow this many times when they are written as text, so a chunk has only that part of a file's target
/// size. A chunk of Parquet may have the whole size, since its rows do not grow and small row groups encode slowly.
const TEXT_GROWTH: usize = 4;

/// A column's name, and why the device cannot encode it, if it cannot.
type GpuSupport = (String, Option<Error>);

#[derive(Debug)]
pub struct FileSink {
    pub config: SinkConfig,
    columns: Arc<Columns>,
    /// A sink with no participant commits its files itself.
    participant: Option<Arc<Participant>>,
    metrics: ExecutionPlanMetricsSet,
}

impl FileSink {
    pub fn new(config: SinkConfig, participant: Option<Arc<Participant>>) -> Result<FileSink> {
        let (columns, metrics) = (config.columns()?, ExecutionPlanMetricsSet::new());
        Ok(FileSink { config, columns, participant, metrics })
    }

    /// The sink that `plan` writes to, if it is one of these.
    pub fn of(plan: &Arc<dyn ExecutionPlan>) -> Option<&FileSink> {
        plan.downcast_ref::<DataSinkExec>()?.sink().downcast_ref()
    }

    /// A plan that writes `input`, whose columns are those of `schema`, in this `order`.
    pub fn plan(
        input: Arc<dyn ExecutionPlan>,
        schema: SchemaRef,
        order: Option<LexOrdering>,
        target: Target,
        encoding: Encoding,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let named = |key: &PhysicalSortExpr| {
            let column = key.expr.downcast_ref::<Column>()?;
            Some((schema.field(column.index()).name().clone(), key.options))
        };
        let sorted = order.iter().flatten().map_while(named);
        let sorted = sorted.filter(|(name, _)| !target.keys.contains(name)).collect();
        let sink = FileSink::new(SinkConfig { schema, target, encoding, order: sorted }, None)?;
        Ok(Arc::new(DataSinkExec::new(input, Arc::new(sink), order.map(Into::into))))
    }

    /// The support for each column that the files store of this `input`, if they are Parquet.
    pub fn gpu_support(&self, input: &Schema) -> Result<Option<Vec<GpuSupport>>> {
        let Encoding::Parquet(options) = &self.config.encoding else { return Ok(None) };
        let layout = Layout::new(&self.stored_schema()?, options, &self.config.order)?;
        let formats = layout.formats(&input.project(&self.columns.stored)?).into_iter();
        let objections = formats.map(|format| ColumnEncoder::objection(options).or(format.err()));
        Ok(Some(
            layout.schema.fields().iter().map(|it| it.name().clone()).zip(objections).collect(),
        ))
    }

    /// Writes `rows`, and counts them. With a `gpu` policy and their schema, the device encodes what it can.
    pub async fn write_rows(
        &self,
        rows: BoxStream<'static, Result<Rows>>,
        gpu: Option<(GpuPolicy, SchemaRef)>,
        context: &Arc<TaskContext>,
    ) -> Result<u64> {
        let schema = self.stored_schema()?;
        match &self.config.encoding {
            Encoding::Parquet(options) => {
                let layout = Layout::new(&schema, options, &self.config.order)?;
                if ColumnEncoder::objection(options).is_some() {
                    return self.write(layout, rows, context).await;
                }
                let gpu = gpu.map(|(policy, input)| {
                    let formats = layout.formats(&input.project(&self.columns.stored)?);
                    Result::<_>::Ok(GpuEncoder::new(
                        policy,
                        formats.into_iter().map(Result::ok).collect(),
                    ))
                });
                let threads = context.session_config().target_partitions();
                self.write(ColumnEncoder::new(layout, gpu.transpose()?, threads)?, rows, context)
                    .await
            }
            Encoding::Csv(options) => {
                self.write(TextEncoder::csv(&schema, options)?, rows, context).await
            }
            Encoding::Json(options) => self.write(TextEncoder::json(options), rows, context).await,
            Encoding::Arrow => self.write(IpcEncoder(schema), rows, context).await,
        }
    }

    fn stored_schema(&self) -> Result<SchemaRef> {
        Ok(Arc::new(self.config.schema.project(&self.columns.stored)?))
    }

    async fn write<E: Encoder>(
        &self,
        encoder: E,
        rows: BoxStream<'static, Result<Rows>>,
        context: &Arc<TaskContext>,
    ) -> Result<u64> {
        let stem = self.participant.as_ref().map_or_else(new_stem, |it| it.stem.clone());
        let job = WriteJob::new(&self.config, stem, context)?;
        if self.participant.is_none() {
            job.replaced().await?;
        }
        let (encoder, budget) = (Arc::new(encoder), Arc::new(Budget::reserve(context)));
        let counter = |name, category| {
            MetricBuilder::new(&self.metrics).with_category(category).global_counter(name)
        };
        let (file_rows, wanted) = (self.file_rows(context), encoder.chunk_size());
        let growth = if let Encoding::Parquet(_) = self.config.encoding { 1 } else { TEXT_GROWTH };
        let file_share = self.config.target.file_bytes.unwrap_or(usize::MAX).div_ceil(growth);
        let limit = Size {
            rows: wanted.rows.min(file_rows),
            bytes: wanted.bytes.min(file_share).min(budget.chunk_bytes()),
        };
        let chunks = chunks(
            portions(rows, &self.config.schema, &self.columns, &budget),
            limit,
            &budget,
            context,
        );
        let (sender, messages) = mpsc::channel(1);
        let threads = context.session_config().target_partitions();
        let encoding =
            encode_all(chunks, Arc::clone(&encoder), budget.encoding_bytes(), threads, sender);
        let options = AppendOptions {
            encoder,
            file_rows,
            needs_a_file: self.participant.is_none() && self.config.target.needs_a_file(),
            bytes_written: counter("bytes_written", MetricCategory::Bytes),
        };
        let participant = self.participant.clone();
        let appending = job.run(move |job| {
            let mut transaction = job.begin(budget.upload_bytes());
            options.append_all(job, transaction.as_mut(), messages)?;
            conclude(job, transaction, participant)
        });
        // The statement ends only after a rollback, and with the first cause.
        let (encoded, appended) = future::join(encoding, appending).await;
        let written = encoded?;
        appended?;
        counter("rows_written", MetricCategory::Rows).add(written);
        Ok(written as u64)
    }

    fn file_rows(&self, context: &TaskContext) -> usize {
        let Target { is_folder, keys, file_bytes, .. } = &self.config.target;
        let usual = context.session_config().options().execution.soft_max_rows_per_output_file;
        if *is_folder && keys.is_empty() && file_bytes.is_none() { usual.get() } else { usize::MAX }
    }
}

/// Commits the files, or leaves that to a participant. The old rows must not be gone from a disk before the
/// new ones are on it.
fn conclude(
    job: &WriteJob,
    mut transaction: Box<dyn Transaction>,
    participant: Option<Arc<Participant>>,
) -> Result<()> {
    let Some(participant) = participant else {
        transaction.prepare(false)?;
        return job.commit(|replaced| {
            transaction.prepare(!replaced.is_empty())?;
            transaction.commit(replaced)
        });
    };
    transaction.prepare(job.target.may_replace())?;
    participant.keep(transaction);
    Ok(())
}

fn chunks(
    portions: BoxStream<'static, Result<Portion>>,
    limit: Size,
    budget: &Budget,
    context: &TaskContext,
) -> BoxStream<'static, Result<Chunk>> {
    let (disk, most_waiting) =
        (Arc::clone(&context.runtime_env().disk_manager), budget.waiting_bytes());
    let next = move |state: Option<(BoxStream<'static, Result<Portion>>, Chunker)>| {
        let disk = Arc::clone(&disk);
        async move {
            let Some((mut portions, mut chunker)) = state else { return Result::<_>::Ok(None) };
            let Some(portion) = portions.try_next().await? else {
                return Ok(Some((chunker.finish(), None)));
            };
            let chunks = chunker.push(portion);
            if chunker.lacks_room(most_waiting) {
                chunker =
                    blocking(move || chunker.make_room(most_waiting, &disk).map(|()| chunker))
                        .await??;
            }
            Ok(Some((chunks, Some((portions, chunker)))))
        }
    };
    let lists = stream::try_unfold(Some((portions, Chunker::new(limit))), next);
    lists.map_ok(|chunks| stream::iter(chunks).map(Ok)).try_flatten().boxed()
}

/// Sends the chunks to the appender in their order, and counts their rows. It stops without an error
/// if the appender has one.
async fn encode_all<E: Encoder>(
    mut chunks: BoxStream<'static, Result<Chunk>>,
    encoder: Arc<E>,
    most_bytes: usize,
    threads: usize,
    appender: mpsc::Sender<Message<E::Encoded>>,
) -> Result<usize> {
    let (memory, (started, mut tasks)) =
        (Arc::new(Semaphore::new(most_bytes)), mpsc::channel(threads));
    let start_all = async move {
        let mut rows = 0;
        while let Some(chunk) = chunks.try_next().await? {
            rows += chunk.size.rows;
            let share =
                Arc::clone(&memory).acquire_many_owned(chunk.size.bytes.min(most_bytes) as u32);
            let share = share.await.expect("it is never closed");
            let _ =
                started.send(SpawnedTask::spawn(encode(chunk, Arc::clone(&encoder), share))).await;
        }
        Result::<_>::Ok(rows)
    };
    let forward = async {
        while let Some(task) = tasks.recv().await {
            for message in join(task).await?? {
                let _ = appender.send(message).await;
            }
        }
        Ok(())
    };
    let all = std::pin::pin!(future::try_join(start_all, forward));
    match future::select(all, std::pin::pin!(appender.closed())).await {
        future::Either::Left((outcome, _)) => {
            let (rows, ()) = outcome?;
            let _ = appender.send(Message::Finish).await;
            Ok(rows)
        }
        future::Either::Right(_) => Ok(0),
    }
}

async fn encode<E: Encoder>(
    Chunk { folder, pieces, size, is_last }: Chunk,
    encoder: Arc<E>,
    memory: tokio::sync::OwnedSemaphorePermit,
) -> Result<Vec<Message<E::Encoded>>> {
    let mut messages = Vec::new();
    if size.rows > 0 {
        let rows =
            blocking(|| pieces.into_iter().map(Piece::load).collect::<Result<_>>()).await??;
        let chunk = encoder.encode(rows).await?;
        messages.push(Message::Append { folder: folder.clone(), rows: size.rows, chunk, memory });
    }
    messages.extend(is_last.then_some(Message::Close { folder }));
    Ok(messages)
}

impl DisplayAs for FileSink {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "FileSink(format={}, url={})",
            self.config.encoding.format(),
            self.config.target.url
        )
    }
}

#[async_trait]
impl DataSink for FileSink {
    fn schema(&self) -> &SchemaRef {
        &self.config.schema
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    async fn write_all(
        &self,
        rows: SendableRecordBatchStream,
        context: &Arc<TaskContext>,
    ) -> Result<u64> {
        self.write_rows(rows.map_ok(Rows::Host).boxed(), None, context).await
    }
}
