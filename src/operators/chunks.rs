//! The seam between operators: a GPU operator asks its input for chunks, and a GPU operator below
//! it answers with rows that are still on the device.

use std::pin::pin;
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::metrics::{BaselineMetrics, RecordOutput};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};
use futures::future::{Either, select};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tokio::sync::SetOnce;

use super::expressions::Evaluator;
use super::tasks::stream_batches;
use super::{BfsExec, EvaluateExec, GpuParquetExec, GpuSortExec, Plan, SegmentedExec};
use crate::exec::{DeviceBatch, Shares};

/// Any chunk may be on the host, since the operator that yields it may have moved to the CPU.
pub enum Batch {
    Host(RecordBatch),
    Device(DeviceBatch),
}

impl Batch {
    pub fn rows(&self) -> usize {
        match self {
            Batch::Host(batch) => batch.num_rows(),
            Batch::Device(rows) => rows.rows(),
        }
    }

    pub fn record_output(&self, metrics: &BaselineMetrics) {
        match self {
            Batch::Host(batch) => drop(batch.record_output(metrics)),
            Batch::Device(rows) => metrics.record_output(rows.rows()),
        }
    }
}

pub type BatchStream = BoxStream<'static, Result<Batch>>;

/// Where the consumer of an operator would like its rows.
#[derive(Clone)]
pub enum Destination {
    Host,
    Device(Consumer),
}

/// A consumer's wish for device chunks, which ends if it moves to the CPU. It still takes them then,
/// the slow way.
#[derive(Clone, Default)]
pub struct Consumer {
    end: Arc<SetOnce<()>>,
    shares: Arc<OnceLock<Shares>>,
    /// Which of the consumer's inputs it is of.
    source: usize,
}

impl Consumer {
    pub fn of_source(&self, source: usize) -> Consumer {
        Consumer { source, ..self.clone() }
    }

    /// Tells the inputs which devices the consumer has chosen.
    pub fn announce(&self, shares: &Shares) {
        self.shares.get_or_init(|| shares.clone());
    }

    /// Where the rows that follow so many are wanted, once that is known. Any device will do.
    pub fn device_for(&self, rows: usize) -> Option<usize> {
        Some(self.shares.get()?.device_for(self.source, rows))
    }

    pub fn end(&self) {
        let _ = self.end.set(()); // It may have ended before.
    }

    pub fn has_ended(&self) -> bool {
        self.end.initialized()
    }

    /// Gives up on `work` if the demand ends first. Stock operators may pause one partition until
    /// another has rows, so then none may wait for what another holds.
    pub async fn while_it_lasts<T>(&self, work: impl Future<Output = Option<T>>) -> Option<T> {
        match select(pin!(self.end.wait()), pin!(work)).await {
            Either::Left(_) => None,
            Either::Right((outcome, _)) => outcome,
        }
    }
}

/// Whether `plan` is a GPU operator that can take its input's rows on the device.
pub fn takes_chunks(plan: &Plan) -> bool {
    plan.downcast_ref().is_some_and(GpuSortExec::takes_chunks)
        || plan.downcast_ref().is_some_and(SegmentedExec::takes_chunks)
        || plan.downcast_ref().is_some_and(|search: &BfsExec| search.operator.is_some())
}

/// Whether `plan`, if its one child gives it device chunks, can pass device chunks on.
pub fn passes_chunks(plan: &Plan) -> bool {
    plan.is::<EvaluateExec>() || is_round_robin(plan) || Evaluator::of(plan).is_some()
}

/// Whether `plan` gives device chunks to a consumer that asks for them.
pub fn yields_chunks(plan: &Plan) -> bool {
    source_of(plan).is_some()
}

/// Executes one partition of `plan` for a consumer that wants its rows at `destination`.
pub fn execute(
    plan: &Plan,
    partition: usize,
    context: &Arc<TaskContext>,
    destination: Destination,
) -> Result<BatchStream> {
    if let Destination::Device(consumer) = destination
        && let Some(source) = source_of(plan)
    {
        return source(partition, context, &consumer);
    }
    Ok(plan.execute(partition, Arc::clone(context))?.map_ok(Batch::Host).boxed())
}

/// Executes a partition for a consumer on the device.
type Source<'a> = Box<dyn Fn(usize, &Arc<TaskContext>, &Consumer) -> Result<BatchStream> + 'a>;

/// `None` unless `plan` is a GPU operator, or passes on the chunks of one.
fn source_of(plan: &Plan) -> Option<Source<'_>> {
    if let Some(scan) = plan.downcast_ref::<GpuParquetExec>() {
        return Some(Box::new(|partition, context, to| {
            Ok(scan.execute_chunks(partition, context, to.clone()))
        }));
    }
    if let Some(sort) = plan.downcast_ref::<GpuSortExec>() {
        return Some(Box::new(|partition, context, to| {
            sort.execute_chunks(partition, context, Destination::Device(to.clone()))
        }));
    }
    if let Some(search @ BfsExec { operator: Some(operator), .. }) = plan.downcast_ref() {
        return Some(Box::new(|_, context, to| {
            search.execute_chunks(operator, context, Destination::Device(to.clone()))
        }));
    }
    if let Some(fused) = SegmentedExec::fused_with_projections(plan) {
        return Some(Box::new(move |_, context, to| {
            fused.execute_chunks(context, Destination::Device(to.clone()))
        }));
    }
    let [input] = plan.children()[..] else { return None };
    if is_round_robin(plan) {
        let (source, partitions) =
            (source_of(input)?, input.output_partitioning().partition_count());
        return Some(Box::new(move |partition, context, to| {
            let hand =
                (partition..partitions).step_by(plan.output_partitioning().partition_count());
            let hand = hand.map(|partition| source(partition, context, to));
            Ok(stream::iter(hand.collect::<Result<Vec<_>>>()?).flatten().boxed())
        }));
    }
    let evaluator =
        plan.downcast_ref().map(EvaluateExec::evaluator).or_else(|| Evaluator::of(plan))?;
    let source = source_of(input)?;
    Some(Box::new(move |partition, context, to| {
        Ok(evaluator.apply(source(partition, context, to)?, partition, context))
    }))
}

/// Whether `plan` may give any row to any of its partitions. Device chunks pass it by, and each of
/// the input's partitions goes whole to one of its own.
pub fn is_round_robin(plan: &Plan) -> bool {
    let is_round_robin = |repartition: &RepartitionExec| {
        matches!(repartition.partitioning(), Partitioning::RoundRobinBatch(_))
            && !repartition.preserve_order()
    };
    plan.is::<CooperativeExec>() || plan.downcast_ref().is_some_and(is_round_robin)
}

/// The rows of `chunks`, as a stock operator takes them.
pub fn to_host(
    chunks: BatchStream,
    schema: SchemaRef,
    context: &TaskContext,
) -> SendableRecordBatchStream {
    let batch_rows = context.session_config().batch_size();
    let batches = chunks.map_ok(move |chunk| match chunk {
        Batch::Host(batch) => stream::iter([Ok(batch)]).left_stream(),
        Batch::Device(rows) => stream_batches(rows.read_back(batch_rows)).boxed().right_stream(),
    });
    Box::pin(RecordBatchStreamAdapter::new(schema, batches.try_flatten()))
}
