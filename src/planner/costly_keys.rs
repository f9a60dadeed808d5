//! A GROUP BY whose keys take a regular expression, which only the CPU can evaluate, and slowly. The GPU
//! first groups the rows by the strings that those keys read, so the CPU sees each distinct string once.
//!
//! ```text
//! rows -> GPU: GROUP BY url -> states -> CPU: host = regexp_replace(url, ...) -> merge by host
//! ```

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::logical_expr::Operator::{RegexIMatch, RegexMatch, RegexNotIMatch, RegexNotMatch};
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_expr::expressions::{BinaryExpr, Column};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode, replace_children_if_necessary};

use super::placement::{Choice, Placer};
use super::{Expr, Plan, column_at, groups};
use crate::algorithms::position_or_push;
use crate::device;
use crate::operators::{
    Decision, GpuExec, Settings, as_whole_groups, columns_read, replace_columns,
};

/// The same rows as `plan` gives, if it ends such a GROUP BY and the GPU takes the first grouping.
pub fn place(plan: &Plan, placer: &Placer) -> Result<Option<Plan>> {
    let Some(first) = groups::first_stage(plan).filter(|it| can_regroup(it)) else {
        return Ok(None);
    };
    let inlined = with_projection_inlined(first)?;
    let first = inlined.as_ref().unwrap_or(first);
    let Some(Keys { finer, over_finer }) = Keys::of(first)? else { return Ok(None) };
    let stage = |mode, keys, input: Plan| {
        let (calls, filters) = (first.aggr_expr().to_vec(), first.filter_expr().to_vec());
        AggregateExec::try_new(mode, keys, calls, filters, input, first.input_schema())
    };
    let named = finer.iter().enumerate().map(|(i, key)| (Arc::clone(key), format!("key {i}")));
    let by_finer = PhysicalGroupBy::new_single(named.collect());
    let partial = stage(AggregateMode::Partial, by_finer, Arc::clone(first.input()))?;
    let Some(states) = as_whole_groups(&partial)? else { return Ok(None) };
    let Some(on_gpu) = on_gpu(states.children()[0], placer)? else { return Ok(None) };
    let states = replace_children_if_necessary(states, vec![on_gpu])?;

    let (schema, keys) = (states.schema(), first.group_expr());
    let names = keys.expr().iter().map(|(_, name)| name.clone());
    let passed = (finer.len()..schema.fields().len())
        .map(|column| (column_at(&schema, column), schema.field(column).name().clone()));
    let keyed = ProjectionExec::try_new(over_finer.into_iter().zip(names).chain(passed), states)?;
    let reduced = stage(AggregateMode::PartialReduce, keys.as_final(), Arc::new(keyed))?;
    let merged = stage(AggregateMode::FinalPartitioned, keys.as_final(), Arc::new(reduced))?;
    Ok((merged.schema() == plan.schema()).then(|| Arc::new(merged) as Plan))
}

/// Whether the GROUP BY reads all its rows, in any order, into one set of groups.
fn can_regroup(first: &AggregateExec) -> bool {
    first.aggr_expr().iter().all(|call| !call.is_distinct() && call.order_bys().is_empty())
        && !first.group_expr().has_grouping_set()
        && first.limit_options().is_none_or(|limit| limit.descending().is_some())
        && *first.input_order_mode() == InputOrderMode::Linear
}

