//! Evaluates a correlated subquery for all outer rows at once, as in Neumann and Kemper's
//! "Unnesting Arbitrary Queries".
//!
//! The *domain* is the set of values that the subquery's outer references can take. It is joined to
//! the subquery's leaves, and its columns, the *keys*, are carried to the top. On the way, every
//! operator that looks at several rows keeps the rows of different keys apart.

use std::sync::Arc;

use datafusion::common::alias::AliasGenerator;
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::common::{JoinType, not_impl_err};
use datafusion::error::Result;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    Aggregate, Distinct, Expr, ExprFunctionExt, FetchType, Join, LogicalPlan, LogicalPlanBuilder,
    Operator, Projection, SkipType, SortExpr, Union, binary_expr, ident, lit, when,
};

use super::references::{bind, columns_of, condition_of, references_to, substitute};
use super::source::source_of;

pub struct Domain<'a> {
    outer: &'a LogicalPlan,
    references: Vec<Expr>,
    names: &'a AliasGenerator,
}

/// A plan that has the columns of the one it stands for, and the keys.
struct Keyed {
    plan: LogicalPlan,
    keys: Vec<Expr>,
}

impl<'a> Domain<'a> {
    pub fn new(outer: &'a LogicalPlan, subquery: &LogicalPlan, names: &'a AliasGenerator) -> Self {
        Domain { outer, references: references_to(outer, subquery), names }
    }

    /// The rows of `subquery` for the whole domain, and the conditions that pick an outer row's.
    pub fn evaluate(&self, subquery: &LogicalPlan) -> Result<(LogicalPlan, Vec<Expr>)> {
        if self.references.is_empty() {
            return Ok((subquery.clone(), Vec::new()));
        }
        let Keyed { plan, keys } = self.keyed(subquery)?;
        Ok((plan, same_keys(&self.references, &keys)))
    }

    fn values(&self) -> Result<Keyed> {
        let columns = self.references.iter().map(|it| bind(it.clone(), self.outer));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let source = source_of(&columns, self.outer)?;
        let plan = Projection::try_new(columns.clone(), Arc::new(source))?;
        let plan = LogicalPlanBuilder::from(LogicalPlan::Projection(plan)).distinct()?.build()?;
        self.select(Keyed { plan, keys: columns }, &LogicalPlan::default(), Vec::new())
    }

    fn is_used_by(&self, plan: &LogicalPlan) -> bool {
        !references_to(self.outer, plan).is_empty()
    }

    fn keyed(&self, plan: &LogicalPlan) -> Result<Keyed> {
        if !self.is_used_by(plan) {
            return self.values()?.then(|domain| domain.cross_join(plan.clone()));
        }
        match plan {
            LogicalPlan::Join(join) => self.join(plan, join),
            LogicalPlan::Limit(limit) => match (limit.get_skip_type()?, limit.get_fetch_type()?) {
                (SkipType::Literal(skip), FetchType::Literal(fetch)) => {
                    self.limit(&limit.input, skip, fetch)
                }
                _ => unsupported(plan),
            },
            LogicalPlan::Sort(sort) if sort.fetch.is_some() => {
                self.first_rows(&sort.input, &sort.expr, 0, sort.fetch)
            }
            LogicalPlan::Union(union) => {
                let branch = |it: &Arc<LogicalPlan>| {
                    Ok(Arc::new(self.select(self.keyed(it)?, plan, columns_of(it))?.plan))
                };
                let branches = union.inputs.iter().map(branch).collect::<Result<_>>()?;
                self.by_position(
                    LogicalPlan::Union(Union::try_new_with_loose_types(branches)?),
                    plan,
                )
            }
            _ => match plan.inputs()[..] {
                [input] => self.over(plan, self.keyed(input)?),
                _ => unsupported(plan),
            },
        }
    }

