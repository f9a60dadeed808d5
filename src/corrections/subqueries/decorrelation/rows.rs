//! A subquery in the form `SELECT values FROM plan WHERE conditions`, ready to be joined.

use datafusion::common::alias::AliasGenerator;
use datafusion::common::{Column, JoinType};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan, LogicalPlanBuilder, ident, lit};

use super::domain::Domain;
use super::references::{any_expression, bind, columns_of, has_subquery, inline, references_to};

/// The values and conditions may refer to the outer query, and the plan does not.
#[derive(Clone)]
pub struct Rows {
    pub plan: LogicalPlan,
    pub values: Vec<Expr>,
    pub conditions: Vec<Expr>,
}

impl Rows {
    /// The subquery's rows, each as often as it occurs.
    pub fn exactly(
        outer: &LogicalPlan,
        subquery: &LogicalPlan,
        names: &AliasGenerator,
    ) -> Result<Rows> {
        let (plan, conditions) = Domain::new(outer, subquery, names).evaluate(subquery)?;
        Ok(Rows { plan, values: columns_of(subquery), conditions })
    }

    /// The subquery's rows, each at least once. Filters and projections at its top need no domain.
    pub fn as_set(
        outer: &LogicalPlan,
        subquery: &LogicalPlan,
        names: &AliasGenerator,
    ) -> Result<Rows> {
        let stays = |expr: &Expr| expr.is_volatile() || has_subquery(expr);
        let below = |input: &LogicalPlan| Rows::as_set(outer, input, names);
        if references_to(outer, subquery).is_empty() || any_expression(subquery, stays) {
            return Rows::exactly(outer, subquery, names);
        }
        match subquery {
            LogicalPlan::SubqueryAlias(alias) => below(&alias.input),
            LogicalPlan::Distinct(Distinct::All(input)) => below(input),
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => below(&sort.input),
            LogicalPlan::Projection(select) => {
                let rows = below(&select.input)?;
                let value = |it: &Expr| inline(it.clone().unalias(), &select.input, &rows.values);
                Ok(Rows { values: select.expr.iter().map(value).collect::<Result<_>>()?, ..rows })
            }
            LogicalPlan::Filter(filter) => {
                let mut rows = below(&filter.input)?;
                let mut local = Vec::new();
                for condition in split_conjunction(&filter.predicate) {
                    let condition = inline(condition.clone(), &filter.input, &rows.values)?;
                    let is_local = !condition.contains_outer();
                    if is_local { &mut local } else { &mut rows.conditions }.push(condition);
                }
                if let Some(local) = conjunction(local) {
                    rows.plan = LogicalPlanBuilder::from(rows.plan).filter(local)?.build()?;
                }
                Ok(rows)
            }
            _ => Rows::exactly(outer, subquery, names),
        }
    }

    /// The same rows with `value` as their only value, and few of them if they are uncorrelated.
    pub fn reduced_to(self, value: Expr) -> Result<Rows> {
        if !self.conditions.is_empty() || value.contains_outer() {
            return Ok(Rows { values: vec![value], ..self });
        }
        let plan = LogicalPlanBuilder::from(self.plan).project([value.alias("__value")])?;
        let plan = plan.distinct()?.build()?;
        Ok(Rows { plan, values: vec![ident("__value")], conditions: Vec::new() })
    }

    /// Joins the rows, called `alias`, to `outer`. `test` makes a further condition of their
    /// values, which are also returned.
    pub fn join(
        self,
        outer: &mut LogicalPlan,
        join_type: JoinType,
        alias: &str,
        test: impl FnOnce(&[Expr]) -> Option<Expr>,
    ) -> Result<Vec<Expr>> {
        // The inner columns get new names, since the outer query may read the same table.
        let name = |index| format!("{alias}_{index}");
        let columns = columns_of(&self.plan).into_iter().enumerate();
        let (renamed, columns): (Vec<_>, Vec<_>) = columns
            .map(|(at, it)| (it.alias(name(at)), Expr::Column(Column::new(Some(alias), name(at)))))
            .unzip();
        let joined = |exprs: Vec<Expr>| -> Result<Vec<Expr>> {
            exprs.into_iter().map(|it| bind(inline(it, &self.plan, &columns)?, outer)).collect()
        };
        let (values, conditions) = (joined(self.values)?, joined(self.conditions)?);
        let condition = conjunction(test(&values).into_iter().chain(conditions));
        let right = LogicalPlanBuilder::from(self.plan).project(renamed)?.alias(alias)?.build()?;
        *outer = LogicalPlanBuilder::from(std::mem::take(outer))
            .join_on(right, join_type, [condition.unwrap_or(lit(true))])?
            .build()?;
        Ok(values)
    }
}
