//! DataFusion turns a subquery into a join by pulling its correlated filters to the top. That is
//! wrong across an aggregate without groups (the "count bug"), a limit, an outer join or a window,
//! and where an inner column has the name of an outer one. Its mark joins are never null, and its
//! `NOT IN` sees nulls only with a single join key.
//!
//! So DataFusion keeps the shapes that it gets right (`stock`), and this rule turns all others into
//! joins before the optimizer runs. DataFusion 56 mends some of these faults.
//!
//! <https://github.com/apache/datafusion/issues/24960>
//! <https://github.com/apache/datafusion/issues/25519>

mod domain;
mod expressions;
mod references;
mod rows;
mod source;
mod stock;

use std::sync::Arc;

use datafusion::common::alias::AliasGenerator;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinType, not_impl_err};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, Filter, Join, LogicalPlan, LogicalPlanBuilder};
use datafusion::optimizer::AnalyzerRule;

use self::domain::Domain;
use self::expressions::{Joiner, Place};
use self::references::{condition_of, has_subquery, is_correlated, references_to};

pub fn install(builder: &mut SessionStateBuilder) {
    builder.analyzer().get_or_insert_default().rules.push(Arc::new(Decorrelate));
}

#[derive(Debug)]
struct Decorrelate;

impl AnalyzerRule for Decorrelate {
    fn name(&self) -> &str {
        "decorrelate_subqueries"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let names = AliasGenerator::new();
        let plan = plan.transform_up_with_subqueries(|node| {
            join_lateral(node, &names)?.transform_data(|node| join_subqueries(node, &names))
        })?;
        if !plan.transformed || !is_correlated(&plan.data) {
            return Ok(plan.data);
        }
        // In `FROM a, b JOIN LATERAL (...)`, references to `a` belong to a join that is not marked
        // as lateral.
        let unmarked = |node| match node {
            LogicalPlan::Join(join) if !references_to(&join.left, &join.right).is_empty() => {
                join_dependent(&join, &join.right, &names).map(Transformed::yes)
            }
            other => Ok(Transformed::no(other)),
        };
        plan.data.transform_up_with_subqueries(unmarked).data()
    }
}

fn join_lateral(plan: LogicalPlan, names: &AliasGenerator) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Join(join) = &plan else { return Ok(Transformed::no(plan)) };
    let (lateral, alias) = match join.right.as_ref() {
        LogicalPlan::SubqueryAlias(alias) => (alias.input.as_ref(), Some(&alias.alias)),
        right => (right, None),
    };
    let LogicalPlan::Subquery(lateral) = lateral else { return Ok(Transformed::no(plan)) };
    if stock::joins_lateral(join, &lateral.subquery) {
        return Ok(Transformed::no(plan));
    }
    let mut right = LogicalPlanBuilder::from(Arc::clone(&lateral.subquery));
    if let Some(alias) = alias {
        right = right.alias(alias.clone())?;
    }
    // The join's own condition may hold subqueries too.
    let joined = join_dependent(join, &right.build()?, names)?;
    joined.map_children(|join| join_subqueries(join, names)).data().map(Transformed::yes)
}

/// `join` with `right` for its right side, which refers to its left side.
fn join_dependent(join: &Join, right: &LogicalPlan, names: &AliasGenerator) -> Result<LogicalPlan> {
    if !matches!(join.join_type, JoinType::Inner | JoinType::Left) {
        return not_impl_err!("A lateral join must be INNER or LEFT, but is {}", join.join_type);
    }
    let (right, matches) = Domain::new(&join.left, right, names).evaluate(right)?;
    let condition = matches.into_iter().map(|it| references::bind(it, &join.left));
    let condition = condition.chain(condition_of(join).into_iter().map(Ok));
    LogicalPlanBuilder::from(Arc::clone(&join.left))
        .join_on(right, join.join_type, condition.collect::<Result<Vec<_>>>()?)?
        .project(join.schema.columns().into_iter().map(Expr::Column))?
        .build()
}

/// Replaces the subqueries in one node's expressions by columns that are joined to its inputs.
fn join_subqueries(plan: LogicalPlan, names: &AliasGenerator) -> Result<Transformed<LogicalPlan>> {
    let place = match plan {
        LogicalPlan::Filter(_) => Place::Conjunct,
        LogicalPlan::Projection(_) => Place::Projection,
        LogicalPlan::Aggregate(_)
        | LogicalPlan::Join(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Window(_) => Place::Elsewhere,
        _ => return Ok(Transformed::no(plan)),
    };
    if !references::any_expression(&plan, has_subquery) {
        return Ok(Transformed::no(plan));
    }
    let node = match plan.clone() {
        LogicalPlan::Filter(filter) => subqueries_last(filter)?,
        LogicalPlan::Join(mut join) if join.join_type == JoinType::Inner => {
            match join.filter.take_if(|filter| has_subquery(filter)) {
                Some(filter) => {
                    let filter = Filter::try_new(filter, Arc::new(LogicalPlan::Join(join)))?;
                    let joined = join_subqueries(LogicalPlan::Filter(filter), names)?;
                    return Ok(Transformed::yes(joined.data));
                }
                None => LogicalPlan::Join(join),
            }
        }
        other => other,
    };
    let mut joiner = Joiner::new(node.inputs(), names);
    let preserver = NamePreserver::new(&node);
    let node = node.map_expressions(|expr| {
        let name = preserver.save(&expr);
        let rewritten = joiner.rewrite(expr, place)?;
        Ok(rewritten.update_data(|expr| name.restore(expr)))
    })?;
    if !node.transformed {
        return Ok(Transformed::no(plan));
    }
    let mut inputs = joiner.into_inputs();
    let node = node.data.map_children(|old| Ok(Transformed::yes(inputs.next().unwrap_or(old))))?;
    let node = node.data.recompute_schema()?;
    if node.schema().fields().len() == plan.schema().fields().len() {
        return Ok(Transformed::yes(node));
    }
    let columns = plan.schema().columns().into_iter().map(Expr::Column);
    LogicalPlanBuilder::from(node).project(columns)?.build().map(Transformed::yes)
}

/// Puts the conditions without subqueries into a filter of their own. Among them are those that
/// keep the input, and with it a domain, from being a cross product.
fn subqueries_last(filter: Filter) -> Result<LogicalPlan> {
    let conjuncts = split_conjunction_owned(filter.predicate).into_iter();
    let (last, first): (Vec<_>, Vec<_>) = conjuncts.partition(has_subquery);
    let mut predicates = [first, last].into_iter().filter_map(conjunction);
    predicates.try_fold(Arc::unwrap_or_clone(filter.input), |input, predicate| {
        Filter::try_new(predicate, Arc::new(input)).map(LogicalPlan::Filter)
    })
}
