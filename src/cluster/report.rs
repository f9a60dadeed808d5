//! A plan as text and metrics, which is how the coordinator learns what a worker made of its task.
//!
//! Only metrics travel back. So each node, parents first, is written as one metric that holds its
//! line of EXPLAIN and counts its children, followed by its own.

use std::iter::Peekable;
use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::physical_plan::displayable;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::metrics::{Count, Label, Metric, MetricValue, MetricsSet};
use datafusion_distributed::TaskKey;

use super::node::{Node, Role};
use crate::operators::Plan;

const LINE: &str = "sortie_plan_line";

/// What a worker sends when its task is over.
pub struct Report {
    pub task: TaskKey,
    pub worker: String,
    /// The metrics of the task's operators. One of these sets also describes the whole plan.
    pub nodes: Vec<MetricsSet>,
}

impl Report {
    pub fn to_plan(&self) -> Plan {
        let TaskKey { stage_id, task_number, .. } = self.task;
        let line =
            format!("TaskExec: stage={stage_id}, task={task_number}, worker={}", self.worker);
        let plans = self.nodes.iter().filter_map(|node| read(&mut node.iter().peekable()));
        echo(&line, MetricsSet::new(), plans.collect())
    }
}

pub fn write(plan: &Plan) -> MetricsSet {
    let (children, count) = (plan.children(), Count::new());
    count.add(children.len());
    let line = Label::new(LINE, displayable(plan.as_ref()).one_line().to_string());
    let start = MetricValue::Count { name: LINE.into(), count };
    let own = plan.metrics().unwrap_or_default().aggregate_by_name().timestamps_removed();

    let mut written = MetricsSet::new();
    written.push(Arc::new(Metric::new_with_labels(start, None, vec![line])));
    for metrics in [own].into_iter().chain(children.into_iter().map(write)) {
        metrics.iter().for_each(|metric| written.push(Arc::clone(metric)));
    }
    written
}

/// A plan that looks like `plan`, and that no optimizer rule can make anything of.
pub fn picture(plan: &Plan) -> Plan {
    read(&mut write(plan).iter().peekable()).expect("a plan has a first node")
}

fn read<'a>(metrics: &mut Peekable<impl Iterator<Item = &'a Arc<Metric>>>) -> Option<Plan> {
    let is_start = |metric: &&Arc<Metric>| metric.value().name() == LINE;
    let start = metrics.next_if(is_start)?;
    let mut own = MetricsSet::new();
    while let Some(metric) = metrics.next_if(|metric| !is_start(metric)) {
        own.push(Arc::clone(metric));
    }
    let children = (0..start.value().as_usize()).map_while(|_| read(metrics)).collect();
    Some(echo(start.labels().first()?.value().trim_end(), own, children))
}

fn echo(line: &str, metrics: MetricsSet, children: Vec<Plan>) -> Plan {
    let (name, details) = line.split_once(": ").unwrap_or((line, ""));
    let nothing: Plan = Arc::new(EmptyExec::new(Arc::new(Schema::empty())));
    Node::like(&nothing, Echo { name: name.into(), details: details.into(), metrics }, children)
}

struct Echo {
    name: String,
    details: String,
    metrics: MetricsSet,
}

impl Role for Echo {
    fn name(&self) -> &str {
        &self.name
    }

    fn details(&self) -> &str {
        &self.details
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone())
    }
}
