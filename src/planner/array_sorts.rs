//! Takes calls of `array_sort` out of a projection, into operators below it.

use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::functions_nested::sort::ArraySort;
use datafusion::physical_expr::expressions::{CastExpr, Literal};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::ProjectionExec;

use super::placement::Placer;
use super::{Plan, columns_of};
use crate::error::Error;
use crate::operators::{self, GpuExec};

pub fn place(projection: &ProjectionExec, placer: &Placer) -> Result<Option<Plan>> {
    if placer.is_auto() {
        return Ok(None);
    }
    let mut input = Arc::clone(projection.input());
    let mut extract = |expr: Arc<dyn PhysicalExpr>| {
        if let Some(options) = sort_options(expr.as_ref())
            && placer.objection(projection.input()).is_none()
            && let Some(sort) = operators::ArraySort::new(&input, &expr, options)?
        {
            input = GpuExec::plan(sort, placer.settings());
            let (result, _) = columns_of(&input).pop().expect("the operator adds a column");
            return Ok(Transformed::new(result, true, TreeNodeRecursion::Jump));
        }
        // Within a CASE or the like, a call may be meant for only some rows.
        let evaluates_all = expr.is::<ScalarFunctionExpr>() || expr.is::<CastExpr>();
        let next =
            if evaluates_all { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Jump };
        Ok(Transformed::new(expr, false, next))
    };
    let items = projection.expr().iter().map(|item| {
        Ok((Arc::clone(&item.expr).transform_down(&mut extract).data()?, item.alias.clone()))
    });
    let items = items.collect::<Result<Vec<_>>>()?;
    if Arc::ptr_eq(&input, projection.input()) {
        return Ok(None);
    }
    Ok(Some(Arc::new(ProjectionExec::try_new_with_schema_metadata(
        items,
        input,
        &projection.schema(),
    )?)))
}

/// Why `plan` still calls `array_sort` itself, if it does.
pub fn objection(plan: &Plan, placer: &Placer) -> Result<Option<Error>> {
    let is_call = |expr: &Arc<dyn PhysicalExpr>| {
        Ok(ScalarFunctionExpr::try_downcast_func::<ArraySort>(expr.as_ref()).is_some())
    };
    let search = plan.apply_expressions(&mut |expr| {
        Ok(if expr.exists(is_call)? {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    })?;
    if search != TreeNodeRecursion::Stop || GpuExec::parts::<operators::ArraySort>(plan).is_some() {
        return Ok(None);
    }
    let unsupported = |reason: &str| Some(Error::Unsupported(reason.to_string()));
    if placer.is_auto() {
        return Ok(unsupported("array_sort of short lists is as fast on the CPU"));
    }
    Ok(placer.objection(plan).or(unsupported(
        "the GPU has array_sort only of flat elements, with literal options, in a SELECT list outside CASE",
    )))
}

/// `None` unless `expr` is DataFusion's `array_sort`, with valid literals for any options.
fn sort_options(expr: &dyn PhysicalExpr) -> Option<SortOptions> {
    let arguments = ScalarFunctionExpr::try_downcast_func::<ArraySort>(expr)?.args();
    // The first of each pair is the default.
    let is_second = |position: usize, words: [&str; 2]| {
        let Some(argument) = arguments.get(position) else { return Some(false) };
        let text = argument.downcast_ref::<Literal>()?.value().try_as_str()??;
        words.iter().position(|word| text.eq_ignore_ascii_case(word)).map(|place| place == 1)
    };
    Some(SortOptions::new(
        is_second(1, ["ASC", "DESC"])?,
        !is_second(2, ["NULLS FIRST", "NULLS LAST"])?,
    ))
}
