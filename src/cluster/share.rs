//! `ShareExec`: windows and groups that the coordinator leaves unplanned.
//!
//! It only sees to it that rows with equal keys meet in one task. Nothing is sorted for them, turned
//! around or assumed of their order, so the process that gets them can still choose between one GPU
//! operator over all its partitions and DataFusion's own plan.

use std::fmt;
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Statistics, internal_err};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_expr::expressions::lit;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, Distribution, ExecutionPlan, ExecutionPlanProperties,
    InputDistributionRequirements, Partitioning, PlanProperties, StatisticsArgs,
    apply_expression_roots,
};

use super::node::{Node, Role, chain, graft};
use super::{marks, rewrite};
use crate::corrections::windows::stock_window;
use crate::operators::{Expr, Plan};
use crate::planner::stages;

#[derive(Debug)]
pub struct ShareExec {
    /// A chain of stock operators, over a [`placeholder`] for `input`.
    pub work: Plan,
    input: Plan,
    properties: Arc<PlanProperties>,
}

/// No rows, but partitioned by `keys`, so that the operators above tell what becomes of the keys.
fn placeholder(input: &Plan, keys: Vec<Expr>) -> Result<Plan> {
    let empty = Arc::new(EmptyExec::new(input.schema()));
    if keys.is_empty() {
        return Ok(empty);
    }
    Ok(Arc::new(RepartitionExec::try_new(empty, Partitioning::Hash(keys, 2))?))
}

fn keys_of(plan: &Plan) -> &[Expr] {
    match plan.output_partitioning() {
        Partitioning::Hash(keys, _) => keys,
        _ => &[],
    }
}

/// Keeps the optimizer away from an input that has been through it.
struct StandIn;

impl Role for StandIn {
    fn name(&self) -> &str {
        "StandInExec"
    }
}

impl ShareExec {
    pub fn over(input: Plan, work: Plan) -> Plan {
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(work.schema()),
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()),
            EmissionType::Final,
            input.boundedness(),
        ));
        Arc::new(ShareExec { work, input, properties })
    }

    fn placeholder(&self) -> &Plan {
        let is_placeholder =
            |plan: &&Plan| plan.is::<RepartitionExec>() || plan.children().is_empty();
        chain(&self.work).find(is_placeholder).expect("a chain ends in a leaf")
    }

    pub fn input(&self) -> &Plan {
        &self.input
    }

    /// The work as stock operators over `input`, before any optimizer rule has seen them.
    pub fn work_over(&self, input: &Plan) -> Result<Plan> {
        rewrite(&graft(&self.work, self.placeholder(), Arc::clone(input))?, marks::remove)
    }

    /// The work as this process will do it, in no more partitions than were declared.
    pub fn place(&self, config: &ConfigOptions) -> Result<Plan> {
        let mut config = config.clone();
        config.execution.target_partitions = self.properties.partitioning.partition_count();
        let stand_in = Node::like(&self.input, StandIn, Vec::new());
        let work = stages::place_windows_and_groups(self.work_over(&stand_in)?, &config)?;
        rewrite(&work, |plan| Ok(plan.is::<Node<StandIn>>().then(|| Arc::clone(&self.input))))
    }
}

/// Puts each window and each GROUP BY of whole groups into a [`ShareExec`], with the operators above
/// that need no other rows: those can then stay on the device.
#[derive(Debug)]
pub struct SetAside;

impl PhysicalOptimizerRule for SetAside {
    fn name(&self) -> &str {
        "SetAsideWindowsAndGroups"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        rewrite(&plan, |plan| set_aside(plan, config))
    }
}

fn set_aside(plan: &Plan, config: &ConfigOptions) -> Result<Option<Plan>> {
    let (input, keys) = if let Some(functions) = stock_window::functions_of(plan) {
        // A constant key takes all rows to one worker, since the coordinator may have no GPU.
        let keys = functions[0].partition_by();
        (plan.children()[0], Some(if keys.is_empty() { vec![lit(0)] } else { keys.to_vec() }))
    } else if let Some(first) = stages::of_whole_groups(plan, config) {
        (first.input(), Some(first.group_expr().input_exprs()))
    } else if plan.is::<ProjectionExec>() || (plan.is::<FilterExec>() && plan.fetch().is_none()) {
        (plan.children()[0], None)
    } else {
        return Ok(None);
    };
    let has_met = |below: &&ShareExec| {
        let met = keys_of(&below.work);
        keys.as_ref().is_none_or(|keys| !met.is_empty() && met.iter().all(|key| keys.contains(key)))
    };
    let (source, below) = match (input.downcast_ref().filter(has_met), keys) {
        (Some(below), _) => (&below.input, Arc::clone(&below.work)),
        (None, Some(keys)) => (input, placeholder(input, keys)?),
        (None, None) => return Ok(None),
    };
    Ok(Some(ShareExec::over(Arc::clone(source), graft(plan, input, below)?)))
}

impl DisplayAs for ShareExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let keys: Vec<_> = keys_of(self.placeholder()).iter().map(Expr::to_string).collect();
        let work = chain(&self.work).take_while(|plan| !Arc::ptr_eq(plan, self.placeholder()));
        let work: Vec<_> = work.map(|plan| plan.name()).collect();
        write!(f, "ShareExec: keys=[{}], work=[{}]", keys.join(", "), work.join(" over "))
    }
}

impl ExecutionPlan for ShareExec {
    fn name(&self) -> &str {
        "ShareExec"
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        InputDistributionRequirements::new(vec![match keys_of(self.placeholder()) {
            [] => Distribution::SinglePartition,
            keys => Distribution::KeyPartitioned(keys.to_vec()),
        }])
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(ShareExec::over(children.swap_remove(0), Arc::clone(&self.work)))
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Expr) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(keys_of(self.placeholder()), f)
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        internal_err!("a ShareExec was not placed")
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let unknown = Statistics::new_unknown(&self.schema());
        Ok(Arc::new(unknown.with_num_rows(inputs[0].num_rows.to_inexact())))
    }
}

/// A stage as this process will run it, on its own devices and by its own cost model. It may have
/// fewer partitions than it had.
pub fn place(stage: &Plan, config: &ConfigOptions) -> Result<Plan> {
    let place = |share: &ShareExec| share.place(config);
    stages::place_stage(rewrite(stage, |plan| plan.downcast_ref().map(place).transpose())?, config)
}
