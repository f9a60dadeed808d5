//! Sorts, windows and groups that stand on one another are placed as a whole, since their rows
//! would cross the link only once.

use std::iter::successors;
use std::sync::Arc;

use datafusion::error::Result;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;

use super::placement::{Choice, Placer};
use super::{Plan, groups, past, windows};
use crate::cost::Step;
use crate::operators::Sort;

/// The stock operators of a chain, from the top down.
pub struct Chain(Vec<Plan>);

impl Chain {
    /// The longest chain that holds the last node of `path`, which leads there from the root.
    pub fn through(path: &[Plan]) -> Chain {
        let from = |top: &Plan| {
            let below = |member: &Plan| input_of(member).map(|input| past_links(&input));
            let members = successors(Some(Arc::clone(top)), below);
            Chain(members.take_while(|member| input_of(member).is_some()).collect())
        };
        let mut chains = path.iter().map(from);
        let found = chains.find(|chain| path.last().is_some_and(|last| chain.holds(last)));
        found.unwrap_or(Chain(Vec::new()))
    }

    pub fn holds(&self, plan: &Plan) -> bool {
        self.0.iter().any(|member| Arc::ptr_eq(member, plan))
    }

    /// Places the chain by the members that the GPU supports, if any. One member's step is `known`.
    pub fn judge(&self, placer: &Placer, known: (&Plan, Step)) -> Result<Option<Choice>> {
        let steps = self.0.iter().rev().map(|member| match Arc::ptr_eq(member, known.0) {
            true => Ok(Some(known.1)),
            false => step_of(member),
        });
        let steps: Vec<_> = steps.filter_map(Result::transpose).collect::<Result<_>>()?;
        let input = self.0.last().and_then(input_of).filter(|_| !steps.is_empty());
        input.map(|input| placer.judge(steps, &input, 1)).transpose()
    }
}

/// The first node from `plan` down that is neither a projection nor a filter.
pub fn past_links(plan: &Plan) -> Plan {
    past(plan, |plan| plan.is::<ProjectionExec>() || plan.is::<FilterExec>())
}

/// The rows that `plan` reads, if it is a stock sort, window or GROUP BY.
pub fn input_of(plan: &Plan) -> Option<Plan> {
    if plan.is::<SortExec>() || windows::is_stock(plan) {
        return Some(Arc::clone(plan.children()[0]));
    }
    groups::first_stage(plan).map(|first| Arc::clone(first.input()))
}

/// The step of a stock sort, window or GROUP BY, if the GPU supports it.
pub fn step_of(plan: &Plan) -> Result<Option<Step>> {
    if let Some(sort) = plan.downcast_ref() {
        return Ok(Sort::replacing(sort, plan.children()[0])?.ok().map(|sort| sort.plan.step()));
    }
    let candidate =
        windows::candidate(plan).or_else(|| groups::first_stage(plan).map(groups::candidate));
    Ok(candidate.and_then(|it| it.compile().ok()).map(|gpu| gpu.step()))
}
