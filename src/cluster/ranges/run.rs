//! `RunExec`: a task's sorted share of the rows, which it samples and keeps until the ranges have read it.

use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::{RecordBatch, UInt64Array};
use datafusion::arrow::compute::take_record_batch;
use datafusion::common::exec_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet, SpillMetrics};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, SpillManager};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, stream};
use parking_lot::Mutex;

use super::exchange::{Exchange, PARTITIONS, Request};
use super::splitters::{Sampler, Span, rows_of};
use super::spool::Spool;
use crate::cluster::node::{Node, Role};
use crate::cluster::tasks::Batches;
use crate::operators::Plan;

type Keeping = Shared<BoxFuture<'static, Result<Arc<Kept>, Arc<DataFusionError>>>>;

pub struct Run {
    pub exchange: Arc<Exchange>,
    /// The first request starts to read the input, and all wait for its end.
    kept: OnceLock<Keeping>,
    metrics: ExecutionPlanMetricsSet,
}

impl Run {
    /// `input` has one partition, which is in the order of the `exchange`.
    pub fn plan(exchange: Arc<Exchange>, input: Plan) -> Plan {
        let schema = Arc::clone(&exchange.answer_schema);
        let run = Run { exchange, kept: OnceLock::new(), metrics: ExecutionPlanMetricsSet::new() };
        Node::plain(schema, PARTITIONS, run, vec![input])
    }
}

impl Role for Run {
    fn name(&self) -> &str {
        "RunExec"
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(
        node: &Node<Self>,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let Run { exchange, kept, metrics } = &*node.role;
        let keep = || {
            let (input, metrics) = (Arc::clone(&node.inputs[0]), SpillMetrics::new(metrics, 0));
            let kept = Kept::read(Arc::clone(exchange), input, metrics, context);
            kept.map_ok(Arc::new).map_err(Arc::new).boxed().shared()
        };
        let kept = kept.get_or_init(keep).clone();
        let answer = async move {
            kept.await.map_err(DataFusionError::Shared)?.answer(Request::of(partition))
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(node.schema(), answer.try_flatten_stream())))
    }
}

struct Kept {
    exchange: Arc<Exchange>,
    spans: Vec<Span>,
    /// A handle for each range that has yet to ask. Rows are freed as they are sent once none is left.
    spools: Mutex<Vec<Spool>>,
}

impl Kept {
    async fn read(
        exchange: Arc<Exchange>,
        input: Plan,
        metrics: SpillMetrics,
        context: Arc<TaskContext>,
    ) -> Result<Kept> {
        let ranges = exchange.runs.count();
        let mut sampler = Sampler::new(ranges);
        let sample = |batch: Result<RecordBatch>| {
            let batch = batch?;
            sampler.push(batch.num_rows(), |rows| {
                let rows = UInt64Array::from_iter_values(rows.into_iter().map(|row| row as u64));
                let keys = exchange.keys_of(&take_record_batch(&batch, &rows)?)?;
                Ok(keys.iter().map(|key| key.data().to_vec()).collect())
            })?;
            Ok(batch)
        };
        let files = SpillManager::new(context.runtime_env(), metrics, input.schema())
            .with_compression_type(context.session_config().spill_compression());
        let batches = input.execute(0, Arc::clone(&context))?.map(sample);
        let spool = Spool::fill(batches, files, &context).await?;
        Ok(Kept { exchange, spans: sampler.finish(), spools: Mutex::new(vec![spool; ranges]) })
    }

    fn answer(&self, request: Request) -> Result<Batches> {
        let all = rows_of(&self.spans, 0..self.spans.len());
        let with_spans = |spans: &[Span]| {
            let answer = (!spans.is_empty()).then(|| self.exchange.answer_with_spans(spans));
            Ok(stream::iter(answer).boxed())
        };
        let (spool, rows) = match request {
            Request::Count => return with_spans(&[Span { key: Vec::new(), rows: all.len() }]),
            Request::Samples => return with_spans(&self.spans),
            Request::Rows => (self.spools.lock().drain(..).next(), all),
            Request::Spans(spans) => (self.spools.lock().pop(), rows_of(&self.spans, spans)),
        };
        let spool = spool.ok_or_else(|| exec_datafusion_err!("its sorted rows have been read"))?;
        let exchange = Arc::clone(&self.exchange);
        Ok(spool.read(rows).map(move |rows| exchange.answer_with_rows(&rows?)).boxed())
    }
}
