//! The tasks of a stage whose workers are chosen as it is planned, so that any process can call them.

use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::internal_err;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion_distributed::{
    ExecuteTaskRequest, NetworkBoundary, NetworkCoalesceExec, ProducerHead, Stage, TaskKey,
    get_distributed_channel_resolver,
};
use futures::future::join_all;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use url::Url;
use uuid::Uuid;

use super::version;
use crate::operators::Plan;

/// The library drops a task that nobody has called for ten minutes.
const REMINDER_INTERVAL: Duration = Duration::from_secs(60);
/// No plan has this partition, so a call for it starts no work.
const NO_PARTITION: usize = usize::MAX - 1;

pub type Batches = BoxStream<'static, Result<RecordBatch>>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tasks {
    query: u128,
    pub stage: usize,
    /// The URL of each task's worker.
    workers: Vec<String>,
}

impl Tasks {
    /// So many tasks on consecutive `workers`, of which the query's random id picks the first.
    pub fn new(query: Uuid, stage: usize, count: usize, workers: &[Url]) -> Tasks {
        let first = query.as_fields().0 as usize % workers.len();
        let workers = workers.iter().cycle().skip(first).take(count).map(Url::to_string).collect();
        Tasks { query: query.as_u128(), stage, workers }
    }

    /// The tasks of another stage, on the same workers.
    pub fn of_stage(&self, stage: usize) -> Tasks {
        Tasks { stage, ..self.clone() }
    }

    pub fn count(&self) -> usize {
        self.workers.len()
    }

    pub fn urls(&self) -> Result<Vec<Url>> {
        self.workers.iter().map(|worker| parse(worker)).collect()
    }

    /// The batches of one partition of one task. The call is made when they are first polled.
    pub fn read(&self, task: usize, partition: usize, context: &Arc<TaskContext>) -> Batches {
        let query_id = Uuid::from_u128(self.query);
        let request = ExecuteTaskRequest {
            task_key: TaskKey { query_id, stage_id: self.stage, task_number: task },
            target_partition_start: partition,
            target_partition_end: partition + 1,
            producer_head: ProducerHead::None,
        };
        let (url, context) = (parse(&self.workers[task]), Arc::clone(context));
        let call = async move {
            let dialer = get_distributed_channel_resolver(&context);
            let mut worker = dialer.get_worker_client_for_url(&url?).await?;
            let metrics = ExecutionPlanMetricsSet::new();
            let asked = worker.execute_task(version::headers(), request, metrics, &context).await?;
            Result::<_>::Ok(stream::iter(asked).flatten())
        };
        stream::once(call).try_flatten().boxed()
    }

    /// Keeps the workers from dropping these tasks, for as long as the result is held.
    pub fn keep_alive(&self, context: &Arc<TaskContext>) -> SpawnedTask<()> {
        let (tasks, context) = (self.clone(), Arc::clone(context));
        SpawnedTask::spawn(async move {
            loop {
                tokio::time::sleep(REMINDER_INTERVAL).await;
                let remind = |task| tasks.read(task, NO_PARTITION, &context).into_future();
                join_all((0..tasks.count()).map(remind)).await;
            }
        })
    }
}

/// A boundary that has the first partition of each task, for a stage like `model` that runs `plan`.
pub fn gather(model: &Stage, number: usize, plan: Plan) -> Result<Plan> {
    let Stage::Local(mut stage) = model.clone() else { return internal_err!("the stage was sent") };
    let one_partition = Arc::new(EmptyExec::new(plan.schema()));
    let network = NetworkCoalesceExec::try_new(one_partition, stage.tasks, 1)?;
    (stage.plan, stage.num) = (plan, number);
    Ok(network.with_input_stage(Stage::Local(stage))?)
}

fn parse(worker: &str) -> Result<Url> {
    Url::parse(worker).map_err(|error| DataFusionError::External(error.into()))
}
