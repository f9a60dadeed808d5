//! Replaces `EXISTS`, `IN`, `ANY`, `ALL` and scalar subqueries by the columns of joins.

use datafusion::common::alias::AliasGenerator;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, JoinType, ScalarValue, not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{InSubquery, SetQuantifier};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, Subquery, binary_expr, lit,
};

use super::references::{is_correlated, outer_references, references_to};
use super::rows::Rows;
use super::stock;

/// Where an expression stands.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    /// In a filter, below nothing but `AND`.
    Conjunct,
    /// In a filter, below nothing but `AND` and `OR`. So far, false does as well as null.
    Condition,
    Filter,
    Projection,
    Elsewhere,
}

/// An input of the node whose subqueries are joined.
struct Input {
    original: LogicalPlan,
    joined: LogicalPlan,
}

pub struct Joiner<'a> {
    inputs: Vec<Input>,
    names: &'a AliasGenerator,
}

impl<'a> Joiner<'a> {
    pub fn new(inputs: Vec<&LogicalPlan>, names: &'a AliasGenerator) -> Self {
        let input = |plan: &LogicalPlan| Input { original: plan.clone(), joined: plan.clone() };
        Joiner { inputs: inputs.into_iter().map(input).collect(), names }
    }

    pub fn into_inputs(self) -> impl Iterator<Item = LogicalPlan> {
        self.inputs.into_iter().map(|input| input.joined)
    }

    pub fn rewrite(&mut self, expr: Expr, place: Place) -> Result<Transformed<Expr>> {
        let expr = match expr {
            // DataFusion reads `x IN ((SELECT ...))` as a subquery too.
            Expr::InList(list) => match &list.list[..] {
                [Expr::ScalarSubquery(set)] => {
                    Expr::InSubquery(InSubquery::new(list.expr, set.clone(), list.negated))
                }
                _ => Expr::InList(list),
            },
            other => other,
        };
        let below = match &expr {
            Expr::BinaryExpr(BinaryExpr { op: Operator::And, .. }) => place,
            Expr::BinaryExpr(BinaryExpr { op: Operator::Or, .. }) => place.max(Place::Condition),
            _ => place.max(Place::Filter),
        };
        expr.map_children(|child| self.rewrite(child, below))?.transform_data(|expr| {
            Ok(self.replacement(&expr, place)?.map_or(Transformed::no(expr), Transformed::yes))
        })
    }

    /// `None` for what is no subquery, or is left to DataFusion.
    fn replacement(&mut self, expr: &Expr, place: Place) -> Result<Option<Expr>> {
        let outer = &self.inputs[0].original;
        let negated_if = |negated, found: Expr| Some(if negated { !found } else { found });
        Ok(match expr {
            Expr::Exists(exists) => {
                let subquery = &exists.subquery.subquery;
                if place <= Place::Filter && stock::joins_rows(outer, subquery) {
                    return Ok(None);
                }
                let side = self.side_of(subquery, None)?;
                let rows = Rows::as_set(&self.inputs[side].original, subquery, self.names)?;
                negated_if(exists.negated, self.mark(side, rows.reduced_to(lit(true))?, |_| None)?)
            }
            Expr::InSubquery(InSubquery { expr: value, subquery, negated }) => {
                let subquery = &subquery.subquery;
                let needs_null = *negated || place > Place::Condition;
                let is_stock = match negated {
                    true => {
                        place == Place::Conjunct && stock::joins_null_aware(outer, value, subquery)
                    }
                    false => {
                        !needs_null && !value.contains_outer() && stock::joins_rows(outer, subquery)
                    }
                };
                if is_stock {
                    return Ok(None);
                }
                negated_if(*negated, self.any(value, Operator::Eq, subquery, needs_null)?)
            }
            Expr::SetComparison(set) => {
                // `x < ALL (...)` is `NOT x >= ANY (...)`.
                let is_all = set.quantifier == SetQuantifier::All;
                let Some(op) = (if is_all { set.op.negate() } else { Some(set.op) }) else {
                    return plan_err!("ALL needs a comparison, but has {}", set.op);
                };
                let needs_null = is_all || place > Place::Condition;
                negated_if(is_all, self.any(&set.expr, op, &set.subquery.subquery, needs_null)?)
            }
            Expr::ScalarSubquery(scalar) if !is_correlated(&scalar.subquery) => {
                // DataFusion also lists the references that a lateral join inside has resolved.
                let uncorrelated = || Subquery { outer_ref_columns: Vec::new(), ..scalar.clone() };
                (!scalar.outer_ref_columns.is_empty()).then(|| Expr::ScalarSubquery(uncorrelated()))
            }
            Expr::ScalarSubquery(Subquery { subquery, .. }) => {
                if place <= Place::Projection && stock::joins_aggregate(outer, subquery) {
                    return Ok(None);
                }
                Some(self.scalar(subquery)?)
            }
            _ => None,
        })
    }

