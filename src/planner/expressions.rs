//! Replaces the filters and projections that lie between two GPU operators.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;

use super::Plan;
use crate::operators::{EvaluateExec, passes_chunks, takes_chunks};

/// Comes after all other placement, since it depends on what is above and below.
pub fn place(plan: Plan) -> Result<Plan> {
    let visit = |plan: Plan| match takes_chunks(&plan) {
        true => plan.map_children(replace),
        false => Ok(Transformed::no(plan)),
    };
    plan.transform_up(visit).data()
}

/// For a `plan` whose consumer takes device chunks.
fn replace(plan: Plan) -> Result<Transformed<Plan>> {
    if !passes_chunks(&plan) {
        return Ok(Transformed::no(plan));
    }
    plan.map_children(replace)?.transform_data(|plan| {
        Ok(match EvaluateExec::replacing(&plan, &Default::default()) {
            Some(gpu) => Transformed::yes(Arc::new(gpu) as Plan),
            None => Transformed::no(plan),
        })
    })
}
