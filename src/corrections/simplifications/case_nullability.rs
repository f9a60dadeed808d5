//! DataFusion's logical plan proves that `CASE WHEN x > 1 AND y < 9 THEN x ELSE 0 END` is never null.
//! Its physical plan cannot once a condition reads a second column. An aggregate or a new table then
//! rejects the plan, because the two schemas differ.
//!
//! Here such a column goes through a function that declares what the logical plan has proved.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility,
};

use crate::corrections::rules::Plan;
use crate::query_planner::{InnerPlanner, wrap_planner};

pub fn install(builder: &mut SessionStateBuilder) {
    wrap_planner(builder, Planner);
}

/// Adds the function after the last pass of the optimizer, which can both make and undo the proof.
#[derive(Debug)]
struct Planner(InnerPlanner);

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(&self, plan: &LogicalPlan, state: &dyn Session) -> Result<Plan> {
        let declared = plan.clone().transform_up_with_subqueries(|it| declare(it, state))?.data;
        self.0.create_physical_plan(&declared, state).await
    }
}

fn declare(plan: LogicalPlan, state: &dyn Session) -> Result<Transformed<LogicalPlan>> {
    let (outputs, input) = match &plan {
        LogicalPlan::Projection(it) => (&it.expr, it.input.schema()),
        LogicalPlan::Aggregate(it) => (&it.group_expr, it.input.schema()),
        _ => return Ok(Transformed::no(plan)),
    };
    let loses_the_proof = |expr: &Expr| {
        let physical = || state.create_physical_expr(expr.clone(), input);
        !matches!(expr, Expr::GroupingSet(_))
            && matches!(expr.exists(|part| Ok(matches!(part, Expr::Case(_)))), Ok(true))
            && !matches!(physical().and_then(|it| it.nullable(input.as_arrow())), Ok(false))
    };
    let unproved: Vec<_> = (outputs.iter().zip(plan.schema().fields()))
        .filter(|(expr, field)| !field.is_nullable() && loses_the_proof(expr))
        .map(|(expr, _)| expr.clone())
        .collect();
    if unproved.is_empty() {
        return Ok(Transformed::no(plan));
    }
    let names = NamePreserver::new(&plan);
    let never_null = |value| ScalarUDF::from(NeverNull::default()).call(vec![value]);
    plan.map_expressions(|expr| match expr {
        _ if !unproved.contains(&expr) => Ok(Transformed::no(expr)),
        Expr::Alias(_) => expr.map_children(|value| Ok(Transformed::yes(never_null(value)))),
        _ => Ok(Transformed::yes(names.save(&expr).restore(never_null(expr)))),
    })
}

/// Returns its argument, in a field that is not nullable.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct NeverNull(Signature);

impl Default for NeverNull {
    fn default() -> Self {
        NeverNull(Signature::any(1, Volatility::Immutable))
    }
}

impl ScalarUDFImpl for NeverNull {
    fn name(&self) -> &str {
        "never_null"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(Arc::new(Field::clone(&call.arg_fields[0]).with_nullable(false)))
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(call.args.swap_remove(0))
    }
}
