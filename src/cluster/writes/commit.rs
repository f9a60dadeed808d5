//! `CommitExec` and `VotesExec`: the coordinator's part in a write that workers do.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use datafusion::arrow::array::{AsArray, RecordBatch, UInt64Array};
use datafusion::arrow::datatypes::UInt64Type;
use datafusion::common::exec_datafusion_err;
use datafusion::datasource::sink::DataSink;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{EmptyRecordBatchStream, ExecutionPlan, collect, execute_stream};
use futures::future::{BoxFuture, join_all};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::SetOnce;

use super::WorkersWrite;
use super::prepare::{COMMIT, VOTE};
use crate::cluster::node::{Node, Role};
use crate::cluster::query::second_run_error;
use crate::cluster::tasks::Tasks;
use crate::operators::Plan;
use crate::writer::{FileSink, JointWrite, Participants};

/// `VotesExec` gives the vote of each task. Its stream then stays open until the commit, since the workers
/// drop their tasks, and with them the hidden files, when the query ends.
pub struct Votes {
    writers: Tasks,
    /// The tasks that hold the runs, if the writers sort by range.
    runs: Option<Tasks>,
    committed: SetOnce<()>,
}

impl Votes {
    pub fn new(writers: Tasks, runs: Option<Tasks>) -> Votes {
        Votes { writers, runs, committed: SetOnce::new() }
    }

    pub fn plan(self: &Arc<Self>, writers: Plan, runs: Option<Plan>) -> Plan {
        let inputs = [writers].into_iter().chain(runs).collect();
        Node::plain(Arc::clone(&VOTE), 1, Arc::clone(self), inputs)
    }
}

impl Role for Arc<Votes> {
    fn name(&self) -> &str {
        "VotesExec"
    }

    fn execute(
        node: &Node<Self>,
        _: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let votes = Arc::clone(&*node.role);
        let tasks = votes.runs.iter().chain([&votes.writers]);
        let reminders = Vec::from_iter(tasks.map(|tasks| tasks.keep_alive(&context)));
        let end = stream::once(async move {
            votes.committed.wait().await;
            drop(reminders);
            stream::empty()
        });
        let all = execute_stream(Arc::clone(&node.inputs[0]), context)?.chain(end.flatten());
        Ok(Box::pin(RecordBatchStreamAdapter::new(node.schema(), all)))
    }
}

/// The tasks that write. Asking them to prepare starts their `query`.
struct Writers {
    query: Plan,
    votes: Arc<Votes>,
    context: Arc<TaskContext>,
    running: Option<SendableRecordBatchStream>,
}

#[async_trait]
impl Participants for Writers {
    fn count(&self) -> usize {
        self.votes.writers.count()
    }

    async fn prepare(&mut self) -> Result<Option<u64>> {
        let (count, mut rows) = (self.count(), 0);
        let running = self.running.insert(self.query.execute(0, Arc::clone(&self.context))?);
        for _ in 0..count {
            let vote = running.try_next().await?;
            let vote = vote.ok_or_else(|| exec_datafusion_err!("a worker's write ended early"))?;
            match vote.column(0).as_primitive::<UInt64Type>().iter().next().flatten() {
                Some(written) => rows += written,
                None => return Ok(None),
            }
        }
        Ok(Some(rows))
    }

    async fn commit(&mut self) -> Result<()> {
        let commit = async |task| {
            let answer = self.votes.writers.read(task, COMMIT, &self.context).try_next().await?;
            answer.map(drop).ok_or_else(|| exec_datafusion_err!("a worker's commit ended early"))
        };
        let outcomes = join_all(Vec::from_iter((0..self.votes.writers.count()).map(commit))).await;
        outcomes.into_iter().collect::<Result<()>>()?;
        // The query's end brings only the workers' metrics, so an error there loses nothing.
        let _ = self.votes.committed.set(());
        stream::iter(self.running.take()).flatten().count().await;
        Ok(())
    }
}

/// Plans the statement anew, with the coordinator as its writer.
pub type Fallback = BoxFuture<'static, Result<Plan>>;

pub struct Commit {
    /// The first run takes these. A second run that failed would remove the files of the first.
    write: Mutex<Option<(JointWrite, Fallback)>>,
    votes: Arc<Votes>,
    query: [Plan; 1],
    /// The context in which the workers are called.
    context: Arc<TaskContext>,
    /// The plan that ran in place of the `query`, if one did.
    replacement: OnceLock<[Plan; 1]>,
}

impl Commit {
    /// Stands for the plan `sink`. The `query` runs the head of `write`, in this `context`.
    pub fn plan(
        sink: &Plan,
        WorkersWrite { write, votes, .. }: WorkersWrite,
        query: Plan,
        context: Arc<TaskContext>,
        fallback: Fallback,
    ) -> Plan {
        let (write, replacement) = (Mutex::new(Some((write, fallback))), OnceLock::new());
        let commit = Commit { write, votes, query: [query], context, replacement };
        Node::like(sink, commit, Vec::new())
    }

    /// Writes the rows, through the workers if they can, and returns their number.
    async fn write_rows(&self, context: Arc<TaskContext>) -> Result<u64> {
        let writers = Writers {
            query: Arc::clone(&self.query[0]),
            votes: Arc::clone(&self.votes),
            context: Arc::clone(&self.context),
            running: None,
        };
        let (write, fallback) = self.write.lock().take().ok_or_else(second_run_error)?;
        let config = write.config.clone();
        match write.coordinate(writers, &context).await? {
            Some(0) => {
                let nothing = Box::pin(EmptyRecordBatchStream::new(Arc::clone(&config.schema)));
                FileSink::new(config, None)?.write_all(nothing, &context).await
            }
            Some(rows) => Ok(rows),
            None => {
                let url = &config.target.url;
                log::warn!("the coordinator writes to {url}, which not all workers can reach");
                let plan = fallback.await?;
                self.replacement.get_or_init(|| [Arc::clone(&plan)]);
                Ok(collect(plan, context).await?[0].column(0).as_primitive::<UInt64Type>().value(0))
            }
        }
    }
}

impl Role for Commit {
    fn name(&self) -> &str {
        "CommitExec"
    }

    fn shown(&self) -> Option<&[Plan]> {
        Some(self.replacement.get().unwrap_or(&self.query))
    }

    fn execute(
        node: &Node<Self>,
        _: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (commit, schema) = (Arc::clone(&node.role), node.schema());
        let count = async move {
            let count = UInt64Array::from(vec![commit.write_rows(context).await?]);
            Ok(RecordBatch::try_new(schema, vec![Arc::new(count)])?)
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(node.schema(), stream::once(count))))
    }
}
