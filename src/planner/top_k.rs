//! Tells a GPU scan of the top-k that its rows go to.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::replace_children_if_necessary;

use super::Plan;
use crate::operators::{GpuParquetExec, GpuSortExec, TopK, is_round_robin};

/// Comes once the sorts have absorbed their merges, and before filters and projections are replaced.
pub fn place(plan: Plan) -> Result<Plan> {
    let visit = |plan: Plan| {
        let top_k = plan.downcast_ref().and_then(GpuSortExec::top_k);
        let told = top_k.map(|top_k| tell_below(&plan, top_k)).transpose()?.flatten();
        Ok(told.map_or(Transformed::no(plan), Transformed::yes))
    };
    plan.transform_up(visit).data()
}

/// `top_k` is over the columns of the one child of `plan`.
fn tell_below(plan: &Plan, top_k: TopK) -> Result<Option<Plan>> {
    let input = plan.children()[0];
    let told = if let Some(scan) = input.downcast_ref::<GpuParquetExec>() {
        scan.with_top_k(top_k).map(|scan| Arc::new(scan) as Plan)
    } else if let Some(projection) = input.downcast_ref::<ProjectionExec>() {
        tell_below(input, top_k.below(projection.projection_expr())?)?
    } else if let Some(filter) =
        input.downcast_ref::<FilterExec>().filter(|_| input.fetch().is_none())
    {
        let mut top_k = match filter.projection() {
            Some(picked) => {
                top_k.below(&ProjectionExprs::from_indices(picked, &filter.input().schema()))?
            }
            None => top_k,
        };
        top_k.conditions.push(Arc::clone(filter.predicate()));
        tell_below(input, top_k)?
    } else if is_round_robin(input) {
        tell_below(input, top_k)?
    } else {
        None
    };
    told.map(|input| replace_children_if_necessary(Arc::clone(plan), vec![input])).transpose()
}
