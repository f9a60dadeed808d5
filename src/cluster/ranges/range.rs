//! `RangeExec`: the rows of all runs that fall in its task's range, with a partition for each run.

use std::sync::Arc;

use datafusion::arrow::array::{BooleanArray, RecordBatch};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::common::exec_err;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion_distributed::DistributedTaskContext;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use tokio::sync::OnceCell;

use super::exchange::{Exchange, Request};
use super::splitters::{Piece, pieces};
use crate::cluster::node::{Node, Role};
use crate::cluster::tasks::Batches;
use crate::operators::Plan;

pub struct KeyRange {
    pub exchange: Arc<Exchange>,
    details: String,
    pieces: OnceCell<Vec<Piece>>,
    metrics: ExecutionPlanMetricsSet,
}

impl KeyRange {
    /// The plan claims no order for its partitions, so that a GPU sorts them and no core merges them.
    pub fn plan(exchange: Arc<Exchange>) -> Plan {
        let (schema, runs) = (Arc::clone(&exchange.schema), exchange.runs.count());
        let details = format!("stage={}, runs={runs}", exchange.runs.stage);
        let (pieces, metrics) = Default::default();
        Node::plain(schema, runs, KeyRange { exchange, details, pieces, metrics }, Vec::new())
    }

    async fn piece(&self, run: usize, context: &Arc<TaskContext>) -> Result<&Piece> {
        let find = || async {
            let samples = self.exchange.spans(&Request::Samples, context).await?;
            Result::<_>::Ok(pieces(&samples, DistributedTaskContext::from_ctx(context).task_index))
        };
        Ok(&self.pieces.get_or_try_init(find).await?[run])
    }

    async fn read(self: Arc<Self>, run: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let piece = self.piece(run, &context).await?;
        let answers = self.exchange.ask(run, &Request::Spans(piece.spans()), &context);
        let start = (answers, piece.rows().start);
        let next = move |(mut answers, row): (Batches, usize)| {
            let (range, context) = (Arc::clone(&self), Arc::clone(&context));
            async move {
                let piece = range.piece(run, &context).await?;
                match answers.try_next().await? {
                    Some(answer) => {
                        let rows = range.trim(piece, row, &answer)?;
                        Ok(Some((rows, (answers, row + answer.num_rows()))))
                    }
                    None if row == piece.rows().end => Ok(None),
                    None => exec_err!("the sorted rows of task {run} ended early"),
                }
            }
        };
        Ok(stream::try_unfold(start, next).boxed())
    }

    /// The rows of `answer` that are in this range. They begin at the row `first` of their run.
    fn trim(&self, piece: &Piece, first: usize, answer: &RecordBatch) -> Result<RecordBatch> {
        let rows = self.exchange.rows_in(answer)?;
        if piece.surely_holds(&(first..first + rows.num_rows())) {
            return Ok(rows);
        }
        let keys = self.exchange.keys_of(&rows)?;
        let kept = keys.iter().zip(first..).map(|(key, row)| piece.holds(row, key.data()));
        Ok(filter_record_batch(&rows, &BooleanArray::from(Vec::from_iter(kept)))?)
    }
}

impl Role for KeyRange {
    fn name(&self) -> &str {
        "RangeExec"
    }

    fn details(&self) -> &str {
        &self.details
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(
        node: &Node<Self>,
        run: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let count = MetricBuilder::new(&node.role.metrics).output_rows(run);
        let rows = Arc::clone(&node.role).read(run, context).try_flatten_stream();
        let rows = rows.try_filter(move |batch| {
            count.add(batch.num_rows());
            std::future::ready(batch.num_rows() > 0)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(node.schema(), rows)))
    }
}