    /// Puts `node`, which has one input, on top of `input`.
    fn over(&self, node: &LogicalPlan, input: Keyed) -> Result<Keyed> {
        let keys = input.keys.clone();
        let preserver = NamePreserver::new(node);
        let bound = node.clone().map_expressions(|expr| {
            let name = preserver.save(&expr);
            let expr = substitute(self.with_keys(expr, &keys)?, |expr| {
                let Expr::WindowFunction(window) = expr else { return None };
                let mut window = window.clone();
                window.params.partition_by.extend(keys.clone());
                Some(Expr::WindowFunction(window))
            })?;
            Ok(Transformed::yes(name.restore(expr)))
        });
        match bound.data()? {
            LogicalPlan::Sort(_) => Ok(input),
            LogicalPlan::SubqueryAlias(alias) => self.select(input, node, columns_of(&alias.input)),
            LogicalPlan::Projection(select) => self.select(input, node, select.expr),
            LogicalPlan::Filter(filter) => input.then(|it| it.filter(filter.predicate)),
            LogicalPlan::Window(window) => input.then(|it| it.window(window.window_expr)),
            LogicalPlan::Unnest(unnest) => {
                input.then(|it| it.unnest_columns_with_options(unnest.exec_columns, unnest.options))
            }
            LogicalPlan::Distinct(Distinct::All(_)) => {
                self.select(input, node, columns_of(node))?.then(LogicalPlanBuilder::distinct)
            }
            LogicalPlan::Distinct(Distinct::On(on)) => {
                let by_keys = keys.iter().map(|key| key.clone().sort(true, false));
                let order = on.sort_expr.map(|order| by_keys.chain(order).collect());
                let select = [on.select_expr, keys.clone()].concat();
                input.then(|it| it.distinct_on([keys, on.on_expr].concat(), select, order))
            }
            LogicalPlan::Aggregate(aggregate) => self.aggregate(node, aggregate, input),
            _ => unsupported(node),
        }
    }

    fn aggregate(&self, node: &LogicalPlan, aggregate: Aggregate, input: Keyed) -> Result<Keyed> {
        let Aggregate { group_expr, aggr_expr, .. } = aggregate;
        if group_expr.iter().any(|it| matches!(it.clone().unalias(), Expr::GroupingSet(_))) {
            return unsupported(node);
        }
        let groups = [&group_expr[..], &input.keys].concat();
        let grouped = input.then(|it| it.aggregate(groups, aggr_expr.clone()))?;
        if !group_expr.is_empty() {
            return Ok(grouped);
        }
        // An aggregate without groups also has a row for each key that has no input.
        let mut values = columns_of(node);
        for ((value, call), field) in values.iter_mut().zip(aggr_expr).zip(node.schema().fields()) {
            let Expr::AggregateFunction(call) = call.unalias_nested().data else { continue };
            let of_nothing = call.func.default_value(field.data_type())?;
            if !of_nothing.is_null() {
                *value = first_known(value.clone(), lit(of_nothing))?;
            }
        }
        let domain = self.values()?;
        let condition = same_keys(&domain.keys, &grouped.keys);
        let all = domain.then(|it| it.join_on(grouped.plan, JoinType::Left, condition))?;
        self.select(all, node, values)
    }

