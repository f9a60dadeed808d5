//! A stock window or GROUP BY, and the GPU operator that can stand for it.

use std::sync::Arc;

use datafusion::physical_plan::aggregates::AggregateExec;

use crate::cost::Step;
use crate::error::Error;
use crate::operators::{GroupBy, Operator, Plan, Query, Segments};

pub struct Candidate {
    /// The work as a GPU operator would take it, or why none can.
    pub query: Result<Query, Error>,
    pub input: Plan,
    /// The stage of a GROUP BY that reads its rows.
    pub first_stage: Option<AggregateExec>,
}

pub enum Compiled {
    Segments(Box<Segments>),
    GroupBy(GroupBy),
}

impl Candidate {
    /// The error says why the GPU cannot do it.
    pub fn compile(self) -> Result<Compiled, Error> {
        let query = self.query?;
        let group_by = self.first_stage.map(|first| GroupBy::try_new(&first, &query, &self.input));
        Ok(match group_by.transpose()?.flatten() {
            Some(group_by) => Compiled::GroupBy(group_by),
            None => Compiled::Segments(Box::new(Segments::try_new(query, &self.input)?)),
        })
    }
}

impl Compiled {
    pub fn step(&self) -> Step {
        match self {
            Compiled::Segments(segments) => segments.plan.step(),
            Compiled::GroupBy(group_by) => group_by.step(),
        }
    }

    /// The operator. If it sorts its rows, it declares their order only if it `promises_order`.
    pub fn into_operator(self, promises_order: bool) -> Operator {
        match self {
            Compiled::Segments(segments) => Arc::new(segments.promising_order(promises_order)),
            Compiled::GroupBy(group_by) => Arc::new(group_by),
        }
    }
}
