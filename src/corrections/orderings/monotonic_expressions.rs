//! DataFusion takes these expressions to be ordered whenever their operands are, and skips their sort:
//!
//! | Expression | Why it is not |
//! |---|---|
//! | `-k` of an integer | The least value wraps to itself |
//! | `p AND q`, `p OR q`, `a < b` | Nulls end up among the other values |
//! | `signum(x)` | -NaN becomes NaN |
//! | A timestamp cast to a time | The time starts again each day |
//! | A timestamp's local date, or its `date_trunc` | A clock that is put back may cross midnight |
//!
//! They are wrapped in [`Opaque`] wherever they may become a key. DataFusion 56 mends the second row.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator};

use super::opaque::Opaque;
use crate::corrections::rules::{LogicalRule, Position};

pub fn install(builder: &mut SessionStateBuilder) {
    LogicalRule("hide_false_monotonicity", hide_in_node).add_to_optimizer(builder, Position::Last);
}

fn hide_in_node(plan: LogicalPlan, _: &ConfigOptions) -> Result<Transformed<LogicalPlan>> {
    use LogicalPlan::{Aggregate, Projection, Sort, Window};
    if !matches!(plan, Projection(_) | Sort(_) | Window(_) | Aggregate(_)) {
        return Ok(Transformed::no(plan));
    }
    let (names, schema) = (NamePreserver::new(&plan), plan.inputs()[0].schema().clone());
    plan.map_expressions(|expr| {
        if !exposes_false_order(&expr, &schema)? {
            return Ok(Transformed::no(expr));
        }
        let name = names.save(&expr);
        Ok(hide(expr, &schema)?.update_data(|expr| name.restore(expr)))
    })
}

/// The operands of `expr` whose order DataFusion passes on to it, or sorts the input by.
fn ordering_operands(expr: &Expr) -> Vec<&Expr> {
    match expr {
        Expr::Alias(alias) => vec![&alias.expr],
        Expr::Cast(cast) => vec![&cast.expr],
        Expr::Negative(operand) => vec![operand],
        Expr::BinaryExpr(BinaryExpr { left, right, .. }) => vec![left, right],
        Expr::ScalarFunction(call) if !call.func.inner().is::<Opaque>() => {
            call.args.iter().collect()
        }
        Expr::AggregateFunction(call) => call.params.order_by.iter().map(|key| &key.expr).collect(),
        Expr::WindowFunction(call) => {
            let order_by = call.params.order_by.iter().map(|key| &key.expr);
            order_by.chain(&call.params.partition_by).collect()
        }
        _ => Vec::new(),
    }
}

fn exposes_false_order(expr: &Expr, schema: &DFSchema) -> Result<bool> {
    let mut pending = vec![expr];
    while let Some(expr) = pending.pop() {
        if claims_false_order(expr, schema)? {
            return Ok(true);
        }
        pending.extend(ordering_operands(expr));
    }
    Ok(false)
}

/// Wraps a whole key, which leaves aliases, aggregates and windows outermost, where they must be.
fn hide(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    match expr {
        _ if !exposes_false_order(&expr, schema)? => Ok(Transformed::no(expr)),
        Expr::Alias(_) | Expr::AggregateFunction(_) | Expr::WindowFunction(_) => {
            expr.map_children(|operand| hide(operand, schema))
        }
        _ => Ok(Transformed::yes(Opaque::wrap(expr))),
    }
}

fn claims_false_order(expr: &Expr, schema: &DFSchema) -> Result<bool> {
    use Operator::{And, Gt, GtEq, Lt, LtEq, Or};
    Ok(match expr {
        Expr::Negative(operand) => operand.get_type(schema)?.is_integer(),
        Expr::BinaryExpr(BinaryExpr { op: And | Or, .. }) => expr.nullable(schema)?,
        Expr::BinaryExpr(BinaryExpr { left, op: Lt | LtEq | Gt | GtEq, right }) => {
            left.any_column_refs() && right.any_column_refs() && expr.nullable(schema)?
        }
        Expr::Cast(cast) => match (cast.expr.get_type(schema)?, cast.field.data_type()) {
            (DataType::Timestamp(..), DataType::Time32(_) | DataType::Time64(_)) => true,
            (source, DataType::Date32 | DataType::Date64) => has_clock_changes(&source),
            _ => false,
        },
        Expr::ScalarFunction(call) => match call.name() {
            "signum" => true,
            "date_trunc" => has_clock_changes(&expr.get_type(schema)?),
            _ => false,
        },
        _ => false,
    })
}

fn has_clock_changes(data_type: &DataType) -> bool {
    let is_fixed = |zone: &str| zone == "UTC" || zone.starts_with(['+', '-']);
    matches!(data_type, DataType::Timestamp(_, Some(zone)) if !is_fixed(zone))
}
