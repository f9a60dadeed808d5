//! DataFusion turns a boolean `CASE` into `AND` and `OR`, which evaluate a branch for rows that do
//! not take it, and a condition twice. So `CASE WHEN d <> 0 THEN n / d > 1 END` divides by zero.
//! DataFusion 56 mends it. `CASE true WHEN ...` means the same, and is left alone.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{BinaryExpr, Case, Expr, Operator, lit};

use super::mend::{Scope, is_constant};

pub fn mend(expr: &Expr, scope: &Scope) -> Option<Expr> {
    let Expr::Case(case @ Case { expr: None, .. }) = expr else { return None };
    let needs_its_branch = |part: &Expr| {
        Ok(match part {
            Expr::BinaryExpr(BinaryExpr {
                op: Operator::Divide | Operator::Modulo, right, ..
            }) => !is_constant(right),
            Expr::Cast(cast) => {
                !is_constant(part)
                    && !cast.field.data_type().is_string()
                    && scope.type_of(&cast.expr).is_some_and(|it| it.is_string())
            }
            other => other.is_volatile_node(),
        })
    };
    let is_boolean = scope.type_of(&case.when_then_expr.first()?.1)? == DataType::Boolean;
    (is_boolean && expr.exists(needs_its_branch).ok()?)
        .then(|| Expr::Case(Case { expr: Some(Box::new(lit(true))), ..case.clone() }))
}
