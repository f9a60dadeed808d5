//! Plans a query with no GPU, and cuts the plan into stages.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::replace_children_if_necessary;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::prelude::SessionConfig;
use datafusion_distributed::{
    DistributedConfig, DistributedExec, DistributedExt, NetworkBoundary, NetworkBoundaryExt,
    NetworkCoalesceExec, RouteTasksEvent, RouteTasksEventResponse, SessionStateBuilderExt, Stage,
};
use url::Url;

use super::node::chain;
use super::share::SetAside;
use super::writes::{self, WorkersWrite};
use super::{ClusterOptions, marks, ranges, rewrite, scans, sent, with_own_functions};
use crate::operators::Plan;
use crate::planner::stages;

pub type Planner = Arc<dyn QueryPlanner + Send + Sync>;

/// Also meets the plans that table providers ask for within a query.
#[derive(Debug)]
struct Marking(Planner);

#[async_trait]
impl QueryPlanner for Marking {
    async fn create_physical_plan(&self, plan: &LogicalPlan, state: &dyn Session) -> Result<Plan> {
        self.0.create_physical_plan(&marks::add(plan)?, state).await
    }
}

/// A session whose plans have stages.
pub struct Cutter {
    pub state: SessionState,
    planner: Planner,
    workers: Vec<Url>,
}

impl Cutter {
    /// `state`, with `config` and for these workers. `None` if it does not place windows.
    pub fn new(
        state: &SessionState,
        mut config: SessionConfig,
        local: &Planner,
        workers: &[Url],
    ) -> Option<Cutter> {
        let rules = stages::in_place_of_gpu(state.physical_optimizers(), Arc::new(SetAside))?;
        let mut distributed = DistributedConfig::default();
        distributed.compression = ClusterOptions::of(config.options()).compression.to_string();
        // A stage with one task would stay on the coordinator.
        distributed.max_tasks_per_stage = workers.len().max(2);
        // Such a union counts on the partitions of its inputs, of which a GPU operator has fewer.
        distributed.children_isolator_unions = false;
        // A task knows that it shuffles its rows by the operator at its top.
        distributed.partial_reduce = false;
        config.set_distributed_option_extension(distributed);
        config.set_distributed_desired_task_count_handler(scans::count_tasks);
        config.set_distributed_scale_up_leaf_node_handler(scans::spread);
        config.set_distributed_route_tasks_handler(route);
        config.options_mut().catalog.create_default_catalog_and_schema = false;

        let marking: Planner = Arc::new(Marking(Arc::clone(local)));
        let mut builder = with_own_functions(SessionStateBuilder::new_from_existing(state.clone()))
            .with_config(config)
            .with_physical_optimizer_rules(rules)
            .with_query_planner(Arc::clone(&marking))
            .with_distributed_planner();
        // Only the whole query is cut, not the plans within it.
        let planner = builder.query_planner().replace(marking)?;
        let mut cutting = builder.build();
        // The logical plan was made under the session's own, and the library has changed one.
        cutting.config_mut().options_mut().optimizer = state.config_options().optimizer.clone();
        Some(Cutter { state: cutting, planner, workers: workers.to_vec() })
    }

    /// The last stage, with the others below it. `None` if the query is too small for several, and an
    /// error if it cannot have them.
    pub async fn cut(&self, query: &LogicalPlan) -> Result<Option<Plan>> {
        let plan = self.planner.create_physical_plan(query, &self.state).await?;
        if !plan.is::<DistributedExec>() {
            return Ok(None);
        }
        let head = rewrite(plan.children()[0], merge_in_each_task)?;
        let head = self.sort_by_range(head)?;
        sent::check(&head, &self.state.task_ctx())?;
        Ok(Some(head))
    }

    /// The write that ends `head` as the workers would do it, if they can.
    pub fn write_on_workers(&self, head: &Plan) -> Result<Option<WorkersWrite>> {
        let write = writes::move_to_workers(head, &self.workers)?;
        let check = |write: &WorkersWrite| sent::check(&write.head, &self.state.task_ctx());
        if let Some(Err(reason)) = write.as_ref().map(check) {
            log::warn!("the coordinator writes the files: {}", reason.find_root().message());
            return Ok(None);
        }
        Ok(write)
    }

    /// Replaces the merges of the last stage. The other stages have workers to do theirs.
    fn sort_by_range(&self, head: Plan) -> Result<Plan> {
        let mut new_stage = last_stage(&head);
        let visit = |plan: Plan| {
            if let Some(sort) = ranges::replace_merge(&plan, new_stage + 1, &self.workers)? {
                new_stage += 1;
                return Ok(Transformed::new(sort, true, TreeNodeRecursion::Jump));
            }
            let is_boundary = plan.is_network_boundary();
            let next =
                if is_boundary { TreeNodeRecursion::Jump } else { TreeNodeRecursion::Continue };
            Ok(Transformed::new(plan, false, next))
        };
        head.transform_down(visit).data()
    }
}

/// Sends the stages of a sort by range, and that of a write, to the workers that their plans name.
fn route(event: RouteTasksEvent) -> Option<Result<RouteTasksEventResponse>> {
    let named = |plan| writes::tasks_of(plan).or_else(|| Some(&ranges::exchange_of(plan)?.runs));
    Some(chain(event.plan).find_map(named)?.urls().map(RouteTasksEventResponse::new))
}

/// The highest number that a stage below `plan` has.
fn last_stage(plan: &Plan) -> usize {
    let own = plan.as_network_boundary().map_or(0, |boundary| boundary.input_stage().num());
    plan.children().into_iter().map(last_stage).fold(own, usize::max)
}

/// Has each task below a merge send one sorted stream. Its GPU then sorts all its partitions as one,
/// and the merge never waits for a partition that is stuck behind another on the same connection.
fn merge_in_each_task(plan: &Plan) -> Result<Option<Plan>> {
    let Some(merge) = plan.downcast_ref::<SortPreservingMergeExec>() else { return Ok(None) };
    let Some(network) = merge.input().downcast_ref::<NetworkCoalesceExec>() else {
        return Ok(None);
    };
    let Stage::Local(mut stage) = network.input_stage().clone() else { return Ok(None) };
    let own = SortPreservingMergeExec::new(merge.expr().clone(), stage.plan);
    stage.plan = Arc::new(own.with_fetch(merge.fetch()));
    let network = NetworkCoalesceExec::try_new(Arc::clone(&stage.plan), stage.tasks, 1)?;
    let network: Plan = network.with_input_stage(Stage::Local(stage))?;
    replace_children_if_necessary(Arc::clone(plan), vec![network]).map(Some)
}
