//! `PrepareExec`: one task's files, which stay hidden until the coordinator asks for their commit.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::datasource::sink::DataSinkExec;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion_distributed::DistributedTaskContext;
use futures::stream;

use crate::cluster::node::{Node, Role};
use crate::cluster::tasks::Tasks;
use crate::operators::Plan;
use crate::tasks::blocking;
use crate::writer::{FileSink, JointWrite, Participant};

/// Reading the first partition writes the files, and reading this one commits them.
pub const COMMIT: usize = 1;

/// Each partition gives one vote: the number of rows that it wrote, or null if it cannot reach the folder.
pub static VOTE: LazyLock<SchemaRef> =
    LazyLock::new(|| Arc::new(Schema::new(vec![Field::new("count", DataType::UInt64, true)])));

/// The operator as the coordinator plans it.
pub struct Assignment {
    pub write: JointWrite,
    pub tasks: Tasks,
}

impl Assignment {
    /// `rows` has one partition.
    pub fn plan(self, rows: Plan) -> Plan {
        Node::plain(Arc::clone(&VOTE), COMMIT + 1, self, vec![rows])
    }
}

impl Role for Assignment {
    fn name(&self) -> &str {
        "PrepareExec"
    }
}

/// The operator as a worker runs it.
pub struct Prepare {
    write: JointWrite,
    task: usize,
    participant: Arc<Participant>,
}

impl Prepare {
    pub fn plan(write: JointWrite, rows: Plan, context: &TaskContext) -> Result<Plan> {
        let task = context.session_config().get_extension::<DistributedTaskContext>();
        let task = task.map_or(0, |task| task.task_index);
        let participant = Arc::new(write.participant(task));
        let sink = FileSink::new(write.config.clone(), Some(Arc::clone(&participant)))?;
        let sink = Arc::new(DataSinkExec::new(rows, Arc::new(sink), None));
        let prepare = Prepare { write, task, participant };
        Ok(Node::plain(Arc::clone(&VOTE), COMMIT + 1, prepare, vec![sink]))
    }

    async fn write(&self, sink: Plan, context: Arc<TaskContext>) -> Result<ArrayRef> {
        if let Err(cause) = self.write.take_marker(self.task, &context).await {
            log::warn!("this worker cannot write to {}: {cause}", self.write.config.target.url);
            return Ok(Arc::new(UInt64Array::new_null(1)));
        }
        Ok(Arc::clone(collect(sink, context).await?[0].column(0)))
    }

    async fn commit(&self) -> Result<ArrayRef> {
        let participant = Arc::clone(&self.participant);
        blocking(move || participant.commit()).await??;
        Ok(Arc::new(UInt64Array::from(vec![0])))
    }
}

impl Role for Prepare {
    fn name(&self) -> &str {
        "PrepareExec"
    }

    fn execute(
        node: &Node<Self>,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (prepare, sink) = (Arc::clone(&node.role), Arc::clone(&node.inputs[0]));
        let vote = async move {
            let count = match partition {
                COMMIT => prepare.commit().await?,
                _ => prepare.write(sink, context).await?,
            };
            Ok(RecordBatch::try_new(Arc::clone(&VOTE), vec![count])?)
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(node.schema(), stream::once(vote))))
    }
}
