//! Has a projection compute some keys of a sort, a window or an ordered aggregate, which then reads
//! them as columns.

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, SortExpr, ident};

/// Moves the keys of `plan` that `is_picked` accepts, given the input's schema, into a projection.
pub fn compute_keys(
    plan: LogicalPlan,
    is_picked: fn(&Expr, &DFSchema) -> bool,
) -> Result<Transformed<LogicalPlan>> {
    let is_sort = matches!(plan, LogicalPlan::Sort(_));
    if !is_sort && !matches!(plan, LogicalPlan::Window(_) | LogicalPlan::Aggregate(_)) {
        return Ok(Transformed::no(plan));
    }
    let (input, output) = (Arc::clone(plan.inputs()[0].schema()), Arc::clone(plan.schema()));
    let name = |number: usize| format!("__key_{}", input.fields().len() + number);
    let (names, mut keys) = (NamePreserver::new(&plan), Vec::<Expr>::new());
    let plan = plan.map_expressions(|mut expr| {
        let own_keys = if is_sort { vec![&mut expr] } else { keys_of(&mut expr) };
        if !own_keys.iter().any(|key| is_picked(key, &input)) {
            return Ok(Transformed::no(expr));
        }
        let saved = names.save(&expr);
        let own_keys = if is_sort { vec![&mut expr] } else { keys_of(&mut expr) };
        for key in own_keys.into_iter().filter(|key| is_picked(key, &input)) {
            // The calls of one window share their keys, even volatile ones.
            let number = keys.iter().position(|known| known == key).unwrap_or_else(|| {
                keys.push(key.clone());
                keys.len() - 1
            });
            *key = ident(name(number));
        }
        Ok(Transformed::yes(if is_sort { expr } else { saved.restore(expr) }))
    })?;
    if !plan.transformed {
        return Ok(plan);
    }
    let keys: Vec<_> = keys.into_iter().enumerate().map(|(it, key)| key.alias(name(it))).collect();
    let with_keys = |rows| project(rows, &input, &keys).map(Transformed::yes);
    let plan = plan.data.map_children(with_keys)?.data.recompute_schema()?;
    project(plan, &output, &[]).map(Transformed::yes)
}

/// The keys that a call of a window function or an aggregate needs its rows sorted by.
fn keys_of(expr: &mut Expr) -> Vec<&mut Expr> {
    fn of_sort(key: &mut SortExpr) -> &mut Expr {
        &mut key.expr
    }
    match expr {
        Expr::Alias(alias) => keys_of(&mut alias.expr),
        Expr::AggregateFunction(call) if !call.params.distinct => {
            call.params.order_by.iter_mut().map(of_sort).collect()
        }
        Expr::WindowFunction(call) => {
            let order_by = call.params.order_by.iter_mut().map(of_sort);
            call.params.partition_by.iter_mut().chain(order_by).collect()
        }
        _ => Vec::new(),
    }
}

fn project(plan: LogicalPlan, columns: &DFSchema, more: &[Expr]) -> Result<LogicalPlan> {
    let outputs = columns.columns().into_iter().map(Expr::Column).chain(more.iter().cloned());
    Projection::try_new(outputs.collect(), Arc::new(plan)).map(LogicalPlan::Projection)
}
