//! DataFusion copies an operand when it expands `BETWEEN`, `coalesce` and `floor(x) = 5`, and each
//! copy of a volatile one draws anew. So `random() BETWEEN 0.5 AND 0.6` keeps 30% of the rows. Here
//! a projection below computes such an operand once.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::functions::core::coalesce::CoalesceFunc;
use datafusion::functions::core::nullif::NullIfFunc;
use datafusion::functions::core::nvl::NVLFunc;
use datafusion::functions::math::floor::FloorFunc;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, ident};

use crate::corrections::rules::{LogicalRule, Position};

pub fn install(builder: &mut SessionStateBuilder) {
    LogicalRule("draw_operands_once", |plan, _| draw_once(plan))
        .add_to_analyzer(builder, Position::Last);
}

fn draw_once(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let input = match &plan {
        LogicalPlan::Filter(filter) if filter.predicate.is_volatile() => &filter.input,
        LogicalPlan::Projection(select) if select.expr.iter().any(Expr::is_volatile) => {
            &select.input
        }
        _ => return Ok(Transformed::no(plan)),
    };
    let mut below: Vec<Expr> = input.schema().iter().map(Expr::from).collect();
    let mut move_below = |mut expr: Expr| -> Result<Transformed<Expr>> {
        let Some(operand) = copied_operand(&mut expr).filter(|it| it.is_volatile()) else {
            return Ok(Transformed::no(expr));
        };
        let name = format!("__operand_{}", below.len());
        below.push(std::mem::replace(operand, ident(&name)).alias(name));
        Ok(Transformed::yes(expr))
    };
    let preserver = NamePreserver::new(&plan);
    let node = plan.clone().map_expressions(|expr| {
        let name = preserver.save(&expr);
        Ok(expr.transform_down(&mut move_below)?.update_data(|expr| name.restore(expr)))
    })?;
    if !node.transformed {
        return Ok(Transformed::no(plan));
    }
    // A moved operand may itself have one that is copied.
    let below = LogicalPlan::Projection(Projection::try_new(below, Arc::clone(input))?);
    let below = draw_once(below)?.data;
    let node = node.data.map_children(|_| Ok(Transformed::yes(below.clone())))?.data;
    Ok(Transformed::yes(match node {
        LogicalPlan::Filter(_) => LogicalPlan::Projection(Projection::new_from_schema(
            Arc::new(node),
            Arc::clone(plan.schema()),
        )),
        projection => projection,
    }))
}

fn copied_operand(expr: &mut Expr) -> Option<&mut Expr> {
    match expr {
        Expr::Between(between) => Some(between.expr.as_mut()),
        Expr::ScalarFunction(call) => {
            let function = call.func.inner();
            let copies = function.is::<CoalesceFunc>()
                || function.is::<NVLFunc>()
                || function.is::<NullIfFunc>()
                || function.is::<FloorFunc>();
            call.args.first_mut().filter(|_| copies)
        }
        _ => None,
    }
}