    /// The order that a limit follows may lie below projections.
    fn limit(&self, input: &LogicalPlan, skip: usize, fetch: Option<usize>) -> Result<Keyed> {
        match input {
            LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) => {
                self.over(input, self.limit(input.inputs()[0], skip, fetch)?)
            }
            LogicalPlan::Sort(sort) => self.first_rows(input, &sort.expr, skip, fetch),
            LogicalPlan::Distinct(Distinct::On(on)) if on.sort_expr.is_some() => unsupported(input),
            _ => self.first_rows(input, &[], skip, fetch),
        }
    }

    fn first_rows(
        &self,
        input: &LogicalPlan,
        order: &[SortExpr],
        skip: usize,
        fetch: Option<usize>,
    ) -> Result<Keyed> {
        let input = self.keyed(input)?;
        let bound = |it: &SortExpr| Ok(it.with_expr(self.with_keys(it.expr.clone(), &input.keys)?));
        let mut number = row_number().partition_by(input.keys.clone());
        if !order.is_empty() {
            number = number.order_by(order.iter().map(bound).collect::<Result<_>>()?);
        }
        let name = self.names.next("__row");
        let last = fetch.map_or(u64::MAX, |fetch| skip.saturating_add(fetch) as u64);
        let is_wanted = ident(&name).gt(lit(skip as u64)).and(ident(&name).lt_eq(lit(last)));
        input.then(|it| it.window([number.build()?.alias(&name)])?.filter(is_wanted))
    }

    /// A side gets keys if it uses them, or if its rows are kept without a match.
    fn join(&self, node: &LogicalPlan, join: &Join) -> Result<Keyed> {
        use JoinType::{Full, Inner, Right, RightAnti, RightMark, RightSemi};
        let side = |plan: &LogicalPlan, is_kept: bool| match is_kept || self.is_used_by(plan) {
            true => self.keyed(plan),
            false => Ok(Keyed { plan: plan.clone(), keys: Vec::new() }),
        };
        let right_leads = match join.join_type {
            Inner => self.is_used_by(&join.right),
            kind => matches!(kind, Right | RightSemi | RightAnti | RightMark),
        };
        let left = side(&join.left, !right_leads)?;
        let mut right = side(&join.right, right_leads || join.join_type == Full)?;
        // A mark takes its qualifier from the right side's columns, of which only keys may be needed.
        if let LogicalPlan::SubqueryAlias(alias) = join.right.as_ref()
            && join.join_type == JoinType::LeftMark
            && !right.keys.is_empty()
        {
            right = right.then(|it| it.alias(alias.alias.clone()))?;
            right.keys = columns_of(&right.plan).split_off(alias.schema.fields().len());
        }
        let mut keys = if right_leads { &right.keys } else { &left.keys }.clone();
        let mut condition = same_keys(&left.keys, &right.keys);
        for expr in condition_of(join) {
            condition.push(self.with_keys(expr, &keys)?);
        }
        if join.join_type == Full {
            let pairs = keys.into_iter().zip(right.keys);
            keys = pairs.map(|(left, right)| first_known(left, right)).collect::<Result<_>>()?;
        }
        let joined =
            Keyed { keys, ..left }.then(|it| it.join_on(right.plan, join.join_type, condition))?;
        self.select(joined, node, columns_of(node))
    }

    fn with_keys(&self, expr: Expr, keys: &[Expr]) -> Result<Expr> {
        substitute(expr, |expr| {
            Some(keys[self.references.iter().position(|it| it == expr)?].clone())
        })
    }

    /// Projects `values` under the names of the columns of `model`, and the keys under new names.
    fn select(&self, input: Keyed, model: &LogicalPlan, values: Vec<Expr>) -> Result<Keyed> {
        let named = values.into_iter().zip(model.schema().columns()).map(|(value, column)| {
            match value.try_as_col() == Some(&column) {
                true => value,
                false => value.unalias().alias_qualified(column.relation, column.name),
            }
        });
        let names: Vec<_> = input.keys.iter().map(|_| self.names.next("__key")).collect();
        let keys = input.keys.into_iter().zip(&names).map(|(key, name)| key.alias(name));
        let plan = Projection::try_new(named.chain(keys).collect(), Arc::new(input.plan))?;
        Ok(Keyed { plan: LogicalPlan::Projection(plan), keys: names.iter().map(ident).collect() })
    }

    /// `plan` has the columns of `model` and then the keys, under any names.
    fn by_position(&self, plan: LogicalPlan, model: &LogicalPlan) -> Result<Keyed> {
        let mut values = columns_of(&plan);
        let keys = values.split_off(model.schema().fields().len());
        self.select(Keyed { plan, keys }, model, values)
    }
}

impl Keyed {
    fn then(
        self,
        step: impl FnOnce(LogicalPlanBuilder) -> Result<LogicalPlanBuilder>,
    ) -> Result<Keyed> {
        Ok(Keyed { plan: step(self.plan.into())?.build()?, keys: self.keys })
    }
}

fn same_keys(left: &[Expr], right: &[Expr]) -> Vec<Expr> {
    let pairs = left.iter().cloned().zip(right.iter().cloned());
    pairs.map(|(left, right)| binary_expr(left, Operator::IsNotDistinctFrom, right)).collect()
}

fn first_known(first: Expr, second: Expr) -> Result<Expr> {
    when(first.clone().is_not_null(), first).otherwise(second)
}

fn unsupported<T>(node: &LogicalPlan) -> Result<T> {
    not_impl_err!("A correlated subquery cannot have this step: {}", node.display())
}