/// If a projection below `first` has a costly column, as a subquery's or a DISTINCT's has: the same stage
/// over that projection's input.
fn with_projection_inlined(first: &AggregateExec) -> Result<Option<AggregateExec>> {
    let Some(projection) = first.input().downcast_ref::<ProjectionExec>() else { return Ok(None) };
    let columns = Vec::from_iter(projection.projection_expr().expr_iter());
    if !columns.iter().any(is_costly) || columns.iter().any(is_volatile) {
        return Ok(None);
    }
    let (input, schema) = (Arc::clone(projection.input()), projection.input().schema());
    let inline = |expr: &Expr| replace_columns(expr, |column| Arc::clone(&columns[column.index()]));
    let keys = first.group_expr().expr().iter().map(|(key, name)| Ok((inline(key)?, name.clone())));
    let keys = PhysicalGroupBy::new_single(keys.collect::<Result<_>>()?);
    let calls = first.aggr_expr().iter().map(|call| {
        let arguments = call.expressions().iter().map(inline).collect::<Result<_>>()?;
        let inlined = AggregateExprBuilder::new(Arc::new(call.fun().clone()), arguments);
        inlined.schema(Arc::clone(&schema)).alias(call.name()).build().map(Arc::new)
    });
    let calls = calls.collect::<Result<_>>()?;
    let filters = first.filter_expr().iter().map(|filter| filter.as_ref().map(inline).transpose());
    let filters = filters.collect::<Result<_>>()?;
    AggregateExec::try_new(AggregateMode::Partial, keys, calls, filters, input, schema).map(Some)
}

/// The operator for the stock GROUP BY `whole`, if the GPU is likely to run it. On the CPU, grouping twice
/// would lose time where most strings differ.
fn on_gpu(whole: &Plan, placer: &Placer) -> Result<Option<Plan>> {
    let whole = groups::first_stage(whole).expect("it has a single stage");
    let Ok(gpu) = groups::candidate(whole).compile() else { return Ok(None) };
    let Choice::Gpu(settings) = placer.judge(vec![gpu.step()], whole.input(), 1)? else {
        return Ok(None);
    };
    let is_likely = matches!(settings.decision, None | Some(Decision::Gpu(_)))
        || device::is_open(settings.resources.device);
    let settings = Settings { required: false, ..settings };
    Ok(is_likely.then(|| GpuExec::of(gpu.into_operator(false), settings)))
}

struct Keys {
    /// The cheap keys, and the columns that the costly ones read.
    finer: Vec<Expr>,
    /// The query's own keys, as expressions of those.
    over_finer: Vec<Expr>,
}

impl Keys {
    /// `None` unless only keys are costly, and those read only strings. Of other types, values that
    /// group together may still differ, as 0 and -0 do.
    fn of(first: &AggregateExec) -> Result<Option<Keys>> {
        let (keys, input) = (first.group_expr().input_exprs(), first.input().schema());
        let read = columns_read(keys.iter().filter(|key| is_costly(key)));
        let are_strings = read.iter().all(|column| input.field(*column).data_type().is_string());
        let arguments = first.aggr_expr().iter().flat_map(|call| call.expressions());
        let mut for_each_row = arguments.chain(first.filter_expr().iter().flatten().cloned());
        if read.is_empty()
            || for_each_row.any(|it| is_costly(&it))
            || !are_strings
            || keys.iter().any(is_volatile)
        {
            return Ok(None);
        }
        let mut finer = Vec::from_iter(read.iter().map(|column| column_at(&input, *column)));
        let key_at = |i| Arc::new(Column::new(&format!("key {i}"), i)) as Expr;
        let over_finer = keys.into_iter().map(|key| match is_costly(&key) {
            true => replace_columns(&key, |it| key_at(read.partition_point(|i| *i < it.index()))),
            false => Ok(key_at(position_or_push(&mut finer, key))),
        });
        Ok(Some(Keys { over_finer: over_finer.collect::<Result<_>>()?, finer }))
    }
}

fn is_costly(key: &Expr) -> bool {
    let takes_a_regex = |part: &Expr| {
        let operator = part.downcast_ref().map(BinaryExpr::op);
        let function = part.downcast_ref().map(ScalarFunctionExpr::name);
        Ok(matches!(operator, Some(RegexMatch | RegexIMatch | RegexNotMatch | RegexNotIMatch))
            || function.is_some_and(|name| name.starts_with("regexp_")))
    };
    key.exists(takes_a_regex).unwrap_or(false)
}
