//! One stage's share of the rows, on a worker.

use std::pin::pin;
use std::sync::{Arc, OnceLock, Weak};

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::{EmptyRecordBatchStream, RecordBatchStreamAdapter};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, Partitioning};
use datafusion_distributed::{
    BroadcastExec, WorkerPlanRewriteEvent, WorkerPlanRewriteEventResponse,
};
use futures::future::{Either, select};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::node::{Node, Role};
use super::shuffle::Shuffle;
use super::{report, share};
use crate::corrections::correct_scans;
use crate::operators::Plan;
use crate::planner::stages;

tokio::task_local! {
    /// The lease of the call that is being answered.
    pub static LEASE: Weak<Lease>;
}

/// All that a task holds, owned by the call that brought its plan. So it is freed the moment that
/// the query ends, is cancelled or loses its coordinator, however long the library keeps the task.
#[derive(Default)]
pub struct Lease {
    plan: OnceLock<Plan>,
    partitions: Mutex<Vec<SpawnedTask<()>>>,
}

/// Places a stage that has just arrived, and hides the new shape of its plan from the library.
pub fn accept(event: WorkerPlanRewriteEvent) -> Result<WorkerPlanRewriteEventResponse> {
    // The library puts a broadcast back on top, made for whoever asks for the rows.
    let deals_out = event.plan.is::<RepartitionExec>() || event.plan.is::<BroadcastExec>();
    let stage = if deals_out { event.plan.children()[0] } else { &event.plan };
    let config = event.session_config.options();
    let runtime = event.session_config.get_extension().expect("a task's session has its runtime");
    let placed = share::place(&correct_scans(Arc::clone(stage), &runtime)?, config)?;
    let (placed, model) = match event.plan.downcast_ref().map(RepartitionExec::partitioning) {
        Some(Partitioning::Hash(keys, partitions)) => {
            let shuffle = |input, keys| Shuffle::plan(input, keys, *partitions);
            (stages::place_shuffle(placed, keys, config, shuffle)?, &event.plan)
        }
        _ => (stages::place_output(placed, config)?, stage),
    };
    let task = Task(LEASE.get());
    task.lease()?.plan.get_or_init(|| placed);
    Ok(WorkerPlanRewriteEventResponse::new(Node::like(model, task, Vec::new())))
}

struct Task(Weak<Lease>);

impl Task {
    fn lease(&self) -> Result<Arc<Lease>> {
        self.0.upgrade().ok_or_else(|| exec_datafusion_err!("the query was cancelled"))
    }
}

impl Role for Task {
    fn name(&self) -> &str {
        "TaskExec"
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.0.upgrade()?.plan.get().map(report::write)
    }

    fn execute(
        node: &Node<Self>,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let lease = node.role.lease()?;
        let plan = lease.plan.get().expect("a task is made with its plan");
        if partition >= plan.output_partitioning().partition_count() {
            return Ok(Box::pin(EmptyRecordBatchStream::new(node.schema())));
        }
        let (pump, rows) = detach(plan.execute(partition, context)?);
        lease.partitions.lock().push(pump);
        Ok(rows)
    }
}

/// The same rows, read by a task that drops `rows` when it is dropped itself. They end in an error
/// if that happens, or if reading panics: the library would take either for the end of the rows.
fn detach(mut rows: SendableRecordBatchStream) -> (SpawnedTask<()>, SendableRecordBatchStream) {
    let (schema, (sender, receiver)) = (rows.schema(), mpsc::channel(1));
    let pump = SpawnedTask::spawn(async move {
        while let Either::Left((next, _)) = select(rows.next(), pin!(sender.closed())).await {
            let is_last = !matches!(next, Some(Ok(_)));
            if sender.send(next).await.is_err() || is_last {
                return;
            }
        }
    });
    let received = stream::try_unfold(receiver, |mut receiver| async move {
        match receiver.recv().await {
            Some(next) => Ok(next.transpose()?.map(|batch| (batch, receiver))),
            None => {
                exec_err!("its task was cut short, by a damaged file, a bug or its coordinator")
            }
        }
    });
    (pump, Box::pin(RecordBatchStreamAdapter::new(schema, received)))
}
