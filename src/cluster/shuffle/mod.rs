//! `ShuffleExec`: the sending end of a shuffle, in place of the `RepartitionExec` that the library would put
//! on a task. Rows that are on the device are partitioned there.
//!
//! ```text
//!  each partition of the stage --> Partitioner --> a queue for each partition of each receiving task
//! ```
//!
//! Its hash is not DataFusion's. That matters only if a stage also has a `RepartitionExec` of its own by the
//! same keys, which only a stage with one task can. So the library's operator stays on top for such a stage.

mod queues;

use std::sync::Arc;

use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::{EmptyRecordBatchStream, RecordBatchStreamAdapter};
use datafusion::physical_plan::{ExecutionPlan, Partitioning};
use datafusion_distributed::{ExecuteTaskRequest, MaybeEncoded, ProducerHead};
use parking_lot::Mutex;

use super::node::{Node, Role};
use super::tasks::Batches;
use crate::operators::{Partitioner, Plan};

pub struct Shuffle {
    partitioner: Arc<Partitioner>,
    partitions: usize,
    details: String,
    /// The first request starts the input. Each partition is then taken once.
    outputs: Mutex<Option<Vec<Option<Batches>>>>,
    metrics: ExecutionPlanMetricsSet,
}

impl Shuffle {
    /// The rows of `input` in so many `partitions`, by the columns `keys`.
    pub fn plan(input: Plan, keys: Vec<usize>, partitions: usize) -> Plan {
        let (schema, metrics) = (input.schema(), ExecutionPlanMetricsSet::new());
        let names: Vec<_> = keys.iter().map(|key| schema.field(*key).name().as_str()).collect();
        let details = format!("keys=[{}], partitions={partitions}", names.join(", "));
        let partitioner = Arc::new(Partitioner::new(&schema, keys, partitions, &metrics));
        let shuffle =
            Shuffle { partitioner, partitions, details, outputs: Mutex::default(), metrics };
        Node::plain(schema, partitions, shuffle, vec![input])
    }
}

impl Role for Shuffle {
    fn name(&self) -> &str {
        "ShuffleExec"
    }

    fn details(&self) -> &str {
        &self.details
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(
        node: &Node<Self>,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let Shuffle { partitioner, partitions, outputs, metrics, .. } = &*node.role;
        let mut outputs = outputs.lock();
        if outputs.is_none() {
            let sources = partitioner.open(&node.inputs[0], &context)?;
            let started = queues::start(sources, *partitions, &node.schema(), &context, metrics);
            *outputs = Some(started.into_iter().map(Some).collect());
        }
        let rows = outputs.as_mut().and_then(|all| all[partition].take());
        let rows = rows.ok_or_else(|| internal_datafusion_err!("a shuffle was read twice"))?;
        // A reader that waited for rows that never come would keep the input from ever pausing.
        if !partitioner.can_fill(partition) {
            return Ok(Box::pin(EmptyRecordBatchStream::new(node.schema())));
        }
        Ok(Box::pin(RecordBatchStreamAdapter::new(node.schema(), rows)))
    }
}

/// Has `request` take a task's partitions as they are, if it is one of several tasks that read a shuffle.
pub fn take_as_partitioned(request: &mut ExecuteTaskRequest) {
    let asked = request.target_partition_end - request.target_partition_start;
    if let ProducerHead::RepartitionExec { partitioning } = &request.producer_head
        && let MaybeEncoded::Decoded(Partitioning::Hash(_, all)) = partitioning
        && asked < *all
    {
        request.producer_head = ProducerHead::None;
    }
}
