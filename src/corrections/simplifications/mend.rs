//! Applies small rewrites to every expression of a plan node.

use std::cell::OnceCell;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, DFSchemaRef, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;

/// Gives an expression of the same type to use instead, if one is needed. Every pass of the
/// optimizer calls it, so it also meets its own results.
pub type Mend = fn(&Expr, &Scope) -> Option<Expr>;

/// The columns that a node's expressions can use.
pub struct Scope<'a> {
    node: &'a LogicalPlan,
    schema: OnceCell<DFSchemaRef>,
}

impl<'a> Scope<'a> {
    pub fn of(node: &'a LogicalPlan) -> Self {
        Scope { node, schema: OnceCell::new() }
    }

    /// The columns of `input`.
    pub fn over(input: &'a LogicalPlan) -> Self {
        Scope { node: input, schema: Arc::clone(input.schema()).into() }
    }

    pub fn type_of(&self, expr: &Expr) -> Option<DataType> {
        expr.get_type(self.schema()).ok()
    }

    pub fn is_nullable(&self, expr: &Expr) -> bool {
        expr.nullable(self.schema()).unwrap_or(true)
    }

    pub fn schema(&self) -> &DFSchema {
        self.schema.get_or_init(|| match (self.node, &self.node.inputs()[..]) {
            (LogicalPlan::TableScan(scan), _) => {
                DFSchema::try_from_qualified_schema(scan.table_name.clone(), &scan.source.schema())
                    .map_or_else(|_| Arc::clone(&scan.projected_schema), Arc::new)
            }
            (_, [input]) => Arc::clone(input.schema()),
            (_, inputs) => Arc::new(merge_schema(inputs)),
        })
    }
}

/// Applies `mends` in turn to each subexpression, from the leaves up, and keeps the result's names.
pub fn mend_expressions(plan: LogicalPlan, mends: &[Mend]) -> Result<Transformed<LogicalPlan>> {
    let scope = Scope::of(&plan);
    let needs_mending = |it: &Expr| Ok(mends.iter().any(|mend| mend(it, &scope).is_some()));
    let mut is_needed = false;
    plan.apply_expressions(|expr| {
        is_needed = is_needed || expr.exists(needs_mending)?;
        Ok(TreeNodeRecursion::Continue)
    })?;
    if !is_needed {
        return Ok(Transformed::no(plan));
    }
    let preserver = NamePreserver::new(&plan);
    let mend_all = |expr| mends.iter().fold(expr, |expr, mend| mend(&expr, &scope).unwrap_or(expr));
    let mend_tree = |expr: Expr| {
        let name = preserver.save(&expr);
        let mended = expr.transform_up(|expr| Ok(Transformed::yes(mend_all(expr))))?;
        Ok(mended.update_data(|expr| name.restore(expr)))
    };
    plan.clone().map_expressions(|expr| match expr {
        Expr::GroupingSet(_) => expr.map_children(mend_tree),
        expr => mend_tree(expr),
    })
}

/// Whether the simplifier will fold `expr` into a literal.
pub fn is_constant(expr: &Expr) -> bool {
    let varies = |it: &Expr| {
        Ok(it.is_volatile_node()
            || matches!(
                it,
                Expr::Column(_)
                    | Expr::OuterReferenceColumn(..)
                    | Expr::LambdaVariable(_)
                    | Expr::AggregateFunction(_)
                    | Expr::WindowFunction(_)
                    | Expr::ScalarSubquery(_)
                    | Expr::InSubquery(_)
                    | Expr::Exists(_)
            ))
    };
    matches!(expr.exists(varies), Ok(false))
}

/// The literal that `expr` folds into.
pub fn value_of(expr: &Expr) -> Option<ScalarValue> {
    let folded = || {
        let simplifier = ExprSimplifier::new(SimplifyContext::builder().build());
        simplifier.simplify(expr.clone()).ok()?.as_literal().cloned()
    };
    expr.as_literal().cloned().or_else(|| is_constant(expr).then(folded)?)
}

pub fn is_zero(value: &ScalarValue) -> bool {
    ScalarValue::new_zero(&value.data_type()).is_ok_and(|zero| zero == *value)
}
