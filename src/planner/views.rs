//! Plans a result without string or binary views. They are expanded as low in the plan as no operator
//! notices, which for most queries on the GPU is in their download.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{ExecutionPlanProperties, replace_children_if_necessary};

use super::Plan;
use super::regions::is_round_robin;
use crate::columns::{schema_without_views, without_views};
use crate::corrections::ForgetExec;
use crate::operators::{ExpandViewsExec, columns_read};

/// The optimized `plan`, with 64-bit offsets wherever its result had views.
pub fn expand_views(plan: &Plan) -> Result<Plan> {
    let schema = schema_without_views(&plan.schema());
    if schema == *plan.schema() {
        return Ok(Arc::clone(plan));
    }
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>()
        && only_moves_views(projection)
    {
        let (items, input) = (projection.expr().to_vec(), expand_views(projection.input())?);
        let moved = ProjectionExec::try_new_with_schema_metadata(items, input, &schema)?;
        // An expression may make views of its own.
        return Ok(ExpandViewsExec::plan(Arc::new(moved)));
    }
    if passes_batches_on(plan) {
        let input = expand_views(plan.children()[0])?;
        return replace_children_if_necessary(Arc::clone(plan), vec![input]);
    }
    Ok(ExpandViewsExec::plan(Arc::clone(plan)))
}

/// Whether `projection` keeps every column of its input that has views, and computes nothing from one.
fn only_moves_views(projection: &ProjectionExec) -> bool {
    let input = projection.input().schema();
    let has_views = |data_type: &DataType| without_views(data_type) != *data_type;
    let (moved, computed): (Vec<_>, Vec<_>) =
        projection.expr().iter().map(|item| &item.expr).partition(|expr| expr.is::<Column>());
    let (moved, computed) = (columns_read(moved), columns_read(computed));
    (0..input.fields().len())
        .filter(|column| has_views(input.field(*column).data_type()))
        .all(|column| moved.contains(&column) && !computed.contains(&column))
}

fn passes_batches_on(plan: &Plan) -> bool {
    let merges_one = plan.is::<SortPreservingMergeExec>()
        && plan.children()[0].output_partitioning().partition_count() == 1;
    merges_one
        || is_round_robin(plan)
        || plan.is::<CoalescePartitionsExec>()
        || plan.is::<GlobalLimitExec>()
        || plan.is::<LocalLimitExec>()
        || plan.is::<ForgetExec>()
}
