//! `ClusterExec`: one query on the workers, as the coordinator's plan shows it.

use std::sync::{Arc, OnceLock};

use datafusion::common::exec_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion_distributed::DistributedExec;
use futures::{StreamExt, stream};
use parking_lot::Mutex;

use super::calls::News;
use super::node::{Node, Role};
use super::report::{Report, picture};
use super::share;
use crate::operators::Plan;

pub struct Query {
    /// The last stage, until it is started. A task is known by its query's id, so it runs only once.
    head: Mutex<Option<Plan>>,
    context: Arc<TaskContext>,
    news: Arc<News>,
    /// Why the query runs on the workers, unless an option says that it must.
    reason: String,
    /// The stages, before any process has placed them.
    planned: [Plan; 1],
    /// The last stage and then every task, as they ran.
    ran: OnceLock<Vec<Plan>>,
}

impl Query {
    /// `context` is one that makes calls, and tells `news` of them.
    pub fn plan(head: &Plan, context: Arc<TaskContext>, news: Arc<News>, reason: String) -> Plan {
        let (planned, ran) = ([picture(head)], OnceLock::new());
        let query =
            Query { head: Mutex::new(Some(Arc::clone(head))), context, news, reason, planned, ran };
        Node::like(head, query, Vec::new())
    }

    /// The error that ends the rows, if there is one.
    fn finish(&self, head: Option<&Plan>) -> Option<DataFusionError> {
        let mut reports = self.news.reports.lock();
        reports.sort_by_key(|report| (usize::MAX - report.task.stage_id, report.task.task_number));
        let tasks = reports.iter().map(Report::to_plan);
        self.ran.get_or_init(|| head.map(picture).into_iter().chain(tasks).collect());
        self.news.failure.get().cloned().map(DataFusionError::Shared)
    }
}

pub fn second_run_error() -> DataFusionError {
    exec_datafusion_err!("a plan for a cluster runs only once; plan the query again")
}

impl Role for Query {
    fn name(&self) -> &str {
        "ClusterExec"
    }

    fn details(&self) -> &str {
        &self.reason
    }

    fn shown(&self) -> Option<&[Plan]> {
        Some(self.ran.get().map_or(&self.planned, Vec::as_slice))
    }

    fn execute(
        node: &Node<Self>,
        _: usize,
        _: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let query = Arc::clone(&node.role);
        let head = query.head.lock().take().ok_or_else(second_run_error)?;
        let placed = Arc::new(OnceLock::new());
        let head = Node::like(&head, Head(Arc::clone(&placed)), vec![Arc::clone(&head)]);
        let rows = DistributedExec::new(head).execute(0, Arc::clone(&query.context))?;

        // The rows might not come to need a lost worker for a long time.
        let news = Arc::clone(&query.news);
        let rows = rows.take_until(async move { _ = news.failure.wait().await });
        let end = stream::once(async move { stream::iter(query.finish(placed.get()).map(Err)) });
        Ok(Box::pin(RecordBatchStreamAdapter::new(node.schema(), rows.chain(end.flatten()))))
    }
}

/// Places the last stage when it starts, since only then are the others cut off from it.
struct Head(Arc<OnceLock<Plan>>);

impl Role for Head {
    fn name(&self) -> &str {
        "HeadExec"
    }

    fn execute(
        node: &Node<Self>,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let placed = share::place(&node.inputs[0], context.session_config().options())?;
        node.role.0.get_or_init(|| placed).execute(partition, context)
    }
}