    /// `value op ANY (subquery)` is true if one comparison is, and otherwise null if one is null.
    fn any(
        &mut self,
        value: &Expr,
        op: Operator,
        subquery: &LogicalPlan,
        needs_null: bool,
    ) -> Result<Expr> {
        let side = self.side_of(subquery, Some(value))?;
        let rows = Rows::as_set(&self.inputs[side].original, subquery, self.names)?;
        let compared = |items: &[Expr]| Some(binary_expr(value.clone(), op, items[0].clone()));
        let found = self.mark(side, rows.clone(), compared)?;
        let has_nulls = subquery.schema().field(0).is_nullable()
            || value.nullable(self.inputs[side].joined.schema())?;
        if !(needs_null && has_nulls && op.returns_null_on_null()) {
            return Ok(found);
        }
        let item_is_null = rows.values[0].clone().is_null();
        let either_is_null = |items: &[Expr]| Some(items[0].clone().or(value.clone().is_null()));
        let unknown = self.mark(side, rows.reduced_to(item_is_null)?, either_is_null)?;
        Ok(found.or(unknown.and(lit(ScalarValue::Boolean(None)))))
    }

    /// The column that says whether any of `rows` passes `test`.
    fn mark(
        &mut self,
        side: usize,
        rows: Rows,
        test: impl FnOnce(&[Expr]) -> Option<Expr>,
    ) -> Result<Expr> {
        let alias = self.names.next("__subquery");
        rows.join(&mut self.inputs[side].joined, JoinType::LeftMark, &alias, test)?;
        Ok(Expr::Column(Column::new(Some(alias), "mark")))
    }

    fn scalar(&mut self, subquery: &LogicalPlan) -> Result<Expr> {
        if !has_at_most_one_row(subquery) {
            return plan_err!(
                "Correlated scalar subquery must be aggregated to return at most one row"
            );
        }
        let side = self.side_of(subquery, None)?;
        let Input { original, joined } = &mut self.inputs[side];
        let rows = Rows::exactly(original, subquery, self.names)?;
        let alias = self.names.next("__subquery");
        Ok(rows.join(joined, JoinType::Left, &alias, |_| None)?.swap_remove(0))
    }

    /// The input that has the columns that `subquery` and the `value` compared with it need.
    fn side_of(&self, subquery: &LogicalPlan, value: Option<&Expr>) -> Result<usize> {
        let width = subquery.schema().fields().len();
        if value.is_some() && width != 1 {
            return plan_err!("A subquery of IN, ANY or ALL must have one column, but has {width}");
        }
        let columns = value.map(Expr::column_refs).unwrap_or_default();
        let is_needed = |input: &Input| {
            columns.iter().any(|column| input.joined.schema().has_column(column))
                || !references_to(&input.original, subquery).is_empty()
        };
        match self.inputs.iter().map(is_needed).collect::<Vec<_>>()[..] {
            [true, true] => {
                let references = outer_references(subquery);
                let names = references.iter().chain(value).map(Expr::to_string);
                not_impl_err!(
                    "A subquery in the condition of an outer, semi or anti join can use the \
                     columns of only one side, but uses {}",
                    names.collect::<Vec<_>>().join(", ")
                )
            }
            [false, true] => Ok(1),
            _ => Ok(0),
        }
    }
}

fn has_at_most_one_row(plan: &LogicalPlan) -> bool {
    match plan {
        _ if plan.max_rows().is_some_and(|rows| rows <= 1) => true,
        LogicalPlan::Aggregate(aggregate) => {
            let LogicalPlan::Filter(filter) = aggregate.input.as_ref() else { return false };
            let conditions = split_conjunction(&filter.predicate).into_iter();
            let pinned: Vec<_> =
                conditions.filter_map(|it| stock::pinned_column(it, &filter.input)).collect();
            let mut columns = aggregate.group_expr.iter().flat_map(Expr::column_refs);
            columns.all(|column| pinned.contains(&column))
        }
        LogicalPlan::Filter(_) | LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) => {
            plan.inputs().into_iter().all(has_at_most_one_row)
        }
        _ => false,
    }
}
