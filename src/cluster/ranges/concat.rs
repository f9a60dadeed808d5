//! `ConcatExec`: the sorted ranges, one after another, or the merged runs if they turn out to be small.

use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, execute_stream_partitioned};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};

use super::exchange::{Exchange, Request};
use crate::cluster::node::{Node, Role};
use crate::cluster::options::ClusterOptions;
use crate::cluster::tasks::{Batches, Tasks};
use crate::operators::Plan;
use crate::tasks::join;

/// Its first input has a partition for each range, and its second merges the runs. Only one is executed.
pub struct Concat {
    pub exchange: Arc<Exchange>,
    pub ranges: Tasks,
}

impl Concat {
    /// Waits until the runs are sorted, and tells whether they are too large to be merged.
    async fn needs_ranges(&self, context: &Arc<TaskContext>) -> Result<bool> {
        let counts = self.exchange.spans(&Request::Count, context).await?;
        let rows: usize = counts.iter().flatten().map(|span| span.rows).sum();
        Ok(rows > ClusterOptions::of(context.session_config().options()).merge_rows)
    }
}

impl Role for Concat {
    fn name(&self) -> &str {
        "ConcatExec"
    }

    fn execute(
        node: &Node<Self>,
        _: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (concat, inputs) = (Arc::clone(&node.role), node.inputs.clone());
        let rows = async move {
            let reminders =
                [&concat.exchange.runs, &concat.ranges].map(|it| it.keep_alive(&context));
            let input = if concat.needs_ranges(&context).await? { &inputs[0] } else { &inputs[1] };
            Ok(in_turn(input, context)?.inspect(move |_| _ = &reminders))
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(node.schema(), rows.try_flatten_stream())))
    }
}

/// Starts all partitions of `input` at once, and gives their rows one partition after another.
///
/// Each has a connection of its own, whose buffer is bounded. A range that waits for its turn holds up
/// no other, since its sort has read all its input by then.
fn in_turn(input: &Plan, context: Arc<TaskContext>) -> Result<Batches> {
    let partitions = execute_stream_partitioned(Arc::clone(input), context)?;
    let started = partitions.into_iter().map(|rows| SpawnedTask::spawn(rows.into_future()));
    let started = stream::iter(Vec::from_iter(started)).then(join);
    Ok(started.map_ok(|(first, rest)| stream::iter(first).chain(rest)).try_flatten().boxed())
}

/// Takes the column for samples off the answers of whole runs.
pub struct RunRows(pub Arc<Exchange>);

impl Role for RunRows {
    fn name(&self) -> &str {
        "RunRowsExec"
    }

    fn execute(
        node: &Node<Self>,
        run: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let exchange = Arc::clone(&node.role.0);
        let rows = node.inputs[0].execute(run, context)?.map(move |it| exchange.rows_in(&it?));
        Ok(Box::pin(RecordBatchStreamAdapter::new(node.schema(), rows)))
    }
}
