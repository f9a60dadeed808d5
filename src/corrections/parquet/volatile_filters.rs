//! DataFusion pushes a filter through the projection that computes `random()`, by copying the call
//! into it. The scan then prunes and filters by one draw, and returns another. Here a filter that
//! reads a volatile column stops above the operator that computes it.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::filter_pushdown::{
    ChildFilterDescription, FilterDescription, FilterPushdownPhase,
};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};

use crate::corrections::passes_rows_through;
use crate::corrections::rules::{PhysicalRule, Plan, Position};

/// The barriers exist only while DataFusion's rule of the name `pushdown` runs.
pub fn install(builder: &mut SessionStateBuilder, pushdown: &'static str) {
    PhysicalRule("add_volatile_barriers", add_barriers).add(builder, Position::Before(pushdown));
    PhysicalRule("remove_volatile_barriers", remove_barriers)
        .add(builder, Position::After(pushdown));
}

fn add_barriers(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let visit = |input: Plan| {
        let is_drawn = |columns: &&ProjectionExprs| columns.iter().any(|it| is_volatile(&it.expr));
        let Some(columns) = projection_of(&input).filter(is_drawn) else {
            return Ok(Transformed::no(input));
        };
        let stable = columns.iter().enumerate().filter(|(_, it)| !is_volatile(&it.expr));
        let stable = stable.map(|(index, _)| index).collect();
        Ok(Transformed::yes(Arc::new(Barrier { input, stable }) as Plan))
    };
    plan.transform_up(visit).data()
}

fn projection_of(plan: &Plan) -> Option<&ProjectionExprs> {
    let Some(scan) = plan.downcast_ref::<DataSourceExec>() else {
        return plan.downcast_ref().map(ProjectionExec::projection_expr);
    };
    scan.data_source().downcast_ref::<FileScanConfig>()?.file_source.projection()
}

fn remove_barriers(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let visit = |node: Plan| {
        let input = node.downcast_ref().map(|barrier: &Barrier| Arc::clone(&barrier.input));
        Ok(input.map_or(Transformed::no(node), Transformed::yes))
    };
    plan.transform_up(visit).data()
}

#[derive(Debug)]
struct Barrier {
    input: Plan,
    /// A filter passes if it reads only these columns.
    stable: HashSet<usize>,
}

impl DisplayAs for Barrier {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for Barrier {
    passes_rows_through!();

    fn name(&self) -> &str {
        "VolatileBarrierExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Barrier { input: children.swap_remove(0), stable: self.stable.clone() }))
    }

    fn gather_filters_for_pushdown(
        &self,
        _: FilterPushdownPhase,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        _: &ConfigOptions,
    ) -> Result<FilterDescription> {
        let (stable, input) = (self.stable.clone(), &self.input);
        let child =
            ChildFilterDescription::from_child_with_allowed_indices(&filters, stable, input)?;
        Ok(FilterDescription::new().with_child(child))
    }
}
