//! Places the joins and the GROUP BYs of a stage. Unlike those of a whole query, they have been through the
//! optimizer, and a GROUP BY may end at the network, halfway done.
//!
//! A task has all the rows that one of its operators needs together. So the GPU's operator takes all of the
//! task's partitions, and the repartitions that were put below the stock one are dropped.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::replace_children_if_necessary;

use super::needs::Needs;
use crate::operators::{GpuExec, Operator, Plan, Settings, as_whole_groups, is_stock_join};
use crate::planner::candidate::Compiled;
use crate::planner::placement::{Choice, Placer};
use crate::planner::{groups, joins, only_coalesces, past, trees};

pub fn place(stage: &Plan, placer: &Placer) -> Result<Plan> {
    Pass { placer, tree: None }.visit(stage, Needs::of_stage())
}

#[derive(Clone, Copy)]
struct Pass<'a> {
    placer: &'a Placer<'a>,
    /// The choice on the tree that the node in hand is part of.
    tree: Option<&'a Choice>,
}

impl Pass<'_> {
    fn visit(self, plan: &Plan, needs: Needs) -> Result<Plan> {
        if needs.allow_replacing(plan)
            && let Some(placed) = self.replace(plan)?
        {
            return Ok(placed);
        }
        let below = Pass { tree: self.tree.filter(|_| trees::reaches_through(plan)), ..self };
        let inputs = plan.children().into_iter().enumerate();
        let inputs = inputs.map(|(index, input)| below.visit(input, needs.below(plan, index)));
        replace_children_if_necessary(Arc::clone(plan), inputs.collect::<Result<_>>()?)
    }

    fn replace(self, plan: &Plan) -> Result<Option<Plan>> {
        if !is_stock_join(plan) && !plan.is::<AggregateExec>() {
            return Ok(None);
        }
        let plan = without_repartitions(plan)?;
        if let Some(last) = plan.downcast_ref::<AggregateExec>()
            && *last.mode() == AggregateMode::Partial
        {
            let Some(states) = as_whole_groups(last)? else { return Ok(None) };
            let whole = self.replace(states.children()[0])?;
            return whole.map(|it| replace_children_if_necessary(states, vec![it])).transpose();
        }
        let (operator, alone): (Operator, _) = match groups::first_stage(&plan) {
            Some(first) => {
                let first = without_repartitions(&(Arc::new(first.clone()) as Plan))?;
                let candidate = groups::candidate(first.downcast_ref().expect("it is one"));
                let Ok(gpu @ Compiled::GroupBy(_)) = candidate.compile() else { return Ok(None) };
                let alone = (gpu.step(), Arc::clone(first.children()[0]));
                (gpu.into_operator(false), Some(alone))
            }
            None if is_stock_join(&plan) => {
                let Ok(join) = joins::compile(&plan)? else { return Ok(None) };
                (Arc::new(join), None)
            }
            None => return Ok(None),
        };
        let own_tree = if self.tree.is_none() { trees::judge(&plan, self.placer)? } else { None };
        let tree = self.tree.or(own_tree.as_ref());
        let choice = match (tree, alone) {
            (Some(choice), _) => choice.clone(),
            (None, Some((step, input))) => self.placer.judge(vec![step], &input, 1)?,
            (None, None) => return Ok(None),
        };
        let Choice::Gpu(settings) = choice else { return Ok(None) };
        let placed = GpuExec::of(operator, Settings { required: false, ..settings });
        let below = |input| Pass { tree, ..self }.visit(input, Needs::default());
        let inputs = placed.children().into_iter().map(below).collect::<Result<_>>()?;
        replace_children_if_necessary(placed, inputs).map(Some)
    }
}

/// `plan` over its inputs as they were before DataFusion distributed them for it.
fn without_repartitions(plan: &Plan) -> Result<Plan> {
    let was_added = |plan: &Plan| plan.is::<RepartitionExec>() || only_coalesces(plan);
    let inputs = plan.children().into_iter().map(|input| past(input, was_added));
    replace_children_if_necessary(Arc::clone(plan), inputs.collect())
}
